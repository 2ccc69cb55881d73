"""Starts at the extreme shapes of a signal, which a grid of masses and widths does not reach.

A signal that is held at a size that the data do not want hides as well as it can: at its largest width, at an end of a
range, or in a ratio of its peaks. It may even stand in for a part of the background, which changes too much for the
estimates on a grid. A weak free signal with a ratio or a tail has as many ways to match a fluctuation.
"""

from dataclasses import replace

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.hunt.background import Responses
from templfit.likelihood.hunt.plans import Fit, Hunt, hunts_of, loose_movers, rough_views
from templfit.likelihood.hunt.standing import Standing, gain_over_smooth, standing_of
from templfit.likelihood.hunt.views import View
from templfit.likelihood.leads import Hideouts

_BROAD = 0.08  # of its axis: a peak of this width can pass for background
_DOMINANT = 0.4  # of the events: a larger signal leaves the background none of its true shape
_YIELD_AND_ONE_MORE = 2  # A free signal with so many parameters beside its mass and width is beyond the grid.
_ON_THE_GRID = 2  # a mass and a width
_SIGMAS = 1.5  # how far a constrained parameter is moved
_INSIDE = 0.05  # of a range. At a ratio of exactly 0, nothing would steer the parameters of its peak.
# For each start, the place of the first mass in its range.
_MASS_PLACES = np.array([0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.5, 0.5, 0.2, 0.8])
# Likewise for further parameters, a row for each. The first two meet the mass, and any others each other, at all their
# ends. In the last two starts they stay as they are.
_OTHER_PLACES = np.array(
    [
        [0, 1, 0, 1, 0, 1, 0, 1, 0, 1],
        [1, 1, 1, 1, 0, 0, 0, 0, 0, 1],
        [0, 1, 0, 1, 1, 0, 1, 0, 1, 0],
        [0, 0, 1, 1, 0, 0, 1, 1, 1, 0],
    ]
)


def hideouts_of(fit: Fit, row: int) -> Hideouts:
    """There are none for a strong signal, or for one with only a mass and a width that is free or stays narrow."""
    nowhere = Hideouts.none(len(fit.x))
    is_held = held_signals(fit, fit.x[None])[0]
    hunts = list(hunts_of(fit))
    if not hunts:
        return nowhere
    whole = _joined(hunts)
    if not is_held.any() and is_simple(fit, whole.peaks):
        return nowhere
    views = rough_views(fit, whole)
    if not views or _stands_out(views, fit.x):
        return nowhere

    widest = _widest(fit, whole)
    masses = [hunt.mass for hunt in hunts if hunt.mass is not None and hunt.mass not in whole.widths]
    others = masses[1:] + _further_parameters(fit, whole, views, masses)
    if len(others) < _YIELD_AND_ONE_MORE and not _scaling_peaks(fit, views, is_held):
        return nowhere
    if not others and len(whole.widths) < 2 and not _is_broad(views, widest):
        return nowhere
    starts = np.tile(widest, (len(_MASS_PLACES), 1))
    for mass in masses[:1]:
        starts[:, mass] = _within_range(fit, whole, mass, _MASS_PLACES)
    for number, position in enumerate(others):
        places = np.clip(_OTHER_PLACES[number % len(_OTHER_PLACES)], _INSIDE, 1 - _INSIDE)
        starts[: len(places), position] = _within_range(fit, whole, position, places)
    starts = np.unique(starts, axis=0)
    of_signal = np.zeros(starts.shape, bool)
    of_signal[:, masses + whole.widths + others] = True
    if any(view.yields(fit.x[None]).sum() > _DOMINANT * view.cells.counts.sum() for view in views):
        # What is left of the background fills the gaps of this one shape, and cannot adapt to another from there.
        starts = np.where(of_signal | (fit.low == fit.high), starts, fit.model.parameters.inits)
    return Hideouts(np.full(len(starts), row), starts, of_signal)


