"""The cells of all rows and their leaves, sorted by bin. ``engine/loops/bins.py`` explains the words."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined, ranks, starts_of
from templfit.engine.compiled import ADDS_ERROR, ADDS_POOLED_ERROR, NO_SIZES, SCALES_CELLS
from templfit.likelihood.binned.effects import Slots
from templfit.likelihood.binned.layout import Layout
from templfit.likelihood.binned.rows import NO_PARAMETER


class _Links(NamedTuple):
    cells: Array
    parameters: Array
    kinds: Array


class Cells:
    """While they are gathered, the cells are numbered row by row, and none is left out."""

    def __init__(self, layout: Layout, slots: Slots) -> None:
        rows = layout.rows
        self._lengths = np.array([len(row.nominal) for row in rows], int)
        self._firsts = starts_of(self._lengths)
        cell_rows = np.arange(len(rows)).repeat(self._lengths)
        within_row = ranks(cell_rows)
        row_counts = np.array([len(region.rows) for region in layout.regions], int)
        row_regions = np.arange(len(layout.regions)).repeat(row_counts)
        region_starts = starts_of([len(region.bins) for region in layout.regions])
        bins = region_starts[row_regions[cell_rows]] + within_row

        nominals = joined([row.nominal for row in rows], float)
        errors = self._by_cell((row.errors for row in rows), 0.0)
        widths = slots.row_widths[cell_rows]
        size_starts = slots.row_starts[cell_rows] + within_row * widths
        reaches = np.zeros(len(nominals))
        reaches[widths > 0] = np.maximum.reduceat(np.abs(slots.sizes), size_starts[widths > 0])
        size_starts[reaches == 0] = NO_SIZES
        is_logarithmic = np.array([row.logarithmic for row in rows], bool)[cell_rows]
        reaches[is_logarithmic] *= nominals[is_logarithmic]

        is_floored = np.array([row.floor > 0 or row.total is not None for row in rows], bool)[cell_rows]
        kept = np.flatnonzero((nominals != 0) | (reaches != 0) | (errors != 0) | is_floored)
        kept = kept[bins[kept].argsort(kind="stable")]
        self.bins = bins[kept]
        self.starts = np.searchsorted(self.bins, np.arange(region_starts[-1] + 1))
        self.rows = cell_rows[kept]
        self.nominals = nominals[kept]
        self.errors = errors[kept]
        self.gains = self._by_cell((row.gain for row in rows), 1.0)[kept]
        self.reaches = reaches[kept]
        self.size_starts = size_starts[kept]
        self.samples = ranks(row_regions)[self.rows]  # the place of each among its channel's samples

        numbers = np.full(len(nominals), -1)
        numbers[kept] = np.arange(len(kept))
        links = self._links(layout, bins, errors)
        is_kept = numbers[links.cells] >= 0
        self._sort_links(numbers[links.cells[is_kept]], links.parameters[is_kept], links.kinds[is_kept])

    def _by_cell(self, by_row: Iterable[Array | None], fill: float) -> Array:
        values = np.full(self._firsts[-1], fill)
        for row, of_row in enumerate(by_row):
            if of_row is not None:
                values[self._firsts[row] : self._firsts[row + 1]] = of_row
        return values

    def _links(self, layout: Layout, bins: Array, errors: Array) -> _Links:
        rows = layout.rows
        depth = max((len(row.gammas) for row in rows), default=0)
        by_kind = [
            (
                SCALES_CELLS,
                self._by_cell((row.gammas[k] if k < len(row.gammas) else None for row in rows), NO_PARAMETER),
            )
            for k in range(depth)
        ]
        if errors.any():
            added = self._by_cell((row.error_parameters for row in rows), NO_PARAMETER)
            pooled = joined([region.pooled_or_none() for region in layout.regions], int)[bins]
            by_kind.append((ADDS_ERROR, np.where(errors != 0, added, NO_PARAMETER)))
            by_kind.append((ADDS_POOLED_ERROR, np.where(errors != 0, pooled, NO_PARAMETER)))
        parameters = np.array([of_kind for _, of_kind in by_kind], int).reshape(len(by_kind), len(bins))
        layers, cells = np.nonzero(parameters != NO_PARAMETER)
        return _Links(cells, parameters[layers, cells], np.array([kind for kind, _ in by_kind], int)[layers])

    def _sort_links(self, cells: Array, parameters: Array, kinds: Array) -> None:
        """A leaf acts in one bin only."""
        order = np.lexsort((parameters, self.bins[cells]))
        firsts = np.flatnonzero(np.diff(parameters[order], prepend=NO_PARAMETER))
        self.link_starts = np.append(firsts, len(order))
        self.link_cells = cells[order]
        self.leaves = parameters[order[firsts]]
        self.leaf_kinds = kinds[order[firsts]]
        self.leaf_counts = np.bincount(self.bins[self.link_cells[firsts]], minlength=len(self.starts) - 1)
