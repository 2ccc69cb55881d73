"""The rise of -ln L on a grid [steps, points, quantities]. Each fit starts from the trend of its neighbours."""

import math
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.parallel import Workers
from templfit.infer.options import Scheduler
from templfit.infer.slices import Slice, check_not_lower, responses

_STRIP = 25  # points that are fitted side by side
_TINY_MODEL = 1000  # If a batch holds more points, the fits of a strip take less time than the Python around them.
_JUMP = 0.3  # a fit that ends this far from its start may have changed minimum
_BROKEN_TREND = 0.1  # by how much a linear and a quadratic extrapolation may differ
_TOLERANCE = 9e-4  # tight enough that the screen also tries places that look a little higher
_EXTRAPOLATION = ([1.0], [-1.0, 2.0], [1.0, -3.0, 3.0])  # from the last one, two or three fits
_BELOW_BEST = -1e-3  # a rise that shows a lower minimum
_MOST_WORK = 10  # of a spring whose anchor can be reached


class _Strip(NamedTuple):
    rises: Array  # [steps, points]
    reached: Array  # [steps, points, quantities and tracked parameters]; a formula ends only near its value
    lowest: Array  # the parameters of the fit with the least rise


def profiled_rises(held: Slice, grid: Array, workers: int | None, scheduler: Scheduler, progress: bool) -> Array:
    """NaN where a fit failed, and infinite where nothing is allowed."""
    return profiled_points(held, grid, held.tracked, workers, scheduler, progress)[0]


def profiled_points(
    held: Slice, grid: Array, tracked: Array, workers: int | None, scheduler: Scheduler, progress: bool
) -> tuple[Array, Array]:
    """The rises, and the values [steps, points, parameters] of the parameters at the positions ``tracked``."""
    held = held.tracking(tracked)
    parts = [grid[:, first : first + _STRIP] for first in range(0, grid.shape[1], _STRIP)]
    is_tiny = held.problem.model.batch_size > _TINY_MODEL
    in_engine = held.problem.fits_in_engine and held.tether is None and not is_tiny
    with Workers(held, workers, scheduler, progress, in_engine) as pool:
        strips = pool.map(_fit_strip, parts, "scan")
    rises = np.concatenate([strip.rises for strip in strips], axis=1)
    within_bounds = ((grid >= held.low) & (grid <= held.high)).all(axis=-1)
    if np.fmin.reduce(rises, axis=None, where=within_bounds, initial=0.0) < _BELOW_BEST:
        least_rises = [np.nanmin(strip.rises) for strip in strips]
        check_not_lower(held.best, held.best.found.value + least_rises, np.array([strip.lowest for strip in strips]))
    reached, others = np.split(np.concatenate([strip.reached for strip in strips], axis=1), [grid.shape[-1]], axis=-1)
    if held.tether is None:
        return rises, others
    return _onto_grid(rises, grid - reached, held.springs(held.tether).stiffness(grid)), others


def unprofiled_rises(held: Slice, grid: Array) -> Array:
    """With the other parameters at the best fit."""
    values = grid.reshape(-1, grid.shape[-1])
    batch = held.problem.batch(1)
    rises = []
    for chunk in np.array_split(values, math.ceil(len(values) / batch.likelihood.batch_size)):
        x = np.tile(held.best.x, (len(chunk), 1))
        x[:, held.positions] = chunk
        with np.errstate(all="ignore"):
            rises.append(batch.evaluate(x).value - held.best.found.value)
    return np.concatenate(rises)


def _fit_strip(held: Slice, grid: Array) -> _Strip:
    """Every point is searched for other minima. A lower one is also followed back through the steps before it."""
    rises = np.empty(grid.shape[:2])
    reached = np.empty((*rises.shape, grid.shape[-1] + len(held.tracked)))
    recent: list[Array] = []
    least_rise = np.inf
    lowest = held.best.x
    for step, values in enumerate(grid):
        start = _extrapolated(recent) if recent else _first_start(held, values)
        x, rises[step], reached[step] = held.fit(values, start, warm=len(recent) > 1, tolerance=_TOLERANCE)
        _spread_sideways(held, values, x, rises[step], reached[step])
        has_fit = np.isfinite(rises[step])
        recent = [*recent[-2:], np.where(has_fit[:, None], x, held.best.x)]
        if np.fmin.reduce(rises[step]) < least_rise:
            least_rise = np.nanmin(rises[step])
            lowest = x[np.nanargmin(rises[step])]
        jumped = np.flatnonzero((np.abs(x - start).max(axis=1) > _JUMP) & has_fit)
        _follow_back(held, grid[:step], rises, reached, jumped, x[jumped])
    return _Strip(rises, reached, lowest)


def _first_start(held: Slice, values: Array) -> Array:
    """Where the covariance says that the best fit moves to."""
    if held.tether is not None:
        return np.tile(held.best.x, (len(values), 1))
    follows = responses(held.best, held.positions)
    start: Array = held.best.x + (values - held.centre) @ np.linalg.pinv(follows[:, held.positions], 1e-9) @ follows
    return start


def _extrapolated(recent: list[Array]) -> Array:
    """Where the trend is broken, as by a change of minimum, the last fit is the safer start."""
    trend = np.tensordot(_EXTRAPOLATION[len(recent) - 1], np.array(recent), 1)
    linear = 2 * recent[-1] - recent[-2] if len(recent) > 1 else trend
    is_steady = np.abs(trend - linear).max(axis=1, keepdims=True) < _BROKEN_TREND
    return np.where(is_steady, trend, recent[-1])


def _spread_sideways(held: Slice, values: Array, x: Array, rises: Array, reached: Array) -> None:
    """Points without a fit are tried again from a neighbour that has one, for as long as that helps."""
    for shift in (1, -1):
        sources = np.flatnonzero(np.isfinite(rises))
        while sources.size:
            points = sources + shift
            points = points[(points >= 0) & (points < len(values))]
            points = points[~np.isfinite(rises[points])]
            if not points.size:
                break
            found, rise, at = held.fit(values[points], x[points - shift], tolerance=_TOLERANCE)
            mended = np.isfinite(rise)
            sources = points[mended]
            x[sources] = found[mended]
            rises[sources] = rise[mended]
            reached[sources] = at[mended]


def _follow_back(held: Slice, grid: Array, rises: Array, reached: Array, points: Array, x: Array) -> None:
    for step in reversed(range(len(grid))):
        if not points.size:
            return
        x, rise, at = held.fit(grid[step, points], x, tolerance=_TOLERANCE, screen=False)
        earlier = rises[step, points]
        is_better = (rise < earlier - _TOLERANCE) | (np.isnan(earlier) & ~np.isnan(rise))
        points = points[is_better]
        x = x[is_better]
        rises[step, points] = rise[is_better]
        reached[step, points] = at[is_better]


def _onto_grid(rises: Array, gaps: Array, stiffness: Array) -> Array:
    """A spring stops just short of its anchor, and its force is the slope of the profile there.

    One that stays far from its anchor shows that the formula cannot have that value.
    """
    work = (stiffness * gaps**2).sum(axis=-1)
    return np.where((work < _MOST_WORK) | np.isnan(rises), rises + work, np.inf)