def held_signals(fit: Fit, points: Array) -> Array:
    """[points, parameters]: those that the bounds of this fit hold at a value that a signal could have."""
    is_unconstrained = fit.model.constraints.widths == np.inf
    is_held: Array = (fit.low == fit.high) & ~fit.model.parameters.fixed & is_unconstrained & (points != 0)
    is_held[:, list(fit.model.parameters.discrete)] = False  # A choice between pdfs is no signal.
    if fit.model.envelopes:
        is_held &= ~fit.model.envelopes.idle(points)
    return is_held


def is_simple(fit: Fit, peaks: list[Peak]) -> bool:
    """Whether it is one peak, and the grid covers all the free parameters of its shape."""
    if len(peaks) > 1:
        return False
    is_free = (fit.low < fit.high) & (fit.model.constraints.widths == np.inf)
    return int(is_free[list(peaks[0].positions)].sum()) <= _ON_THE_GRID


def _stands_out(views: list[View], x: Array) -> bool:
    standing = standing_of(views, x)
    if not standing.is_strong(0.0):
        return False
    return not _is_broad(views, x) or bool(Standing(gain_over_smooth(views, x), standing.unexplained).is_strong(0.0)[0])


def _joined(hunts: list[Hunt]) -> Hunt:
    return replace(
        hunts[0],
        peaks=list(dict.fromkeys(peak for hunt in hunts for peak in hunt.peaks)),
        widths=sorted({position for hunt in hunts for position in hunt.widths}),
        low=np.max([hunt.low for hunt in hunts], axis=0),
        high=np.min([hunt.high for hunt in hunts], axis=0),
    )


def _scaling_peaks(fit: Fit, views: list[View], candidates: Array) -> list[int]:
    """Those of the marked parameters that change the yield of a peak."""
    if not candidates.any():
        return []
    return Responses.of(fit.model, views, fit.x, np.flatnonzero(candidates), fit.high).of_yields()


def _further_parameters(fit: Fit, whole: Hunt, views: list[View], masses: list[int]) -> list[int]:
    """Ratios, tails and shifts: what else the signal can change, within a finite range."""
    sigmas = fit.model.constraints.widths
    is_open = (fit.low < fit.high) & np.isfinite(whole.high - whole.low)
    is_open[list(fit.model.parameters.discrete)] = False
    is_shaping = np.isin(np.arange(len(fit.x)), [k for peak in whole.peaks for k in peak.positions])
    found = _scaling_peaks(fit, views, is_open & ~is_shaping & (sigmas == np.inf))
    is_open[masses + whole.widths] = False
    is_loose = sigmas == np.inf
    is_loose[[k for peak in whole.peaks for k in loose_movers(fit, peak)]] = True
    shaping: list[int] = np.flatnonzero(is_open & is_shaping & is_loose).tolist()
    return shaping + found


def _widest(fit: Fit, whole: Hunt) -> Array:
    x = fit.x.copy()
    for peak in whole.peaks:
        for position, slope in peak.outline.wideners.items():
            if position in whole.widths:
                x[position] = _within_range(fit, whole, position, np.array(float(slope > 0)))
    return x


def _within_range(fit: Fit, whole: Hunt, position: int, places: Array) -> Array:
    """The values at these places between the ends of a parameter's range, which are at 0 and 1."""
    constraints = fit.model.constraints
    ends = np.array([whole.low[position], whole.high[position]])
    if constraints.widths[position] < np.inf:
        centre = constraints.centres(fit.auxiliary)[position]
        ends = np.clip(centre + np.array([-_SIGMAS, _SIGMAS]) * constraints.widths[position], *ends)
    return np.asarray(np.interp(places, [0, 1], ends))


def _is_broad(views: list[View], x: Array) -> bool:
    return bool(are_broad([peak for view in views for peak in view.peaks], x[None])[0])


def are_broad(peaks: list[Peak], points: Array) -> Array:
    """At each point, whether any of them is."""
    is_broad = np.zeros(len(points), bool)
    for peak in peaks:
        axis = peak.compiled.observables[peak.axis]
        is_broad |= peak.outline.at(points)[1] > _BROAD * np.ptp(axis.window)
    return is_broad
