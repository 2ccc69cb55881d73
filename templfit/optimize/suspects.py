"""From the places that a likelihood cannot rule out to the few starts that are worth a refit."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend
from templfit.optimize.step import newton_step

Suspects = tuple[Array, ...]  # rows, parameters and values

_LEAST_MOVE = 0.15


def other_starts(batch: Batch, best: Minima, promising: float) -> tuple[Array, Array]:
    """Rows of the batch, and a start for each. Places estimated to lie more than ``promising`` higher are dropped."""
    scanned, refitted, misfits = list[Suspects](), list[Suspects](), np.zeros(len(batch))
    found = [(np.zeros(0, int), best.x[:0])]
    for chunk in batch.chunks():
        point = batch[chunk].evaluate(best.x[chunk], best.softness[chunk].max())
        rows, starts = point.further_starts(promising, batch.low[chunk], batch.high[chunk])
        found.append((rows + chunk.start, starts))
        for listed, (rows, *rest) in ((scanned, point.scan_suspects()), (refitted, point.refit_suspects())):
            listed += [(rows + chunk.start, *rest)] * bool(rows.size)
        if scanned and scanned[-1][0][0] >= chunk.start:
            misfits[chunk] = point.misfit()
    if scanned and (places := _real_moves(batch, best, scanned)):
        rows, parameters, values = places
        x, estimates = _estimate_profile(batch[rows].holding(parameters, values), best.x[rows])
        # Neighbours are places of one parameter on one side of the minimum.
        sides, rise = np.stack([rows, parameters, values > best.x[rows, parameters]]), estimates - misfits[rows]
        keep = (rise < promising) & _dips(rise, (sides[:, 1:] == sides[:, :-1]).all(axis=0))
        found.append((rows[keep], x[keep]))
    if refitted and (places := _real_moves(batch, best, refitted)):
        rows, parameters, values = places
        # The other parameters adapt first, or they would pull the suspect straight back.
        held = batch[rows].holding(parameters, values)
        adapted = Minima.join([descend(held[part], best.x[rows[part]]) for part in held.chunks()])
        slopes = adapted.gradient[np.arange(len(rows)), parameters]
        matters = (np.abs(slopes) > 1e-50) | (np.abs(adapted.value - best.value[rows]) > 1e-9)
        found.append((rows[matters], adapted.x[matters]))
    return (
        found[0]
        if len(found) == 1
        else (np.concatenate([own for own, _ in found]), np.concatenate([x for _, x in found]))
    )


def _real_moves(batch: Batch, best: Minima, listed: list[Suspects]) -> tuple[Array, Array, Array] | None:
    """The suspects that, within the bounds, lie away from the minimum."""
    rows, parameters, values = map(np.concatenate, zip(*listed, strict=True))
    values = np.clip(values, batch.low[rows, parameters], batch.high[rows, parameters])
    span = (batch.likelihood.parameters.high - batch.likelihood.parameters.low)[parameters]
    moves = np.abs(values - best.x[rows, parameters]) > np.minimum(_LEAST_MOVE, span / 60)
    return (rows[moves], parameters[moves], values[moves]) if moves.any() else None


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
