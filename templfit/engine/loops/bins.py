"""The bins of a model, as flat arrays.

    yield[bin] = sum over its cells of  scale[row] * gain * (leaves that scale the cell) * template  +  added errors

A *row* is one sample in the bins that share its scale, and a *cell* is a row's part of one bin. Cells that are always
empty are left out. The scale is a product of *factors*, each a curve of one variable; those of one block with the same
kind of curve form a *run*. A template is the nominal plus sizes times amounts, one for each *slot* of the block: a unit
curve of one variable. A *link* joins a leaf to a cell. Blocks, columns and leaves are those of the ``Pattern``.
"""

from dataclasses import dataclass

from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.vectors import Owner
from templfit.engine.native import Index, Vector, native

# What a leaf does.
SCALES_CELLS = 0
ADDS_ERROR = 1  # itself times the scaled error of one cell
ADDS_POOLED_ERROR = 2  # itself times the root of the bin's summed variances

UNIT_CURVE_COUNT = 3
NO_SIZES = -1


@dataclass
class BinTable(Owner):
    pattern: Pattern
    blocks: int  # They are the first of the pattern's.
    bins: int
    curves: int
    room_size: int  # the most of anything that a block has, but for bins, cells and leaves; or that a bin has

    # By block
    row_starts: Index
    run_starts: Index
    slot_starts: Index
    by_row_starts: Index  # of a matrix [rows, columns]
    by_bin_starts: Index  # of a matrix [bins, columns]
    by_row_slot_starts: Index  # of a matrix [rows, slots]
    is_bent: Index  # whether any template is logarithmic, floored or renormalised
    is_renormalised: Index

    # By row
    is_logarithmic: Index
    row_floors: Vector
    totals: Vector  # to which the template is renormalised, or NaN
    per_totals: Vector  # their reciprocals, or 0

    # By bin
    positions: Index  # among the model's bins
    cell_starts: Index
    floors: Vector
    errors: Vector  # of the count; 0 if it is Poisson

    # By cell
    cell_rows: Index
    nominals: Vector
    gains: Vector
    reaches: Vector  # how far it can be shifted, which sets the scale for rounding its floor
    size_starts: Index  # of its size for each slot; or NO_SIZES
    sizes: Vector

    # By leaf, and by link
    leaf_kinds: Index
    link_starts: Index
    link_cells: Index
    link_errors: Vector

    # By run, and by factor
    run_columns: Index
    run_variables: Index
    run_radii: Vector
    is_log_inside: Index  # whether the curves give the logarithms of the factors
    is_log_outside: Index
    factor_starts: Index
    factor_rows: Index
    factor_terms: Vector  # for each run, [terms, factors]

    # By slot, and by distinct variable and radius
    slot_columns: Index
    slot_curves: Index  # among [curves, unit curves]
    curve_variables: Index
    curve_radii: Vector
    unit_terms: Vector  # [terms, unit curves]

    @native
    def slots(self, block: int) -> int:
        return self.slot_starts[block + 1] - self.slot_starts[block]

    @native
    def first_cell(self, block: int) -> int:
        return self.cell_starts[self.pattern.bin_starts[block]]

    @native
    def by_row_start(self, block: int, row: int) -> int:
        return self.by_row_starts[block] + (row - self.row_starts[block]) * self.pattern.width(block)

    @native
    def by_bin_start(self, block: int, bin_: int) -> int:
        return self.by_bin_starts[block] + (bin_ - self.pattern.bin_starts[block]) * self.pattern.width(block)

    @native
    def by_row_slot_start(self, block: int, row: int) -> int:
        return self.by_row_slot_starts[block] + (row - self.row_starts[block]) * self.slots(block)
