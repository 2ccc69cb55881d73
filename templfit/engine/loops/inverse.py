"""The parts of a Hessian's inverse that lie within its blocks. They cost about as much as its factors."""

from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.dense import add_product, complete_inverse
from templfit.engine.loops.elimination import Elimination
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.vectors import Owner, dot, fill
from templfit.engine.native import Vector, as_array, as_vector, native, without_gil


@final
class Inverse(Owner):
    elimination: Elimination
    covariance: Vector  # of the columns of the block that was chosen last, with both triangles
    _pattern: Pattern
    _of_root: Vector
    _product: Vector

    def __init__(self, elimination: Elimination) -> None:
        super().__init__()
        pattern = elimination.pattern
        self.elimination = elimination
        self._pattern = pattern
        widest = 0
        for block in range(pattern.blocks):
            widest = max(widest, pattern.width(block))
        self.covariance = self.zeros(widest * widest)
        self._of_root = self.zeros(pattern.shared_count * pattern.shared_count)
        self._product = self.zeros(widest)

    @native
    def update(self) -> None:
        """To be called after each factorisation."""
        size = self._pattern.shared_count
        complete_inverse(self._of_root, self.elimination.root.matrix, size, size, self.elimination.crew.room)

    @native
    def choose(self, block: int) -> None:
        width = self._pattern.width(block)
        private = self._pattern.private[block]
        columns = self._pattern.columns[self._pattern.column_starts[block] :]
        for i in range(private, width):
            with_shared = self.elimination.root.covariances_of(columns[i], self._of_root)
            for j in range(private, width):
                self.covariance[i * width + j] = self.elimination.root.change_of(columns[j], with_shared)
        factor = self.elimination.factors[self._pattern.matrix_starts[block] :]
        complete_inverse(self.covariance, factor, width, private, self.elimination.crew.room)

    @native
    def times(self, by_column: Vector, width: int) -> Vector:
        """The chosen covariance times a vector. It is valid until the next call."""
        fill(self._product, 0.0, width)
        add_product(self._product, self.covariance, by_column, width, self.elimination.crew.room)
        return self._product

    @native
    def _find_variances(self, variances: Vector) -> None:
        size = self._pattern.shared_count
        for i in range(size):
            variances[self._pattern.shared[i]] = self._of_root[i * size + i]
        for k in range(self._pattern.isolated_count):
            variances[self._pattern.isolated[k]] = 1 / self.elimination.isolated[k]
        for block in range(self._pattern.blocks):
            has_leaves = self._pattern.first_leaf(block + 1) > self._pattern.first_leaf(block)
            if not has_leaves and self._pattern.private[block] == 0:
                continue
            self.choose(block)
            width = self._pattern.width(block)
            for i in range(self._pattern.private[block]):
                variances[self._pattern.columns[self._pattern.column_starts[block] + i]] = self.covariance[
                    i * width + i
                ]
            for bin_ in range(self._pattern.bin_starts[block], self._pattern.bin_starts[block + 1]):
                self._find_variances_of_leaves(variances, block, bin_)

    @native
    def _find_variances_of_leaves(self, variances: Vector, block: int, bin_: int) -> None:
        """Each has a part of its own, and a part by which it follows the columns."""
        width = self._pattern.width(block)
        first = self._pattern.leaf_starts[bin_]
        count = self._pattern.leaf_starts[bin_ + 1] - first
        by_leaf = self.elimination.crew.room.by_leaf
        by_column = self.elimination.crew.room.by_column
        for i in range(count):
            fill(by_leaf, 0.0, count)
            by_leaf[i] = 1.0
            fill(by_column, 0.0, width)
            self.elimination.profile_leaves(block, bin_, by_leaf, by_column)
            following = dot(by_column, self.times(by_column, width), width)
            variances[self._pattern.leaves[first + i]] = dot(by_leaf, by_leaf, count) + following

    # For Python

    def variances(self) -> Array:
        found = np.empty(self._pattern.parameters)
        variances = as_vector(found)
        with without_gil:
            self._find_variances(variances)
        return found

    def of_block(self, block: int) -> Array:
        """The covariance of its columns."""
        if not 0 <= block < self._pattern.blocks:
            raise IndexError(f"the Hessian has no block {block}")
        self.choose(block)
        width = self._pattern.width(block)
        return as_array(self.covariance, width * width).reshape(width, width).copy()


def inverse_of(elimination: Elimination) -> Inverse:
    inverse = Inverse(elimination)
    with without_gil:
        inverse.update()
    elimination.crew.room.guard.raise_kept()
    return inverse
