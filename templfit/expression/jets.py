"""Values that carry their exact first and second derivatives through ordinary NumPy code.

Code for ``Numeric`` values uses operators, and the functions in ``functions.py``.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar, overload

import numpy as np
from scipy import special

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression.derivatives import OFF_ZERO, UNARY, differences, incomplete_gamma

Truth = bool | np.bool_ | Array
Slopes = dict[int, Plain]
Bends = dict[tuple[int, int], Plain]
_Key = TypeVar("_Key", int, tuple[int, int])

_ORDER_STEP = 1e-3  # of differences in the order of a special function: it balances rounding and truncation
_LEAST_SQUARE = 1e-200  # of a modulus, so that its square has the right second derivative at 0
# How the names of the functions start that are constant between their steps.
_ROUNDINGS = ("floor", "ceil", "rint", "trunc")
_STEPPED = ("less", "greater", "equal", "not_equal", "logical", "is", "sign", "heaviside", *_ROUNDINGS)


def _comparison(compare: Callable[[Plain, Plain], Truth]) -> Callable[["Jet", "Numeric"], Truth]:
    return lambda jet, other: compare(jet.value, plain(other))


class Jet:
    """Only derivatives that can differ from zero are stored, the second ones under (i, j) with i <= j.

    ``second`` is None where only first derivatives are wanted. Arrays are shared, so none is changed in place.
    """

    __slots__ = ("first", "second", "value")

    def __init__(self, value: Plain, first: Slopes, second: Bends | None) -> None:
        self.value = value
        self.first = first
        self.second = second

    @staticmethod
    def variable(value: Plain, index: int, order: int = 2) -> "Numeric":
        """The variable of that index, with derivatives up to ``order``. For order 0, the plain value."""
        if order == 0:
            return value
        return Jet(value, {index: 1}, {} if order == 2 else None)

    def __add__(self, other: "Numeric") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        second = None if self.second is None or other.second is None else _summed(self.second, other.second)
        return Jet(self.value + other.value, _summed(self.first, other.first), second)

    def __mul__(self, other: "Numeric") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value * other, _scaled(self.first, other), self.second and _scaled(self.second, other))
        return chain(self.value * other.value, [(self, other.value), (other, self.value)], [(self, other, 1)])

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: "Numeric") -> "Jet":
        return self + -other

    def __rsub__(self, other: Plain) -> "Jet":
        return -self + other

    def __truediv__(self, other: "Numeric") -> "Jet":
        inverse: Numeric = 1.0 / other if isinstance(other, Jet) else np.divide(1.0, other)
        return self * inverse

    def __rtruediv__(self, other: Plain) -> "Jet":
        inverse = 1 / self.value
        value = other * inverse
        slope = -value * inverse
        return unary(self, value, slope, -2 * slope * inverse)

    def __pow__(self, exponent: "Numeric") -> "Jet":
        return _power(self, exponent)

    def __rpow__(self, base: Plain) -> "Jet":
        return _power(base, self)

    def __abs__(self) -> "Jet":
        if isinstance(self.value, np.ndarray | complex) and np.iscomplexobj(self.value):
            return _power((self * self.conj()).real + _LEAST_SQUARE, 0.5)
        return self * np.where(self.value < 0, -1.0, 1.0)

    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    @property
    def real(self) -> "Jet":
        return linear(np.real, self)

    @property
    def imag(self) -> "Jet":
        return linear(np.imag, self)

    def conjugate(self) -> "Jet":
        return linear(np.conj, self)

    conj = conjugate

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: "Numeric", **options: object) -> "Numeric":
        name = ufunc.__name__ if method == "__call__" and not options else ""
        if name in UNARY:
            value = ufunc(self.value)
            return unary(self, value, *UNARY[name](self.value, value))
        if name in _UFUNC_RULES:
            return _UFUNC_RULES[name](*inputs)
        if name.startswith(_STEPPED):
            step: Plain = ufunc(*map(plain, inputs))
            return step
        raise InputError(f"templfit cannot differentiate this use of the function {ufunc.__name__!r}")

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Iterable[type],
        arguments: Iterable["Numeric"],
        options: Mapping[str, object],
    ) -> "Numeric | tuple[int, ...]":
        if function.__name__ not in _FUNCTION_RULES or options:
            raise InputError(f"templfit cannot differentiate this use of the function {function.__name__!r}")
        return _FUNCTION_RULES[function.__name__](*arguments)


Numeric = Plain | Jet  # a number, an array, or either with its derivatives


@overload
def plain(item: Array) -> Array: ...
@overload
def plain(item: Numeric) -> Plain: ...
def plain(item: Numeric) -> Plain:
    """The value without derivatives."""
    return item.value if isinstance(item, Jet) else item


@overload
def linear(function: Callable[..., Plain], item: Jet) -> Jet: ...
@overload
def linear(function: Callable[..., Plain], item: Numeric) -> Numeric: ...
def linear(function: Callable[..., Plain], item: Numeric) -> Numeric:
    """A linear function, such as a sum or a Fourier transform, acts on each derivative as on the value."""
    if not isinstance(item, Jet):
        return function(item)
    first = {index: function(slope) for index, slope in item.first.items()}
    second = item.second and {pair: function(bend) for pair, bend in item.second.items()}
    return Jet(function(item.value), first, second)


def _scaled(terms: dict[_Key, Plain], factor: Plain) -> dict[_Key, Plain]:
    # The whole number 1 is the slope of a variable itself, and saves a product of arrays.
    return {key: factor if type(term) is int and term == 1 else factor * term for key, term in terms.items()}


def _summed(left: dict[_Key, Plain], right: dict[_Key, Plain]) -> dict[_Key, Plain]:
    total = left.copy()
    for key, term in right.items():
        total[key] = total[key] + term if key in total else term
    return total


def unary(inner: Jet, value: Plain, slope: Plain, bend: Plain) -> Jet:
    """A function of one jet, from its value and two derivatives."""
    if inner.second is None:
        return Jet(value, _scaled(inner.first, slope), None)
    second = _scaled(inner.second, slope)
    for i, left in _scaled(inner.first, bend).items():
        for j, right in inner.first.items():
            if i <= j:
                second[i, j] = second[i, j] + left * right if (i, j) in second else left * right
    return Jet(value, _scaled(inner.first, slope), second)


def chain(
    value: Plain, slopes: Iterable[tuple[Numeric, Plain]], bends: Iterable[tuple[Numeric, Numeric, Plain]] = ()
) -> Jet:
    """A function of several values, from its partial derivatives. A bend (a, b, c) is the Taylor term c da db."""
    first: Slopes = {}
    second: Bends | None = {}
    for jet, slope in slopes:
        if isinstance(jet, Jet):
            first = _summed(first, _scaled(jet.first, slope))
            second = None if second is None or jet.second is None else _summed(second, _scaled(jet.second, slope))
    if second is None:
        return Jet(value, first, None)
    for a, b, bend in bends:
        if not (isinstance(a, Jet) and isinstance(b, Jet)):
            continue
        lefts = a.first if type(bend) is int and bend == 1 else _scaled(a.first, bend)
        for i, left in lefts.items():
            for j, right in b.first.items():
                pair = (i, j) if i <= j else (j, i)
                term = left * (2 * right if i == j else right)
                second[pair] = second[pair] + term if pair in second else term
    return Jet(value, first, second)


def _log(inner: Jet) -> Jet:
    """Through the relative derivatives, since the square of a tiny density would underflow."""
    relative = inner * (1 / inner.value)
    return unary(relative, np.log(inner.value), 1, -1.0)


def _power(base: Numeric, exponent: Numeric) -> Jet:
    x = plain(base)
    n = plain(exponent)
    if isinstance(base, Jet) and not isinstance(exponent, Jet) and np.ndim(n) == 0 and n == 2:
        return unary(base, x * x, 2 * x, 2.0)
    value = np.power(x, n)
    x = np.where(x == 0, OFF_ZERO, x)
    slopes = [(base, n * x ** (n - 1))]
    bends = [(base, base, n * (n - 1) * x ** (n - 2) / 2)]
    if isinstance(exponent, Jet):
        log = np.log(x)
        slopes.append((exponent, value * log))
        bends += [(base, exponent, x ** (n - 1) * (1 + n * log)), (exponent, exponent, value * log**2 / 2)]
    return chain(value, slopes, bends)


def _where(condition: Numeric, if_true: Numeric, if_false: Numeric) -> Numeric:
    truth = plain(condition)
    if np.ndim(truth) == 0:
        return if_true if truth else if_false
    a = if_true if isinstance(if_true, Jet) else Jet(if_true, {}, {})
    b = if_false if isinstance(if_false, Jet) else Jet(if_false, {}, {})

    def chosen(left: dict[_Key, Plain], right: dict[_Key, Plain]) -> dict[_Key, Plain]:
        return {key: np.where(truth, left.get(key, 0.0), right.get(key, 0.0)) for key in left | right}

    second = None if a.second is None or b.second is None else chosen(a.second, b.second)
    return Jet(np.where(truth, a.value, b.value), chosen(a.first, b.first), second)


def _binary(name: str) -> Callable[[Numeric, Numeric], Jet]:
    direct = getattr(Jet, f"__{name}__")
    reflected = getattr(Jet, f"__r{name}__")
    return lambda a, b: direct(a, b) if isinstance(a, Jet) else reflected(b, a)


def _arctan2(y: Numeric, x: Numeric) -> Jet:
    a = plain(x)
    b = plain(y)
    square = np.maximum(a * a + b * b, OFF_ZERO)
    twist = a * b / square**2
    bends = [(x, x, twist), (y, y, -twist), (x, y, (b * b - a * a) / square**2)]
    return chain(np.arctan2(b, a), [(x, -b / square), (y, a / square)], bends)


def _fmod(a: Numeric, b: Numeric) -> Jet:
    remainder = np.fmod(plain(a), plain(b))
    quotient = np.rint((plain(a) - remainder) / plain(b))
    return chain(remainder, [(a, 1), (b, -quotient)])


def _with_order(function: Callable[..., Plain], positive: bool = False) -> Callable[[Numeric, Numeric], Jet]:
    """The rule for ``function(order, x, derivative in x)``. No closed form exists for derivatives in the order."""

    def rule(order: Numeric, x: Numeric) -> Jet:
        n = plain(order)
        at = plain(x)
        value = function(n, at, 0)
        slopes = [(x, function(n, at, 1))]
        bends = [(x, x, function(n, at, 2) / 2)]
        if isinstance(order, Jet):
            step = _ORDER_STEP * np.minimum(n, 1.0) if positive else _ORDER_STEP
            slope, bend = differences(lambda shifted: function(shifted, at, 0), n, step)
            mixed, _ = differences(lambda shifted: function(shifted, at, 1), n, step)
            slopes.append((order, slope))
            bends += [(order, order, bend / 2), (order, x, mixed)]
        return chain(value, slopes, bends)

    return rule


_UFUNC_RULES: dict[str, Callable[..., Numeric]] = {
    "add": _binary("add"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul"),
    "divide": _binary("truediv"),
    "power": _power,
    "negative": operator.neg,
    "absolute": abs,
    "fabs": abs,
    "conjugate": Jet.conjugate,
    "reciprocal": lambda a: 1.0 / a,
    "log": _log,
    "log10": lambda a: _log(a) * (1 / np.log(10)),
    "log2": lambda a: _log(a) * (1 / np.log(2)),
    "arctan2": _arctan2,
    "fmod": _fmod,
    "gammainc": _with_order(incomplete_gamma, positive=True),
    "gammaincc": _with_order(partial(incomplete_gamma, upper=True), positive=True),
    "iv": _with_order(special.ivp),
    "jv": _with_order(special.jvp),
    "kv": _with_order(special.kvp),
    "yv": _with_order(special.yvp),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "minimum": lambda a, b: _where(plain(a) < plain(b), a, b),
    "maximum": lambda a, b: _where(plain(a) >= plain(b), a, b),
    "fmin": lambda a, b: _where((plain(a) < plain(b)) | np.isnan(plain(b)), a, b),
    "fmax": lambda a, b: _where((plain(a) >= plain(b)) | np.isnan(plain(b)), a, b),
}
_FUNCTION_RULES: dict[str, Callable[..., Numeric | tuple[int, ...]]] = {
    "where": _where,
    "real": lambda a: a.real,
    "imag": lambda a: a.imag,
    "angle": lambda a: _arctan2(a.imag, a.real),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "ndim": lambda a: np.ndim(a.value),
    "shape": lambda a: np.shape(a.value),
    "ones_like": lambda a: np.ones_like(a.value),
    "zeros_like": lambda a: np.zeros_like(a.value),
}
