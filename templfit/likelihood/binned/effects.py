"""The factors and shifts of all rows, sorted as the engine takes them. ``engine/loops/bins.py`` explains the words."""

import numpy as np

from templfit.base.arrays import Array, firsts_of, joined
from templfit.engine.compiled import CURVE_TERMS
from templfit.likelihood.binned.curves import FREE, factor_curves, unit_curve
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
        firsts = firsts_of(keys[order])
        self.factor_starts = np.append(firsts, len(keys))
        self.factor_rows = rows[order]
        self.factor_places = order
        self.scale_starts = np.searchsorted(rows, np.arange(len(layout.rows) + 1))
        self.scale_columns = layout.columns_of(layout.row_blocks[rows], variables)
        self.variables = variables[order[firsts]]
        blocks = layout.row_blocks[self.factor_rows[firsts]]
        self.starts = np.searchsorted(blocks, np.arange(len(layout.blocks) + 1))
        self.columns = self.scale_columns[order[firsts]]

        kind_of = kind_of[order]
        hi = joined([item.hi for item in items], float)[order]
        lo = joined([item.lo for item in items], float)[order]
        terms = np.empty((len(keys), CURVE_TERMS))
        logarithms = np.empty((len(kinds), 2), bool)
        for kind, (scheme, radius) in enumerate(kinds):
            chosen = kind_of == kind
            terms[chosen], *logarithms[kind] = factor_curves(scheme, radius, hi[chosen], lo[chosen])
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
    def __init__(self, layout: Layout) -> None:
        items = [item for row in layout.rows for item in row.shifts]
        lengths = np.array([len(item.variables) for item in items], int)
        rows = np.arange(len(layout.rows)).repeat([len(row.shifts) for row in layout.rows]).repeat(lengths)
        variables = joined([item.variables for item in items], int)
        kinds: dict[tuple[int, float], int] = {}
        kind_of = np.array([kinds.setdefault((item.curve, item.radius), len(kinds)) for item in items], int)
        kind_of = kind_of.repeat(lengths)

        blocks = layout.row_blocks[rows]
        keys = (blocks * layout.variables + variables) * len(kinds) + kind_of
        _, firsts, slots = np.unique(keys, return_index=True, return_inverse=True)
        self.starts = np.searchsorted(blocks[firsts], np.arange(len(layout.blocks) + 1))
        self.variables = variables[firsts]
        self.columns = layout.columns_of(blocks[firsts], self.variables)
        self.radii = np.array([radius for _, radius in kinds])[kind_of[firsts]]
        self.terms = np.reshape([unit_curve(*kind) for kind in kinds], (-1, CURVE_TERMS))[kind_of[firsts]]

        self.shift_starts = np.searchsorted(rows, np.arange(len(layout.rows) + 1))
        self.shift_slots = slots - self.starts[blocks]
        self.shift_columns = self.columns[slots]
