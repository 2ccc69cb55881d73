"""The fits of a batch whose peaks stand out so clearly in the events that they need no hunt.

Most fits are such. This is the test of ``standing.py``, for all of them at once and in compiled code.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.events import Events
from templfit.likelihood.hunt.background import fall, smooth_fit
from templfit.likelihood.hunt.hiding import are_broad, held_signals, is_simple
from templfit.likelihood.hunt.plans import Fit, are_loose, groups_of, peaks_in
from templfit.likelihood.hunt.standing import Standing, standing_in
from templfit.likelihood.hunt.views import MOST_ROUGH_CELLS, cells_along

if TYPE_CHECKING:
    from templfit.likelihood.unbinned.channel import EventChannel


class _Histograms(NamedTuple):
    """[fits, cells] in the fit ranges of one channel."""

    counts: Array
    total: Array
    background: Array
    middles: Array
    widths: Array


def are_strong(fits: Sequence[Fit], reach: float) -> Array:
    """Which fits have no weak peak, and no misfit that a swap of two peaks could mend."""
    x = np.array([fit.x for fit in fits])
    clear = _are_alike(fits, x)
    groups = list(groups_of(fits[0])) if clear.any() else []
    may_be_swapped = sum(group.mass is not None for group in groups) > 1
    for group in groups:
        histograms = _histograms(fits, x, group.peaks)
        if histograms is None:
            return np.zeros(len(fits), bool)
        standing = _standing(histograms)
        clear &= standing.is_strong(reach) & ~(standing.is_misfit() & may_be_swapped)
    return clear


def cannot_hide(fits: Sequence[Fit]) -> Array:
    """Which fits have no hideouts."""
    x = np.array([fit.x for fit in fits])
    clear = _are_alike(fits, x)
    if not clear.any():
        return clear
    peaks = list(dict.fromkeys(peak for group in groups_of(fits[0]) for peak in group.peaks))
    if not peaks or (is_simple(fits[0], peaks) and not held_signals(fits[0], x).any()):
        return clear
    histograms = _histograms(fits, x, peaks)
    if histograms is None:
        return np.zeros(len(fits), bool)
    standing = _standing(histograms)
    clear &= standing.is_strong(0.0)
    is_broad = are_broad(peaks, x)
    if (clear & is_broad).any():
        gains = [
            fall(item.counts, smooth_fit(item.counts, item.middles, item.widths), item.total) for item in histograms
        ]
        clear &= ~is_broad | Standing(np.sum(gains, axis=0), standing.unexplained).is_strong(0.0)
    return clear


def _are_alike(fits: Sequence[Fit], x: Array) -> Array:
    """Which have the hunts of the first. None does, unless all peaks are in events, and no pdf is chosen."""
    first = fits[0]
    if first.samples or first.model.parameters.discrete:
        return np.zeros(len(fits), bool)
    alike = np.array([all(events.origin is None for _, events in fit.events) for fit in fits])
    if len(fits) > 1:
        is_free = np.array([fit.low for fit in fits]) < np.array([fit.high for fit in fits])
        for flags in [is_free, *(are_loose(first, peak, x) for channel, _ in first.events for peak in channel.peaks)]:
            alike &= (flags == flags[0]).all(axis=1)
    return alike


def _histograms(fits: Sequence[Fit], x: Array, hunted: list[Peak]) -> list[_Histograms] | None:
    """None if a pdf cannot be traced."""
    found = []
    for number, (channel, _) in enumerate(fits[0].events):
        if peaks := peaks_in(channel, hunted):
            of_channel = _of_channel(channel, peaks, x, [fit.events[number][1] for fit in fits])
            if of_channel is None:
                return None
            found.append(of_channel)
    return found


def _of_channel(channel: "EventChannel", peaks: list[Peak], x: Array, sets: Sequence[Events]) -> _Histograms | None:
    axis = peaks[0].axis
    edges, is_fitted = cells_along(channel, axis, MOST_ROUGH_CELLS)
    cells = channel.traced_cells(peaks, edges)
    if cells is None:
        return None
    total, background = cells.at(x)
    if not channel.pdf.extended:
        sizes = np.array([events.sums[0] for events in sets])[:, None]
        total = total * sizes
        background = background * sizes
    counts = np.array([_counts(events, axis, edges) for events in sets])
    columns = counts, total, background, (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    return _Histograms(*(column[..., is_fitted] for column in columns))


def _counts(events: Events, axis: str, edges: Array) -> Array:
    places = events.columns[axis]
    count = len(edges) - 1
    if count > MOST_ROUGH_CELLS:  # The ends of fit ranges have made the cells uneven.
        cells = np.searchsorted(edges[1:-1], places, "right")
    else:
        cells = ((places - edges[0]) * (count / (edges[-1] - edges[0]))).clip(0, count - 1).astype(int)
    return np.bincount(cells, events.weights, count).astype(float)


def _standing(histograms: Sequence[_Histograms]) -> Standing:
    return Standing.summed([standing_in(item.counts, item.total, item.background) for item in histograms])
