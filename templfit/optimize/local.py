"""Local minima, also where they lie on a wall or a kink, or the start is not an allowed point."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend

_LAST_EXPONENT = 7


def local_minima(batch: Batch, start: Array, *, warm: bool = False) -> Minima:
    """A converged row has an infinite value if its data are impossible whatever the free parameters."""
    if len(chunks := batch.chunks()) > 1:
        return Minima.join([local_minima(batch[rows], start[rows], warm=warm) for rows in chunks])
    found = descend(batch, start, warm=warm)
    for first_exponent, resume in ((2, True), (4, True), (0, False)):
        if not (rows := np.flatnonzero(~found.converged)).size:
            break
        softened = _follow_softened(batch[rows], (found.x if resume else start)[rows], first_exponent)
        softened.iterations += found.iterations[rows]
        # A minimum above a point that is already known is not the answer.
        better = softened.converged & ~(softened.value > found.value[rows] + 1e-5)
        found[rows[better]] = softened[better]
    return found


def _follow_softened(batch: Batch, x: Array, first_exponent: int) -> Minima:
    """Minimise a smoothed likelihood, and follow its minimum while the smoothing shrinks tenfold at a time."""
    before, iterations = x, 0
    for exponent in range(first_exponent, _LAST_EXPONENT + 1):
        softness, start = 10.0**-exponent, x
        if exponent > first_exponent + 1:
            # The minimum moves in proportion to the softness.
            guess = batch.clip(x + (x - before) / 10)
            start = np.where((batch.evaluate(guess, softness).value < batch.evaluate(x, softness).value)[:, None], guess, x)
        found = descend(batch, start, softness=softness, warm=exponent > first_exponent)
        before, x, iterations = x, found.x, iterations + found.iterations
    found.value, found.iterations = batch.evaluate(x).value, np.asarray(iterations)
    return found
