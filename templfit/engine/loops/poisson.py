"""The term of one count, measured from its saturated value so that large counts keep their digits.

With softness, a small count makes an empty bin a barrier, which continues as a parabola below a tiny expectation.
"""

from math import inf, log

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.native import as_vector, native

# Factors are nudged off exactly zero so that they can be divided out; a yield below NOTHING counts as zero.
NUDGE = 1e-80
NOTHING = 1e-45

# If the asymmetry of expectation and count is below this, so many terms of a series have all digits.
_SMALL_ASYMMETRY = 0.2
_SERIES_TERMS = 10
_BARRIER_END = 0.1  # of the softness squared: the expectation below which the barrier is a parabola


@native
def _deviance(expected: float, count: float) -> float:
    excess = expected - count
    if count == 0:
        return excess
    asymmetry = excess / (expected + count)
    if not abs(asymmetry) < _SMALL_ASYMMETRY:
        return excess - count * log(expected / count)
    # The logarithm is twice the artanh of the asymmetry. Its series is quicker, and nothing cancels in it.
    square = asymmetry * asymmetry
    series = 0.0
    for k in range(_SERIES_TERMS):
        series = series * square + 1.0 / (2 * (_SERIES_TERMS - k) + 1)
    return asymmetry * (excess - 2 * count * square * series)


@native
def poisson_deviance(expected: float, count: float, softness: float) -> float:
    """``expected - n - n ln(expected / n)``, infinite for an expectation that is not allowed."""
    if softness == 0:
        least = NOTHING if count > 0 else -NOTHING
        return _deviance(expected, count) if expected > least else inf
    count = max(count, softness)
    held = max(expected, _BARRIER_END * softness * softness)
    depth = expected / held - 1
    return _deviance(held, count) + depth * (held - count) + count * depth * depth / 2


@native
def poisson_slope(expected: float, count: float, softness: float) -> float:
    if softness == 0:
        return 1 - count / expected if expected > NOTHING else 1.0
    held = max(expected, _BARRIER_END * softness * softness)
    depth = expected / held - 1
    return 1 - max(count, softness) * (1 - depth) / held


@native
def poisson_bend(expected: float, count: float, softness: float, is_exact: bool) -> float:
    """The second derivative in the expectation, or else its mean over the counts."""
    if softness == 0:
        if not expected > NOTHING:
            return 0.0
        return count / (expected * expected) if is_exact else 1 / expected
    held = max(expected, _BARRIER_END * softness * softness)
    if is_exact or expected < held:
        return max(count, softness) / (held * held)
    return 1 / held


@native
def count_deviance(expected: float, count: float, error: float, softness: float) -> float:
    """A count that has an error of its own is Gaussian."""
    if error == 0:
        return poisson_deviance(expected, count, softness)
    pull = (expected - count) / error
    return pull * pull / 2


def _flat(values: Array | float, like: Array) -> Array:
    return np.array(np.broadcast_to(values, like.shape), np.float64, order="C")


def deviances(expected: Array, counts: Array | float, errors: Array | float, softness: float) -> Array:
    """``count_deviance`` for each of the expectations."""
    found = np.empty(expected.shape)
    arrays = _flat(expected, found), _flat(counts, found), _flat(errors, found)
    means = as_vector(arrays[0])
    observed = as_vector(arrays[1])
    sigmas = as_vector(arrays[2])
    target = as_vector(found)
    size: int = found.size
    for k in range(size):
        target[k] = count_deviance(means[k], observed[k], sigmas[k], softness)
    return found


def empty_bin_derivatives(expected: Array, softness: float) -> tuple[Array, Array]:
    """The slope and the bend of the deviance of a count of 0."""
    slopes = np.array(expected, np.float64, order="C")
    bends = np.empty(expected.shape)
    first = as_vector(slopes)
    second = as_vector(bends)
    size: int = slopes.size
    for k in range(size):
        second[k] = poisson_bend(first[k], 0.0, softness, True)
        first[k] = poisson_slope(first[k], 0.0, softness)
    return slopes, bends
