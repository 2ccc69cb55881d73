"""Values that carry their exact first and second derivatives through a calculation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from templfit.workspace.expression import OPERATIONS

_OFF_ZERO = 1e-40  # keeps the slope of a root finite at 0


@dataclass(slots=True)
class Jet:
    """Only derivatives that can differ from zero are stored, the second ones under (i, j) with i <= j."""

    value: Any
    first: dict[int, Any] = field(default_factory=dict)
    second: dict[tuple[int, int], Any] = field(default_factory=dict)


def chain(value: Any, slopes: Iterable[tuple[Jet, Any]], bends: Iterable[tuple[Jet, Jet, Any]] = ()) -> Jet:
    """A function of jets, from its partial derivatives. A bend (a, b, c) is the Taylor term c da db."""
    first: dict[int, Any] = {}
    second: dict[tuple[int, int], Any] = {}

    def add(terms: dict[Any, Any], key: Any, term: Any) -> None:
        terms[key] = terms[key] + term if key in terms else term

    for jet, slope in slopes:
        unit = isinstance(slope, int) and slope == 1
        for source, target in ((jet.first, first), (jet.second, second)):
            for key, term in source.items():
                add(target, key, term if unit else slope * term)
    for a, b, bend in bends:
        for i, left in a.first.items():
            scaled = bend * left
            for j, right in b.first.items():
                add(second, (min(i, j), max(i, j)), scaled * right * 2 if i == j else scaled * right)
    return Jet(value, first, second)


# The first and second derivative of f, from x and f(x).
_UNARY: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "sqrt": lambda x, f: (0.5 / np.sqrt(x + _OFF_ZERO), -0.25 * (x + _OFF_ZERO) ** -1.5),
    "exp": lambda x, f: (f, f),
    "log": lambda x, f: (1 / x, -1 / x**2),
    "log10": lambda x, f: (1 / (x * np.log(10)), -1 / (x**2 * np.log(10))),
    "sin": lambda x, f: (np.cos(x), -f),
    "cos": lambda x, f: (-np.sin(x), -f),
    "tan": lambda x, f: (1 + f**2, 2 * f * (1 + f**2)),
    "asin": lambda x, f: ((1 - x**2) ** -0.5, x * (1 - x**2) ** -1.5),
    "acos": lambda x, f: (-((1 - x**2) ** -0.5), -x * (1 - x**2) ** -1.5),
    "atan": lambda x, f: (1 / (1 + x**2), -2 * x / (1 + x**2) ** 2),
    "sinh": lambda x, f: (np.cosh(x), f),
    "cosh": lambda x, f: (np.sinh(x), f),
    "tanh": lambda x, f: (1 - f**2, -2 * f * (1 - f**2)),
    "erf": lambda x, f: (2 / np.sqrt(np.pi) * np.exp(-(x**2)), -4 / np.sqrt(np.pi) * x * np.exp(-(x**2))),
}


def apply(operation: str, *arguments: Any, softness: float = 0.0) -> Jet:
    """An operation of the formula grammar on jets or numbers. ``softness`` rounds the corner of abs, min and max."""
    a, b = (item if isinstance(item, Jet) else Jet(item) for item in (arguments[0], arguments[-1]))
    if operation == "abs":
        size = np.hypot(a.value, softness)
        slope = a.value / size if softness else np.where(a.value < 0, -1.0, 1.0)
        return chain(size, [(a, slope)], [(a, a, softness**2 / size**3 / 2)] if softness else [])
    if operation in ("min", "max"):
        gap, sign = apply("abs", apply("-", a, b), softness=softness), 0.5 if operation == "max" else -0.5
        value = (a.value + b.value) / 2 + sign * gap.value if softness else OPERATIONS[operation][1](a.value, b.value)
        return chain(value, [(a, 0.5), (b, 0.5), (gap, sign)])
    count, function = OPERATIONS[operation]
    value = function(*(a.value, b.value)[:count])
    if not a.first and not b.first:
        return Jet(value)
    match operation:
        case "negative":
            return chain(value, [(a, -1)])
        case "+" | "-":
            return chain(value, [(a, 1), (b, 1 if operation == "+" else -1)])
        case "*":
            return chain(value, [(a, b.value), (b, a.value)], [(a, b, 1.0)])
        case "/":
            inverse = 1 / b.value
            bends = [(a, b, -(inverse**2)), (b, b, value * inverse**2)] if b.first else []
            return chain(value, [(a, inverse), (b, -value * inverse)], bends)
        case "pow":
            return _power(value, a, b)
    slope, bend = _UNARY[operation](a.value, value)
    return chain(value, [(a, slope)], [(a, a, bend / 2)])


def _power(value: Any, base: Jet, exponent: Jet) -> Jet:
    x, n = np.where(base.value == 0, _OFF_ZERO, base.value), exponent.value
    slopes, bends = [(base, n * x ** (n - 1))], [(base, base, n * (n - 1) * x ** (n - 2) / 2)]
    if exponent.first:
        log = np.log(x)
        slopes.append((exponent, value * log))
        bends += [(base, exponent, x ** (n - 1) * (1 + n * log)), (exponent, exponent, value * log**2 / 2)]
    return chain(value, slopes, bends)
