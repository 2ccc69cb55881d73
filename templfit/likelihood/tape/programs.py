"""From a trace to the programs that the engine runs."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import STEP_FIELDS, Programs
from templfit.engine.loops.codes import LaneCode
from templfit.likelihood.tape.tracing import Trace

_OPERANDS = 3  # the most that a step has


class Program(NamedTuple):
    input_count: int
    constants: Array
    steps: Array  # [steps, fields]
    memory_size: int


def nodes_behind(trace: Trace, results: Iterable[int], given: Container[int] = ()) -> list[int]:
    """These nodes and all that they need, rising. The ``given`` ones need nothing."""
    needed = set(results)
    for node in range(max(needed, default=-1), -1, -1):
        if node in needed and node not in given:
            needed.update(trace.operations[node].operands)
    return sorted(needed)


def program_of(trace: Trace, inputs: Sequence[int], results: Mapping[int, int], required: Sequence[int]) -> Program:
    """``results`` has the node to store at each place. The memory of a node is used again once it is not needed."""
    given = set(inputs)
    nodes = nodes_behind(trace, [*results.values(), *required], given)
    constants = [node for node in nodes if node in trace.constants]
    memory = _Memory(trace, [*inputs, *constants])
    last_users = {operand: node for node in nodes if node not in given for operand in trace.operations[node].operands}
    stores = defaultdict(list)
    for place, node in results.items():
        stores[node].append(place)
    must_hold = set(required)
    steps = []
    for node in nodes:
        code, operands, lanes = trace.operations[node]
        if node in given:
            operands = ()
        if operands:
            places = [memory.places[operand] for operand in operands]
            if code == LaneCode.FOLD:
                places.append(trace.operations[operands[0]].lanes // lanes)
            elif code in (LaneCode.DOT, LaneCode.TAKE):
                places.append(trace.operations[operands[0]].lanes)
            steps.append([code, lanes, memory.take(node), *(places * _OPERANDS)[:_OPERANDS]])
        if node in must_hold:
            steps.append([LaneCode.REQUIRE, 1, 0, memory.places[node], 0, 0])
        for place in stores.get(node, ()):
            steps.append([LaneCode.STORE, lanes, place, memory.places[node], 0, 0])
        for done in {node, *operands}:
            if last_users.get(done, node) == node:
                memory.release(done)
    numbers = joined([np.ravel(trace.constants[node]) for node in constants], float)
    input_count = sum(trace.operations[node].lanes for node in inputs)
    return Program(input_count, numbers, np.array(steps, np.intp).reshape(-1, STEP_FIELDS), memory.size)


class _Memory:
    def __init__(self, trace: Trace, given: Sequence[int]) -> None:
        self._operations = trace.operations
        self._free: dict[int, list[int]] = defaultdict(list)  # places, by their number of lanes
        self.places: dict[int, int] = {}
        self.size = 0
        for node in given:
            self.take(node)

    def take(self, node: int) -> int:
        lanes = self._operations[node].lanes
        if self._free[lanes]:
            self.places[node] = self._free[lanes].pop()
        else:
            self.places[node] = self.size
            self.size += lanes
        return self.places[node]

    def release(self, node: int) -> None:
        self._free[self._operations[node].lanes].append(self.places[node])


def table_of(programs: Sequence[Program]) -> Programs:
    return Programs(
        memory_size=max((program.memory_size for program in programs), default=0),
        input_counts=np.array([program.input_count for program in programs], int),
        constant_starts=starts_of([len(program.constants) for program in programs]),
        constants=joined([program.constants for program in programs], float),
        step_starts=starts_of([len(program.steps) for program in programs]),
        steps=joined([program.steps.ravel() for program in programs], int),
    )
