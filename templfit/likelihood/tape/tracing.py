"""Values that note what NumPy code does with them, so that the engine can do the same.

Jets of such values note their derivatives too. Each value also has its numbers at one point, and where the code
branches on these, the trace *requires* that the branch stays the same.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.engine.loops.codes import Code, LaneCode
from templfit.expression.jets import Jet

_MOST_NODES = 100_000  # A trace this long would take longer than a fit in Python.


class UntraceableError(Exception):
    """The code does something that the engine cannot."""


class Operation(NamedTuple):
    code: int
    operands: tuple[int, ...]  # the numbers of earlier nodes
    lanes: int


class Trace:
    """A graph in which nothing is computed twice."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.inputs: dict[int, Hashable] = {}  # what each stands for, by node
        self.constants: dict[int, Plain] = {}
        self.required: list[int] = []  # nodes that must not be 0
        self._known: dict[Hashable, Traced] = {}

    def input(self, meaning: Hashable, value: Plain) -> "Traced":
        traced = self._added(Operation(Code.INPUT, (), np.size(value)), np.asarray(value, float)[()])
        self.inputs[traced.node] = meaning
        return traced

    def taken(self, item: "Operand") -> "Traced":
        """A constant as a node."""
        if type(item) is Traced:
            return item
        key = item if type(item) is float and item else self._key_of(np.asarray(item))
        traced = self._known.get(key)
        if traced is None:
            value = np.asarray(item, float)
            value = value.ravel()[0] if value.size == 1 else value
            traced = self._known[key] = self._added(Operation(Code.INPUT, (), value.size), value)
            self.constants[traced.node] = value
        return traced

    @staticmethod
    def _key_of(constant: Array) -> bytes:
        if constant.dtype.kind not in "biuf" or constant.ndim > 1 or not constant.size:
            raise UntraceableError(f"an array of {constant.dtype} and of the shape {constant.shape}")
        return constant.astype(float).tobytes()

    def apply(self, code: int, function: Callable[..., Plain], *given: "Operand") -> "Traced":
        """An operation lane by lane. ``function`` is the same in NumPy."""
        operands = [self.taken(item) for item in given]
        lanes = max([item.lanes for item in operands])
        if lanes > 1:
            operands = [self.filled(item, lanes) for item in operands]
        return self.once(code, lanes, function, *operands)

    def commuting(self, code: int, with_number: int, function: Callable[..., Plain], *given: "Operand") -> "Traced":
        a, b = map(self.taken, given)
        if (a.lanes, a.node) < (b.lanes, b.node):
            a, b = b, a
        return self.once(code if a.lanes == b.lanes else with_number, a.lanes, function, a, b)

    def filled(self, item: "Operand", lanes: int) -> "Traced":
        traced = self.taken(item)
        if traced.lanes == lanes:
            return traced
        return self.once(LaneCode.FILL, lanes, lambda value: np.full(lanes, value), traced)

    def folded(self, item: "Operand", lanes: int = 1) -> "Traced":
        """The sum of the rows of a matrix [rows, lanes]."""

        def summed(values: Plain) -> Plain:
            sums: Plain = np.sum(values) if lanes == 1 else np.reshape(values, (-1, lanes)).sum(axis=0)
            return sums

        traced = self.taken(item)
        return traced if traced.lanes == lanes else self.once(LaneCode.FOLD, lanes, summed, traced)

    def dot(self, left: "Operand", right: "Operand") -> "Traced":
        """A number stands for the same in every lane of the other."""
        lanes = max(self.taken(left).lanes, self.taken(right).lanes)
        return self.once(LaneCode.DOT, 1, np.dot, self.filled(left, lanes), self.filled(right, lanes))

    def require(self, condition: "Traced") -> None:
        """In every lane."""
        if not condition.all():
            raise UntraceableError("a requirement that fails at the initial values")

    def once(self, code: int, lanes: int, function: Callable[..., Plain], *operands: "Traced") -> "Traced":
        operation = Operation(code, tuple([item.node for item in operands]), lanes)
        traced = self._known.get(operation)
        if traced is None:
            traced = self._known[operation] = self._added(operation, function(*[item.value for item in operands]))
        return traced

    def _added(self, operation: Operation, value: Plain) -> "Traced":
        if len(self.operations) > _MOST_NODES:
            raise UntraceableError("too many operations")
        self.operations.append(operation)
        return Traced(self, len(self.operations) - 1, operation.lanes, value)


