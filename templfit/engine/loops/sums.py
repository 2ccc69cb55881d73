"""The slopes of sums over samples, for the variances of predicted yields."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.crew import Room
from templfit.engine.loops.elimination import Elimination
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.total import Total
from templfit.engine.loops.vectors import Rows, add_products, add_scaled, copy_scaled, fill, row_of
from templfit.engine.native import Vector, as_vector, native, without_gil


def profiled_slopes(total: Total, elimination: Elimination, block: int, weights: Array) -> tuple[Array, Array]:
    """For sums of a block's rows with ``weights`` [sums, rows], at the point that was differentiated last.

    Returns their slopes [sums, bins, columns] if the leaves follow the columns, and the variances [sums, bins] that
    the leaves have besides. Those are independent of everything else.
    """
    table = total.prediction.table
    pattern = total.pattern
    if elimination.pattern is not pattern or not 0 <= block < table.blocks:
        raise ValueError("the factors or the block belong to another model")
    sums: int = len(weights)
    by_row = Rows(weights, sums, table.row_starts[block + 1] - table.row_starts[block])
    width = pattern.width(block)
    first = pattern.bin_starts[pattern.tile_starts[block]]
    count = pattern.bin_starts[pattern.tile_starts[block + 1]] - first
    found = np.empty((sums, count, width)), np.zeros((sums, count))
    slopes = as_vector(found[0])
    variances = as_vector(found[1])
    room = total.crew.room
    with without_gil:
        for tile in range(pattern.tile_starts[block], pattern.tile_starts[block + 1]):
            bins = pattern.bins(tile)
            for k in range(sums):
                _find_slopes(total.slopes, block, tile, by_row.at(k), room)
                elimination.leaves.profile(tile, room.by_leaf, room.panel, width, room)
                start = k * count + pattern.bin_starts[tile] - first
                _store(slopes, variances, start, width, bins, pattern.depths[tile], room)
    return found


@native
def _store(slopes: Vector, variances: Vector, start: int, width: int, bins: int, depths: int, room: Room) -> None:
    for depth in range(depths):
        lanes = row_of(room.by_leaf, depth, bins)
        add_products(variances[start:], lanes, lanes, bins)
    for b in range(bins):
        for i in range(width):
            slopes[(start + b) * width + i] = room.panel[i * bins + b]


@native
def _find_slopes(slopes: Slopes, block: int, tile: int, by_row: Vector, room: Room) -> None:
    """Sets the room's panel, and its vector by leaf."""
    bins = slopes.pattern.bins(tile)
    rows = slopes.table.strip_rows
    first_row = slopes.table.row_starts[block]
    lanes = room.first
    fill(room.panel, 0.0, slopes.pattern.width(block) * bins)
    for strip in range(slopes.table.strip_starts[tile], slopes.table.strip_starts[tile + 1]):
        weight = by_row[rows[strip] - first_row]
        if weight == 0:
            continue
        copy_scaled(lanes, weight, slopes.prediction.cell_yields[slopes.table.cell_starts[strip] :], bins)
        slopes.add_through_scale(room.panel, strip, lanes)
        copy_scaled(lanes, weight, slopes.prediction.multipliers[slopes.table.cell_starts[strip] :], bins)
        slopes.add_through_template(room.panel, block, strip, lanes, room)
    for layer in range(slopes.table.layer_starts[tile], slopes.table.layer_starts[tile + 1]):
        is_leaf = layer < slopes.table.first_shared_layer(tile)
        of_layer = row_of(room.by_leaf, layer - slopes.table.layer_starts[tile], bins) if is_leaf else lanes
        fill(of_layer, 0.0, bins)
        for link in range(slopes.table.link_starts[layer], slopes.table.link_starts[layer + 1]):
            weight = by_row[rows[slopes.table.link_strips[link]] - first_row]
            add_scaled(of_layer, weight, slopes.link_slopes[slopes.table.link_lane_starts[link] :], bins)
        if not is_leaf:
            slopes.add_through_layer(room.panel, layer, of_layer, bins)
