"""A graph of operations on vectors, and the values that add to it when Python computes with them.

A pdf with its second derivatives has thousands of nodes, so this is compiled. ``likelihood/tape/tracing.py`` adds
NumPy's functions.
"""

from typing import Any, final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.codes import BENDS_PER_OPERAND, Code, LaneCode
from templfit.engine.loops.lanes import compute_step
from templfit.engine.loops.vectors import Owner, copy, fill
from templfit.engine.native import Index, Vector, as_array, as_index, as_vector, native

ABSENT = -1  # in the place of an operand
MOST_OPERANDS = 3
_FIELDS = 6  # of a node: its code, its lanes, its operands, and the place of its numbers if they are known
_FIRST_OPERAND = 2
_PLACE = 5
_FIRST_ROOM = 512  # nodes
_FIRST_NUMBERS = 8192
_MOST_NODES = 500_000  # A trace this long would take longer than a fit in Python.
_MIXER = 1021  # small enough that no hash overflows


class UntraceableError(Exception):
    """The code does something that the engine cannot."""


class Recording(Owner):
    """Nothing is stored twice. The numbers of a node, at the point of the trace, are found when they are asked for."""

    size: int
    required: list[int]  # nodes that must not be 0
    numbers: Vector
    _room: int
    _nodes: Index
    _slots: Index  # a hash table of the nodes, twice as long as there is room for
    _wanted: Index
    _numbers_used: int
    _numbers_room: int
    _unused: Vector
    _codes: dict[str, int]
    _constants: dict[object, int]

    def __init__(self, codes: dict[str, int]) -> None:
        """``codes`` has the engine's functions by their names in NumPy."""
        super().__init__()
        self._codes = codes
        self.required = []
        self._constants = {}
        self._unused = self.zeros(MOST_OPERANDS * BENDS_PER_OPERAND)
        self._nodes = self.zero_index(0)
        self.numbers = self.zeros(0)
        self._grow(_FIRST_ROOM)

    def by_rule(self, name: str, operands: tuple[object, ...]) -> Any:
        """Any function of NumPy, on any operands."""
        raise UntraceableError(f"the function {name!r}")

    def by_name(self, name: str, operands: tuple[object, ...]) -> Any:
        """The same. Those that are one step on numbers and traced values need no rule."""
        if name not in self._codes:
            return self.by_rule(name, operands)
        for item in operands:
            if not isinstance(item, (Traced, float, int)):
                return self.by_rule(name, operands)
        return self.apply(self._codes[name], operands)

    def apply(self, code: int, operands: tuple[Any, ...]) -> "Traced":
        """An operation lane by lane, on numbers and traced values."""
        traced = [item if isinstance(item, Traced) else self.number(item) for item in operands]
        lanes: int = max([item.lanes for item in traced])
        nodes = [item.node if item.lanes == lanes else self.spread(item, lanes).node for item in traced]
        return self.once(code, lanes, *nodes)

    def spread(self, number: "Traced", lanes: int) -> "Traced":
        if number.lanes > 1:
            raise UntraceableError("vectors of different lengths")
        return self.once(LaneCode.FILL, lanes, number.node)

    # The nodes

    @native
    def code_of(self, node: int) -> int:
        return self._nodes[_FIELDS * node]

    @native
    def lanes_of(self, node: int) -> int:
        return self._nodes[_FIELDS * node + 1]

    @native
    def operand_of(self, node: int, number: int) -> int:
        return self._nodes[_FIELDS * node + _FIRST_OPERAND + number]

    @native
    def numbers_of(self, node: int) -> Vector:
        """Of a constant, or after ``value_of``."""
        return self.numbers[self._nodes[_FIELDS * node + _PLACE] :]

    def _grow(self, room: int) -> None:
        if room > 2 * _MOST_NODES:
            raise UntraceableError("too many operations")
        nodes: Index = self.zero_index(_FIELDS * room)
        for k in range(_FIELDS * self.size):
            nodes[k] = self._nodes[k]
        self._nodes = nodes
        self._room = room
        self._wanted = self.zero_index(room)
        self._slots = self.keep_index(np.full(2 * room, ABSENT))
        self._hash_all()

    @native
    def _hash_all(self) -> None:
        for node in range(self.size):
            fields = self._nodes[_FIELDS * node :]
            if fields[_FIRST_OPERAND] != ABSENT:
                self._slots[self._slot_of(fields)] = node

    @native
    def _slot_of(self, fields: Index) -> int:
        """That of an equal node, or an empty one."""
        slot = fields[0]
        for k in range(_FIRST_OPERAND, _PLACE):
            slot = (slot + fields[k] + 1) * _MIXER
        slot &= 2 * self._room - 1
        while self._slots[slot] != ABSENT:
            other = self._nodes[_FIELDS * self._slots[slot] :]
            k = 0
            while k < _PLACE and other[k] == fields[k]:
                k += 1
            if k == _PLACE:
                break
            slot = (slot + 1) & (2 * self._room - 1)
        return slot

    @native
    def _stored(self, code: int, lanes: int, a: int, b: int, c: int) -> int:
        fields = self._nodes[_FIELDS * self.size :]
        fields[0] = code
        fields[1] = lanes
        fields[_FIRST_OPERAND] = a
        fields[_FIRST_OPERAND + 1] = b
        fields[_FIRST_OPERAND + 2] = c
        fields[_PLACE] = ABSENT
        if a != ABSENT:
            slot = self._slot_of(fields)
            if self._slots[slot] != ABSENT:
                return self._slots[slot]
            self._slots[slot] = self.size
        self.size += 1
        return self.size - 1

    def once(self, code: int, lanes: int, a: int, b: int = ABSENT, c: int = ABSENT) -> "Traced":
        """The operation on these nodes."""
        if self.size == self._room:
            self._grow(4 * self._room)
        return Traced(self, self._stored(code, lanes, a, b, c))

    def leaf(self, code: int, values: Array) -> "Traced":
        """An input or a constant, from contiguous floats."""
        traced: Traced = self.once(code, len(values), ABSENT)
        self._reserve(traced.lanes)
        copy(self._take_numbers(traced.node), as_vector(values), traced.lanes)
        return traced

    def number(self, value: float) -> "Traced":
        key: object = value
        if value == 0 or value != value:
            key = repr(key)  # Zeros differ in sign, and NaN equals nothing.
        if key in self._constants:
            return Traced(self, self._constants[key])
        traced: Traced = self.once(LaneCode.CONSTANT, 1, ABSENT)
        self._reserve(1)
        fill(self._take_numbers(traced.node), value, 1)
        self._constants[key] = traced.node
        return traced

    # Their numbers

    def _reserve(self, count: int) -> None:
        if self._numbers_used + count > self._numbers_room:
            self._numbers_room = max(_FIRST_NUMBERS, 2 * (self._numbers_used + count))
            numbers: Vector = self.keep(np.empty(self._numbers_room))
            copy(numbers, self.numbers, self._numbers_used)
            self.numbers = numbers

    @native
    def _take_numbers(self, node: int) -> Vector:
        self._nodes[_FIELDS * node + _PLACE] = self._numbers_used
        self._numbers_used += self.lanes_of(node)
        return self.numbers_of(node)

    def value_of(self, node: int) -> Array:
        self._reserve(self._want(node))
        self._compute_wanted(node)
        return as_array(self.numbers_of(node), self.lanes_of(node)).copy()

    @native
    def _want(self, last: int) -> int:
        """Marks what this node needs and is not yet known. Returns how many numbers that has."""
        self._wanted[last] = 1
        count = 0
        for node in range(last, -1, -1):
            if self._nodes[_FIELDS * node + _PLACE] != ABSENT:
                self._wanted[node] = 0
            if self._wanted[node]:
                count += self.lanes_of(node)
                self.mark_operands(node, self._wanted)
        return count

    @native
    def _compute_wanted(self, last: int) -> None:
        for node in range(last + 1):
            if self._wanted[node]:
                self._wanted[node] = 0
                a = self.numbers_of(self.operand_of(node, 0))
                b = self.numbers_of(self.operand_or_first(node, 1))
                c = self.numbers_of(self.operand_or_first(node, 2))
                target = self._take_numbers(node)
                length = self.lanes_of(self.operand_of(node, 0))
                compute_step(self.code_of(node), self.lanes_of(node), length, target, a, b, c, self._unused)

    @native
    def operand_or_first(self, node: int, number: int) -> int:
        operand = self.operand_of(node, number)
        return self.operand_of(node, 0) if operand == ABSENT else operand

    # Who needs whom. Marks are 0 or 1 for each node.

    @native
    def mark_operands(self, node: int, marks: Index) -> None:
        for number in range(MOST_OPERANDS):
            if self.operand_of(node, number) != ABSENT:
                marks[self.operand_of(node, number)] = 1

    def marks(self, nodes: object) -> Array:
        marked = np.zeros(self.size, np.intp)
        marked[np.asarray(nodes, np.intp)] = 1
        return marked

    def behind(self, nodes: object, given: object = ()) -> Array:
        """Marks these nodes and all that they need. The ``given`` ones need nothing."""
        needed = self.marks(nodes)
        stops = self.marks(given)
        is_needed: Index = as_index(needed)
        is_given: Index = as_index(stops)
        for node in range(self.size - 1, -1, -1):
            if is_needed[node] and not is_given[node]:
                self.mark_operands(node, is_needed)
        return needed

    def ahead(self, nodes: object) -> Array:
        """Marks these nodes and all that need them."""
        found = self.marks(nodes)
        is_ahead: Index = as_index(found)
        for node in range(self.size):
            for number in range(MOST_OPERANDS):
                if self.operand_of(node, number) != ABSENT and is_ahead[self.operand_of(node, number)]:
                    is_ahead[node] = 1
        return found

    def handed(self, results: object, ahead: Array) -> Array:
        """The nodes that a program for the ``results`` is to be given, if it computes only what is marked ``ahead``.

        It has its own constants, and to fill the lanes with a number is quicker than to be given them.
        """
        needed = self.marks(results)
        is_needed: Index = as_index(needed)
        is_ahead: Index = as_index(ahead)
        for node in range(self.size - 1, -1, -1):
            code = self.code_of(node)
            if is_needed[node] and (is_ahead[node] or code == LaneCode.FILL or code == LaneCode.CONSTANT):
                self.mark_operands(node, is_needed)
                is_needed[node] = 0
        return needed.nonzero()[0]


