"""Other minima along the parameters in which the prediction can turn back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.leads import Places, Starts
from templfit.likelihood.protocol import ESTIMATE_MARGIN
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend
from templfit.optimize.places import adapted, estimate_profile

_LADDER_RATIO = 1.6  # With this, a rung lies lower than the one before it in the second dip of any double well.
_MOST_RUNGS = 60
_OPEN_REACH = 100.0  # A ladder without a bound ends at this many times the parameter's size, or its square in errors.
_TOWARDS_ZERO = 0.4 ** np.arange(1, 7)  # near 0, a root or a logarithm has turns that even steps miss
_ROUGH = 0.02  # a tolerance that is enough to see the dips of a profile
_FEW_SWEPT = 5  # With more, whole fits along each would cost far more than the fit.
_VALLEY_HEIGHT = 5.0  # in -ln L, after one step
_RIPPLE = 1e-6  # in -ln L: a shallower dip is rounding on a plateau
# Starts that move all swept parameters. Small models get more, since a batch costs little more than one fit.
_FEWEST_JOINT = 12
_MOST_JOINT = 96
_JOINT_SHARE = 8  # one for so many points of a batch
_NEAREST_JOINT = 0.1  # of the way to a point of the ranges


class _Dips(NamedTuple):
    """For rows of a batch: a point in a dip, and the values of its parameter on both sides of it."""

    rows: Array
    parameters: Array
    low: Array
    high: Array
    x: Array


def swept_starts(batch: Batch, best: Minima, reach: float) -> Starts:
    """The bottom of each dip that may be at most ``reach`` above the minima ``best``."""
    found = _sweep_all(batch, best, reach)
    if not any(dips.rows.size for dips in found):
        return Starts(np.zeros(0, int), best.x[:0])
    dips = _Dips(*map(np.concatenate, zip(*found, strict=True)))
    # A free step from the side of a dip can land in another, so each fit is confined to its own.
    confined = batch[dips.rows].confining(dips.parameters, dips.low, dips.high)
    return Starts(dips.rows, descend(confined, dips.x).x)


def joint_starts(batch: Batch, best: Minima, reach: float) -> Starts:
    """Starts at which all swept parameters move at once, as when two coefficients cancel each other.

    They are the same on every run, and lie from near the minimum to anywhere in the ranges.
    """
    sweeps = batch.likelihood.sweeps
    positions = list(sweeps)
    rows = np.flatnonzero((batch.low < batch.high)[:, positions].sum(axis=1) > 1)
    if not rows.size:
        return Starts(rows, best.x[:0])
    count = int(np.clip(batch.likelihood.batch_size // _JOINT_SHARE, _FEWEST_JOINT, _MOST_JOINT))
    count = count if reach else _FEWEST_JOINT
    rng = np.random.default_rng(0)
    targets = np.column_stack([rng.choice(values, count) for values in sweeps.values()])
    parts = np.minimum(np.geomspace(_NEAREST_JOINT, 1 / _NEAREST_JOINT, count), 1)[:, None]
    x = np.repeat(best.x[rows, None], count, axis=1)
    x[..., positions] += parts * (targets - x[..., positions])
    x[:, 0, positions] = -best.x[rows][:, positions]
    return Starts(rows.repeat(count), x.reshape(-1, x.shape[2]))


def _sweep_all(batch: Batch, best: Minima, reach: float) -> list[_Dips]:
    found = []
    curvatures = None
    for position in batch.likelihood.sweeps:
        if (batch.low[:, position] == batch.high[:, position]).all():
            continue
        data = batch.likelihood.sweeps.data_for(best.x, batch.data, position, reach)
        if data is None:
            continue
        part = batch if data is batch.data else Batch(batch.likelihood, data, batch.low, batch.high, batch.tolerance)
        point = part.evaluate(best.x, best.softness[0])
        origin = best if part is batch else replace(best, value=point.value)
        if curvatures is None:
            curvatures = point.derivatives(False)[1].diagonal
        places = _places(part, best.x[:, [position]], position, curvatures[:, [position]])
        found.append(_dips(part, origin, places, point.misfit(), reach))
    return found


def _places(batch: Batch, now: Array, position: int, curvatures: Array) -> Places:
    """For each row, rising values: across the range, and more closely near the minimum and near 0."""
    low = batch.low[:, [position]]
    high = batch.high[:, [position]]
    across = batch.likelihood.sweeps[position]
    ladders = _ladders(now, low, high, curvatures, np.ptp(across))
    grid = np.hstack([np.broadcast_to(across, (len(now), len(across))), ladders, now, -now, now * _TOWARDS_ZERO])
    grid = np.sort(np.clip(grid, low, high), axis=1)
    rows, columns = np.nonzero(np.diff(grid, axis=1, prepend=-np.inf) > 0)
    return Places(rows, np.full(len(rows), position), grid[rows, columns])


def _dips(batch: Batch, best: Minima, places: Places, misfits: Array, reach: float) -> _Dips:
    rows, parameters, values = places
    x, estimates = estimate_profile(batch, places, best.x[rows])
    part = batch[rows]
    x = part.clip(x)
    rough = Batch(batch.likelihood, batch.data, batch.low, batch.high, _ROUGH)
    if reach > ESTIMATE_MARGIN:  # A region needs the shallow dips too, which only whole fits show.
        profile = adapted(rough, places, x)
        x = profile.x
        reached = profile.value
    else:
        reached = np.concatenate([part[chunk].evaluate(x[chunk]).value for chunk in part.chunks()])
        if reach == ESTIMATE_MARGIN and 1 < len(batch.likelihood.sweeps) <= _FEW_SWEPT:
            # Together they can form a bent valley, which one step leaves. A reported fit follows its low part.
            low = np.flatnonzero(reached - best.value[rows] < _VALLEY_HEIGHT)
            if low.size:
                profile = adapted(rough, Places(rows[low], parameters[low], values[low]), x[low])
                x[low] = profile.x
                reached[low] = profile.value
    # The estimate knows no bounds, and the value after one step may be far from the profile: a dip of either counts.
    keep = _are_low_dips(estimates - misfits[rows], rows, reach) | _are_low_dips(
        reached - best.value[rows], rows, reach
    )
    keep &= values != best.x[rows, parameters]
    start = np.where((reached < np.inf)[:, None], x, best.x[rows])
    start[np.arange(len(rows)), parameters] = values
    before, after = _neighbours(values, rows, values)
    return _Dips(*(column[keep] for column in (rows, parameters, before, after, start)))


def _neighbours(numbers: Array, rows: Array, missing: Array | float) -> tuple[Array, Array]:
    """The number before and after each, in the same row."""
    before = np.where(np.diff(rows, prepend=-1) == 0, np.roll(numbers, 1), missing)
    after = np.where(np.diff(rows, append=-1) == 0, np.roll(numbers, -1), missing)
    return before, after


def _are_low_dips(rise: Array, rows: Array, reach: float) -> Array:
    """Which places are lower than their neighbours, and could hide a minimum within reach."""
    before, after = _neighbours(rise, rows, np.inf)
    # Of a level floor, the last place counts.
    is_dip = (rise <= before + _RIPPLE) & (rise < after - _RIPPLE)
    # A narrow dip is lower than it looks, and the heights are rough.
    depth = np.maximum(before, after) - rise
    low: Array = is_dip & (rise / 2 - depth - 1 < reach)
    return low


def _ladders(now: Array, low: Array, high: Array, curvatures: Array, span: float) -> Array:
    """Values on both sides of the minimum, from about one sigma away to the bounds, in growing steps."""
    errors = np.nan_to_num(curvatures**-0.5, nan=span, posinf=span)
    nearest = np.where(errors > 0, np.minimum(errors, span / 100), span / 100)
    size = np.maximum(np.maximum(np.abs(now), span), _OPEN_REACH * errors)
    furthest = np.minimum(np.maximum(now - low, high - now), _OPEN_REACH * size)
    # At the cusp of a root the error is all but 0, and the rungs would lie too far apart.
    nearest = np.maximum(nearest, furthest / _LADDER_RATIO**_MOST_RUNGS)
    ratios = np.maximum(furthest / nearest, _LADDER_RATIO)
    rungs = np.clip(np.ceil(np.log(ratios) / np.log(_LADDER_RATIO)), 1, _MOST_RUNGS)
    # Each row has its own number of rungs, so that it does not depend on the others; the last one repeats.
    distances = nearest * ratios ** np.minimum(np.arange(rungs.max() + 1) / rungs, 1)
    return np.hstack([now - distances, now + distances])
