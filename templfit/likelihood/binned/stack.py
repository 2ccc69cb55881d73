"""The yields of one stack, and the derivatives of a sum of per-bin terms through them.

With r and D the first and second derivative of each bin's term in its yield, and J the Jacobian of the yields:

    Hessian = J' D J + L' diag(w) L + L' M + M' L + terms on the diagonal

L is d ln(scale) by row and column, w sums r times the yield over a row's bins, and M sums r times the row's
template derivatives.
"""

from functools import cached_property

import numpy as np

from templfit.base.arrays import Array, diagonal_view, product, scatter_add, sum_last
from templfit.likelihood.binned.cells import BinParameters, CellPoint
from templfit.likelihood.binned.curves import Basis, Curves
from templfit.likelihood.binned.layout import Layout
from templfit.likelihood.binned.scales import ScalePoint, Scales
from templfit.likelihood.binned.templates import TemplatePoint, Templates, rows_product
from templfit.likelihood.curvature import Blocks, Footprint


class Stack:
    def __init__(self, layout: Layout, curves: Curves, bins: int) -> None:
        self.shape, self.columns, self.size = layout.shape, layout.columns, layout.padding + 1
        self.scales, self.templates, self.own = Scales(layout, curves), Templates(layout, curves), BinParameters(layout)
        groups, channels, most_bins, _ = self.shape
        slots = self.own.index.shape[-1]
        self.leaves = self.own.index.reshape(groups, channels * most_bins, slots) if slots else None
        self.footprint = Footprint(layout.columns, layout.private, self.leaves)
        # Positions among the model's bins and among all samples' yields; one past the end for padding.
        self.bins = layout.by_cell([layout.regions[place].bins for place, *_ in layout.rows()], bins)[..., 0]
        regions = layout.regions
        self.cells = layout.by_cell([regions[p].first_yield + k * regions[p].stride for p, k, _ in layout.rows()], -1)
        self.numbers = (
            self.cells.size * (1 + slots)
            + groups
            * (channels * (most_bins * (1 + slots) + self.shape[3]) + self.columns.shape[1])
            * self.columns.shape[1]
        )

    @cached_property
    def jacobian_places(self) -> Array:
        """For one group: the flat position in [bins, variables] of each bin's columns, then of its slots."""
        slots = self.own.index.reshape(self.bins.size, self.own.index.shape[-1])
        places: Array = (
            np.hstack([self.columns.repeat(len(slots), axis=0), slots]) + self.size * np.arange(len(slots))[:, None]
        )
        return places.ravel()


