"""A diagonal plus J' D J, for a model of one block with few bins.

By the Woodbury identity, a solve is only as large as there are bins. The matrix is never indefinite, and good enough
to steer a fit but not to judge it.
"""

from math import sqrt
from typing import final

from templfit.engine.loops.crew import Room
from templfit.engine.loops.dense import cholesky, substitute_backwards, substitute_forwards
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.vectors import Owner, copy, copy_scaled, dot, fill, row_of
from templfit.engine.native import Vector, native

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
    _leaf_roots: Vector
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
        self._leaf_roots = self.zeros(self._pattern.leaf_starts[self._bins])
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
        for bin_ in range(self._bins):
            weight = sqrt(self._slopes.counts.bends[bin_])
            roots = row_of(self._roots, bin_, self._width)
            copy_scaled(roots, weight, row_of(self._slopes.jacobian, bin_, self._width), self._width)
            for i in range(self._width):
                squares[i] += roots[i] * roots[i]
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                root = weight * self._slopes.leaf_slopes[leaf]
                self._leaf_roots[leaf] = root
                self._diagonal[self._pattern.leaves[leaf]] += root * root
        for i in range(self._width):
            # The bend of each interpolation is the largest part of what the Fisher matrix lacks.
            k = self._pattern.columns[i]
            self._extra[k] = max(priors[k] + self._slopes.column_bends[i], _LEAST_PRIOR * priors[k])
            self._diagonal[k] = self._extra[k] + squares[i]
        copy(diagonal, self._diagonal, self._pattern.parameters)

    @native
    def factorise(self, shift: Vector, room: Room) -> bool:
        for k in range(self._pattern.parameters):
            self._variances[k] = 1 / max(self._extra[k] + shift[k], _LEAST_PART * self._diagonal[k])
        variances = room.by_column
        scaled = room.by_slot
        for i in range(self._width):
            variances[i] = self._variances[self._pattern.columns[i]]
        trace = 0.0
        for bin_ in range(self._bins):
            roots = row_of(self._roots, bin_, self._width)
            core = row_of(self._core, bin_, self._bins)
            for i in range(self._width):
                scaled[i] = roots[i] * variances[i]
            for other in range(bin_, self._bins):
                core[other] = dot(scaled, row_of(self._roots, other, self._width), self._width)
            core[bin_] += 1
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                root = self._leaf_roots[leaf]
                core[bin_] += root * root * self._variances[self._pattern.leaves[leaf]]
            trace += core[bin_]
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
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                self._by_bin[bin_] += self._leaf_roots[leaf] * right[self._pattern.leaves[leaf]]
        substitute_forwards(self._core, self._bins, self._bins, self._by_bin)
        substitute_backwards(self._core, self._bins, self._bins, self._by_bin)
        picked = 0
        for bin_ in range(self._bins):
            picked = room.pick(picked, self._by_bin[bin_], bin_ * self._width)
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                k = self._pattern.leaves[leaf]
                right[k] -= self._variances[k] * self._leaf_roots[leaf] * self._by_bin[bin_]
        fill(by_column, 0.0, self._width)
        room.add_picked(picked, by_column, self._roots, self._width)
        for i in range(self._width):
            k = self._pattern.columns[i]
            right[k] -= self._variances[k] * by_column[i]
