"""Solving with a Hessian: first the leaves of each bin are eliminated, then the private columns, then the root."""

from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.crew import Crew, Room, Task
from templfit.engine.loops.dense import (
    LARGE_MATRIX,
    add_outer_products,
    by_lapack,
    cholesky,
    copy_upper,
    substitute_backwards,
    substitute_forwards,
)
from templfit.engine.loops.leaves import Leaves
from templfit.engine.loops.panels import add_panel_square
from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.root import Root
from templfit.engine.loops.vectors import Rows, copy, copy_scaled, fill, row_of
from templfit.engine.native import Index, Vector, as_array, as_vector, native, without_gil


@final
class Elimination(Task):
    """The factors of one Hessian, with a shift on its diagonal."""

    pattern: Pattern
    hessian: Hessian
    crew: Crew
    root: Root
    factors: Vector  # of each block: U for its private columns, and below that what is left for the root
    leaves: Leaves
    isolated: Vector  # their curvatures
    _shift: Vector
    _minus_ones: Vector
    _is_definite: Index  # by block
    _work: Vector
    _root_vector: Vector

    def __init__(self, hessian: Hessian, guard: Guard) -> None:
        super().__init__()
        pattern = hessian.pattern
        self.pattern = pattern
        self.hessian = hessian
        self.crew = Crew(pattern.room_size, pattern.panel_size, pattern.is_large, guard)
        self.root = Root(pattern)
        self.factors = self.zeros(pattern.matrix_starts[pattern.blocks])
        self.leaves = Leaves(pattern)
        self.isolated = self.zeros(pattern.isolated_count)
        self._minus_ones = self.keep(np.full(pattern.leaf_starts[pattern.tiles], -1.0))
        self._is_definite = self.zero_index(pattern.blocks)
        self._work = self.zeros(pattern.variables)
        self._root_vector = self.zeros(pattern.shared_count)

    @native
    def factorise(self, shift: Vector) -> bool:
        """Returns whether the matrix is positive definite. If not, solutions mean nothing."""
        self._shift = shift
        for k in range(self.pattern.isolated_count):
            self.isolated[k] = self._added_to_diagonal(self.pattern.isolated[k])
            if not self.isolated[k] > 0:
                return False
        self.crew.run(self, self.pattern.blocks)
        self.root.begin(self.hessian, shift)
        for block in range(self.pattern.blocks):
            if not self._is_definite[block]:
                return False
            self.root.add_block(block, self.factors[self.pattern.matrix_starts[block] :])
        return cholesky(self.root.matrix, self.root.size, self.root.size, self.crew.room)

    @native
    def _added_to_diagonal(self, parameter: int) -> float:
        return self.hessian.extra[parameter] + self._shift[parameter]

    @native
    def work(self, block: int, room: Room) -> None:
        self._is_definite[block] = False
        width = self.pattern.width(block)
        for tile in range(self.pattern.tile_starts[block], self.pattern.tile_starts[block + 1]):
            if not self.leaves.eliminate(self.hessian, self._shift, tile, width, room):
                return
        matrix = self.factors[self.pattern.matrix_starts[block] :]
        copy_upper(matrix, self.hessian.matrices[self.pattern.matrix_starts[block] :], width)
        self._subtract_responses(matrix, block, room)
        columns = self.pattern.columns[self.pattern.column_starts[block] :]
        for i in range(self.pattern.private[block]):
            matrix[i * width + i] += self._added_to_diagonal(columns[i])
        self._is_definite[block] = cholesky(matrix, width, self.pattern.private[block], room)

    @native
    def _subtract_responses(self, matrix: Vector, block: int, room: Room) -> None:
        width = self.pattern.width(block)
        first = self.pattern.tile_starts[block]
        single_end = self.pattern.single_ends[block]
        singles = self.pattern.leaf_starts[single_end] - self.pattern.leaf_starts[first]
        responses = self.leaves.responses[self.pattern.coupling_starts[first] :]
        add_outer_products(matrix, width, responses, self._minus_ones, singles, room)
        for tile in range(single_end, self.pattern.tile_starts[block + 1]):
            for depth in range(self.pattern.depths[tile]):
                response = self.leaves.response(tile, depth, width)
                add_panel_square(matrix, self._minus_ones, response, width, self.pattern.bins(tile), room)

    @native
    def solve(self, right: Vector) -> None:
        """In place."""
        copy(self._work, right, self.pattern.parameters)
        fill(self._work[self.pattern.parameters :], 0.0, self.pattern.variables - self.pattern.parameters)
        self._reduce(self._work, self._root_vector, self.crew.room)
        self._solve_root(self._root_vector)
        self._restore(self._work, self._root_vector, self.crew.room)
        copy(right, self._work, self.pattern.parameters)

    @native
    def _solve_root(self, root_vector: Vector) -> None:
        substitute_forwards(self.root.matrix, self.root.size, self.root.size, root_vector)
        substitute_backwards(self.root.matrix, self.root.size, self.root.size, root_vector)

    @native
    def _reduce(self, right: Vector, root_vector: Vector, room: Room) -> None:
        """Moves a right-hand side, which has an entry for each variable, onto the root."""
        for i in range(self.root.size):
            root_vector[i] = right[self.pattern.shared[i]]
        for variable in range(self.pattern.parameters, self.pattern.variables):
            if right[variable] != 0:
                self.root.add_gradient(root_vector, right[variable], variable)
        for block in range(self.pattern.blocks):
            self._reduce_block(block, right, root_vector, room)

    @native
    def _reduce_block(self, block: int, right: Vector, root_vector: Vector, room: Room) -> None:
        width = self.pattern.width(block)
        private = self.pattern.private[block]
        columns = self.pattern.columns[self.pattern.column_starts[block] :]
        by_column = room.by_column
        by_leaf = room.by_leaf
        for i in range(width):
            by_column[i] = right[columns[i]] if i < private else 0.0
        for tile in range(self.pattern.tile_starts[block], self.pattern.tile_starts[block + 1]):
            self._gather_leaves(by_leaf, right, tile)
            self.leaves.reduce(tile, by_leaf, by_column, width, room)
            self._scatter_leaves(right, by_leaf, tile)
        substitute_forwards(self.factors[self.pattern.matrix_starts[block] :], width, private, by_column)
        for i in range(private):
            right[columns[i]] = by_column[i]
        for i in range(private, width):
            self.root.add_gradient(root_vector, by_column[i], columns[i])

    @native
    def _restore(self, solution: Vector, root_vector: Vector, room: Room) -> None:
        """Turns what ``_reduce`` left into the solution, given that of the root."""
        for i in range(self.root.size):
            solution[self.pattern.shared[i]] = root_vector[i]
        for variable in range(self.pattern.parameters, self.pattern.variables):
            solution[variable] = self.root.change_of(variable, root_vector)
        for k in range(self.pattern.isolated_count):
            solution[self.pattern.isolated[k]] /= self.isolated[k]
        for block in range(self.pattern.blocks):
            self._restore_block(block, solution, room)

    @native
    def _restore_block(self, block: int, solution: Vector, room: Room) -> None:
        width = self.pattern.width(block)
        private = self.pattern.private[block]
        columns = self.pattern.columns[self.pattern.column_starts[block] :]
        by_column = room.by_column
        by_leaf = room.by_leaf
        for i in range(width):
            by_column[i] = solution[columns[i]]
        substitute_backwards(self.factors[self.pattern.matrix_starts[block] :], width, private, by_column)
        for i in range(private):
            solution[columns[i]] = by_column[i]
        copy_scaled(by_column, -1.0, by_column, width)
        for tile in range(self.pattern.tile_starts[block], self.pattern.tile_starts[block + 1]):
            self._gather_leaves(by_leaf, solution, tile)
            self.leaves.restore(tile, by_leaf, by_column, width, room)
            self._scatter_leaves(solution, by_leaf, tile)

    @native
    def _gather_leaves(self, by_leaf: Vector, by_variable: Vector, tile: int) -> None:
        first = self.pattern.leaf_starts[tile]
        for k in range(self.pattern.leaf_starts[tile + 1] - first):
            by_leaf[k] = by_variable[self.pattern.leaves[first + k]]

    @native
    def _scatter_leaves(self, by_variable: Vector, by_leaf: Vector, tile: int) -> None:
        first = self.pattern.leaf_starts[tile]
        for k in range(self.pattern.leaf_starts[tile + 1] - first):
            by_variable[self.pattern.leaves[first + k]] = by_leaf[k]

    # For Python

    def factorise_with(self, shift: Array) -> bool:
        shifts = Rows(shift[None], 1, self.pattern.parameters)
        with without_gil:
            is_definite = self.factorise(shifts.at(0))
        self.crew.room.guard.raise_kept()
        return is_definite

    def solutions(self, rights: Array) -> Array:
        """[count, variables], for right-hand sides that have an entry for each parameter, or for each variable."""
        count: int = len(rights)
        size = self.root.size
        found = np.zeros((count, self.pattern.variables))
        found[:, : rights.shape[1]] = rights
        for_root = np.empty((count, size))
        work = as_vector(found)
        root_vectors = as_vector(for_root)
        room = Room(self.pattern.room_size, self.pattern.panel_size, Guard())  # Threads share a best fit.
        with without_gil:
            for k in range(count):
                self._reduce(row_of(work, k, self.pattern.variables), row_of(root_vectors, k, size), room)
                if size < LARGE_MATRIX:
                    self._solve_root(row_of(root_vectors, k, size))
        if size >= LARGE_MATRIX:
            by_lapack("solve", as_array(self.root.matrix, size * size), for_root)
        with without_gil:
            for k in range(count):
                self._restore(row_of(work, k, self.pattern.variables), row_of(root_vectors, k, size), room)
        return found
