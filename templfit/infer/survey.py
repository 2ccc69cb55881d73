"""The standard results of a model, for its report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict, cast

from templfit.base.errors import Announcement, TemplfitError, announce, held_back
from templfit.base.parallel import Workers
from templfit.edit.lint import CheckResult, check
from templfit.infer.blinding import pose
from templfit.infer.fit import FitResult, fit
from templfit.infer.gof import GoodnessResult, gof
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

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of the workspace and of all results, each once."""
        return tuple(self.warning_sources)

    @property
    def warning_sources(self) -> dict[str, list[str]]:
        """For each warning, the names of the results that have it, or else "input"."""
        sources = {text: ["input"] for text in self.workspace.warnings}
        for name, result in self.results.items():
            for text in cast(Result, result).warnings:
                if text not in self.workspace.warnings:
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

    Args:
        model: From ``Workspace.model``.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> limit = templfit.survey(model).results["limit"]
    """
    options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    problem = pose(model, options)
    steps = _steps(model, problem, options)
    if model.parameters.size > _MOST_REFITTED and problem.fits_in_engine:
        outcomes = _side_by_side(steps)
    else:
        outcomes = {name: _attempt(steps, name) for name in steps}
    results = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    return Survey(model.workspace, check(model.workspace), cast(StandardResults, results), failures)


def _steps(model: Model, problem: Problem, options: FitOptions) -> _Steps:
    """Those that apply, by the name of their result."""
    keywords = vars(options)
    steps: _Steps = {"fit": partial(fit, model, **keywords)}
    if model.bins:
        steps["pre-fit yields"] = partial(yields, model, postfit=False, **keywords)
        steps["post-fit yields"] = partial(yields, model, **keywords)
    if model.event_channels:
        steps["projections"] = partial(project, model, **keywords)
    else:
        steps["goodness of fit"] = partial(gof, model, **keywords)

    names = model.parameters
    free_pois = [name for name in names.present(problem.pois) if not problem.fixed[names.position(name)]]
    if not free_pois:
        return steps
    keywords = vars(replace(options, poi=free_pois[0]))
    is_small = names.size <= _MOST_REFITTED
    if is_small:
        workers = None if problem.fits_in_engine else 1  # Threads start at once, unlike processes.
        steps["impacts"] = partial(impacts, model, shift="both", workers=workers, **keywords)
        steps["scan"] = partial(scan, model, points=31, **keywords)
    else:
        steps["impacts"] = partial(impacts, model, method="covariance", **keywords)
    steps["significance"] = partial(significance, model, **keywords)
    steps["limit"] = partial(upper_limit, model, points=_CURVE_POINTS if is_small else None, **keywords)
    return steps


def _attempt(steps: _Steps, name: str) -> Result | str:
    """The result, or why there is none."""
    try:
        return steps[name]()
    except TemplfitError as error:
        return str(error)


def _attempt_quietly(steps: _Steps, name: str) -> tuple[Result | str, list[Announcement]]:
    with held_back() as announcements:
        return _attempt(steps, name), announcements


def _side_by_side(steps: _Steps) -> dict[str, Result | str]:
    with Workers(steps, in_engine=True) as pool:
        # The last one, the limit, takes as long as all the others, so it starts first.
        attempts = pool.map(_attempt_quietly, list(steps)[::-1])[::-1]
    outcomes = {}
    for name, (outcome, announcements) in zip(steps, attempts, strict=True):
        outcomes[name] = outcome
        for message, category in announcements:
            announce([message], category)
    return outcomes