@final
class Traced:
    """A number or a vector. Truths are 0 and 1."""

    trace: Recording
    node: int
    lanes: int

    def __init__(self, trace: Recording, node: int) -> None:
        self.trace = trace
        self.node = node
        self.lanes = trace.lanes_of(node)

    @property
    def value(self) -> Any:
        """At the point of the trace."""
        values = self.trace.value_of(self.node)
        return values[0] if self.lanes == 1 else values

    def _commuting(self, code: int, with_number: int, other: "Traced") -> "Traced":
        if other.lanes > self.lanes or (other.lanes == self.lanes and other.node > self.node):
            return other._commuting(code, with_number, self)
        if other.lanes == self.lanes:
            return self.trace.once(code, self.lanes, self.node, other.node)
        if other.lanes > 1:
            raise UntraceableError("vectors of different lengths")
        return self.trace.once(with_number, self.lanes, self.node, other.node)

    def __add__(self, other: object) -> Any:
        if isinstance(other, Traced):
            return self._commuting(Code.SUM, LaneCode.SHIFT, other)
        if isinstance(other, (float, int)):
            return self if other == 0 else self._commuting(Code.SUM, LaneCode.SHIFT, self.trace.number(other))
        return self.trace.by_name("add", (self, other))

    def __mul__(self, other: object) -> Any:
        if isinstance(other, Traced):
            return self._commuting(Code.PRODUCT, LaneCode.SCALE, other)
        if isinstance(other, (float, int)):
            return self if other == 1 else self._commuting(Code.PRODUCT, LaneCode.SCALE, self.trace.number(other))
        return self.trace.by_name("multiply", (self, other))

    def __radd__(self, other: object) -> Any:
        return self + other

    def __rmul__(self, other: object) -> Any:
        return self * other

    def __and__(self, other: object) -> Any:
        return self * other

    def __rand__(self, other: object) -> Any:
        return self * other

    def __neg__(self) -> Any:
        return self * -1.0

    def __sub__(self, other: Any) -> Any:
        return self + other * -1.0

    def __rsub__(self, other: object) -> Any:
        return -self + other

    def __or__(self, other: object) -> Any:
        return self.trace.by_name("logical_or", (self, other))

    def __ror__(self, other: object) -> Any:
        return self.trace.by_name("logical_or", (self, other))

    def __truediv__(self, other: object) -> Any:
        return self.trace.by_name("divide", (self, other))

    def __rtruediv__(self, other: object) -> Any:
        return self.trace.by_name("divide", (other, self))

    def __pow__(self, other: object) -> Any:
        return self.trace.by_name("power", (self, other))

    def __rpow__(self, other: object) -> Any:
        return self.trace.by_name("power", (other, self))

    def __lt__(self, other: object) -> Any:
        return self.trace.by_name("less", (self, other))

    def __le__(self, other: object) -> Any:
        return self.trace.by_name("less_equal", (self, other))

    def __gt__(self, other: object) -> Any:
        return self.trace.by_name("less", (other, self))

    def __ge__(self, other: object) -> Any:
        return self.trace.by_name("less_equal", (other, self))

    def __eq__(self, other: object) -> Any:
        return self.trace.by_name("equal", (self, other))

    def __ne__(self, other: object) -> Any:
        return self.trace.by_name("not_equal", (self, other))

    def __abs__(self) -> Any:
        return self.trace.once(Code.ABS, self.lanes, self.node)

    def __invert__(self) -> Any:
        return self.trace.once(LaneCode.NOT, self.lanes, self.node)

    def __bool__(self) -> bool:
        """The trace then requires that this stays as it is."""
        if self.lanes > 1:
            raise UntraceableError("the truth of a vector")
        if self.value:
            self.trace.required.append(self.node)
            return True
        self.trace.required.append((~self).node)
        return False

    def ruled_out(self) -> bool:
        """False, whatever it is at the point of the trace. The trace requires that."""
        self.trace.required.append((~self).node)
        return False

    def any(self) -> Any:
        return self.trace.once(LaneCode.COUNT, 1, self.node) != 0.0

    def all(self) -> Any:
        return self.trace.once(LaneCode.COUNT, 1, self.node) == self.lanes

    def sum(self, axis: int = 0) -> Any:
        return self.trace.once(LaneCode.FOLD, 1, self.node)

    def astype(self, kind: object) -> Any:
        return self.trace.once(Code.TRUNC, self.lanes, self.node) if kind is int else self.trace.by_name("astype", ())

    @property
    def real(self) -> "Traced":
        return self

    @property
    def imag(self) -> Any:
        return 0.0

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        raise UntraceableError("a plain array")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **options: object) -> Any:
        if options or method != "__call__":
            raise UntraceableError(f"this use of the function {ufunc.__name__!r}")
        return self.trace.by_name(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, kinds: object, inputs: Any, options: object) -> Any:
        if options:
            raise UntraceableError(f"this use of the function {function.__name__!r}")
        return self.trace.by_name(function.__name__, tuple(inputs))
