"""The second derivatives of the bins' term.

With r and D the first and second derivative of each bin's term in its yield, and J the Jacobian of the yields:

    Hessian = J' D J  +  L' diag(w) L  +  L' M  +  M' L  +  what bent templates and pooled errors add

L has the log slopes of each row, w is a row's yield summed with r, and M its template slopes summed likewise. The
Fisher matrix is the first term alone.
"""

from typing import final

from templfit.engine.loops.bins import ADDS_POOLED_ERROR, NO_SIZES, SCALES_CELLS, BinTable
from templfit.engine.loops.counts import Counts
from templfit.engine.loops.crew import Crew, Room, Task
from templfit.engine.loops.dense import add_outer, add_outer_products
from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.prediction import Prediction
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.vectors import add_scaled, copy_scaled, fill, row_of
from templfit.engine.native import Vector, native


@final
class Bending(Task):
    hessian: Hessian
    partners: Vector  # [rows, columns]: what L is multiplied with
    _table: BinTable
    _pattern: Pattern
    _prediction: Prediction
    _counts: Counts
    _slopes: Slopes
    _is_exact: bool
    _shifted: Vector  # [rows, slots]: M, in the amounts
    _row_means: Vector
    _pooled_weights: Vector  # by row

    def __init__(self, slopes: Slopes, hessian: Hessian) -> None:
        super().__init__()
        table = slopes.table
        self.hessian = hessian
        self._table = table
        self._pattern = table.pattern
        self._prediction = slopes.prediction
        self._counts = slopes.counts
        self._slopes = slopes
        self.partners = self.zeros(table.by_row_starts[table.blocks])
        self._shifted = self.zeros(table.by_row_slot_starts[table.blocks])
        self._row_means = self.zeros(table.row_starts[table.blocks])
        self._pooled_weights = self.zeros(table.row_starts[table.blocks])

    @native
    def update(self, is_exact: bool, crew: Crew) -> None:
        """It does the work of the slopes too, while a block is in the cache."""
        self._is_exact = is_exact
        crew.run(self, self._table.blocks)

    @native
    def work(self, block: int, room: Room) -> None:
        self._slopes.work(block, room)
        width = self._pattern.width(block)
        matrix = self.hessian.matrices[self._pattern.matrix_starts[block] :]
        fill(matrix, 0.0, width * width)
        if self._is_exact:
            self._set_bends_of_yields(matrix, block, room)
        first = self._pattern.bin_starts[block]
        bins = self._pattern.bin_starts[block + 1] - first
        jacobian = self._slopes.jacobian[self._table.by_bin_starts[block] :]
        add_outer_products(matrix, width, jacobian, self._counts.bends[first:], bins, room)
        for bin_ in range(first, first + bins):
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                self._set_leaf(block, bin_, leaf, room)

    @native
    def _set_leaf(self, block: int, bin_: int, leaf: int, room: Room) -> None:
        first = self._pattern.leaf_starts[bin_]
        end = self._pattern.leaf_starts[bin_ + 1]
        with_leaves = row_of(
            self.hessian.leaf_matrices[self._pattern.leaf_matrix_starts[bin_] :], leaf - first, end - first
        )
        coupling = self.hessian.couplings[self._pattern.coupling_start(block, leaf) :]
        weight = self._counts.bends[bin_] * self._slopes.leaf_slopes[leaf]
        jacobian = self._slopes.jacobian[self._table.by_bin_start(block, bin_) :]
        copy_scaled(coupling, weight, jacobian, self._pattern.width(block))
        for other in range(leaf, end):
            with_leaves[other - first] = weight * self._slopes.leaf_slopes[other]
        if not self._is_exact:
            return
        self._slopes.weigh_cells_of_leaf(bin_, leaf, self._counts.slopes[bin_], room)
        self._slopes.add_through_scales(coupling, block, bin_, room.on_yields, room)
        if self._table.leaf_kinds[leaf] != SCALES_CELLS:
            return
        self._slopes.add_through_shifts(coupling, block, bin_, room.on_templates, room)
        for other in range(leaf + 1, end):
            if self._table.leaf_kinds[other] == SCALES_CELLS:
                in_common = 0.0
                for link in range(self._table.link_starts[other], self._table.link_starts[other + 1]):
                    in_common += room.on_yields[self._table.link_cells[link] - self._table.cell_starts[bin_]]
                with_leaves[other - first] += in_common / self._prediction.leaf_factor(other)

    @native
    def _set_bends_of_yields(self, matrix: Vector, block: int, room: Room) -> None:
        """The products of two different things come first, as a half that is then added to its transpose."""
        width = self._pattern.width(block)
        self._find_row_sums(block)
        self._set_half_of_scales(matrix, block, room)
        if self._table.is_renormalised[block]:
            self._add_half_of_totals(matrix, block, room)
        bends = self._slopes.column_bends[self._pattern.column_starts[block] :]
        for i in range(width):
            matrix[i * width + i] = 2 * matrix[i * width + i] + bends[i]
            for j in range(i + 1, width):
                matrix[i * width + j] += matrix[j * width + i]
        for bin_ in range(self._pattern.bin_starts[block], self._pattern.bin_starts[block + 1]):
            if self._table.is_bent[block]:
                self._add_bent_templates(matrix, block, bin_, room)
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                if self._table.leaf_kinds[leaf] == ADDS_POOLED_ERROR:
                    self._add_pooled_error(matrix, block, bin_, leaf, room)

    @native
    def _pull_weight(self, bin_: int, leaf: int) -> float:
        return self._counts.slopes[bin_] * self._prediction.variables[self._pattern.leaves[leaf]]

    @native
    def _template_weight(self, bin_: int, cell: int) -> float:
        """The slope of the weighted yields in a template before it is renormalised, but for the stretch."""
        mean = self._row_means[self._table.cell_rows[cell]]
        return self._counts.slopes[bin_] * self._prediction.multipliers[cell] - mean

    @native
    def _find_row_sums(self, block: int) -> None:
        rows = self._table.cell_rows
        for row in range(self._table.row_starts[block], self._table.row_starts[block + 1]):
            self._row_means[row] = 0.0
            self._pooled_weights[row] = 0.0
        if self._table.is_renormalised[block]:
            self._find_row_means(block)
        start = self._table.by_row_slot_starts[block]
        fill(self._shifted[start:], 0.0, self._table.by_row_slot_starts[block + 1] - start)
        for bin_ in range(self._pattern.bin_starts[block], self._pattern.bin_starts[block + 1]):
            for cell in range(self._table.cell_starts[bin_], self._table.cell_starts[bin_ + 1]):
                self._slopes.add_to_row(self._shifted, block, cell, self._template_weight(bin_, cell))
            for leaf in range(self._pattern.leaf_starts[bin_], self._pattern.leaf_starts[bin_ + 1]):
                if self._table.leaf_kinds[leaf] != ADDS_POOLED_ERROR:
                    continue
                for link in range(self._table.link_starts[leaf], self._table.link_starts[leaf + 1]):
                    share = self._prediction.link_slopes[link]
                    self._pooled_weights[rows[self._table.link_cells[link]]] += self._pull_weight(bin_, leaf) * share

    @native
    def _find_row_means(self, block: int) -> None:
        """What one cell of a renormalised row gains, the others lose in proportion."""
        for bin_ in range(self._pattern.bin_starts[block], self._pattern.bin_starts[block + 1]):
            for cell in range(self._table.cell_starts[bin_], self._table.cell_starts[bin_ + 1]):
                row = self._table.cell_rows[cell]
                share = self._prediction.templates[cell] * self._table.per_totals[row]
                self._row_means[row] += self._counts.slopes[bin_] * self._prediction.multipliers[cell] * share

    @native
    def _set_half_of_scales(self, matrix: Vector, block: int, room: Room) -> None:
        """For a factor near 0, the diagonal of L' diag(w) L is huge and cancels. The curves' bends stand for it."""
        width = self._pattern.width(block)
        first_row = self._table.row_starts[block]
        rows = self._table.row_starts[block + 1] - first_row
        log_slopes = self._slopes.log_slopes[self._table.by_row_starts[block] :]
        partners = self.partners[self._table.by_row_starts[block] :]
        diagonal = room.by_column
        fill(diagonal, 0.0, width)
        for k in range(rows):
            slopes = row_of(log_slopes, k, width)
            partner = row_of(partners, k, width)
            copy_scaled(partner, self._pooled_weights[first_row + k] / 2, slopes, width)
            self._slopes.add_slots(partner, block, self._shifted[self._table.by_row_slot_start(block, first_row + k) :])
            half_weight = self._slopes.row_weights[first_row + k] / 2
            for i in range(width):
                diagonal[i] += slopes[i] * partner[i]
                partner[i] += half_weight * slopes[i]
        for run in range(self._table.run_starts[block], self._table.run_starts[block + 1]):
            column = self._table.run_columns[run]
            picked = 0
            for factor in range(self._table.factor_starts[run], self._table.factor_starts[run + 1]):
                start = (self._table.factor_rows[factor] - first_row) * width
                picked = room.pick(picked, log_slopes[start + column], start)
            room.add_picked(picked, row_of(matrix, column, width), partners, width)
        for i in range(width):
            matrix[i * width + i] = diagonal[i]

    @native
    def _add_half_of_totals(self, matrix: Vector, block: int, room: Room) -> None:
        width = self._pattern.width(block)
        of_total = room.by_column
        of_templates = room.by_factor
        for row in range(self._table.row_starts[block], self._table.row_starts[block + 1]):
            start = self._table.by_row_slot_start(block, row)
            fill(of_total, 0.0, width)
            fill(of_templates, 0.0, width)
            self._slopes.add_slots(of_total, block, self._slopes.total_slopes[start:])
            self._slopes.add_slots(of_templates, block, self._shifted[start:])
            for i in range(width):
                if of_total[i] != 0:
                    add_scaled(row_of(matrix, i, width), -of_total[i], of_templates, width)

    @native
    def _add_bent_templates(self, matrix: Vector, block: int, bin_: int, room: Room) -> None:
        width = self._pattern.width(block)
        for cell in range(self._table.cell_starts[bin_], self._table.cell_starts[bin_ + 1]):
            bend = self._prediction.template_bends[cell]
            if bend != 0 and self._table.size_starts[cell] != NO_SIZES:
                fill(room.by_column, 0.0, width)
                self._slopes.add_slots(room.by_column, block, self._table.sizes[self._table.size_starts[cell] :])
                add_outer(matrix, width, bend * self._template_weight(bin_, cell), room.by_column)

    @native
    def _add_pooled_error(self, matrix: Vector, block: int, bin_: int, leaf: int, room: Room) -> None:
        """The bend of the root that is taken of the summed variances."""
        width = self._pattern.width(block)
        fill(room.by_column, 0.0, width)
        self._slopes.weigh_cells_of_leaf(bin_, leaf, 1.0, room)
        self._slopes.add_through_scales(room.by_column, block, bin_, room.on_yields, room)
        add_outer(matrix, width, -self._pull_weight(bin_, leaf) / self._prediction.pooled_errors[leaf], room.by_column)
