"""How the weighted yields change when one parameter moves to each place of a grid, and all others stay."""

from dataclasses import dataclass
from math import exp
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.bins import BinTable
from templfit.engine.loops.crew import Room
from templfit.engine.loops.curves import CURVE_TERMS, curve_values, is_inside
from templfit.engine.loops.entries import add_summed_sizes
from templfit.engine.loops.inverse import Inverse
from templfit.engine.loops.panels import weigh_panel
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.poisson import NUDGE
from templfit.engine.loops.total import Total
from templfit.engine.loops.vectors import Owner, add_scaled, copy, dot, fill, multiply, row_of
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
    curves: Vector  # [slots, places]


def curves_at(table: BinTable, places: Array) -> tuple[Array, Array]:
    """The last two fields of a grid."""
    size: int = len(places)
    runs = table.run_starts[table.blocks]
    slots = table.slot_starts[table.blocks]
    found = np.empty((table.factor_starts[runs], size)), np.empty((slots, size))
    scratch = np.array(places, np.float64), np.empty(table.room_size)
    grid = as_vector(scratch[0])
    values = as_vector(scratch[1])
    factors = as_vector(found[0])
    curves = as_vector(found[1])
    for run in range(runs):
        for place in range(size):
            _factors_at(table, run, grid[place], values)
            for k in range(table.factor_starts[run], table.factor_starts[run + 1]):
                factors[k * size + place] = values[k - table.factor_starts[run]]
    for slot in range(slots):
        terms = row_of(table.slot_terms, slot, CURVE_TERMS)
        for place in range(size):
            curve_values(values, terms, 1, grid[place], table.slot_radii[slot])
            curves[slot * size + place] = values[0]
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
    _factor_weights: Vector  # in the order of the rows
    _shift_weights: Vector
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
        self._factor_weights = self.zeros(self._table.scale_starts[self._table.row_starts[self._table.blocks]])
        self._shift_weights = self.zeros(2 * self._table.first_shift(self._table.blocks))
        self._slot_weights = self.zeros(self._table.room_size)

    @native
    def weigh_by_slopes(self) -> None:
        """Each bin has the slope of its term as its weight."""
        fill(self.changes, 0.0, self._grid.curved_count * self._grid.size)
        weights = self._total.crew.room.first
        for run in range(self._table.run_starts[self._table.blocks]):
            first = self._table.factor_starts[run]
            for k in range(self._table.factor_starts[run + 1] - first):
                weights[k] = self._total.slopes.row_weights[self._table.factor_rows[first + k]]
            self._add_run(run, weights)
        for block in range(self._table.blocks):
            self._add_shifts(block, self._total.slopes.shift_weights)

    @native
    def weigh_by_profiles(self) -> bool:
        """Each parameter has weights of its own: the bends of the terms times how the yields follow its profile.

        Returns whether the Fisher matrix could be inverted.
        """
        self._total.add_fisher_matrix()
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
        first = self._table.scale_starts[self._table.row_starts[block]]
        fill(self._factor_weights[first:], 0.0, self._table.scale_starts[self._table.row_starts[block + 1]] - first)
        first = self._table.first_shift(block)
        fill(self._shift_weights[2 * first :], 0.0, 2 * (self._table.first_shift(block + 1) - first))
        for tile in range(self._pattern.tile_starts[block], self._pattern.tile_starts[block + 1]):
            self._weigh_tile(block, tile, self._total.crew.room)
        weights = self._total.crew.room.first
        for run in range(self._table.run_starts[block], self._table.run_starts[block + 1]):
            first = self._table.factor_starts[run]
            for k in range(self._table.factor_starts[run + 1] - first):
                weights[k] = self._factor_weights[self._table.factor_places[first + k]]
            self._add_run(run, weights)
        self._add_shifts(block, self._shift_weights)

    @native
    def _weigh_tile(self, block: int, tile: int, room: Room) -> None:
        width = self._pattern.width(block)
        bins = self._pattern.bins(tile)
        leaf_slopes = self._total.slopes.layer_slopes[self._table.lane_starts[self._table.layer_starts[tile]] :]
        copy(room.panel, self._total.slopes.jacobian[self._table.panel_starts[tile] :], width * bins)
        copy(room.by_leaf, leaf_slopes, self._pattern.depths[tile] * bins)
        self._inverse.follow(tile, width, room)
        profiles = room.panel
        weigh_panel(profiles, self._total.counts.bends[self._pattern.bin_starts[tile] :], room.other_panel, width, bins)
        for strip in range(self._table.strip_starts[tile], self._table.strip_starts[tile + 1]):
            row = self._table.strip_rows[strip]
            first = self._table.cell_starts[strip]
            for k in range(self._table.scale_starts[row], self._table.scale_starts[row + 1]):
                profile = row_of(profiles, self._table.scale_columns[k], bins)
                self._factor_weights[k] += dot(profile, self._total.prediction.cell_yields[first:], bins)
            on_shifts = self._total.slopes.on_shifts(block, strip, self._total.prediction.multipliers[first:], room)
            sizes = self._table.sizes[self._table.size_starts[strip] :]
            start = self._table.shift_starts[row]
            for k in range(self._table.shift_starts[row + 1] - start):
                multiply(room.first, on_shifts, row_of(profiles, self._table.shift_columns[start + k], bins), bins)
                weights = self._shift_weights[2 * (start + k) :]
                add_summed_sizes(weights, room.first, row_of(sizes, k, 2 * bins), 1, bins)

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
    def _add_shifts(self, block: int, by_shift: Vector) -> None:
        by_slot = self._slot_weights
        fill(by_slot, 0.0, 2 * (self._table.slot_starts[block + 1] - self._table.slot_starts[block]))
        for k in range(self._table.first_shift(block), self._table.first_shift(block + 1)):
            add_scaled(row_of(by_slot, self._table.shift_slots[k], 2), 1.0, row_of(by_shift, k, 2), 2)
        self._add_slots(block, by_slot)

    @native
    def _add_slots(self, block: int, weights: Vector) -> None:
        size = self._grid.size
        places = self._grid.places
        first = self._table.slot_starts[block]
        for slot in range(first, self._table.slot_starts[block + 1]):
            rank = self._grid.ranks[self._table.slot_variables[slot]]
            if rank == NOT_CURVED:
                continue
            changes = row_of(self.changes, rank, size)
            curves = row_of(self._grid.curves, slot, size)
            odd_weight = weights[2 * (slot - first)]
            even_weight = weights[2 * (slot - first) + 1]
            odd = self._total.prediction.amounts[2 * slot]
            even = self._total.prediction.amounts[2 * slot + 1]
            for place in range(size):
                changes[place] += odd_weight * (places[place] - odd) + even_weight * (curves[place] - even)
