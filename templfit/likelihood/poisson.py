"""The constant of a Poisson term, the errors of counts, and random counts. The engine has the rest of the term."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import math
from collections.abc import Sequence

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array

_STIRLING_ABOVE = 1e3  # Three terms of the series are exact there.
_GAUSSIAN_ABOVE = 1e15  # near the end of the range of NumPy's Poisson numbers


def saturated(counts: Array) -> Array:
    """-ln Poisson(n | n). For large n the terms cancel, so Stirling's series takes over."""
    large = np.maximum(counts, _STIRLING_ABOVE)
    stirling = np.log(2 * np.pi * large) / 2 + 1 / (12 * large) - 1 / (360 * large**3)
    small, places = np.unique(np.clip(counts, 0, _STIRLING_ABOVE), return_inverse=True)
    direct = np.array([n - n * math.log(n) + math.lgamma(n + 1) if n else 0.0 for n in small.tolist()])
    return np.where(counts > _STIRLING_ABOVE, stirling, direct[places])


def poisson_errors(counts: Array) -> Array:
    """[2, bins]: down and up to the ends of Garwood's central interval."""
    from scipy.special import gammaincinv

    tail = normal.cdf(-1)
    low = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), tail), 0.0)
    return np.abs([counts - low, gammaincinv(counts + 1, 1 - tail) - counts])


def by_generator(means: Array, generators: Sequence[np.random.Generator]) -> list[Array]:
    """One row serves them all. Otherwise each has an equal share of the rows."""
    return [means] * len(generators) if len(means) == 1 else np.split(means, len(generators))


def draw(generators: Sequence[np.random.Generator], means: Array, count: int) -> Array:
    """``count`` rows of Poisson counts from each generator, for one row of means or for one each."""
    shape = count, means.shape[1]
    counts = np.empty((len(generators), *shape))
    means = np.maximum(means, 0)
    if means.size == 1 and (mean := means.item()) <= _GAUSSIAN_ABOVE:
        for rng, drawn in zip(generators, counts, strict=True):
            drawn[:] = rng.poisson(mean, shape)  # NumPy checks an array for longer than it draws.
    elif means.size:
        has_huge = (means > _GAUSSIAN_ABOVE).any()
        for rng, part, drawn in zip(generators, by_generator(means, generators), counts, strict=True):
            drawn[:] = _with_huge(rng, part, shape) if has_huge else rng.poisson(part, shape)
    return counts.reshape(len(generators) * count, means.shape[1])


def _with_huge(rng: np.random.Generator, means: Array, shape: tuple[int, int]) -> Array:
    """Beyond NumPy's range the counts are Gaussian, which is the same there."""
    counts: Array = rng.poisson(np.minimum(means, _GAUSSIAN_ABOVE), shape)
    is_huge = means > _GAUSSIAN_ABOVE
    if is_huge.any():
        return np.where(is_huge, rng.normal(means, np.sqrt(means), shape), counts)
    return counts
