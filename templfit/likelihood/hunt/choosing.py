"""From the gains that were estimated on a grid to the few starts that are worth a refit."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.hunt.grid import Grid
from templfit.likelihood.hunt.plans import Fit

# What an estimated gain may lack: a fixed amount, a part of itself, and an amount for each shape parameter not varied.
# Below a gain of 1 the amounts shrink with the significance.
_MARGIN = 0.25
_RELATIVE_MARGIN = 0.08
_SHAPE_MARGIN = 0.7
_TIE = 0.05  # Estimates of neighbouring nodes that differ less may be in the wrong order.
_RELATIVE_TIE = 0.03
# Between these distances from the fit, an ordinary summit has lost more than this part of its gain at a distance of 1.
_SHOULDER = 0.7, 1.5
_SHOULDER_FALL = 0.08
_RIDGE = 0.4  # widths: beyond this distance in the mass, a ridge has lost less than half of what a Gaussian would
_SHORTEST_RIPPLE = 0.6  # widths. Events make ripples of this length under a sharp core, and bins of their own.
_RIPPLE_STEPS = np.array([-1.0, -0.4, 0.4, 1.0])  # From a bound, the next minimum is less than one ripple away.
_MOST_SUMMITS = 200
_MOST_SCATTERED = 3
_FAR_APART = 2.5  # in the distances of a grid
_MOST_STARTS = 6  # and as many again for each unit of reach
_THE_FIT = 0.5  # A summit nearer to the fit than this is the fit itself.


class Estimates(NamedTuple):
    """For each node of a grid."""

    starts: Array
    gains: Array
    has_events: Array
    doubts: Array  # what a gain may lack because the background was taken to give way linearly


def chosen_starts(fit: Fit, grid: Grid, estimates: Estimates, to_beat: float, shape_count: int, reach: float) -> Array:
    """The best first. ``to_beat`` is the gain of the fit, whose peaks have ``shape_count`` free shape parameters."""
    starts, gains, has_events, doubts = estimates
    # The grid has two dimensions. Any further shape parameters would adapt in a refit.
    dimensions = [grid.hunt.mass is not None, bool(grid.hunt.widths)].count(True)
    margin = _MARGIN + _SHAPE_MARGIN * max(shape_count - dimensions, 0)
    margin = margin * min(abs(to_beat) ** 0.5, 1.0) + _RELATIVE_MARGIN * abs(to_beat)
    promising = has_events & (gains + doubts > to_beat - margin - reach)
    summits = _summits(grid, gains, promising)[: int(_MOST_STARTS * (1 + reach))]
    shoulders = _shoulders(grid, gains, has_events)
    scattered = _scattered(grid, gains, promising & (doubts > margin), summits)
    others = np.setdiff1d(np.append(shoulders, scattered), summits)
    return np.vstack([starts[summits], starts[others], _ripples(fit, grid, gains)])


def _summits(grid: Grid, gains: Array, promising: Array) -> Array:
    """The promising nodes that have no better neighbour and are not the fit itself, the best first."""
    is_first = np.diff(grid.levels, prepend=-1) != 0
    is_last = np.roll(is_first, -1)
    rises = is_first | (gains > np.roll(gains, 1))
    falls = is_last | (gains >= np.roll(gains, -1))
    nodes = np.flatnonzero((promising & rises & falls)[:-1])
    nodes = nodes[np.argsort(-gains[nodes], kind="stable")[:_MOST_SUMMITS]]
    distances = grid.distances(nodes)
    tied = gains[nodes] + np.minimum(_TIE, _RELATIVE_TIE * np.abs(gains[nodes]))
    is_beaten = ((distances < 1) & (gains > tied[:, None])).any(axis=1)
    is_the_fit = (distances[:, -1] < _THE_FIT) & (gains[nodes] < gains[-1] + _TIE)
    summits: Array = nodes[~is_beaten & ~is_the_fit]
    return summits


def _scattered(grid: Grid, gains: Array, doubtful: Array, summits: Array) -> Array:
    """The best doubtful nodes that are far from all other starts. Estimates that are tilted may hide a summit."""
    chosen: list[int] = []
    if doubtful.any():
        doubtful = doubtful & (grid.distances(np.append(summits, -1)) > _FAR_APART).all(axis=0)
    while doubtful.any() and len(chosen) < _MOST_SCATTERED:
        chosen.append(int(np.where(doubtful, gains, -np.inf).argmax()))
        doubtful = doubtful & (grid.distances(np.array(chosen[-1:]))[0] > _FAR_APART)
    return np.array(chosen, int)


def _shoulders(grid: Grid, gains: Array, has_events: Array) -> Array:
    """The far ends of a plateau around the fit, which may hold two minima that the estimates cannot tell apart."""
    distances = grid.from_fit
    is_level = gains > gains[-1] - _SHOULDER_FALL * distances**2 * abs(gains[-1])
    nodes = np.flatnonzero(has_events & is_level & (distances > _SHOULDER[0]) & (distances < _SHOULDER[1]))
    if not nodes.size:
        return nodes
    return np.unique(nodes[[gains[nodes].argmax(), distances[nodes].argmax()]])


def _ripples(fit: Fit, grid: Grid, gains: Array) -> Array:
    """Starts beside the fit, if it lies on a ridge along the mass. Ripples there are too shallow for the estimates."""
    mass = grid.hunt.mass
    (view, peak), template = next(iter(grid.templates.items()))
    centre = template.centres[-1]
    spread = template.spreads[-1]
    apart = np.abs(template.centres - centre) / spread
    is_beside = (apart > _RIDGE) & (grid.from_fit < _SHOULDER[1])
    gaussian_fall = 1 - np.exp(-(apart**2) / 2)
    if mass is None or not (is_beside & (gains > gains[-1] - gaussian_fall / 2 * abs(gains[-1]))).any():
        return grid.points[:0]
    cell = np.diff(view.edges)[np.abs(view.middles - centre).argmin()]
    masses = fit.x[mass] + _RIPPLE_STEPS * max(cell, _SHORTEST_RIPPLE * spread) / peak.outline.movers[mass]
    masses = np.setdiff1d(np.clip(masses, fit.low[mass], fit.high[mass]), fit.x[mass])
    starts = np.tile(fit.x, (len(masses), 1))
    starts[:, mass] = masses
    return starts
