"""Which peaks of a fit are hunted together, over which ranges, and in which data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.analytic.bins import PdfBins
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.events import Events
from templfit.likelihood.hunt.views import BinView, EventView, SampleYields, View
from templfit.likelihood.protocol import Likelihood

if TYPE_CHECKING:
    from templfit.likelihood.binned.term import BinnedTerm
    from templfit.likelihood.unbinned.channel import EventChannel

_SIGMAS = 4.0  # how far a constrained parameter is taken
_MATTERS = 0.15  # widths: a constrained parameter whose sigma does less to a peak leaves one minimum
_OPEN_WIDTH = 4.0  # A width without a bound is taken this factor beyond its initial and fitted values.


@dataclass(frozen=True)
class Fit:
    """One minimum, with its data and bounds."""

    model: Likelihood
    binned: "BinnedTerm | None"
    x: Array
    low: Array
    high: Array
    counts: Array
    auxiliary: Array
    samples: Sequence[PdfBins]
    events: Sequence[tuple["EventChannel", Events]]


@dataclass(frozen=True)
class Hunt:
    """Peaks that move together, and the ranges of the parameters that are varied."""

    peaks: list[Peak]
    mass: int | None
    widths: list[int]
    low: Array
    high: Array


class Group(NamedTuple):
    """A hunt without its ranges."""

    peaks: list[Peak]
    mass: int | None
    widths: list[int]


def hunts_of(fit: Fit) -> Iterator[Hunt]:
    for peaks, mass, widths in groups_of(fit):
        hunt = _hunt(fit, peaks, mass, widths)
        if mass is None or np.isfinite(hunt.high[mass] - hunt.low[mass]):
            yield hunt


def groups_of(fit: Fit) -> Iterator[Group]:
    """One for each mass that can move, and one for the widths of each set of peaks that stay in place."""
    peaks = [peak for sample in fit.samples for peak in sample.peaks]
    peaks += [peak for channel, _ in fit.events for peak in channel.peaks if peak.axis in channel.over]
    sigmas = np.where(fit.low < fit.high, fit.model.constraints.widths, 0.0)
    by_mass = defaultdict(list)
    by_width = defaultdict(list)
    for peak in peaks:
        masses = [k for k in peak.outline.movers if sigmas[k] == np.inf]
        masses = masses or loose_movers(fit, peak)
        for mass in masses:
            by_mass[mass].append(peak)
        if not masses and (widths := _loose_widths([peak], sigmas)):
            by_width[widths[0]].append(peak)
    for mass, members in by_mass.items():
        yield Group(members, mass, _loose_widths(members, sigmas))
    for members in by_width.values():
        yield Group(members, None, _loose_widths(members, sigmas))


def loose_movers(fit: Fit, peak: Peak) -> list[int]:
    """The free parameters that move a peak, unless a constraint keeps that move small."""
    is_loose = are_loose(fit, peak, fit.x[None])[0]
    return [k for k, loose in zip(peak.outline.movers, is_loose, strict=True) if loose and fit.low[k] < fit.high[k]]


def are_loose(fit: Fit, peak: Peak, points: Array) -> Array:
    """[points, movers]: whether its constraint, if it has one, lets a parameter move the peak far."""
    moves = np.array([fit.model.constraints.widths[k] * abs(slope) for k, slope in peak.outline.movers.items()])
    if (moves == np.inf).all():
        return np.ones((len(points), len(moves)), bool)
    is_loose: Array = moves > _MATTERS * peak.outline.at(points)[1][:, None]
    return is_loose


def _loose_widths(peaks: list[Peak], sigmas: Array) -> list[int]:
    slopes = {position: slope for peak in peaks for position, slope in peak.outline.wideners.items()}
    return [k for k, slope in slopes.items() if sigmas[k] == np.inf or sigmas[k] * abs(slope) > _MATTERS]


def _hunt(fit: Fit, peaks: list[Peak], mass: int | None, widths: list[int]) -> Hunt:
    """Its ranges are the bounds, narrowed by the constraints, and finite for the mass and the widths."""
    constraints = fit.model.constraints
    centres = constraints.centres(fit.auxiliary)
    low = np.clip(np.minimum(centres - _SIGMAS * constraints.widths, fit.x), fit.low, fit.high)
    high = np.clip(np.maximum(centres + _SIGMAS * constraints.widths, fit.x), fit.low, fit.high)
    for position in widths:
        known = np.array([fit.x[position], fit.model.parameters.inits[position]])
        if known.min() > 0:
            # Towards a width of 0 the likelihood of a single event has no limit, which is no minimum.
            ends = known.min() / _OPEN_WIDTH, known.max() * _OPEN_WIDTH
            is_open = low[position] <= 0
        else:
            ends = known.min() - np.log(_OPEN_WIDTH), known.max() + np.log(_OPEN_WIDTH)
            is_open = low[position] == -np.inf
        low[position] = ends[0] if is_open else low[position]
        high[position] = ends[1] if high[position] == np.inf else high[position]
    if mass is not None:
        reached = []
        for peak in peaks:
            axis = peak.compiled.observables[peak.axis]
            ends_around = 2 * np.array(axis.window) - axis.window[::-1]
            reached.append(fit.x[mass] + (ends_around - peak.outline.at(fit.x[None])[0]) / peak.outline.movers[mass])
        if not high[mass] - low[mass] < np.ptp(reached) and np.isfinite(reached).all():
            low[mass], high[mass] = np.clip([np.min(reached), np.max(reached)], low[mass], high[mass])
    return Hunt(peaks, mass, widths, low, high)


def peaks_in(channel: "EventChannel", hunted: list[Peak]) -> list[Peak]:
    """Those of them that the channel has along one axis."""
    peaks = [peak for peak in channel.peaks if peak in hunted]
    return [peak for peak in peaks if peak.axis == peaks[0].axis]


def rough_views(fit: Fit, hunt: Hunt) -> list[View]:
    views: list[View] = []
    for channel, events in fit.events:
        if peaks := peaks_in(channel, hunt.peaks):
            view = EventView(channel, events, peaks, fit.x)
            if view.total:  # Without events the pdf has no shape.
                views.append(view)
    by_channel: dict[str, dict[Peak, PdfBins]] = defaultdict(dict)
    for sample in fit.samples:
        for peak in sample.peaks:
            members = by_channel[sample.channel]
            if peak in hunt.peaks and all(other.axis == peak.axis for other in members):
                members[peak] = sample
    if fit.binned:
        yields = SampleYields(fit.binned)
        views += [BinView(yields, fit.counts, members) for members in by_channel.values() if members]
    return [view for view in views if view.cells.weights.any()]
