"""ROOT's interpolations between a nominal value and its variations, as formulas."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from templfit.base.errors import InputError
from templfit.expression import parse
from templfit.formats.rootgraph.terms import term
from templfit.model.effects import Scheme

Code = int | str  # ROOT's number for a scheme, or the standard's name
Schemes = Mapping[int, Scheme]

STANDARD_SCHEMES: dict[str, Scheme] = {
    "lin": "linear",
    "log": "exponential",
    "parabolic": "quadratic",
    "poly6": "polylinear",
}
# ROOT's code 4 means one thing for a number (FlexibleInterpVar) and another for a shape (PiecewiseInterpolation).
NUMBER_SCHEMES: Schemes = {0: "linear", 1: "exponential", 2: "quadratic", 3: "quadratic", 4: "polyexp", 5: "polyexp"}
SHAPE_SCHEMES: Schemes = {**NUMBER_SCHEMES, 4: "polylinear", 6: "polyratio"}
ADDITIVE_SCHEMES = ("linear", "quadratic", "polylinear")
_LEAST_FACTOR = 1e-300  # stands for 0 in a logarithm


@dataclass(frozen=True)
class Variation:
    """Each but the scheme is a term of a formula."""

    scheme: Scheme
    parameter: str
    low: str
    high: str


def scheme_of(code: Code, by_code: Schemes) -> Scheme:
    if isinstance(code, str) and code in STANDARD_SCHEMES:
        return STANDARD_SCHEMES[code]
    if isinstance(code, int) and code in by_code:
        return by_code[code]
    known = ", ".join(map(str, [*STANDARD_SCHEMES, *by_code]))
    raise InputError(f"unknown interpolation {code!r}; choose from {known}")


def with_radius(variation: Variation, nominal: str, radius: float) -> Variation:
    """The exponentials are joined smoothly within ``radius``, and not within 1. Other schemes of numbers ignore it."""
    if variation.scheme != "polyexp":
        return variation
    if not 0 < radius < math.inf:
        raise InputError(f"its interpolation is smoothed within {radius:g}, which must be above 0")
    low, high = (f"({nominal} * ({end} / {nominal})^{radius!r})" for end in (variation.low, variation.high))
    return Variation(variation.scheme, f"({variation.parameter} / {radius!r})", low, high)


def interpolated(nominal: str, variations: Sequence[Variation], define: Callable[[str], str]) -> str:
    """As in ROOT, each variation adds to the running total or scales it. ``define`` gives a formula a name."""
    total = nominal
    for variation in variations:
        if variation.scheme in ADDITIVE_SCHEMES:
            total = define(f"{total} + {_shift(variation.scheme, variation, nominal, define)}")
        elif variation.scheme == "polyratio":
            total = define(f"{total} * (1 + ({_shift('polylinear', variation, nominal, define)}) / {nominal})")
        else:
            total = define(f"{total} * {_factor(variation, nominal, define)}")
    return total


def factor_formula(scheme: Scheme, parameter: str, low: float, high: float) -> str:
    """A normsys as one formula of the term ``parameter``."""

    def in_place(text: str) -> str:
        expression = parse(text)
        return f"({text})" if expression.names else term(float(expression.evaluate({})))

    ends = (term(end or _LEAST_FACTOR) for end in (low, high))
    return interpolated("1", [Variation(scheme, parameter, *ends)], in_place)


def _shift(scheme: Scheme, variation: Variation, nominal: str, define: Callable[[str], str]) -> str:
    """What a variation adds, as a part that is odd in its parameter t and a part that is even."""
    t = variation.parameter
    odd = f"({variation.high} - {variation.low}) / 2"
    even = f"(({variation.high} + {variation.low}) / 2 - {nominal})"
    if scheme == "linear":
        return f"{odd} * {t} + {even} * abs({t})"
    inner = define(f"max(min({t}, 1), -1)")
    if scheme == "quadratic":
        return f"{odd} * {t} + {even} * {inner} * (2 * {t} - {inner})"
    return f"{odd} * {t} + {even} * {t} * {inner} * (15 - 10 * {inner}^2 + 3 * {inner}^4) / 8"


def _factor(variation: Variation, nominal: str, define: Callable[[str], str]) -> str:
    """What a variation multiplies by, as a function of its parameter t."""
    t = variation.parameter
    high = define(f"{variation.high} / {nominal}")
    low = define(f"{variation.low} / {nominal}")
    if variation.scheme == "exponential":
        return f"exp(max({t}, 0) * log({high}) + (max({t}, 0) - {t}) * log({low}))"
    # The sextic through 1 with the value, slope and curvature of the exponentials at ±1, by its odd and even parts.
    odd = define(f"({high} - {low}) / 2")
    odd_slope = define(f"({high} * log({high}) - {low} * log({low})) / 2")
    odd_curvature = define(f"({high} * log({high})^2 - {low} * log({low})^2) / 2")
    even = define(f"({high} + {low}) / 2 - 1")
    even_slope = define(f"({high} * log({high}) + {low} * log({low})) / 2")
    even_curvature = define(f"({high} * log({high})^2 + {low} * log({low})^2) / 2")
    coefficients = [
        f"(15 * {odd} - 7 * {odd_slope} + {odd_curvature}) / 8",
        f"(24 * {even} - 9 * {even_slope} + {even_curvature}) / 8",
        f"(-5 * {odd} + 5 * {odd_slope} - {odd_curvature}) / 4",
        f"(-12 * {even} + 7 * {even_slope} - {even_curvature}) / 4",
        f"(3 * {odd} - 3 * {odd_slope} + {odd_curvature}) / 8",
        f"(8 * {even} - 5 * {even_slope} + {even_curvature}) / 8",
    ]
    inner = define(f"max(min({t}, 1), -1)")
    sextic = "0"
    for coefficient in reversed(coefficients):
        sextic = f"{inner} * ({define(coefficient)} + {sextic})"
    beyond = f"exp(({t} - min({t}, 1)) * log({high}) + (max({t}, -1) - {t}) * log({low}))"
    return f"(1 + {sextic}) * {beyond}"
