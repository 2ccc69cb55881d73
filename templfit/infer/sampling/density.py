"""The posterior density, and coordinates in which its bounds are out of the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import Coordinates, PriorFormulas, Target
from templfit.infer.formulas import compile_formulas
from templfit.infer.problem import Problem
from templfit.infer.sampling.evaluators import evaluator_for

_NEAR = 12.0  # widths; a bound further away is not mapped to infinity
_LINEAR = 40.0  # widths from a single bound, beyond which its map is linear to rounding
_INSIDE = 0.7  # widths from a bound, about the middle of a mode that ends there
_ROUNDING = 1e-9  # in the root of a correlation matrix, or in partial correlations


@dataclass(frozen=True)
class Peak:
    """A place where the posterior has weight, as a Gaussian in the free parameters."""

    x: Array
    widths: Array
    correlation: Array

    def sparse_order(self) -> Array:
        """Shared parameters first. Given those, the bins are independent, so a root of the covariance is sparse."""
        precision = np.linalg.inv(self.correlation)
        roots = np.sqrt(np.abs(precision.diagonal()))
        partners = (np.abs(precision) > _ROUNDING * np.outer(roots, roots)).sum(axis=1)
        return np.argsort(-partners, kind="stable")


class Density:
    """The likelihood times the priors, as a function of the free parameters [points, free]."""

    def __init__(self, problem: Problem, priors: Mapping[str, str]) -> None:
        self.problem = problem
        self.priors = compile_formulas(problem.parameters, priors, problem.model.named_formulas)
        self.free = np.flatnonzero(~problem.fixed)
        self.low = problem.low[self.free]
        self.high = problem.high[self.free]
        foresight = self.priors.foresight()
        self._evaluator = evaluator_for(problem, foresight)
        formulas = self.priors.point(self._evaluator.guard, foresight)
        self._prior_formulas = PriorFormulas(formulas, self.priors.dependencies, len(problem.start))
        zeros = np.zeros(len(self.free))
        self._unmapped = self.target(self.coordinates(zeros, zeros, zeros))

    def coordinates(self, origins: Array, scales: Array, has_two_ends: Array) -> Coordinates:
        return Coordinates(self.problem.start, self.free, self.low, self.high, origins, scales, has_two_ends)

    def target(self, coordinates: Coordinates) -> Target:
        return Target(self._evaluator, self._prior_formulas, coordinates)

    def log(self, values: Array) -> tuple[Array, Array]:
        """The logarithm, which is -inf where a point is not allowed, and its gradient."""
        return self._unmapped.heights_at(values)


class Unbounded:
    """The density in coordinates u [points, free], in which the bounds near any of the peaks lie at infinity."""

    def __init__(self, density: Density, peaks: Sequence[Peak]) -> None:
        self.density = density
        places = np.array([peak.x for peak in peaks])
        widths = np.array([peak.widths for peak in peaks])
        near_low = places - density.low < _NEAR * widths
        near_high = density.high - places < _NEAR * widths
        maps_low = near_low.any(axis=0)
        maps_high = near_high.any(axis=0)
        # Between two bounds the map is logistic.
        self._both = maps_low & maps_high
        # It is linear from a few widths beyond a single bound, which keeps correlations straight.
        self._one = maps_low ^ maps_high
        narrowest = widths.min(axis=0, where=near_low | near_high, initial=np.inf)
        self._origins = np.where(maps_low, density.low, density.high)
        self._scales = np.select([self._both, maps_low, maps_high], [density.high - density.low, narrowest, -narrowest])
        self._coordinates = density.coordinates(self._origins, self._scales, self._both)
        self.target = density.target(self._coordinates)

    def gaussian(self, peak: Peak, order: Array) -> tuple[Array, Array]:
        """The centre of a peak in u, and a root of its covariance that is triangular in this order of parameters."""
        x = np.clip(peak.x, self.density.low + _INSIDE * peak.widths, self.density.high - _INSIDE * peak.widths)
        centre = x.copy()
        shares = (x - self._origins)[self._both] / self._scales[self._both]
        centre[self._both] = np.log(shares / (1 - shares))
        distances = (x - self._origins)[self._one] / self._scales[self._one]
        centre[self._one] = np.where(distances < _LINEAR, np.log(np.expm1(np.minimum(distances, _LINEAR))), distances)
        root = np.empty_like(peak.correlation)
        root[order] = np.linalg.cholesky(peak.correlation[np.ix_(order, order)])
        root[np.abs(root) < _ROUNDING] = 0.0
        slopes = self._coordinates.parameters_at(centre[None])[1][0]
        return centre, root * (peak.widths / slopes)[:, None]

    def parameters(self, u: Array) -> Array:
        """All the parameters of the model."""
        return self._coordinates.parameters_at(u)[0]

    def log(self, u: Array) -> tuple[Array, Array]:
        """The logarithm of the density of u, and its gradient."""
        return self.target.heights_at(u)
