"""The posterior density, and coordinates in which its bounds are out of the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from templfit.base.arrays import Array
from templfit.infer.formulas import compile_formulas
from templfit.infer.problem import Problem

_NEAR = 12.0  # widths; a bound further away is not mapped to infinity
_LINEAR = 40.0  # widths from a single bound, beyond which its map is linear to rounding
_INSIDE = 0.7  # widths from a bound, about the middle of a mode that ends there


@dataclass(frozen=True)
class Peak:
    """A place where the posterior has weight, as a Gaussian in the free parameters."""

    x: Array
    widths: Array
    correlation: Array


class Density:
    """The likelihood times the priors, as a function of the free parameters [points, free]."""

    def __init__(self, problem: Problem, priors: Mapping[str, str]) -> None:
        self.problem = problem
        self.priors = compile_formulas(problem.parameters, priors, problem.model.named_formulas)
        self.free = np.flatnonzero(~problem.fixed)
        self.low = problem.low[self.free]
        self.high = problem.high[self.free]

    def with_fixed(self, values: Array) -> Array:
        """All the parameters of the model."""
        x = self.problem.start[None].repeat(len(values), axis=0)
        x[:, self.free] = values
        return x

    def log(self, values: Array) -> tuple[Array, Array]:
        """The logarithm, which is -inf where a point is not allowed, and its gradient."""
        size = self.problem.model.batch_size
        if len(values) > size:
            parts = [self.log(values[first : first + size]) for first in range(0, len(values), size)]
            return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        inside = np.fmin(np.fmax(values, self.low), self.high)
        x = self.with_fixed(inside)
        point = self.problem.model.evaluate(x, self.problem.data)
        heights = -point.value
        gradients = -point.gradient()
        if self.priors:
            densities = self.priors.values(x)
            slopes = self.priors.derivatives(x, np.zeros_like(densities))[0]
            heights += np.log(densities).sum(axis=1)
            gradients[:, self.priors.arguments] += ((1 / densities)[:, None] @ slopes)[:, 0]
        gradients = gradients.take(self.free, axis=1)
        allowed = np.isfinite(heights + gradients.sum(axis=1)) & (inside == values).all(axis=1)
        if not allowed.all():
            heights[~allowed] = -np.inf
            gradients[~allowed] = 0.0
        return heights, gradients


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
        self._both = np.flatnonzero(maps_low & maps_high)
        self._floor = density.low[self._both]
        self._span = density.high[self._both] - self._floor
        # It is linear from a few widths beyond a single bound, which keeps correlations straight.
        self._one = np.flatnonzero(maps_low ^ maps_high)
        narrowest = widths.min(axis=0, where=near_low | near_high, initial=np.inf)
        self._edge = np.where(maps_low, density.low, density.high)[self._one]
        self._stretch = np.where(maps_low, narrowest, -narrowest)[self._one]

    def gaussian(self, peak: Peak, order: Array) -> tuple[Array, Array]:
        """The centre of a peak in u, and a root of its covariance that is triangular in this order of parameters."""
        x = np.clip(peak.x, self.density.low + _INSIDE * peak.widths, self.density.high - _INSIDE * peak.widths)
        centre = x.copy()
        centre[self._both] = logit((x[self._both] - self._floor) / self._span)
        distances = (x[self._one] - self._edge) / self._stretch
        centre[self._one] = np.where(distances < _LINEAR, np.log(np.expm1(np.minimum(distances, _LINEAR))), distances)
        root = np.empty_like(peak.correlation)
        root[order] = np.linalg.cholesky(peak.correlation[np.ix_(order, order)])
        slopes = self._map(centre[None])[1][0]
        return centre, root * (peak.widths / slopes)[:, None]

    def _map(self, u: Array) -> tuple[Array, Array, Array]:
        """The free parameters, their slopes in u, and the slopes of the logarithms of those."""
        values = u.copy()
        slopes = np.ones(u.shape)
        bends = np.zeros(u.shape)
        if self._both.size:
            share = expit(u.take(self._both, axis=1))
            values[:, self._both] = self._floor + self._span * share
            slopes[:, self._both] = self._span * share * (1 - share)
            bends[:, self._both] = 1 - 2 * share
        if self._one.size:
            mapped = u.take(self._one, axis=1)
            share = expit(mapped)
            values[:, self._one] = self._edge - self._stretch * log_expit(-mapped)
            slopes[:, self._one] = self._stretch * share
            bends[:, self._one] = 1 - share
        return values, slopes, bends

    def parameters(self, u: Array) -> Array:
        """All the parameters of the model."""
        return self.density.with_fixed(self._map(u)[0])

    def log(self, u: Array) -> tuple[Array, Array]:
        """The logarithm of the density of u, and its gradient."""
        values, slopes, bends = self._map(u)
        heights, gradients = self.density.log(values)
        return np.fmax(heights + np.log(np.abs(slopes)).sum(axis=1), -np.inf), gradients * slopes + bends
