"""An expected significance, limit or error, with its derivatives in every nominal yield and MC error."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import FitError, InputError, choose, listing, located
from templfit.base.tables import Table, first_rows
from templfit.infer.asymptotics import asimov_roots
from templfit.infer.blinding import pose
from templfit.infer.covariance import Covariance
from templfit.infer.exclusion import allowed_regions
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import BEST_FIT_TOLERANCE, Problem
from templfit.infer.profile import Profile
from templfit.infer.result import Result
from templfit.infer.settings import Bounds, Settings, Values
from templfit.infer.significance import discovery_profile
from templfit.infer.verb import verb
from templfit.likelihood.model import Model
from templfit.likelihood.response.figures import cells_that_wake, deviance_slopes, information_slopes
from templfit.likelihood.response.prediction import Response
from templfit.optimize.batch import Batch, Minima

_TITLES = {"significance": "significance of", "limit": "upper limit on", "error": "error of"}
_MEDIAN = (0.5,)
_ON_TARGET = 1e-3  # relative: a statistic that is further from its target at the limit has jumped over it
_POLISHES = 2  # Newton steps, since the search for a limit leaves it with about five digits
_LEAST_STATISTIC = 1e-16  # Less is the rounding of a fit.
_NO_CURVATURE = 1e-50


@verb
def sensitivity(
    model: Model,
    figure: str = "significance",
    values: Values | None = None,
    *,
    cl: float = 0.95,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> "SensitivityResult":
    """An expected figure on pre-fit Asimov data, and its derivatives in all yields. No observed count is used.

    Args:
        model: From ``Workspace.model``.
        figure: "significance", "limit" for the median upper limit, or "error" for that of the POI.
        values: Of the parameters that make the Asimov data; by default the initial ones. For a limit the POI is 0,
            and for a significance it is 1 if its initial value is 0.
        cl: The confidence level of a limit.

    >>> model = templfit.load("examples/search.json").model()
    >>> limit = templfit.sensitivity(model, "limit")
    >>> slopes = limit.by_yield["signal_region"]["signal"]
    """
    choose("figure", figure, _TITLES)
    cl = check_number("cl", cl, 0, 1)
    options = FitOptions(None, poi, fixed, start, bounds, optimizer, restarts)
    with np.errstate(all="ignore"):
        problem = _on_asimov_data(model, figure, values, options)
        with located(model.source):
            response = Response(problem.model)
        settings = Settings(truth={**(values or {}), problem.pois[0]: problem.start.item(problem.poi)})
        if figure == "significance":
            found = _significance(problem, response)
        elif figure == "limit":
            found = _limit(problem, response, cl)
            settings["cl"] = cl
        else:
            found = _error(problem, response)
    by_yield, by_log_error = found.slopes + 0.0  # without negative zeros
    if abrupt := response.grid.names(~np.isfinite(by_yield)):
        problem.note(f"the {figure} has no finite derivative in the yield of {{}}", abrupt)
    return SensitivityResult(
        figure=figure,
        value=found.value,
        poi=problem.pois[0],
        by_yield=response.grid.by_name(by_yield),
        by_log_error=response.grid.by_name(by_log_error),
        **problem.record(settings),
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SensitivityResult(Result):
    """The derivatives are by channel and sample, with one for each bin. Where there is none, it is NaN or infinite."""

    kind = "sensitivity"
    figure: str
    value: float
    poi: str
    by_yield: Mapping[str, Mapping[str, Array]]  # if variations and MC errors keep their relative size
    by_log_error: Mapping[str, Mapping[str, Array]]  # in the logarithm of the MC errors, with the yields held

    def tables(self) -> Iterator[Table]:
        rows = [
            (channel, sample, position, *pair)
            for channel, samples in self.by_yield.items()
            for sample, slopes in samples.items()
            for position, pair in enumerate(zip(slopes.tolist(), self.by_log_error[channel][sample], strict=True))
        ]
        sizes = np.abs([row[3] for row in rows])
        order = np.argsort(-np.where(np.isfinite(sizes), sizes, -1.0), kind="stable")
        title = f"Expected {_TITLES[self.figure]} {self.poi}: {self.value:.6g}. Its derivatives, the largest first"
        header = ["channel", "sample", "bin", "by yield", "by ln(MC error)"]
        yield Table(title, header, first_rows((rows[k] for k in order), len(rows)))


class _Figure(NamedTuple):
    value: float
    slopes: Array  # [2, cells]


def _on_asimov_data(model: Model, figure: str, values: Values | None, options: FitOptions) -> Problem:
    """The problem starts at the point that makes its data. It is never given the observed ones."""
    blank = model.expected(model.parameters.inits[None])
    blank = replace(blank, counts=np.zeros_like(blank.counts), label="pre-fit Asimov")
    problem = pose(model, replace(options, data=blank))
    truth = problem.point(values)
    poi = problem.poi
    if not problem.mask_of(values or ())[poi]:
        truth[poi] = {"significance": truth[poi] or 1.0, "limit": 0.0, "error": truth[poi]}[figure]
    with located(model.source):
        _check_truth(problem, figure, truth)
        try:
            problem.data = problem.model.data(replace(problem.model.expected(truth[None]), label=blank.label))
        except InputError as error:
            raise InputError(f"there are no Asimov data at these values: {error}") from None
    problem.start = truth
    return problem


def _check_truth(problem: Problem, figure: str, truth: Array) -> None:
    """The derivatives rest on its being the best fit to its own data."""
    poi = problem.poi
    if figure == "limit" and truth[poi] != 0:
        raise InputError(f"an expected limit is for data without signal, so {problem.pois[0]} must be 0")
    if figure == "significance" and truth[poi] <= 0:
        raise InputError(f"an expected significance needs a value of {problem.pois[0]} above 0")
    is_outside = (truth < problem.low) | (truth > problem.high)
    is_outside[poi] &= figure != "limit"
    if names := problem.labels(is_outside & problem.fixed):
        raise InputError(f"{listing(names)} is fixed at another value; give the new one with fixed= or --fix")
    if names := problem.labels(is_outside):
        raise InputError(f"the value of {listing(names)} is outside its bounds")
    constraints = problem.model.constraints
    is_pulled = np.zeros(len(truth), bool)
    is_pulled[constraints.penalised] = (truth != constraints.observed)[constraints.penalised]
    if names := problem.labels(is_pulled):
        raise InputError(f"there are no derivatives where a penalty pulls {listing(names)} off the Asimov values")
    if problem.model.edge_finders:
        raise InputError("a formula jumps as a parameter moves, so there are no derivatives in the yields")


def _significance(problem: Problem, response: Response) -> _Figure:
    problem.tolerance = BEST_FIT_TOLERANCE  # A derivative is only as good as the place of the minimum.
    profile = discovery_profile(problem)
    statistic = float(profile.observed(profile.null)[0])
    if statistic < _LEAST_STATISTIC:
        raise FitError(f"{problem.model.source}: the expected significance is 0, where it has no derivatives")
    profile.check_counts(profile.poi_hat)
    z = statistic**0.5
    return _Figure(z, _conditional_slopes(problem, response, profile.conditional_batch([0.0]), profile.null) / z)


def _limit(problem: Problem, response: Response, cl: float) -> _Figure:
    """On data without signal the best POI is 0, so q and q-tilde are the same."""
    profile = Profile(problem, "qtilde", [])
    _, median = allowed_regions(profile, 1 - cl, _MEDIAN)
    limit = float(median[-1][1])
    source = problem.model.source
    if not 0 < limit < np.inf:
        raise FitError(f"{source}: the expected limit on {profile.name} is {limit:g}, which has no derivatives")
    (target,) = asimov_roots(1 - cl, _MEDIAN)
    start = problem.start
    for step in range(_POLISHES):
        batch = replace(profile.conditional_batch([limit]), tolerance=BEST_FIT_TOLERANCE)
        found = problem.minimise(batch, start, warm=step > 0, screen=step == 0)
        start = found.x
        rise = batch.evaluate(found.x, found.softness[0]).gradient()[0, profile.poi]  # The fit's is one step old.
        excess = profile.on_asimov(found)[0] - target**2
        if not (rise > 0 and abs(excess) < _ON_TARGET * target**2):
            raise FitError(f"{source}: CLs jumps at the expected limit on {profile.name}, so that has no derivatives")
        limit -= float(excess / (2 * rise))
        problem.review(batch, found)
    profile.check_counts(limit)
    return _Figure(limit, -_conditional_slopes(problem, response, batch, found) / rise)


def _conditional_slopes(problem: Problem, response: Response, batch: Batch, found: Minima) -> Array:
    x = found.x[0]
    softness = float(found.softness[0])
    held = (batch.low == batch.high)[0] | problem.at_bound(batch, found)[0]
    slopes = deviance_slopes(response, problem.start, x, softness)
    if (problem.unconstrained & ~held).any():
        slopes[0, _undetermined_cells(problem, response, Covariance(batch, x, held, softness), x)] = np.nan
    return slopes


def _error(problem: Problem, response: Response) -> _Figure:
    """With V the covariance and F its inverse, a variance changes by -v' dF v, where v is its column of V."""
    truth = problem.start
    poi = problem.poi
    name = problem.pois[0]
    source = problem.model.source
    at_bound = ((truth == problem.low) | (truth == problem.high)) & ~problem.fixed
    if at_bound[poi]:
        raise InputError(f"{source}: {name} has no error at a bound; give it another value, or wider bounds")
    if at_bound.any():
        problem.note("at a bound: {}", problem.labels(at_bound))
    covariance = Covariance(problem.batch(1), truth, problem.fixed | at_bound)
    if covariance.degenerate[poi] or not covariance.definite:
        raise FitError(f"{source}: the Asimov data do not determine {name}, so it has no error")
    undetermined = _undetermined_cells(problem, response, covariance, truth)
    column = covariance.times(np.eye(1, len(truth), poi).T)[:, 0]
    error = float(np.sqrt(column[poi]))
    with located(source):
        slopes = -information_slopes(response, truth, column) / (2 * error)
    slopes[0, undetermined] = np.nan
    return _Figure(error, slopes)


def _undetermined_cells(problem: Problem, response: Response, covariance: Covariance, x: Array) -> Array:
    """Flags those whose derivative depends on where a fit happens to end in a level valley."""
    if not covariance.degenerate.any():
        return np.zeros(response.grid.size, bool)
    has_effect = covariance.point.derivatives(False)[1].diagonal[0] > _NO_CURVATURE
    if names := problem.labels(covariance.degenerate & has_effect):
        cause = f"the Asimov data do not determine {listing(names)} separately, so there are no derivatives"
        raise FitError(f"{problem.model.source}: {cause}; fix one of them")
    return cells_that_wake(response, x, covariance.degenerate)
