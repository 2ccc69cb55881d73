"""A cheap screen for second minima.

The Poisson terms are convex in the yields. So when one parameter moves, -ln L cannot rise by less than its
constraint plus the change in yields times the slopes at the minimum, whatever the other parameters do to linear
effects. For a linear parameter this bound is a parabola. Where it stays far below that, another minimum is possible.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array, product, scatter_add
from templfit.likelihood.binned.curves import Curves
from templfit.likelihood.binned.scales import ScalePoint
from templfit.likelihood.binned.stack import Stack, StackPoint
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.curvature import BlockCurvature
from templfit.likelihood.leads import Places, join_places
from templfit.likelihood.parameters import Parameters

_SIDE = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.9, 2.4, 3.1, 4.0, 5.0])
GRID = np.concatenate([-_SIDE[::-1], [0.0], _SIDE])
_MARGIN = 0.1  # of the parabola
_DOUBT = 0.6  # of the parabola. Random models with a minimum that only scattered starts found were all below 0.5.
_AWAY = 0.05  # in -ln L: closer to the minimum, a dip of the bound is that minimum
_SCATTER = (0.5, 2.5)  # sigmas
_TRUSTED = 0.5  # of a curvature that is measured at the minimum
_LARGEST_FACTOR = 1e30  # keeps products of factors finite
_RIDGE = 1e-10  # of the diagonal: it lets a matrix with flat directions be inverted
_LEAST_INFORMATION = 1e-6  # of all that is known of a parameter; less from the data may be rounding
_ROUNDING = 1e-7  # in -ln L
_OTHER_FACTORS = (0.1, 0.3, 3.0)  # times its best value: where scattered starts put a free factor

_MOST_FAR = 3  # parameters of one fit
_LARGE_PULL = 3.0  # sigmas; a third of it for a parameter with an interpolated effect
_OTHER_PULLS = (0.3, -1.0)  # times a large pull: where to refit from
_SWITCHED_ON = (0.5, 8.0)  # times its initial value: where to refit a factor of 0 from


class Screen:
    def __init__(self, stacks: Sequence[Stack], curves: Curves, curved: Array) -> None:
        """``curved`` lists the parameters with an interpolated effect."""
        self.curved = curved
        self.size = stacks[0].size
        with np.errstate(over="ignore"):
            basis = curves.at(np.repeat(GRID[:, None], self.size, axis=1))
            factors = [np.minimum(ScalePoint(stack.scales, basis).factors, _LARGEST_FACTOR) for stack in stacks]
        unit_curves = basis.unit_curves()
        shifts = [unit_curves.take(stack.templates.slots[0], axis=1) for stack in stacks]
        # For each stack, with the grid as the last axis.
        self.factors = [values.transpose(1, 2, 0).copy() for values in factors]
        self.shifts = [values.transpose(1, 3, 2, 0).copy() for values in shifts]
        self._renormalised = any(stack.templates.total is not None for stack in stacks)
        self._slot = np.full(self.size, len(curved))
        self._slot[curved] = np.arange(len(curved))

    def _collect(self, changes: Array, variables: Array) -> Array:
        places = self._slot[variables][..., None] * len(GRID) + np.arange(len(GRID))
        sums = scatter_add(changes, places, (len(self.curved) + 1) * len(GRID))
        return sums.reshape(len(changes), -1, len(GRID))[:, :-1]  # The last slot took all other variables.

    def tilts(self, points: Sequence[StackPoint], firsts: Sequence[Array]) -> Array:
        """[N, curved, grid]: the change in the yields, summed with weights by bin or by bin and column."""
        total = np.zeros((points[0].count, len(self.curved), len(GRID)))
        for point, first, factors, shifts in zip(points, firsts, self.factors, self.shifts, strict=True):
            by_column = first.ndim > point.yields.ndim
            cells = point.cells
            row_weights = cells.yields.mT @ first if by_column else point.row_weights(first)
            total += self._collect(point.scale.response(row_weights, factors), point.stack.scales.tile_variables)
            if point.template.sizes is not None:
                if by_column:
                    sums = point.template.totals_by_column(cells.multipliers, first)
                else:
                    sums = point.template.totals(first[..., None] * cells.multipliers)
                now = (sums * point.template.curves[:, 0]).sum(axis=2)
                moved = (sums.transpose(1, 3, 0, 2) @ shifts).transpose(2, 0, 1, 3)
                total += self._collect(moved - now[..., None], point.stack.columns)
        return total

    def stiffening(
        self, points: Sequence[StackPoint], seconds: Sequence[Array], fisher: BlockCurvature, prior: Array
    ) -> Array:
        """[N, curved, grid]: the least that the curvature of the Poisson terms adds, whatever other parameters do.

        By Cauchy and Schwarz, that is the part of the change in yields which lies along the parameter's own profile.
        """
        inverse = fisher.factorise(_RIDGE * fisher.diagonal + 1e-30)
        profiles = []
        for point, second in zip(points, seconds, strict=True):
            covariance, leaves = inverse.block_covariance(point.stack.footprint)
            slopes = point.jacobian
            if leaves:
                response = leaves.response.reshape(*point.slot_jacobian.shape, -1)
                slopes = slopes - product(point.slot_jacobian[..., None, :], response)[..., 0, :]
            profiles.append((slopes @ covariance).reshape(*second.shape, -1) * second[..., None])
        variances = inverse.variances()[:, self.curved, None]
        information = 1 / variances - prior[self.curved, None]
        usable = (
            inverse.definite[:, None, None] & (information * variances > _LEAST_INFORMATION) & (not self._renormalised)
        )
        return np.where(usable, _TRUSTED / 2 * np.square(self.tilts(points, profiles) / variances) / information, 0.0)

    def bound(self, tilts: Array, x: Array, auxiliary: Array, constraints: Constraints) -> "Bound":
        now = x[:, self.curved, None]
        centres = auxiliary[:, self.curved, None]
        weights = (constraints.gaussian * constraints.stiffness)[self.curved, None] / 2
        prior = weights * (GRID - centres) ** 2
        return Bound(self.curved, prior + tilts - weights * (now - centres) ** 2, weights * (GRID - now) ** 2, prior)


@dataclass(frozen=True)
class Bound:
    """The least rise of -ln L when one parameter moves to a place on the grid. Arrays are [N, curved, grid]."""

    curved: Array
    rise: Array
    parabola: Array  # what the rise would be for a linear parameter
    prior: Array  # The other terms cannot fall below 0, so the constraint alone must stay below a minimum.

    def suspects(self, value: Array) -> Places:
        """The places where a minimum below ``value`` is not ruled out."""
        return self._places(self._sagging(_MARGIN, value))

    def in_doubt(self, value: Array) -> Array:
        """The points at which some parameter is so far from linear that several could combine to a minimum."""
        return np.flatnonzero(self._sagging(_DOUBT, value).any(axis=(1, 2)))

    def dips(self, reach: float) -> Places:
        """The places, away from the minimum, where the bound has another dip within ``reach``."""
        padded = np.pad(self.rise, ((0, 0), (0, 0), (1, 1)), constant_values=np.inf)
        is_dip = (self.rise < padded[..., :-2]) & (self.rise <= padded[..., 2:])
        return self._places(is_dip & (self.rise < reach) & (self.parabola > _AWAY))

    def _sagging(self, part: float, value: Array) -> Array:
        sagging: Array = (self.rise < part * self.parabola - _ROUNDING) & (self.prior < value[:, None, None])
        return sagging

    def _places(self, chosen: Array) -> Places:
        points, places, steps = np.nonzero(chosen)
        return Places(points, self.curved[places], GRID[steps])


def scattered(x: Array, curved: Array, parameters: Parameters, free: Array, count: int) -> Array:
    """``count`` starts for each point, with the interpolated parameters on changing sides of 0.

    They are the same on every run. The ``free`` factors take turns at their best, initial and other values.
    """
    rng = np.random.default_rng(0)
    starts = np.repeat(x[:, None], count, axis=1)
    # Each pattern comes with its mirror image, so that every parameter is on both sides equally often.
    sides = rng.choice([-1.0, 1.0], (count // 2, len(curved)))
    sizes = rng.uniform(*_SCATTER, (count, len(curved)))
    starts[..., curved] = np.stack([sides, -sides], axis=1).reshape(count, -1) * sizes
    starts[:, 1::3, free] = parameters.inits[free]
    starts[:, 2::3, free] *= rng.choice(_OTHER_FACTORS, (len(range(2, count, 3)), len(free)))
    return starts.reshape(-1, x.shape[1])


class FarScreen:
    """The other minima that the bound does not cover, because several parameters have to move together."""

    def __init__(self, parameters: Parameters, constraints: Constraints, curved: Array, pois: Array) -> None:
        self.parameters = parameters
        self.constraints = constraints
        self.limits = _LARGE_PULL * constraints.widths
        self.limits[curved] /= 3
        # A sample that is scaled to nothing hides what its other parameters could do.
        self.switches = (constraints.widths == np.inf) & (parameters.low == 0) & (parameters.inits > 0)
        self.switches[pois] = False
        self.switches[list(parameters.discrete)] = False

    def suspects(self, x: Array, auxiliary: Array, poor: Array) -> Places:
        """``poor`` marks the fits that match their data badly. In those, large pulls are suspect."""
        found = []
        if np.count_nonzero(poor):
            centres = np.broadcast_to(self.constraints.centres(auxiliary), x.shape)
            points, places = _largest(np.where(poor[:, None], np.abs(x - centres) / self.limits, 0.0), 1.0)
            found += [Places(points, places, (centres + part * (x - centres))[points, places]) for part in _OTHER_PULLS]
        if np.count_nonzero(off := self.switches & (x == 0)):
            points, places = _largest(off.astype(float), 0.0)
            found += [Places(points, places, times * self.parameters.inits[places]) for times in _SWITCHED_ON]
        return join_places(found)


def _largest(scores: Array, least: float) -> tuple[Array, Array]:
    """(row, column) of the few highest scores of each row that are above ``least``."""
    columns = np.argsort(-scores, axis=1, kind="stable")[:, :_MOST_FAR]
    rows, ranks = np.nonzero(np.take_along_axis(scores, columns, axis=1) > least)
    return rows, columns[rows, ranks]
