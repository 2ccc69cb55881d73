"""The term of one unbinned channel, from programs that were traced from its pdf.

The *inputs* are formulas of the parameters. One program runs once, and hands on what all events share, such as norms.
A second runs for each *chunk* of events, and its results are added to those of the first.
"""

from dataclasses import dataclass
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.formulas import FormulaPoint
from templfit.engine.loops.gradients import times
from templfit.engine.loops.lanes import Machine, Programs
from templfit.engine.loops.vectors import Owner, Rows, add_scaled, copy, fill, row_of, total_of
from templfit.engine.native import Index, Vector, as_vector, native, without_gil

_ONCE = 0
_EACH_CHUNK = 1
_EXTRAS = 2  # the softness and the number of events


@dataclass
class Routine(Owner):
    """Its results are a value; or slopes in the inputs that vary, and the lower triangle of a matrix over these."""

    programs: Programs  # The first takes the inputs, the softness and the number of events.
    result_count: int
    handed: int  # numbers, which the first program stores after its results, and the second takes before a chunk


@dataclass
class EventInputs(Owner):
    """A *place* is that of a parameter among the channel's, or negative if the parameter is fixed."""

    count: int
    varying: int  # They come first.
    parameters: int  # of the model
    places: int
    dependency_starts: Index  # by input
    dependency_places: Index
    argument_count: int
    argument_places: Index


@final
class EventSum(Owner):
    """One thread's room to run a routine. It does not run again while only other parameters move."""

    _routine: Routine
    _inputs: EventInputs
    _formulas: FormulaPoint
    _machine: Machine
    _chunk_size: int
    _given: Vector  # to the first program
    _seen: Vector  # the same, at the latest run
    _seen_chunks: object
    _chunks: Rows
    _has_held: bool
    _totals: Vector
    _of_chunk: Vector
    _slopes: Vector  # of the inputs, by dependency
    _weights: Vector  # by input
    _bending: Vector

    def __init__(self, routine: Routine, inputs: EventInputs, formulas: FormulaPoint) -> None:
        super().__init__()
        self._routine = routine
        self._inputs = inputs
        self._formulas = formulas
        self._machine = Machine(routine.programs)
        self._chunk_size = routine.programs.input_counts[_EACH_CHUNK] - routine.handed
        self._given = self.zeros(inputs.count + _EXTRAS)
        self._seen = self.zeros(inputs.count + _EXTRAS)
        self._totals = self.zeros(routine.result_count + routine.handed)
        self._of_chunk = self.zeros(routine.result_count)
        self._slopes = self.zeros(inputs.dependency_starts[inputs.count])
        self._weights = self.zeros(inputs.count)
        self._bending = self.zeros(inputs.argument_count * inputs.argument_count)

    def run(self, x: Array, softness: float, events: float, chunks: Array, is_first: bool) -> bool:
        """Returns whether all that the programs require held. ``chunks`` has a row for each.

        If the events come in several parts, only the first has what the first program adds.
        """
        has_same_events: bool = chunks is self._seen_chunks
        if not has_same_events:
            self._chunks = Rows(chunks, len(chunks), self._chunk_size)
            self._seen_chunks = chunks
        if len(x) != self._inputs.parameters:
            raise ValueError(f"{self._inputs.parameters} parameters are needed, not {len(x)}")
        count: int = len(chunks)
        values = np.ascontiguousarray(x, float)
        point = as_vector(values)
        with without_gil:
            self._formulas.evaluate(point, softness, self._given)
            self._given[self._inputs.count] = softness
            self._given[self._inputs.count + 1] = events
            if not (has_same_events and self._is_as_seen()):
                copy(self._seen, self._given, self._inputs.count + _EXTRAS)
                copy(self._machine.memory, self._given, self._inputs.count + _EXTRAS)
                self._has_held = self._machine.run(_ONCE, self._totals) and self._add_chunks(
                    self._chunks, count, is_first
                )
        return self._has_held

    @native
    def _is_as_seen(self) -> bool:
        size = self._inputs.count + _EXTRAS
        k = 0
        while k < size and self._given[k] == self._seen[k]:
            k += 1
        return k == size

    @native
    def _add_chunks(self, chunks: Rows, count: int, is_first: bool) -> bool:
        results = self._routine.result_count
        if not is_first:
            fill(self._totals, 0.0, results)
        handed = self._routine.handed
        for chunk in range(count):
            copy(self._machine.memory, self._totals[results:], handed)
            copy(self._machine.memory[handed:], chunks.at(chunk), self._chunk_size)
            if not self._machine.run(_EACH_CHUNK, self._of_chunk):
                return False
            add_scaled(self._totals, 1.0, self._of_chunk, results)
        return True

    def value(self) -> float:
        """After the run of a routine for the value."""
        return total_of(self._totals, self._routine.result_count)

    def derivatives(self, is_exact: bool) -> tuple[Array, Array]:
        """After the run of one for derivatives: the gradient and the matrix, by place."""
        if 2 * self._routine.result_count != self._inputs.varying * (self._inputs.varying + 3):
            raise ValueError("the routine has no derivatives")
        size = self._inputs.places
        found = np.zeros(size), np.zeros((size, size))
        gradient = as_vector(found[0])
        matrix = as_vector(found[1])
        self._formulas.differentiate(self._slopes)
        self._add_slopes(gradient)
        self._add_triangle(matrix)
        if is_exact:
            self._add_bending(matrix)
        return found

    @native
    def _add_slopes(self, gradient: Vector) -> None:
        for k in range(self._inputs.varying):
            for dependency in range(self._inputs.dependency_starts[k], self._inputs.dependency_starts[k + 1]):
                place = self._inputs.dependency_places[dependency]
                if place >= 0:
                    gradient[place] += times(self._totals[k], self._slopes[dependency])

    @native
    def _add_triangle(self, matrix: Vector) -> None:
        result = self._inputs.varying
        for j in range(self._inputs.varying):
            for i in range(j + 1):
                bend = self._totals[result]
                self._add_outer(bend / 2 if i == j else bend, i, j, matrix)
                result += 1

    @native
    def _add_outer(self, factor: float, left: int, right: int, matrix: Vector) -> None:
        """The outer product of the slopes of two inputs, and its transpose."""
        starts = self._inputs.dependency_starts
        for i in range(starts[left], starts[left + 1]):
            row = self._inputs.dependency_places[i]
            scaled = times(factor, self._slopes[i])
            for j in range(starts[right], starts[right + 1]):
                column = self._inputs.dependency_places[j]
                if row >= 0 and column >= 0:
                    product = times(scaled, self._slopes[j])
                    matrix[row * self._inputs.places + column] += product
                    matrix[column * self._inputs.places + row] += product

    @native
    def _add_bending(self, matrix: Vector) -> None:
        """What the second derivatives of the inputs add."""
        fill(self._weights, 0.0, self._inputs.count)
        copy(self._weights, self._totals, self._inputs.varying)
        self._formulas.bend(self._weights, self._bending)
        arguments = self._inputs.argument_count
        for i in range(arguments):
            row = self._inputs.argument_places[i]
            bends = row_of(self._bending, i, arguments)
            for j in range(arguments):
                column = self._inputs.argument_places[j]
                if row >= 0 and column >= 0:
                    matrix[row * self._inputs.places + column] += bends[j]
