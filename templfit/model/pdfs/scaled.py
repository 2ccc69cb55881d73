"""Numbers too small or too large for a float, as digits times the exponential of a logarithm."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression import OPERATIONS, Expression
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain

_LARGEST_LOG = 700.0  # exp() of it is finite
_LARGEST_LOG_OF_ZERO = 150.0  # Digits of 0 may have derivatives, whose products must stay finite.
_FAINT = 1e-290  # Below it a float runs out of digits.


@dataclass(frozen=True)
class Scaled:
    """``digits * exp(log)``. The digits carry all derivatives."""

    digits: Numeric
    log: Plain = 0.0

    @staticmethod
    def exp(exponent: Numeric) -> "Scaled":
        log = finite_or_zero(plain(exponent).real)
        return Scaled(fn.exp(exponent - log), log)

    @property
    def log_size(self) -> Plain:
        """The logarithm of the absolute value, without derivatives."""
        return self.log + plain(fn.log(abs(plain(self.digits))))

    def logarithm(self) -> Numeric:
        return fn.log(self.digits) + self.log

    def over(self, level: Plain = 0.0) -> Numeric:
        """The number divided by exp(level), as an ordinary value."""
        largest = np.where(plain(self.digits) == 0, _LARGEST_LOG_OF_ZERO, _LARGEST_LOG)
        return self.digits * fn.exp(np.minimum(self.log - level, largest))

    def __add__(self, other: "Scaled") -> "Scaled":
        level = finite_or_zero(np.maximum(self.log_size, other.log_size))
        return Scaled(self.over(level) + other.over(level), level)

    def __neg__(self) -> "Scaled":
        return Scaled(-self.digits, self.log)

    def __abs__(self) -> "Scaled":
        return Scaled(fn.absolute(self.digits), self.log)

    def __mul__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.digits * other.digits, self.log + other.log)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.digits / other.digits, self.log - other.log)

    def __pow__(self, exponent: Numeric) -> "Scaled":
        through_logarithm = Scaled.exp(self.logarithm() * exponent)
        is_positive = plain(self.digits) > 0
        digits = fn.where(is_positive, through_logarithm.digits, fn.power(self.over(), exponent))
        return Scaled(digits, np.where(is_positive, through_logarithm.log, 0.0))


def underflows(densities: Numeric) -> bool:
    """Whether the smallest is so near 0 that its logarithm is not to be trusted."""
    values = plain(densities)
    if isinstance(values, np.ndarray):
        return bool(0 <= values.min(initial=np.inf) < _FAINT)
    found = np.any((values >= 0) & (values < _FAINT))
    # A trace is made on points that may lie where no event does, so it takes the usual way, and requires that.
    return bool(found.ruled_out() if hasattr(found, "ruled_out") else found)


def finite_or_zero(values: Plain) -> Plain:
    return np.where(np.isfinite(values), values, 0.0)


def scaled_formula(expression: Expression, values: Mapping[str, Numeric]) -> Scaled:
    """The value of a formula whose exponentials and powers may underflow or overflow."""
    return as_scaled(expression.evaluate(values, scaled_operation))


def as_scaled(item: Numeric | Scaled) -> Scaled:
    return item if isinstance(item, Scaled) else Scaled(item)


def _as_value(item: Numeric | Scaled) -> Numeric:
    return item.over() if isinstance(item, Scaled) else item


def scaled_operation(operation: str, *arguments: Numeric | Scaled) -> Numeric | Scaled:
    first = arguments[0]
    if operation == "exp":
        return Scaled.exp(_as_value(first))
    if operation == "pow":
        return as_scaled(first) ** _as_value(arguments[1])
    if any(isinstance(item, Scaled) for item in arguments):
        if operation in ("+", "*", "/", "negative"):
            result: Scaled = OPERATIONS[operation].function(*map(as_scaled, arguments))
            return result
        if operation == "-":
            return as_scaled(first) + -as_scaled(arguments[1])
        if operation == "?:":
            if_true, if_false = map(as_scaled, arguments[1:])
            holds = plain(_as_value(first))
            return Scaled(fn.where(holds, if_true.digits, if_false.digits), np.where(holds, if_true.log, if_false.log))
        if operation == "sqrt":
            return as_scaled(first) ** 0.5
        if operation == "abs":
            return abs(as_scaled(first))
    value: Numeric = OPERATIONS[operation].function(*map(_as_value, arguments))
    return value
