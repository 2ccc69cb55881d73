"""The template of each row of a stack: the nominal plus shifts, then perhaps exponentiated, floored and renormalised.

Derivatives are never formed cell by cell. They are only asked for as weighted sums over samples or over bins.
"""

from functools import cached_property

import numpy as np

from templfit.base.arrays import Array, product, ranks
from templfit.likelihood.binned.curves import IDENTITY, Curves
from templfit.likelihood.binned.layout import Layout


def floored(values: Array, floor: Array, width: Array | float | None) -> tuple[Array, Array, Array | None]:
    """max(values, floor) and its two derivatives. A ``width`` rounds the corner."""
    sharp, slope = np.maximum(values, floor), values > floor
    if width is None:
        return sharp, slope, None
    gap = np.minimum(np.abs(values - floor), 1e100)
    root = np.hypot(gap, 2 * width) + 1e-100
    lift = 2 * np.square(width) / (root + gap)
    return sharp + lift, np.where(slope, 1 - lift / root, lift / root), 2 * np.square(width / root) / root


class Templates:
    def __init__(self, layout: Layout, curves: Curves) -> None:
        rows = [row for *_, row in layout.rows()]
        self.shape, self.width = layout.shape, layout.columns.shape[1]
        self.nominal = layout.by_cell([row.nominal for row in rows], 0.0)
        slots, self.sizes = _shift_table(layout, curves)
        self.slots = slots // 3 * 9 + slots % 3 + 3 * np.arange(3)[:, None, None, None]  # among the unit curves
        self.logarithmic = self.floor = self.total = None
        if any(row.logarithmic for row in rows):
            self.logarithmic = layout.by_cell([row.logarithmic for row in rows], False)
        if any(row.floor > -np.inf for row in rows):
            self.floor = layout.by_cell([row.floor for row in rows], -np.inf)
        if any(row.total is not None for row in rows):
            self.total = layout.by_cell([row.total for row in rows], np.nan)[:, :, :1]

    @cached_property
    def reach(self) -> Array:
        """How far each cell can be shifted, which sets the scale for rounding its floor."""
        if self.sizes is None:
            return np.zeros(self.shape)
        reach: Array = np.abs(self.sizes).max(axis=-1)
        return reach if self.logarithmic is None else reach * np.where(self.logarithmic, self.nominal, 1.0)


