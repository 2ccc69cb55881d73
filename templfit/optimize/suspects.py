"""From the places that a likelihood cannot rule out to the few starts that are worth a refit."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend
from templfit.optimize.step import newton_step

_LEAST_MOVE = 0.15


def other_starts(batch: Batch, best: Minima, promising: float) -> tuple[Array, Array]:
    """Rows of the batch, and a start for each. Places estimated to lie more than ``promising`` higher are dropped."""
    point = batch.evaluate(best.x, best.softness.max())
    found = [(np.zeros(0, int), best.x[:0])]
    for scanned, (rows, parameters, values) in ((True, point.scan_suspects()), (False, point.refit_suspects())):
        if not rows.size:
            continue
        values = np.clip(values, batch.low[rows, parameters], batch.high[rows, parameters])
        if not (moves := np.abs(values - best.x[rows, parameters]) > _LEAST_MOVE).any():
            continue
        rows, parameters, values = rows[moves], parameters[moves], values[moves]
        held, x = batch[rows].holding(parameters, values), best.x[rows]
        if scanned:
            # Neighbours are places of one parameter on one side of the minimum.
            sides = np.stack([rows, parameters, values > x[np.arange(len(x)), parameters]])
            x, estimates = _estimate_profile(held, x)
            rise = estimates - point.misfit()[rows]
            keep = (rise < promising) & _dips(rise, (sides[:, 1:] == sides[:, :-1]).all(axis=0))
            found.append((rows[keep], x[keep]))
        else:
            # The other parameters adapt first, or they would pull the suspect straight back.
            found += [(rows[part], descend(held[part], x[part]).x) for part in held.chunks()]
    return np.concatenate([rows for rows, _ in found]), np.concatenate([starts for _, starts in found])


def _estimate_profile(held: Batch, start: Array) -> tuple[Array, Array]:
    """Where one cheap step leads, and the misfit that it predicts there."""
    x, estimates = held.clip(start), np.empty(len(start))
    for chunk in held.chunks():
        part = held[chunk]
        point = part.evaluate(x[chunk])
        step = newton_step(part, x[chunk], *point.steering(), np.zeros(1))
        estimates[chunk] = np.fmin(point.misfit() - step.distance, np.inf)
        x[chunk] += np.nan_to_num(step.move)
    return x, estimates


def _dips(values: Array, joined: Array) -> Array:
    """Which values are lower than the neighbours that they are joined to."""
    dips = np.ones(len(values), bool)
    dips[1:] &= ~joined | (values[1:] <= values[:-1])
    dips[:-1] &= ~joined | (values[:-1] < values[1:])
    return dips
