"""Vectors: who keeps them alive, and the few operations on whole ones."""

from typing import final

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.engine.native import Index, Vector, as_index, as_vector, native, registers

_LANES = 8  # running sums of a dot product: two vector registers


class Owner:
    """Keeps the arrays that its vectors point into."""

    _arrays: list[Array]

    def __init__(self) -> None:
        self._arrays = []

    def _kept(self, values: ArrayLike, kind: type) -> Array:
        array: Array = np.ascontiguousarray(values, kind)
        if not array.flags.aligned:  # as one that came over a network may not be
            array = array.copy()
        self._arrays.append(array)
        return array

    def keep(self, values: ArrayLike) -> Vector:
        return as_vector(self._kept(values, np.float64))

    def keep_index(self, values: ArrayLike) -> Index:
        return as_index(self._kept(values, np.intp))

    def zeros(self, size: int) -> Vector:
        array = np.zeros(size)
        self._arrays.append(array)
        return as_vector(array)

    def zero_index(self, size: int) -> Index:
        return self.keep_index(np.zeros(size, np.intp))


@final
class Rows(Owner):
    """A table from Python with a row for each of ``count`` points. A single row stands for all."""

    _values: Vector
    _width: int
    _step: int

    def __init__(self, table: Array, count: int, width: int) -> None:
        super().__init__()
        if table.shape != (count, width) and table.shape != (1, width):
            raise ValueError(f"{count} rows of {width} numbers are needed, not an array of shape {table.shape}")
        self._values = self.keep(table)
        self._width = width
        self._step = width if len(table) > 1 else 0

    @native
    def at(self, row: int) -> Vector:
        return self._values[row * self._step : row * self._step + self._width]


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
def multiply(target: Vector, left: Vector, right: Vector, size: int) -> None:
    for k in range(size):
        target[k] = left[k] * right[k]


@native
def add_products(target: Vector, left: Vector, right: Vector, size: int) -> None:
    for k in range(size):
        target[k] += left[k] * right[k]


@native
def total_of(values: Vector, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += values[k]
    return total


@native
def dot(left: Vector, right: Vector, size: int) -> float:
    """The compiler may not reorder one running sum, so there are several."""
    if size == 1:
        return left[0] * right[0]
    sums = registers(_LANES)
    for i in range(_LANES):
        sums[i] = 0.0
    whole = size - size % _LANES
    for k in range(0, whole, _LANES):
        for i in range(_LANES):
            sums[i] += left[k + i] * right[k + i]
    total = 0.0
    for k in range(whole, size):
        total += left[k] * right[k]
    # Of a fixed length, this loop would make the compiler choose registers half as wide.
    for i in range(min(whole, _LANES)):
        total += sums[i]
    return total


@native
def clip(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    if value < low:
        return low
    return high if value > high else value
