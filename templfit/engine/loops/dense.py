"""Symmetric matrices, of which only the upper triangle is kept, and their factors U with U' U = matrix."""

from importlib import import_module
from math import sqrt

from templfit.engine.loops.crew import PICKED_AT_ONCE, Room
from templfit.engine.loops.vectors import add_scaled, copy, dot, row_of
from templfit.engine.native import Vector, as_array, calls_python, native

LARGE_MATRIX = 160  # From this width on, LAPACK is clearly faster on a full matrix.
_HUGE = 600  # and from this one, also on a sparse one, since that fills in
_SPARSE = 0.15  # If fewer of the entries are filled, it pays to pass over the zeros.
_FEW_ROWS = 8  # are not worth a call to Python


@native
def _is_sparse(entries: Vector, count: int) -> bool:
    filled = 0
    for k in range(count):
        if entries[k] != 0:
            filled += 1
    return filled < _SPARSE * count


@native
def add_outer_products(matrix: Vector, width: int, rows: Vector, weights: Vector, count: int, room: Room) -> None:
    """Adds each of the rows times itself and its weight."""
    if width >= LARGE_MATRIX and count > _FEW_ROWS and not _is_sparse(rows, count * width):
        _add_outer_products_by_blas(matrix, width, rows, weights, count, room)
        return
    for first in range(0, count, PICKED_AT_ONCE):
        last = min(first + PICKED_AT_ONCE, count)
        start = width
        end = 0
        for k in range(first, last):
            start = _start_of_entries(row_of(rows, k, width), start)
            end = _end_of_entries(row_of(rows, k, width), end, width)
        for i in range(start, end):
            picked = 0
            for k in range(first, last):
                picked = room.pick(picked, weights[k] * rows[k * width + i], k * width + i)
            room.add_picked(picked, matrix[i * width + i :], rows, end - i)


@native
def _start_of_entries(row: Vector, latest: int) -> int:
    start = 0
    while start < latest and row[start] == 0:
        start += 1
    return start


@native
def _end_of_entries(row: Vector, earliest: int, width: int) -> int:
    """Where the row's last zeros begin. With that, a banded matrix costs as much as its band."""
    end = width
    while end > earliest and row[end - 1] == 0:
        end -= 1
    return end


@native
def copy_upper(target: Vector, source: Vector, width: int) -> None:
    for i in range(width):
        copy(target[i * width + i :], source[i * width + i :], width - i)


@native
def cholesky(matrix: Vector, width: int, pivots: int, room: Room) -> bool:
    """Turns the first rows into those of U, and the others into what is left when those variables are eliminated.

    Returns whether the eliminated part is positive definite. If not, the matrix means nothing.
    """
    if pivots == width and width >= LARGE_MATRIX and (width >= _HUGE or not _is_sparse(matrix, width * width)):
        return _cholesky_by_lapack(matrix, width, room)
    end = 0
    for i in range(width):
        row = matrix[i * width + i :]
        picked = 0
        for k in range(min(i, pivots)):
            picked = room.pick(picked, -matrix[k * width + i], k * width + i)
        room.add_picked(picked, row, matrix, end - i)
        if i < pivots:
            if not row[0] > 0:
                return False
            end = _end_of_entries(row_of(matrix, i, width), end, width)
            inverse_root = 1 / sqrt(row[0])
            for j in range(end - i):
                row[j] *= inverse_root
    return True


@native
def substitute_forwards(factor: Vector, width: int, pivots: int, vector: Vector) -> None:
    """Applies the inverse of U', which also moves the right-hand side onto the variables that are left."""
    for i in range(pivots):
        row = factor[i * width + i :]
        vector[i] /= row[0]
        if vector[i] != 0:
            add_scaled(vector[i + 1 :], -vector[i], row[1:], width - i - 1)


@native
def substitute_backwards(factor: Vector, width: int, pivots: int, vector: Vector) -> None:
    """Completes the solution, if the vector has that of the variables that were left."""
    for i in range(pivots - 1, -1, -1):
        row = factor[i * width + i :]
        vector[i] = (vector[i] - dot(row[1:], vector[i + 1 :], width - i - 1)) / row[0]


@native
def complete_inverse(inverse: Vector, factor: Vector, width: int, pivots: int, room: Room) -> None:
    """Fills both triangles, given the covariance of the variables that were left (Takahashi's recurrence)."""
    if pivots == width and width >= LARGE_MATRIX:
        copy_upper(inverse, factor, width)
        _invert_by_lapack(inverse, width, room)
        for i in range(width):
            _mirror_row(inverse, width, i)
        return
    for i in range(pivots - 1, -1, -1):
        row = row_of(inverse, i, width)
        factors = row_of(factor, i, width)
        reciprocal = 1 / factors[i]
        picked = 0
        for k in range(i + 1, width):
            row[k] = 0.0
            picked = room.pick(picked, -reciprocal * factors[k], k * width + i + 1)
        room.add_picked(picked, row[i + 1 :], inverse, width - i - 1)
        row[i] = reciprocal * (reciprocal - dot(factors[i + 1 :], row[i + 1 :], width - i - 1))
        _mirror_row(inverse, width, i)


@native
def _mirror_row(matrix: Vector, width: int, i: int) -> None:
    for j in range(i + 1, width):
        matrix[j * width + i] = matrix[i * width + j]


@native
def add_product(target: Vector, matrix: Vector, vector: Vector, width: int, room: Room) -> None:
    """The matrix has both triangles."""
    picked = 0
    for k in range(width):
        picked = room.pick(picked, vector[k], k * width)
    room.add_picked(picked, target, matrix, width)


def by_lapack(function: str, *arrays: object) -> float | None:
    """Small models need not wait for SciPy to be imported."""
    outcome: float | None = getattr(import_module("templfit.engine.lapack"), function)(*arrays)
    return outcome


@calls_python
def _add_outer_products_by_blas(
    matrix: Vector, width: int, rows: Vector, weights: Vector, count: int, room: Room
) -> None:
    arrays = as_array(matrix, width * width), as_array(rows, count * width), as_array(weights, count)
    room.guard.call(by_lapack, ("add_outer_products", *arrays))


@calls_python
def _cholesky_by_lapack(matrix: Vector, width: int, room: Room) -> bool:
    return room.guard.call(by_lapack, ("factorise", as_array(matrix, width * width))) > 0


@calls_python
def _invert_by_lapack(factor: Vector, width: int, room: Room) -> None:
    room.guard.call(by_lapack, ("invert", as_array(factor, width * width)))
