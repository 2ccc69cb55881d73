"""The factors and shifts of all rows, sorted as the engine takes them. ``engine/loops/bins.py`` explains the words."""

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.engine.compiled import CURVE_TERMS, UNIT_CURVE_COUNT
from templfit.likelihood.binned.curves import FREE, factor_curves
from templfit.likelihood.binned.layout import Layout


class Runs:
    def __init__(self, layout: Layout) -> None:
        items = [item for row in layout.rows for item in row.factors]
        lengths = np.array([len(item.variables) for item in items], int)
        rows = np.arange(len(layout.rows)).repeat([len(row.factors) for row in layout.rows]).repeat(lengths)
        variables = joined([item.variables for item in items], int)
        kinds: dict[tuple[str, float], int] = {}
        kind_of = np.array([kinds.setdefault((item.scheme, item.radius), len(kinds)) for item in items], int)
        kind_of = kind_of.repeat(lengths)

        keys = (layout.row_blocks[rows] * layout.variables + variables) * len(kinds) + kind_of
        order = keys.argsort(kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        self.factor_starts = np.append(firsts, len(keys))
        self.factor_rows = rows[order]
        self.variables = variables[order[firsts]]
        blocks = layout.row_blocks[self.factor_rows[firsts]]
        self.starts = np.searchsorted(blocks, np.arange(len(layout.blocks) + 1))
        self.columns = layout.columns_of(blocks, self.variables)

        kind_of = kind_of[order]
        hi = joined([item.hi for item in items], float)[order]
        lo = joined([item.lo for item in items], float)[order]
        terms = np.empty((len(keys), CURVE_TERMS))
        logarithms = np.empty((len(kinds), 2), bool)
        for kind, (scheme, _) in enumerate(kinds):
            chosen = kind_of == kind
            terms[chosen], *logarithms[kind] = factor_curves(scheme, hi[chosen], lo[chosen])
        self.terms = self._by_run(terms)
        self.is_log_inside, self.is_log_outside = logarithms[kind_of[firsts]].T
        self.radii = np.array([radius for _, radius in kinds])[kind_of[firsts]]
        self.is_interpolated = np.array([scheme != FREE for scheme, _ in kinds], bool)[kind_of[firsts]]

    def _by_run(self, terms: Array) -> Array:
        """From [factors, terms] to one [terms, factors] after another."""
        lengths = np.diff(self.factor_starts)
        firsts = self.factor_starts[:-1].repeat(lengths)
        places = (CURVE_TERMS - 1) * firsts + np.arange(len(terms))
        arranged = np.empty(terms.size)
        arranged[places[:, None] + np.outer(lengths.repeat(lengths), np.arange(CURVE_TERMS))] = terms
        return arranged


class Slots:
    """``sizes`` has a matrix [bins, slots] for each row that shifts, from its entry of ``row_starts`` on."""

    def __init__(self, layout: Layout) -> None:
        items = [item for row in layout.rows for item in row.shifts]
        lengths = np.array([len(item.variables) for item in items], int)
        item_counts = np.array([len(row.shifts) for row in layout.rows], int)
        item_rows = np.arange(len(layout.rows)).repeat(item_counts)
        variables = joined([item.variables for item in items], int)
        radii, radius_of = np.unique(np.array([item.radius for item in items]), return_inverse=True)
        curves, curve_of = np.unique(radius_of.repeat(lengths) * layout.variables + variables, return_inverse=True)
        self.curve_variables = curves % layout.variables
        self.curve_radii = radii[curves // layout.variables]

        unit_curves = UNIT_CURVE_COUNT * len(curves)
        unit_of = UNIT_CURVE_COUNT * curve_of + np.array([item.curve for item in items], int).repeat(lengths)
        entry_blocks = layout.row_blocks[item_rows].repeat(lengths)
        slots, slot_of = np.unique(entry_blocks * unit_curves + unit_of, return_inverse=True)
        blocks, self.curves = np.divmod(slots, unit_curves)
        self.starts = np.searchsorted(blocks, np.arange(len(layout.blocks) + 1))
        self.columns = layout.columns_of(blocks, self.curve_variables[self.curves // UNIT_CURVE_COUNT])

        self.row_widths = np.where(item_counts > 0, np.diff(self.starts)[layout.row_blocks], 0)
        self.row_starts = starts_of(self.row_widths * np.array([len(row.nominal) for row in layout.rows], int))
        self.sizes = np.zeros(self.row_starts[-1])
        places = slot_of - self.starts[entry_blocks]
        ends = lengths.cumsum().tolist()
        row_starts = self.row_starts.tolist()
        for item, row, end in zip(items, item_rows.tolist(), ends, strict=True):
            count, bins = item.sizes.shape
            of_row = self.sizes[row_starts[row] : row_starts[row + 1]].reshape(bins, -1)
            of_row[:, places[end - count : end]] += item.sizes.T
