"""The formulas of a model at one point.

Values and slopes go forwards along the tape. Weights go backwards, and collect the second derivatives.
"""

from math import isnan, nan
from typing import TYPE_CHECKING, final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.codes import BEND_AB, BENDS_PER_OPERAND, Code
from templfit.engine.loops.families import Families, FamilyTable
from templfit.engine.loops.gradients import Gradients, times
from templfit.engine.loops.piecewise import piecewise_value
from templfit.engine.loops.smooth import differentiate_binary, differentiate_unary, is_logarithm, smooth_value
from templfit.engine.loops.vectors import Owner, fill, row_of
from templfit.engine.native import Index, Vector, as_array, as_vector, calls_python, native, without_gil

if TYPE_CHECKING:
    from templfit.engine.tables import FamilyRoom, Tape


@final
class FormulaPoint(Owner):
    """One thread's room to evaluate a ``Tape``, whose names it shares."""

    _tape: "Tape"
    _gradients: Gradients
    _families: Families
    _has_families: bool
    _guard: Guard
    _argument_count: int
    _run_count: int
    _node_count: int
    _edge_count: int
    _formula_count: int
    _dependency_count: int

    _arguments: Index
    _run_starts: Index
    _run_codes: Index
    _edge_starts: Index
    _operands: Index
    _results: Index
    _result_slopes: Index

    _values: Vector  # by node
    _weights: Vector  # by node: the derivative of the weighted sum of formulas in it
    _partials: Vector  # by edge: the derivative of the node in the operand
    _bends: Vector  # the second derivatives of each node in its operands
    _gathered: Vector  # by argument: the slopes of the node at hand, and otherwise 0
    _has_slopes: bool

    def __init__(self, tape: "Tape", guard: Guard) -> None:
        super().__init__()
        self._tape = tape
        self._gradients = Gradients(tape)
        self._guard = guard
        self._argument_count = len(tape.arguments)
        self._run_count = len(tape.run_codes)
        self._node_count = len(tape.constants)
        self._edge_count = len(tape.operands)
        self._formula_count = len(tape.results)
        self._dependency_count = len(tape.result_slopes)

        self._arguments = self.keep_index(tape.arguments)
        self._run_starts = self.keep_index(tape.run_starts)
        self._run_codes = self.keep_index(tape.run_codes)
        self._edge_starts = self.keep_index(tape.edge_starts)
        self._operands = self.keep_index(tape.operands)
        self._results = self.keep_index(tape.results)
        self._result_slopes = self.keep_index(tape.result_slopes)

        self._values = self.keep(tape.constants.copy())
        self._weights = self.zeros(self._node_count)
        self._partials = self.keep(tape.coefficients.copy())
        self._bends = self.zeros(BENDS_PER_OPERAND * self._edge_count)
        self._gathered = self.zeros(self._argument_count)

    def use_families(self, table: FamilyTable, rooms: "list[FamilyRoom]") -> None:
        self._families = Families(table, rooms, self._gradients, self._guard)
        self._has_families = True

    @native
    def evaluate(self, x: Vector, softness: float, values: Vector) -> None:
        """Sets one of the ``values`` for each formula."""
        self._set_values(x, softness)
        for k in range(self._formula_count):
            values[k] = self._values[self._results[k]]
        if self._has_families:
            self._families.evaluate(self._values, values)

    @native
    def differentiate(self, slopes: Vector) -> None:
        """At the point evaluated last. Sets one of the ``slopes`` for each of the formulas' dependencies."""
        if not self._has_slopes:
            for run in range(self._run_count):
                self._set_partials(run)
            self._set_slopes()
            self._has_slopes = True
        for k in range(self._dependency_count):
            slopes[k] = self._gradients.slopes[self._result_slopes[k]]
        if self._has_families:
            self._families.differentiate(slopes)

    @native
    def bend(self, weights: Vector, bending: Vector) -> None:
        """After ``differentiate``. Sets ``bending`` [arguments, arguments] to the weighted sum of their Hessians."""
        size = self._argument_count
        fill(self._weights, 0.0, self._node_count)
        for k in range(self._formula_count):
            self._weights[self._results[k]] += weights[k]
        # Until the end, the Hessian is ``bending`` plus its transpose.
        fill(bending, 0.0, size * size)
        if self._has_families:
            self._families.bend(weights, self._weights, bending)
        for run in range(self._run_count - 1, -1, -1):
            self._pass_weights(run)
            if self._run_codes[run] != Code.SUM:
                self._add_bends(run, bending)
        for i in range(size):
            for j in range(i + 1):
                total = bending[i * size + j] + bending[j * size + i]
                bending[i * size + j] = total
                bending[j * size + i] = total

    def values_at(self, points: Array, softness: float) -> Array:
        """[points, formulas]"""
        points = self._checked(points)
        count: int = len(points)
        width: int = points.shape[1]
        result = np.empty((count, self._formula_count))
        x = as_vector(points)
        values = as_vector(result)
        with without_gil:
            for k in range(count):
                self.evaluate(row_of(x, k, width), softness, row_of(values, k, self._formula_count))
        self._guard.raise_kept()
        return result

    def derivatives_at(self, points: Array, weights: Array, softness: float) -> tuple[Array, Array]:
        """The slopes [points, dependencies], and the Hessians [points, arguments, arguments] summed with weights."""
        points = self._checked(points)
        count: int = len(points)
        width: int = points.shape[1]
        size = self._argument_count
        weights = np.array(np.broadcast_to(weights, (count, self._formula_count)), np.float64, order="C")
        jacobians = np.empty((count, self._dependency_count))
        hessians = np.empty((count, size, size))
        unused = np.empty(self._formula_count)
        x = as_vector(points)
        all_weights = as_vector(weights)
        values = as_vector(unused)
        slopes = as_vector(jacobians)
        bending = as_vector(hessians)
        with without_gil:
            for k in range(count):
                self.evaluate(row_of(x, k, width), softness, values)
                self.differentiate(row_of(slopes, k, self._dependency_count))
                self.bend(row_of(all_weights, k, self._formula_count), row_of(bending, k, size * size))
        self._guard.raise_kept()
        return jacobians, hessians

    def _checked(self, points: Array) -> Array:
        if points.ndim != 2 or points.shape[1] <= self._tape.arguments.max(initial=-1):
            raise ValueError(f"points of shape {points.shape} do not hold the formulas' arguments")
        return np.array(points, np.float64, order="C")

    @native
    def _set_values(self, x: Vector, softness: float) -> None:
        self._has_slopes = False
        for k in range(self._argument_count):
            self._values[k] = x[self._arguments[k]]
        for run in range(self._run_count):
            code = self._run_codes[run]
            first = self._run_starts[run]
            end = self._run_starts[run + 1]
            if code == Code.SUM:
                self._set_sums(first, end)
            elif code == Code.PRODUCT:
                self._set_products(first, end)
            elif code == Code.SPECIAL:
                self._evaluate_special(run)
            elif code < Code.ABS:
                for node in range(first, end):
                    self._values[node] = smooth_value(code, self._operand(node, 0), self._operand(node, 1))
            else:
                self._set_piecewise(code, first, end, softness)

    @native
    def _operand(self, node: int, place: int) -> float:
        """Its value, or 0 if the node has fewer."""
        edge = self._edge_starts[node] + place
        return self._values[self._operands[edge]] if edge < self._edge_starts[node + 1] else 0.0

    @native
    def _set_sums(self, first: int, end: int) -> None:
        for node in range(first, end):
            total = 0.0
            for edge in range(self._edge_starts[node], self._edge_starts[node + 1]):
                total += self._partials[edge] * self._values[self._operands[edge]]
            self._values[node] = total

    @native
    def _set_products(self, first: int, end: int) -> None:
        edge = self._edge_starts[first]
        for node in range(first, end):
            self._values[node] = self._values[self._operands[edge]] * self._values[self._operands[edge + 1]]
            edge += 2

    @native
    def _set_piecewise(self, code: int, first: int, end: int, softness: float) -> None:
        edges = self._edge_starts[end] - self._edge_starts[first]
        fill(self._partials_of(first), 0.0, edges)
        fill(self._bends_of(first), 0.0, BENDS_PER_OPERAND * edges)
        for node in range(first, end):
            a = self._operand(node, 0)
            b = self._operand(node, 1)
            c = self._operand(node, 2)
            self._values[node] = piecewise_value(code, a, b, c, softness, self._partials_of(node), self._bends_of(node))

    @native
    def _partials_of(self, node: int) -> Vector:
        return self._partials[self._edge_starts[node] :]

    @native
    def _bends_of(self, node: int) -> Vector:
        return self._bends[BENDS_PER_OPERAND * self._edge_starts[node] :]

    @native
    def _set_partials(self, run: int) -> None:
        """Those of sums never change, and those of piecewise functions came with their values."""
        code = self._run_codes[run]
        if code == Code.SUM or code >= Code.ABS:
            return
        if code == Code.SPECIAL:
            self._differentiate_special(run)
            return
        for node in range(self._run_starts[run], self._run_starts[run + 1]):
            a = self._operand(node, 0)
            b = self._operand(node, 1)
            partials = self._partials_of(node)
            bends = self._bends_of(node)
            if code == Code.PRODUCT:
                partials[0] = b
                partials[1] = a
                bends[BEND_AB] = 1.0
            elif code < Code.SQRT:
                differentiate_binary(code, a, b, self._values[node], partials, bends)
            else:
                differentiate_unary(code, a, self._values[node], partials, bends)

    @native
    def _set_slopes(self) -> None:
        starts = self._gradients.starts
        arguments = self._gradients.arguments
        slopes = self._gradients.slopes
        for node in range(self._run_starts[0], self._node_count):
            for edge in range(self._edge_starts[node], self._edge_starts[node + 1]):
                operand = self._operands[edge]
                partial = self._partials[edge]
                for k in range(starts[operand], starts[operand + 1]):
                    self._gathered[arguments[k]] += times(partial, slopes[k])
            for k in range(starts[node], starts[node + 1]):
                argument = arguments[k]
                slopes[k] = self._gathered[argument]
                self._gathered[argument] = 0.0

    @native
    def _pass_weights(self, run: int) -> None:
        for node in range(self._run_starts[run], self._run_starts[run + 1]):
            weight = self._weights[node]
            for edge in range(self._edge_starts[node], self._edge_starts[node + 1]):
                self._weights[self._operands[edge]] += times(weight, self._partials[edge])

    @native
    def _add_bends(self, run: int, bending: Vector) -> None:
        is_relative = is_logarithm(self._run_codes[run])
        for node in range(self._run_starts[run], self._run_starts[run + 1]):
            first = self._edge_starts[node]
            scale = 1 / self._operand(node, 0) if is_relative else 1.0
            place = BENDS_PER_OPERAND * first
            for left in range(first, self._edge_starts[node + 1]):
                for right in range(first, left + 1):
                    bend = times(self._weights[node], self._bends[place])
                    place += 1
                    if bend != 0:
                        share = bend / 2 if left == right else bend
                        self._gradients.add_outer(share, self._operands[left], scale, self._operands[right], bending)

    @calls_python
    def _evaluate_special(self, run: int) -> None:
        values = as_array(self._values, self._node_count)
        if isnan(self._guard.call(self._tape.specials[run].evaluate, (values,))):
            for node in range(self._run_starts[run], self._run_starts[run + 1]):
                self._values[node] = nan

    @calls_python
    def _differentiate_special(self, run: int) -> None:
        values = as_array(self._values, self._node_count)
        partials = as_array(self._partials, self._edge_count)
        bends = as_array(self._bends, BENDS_PER_OPERAND * self._edge_count)
        self._guard.call(self._tape.specials[run].differentiate, (values, partials, bends))


def constant_node(code: int, a: float, b: float = 0.0, c: float = 0.0) -> float:
    """The value of a smooth or piecewise function."""
    if code < Code.ABS:
        return smooth_value(code, a, b)
    unused = np.empty(3 * BENDS_PER_OPERAND)
    return piecewise_value(code, a, b, c, 0.0, as_vector(unused), as_vector(unused))
