"""The change of an inverse when a small matrix M is added on a few parameters.

With C the block of the inverse for those parameters, and Z its columns for them, it falls by Z (1 + M C)^-1 M Z'.
"""

from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.crew import Room
from templfit.engine.loops.dense import cholesky, substitute_backwards, substitute_forwards
from templfit.engine.loops.vectors import Owner, Rows, copy, dot, row_of
from templfit.engine.native import Vector, as_vector, native


@final
class Woodbury(Owner):
    """With C = U' U, the sum is positive definite if the core 1 + U M U' is."""

    covariance: Vector  # C, which ``update`` turns into U
    weights: Vector  # (1 + M C)^-1 M
    _width: int
    _core: Vector
    _room: Room

    def __init__(self, width: int, guard: Guard) -> None:
        super().__init__()
        self.covariance = self.zeros(width * width)
        self.weights = self.zeros(width * width)
        self._width = width
        self._core = self.zeros(width * width)
        self._room = Room(width, 0, guard)

    @native
    def update(self, matrix: Vector) -> bool:
        """Returns whether the sum is positive definite."""
        width = self._width
        if not cholesky(self.covariance, width, width, self._room):
            return False
        for i in range(width):
            self._times_root(row_of(self.weights, i, width), row_of(matrix, i, width))
        for i in range(width):
            for j in range(width):
                self._room.first[j] = self.weights[j * width + i]
            self._times_root(row_of(self._core, i, width), self._room.first)
            self._core[i * width + i] += 1
        if not cholesky(self._core, width, width, self._room):
            return False
        for i in range(width):
            line = row_of(self.weights, i, width)
            substitute_forwards(self._core, width, width, line)
            substitute_backwards(self._core, width, width, line)
            substitute_backwards(self.covariance, width, width, line)
        return True

    @native
    def _times_root(self, target: Vector, vector: Vector) -> None:
        for i in range(self._width):
            target[i] = dot(self.covariance[i * self._width + i :], vector[i:], self._width - i)


def woodbury_weights(covariances: Array, matrices: Array) -> tuple[Array, Array]:
    """For stacks of C and M: whether each sum is positive definite, and the weights."""
    count: int = len(matrices)
    width: int = matrices.shape[1]
    size = width * width
    blocks = Rows(covariances.reshape(count, size), count, size)
    added = Rows(matrices.reshape(count, size), count, size)
    guard = Guard()
    woodbury = Woodbury(width, guard)
    found = np.zeros(count), np.zeros((count, width, width))
    definite = as_vector(found[0])
    weights = as_vector(found[1])
    for row in range(count):
        copy(woodbury.covariance, blocks.at(row), size)
        if woodbury.update(added.at(row)):
            definite[row] = 1.0
            copy(row_of(weights, row, size), woodbury.weights, size)
    guard.raise_kept()
    return found[0] > 0, found[1]
