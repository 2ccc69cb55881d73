"""The cells of all rows, numbered row by row, and the per-bin variables that act on them."""

from collections.abc import Iterable

import numpy as np

from templfit.base.arrays import Array, joined, ranks, starts_of
from templfit.engine.compiled import ADDS_ERROR, ADDS_POOLED_ERROR, SCALES_CELLS
from templfit.likelihood.binned.layout import Layout
from templfit.likelihood.binned.rows import NO_PARAMETER, Row

_MOSTLY_FILLED = 0.5  # In such a region, empty cells are kept: they cost less than tiles that differ in them.
_IS_SHARED = 3  # in the place of a kind: it scales cells, and is no leaf


class Cells:
    """Bins are numbered region by region."""

    def __init__(self, layout: Layout) -> None:
        rows = layout.rows
        self.row_starts = starts_of([len(row.nominal) for row in rows])
        self.row_regions = np.arange(len(layout.regions)).repeat([len(region.rows) for region in layout.regions])
        self.rows = np.arange(len(rows)).repeat(np.diff(self.row_starts))
        self.offsets = np.arange(len(self.rows)) - self.row_starts[self.rows]  # within their row
        self.region_starts = starts_of([len(region.bins) for region in layout.regions])
        regions = self.row_regions[self.rows]
        self.bins = self.region_starts[regions] + self.offsets

        self.nominals = joined([row.nominal for row in rows], float)
        self.errors = self.by_cell((row.errors for row in rows), 0.0)
        self.gains = self.by_cell((row.gain for row in rows), 1.0)
        self.reaches = self.by_cell(map(_reaches, rows), 0.0)
        is_floored = np.array([row.floor > 0 for row in rows], bool)[self.rows]
        self.is_filled = (self.nominals != 0) | (self.reaches != 0) | (self.errors != 0) | is_floored
        is_mostly_filled = np.bincount(regions, self.is_filled) > _MOSTLY_FILLED * np.bincount(regions)
        is_dense = np.array([row.is_dense for row in rows], bool)[self.rows]
        self.is_kept = self.is_filled | is_dense | (is_mostly_filled & (np.diff(self.region_starts) > 1))[regions]

    def by_cell(self, by_row: Iterable[Array | None], fill: float) -> Array:
        values = np.full(self.row_starts[-1], fill)
        for row, of_row in enumerate(by_row):
            if of_row is not None:
                values[self.row_starts[row] : self.row_starts[row + 1]] = of_row
        return values


def _reaches(row: Row) -> Array | None:
    if not row.shifts:
        return None
    sizes = row.shifts[0].sizes if len(row.shifts) == 1 else np.concatenate([item.sizes for item in row.shifts])
    largest: Array = np.abs(sizes).max(axis=(0, 1))
    return largest * row.nominal if row.logarithmic else largest


class Links:
    """Each joins a per-bin variable to a cell. ``depths`` numbers the variables of each bin, its leaves first."""

    def __init__(self, layout: Layout, cells: Cells) -> None:
        by_kind = _variables_by_cell(layout, cells)
        table = np.array([of_kind for _, of_kind in by_kind], int).reshape(len(by_kind), len(cells.rows))
        sources, self.cells = np.nonzero((table != NO_PARAMETER) & cells.is_kept)
        self.variables = table[sources, self.cells]
        kinds = np.array([kind for kind, _ in by_kind], int)[sources]
        self.is_leaf = kinds != _IS_SHARED
        self.kinds = np.where(self.is_leaf, kinds, SCALES_CELLS)

        # A leaf is in one bin only, and may have several links. Any other variable counts anew for each link.
        owners = np.where(self.is_leaf, self.variables, layout.variables + np.arange(len(kinds)))
        _, firsts, owner_of = np.unique(owners, return_index=True, return_inverse=True)
        bins = cells.bins[self.cells[firsts]]
        order = np.lexsort((firsts, bins))
        depths = np.empty(len(firsts), int)
        depths[order] = ranks(bins[order])
        self.depths = depths[owner_of]


def _variables_by_cell(layout: Layout, cells: Cells) -> list[tuple[int, Array]]:
    """Those that are no leaves come last."""
    rows = layout.rows

    def in_layers(by_row: list[list[Array]]) -> list[Array]:
        depth = max(map(len, by_row), default=0)
        return [cells.by_cell((row[k] if k < len(row) else None for row in by_row), NO_PARAMETER) for k in range(depth)]

    by_kind = [(SCALES_CELLS, layer) for layer in in_layers([row.gammas for row in rows])]
    if cells.errors.any():
        added = cells.by_cell((row.error_parameters for row in rows), NO_PARAMETER)
        pooled = joined([region.pooled_or_none() for region in layout.regions], int)[cells.bins]
        by_kind += [(ADDS_ERROR, added), (ADDS_POOLED_ERROR, pooled)]
    return by_kind + [(_IS_SHARED, layer) for layer in in_layers([row.bin_variables for row in rows])]
