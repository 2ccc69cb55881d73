"""Histograms of any library as plain arrays, and what is done to them before they become templates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.kinds import ANYTHING

Rebin = int | Sequence[float] | None
OVERFLOWS = ("fold", "drop")

# ROOT's classes for counts in rectangular bins. TH2Poly and TProfile derive from them, but hold something else.
ROOT_HISTOGRAM = re.compile(r"TH[123][CSILFD]")

EDGE_TOLERANCE = 1e-6  # relative; edges may have been stored in 32 bits
_EDGE_TOLERANCE_AT_ZERO = 1e-9  # of the length of the axis
_SMOOTHING_WEIGHTS = (1, 2, 1)


@dataclass(frozen=True)
class Histogram:
    """The arrays have an underflow and an overflow bin on each axis. Variances are None where they are unknown."""

    values: Array
    variances: Array | None
    edges: list[Array]  # empty for plain yields
    labels: list[str]
    categories: Sequence[list[str | int]] = ()  # of the axes that are not numeric


class _Traits(Protocol):
    @property
    def discrete(self) -> bool: ...


class _UhiAxis(Protocol):
    @property
    def traits(self) -> _Traits: ...

    @property
    def edges(self) -> ArrayLike: ...  # In uproot it is a method.

    def __iter__(self) -> Iterator[str | int]: ...


@runtime_checkable
class Uhi(Protocol):
    """A histogram with the Unified Histogram Interface, as hist, boost-histogram and uproot have it."""

    @property
    def axes(self) -> Sequence[_UhiAxis]: ...

    def values(self, flow: bool = False) -> ArrayLike: ...

    def variances(self, flow: bool = False) -> ArrayLike | None: ...


# The check of arguments lets it pass as it is, since ``from_any`` can say better what is wrong with it.
HistogramLike = Annotated[Histogram | Uhi | tuple[ArrayLike, ...] | ArrayLike, ANYTHING]


def from_any(source: object) -> Histogram:
    """From hist, boost-histogram or uproot; from what numpy.histogram returns; or from plain yields."""
    if isinstance(source, Histogram):
        return source
    if hasattr(source, "classname") and not ROOT_HISTOGRAM.fullmatch(str(source.classname)):
        raise InputError(f"a {source.classname} cannot be used as a histogram; give a TH1, TH2 or TH3")
    try:
        if isinstance(source, Uhi) and callable(source.values):
            return _from_uhi(source)
        if isinstance(source, tuple) and len(source) > 1 and np.ndim(source[0]) > 0:
            return _from_numpy(source[0], source[1:])
        values = _counts(source).astype(float)
        return Histogram(np.pad(values, 1), None, [], [""] * values.ndim)
    except (TypeError, ValueError) as error:
        raise InputError(f"a {type(source).__name__} cannot be used as a histogram: {error}") from None


def _from_uhi(source: Uhi) -> Histogram:
    if str(getattr(source, "kind", "COUNT")).endswith("MEAN"):
        raise ValueError("it holds means, not counts")
    padding = [_missing_flow(axis) for axis in source.axes]
    variances = source.variances(flow=True)
    return Histogram(
        values=np.pad(np.asarray(source.values(flow=True), float), padding),
        variances=None if variances is None else np.pad(np.asarray(variances, float), padding),
        edges=[np.asarray(axis.edges() if callable(axis.edges) else axis.edges, float) for axis in source.axes],
        labels=[_label(axis) for axis in source.axes],
        # The named bins of a ROOT axis have edges, like any others.
        categories=[list(axis) for axis in source.axes if axis.traits.discrete and not hasattr(axis, "member")],
    )


def _missing_flow(axis: _UhiAxis) -> list[int]:
    """How many bins it lacks at each end. A ROOT axis does not say, and always has both."""
    return [0 if getattr(axis.traits, side, True) else 1 for side in ("underflow", "overflow")]


def _label(axis: _UhiAxis) -> str:
    if hasattr(axis, "member"):
        return str(axis.member("fTitle"))
    return getattr(axis, "label", "") or ""


def _counts(source: object) -> Array:
    counts = np.atleast_1d(np.asarray(source))
    is_text_or_flags = counts.dtype.kind in "bUS"
    if is_text_or_flags or not counts.size or isinstance(source, Mapping | None):
        raise ValueError("it must hold a number for each bin")
    return counts


def _from_numpy(contents: ArrayLike, axes: Sequence[ArrayLike]) -> Histogram:
    counts = _counts(contents)
    first = axes[0]
    if len(axes) == 1 and isinstance(first, list) and first and np.ndim(first[0]):
        axes = first  # numpy.histogramdd has them in one list.
    edges = [np.asarray(axis, float) for axis in axes]
    if tuple(len(axis) - 1 for axis in edges) != counts.shape:
        raise ValueError("its edges do not fit its bins")
    values = np.pad(counts.astype(float), 1)
    # Only the integers of an unweighted numpy.histogram tell their variances.
    variances = values if counts.dtype.kind in "iu" else None
    return Histogram(values, variances, edges, [""] * counts.ndim)


def added(histograms: Sequence[Histogram]) -> Histogram:
    """The sum of the histograms of several files."""
    first = histograms[0]
    for other in histograms[1:]:
        if len(other.edges) != len(first.edges) or not all(map(np.array_equal, other.edges, first.edges)):
            raise InputError("the files' histograms have different bins")
    values = np.sum([histogram.values for histogram in histograms], axis=0)
    known = [histogram.variances for histogram in histograms if histogram.variances is not None]
    variances = np.sum(known, axis=0) if len(known) == len(histograms) else None
    return Histogram(values, variances, first.edges, first.labels)


def rebinned(histogram: Histogram, rebin: Rebin) -> Histogram:
    """Merge bins by a factor or to a subset of the edges. Bins outside those edges join the under- and overflow."""
    if rebin is None:
        return histogram
    if histogram.values.ndim != 1:
        raise InputError("only a histogram with one axis can be rebinned here; use its own library")
    edges = histogram.edges[0] if histogram.edges else np.arange(len(histogram.values) - 1.0)
    kept = _every_nth(edges, rebin) if isinstance(rebin, int) else _positions_among(edges, rebin)
    starts = np.append(0, kept + 1)  # of the new bins among the old, counting the underflow
    values = np.add.reduceat(histogram.values, starts)
    variances = None if histogram.variances is None else np.add.reduceat(histogram.variances, starts)
    return replace(histogram, values=values, variances=variances, edges=[edges[kept]])


def _every_nth(edges: Array, factor: int) -> Array:
    bins = len(edges) - 1
    if factor < 1 or bins % factor:
        raise InputError(f"{bins} bins cannot be merged in groups of {factor}; give the new edges")
    return np.arange(0, len(edges), factor)


def _positions_among(edges: Array, wanted: Sequence[float]) -> Array:
    nearest: Array = np.abs(np.subtract.outer(np.asarray(wanted, float), edges)).argmin(axis=1)
    increases = len(nearest) > 1 and (np.diff(nearest) > 0).all()
    are_found = np.allclose(edges[nearest], wanted, EDGE_TOLERANCE, _EDGE_TOLERANCE_AT_ZERO * np.ptp(edges))
    if not (increases and are_found):
        raise InputError("the new edges must increase and be among the histogram's own")
    return nearest


def without_flow(values: Array, overflow: str | None) -> Array:
    """The bins in range, flattened with the last axis fastest. ``overflow`` is "fold", "drop", or None to refuse."""
    inner = (slice(1, -1),) * values.ndim
    if not np.isfinite(values).all():
        raise InputError("the histogram has a bin that is not finite")
    if overflow is None and np.count_nonzero(values) > np.count_nonzero(values[inner]):
        outside = values.sum() - values[inner].sum()
        remedy = "set overflow to 'fold' (into the end bins) or 'drop'"
        raise InputError(f"{outside:g} events lie outside the axis; {remedy}")
    if overflow == "fold":
        values = _folded(values)
    return values[inner].flatten()


def _folded(values: Array) -> Array:
    folded = values.copy()
    for axis in range(values.ndim):
        along = np.moveaxis(folded, axis, 0)  # a view
        along[1] += along[0]
        along[-2] += along[-1]
    return folded


def smoothed(varied: Array, nominal: Array, passes: int) -> Array:
    """Average the ratio to the nominal over neighbouring bins, weighted 1, 2, 1 times the yields; keep the total."""
    nominal_around = _with_neighbours(nominal)
    has_ratio = (nominal > 0) & (nominal_around > 0)
    divisor = np.where(has_ratio, nominal_around, 1.0)
    result = varied
    for _ in range(passes):
        result = np.where(has_ratio, nominal * _with_neighbours(result) / divisor, result)
    if result.sum():
        result = result * (varied.sum() / result.sum())
    return result


def _with_neighbours(values: Array) -> Array:
    return np.convolve(np.pad(values, 1, "edge"), _SMOOTHING_WEIGHTS, "valid")
