"""Histograms of any library as plain arrays, and what is done to them before they become templates."""

import re
from collections.abc import Mapping, Sequence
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


@dataclass(frozen=True)
class Histogram:
    """The arrays have an underflow and an overflow bin on each axis. Variances are None where they are unknown."""

    values: Array
    variances: Array | None
    edges: list[Array]  # empty for plain yields
    labels: list[str]
    categories: Sequence[list[str]] = ()  # of the axes that are not numeric


class _Traits(Protocol):
    @property
    def discrete(self) -> bool: ...


class _UhiAxis(Protocol):
    @property
    def traits(self) -> _Traits: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> str | int | tuple[float, float]: ...


@runtime_checkable
class Uhi(Protocol):
    """A histogram with the Unified Histogram Interface. The keyword ``flow`` is a common extension of it."""

    @property
    def axes(self) -> Sequence[_UhiAxis]: ...

    def values(self, flow: bool = False) -> ArrayLike: ...

    def variances(self, flow: bool = False) -> ArrayLike | None: ...


# The check of arguments lets it pass as it is, since ``from_any`` can say better what is wrong with it.
HistogramLike = Annotated[Histogram | Uhi | tuple[ArrayLike, ...] | ArrayLike, ANYTHING]


def from_any(source: object) -> Histogram:
    """From any UHI histogram; from what numpy.histogram returns; or from plain yields."""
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
    try:
        values = source.values(flow=True)
        variances = source.variances(flow=True)
    except TypeError:  # The bare protocol knows no bins outside the axes.
        values = source.values()
        variances = source.variances()
    return Histogram(
        values=_with_flow(values, source.axes),
        variances=None if variances is None else _with_flow(variances, source.axes),
        edges=[_edges(axis) for axis in source.axes],
        labels=[_label(axis) for axis in source.axes],
        # The named bins of a ROOT axis have edges, like any others.
        categories=[_bin_names(axis) for axis in source.axes if axis.traits.discrete and not hasattr(axis, "member")],
    )


def _with_flow(contents: ArrayLike, axes: Sequence[_UhiAxis]) -> Array:
    """With empty bins in place of the underflow and overflow that it lacks."""
    array = np.asarray(contents, float)
    if array.ndim != len(axes):
        raise ValueError("its axes do not fit its bins")
    return np.pad(array, [_missing_flow(axis, size) for axis, size in zip(axes, array.shape, strict=True)])


def _missing_flow(axis: _UhiAxis, size: int) -> tuple[int, int]:
    """How many bins the contents lack at each end, if they have ``size`` along this axis."""
    flow_bins = size - len(axis)
    if flow_bins == 0:
        return (1, 1)
    if flow_bins == 1:
        return (0, 1) if getattr(axis.traits, "underflow", False) else (1, 0)
    if flow_bins == 2:
        return (0, 0)
    raise ValueError("its axes do not fit its bins")


def _edges(axis: _UhiAxis) -> Array:
    """The protocol promises only the two ends of each bin, but most libraries offer all edges at once."""
    offered = getattr(axis, "edges", ())
    if callable(offered):
        offered = offered()
    if np.shape(offered) == (len(axis) + 1,):
        return np.asarray(offered, float)
    if axis.traits.discrete:
        return np.arange(len(axis) + 1.0)
    lows, highs = np.array([axis[index] for index in range(len(axis))], float).T
    if not np.allclose(lows[1:], highs[:-1], EDGE_TOLERANCE, _tolerance_at_zero(lows)):
        raise ValueError("each of its bins must start where the one before ends")
    return np.append(lows, highs[-1])


def _bin_names(axis: _UhiAxis) -> list[str]:
    return [str(axis[index]) for index in range(len(axis))]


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
    with np.errstate(invalid="ignore"):
        distances = np.abs(np.subtract.outer(np.asarray(wanted, float), edges))
    distances[np.equal.outer(wanted, edges)] = 0  # The difference of infinite edges is not a number.
    nearest: Array = distances.argmin(axis=1)
    increases = len(nearest) > 1 and (np.diff(nearest) > 0).all()
    are_found = np.allclose(edges[nearest], wanted, EDGE_TOLERANCE, _tolerance_at_zero(edges))
    if not (increases and are_found):
        raise InputError("the new edges must increase and be among the histogram's own")
    return nearest


def _tolerance_at_zero(edges: Array) -> float:
    finite = edges[np.isfinite(edges)]
    return _EDGE_TOLERANCE_AT_ZERO * float(np.ptp(finite)) if finite.size else 0.0


def finite_edges(edges: Array) -> Array:
    """A bin without an end gets the width of the nearest bin that has two, since JSON and figures need numbers."""
    finite = edges[np.isfinite(edges)]
    if not finite.size:
        finite = np.zeros(1)
    widths = np.diff(finite)
    if not widths.size:
        widths = np.maximum(np.abs(finite), 1.0)
    result = edges.copy()
    if edges[0] == -np.inf:
        result[0] = finite[0] - widths[0]
    if edges[-1] == np.inf:
        result[-1] = finite[-1] + widths[-1]
    return result


def without_flow(values: Array, overflow: str | None, where: str = "") -> Array:
    """The bins in range, flattened with the last axis fastest. ``overflow`` is "fold", "drop", or None to refuse."""
    inner = (slice(1, -1),) * values.ndim
    if not np.isfinite(values).all():
        raise InputError(f"the histogram has a bin that is not finite{where}")
    if overflow is None and np.count_nonzero(values) > np.count_nonzero(values[inner]):
        outside = values.sum() - values[inner].sum()
        remedy = "set overflow to 'fold' (into the end bins) or 'drop'"
        raise InputError(f"{outside:g} events lie outside the axis{where}; {remedy}")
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
