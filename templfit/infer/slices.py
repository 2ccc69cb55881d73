"""Refits with parameters, or formulas of them, held away from the best fit."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError
from templfit.base.lists import as_list
from templfit.expression import quote
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.formulas import compile_formulas, slopes_at
from templfit.infer.problem import BEST_FIT_TOLERANCE, Problem
from templfit.infer.weighted_ratio import Inflation
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.tether import Tethered
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.search import minima_within

Outcome = TypeVar("Outcome")

_SPRING = 0.03  # the width of a formula's tether, in its errors
_LOWER = 1e-3  # in -ln L: by how much a refit must beat the best fit to count as another minimum
_MOST_FRESH_STARTS = 10
_NO_SLOPE = 1e-5  # of a formula's change over one sigma: a smaller error shows only how nearly the fit met its turn


class LowerMinimum(Exception):
    """A refit came out below the best fit, which must therefore be done again from there."""

    def __init__(self, x: Array) -> None:
        self.x = x


def from_best_fit(problem: Problem, work: Callable[[BestFit], Outcome]) -> Outcome:
    """``work(best)``, started again whenever it finds a lower minimum."""
    start = None
    for _ in range(_MOST_FRESH_STARTS):
        try:
            return work(best_fit(problem, start))
        except LowerMinimum as lower:
            start = lower.x
    raise FitError(f"{problem.model.source}: refits keep finding lower minima; try restarts")


def check_not_lower(best: BestFit, values: Array, x: Array) -> None:
    if values.size and values.min() < best.found.value[0] - _LOWER:
        raise LowerMinimum(x[values.argmin()])


def minima_near(best: BestFit, reach: float) -> Minima:
    """The best fit, and then the other local minima that are at most ``reach`` higher in -ln L."""
    minima = minima_within(replace(best.batch, tolerance=Batch.tolerance), best.found, reach)
    check_not_lower(best, minima.value, minima.x)
    return minima


def rough_errors(best: BestFit, positions: Array) -> Array:
    """The errors, or where there is none, a scale from the curvature and slope along the parameter alone."""
    errors = best.errors[positions]
    if (errors > 0).all():
        return errors
    with np.errstate(all="ignore"):
        gradient, fisher = best.covariance.point.derivatives(False)
        scale = 1 / (np.sqrt(fisher.diagonal[0]) + np.abs(gradient[0]))[positions]
    is_sensible = (scale > 1e-15) & (scale < 1e15)
    return np.where(errors > 0, errors, np.where(is_sensible, scale, 1.0))


def responses(best: BestFit, positions: Array) -> Array:
    """[positions, parameters]: how the best values follow each of these parameters, to first order."""
    columns = best.covariance.block(np.arange(len(best.x)), positions).T
    variances = columns[np.arange(len(positions)), positions][:, None]
    usable = np.isfinite(best.errors[positions])[:, None] & (variances > 0) & ~best.covariance.degenerate
    slopes: Array = np.divide(columns, variances, out=np.zeros_like(columns), where=usable)
    return slopes


def chosen_parameters(problem: Problem, patterns: Sequence[str] | str | None) -> Array:
    """The POIs by default. A wildcard or group passes over fixed parameters; naming only fixed ones is an error."""
    listed = problem.pois if patterns is None else as_list(patterns)
    if not listed:
        raise InputError(f"{problem.model.source}: the measurement has no POI; name the parameters")
    positions = problem.parameters.positions(listed)
    if problem.fixed[positions].all():
        raise InputError(f"{problem.model.source}: {', '.join(map(repr, listed))} is fixed")
    free: Array = positions[~problem.fixed[positions] & ~np.isin(positions, list(problem.parameters.discrete))]
    return free


def _change_nearby(formulas: Formulas, x: Array, errors: Array) -> Array:
    """A scale for formulas without a slope: their change over one sigma, or else over more."""
    steps = errors[:, None] * (np.arange(len(x)) == formulas.arguments[:, None])
    centre = formulas.values(x[None])[0]
    scales = np.zeros(len(centre))
    for sigmas in (1, 4):
        with np.errstate(all="ignore"):
            moved = formulas.values(np.vstack([x - sigmas * steps, x + sigmas * steps]))
        changes = np.nan_to_num(np.abs(moved - centre), posinf=0.0).max(axis=0)
        scales = np.where(scales > 0, scales, changes)
    return np.where(scales > 0, scales, np.abs(centre) + 1)


class Slice:
    """Holds the same few quantities in every refit. Each is a parameter, or a formula if any is.

    A parameter is held by its bounds. A formula is held by a ``tether``: a stiff spring to the wanted value.
    """

    positions: Array  # of the parameters that the quantities depend on
    centre: Array  # the quantities at the best fit
    errors: Array
    low: Array
    high: Array
    tracked: Array = np.zeros(0, int)  # the positions of other parameters whose values ``fit`` reports

    def __init__(self, problem: Problem, best: BestFit, names: Sequence[str], derived: Mapping[str, str]) -> None:
        self.problem = problem
        self.best = best
        self.tether: Formulas | None = None
        has_formula = any(name in derived or name in problem.model.named_formulas for name in names)
        if has_formula:
            self._take_formulas({name: derived.get(name, quote(name)) for name in names})
        else:
            self._take_parameters(names)
        self._subject = f"{problem.model.source}: {' and '.join(names)}"

    def inflation(self, values: Array) -> Array:
        """By how much event weights raise the rise of -ln L at these values [..., quantities]."""
        if not self.problem.weighted:
            return np.ones(values.shape[:-1])
        jacobian = np.eye(len(self.positions)) if self.tether is None else slopes_at(self.tether, self.best.x)[1]
        return Inflation.of(self.best, self.positions, jacobian, self._subject).along(values - self.centre)

    def tracking(self, positions: Array) -> Self:
        other = copy.copy(self)
        other.tracked = positions
        return other

    def behind(self, quantity: int) -> Array:
        """The positions of the parameters that one of the quantities may depend on."""
        return self.positions[[quantity]] if self.tether is None else self.positions

    def _take_parameters(self, names: Sequence[str]) -> None:
        problem = self.problem
        self.positions = np.array([problem.parameters.position(name) for name in names])
        continuous = set(self.positions.tolist()) - problem.parameters.discrete.keys()
        if problem.fixed[self.positions].any() or len(continuous) < len(names):
            raise InputError(f"{problem.model.source}: {' and '.join(names)} must be free, continuous and not the same")
        self.centre = self.best.x[self.positions]
        self.errors = rough_errors(self.best, self.positions)
        self.low = problem.low[self.positions]
        self.high = problem.high[self.positions]

    def _take_formulas(self, texts: Mapping[str, str]) -> None:
        problem = self.problem
        best = self.best
        self.tether = compile_formulas(problem.parameters, texts, problem.model.named_formulas)
        self.positions = self.tether.arguments
        self.centre, jacobian = slopes_at(self.tether, best.x)
        spread = rough_errors(best, self.positions)
        covariance = np.nan_to_num(best.covariance.block(self.positions, self.positions))
        np.fill_diagonal(covariance, spread**2)
        errors = np.sqrt(np.abs(np.vecdot(jacobian @ covariance, jacobian)))

        subject = f"{problem.model.source}: {' or '.join(texts)}"
        if not np.isfinite([self.centre, errors]).all():
            raise FitError(f"{subject} has no finite value or slope at the best fit")
        if problem.fixed[self.positions].all():
            raise InputError(f"{subject} depends on no free parameter")
        problem.check_may_show("a formula of it", self.positions)

        nearby = _change_nearby(self.tether, best.x, spread)
        self.errors = np.where(errors > _NO_SLOPE * nearby, errors, nearby)
        self.low = np.full(len(texts), -np.inf)
        self.high = np.full(len(texts), np.inf)

    def springs(self, formulas: Formulas) -> Tethered:
        return Tethered(self.problem.model, formulas, self.centre, _SPRING * self.errors)

    def fit(
        self, values: Array, start: Array, *, warm: bool = False, tolerance: float = 1e-4, screen: bool = True
    ) -> tuple[Array, Array, Array]:
        """The parameters, the rise of -ln L, and the values that were reached, followed by the tracked ones.

        The rise is infinite where nothing is allowed, and NaN where a fit failed.
        """
        problem = self.problem
        batch = replace(problem.batch(len(values)), tolerance=tolerance)
        if self.tether is None:
            batch.low[:, self.positions] = values
            batch.high[:, self.positions] = values
            found = problem.attempt(batch, start, warm=warm, screen=screen)
            heights = found.value
            reached = values
        else:
            tethered = self.springs(self.tether)
            data = tethered.anchored(problem.data, values)
            with_springs = Batch(tethered, data, batch.low, batch.high, BEST_FIT_TOLERANCE)
            found = problem.attempt(with_springs, start)
            with np.errstate(all="ignore"):
                heights = batch.evaluate(found.x).value
                reached = self.tether.values(found.x)
        rises = np.where(found.settled, heights - self.best.found.value[0], np.nan)
        return found.x, rises, np.hstack([reached, found.x[:, self.tracked]])
