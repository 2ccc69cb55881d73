"""The correction that makes the likelihood ratio of weighted events a chi-square again.

Near the best fit the ratio is d' C^-1 d, where d is the distance of the held quantities from their best values and C
their covariance by the Hessian alone. It should be d' V^-1 d, with the true covariance V. So along each direction it is
divided by the quotient of the two (Chandler and Bate's vertical adjustment, Biometrika 94, 167).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError
from templfit.infer.best_fit import BestFit
from templfit.infer.covariance import Covariance

_LEAST_INDEPENDENCE = 1e-12  # an eigenvalue of the correlation; below it two quantities are the same


@dataclass(frozen=True)
class Inflation:
    """The inverses of C and V."""

    by_hessian: Array
    true: Array

    @classmethod
    def of(cls, best: BestFit, positions: Array, jacobian: Array, subject: str) -> Self:
        """``jacobian`` is [quantities, positions]."""
        covariance = _released(best, positions)
        true = covariance.block(positions, positions)
        by_hessian = covariance.unweighted_block(positions)
        matrices = [jacobian @ matrix @ jacobian.T for matrix in (by_hessian, true)]
        if covariance.degenerate[positions].any() or not all(map(_is_regular, matrices)):
            raise FitError(f"{subject}: the fit gives no error, which the profile of weighted events needs")
        return cls(*map(np.linalg.inv, matrices))

    def along(self, distances: Array) -> Array:
        """[...], from [..., quantities]. At the best fit there is no direction, and no rise to correct."""
        directions = np.where(distances.any(axis=-1, keepdims=True), distances, 1.0)
        too_steep = np.vecdot(directions @ self.by_hessian, directions)
        factors: Array = too_steep / np.vecdot(directions @ self.true, directions)
        return factors


def _released(best: BestFit, positions: Array) -> Covariance:
    """The covariance in which these parameters have a variance, even at a bound."""
    if not best.at_bound[positions].any():
        return best.covariance
    held = best.covariance.held.copy()
    held[positions] &= ~best.at_bound[positions]
    return Covariance(best.batch, best.x, held, best.covariance.softness)


def _is_regular(covariance: Array) -> bool:
    variances = covariance.diagonal()
    if not np.isfinite(covariance).all() or not (variances > 0).all():
        return False
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    return bool(np.linalg.eigvalsh(correlation)[0] > _LEAST_INDEPENDENCE)
