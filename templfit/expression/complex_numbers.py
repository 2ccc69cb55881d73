"""Complex formulas. Each is a pair of real ones, so derivatives, the engine and file formats need nothing new."""

import numbers
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from templfit.base.errors import InputError
from templfit.expression.grammar import Parser
from templfit.expression.operations import OPERATIONS
from templfit.expression.tree import Expression

_HIGHEST_PRODUCT = 16  # Whole powers up to this are products, which have no cut and are right at 0.


Real = Any  # a float, or a term of the layer above, whose method ``applied`` makes further ones


def _is(item: Real, number: float) -> bool:
    return isinstance(item, float) and item == number


def _real(operation: str, *operands: Real) -> Real:
    """Numbers are folded, so that a part that is 0 leaves no trace."""
    symbols = [item for item in operands if not isinstance(item, float)]
    if not symbols:
        with np.errstate(all="ignore"):
            return float(OPERATIONS[operation].function(*map(np.float64, operands)))
    first = operands[0]
    last = operands[-1]
    if (operation == "*" and _is(last, 0)) or (operation in ("*", "/") and _is(first, 0)):
        return 0.0
    if (operation in ("+", "-") and _is(last, 0)) or (operation in ("*", "/") and _is(last, 1)):
        return first
    if (operation == "+" and _is(first, 0)) or (operation == "*" and _is(first, 1)):
        return last
    if operation == "-" and _is(first, 0):
        return _real("negative", last)
    return symbols[0].applied(operation, *operands)


def _reflected(function: Callable[["Complex", "Complex"], "Complex"]) -> Callable[["Complex", Any], "Complex"]:
    return lambda number, other: function(Complex.of(other), number)


@dataclass(frozen=True, eq=False)
class Complex:
    """``real + i imag``, of numbers, variables or formulas. Arithmetic with any of these gives another.

    >>> from templfit import unbinned as u
    >>> (1j * u.Complex(u.Parameter("a", 1), u.Parameter("b", 0))).real
    -b
    """

    real: Real
    imag: Real = 0.0
    name: str | None = field(default=None, kw_only=True, repr=False)

    __array_ufunc__ = None  # A NumPy number defers to the operators below.

    def __post_init__(self) -> None:
        for key, part in {"real": self.real, "imag": self.imag}.items():
            if isinstance(part, numbers.Real):
                vars(self)[key] = float(part)
            elif not hasattr(part, "applied"):
                raise InputError(f"the parts of a complex number are real numbers or formulas, not {part!r}")

    @staticmethod
    def of(item: object) -> "Complex":
        """From anything that is real or complex."""
        if isinstance(item, Complex):
            return item
        return Complex(item.real, item.imag) if isinstance(item, numbers.Complex) else Complex(item)

    @staticmethod
    def polar(size: Real, phase: Real) -> "Complex":
        """``size`` times exp(i ``phase``)."""
        parts = Complex(size, phase)
        return Complex(*(_real("*", parts.real, _real(wave, parts.imag)) for wave in ("cos", "sin")))

    @property
    def is_real(self) -> bool:
        """Whether the imaginary part is plainly 0."""
        return _is(self.imag, 0)

    def conj(self) -> "Complex":
        """The complex conjugate."""
        return Complex(self.real, _real("negative", self.imag))

    def norm(self) -> Real:
        """The square of ``abs``."""
        return _real("+", _real("pow", self.real, 2.0), _real("pow", self.imag, 2.0))

    def arg(self) -> Real:
        """The phase, from -pi to pi."""
        return _real("atan2", self.imag, self.real)

    def exp(self) -> "Complex":
        """The exponential."""
        return Complex.polar(_real("exp", self.real), self.imag)

    def log(self) -> "Complex":
        """The principal logarithm."""
        return Complex(_real("log", abs(self)), self.arg())

    def sqrt(self) -> "Complex":
        """The principal root, which is imaginary for a negative number."""
        if self.is_real:
            sides = self.real, _real("negative", self.real)
            return Complex(*(_real("sqrt", _real("max", side, 0.0)) for side in sides))
        return Complex.polar(_real("sqrt", abs(self)), _real("/", self.arg(), 2.0))

    def named(self, name: str) -> "Complex":
        """The same number, with a name for use in other formulas."""
        return Complex(self.real, self.imag, name=name)

    def __abs__(self) -> Real:
        return _real("abs", self.real) if self.is_real else _real("hypot", self.real, self.imag)

    def __neg__(self) -> "Complex":
        return Complex(_real("negative", self.real), _real("negative", self.imag))

    def __add__(self, given: object) -> "Complex":
        other = Complex.of(given)
        return Complex(_real("+", self.real, other.real), _real("+", self.imag, other.imag))

    def __sub__(self, given: object) -> "Complex":
        other = Complex.of(given)
        return Complex(_real("-", self.real, other.real), _real("-", self.imag, other.imag))

    def __mul__(self, given: object) -> "Complex":
        other = Complex.of(given)
        real = _real("-", _real("*", self.real, other.real), _real("*", self.imag, other.imag))
        imag = _real("+", _real("*", self.real, other.imag), _real("*", self.imag, other.real))
        return Complex(real, imag)

    def __truediv__(self, given: object) -> "Complex":
        other = Complex.of(given)
        if other.is_real:
            return Complex(_real("/", self.real, other.real), _real("/", self.imag, other.real))
        # The inverse comes first, so that a coupling over a denominator stays linear in the coupling.
        inverse: Complex = other.conj() / other.norm()
        return self * inverse

    def __pow__(self, given: object) -> "Complex":
        exponent = Complex.of(given)
        power = exponent.real
        if not (exponent.is_real and isinstance(power, float) and power.is_integer()) or abs(power) > _HIGHEST_PRODUCT:
            return (self.log() * exponent).exp()
        product = Complex(1.0)
        for _ in range(int(abs(power))):
            product = product * self
        return product if power >= 0 else Complex(1.0) / product

    __radd__ = _reflected(operator.add)
    __rsub__ = _reflected(operator.sub)
    __rmul__ = _reflected(operator.mul)
    __rtruediv__ = _reflected(operator.truediv)
    __rpow__ = _reflected(operator.pow)


