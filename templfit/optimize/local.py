"""Local minima, also where they lie on a wall or a kink, or the start is not an allowed point."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend

_LAST_EXPONENT = 7
_WIDENING, _WIDENINGS = 30.0, 12


def local_minima(batch: Batch, start: Array, *, warm: bool = False, to_beat: Array | None = None) -> Minima:
    """A converged row has an infinite value if its data are impossible whatever the free parameters.

    A row that gets stuck well above its value in ``to_beat`` is given up.
    """
    to_beat = np.full(len(batch), np.inf) if to_beat is None else to_beat
    if len(chunks := batch.chunks()) > 1:
        return Minima.join(
            [local_minima(batch[rows], start[rows], warm=warm, to_beat=to_beat[rows]) for rows in chunks]
        )
    # A default bound holds at first, and gives way in stages: a factor with no best value must not run away.
    defaults = batch.likelihood.parameters.default_high
    ceiling = np.where(batch.high == np.inf, np.maximum(defaults, 2 * start), batch.high)
    found = _persist(batch.below(ceiling), start, warm, to_beat)
    rows = np.arange(len(batch))
    for stage in range(_WIDENINGS + 1):
        found.capped[rows] = (found.x[rows] >= (1 - 1e-5) * ceiling[rows]) & (batch.high[rows] == np.inf)
        if stage == _WIDENINGS or not (rows := rows[found.capped[rows].any(axis=1)]).size:
            break
        ceiling[rows] *= np.where(found.capped[rows], _WIDENING, 1.0)
        wider = _persist(batch[rows].below(ceiling[rows]), found.x[rows], False, to_beat[rows])
        better = wider.converged | ~found.converged[rows]
        found[rows := rows[better]] = wider[better]
    return found


def _persist(batch: Batch, start: Array, warm: bool, to_beat: Array) -> Minima:
    found = descend(batch, start, warm=warm)
    for first_exponent, resume in ((2, True), (4, True), (0, False)):
        if (
            found.converged.all()
            or not (rows := np.flatnonzero(~found.converged & ~(found.value > 1.5 * to_beat + 3))).size
        ):
            break
        softened = _follow_softened(batch[rows], (found.x if resume else start)[rows], first_exponent)
        softened.iterations += found.iterations[rows]
        # A minimum above a point that is already known is not the answer.
        better = softened.converged & ~(softened.value > found.value[rows] + 1e-5)
        found[rows[better]] = softened[better]
        if (to_beat < np.inf).all():
            break
    return found


def _follow_softened(batch: Batch, x: Array, first_exponent: int) -> Minima:
    """Minimise a smoothed likelihood, and follow its minimum while the smoothing shrinks tenfold at a time."""
    before, iterations, fruitless = x, np.zeros(len(x), int), 0
    for exponent in range(first_exponent, _LAST_EXPONENT + 1):
        softness, start = 10.0**-exponent, x
        if exponent > first_exponent + 1:
            # The minimum moves in proportion to the softness.
            guess = batch.clip(x + (x - before) / 10)
            start = np.where(
                (batch.evaluate(guess, softness).value < batch.evaluate(x, softness).value)[:, None], guess, x
            )
        found = descend(batch, start, softness=softness, warm=exponent > first_exponent)
        before, x, iterations = x, found.x, iterations + found.iterations
        if (fruitless := fruitless + (not found.converged.any())) == 2:
            break
    found.value, found.iterations = batch.evaluate(x).value, iterations
    return found
