"""From regions to the table that the engine evaluates."""

import copy
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array, joined, ranks, starts_of
from templfit.engine.compiled import BinTable
from templfit.likelihood.binned.cells import Cells, Links
from templfit.likelihood.binned.effects import Runs, Slots
from templfit.likelihood.binned.layout import Layout, plan_layout
from templfit.likelihood.binned.rows import Region
from templfit.likelihood.binned.tiles import Layers, Strips, Tiles
from templfit.likelihood.counts import Bins
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Names
from templfit.likelihood.pattern import BinBlocks, pattern_of

_WORTH_THREADS = 1_500_000  # numbers that one point takes
_NO_FORMULAS = Formulas(Names({}), {})


class TemplateNumbers(NamedTuple):
    """All that depends on the yields of samples. ``BinTable`` explains the fields."""

    is_filled: Array  # by cell: whether any parameters give it a yield
    nominals: Array
    reaches: Array
    sizes: Array
    link_errors: Array
    totals: Array


class Tabulation:
    def __init__(
        self, regions: list[Region], bins: Bins, size: int, formulas: Formulas, others: Sequence[Array]
    ) -> None:
        """There are ``size`` parameters. ``others`` has those of each block of the other terms."""
        layout = plan_layout(regions, formulas, size, others)
        self.has_low_rank = layout.has_low_rank
        runs = Runs(layout)
        slots = Slots(layout)
        cells = Cells(layout)
        links = Links(layout, cells)
        tiles = Tiles(layout, cells, links)
        strips = Strips(layout, cells, tiles)
        layers = Layers(layout, cells, links, tiles, strips, formulas)

        interpolated = np.concatenate([runs.variables[runs.is_interpolated], slots.variables])
        self.curved = np.flatnonzero(np.bincount(interpolated, minlength=1)[:size])  # the parameters that are
        positions = joined([region.bins for region in layout.regions], int)
        self.cell_bins = positions[cells.bins[strips.sources]]
        self.cell_samples = ranks(cells.row_regions)[cells.rows[strips.sources]]
        self._has_no_floor = bins.floors <= 0

        panels = layout.widths[tiles.blocks] * tiles.bins
        matrices = (layout.row_counts + layout.widths) @ layout.widths + (1 + layers.depths) @ panels
        self.numbers = int(len(strips.sources) + len(layers.link_errors) + matrices)  # that one point takes
        self._blocks = BinBlocks(layout.columns, layout.private, tiles.blocks, tiles.bins, layers.depths, layers.leaves)
        pattern = pattern_of(self._blocks, others, size, formulas, self.numbers + len(strips.sizes) > _WORTH_THREADS)

        positions = positions[tiles.order]
        is_logarithmic = np.array([row.logarithmic for row in layout.rows], bool)
        row_floors = np.array([row.floor for row in layout.rows], float)
        totals = np.array([np.nan if row.total is None else row.total for row in layout.rows], float)
        has_total = ~np.isnan(totals)
        lengths = np.concatenate([layout.row_counts, 2 * np.diff(slots.starts), np.diff(runs.factor_starts)])
        self._table_with = partial(
            BinTable,
            pattern=pattern,
            blocks=len(layout.blocks),
            bins=bins.size,
            room_size=int(lengths.max(initial=max(pattern.room_size, bins.size if self.has_low_rank else 1))),
            row_starts=starts_of(layout.row_counts),
            run_starts=runs.starts,
            slot_starts=slots.starts,
            by_row_starts=starts_of(layout.row_counts * layout.widths),
            is_bent=_any_by_block(layout, is_logarithmic | (row_floors > -np.inf) | has_total),
            is_renormalised=_any_by_block(layout, has_total),
            is_logarithmic=is_logarithmic,
            row_floors=row_floors,
            scale_starts=runs.scale_starts,
            scale_columns=runs.scale_columns,
            shift_starts=slots.shift_starts,
            shift_slots=slots.shift_slots,
            shift_columns=slots.shift_columns,
            run_columns=runs.columns,
            run_variables=runs.variables,
            run_radii=runs.radii,
            is_log_inside=runs.is_log_inside,
            is_log_outside=runs.is_log_outside,
            factor_starts=runs.factor_starts,
            factor_rows=runs.factor_rows,
            factor_places=runs.factor_places,
            factor_terms=runs.terms,
            slot_columns=slots.columns,
            slot_variables=slots.variables,
            slot_radii=slots.radii,
            slot_terms=slots.terms,
            strip_starts=strips.starts,
            layer_starts=layers.starts,
            panel_starts=starts_of(panels),
            positions=positions,
            floors=bins.floors[positions],
            errors=np.zeros(bins.size) if bins.errors is None else bins.errors[positions],
            strip_rows=strips.rows,
            cell_starts=strips.cell_starts,
            size_starts=strips.size_starts,
            gains=cells.gains[strips.sources],
            layer_kinds=layers.kinds,
            link_starts=layers.link_starts,
            lane_starts=layers.lane_starts,
            lane_variables=layers.variables,
            dependency_starts=layers.dependency_starts,
            dependency_columns=layers.dependency_columns,
            dependency_slopes=layers.dependency_slopes,
            link_strips=layers.link_strips,
            link_lane_starts=layers.link_lane_starts,
        )
        self._take(
            TemplateNumbers(
                is_filled=cells.is_filled[strips.sources],
                nominals=cells.nominals[strips.sources],
                reaches=cells.reaches[strips.sources],
                sizes=strips.sizes,
                link_errors=layers.link_errors,
                totals=totals,
            )
        )

    @staticmethod
    def without_bins(size: int, others: Sequence[Array]) -> "Tabulation":
        """The same for a model without regions and formulas. All but the pattern is then empty, and made only once."""
        tabulation = copy.copy(_empty())
        pattern = pattern_of(tabulation._blocks, others, size, _NO_FORMULAS, is_large=False)
        tabulation._table_with = partial(tabulation._table_with, pattern=pattern, room_size=max(pattern.room_size, 1))
        tabulation.table = tabulation._table_of(tabulation.templates)
        return tabulation

    def with_templates(self, templates: TemplateNumbers) -> Self:
        other = copy.copy(self)
        other._take(templates)
        return other

    def _take(self, templates: TemplateNumbers) -> None:
        self.templates = templates
        is_filled = np.bincount(self.cell_bins, templates.is_filled, len(self._has_no_floor)) > 0
        self.never_filled = ~is_filled & self._has_no_floor  # the bins whose yield is zero whatever the parameters
        self.table = self._table_of(templates)

    def _table_of(self, templates: TemplateNumbers) -> BinTable:
        totals = templates.totals
        return self._table_with(
            nominals=templates.nominals,
            reaches=templates.reaches,
            sizes=templates.sizes,
            link_errors=templates.link_errors,
            totals=totals,
            per_totals=np.divide(1, totals, out=np.zeros(len(totals)), where=np.abs(totals) > 0),
        )


@cache
def _empty() -> Tabulation:
    return Tabulation([], Bins({}, 0, None, np.zeros(0)), 0, _NO_FORMULAS, [])


def _any_by_block(layout: Layout, by_row: Array) -> Array:
    return np.bincount(layout.row_blocks, by_row, len(layout.blocks)) > 0
