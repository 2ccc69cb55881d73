"""Directions in which the likelihood is flat, and the quantities that change along them and so have no error."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array
from templfit.base.threads import blas_limit
from templfit.engine.compiled import PIN
from templfit.infer.best_fit import BestFit
from templfit.infer.covariance import Covariance

# Added to each curvature, relative to it. A direction with less curvature than this is flat.
_RIDGE = 1e-12
# A random mix of all flat directions moves whatever one of them moves. Several guard against a chance cancellation.
_PROBES = 4
_STEP = 1e-3  # in units of the scales: short enough to stay in a valley that is curved
_CANCELLED = 1e-4  # what may be left of effects that cancel along a flat direction, which is known only so well
_ROUNDING = 1e-12
_ALONE = 1 - 1e-6  # the share of a parameter that lies in flat directions, if it is one by itself


class FlatDirections:
    """``vectors`` is orthonormal [degenerate parameters, directions], with each parameter in units of its scale.

    A scale is the error that the parameter would have if all others were held, or 1 if it has no effect at all.
    """

    def __init__(self, best: BestFit) -> None:
        self.best = best
        covariance = best.covariance
        self.positions = np.flatnonzero(covariance.degenerate)
        units = np.arange(len(best.x))[:, None] == self.positions
        with np.errstate(all="ignore"):
            fisher = covariance.point.derivatives(False)[1]
            curvatures = np.where(fisher.diagonal[0] > 0, fisher.diagonal[0], 1.0)
            ridge = np.where(covariance.degenerate, _RIDGE * curvatures, 0.0)
            inverse = fisher.factorise(np.where(covariance.held, PIN, ridge)[None])
            block = inverse.solve(units[None].astype(float))[0, self.positions]
        self.scales = curvatures[self.positions] ** -0.5
        # Each eigenvalue is the ridge's share in the curvature of its direction: 1 if that is flat, otherwise near 0.
        shares, vectors = np.linalg.eigh(_RIDGE * block / np.outer(self.scales, self.scales))
        self.vectors = vectors[:, shares > 0.5]

    def __len__(self) -> int:
        return int(self.vectors.shape[1])

    def pinned_covariance(self) -> Covariance:
        """With one parameter held for each direction, which leaves the error of whatever the data do determine."""
        from scipy.linalg import qr

        blas_limit.cover_scipy()
        pivots = qr(self.vectors.T, mode="r", pivoting=True)[-1]
        held = self.best.covariance.held.copy()
        held[self.positions[pivots[: len(self)]]] = True
        return Covariance(self.best.batch, self.best.x, held, self.best.covariance.softness)

    def changes(self, quantities: Callable[[Array], Array]) -> Array:
        """Which of the ``quantities``, from [points, parameters] to [points, any], change along a flat direction."""
        rng = np.random.default_rng(0)
        x = self.best.x
        centre = quantities(x[None])[0]
        rounding = _ROUNDING * np.abs(centre)

        def moved(shifts: Array) -> Array:
            points = np.tile(x, (len(shifts), 1))
            points[:, self.positions] += shifts
            return points

        def largest_change(directions: Array) -> Array:
            steps = _STEP * self.scales * directions
            largest: Array = np.abs(quantities(moved(steps)) - quantities(moved(-steps))).max(axis=0)
            return largest

        anywhere = rng.normal(size=(_PROBES, len(self.positions)))
        along = anywhere @ self.vectors @ self.vectors.T
        level = largest_change(along) <= _CANCELLED * largest_change(anywhere) + rounding

        # A parameter that is flat by itself can go far. That also finds effects that are tiny, or have no slope here.
        alone = np.square(self.vectors).sum(axis=1) > _ALONE
        reach = np.where(alone, 1 + np.abs(x[self.positions]), 0.0)
        far = np.clip(moved(np.vstack([anywhere, -anywhere]) * reach), self.best.batch.low, self.best.batch.high)
        level &= (np.abs(quantities(far) - centre) <= rounding).all(axis=0)
        changing: Array = ~level
        return changing
