"""Straight programs whose every step acts on a whole vector, such as the centres of all bins.

A program knows nothing of derivatives: they are among its results.
"""

from dataclasses import dataclass
from math import exp, expm1, fabs, nan, sqrt
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.codes import BENDS_PER_OPERAND, Code, LaneCode
from templfit.engine.loops.elementary import exponentials, logarithms, logarithms_of_one_plus, polynomials, sines
from templfit.engine.loops.piecewise import piecewise_value
from templfit.engine.loops.poisson import poisson_bend, poisson_deviance, poisson_slope
from templfit.engine.loops.smooth import smooth_value
from templfit.engine.loops.vectors import (
    Owner,
    Rows,
    add_scaled,
    copy,
    copy_scaled,
    dot,
    fill,
    multiply,
    row_of,
    total_of,
)
from templfit.engine.native import Index, Vector, as_vector, native, without_gil

STEP_FIELDS = 7  # its code, the lanes of its result and first operand, and the places of its result and three operands
_SERIES_REACH = 1.0  # Beyond it, the recurrence for the moments of an exponential loses at most a digit.
_SERIES_TERMS = 20  # exact to 1e-18 within that reach


@dataclass
class Programs(Owner):
    """A program's memory starts with its inputs, and goes on with its constants."""

    memory_size: int  # of the largest
    input_counts: Index
    constant_starts: Index
    constants: Vector
    step_starts: Index
    steps: Index


@final
class Machine(Owner):
    """One thread's room to run programs."""

    memory: Vector
    _programs: Programs
    _loaded: int  # the program whose constants are in the memory
    _unused: Vector

    def __init__(self, programs: Programs) -> None:
        super().__init__()
        self._programs = programs
        self._loaded = -1
        self.memory = self.zeros(programs.memory_size)
        self._unused = self.zeros(3 * BENDS_PER_OPERAND)

    @native
    def run(self, program: int, results: Vector) -> bool:
        """On the inputs in the memory. Returns whether all that the program requires held."""
        if program != self._loaded:
            first = self._programs.constant_starts[program]
            count = self._programs.constant_starts[program + 1] - first
            copy(self.memory[self._programs.input_counts[program] :], self._programs.constants[first:], count)
            self._loaded = program
        for number in range(self._programs.step_starts[program], self._programs.step_starts[program + 1]):
            step = self._programs.steps[STEP_FIELDS * number :]
            a = self.memory[step[4] :]
            if step[0] == LaneCode.STORE:
                copy(results[step[3] :], a, step[1])
            elif step[0] == LaneCode.REQUIRE:
                if a[0] == 0:
                    return False
            else:
                b = self.memory[step[5] :]
                c = self.memory[step[6] :]
                compute_step(step[0], step[1], step[2], self.memory[step[3] :], a, b, c, self._unused)
        return True


def results_of(programs: Programs, inputs: Array, size: int) -> Array:
    """[rows, size] from the first program, for each row of inputs. A row is NaN if a requirement fails."""
    count: int = len(inputs)
    width: int = programs.input_counts[0]
    given = Rows(inputs, count, width)
    machine = Machine(programs)
    found = np.empty((count, size))
    results = as_vector(found)
    with without_gil:
        for row in range(count):
            copy(machine.memory, given.at(row), width)
            if not machine.run(0, row_of(results, row, size)):
                fill(row_of(results, row, size), nan, size)
    return found


