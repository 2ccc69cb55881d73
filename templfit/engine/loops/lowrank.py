"""A diagonal plus J' D J, for a model of one block with few bins.

By the Woodbury identity, a solve is only as large as there are bins. The matrix is never indefinite, and good enough
to steer a fit but not to judge it.
"""

from math import sqrt
from typing import final

from templfit.engine.loops.crew import Room
from templfit.engine.loops.dense import cholesky, substitute_backwards, substitute_forwards
from templfit.engine.loops.panels import add_sums_over_columns
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.vectors import Owner, add_products, copy, dot, fill, multiply, row_of
from templfit.engine.native import Index, Vector, native

_LEAST_PART = 1e-8  # The identity cancels digits where the diagonal is nearly zero, so it is raised to this of J' D J.
_LEAST_PRIOR = 0.5  # of a constraint's curvature: what the bend of an interpolation must leave
_LARGEST_TRACE = 1e15  # Beyond this no digit is left.


@final
class LowRank(Owner):
    _slopes: Slopes
    _pattern: Pattern
    _bins: int
    _width: int
    _roots: Vector  # [bins, columns]: J times the root of D
    _leaf_count: int
    _leaf_roots: Vector
    _leaf_bins: Index
    _extra: Vector
    _diagonal: Vector  # of the whole matrix
    _variances: Vector  # the reciprocals of the shifted diagonal part
    _core: Vector
    _by_bin: Vector

    def __init__(self, slopes: Slopes) -> None:
        super().__init__()
        self._slopes = slopes
        self._pattern = slopes.pattern
        self._bins = slopes.table.bins
        self._width = self._pattern.width(0)
        self._roots = self.zeros(self._bins * self._width)
        self._leaf_count = self._pattern.leaf_starts[self._pattern.tiles]
        self._leaf_roots = self.zeros(self._leaf_count)
        self._leaf_bins = self.zero_index(self._leaf_count)
        self._extra = self.zeros(self._pattern.parameters)
        self._diagonal = self.zeros(self._pattern.parameters)
        self._variances = self.zeros(self._pattern.parameters)
        self._core = self.zeros(self._bins * self._bins)
        self._by_bin = self.zeros(self._bins)

    @native
    def update(self, priors: Vector, diagonal: Vector, room: Room) -> None:
        """From the slopes and the curvatures of the constraints. Sets the ``diagonal`` of the whole."""
        copy(self._extra, priors, self._pattern.parameters)
        copy(self._diagonal, priors, self._pattern.parameters)
        squares = room.by_column
        fill(squares, 0.0, self._width)
        for tile in range(self._pattern.tiles):
            self._find_roots(tile)
        for bin_ in range(self._bins):
            roots = row_of(self._roots, bin_, self._width)
            add_products(squares, roots, roots, self._width)
        for leaf in range(self._leaf_count):
            self._diagonal[self._pattern.leaves[leaf]] += self._leaf_roots[leaf] * self._leaf_roots[leaf]
        for i in range(self._width):
            # The bend of each interpolation is the largest part of what the Fisher matrix lacks.
            k = self._pattern.columns[i]
            self._extra[k] = max(priors[k] + self._slopes.column_bends[i], _LEAST_PRIOR * priors[k])
            self._diagonal[k] = self._extra[k] + squares[i]
        copy(diagonal, self._diagonal, self._pattern.parameters)

    @native
    def _find_roots(self, tile: int) -> None:
        bins = self._pattern.bins(tile)
        jacobian = self._slopes.jacobian[self._slopes.table.panel_starts[tile] :]
        leaf_slopes = self._slopes.layer_slopes[self._slopes.table.lane_starts[self._slopes.table.layer_starts[tile]] :]
        for b in range(bins):
            bin_ = self._pattern.bin_starts[tile] + b
            weight = sqrt(self._slopes.counts.bends[bin_])
            roots = row_of(self._roots, bin_, self._width)
            for i in range(self._width):
                roots[i] = weight * jacobian[i * bins + b]
            for depth in range(self._pattern.depths[tile]):
                leaf = self._pattern.leaf_starts[tile] + depth * bins + b
                self._leaf_roots[leaf] = weight * leaf_slopes[depth * bins + b]
                self._leaf_bins[leaf] = bin_

    @native
    def factorise(self, shift: Vector, room: Room) -> bool:
        for k in range(self._pattern.parameters):
            self._variances[k] = 1 / max(self._extra[k] + shift[k], _LEAST_PART * self._diagonal[k])
        variances = room.by_column
        scaled = room.first
        for i in range(self._width):
            variances[i] = self._variances[self._pattern.columns[i]]
        for bin_ in range(self._bins):
            core = row_of(self._core, bin_, self._bins)
            multiply(scaled, row_of(self._roots, bin_, self._width), variances, self._width)
            for other in range(bin_, self._bins):
                core[other] = dot(scaled, row_of(self._roots, other, self._width), self._width)
            core[bin_] += 1
        for leaf in range(self._leaf_count):
            square = self._leaf_roots[leaf] * self._leaf_roots[leaf]
            self._core[self._leaf_bins[leaf] * (self._bins + 1)] += square * self._variances[self._pattern.leaves[leaf]]
        trace = 0.0
        for bin_ in range(self._bins):
            trace += self._core[bin_ * (self._bins + 1)]
        return trace < _LARGEST_TRACE and cholesky(self._core, self._bins, self._bins, room)

    @native
    def solve(self, right: Vector, room: Room) -> None:
        """In place."""
        by_column = room.by_column
        for k in range(self._pattern.parameters):
            right[k] *= self._variances[k]
        for i in range(self._width):
            by_column[i] = right[self._pattern.columns[i]]
        for bin_ in range(self._bins):
            self._by_bin[bin_] = dot(row_of(self._roots, bin_, self._width), by_column, self._width)
        for leaf in range(self._leaf_count):
            self._by_bin[self._leaf_bins[leaf]] += self._leaf_roots[leaf] * right[self._pattern.leaves[leaf]]
        substitute_forwards(self._core, self._bins, self._bins, self._by_bin)
        substitute_backwards(self._core, self._bins, self._bins, self._by_bin)
        fill(by_column, 0.0, self._width)
        add_sums_over_columns(by_column, self._by_bin, self._roots, self._bins, self._width, room)
        for i in range(self._width):
            k = self._pattern.columns[i]
            right[k] -= self._variances[k] * by_column[i]
        for leaf in range(self._leaf_count):
            k = self._pattern.leaves[leaf]
            right[k] -= self._variances[k] * self._leaf_roots[leaf] * self._by_bin[self._leaf_bins[leaf]]
