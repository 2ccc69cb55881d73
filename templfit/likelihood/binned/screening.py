"""The leads to other minima that the bins give. They are judged with the constraints; events are left out."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import IS_IN_DOUBT, IS_POOR, NOT_CURVED, WAS_SCREENED, BinTable, Grid, Screen, curves_at
from templfit.likelihood.binned.far import FarStarts
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.leads import NO_PLACES, NO_ROWS, Leads, Places, Starts, join_places
from templfit.likelihood.protocol import ESTIMATE_MARGIN, Likelihood

_SIDE = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.9, 2.4, 3.1, 4.0, 5.0])
_GRID = np.concatenate([-_SIDE[::-1], [0.0], _SIDE])
# Scattered starts are for models so small that they cost little. Toys get the fewest.
_FEWEST_SCATTERED = 8
_MOST_SCATTERED = 24
_SCATTER_SHARE = 32  # a pair of them for so many points of a batch


def grid_of(table: BinTable, curved: Array, constraints: Constraints) -> Grid:
    """The places to which the screen moves each of the parameters with an interpolated effect."""
    ranks = np.full(table.pattern.variables, NOT_CURVED)
    ranks[curved] = np.arange(len(curved))
    weights = np.where(constraints.gaussian, constraints.stiffness / 2, 0.0)[curved]
    return Grid(len(_GRID), _GRID, len(curved), curved, ranks, weights, *curves_at(table, _GRID))


class Screening:
    def __init__(self, curved: Array, far: FarStarts) -> None:
        self._curved = curved
        self._far = far

    def leads(
        self, screen: Screen, likelihood: Likelihood, x: Array, auxiliary: Array, softness: float, reach: float
    ) -> Leads:
        findings, suspects, dips = screen.look(x, softness, reach, reach > ESTIMATE_MARGIN)
        found = set(findings.tolist())
        refitted = []
        if any(finding & IS_POOR for finding in found):
            refitted += self._far.other_pulls(x, auxiliary, findings & IS_POOR > 0)
        is_off = self._far.switched_off(x)
        if np.count_nonzero(is_off):
            refitted += self._far.switched_on(is_off)

        starts = [self._moved(x, self._places(dips))] if dips.size else []
        count = min(_MOST_SCATTERED if reach else _FEWEST_SCATTERED, likelihood.batch_size // _SCATTER_SHARE * 2)
        if count >= _FEWEST_SCATTERED:
            is_in_doubt = findings & IS_IN_DOUBT > 0
            if reach:
                is_in_doubt |= is_off.any(axis=1) & (findings & WAS_SCREENED > 0)
            if (rows := is_in_doubt.nonzero()[0]).size:
                starts.append(Starts(rows.repeat(count), self._far.scattered(x[rows], likelihood.parameters, count)))
        joined = Starts.join(starts) if starts else Starts(NO_ROWS, x[:0])
        return Leads(joined, self._places(suspects), join_places(refitted))

    def _places(self, numbers: Array) -> Places:
        if not numbers.size:
            return NO_PLACES
        lines, steps = np.divmod(numbers, len(_GRID))
        rows, ranks = np.divmod(lines, len(self._curved))
        return Places(rows, self._curved[ranks], _GRID[steps])

    @staticmethod
    def _moved(x: Array, places: Places) -> Starts:
        moved = x[places.rows]
        moved[np.arange(len(moved)), places.parameters] = places.values
        return Starts(places.rows, moved)
