"""What is computed from each toy. A statistic takes a batch of data and a start, and gives NaN where a fit fails."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import choose
from templfit.engine.compiled import PIN
from templfit.infer.covariance import Sandwich, idle
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.likelihood.data import Data
from templfit.optimize.batch import Batch, Minima

EXCLUSION_STATISTICS = ("qtilde", "q", "tevatron", "lep")
_FLAT = 1e-3  # in -ln L over a typical value of the POI: the sign of a smaller slope may be the noise of a fit


class Statistic(Protocol):
    def __call__(self, problem: Problem, data: Data, start: Array) -> Array: ...


def _values(found: Minima) -> Array:
    return np.where(found.converged, found.value, np.nan)


def _held(problem: Problem, data: Data, value: float, start: Array) -> Minima:
    return problem.attempt(problem.batch(len(data), data).holding(problem.poi, value), start)


def _ranged(problem: Problem, data: Data, count: int, low: float, high: float) -> Batch:
    batch = problem.batch(count, data)
    batch.low[:, problem.poi] = low
    batch.high[:, problem.poi] = high
    return batch


@dataclass(frozen=True)
class Profiled:
    """-2 ln of the likelihood at ``value`` over the best one with the POI from ``low`` to ``high``.

    For a range from 0 that is t-tilde, and q0 at the value 0. If ``one_sided``, it is 0 wherever the best fit is above
    the value, which makes it q-tilde.
    """

    value: float
    low: float
    high: float
    one_sided: bool = False

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        held = _held(problem, data, self.value, start)
        result = np.where(held.settled, 0.0, np.nan)
        rows = np.flatnonzero(held.settled & ~self._surely_zero(problem, held))
        if rows.size:
            begin = np.where((held.value[rows] < np.inf)[:, None], held.x[rows], problem.start)
            free = problem.attempt(_ranged(problem, data[rows], len(rows), self.low, self.high), begin)
            result[rows] = np.maximum(2 * (held.value[rows] - _values(free)), 0)
            if self.one_sided:
                result[rows[free.converged & (free.x[:, problem.poi] > self.value)]] = 0.0
        return result

    def _surely_zero(self, problem: Problem, held: Minima) -> Array:
        """Where the slope at the held fit shows the answer. It does so only if there is no other minimum."""
        model = problem.model
        if not problem.fixed[[*model.sweeps, *model.parameters.discrete]].all():
            return np.zeros(len(held), bool)
        slopes = held.gradient[:, problem.poi]
        typical = abs(self.value) or abs(problem.start[problem.poi]) or 1.0
        flat = _FLAT / typical
        zero: Array = np.zeros(len(held), bool)
        if self.one_sided or self.value >= self.high:
            zero |= slopes < -flat
        if self.value <= self.low:
            zero |= slopes > flat
        zero &= (held.softness == 0) & (held.value < np.inf) & (held.other_gap == np.inf)
        return zero


@dataclass(frozen=True)
class RatioOfProfiles:
    """The Tevatron's: -2 ln of the profiled likelihood at ``value`` over that at 0."""

    value: float

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        signal = _values(_held(problem, data, self.value, start))
        background = _values(_held(problem, data, 0.0, start))
        ratio: Array = 2 * (signal - background)
        return ratio


@dataclass(frozen=True)
class SimpleRatio:
    """LEP's -2 ln Q: the same with the other parameters at ``nominal``, and no fit."""

    value: float
    nominal: Array

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        points = np.tile(self.nominal, (2, 1))
        points[:, problem.poi] = self.value, 0.0
        signal, background = (problem.model.evaluate(x[None], data).value for x in points)
        ratio: Array = 2 * (signal - background)
        return ratio


@dataclass(frozen=True)
class Saturated:
    """-2 ln L of the best fit, over that of a model which matches the data exactly."""

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        return 2 * _values(problem.attempt(problem.batch(len(data), data), start))


@dataclass(frozen=True)
class ExcessScan:
    """q0 at each value of a further parameter, [toys, values]."""

    position: int
    values: tuple[float, ...]

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        excess = Profiled(0.0, 0.0, problem.high[problem.poi])
        return np.column_stack([excess(problem.holding(self.position, value), data, start) for value in self.values])


@dataclass(frozen=True)
class Estimates:
    """[toys, 3, parameters]: the fitted values, their errors, and the rise of -2 ln L with each held at ``truth``."""

    positions: Array
    truth: Array
    profiled: Array  # which of them get the third row, which takes a fit each
    start: Array  # Toys may be drawn at the parameters of another model.

    def __call__(self, problem: Problem, data: Data, start: Array) -> Array:
        batch = problem.batch(len(data), data)
        found = problem.attempt(batch, self.start)
        variances, inflation = variances_of(problem, batch, found)
        rises = np.full((len(data), len(self.positions)), np.nan)
        succeeded = found.converged.copy()
        for k in np.flatnonzero(self.profiled):
            position = self.positions[k]
            at_truth = problem.attempt(batch.holding(position, self.truth[k]), found.x)
            rise = (_values(at_truth) - found.value) / np.nan_to_num(inflation[:, position], nan=1.0)
            rises[:, k] = np.maximum(2 * rise, 0)
            succeeded &= ~np.isnan(rise)
        estimates = np.stack([found.x[:, self.positions], np.sqrt(variances[:, self.positions]), rises], axis=1)
        return np.where(succeeded[:, None, None], estimates, np.nan)


def _equally_soft(batch: Batch, found: Minima) -> Iterator[Array]:
    """The rows in groups that can be evaluated together."""
    size = batch.likelihood.batch_size
    for softness in np.unique(found.softness):
        rows = np.flatnonzero(found.softness == softness)
        yield from np.split(rows, range(size, len(rows), size))


def variances_of(problem: Problem, batch: Batch, found: Minima) -> tuple[Array, Array]:
    """[fits, parameters]: the variances, NaN where there is none, and how much event weights have raised them."""
    held = problem.fixed | problem.at_bound(batch, found)
    variances = np.empty(held.shape)
    inflation = np.ones(held.shape)
    for chunk in _equally_soft(batch, found):
        point = batch[chunk].evaluate(found.x[chunk], found.softness[chunk[0]])
        curvature = point.derivatives(True)[1]
        held[chunk] |= idle(curvature, problem.parameters.optional)
        inverse = curvature.factorise(np.where(held[chunk], PIN, 0.0))
        variances[chunk] = np.where(inverse.definite[:, None] & ~held[chunk], inverse.variances(), np.nan)
        if excess := point.excess_variance():
            inflation[chunk] = Sandwich(inverse, *excess, held.shape[1]).variances() / variances[chunk]
    return variances * inflation, inflation


def exclusion_profile(problem: Problem, test_stat: str, values: list[float]) -> Profile:
    """The fits to the data at which the toys of a CLs are drawn."""
    choose("test statistic", test_stat, EXCLUSION_STATISTICS)
    return Profile(problem, "q" if test_stat == "q" else "qtilde", values)


def exclusion_statistic(test_stat: str, value: float, profile: Profile) -> Statistic:
    """That of a CLs at this value of the POI."""
    if test_stat == "lep":
        problem = profile.problem
        nominal = np.where(problem.model.constraints.has_prior, problem.start, profile.null.x[0])
        return SimpleRatio(value, nominal)
    if test_stat == "tevatron":
        return RatioOfProfiles(value)
    low, high = profile.range
    return Profiled(value, low, max(high, value), one_sided=True)
