"""From the JSON of a result to its class."""

from collections.abc import Mapping
from importlib import import_module

from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Json
from templfit.base.schema import check_schema
from templfit.infer.result import Result

# The kind that a file states, and the class that reads it. Only its module is imported.
KINDS = {
    "fit": "infer.fit.FitResult",
    "fits": "infer.fit_each.FitsResult",
    "cls": "infer.hypotest.HypotestResult",
    "toy cls": "infer.hypotest.ToyHypotestResult",
    "limit": "infer.limit.LimitResult",
    "toy limit": "infer.limit.ToyLimitResult",
    "significance": "infer.significance.SignificanceResult",
    "toy significance": "infer.significance.ToySignificanceResult",
    "global significance": "infer.global_significance.GlobalSignificanceResult",
    "statistic": "infer.statistic.StatisticResult",
    "patchset": "infer.patchset.PatchsetResult",
    "interval": "infer.interval.IntervalResult",
    "feldman-cousins": "infer.feldman_cousins.FeldmanCousinsResult",
    "derived": "infer.propagate.DerivedResult",
    "scan": "infer.scan.ScanResult",
    "profile": "infer.profile_points.ProfileResult",
    "impacts": "infer.impacts.ImpactsResult",
    "gof": "infer.gof.GoodnessResult",
    "toy gof": "infer.gof.ToyGoodnessResult",
    "shape test": "infer.shape_tests.ShapeTestResult",
    "toy shape test": "infer.shape_tests.ToyShapeTestResult",
    "multi impacts": "infer.impacts.MultiImpactsResult",
    "pulls": "infer.pulls.PullsResult",
    "breakdown": "infer.breakdown.BreakdownResult",
    "compatibility": "infer.compatibility.CompatibilityResult",
    "sensitivity": "infer.sensitivity.SensitivityResult",
    "projection": "infer.projection.ProjectionResult",
    "yields": "infer.yields.YieldsResult",
    "study": "infer.study.StudyResult",
    "posterior": "infer.posterior.PosteriorResult",
}


def result_from(document: Json, source: str, kinds: Mapping[str, str] = KINDS) -> Result:
    if not isinstance(document, dict) or "result" not in document:
        raise InputError(f"{source}: this is not a saved result, such as `templfit fit -o` writes")
    check_schema(document, "result", source)
    kind = choose("kind of result", str(document["result"]), kinds)
    module, name = kinds[kind].rsplit(".", 1)
    reader: type[Result] = getattr(import_module(f"templfit.{module}"), name)
    try:
        return reader.from_dict(document)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{source}: not a whole {kind} result: missing or wrong {error}") from None
