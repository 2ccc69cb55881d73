"""The second derivatives of the bins' term.

With r and D the first and second derivative of each bin's term in its yield, and J the Jacobian of the yields:

    Hessian = J' D J  +  L' diag(w) L  +  L' M  +  M' L  +  what layers and bent templates add

L has the log slopes of each row, w is a row's yield summed with r, and M its template slopes summed likewise. The
Fisher matrix is the first term alone.
"""

from typing import final

from templfit.engine.loops.bins import ADDS_POOLED_ERROR, BinTable
from templfit.engine.loops.counts import Counts
from templfit.engine.loops.crew import Crew, Room, Task
from templfit.engine.loops.dense import add_outer_products
from templfit.engine.loops.layers import add_bends_with_columns, find_bends_with_layer
from templfit.engine.loops.panels import add_outer_panel, add_panel_square, weigh_panel
from templfit.engine.loops.pattern import Hessian, Pattern
from templfit.engine.loops.prediction import Prediction
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.vectors import add_scaled, copy_scaled, dot, fill, multiply, row_of
from templfit.engine.native import Vector, native


@final
class Bending(Task):
    hessian: Hessian
    _table: BinTable
    _pattern: Pattern
    _prediction: Prediction
    _counts: Counts
    _slopes: Slopes
    _is_exact: bool
    _has_slopes: bool
    _partners: Vector  # [rows, columns]: what L is multiplied with
    _pooled_weights: Vector  # by row: its part of the weighted pooled errors

    def __init__(self, slopes: Slopes, hessian: Hessian) -> None:
        super().__init__()
        table = slopes.table
        self.hessian = hessian
        self._table = table
        self._pattern = table.pattern
        self._prediction = slopes.prediction
        self._counts = slopes.counts
        self._slopes = slopes
        self._partners = self.zeros(table.by_row_starts[table.blocks])
        self._pooled_weights = self.zeros(table.row_starts[table.blocks])

    @native
    def update(self, is_exact: bool, has_slopes: bool, crew: Crew) -> None:
        """Unless it ``has_slopes``, it does their work too, while a block is in the cache."""
        self._is_exact = is_exact
        self._has_slopes = has_slopes
        crew.run(self, self._table.blocks)

    @native
    def work(self, block: int, room: Room) -> None:
        if not self._has_slopes:
            self._slopes.work(block, room)
        width = self._pattern.width(block)
        matrix = self.hessian.matrices[self._pattern.matrix_starts[block] :]
        fill(matrix, 0.0, width * width)
        if self._is_exact:
            self._set_bends_of_yields(matrix, block, room)
        first = self._pattern.tile_starts[block]
        jacobian = self._slopes.jacobian[self._table.panel_starts[first] :]
        bends = self._counts.bends[self._pattern.bin_starts[first] :]
        add_outer_products(matrix, width, jacobian, bends, self._pattern.single_ends[block] - first, room)
        for tile in range(first, self._pattern.tile_starts[block + 1]):
            if tile >= self._pattern.single_ends[block]:
                jacobian = self._slopes.jacobian[self._table.panel_starts[tile] :]
                bends = self._counts.bends[self._pattern.bin_starts[tile] :]
                add_panel_square(matrix, bends, jacobian, width, self._pattern.bins(tile), room)
            for depth in range(self._pattern.depths[tile]):
                self._set_leaves(block, tile, depth, room)

    @native
    def _set_leaves(self, block: int, tile: int, depth: int, room: Room) -> None:
        width = self._pattern.width(block)
        bins = self._pattern.bins(tile)
        first = self._table.layer_starts[tile]
        leaf_slopes = self._slopes.layer_slopes[self._table.lane_starts[first] :]
        weights = room.second
        multiply(weights, self._counts.bends[self._pattern.bin_starts[tile] :], row_of(leaf_slopes, depth, bins), bins)
        for other in range(depth, self._pattern.depths[tile]):
            with_other = self.hessian.leaf_matrices[self._pattern.leaf_matrix_start(tile, depth, other) :]
            multiply(with_other, weights, row_of(leaf_slopes, other, bins), bins)
            if (
                self._is_exact
                and other > depth
                and find_bends_with_layer(room.first, self._slopes, tile, first + depth, first + other)
            ):
                add_scaled(with_other, 1.0, room.first, bins)
        coupling = row_of(self.hessian.couplings[self._pattern.coupling_starts[tile] :], depth, width * bins)
        weigh_panel(coupling, weights, self._slopes.jacobian[self._table.panel_starts[tile] :], width, bins)
        if self._is_exact:
            add_bends_with_columns(coupling, self._slopes, block, tile, first + depth, room)

    @native
    def _set_bends_of_yields(self, matrix: Vector, block: int, room: Room) -> None:
        """The products of two different things come first, as a half that is then added to its transpose."""
        width = self._pattern.width(block)
        self._find_row_sums(block, room)
        if self._table.is_renormalised[block]:
            self._add_half_of_totals(matrix, block, room)
        for tile in range(self._pattern.tile_starts[block], self._pattern.tile_starts[block + 1]):
            for layer in range(self._table.first_shared_layer(tile), self._table.layer_starts[tile + 1]):
                self._add_half_of_layer(matrix, block, tile, layer, room)
        self._add_half_of_scales(matrix, block, room)
        bends = self._slopes.column_bends[self._pattern.column_starts[block] :]
        for i in range(width):
            matrix[i * width + i] = 2 * matrix[i * width + i] + bends[i]
            for j in range(i + 1, width):
                matrix[i * width + j] += matrix[j * width + i]
        for tile in range(self._pattern.tile_starts[block], self._pattern.tile_starts[block + 1]):
            if self._table.is_bent[block]:
                self._add_bent_templates(matrix, block, tile, room)
            for layer in range(self._table.layer_starts[tile], self._table.first_shared_layer(tile)):
                if self._table.layer_kinds[layer] == ADDS_POOLED_ERROR:
                    self._add_pooled_errors(matrix, block, tile, layer, room)

    @native
    def _weigh_pulls(self, lanes: Vector, tile: int, layer: int) -> None:
        pulls = self._prediction.layer_values[self._table.lane_starts[layer] :]
        multiply(lanes, self._counts.slopes[self._pattern.bin_starts[tile] :], pulls, self._pattern.bins(tile))

    @native
    def _find_row_sums(self, block: int, room: Room) -> None:
        """The partners start as M."""
        self._slopes.find_row_slopes(self._partners, block)
        for row in range(self._table.row_starts[block], self._table.row_starts[block + 1]):
            self._pooled_weights[row] = 0.0
        for tile in range(self._pattern.tile_starts[block], self._pattern.tile_starts[block + 1]):
            for layer in range(self._table.layer_starts[tile], self._table.first_shared_layer(tile)):
                if self._table.layer_kinds[layer] != ADDS_POOLED_ERROR:
                    continue
                self._weigh_pulls(room.first, tile, layer)
                for link in range(self._table.link_starts[layer], self._table.link_starts[layer + 1]):
                    shares = self._slopes.link_slopes[self._table.link_lane_starts[link] :]
                    row = self._table.strip_rows[self._table.link_strips[link]]
                    self._pooled_weights[row] += dot(room.first, shares, self._pattern.bins(tile))

    @native
    def _add_half_of_totals(self, matrix: Vector, block: int, room: Room) -> None:
        width = self._pattern.width(block)
        for row in range(self._table.row_starts[block], self._table.row_starts[block + 1]):
            start = self._table.by_row_start(block, row)
            copy_scaled(room.first, -1.0, self._partners[start:], width)
            add_outer_panel(matrix, self._slopes.total_slopes[start:], room.first, width, width)

    @native
    def _add_half_of_layer(self, matrix: Vector, block: int, tile: int, layer: int, room: Room) -> None:
        """For one that is no leaf: the gradient of its variable in each bin, times the bends with that variable."""
        width = self._pattern.width(block)
        bins = self._pattern.bins(tile)
        fill(room.panel, 0.0, width * bins)
        add_bends_with_columns(room.panel, self._slopes, block, tile, layer, room)
        starts = self._table.dependency_starts[self._table.lane_starts[layer] :]
        for i in range(width):
            bends = row_of(room.panel, i, bins)
            target = row_of(matrix, i, width)
            for b in range(bins):
                if bends[b] == 0:
                    continue
                for k in range(starts[b], starts[b + 1]):
                    slope = self._slopes.formula_slopes[self._table.dependency_slopes[k]]
                    target[self._table.dependency_columns[k]] += bends[b] * slope

    @native
    def _add_half_of_scales(self, matrix: Vector, block: int, room: Room) -> None:
        """For a factor near 0, the diagonal of L' diag(w) L is huge and cancels. The curves' bends stand for it."""
        width = self._pattern.width(block)
        first_row = self._table.row_starts[block]
        partners = self._partners[self._table.by_row_starts[block] :]
        log_slopes = self._slopes.log_slopes
        diagonal = room.first
        for i in range(width):
            diagonal[i] = matrix[i * width + i]
        for row in range(first_row, self._table.row_starts[block + 1]):
            partner = row_of(partners, row - first_row, width)
            of_pooled = self._pooled_weights[row] / 2
            of_yields = self._slopes.row_weights[row] / 2
            for k in range(self._table.scale_starts[row], self._table.scale_starts[row + 1]):
                column = self._table.scale_columns[k]
                on_diagonal = partner[column] + of_pooled * log_slopes[k]
                diagonal[column] += log_slopes[k] * on_diagonal
                partner[column] = on_diagonal + of_yields * log_slopes[k]
        for run in range(self._table.run_starts[block], self._table.run_starts[block + 1]):
            picked = 0
            for factor in range(self._table.factor_starts[run], self._table.factor_starts[run + 1]):
                start = (self._table.factor_rows[factor] - first_row) * width
                picked = room.pick(picked, log_slopes[self._table.factor_places[factor]], start)
            room.add_picked(picked, row_of(matrix, self._table.run_columns[run], width), partners, width)
        for i in range(width):
            matrix[i * width + i] = diagonal[i]

    @native
    def _add_bent_templates(self, matrix: Vector, block: int, tile: int, room: Room) -> None:
        width = self._pattern.width(block)
        bins = self._pattern.bins(tile)
        for strip in range(self._table.strip_starts[tile], self._table.strip_starts[tile + 1]):
            first = self._table.cell_starts[strip]
            weights = room.first
            multiply(weights, self._prediction.template_bends[first:], self._slopes.cell_weights[first:], bins)
            if dot(weights, weights, bins) == 0:
                continue
            fill(room.second, 1.0, bins)
            fill(room.panel, 0.0, width * bins)
            self._slopes.add_through_shifts(room.panel, block, strip, room.second)
            add_panel_square(matrix, weights, room.panel, width, bins, room)

    @native
    def _add_pooled_errors(self, matrix: Vector, block: int, tile: int, layer: int, room: Room) -> None:
        """The bend of the root that is taken of the summed variances."""
        width = self._pattern.width(block)
        bins = self._pattern.bins(tile)
        fill(room.panel, 0.0, width * bins)
        for link in range(self._table.link_starts[layer], self._table.link_starts[layer + 1]):
            shares = self._slopes.link_slopes[self._table.link_lane_starts[link] :]
            self._slopes.add_through_scale(room.panel, self._table.link_strips[link], shares)
        weights = room.first
        errors = self._prediction.pooled_errors[self._table.lane_starts[layer] :]
        self._weigh_pulls(weights, tile, layer)
        for b in range(bins):
            weights[b] /= -errors[b]
        add_panel_square(matrix, weights, room.panel, width, bins, room)
