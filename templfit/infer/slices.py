"""Refits with parameters, or formulas of them, held away from the best fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError
from templfit.base.lists import as_list
from templfit.expression import quote
from templfit.infer.derived import compile_formulas, slopes_at
from templfit.infer.fit import BestFit, best_fit
from templfit.infer.problem import Problem
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.tether import Tethered
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.search import minima_within

_SPRING = 0.03  # the width of a formula's tether, in its errors
_LOWER = 1e-3


class LowerMinimum(Exception):
    """A refit came out below the best fit, which must therefore be done again from there."""

    def __init__(self, x: Array) -> None:
        self.x = x


def from_best_fit(problem: Problem, work: Any) -> Any:
    """``work(best)``, started again whenever it finds a lower minimum."""
    start = None
    for _ in range(10):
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
    return np.where(errors > 0, errors, np.where((scale > 1e-15) & (scale < 1e15), scale, 1.0))


def responses(best: BestFit, positions: Array) -> Array:
    """[positions, parameters]: how the best values follow each of these parameters, to first order."""
    columns = best.covariance.block(np.arange(len(best.x)), positions).T
    own = columns[np.arange(len(positions)), positions][:, None]
    usable = np.isfinite(best.errors[positions])[:, None] & (own > 0) & ~best.covariance.degenerate
    slopes: Array = np.divide(columns, own, out=np.zeros_like(columns), where=usable)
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
    """Holds the same few quantities in every refit. Each is a parameter, or a formula if any is."""

    def __init__(self, problem: Problem, best: BestFit, names: Sequence[str], derived: Mapping[str, str]) -> None:
        self.problem, self.best, self.tether = problem, best, None
        model, count = problem.model, len(names)
        if count > 1 or names[0] in derived or names[0] in model.named_formulas:
            problem.refuse_if_weighted("the profile of a formula or of two parameters")
        if any(name in derived or name in model.named_formulas for name in names):
            formulas = compile_formulas(
                problem.parameters, {name: derived.get(name, quote(name)) for name in names}, model.named_formulas
            )
            self.centre, jacobian = slopes_at(formulas, best.x)
            self.positions, self.tether = formulas.arguments, formulas
            spread = rough_errors(best, self.positions)
            covariance = np.nan_to_num(best.covariance.block(self.positions, self.positions))
            np.fill_diagonal(covariance, spread**2)
            self.errors = np.sqrt(np.abs(np.vecdot(jacobian @ covariance, jacobian)))
            if not np.isfinite([self.centre, self.errors]).all():
                raise FitError(f"{model.source}: {' or '.join(names)} has no finite value or slope at the best fit")
            if problem.fixed[self.positions].all():
                raise InputError(f"{model.source}: {' or '.join(names)} depends on no free parameter")
            self.errors = np.where(self.errors > 1e-20, self.errors, _change_nearby(formulas, best.x, spread))
            self.low, self.high = np.full(count, -np.inf), np.full(count, np.inf)
        else:
            self.positions = np.array([problem.parameters.position(name) for name in names])
            if (
                problem.fixed[self.positions].any()
                or len({*self.positions.tolist()} - problem.parameters.discrete.keys()) < count
            ):
                raise InputError(f"{model.source}: {' and '.join(names)} must be free, continuous and not the same")
            self.centre, self.errors = best.x[self.positions], rough_errors(best, self.positions)
            self.low, self.high = problem.low[self.positions], problem.high[self.positions]
        self.blinded = bool(problem.blinded[self.positions].any())
        if self.blinded and self.tether:
            problem.refuse_if_blinded("a formula of it")

    def springs(self, formulas: Formulas) -> Tethered:
        return Tethered(self.problem.model, formulas, self.centre, _SPRING * self.errors)

    def fit(
        self, values: Array, start: Array, *, warm: bool = False, tolerance: float = 1e-4, screen: bool = True
    ) -> tuple[Array, Array, Array]:
        """The parameters, the rise of -ln L, and the values that were reached.

        The rise is infinite where nothing is allowed, and NaN where a fit failed.
        """
        problem, batch = self.problem, replace(self.problem.batch(len(values)), tolerance=tolerance)
        if self.tether is None:
            batch.low[:, self.positions] = batch.high[:, self.positions] = values
            found = problem.attempt(batch, start, warm=warm, screen=screen)
            plain = found.value
        else:
            tethered = self.springs(self.tether)
            data = tethered.anchored(problem.data, values)
            found = problem.attempt(Batch(tethered, data, batch.low, batch.high, 1e-8), start)
            with np.errstate(all="ignore"):
                plain, values = batch.evaluate(found.x).value, self.tether.values(found.x)
        return found.x, np.where(found.settled, plain - self.best.found.value[0], np.nan), values
