"""From the places that a likelihood cannot rule out to refits from the few that are worth one."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import Dips, Objective
from templfit.likelihood.leads import Hideouts, Places, Starts
from templfit.optimize.batch import Batch, Minima, alike
from templfit.optimize.local import local_minima
from templfit.optimize.newton import descend, in_engine
from templfit.optimize.places import adapted
from templfit.optimize.sweep import joint_starts, swept_starts

_LEAST_MOVE = 0.15  # of a sigma
_LEAST_PART = 1 / 60  # of a range, if that is less
_NO_SLOPE = 1e-50
_NO_CHANGE = 1e-9  # in -ln L
_ROUGH = 1.0  # a tolerance that is enough for a start


class Refits(NamedTuple):
    rows: Array  # of the batch
    minima: Minima


def refit_suspects(batch: Batch, best: Minima, reach: float, to_beat: Array) -> Refits | None:
    """Other minima than ``best``, if any is suspected. Places estimated to lie over ``reach`` higher are not tried."""
    guesses = []
    bottoms = []
    for rows, part, minima in alike(batch, best):
        guesses += [Starts(rows[starts.rows], starts.x) for starts in _guesses(part, minima, reach) if starts.rows.size]
        if batch.likelihood.sweeps and (starts := swept_starts(part, minima, reach)).rows.size:
            bottoms.append(Starts(rows[starts.rows], starts.x))
    if not (guesses or bottoms):
        return None
    owners = []
    found = []
    # Where the prediction turns back, the Fisher matrix vanishes, and a cheap step would leap out of the dip.
    for group, warm in ((bottoms, True), (guesses, False)):
        if group:
            starts = Starts.join(group)
            owners.append(starts.rows)
            found.append(local_minima(batch[starts.rows], starts.x, warm=warm, to_beat=to_beat[starts.rows]))
    return Refits(np.concatenate(owners), Minima.join(found))


def refit_hideouts(batch: Batch, best: Minima) -> Refits:
    """Other minima than ``best``, in which a held signal has another shape."""
    found = []
    for rows, part, minima in alike(batch, best):
        hideouts = part.evaluate(minima.x, minima.softness[0]).hideouts(part.low, part.high)
        found.append(hideouts._replace(rows=rows[hideouts.rows]))
    rows, x, of_signal = Hideouts.join(found)
    if not rows.size:
        return Refits(rows, best[:0])
    free = batch[rows]
    # The background adapts first, or it would push the signal straight back.
    low = np.where(of_signal, x, free.low)
    high = np.where(of_signal, x, free.high)
    adapted_x = descend(Batch(free.likelihood, free.data, low, high, _ROUGH), x).x
    return Refits(rows, local_minima(free, adapted_x, to_beat=best.value[rows]))


def _guesses(batch: Batch, best: Minima, reach: float) -> list[Starts]:
    leads = batch.evaluate(best.x, best.softness.item(0)).leads(reach, batch.low, batch.high)
    found = [leads.starts]
    if leads.scanned.rows.size:
        found.append(_promising_dips(batch, best, leads.scanned, reach))
    if leads.refitted.rows.size and (refitted := _real_moves(batch, best, leads.refitted)).rows.size:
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


def _least_moves(batch: Batch) -> Array:
    """By parameter: a smaller move stays at the minimum."""
    parameters = batch.likelihood.parameters
    least: Array = np.minimum(_LEAST_MOVE, _LEAST_PART * (parameters.high - parameters.low))
    return least


def _real_moves(batch: Batch, best: Minima, places: Places) -> Places:
    """The places that, within the bounds, lie away from the minimum."""
    rows, parameters, values = places
    values = np.clip(values, batch.low[rows, parameters], batch.high[rows, parameters])
    moves = np.abs(values - best.x[rows, parameters]) > _least_moves(batch)[parameters]
    return Places(rows[moves], parameters[moves], values[moves])


def _promising_dips(batch: Batch, best: Minima, places: Places, reach: float) -> Starts:
    def estimate(objective: Objective) -> tuple[Array, Array]:
        dips = Dips(objective, best.x, batch.low, batch.high, _least_moves(batch))
        return dips.promising(*places, best.softness.item(0), reach)

    return Starts(*in_engine(batch, estimate))