@native
def compute_step(
    code: int, lanes: int, length: int, target: Vector, a: Vector, b: Vector, c: Vector, room: Vector
) -> None:
    """``length`` is that of ``a``. The common operations have loops of their own, which run in vector registers."""
    if code == Code.PRODUCT:
        multiply(target, a, b, lanes)
    elif code == LaneCode.SCALE:
        copy_scaled(target, b[0], a, lanes)
    elif code == LaneCode.ADD_PRODUCT:
        for k in range(lanes):
            target[k] = a[k] * b[k] + c[k]
    elif code == LaneCode.ADD_SCALED:
        factor = b[0]
        for k in range(lanes):
            target[k] = a[k] * factor + c[k]
    elif code == Code.SUM:
        for k in range(lanes):
            target[k] = a[k] + b[k]
    elif code == LaneCode.SHIFT:
        shift = b[0]
        for k in range(lanes):
            target[k] = a[k] + shift
    elif code == LaneCode.DOT:
        target[0] = dot(a, b, length)
    elif code == LaneCode.FILL:
        fill(target, a[0], lanes)
    elif code == LaneCode.FOLD:
        _fold(target, a, length // lanes, lanes)
    elif code == LaneCode.TAKE:
        _take(target, a, length, b, lanes)
    elif code == LaneCode.COUNT:
        target[0] = _count(a, length)
    elif code == LaneCode.POLYNOMIAL:
        polynomials(target, a, length, b, lanes)
    elif code == Code.CHOOSE:
        _choose_lanes(target, a, b, c, lanes)
    elif not (_compute_smooth(code, target, a, b, lanes) or _compute_piecewise(code, target, a, b, lanes)):
        for k in range(lanes):
            target[k] = _one_lane(code, a[k], b[k], room)


@native
def _compute_smooth(code: int, target: Vector, a: Vector, b: Vector, lanes: int) -> bool:
    """Returns whether it has a loop for this code."""
    if code == Code.DIVIDE:
        for k in range(lanes):
            target[k] = a[k] / b[k]
    elif code == Code.SQRT:
        for k in range(lanes):
            target[k] = sqrt(a[k])
    elif lanes == 1:
        return False
    elif code == Code.EXP:
        exponentials(target, a, lanes)
    elif code == Code.LOG:
        logarithms(target, a, lanes)
    elif code == Code.LOG1P:
        logarithms_of_one_plus(target, a, lanes)
    elif code in (Code.SIN, Code.COS):
        sines(target, a, lanes, code == Code.COS)
    else:
        return False
    return True


@native
def _compute_piecewise(code: int, target: Vector, a: Vector, b: Vector, lanes: int) -> bool:
    """Likewise. As in NumPy, the smaller or larger of a number and NaN is NaN."""
    if code == Code.LESS:
        for k in range(lanes):
            target[k] = 1.0 if a[k] < b[k] else 0.0
    elif code == Code.LESS_EQUAL:
        for k in range(lanes):
            target[k] = 1.0 if a[k] <= b[k] else 0.0
    elif code == Code.EQUAL:
        for k in range(lanes):
            target[k] = 1.0 if a[k] == b[k] else 0.0
    elif code == LaneCode.NOT:
        for k in range(lanes):
            target[k] = 1.0 if a[k] == 0 else 0.0
    elif code == Code.ABS:
        for k in range(lanes):
            target[k] = fabs(a[k])
    elif code == Code.MIN or code == Code.MAX:
        side = 1.0 if code == Code.MIN else -1.0
        for k in range(lanes):
            first = a[k]
            second = b[k]
            target[k] = first if (side * first < side * second) | (first != first) else second
    else:
        return False
    return True


@native
def _one_lane(code: int, a: float, b: float, room: Vector) -> float:
    if code < Code.ABS:
        return smooth_value(code, a, b)
    if code == LaneCode.MOMENT:
        return _exponential_moment(a, b)
    if code == LaneCode.EMPTY_BIN:
        return poisson_deviance(a, 0.0, b)
    if code == LaneCode.EMPTY_BIN_SLOPE:
        return poisson_slope(a, 0.0, b)
    if code == LaneCode.EMPTY_BIN_BEND:
        return poisson_bend(a, 0.0, b, True)
    return piecewise_value(code, a, b, 0.0, 0.0, room, room)


@native
def _count(values: Vector, size: int) -> int:
    count: int = 0
    for k in range(size):
        count += values[k] != 0
    return count


@native
def _choose_lanes(target: Vector, conditions: Vector, if_true: Vector, if_false: Vector, lanes: int) -> None:
    for k in range(lanes):
        first = if_true[k]
        second = if_false[k]
        target[k] = first if conditions[k] != 0 else second


@native
def _take(target: Vector, table: Vector, length: int, positions: Vector, lanes: int) -> None:
    """A position outside the table gives NaN."""
    for k in range(lanes):
        position = positions[k]
        target[k] = table[int(position)] if position >= 0 and position < length else nan


@native
def _fold(target: Vector, source: Vector, rows: int, lanes: int) -> None:
    """The sum of the rows of a matrix."""
    if lanes == 1:
        target[0] = total_of(source, rows)
        return
    fill(target, 0.0, lanes)
    for row in range(rows):
        add_scaled(target, 1.0, row_of(source, row, lanes), lanes)


@native
def _exponential_moment(x: float, order: float) -> float:
    """The integral of t^order exp(x t) from 0 to 1. These are (exp(x) - 1) / x and its derivatives."""
    if fabs(x) < _SERIES_REACH:
        total = 0.0
        term = 1.0
        for k in range(_SERIES_TERMS):
            total += term / (order + k + 1)
            term *= x / (k + 1)
        return total
    moment = expm1(x) / x
    reached = 0.0
    while reached < order:
        reached += 1
        moment = (exp(x) - reached * moment) / x
    return moment
