"""The scale of each row of a stack: a product of factors, each a curve of one variable.

Factors of the same curve sit side by side in *tiles*, so that all are evaluated by one batched matrix product.
"""

from functools import cached_property

import numpy as np

from templfit.base.arrays import Array, ranks, scatter_add, sum_last
from templfit.likelihood.binned.curves import TERMS, Basis, Curves, factor_terms
from templfit.likelihood.binned.layout import Layout
from templfit.likelihood.binned.rows import Factors
from templfit.likelihood.poisson import NUDGE

_TILE_COST = 16  # lanes


class Scales:
    def __init__(self, layout: Layout, curves: Curves) -> None:
        groups, channels, _, samples = layout.shape
        self.shape, self.width, self.size = (groups, channels, samples), layout.columns.shape[1], layout.padding + 1
        rows, variables, curve, terms, logarithmic = _entries(layout, curves)
        keys = 4 * curve + logarithmic @ [2, 1]
        order = keys.argsort(kind="stable")
        rank = ranks(keys[order])
        self.lanes = lanes = _best_lanes(np.diff(np.flatnonzero(np.append(rank == 0, True))))
        opens = rank % lanes == 0
        tile, lane = np.empty((2, len(keys)), int)
        tile[order], lane[order] = opens.cumsum() - 1, rank % lanes
        first = order[opens]
        self.curves, self.tile_variables = curve[first], variables[first]
        self.log_outside, self._log_differs = logarithmic[first, 1], logarithmic[first, 0] != logarithmic[first, 1]
        self.terms = np.zeros((len(first), TERMS, lanes))
        self.terms[tile, :, lane] = terms
        # Entries in row order: where each lies among the tiles, and in the dense [rows, K] arrays.
        self.lane_of, self.targets = (
            tile * lanes + lane,
            rows * self.width + layout.column_of(rows // samples, variables),
        )
        self.row_count = groups * channels * samples
        self.filled = np.flatnonzero(np.bincount(rows, minlength=self.row_count))
        self.starts = np.searchsorted(rows, self.filled)
        # The same by lane. An unused lane has no slope, so it may point anywhere.
        self.lane_rows, self.lane_targets = np.zeros((2, len(first), lanes), int)
        self.lane_rows[tile, lane], self.lane_targets[tile, lane] = rows, self.targets
        self.used = self.terms.any(axis=1).astype(float)

    def combined(self, terms: Array) -> Array:
        """[N, tiles, lanes]: the curves, or their derivatives, from these terms [N, tiles, 11] of each tile's basis."""
        result = np.empty((*terms.shape[:2], self.lanes))
        np.matmul(terms.swapaxes(0, 1), self.terms, out=result.swapaxes(0, 1))
        return result

    def logarithmic(self, basis: Basis) -> Array | None:
        """[N, tiles, 1]: where a curve gives the logarithm of its factors; None if nowhere."""
        chosen: Array = self.log_outside ^ (basis.inside.take(self.curves, axis=1) & self._log_differs)
        return chosen[..., None] if np.count_nonzero(chosen) else None


def _best_lanes(counts: Array) -> int:
    """The tile width that wastes least, given how many factors each curve has."""
    widths = np.unique(np.append(np.minimum(counts, 256), [1, 4, 16, 64]))[:, None]
    return int(widths[(-(-counts // widths) * (widths + _TILE_COST)).sum(axis=1).argmin(), 0])


def _entries(layout: Layout, curves: Curves) -> tuple[Array, Array, Array, Array, Array]:
    """Row, variable, curve, terms and logarithm flags of every factor, in row order."""
    listed = [(place * layout.shape[3] + k, item) for place, k, row in layout.rows() for item in row.factors]
    items: list[Factors] = [item for _, item in listed]
    sizes = np.array([len(item.variables) for item in items], int)
    variables = np.concatenate([np.zeros(0, int), *(item.variables for item in items)])
    hi, lo = (np.concatenate([[], *(getattr(item, side) for item in items)]) for side in ("hi", "lo"))
    schemes = sorted({item.scheme for item in items})
    codes = np.repeat([schemes.index(item.scheme) for item in items], sizes)
    terms, logarithmic = np.empty((len(hi), TERMS)), np.empty((len(hi), 2), bool)
    for code, scheme in enumerate(schemes):
        chosen = codes == code
        terms[chosen], logarithmic[chosen, 0], logarithmic[chosen, 1] = factor_terms(scheme, hi[chosen], lo[chosen])
    curve = curves.find(variables, np.repeat([item.radius for item in items], sizes))
    return np.repeat(np.array([row for row, _ in listed], int), sizes), variables, curve, terms, logarithmic


class ScalePoint:
    """``values`` is [N, G, C, S]. Derivatives are formed only when asked for, and relative to their factors."""

    def __init__(self, scales: Scales, basis: Basis) -> None:
        self.scales, self.count = scales, len(basis.terms)
        self._terms, self._logarithmic = basis.terms.take(scales.curves, axis=1), scales.logarithmic(basis)
        self.factors = scales.combined(self._terms[:, :, 0])
        if self._logarithmic is not None:
            np.exp(self.factors, out=self.factors, where=self._logarithmic)
        self.factors += NUDGE

    @cached_property
    def values(self) -> Array:
        scales, entries = self.scales, self.factors.reshape(self.count, -1).take(self.scales.lane_of, axis=1)
        values = np.ones((self.count, scales.row_count))
        values[:, scales.filled] = np.multiply.reduceat(entries, scales.starts, axis=1)
        return values.reshape(-1, *scales.shape)

    def _relative(self, order: int) -> Array:
        own = self.scales.combined(self._terms[:, :, order])
        own *= self._inverses
        return own

    @cached_property
    def _inverses(self) -> Array:
        return 1 / (self.factors if self._logarithmic is None else np.where(self._logarithmic, 1.0, self.factors))

    @cached_property
    def _slopes(self) -> Array:
        return self._relative(1)

    def _by_lane(self, weights: Array) -> Array:
        """Weights by row, or by row and column."""
        places = self.scales.lane_targets if weights.ndim > self.values.ndim else self.scales.lane_rows
        return weights.reshape(self.count, -1).take(places, axis=1)

    def log_slopes(self) -> Array:
        """[N, G, C, S, K]: d ln scale / d variable."""
        scales = self.scales
        dense = np.zeros((self.count, scales.row_count * scales.width))
        dense[:, scales.targets] = self._slopes.reshape(self.count, -1).take(scales.lane_of, axis=1)
        return dense.reshape(self.count, *scales.shape, scales.width)

    def weighted(self, weights: Array, order: int) -> Array:
        """[N, variables]: the sum over rows of weight / scale times the scale's first or second derivative."""
        weights = self._by_lane(weights)
        sums = np.vecdot(weights, self._slopes if order == 1 else self._relative(2))
        if order == 2 and self._logarithmic is not None:
            sums += np.vecdot(weights * self._slopes, self._slopes) * self._logarithmic[..., 0]
        return scatter_add(sums, self.scales.tile_variables, self.scales.size)

    def response(self, weights: Array, grid: Array) -> Array:
        """[N, tiles, grid]: the change of the weighted scales when one variable moves to the factors in ``grid``."""
        weights = self._by_lane(weights) * self.scales.used
        moved = ((weights / self.factors).swapaxes(0, 1) @ grid).swapaxes(0, 1)
        change: Array = moved - sum_last(weights)[..., None]
        return change
