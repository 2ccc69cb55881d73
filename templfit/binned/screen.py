"""A cheap screen for second minima.

The Poisson terms are convex in the yields. So when one parameter moves, -ln L cannot rise by less than its
constraint plus the change in yields times the slopes at the minimum, whatever the other parameters do to linear
effects. For a linear parameter this bound is a parabola. Where it stays far below that, another minimum is possible.
"""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array, scatter_add
from templfit.binned.curves import Curves
from templfit.binned.stack import Stack, StackPoint
from templfit.likelihood.constraints import Constraints

_SIDE = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.9, 2.4, 3.1, 4.0, 5.0])
GRID = np.concatenate([-_SIDE[::-1], [0.0], _SIDE])
_MARGIN = 0.1  # of the parabola


class Screen:
    def __init__(self, stacks: Sequence[Stack], curves: Curves, curved: Array) -> None:
        """``curved`` lists the parameters with an interpolated effect."""
        self.curved, self.size = curved, stacks[0].size
        with np.errstate(over="ignore"):
            basis = curves.at(np.repeat(GRID[:, None], self.size, axis=1))
            self.factors = [np.minimum(s.scales.factors(basis, 1)[:, :, 0], 1e30).transpose(1, 2, 0).copy() for s in stacks]
        unit_curves = basis.unit_curves()
        self.shifts = [unit_curves.take(s.templates.slots[0], axis=1).transpose(1, 3, 2, 0).copy() for s in stacks]
        self._slot = np.full(self.size, len(curved))
        self._slot[curved] = np.arange(len(curved))

    def _collect(self, changes: Array, variables: Array) -> Array:
        places = self._slot[variables][..., None] * len(GRID) + np.arange(len(GRID))
        return scatter_add(changes, places, (len(self.curved) + 1) * len(GRID)).reshape(len(changes), -1, len(GRID))[:, :-1]

    def tilts(self, points: Sequence[StackPoint], firsts: Sequence[Array]) -> Array:
        """[N, curved, grid]: the change in the Poisson terms, to first order in the yields."""
        total = np.zeros((points[0].count, len(self.curved), len(GRID)))
        for point, first, factors, shifts in zip(points, firsts, self.factors, self.shifts, strict=True):
            change = point.scale.response(point.row_weights(first), factors)
            total += self._collect(change, point.stack.scales.tile_variables)
            if point.template.sizes is not None:
                sums = point.template.totals(first[..., None] * point.cells.multipliers)
                now = (sums * point.template.curves[:, 0]).sum(axis=2)
                moved = (sums.transpose(1, 3, 0, 2) @ shifts).transpose(2, 0, 1, 3)
                total += self._collect(moved - now[..., None], point.stack.columns)
        return total

    def suspects(
        self, tilts: Array, x: Array, auxiliary: Array, value: Array, constraints: Constraints
    ) -> tuple[Array, Array, Array]:
        """(point, parameter, value) for each place on the grid where the bound does not rule out a lower minimum."""
        now, centres = x[:, self.curved, None], auxiliary[:, self.curved, None]
        weights = (constraints.gaussian * constraints.stiffness)[self.curved, None] / 2
        prior, parabola = weights * (GRID - centres) ** 2, weights * (GRID - now) ** 2
        bound = prior + tilts - weights * (now - centres) ** 2
        # The other terms cannot fall below 0, so the constraint alone must stay below the minimum.
        suspect = (bound < _MARGIN * parabola - 1e-7) & (prior < value[:, None, None])
        points, places, steps = np.nonzero(suspect)
        return points, self.curved[places], GRID[steps]
