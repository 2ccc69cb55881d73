"""How the weighted yields change when one parameter moves to each place of a grid, and all others stay."""

from dataclasses import dataclass
from math import exp
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.bins import UNIT_CURVE_COUNT, BinTable
from templfit.engine.loops.curves import CURVE_TERMS, curve_values, is_inside
from templfit.engine.loops.inverse import Inverse
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.poisson import NUDGE
from templfit.engine.loops.total import Total
from templfit.engine.loops.vectors import Owner, add_scaled, copy, copy_scaled, fill, row_of
from templfit.engine.native import Index, Vector, as_vector, native

NOT_CURVED = -1
_LARGEST_FACTOR = 1e30  # keeps products of factors finite
_RIDGE = 1e-10  # of the diagonal: it lets a matrix with flat directions be inverted
_LEAST_RIDGE = 1e-30  # for a parameter that has no effect at all


@dataclass
class Grid(Owner):
    size: int
    places: Vector
    curved_count: int
    curved: Index  # the parameters with an interpolated effect
    ranks: Index  # by variable: its place among those, or NOT_CURVED
    prior_weights: Vector  # of those: 1 / (2 sigma^2), or 0 without a Gaussian of their own
    factors: Vector  # [factors, places]
    unit_values: Vector  # [curves, unit curves, places]


def curves_at(table: BinTable, places: Array) -> tuple[Array, Array]:
    """The last two fields of a grid."""
    size: int = len(places)
    runs = table.run_starts[table.blocks]
    found = np.empty((table.factor_starts[runs], size)), np.empty((table.curves * UNIT_CURVE_COUNT, size))
    scratch = np.array(places, np.float64), np.empty(max(table.room_size, UNIT_CURVE_COUNT))
    grid = as_vector(scratch[0])
    values = as_vector(scratch[1])
    factors = as_vector(found[0])
    unit_values = as_vector(found[1])
    for run in range(runs):
        for place in range(size):
            _factors_at(table, run, grid[place], values)
            for k in range(table.factor_starts[run], table.factor_starts[run + 1]):
                factors[k * size + place] = values[k - table.factor_starts[run]]
    for curve in range(table.curves):
        for place in range(size):
            curve_values(values, table.unit_terms, UNIT_CURVE_COUNT, grid[place], table.curve_radii[curve])
            for k in range(UNIT_CURVE_COUNT):
                unit_values[(curve * UNIT_CURVE_COUNT + k) * size + place] = values[k]
    return found


@native
def _factors_at(table: BinTable, run: int, x: float, values: Vector) -> None:
    first = table.factor_starts[run]
    count = table.factor_starts[run + 1] - first
    curve_values(values, table.factor_terms[CURVE_TERMS * first :], count, x, table.run_radii[run])
    is_logarithm = table.is_log_inside[run] if is_inside(x, table.run_radii[run]) else table.is_log_outside[run]
    for k in range(count):
        values[k] = min(exp(values[k]) if is_logarithm else values[k], _LARGEST_FACTOR)


