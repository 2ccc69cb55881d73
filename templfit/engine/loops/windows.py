"""The largest excess or deficit in a histogram, for the hunt of peaks."""

from math import isnan, log

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.vectors import Rows
from templfit.engine.native import Vector, as_vector, native, without_gil

_FEWEST = 1e-9  # events in a window, which keeps the logarithm finite


def best_windows(counts: Array, expected: Array) -> Array:
    """For each row: the most that -ln L falls if the prediction is made exact in a range of 1, 2, 4... cells."""
    count: int = counts.shape[0]
    cells: int = counts.shape[1]
    seen = Rows(counts, count, cells)
    predicted = Rows(expected, count, cells)
    found = np.empty(count), np.zeros(cells + 1), np.zeros(cells + 1)
    falls = as_vector(found[0])
    seen_below = as_vector(found[1])
    predicted_below = as_vector(found[2])
    with without_gil:
        for row in range(count):
            for k in range(cells):
                seen_below[k + 1] = seen_below[k] + seen.at(row)[k]
                predicted_below[k + 1] = predicted_below[k] + predicted.at(row)[k]
            falls[row] = _best_window(seen_below, predicted_below, cells)
    return found[0]


@native
def _best_window(seen_below: Vector, predicted_below: Vector, cells: int) -> float:
    if isnan(predicted_below[cells]):
        return predicted_below[cells]
    best = 0.0
    width = 1
    while width <= cells:
        for start in range(cells):
            end = min(start + width, cells)
            seen = max(seen_below[end] - seen_below[start], _FEWEST)
            predicted = max(predicted_below[end] - predicted_below[start], _FEWEST)
            if (seen - predicted) * (seen - predicted) > best * predicted:  # The fall is less than this chi-square.
                best = max(best, seen * log(seen / predicted) - seen + predicted)
        width *= 2
    return best
