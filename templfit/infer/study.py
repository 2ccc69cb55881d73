"""Bias, pull and coverage studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import FitWarning, InputError, listing, located
from templfit.base.files import PathLike
from templfit.base.tables import Table
from templfit.infer.blinding import pose
from templfit.infer.choices import start_by_name
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.result import Record
from templfit.infer.rows import summary_table
from templfit.infer.settings import Bounds, Settings
from templfit.infer.slices import chosen_parameters
from templfit.infer.toys.counting import Context, Tally, ToyResult, Toys
from templfit.infer.toys.ensemble import TRUTH
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import Estimates
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

_MOST_WITHOUT_PULL = 0.01  # of the toys, without a warning
_MOST_WARNINGS = 5


class ParameterStudy(TypedDict):
    truth: float
    bias: float
    bias_error: float
    spread: float
    pull_mean: float
    pull_width: float
    coverage: float
    coverage_error: float


_ROUNDED_TO = {
    **dict.fromkeys(ParameterStudy.__annotations__),
    **dict.fromkeys(("truth", "bias", "bias_error"), "bias_error"),
    **dict.fromkeys(("coverage", "coverage_error"), "coverage_error"),
}


@verb
def study(
    model: Model,
    truth: Start = None,
    parameters: Sequence[str] | str | None = None,
    *,
    generator: Model | None = None,
    toys: int = 1000,
    cl: float = ONE_SIGMA,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
    seed: int = 0,
    ensemble: str = "frequentist",
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = False,
    shard: Shard = None,
    checkpoint: PathLike | None = None,
) -> "StudyResult":
    """Fit toys, and give the bias, pulls and coverage of some parameters.

    Coverage is that of the profile-likelihood interval for a POI, and of value plus or minus errors for the others.

    Args:
        model: From ``Workspace.model``.
        truth: The values at which the toys are drawn; the initial ones where it is silent. It may be a fit.
        parameters: Names, groups or patterns; by default the POIs.
        generator: Another model with the same channels, which draws the toys. ``truth`` is then of its parameters,
            and the other options act only on the fits.
        toys: How many to draw.
        cl: The confidence level whose coverage is measured; by default one sigma.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> bias = templfit.study(model, {"r": 2}, toys=100).parameters["r"]["bias"]
    """
    data = replace(model.data(data), simulated=True)  # Only its auxiliary part is used.
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    toy_options = ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint)
    values = start_by_name(truth)
    settings = Settings(truth=values, parameters=parameters, cl=check_number("cl", cl, 0, 1))
    positions = chosen_parameters(problem, parameters)
    labels = [problem.parameters.labels[k] for k in positions]
    if generator is None:
        drawn_at = x = problem.point(values)
    else:
        settings["generator"] = generator.digest()
        problem.generator = _generating(generator, problem)
        with located(generator.source):
            drawn_at = problem.generator.point(values)
        x = problem.start.copy()
        x[positions] = drawn_at[_positions_in(generator, labels)]
    if outside := problem.labels(~problem.fixed & ((x < problem.low) | (x > problem.high))):
        raise InputError(f"the true value of {outside[0]} lies outside its bounds, where no fit can reach it")

    first_guess = np.where(problem.fixed, problem.start, x)
    statistic = Estimates(positions, x[positions], profiled=np.isin(labels, problem.pois), start=first_guess)
    context = _Context(truth=dict(zip(labels, x[positions].tolist(), strict=True)), cl=float(cl))
    with ToyRun(problem, toys, toy_options, settings) as run:
        return context.summarise(run.sample({TRUTH: (drawn_at, statistic)}), run.record())


def _generating(generator: Model, fitted: Problem) -> Problem:
    problem = pose(generator, FitOptions(replace(generator.data(), simulated=True)))
    assert fitted.data.layout is not None
    problem.data.matched_to(fitted.data.layout)  # refuses other channels and bins before any work
    return problem


def _positions_in(generator: Model, labels: Sequence[str]) -> list[int]:
    if missing := [label for label in labels if generator.parameters.find(label) is None]:
        raise InputError(
            f"{generator.source}: the generator has no {listing(missing)}, so there is no true value to compare with"
        )
    return [generator.parameters.position(label) for label in labels]


@dataclass(frozen=True, kw_only=True)
class _Context(Context):
    truth: Mapping[str, float]
    cl: float

    def summarise(self, toys: Toys, record: Record) -> "StudyResult":
        tally = Tally(toys, record, required=slice(1))  # An error may be NaN in a toy that did not fail.
        fitted = toys[TRUTH][~np.isnan(toys[TRUTH][:, 0, 0])]
        count = len(fitted)
        level = normal.central_sigmas(self.cl) ** 2
        parameters = {}
        for k, (name, truth) in enumerate(self.truth.items()):
            values, errors, rises = fitted[:, :, k].T
            pulls, distances = pulls_and_distances(values - truth, errors, rises)
            coverage = float(np.mean(distances <= level)) if distances.size else np.nan
            parameters[name] = ParameterStudy(
                truth=truth,
                bias=float(values.mean() - truth),
                bias_error=float(values.std() / np.sqrt(count)),
                spread=float(values.std()),
                pull_mean=float(pulls.mean()) if pulls.size else np.nan,
                pull_width=float(pulls.std()) if pulls.size else np.nan,
                coverage=coverage,
                coverage_error=float(np.sqrt(coverage * (1 - coverage) / count)),
            )
            missing = count - len(pulls)
            if missing > _MOST_WITHOUT_PULL * count and len(tally.warnings) < _MOST_WARNINGS:
                tally.warn(f"{name} is at a bound or has no error in {missing} toys, which have no pull", FitWarning)
        return StudyResult(parameters=parameters, cl=self.cl, context=self, **tally.record())


def pulls_and_distances(offsets: Array, errors: Array, rises: Array) -> tuple[Array, Array]:
    """The distance of the truth is the rise of -2 ln L there, or without that the squared pull."""
    pulls = (offsets / errors)[np.isfinite(errors)]
    distances = np.square(pulls) if np.isnan(rises).all() else rises[~np.isnan(rises)]
    return pulls, distances


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StudyResult(ToyResult):
    """``parameters`` has each one's truth, bias, spread, pulls and coverage.

    ``toys["truth"]`` is [toys, 3, parameters]: the value, its error and the rise of -2 ln L at the truth.
    """

    kind = "study"
    context: _Context
    parameters: Mapping[str, ParameterStudy]
    cl: float

    def tables(self) -> Iterator[Table]:
        title = f"{len(self.toys[TRUTH])} toys; coverage at {100 * self.cl:.4g}% CL"
        yield summary_table(title, self, self.parameters, _ROUNDED_TO)
