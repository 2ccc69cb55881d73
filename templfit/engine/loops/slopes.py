"""The first derivatives of the yields, and with them the gradient of the bins' term."""

from typing import final

from templfit.engine.loops.bins import SCALES_CELLS, BinTable
from templfit.engine.loops.counts import Counts
from templfit.engine.loops.crew import Room, Task
from templfit.engine.loops.curves import CURVE_TERMS, curve_derivatives
from templfit.engine.loops.entries import add_scale_slopes, add_shift_slopes, add_summed_sizes
from templfit.engine.loops.panels import add_outer_panel, add_sums_over_bins
from templfit.engine.loops.pattern import Pattern
from templfit.engine.loops.poisson import NUDGE
from templfit.engine.loops.prediction import Prediction
from templfit.engine.loops.vectors import add_scaled, dot, fill, multiply, row_of
from templfit.engine.native import Vector, native


@final
class Slopes(Task):
    """A *weighted* sum is one with the slopes of the counts."""

    table: BinTable
    pattern: Pattern
    prediction: Prediction
    counts: Counts
    formula_slopes: Vector  # by dependency, and then a 1

    log_slopes: Vector  # of the factors, in the order of the rows
    total_slopes: Vector  # [rows, columns]: of the logarithm of the sum that a row is renormalised by
    jacobian: Vector  # a panel for each tile
    link_slopes: Vector  # of the cell's yield in the layer's variable
    layer_slopes: Vector  # of the bin's yield in it
    row_weights: Vector  # the weighted sum of a row's yields
    cell_weights: (
        Vector  # the slope of the weighted yields in a template before it is renormalised, but for the stretch
    )
    shift_weights: Vector  # [shifts, 2]: the sizes summed with those
    column_gradients: Vector
    column_bends: Vector  # what the curves' own second derivatives add to the Hessian's diagonal
    _slot_slopes: Vector
    _slot_bends: Vector
    _row_means: Vector

    def __init__(self, prediction: Prediction, counts: Counts) -> None:
        super().__init__()
        table = prediction.table
        self.table = table
        self.pattern = table.pattern
        self.prediction = prediction
        self.counts = counts
        rows = table.row_starts[table.blocks]
        tiles = self.pattern.tile_starts[table.blocks]
        slots = table.slot_starts[table.blocks]
        dependencies = self.pattern.dependency_count()
        self.formula_slopes = self.zeros(dependencies + 1)
        self.formula_slopes[dependencies] = 1.0
        self.log_slopes = self.zeros(table.scale_starts[rows])
        self.total_slopes = self.zeros(table.by_row_starts[table.blocks])
        self.jacobian = self.zeros(table.panel_starts[tiles])
        self.link_slopes = prediction.link_slopes
        self.layer_slopes = self.zeros(table.lane_starts[table.layer_starts[tiles]])
        self.row_weights = self.zeros(rows)
        self.cell_weights = self.zeros(table.cell_starts[table.strip_starts[tiles]])
        self.shift_weights = self.zeros(2 * table.shift_starts[rows])
        self.column_gradients = self.zeros(self.pattern.column_starts[table.blocks])
        self.column_bends = self.zeros(self.pattern.column_starts[table.blocks])
        self._slot_slopes = self.zeros(slots)
        self._slot_bends = self.zeros(slots)
        self._row_means = self.zeros(rows)

    @native
    def work(self, block: int, room: Room) -> None:
        width = self.pattern.width(block)
        gradient = self.column_gradients[self.pattern.column_starts[block] :]
        bends = self.column_bends[self.pattern.column_starts[block] :]
        fill(gradient, 0.0, width)
        fill(bends, 0.0, width)
        self._weigh_cells(block)
        for run in range(self.table.run_starts[block], self.table.run_starts[block + 1]):
            bends[self.table.run_columns[run]] += self._differentiate_run(run, room)
        for slot in range(self.table.slot_starts[block], self.table.slot_starts[block + 1]):
            self._differentiate_slot(slot)
        if self.table.is_renormalised[block]:
            self._differentiate_totals(block, room)
        self._clear_shift_weights(block)
        for tile in range(self.pattern.tile_starts[block], self.pattern.tile_starts[block + 1]):
            self._find_jacobian(block, tile, room)
            weights = self.counts.slopes[self.pattern.bin_starts[tile] :]
            jacobian = self.jacobian[self.table.panel_starts[tile] :]
            add_sums_over_bins(gradient, weights, jacobian, width, self.pattern.bins(tile))
        slot_bends = self._slot_bends[self.table.slot_starts[block] :]
        for k in range(self.table.first_shift(block), self.table.first_shift(block + 1)):
            bends[self.table.shift_columns[k]] += self.shift_weights[2 * k + 1] * slot_bends[self.table.shift_slots[k]]

    @native
    def _clear_shift_weights(self, block: int) -> None:
        first = self.table.first_shift(block)
        fill(self.shift_weights[2 * first :], 0.0, 2 * (self.table.first_shift(block + 1) - first))

    @native
    def _weigh_shifts(self, block: int, strip: int, on_template: Vector, room: Room) -> None:
        row = self.table.strip_rows[strip]
        start = self.table.shift_starts[row]
        weights = self.on_shifts(block, strip, on_template, room)
        sizes = self.table.sizes[self.table.size_starts[strip] :]
        count = self.table.shift_starts[row + 1] - start
        add_summed_sizes(self.shift_weights[2 * start :], weights, sizes, count, self.table.bins_of(strip))

    @native
    def _weigh_cells(self, block: int) -> None:
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            self.row_weights[row] = 0.0
        for tile in range(self.pattern.tile_starts[block], self.pattern.tile_starts[block + 1]):
            bins = self.pattern.bins(tile)
            weights = self.counts.slopes[self.pattern.bin_starts[tile] :]
            for strip in range(self.table.strip_starts[tile], self.table.strip_starts[tile + 1]):
                first = self.table.cell_starts[strip]
                self.row_weights[self.table.strip_rows[strip]] += dot(
                    weights, self.prediction.cell_yields[first:], bins
                )
                multiply(self.cell_weights[first:], weights, self.prediction.multipliers[first:], bins)
        if self.table.is_renormalised[block]:
            self._subtract_row_means(block)

    @native
    def _subtract_row_means(self, block: int) -> None:
        """What one cell of a renormalised row gains, the others lose in proportion."""
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            self._row_means[row] = 0.0
        for strip in range(self.table.first_strip(block), self.table.first_strip(block + 1)):
            row = self.table.strip_rows[strip]
            first = self.table.cell_starts[strip]
            weighted = dot(self.cell_weights[first:], self.prediction.templates[first:], self.table.bins_of(strip))
            self._row_means[row] += weighted * self.table.per_totals[row]
        for strip in range(self.table.first_strip(block), self.table.first_strip(block + 1)):
            mean = self._row_means[self.table.strip_rows[strip]]
            for cell in range(self.table.cell_starts[strip], self.table.cell_starts[strip + 1]):
                self.cell_weights[cell] -= mean

    @native
    def _differentiate_run(self, run: int, room: Room) -> float:
        """Sets the log slopes of its factors. Returns the weighted sum of their second derivatives."""
        first = self.table.factor_starts[run]
        count = self.table.factor_starts[run + 1] - first
        slopes = room.first
        bends = room.second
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
        rows = self.table.factor_rows[first:]
        places = self.table.factor_places[first:]
        for k in range(count):
            self.log_slopes[places[k]] = slopes[k]
            slopes[k] = self.row_weights[rows[k]]
        return dot(slopes, bends, count)

    @native
    def _differentiate_slot(self, slot: int) -> None:
        terms = row_of(self.table.slot_terms, slot, CURVE_TERMS)
        x = self.prediction.amounts[2 * slot]
        curve_derivatives(
            self._slot_slopes[slot:], self._slot_bends[slot:], terms, 1, x, self.prediction.slot_radius(slot)
        )

    @native
    def _differentiate_totals(self, block: int, room: Room) -> None:
        self._clear_shift_weights(block)
        for strip in range(self.table.first_strip(block), self.table.first_strip(block + 1)):
            fill(room.first, self.table.per_totals[self.table.strip_rows[strip]], self.table.bins_of(strip))
            self._weigh_shifts(block, strip, room.first, room)
        self.find_row_slopes(self.total_slopes, block)

    @native
    def find_row_slopes(self, by_row: Vector, block: int) -> None:
        """[rows, columns]: the slopes of the templates, summed as the shifts' weights are."""
        start = self.table.by_row_starts[block]
        fill(by_row[start:], 0.0, self.table.by_row_starts[block + 1] - start)
        slopes = self._slot_slopes[self.table.slot_starts[block] :]
        for row in range(self.table.row_starts[block], self.table.row_starts[block + 1]):
            by_column = by_row[self.table.by_row_start(block, row) :]
            for k in range(self.table.shift_starts[row], self.table.shift_starts[row + 1]):
                even = slopes[self.table.shift_slots[k]] * self.shift_weights[2 * k + 1]
                by_column[self.table.shift_columns[k]] += self.shift_weights[2 * k] + even

    @native
    def _find_jacobian(self, block: int, tile: int, room: Room) -> None:
        bins = self.pattern.bins(tile)
        jacobian = self.jacobian[self.table.panel_starts[tile] :]
        fill(jacobian, 0.0, self.pattern.width(block) * bins)
        for strip in range(self.table.strip_starts[tile], self.table.strip_starts[tile + 1]):
            first = self.table.cell_starts[strip]
            self.add_through_scale(jacobian, strip, self.prediction.cell_yields[first:])
            row = self.table.strip_rows[strip]
            if self.table.shift_starts[row + 1] > self.table.shift_starts[row]:
                self.add_through_template(jacobian, block, strip, self.prediction.multipliers[first:], room)
                self._weigh_shifts(block, strip, self.cell_weights[first:], room)
        for layer in range(self.table.layer_starts[tile], self.table.layer_starts[tile + 1]):
            self._differentiate_layer(layer, bins)
        for layer in range(self.table.first_shared_layer(tile), self.table.layer_starts[tile + 1]):
            self.add_through_layer(jacobian, layer, self.layer_slopes[self.table.lane_starts[layer] :], bins)

    @native
    def _differentiate_layer(self, layer: int, bins: int) -> None:
        slopes = self.layer_slopes[self.table.lane_starts[layer] :]
        values = self.prediction.layer_values[self.table.lane_starts[layer] :]
        fill(slopes, 0.0, bins)
        for link in range(self.table.link_starts[layer], self.table.link_starts[layer + 1]):
            of_link = self.link_slopes[self.table.link_lane_starts[link] :]
            if self.table.layer_kinds[layer] == SCALES_CELLS:
                first = self.table.cell_starts[self.table.link_strips[link]]
                multipliers = self.prediction.multipliers[first:]
                templates = self.prediction.templates[first:]
                for b in range(bins):
                    of_link[b] = multipliers[b] * templates[b] / values[b]
            add_scaled(slopes, 1.0, of_link, bins)

    # The slopes of a strip's cells with weights, which are added to a panel. They use ``room.third``.

    @native
    def add_through_scale(self, panel: Vector, strip: int, on_scale: Vector) -> None:
        """``on_scale`` is what is in proportion to the scale."""
        row = self.table.strip_rows[strip]
        start = self.table.scale_starts[row]
        count = self.table.scale_starts[row + 1] - start
        columns = self.table.scale_columns[start:]
        add_scale_slopes(panel, on_scale, self.log_slopes[start:], columns, count, self.table.bins_of(strip))

    @native
    def add_through_template(self, panel: Vector, block: int, strip: int, on_template: Vector, room: Room) -> None:
        self.add_through_shifts(panel, block, strip, self.on_shifts(block, strip, on_template, room))
        row = self.table.strip_rows[strip]
        if self.table.per_totals[row] == 0:
            return
        bins = self.table.bins_of(strip)
        templates = self.prediction.templates[self.table.cell_starts[strip] :]
        for b in range(bins):
            room.third[b] = -on_template[b] * templates[b]
        total_slopes = self.total_slopes[self.table.by_row_start(block, row) :]
        add_outer_panel(panel, total_slopes, room.third, self.pattern.width(block), bins)

    @native
    def on_shifts(self, block: int, strip: int, on_template: Vector, room: Room) -> Vector:
        """With the row's sum held."""
        if not self.table.is_bent[block]:
            return on_template
        slopes = self.prediction.template_slopes[self.table.cell_starts[strip] :]
        multiply(room.third, on_template, slopes, self.table.bins_of(strip))
        return room.third

    @native
    def add_through_shifts(self, panel: Vector, block: int, strip: int, on_shifts: Vector) -> None:
        row = self.table.strip_rows[strip]
        start = self.table.shift_starts[row]
        add_shift_slopes(
            panel,
            on_shifts,
            self._slot_slopes[self.table.slot_starts[block] :],
            self.table.shift_slots[start:],
            self.table.shift_columns[start:],
            self.table.sizes[self.table.size_starts[strip] :],
            self.table.shift_starts[row + 1] - start,
            self.table.bins_of(strip),
        )

    @native
    def add_through_layer(self, panel: Vector, layer: int, on_layer: Vector, bins: int) -> None:
        """For a layer that is no leaf."""
        starts = self.table.dependency_starts[self.table.lane_starts[layer] :]
        for b in range(bins):
            weight = on_layer[b]
            for k in range(starts[b], starts[b + 1]):
                slope = self.formula_slopes[self.table.dependency_slopes[k]]
                panel[self.table.dependency_columns[k] * bins + b] += weight * slope

    # Once all blocks are done

    @native
    def add_column_gradients(self, by_variable: Vector) -> None:
        for column in range(self.pattern.column_starts[self.table.blocks]):
            by_variable[self.pattern.columns[column]] += self.column_gradients[column]

    @native
    def add_layer_gradients(self, by_variable: Vector, are_leaves: bool) -> None:
        """Those of the layers that are no leaves are also in the gradients of the columns."""
        for tile in range(self.pattern.tile_starts[self.table.blocks]):
            weights = self.counts.slopes[self.pattern.bin_starts[tile] :]
            first = self.table.layer_starts[tile] if are_leaves else self.table.first_shared_layer(tile)
            end = self.table.first_shared_layer(tile) if are_leaves else self.table.layer_starts[tile + 1]
            for layer in range(first, end):
                slopes = self.layer_slopes[self.table.lane_starts[layer] :]
                variables = self.table.lane_variables[self.table.lane_starts[layer] :]
                for b in range(self.pattern.bins(tile)):
                    by_variable[variables[b]] += weights[b] * slopes[b]
