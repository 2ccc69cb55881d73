"""Histograms of any library as plain arrays, and what is done to them before they become templates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError

Rebin = int | Sequence[float] | None

# ROOT's classes for counts in rectangular bins. TH2Poly and TProfile derive from them, but hold something else.
ROOT_HISTOGRAM = re.compile(r"TH[123][CSILFD]")


@dataclass(frozen=True)
class Histogram:
    """The arrays have an underflow and an overflow bin on each axis. Variances are None where they are unknown."""

    values: Array
    variances: Array | None
    edges: list[Array]
    labels: list[str]
    categories: Sequence[Any] = ()  # of the axes that are not numeric


def from_any(source: Any) -> Histogram:
    """From hist, boost-histogram or uproot; from what numpy.histogram returns; or from plain yields."""
    if isinstance(source, Histogram):
        return source
    if hasattr(source, "classname") and not ROOT_HISTOGRAM.fullmatch(str(source.classname)):
        raise InputError(f"a {source.classname} cannot be used as a histogram; give a TH1, TH2 or TH3")
    try:
        is_uhi = hasattr(source, "axes") and hasattr(source, "variances") and callable(source.values)
        return _from_uhi(source) if is_uhi else _from_arrays(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"a {type(source).__name__} cannot be used as a histogram: {error}") from None


def _from_uhi(source: Any) -> Histogram:
    if str(getattr(source, "kind", "COUNT")).endswith("MEAN"):
        raise ValueError("it holds means, not counts")
    padding = [
        tuple(int(not getattr(axis.traits, side, True)) for side in ("underflow", "overflow")) for axis in source.axes
    ]
    values, variances = (
        None if part is None else np.pad(np.asarray(part, float), padding)
        for part in (source.values(flow=True), source.variances(flow=True))
    )
    edges = [np.asarray(axis.edges() if callable(axis.edges) else axis.edges, float) for axis in source.axes]
    labels = [
        axis.member("fTitle") if hasattr(axis, "member") else getattr(axis, "label", "") or "" for axis in source.axes
    ]
    categories = [list(axis) for axis in source.axes if axis.traits.discrete and not hasattr(axis, "member")]
    return Histogram(np.asarray(values), variances, edges, labels, categories)


def _from_arrays(source: Any) -> Histogram:
    with_edges = isinstance(source, tuple) and len(source) > 1 and np.ndim(source[0]) > 0
    counts = np.asarray(source[0] if with_edges else source)
    if counts.dtype.kind in "bUS" or not counts.size or isinstance(source, Mapping | None):
        raise ValueError("it must hold a number for each bin")
    listed = source[1:] if with_edges else []
    if len(listed) == 1 and isinstance(listed[0], list) and listed[0] and np.ndim(listed[0][0]):
        listed = listed[0]  # as from numpy.histogramdd
    values, edges = np.atleast_1d(counts).astype(float), [np.asarray(axis, float) for axis in listed]
    if edges and tuple(len(axis) - 1 for axis in edges) != values.shape:
        raise ValueError("its edges do not fit its bins")
    # Only the integers of an unweighted numpy.histogram tell their own variances.
    known = with_edges and counts.dtype.kind in "iu"
    return Histogram(np.pad(values, 1), np.pad(values, 1) if known else None, edges, [""] * values.ndim)


def rebinned(histogram: Histogram, rebin: Rebin) -> Histogram:
    """Merge bins by a factor or to a subset of the edges. Bins outside those edges join the under- and overflow."""
    if rebin is None:
        return histogram
    if histogram.values.ndim != 1:
        raise InputError("only a histogram with one axis can be rebinned here; use its own library")
    edges = histogram.edges[0] if histogram.edges else np.arange(len(histogram.values) - 1.0)
    if np.ndim(rebin) == 0:
        if not isinstance(rebin, int | np.integer):
            raise InputError(f"rebin takes a whole number or a list of edges, not {rebin!r}")
        if rebin < 1 or (len(edges) - 1) % rebin:
            raise InputError(f"{len(edges) - 1} bins cannot be merged in groups of {rebin}; give the new edges")
        cuts = np.arange(0, len(edges), rebin)
    else:
        cuts = np.abs(np.subtract.outer(np.asarray(rebin, float), edges)).argmin(axis=1)
        if (
            len(cuts) < 2
            or (np.diff(cuts) <= 0).any()
            or not np.allclose(edges[cuts], rebin, 1e-6, 1e-9 * np.ptp(edges))
        ):
            raise InputError("the new edges must increase and be among the histogram's own")
    starts = np.append(0, cuts + 1)
    variances = None if histogram.variances is None else np.add.reduceat(histogram.variances, starts)
    return replace(
        histogram, values=np.add.reduceat(histogram.values, starts), variances=variances, edges=[edges[cuts]]
    )


def without_flow(values: Array, overflow: str | None) -> Array:
    """The bins in range, flattened with the last axis fastest. ``overflow`` is "fold", "drop", or None to refuse."""
    inner = (slice(1, -1),) * values.ndim
    if not np.isfinite(values).all():
        raise InputError("the histogram has a bin that is not finite")
    if overflow is None and np.count_nonzero(values) > np.count_nonzero(values[inner]):
        outside = values.sum() - values[inner].sum()
        raise InputError(
            f"{outside:g} events lie outside the axis; set overflow to 'fold' (into the end bins) or 'drop'"
        )
    values = values.copy()
    for axis in range(values.ndim) if overflow == "fold" else ():
        along = np.moveaxis(values, axis, 0)
        along[1] += along[0]
        along[-2] += along[-1]
    return values[inner].ravel()


def smoothed(varied: Array, nominal: Array, passes: int) -> Array:
    """Average the ratio to the nominal over neighbouring bins, weighted 1, 2, 1 times the yields; keep the total."""
    result = varied
    for _ in range(passes):
        top, bottom = (np.convolve(np.pad(values, 1, "edge"), [1, 2, 1], "valid") for values in (result, nominal))
        result = np.where((nominal > 0) & (bottom > 0), nominal * top / np.where(bottom > 0, bottom, 1.0), result)
    scaled: Array = result * (varied.sum() / result.sum() if result.sum() else 1.0)
    return scaled
