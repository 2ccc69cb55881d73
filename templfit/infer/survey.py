"""The standard results of a model, for its report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypedDict, cast

import numpy as np

from templfit.base.errors import Announcement, TemplfitError, announce, held_back
from templfit.base.parallel import Workers
from templfit.edit.lint import CheckResult, check
from templfit.infer.blinding import pose
from templfit.infer.fit import FitResult, fit
from templfit.infer.gof import GoodnessResult, gof
from templfit.infer.impact_refits import note_on_lifting
from templfit.infer.impacts import ImpactsResult, impacts
from templfit.infer.limit import LimitResult, upper_limit
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.projection import ProjectionResult, project
from templfit.infer.result import Result
from templfit.infer.scan import ScanResult, scan
from templfit.infer.settings import Bounds
from templfit.infer.significance import SignificanceResult, significance
from templfit.infer.verb import verb
from templfit.infer.yields import YieldsResult, yields
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model
from templfit.model.declared_model import DeclaredModel

_MOST_REFITTED = 400  # parameters; a larger model gets no scan or CLs curve, and its impacts from the covariance
_CURVE_POINTS = 25  # enough for a smooth curve of CLs

_Steps = dict[str, Callable[[], Result]]

StandardResults = TypedDict(
    "StandardResults",
    {
        "fit": FitResult,
        "expected fit": FitResult,
        "pre-fit yields": YieldsResult,
        "post-fit yields": YieldsResult,
        "projections": ProjectionResult,
        "goodness of fit": GoodnessResult,
        "impacts": ImpactsResult,
        "scan": ScanResult,
        "significance": SignificanceResult,
        "limit": LimitResult,
    },
    total=False,
)


@dataclass(frozen=True)
class Survey:
    """What ``templfit.report.html`` shows."""

    workspace: DeclaredModel
    findings: CheckResult
    results: StandardResults
    failures: Mapping[str, str]  # why a result is missing
    pulls: Mapping[str, float] = field(default_factory=dict)  # in the fit, of every constrained parameter by its label
    held_pois: Mapping[str, float] = field(default_factory=dict)  # in the fit, since bins or channels are blinded

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of the workspace and of all results, each once."""
        return tuple(self.warning_sources)

    @property
    def warning_sources(self) -> dict[str, list[str]]:
        """For each warning, the names of the results that have it, or else "input"."""
        sources = {text: ["input"] for text in self.workspace.warnings}
        left_out = (*self.workspace.warnings, *_needless_notes(self.results))
        for name, result in self.results.items():
            for text in cast(Result, result).warnings:
                if text not in left_out:
                    sources.setdefault(text, []).append(name)
        return sources


