"""Where the numbers of some samples lie in a table, so that they can be changed without making it again."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array, ranks
from templfit.likelihood.binned.table import Tabulation, TemplateNumbers
from templfit.model.modifiers.modifier import YieldChange

_NO_ENTRY = -1


class Retabulation:
    """An *entry* is one bin of one of the samples. The entries of all samples are laid end to end."""

    def __init__(self, tabulation: Tabulation, samples: Sequence[tuple[slice, int]]) -> None:
        """Each sample is given by the bins of its channel, and its position there."""
        self._tabulation = tabulation
        table = tabulation.table
        entry_of_cell = _entry_of_each_cell(tabulation, samples)
        self._cells, self._entries = _among(entry_of_cell)
        self.has_cell = np.zeros(sum(bins.stop - bins.start for bins, _ in samples), bool)  # by entry
        self.has_cell[self._entries] = True

        cell_starts = np.asarray(table.cell_starts)
        strip_rows = np.asarray(table.strip_rows)
        rows = strip_rows.repeat(np.diff(cell_starts))[self._cells]
        self._is_floored = np.asarray(table.row_floors)[rows] > 0
        self.total_rows = np.full(len(self.has_cell), _NO_ENTRY)  # by entry: its row, if that is renormalised
        self.total_rows[self._entries] = np.where(np.isnan(tabulation.templates.totals[rows]), _NO_ENTRY, rows)

        # The shifts of a logarithmic template are relative already.
        strips = np.unique(np.searchsorted(cell_starts, self._cells, "right") - 1)
        strips = strips[~np.asarray(table.is_logarithmic, bool)[strip_rows[strips]]]
        self._sizes, cells = _places(np.asarray(table.size_starts), strips, cell_starts, strips)
        self._size_entries = entry_of_cell[cells]
        link_strips = np.asarray(table.link_strips)
        links = np.flatnonzero(entry_of_cell[cell_starts[link_strips]] != _NO_ENTRY)
        self._lanes, cells = _places(np.asarray(table.link_lane_starts), links, cell_starts, link_strips[links])
        self._lane_entries = entry_of_cell[cells]

    def changed(self, change: YieldChange, totals: dict[int, float]) -> Tabulation:
        """No ratio is negative, and only entries that have a cell are added to. ``totals`` are by row."""
        new = TemplateNumbers(*[numbers.copy() for numbers in self._tabulation.templates])
        ratios = change.ratios[self._entries]
        added = change.added[self._entries]
        new.is_filled[self._cells] = (new.is_filled[self._cells] & (ratios > 0)) | (added > 0) | self._is_floored
        new.nominals[self._cells] = new.nominals[self._cells] * ratios + added
        new.reaches[self._cells] *= ratios
        new.sizes[self._sizes] *= change.ratios[self._size_entries]
        new.link_errors[self._lanes] *= change.ratios[self._lane_entries]
        new.totals[list(totals)] = list(totals.values())
        return self._tabulation.with_templates(new)


def _entry_of_each_cell(tabulation: Tabulation, samples: Sequence[tuple[slice, int]]) -> Array:
    entries = np.full(len(tabulation.cell_bins), _NO_ENTRY)
    bins = np.concatenate([np.arange(span.start, span.stop) for span, _ in samples])
    positions = np.repeat([position for _, position in samples], [span.stop - span.start for span, _ in samples])
    size = tabulation.table.bins
    cell_keys = tabulation.cell_samples * size + tabulation.cell_bins
    _, cells, found = np.intersect1d(cell_keys, positions * size + bins, assume_unique=True, return_indices=True)
    entries[cells] = found
    return entries


def _among(entry_of_cell: Array) -> tuple[Array, Array]:
    cells = np.flatnonzero(entry_of_cell != _NO_ENTRY)
    return cells, entry_of_cell[cells]


def _places(starts: Array, chosen: Array, cell_starts: Array, strips: Array) -> tuple[Array, Array]:
    """For chosen matrices [lines, the cells of a strip] that begin at ``starts``: each number's place and cell."""
    owners = np.arange(len(chosen)).repeat(np.diff(starts)[chosen])
    offsets = ranks(owners)
    cells = cell_starts[strips][owners] + offsets % np.diff(cell_starts)[strips][owners]
    return starts[chosen][owners] + offsets, cells
