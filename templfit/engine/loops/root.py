"""The matrix over the shared parameters. Formulas enter it through the chain rule."""

from typing import final

from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.vectors import Owner, add_scaled, copy, fill, row_of
from templfit.engine.native import Index, Vector, native


@final
class Root(Owner):
    """A *root vector* has an entry for each shared parameter."""

    pattern: Pattern
    size: int
    matrix: Vector
    _slopes: Vector  # of the formulas
    _partner: Vector
    _touched: Index
    _is_touched: Index

    def __init__(self, pattern: Pattern) -> None:
        super().__init__()
        self.pattern = pattern
        self.size = pattern.shared_count
        self.matrix = self.zeros(self.size * self.size)
        self._slopes = self.zeros(pattern.dependency_count())
        self._partner = self.zeros(self.size)
        self._touched = self.zero_index(self.size)
        self._is_touched = self.zero_index(self.size)

    @native
    def begin(self, hessian: Hessian, shift: Vector) -> None:
        """With all that is in no block."""
        places = self.pattern.places_in_root
        copy(self._slopes, hessian.formula_slopes, self.pattern.dependency_count())
        for i in range(self.size):
            row = self.matrix[i * self.size + i :]
            fill(row, 0.0, self.size - i)
            row[0] = hessian.extra[self.pattern.shared[i]] + shift[self.pattern.shared[i]]
        count = self.pattern.argument_count
        for i in range(count):
            row = row_of(self.matrix, places[self.pattern.arguments[i]], self.size)
            for j in range(i, count):
                row[places[self.pattern.arguments[j]]] += hessian.formula_bending[i * count + j]

    @native
    def _first_slope(self, variable: int) -> int:
        return self.pattern.dependency_starts[variable - self.pattern.parameters]

    @native
    def _end_of_slopes(self, variable: int) -> int:
        return self.pattern.dependency_starts[variable + 1 - self.pattern.parameters]

    @native
    def _place_of_slope(self, slope: int) -> int:
        return self.pattern.places_in_root[self.pattern.dependencies[slope]]

    @native
    def add_gradient(self, root_vector: Vector, amount: float, variable: int) -> None:
        """Adds so many times the variable's gradient."""
        if variable < self.pattern.parameters:
            root_vector[self.pattern.places_in_root[variable]] += amount
            return
        for k in range(self._first_slope(variable), self._end_of_slopes(variable)):
            root_vector[self._place_of_slope(k)] += amount * self._slopes[k]

    @native
    def change_of(self, variable: int, root_vector: Vector) -> float:
        """If the shared parameters change by the vector."""
        if variable < self.pattern.parameters:
            return root_vector[self.pattern.places_in_root[variable]]
        change = 0.0
        for k in range(self._first_slope(variable), self._end_of_slopes(variable)):
            change += self._slopes[k] * root_vector[self._place_of_slope(k)]
        return change

    @native
    def covariances_of(self, variable: int, covariance: Vector) -> Vector:
        """With the shared parameters, given theirs. It is valid until the next call."""
        if variable < self.pattern.parameters:
            return row_of(covariance, self.pattern.places_in_root[variable], self.size)
        fill(self._partner, 0.0, self.size)
        for k in range(self._first_slope(variable), self._end_of_slopes(variable)):
            add_scaled(
                self._partner, self._slopes[k], row_of(covariance, self._place_of_slope(k), self.size), self.size
            )
        return self._partner

    @native
    def add_block(self, block: int, matrix: Vector) -> None:
        """Adds the shared part of a block. Its formulas are its last columns."""
        width = self.pattern.width(block)
        columns = self.pattern.columns[self.pattern.column_starts[block] :]
        places = self.pattern.places_in_root
        first_formula = width
        while first_formula > 0 and columns[first_formula - 1] >= self.pattern.parameters:
            first_formula -= 1
        for i in range(self.pattern.private[block], first_formula):
            place = places[columns[i]]
            for j in range(i, first_formula):
                self._add(place, places[columns[j]], matrix[i * width + j])
        if first_formula < width:
            self._add_formulas(block, matrix, first_formula)

    @native
    def _add(self, place: int, other: int, amount: float) -> None:
        self.matrix[min(place, other) * self.size + max(place, other)] += amount

    @native
    def _add_formulas(self, block: int, matrix: Vector, first_formula: int) -> None:
        """For each formula: its gradient times the weighted gradients of the columns up to it, and the transpose."""
        width = self.pattern.width(block)
        columns = self.pattern.columns[self.pattern.column_starts[block] :]
        touched = self._find_touched(block)
        for i in range(first_formula, width):
            for t in range(touched):
                self._partner[self._touched[t]] = 0.0
            for j in range(self.pattern.private[block], i):
                if matrix[j * width + i] != 0:
                    self.add_gradient(self._partner, matrix[j * width + i], columns[j])
            self.add_gradient(self._partner, matrix[i * width + i] / 2, columns[i])
            for k in range(self._first_slope(columns[i]), self._end_of_slopes(columns[i])):
                place = self._place_of_slope(k)
                self._add(place, place, self._slopes[k] * self._partner[place])  # The transpose doubles the diagonal.
                for t in range(touched):
                    self._add(place, self._touched[t], self._slopes[k] * self._partner[self._touched[t]])

    @native
    def _find_touched(self, block: int) -> int:
        """Lists the places in the root that the block's shared columns depend on, and counts them."""
        touched = 0
        first = self.pattern.column_starts[block] + self.pattern.private[block]
        for column in range(first, self.pattern.column_starts[block + 1]):
            variable = self.pattern.columns[column]
            if variable < self.pattern.parameters:
                touched = self._touch(touched, self.pattern.places_in_root[variable])
                continue
            for k in range(self._first_slope(variable), self._end_of_slopes(variable)):
                touched = self._touch(touched, self._place_of_slope(k))
        for t in range(touched):
            self._is_touched[self._touched[t]] = False
        return touched

    @native
    def _touch(self, touched: int, place: int) -> int:
        if self._is_touched[place]:
            return touched
        self._is_touched[place] = True
        self._touched[touched] = place
        return touched + 1
