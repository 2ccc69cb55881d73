"""The slopes of sums over samples, for the variances of predicted yields."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.elimination import Elimination
from templfit.engine.loops.total import Total
from templfit.engine.loops.vectors import Rows, dot, row_of
from templfit.engine.native import Vector, as_vector, native, without_gil


def profiled_slopes(total: Total, elimination: Elimination, block: int, weights: Array) -> tuple[Array, Array]:
    """For sums of a block's rows with ``weights`` [sums, rows], at the point that was differentiated last.

    Returns their slopes [bins, sums, columns] if the leaves follow the columns, and the variances [bins, sums] that
    the leaves have besides. Those are independent of everything else.
    """
    table = total.prediction.table
    if elimination.pattern is not total.pattern or not 0 <= block < table.blocks:
        raise ValueError("the factors or the block belong to another model")
    sums: int = len(weights)
    by_row = Rows(weights, sums, table.row_starts[block + 1] - table.row_starts[block])
    width = total.pattern.width(block)
    first = total.pattern.bin_starts[block]
    bins = total.pattern.bin_starts[block + 1] - first
    found = np.zeros((bins, sums, width)), np.empty((bins, sums))
    slopes = as_vector(found[0])
    variances = as_vector(found[1])
    by_leaf = total.crew.room.by_leaf
    with without_gil:
        for k in range(bins * sums):
            bin_ = first + k // sums
            _find_slopes(total, block, bin_, by_row.at(k % sums), row_of(slopes, k, width), by_leaf)
            elimination.profile_leaves(block, bin_, by_leaf, row_of(slopes, k, width))
            variances[k] = dot(by_leaf, by_leaf, total.pattern.leaf_starts[bin_ + 1] - total.pattern.leaf_starts[bin_])
    return found


@native
def _weight_of(total: Total, block: int, cell: int, by_row: Vector) -> float:
    return by_row[total.slopes.table.cell_rows[cell] - total.slopes.table.row_starts[block]]


@native
def _find_slopes(total: Total, block: int, bin_: int, by_row: Vector, by_column: Vector, by_leaf: Vector) -> None:
    on_yields = total.crew.room.on_yields
    on_templates = total.crew.room.on_templates
    first = total.slopes.table.cell_starts[bin_]
    for cell in range(first, total.slopes.table.cell_starts[bin_ + 1]):
        weight = _weight_of(total, block, cell, by_row)
        on_yields[cell - first] = weight * total.prediction.cell_yields[cell]
        on_templates[cell - first] = weight * total.prediction.multipliers[cell]
    total.slopes.add_through_scales(by_column, block, bin_, on_yields, total.crew.room)
    total.slopes.add_through_shifts(by_column, block, bin_, on_templates, total.crew.room)
    first_leaf = total.pattern.leaf_starts[bin_]
    for leaf in range(first_leaf, total.pattern.leaf_starts[bin_ + 1]):
        slope = 0.0
        for link in range(total.slopes.table.link_starts[leaf], total.slopes.table.link_starts[leaf + 1]):
            weight = _weight_of(total, block, total.slopes.table.link_cells[link], by_row)
            slope += weight * total.prediction.link_slopes[link]
        by_leaf[leaf - first_leaf] = slope
