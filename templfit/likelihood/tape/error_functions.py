"""Error functions from arithmetic that the engine does on whole vectors. The arguments are values of a trace."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from templfit.base.arrays import Array

_MIDDLE = 3.75  # the argument that is mapped to 0; with it the series converges fastest
_DEGREE = 23  # exact to 1e-15
_FADDEEVA_TERMS = 40  # likewise
_FADDEEVA_SCALE = (_FADDEEVA_TERMS / np.sqrt(2)) ** 0.5


@cache
def _real_series() -> Array:
    """(1 + 2x) erfcx(x) as a polynomial in (x - middle) / (x + middle), from the highest power down."""
    from scipy import special

    def scaled(mapped: Array) -> Any:
        x = _MIDDLE * (1 + mapped) / (1 - mapped)
        return (1 + 2 * x) * special.erfcx(x)

    return np.asarray(chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, _DEGREE)))[::-1]


def _erfcx_of_size(size: Any) -> Any:
    return np.polyval(_real_series(), 1 - 2 * _MIDDLE / (size + _MIDDLE)) / (1 + 2 * size)


def erfcx(x: Any) -> Any:
    """exp(x^2) erfc(x)"""
    is_negative = (x < 0).any()
    if not is_negative.value:
        is_negative.ruled_out()
        return _erfcx_of_size(x)
    of_size = _erfcx_of_size(abs(x))
    return np.where(x < 0, 2 * np.exp(x * x) - of_size, of_size)


def ndtr(x: Any) -> Any:
    """The normal distribution function."""
    tail = np.exp(x * x * -0.5) * _erfcx_of_size(abs(x) * np.sqrt(0.5)) * 0.5
    return np.where(x < 0, tail, 1 - tail)


@cache
def _complex_series() -> list[float]:
    """The Fourier coefficients of (L^2 + t^2) exp(-t^2) with t = L tan(angle / 2), from the highest down."""
    count = 2 * _FADDEEVA_TERMS
    angles = np.pi * np.arange(1 - count, count) / count
    t = _FADDEEVA_SCALE * np.tan(angles / 2)
    waves = np.cos(np.outer(np.arange(_FADDEEVA_TERMS, 0, -1), angles))
    series: list[float] = (waves @ ((_FADDEEVA_SCALE**2 + t * t) * np.exp(-t * t)) / (2 * count)).tolist()
    return series


def complex_erfcx(z: Any) -> Any:
    """By Weideman's rational series (SIAM J. Numer. Anal. 31, 1497). The real part must not be negative."""
    inverse = 1 / (z + _FADDEEVA_SCALE)
    mapped = (_FADDEEVA_SCALE - z) * inverse
    # The coefficients are real, so the polynomial can be divided by the real quadratic that has this root.
    twice_real = 2 * mapped.real
    minus_square = -(mapped.real * mapped.real + mapped.imag * mapped.imag)
    slope, rest, *others = _complex_series()
    for coefficient in others:
        slope, rest = rest + twice_real * slope, coefficient + minus_square * slope
    return ((mapped * slope + rest) * inverse * 2 + 1 / np.sqrt(np.pi)) * inverse
