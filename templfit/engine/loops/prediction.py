"""The yields of all cells and bins at one point."""

from math import exp, isnan, sqrt
from typing import final

import numpy as np

from templfit.engine.loops.bins import ADDS_ERROR, ADDS_POOLED_ERROR, NO_SIZES, SCALES_CELLS, UNIT_CURVE_COUNT, BinTable
from templfit.engine.loops.crew import Crew, Room, Task
from templfit.engine.loops.curves import CURVE_TERMS, curve_values, is_inside
from templfit.engine.loops.floors import floor_bend, floor_slope, floored
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.poisson import NUDGE
from templfit.engine.loops.vectors import dot, row_of
from templfit.engine.native import Vector, native

_LEAST_VARIANCE = 1e-40  # keeps a pooled error differentiable when every scale is 0


@final
class Prediction(Task):
    table: BinTable
    pattern: Pattern
    variables: Vector
    softness: float

    factors: Vector  # or their logarithms
    scales: Vector  # by row
    amounts: Vector  # by slot
    templates: Vector
    template_slopes: Vector  # in the cell's shift, with the row's sum held
    template_bends: Vector
    multipliers: Vector  # of the templates
    cell_yields: Vector
    link_slopes: Vector  # of the cell's yield in the leaf
    pooled_errors: Vector  # by leaf
    yields: Vector  # before the floors of the bins
    _unit_values: Vector
    _by_row: Vector

    def __init__(self, table: BinTable) -> None:
        super().__init__()
        self.table = table
        self.pattern = table.pattern
        rows = table.row_starts[table.blocks]
        cells = table.cell_starts[table.bins]
        leaves = table.pattern.leaf_starts[table.bins]
        self.variables = self.zeros(table.pattern.variables)
        self.factors = self.zeros(table.factor_starts[table.run_starts[table.blocks]])
        self.scales = self.zeros(rows)
        self.amounts = self.zeros(table.slot_starts[table.blocks])
        self.templates = self.zeros(cells)
        self.template_slopes = self.keep(np.ones(cells))
        self.template_bends = self.zeros(cells)
        self.multipliers = self.zeros(cells)
        self.cell_yields = self.zeros(cells)
        self.link_slopes = self.zeros(table.link_starts[leaves])
        self.pooled_errors = self.zeros(leaves)
        self.yields = self.zeros(table.bins)
        self._unit_values = self.zeros(UNIT_CURVE_COUNT * table.curves)
        self._by_row = self.zeros(rows)

    @native
    def update(self, softness: float, crew: Crew) -> None:
        """To be called once the variables are set. Softness rounds each kink over that radius."""
        self.softness = softness
        for curve in range(self.table.curves):
            x = self.variables[self.table.curve_variables[curve]]
            values = row_of(self._unit_values, curve, UNIT_CURVE_COUNT)
            curve_values(values, self.table.unit_terms, UNIT_CURVE_COUNT, x, self.curve_radius(curve))
        crew.run(self, self.table.blocks)

    @native
    def curve_radius(self, curve: int) -> float:
        return max(self.table.curve_radii[curve], self.softness)

    @native
    def run_radius(self, run: int) -> float:
        return max(self.table.run_radii[run], self.softness)

    @native
    def has_logarithms(self, run: int) -> bool:
        if is_inside(self.variables[self.table.run_variables[run]], self.run_radius(run)):
            return self.table.is_log_inside[run] != 0
        return self.table.is_log_outside[run] != 0

    @native
    def leaf_factor(self, leaf: int) -> float:
        return self.variables[self.pattern.leaves[leaf]] + NUDGE

    @native
    def work(self, block: int, room: Room) -> None:
        self._find_scales(block)
        self._find_templates(block)
        if self.table.is_renormalised[block]:
            self._renormalise(block)
        self._multiply(block)
        self._apply_leaves(block)
        for bin_ in range(self.pattern.bin_starts[block], self.pattern.bin_starts[block + 1]):
            total = 0.0
            for cell in range(self.table.cell_starts[bin_], self.table.cell_starts[bin_ + 1]):
                total += self.cell_yields[cell]
            self.yields[bin_] = total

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
        slots = self.table.slots(block)
        amounts = self.amounts[self.table.slot_starts[block] :]
        curves = self.table.slot_curves[self.table.slot_starts[block] :]
        for slot in range(slots):
            amounts[slot] = self._unit_values[curves[slot]]
        is_bent = self.table.is_bent[block]
        for cell in range(self.table.first_cell(block), self.table.first_cell(block + 1)):
            start = self.table.size_starts[cell]
            shift = 0.0 if start == NO_SIZES else dot(self.table.sizes[start:], amounts, slots)
            if is_bent:
                self._bend_template(cell, shift)
            else:
                self.templates[cell] = self.table.nominals[cell] + shift

    @native
    def _bend_template(self, cell: int, shift: float) -> None:
        row = self.table.cell_rows[cell]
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
        stretches = self._by_row
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            stretches[row] = 0.0
        for cell in range(self.table.first_cell(block), self.table.first_cell(block + 1)):
            stretches[self.table.cell_rows[cell]] += self.templates[cell]
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            total = self.table.totals[row]
            stretches[row] = 1.0 if isnan(total) else total / stretches[row]
        for cell in range(self.table.first_cell(block), self.table.first_cell(block + 1)):
            stretch = stretches[self.table.cell_rows[cell]]
            self.templates[cell] *= stretch
            self.template_slopes[cell] *= stretch
            self.template_bends[cell] *= stretch

    @native
    def _multiply(self, block: int) -> None:
        for cell in range(self.table.first_cell(block), self.table.first_cell(block + 1)):
            self.multipliers[cell] = self.scales[self.table.cell_rows[cell]] * self.table.gains[cell]
        for leaf in range(self.pattern.first_leaf(block), self.pattern.first_leaf(block + 1)):
            if self.table.leaf_kinds[leaf] == SCALES_CELLS:
                factor = self.leaf_factor(leaf)
                for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
                    self.multipliers[self.table.link_cells[link]] *= factor
        for cell in range(self.table.first_cell(block), self.table.first_cell(block + 1)):
            self.cell_yields[cell] = self.multipliers[cell] * self.templates[cell]

    @native
    def _apply_leaves(self, block: int) -> None:
        """Finds the slopes of all links, and adds what leaves add."""
        for leaf in range(self.pattern.first_leaf(block), self.pattern.first_leaf(block + 1)):
            kind = self.table.leaf_kinds[leaf]
            if kind == SCALES_CELLS:
                reciprocal = 1 / self.leaf_factor(leaf)
                for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
                    cell = self.table.link_cells[link]
                    self.link_slopes[link] = self.multipliers[cell] * self.templates[cell] * reciprocal
                continue
            if kind == ADDS_ERROR:
                for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
                    self.link_slopes[link] = self._scaled_error(link)
            elif kind == ADDS_POOLED_ERROR:
                self._share_pooled_error(leaf)
            pull = self.variables[self.pattern.leaves[leaf]]
            for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
                self.cell_yields[self.table.link_cells[link]] += pull * self.link_slopes[link]

    @native
    def _scaled_error(self, link: int) -> float:
        return self.scales[self.table.cell_rows[self.table.link_cells[link]]] * self.table.link_errors[link]

    @native
    def _share_pooled_error(self, leaf: int) -> None:
        """Each cell takes the part of it that matches its part of the variance."""
        variance = _LEAST_VARIANCE
        for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
            error = self._scaled_error(link)
            self.link_slopes[link] = error * error
            variance += error * error
        self.pooled_errors[leaf] = sqrt(variance)
        for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
            self.link_slopes[link] /= self.pooled_errors[leaf]
