"""The yields of all cells and bins at one point."""

from math import exp, isnan, sqrt
from typing import final

import numpy as np

from templfit.engine.loops.bins import ADDS_POOLED_ERROR, SCALES_CELLS, BinTable
from templfit.engine.loops.crew import Room, Task
from templfit.engine.loops.curves import CURVE_TERMS, curve_values, is_inside
from templfit.engine.loops.entries import add_shifts
from templfit.engine.loops.floors import floor_bend, floor_slope, floored
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.poisson import NUDGE
from templfit.engine.loops.vectors import add_products, add_scaled, copy_scaled, fill, multiply, row_of, total_of
from templfit.engine.native import Vector, native

_LEAST_VARIANCE = 1e-40  # keeps a pooled error differentiable when every scale is 0


@final
class Prediction(Task):
    table: BinTable
    pattern: Pattern
    variables: Vector
    softness: float  # Each kink is rounded over this radius.

    factors: Vector  # or their logarithms
    scales: Vector  # by row
    amounts: Vector  # [slots, 2]
    templates: Vector
    template_slopes: Vector  # in the cell's shift, with the row's sum held
    template_bends: Vector
    multipliers: Vector  # of the templates
    cell_yields: Vector
    layer_values: Vector  # Those that scale are nudged off zero.
    pooled_errors: Vector  # for the layers that add them
    link_slopes: Vector  # of the cell's yield in the layer's variable, for the layers that add
    yields: Vector  # before the floors of the bins
    _by_row: Vector

    def __init__(self, table: BinTable) -> None:
        super().__init__()
        self.table = table
        self.pattern = table.pattern
        rows = table.row_starts[table.blocks]
        cells = table.cell_starts[table.first_strip(table.blocks)]
        layers = table.layer_starts[self.pattern.tile_starts[table.blocks]]
        self.variables = self.zeros(self.pattern.variables)
        self.factors = self.zeros(table.scale_starts[rows])
        self.scales = self.zeros(rows)
        self.amounts = self.zeros(2 * table.slot_starts[table.blocks])
        self.templates = self.zeros(cells)
        self.template_slopes = self.keep(np.ones(cells))
        self.template_bends = self.zeros(cells)
        self.multipliers = self.zeros(cells)
        self.cell_yields = self.zeros(cells)
        self.layer_values = self.zeros(table.lane_starts[layers])
        self.pooled_errors = self.zeros(table.lane_starts[layers])
        self.link_slopes = self.zeros(table.link_lane_starts[table.link_starts[layers]])
        self.yields = self.zeros(table.bins)
        self._by_row = self.zeros(rows)

    @native
    def slot_radius(self, slot: int) -> float:
        return max(self.table.slot_radii[slot], self.softness)

    @native
    def run_radius(self, run: int) -> float:
        return max(self.table.run_radii[run], self.softness)

    @native
    def has_logarithms(self, run: int) -> bool:
        if is_inside(self.variables[self.table.run_variables[run]], self.run_radius(run)):
            return self.table.is_log_inside[run] != 0
        return self.table.is_log_outside[run] != 0

    @native
    def work(self, block: int, room: Room) -> None:
        self._find_scales(block)
        self._find_templates(block)
        if self.table.is_renormalised[block]:
            self._renormalise(block)
        for tile in range(self.pattern.tile_starts[block], self.pattern.tile_starts[block + 1]):
            self._find_yields(tile)

    @native
    def _find_scales(self, block: int) -> None:
        scales = self.scales
        exponents = self._by_row
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            scales[row] = 1.0
            exponents[row] = 0.0
        for run in range(self.table.run_starts[block], self.table.run_starts[block + 1]):
            first = self.table.factor_starts[run]
            count = self.table.factor_starts[run + 1] - first
            factors = self.factors[first:]
            rows = self.table.factor_rows[first:]
            x = self.variables[self.table.run_variables[run]]
            curve_values(factors, self.table.factor_terms[CURVE_TERMS * first :], count, x, self.run_radius(run))
            if self.has_logarithms(run):
                for k in range(count):
                    exponents[rows[k]] += factors[k]
            else:
                for k in range(count):
                    scales[rows[k]] *= factors[k] + NUDGE
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            if exponents[row] != 0:
                scales[row] *= exp(exponents[row])

    @native
    def _find_templates(self, block: int) -> None:
        for slot in range(self.table.slot_starts[block], self.table.slot_starts[block + 1]):
            x = self.variables[self.table.slot_variables[slot]]
            terms = row_of(self.table.slot_terms, slot, CURVE_TERMS)
            self.amounts[2 * slot] = x
            curve_values(self.amounts[2 * slot + 1 :], terms, 1, x, self.slot_radius(slot))
        amounts = self.amounts[2 * self.table.slot_starts[block] :]
        first = self.table.cell_starts[self.table.first_strip(block)]
        end = self.table.cell_starts[self.table.first_strip(block + 1)]
        shifts = self.templates
        fill(shifts[first:], 0.0, end - first)
        for strip in range(self.table.first_strip(block), self.table.first_strip(block + 1)):
            row = self.table.strip_rows[strip]
            start = self.table.shift_starts[row]
            count = self.table.shift_starts[row + 1] - start
            sizes = self.table.sizes[self.table.size_starts[strip] :]
            lanes = shifts[self.table.cell_starts[strip] :]
            add_shifts(lanes, amounts, self.table.shift_slots[start:], sizes, count, self.table.bins_of(strip))
            if self.table.is_bent[block]:
                for cell in range(self.table.cell_starts[strip], self.table.cell_starts[strip + 1]):
                    self._bend_template(row, cell, shifts[cell])
        if not self.table.is_bent[block]:
            add_scaled(self.templates[first:], 1.0, self.table.nominals[first:], end - first)

    @native
    def _bend_template(self, row: int, cell: int, shift: float) -> None:
        template = self.table.nominals[cell] + shift
        slope = 1.0
        bend = 0.0
        if self.table.is_logarithmic[row]:
            template = max(self.table.nominals[cell], 0.0) * exp(shift)
            slope = template
            bend = template
        floor = self.table.row_floors[row]
        width = self.softness * self.table.reaches[cell]
        passed = floor_slope(template, floor, width)
        self.templates[cell] = floored(template, floor, width)
        self.template_slopes[cell] = passed * slope
        self.template_bends[cell] = passed * bend + floor_bend(template, floor, width) * slope * slope

    @native
    def _renormalise(self, block: int) -> None:
        sums = self._by_row
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            sums[row] = 0.0
        for strip in range(self.table.first_strip(block), self.table.first_strip(block + 1)):
            lanes = self.templates[self.table.cell_starts[strip] :]
            sums[self.table.strip_rows[strip]] += total_of(lanes, self.table.bins_of(strip))
        for strip in range(self.table.first_strip(block), self.table.first_strip(block + 1)):
            row = self.table.strip_rows[strip]
            if isnan(self.table.totals[row]):
                continue
            stretch = self.table.totals[row] / sums[row]
            for cell in range(self.table.cell_starts[strip], self.table.cell_starts[strip + 1]):
                self.templates[cell] *= stretch
                self.template_slopes[cell] *= stretch
                self.template_bends[cell] *= stretch

    @native
    def _find_yields(self, tile: int) -> None:
        bins = self.pattern.bins(tile)
        strips = self.table.strip_starts[tile + 1] - self.table.strip_starts[tile]
        first = self.table.cell_starts[self.table.strip_starts[tile]]
        rows = self.table.strip_rows[self.table.strip_starts[tile] :]
        multipliers = self.multipliers[first:]
        for k in range(strips):
            copy_scaled(multipliers[k * bins :], self.scales[rows[k]], self.table.gains[first + k * bins :], bins)
        for layer in range(self.table.layer_starts[tile], self.table.layer_starts[tile + 1]):
            self._apply_scaling(layer, bins)
        multiply(self.cell_yields[first:], multipliers, self.templates[first:], strips * bins)
        for layer in range(self.table.layer_starts[tile], self.table.first_shared_layer(tile)):
            if self.table.layer_kinds[layer] != SCALES_CELLS:
                self._add_errors(layer, bins)
        yields = self.yields[self.pattern.bin_starts[tile] :]
        if bins == 1:
            yields[0] = total_of(self.cell_yields[first:], strips)
            return
        fill(yields, 0.0, bins)
        for k in range(strips):
            add_scaled(yields, 1.0, self.cell_yields[first + k * bins :], bins)

    @native
    def _apply_scaling(self, layer: int, bins: int) -> None:
        """Looks up the layer's values, and multiplies by them if it is one that scales."""
        values = self.layer_values[self.table.lane_starts[layer] :]
        variables = self.table.lane_variables[self.table.lane_starts[layer] :]
        nudge = NUDGE if self.table.layer_kinds[layer] == SCALES_CELLS else 0.0
        for b in range(bins):
            values[b] = self.variables[variables[b]] + nudge
        if self.table.layer_kinds[layer] != SCALES_CELLS:
            return
        for link in range(self.table.link_starts[layer], self.table.link_starts[layer + 1]):
            multipliers = self.multipliers[self.table.cell_starts[self.table.link_strips[link]] :]
            for b in range(bins):
                multipliers[b] *= values[b]

    @native
    def _add_errors(self, layer: int, bins: int) -> None:
        for link in range(self.table.link_starts[layer], self.table.link_starts[layer + 1]):
            scale = self.scales[self.table.strip_rows[self.table.link_strips[link]]]
            start = self.table.link_lane_starts[link]
            copy_scaled(self.link_slopes[start:], scale, self.table.link_errors[start:], bins)
        if self.table.layer_kinds[layer] == ADDS_POOLED_ERROR:
            self._pool_errors(layer, bins)
        pulls = self.layer_values[self.table.lane_starts[layer] :]
        for link in range(self.table.link_starts[layer], self.table.link_starts[layer + 1]):
            cells = self.cell_yields[self.table.cell_starts[self.table.link_strips[link]] :]
            add_products(cells, pulls, self.link_slopes[self.table.link_lane_starts[link] :], bins)

    @native
    def _pool_errors(self, layer: int, bins: int) -> None:
        """Each cell takes the part of the pooled error that matches its part of the variance."""
        pooled = self.pooled_errors[self.table.lane_starts[layer] :]
        fill(pooled, _LEAST_VARIANCE, bins)
        for link in range(self.table.link_starts[layer], self.table.link_starts[layer + 1]):
            errors = self.link_slopes[self.table.link_lane_starts[link] :]
            add_products(pooled, errors, errors, bins)
        for b in range(bins):
            pooled[b] = sqrt(pooled[b])
        for link in range(self.table.link_starts[layer], self.table.link_starts[layer + 1]):
            errors = self.link_slopes[self.table.link_lane_starts[link] :]
            for b in range(bins):
                errors[b] *= errors[b] / pooled[b]