# What only complex formulas have, with the number of arguments.
_FUNCTIONS: Mapping[str, tuple[int, Callable[..., Any]]] = {
    "complex": (2, Complex),
    "polar": (2, Complex.polar),
    "real": (1, lambda z: Complex.of(z).real),
    "imag": (1, lambda z: Complex.of(z).imag),
    "conj": (1, lambda z: Complex.of(z).conj()),
    "norm": (1, lambda z: Complex.of(z).norm()),
    "arg": (1, lambda z: Complex.of(z).arg()),
}
_OF_COMPLEX: Mapping[str, Callable[..., Any]] = {
    **{sign: OPERATIONS[sign].function for sign in ("+", "-", "*", "/", "negative")},
    "pow": operator.pow,
    "abs": abs,
    "exp": Complex.exp,
    "log": Complex.log,
    "sqrt": Complex.sqrt,
    "cos": lambda z: ((1j * z).exp() + (-1j * z).exp()) / 2,
    "sin": lambda z: ((1j * z).exp() - (-1j * z).exp()) / 2j,
    "cosh": lambda z: (z.exp() + (-z).exp()) / 2,
    "sinh": lambda z: (z.exp() - (-z).exp()) / 2,
}
_SIGNS_OF_COMPLEX = re.compile(rf"`[^`]*`|(?<![\w.])((?:{'|'.join(_FUNCTIONS)})\s*\(|[\d.]+(?:[eE][-+]?\d+)?[ij]\b)")


def is_complex_text(text: str) -> bool:
    """Whether a formula has an imaginary number, such as 2i, or a function of complex numbers."""
    return any(_SIGNS_OF_COMPLEX.findall(text))


class _ComplexParser(Parser):
    def atom(self) -> None:
        is_number = bool(self.tokens[-1][1])
        super().atom()
        if is_number and "".join(self.tokens[-1]) in ("i", "j"):
            self.tokens.pop()
            self.steps[-1:] = [("number", 0), self.steps[-1], ("apply", "complex")]

    def call(self, written: str) -> None:
        name = written.removeprefix("std::")
        if name not in _FUNCTIONS:
            super().call(written)
            return
        self.require_count(written, self.arguments(), [_FUNCTIONS[name][0]])
        self.steps.append(("apply", name))


def complex_value(text: str, value_of: Callable[[str], Real | Complex]) -> Real | Complex:
    """A formula with complex numbers, from the value of each name."""
    parsed = _ComplexParser(text).parse()
    return _run(parsed, {name: value_of(name) for name in parsed.names})


def _run(formula: Expression, values: Mapping[str, Real | Complex]) -> Real | Complex:
    stack: list[Real | Complex] = []
    for step in formula.steps:
        match step:
            case ("name", name):
                stack.append(values[name])
            case ("number", number):
                stack.append(float(number))
            case ("apply", name):
                arity = _FUNCTIONS[name][0] if name in _FUNCTIONS else OPERATIONS[name].arity
                stack[-arity:] = [_applied(name, stack[-arity:])]
            case ("call", definition):
                first = len(stack) - len(definition.parameters)
                stack[first:] = [_run(definition.body, dict(zip(definition.parameters, stack[first:], strict=True)))]
    return stack[0]


def _applied(operation: str, operands: list[Real | Complex]) -> Real | Complex:
    if operation in _FUNCTIONS:
        return _FUNCTIONS[operation][1](*operands)
    if not any(isinstance(item, Complex) for item in operands):
        return _real(operation, *operands)
    if operation in _OF_COMPLEX:
        return _OF_COMPLEX[operation](*map(Complex.of, operands))
    if operation != "?:" or isinstance(operands[0], Complex):
        raise InputError(f"{operation!r} takes no complex number")
    condition = operands[0]
    if_true, if_false = map(Complex.of, operands[1:])
    real = _real("?:", condition, if_true.real, if_false.real)
    return Complex(real, _real("?:", condition, if_true.imag, if_false.imag))
