"""Values that carry their exact first and second derivatives through ordinary NumPy code."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from templfit.base.errors import InputError

Value = Any  # a number, an array or a Jet
Terms = dict[Any, Any]
_OFF_ZERO = 1e-40  # keeps the slope of a root finite at 0
_ROOT_PI = np.sqrt(np.pi)
_ORDER_STEP = 1e-3  # of differences in the order of a special function: it balances rounding and truncation
# How the names of the functions start that are constant between their steps.
_ROUNDINGS = ("floor", "ceil", "rint", "trunc")
_STEPPED = ("less", "greater", "equal", "not_equal", "logical", "is", "sign", "heaviside", *_ROUNDINGS)


class Jet:
    """Only derivatives that can differ from zero are stored, the second ones under (i, j) with i <= j.

    ``second`` is None where only first derivatives are wanted. Arrays are shared, so none is changed in place.
    """

    __slots__ = ("first", "second", "value")

    def __init__(self, value: Any, first: Terms, second: Terms | None) -> None:
        self.value, self.first, self.second = value, first, second

    @staticmethod
    def variable(value: Any, index: int, order: int = 2) -> Value:
        return Jet(value, {index: 1}, {} if order == 2 else None) if order else value

    def __add__(self, other: Value) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        second = None if self.second is None or other.second is None else _summed(self.second, other.second)
        return Jet(self.value + other.value, _summed(self.first, other.first), second)

    def __mul__(self, other: Value) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value * other, _scaled(self.first, other), self.second and _scaled(self.second, other))
        return chain(self.value * other.value, [(self, other.value), (other, self.value)], [(self, other, 1)])

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: Value) -> "Jet":
        difference: Jet = self + -other
        return difference

    def __rsub__(self, other: Value) -> "Jet":
        return -self + other  # type: ignore[no-any-return]

    def __truediv__(self, other: Value) -> "Jet":
        return self * (other.__rtruediv__(1.0) if isinstance(other, Jet) else np.divide(1.0, other))

    def __rtruediv__(self, other: Value) -> "Jet":
        inverse = 1 / self.value
        value = other * inverse
        slope = -value * inverse
        return unary(self, value, slope, -2 * slope * inverse)

    def __pow__(self, exponent: Value) -> "Jet":
        return _power(self, exponent)

    def __rpow__(self, base: Value) -> "Jet":
        return _power(base, self)

    def __abs__(self) -> "Jet":
        return self * np.where(self.value < 0, -1.0, 1.0)

    def __lt__(self, other: Value) -> Any:
        return self.value < plain(other)

    def __le__(self, other: Value) -> Any:
        return self.value <= plain(other)

    def __gt__(self, other: Value) -> Any:
        return self.value > plain(other)

    def __ge__(self, other: Value) -> Any:
        return self.value >= plain(other)

    __radd__, __rmul__ = __add__, __mul__

    @property
    def real(self) -> Value:
        return linear(np.real, self)

    @property
    def imag(self) -> Value:
        return linear(np.imag, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Value, **options: Any) -> Value:
        name = ufunc.__name__ if method == "__call__" and not options else ""
        if name in _UNARY:
            value = ufunc(self.value)
            return unary(self, value, *_UNARY[name](self.value, value))
        if name in _RULES:
            return _RULES[name](*inputs)
        if name.startswith(_STEPPED):
            return ufunc(*map(plain, inputs))
        raise InputError(f"templfit cannot differentiate this use of the function {ufunc.__name__!r}")

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Value:
        if function.__name__ not in _RULES or options:
            raise InputError(f"templfit cannot differentiate this use of the function {function.__name__!r}")
        return _RULES[function.__name__](*arguments)


def plain(item: Value) -> Any:
    """The value without derivatives."""
    return item.value if isinstance(item, Jet) else item


def linear(function: Callable[[Any], Any], item: Value) -> Value:
    """A linear function, such as a sum or a Fourier transform, acts on each derivative as on the value."""
    if not isinstance(item, Jet):
        return function(item)
    first, second = (
        terms and {key: function(term) for key, term in terms.items()} for terms in (item.first, item.second)
    )
    return Jet(function(item.value), first or {}, second)


def _scaled(terms: Terms, factor: Any) -> Terms:
    return {key: factor if type(term) is int and term == 1 else factor * term for key, term in terms.items()}


def _summed(left: Terms, right: Terms) -> Terms:
    total = left.copy()
    for key, term in right.items():
        total[key] = total[key] + term if key in total else term
    return total


def unary(inner: Jet, value: Any, slope: Any, bend: Any) -> Jet:
    """A function of one jet, from its value and two derivatives."""
    if inner.second is None:
        return Jet(value, _scaled(inner.first, slope), None)
    second = _scaled(inner.second, slope)
    for i, left in _scaled(inner.first, bend).items():
        for j, right in inner.first.items():
            if i <= j:
                second[i, j] = second[i, j] + left * right if (i, j) in second else left * right
    return Jet(value, _scaled(inner.first, slope), second)


def chain(value: Any, slopes: Iterable[tuple[Value, Any]], bends: Iterable[tuple[Value, Value, Any]] = ()) -> Jet:
    """A function of several values, from its partial derivatives. A bend (a, b, c) is the Taylor term c da db."""
    first: Terms = {}
    second: Terms | None = {}
    for jet, slope in slopes:
        if isinstance(jet, Jet):
            first = _summed(first, _scaled(jet.first, slope))
            second = None if second is None or jet.second is None else _summed(second, _scaled(jet.second, slope))
    for a, b, bend in bends:
        if second is not None and isinstance(a, Jet) and isinstance(b, Jet):
            for i, left in (a.first if type(bend) is int else _scaled(a.first, bend)).items():
                for j, right in b.first.items():
                    key, term = (i, j) if i <= j else (j, i), left * (2 * right if i == j else right)
                    second[key] = second[key] + term if key in second else term
    return Jet(value, first, second)


def _log(inner: Jet) -> Jet:
    """Through the relative derivatives, since the square of a tiny density would underflow."""
    relative = inner * (1 / inner.value)
    return unary(relative, np.log(inner.value), 1, -1.0)


def _power(base: Value, exponent: Value) -> Jet:
    x, n = plain(base), plain(exponent)
    if np.ndim(exponent if n is exponent else [0]) == 0 and n == 2:
        return unary(base, x * x, 2 * x, 2.0)
    value, x = np.power(x, n), np.where(x == 0, _OFF_ZERO, x)
    slopes, bends = [(base, n * x ** (n - 1))], [(base, base, n * (n - 1) * x ** (n - 2) / 2)]
    if isinstance(exponent, Jet):
        log = np.log(x)
        slopes.append((exponent, value * log))
        bends += [(base, exponent, x ** (n - 1) * (1 + n * log)), (exponent, exponent, value * log**2 / 2)]
    return chain(value, slopes, bends)


def _where(condition: Any, *choices: Value) -> Value:
    if np.ndim(condition := plain(condition)) == 0:
        return choices[0 if condition else 1]
    a, b = (item if isinstance(item, Jet) else Jet(item, {}, {}) for item in choices)

    def chosen(left: Terms, right: Terms) -> Terms:
        return {key: np.where(condition, left.get(key, 0.0), right.get(key, 0.0)) for key in left | right}

    second = None if a.second is None or b.second is None else chosen(a.second, b.second)
    return Jet(np.where(condition, a.value, b.value), chosen(a.first, b.first), second)


def _binary(name: str) -> Callable[[Value, Value], Value]:
    direct, reflected = getattr(Jet, f"__{name}__"), getattr(Jet, f"__r{name}__")
    return lambda a, b: direct(a, b) if isinstance(a, Jet) else reflected(b, a)


def _bell(x: Any, width: float, height: float) -> tuple[Any, Any]:
    bell = height * np.exp(-x * x / width)
    return bell, -2 / width * x * bell


def _faddeeva(z: Any, w: Any) -> tuple[Any, Any]:
    slope = 2j / _ROOT_PI - 2 * z * w
    return slope, -2 * (w + z * slope)


def _gamma(x: Any, gamma: Any) -> tuple[Any, Any]:
    digamma = special.psi(x)
    return gamma * digamma, gamma * (digamma**2 + special.zeta(2, x))


def _normal_quantile(_: Any, z: Any) -> tuple[Any, Any]:
    slope = np.sqrt(2 * np.pi) * np.exp(z * z / 2)
    return slope, z * slope**2


def _arctan2(y: Value, x: Value) -> Jet:
    a = plain(x)
    b = plain(y)
    square = np.maximum(a * a + b * b, _OFF_ZERO)
    twist = a * b / square**2
    bends = [(x, x, twist), (y, y, -twist), (x, y, (b * b - a * a) / square**2)]
    return chain(np.arctan2(b, a), [(x, -b / square), (y, a / square)], bends)


def _fmod(a: Value, b: Value) -> Jet:
    remainder = np.fmod(plain(a), plain(b))
    quotient = np.rint((plain(a) - remainder) / plain(b))
    return chain(remainder, [(a, 1), (b, -quotient)])


def _incomplete_gamma(a: Any, x: Any, derivative: int, upper: bool = False) -> Any:
    """The regularised function, or one of its first two derivatives in x."""
    if derivative == 0:
        return special.gammaincc(a, x) if upper else special.gammainc(a, x)
    x = np.where(x == 0, _OFF_ZERO, x)
    density = np.exp((a - 1) * np.log(x) - x - special.gammaln(a))
    slope = -density if upper else density
    return slope if derivative == 1 else slope * ((a - 1) / x - 1)


def _with_order(function: Callable[[Any, Any, int], Any], positive: bool = False) -> Callable[[Value, Value], Jet]:
    """The rule for ``function(order, x, derivative in x)``. No closed form exists for derivatives in the order."""

    def rule(order: Value, x: Value) -> Jet:
        n = plain(order)
        at = plain(x)
        value = function(n, at, 0)
        slopes = [(x, function(n, at, 1))]
        bends = [(x, x, function(n, at, 2) / 2)]
        if isinstance(order, Jet):
            step = _ORDER_STEP * np.minimum(n, 1.0) if positive else _ORDER_STEP
            slope, bend = _differences(lambda shifted: function(shifted, at, 0), n, step)
            mixed, _ = _differences(lambda shifted: function(shifted, at, 1), n, step)
            slopes.append((order, slope))
            bends += [(order, order, bend / 2), (order, x, mixed)]
        return chain(value, slopes, bends)

    return rule


def _differences(function: Callable[[Any], Any], x: Any, step: Any) -> tuple[Any, Any]:
    """The first and second derivative, from five points."""
    far_left, left, centre, right, far_right = (function(x + k * step) for k in range(-2, 3))
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    bend = (16 * (right + left) - (far_right + far_left) - 30 * centre) / (12 * step**2)
    return slope, bend


# The first and second derivative of f, from x and f(x).
_UNARY: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "square": lambda x, f: (2 * x, 2.0),
    "sqrt": lambda x, f: (0.5 / np.sqrt(x + _OFF_ZERO), -0.25 * (x + _OFF_ZERO) ** -1.5),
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
    "cbrt": lambda x, f: (1 / (3 * (f + _OFF_ZERO) ** 2), -2 / (9 * (f + _OFF_ZERO) ** 5)),
    "gamma": _gamma,
    "ndtri": _normal_quantile,
    "erf": lambda x, f: _bell(x, 1.0, 2 / _ROOT_PI),
    "erfc": lambda x, f: _bell(x, 1.0, -2 / _ROOT_PI),
    "ndtr": lambda x, f: _bell(x, 2.0, 1 / np.sqrt(2 * np.pi)),
    "expit": lambda x, f: (f * (1 - f), f * (1 - f) * (1 - 2 * f)),
    "exprel": lambda x, f: (special.hyp1f1(2, 3, x) / 2, special.hyp1f1(3, 4, x) / 3),
    "gammaln": lambda x, f: (special.psi(x), special.zeta(2, x)),
    "wofz": _faddeeva,
}
_RULES: dict[str, Callable[..., Value]] = {
    "add": _binary("add"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul"),
    "divide": _binary("truediv"),
    "power": _power,
    "negative": operator.neg,
    "absolute": abs,
    "fabs": abs,
    "log": _log,
    "log10": lambda a: _log(a) * (1 / np.log(10)),
    "log2": lambda a: _log(a) * (1 / np.log(2)),
    "arctan2": _arctan2,
    "fmod": _fmod,
    "gammainc": _with_order(_incomplete_gamma, positive=True),
    "gammaincc": _with_order(partial(_incomplete_gamma, upper=True), positive=True),
    "iv": _with_order(special.ivp),
    "jv": _with_order(special.jvp),
    "kv": _with_order(special.kvp),
    "yv": _with_order(special.yvp),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "minimum": lambda a, b: _where(plain(a) < plain(b), a, b),
    "maximum": lambda a, b: _where(plain(a) >= plain(b), a, b),
    "fmin": lambda a, b: _where((plain(a) < plain(b)) | np.isnan(plain(b)), a, b),
    "fmax": lambda a, b: _where((plain(a) >= plain(b)) | np.isnan(plain(b)), a, b),
    "where": _where,
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "ndim": lambda a: np.ndim(a.value),
    "shape": lambda a: np.shape(a.value),
    "ones_like": lambda a: np.ones_like(a.value),
    "zeros_like": lambda a: np.zeros_like(a.value),
}