def _operator(name: str, reflected: bool = False) -> Callable[["Traced", Any], Any]:
    def operate(traced: "Traced", other: Any) -> Any:
        if type(other) is Jet:
            return NotImplemented
        return _RULES[name](traced.trace, other, traced) if reflected else _RULES[name](traced.trace, traced, other)

    return operate


class Traced:
    """A number or a vector. Truths are 0 and 1."""

    __slots__ = ("lanes", "node", "trace", "value")

    def __init__(self, trace: Trace, node: int, lanes: int, value: Plain) -> None:
        self.trace = trace
        self.node = node
        self.lanes = lanes
        self.value = value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = __and__ = __rand__ = _operator("multiply")
    __or__ = __ror__ = _operator("logical_or")
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __pow__ = _operator("power")
    __rpow__ = _operator("power", reflected=True)
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")

    def __neg__(self) -> "Traced":
        return _multiply(self.trace, self, -1.0)

    def __abs__(self) -> "Traced":
        return _RULES["absolute"](self.trace, self)

    def __invert__(self) -> "Traced":
        return _RULES["equal"](self.trace, self, 0.0)

    def __bool__(self) -> bool:
        if self.lanes > 1:
            raise UntraceableError("the truth of a vector")
        self.trace.required.append(self.node if self.value else (~self).node)
        return bool(self.value)

    def any(self) -> "Traced":
        return ~~self.trace.folded(~~self)

    def all(self) -> "Traced":
        return ~self.trace.folded(~self)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise UntraceableError("a plain array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: "Operand", **options: object) -> Any:
        return self._by_name(ufunc.__name__ if method == "__call__" else method, inputs, options)

    def __array_function__(
        self, function: Callable[..., object], _: object, inputs: Iterable["Operand"], options: Mapping[str, object]
    ) -> Any:
        if function is np.ndim:
            return 1  # So no code takes a number's truth where it has a way for vectors.
        return self._by_name(function.__name__, tuple(inputs), options)

    def _by_name(self, name: str, inputs: tuple["Operand", ...], options: Mapping[str, object]) -> Any:
        if Jet in map(type, inputs):
            return NotImplemented
        if name not in _RULES or options:
            raise UntraceableError(f"the function {name!r}")
        return _RULES[name](self.trace, *inputs)


Operand = Traced | Plain
Rule = Callable[..., Traced]  # of the trace and the operands


def _is_number(item: Operand, number: float) -> bool:
    return isinstance(item, int | float) and item == number


def _add(trace: Trace, a: Operand, b: Operand) -> Traced:
    if _is_number(a, 0) or _is_number(b, 0):
        return trace.taken(b if _is_number(a, 0) else a)
    return trace.commuting(Code.SUM, LaneCode.SHIFT, np.add, a, b)


def _multiply(trace: Trace, a: Operand, b: Operand) -> Traced:
    if _is_number(a, 1) or _is_number(b, 1):
        return trace.taken(b if _is_number(a, 1) else a)
    return trace.commuting(Code.PRODUCT, LaneCode.SCALE, np.multiply, a, b)


def _power(trace: Trace, base: Operand, exponent: Operand) -> Traced:
    if _is_number(exponent, 2):
        return _multiply(trace, base, base)
    return trace.apply(Code.POW, np.power, base, exponent)


def _moment(trace: Trace, order: float, x: Operand) -> Traced:
    """The derivative of that order of (exp(x) - 1) / x."""
    from scipy.special import hyp1f1

    return trace.apply(LaneCode.MOMENT, lambda at, n: hyp1f1(n + 1, n + 2, at) / (n + 1), x, order)


def _confluent(trace: Trace, a: Operand, b: Operand, x: Operand) -> Traced:
    if not (isinstance(a, int) and _is_number(b, a + 1)):
        raise UntraceableError("the function 'hyp1f1'")
    return _multiply(trace, _moment(trace, a - 1.0, x), float(a))


def _dot(trace: Trace, left: Operand, right: Operand) -> Traced:
    if trace.taken(left).lanes != trace.taken(right).lanes:
        raise UntraceableError("the function 'dot' of a number and a vector")
    return trace.dot(left, right)


def _take(trace: Trace, table: Operand, positions: Operand) -> Traced:
    at = trace.taken(positions)
    return trace.once(LaneCode.TAKE, at.lanes, lambda a, b: np.take(a, np.asarray(b, int)), trace.taken(table), at)


def _native(code: Code, name: str) -> Rule:
    def compute(*values: Plain) -> Plain:
        from scipy import special

        result: Plain = (getattr(np, name, None) or getattr(special, name))(*values) * 1.0
        return result

    return lambda trace, *operands: trace.apply(code, compute, *operands)


# The names in NumPy or SciPy of the engine's functions, where they differ.
_NAMES = {
    Code.ATAN2: "arctan2",
    Code.ASIN: "arcsin",
    Code.ACOS: "arccos",
    Code.ATAN: "arctan",
    Code.ASINH: "arcsinh",
    Code.ATANH: "arctanh",
    Code.FREQ: "ndtr",
    Code.TGAMMA: "gamma",
    Code.LGAMMA: "gammaln",
    Code.ABS: "absolute",
    Code.MIN: "minimum",
    Code.MAX: "maximum",
    Code.CHOOSE: "where",
    Code.UNEQUAL: "not_equal",
}
_NATIVE = {_NAMES.get(code, code.name.lower()): code for code in Code if code >= Code.DIVIDE and code != Code.POW}
_RULES: dict[str, Rule] = {name: _native(code, name) for name, code in _NATIVE.items()} | {
    "add": _add,
    "subtract": lambda trace, a, b: _add(trace, a, -1.0 * b),
    "multiply": _multiply,
    "power": _power,
    "negative": lambda trace, a: -a,
    "square": lambda trace, a: a * a,
    "greater": lambda trace, a, b: _RULES["less"](trace, b, a),
    "greater_equal": lambda trace, a, b: _RULES["less_equal"](trace, b, a),
    "logical_not": lambda trace, a: ~a,
    "logical_and": lambda trace, a, b: ~~trace.taken(a) * ~~trace.taken(b),
    "logical_or": lambda trace, a, b: ~(~trace.taken(a) * ~trace.taken(b)),
    "bitwise_and": _multiply,
    "bitwise_or": lambda trace, a, b: _RULES["logical_or"](trace, a, b),
    "clip": lambda trace, a, low, high: _RULES["minimum"](trace, _RULES["maximum"](trace, a, low), high),
    "any": lambda trace, a: a.any(),
    "all": lambda trace, a: a.all(),
    "count_nonzero": lambda trace, a: trace.folded(~~a),
    "ones_like": lambda trace, a: trace.filled(1.0, a.lanes),
    "zeros_like": lambda trace, a: trace.filled(0.0, a.lanes),
    "isfinite": lambda trace, a: abs(a) < np.inf,
    "mean": lambda trace, a: trace.folded(a) * (1 / a.lanes),
    "dot": _dot,
    "take": _take,
    "exprel": lambda trace, x: _moment(trace, 0.0, x),
    "hyp1f1": _confluent,
}