@final
class Tilts(Owner):
    """At the point that ``total`` has differentiated last."""

    changes: Vector  # [curved, places]
    variances: Vector  # of the curved parameters, by the Fisher matrix
    _total: Total
    _table: BinTable
    _pattern: Pattern
    _grid: Grid
    _inverse: Inverse
    _shift: Vector
    _profile: Vector
    _slot_weights: Vector

    def __init__(self, total: Total, grid: Grid) -> None:
        super().__init__()
        self._total = total
        self._table = total.slopes.table
        self._pattern = total.pattern
        self._grid = grid
        self._inverse = Inverse(total.elimination)
        self.changes = self.zeros(grid.curved_count * grid.size)
        self.variances = self.zeros(grid.curved_count)
        self._shift = self.zeros(total.size)
        self._profile = self.zeros(self._table.room_size)
        self._slot_weights = self.zeros(self._table.room_size)

    @native
    def weigh_by_slopes(self) -> None:
        """Each bin has the slope of its term as its weight."""
        fill(self.changes, 0.0, self._grid.curved_count * self._grid.size)
        weights = self._total.crew.room.by_factor
        for run in range(self._table.run_starts[self._table.blocks]):
            first = self._table.factor_starts[run]
            for k in range(self._table.factor_starts[run + 1] - first):
                weights[k] = self._total.slopes.row_weights[self._table.factor_rows[first + k]]
            self._add_run(run, weights)
        for block in range(self._table.blocks):
            self._add_slots(block, self._total.slopes.slot_weights[self._table.slot_starts[block] :])

    @native
    def weigh_by_profiles(self) -> bool:
        """Each parameter has weights of its own: the bends of the terms times how the yields follow its profile.

        Returns whether the Fisher matrix could be inverted.
        """
        self._total.fill_hessian(False)
        self._total.hessian.find_diagonal(self._shift)
        for k in range(self._total.size):
            self._shift[k] = _RIDGE * self._shift[k] + _LEAST_RIDGE
        if not self._total.elimination.factorise(self._shift):
            return False
        self._inverse.update()
        fill(self.changes, 0.0, self._grid.curved_count * self._grid.size)
        for block in range(self._table.blocks):
            self._add_profiles(block)
        return True

    @native
    def _add_profiles(self, block: int) -> None:
        width = self._pattern.width(block)
        self._inverse.choose(block)
        for i in range(width):
            rank = self._grid.ranks[self._pattern.columns[self._pattern.column_starts[block] + i]]
            if rank != NOT_CURVED:
                self.variances[rank] = self._inverse.covariance[i * width + i]
        by_row = self._total.bending.partners
        start = self._table.by_row_starts[block]
        fill(by_row[start:], 0.0, self._table.by_row_starts[block + 1] - start)
        fill(self._slot_weights, 0.0, self._table.slots(block))
        for bin_ in range(self._pattern.bin_starts[block], self._pattern.bin_starts[block + 1]):
            self._find_profile(block, bin_)
            self._weigh_bin(block, bin_, by_row)
        weights = self._total.crew.room.by_factor
        for run in range(self._table.run_starts[block], self._table.run_starts[block + 1]):
            first = self._table.factor_starts[run]
            for k in range(self._table.factor_starts[run + 1] - first):
                start = self._table.by_row_start(block, self._table.factor_rows[first + k])
                weights[k] = by_row[start + self._table.run_columns[run]]
            self._add_run(run, weights)
        self._add_slots(block, self._slot_weights)

    @native
    def _find_profile(self, block: int, bin_: int) -> None:
        """The weights of one bin, by column."""
        width = self._pattern.width(block)
        by_column = self._total.crew.room.by_column
        by_leaf = self._total.crew.room.by_leaf
        first = self._pattern.leaf_starts[bin_]
        copy(by_column, self._total.slopes.jacobian[self._table.by_bin_start(block, bin_) :], width)
        copy(by_leaf, self._total.slopes.leaf_slopes[first:], self._pattern.leaf_starts[bin_ + 1] - first)
        self._total.elimination.profile_leaves(block, bin_, by_leaf, by_column)
        copy_scaled(self._profile, self._total.counts.bends[bin_], self._inverse.times(by_column, width), width)

    @native
    def _weigh_bin(self, block: int, bin_: int, by_row: Vector) -> None:
        first = self._table.cell_starts[bin_]
        for cell in range(first, self._table.cell_starts[bin_ + 1]):
            target = by_row[self._table.by_row_start(block, self._table.cell_rows[cell]) :]
            add_scaled(target, self._total.prediction.cell_yields[cell], self._profile, self._pattern.width(block))
        unused = self._total.crew.room.by_column
        multipliers = self._total.prediction.multipliers[first:]
        if self._total.slopes.add_through_shifts(unused, block, bin_, multipliers, self._total.crew.room):
            columns = self._table.slot_columns[self._table.slot_starts[block] :]
            for slot in range(self._table.slots(block)):
                self._slot_weights[slot] += self._total.crew.room.by_slot[slot] * self._profile[columns[slot]]

    @native
    def _add_run(self, run: int, weights: Vector) -> None:
        """``weights`` has for each factor the weighted yield of its row."""
        rank = self._grid.ranks[self._table.run_variables[run]]
        if rank == NOT_CURVED:
            return
        size = self._grid.size
        first = self._table.factor_starts[run]
        factors = self._total.prediction.factors[first:]
        has_logarithms = self._total.prediction.has_logarithms(run)
        now = 0.0
        picked = 0
        for k in range(self._table.factor_starts[run + 1] - first):
            factor = exp(factors[k]) if has_logarithms else factors[k]
            picked = self._total.crew.room.pick(picked, weights[k] / (factor + NUDGE), (first + k) * size)
            now += weights[k]
        changes = row_of(self.changes, rank, size)
        self._total.crew.room.add_picked(picked, changes, self._grid.factors, size)
        for place in range(size):
            changes[place] -= now

    @native
    def _add_slots(self, block: int, weights: Vector) -> None:
        size = self._grid.size
        first = self._table.slot_starts[block]
        columns = self._pattern.columns[self._pattern.column_starts[block] :]
        for k in range(self._table.slots(block)):
            rank = self._grid.ranks[columns[self._table.slot_columns[first + k]]]
            if rank == NOT_CURVED:
                continue
            changes = row_of(self.changes, rank, size)
            amounts = row_of(self._grid.unit_values, self._table.slot_curves[first + k], size)
            now = self._total.prediction.amounts[first + k]
            weight = weights[k]
            for place in range(size):
                changes[place] += weight * (amounts[place] - now)
