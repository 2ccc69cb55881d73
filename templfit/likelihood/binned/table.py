"""From regions to the table that the engine evaluates."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import BinTable
from templfit.likelihood.binned.cells import Cells
from templfit.likelihood.binned.curves import UNIT_CURVES
from templfit.likelihood.binned.effects import Runs, Slots
from templfit.likelihood.binned.layout import Layout, has_few_bins, plan_layout
from templfit.likelihood.binned.rows import Region
from templfit.likelihood.counts import Bins
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.pattern import BinBlocks, pattern_of

_WORTH_THREADS = 1_500_000  # numbers that one point takes


class Tabulation:
    def __init__(
        self, regions: list[Region], bins: Bins, size: int, formulas: Formulas, others: Sequence[Array]
    ) -> None:
        """There are ``size`` parameters. ``others`` has those of each block of the other terms."""
        variables = size + len(formulas)
        always_shared = joined([formulas.arguments, np.arange(size, variables), *others], int)
        wants_low_rank = has_few_bins(bins.size, size) and not formulas and not others
        layout = plan_layout(regions, always_shared, variables, wants_low_rank)
        self.has_low_rank = wants_low_rank and len(layout.blocks) == 1

        runs = Runs(layout)
        slots = Slots(layout)
        cells = Cells(layout, slots)
        self.cells = cells
        interpolated = np.concatenate([runs.variables[runs.is_interpolated], slots.curve_variables])
        self.curved = np.flatnonzero(np.bincount(interpolated, minlength=1)[:size])  # the parameters that are

        leaves = np.diff(starts_of(cells.leaf_counts)[starts_of(layout.bin_counts)])
        lines = layout.bin_counts + leaves + layout.row_counts + layout.widths
        self.numbers = int(len(cells.rows) + len(cells.link_cells) + lines @ layout.widths)  # that one point takes
        blocks = BinBlocks(layout.columns, layout.private, layout.bin_counts.tolist(), cells.leaf_counts, cells.leaves)
        pattern = pattern_of(blocks, others, size, formulas, self.numbers + len(slots.sizes) > _WORTH_THREADS)

        positions = joined([region.bins for region in layout.regions], int)
        is_logarithmic = np.array([row.logarithmic for row in layout.rows], bool)
        row_floors = np.array([row.floor for row in layout.rows], float)
        totals = np.array([np.nan if row.total is None else row.total for row in layout.rows])
        has_total = ~np.isnan(totals)
        slot_counts = np.diff(slots.starts)
        sizes = np.concatenate([layout.row_counts, slot_counts, np.diff(cells.starts), np.diff(runs.factor_starts)])
        self.table = BinTable(
            pattern=pattern,
            blocks=len(layout.blocks),
            bins=bins.size,
            curves=len(slots.curve_radii),
            room_size=int(sizes.max(initial=max(pattern.room_size, bins.size if self.has_low_rank else 0))),
            row_starts=starts_of(layout.row_counts),
            run_starts=runs.starts,
            slot_starts=slots.starts,
            by_row_starts=starts_of(layout.row_counts * layout.widths),
            by_bin_starts=starts_of(layout.bin_counts * layout.widths),
            by_row_slot_starts=starts_of(layout.row_counts * slot_counts),
            is_bent=_any_by_block(layout, is_logarithmic | (row_floors > -np.inf) | has_total),
            is_renormalised=_any_by_block(layout, has_total),
            is_logarithmic=is_logarithmic,
            row_floors=row_floors,
            totals=totals,
            per_totals=np.divide(1, totals, out=np.zeros(len(totals)), where=has_total & (totals != 0)),
            positions=positions,
            cell_starts=cells.starts,
            floors=bins.floors[positions],
            errors=np.zeros(bins.size) if bins.errors is None else bins.errors[positions],
            cell_rows=cells.rows,
            nominals=cells.nominals,
            gains=cells.gains,
            reaches=cells.reaches,
            size_starts=cells.size_starts,
            sizes=slots.sizes,
            leaf_kinds=cells.leaf_kinds,
            link_starts=cells.link_starts,
            link_cells=cells.link_cells,
            link_errors=cells.errors[cells.link_cells],
            run_columns=runs.columns,
            run_variables=runs.variables,
            run_radii=runs.radii,
            is_log_inside=runs.is_log_inside,
            is_log_outside=runs.is_log_outside,
            factor_starts=runs.factor_starts,
            factor_rows=runs.factor_rows,
            factor_terms=runs.terms,
            slot_columns=slots.columns,
            slot_curves=slots.curves,
            curve_variables=slots.curve_variables,
            curve_radii=slots.curve_radii,
            unit_terms=UNIT_CURVES.T,
        )

    def never_filled(self) -> Array:
        """The bins whose yield is zero whatever the parameters."""
        empty = np.zeros(self.table.bins, bool)
        empty[self.table.positions] = (np.diff(self.table.cell_starts) == 0) & np.less_equal(self.table.floors, 0)
        return empty


def _any_by_block(layout: Layout, by_row: Array) -> Array:
    return np.bincount(layout.row_blocks, by_row, len(layout.blocks)) > 0
