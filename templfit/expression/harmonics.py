"""Legendre functions and real spherical harmonics, as formulas that are made for each degree and order."""

import math

import numpy as np

from templfit.base.errors import InputError

HIGHEST_DEGREE = 50

# The whole numbers that each takes first, and its other arguments.
HARMONICS = {
    "legendre": (("l",), ("x",)),
    "assoc_legendre": (("l", "m"), ("x",)),
    "spherical_harmonic": (("l", "m"), ("x", "phi")),
}


def harmonic_formula(name: str, degree: float, order: float = 0) -> str:
    """The text of one of the ``HARMONICS``.

    >>> harmonic_formula("assoc_legendre", 2, 2)
    '3.0 * (1 - x^2)'
    """
    if degree not in range(HIGHEST_DEGREE + 1):
        raise InputError(f"l must be a whole number from 0 to {HIGHEST_DEGREE}, not {degree:g}")
    is_spherical = name == "spherical_harmonic"
    lowest = -int(degree) if is_spherical else 0
    if order not in range(lowest, int(degree) + 1):
        raise InputError(f"m must be a whole number from {lowest} to {degree:g}, not {order:g}")
    return _spherical(int(degree), int(order)) if is_spherical else _legendre(int(degree), int(order), 1.0)


def _legendre(degree: int, order: int, scale: float) -> str:
    """As a product over its zeros, which keeps the digits that a sum of powers would lose."""
    count = degree - order
    # They are the eigenvalues of the matrix of the recurrence in the degree.
    degrees = np.arange(order + 1, degree)
    zeros = np.linalg.eigvalsh(np.diag(np.sqrt((degrees**2 - order**2) / (4 * degrees**2 - 1)), -1)).tolist()
    leading = math.factorial(2 * degree) / (2**degree * math.factorial(degree) * math.factorial(count))
    factors = [repr(scale * leading), *(f"(x^2 - {zero**2!r})" for zero in zeros[: count // 2])]
    factors.extend("x" for _ in range(count % 2))
    factors.extend("(1 - x^2)" for _ in range(order // 2))
    factors.extend("sqrt(1 - x^2)" for _ in range(order % 2))
    return " * ".join(factors)


def _spherical(degree: int, order: int) -> str:
    """With the sign of Condon and Shortley, as in RooFit."""
    size = abs(order)
    norm = math.sqrt((2 * degree + 1) / (4 * math.pi) * math.factorial(degree - size) / math.factorial(degree + size))
    if not order:
        return _legendre(degree, 0, norm)
    wave = "cos" if order > 0 else "sin"
    return f"{_legendre(degree, size, (-1) ** size * math.sqrt(2) * norm)} * {wave}({size} * phi)"
