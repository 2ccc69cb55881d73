"""A cheap screen for second minima.

The Poisson terms are convex in the yields. So when one parameter moves, -ln L cannot rise by less than its
constraint plus the change in yields times the slopes at the minimum, whatever the other parameters do to linear
effects. For a linear parameter this bound is a parabola. Where it stays far below that, another minimum is possible.
"""

from math import inf, sqrt
from typing import final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.objective import NO_MATRIX
from templfit.engine.loops.tilts import Grid, Tilts
from templfit.engine.loops.total import Total
from templfit.engine.loops.vectors import Owner, Rows, add_scaled, copy, row_of
from templfit.engine.native import Index, Vector, as_index, native, without_gil

# What is found of a minimum, as bits.
IS_POOR = 1  # It matches its data badly.
WAS_SCREENED = 2
IS_IN_DOUBT = 4  # Some parameter is so far from linear that several could combine to another minimum.

_MARGIN = 0.1  # of the parabola
_DOUBT = 0.6  # of the parabola. Random models with a minimum that only scattered starts found were all below 0.5.
_AWAY = 0.05  # in -ln L: closer to the minimum, a dip of the bound is that minimum
_ROUNDING = 1e-7  # in -ln L
_NO_ROOM = 1e-3  # a value this low leaves no constrained parameter room for a second minimum
_GOOD_FIT = 3.0  # sigmas: how far the chi-square of a good fit may lie above the number of bins
_CHEAPER_TO_TRY = 2  # so few suspects cost less to try than to clear
_TRUSTED = 0.5  # of a curvature that is measured at the minimum
_LEAST_INFORMATION = 1e-6  # of all that is known of a parameter; less from the data may be rounding


@final
class Screen(Owner):
    """A *place* is numbered by the minimum, the curved parameter, and then the place on the grid."""

    _total: Total
    _grid: Grid
    _tilts: Tilts
    _can_stiffen: bool
    _rises: Vector  # [curved, places]: the bound
    _suspects: Index
    _suspect_count: int
    _dips: Index
    _dip_count: int

    def __init__(self, total: Total, grid: Grid, can_stiffen: bool) -> None:
        super().__init__()
        self._total = total
        self._grid = grid
        self._tilts = Tilts(total, grid)
        self._can_stiffen = can_stiffen
        self._rises = self.zeros(grid.curved_count * grid.size)

    def look(self, x: Array, softness: float, reach: float, wants_dips: bool) -> tuple[Array, Array, Array]:
        """The findings for each minimum; the places where a lower one is not ruled out; and the dips within reach."""
        count: int = len(x)
        self._total.check_rows(count)
        minima = Rows(x, count, self._total.size)
        places = count * self._grid.curved_count * self._grid.size
        found = np.empty(count, np.intp), np.empty(places, np.intp), np.empty(places if wants_dips else 0, np.intp)
        findings = as_index(found[0])
        self._suspects = as_index(found[1])
        self._dips = as_index(found[2])
        self._suspect_count = 0
        self._dip_count = 0
        with without_gil:
            for row in range(count):
                findings[row] = self._look_at(row, minima.at(row), softness, reach, wants_dips)
        self._total.guard.raise_kept()
        return found[0], found[1][: self._suspect_count], found[2][: self._dip_count]

    @native
    def _look_at(self, row: int, x: Vector, softness: float, reach: float, wants_dips: bool) -> int:
        self._total.choose(row)
        value = self._total.evaluate(x, softness)
        bins = self._total.slopes.table.bins
        findings: int = IS_POOR if 2 * value > bins + _GOOD_FIT * sqrt(2 * bins) else 0
        if self._grid.curved_count == 0 or value + (reach if wants_dips else 0.0) <= _NO_ROOM:
            return findings
        findings |= WAS_SCREENED
        self._total.differentiate(NO_MATRIX)
        self._find_rises(x)
        if wants_dips:
            self._list_dips(row, x, reach)
        first = self._suspect_count
        if self._list_sagging(row, x, _DOUBT, value + reach) == first:
            return findings
        if value > _NO_ROOM:
            end = self._list_sagging(row, x, _MARGIN, value)
            # Far from the data, the curvature at one minimum says little about another.
            if end - first > _CHEAPER_TO_TRY and self._can_stiffen and not findings & IS_POOR and self._stiffen():
                end = self._list_sagging(row, x, _MARGIN, value)
            self._suspect_count = end
        return findings | IS_IN_DOUBT

    @native
    def _prior(self, rank: int, at: float) -> float:
        offset = at - self._total.auxiliary[self._grid.curved[rank]]
        return self._grid.prior_weights[rank] * offset * offset

    @native
    def _parabola(self, rank: int, at: float, x: Vector) -> float:
        """What the rise would be for a linear parameter."""
        move = at - x[self._grid.curved[rank]]
        return self._grid.prior_weights[rank] * move * move

    @native
    def _find_rises(self, x: Vector) -> None:
        self._tilts.weigh_by_slopes()
        copy(self._rises, self._tilts.changes, self._grid.curved_count * self._grid.size)
        for rank in range(self._grid.curved_count):
            rises = row_of(self._rises, rank, self._grid.size)
            now = self._prior(rank, x[self._grid.curved[rank]])
            for place in range(self._grid.size):
                rises[place] += self._prior(rank, self._grid.places[place]) - now

    @native
    def _stiffen(self) -> bool:
        """Adds the least that the curvature of the Poisson terms adds, whatever other parameters do.

        By Cauchy and Schwarz, that is the part of the change in yields which lies along the parameter's own profile.
        """
        if not self._tilts.weigh_by_profiles():
            return False
        for rank in range(self._grid.curved_count):
            variance = self._tilts.variances[rank]
            information = 1 / variance - self._total.stiffness[self._grid.curved[rank]]
            if information * variance > _LEAST_INFORMATION:
                changes = row_of(self._tilts.changes, rank, self._grid.size)
                for place in range(self._grid.size):
                    changes[place] *= changes[place]
                weight = _TRUSTED / (2 * variance * variance * information)
                add_scaled(row_of(self._rises, rank, self._grid.size), weight, changes, self._grid.size)
        return True

    @native
    def _list_sagging(self, row: int, x: Vector, part: float, highest: float) -> int:
        """Writes the places where the bound is below this part of the parabola after the suspects. Returns the end.

        The other terms cannot fall below 0, so the constraint alone must stay below the ``highest`` minimum.
        """
        end = self._suspect_count
        for rank in range(self._grid.curved_count):
            rises = row_of(self._rises, rank, self._grid.size)
            for place in range(self._grid.size):
                at = self._grid.places[place]
                if rises[place] < part * self._parabola(rank, at, x) - _ROUNDING and self._prior(rank, at) < highest:
                    self._suspects[end] = self._number(row, rank, place)
                    end += 1
        return end

    @native
    def _list_dips(self, row: int, x: Vector, reach: float) -> None:
        for rank in range(self._grid.curved_count):
            rises = row_of(self._rises, rank, self._grid.size)
            for place in range(self._grid.size):
                before = rises[place - 1] if place > 0 else inf
                after = rises[place + 1] if place + 1 < self._grid.size else inf
                is_dip = rises[place] < before and rises[place] <= after
                if is_dip and rises[place] < reach and self._parabola(rank, self._grid.places[place], x) > _AWAY:
                    self._dips[self._dip_count] = self._number(row, rank, place)
                    self._dip_count += 1

    @native
    def _number(self, row: int, rank: int, place: int) -> int:
        return (row * self._grid.curved_count + rank) * self._grid.size + place
