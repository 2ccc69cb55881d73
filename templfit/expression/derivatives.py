"""The first and second derivatives of special functions, on plain numbers and arrays."""

from collections.abc import Callable

import numpy as np
from scipy import special

from templfit.base.arrays import Plain

OFF_ZERO = 1e-40  # keeps the slope of a root finite at 0
_ROOT_PI = np.sqrt(np.pi)

Derivatives = tuple[Plain, Plain]  # the slope and the bend


def _bell(x: Plain, width: float, height: float) -> Derivatives:
    bell = height * np.exp(-x * x / width)
    return bell, -2 / width * x * bell


def _faddeeva(z: Plain, w: Plain) -> Derivatives:
    slope = 2j / _ROOT_PI - 2 * z * w
    return slope, -2 * (w + z * slope)


def _gamma(x: Plain, gamma: Plain) -> Derivatives:
    digamma = special.psi(x)
    return gamma * digamma, gamma * (digamma**2 + special.zeta(2, x))


def _relative_exponential(x: Plain, _: Plain) -> Derivatives:
    confluent: Callable[..., Plain] = special.hyp1f1
    return confluent(2, 3, x) / 2, confluent(3, 4, x) / 3


def _normal_quantile(_: Plain, z: Plain) -> Derivatives:
    slope = np.sqrt(2 * np.pi) * np.exp(z * z / 2)
    return slope, z * slope**2


def incomplete_gamma(a: Plain, x: Plain, derivative: int, upper: bool = False) -> Plain:
    """The regularised function, or one of its first two derivatives in x."""
    if derivative == 0:
        value: Plain = (special.gammaincc if upper else special.gammainc)(np.asarray(a), x)
        return value
    x = np.where(x == 0, OFF_ZERO, x)
    density: Plain = np.exp((a - 1) * np.log(x) - x - special.gammaln(a))
    slope = -density if upper else density
    return slope if derivative == 1 else slope * ((a - 1) / x - 1)


def differences(function: Callable[[Plain], Plain], x: Plain, step: Plain) -> Derivatives:
    """The first and second derivative, from five points."""
    far_left, left, centre, right, far_right = (function(x + k * step) for k in range(-2, 3))
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    bend = (16 * (right + left) - (far_right + far_left) - 30 * centre) / (12 * step**2)
    return slope, bend


# The first and second derivative of f, from x and f(x).
UNARY: dict[str, Callable[[Plain, Plain], Derivatives]] = {
    "square": lambda x, f: (2 * x, 2.0),
    "sqrt": lambda x, f: (0.5 / np.sqrt(x + OFF_ZERO), -0.25 * (x + OFF_ZERO) ** -1.5),
    "exp": lambda x, f: (f, f),
    "expm1": lambda x, f: (f + 1, f + 1),
    "log1p": lambda x, f: (slope := 1 / (1 + x), -slope * slope),
    "sin": lambda x, f: (np.cos(x), -f),
    "cos": lambda x, f: (-np.sin(x), -f),
    "tan": lambda x, f: (1 + f**2, 2 * f * (1 + f**2)),
    "arcsin": lambda x, f: ((1 - x**2) ** -0.5, x * (1 - x**2) ** -1.5),
    "arccos": lambda x, f: (-((1 - x**2) ** -0.5), -x * (1 - x**2) ** -1.5),
    "arctan": lambda x, f: (1 / (1 + x**2), -2 * x / (1 + x**2) ** 2),
    "sinh": lambda x, f: (np.cosh(x), f),
    "cosh": lambda x, f: (np.sinh(x), f),
    "tanh": lambda x, f: (1 - f**2, -2 * f * (1 - f**2)),
    "arcsinh": lambda x, f: (slope := 1 / np.sqrt(1 + x * x), -x * slope * slope * slope),
    "arccosh": lambda x, f: ((x * x - 1) ** -0.5, -x * (x * x - 1) ** -1.5),
    "arctanh": lambda x, f: (1 / (1 - x * x), 2 * x / (1 - x * x) ** 2),
    "cbrt": lambda x, f: (1 / (3 * (f + OFF_ZERO) ** 2), -2 / (9 * (f + OFF_ZERO) ** 5)),
    "gamma": _gamma,
    "ndtri": _normal_quantile,
    "erf": lambda x, f: _bell(x, 1.0, 2 / _ROOT_PI),
    "erfc": lambda x, f: _bell(x, 1.0, -2 / _ROOT_PI),
    "ndtr": lambda x, f: _bell(x, 2.0, 1 / np.sqrt(2 * np.pi)),
    "expit": lambda x, f: (f * (1 - f), f * (1 - f) * (1 - 2 * f)),
    "exprel": _relative_exponential,
    "gammaln": lambda x, f: (special.psi(x), special.zeta(2, x)),
    "wofz": _faddeeva,
}
