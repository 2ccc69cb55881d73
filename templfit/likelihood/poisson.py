"""The Poisson term, measured from its saturated value so that large counts keep their digits."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import math

import numpy as np

from templfit.base.arrays import Array

# Factors are nudged off exactly zero so that they can be divided out; a yield below NOTHING counts as zero.
NUDGE = 1e-80
NOTHING = 1e-45

_LOWEST_LOG1P = -7  # Below this logarithm, adding 1 loses more digits than a plain quotient does.
_STIRLING_ABOVE = 1e3  # Three terms of the series are exact there.
_GAUSSIAN_ABOVE = 1e15  # near the end of the range of NumPy's Poisson numbers


def deviance(expected: Array, counts: Array, softness: float = 0.0) -> Array:
    """``expected - n - n ln(expected / n)``, infinite for a negative expectation."""
    if softness:
        counts, held, depth = _softened(expected, counts, softness)
        softened: Array = _deviance(held, counts) + depth * (held - counts) + counts * depth**2 / 2
        return softened
    if expected.min() > NOTHING:
        return _deviance(expected, counts)
    allowed = expected > np.where(counts > 0, NOTHING, -NOTHING)
    return np.where(allowed, _deviance(expected, counts), np.inf)


def _deviance(expected: Array, counts: Array) -> Array:
    excess = expected - counts
    divisor = np.where(counts, counts, 1.0)  # The logarithm of an empty bin does not count.
    logarithm = np.log1p(excess / divisor)
    if not logarithm.min() > _LOWEST_LOG1P:
        logarithm = np.where(logarithm < _LOWEST_LOG1P, np.log(expected / divisor), logarithm)
    result: Array = excess - counts * logarithm
    return result


def _softened(expected: Array, counts: Array, softness: float) -> tuple[Array, Array, Array]:
    """A small count makes each empty bin a barrier, which continues as a parabola below a tiny expectation.

    Returns those counts, the expectations held above that tiny one, and how far below it they are, relatively.
    """
    held = np.maximum(expected, softness**2 / 10)
    return np.maximum(counts, softness), held, expected / held - 1


def slopes(expected: Array, counts: Array, exact: bool, softness: float = 0.0) -> tuple[Array, Array]:
    """The first derivative in the expectation, and the second, or its mean if not ``exact``."""
    if softness:
        counts, held, depth = _softened(expected, counts, softness)
        first = 1 - counts * (1 - depth) / held
        second = counts / held**2
        return first, second if exact else np.where(depth < 0, second, 1 / held)
    inverse = 1 / np.where(expected > NOTHING, expected, np.inf)
    ratio = counts * inverse
    return 1 - ratio, inverse * ratio if exact else inverse


def saturated(counts: Array) -> Array:
    """-ln Poisson(n | n). For large n the terms cancel, so Stirling's series takes over."""
    large = np.maximum(counts, _STIRLING_ABOVE)
    stirling = np.log(2 * np.pi * large) / 2 + 1 / (12 * large) - 1 / (360 * large**3)
    small, places = np.unique(np.clip(counts, 0, _STIRLING_ABOVE), return_inverse=True)
    direct = np.array([n - n * math.log(n) + math.lgamma(n + 1) if n else 0.0 for n in small.tolist()])
    return np.where(counts > _STIRLING_ABOVE, stirling, direct[places])


def draw(rng: np.random.Generator, means: Array, count: int) -> Array:
    """[count, n] Poisson counts. Beyond NumPy's range they are Gaussian, which is the same there."""
    means = np.broadcast_to(np.maximum(means, 0), (count, means.shape[1]))
    counts = rng.poisson(np.minimum(means, _GAUSSIAN_ABOVE)).astype(float)
    is_huge = means > _GAUSSIAN_ABOVE
    if is_huge.any():
        return np.where(is_huge, rng.normal(means, np.sqrt(means)), counts)
    return counts
