"""The fits that pyhf asks for, one at a time, of one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyhf
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError, listing
from templfit.base.memory import collection_paused
from templfit.base.threads import fit_threads, one_thread
from templfit.infer.options import FitOptions
from templfit.infer.problem import BEST_FIT_TOLERANCE, Problem
from templfit.optimize.batch import Batch, Minima
from templfit.workspace.pyhf_likelihood import PyhfLikelihood, state_of

_REMEMBERED = 8  # fits. A test takes five, and three of them are the same at each point of a limit.
_SAME_VALUE = 1e-7  # in -ln L: how well two fits agree on one minimum
_SAME_SOFTENED_VALUE = 100  # likewise on a wall or kink, in units of the softness


class Request(NamedTuple):
    """In pyhf's order. What is ``fixed`` stays at its start."""

    data: Array
    start: Array
    bounds: Array  # [parameters, 2]
    fixed: Array
    poi: int | None

    def key(self) -> tuple[bytes | int | None, ...]:
        return self.data.tobytes(), self.start.tobytes(), self.bounds.tobytes(), self.fixed.tobytes(), self.poi


def request_of(
    data: ArrayLike,
    pdf: pyhf.Model,
    init_pars: ArrayLike,
    par_bounds: ArrayLike,
    fixed_vals: Sequence[tuple[int, float]] | None,
) -> Request:
    """Of copies, which the caller cannot change afterwards."""
    size = pdf.config.npars
    start = np.array(init_pars, float)
    bounds = np.array(par_bounds, float)
    if start.shape != (size,) or bounds.shape != (size, 2):
        found = f"init_pars has the shape {start.shape} and par_bounds {bounds.shape}"
        raise pyhf.exceptions.InvalidPdfParameters(f"the model has {size} parameters, but {found}")
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)  # None, which has become NaN, is no bound.
    fixed = np.zeros(size, bool)
    for index, value in fixed_vals or ():
        fixed[index] = True
        start[index] = value
    is_unusable = ~np.isfinite(start) | (bounds[:, 0] > bounds[:, 1])
    if is_unusable.any():
        names = listing([pdf.config.par_names[k] for k in np.flatnonzero(is_unusable)])
        raise pyhf.exceptions.InvalidPdfParameters(f"the start is not finite, or the bounds do not rise, for {names}")
    flat = np.array(data, float)
    if flat.ndim == 2 and len(flat) == 1:  # as from a model with a batch_size of 1
        flat = flat[0]
    return Request(flat, start, bounds, fixed, pdf.config.poi_index)


@dataclass(frozen=True)
class Fitted:
    """In our order."""

    request: Request
    problem: Problem
    batch: Batch
    found: Minima
    constant: float  # turns a value into -ln L

    @property
    def x(self) -> Array:
        x: Array = self.found.x[0]
        return x

    @property
    def value(self) -> float:
        return float(self.found.value[0])

    @property
    def twice_nll(self) -> float:
        return 2 * (self.value + self.constant)


class PyhfFits:
    @collection_paused()
    def __init__(self, pdf: pyhf.Model) -> None:
        self.state = state_of(pdf)
        self.likelihood = PyhfLikelihood(pdf)
        self._recent: tuple[Fitted, ...] = ()  # replaced whole, so that threads may share it

    def fit(self, request: Request) -> Fitted:
        recent = self._recent
        same_data = [earlier for earlier in recent if np.array_equal(earlier.request.data, request.data)]
        key = request.key()
        fitted = next((earlier for earlier in same_data if earlier.request.key() == key), None)
        if fitted is None or _is_beaten(fitted, same_data):
            try:
                fitted = self._fit(request, same_data)
            except FitError as error:
                failure = OptimizeResult()
                failure.update(x=request.start, fun=np.nan, success=False, message=str(error))
                raise pyhf.exceptions.FailedMinimization(failure) from None
        others = [earlier for earlier in recent if earlier.request.key() != key]
        self._recent = (fitted, *others[: _REMEMBERED - 1])
        return fitted

    @one_thread
    def _fit(self, request: Request, same_data: list[Fitted]) -> Fitted:
        problem = self._problem(request)
        batch = replace(problem.batch(1), tolerance=BEST_FIT_TOLERANCE)
        # A hypothesis that cannot give the data has an infinite statistic. That is an answer, which a test needs.
        is_hypothesis = request.poi is not None and bool(request.fixed[request.poi])
        with fit_threads(None):
            found = problem.minimise(batch, may_be_impossible=is_hypothesis)
            found = _no_higher_than(same_data, problem, batch, found)
        self.likelihood.check_minimum(found.x[0])
        if found.value[0] == np.inf:
            with np.errstate(all="ignore"):
                bins = batch.evaluate(found.x).impossible()
            problem.note(f"-2 ln L is infinite, since this value of the POI predicts no event in {listing(bins)}")
        else:
            problem.review(batch, found)
        constant = same_data[0].constant if same_data else float(problem.model.constant(problem.data)[0])
        return Fitted(request, problem, batch, found, constant)

    def _problem(self, request: Request) -> Problem:
        likelihood = self.likelihood
        poi = None if request.poi is None else likelihood.labels[request.poi]
        model = likelihood.within(request.bounds)
        try:
            problem = Problem(model, FitOptions(likelihood.data(request.data), poi))
        except InputError as error:  # The model cannot give these data.
            raise FitError(f"{model.source}: {error}") from None
        problem.start = np.clip(likelihood.ours(request.start), problem.low, problem.high)
        problem = problem.holding(likelihood.order[request.fixed], request.start[request.fixed])
        likelihood.check_lower_bounds(problem.low)
        return problem


# Shared by all optimisers, since libraries make a new one for each fit. An entry goes with its model.
_compiled: WeakKeyDictionary[pyhf.Model, PyhfFits] = WeakKeyDictionary()


def fits_of(pdf: pyhf.Model) -> PyhfFits:
    fits = _compiled.get(pdf)
    if fits is None or fits.state != state_of(pdf):
        fits = PyhfFits(pdf)
        _compiled[pdf] = fits
    return fits


def _lowest_allowed(fits: list[Fitted], batch: Batch) -> Fitted | None:
    """Of those whose minimum lies within the bounds of ``batch``."""
    allowed = [fit for fit in fits if fit.value < np.inf and np.array_equal(batch.clip(fit.found.x), fit.found.x)]
    return min(allowed, key=lambda fit: fit.value, default=None)


def _margin(first: Minima, second: Minima) -> float:
    return float(_SAME_VALUE + _SAME_SOFTENED_VALUE * max(first.softness[0], second.softness[0]))


def _is_beaten(fitted: Fitted, same_data: list[Fitted]) -> bool:
    lowest = _lowest_allowed([fit for fit in same_data if fit.value < fitted.value], fitted.batch)
    return lowest is not None and fitted.value > lowest.value + _margin(fitted.found, lowest.found)


def _no_higher_than(same_data: list[Fitted], problem: Problem, batch: Batch, found: Minima) -> Minima:
    """pyhf subtracts a free fit from a conditional one, so the free one must not lie higher.

    If both end in one minimum, their values must be equal to the last bit: pyhf divides any difference by an Asimov
    statistic that may be 0, and counts the ties among toys.
    """
    lowest = _lowest_allowed(same_data, batch)
    if lowest is None:
        return found
    if found.value[0] > lowest.value + _margin(found, lowest.found):
        found = problem.minimise(batch, lowest.x)
    if abs(found.value[0] - lowest.value) <= _margin(found, lowest.found):
        found.value = lowest.found.value
    return found
