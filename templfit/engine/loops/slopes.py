"""The first derivatives of the yields, and with them the gradient of the bins' term."""

from typing import final

from templfit.engine.loops.bins import NO_SIZES, SCALES_CELLS, UNIT_CURVE_COUNT, BinTable
from templfit.engine.loops.counts import Counts
from templfit.engine.loops.crew import Room, Task
from templfit.engine.loops.curves import CURVE_TERMS, curve_derivatives
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.poisson import NUDGE
from templfit.engine.loops.prediction import Prediction
from templfit.engine.loops.vectors import add_scaled, fill, row_of
from templfit.engine.native import Vector, native


@final
class Slopes(Task):
    """A *weighted* sum is one with the slopes of the counts."""

    table: BinTable
    pattern: Pattern
    prediction: Prediction
    counts: Counts

    log_slopes: Vector  # [rows, columns]: of the scales
    total_slopes: Vector  # [rows, slots]: of the logarithm of the sum that a row is renormalised by
    jacobian: Vector  # [bins, columns]
    leaf_slopes: Vector  # of their bin's yield
    slot_slopes: Vector  # of the amounts
    row_weights: Vector  # the weighted sum of a row's yields
    slot_weights: Vector  # the slope of the weighted sum of all yields in an amount
    column_gradients: Vector
    column_bends: Vector  # what the curves' own second derivatives add to the Hessian's diagonal
    _unit_slopes: Vector
    _unit_bends: Vector

    def __init__(self, prediction: Prediction, counts: Counts) -> None:
        super().__init__()
        table = prediction.table
        self.table = table
        self.pattern = table.pattern
        self.prediction = prediction
        self.counts = counts
        self.log_slopes = self.zeros(table.by_row_starts[table.blocks])
        self.total_slopes = self.zeros(table.by_row_slot_starts[table.blocks])
        self.jacobian = self.zeros(table.by_bin_starts[table.blocks])
        self.leaf_slopes = self.zeros(self.pattern.leaf_starts[table.bins])
        self.slot_slopes = self.zeros(table.slot_starts[table.blocks])
        self.row_weights = self.zeros(table.row_starts[table.blocks])
        self.slot_weights = self.zeros(table.slot_starts[table.blocks])
        self.column_gradients = self.zeros(self.pattern.column_starts[table.blocks])
        self.column_bends = self.zeros(self.pattern.column_starts[table.blocks])
        self._unit_slopes = self.zeros(UNIT_CURVE_COUNT * table.curves)
        self._unit_bends = self.zeros(UNIT_CURVE_COUNT * table.curves)

    @native
    def begin(self) -> None:
        """What the work on all blocks shares."""
        for curve in range(self.table.curves):
            slopes = row_of(self._unit_slopes, curve, UNIT_CURVE_COUNT)
            bends = row_of(self._unit_bends, curve, UNIT_CURVE_COUNT)
            x = self.prediction.variables[self.table.curve_variables[curve]]
            radius = self.prediction.curve_radius(curve)
            curve_derivatives(slopes, bends, self.table.unit_terms, UNIT_CURVE_COUNT, x, radius)

    @native
    def work(self, block: int, room: Room) -> None:
        width = self.pattern.width(block)
        slots = self.table.slots(block)
        first_slot = self.table.slot_starts[block]
        gradient = self.column_gradients[self.pattern.column_starts[block] :]
        bends = self.column_bends[self.pattern.column_starts[block] :]
        fill(gradient, 0.0, width)
        fill(bends, 0.0, width)
        self._weigh_rows(block)
        for run in range(self.table.run_starts[block], self.table.run_starts[block + 1]):
            bends[self.table.run_columns[run]] += self._differentiate_run(block, run, room)
        for slot in range(first_slot, first_slot + slots):
            self.slot_slopes[slot] = self._unit_slopes[self.table.slot_curves[slot]]
            self.slot_weights[slot] = 0.0
        if self.table.is_renormalised[block]:
            self._differentiate_totals(block)

        for bin_ in range(self.pattern.bin_starts[block], self.pattern.bin_starts[block + 1]):
            jacobian = self.jacobian[self.table.by_bin_start(block, bin_) :]
            first = self.table.cell_starts[bin_]
            fill(jacobian, 0.0, width)
            self.add_through_scales(jacobian, block, bin_, self.prediction.cell_yields[first:], room)
            if self.add_through_shifts(jacobian, block, bin_, self.prediction.multipliers[first:], room):
                add_scaled(self.slot_weights[first_slot:], self.counts.slopes[bin_], room.by_slot, slots)
            if self.counts.slopes[bin_] != 0:
                add_scaled(gradient, self.counts.slopes[bin_], jacobian, width)

        for slot in range(first_slot, first_slot + slots):
            bend = self._unit_bends[self.table.slot_curves[slot]]
            bends[self.table.slot_columns[slot]] += self.slot_weights[slot] * bend
        for leaf in range(self.pattern.first_leaf(block), self.pattern.first_leaf(block + 1)):
            slope = 0.0
            for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
                slope += self.prediction.link_slopes[link]
            self.leaf_slopes[leaf] = slope

    @native
    def _weigh_rows(self, block: int) -> None:
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            self.row_weights[row] = 0.0
        for bin_ in range(self.pattern.bin_starts[block], self.pattern.bin_starts[block + 1]):
            weight = self.counts.slopes[bin_]
            for cell in range(self.table.cell_starts[bin_], self.table.cell_starts[bin_ + 1]):
                self.row_weights[self.table.cell_rows[cell]] += weight * self.prediction.cell_yields[cell]

    @native
    def _differentiate_run(self, block: int, run: int, room: Room) -> float:
        """Sets the log slopes of its factors. Returns the weighted sum of their second derivatives."""
        first = self.table.factor_starts[run]
        count = self.table.factor_starts[run + 1] - first
        slopes = room.by_factor
        bends = room.by_slot
        terms = self.table.factor_terms[CURVE_TERMS * first :]
        x = self.prediction.variables[self.table.run_variables[run]]
        curve_derivatives(slopes, bends, terms, count, x, self.prediction.run_radius(run))
        if self.prediction.has_logarithms(run):
            for k in range(count):
                bends[k] += slopes[k] * slopes[k]
        else:
            factors = self.prediction.factors[first:]
            for k in range(count):
                reciprocal = 1 / (factors[k] + NUDGE)
                slopes[k] *= reciprocal
                bends[k] *= reciprocal
        width = self.pattern.width(block)
        first_row = self.table.row_starts[block]
        rows = self.table.factor_rows[first:]
        column = self.log_slopes[self.table.by_row_starts[block] + self.table.run_columns[run] :]
        weighted = 0.0
        for k in range(count):
            column[(rows[k] - first_row) * width] = slopes[k]
            weighted += self.row_weights[rows[k]] * bends[k]
        return weighted

    @native
    def _differentiate_totals(self, block: int) -> None:
        start = self.table.by_row_slot_starts[block]
        fill(self.total_slopes[start:], 0.0, self.table.by_row_slot_starts[block + 1] - start)
        for cell in range(self.table.first_cell(block), self.table.first_cell(block + 1)):
            per_total = self.table.per_totals[self.table.cell_rows[cell]]
            if per_total != 0:
                self.add_to_row(self.total_slopes, block, cell, per_total)

    @native
    def add_to_row(self, by_row_slot: Vector, block: int, cell: int, weight: float) -> None:
        """Adds the slopes of a cell's template in the amounts, with its row's sum held."""
        if self.table.size_starts[cell] != NO_SIZES:
            target = by_row_slot[self.table.by_row_slot_start(block, self.table.cell_rows[cell]) :]
            sizes = self.table.sizes[self.table.size_starts[cell] :]
            add_scaled(target, weight * self.prediction.template_slopes[cell], sizes, self.table.slots(block))

    # The slopes of a sum over the cells of one bin. Its weights are by cell, from the bin's first on.

    @native
    def add_through_scales(self, by_column: Vector, block: int, bin_: int, on_yields: Vector, room: Room) -> None:
        """``on_yields`` is what each cell gives to the sum."""
        width = self.pattern.width(block)
        first = self.table.cell_starts[bin_]
        first_row = self.table.row_starts[block]
        rows = self.table.cell_rows[first:]
        picked = 0
        for k in range(self.table.cell_starts[bin_ + 1] - first):
            picked = room.pick(picked, on_yields[k], (rows[k] - first_row) * width)
        room.add_picked(picked, by_column, self.log_slopes[self.table.by_row_starts[block] :], width)

    @native
    def add_through_shifts(self, by_column: Vector, block: int, bin_: int, on_templates: Vector, room: Room) -> bool:
        """Returns whether any template shifts. If so, ``room.by_slot`` has the slopes in the amounts."""
        slots = self.table.slots(block)
        first = self.table.cell_starts[bin_]
        cells = self.table.cell_starts[bin_ + 1] - first
        picked = 0
        for k in range(cells):
            if self.table.size_starts[first + k] != NO_SIZES:
                weight = on_templates[k] * self.prediction.template_slopes[first + k]
                picked = room.pick(picked, weight, self.table.size_starts[first + k])
        if picked == 0 and not self.table.is_renormalised[block]:
            return False
        fill(room.by_slot, 0.0, slots)
        room.add_picked(picked, room.by_slot, self.table.sizes, slots)
        if self.table.is_renormalised[block]:
            picked = 0
            for k in range(cells):
                start = self.table.by_row_slot_start(block, self.table.cell_rows[first + k])
                picked = room.pick(picked, -on_templates[k] * self.prediction.templates[first + k], start)
            room.add_picked(picked, room.by_slot, self.total_slopes, slots)
        self.add_slots(by_column, block, room.by_slot)
        return True

    @native
    def add_slots(self, by_column: Vector, block: int, by_slot: Vector) -> None:
        """From slopes in the amounts to slopes in the columns."""
        columns = self.table.slot_columns[self.table.slot_starts[block] :]
        slopes = self.slot_slopes[self.table.slot_starts[block] :]
        for slot in range(self.table.slots(block)):
            by_column[columns[slot]] += by_slot[slot] * slopes[slot]

    @native
    def weigh_cells_of_leaf(self, bin_: int, leaf: int, weight: float, room: Room) -> None:
        """Sets the room's weights by cell, so that their sum is ``weight`` times the slope of the bin in the leaf."""
        first = self.table.cell_starts[bin_]
        for k in range(self.table.cell_starts[bin_ + 1] - first):
            room.on_yields[k] = 0.0
            room.on_templates[k] = 0.0
        relative = weight / self.prediction.leaf_factor(leaf) if self.table.leaf_kinds[leaf] == SCALES_CELLS else 0.0
        for link in range(self.table.link_starts[leaf], self.table.link_starts[leaf + 1]):
            cell = self.table.link_cells[link]
            room.on_yields[cell - first] += weight * self.prediction.link_slopes[link]
            room.on_templates[cell - first] += relative * self.prediction.multipliers[cell]

    @native
    def add_gradient(self, by_variable: Vector) -> None:
        """Once all blocks are done."""
        for column in range(self.pattern.column_starts[self.table.blocks]):
            by_variable[self.pattern.columns[column]] += self.column_gradients[column]
        for bin_ in range(self.table.bins):
            for leaf in range(self.pattern.leaf_starts[bin_], self.pattern.leaf_starts[bin_ + 1]):
                by_variable[self.pattern.leaves[leaf]] += self.counts.slopes[bin_] * self.leaf_slopes[leaf]
