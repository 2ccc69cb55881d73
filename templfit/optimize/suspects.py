"""From the places that a likelihood cannot rule out to the few starts that are worth a refit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend
from templfit.optimize.step import newton_step

_LEAST_MOVE = 0.15  # of a sigma
_LADDER_RATIO = 1.6  # With this, a rung lies lower than the one before it in the second dip of any double well.
_MOST_RUNGS = 40
_OPEN_REACH = 100.0  # A ladder without a bound ends at this many times the parameter's size.
_RIPPLE = 1e-6  # in -ln L: a shallower dip is rounding on a plateau


class Places(NamedTuple):
    """Rows of a batch, each with one parameter to move to a value."""

    rows: Array
    parameters: Array
    values: Array


class Starts(NamedTuple):
    rows: Array
    x: Array


def other_starts(batch: Batch, best: Minima, reach: float) -> Starts:
    """Starts for refits of the minima ``best``. Places estimated to lie more than ``reach`` higher are dropped."""
    found = []
    for chunk in batch.chunks():
        for starts in _starts_of_chunk(batch[chunk], best[chunk], reach):
            found.append(Starts(starts.rows + chunk.start, starts.x))
    return Starts(*map(np.concatenate, zip(*found, strict=True)))


def _starts_of_chunk(batch: Batch, best: Minima, reach: float) -> list[Starts]:
    point = batch.evaluate(best.x, best.softness.max())
    found = [Starts(*point.further_starts(reach, batch.low, batch.high))]
    scanned = _real_moves(batch, best, Places(*point.scan_suspects()))
    if scanned.rows.size:
        found.append(_promising_dips(batch, best, scanned, point.misfit(), reach))
    refitted = _real_moves(batch, best, Places(*point.refit_suspects()))
    if refitted.rows.size:
        adapted = _adapted(batch, refitted, best.x[refitted.rows])
        slopes = adapted.gradient[np.arange(len(adapted)), refitted.parameters]
        matters = (np.abs(slopes) > 1e-50) | (np.abs(adapted.value - best.value[refitted.rows]) > 1e-9)
        found.append(Starts(refitted.rows[matters], adapted.x[matters]))
    swept = [k for k in batch.likelihood.sweeps if (batch.low[:, k] < batch.high[:, k]).any()]
    dips = _sweep(batch, best, swept, reach)
    if dips:
        places = Places(*map(np.concatenate, zip(*(places for places, _ in dips), strict=True)))
        if places.rows.size:
            found.append(Starts(places.rows, _adapted(batch, places, np.concatenate([x for _, x in dips])).x))
    return found


def _real_moves(batch: Batch, best: Minima, places: Places) -> Places:
    """The places that, within the bounds, lie away from the minimum."""
    rows, parameters, values = places
    if not rows.size:
        return places
    values = np.clip(values, batch.low[rows, parameters], batch.high[rows, parameters])
    span = (batch.likelihood.parameters.high - batch.likelihood.parameters.low)[parameters]
    moves = np.abs(values - best.x[rows, parameters]) > np.minimum(_LEAST_MOVE, span / 60)
    return Places(rows[moves], parameters[moves], values[moves])


def _promising_dips(batch: Batch, best: Minima, places: Places, misfits: Array, reach: float) -> Starts:
    """Those places that are estimated to be within reach, and lower than their neighbours."""
    rows, parameters, values = places
    x, estimates = _estimate_profile(batch, places, best.x[rows])
    rise = estimates - misfits[rows]
    # Neighbours are places of one parameter on one side of the minimum.
    sides = np.stack([rows, parameters, values > best.x[rows, parameters]])
    joined = (sides[:, 1:] == sides[:, :-1]).all(axis=0)
    keep = rise < reach
    keep[1:] &= ~joined | (rise[1:] <= rise[:-1])
    keep[:-1] &= ~joined | (rise[:-1] < rise[1:])
    return Starts(rows[keep], x[keep])


def _adapted(batch: Batch, places: Places, start: Array) -> Minima:
    """The other parameters adapt to each place first, or they would pull the moved one straight back."""
    held = batch[places.rows].holding(places.parameters, places.values)
    return Minima.join([descend(held[part], start[part]) for part in held.chunks()])


def _sweep(batch: Batch, best: Minima, positions: list[int], reach: float) -> list[tuple[Places, Array]]:
    dips = []
    curvatures = None
    for position in positions:
        data = batch.likelihood.sweep_data(best.x, batch.data, position, reach)
        if data is None:
            continue
        part = batch if data is batch.data else Batch(batch.likelihood, data, batch.low, batch.high, batch.tolerance)
        point = part.evaluate(best.x, best.softness.max())
        origin = best if part is batch else replace(best, value=point.value)
        if curvatures is None:
            curvatures = point.steering()[1].diagonal
        dips.append(_swept_dips(part, origin, position, curvatures[:, position], point.misfit(), reach))
    return dips


def _swept_dips(
    batch: Batch, best: Minima, position: int, curvatures: Array, misfits: Array, reach: float
) -> tuple[Places, Array]:
    """The dips of the estimated profile along one parameter, and a point in each."""
    now = best.x[:, [position]]
    low = batch.low[:, [position]]
    high = batch.high[:, [position]]
    across = batch.likelihood.sweeps[position]
    ladders = _ladders(now, low, high, curvatures[:, None], np.ptp(across))
    grid = np.hstack([np.broadcast_to(across, (len(now), len(across))), ladders, now, -now])
    grid = np.sort(np.clip(grid, low, high), axis=1)
    rows, columns = np.nonzero(np.diff(grid, axis=1, prepend=-np.inf) > 0)
    places = Places(rows, np.full(len(rows), position), grid[rows, columns])
    x, estimates = _estimate_profile(batch, places, best.x[rows])
    part = batch[rows]
    x = part.clip(x)
    reached = np.concatenate([part[chunk].evaluate(x[chunk]).value for chunk in part.chunks()])
    # The estimate knows no bounds, and the value after one step may be far from the profile: a dip of either counts.
    keep = _low_dips(estimates - misfits[rows], rows, reach) | _low_dips(reached - best.value[rows], rows, reach)
    keep &= places.values != now[rows, 0]
    start = np.where((reached < np.inf)[:, None], x, best.x[rows])
    return Places(*(column[keep] for column in places)), start[keep]


def _low_dips(rise: Array, rows: Array, reach: float) -> Array:
    """Which places are lower than their neighbours in the same row, and could hide a minimum within reach."""
    before = np.where(np.diff(rows, prepend=-1) == 0, np.roll(rise, 1), np.inf)
    after = np.where(np.diff(rows, append=-1) == 0, np.roll(rise, -1), np.inf)
    depth = np.maximum(before, after) - rise
    is_dip = (rise <= before) & (rise < after) & (depth > _RIPPLE)
    # A narrow dip is lower than it looks, and the heights are rough.
    low: Array = is_dip & (rise / 2 - depth - 1 < reach)
    return low


def _ladders(now: Array, low: Array, high: Array, curvatures: Array, span: float) -> Array:
    """Values on both sides of the minimum, from about one sigma away to the bounds, in growing steps."""
    nearest = np.fmin(curvatures**-0.5, span / 100)
    furthest = np.minimum(np.maximum(now - low, high - now), _OPEN_REACH * np.maximum(np.abs(now), span))
    ratios = np.maximum(furthest / nearest, _LADDER_RATIO)
    rungs = np.clip(np.ceil(np.log(ratios) / np.log(_LADDER_RATIO)), 1, _MOST_RUNGS)
    # Each row has its own number of rungs, so that it does not depend on the others; the last one repeats.
    distances = nearest * ratios ** np.minimum(np.arange(rungs.max() + 1) / rungs, 1)
    return np.hstack([now - distances, now + distances])


def _estimate_profile(batch: Batch, places: Places, start: Array) -> tuple[Array, Array]:
    """Where one cheap step leads from each place, and the misfit that it predicts there."""
    held = batch[places.rows].holding(places.parameters, places.values)
    x = held.clip(start)
    estimates = np.empty(len(x))
    for chunk in held.chunks():
        part = held[chunk]
        point = part.evaluate(x[chunk])
        step = newton_step(part, x[chunk], *point.steering(), np.zeros(1))
        estimates[chunk] = np.fmin(point.misfit() - step.distance, np.inf)
        x[chunk] += np.nan_to_num(step.move)
    return x, estimates
