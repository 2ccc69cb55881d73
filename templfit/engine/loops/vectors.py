"""Vectors: who keeps them alive, and the few operations on whole ones."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.native import Index, Vector, as_index, as_vector, native


class Owner:
    """Keeps the arrays that its vectors point into."""

    _arrays: list[Array]

    def __init__(self) -> None:
        self._arrays = []

    def keep(self, values: Array) -> Vector:
        self._arrays.append(np.ascontiguousarray(values, np.float64))
        return as_vector(self._arrays[len(self._arrays) - 1])

    def keep_index(self, values: Array) -> Index:
        self._arrays.append(np.ascontiguousarray(values, np.intp))
        return as_index(self._arrays[len(self._arrays) - 1])

    def zeros(self, size: int) -> Vector:
        return self.keep(np.zeros(size))

    def zero_index(self, size: int) -> Index:
        return self.keep_index(np.zeros(size, np.intp))


@native
def row_of(matrix: Vector, number: int, width: int) -> Vector:
    """Matrices are stored row after row."""
    return matrix[number * width : (number + 1) * width]


@native
def fill(target: Vector, value: float, size: int) -> None:
    for k in range(size):
        target[k] = value


@native
def copy(target: Vector, source: Vector, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@native
def copy_scaled(target: Vector, factor: float, source: Vector, size: int) -> None:
    for k in range(size):
        target[k] = factor * source[k]


@native
def add_scaled(target: Vector, factor: float, source: Vector, size: int) -> None:
    for k in range(size):
        target[k] += factor * source[k]


@native
def dot(left: Vector, right: Vector, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += left[k] * right[k]
    return total
