"""Skewed backgrounds as parabolas of Gaussian variables (Buckley et al., arXiv:1809.05548)."""

import math
from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.edit.correlation_matrices import ROUNDING, worst_pair

_MOST_SKEWNESS = math.sqrt(8)  # that of the square of a Gaussian
_NO_SKEWNESS = 1e-12  # Below it, the square term is lost in rounding.


def slopes_and_bends(errors: Array, third_moments: Array, bins: Sequence[str]) -> tuple[Array, Array]:
    """b and c, in units of the error, with which b t + c t^2 has these moments for a unit Gaussian t.

    Its variance is b^2 + 2 c^2, and its third moment is 6 b^2 c + 8 c^3.
    """
    is_beyond = (np.abs(third_moments) >= _MOST_SKEWNESS * errors**3) & (third_moments != 0)
    if is_beyond.any():
        beyond = np.flatnonzero(is_beyond).tolist()
        named = [f"{bins[k]} ({third_moments[k]:g}, variance {errors[k] ** 2:g})" for k in beyond]
        raise InputError(f"a third moment must be smaller than sqrt(8 variance^3), but is not in bin {listing(named)}")
    skewness = third_moments / np.where(third_moments == 0, 1.0, errors**3)
    skewness[np.abs(skewness) < _NO_SKEWNESS] = 0.0
    # With a variance of 1 and c = sqrt(2) sin(x), the third moment is sqrt(8) sin(3x).
    bends = math.sqrt(2) * np.sin(np.arcsin(skewness / _MOST_SKEWNESS) / 3)
    return np.sqrt(1 - 2 * bends**2), bends


def gaussian_correlation(correlation: Array, slopes: Array, bends: Array, bins: Sequence[str]) -> Array:
    """The r between the Gaussian variables that gives the backgrounds their correlation, b b' r + 2 c c' r^2."""
    linear = np.outer(slopes, slopes)
    discriminant = linear**2 + 8 * np.outer(bends, bends) * correlation
    # This form of the root keeps its digits as c goes to 0.
    solved: Array = 2 * correlation / (linear + np.sqrt(np.abs(discriminant)))
    has_none = (discriminant < 0) | (np.abs(solved) > 1 + ROUNDING)
    if has_none.any():
        place, pair = worst_pair(has_none, bins)
        raise InputError(f"with their third moments, {pair} cannot have the correlation {correlation[place]:.3g}")
    np.fill_diagonal(solved, 1.0)
    return solved
