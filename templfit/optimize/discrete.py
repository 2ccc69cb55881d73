"""Minimising over parameters that choose between pdfs."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima


def lowest_choice(batch: Batch, start: Array, minimise: Callable[[Batch, Array], Minima]) -> Minima:
    """Tries every value of one index after another, until none gains. A fit that fails lowest fails its row."""
    discrete = batch.likelihood.parameters.discrete
    positions = list(discrete)

    def at(x: Array) -> Minima:
        low, high = batch.low.copy(), batch.high.copy()
        low[:, positions] = high[:, positions] = batch.clip(x)[:, positions].round()
        return minimise(Batch(batch.likelihood, batch.data, low, high, batch.tolerance), x)

    best, settled, turn = at(start), 0, 0
    while settled < len(positions):
        position, settled, turn = positions[turn % len(positions)], settled + 1, turn + 1
        current, count = best.x[:, position].copy(), len(discrete[position])
        for step in range(1, count):
            x = np.where(best.converged[:, None], best.x, start)
            x[:, position] = (current + step) % count
            trial = at(x)
            lower = trial.value < best.value - 1e-6
            best[lower], settled = trial[lower], 1 if lower.any() else settled
    return best
