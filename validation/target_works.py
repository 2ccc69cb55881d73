"""The calls behind the targets, and the figures that two versions must agree on.

Release 0.2.0 runs this module too, so it keeps to what the manual of that release shows.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

import templfit
from validation.answers import Answer, Figure
from validation.work import Subject, Work

TOYS_FOR_SPEED = 500  # For each of the two hypotheses.

_TWICE_NLL = 1e-3  # Two fits that have converged to one minimum are closer than this.
_RELATIVE = 1e-3  # For CLs and limits, as in the corpus.
_PART_OF_ERROR = 0.01  # For values, errors, ends of intervals and impacts.
_RISE = 0.01  # For -2 ln L in a scan, whose points also move a little with the ends that it chooses.
_MONTE_CARLO_SIGMAS = 4  # Versions may draw different numbers from one seed.
_PART_OF_SAMPLE_SIZE = 0.2  # The estimate of an effective sample size scatters by about half of this.


def _relative(value: float) -> Figure:
    return Figure(value, _RELATIVE * abs(value))


def _fit_answer(fit: templfit.FitResult) -> Answer:
    answer = {"-2 ln L": Figure(fit.twice_nll, _TWICE_NLL)}
    for name in fit.pois:
        tolerance = _PART_OF_ERROR * fit.errors[name]
        answer[name] = Figure(fit.values[name], tolerance)
        answer[f"the error of {name}"] = Figure(fit.errors[name], tolerance)
    return answer


def _toys_answer(test: templfit.ToyHypotestResult) -> Answer:
    return {
        "the observed statistic": Figure(test.q, _TWICE_NLL),
        "CLs+b": Figure(test.clsb, _MONTE_CARLO_SIGMAS * test.clsb_error),
        "CLb": Figure(test.clb, _MONTE_CARLO_SIGMAS * test.clb_error),
    }


def _posterior_answer(posterior: templfit.PosteriorResult) -> Answer:
    answer = {}
    for name, summary in posterior.parameters.items():
        size = summary["ess"]
        answer[f"the mean of {name}"] = Figure(summary["mean"], _MONTE_CARLO_SIGMAS * summary["sd"] / np.sqrt(size))
        answer[f"the limit on {name}"] = Figure(summary["upper_limit"], _MONTE_CARLO_SIGMAS * summary["limit_error"])
        answer[f"the effective sample size of {name}"] = Figure(size, _PART_OF_SAMPLE_SIZE * size, may_be_higher=True)
    return answer


def _interval_answer(result: templfit.IntervalResult) -> Answer:
    answer = {}
    for name, (low, high) in result.intervals.items():
        tolerance = _PART_OF_ERROR * (high - low) / 2
        answer[f"the lower end of {name}"] = Figure(low, tolerance)
        answer[f"the upper end of {name}"] = Figure(high, tolerance)
    return answer


def _impacts_answer(result: templfit.ImpactsResult) -> Answer:
    answer = {}
    for impact in result.impacts:
        # Most impacts are a minute part of the POI's error, so a part of that would check nothing.
        tolerance = _PART_OF_ERROR * max(abs(impact.up), abs(impact.down), _PART_OF_ERROR * result.poi_error)
        answer[f"the upward impact of {impact.name}"] = Figure(impact.up, tolerance)
        answer[f"the downward impact of {impact.name}"] = Figure(impact.down, tolerance)
    return answer


def _scan_answer(scan: templfit.ScanResult) -> Answer:
    return {f"the rise at {place}": Figure(rise, _RISE) for place, rise in np.ndenumerate(scan.twice_delta_nll)}


def _limit_answer(limit: templfit.LimitResult) -> Answer:
    answer = {f"expected limit {k + 1}": _relative(value) for k, value in enumerate(limit.expected)}
    return {"the observed limit": _relative(limit.observed), **answer}


def _model_answer(model: templfit.Model) -> Answer:
    return {"-2 ln L at the initial values": Figure(model.twice_nll(), _TWICE_NLL)}


def _workspace_and_path(subject: Subject) -> tuple[templfit.Workspace, Path]:
    return subject.load(), subject.scratch / "model.hs3.json"


def _write_hs3(prepared: tuple[templfit.Workspace, Path]) -> Path:
    workspace, path = prepared
    templfit.convert(workspace, path, to="hs3")
    return path


WORKS = {
    "hypotest": Work(Subject.new_model, templfit.hypotest, lambda test: {"CLs": _relative(test.cls)}),
    "many toys": Work(Subject.new_model, partial(templfit.hypotest, toys=TOYS_FOR_SPEED, workers=1), _toys_answer),
    "20 toys": Work(Subject.new_model, partial(templfit.hypotest, toys=20, workers=1), _toys_answer),
    "fit": Work(Subject.new_model, templfit.fit, _fit_answer),
    "posterior": Work(Subject.new_model, templfit.posterior, _posterior_answer),
    "interval": Work(Subject.new_model, templfit.interval, _interval_answer),
    "impacts": Work(Subject.new_model, partial(templfit.impacts, workers=1), _impacts_answer),
    "scan of 1Lbb": Work(
        Subject.new_model, partial(templfit.scan, parameters=["mu_SIG", "mu_Top"], points=30, workers=1), _scan_answer
    ),
    "upper_limit": Work(Subject.new_model, templfit.upper_limit, _limit_answer),
    "write HS3": Work(_workspace_and_path, _write_hs3, lambda path: _model_answer(templfit.load(path).model())),
    "compile": Work(Subject.load, lambda workspace: workspace.model(), _model_answer),
}
