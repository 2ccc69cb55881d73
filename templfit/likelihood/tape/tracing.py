"""Values that note what NumPy code does with them, so that the engine can do the same.

Jets of such values note their derivatives too. Each value also has its numbers at one point, and where the code
branches on these, the trace *requires* that the branch stays the same. ``engine/loops/recording.py`` has the graph and
the operators, and this file NumPy's functions.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from templfit.base.arrays import Plain
from templfit.engine.compiled import Recording
from templfit.engine.compiled import Traced as Traced
from templfit.engine.compiled import UntraceableError as UntraceableError
from templfit.engine.loops.codes import Code, LaneCode
from templfit.expression.jets import Jet
from templfit.expression.landau import tabulated_log_landau
from templfit.likelihood.tape import error_functions
from templfit.likelihood.tape.complex_values import COMPLEX_RULES, is_complex

Operand = Traced | Plain
Rule = Callable[..., Any]  # of the trace and the operands

_REAL_KINDS = frozenset([Traced, float, int, np.float64])
_LARGEST_WHOLE_POWER = 16  # Up to it, a few products are quicker than the C library's power.


class Trace(Recording):
    def __init__(self) -> None:
        super().__init__(_ONE_STEP)
        self.inputs: dict[int, Hashable] = {}  # what each stands for, by node
        self._arrays_known: dict[bytes, int] = {}

    def by_rule(self, name: str, operands: tuple[object, ...]) -> Any:
        rules = _RULES
        if not _REAL_KINDS.issuperset(map(type, operands)):
            if Jet in map(type, operands):
                return NotImplemented
            if any(map(is_complex, operands)):
                rules = COMPLEX_RULES
        if name not in rules:
            raise UntraceableError(f"the function {name!r}")
        return rules[name](self, *operands)

    def input(self, meaning: Hashable, value: Plain) -> Traced:
        traced = self.leaf(Code.INPUT, np.array(value, float, ndmin=1))
        self.inputs[traced.node] = meaning
        return traced

    def taken(self, item: Operand) -> Traced:
        """A constant as a node."""
        if type(item) is Traced:
            return item
        if isinstance(item, (float, int)):
            return self.number(item)
        constant = np.asarray(item)
        if constant.dtype.kind not in "biuf" or constant.ndim > 1 or not constant.size:
            raise UntraceableError(f"an array of {constant.dtype} and of the shape {constant.shape}")
        if constant.size == 1:
            return self.number(constant.item())
        values = constant.astype(float)
        key = values.tobytes()
        if key not in self._arrays_known:
            self._arrays_known[key] = self.leaf(LaneCode.CONSTANT, values).node
        return Traced(self, self._arrays_known[key])

    def step(self, code: int, *given: Operand) -> Traced:
        """As ``apply``. The operands may be arrays too."""
        return self.apply(code, tuple(map(self.taken, given)))

    def filled(self, item: Operand, lanes: int) -> Traced:
        traced = self.taken(item)
        return traced if traced.lanes == lanes else self.spread(traced, lanes)

    def folded(self, item: Operand, lanes: int = 1) -> Traced:
        """The sum of the rows of a matrix [rows, lanes]."""
        traced = self.taken(item)
        return traced if traced.lanes == lanes else self.once(LaneCode.FOLD, lanes, traced.node)

    def dot(self, left: Operand, right: Operand) -> Traced:
        """A number stands for the same in every lane of the other."""
        a = self.taken(left)
        b = self.taken(right)
        if a.lanes != b.lanes:
            lanes = max(a.lanes, b.lanes)
            a = self.filled(a, lanes)
            b = self.filled(b, lanes)
        return self.once(LaneCode.DOT, 1, a.node, b.node)

    def looked_up(self, code: LaneCode, table: Operand, places: Operand) -> Traced:
        """An operation that takes a whole table for each lane."""
        at = self.taken(places)
        return self.once(code, at.lanes, self.taken(table).node, at.node)

    def require(self, condition: Traced) -> None:
        """In every lane."""
        if not condition.all():
            raise UntraceableError("a requirement that fails at the initial values")


def _is_number(item: Operand, number: float) -> bool:
    return isinstance(item, int | float) and item == number


def _add(trace: Trace, a: Operand, b: Operand) -> Any:
    return trace.taken(b) + a if isinstance(a, float | int) else trace.taken(a) + _scalar_or_node(trace, b)


def _multiply(trace: Trace, a: Operand, b: Operand) -> Any:
    return trace.taken(b) * a if isinstance(a, float | int) else trace.taken(a) * _scalar_or_node(trace, b)


def _scalar_or_node(trace: Trace, item: Operand) -> Operand:
    """A term of 0 and a factor of 1 are dropped only if they are plain numbers."""
    return item if isinstance(item, float | int) else trace.taken(item)


def _power(trace: Trace, base: Operand, exponent: Operand) -> Any:
    if isinstance(exponent, int | float) and abs(exponent) <= _LARGEST_WHOLE_POWER and (2 * exponent) % 1 == 0:
        return _simple_power(trace.taken(base), float(exponent))
    return trace.step(Code.POW, base, exponent)


def _simple_power(base: Any, exponent: float) -> Any:
    """To a multiple of a half."""
    if exponent < 0:
        return 1.0 / _simple_power(base, -exponent)
    if exponent % 1:
        return np.sqrt(base) * _simple_power(base, exponent - 0.5) if exponent > 1 else np.sqrt(base)
    if exponent < 2:
        return base if exponent else np.ones_like(base)
    root = _simple_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def _confluent(trace: Trace, a: Operand, b: Operand, x: Operand) -> Any:
    """Only the derivatives of (exp(x) - 1) / x."""
    if not (isinstance(a, int) and _is_number(b, a + 1)):
        raise UntraceableError("the function 'hyp1f1'")
    return trace.step(LaneCode.MOMENT, x, a - 1.0) * float(a)


def _dot(trace: Trace, left: Operand, right: Operand) -> Traced:
    if trace.taken(left).lanes != trace.taken(right).lanes:
        raise UntraceableError("the function 'dot' of a number and a vector")
    return trace.dot(left, right)


def _native(code: int) -> Rule:
    return lambda trace, *operands: trace.step(code, *operands)


def _normal_distribution(trace: Trace, x: Traced) -> Any:
    return trace.step(Code.FREQ, x) if x.lanes == 1 else error_functions.ndtr(x)


def _step(trace: Trace, x: Any, at_zero: Operand) -> Any:
    return (x > 0) + (x == 0) * at_zero


# The names in NumPy or SciPy of the engine's functions, where they differ.
_NAMES = {
    Code.ATAN2: "arctan2",
    Code.ASIN: "arcsin",
    Code.ACOS: "arccos",
    Code.ATAN: "arctan",
    Code.ASINH: "arcsinh",
    Code.ATANH: "arctanh",
    Code.TGAMMA: "gamma",
    Code.LGAMMA: "gammaln",
    Code.ABS: "absolute",
    Code.MIN: "minimum",
    Code.MAX: "maximum",
    Code.CHOOSE: "where",
    Code.UNEQUAL: "not_equal",
}
_CODES: list[Any] = [code for code in Code if code >= Code.DIVIDE]
_CODES += [LaneCode.EMPTY_BIN, LaneCode.EMPTY_BIN_SLOPE, LaneCode.EMPTY_BIN_BEND]
_ONE_STEP = {_NAMES.get(code, code.name.lower()): int(code) for code in _CODES}
_RULES: dict[str, Rule] = {name: _native(code) for name, code in _ONE_STEP.items()} | {
    "add": _add,
    "subtract": lambda trace, a, b: _add(trace, a, -1.0 * b),
    "multiply": _multiply,
    "power": _power,
    "negative": lambda trace, a: -a,
    "square": lambda trace, a: a * a,
    "real": lambda trace, a: a,
    "imag": lambda trace, a: 0.0,
    "conjugate": lambda trace, a: a,
    "greater": lambda trace, a, b: trace.step(Code.LESS, b, a),
    "greater_equal": lambda trace, a, b: trace.step(Code.LESS_EQUAL, b, a),
    "heaviside": _step,
    "logical_not": lambda trace, a: ~a,
    "logical_and": lambda trace, a, b: ~~trace.taken(a) * ~~trace.taken(b),
    "logical_or": lambda trace, a, b: ~(~trace.taken(a) * ~trace.taken(b)),
    "bitwise_and": _multiply,
    "bitwise_or": lambda trace, a, b: _RULES["logical_or"](trace, a, b),
    "clip": lambda trace, a, low, high: trace.step(Code.MIN, trace.step(Code.MAX, a, low), high),
    "any": lambda trace, a: a.any(),
    "all": lambda trace, a: a.all(),
    "count_nonzero": lambda trace, a: trace.once(LaneCode.COUNT, 1, a.node),
    "ndim": lambda trace, a: 1,  # So no code takes a number's truth where it has a way for vectors.
    "shape": lambda trace, a: (a.lanes,) if a.lanes > 1 else (),
    "size": lambda trace, a: a.lanes,
    "fmin": lambda trace, a, b: trace.step(Code.CHOOSE, (a < b) | (b != b), a, b),
    "ones_like": lambda trace, a: trace.filled(1.0, a.lanes),
    "zeros_like": lambda trace, a: trace.filled(0.0, a.lanes),
    "isfinite": lambda trace, a: abs(a) < np.inf,
    "mean": lambda trace, a: trace.folded(a) * (1 / a.lanes),
    "dot": _dot,
    "take": lambda trace, table, places: trace.looked_up(LaneCode.TAKE, table, places),
    "polyval": lambda trace, table, x: trace.looked_up(LaneCode.POLYNOMIAL, _padded(table), x),
    "exprel": lambda trace, x: trace.step(LaneCode.MOMENT, x, 0.0),
    "hyp1f1": _confluent,
    "log_landau": lambda trace, z: tabulated_log_landau(z),
    "ndtr": _normal_distribution,
    "erfcx": lambda trace, x: error_functions.erfcx(x),
}


def _padded(coefficients: Plain) -> Plain:
    """The engine takes them four at a time."""
    return np.append(np.zeros(-np.size(coefficients) % 4), coefficients)
