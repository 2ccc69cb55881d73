"""Straight programs whose every step acts on a whole vector, such as the centres of all bins.

A program knows nothing of derivatives: they are among its results.
"""

from dataclasses import dataclass
from math import exp, expm1, fabs, log, nan
from typing import final

from templfit.engine.loops.codes import BENDS_PER_OPERAND, Code, LaneCode
from templfit.engine.loops.piecewise import piecewise_value
from templfit.engine.loops.poisson import poisson_bend, poisson_deviance, poisson_slope
from templfit.engine.loops.smooth import smooth_value
from templfit.engine.loops.vectors import Owner, add_scaled, copy, copy_scaled, dot, fill, multiply, row_of, total_of
from templfit.engine.native import Index, Vector, native

STEP_FIELDS = 6  # its code, its number of lanes, and the places of its result and of three operands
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
    _unused: Vector

    def __init__(self, programs: Programs) -> None:
        super().__init__()
        self._programs = programs
        self.memory = self.zeros(programs.memory_size)
        self._unused = self.zeros(3 * BENDS_PER_OPERAND)

    @native
    def run(self, program: int, results: Vector) -> bool:
        """On the inputs in the memory. Returns whether all that the program requires held."""
        first = self._programs.constant_starts[program]
        count = self._programs.constant_starts[program + 1] - first
        copy(self.memory[self._programs.input_counts[program] :], self._programs.constants[first:], count)
        for number in range(self._programs.step_starts[program], self._programs.step_starts[program + 1]):
            step = self._programs.steps[STEP_FIELDS * number :]
            code = step[0]
            lanes = step[1]
            a = self.memory[step[3] :]
            if code == LaneCode.STORE:
                copy(results[step[2] :], a, lanes)
            elif code == LaneCode.REQUIRE:
                if a[0] == 0:
                    return False
            elif code == LaneCode.FOLD:
                _fold(self.memory[step[2] :], a, step[4], lanes)
            elif code == LaneCode.DOT:
                self.memory[step[2]] = dot(a, self.memory[step[4] :], step[5])
            elif code == LaneCode.TAKE:
                _take(self.memory[step[2] :], a, step[5], self.memory[step[4] :], lanes)
            else:
                self._compute(code, self.memory[step[2] :], a, self.memory[step[4] :], self.memory[step[5] :], lanes)
        return True

    @native
    def _compute(self, code: int, target: Vector, a: Vector, b: Vector, c: Vector, lanes: int) -> None:
        """The common operations have loops of their own, which run in vector registers."""
        if code == Code.PRODUCT:
            multiply(target, a, b, lanes)
        elif code == LaneCode.SCALE:
            copy_scaled(target, b[0], a, lanes)
        elif code == Code.SUM:
            for k in range(lanes):
                target[k] = a[k] + b[k]
        elif code == LaneCode.SHIFT:
            shift = b[0]
            for k in range(lanes):
                target[k] = a[k] + shift
        elif code == LaneCode.FILL:
            fill(target, a[0], lanes)
        elif code == Code.DIVIDE:
            for k in range(lanes):
                target[k] = a[k] / b[k]
        elif code == Code.CHOOSE:
            _choose_lanes(target, a, b, c, lanes)
        elif code == Code.LESS:
            for k in range(lanes):
                target[k] = 1.0 if a[k] < b[k] else 0.0
        elif code == Code.LESS_EQUAL:
            for k in range(lanes):
                target[k] = 1.0 if a[k] <= b[k] else 0.0
        elif code == Code.EXP:
            for k in range(lanes):
                target[k] = exp(a[k])
        elif code == Code.LOG:
            for k in range(lanes):
                target[k] = log(a[k])
        elif code == Code.EQUAL:
            for k in range(lanes):
                target[k] = 1.0 if a[k] == b[k] else 0.0
        elif code == Code.ABS:
            for k in range(lanes):
                target[k] = fabs(a[k])
        else:
            for k in range(lanes):
                target[k] = self._one_lane(code, a[k], b[k])

    @native
    def _one_lane(self, code: int, a: float, b: float) -> float:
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
        return piecewise_value(code, a, b, 0.0, 0.0, self._unused, self._unused)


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
