"""Legendre functions and spherical harmonics, of formulas or, in a Python function, of numbers."""

from typing import Any

from templfit.expression import parse
from templfit.model.pdfs.terms import Term, finite, formula


def legendre(x: Any, degree: int, order: int = 0) -> Any:
    """The Legendre polynomial, or with an ``order`` the associated function, without a sign (-1)^order.

    >>> from templfit import unbinned as u
    >>> round(float(u.legendre(0.5, 2)), 6)
    -0.125
    """
    return _value(f"assoc_legendre({_numbers(degree, order)}, x)", x=x)


def spherical_harmonic(cos_theta: Any, phi: Any, degree: int, order: int) -> Any:
    """RooFit's real harmonic. It goes with cos(order phi), or for a negative ``order`` with sin(-order phi).

    >>> from templfit import unbinned as u
    >>> u.spherical_harmonic(u.Observable("c", -1, 1), u.Observable("phi", -3, 3), 2, -1)
    spherical_harmonic(2, -1, c, phi)
    """
    return _value(f"spherical_harmonic({_numbers(degree, order)}, x, phi)", x=cos_theta, phi=phi)


def _numbers(degree: int, order: int) -> str:
    return f"{finite(degree, 'the degree'):g}, {finite(order, 'the order'):g}"


def _value(text: str, **arguments: Any) -> Any:
    if any(isinstance(item, Term) for item in arguments.values()):
        return formula(text, **arguments)
    return parse(text).evaluate(arguments)
