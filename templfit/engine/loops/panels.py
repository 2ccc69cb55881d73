"""A *panel* is a matrix [columns, bins] for the bins of one tile; a vector over those bins is called ``lanes``.

Each loop here runs along the bins. For a tile of one bin that would be all overhead, so it then runs along the columns.
"""

from templfit.engine.loops.crew import Room
from templfit.engine.loops.dense import add_outer_products, add_product
from templfit.engine.loops.vectors import add_products, add_scaled, copy_scaled, dot, fill, multiply, row_of
from templfit.engine.native import Vector, native

_TALL = 4  # bins for each column, from which dot products are the quicker way to a panel's square


@native
def weigh_panel(target: Vector, lanes: Vector, panel: Vector, width: int, bins: int) -> None:
    if bins == 1:
        copy_scaled(target, lanes[0], panel, width)
        return
    for i in range(width):
        multiply(row_of(target, i, bins), lanes, row_of(panel, i, bins), bins)


@native
def add_weighted_panel(target: Vector, lanes: Vector, panel: Vector, width: int, bins: int) -> None:
    if bins == 1:
        add_scaled(target, lanes[0], panel, width)
        return
    for i in range(width):
        add_products(row_of(target, i, bins), lanes, row_of(panel, i, bins), bins)


@native
def add_sums_over_bins(by_column: Vector, lanes: Vector, panel: Vector, width: int, bins: int) -> None:
    if bins == 1:
        add_scaled(by_column, lanes[0], panel, width)
        return
    for i in range(width):
        by_column[i] += dot(lanes, row_of(panel, i, bins), bins)


@native
def add_sums_over_columns(lanes: Vector, by_column: Vector, panel: Vector, width: int, bins: int, room: Room) -> None:
    if bins == 1:
        lanes[0] += dot(by_column, panel, width)
        return
    picked = 0
    for i in range(width):
        picked = room.pick(picked, by_column[i], i * bins)
    room.add_picked(picked, lanes, panel, bins)


@native
def add_outer_panel(panel: Vector, by_column: Vector, lanes: Vector, width: int, bins: int) -> None:
    if bins == 1:
        add_scaled(panel, lanes[0], by_column, width)
        return
    for i in range(width):
        if by_column[i] != 0:
            add_scaled(row_of(panel, i, bins), by_column[i], lanes, bins)


@native
def multiply_panel(target: Vector, matrix: Vector, panel: Vector, width: int, bins: int, room: Room) -> None:
    """By a symmetric matrix that has both its triangles."""
    fill(target, 0.0, width * bins)
    if bins == 1:
        add_product(target, matrix, panel, width, room)
        return
    for i in range(width):
        add_sums_over_columns(row_of(target, i, bins), row_of(matrix, i, width), panel, width, bins, room)


@native
def add_panel_square(matrix: Vector, lanes: Vector, panel: Vector, width: int, bins: int, room: Room) -> None:
    """Adds panel diag(lanes) panel' to an upper triangle. It uses ``room.other_panel``."""
    if bins >= _TALL * width:
        weighted = room.other_panel
        for i in range(width):
            multiply(weighted, lanes, row_of(panel, i, bins), bins)
            for j in range(i, width):
                matrix[i * width + j] += dot(weighted, row_of(panel, j, bins), bins)
        return
    by_bin = room.other_panel
    for b in range(bins):
        for i in range(width):
            by_bin[b * width + i] = panel[i * bins + b]
    add_outer_products(matrix, width, by_bin, lanes, bins, room)
