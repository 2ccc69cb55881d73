"""From the places that a likelihood cannot rule out to the few starts that are worth a refit."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.leads import Places, Starts
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.places import adapted, estimate_profile
from templfit.optimize.sweep import joint_starts, swept_starts

_LEAST_MOVE = 0.15  # of a sigma


def other_starts(batch: Batch, best: Minima, reach: float) -> Starts:
    """Starts for refits of the minima ``best``. Places estimated to lie more than ``reach`` higher are dropped."""
    found = []
    for chunk in batch.chunks():
        for starts in _starts_of_chunk(batch[chunk], best[chunk], reach):
            found.append(Starts(starts.rows + chunk.start, starts.x))
    return Starts.join(found)


def _starts_of_chunk(batch: Batch, best: Minima, reach: float) -> list[Starts]:
    point = batch.evaluate(best.x, best.softness.max())
    leads = point.leads(reach, batch.low, batch.high)
    found = [leads.starts]
    scanned = _real_moves(batch, best, leads.scanned)
    if scanned.rows.size:
        found.append(_promising_dips(batch, best, scanned, point.misfit(), reach))
    refitted = _real_moves(batch, best, leads.refitted)
    if refitted.rows.size:
        moved = adapted(batch, refitted, best.x[refitted.rows])
        slopes = moved.gradient[np.arange(len(moved)), refitted.parameters]
        matters = (np.abs(slopes) > 1e-50) | (np.abs(moved.value - best.value[refitted.rows]) > 1e-9)
        found.append(Starts(refitted.rows[matters], moved.x[matters]))
    if batch.likelihood.sweeps:
        found.append(swept_starts(batch, best, reach))
        found.append(joint_starts(batch, best, reach))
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
    x, estimates = estimate_profile(batch, places, best.x[rows])
    rise = estimates - misfits[rows]
    # Neighbours are places of one parameter on one side of the minimum.
    sides = np.stack([rows, parameters, values > best.x[rows, parameters]])
    joined = (sides[:, 1:] == sides[:, :-1]).all(axis=0)
    keep = rise < reach
    keep[1:] &= ~joined | (rise[1:] <= rise[:-1])
    keep[:-1] &= ~joined | (rise[:-1] < rise[1:])
    return Starts(rows[keep], x[keep])
