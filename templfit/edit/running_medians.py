"""The smoother "353QH, twice" of Friedman (1974), as ROOT's TH1::Smooth and cabinetry have it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from templfit.base.arrays import Array


def smoothed_353qh_twice(values: Array) -> Array:
    """What the first round leaves over is smoothed too, and added. Values that were not negative stay so."""
    if len(values) < 3:
        return values
    first = _smoothed_once(values)
    result = first + _smoothed_once(values - first)
    return result if values.min() < 0 else np.maximum(result, 0)


def _smoothed_once(values: Array) -> Array:
    by_three = _medians(values, 3)
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):
        extrapolated = 3 * by_three[near] - 2 * by_three[far]
        by_three[end] = np.median([by_three[end], by_three[near], extrapolated])
    by_five = _medians(by_three, 5)
    by_five[[1, -2]] = _medians(by_three, 3)[[1, -2]]
    rounded = _with_plateaus_rounded(_medians(by_five, 3))
    rounded[1:-1] = np.convolve(rounded, (0.25, 0.5, 0.25), "valid")
    return rounded


def _medians(values: Array, width: int) -> Array:
    """Values too near an end for a whole window stay."""
    result = values.copy()
    if len(values) >= width:
        result[width // 2 : -(width // 2)] = np.median(sliding_window_view(values, width), axis=1)
    return result


def _with_plateaus_rounded(values: Array) -> Array:
    """Medians flatten a peak or a dip to three equal values, two of which a parabola replaces."""
    result = values.copy()
    for middle in range(2, len(values) - 2):
        level = values[middle]
        left = values[middle - 2] - level
        right = values[middle + 2] - level
        if values[middle - 1] == level == values[middle + 1] and left * right > 0:
            gentler_side = -1 if abs(right) > abs(left) else 1
            gentle = values[middle + 2 * gentler_side]
            steep = values[middle - 2 * gentler_side]
            result[middle] = level * 4 / 3 + gentle / 6 - steep / 2
            result[middle + gentler_side] = level + (gentle - steep) / 2
    return result
