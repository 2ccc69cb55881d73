"""From the nodes of a recording to the steps of a program. The memory of a node is used again once it is not needed."""

from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.codes import Code, LaneCode
from templfit.engine.loops.lanes import STEP_FIELDS
from templfit.engine.loops.recording import ABSENT, MOST_OPERANDS, Recording
from templfit.engine.loops.vectors import Owner, copy
from templfit.engine.native import Index, Vector, as_index, as_vector, native


@final
class Schedule(Owner):
    """The program that stores each of the nodes ``results`` at its place, if those ``required`` are not 0."""

    input_count: int
    memory_size: int
    constants: Array
    steps: Array  # [steps, fields]

    _trace: Recording
    _is_needed: Index
    _is_given: Index
    _is_required: Index
    _places: Index  # in the memory, by node
    _last_users: Index
    _fused: Index  # by node: for a sum, the product that it computes too
    _first_stores: Index  # by node: its first place among the results
    _next_stores: Index  # by result: the next one of the same node
    _result_places: Index
    _next_free: Index  # by node: one with as many lanes whose memory is free too
    _free_lanes: Index  # the lengths that occur,
    _first_free: Index  # and for each a node whose memory is free
    _lengths: int
    _steps: Index
    _count: int

    def __init__(
        self, trace: Recording, inputs: object, results: object, places: object, required: object, exact: Array
    ) -> None:
        """The nodes that are marked ``exact`` round as in NumPy. In others, a product and a sum may be one step."""
        super().__init__()
        given = np.asarray(inputs, np.intp)
        stored = np.asarray(results, np.intp)
        held = np.asarray(required, np.intp)
        self._trace = trace
        self._is_needed = self.keep_index(trace.behind(np.concatenate([stored, held]), given))
        self._is_given = self.keep_index(trace.marks(given))
        self._is_required = self.keep_index(trace.marks(held))
        self._result_places = self.keep_index(np.asarray(places, np.intp))
        self._next_stores = self.zero_index(len(stored))
        size = trace.size
        room: Index = self.keep_index(np.full(7 * size, ABSENT))
        self._divide(room, size)
        steps = np.empty((size + len(stored) + len(held), STEP_FIELDS), np.intp)
        self._steps = as_index(steps)

        self._place_inputs(as_index(given), len(given))
        self.constants = np.empty(self._place_constants() - self.input_count)
        self._copy_constants(as_vector(self.constants))
        self._fuse(self.keep_index(exact), self.zero_index(size), as_index(stored), len(stored))
        self._note_uses(as_index(stored), len(stored))
        self._add_steps()
        self.steps = steps[: self._count]

    @native
    def _divide(self, room: Index, size: int) -> None:
        self._places = room[:size]
        self._last_users = room[size : 2 * size]
        self._first_stores = room[2 * size : 3 * size]
        self._next_free = room[3 * size : 4 * size]
        self._free_lanes = room[4 * size : 5 * size]
        self._first_free = room[5 * size : 6 * size]
        self._fused = room[6 * size :]

    @native
    def _place_inputs(self, inputs: Index, count: int) -> None:
        for k in range(count):
            self._take(inputs[k])
        self.input_count = self.memory_size

    @native
    def _is_constant(self, node: int) -> bool:
        return self._is_needed[node] != 0 and self._trace.code_of(node) == LaneCode.CONSTANT

    @native
    def _place_constants(self) -> int:
        for node in range(self._trace.size):
            if self._is_constant(node):
                self._take(node)
        return self.memory_size

    @native
    def _copy_constants(self, constants: Vector) -> None:
        for node in range(self._trace.size):
            if self._is_constant(node):
                target = constants[self._places[node] - self.input_count :]
                copy(target, self._trace.numbers_of(node), self._trace.lanes_of(node))

    @native
    def _is_computed(self, node: int) -> bool:
        return self._is_needed[node] != 0 and not self._is_given[node] and self._trace.operand_of(node, 0) != ABSENT

    @native
    def _fuse(self, is_exact: Index, uses: Index, results: Index, count: int) -> None:
        for k in range(count):
            uses[results[k]] += 1
        for node in range(self._trace.size):
            for number in range(MOST_OPERANDS if self._is_computed(node) else 0):
                if self._trace.operand_of(node, number) != ABSENT:
                    uses[self._trace.operand_of(node, number)] += 1
        for node in range(self._trace.size):
            if self._is_computed(node) and self._trace.code_of(node) == Code.SUM and not is_exact[node]:
                for number in range(2):
                    term = self._trace.operand_of(node, number)
                    is_product = self._trace.code_of(term) in (Code.PRODUCT, LaneCode.SCALE)
                    if is_product and uses[term] == 1 and self._is_computed(term) and not self._is_required[term]:
                        self._fused[node] = term
                        self._is_needed[term] = 0
                        break

    @native
    def _operand(self, node: int, number: int) -> int:
        """Of the node's step."""
        product = self._fused[node]
        if product == ABSENT:
            return self._trace.operand_or_first(node, number)
        if number < 2:
            return self._trace.operand_of(product, number)
        return self._trace.operand_of(node, 0) + self._trace.operand_of(node, 1) - product

    @native
    def _code(self, node: int) -> int:
        if self._fused[node] == ABSENT:
            return self._trace.code_of(node)
        return LaneCode.ADD_PRODUCT if self._trace.code_of(self._fused[node]) == Code.PRODUCT else LaneCode.ADD_SCALED

    @native
    def _note_uses(self, results: Index, count: int) -> None:
        for node in range(self._trace.size):
            self._last_users[node] = node
            if self._is_computed(node):
                for number in range(MOST_OPERANDS):
                    self._last_users[self._operand(node, number)] = node
        for k in range(count):
            self._next_stores[k] = self._first_stores[results[k]]
            self._first_stores[results[k]] = k

    @native
    def _add_steps(self) -> None:
        for node in range(self._trace.size):
            if not self._is_needed[node]:
                continue
            if self._is_computed(node):
                self._add_computation(node)
            if self._is_required[node]:
                self._add_step(LaneCode.REQUIRE, node, 0, node, node, node)
            result = self._first_stores[node]
            while result != ABSENT:
                self._add_step(LaneCode.STORE, node, self._result_places[result], node, node, node)
                result = self._next_stores[result]
            self._release(node, node)

    @native
    def _add_computation(self, node: int) -> None:
        a = self._operand(node, 0)
        b = self._operand(node, 1)
        c = self._operand(node, 2)
        self._take(node)
        self._add_step(self._code(node), node, self._places[node], a, b, c)
        self._release(a, node)
        self._release(b, node)
        self._release(c, node)

    @native
    def _add_step(self, code: int, node: int, target: int, a: int, b: int, c: int) -> None:
        step = self._steps[STEP_FIELDS * self._count :]
        step[0] = code
        step[1] = self._trace.lanes_of(node)
        step[2] = self._trace.lanes_of(a)
        step[3] = target
        step[4] = self._places[a]
        step[5] = self._places[b]
        step[6] = self._places[c]
        self._count += 1

    # The memory

    @native
    def _length_number(self, lanes: int) -> int:
        number = 0
        while number < self._lengths and self._free_lanes[number] != lanes:
            number += 1
        self._free_lanes[number] = lanes
        self._lengths = max(self._lengths, number + 1)
        return number

    @native
    def _take(self, node: int) -> None:
        lanes = self._trace.lanes_of(node)
        number = self._length_number(lanes)
        free = self._first_free[number]
        if free == ABSENT:
            self._places[node] = self.memory_size
            self.memory_size += lanes
        else:
            self._places[node] = self._places[free]
            self._first_free[number] = self._next_free[free]

    @native
    def _release(self, node: int, user: int) -> None:
        """If this is its last user. Constants stay for the next run."""
        if self._last_users[node] == user and not self._is_constant(node):
            self._last_users[node] = ABSENT
            number = self._length_number(self._trace.lanes_of(node))
            self._next_free[node] = self._first_free[number]
            self._first_free[number] = node