@verb
def survey(
    model: Model,
    *,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> Survey:
    """The fit, yields, projections, goodness of fit, impacts, scan, significance and limit, as far as they apply.

    With blinded bins or channels the fit is background-only, and the "expected fit", the impacts and the scan are those
    of Asimov data with a signal, which include what is blinded.

    Args:
        model: From ``Workspace.model``.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> limit = templfit.survey(model).results["limit"]
    """
    options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    problem = pose(model, options)
    held_pois = _held_pois(model, problem)
    steps = _steps_with_data(model, problem, held_pois) | _steps_for_poi(model, problem)
    if model.parameters.size > _MOST_REFITTED and problem.fits_in_engine:
        with Workers(steps, in_engine=True) as pool:
            # The last one, the limit, takes as long as all the others, so it starts first.
            attempts = pool.map(_attempt, list(steps)[::-1])[::-1]
    else:
        attempts = [_attempt(steps, name) for name in steps]
    outcomes = {name: attempt.outcome for name, attempt in zip(steps, attempts, strict=True)}
    results = cast(StandardResults, {name: item for name, item in outcomes.items() if isinstance(item, Result)})
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    for attempt in attempts:
        for message, category in attempt.announcements:
            if message not in _needless_notes(results):
                announce([message], category)
    pulls = _pulls(problem, results["fit"]) if "fit" in results else {}
    return Survey(model.workspace, check(model.workspace), results, failures, pulls, held_pois)


def _needless_notes(results: StandardResults) -> list[str]:
    """They need no action, and the report says them beside the numbers that they concern."""
    return [note_on_lifting(results["impacts"].poi)] if "impacts" in results else []


def _free_pois(problem: Problem) -> list[str]:
    names = problem.parameters
    return [name for name in names.present(problem.pois) if not problem.fixed[names.position(name)]]


def _lacks_blinded_data(model: Model, problem: Problem) -> bool:
    return bool(model.blinded.data) and not problem.data.simulated


def _held_pois(model: Model, problem: Problem) -> dict[str, float]:
    """What is left beside blinded bins says little of a signal, and a fit would carry its noise into them."""
    if not _lacks_blinded_data(model, problem):
        return {}
    positions = {name: problem.parameters.position(name) for name in _free_pois(problem)}
    return {name: 0.0 for name, k in positions.items() if problem.shown[k] and problem.low[k] <= 0 <= problem.high[k]}


def _steps_with_data(model: Model, problem: Problem, held_pois: Mapping[str, float]) -> _Steps:
    """Those that compare the model with the data, by the name of their result."""
    given = problem.settings["fixed"]
    held = dict(given) if isinstance(given, Mapping) else dict.fromkeys(given)
    keywords = vars(replace(problem.options, fixed={**held, **held_pois}))
    steps: _Steps = {"fit": partial(fit, model, **keywords)}
    if model.bins:
        steps["pre-fit yields"] = partial(yields, model, postfit=False, **vars(problem.options))
        steps["post-fit yields"] = partial(yields, model, **keywords)
    if model.event_channels:
        steps["projections"] = partial(project, model, **keywords)
    else:
        steps["goodness of fit"] = partial(gof, model, **keywords)
    return steps


def _steps_for_poi(model: Model, problem: Problem) -> _Steps:
    """Those about the first free POI."""
    free_pois = _free_pois(problem)
    if not free_pois:
        return {}
    options = replace(problem.options, poi=free_pois[0])
    is_expected = _lacks_blinded_data(model, problem)
    measure = partial(_measure, model, options, is_expected)
    is_small = model.parameters.size <= _MOST_REFITTED
    steps: _Steps = {}
    if is_expected:
        steps["expected fit"] = partial(measure, fit, poi=problem.options.poi)
    if is_small:
        workers = None if problem.fits_in_engine else 1  # Threads start at once, unlike processes.
        steps["impacts"] = partial(measure, impacts, shift="both", workers=workers)
        steps["scan"] = partial(measure, scan, points=31)
    else:
        steps["impacts"] = partial(measure, impacts, method="covariance")
    steps["significance"] = partial(significance, model, **vars(options))
    steps["limit"] = partial(upper_limit, model, points=_CURVE_POINTS if is_small else None, **vars(options))
    return steps


def _measure(
    model: Model, options: FitOptions, is_expected: bool, function: Callable[..., Result], **keywords: object
) -> Result:
    """An expected result has the Asimov data of the expected significance."""
    if is_expected:
        options = pose(model, options).for_test(with_signal=True).options
    return function(model, **{**vars(options), **keywords})


class _Attempt(NamedTuple):
    outcome: Result | str  # or why there is no result
    announcements: list[Announcement]


def _attempt(steps: _Steps, name: str) -> _Attempt:
    with held_back() as announcements:
        try:
            return _Attempt(steps[name](), announcements)
        except TemplfitError as error:
            return _Attempt(str(error), announcements)


def _pulls(problem: Problem, best: FitResult) -> dict[str, float]:
    constraints = problem.model.constraints
    positions = np.flatnonzero(~problem.unconstrained & (constraints.widths > 0))
    shifts = best.values.array - constraints.centres(problem.data.auxiliary[0])
    pulls = shifts[positions] / constraints.widths[positions]
    return {problem.parameters.labels[k]: pull for k, pull in zip(positions.tolist(), pulls.tolist(), strict=True)}
