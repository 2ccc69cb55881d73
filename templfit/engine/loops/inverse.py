"""The parts of a Hessian's inverse that lie within its blocks. They cost about as much as its factors."""

from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.crew import Room
from templfit.engine.loops.dense import complete_inverse
from templfit.engine.loops.elimination import Elimination
from templfit.engine.loops.panels import multiply_panel
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.vectors import Owner, add_products, fill, row_of
from templfit.engine.native import Vector, as_array, as_vector, native, without_gil


@final
class Inverse(Owner):
    elimination: Elimination
    covariance: Vector  # of the columns of the block that was chosen last, with both triangles
    _pattern: Pattern
    _of_root: Vector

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
    def follow(self, tile: int, width: int, room: Room) -> None:
        """For a tile of the chosen block, and slopes of its bins in the room's panel and its vector by leaf.

        Those become what ``Leaves.profile`` makes of them, and the other panel the covariance times that.
        """
        self.elimination.leaves.profile(tile, room.by_leaf, room.panel, width, room)
        multiply_panel(room.other_panel, self.covariance, room.panel, width, self._pattern.bins(tile), room)

    @native
    def _find_variances(self, variances: Vector) -> None:
        size = self._pattern.shared_count
        for i in range(size):
            variances[self._pattern.shared[i]] = self._of_root[i * size + i]
        for k in range(self._pattern.isolated_count):
            variances[self._pattern.isolated[k]] = 1 / self.elimination.isolated[k]
        for block in range(self._pattern.blocks):
            first_tile = self._pattern.tile_starts[block]
            end_tile = self._pattern.tile_starts[block + 1]
            has_leaves = self._pattern.leaf_starts[end_tile] > self._pattern.leaf_starts[first_tile]
            if not has_leaves and self._pattern.private[block] == 0:
                continue
            self.choose(block)
            width = self._pattern.width(block)
            for i in range(self._pattern.private[block]):
                variances[self._pattern.columns[self._pattern.column_starts[block] + i]] = self.covariance[
                    i * width + i
                ]
            for tile in range(first_tile, end_tile):
                for depth in range(self._pattern.depths[tile]):
                    self._find_variances_of_leaves(variances, tile, depth, width, self.elimination.crew.room)

    @native
    def _find_variances_of_leaves(self, variances: Vector, tile: int, depth: int, width: int, room: Room) -> None:
        """Each has a part of its own, and a part by which it follows the columns."""
        bins = self._pattern.bins(tile)
        depths = self._pattern.depths[tile]
        fill(room.by_leaf, 0.0, depths * bins)
        fill(row_of(room.by_leaf, depth, bins), 1.0, bins)
        fill(room.panel, 0.0, width * bins)
        self.follow(tile, width, room)
        lanes = room.first
        fill(lanes, 0.0, bins)
        for i in range(depths):
            add_products(lanes, row_of(room.by_leaf, i, bins), row_of(room.by_leaf, i, bins), bins)
        for i in range(width):
            add_products(lanes, row_of(room.panel, i, bins), row_of(room.other_panel, i, bins), bins)
        leaves = self._pattern.leaves[self._pattern.leaf_starts[tile] + depth * bins :]
        for b in range(bins):
            variances[leaves[b]] = lanes[b]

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
