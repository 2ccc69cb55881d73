"""Parameters drawn from their priors, for hybrid toys. Each prior is cut off at its parameter's bounds."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.problem import Problem
from templfit.likelihood.constraints import Constraints

_REDRAWS = 1000  # of correlated parameters; enough for bounds that keep 1% of their prior


def draw_from_priors(problem: Problem, x: Array, rng: np.random.Generator, count: int) -> Array:
    """[count, parameters]. POIs, and parameters that are fixed or have no prior, stay at ``x``."""
    constraints = problem.model.constraints
    parameters = problem.parameters
    varied = constraints.has_prior & ~problem.fixed
    varied[problem.poi_positions] = False
    points = np.where(varied, constraints.draw_parameters(x, problem.data.auxiliary, rng, count), x)

    if (flat := varied & constraints.flat).any():
        # A problem may have lifted a parameter's bounds, but they still define its prior.
        low = np.where(np.isinf(problem.low), parameters.low, problem.low)[flat]
        high = np.where(np.isinf(problem.high), parameters.high, problem.high)[flat]
        points[:, flat] = rng.uniform(low, high, (count, len(low)))

    independent = varied.copy()
    for block in constraints.joint:
        independent[block.index] = False
        _redraw_together(problem, points, block.index[varied[block.index]], rng)

    outside = independent & ((points < problem.low) | (points > problem.high))
    for position in np.flatnonzero(outside.any(axis=0)).tolist():
        prior = _prior_of(constraints, position, problem.data.auxiliary[0, position])
        rows = outside[:, position]
        first = prior.cdf(problem.low[position])
        last = prior.cdf(problem.high[position])
        if first < last:  # Otherwise the range is so far in a tail that its nearer end stands for it.
            points[rows, position] = prior.quantile(rng.uniform(first, last, np.count_nonzero(rows)))
    return np.where(varied, np.clip(points, problem.low, problem.high), points)


def _redraw_together(problem: Problem, points: Array, members: Array, rng: np.random.Generator) -> None:
    """Redrawing only the member that is outside its bounds would lose the correlation."""
    constraints = problem.model.constraints
    for _ in range(_REDRAWS):
        values = points[:, members]
        rows = np.flatnonzero(((values < problem.low[members]) | (values > problem.high[members])).any(axis=1))
        if not rows.size:
            return
        fresh = constraints.draw_parameters(points[0], problem.data.auxiliary, rng, len(rows))
        points[np.ix_(rows, members)] = fresh[:, members]


@dataclass(frozen=True)
class _Prior:
    cdf: Callable[[float], float]
    quantile: Callable[[Array], Array]


def _prior_of(constraints: Constraints, position: int, auxiliary: float) -> _Prior:
    """One parameter's independent constraint, read as a density."""
    from scipy.special import gammainc, gammaincinv, ndtr, ndtri

    sigma = constraints.sigmas[position]
    if position in constraints.counted:
        rate = constraints.rates[np.searchsorted(constraints.counted, position)]
        return _Prior(
            lambda value: gammainc(auxiliary + 1, rate * max(value, 0.0)),
            lambda share: gammaincinv(auxiliary + 1, share) / rate,
        )
    if position in constraints.lognormal:
        return _Prior(
            lambda value: ndtr(np.log(value / auxiliary) / sigma) if value > 0 else 0.0,
            lambda share: auxiliary * np.exp(sigma * ndtri(share)),
        )
    return _split_gaussian(auxiliary, constraints.sigmas_low[position], sigma)


def _split_gaussian(centre: float, sigma_low: float, sigma_high: float) -> _Prior:
    from scipy.special import ndtr, ndtri

    below = sigma_low / (sigma_low + sigma_high)
    above = 1 - below

    def cdf(value: float) -> float:
        if value < centre:
            return float(2 * below * ndtr((value - centre) / sigma_low))
        return float(1 - 2 * above * ndtr((centre - value) / sigma_high))

    def quantile(share: Array) -> Array:
        lower = centre + sigma_low * ndtri(share / (2 * below))
        upper = centre - sigma_high * ndtri((1 - share) / (2 * above))
        return np.where(share < below, lower, upper)

    return _Prior(cdf, quantile)
