"""Springs that draw formulas of the parameters towards anchors. ``likelihood/tether.py`` says what they are for."""

from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.formulas import FormulaPoint
from templfit.engine.loops.objective import HESSIAN, Objective, allowed_or_infinite
from templfit.engine.loops.vectors import Owner, Rows, add_scaled, copy, dot, fill, row_of
from templfit.engine.loops.woodbury import Woodbury
from templfit.engine.native import Index, Vector, as_vector, native


@final
class Springs(Owner):
    """Their energy, and its derivatives in the formulas' arguments. Each method builds on the one before it."""

    width: int
    arguments: Index
    energy: float
    gradient: Vector
    matrix: Vector

    _formulas: FormulaPoint
    _count: int
    _starts: Index
    _columns: Index
    _anchors: Rows
    _stiffnesses: Rows
    _row_count: int
    _row: int
    _forces: Vector
    _slopes: Vector

    def __init__(
        self, formulas: FormulaPoint, arguments: Array, starts: Array, columns: Array, anchors: Array, stiffness: Array
    ) -> None:
        """Each formula's slopes begin at its entry of ``starts``, and ``columns`` has the argument of each."""
        super().__init__()
        self.width = len(arguments)
        self.arguments = self.keep_index(arguments)
        self.gradient = self.zeros(self.width)
        self.matrix = self.zeros(self.width * self.width)
        self._formulas = formulas
        self._count = len(starts) - 1
        self._starts = self.keep_index(starts)
        self._columns = self.keep_index(columns)
        self._row_count = len(anchors)
        self._anchors = Rows(anchors, len(anchors), self._count)
        self._stiffnesses = Rows(stiffness, len(anchors), self._count)
        self._forces = self.zeros(self._count)
        self._slopes = self.zeros(len(columns))

    @native
    def choose(self, row: int) -> None:
        self._row = row

    @native
    def evaluate(self, x: Vector, softness: float) -> None:
        self._formulas.evaluate(x, softness, self._forces)
        energy = 0.0
        for k in range(self._count):
            stretch = self._forces[k] - self._anchors.at(self._row)[k]
            self._forces[k] = self._stiffnesses.at(self._row)[k] * stretch
            energy += self._forces[k] * stretch / 2
        self.energy = allowed_or_infinite(energy)

    @native
    def differentiate(self, is_exact: bool) -> None:
        self._formulas.differentiate(self._slopes)
        fill(self.gradient, 0.0, self.width)
        if is_exact:
            self._formulas.bend(self._forces, self.matrix)
        else:
            fill(self.matrix, 0.0, self.width * self.width)
        for k in range(self._count):
            for i in range(self._starts[k], self._starts[k + 1]):
                self.gradient[self._columns[i]] += self._forces[k] * self._slopes[i]
                line = row_of(self.matrix, self._columns[i], self.width)
                weight = self._stiffnesses.at(self._row)[k] * self._slopes[i]
                for j in range(self._starts[k], self._starts[k + 1]):
                    line[self._columns[j]] += weight * self._slopes[j]

    def at(self, x: Array, softness: float, is_exact: bool) -> tuple[Array, Array, Array]:
        """The energy, gradient and matrix of each point. A single point or row of anchors stands for any number."""
        count: int = len(x) if self._row_count == 1 else self._row_count
        points = Rows(x, count, x.shape[1])
        found = np.empty(count), np.empty((count, self.width)), np.empty((count, self.width, self.width))
        energies = as_vector(found[0])
        gradients = as_vector(found[1])
        matrices = as_vector(found[2])
        for row in range(count):
            self.choose(row)
            self.evaluate(points.at(row), softness)
            self.differentiate(is_exact)
            energies[row] = self.energy
            copy(row_of(gradients, row, self.width), self.gradient, self.width)
            copy(row_of(matrices, row, self.width * self.width), self.matrix, self.width * self.width)
        return found


@final
class WithSprings(Objective):
    """The springs' matrix would fill in the sparse one of ``base``, so it is applied afterwards."""

    _base: Objective
    _springs: Springs
    _woodbury: Woodbury
    _inverse: Vector  # [arguments, parameters]: rows of the base's
    _at_arguments: Vector

    def __init__(self, base: Objective, springs: Springs, stiffness: Array) -> None:
        super().__init__(stiffness)
        self.guard = base.guard
        self.has_cheap_steering = base.has_cheap_steering
        self._base = base
        self._springs = springs
        self._woodbury = Woodbury(springs.width, base.guard)
        self._inverse = self.zeros(springs.width * self.size)
        self._at_arguments = self.zeros(springs.width)

    def check_rows(self, count: int) -> None:
        self._base.check_rows(count)  # It has as many data sets as there are anchors.

    @native
    def choose(self, row: int) -> None:
        self._base.choose(row)
        self._springs.choose(row)

    @native
    def evaluate(self, x: Vector, softness: float) -> float:
        self._springs.evaluate(x, softness)
        return self._base.evaluate(x, softness) + self._springs.energy

    @native
    def differentiate(self, matrix: int) -> None:
        self._base.differentiate(matrix)
        self._springs.differentiate(matrix == HESSIAN)
        copy(self.diagonal, self._base.diagonal, self.size)
        copy(self.gradient, self._base.gradient, self.size)
        for k in range(self._springs.width):
            self.gradient[self._springs.arguments[k]] += self._springs.gradient[k]

    @native
    def misfit(self) -> float:
        return self._base.misfit() + self._springs.energy

    @native
    def factorise(self, shift: Vector) -> bool:
        if not self._base.factorise(shift):
            return False
        width = self._springs.width
        for i in range(width):
            line = row_of(self._inverse, i, self.size)
            fill(line, 0.0, self.size)
            line[self._springs.arguments[i]] = 1.0
            self._base.solve(line)
            for j in range(width):
                self._woodbury.covariance[i * width + j] = line[self._springs.arguments[j]]
        return self._woodbury.update(self._springs.matrix)

    @native
    def solve(self, right: Vector) -> None:
        self._base.solve(right)
        width = self._springs.width
        for k in range(width):
            self._at_arguments[k] = right[self._springs.arguments[k]]
        for k in range(width):
            weight = dot(row_of(self._woodbury.weights, k, width), self._at_arguments, width)
            add_scaled(right, -weight, row_of(self._inverse, k, self.size), self.size)
