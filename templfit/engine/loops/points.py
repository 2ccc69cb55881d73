"""The compiled terms at many points, for Python. Tables have a row for each point, or one for all."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.objective import NO_MATRIX
from templfit.engine.loops.pattern import Hessian
from templfit.engine.loops.total import Total
from templfit.engine.loops.vectors import Rows, copy, row_of
from templfit.engine.native import as_array, as_vector, without_gil


def values_at(total: Total, x: Array, count: int, softness: float) -> Array:
    total.check_rows(count)
    points = Rows(x, count, total.size)
    found = np.empty(count)
    values = as_vector(found)
    with without_gil:
        for row in range(count):
            total.choose(row)
            values[row] = total.evaluate(points.at(row), softness)
    total.guard.raise_kept()
    return found


def slopes_at(total: Total, x: Array, count: int, softness: float) -> tuple[Array, Array, Array]:
    """The values, gradients and misfits."""
    total.check_rows(count)
    points = Rows(x, count, total.size)
    found = np.empty(count), np.empty((count, total.size)), np.empty(count)
    values = as_vector(found[0])
    gradients = as_vector(found[1])
    misfits = as_vector(found[2])
    with without_gil:
        for row in range(count):
            total.choose(row)
            values[row] = total.evaluate(points.at(row), softness)
            total.differentiate(NO_MATRIX)
            copy(row_of(gradients, row, total.size), total.gradient, total.size)
            misfits[row] = total.misfit()
    total.guard.raise_kept()
    return found


def hessians_at(total: Total, x: Array, count: int, softness: float, is_exact: bool) -> tuple[Array, list[Hessian]]:
    """The gradients, and the Hessians or else the Fisher matrices."""
    total.check_rows(count)
    points = Rows(x, count, total.size)
    found = np.empty((count, total.size))
    gradients = as_vector(found)
    hessians = []
    for row in range(count):
        hessian = Hessian(total.pattern)
        with without_gil:
            total.choose(row)
            total.predict(points.at(row), softness)
            total.fill_hessian(is_exact)
            copy(row_of(gradients, row, total.size), total.gradient, total.size)
            hessian.copy_from(total.hessian)
        total.guard.raise_kept()
        hessians.append(hessian)
    return found, hessians


def yields_at(total: Total, x: Array, softness: float) -> Array:
    """[points, bins], in the model's order."""
    table = total.prediction.table
    count: int = len(x)
    points = Rows(x, count, total.size)
    found = np.empty((count, table.bins))
    yields = as_vector(found)
    with without_gil:
        for row in range(count):
            total.predict(points.at(row), softness)
            for bin_ in range(table.bins):
                yields[row * table.bins + table.positions[bin_]] = total.counts.expected(bin_)
    total.guard.raise_kept()
    return found


def cell_yields_at(total: Total, x: Array) -> Array:
    """[points, cells], in the table's order."""
    table = total.prediction.table
    cells = table.cell_starts[table.first_strip(table.blocks)]
    count: int = len(x)
    points = Rows(x, count, total.size)
    found = np.empty((count, cells))
    yields = as_vector(found)
    with without_gil:
        for row in range(count):
            total.predict(points.at(row), 0.0)
            copy(row_of(yields, row, cells), total.prediction.cell_yields, cells)
    total.guard.raise_kept()
    return found


def latest_multipliers(total: Total) -> Array:
    """Of the cells, at the point that was predicted last."""
    table = total.prediction.table
    return as_array(total.prediction.multipliers, table.cell_starts[table.first_strip(table.blocks)]).copy()
