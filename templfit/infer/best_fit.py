"""The free fit of a problem, with its covariance. Other inference starts from it."""

from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.covariance import Covariance
from templfit.infer.problem import BEST_FIT_TOLERANCE, Problem
from templfit.optimize.batch import Batch, Minima


@dataclass(frozen=True)
class BestFit:
    batch: Batch
    found: Minima
    at_bound: Array
    walls: list[str]  # bins whose yield is held at zero
    covariance: Covariance
    errors: Array  # 0 if fixed; NaN if at a bound or not determined

    @property
    def x(self) -> Array:
        x: Array = self.found.x[0]
        return x


def best_fit(problem: Problem, start: Array | None = None) -> BestFit:
    batch = replace(problem.batch(1), tolerance=BEST_FIT_TOLERANCE)
    return best_fit_at(problem, batch, problem.minimise(batch, start))


def best_fit_at(problem: Problem, batch: Batch, found: Minima) -> BestFit:
    """For a minimum that has been found."""
    at_bound = problem.at_bound(batch, found)[0]
    covariance = Covariance(batch, found.x[0], problem.fixed | at_bound, found.softness[0])
    at_bound &= ~covariance.idle

    has_no_error = at_bound | covariance.degenerate
    if covariance.degenerate.any():
        message = "the data do not determine {} separately: the values are arbitrary and have no error"
        problem.note(message, problem.labels(covariance.degenerate))
        found.other_gap[covariance.degenerate[found.other_parameter]] = np.inf  # A level valley is no second minimum.
    if not covariance.definite:
        problem.note("the curvature at the minimum is not positive, so there are no errors")
        has_no_error |= ~problem.fixed
    errors = np.sqrt(np.where(has_no_error, np.nan, covariance.variances))

    walls = problem.review(batch, found)
    return BestFit(batch, found, at_bound, walls, covariance, errors)
