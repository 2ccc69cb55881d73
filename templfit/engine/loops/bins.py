"""The bins of a model, as flat arrays.

    yield[bin] = sum over samples of  scale * gain * (per-bin factors) * template  +  added errors

A *row* is one sample in the bins that share its scale. The scale is a product of *factors*, each a curve of one
variable; those of one block with the same kind of curve form a *run*. The template is the nominal plus *shifts*, each
driven by a *slot* of the block: a variable with an even curve of it.

A *tile* is a set of bins that are built alike, and are worked on side by side. A *strip* is a row's part of a tile,
with a *cell* for each bin; rows that are empty there may be left out. A *layer* is a variable for each bin of a tile,
which acts on the strips that it has *links* to. The first layers are the tile's leaves. The others are shared with
other bins, or are formulas, and count towards the columns of the parameters behind them.

Blocks, columns, tiles and leaves are those of the ``Pattern``.
"""

from dataclasses import dataclass

from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.vectors import Owner
from templfit.engine.native import Index, Vector, native

# What a layer does.
SCALES_CELLS = 0
ADDS_ERROR = 1  # itself times the scaled error of one strip
ADDS_POOLED_ERROR = 2  # itself times the root of the strips' summed variances


@dataclass
class BinTable(Owner):
    pattern: Pattern
    blocks: int  # They are the first of the pattern's.
    bins: int
    room_size: int  # for the rows or twice the slots of a block, the factors of a run, and the strips of a tile

    # By block
    row_starts: Index
    run_starts: Index
    slot_starts: Index
    by_row_starts: Index  # of a matrix [rows, columns]
    is_bent: Index  # whether any template is logarithmic, floored or renormalised
    is_renormalised: Index

    # By row
    is_logarithmic: Index
    row_floors: Vector
    totals: Vector  # to which the template is renormalised, or NaN
    per_totals: Vector  # their reciprocals, or 0
    scale_starts: Index  # of its factors
    scale_columns: Index
    shift_starts: Index
    shift_slots: Index  # within the block
    shift_columns: Index

    # By run, and by factor in the order of the runs
    run_columns: Index
    run_variables: Index
    run_radii: Vector
    is_log_inside: Index  # whether the curves give the logarithms of the factors
    is_log_outside: Index
    factor_starts: Index
    factor_rows: Index
    factor_places: Index  # in the order of the rows
    factor_terms: Vector  # for each run, [terms, factors]

    # By slot
    slot_columns: Index
    slot_variables: Index
    slot_radii: Vector
    slot_terms: Vector  # [slots, terms]

    # By tile, and by bin
    strip_starts: Index
    layer_starts: Index
    panel_starts: Index  # of a matrix [columns, bins]
    positions: Index  # among the model's bins
    floors: Vector
    errors: Vector  # of the count; 0 if it is Poisson

    # By strip, and by cell
    strip_rows: Index
    cell_starts: Index
    size_starts: Index
    sizes: Vector  # for each strip, [shifts, 2, bins]
    nominals: Vector
    gains: Vector
    reaches: Vector  # how far a cell can be shifted, which sets the scale for rounding its floor

    # By layer, and by its bins
    layer_kinds: Index
    link_starts: Index
    lane_starts: Index
    lane_variables: Index
    dependency_starts: Index  # none for a leaf
    dependency_columns: Index
    dependency_slopes: Index  # among those of the formulas; one past them is the slope 1 of a parameter in itself

    # By link, and by its bins
    link_strips: Index
    link_lane_starts: Index
    link_errors: Vector

    @native
    def first_strip(self, block: int) -> int:
        return self.strip_starts[self.pattern.tile_starts[block]]

    @native
    def first_shift(self, block: int) -> int:
        return self.shift_starts[self.row_starts[block]]

    @native
    def bins_of(self, strip: int) -> int:
        return self.cell_starts[strip + 1] - self.cell_starts[strip]

    @native
    def by_row_start(self, block: int, row: int) -> int:
        return self.by_row_starts[block] + (row - self.row_starts[block]) * self.pattern.width(block)

    @native
    def first_shared_layer(self, tile: int) -> int:
        return self.layer_starts[tile] + self.pattern.depths[tile]
