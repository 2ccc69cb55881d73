"""The standard results of a model, for its report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from templfit.base.errors import TemplfitError
from templfit.edit.lint import CheckResult, check
from templfit.infer.fit import fit
from templfit.infer.impacts import impacts
from templfit.infer.problem import Options, Problem
from templfit.infer.projection import project
from templfit.infer.scan import scan
from templfit.infer.tests import gof, significance, upper_limit
from templfit.infer.yields import yields
from templfit.likelihood.model import Model
from templfit.model.declared_model import DeclaredModel

_MOST_REFITTED = 400  # parameters; a larger model gets no limit or scan, and its impacts from the covariance


@dataclass(frozen=True)
class Survey:
    workspace: DeclaredModel
    findings: CheckResult
    results: Mapping[str, Any]
    failures: Mapping[str, str]  # why a result is missing


def survey(model: Model, **options: Unpack[Options]) -> Survey:
    """The fit, yields, projections, goodness of fit, impacts, scan, significance and limit, as far as they apply.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> limit = templfit.survey(model).results["limit"]
    """
    problem = Problem(model, **options)
    pois = [
        name
        for name in problem.pois
        if model.parameters.find(name) is not None and not problem.fixed[model.parameters.position(name)]
    ]
    small, steps = model.parameters.size <= _MOST_REFITTED, dict[str, Callable[..., Any]](fit=fit)
    if model.bins:
        steps["pre-fit yields"] = partial(yields, postfit=False)
        steps["post-fit yields"] = yields
    steps |= {"projections": project} if model.event_channels else {"goodness of fit": gof}
    if pois:
        steps["impacts"] = partial(impacts, method="refit" if small else "covariance", workers=1)
    if pois and small:
        steps |= {
            "scan": partial(scan, points=31),
            "significance": significance,
            "limit": partial(upper_limit, points=25),
        }
    results, failures = {}, {}
    for name, step in steps.items():
        try:
            results[name] = step(
                model,
                **(
                    options | {"poi": pois[0]}
                    if pois and name in ("impacts", "scan", "significance", "limit")
                    else options
                ),
            )
        except TemplfitError as error:
            failures[name] = str(error)
    return Survey(model.workspace, check(model.workspace), results, failures)
