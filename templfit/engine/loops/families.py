"""Formulas that are computed together and are no part of the tape, such as the shares of a pdf in many bins.

A *variant* of a family serves one choice of its discrete parameters. Its *inputs* are nodes of the tape, and it has two
programs: for the values; and for their slopes in the inputs that vary, followed by the second derivatives. Python
stands in where a family has no variant, or a program finds that it does not hold.
"""

from dataclasses import dataclass
from math import isnan, nan
from typing import TYPE_CHECKING, final

from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.gradients import Gradients, times
from templfit.engine.loops.lanes import Machine, Programs
from templfit.engine.loops.vectors import Owner, copy, dot, fill, row_of
from templfit.engine.native import Index, Vector, as_array, calls_python, native

if TYPE_CHECKING:
    from templfit.engine.tables import FamilyRoom

_IN_PYTHON = -1


@dataclass
class FamilyTable(Owner):
    programs: Programs  # two for each variant
    families: int
    formula_count: int  # of the whole tape
    dependency_count: int

    # By family
    first_slots: Index  # among the formulas
    sizes: Index
    first_slopes: Index  # among the formulas' dependencies
    placeholders: Index  # the node that has its dependencies
    variant_starts: Index
    result_starts: Index  # of its values, and then its derivatives
    seen_starts: Index  # of its latest inputs

    # By variant
    condition_starts: Index
    input_starts: Index
    varying: Index  # how many of its inputs, which come first

    condition_nodes: Index
    condition_values: Vector  # that these nodes must have
    inputs: Index


