"""Minimising over parameters that choose between pdfs."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima

Minimiser = Callable[[Batch, Array], Minima]

_LOWER = 1e-6  # in -ln L, for one choice to replace another


def with_choices_held(batch: Batch, x: Array) -> Batch:
    positions = list(batch.likelihood.parameters.discrete)
    if not positions:
        return batch
    low = batch.low.copy()
    high = batch.high.copy()
    low[:, positions] = high[:, positions] = batch.clip(x)[:, positions].round()
    return Batch(batch.likelihood, batch.data, low, high, batch.tolerance)


def lowest_choice(batch: Batch, start: Array, minimise: Minimiser) -> Minima:
    """Tries every value of one index after another, until none gains. A fit that fails lowest fails its row."""
    discrete = batch.likelihood.parameters.discrete
    positions = list(discrete)
    best = minimise(with_choices_held(batch, start), start)
    settled = 0  # how many indices in a row are at their best
    turn = 0
    while settled < len(positions):
        position = positions[turn % len(positions)]
        current = best.x[:, position].copy()
        count = len(discrete[position])
        settled += 1
        turn += 1
        for step in range(1, count):
            x = np.where(best.converged[:, None], best.x, start)
            x[:, position] = (current + step) % count
            trial = minimise(with_choices_held(batch, x), x)
            lower = trial.value < best.value - _LOWER
            if lower.any():
                best[lower] = trial[lower]
                settled = 1
    return best


def other_choices(row: Batch, best: Minima, minimise: Minimiser) -> Minima:
    """The minima of one fit in which one index differs from that of ``best``."""
    found = [best[:0]]
    for position, penalties in row.likelihood.parameters.discrete.items():
        if row.low[0, position] == row.high[0, position]:
            continue
        for choice in set(range(len(penalties))) - {best.x[0, position]}:
            x = best.x.copy()
            x[0, position] = choice
            found.append(minimise(with_choices_held(row, x), x))
    return Minima.join(found)