class StackPoint:
    def __init__(self, stack: Stack, z: Array, basis: Basis, unit_curves: Array | None, softness: float) -> None:
        self.stack, self.count = stack, len(z)
        self.scale = ScalePoint(stack.scales, basis)
        self.template = TemplatePoint(stack.templates, unit_curves, softness)
        self.cells = CellPoint(stack.own, z, self.scale.values, self.template.values)
        self.yields = sum_last(self.cells.yields)  # [N, G, C, B]

    def _by_group(self, values: Array) -> Array:
        """[N, G, rows, K], from [N, G, C, B or S, ..., K]."""
        return values.reshape(*values.shape[:2], values.shape[2] * values.shape[3], values.shape[-1])

    def row_weights(self, first: Array) -> Array:
        """[N, G, C, S]: each row's yields summed with the weights ``first`` [N, G, C, B]."""
        return product(first[..., None, :], self.cells.yields)[..., 0, :]

    def slopes(self, yields: Array, multipliers: Array) -> Array:
        """[N, G, C, B, m, K]: derivatives in the columns, of sums over samples [N, G, C, B, m, S]."""
        slopes = rows_product(yields, self.log_slopes)
        if self.template.sizes is not None:
            slopes += self.template.over_samples(multipliers)
        return slopes

    @cached_property
    def log_slopes(self) -> Array:
        return self.scale.log_slopes()

    @cached_property
    def slot_weights(self) -> tuple[Array, Array]:
        return self.cells.slot_weights()

    @cached_property
    def jacobian(self) -> Array:
        """[N, G, bins, K]"""
        return self._by_group(self.slopes(self.cells.yields[..., None, :], self.cells.multipliers[..., None, :]))

    def full_jacobian(self) -> Array:
        """[N, bins, variables], for a stack of one group."""
        stack, columns = self.stack, self.jacobian[:, 0]
        if stack.leaves is not None:
            columns = np.concatenate([columns, self.slot_jacobian[:, 0]], axis=2)
        full = np.zeros((self.count, columns.shape[1] * stack.size))
        full[:, stack.jacobian_places] = columns.reshape(self.count, -1)
        return full.reshape(self.count, -1, stack.size)

    @cached_property
    def slot_jacobian(self) -> Array:
        """[N, G, bins, m]"""
        return self._by_group(sum_last(self.slot_weights[0]))

    def gradient(self, first: Array, through_jacobian: bool) -> Array:
        """[N, variables]. Without the Jacobian it costs less, unless that is needed anyway."""
        stack, flat = self.stack, first.reshape(self.count, len(self.stack.columns), 1, -1)
        if through_jacobian:
            gradient = scatter_add(flat @ self.jacobian, stack.columns, stack.size).astype(float, copy=False)
        else:
            gradient = self.scale.weighted(self.row_weights(first), 1).astype(float, copy=False)
            if self.template.sizes is not None:
                weights = first[..., None] * self.cells.multipliers
                gradient += scatter_add(self.template.weighted(weights, 1), stack.columns, stack.size)
        if stack.leaves is not None:
            gradient[:, stack.leaves] += flat.mT * self.slot_jacobian
        return gradient

    def own_curvature(self, first: Array) -> Array:
        """[N, variables]: the second derivatives of the curves themselves, summed with the weights ``first``."""
        diagonal = self.scale.weighted(self.row_weights(first), 2).astype(float, copy=False)
        if self.template.sizes is not None:
            bends = self.template.weighted(first[..., None] * self.cells.multipliers, 2)
            diagonal += scatter_add(bends, self.stack.columns, self.stack.size)
        return diagonal

    def curvature(self, second: Array, first: Array | None) -> tuple[Blocks, Array | float]:
        """The blocks and a further diagonal. Without ``first``, only J' D J."""
        weights = second.reshape(self.count, len(self.stack.columns), -1, 1)
        matrix = product((weights * self.jacobian).mT, self.jacobian)
        extra = 0.0 if first is None else self._add_second_order(matrix, first)
        if self.stack.leaves is None:
            return Blocks(matrix), extra
        weighted = (weights * self.slot_jacobian)[..., None]
        leaf_matrix, coupling = weighted * self.slot_jacobian[..., None, :], weighted * self.jacobian[..., None, :]
        if first is not None:
            yields, multipliers = (first[..., None, None] * part for part in self.slot_weights)
            coupling += self.slopes(yields, multipliers).reshape(coupling.shape)
            if self.stack.own.overlap:
                leaf_matrix += self.cells.slot_curvature(yields).reshape(leaf_matrix.shape)
        return Blocks(matrix, leaf_matrix, coupling), extra

    def _add_second_order(self, matrix: Array, first: Array) -> Array:
        """Add the terms with second derivatives of the yields; return the part that lies on the diagonal."""
        stack, cells, slopes = self.stack, self.cells, self.log_slopes
        partner, extra = slopes * (self.row_weights(first) / 2)[..., None], self.own_curvature(first)
        rest: Array | float = 0.0
        further: Array | None = None
        if self.template.sizes is not None:
            weights = first[..., None] * cells.multipliers
            further = self.template.over_bins(weights)
            rest = self.template.mixed_curvature(weights, further)
        if stack.own.pooled is not None:
            # The total error is the root of a sum of squared scales.
            pulled = first * cells.pull
            squares = slopes * (product(pulled[..., None, :], cells.shares)[..., 0, :] / 2)[..., None]
            further = squares if further is None else further + squares
            error_slopes = product(cells.shares, slopes)
            rest = rest - self._by_group(error_slopes * (pulled / cells.error / 2)[..., None]).mT @ self._by_group(
                error_slopes
            )
        if further is not None:
            partner += further
            extra += 2 * self.scale.weighted(further, 1)
        half = product(self._by_group(slopes).mT, self._by_group(partner))
        # For a factor near 0 this diagonal is huge and cancels; `extra` has its true value.
        diagonal_view(half)[...] = 0.0
        if not isinstance(rest, float):
            half += rest
        matrix += half
        matrix += half.mT
        return extra