@final
class Families(Owner):
    """A family is not computed again while only other parameters move."""

    _table: FamilyTable
    _rooms: "list[FamilyRoom]"
    _guard: Guard
    _gradients: Gradients
    _machine: Machine
    _variants: Index  # by family: the one whose results are kept
    _has_derivatives: Index
    _results: Vector
    _seen: Vector
    _ranks: Index  # by argument: its place among the dependencies of the family at hand

    def __init__(self, table: FamilyTable, rooms: "list[FamilyRoom]", gradients: Gradients, guard: Guard) -> None:
        super().__init__()
        self._table = table
        self._rooms = rooms
        self._guard = guard
        self._gradients = gradients
        self._machine = Machine(table.programs)
        self._variants = self.keep_index([_IN_PYTHON] * table.families)
        self._has_derivatives = self.zero_index(table.families)
        self._results = self.zeros(table.result_starts[table.families])
        self._seen = self.zeros(table.seen_starts[table.families])
        self._ranks = self.zero_index(gradients.argument_count)

    @native
    def evaluate(self, nodes: Vector, values: Vector) -> None:
        """From the values of the tape's nodes."""
        for family in range(self._table.families):
            if self._update(family, nodes):
                results = self._results[self._table.result_starts[family] :]
                copy(values[self._table.first_slots[family] :], results, self._table.sizes[family])
            elif not self._evaluate_in_python(family, nodes, values):
                fill(values, nan, self._table.formula_count)
                return

    @native
    def _update(self, family: int, nodes: Vector) -> bool:
        """Returns whether a program has given the values."""
        variant = self._variant_at(family, nodes)
        is_same = variant == self._variants[family]
        self._variants[family] = variant
        if variant == _IN_PYTHON:
            return False
        seen = self._seen[self._table.seen_starts[family] :]
        first = self._table.input_starts[variant]
        for k in range(self._table.input_starts[variant + 1] - first):
            value = nodes[self._table.inputs[first + k]]
            is_same = is_same and seen[k] == value
            seen[k] = value
        if is_same:
            return True
        self._has_derivatives[family] = False
        if not self._run(family, 2 * variant, self._results[self._table.result_starts[family] :]):
            self._variants[family] = _IN_PYTHON
        return self._variants[family] != _IN_PYTHON

    @native
    def _variant_at(self, family: int, nodes: Vector) -> int:
        for variant in range(self._table.variant_starts[family], self._table.variant_starts[family + 1]):
            k = self._table.condition_starts[variant]
            end = self._table.condition_starts[variant + 1]
            while k < end and nodes[self._table.condition_nodes[k]] == self._table.condition_values[k]:
                k += 1
            if k == end:
                return variant
        return _IN_PYTHON

    @native
    def _run(self, family: int, program: int, results: Vector) -> bool:
        seen = self._seen[self._table.seen_starts[family] :]
        copy(self._machine.memory, seen, self._table.programs.input_counts[program])
        return self._machine.run(program, results)

    @native
    def _derivatives(self, family: int) -> Vector:
        """[slopes and second derivatives, size]"""
        derivatives = self._results[self._table.result_starts[family] + self._table.sizes[family] :]
        if not self._has_derivatives[family]:
            self._run(family, 2 * self._variants[family] + 1, derivatives)
            self._has_derivatives[family] = True
        return derivatives

    @native
    def differentiate(self, slopes: Vector) -> None:
        """Adds to the slopes of the formulas in their dependencies."""
        for family in range(self._table.families):
            if self._variants[family] == _IN_PYTHON:
                self._differentiate_in_python(family, slopes)
            else:
                self._add_slopes(family, slopes[self._table.first_slopes[family] :])

    @native
    def _add_slopes(self, family: int, slopes: Vector) -> None:
        """They are [size, dependencies]."""
        starts = self._gradients.starts
        first = starts[self._table.placeholders[family]]
        width = starts[self._table.placeholders[family] + 1] - first
        for rank in range(width):
            self._ranks[self._gradients.arguments[first + rank]] = rank
        variant = self._variants[family]
        size = self._table.sizes[family]
        for k in range(self._table.varying[variant]):
            by_input = row_of(self._derivatives(family), k, size)
            node = self._table.inputs[self._table.input_starts[variant] + k]
            for slope in range(starts[node], starts[node + 1]):
                column = slopes[self._ranks[self._gradients.arguments[slope]] :]
                factor = self._gradients.slopes[slope]
                for lane in range(size):
                    column[lane * width] += times(factor, by_input[lane])

    @native
    def bend(self, weights: Vector, node_weights: Vector, bending: Vector) -> None:
        """Passes the formulas' weights on to the inputs. The Hessian is ``bending`` plus its transpose."""
        for family in range(self._table.families):
            if self._variants[family] == _IN_PYTHON:
                self._bend_in_python(family, weights, bending)
            else:
                self._bend(family, weights[self._table.first_slots[family] :], node_weights, bending)

    @native
    def _bend(self, family: int, weights: Vector, node_weights: Vector, bending: Vector) -> None:
        variant = self._variants[family]
        size = self._table.sizes[family]
        inputs = self._table.inputs[self._table.input_starts[variant] :]
        derivatives = self._derivatives(family)
        row = self._table.varying[variant]
        for j in range(self._table.varying[variant]):
            node_weights[inputs[j]] += dot(weights, row_of(derivatives, j, size), size)
            for i in range(j + 1):
                bend = dot(weights, row_of(derivatives, row, size), size)
                self._gradients.add_outer(bend / 2 if i == j else bend, inputs[i], 1.0, inputs[j], bending)
                row += 1

    @calls_python
    def _evaluate_in_python(self, family: int, nodes: Vector, values: Vector) -> bool:
        arguments = as_array(nodes, self._gradients.argument_count)
        given = (arguments, as_array(values, self._table.formula_count))
        return not isnan(self._guard.call(self._rooms[family].evaluate, given))

    @calls_python
    def _differentiate_in_python(self, family: int, slopes: Vector) -> None:
        self._guard.call(self._rooms[family].differentiate, (as_array(slopes, self._table.dependency_count),))

    @calls_python
    def _bend_in_python(self, family: int, weights: Vector, bending: Vector) -> None:
        size = self._gradients.argument_count
        given = (as_array(weights, self._table.formula_count), as_array(bending, size * size))
        self._guard.call(self._rooms[family].bend, given)
