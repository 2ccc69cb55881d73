"""The constant of a Poisson term, and random counts. The engine has the rest of the term."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import math

import numpy as np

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


def draw(rng: np.random.Generator, means: Array, count: int) -> Array:
    """[count, n] Poisson counts. Beyond NumPy's range they are Gaussian, which is the same there."""
    means = np.broadcast_to(np.maximum(means, 0), (count, means.shape[1]))
    counts = rng.poisson(np.minimum(means, _GAUSSIAN_ABOVE)).astype(float)
    is_huge = means > _GAUSSIAN_ABOVE
    if is_huge.any():
        return np.where(is_huge, rng.normal(means, np.sqrt(means)), counts)
    return counts
