"""Goodness of fit, and the compatibility of channels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy.special import chdtrc

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.edit.split import split_parameter
from templfit.infer.blinding import public_point, revealing_channels, shown_values, stand_in
from templfit.infer.fit import BestFit, best_fit
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result
from templfit.infer.undetermined import FlatDirections
from templfit.likelihood.compiling import compile_like
from templfit.likelihood.model import Model

_THIN = 3.0  # events


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GoodnessResult(Result):
    """``statistic`` is the saturated one. ``channels`` and ``constraints`` are its parts."""

    kind = "gof"
    statistic: float
    ndof: int
    p_value: float
    pearson: float
    pearson_p_value: float
    channels: Mapping[str, float]
    bins: Mapping[str, int]
    constraints: float

    def tables(self) -> Iterator[Table]:
        rows = [
            ["saturated", self.statistic, self.ndof, self.p_value],
            ["Pearson", self.pearson, self.ndof, self.pearson_p_value],
        ]
        yield Table("Goodness of fit", ["", "statistic", "ndof", "p-value"], rows)
        parts = [[name, part, self.bins[name]] for name, part in self.channels.items()]
        yield Table(
            "Parts of the saturated statistic", ["", "part", "bins"], [*parts, ["constraints", self.constraints, None]]
        )


def _free_directions(problem: Problem, best: BestFit) -> int:
    """How many combinations of unconstrained parameters the data determine."""
    free = ~problem.fixed & ~best.covariance.idle & (problem.model.constraints.widths == np.inf)
    flat = len(FlatDirections(best)) if best.covariance.degenerate.any() else 0
    return int(free.sum()) - flat


def goodness_fields(problem: Problem, model: Model, best: BestFit) -> dict[str, Any]:
    expected, counts = model.expected_counts(best.found.x)[0], problem.data.counts[0]
    used = ~problem.masked & ((expected > 2e-9) | (counts > 0) | model.bins.gaussian)
    with np.errstate(all="ignore"):
        deviances = np.where(problem.masked, 0.0, 2 * model.bins.deviance(expected, counts))
        squares = np.where(model.bins.gaussian, deviances, (counts - expected) ** 2 / expected)
    statistic, ndof = float(2 * best.found.value[0]), int(used.sum()) - _free_directions(problem, best)
    constraints = max(statistic - float(deviances.sum()), 0.0)
    # How the two statistics differ tells the size of the counts, and an empty bin's part is twice its prediction.
    revealing = revealing_channels(problem)
    pearson = np.nan if revealing else float(squares[used].sum()) + constraints
    parts = {name: float(deviances[bins].sum()) for name, bins in model.channels.items() if used[bins].any()}
    p_values = chdtrc(ndof, [statistic, pearson]).tolist() if ndof > 0 else [np.nan] * 2
    if ndof <= 0:
        problem.note("the model has as many free parameters as bins, so the chi-square distribution gives no p-value")
    return {
        "statistic": statistic,
        "ndof": ndof,
        "p_value": p_values[0],
        "pearson": pearson,
        "pearson_p_value": p_values[1],
        "channels": {name: np.nan if name in revealing else part for name, part in parts.items()},
        "bins": {name: int(used[bins].sum()) for name, bins in model.channels.items() if used[bins].any()},
        "constraints": constraints,
    }


def asymptotic_goodness(problem: Problem, model: Model) -> GoodnessResult:
    best = best_fit(problem)
    x = public_point(problem)[0] if problem.blinded.any() else best.x
    expected = model.expected_counts(x[None])[0][~problem.masked & ~model.bins.gaussian]
    if (thin := np.count_nonzero((expected > 2e-9) & (expected < _THIN))) > 0.2 * len(expected):
        problem.note(
            f"{thin} bins expect under {_THIN:g} events, too few to trust the p-value; use toys (toys=N, or --toys N)"
        )
    return GoodnessResult(**goodness_fields(problem, model, best), **problem.record())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CompatibilityResult(Result):
    kind = "compatibility"
    statistic: float
    ndof: int
    p_value: float
    poi: str
    values: Mapping[str, float]  # by channel or group, and "combined"
    errors: Mapping[str, float]

    def tables(self) -> Iterator[Table]:
        title = f"Compatibility: -2 delta ln L = {self.statistic:.4g}, ndof = {self.ndof}, p = {self.p_value:.3g}"
        yield Table(
            title, ["", self.poi, "error"], [[name, value, self.errors[name]] for name, value in self.values.items()]
        )


def _estimates(problem: Problem, best: BestFit) -> Array:
    """The values and the errors that may be shown."""
    shown = stand_in(problem)
    if shown is not problem:
        best = best_fit(shown)
    return np.array([shown_values(shown, best.x), best.errors])


@one_thread
def compatibility(
    model: Model, groups: Mapping[str, Sequence[str]] | None = None, **options: Unpack[Options]
) -> CompatibilityResult:
    """One POI against one for each channel with signal, or for each group of channels. Their bounds are lifted.

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.compatibility(model).p_value
    """
    problem = Problem(model, **options)
    name = problem.parameters.labels[problem.poi]
    hidden = [channel for channel, bins in model.channels.items() if problem.masked[bins].all()]
    hidden += model.for_data(problem.data).mask.events
    problem.refuse_if_weighted("this test")
    workspace, copies = split_parameter(model.workspace, name, groups, hidden)
    if "combined" in copies:
        raise InputError("'combined' is the name of the joint fit; put that channel in a group of another name")
    if len(copies) < 2:
        raise InputError(f"{model.source}: {name!r} acts in fewer than two channels or groups")
    problem.release(problem.poi)
    joint = best_fit(problem)
    other = compile_like(model, workspace)
    # The new model has the same parameters but for the copies, which start where the joint fit has the POI.
    values = dict(zip(problem.parameters.labels, joint.x, strict=True))
    start = np.array([values.get(label, values[name]) for label in other.parameters.labels])
    fixed = {problem.parameters.labels[k]: joint.x[k] for k in np.flatnonzero(problem.fixed)}
    labels = problem.parameters.labels
    bounded = set(problem.parameters.positions(options.get("bounds") or ()).tolist()) - {problem.poi}
    bounds = {labels[k]: (problem.parameters.low[k], problem.parameters.high[k]) for k in bounded}
    changes: Options = {"data": problem.data, "fixed": fixed, "poi": None, "start": None, "bounds": bounds}
    split = Problem(other, **(options | changes))
    split.notes = problem.notes
    places = other.parameters.positions(list(copies.values()))
    blinded = dict(zip(problem.parameters.labels, problem.blinded, strict=True))
    for position, label in enumerate(other.parameters.labels):
        if blinded.get(label, blinded[name]):
            split.blind(position)
    separate = best_fit(split, start)
    statistic = max(float(2 * (joint.found.value - separate.found.value)[0]), 0.0)
    estimates = np.hstack([_estimates(split, separate)[:, places], _estimates(problem, joint)[:, [problem.poi]]])
    labels = [*copies, "combined"]
    return CompatibilityResult(
        statistic=statistic,
        ndof=len(copies) - 1,
        p_value=float(chdtrc(len(copies) - 1, statistic)),
        poi=name,
        values=dict(zip(labels, estimates[0].tolist(), strict=True)),
        errors=dict(zip(labels, estimates[1].tolist(), strict=True)),
        **problem.record(groups=groups),
    )
