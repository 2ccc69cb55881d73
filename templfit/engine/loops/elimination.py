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
from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.root import Root
from templfit.engine.loops.vectors import Rows, add_scaled, copy, copy_scaled, dot, fill, row_of
from templfit.engine.native import Index, Vector, as_array, as_vector, native, without_gil


@final
class Elimination(Task):
    """The factors of one Hessian, with a shift on its diagonal."""

    pattern: Pattern
    hessian: Hessian
    crew: Crew
    root: Root
    factors: Vector  # of each block: U for its private columns, and below that what is left for the root
    leaf_factors: Vector  # of each bin
    responses: Vector  # [leaves, columns]: their couplings, with the inverse of their U' applied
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
        self.crew = Crew(pattern.room_size, pattern.is_large, guard)
        self.root = Root(pattern)
        self.factors = self.zeros(pattern.matrix_starts[pattern.blocks])
        self.leaf_factors = self.zeros(pattern.leaf_matrix_starts[pattern.bin_starts[pattern.blocks]])
        self.responses = self.zeros(pattern.coupling_starts[pattern.blocks])
        self.isolated = self.zeros(pattern.isolated_count)
        self._minus_ones = self.keep(np.full(pattern.first_leaf(pattern.blocks), -1.0))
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
        for bin_ in range(self.pattern.bin_starts[block], self.pattern.bin_starts[block + 1]):
            if not self._eliminate_leaves(block, bin_, room):
                return
        matrix = self.factors[self.pattern.matrix_starts[block] :]
        copy_upper(matrix, self.hessian.matrices[self.pattern.matrix_starts[block] :], width)
        leaves = self.pattern.first_leaf(block + 1) - self.pattern.first_leaf(block)
        responses = self.responses[self.pattern.coupling_starts[block] :]
        add_outer_products(matrix, width, responses, self._minus_ones, leaves, room)
        for i in range(self.pattern.private[block]):
            matrix[i * width + i] += self._added_to_diagonal(
                self.pattern.columns[self.pattern.column_starts[block] + i]
            )
        self._is_definite[block] = cholesky(matrix, width, self.pattern.private[block], room)

    @native
    def _eliminate_leaves(self, block: int, bin_: int, room: Room) -> bool:
        width = self.pattern.width(block)
        first = self.pattern.leaf_starts[bin_]
        count = self.pattern.leaf_starts[bin_ + 1] - first
        factor = self.leaf_factors[self.pattern.leaf_matrix_starts[bin_] :]
        matrix = self.hessian.leaf_matrices[self.pattern.leaf_matrix_starts[bin_] :]
        for i in range(count):
            factor[i * count + i] = matrix[i * count + i] + self._added_to_diagonal(self.pattern.leaves[first + i])
            for j in range(i + 1, count):
                factor[i * count + j] = matrix[i * count + j]
        if not cholesky(factor, count, count, room):
            return False
        couplings = self.hessian.couplings[self.pattern.coupling_start(block, first) :]
        responses = self.responses[self.pattern.coupling_start(block, first) :]
        for i in range(count):
            reciprocal = 1 / factor[i * count + i]
            response = row_of(responses, i, width)
            copy_scaled(response, reciprocal, row_of(couplings, i, width), width)
            picked = 0
            for k in range(i):
                picked = room.pick(picked, -reciprocal * factor[k * count + i], k * width)
            room.add_picked(picked, response, responses, width)
        return True

    @native
    def profile_leaves(self, block: int, bin_: int, by_leaf: Vector, by_column: Vector) -> None:
        """Moves a right-hand side from the leaves of a bin onto the columns. The leaves keep their part under U'."""
        width = self.pattern.width(block)
        first = self.pattern.leaf_starts[bin_]
        count = self.pattern.leaf_starts[bin_ + 1] - first
        substitute_forwards(self.leaf_factors[self.pattern.leaf_matrix_starts[bin_] :], count, count, by_leaf)
        responses = self.responses[self.pattern.coupling_start(block, first) :]
        for i in range(count):
            add_scaled(by_column, -by_leaf[i], row_of(responses, i, width), width)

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
        for bin_ in range(self.pattern.bin_starts[block], self.pattern.bin_starts[block + 1]):
            leaves = self.pattern.leaves[self.pattern.leaf_starts[bin_] :]
            count = self.pattern.leaf_starts[bin_ + 1] - self.pattern.leaf_starts[bin_]
            for i in range(count):
                by_leaf[i] = right[leaves[i]]
            self.profile_leaves(block, bin_, by_leaf, by_column)
            for i in range(count):
                right[leaves[i]] = by_leaf[i]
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
        for bin_ in range(self.pattern.bin_starts[block], self.pattern.bin_starts[block + 1]):
            first = self.pattern.leaf_starts[bin_]
            count = self.pattern.leaf_starts[bin_ + 1] - first
            leaves = self.pattern.leaves[first:]
            responses = self.responses[self.pattern.coupling_start(block, first) :]
            for i in range(count):
                by_leaf[i] = solution[leaves[i]] - dot(row_of(responses, i, width), by_column, width)
            substitute_backwards(self.leaf_factors[self.pattern.leaf_matrix_starts[bin_] :], count, count, by_leaf)
            for i in range(count):
                solution[leaves[i]] = by_leaf[i]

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
        room = Room(self.pattern.room_size, Guard())  # Threads share the covariance of a best fit.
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
