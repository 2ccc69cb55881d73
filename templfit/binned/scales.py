"""The scale of each row of a stack: a product of factors, each a curve of one variable.

Factors of the same curve sit side by side in *tiles*, so that all are evaluated by one batched matrix product.
"""

import numpy as np

from templfit.base.arrays import Array, ranks, scatter_add
from templfit.binned.curves import TERMS, Basis, Curves, factor_terms
from templfit.binned.layout import Layout
from templfit.binned.rows import Factors
from templfit.likelihood.poisson import NUDGE

_TILE_COST = 16  # lanes
_MOST_KEPT = 4_000_000  # indices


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
        self.rows, self.variables, self.lane_of = rows, variables, tile * lanes + lane
        self._sources: dict[int, Array] = {}
        self.targets = rows * self.width + layout.column_of(rows // samples, variables)
        self.counts = np.bincount(rows, minlength=groups * channels * samples)
        self.filled = np.flatnonzero(self.counts)
        self.starts = np.searchsorted(rows, self.filled)

    def sources(self, count: int) -> Array:
        """[3, N, entries]: where the entries and their derivatives lie in the flattened ``factors`` of N points."""
        if count not in self._sources:
            tile, lane = np.divmod(self.lane_of, self.lanes)
            offsets = (3 * np.arange(count)[:, None] + np.arange(3)[:, None, None]) * self.lanes
            sources = (tile * count * 3 * self.lanes + lane) + offsets
            if sources.size + sum(kept.size for kept in self._sources.values()) > _MOST_KEPT:
                self._sources.clear()
            self._sources[count] = np.asarray(sources, like=self.terms)
        return self._sources[count]

    def factors(self, basis: Basis, orders: int = 3) -> Array:
        """[tiles, N, orders, lanes]: each factor and its derivatives."""
        own = basis.terms[:, :, :orders].swapaxes(0, 1)[self.curves]
        result: Array = (own.reshape(len(own), own.shape[1] * orders, TERMS) @ self.terms).reshape(
            *own.shape[:3], self.lanes
        )
        logarithmic = (self.log_outside ^ (basis.inside.take(self.curves, axis=1) & self._log_differs)).T
        if np.count_nonzero(logarithmic):
            logs = result[logarithmic]
            factor = np.exp(logs[:, 0])
            if orders == 3:
                logs[:, 2] += logs[:, 1] ** 2
            logs[:, 0] = 1.0
            result[logarithmic] = logs * factor[:, None]
        return result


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
    """``values`` is [N, G, C, S]."""

    def __init__(self, scales: Scales, basis: Basis) -> None:
        self.scales, self.count = scales, len(basis.terms)
        self._tiles = scales.factors(basis)
        self._factors = self._order(0) + NUDGE
        values = np.ones((self.count, len(scales.counts)), like=self._factors)
        values[:, scales.filled] = np.multiply.reduceat(self._factors, scales.starts, axis=1)
        self.values = values.reshape(-1, *scales.shape)

    def _order(self, order: int) -> Array:
        entries: Array = self._tiles.take(self.scales.sources(self.count)[order], mode="clip")
        return entries

    def _by_entry(self, weights: Array) -> Array:
        """Row weights over each factor's own value."""
        result: Array = weights.reshape(self.count, -1).repeat(self.scales.counts, axis=1) / self._factors
        return result

    def log_slopes(self) -> Array:
        """[N, G, C, S, K]: d ln scale / d variable."""
        scales = self.scales
        dense = np.zeros((self.count, len(scales.counts) * scales.width), like=self.values)
        dense[:, scales.targets] = self._order(1) / self._factors
        return dense.reshape(self.count, *scales.shape, scales.width)

    def weighted(self, weights: Array, order: int) -> Array:
        """[N, variables]: the sum over rows of weight / scale times the scale's first or second derivative."""
        return scatter_add(self._by_entry(weights) * self._order(order), self.scales.variables, self.scales.size)

    def cross(self, other: Array) -> Array:
        """[N, variables]: the sum over rows of the logarithmic slope times ``other`` [N, G, C, S, K]."""
        entries = other.reshape(self.count, -1).take(self.scales.targets, axis=1) * self._order(1) / self._factors
        return scatter_add(entries, self.scales.variables, self.scales.size)

    def response(self, weights: Array, grid: Array) -> Array:
        """[N, tiles, grid]: the change of the weighted scales when one variable moves to the factors in ``grid``.

        The weights are by row, or by row and column.
        """
        tiles, _, lanes = self.scales.terms.shape
        placed: Array = np.zeros((self.count, tiles * lanes), like=weights)
        by_column = weights.ndim > self.values.ndim
        entries = (
            weights.reshape(self.count, -1)[:, self.scales.targets] / self._factors
            if by_column
            else self._by_entry(weights)
        )
        placed[:, self.scales.lane_of] = entries
        placed = placed.reshape(self.count, tiles, lanes).swapaxes(0, 1)
        change: Array = placed @ grid - np.vecdot(placed, self._tiles[:, :, 0])[..., None]
        return change.swapaxes(0, 1)
