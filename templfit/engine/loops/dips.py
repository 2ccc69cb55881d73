"""Which of the places that the screen suspects are worth a refit, by one cheap step from each."""

from math import inf
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.fits import step_cheaply
from templfit.engine.loops.objective import NO_MATRIX, Objective
from templfit.engine.loops.step import Step
from templfit.engine.loops.vectors import Owner, Rows, clip, copy, row_of
from templfit.engine.native import Index, Vector, as_index, as_vector, native, without_gil


@final
class Dips(Owner):
    """A place moves one parameter of one minimum to a value. They are sorted by all three."""

    _step: Step
    _minima: Rows
    _lows: Rows
    _highs: Rows
    _least_moves: Rows
    _count: int
    _low: Vector
    _high: Vector

    _rows: Index
    _parameters: Index
    _values: Vector
    _starts: Vector
    _rises: Vector

    def __init__(self, objective: Objective, x: Array, low: Array, high: Array, least_moves: Array) -> None:
        """A parameter that the bounds let move by less than its entry of ``least_moves`` stays at the minimum."""
        super().__init__()
        self._count = len(x)
        objective.check_rows(self._count)
        self._step = Step(objective)
        self._minima = Rows(x, self._count, objective.size)
        self._lows = Rows(low, self._count, objective.size)
        self._highs = Rows(high, self._count, objective.size)
        self._least_moves = Rows(least_moves[None], 1, objective.size)
        self._low = self.zeros(objective.size)
        self._high = self.zeros(objective.size)

    def promising(
        self, rows: Array, parameters: Array, values: Array, softness: float, reach: float
    ) -> tuple[Array, Array]:
        """The rows and starts of the places that are estimated to be within reach, and lower than their neighbours."""
        places: int = len(rows)
        if len(parameters) != places or len(values) != places:
            raise ValueError("each place needs a row, a parameter and a value")
        starts = np.empty((places, self._step.size))
        numbers = np.empty(places, np.intp)
        self._rows = self.keep_index(rows)
        self._parameters = self.keep_index(parameters)
        self._values = self.keep(values)
        self._starts = as_vector(starts)
        self._rises = self.zeros(places)
        chosen = as_index(numbers)
        for k in range(places):
            if not (0 <= self._rows[k] < self._count and 0 <= self._parameters[k] < self._step.size):
                raise IndexError("a place lies outside the batch")
        count: int = 0
        with without_gil:
            self._estimate_all(places, softness)
            for k in range(places):
                if self._rises[k] < reach and self._is_dip(k, places):
                    chosen[count] = k
                    count += 1
        self._step.objective.guard.raise_kept()
        return rows[numbers[:count]], starts[numbers[:count]]

    @native
    def _estimate_all(self, places: int, softness: float) -> None:
        row: int = -1
        misfit = inf
        for k in range(places):
            self._rises[k] = inf
            if not self._is_real_move(k):
                continue
            if self._rows[k] != row:
                row = self._rows[k]
                self._step.objective.choose(row)
                self._step.objective.evaluate(self._minima.at(row), softness)
                self._step.objective.differentiate(NO_MATRIX)
                misfit = self._step.objective.misfit()
            self._rises[k] = self._estimate(k) - misfit

    @native
    def _value(self, k: int) -> float:
        row = self._rows[k]
        return clip(self._values[k], self._lows.at(row)[self._parameters[k]], self._highs.at(row)[self._parameters[k]])

    @native
    def _move(self, k: int) -> float:
        return self._value(k) - self._minima.at(self._rows[k])[self._parameters[k]]

    @native
    def _is_real_move(self, k: int) -> bool:
        return abs(self._move(k)) > self._least_moves.at(0)[self._parameters[k]]

    @native
    def _estimate(self, k: int) -> float:
        size = self._step.size
        start = row_of(self._starts, k, size)
        copy(start, self._minima.at(self._rows[k]), size)
        copy(self._low, self._lows.at(self._rows[k]), size)
        copy(self._high, self._highs.at(self._rows[k]), size)
        self._low[self._parameters[k]] = self._value(k)
        self._high[self._parameters[k]] = self._value(k)
        self._step.confine(self._low, self._high)
        return step_cheaply(self._step, start, 0.0)

    @native
    def _are_neighbours(self, k: int, other: int) -> bool:
        """Those are places of one parameter on one side of the minimum."""
        is_same_line = self._rows[k] == self._rows[other] and self._parameters[k] == self._parameters[other]
        return is_same_line and self._move(k) * self._move(other) > 0

    @native
    def _is_dip(self, k: int, places: int) -> bool:
        if k > 0 and self._are_neighbours(k, k - 1) and self._rises[k] > self._rises[k - 1]:
            return False
        return not (k + 1 < places and self._are_neighbours(k, k + 1) and self._rises[k] >= self._rises[k + 1])
