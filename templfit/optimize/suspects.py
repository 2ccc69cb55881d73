"""From the places that a likelihood cannot rule out to refits from the few that are worth one."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.leads import Hideouts, Places, Starts
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.local import local_minima
from templfit.optimize.newton import descend
from templfit.optimize.places import adapted, estimate_profile
from templfit.optimize.sweep import joint_starts, swept_starts

_LEAST_MOVE = 0.15  # of a sigma
_LEAST_PART = 1 / 60  # of a range, if that is less
_NO_SLOPE = 1e-50
_NO_CHANGE = 1e-9  # in -ln L
_ROUGH = 1.0  # a tolerance that is enough for a start


class Refits(NamedTuple):
    rows: Array  # of the batch
    minima: Minima


def refit_suspects(batch: Batch, best: Minima, reach: float, to_beat: Array) -> Refits:
    """Other minima than ``best``. Places estimated to lie more than ``reach`` higher are not tried."""
    guesses = []
    bottoms = []
    for chunk in batch.chunks():
        part = batch[chunk]
        guesses += [_in_batch(starts, chunk) for starts in _guesses(part, best[chunk], reach)]
        if batch.likelihood.sweeps:
            bottoms.append(_in_batch(swept_starts(part, best[chunk], reach), chunk))
    rows = [np.zeros(0, int)]
    minima = []
    # Where the prediction turns back, the Fisher matrix vanishes, and a cheap step would leap out of the dip.
    for group, warm in ((bottoms, True), (guesses, False)):
        if any(starts.rows.size for starts in group):
            starts = Starts.join(group)
            rows.append(starts.rows)
            minima.append(local_minima(batch[starts.rows], starts.x, warm=warm, to_beat=to_beat[starts.rows]))
    return Refits(np.concatenate(rows), Minima.join(minima) if minima else best[:0])


def refit_hideouts(batch: Batch, best: Minima) -> Refits:
    """Other minima than ``best``, in which a held signal has another shape."""
    found = []
    for chunk in batch.chunks():
        part = batch[chunk]
        hideouts = part.evaluate(best.x[chunk], best.softness[chunk].max()).hideouts(part.low, part.high)
        found.append(hideouts._replace(rows=hideouts.rows + chunk.start))
    rows, x, of_signal = Hideouts.join(found)
    if not rows.size:
        return Refits(rows, best[:0])
    free = batch[rows]
    # The background adapts first, or it would push the signal straight back.
    low = np.where(of_signal, x, free.low)
    high = np.where(of_signal, x, free.high)
    adapted_x = descend(Batch(free.likelihood, free.data, low, high, _ROUGH), x).x
    return Refits(rows, local_minima(free, adapted_x, to_beat=best.value[rows]))


def _in_batch(starts: Starts, chunk: slice) -> Starts:
    return Starts(starts.rows + chunk.start, starts.x)


def _guesses(batch: Batch, best: Minima, reach: float) -> list[Starts]:
    point = batch.evaluate(best.x, best.softness.max())
    leads = point.leads(reach, batch.low, batch.high)
    found = [leads.starts]
    scanned = _real_moves(batch, best, leads.scanned)
    if scanned.rows.size:
        found.append(_promising_dips(batch, best, scanned, point.misfit(), reach))
    refitted = _real_moves(batch, best, leads.refitted)
    if refitted.rows.size:
        found.append(_adapted_starts(batch, best, refitted))
    if batch.likelihood.sweeps:
        found.append(joint_starts(batch, best, reach))
        opposite = _opposite_bounds(batch, best)
        if opposite.rows.size:
            found.append(_adapted_starts(batch, best, opposite))
    return found


def _adapted_starts(batch: Batch, best: Minima, places: Places) -> Starts:
    """Without the places at which the parameter does nothing."""
    moved = adapted(batch, places, best.x[places.rows])
    slopes = moved.gradient[np.arange(len(moved)), places.parameters]
    matters = (np.abs(slopes) > _NO_SLOPE) | (np.abs(moved.value - best.value[places.rows]) > _NO_CHANGE)
    return Starts(places.rows[matters], moved.x[matters])


def _opposite_bounds(batch: Batch, best: Minima) -> Places:
    """The other bound of each free parameter that rests on one and is not swept.

    An amplitude that a free factor makes up for can have a concave profile, with a minimum at each end.
    """
    is_open = (batch.low < batch.high) & np.isfinite(batch.high - batch.low)
    is_open &= batch.likelihood.constraints.widths == np.inf
    is_open[:, list(batch.likelihood.sweeps)] = False
    is_low = best.x <= batch.low
    rows, parameters = np.nonzero(is_open & (is_low | (best.x >= batch.high)))
    return Places(rows, parameters, np.where(is_low, batch.high, batch.low)[rows, parameters])


def _real_moves(batch: Batch, best: Minima, places: Places) -> Places:
    """The places that, within the bounds, lie away from the minimum."""
    rows, parameters, values = places
    if not rows.size:
        return places
    values = np.clip(values, batch.low[rows, parameters], batch.high[rows, parameters])
    span = (batch.likelihood.parameters.high - batch.likelihood.parameters.low)[parameters]
    moves = np.abs(values - best.x[rows, parameters]) > np.minimum(_LEAST_MOVE, _LEAST_PART * span)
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