def _shift_table(layout: Layout, curves: Curves) -> tuple[Array, Array | None]:
    """The unit curves [G, E, K] that each column has, and their sizes [G, C, B, S, E * K]."""
    (groups, channels, bins, samples), width = layout.shape, layout.columns.shape[1]
    listed = [(place, k, item) for place, k, row in layout.rows() for item in row.shifts]
    if not listed:
        return np.zeros((groups, 0, width), int), None
    counts = [len(item.variables) for *_, item in listed]
    places = np.repeat([place for place, *_ in listed], counts)
    variables = np.concatenate([item.variables for *_, item in listed])
    curve = 3 * curves.find(variables, np.repeat([item.radius for *_, item in listed], counts))
    curve += np.repeat([item.curve for *_, item in listed], counts)
    columns, kinds = layout.column_of(places, variables), 3 * len(curves.radii)
    keys, inverse = np.unique((places // channels * width + columns) * kinds + curve, return_inverse=True)
    depth = ranks(keys // kinds)
    slots = np.full((groups, depth.max() + 1, width), IDENTITY)
    slots[keys // kinds // width, depth, keys // kinds % width] = keys % kinds
    sizes = np.zeros((groups * channels, bins, samples, slots[0].size))
    targets = np.split(depth[inverse] * width + columns, np.cumsum(counts)[:-1])
    for (place, k, item), target in zip(listed, targets, strict=True):
        sizes[place, : item.sizes.shape[1], k, target] += item.sizes
    return slots, sizes.reshape(*layout.shape, -1)


class TemplatePoint:
    """``values`` is [N, G, C, B, S]; N may be 1 if nothing shifts."""

    def __init__(self, templates: Templates, unit_curves: Array | None, softness: float) -> None:
        self.templates, self.sizes = templates, templates.sizes
        values = templates.nominal[None]
        # The first two derivatives of the cell in the summed shift, where they are not 1 and 0.
        self.slope: Array | None = None
        self.bend: Array | None = None
        self.stretch: Array | None = None
        if self.sizes is not None and unit_curves is not None:
            self.curves = unit_curves.take(templates.slots, axis=1)  # [N, 3, G, E, K]
            count, groups, depth = len(unit_curves), len(self.sizes), self.sizes.shape[-1]
            amounts = self.curves[:, 0].reshape(count, groups, depth).transpose(1, 0, 2)
            shift = (
                (amounts @ self.sizes.reshape(groups, -1, depth).mT).transpose(1, 0, 2).reshape(count, *templates.shape)
            )
            values = values + shift
            if (chosen := templates.logarithmic) is not None:
                self.bend = np.maximum(templates.nominal, 0) * np.exp(shift * chosen) * chosen
                values, self.slope = np.where(chosen, self.bend, values), np.where(chosen, self.bend, 1.0)
        if templates.floor is not None:
            values, slope, bend = floored(values, templates.floor, softness * templates.reach if softness else None)
            inner = 1.0 if self.slope is None else self.slope
            bends = [first * second for first, second in ((slope, self.bend), (inner**2, bend)) if second is not None]
            self.slope, self.bend = slope * inner, sum(bends[1:], bends[0]) if bends else None
        if templates.total is not None:
            plain, sums = np.isnan(templates.total), values.sum(axis=3, keepdims=True)
            self.stretch, self.inverse_sum = (
                np.where(plain, 1.0, templates.total / sums),
                np.where(plain, 0.0, 1 / sums),
            )
            values = values * self.stretch
        self.values = values

    def _combine(self, sums: Array, order: int) -> Array:
        """From sums over [..., E * K] to derivatives [..., K]. The leading axes are [N, G, ...]."""
        curves = self.curves[:, order]
        flat = sums.reshape(len(sums), curves.shape[1], -1, *curves.shape[2:])
        result: Array = np.einsum("ngrek,ngek->ngrk", flat, curves)
        return result.reshape(*sums.shape[:-1], curves.shape[-1])

    def _shift_sums(self, weights: Array) -> Array:
        """[N, G, C, S, E * K]: the sizes summed over bins."""
        assert self.sizes is not None
        return product(weights.mT[..., None, :], self.sizes.transpose(0, 1, 3, 2, 4))[..., 0, :]

    def _through(self, weights: Array) -> Array:
        """Weights on the final cells as weights on the cells before they are renormalised."""
        if self.stretch is None:
            return weights
        result: Array = weights * self.stretch - (weights * self.values).sum(axis=3, keepdims=True) * self.inverse_sum
        return result

    def _on_shift(self, weights: Array) -> Array:
        return weights if self.slope is None else weights * self.slope

    @cached_property
    def _sum_slopes(self) -> Array:
        """[N, G, C, S, K]: d ln(sum over bins) / d variable, for the rows that are renormalised."""
        return self._combine(self._shift_sums(self._on_shift(self.inverse_sum * np.ones_like(self.values))), 1)

    def over_samples(self, weights: Array) -> Array:
        """[N, G, C, B, m, K]: first derivatives summed over samples with weights [N, G, C, B, m, S]."""
        assert self.sizes is not None
        direct = weights if self.slope is None else weights * self.slope[..., None, :]
        direct = direct if self.stretch is None else direct * self.stretch[..., None, :]
        result = self._combine(_by_bin(direct, self.sizes), 1)
        if self.stretch is not None:
            result -= rows_product(weights * self.values[..., None, :], self._sum_slopes)
        return result

    def over_bins(self, weights: Array) -> Array:
        """[N, G, C, S, K]: first derivatives summed over bins with weights [N, G, C, B, S]."""
        return self._combine(self._shift_sums(self._on_shift(self._through(weights))), 1)

    def totals(self, weights: Array) -> Array:
        """[N, G, E, K]: the sizes summed over all cells, as the weights on the final cells see them."""
        assert self.sizes is not None
        flat = self._on_shift(self._through(weights)).reshape(len(weights), len(self.sizes), -1).transpose(1, 0, 2)
        sums: Array = flat @ self.sizes.reshape(len(self.sizes), flat.shape[-1], -1)
        return sums.transpose(1, 0, 2).reshape(self.curves[:, 0].shape)

    def totals_by_column(self, multipliers: Array, weights: Array) -> Array:
        """The same if each column has its own weights [N, G, C, B, K] on the bins. Renormalising is left out."""
        assert self.sizes is not None
        direct = self._on_shift(multipliers if self.stretch is None else multipliers * self.stretch)
        by_bin = product(direct[..., None, :], self.sizes).reshape(*weights.shape[:2], -1, *self.curves.shape[3:])
        sums: Array = np.einsum("ngrek,ngrk->ngek", by_bin, weights.reshape(*by_bin.shape[:3], -1))
        return sums

    def weighted(self, weights: Array, order: int) -> Array:
        """[N, G, K]: the weighted sum of first derivatives, or of the second ones that the curves give."""
        result: Array = (self.totals(weights) * self.curves[:, order]).sum(axis=2)
        return result

    def mixed_curvature(self, weights: Array, over_bins: Array) -> Array | float:
        """Half of the remaining second derivatives, [N, G, K, K]; its transpose is the other half."""
        count, groups, width = len(weights), weights.shape[1], self.templates.width
        half: Array | float = 0.0
        if self.stretch is not None:
            half = -self._sum_slopes.reshape(count, groups, -1, width).mT @ over_bins.reshape(count, groups, -1, width)
        if self.bend is not None and self.sizes is not None:
            cells = self._combine(np.broadcast_to(self.sizes, (count, *self.sizes.shape)), 1).reshape(
                count, groups, -1, width
            )
            half = half + (cells * (self._through(weights) * self.bend / 2).reshape(count, groups, -1, 1)).mT @ cells
        return half


def _by_bin(weights: Array, sizes: Array) -> Array:
    """[N, G, C, B, m, E * K], from weights [N, G, C, B, m, S]. All points share one matrix product for each bin."""
    if len(weights) == 1 or sizes.shape[-2] == 1:
        return product(weights, sizes)
    result = np.empty((len(weights), *sizes.shape[:3], weights.shape[-2], sizes.shape[-1]))
    np.matmul(weights.transpose(4, 1, 2, 3, 0, 5), sizes, out=result.transpose(4, 1, 2, 3, 0, 5))
    return result


def rows_product(weights: Array, rows: Array) -> Array:
    """[N, G, C, B, m, K], from weights [N, G, C, B, m, S] on rows [N, G, C, S, K]."""
    flat = product(weights.reshape(*weights.shape[:3], -1, weights.shape[-1]), rows)
    return flat.reshape(*weights.shape[:-1], rows.shape[-1])
