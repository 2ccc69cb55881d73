"""The standard results of a model, for its report."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypedDict, cast

from templfit.base.errors import TemplfitError
from templfit.edit.lint import CheckResult, check
from templfit.infer.blinding import pose
from templfit.infer.fit import FitResult, fit
from templfit.infer.gof import GoodnessResult, gof
from templfit.infer.impacts import ImpactsResult, impacts
from templfit.infer.limit import LimitResult, upper_limit
from templfit.infer.options import FitOptions, Fixed, Start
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
    results = StandardResults()
    failures = {}

    @contextmanager
    def attempt(name: str) -> Iterator[None]:
        try:
            yield
        except TemplfitError as error:
            failures[name] = str(error)

    keywords = vars(options)
    with attempt("fit"):
        results["fit"] = fit(model, **keywords)
    if model.bins:
        with attempt("pre-fit yields"):
            results["pre-fit yields"] = yields(model, postfit=False, **keywords)
        with attempt("post-fit yields"):
            results["post-fit yields"] = yields(model, **keywords)
    if model.event_channels:
        with attempt("projections"):
            results["projections"] = project(model, **keywords)
    else:
        with attempt("goodness of fit"):
            results["goodness of fit"] = cast(GoodnessResult, gof(model, **keywords))

    names = model.parameters
    free_pois = [name for name in names.present(problem.pois) if not problem.fixed[names.position(name)]]
    if free_pois:
        keywords = vars(replace(options, poi=free_pois[0]))
        is_small = names.size <= _MOST_REFITTED
        with attempt("impacts"):
            method = "refit" if is_small else "covariance"
            results["impacts"] = cast(ImpactsResult, impacts(model, method=method, workers=1, **keywords))
        if is_small:
            with attempt("scan"):
                results["scan"] = scan(model, points=31, **keywords)
        with attempt("significance"):
            results["significance"] = significance(model, **keywords)
        with attempt("limit"):
            results["limit"] = upper_limit(model, points=_CURVE_POINTS if is_small else None, **keywords)
    return Survey(model.workspace, check(model.workspace), results, failures)
