"""Eliminating the leaves of a tile, in all its bins side by side. Their vectors are [depths, bins]."""

from math import sqrt
from typing import final

from templfit.engine.loops.crew import Room
from templfit.engine.loops.panels import add_sums_over_bins, add_sums_over_columns, add_weighted_panel, weigh_panel
from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.vectors import Owner, copy, copy_scaled, row_of
from templfit.engine.native import Vector, native


@final
class Leaves(Owner):
    responses: Vector  # their couplings, with the inverse of their U' applied
    _pattern: Pattern
    _factors: Vector  # U, with the reciprocals of its diagonal

    def __init__(self, pattern: Pattern) -> None:
        super().__init__()
        self._pattern = pattern
        self.responses = self.zeros(pattern.coupling_starts[pattern.tiles])
        self._factors = self.zeros(pattern.leaf_matrix_starts[pattern.tiles])

    @native
    def _factor(self, tile: int, i: int, j: int) -> Vector:
        return self._factors[self._pattern.leaf_matrix_start(tile, i, j) :]

    @native
    def response(self, tile: int, depth: int, width: int) -> Vector:
        return row_of(self.responses[self._pattern.coupling_starts[tile] :], depth, width * self._pattern.bins(tile))

    @native
    def eliminate(self, hessian: Hessian, shift: Vector, tile: int, width: int, room: Room) -> bool:
        """Returns whether the matrix of each bin's leaves is positive definite."""
        bins = self._pattern.bins(tile)
        depths = self._pattern.depths[tile]
        start = self._pattern.leaf_matrix_starts[tile]
        copy(self._factors[start:], hessian.leaf_matrices[start:], depths * depths * bins)
        for i in range(depths):
            pivots = self._factor(tile, i, i)
            leaves = self._pattern.leaves[self._pattern.leaf_starts[tile] + i * bins :]
            for b in range(bins):
                pivots[b] += hessian.extra[leaves[b]] + shift[leaves[b]]
            if not self._factorise_row(tile, i):
                return False
            response = self.response(tile, i, width)
            couplings = row_of(hessian.couplings[self._pattern.coupling_starts[tile] :], i, width * bins)
            weigh_panel(response, pivots, couplings, width, bins)
            for k in range(i):
                above = self._factor(tile, k, i)
                for b in range(bins):
                    room.first[b] = -pivots[b] * above[b]
                add_weighted_panel(response, room.first, self.response(tile, k, width), width, bins)
        return True

    @native
    def _factorise_row(self, tile: int, i: int) -> bool:
        bins = self._pattern.bins(tile)
        depths = self._pattern.depths[tile]
        for k in range(i):
            for j in range(i, depths):
                _subtract_products(self._factor(tile, i, j), self._factor(tile, k, i), self._factor(tile, k, j), bins)
        pivots = self._factor(tile, i, i)
        positive = 0
        for b in range(bins):
            if pivots[b] > 0:
                positive += 1
            pivots[b] = 1 / sqrt(pivots[b])
        for j in range(i + 1, depths):
            _scale_by(self._factor(tile, i, j), pivots, bins)
        return positive == bins

    @native
    def substitute_forwards(self, tile: int, by_leaf: Vector) -> None:
        """Applies the inverse of U'."""
        bins = self._pattern.bins(tile)
        for i in range(self._pattern.depths[tile]):
            lanes = row_of(by_leaf, i, bins)
            for k in range(i):
                _subtract_products(lanes, self._factor(tile, k, i), row_of(by_leaf, k, bins), bins)
            _scale_by(lanes, self._factor(tile, i, i), bins)

    @native
    def reduce(self, tile: int, by_leaf: Vector, by_column: Vector, width: int, room: Room) -> None:
        """Moves a right-hand side onto the columns. The leaves keep their part under U'."""
        bins = self._pattern.bins(tile)
        self.substitute_forwards(tile, by_leaf)
        for i in range(self._pattern.depths[tile]):
            copy_scaled(room.second, -1.0, row_of(by_leaf, i, bins), bins)
            add_sums_over_bins(by_column, room.second, self.response(tile, i, width), width, bins)

    @native
    def profile(self, tile: int, by_leaf: Vector, panel: Vector, width: int, room: Room) -> None:
        """The same with a right-hand side for each bin: slopes become those with the leaves following the columns."""
        bins = self._pattern.bins(tile)
        self.substitute_forwards(tile, by_leaf)
        for i in range(self._pattern.depths[tile]):
            copy_scaled(room.second, -1.0, row_of(by_leaf, i, bins), bins)
            add_weighted_panel(panel, room.second, self.response(tile, i, width), width, bins)

    @native
    def restore(self, tile: int, by_leaf: Vector, opposite: Vector, width: int, room: Room) -> None:
        """Turns what ``reduce`` left into the solution, given the ``opposite`` of that of the columns."""
        bins = self._pattern.bins(tile)
        depths = self._pattern.depths[tile]
        for i in range(depths - 1, -1, -1):
            lanes = row_of(by_leaf, i, bins)
            add_sums_over_columns(lanes, opposite, self.response(tile, i, width), width, bins, room)
            for j in range(i + 1, depths):
                _subtract_products(lanes, self._factor(tile, i, j), row_of(by_leaf, j, bins), bins)
            _scale_by(lanes, self._factor(tile, i, i), bins)


@native
def _subtract_products(target: Vector, left: Vector, right: Vector, size: int) -> None:
    for k in range(size):
        target[k] -= left[k] * right[k]


@native
def _scale_by(target: Vector, factors: Vector, size: int) -> None:
    for k in range(size):
        target[k] *= factors[k]
