"""What blinding withholds, and what stands in for it.

Every error of a fit depends on the fitted values, so it is not enough to hide a blinded parameter's own value. The
real data therefore only give the values of the other parameters, and all else comes from Asimov data made with those.
Tests with blinded channels also run on Asimov data, and keep only what is expected.
"""

import copy
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.edit.editing import used_names
from templfit.infer.covariance import Covariance
from templfit.infer.problem import Problem
from templfit.infer.result import EXPECTED_ONLY, Result
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.likelihood.panels import Panel, with_data_only
from templfit.model.pdf_trees import names_in

AnyResult = TypeVar("AnyResult", bound=Result)

_TOLERANCE = 1e-8  # that of any best fit
_NO_EFFECT = 1e-12  # a ratio of curvatures that is only rounding
# The fields in which the results of tests hold what was observed, and what each becomes.
_NOT_OBSERVED: dict[str, Any] = {
    **dict.fromkeys(("observed", "cls", "clsb", "clb", "q", "z", "p0", "poi_hat"), np.nan),
    **dict.fromkeys(("observed_error", "cls_error", "clsb_error", "clb_error"), np.nan),
    "cls_is_bound": False,
    "observed_is_bound": False,
    "excluded": (),
}
_CURVES = ("curves", "curve_errors")  # Their first column is the observed one.


def stand_in(problem: Problem) -> Problem:
    """The problem whose errors, intervals and impacts may be shown: this one, unless a parameter is blinded.

    Its data are the Asimov data of its start, which is the real fit with the blinded parameters at initial values.
    """
    if not problem.blinded.any():
        return problem
    other = copy.copy(problem)
    other.start, other.blinded = public_point(problem)
    other.data = _asimov_data(problem, other.start)
    for real, expected in zip(problem.data.event_sets, other.data.event_sets, strict=True):
        if real.is_weighted and real.weights is not None and len(real):
            expected.is_weighted = True
            expected.typical_weight = float(real.weights @ real.weights / real.weights.sum())
    labels = problem.parameters.labels
    if telling := [labels[k] for k in np.flatnonzero(other.blinded & ~problem.blinded)]:
        problem.note("{} would give a blinded value away, and is blinded too", telling)
    problem.note(
        "errors, intervals and impacts are those expected with the blinded {} at the initial value",
        [labels[k] for k in np.flatnonzero(problem.blinded)],
    )
    return other


def shown_values(problem: Problem, best: Array) -> Array:
    """The fitted values, from the best fit of what ``stand_in`` gave."""
    if not problem.blinded.any():
        return best
    return np.where(problem.blinded, np.nan, problem.start)


def public_point(problem: Problem) -> tuple[Array, Array]:
    """The best fit with all that tells of a blinded value taken out, and which parameters those are."""
    batch = replace(problem.batch(1), tolerance=_TOLERANCE)
    found = problem.minimise(batch)
    problem.review(batch, found)
    held = problem.fixed | problem.at_bound(batch, found)[0]
    degenerate = Covariance(batch, found.x[0], held, found.softness[0]).degenerate
    secret = problem.blinded.copy()
    if degenerate[secret].any():
        secret |= degenerate  # If the data determine only a product, a fit shares it out among the factors.
    secret |= _acting_through(problem, found.x[0])
    x = np.where(secret, problem.start, found.x[0])
    for channel, companions in _companion_yields(problem).items():
        companions &= ~secret
        if companions.any():
            x = _filled_up(problem, x, channel, companions)
            secret |= companions
    return x, secret


def _acting_through(problem: Problem, best: Array) -> Array:
    """The constrained parameters that lose their effect when the blinded ones are 0. Their pulls grow with those."""
    model = problem.model
    without = np.where(problem.blinded, 0.0, best)
    with np.errstate(all="ignore"):
        points = np.stack([best, without])
        total = model.evaluate(points, problem.data).derivatives(False)[1].diagonal
        prior = model.without_data().evaluate(points, problem.data).derivatives(False)[1].diagonal
        with_signal, without_signal = np.abs(total - prior)
    vanishing = (without_signal < _NO_EFFECT * with_signal) & (with_signal > _NO_EFFECT * prior[0])
    acting: Array = vanishing & (model.constraints.widths < np.inf) & ~problem.fixed
    return acting


def _blinded_names(problem: Problem) -> set[str]:
    names = problem.parameters
    return {name for name in names.sizes if problem.blinded[names.positions([name])].any()}


def _companion_yields(problem: Problem) -> dict[int, Array]:
    """By unbinned channel, the free yields beside a blinded one. With it they add up to the known number of events."""
    model = problem.model
    declared = model.workspace.declared
    blinded = _blinded_names(problem)
    free = ~problem.fixed & (model.constraints.widths == np.inf)
    companions = {}
    for channel, spec in enumerate(model.workspace.unbinned):
        amounts = spec["pdf"].get("yields", ())
        by_yield = [set(declared.behind(names_in({"pdf": {}, "events": amount}))[0]) for amount in amounts]
        secret = set[str]().union(*(names for names in by_yield if names & blinded))
        if secret and spec["name"] not in model.mask.events:
            others = problem.parameters.present(sorted(set[str]().union(*by_yield) - secret))
            companions[channel] = free & np.isin(np.arange(len(free)), problem.parameters.positions(others))
    return companions


def _filled_up(problem: Problem, x: Array, channel: int, companions: Array) -> Array:
    """Scales the initial values of these yields, so that the channel expects as many events as it has."""

    def scaled(factor: float) -> Array:
        return np.where(companions, factor * problem.start, x)

    def events(data: Data) -> float:
        given = data.event_sets[channel]
        return len(given) if given.weights is None else float(given.weights.sum())

    once, twice = (events(problem.model.expected(scaled(factor)[None])) for factor in (1, 2))
    factor = 1 + (events(problem.data) - once) / (twice - once) if twice > once else 1.0
    return np.clip(scaled(factor if factor > 0 else 1.0), problem.low, problem.high)


def _asimov_data(problem: Problem, x: Array) -> Data:
    """Data whose best fit is ``x``."""
    data = problem.model.expected(x[None])
    auxiliary = data.auxiliary.copy()
    penalised = problem.model.constraints.penalised
    auxiliary[0, penalised] = x[penalised]
    return replace(data, counts=np.maximum(data.counts, 0), auxiliary=auxiliary)


def fitted_at(problem: Problem, positions: Array, values: Array) -> Array:
    """The fit with these parameters held, from which to make Asimov data.

    A blinded one gets its value only after the fit. Were it held, the others would move to make up for it.
    """
    for position, value in zip(positions, values, strict=True):
        if not problem.blinded[position]:
            problem = problem.holding(position, value)
    x = public_point(problem)[0] if problem.blinded.any() else problem.minimise(problem.batch(1)).x[0]
    x[positions] = values
    return x


def revealing_channels(problem: Problem) -> set[str]:
    """The channels whose data, beside their prediction, would show what a blinded parameter is."""
    if not problem.blinded.any():
        return set()
    model = problem.model
    workspace = model.workspace
    blinded = _blinded_names(problem)
    return {
        spec["name"]
        for spec in workspace.channel_specs
        if blinded.intersection(workspace.declared.behind(used_names([spec], []))[0])
    }


def withheld_bins(problem: Problem, model: Model) -> Array:
    """The bins whose counts may not be shown."""
    withheld: Array = model.blinded.data.bins & (not problem.data.simulated)
    for name in revealing_channels(problem) & model.channels.keys():
        withheld[model.channels[name]] = True
    return withheld


def without_revealing_data(problem: Problem, panels: list[Panel]) -> list[Panel]:
    """The panels of a projection, with NaN for the data that may not be shown."""
    revealing = revealing_channels(problem)
    return [with_data_only(panel, panel["channel"] not in revealing) for panel in panels]


def options_for_test(model: Any, options: Mapping[str, Any], *, with_signal: bool = False) -> Any:
    """The options of a test. If channels are blinded, its data are Asimov data of the background fit to the rest.

    ``with_signal`` adds the signal to those, at the POI's initial value, or at 1 if that is 0.
    """
    if "blind" not in getattr(model, "choices", ()) or not (model.blinded.data.bins.any() or model.blinded.data.events):
        return options
    problem = Problem.from_options(model, options)
    if problem.data.simulated:
        return options
    problem.refuse_if_weighted("an expected result with blinded channels")
    x = fitted_at(problem, np.array([problem.poi]), np.zeros(1))
    if with_signal:
        x[problem.poi] = problem.start[problem.poi] or 1.0
    data = replace(_asimov_data(problem, x), label=EXPECTED_ONLY)
    if options.get("ensemble") == "hybrid":
        data = replace(data, auxiliary=problem.data.auxiliary)  # Its priors are those from before any fit.
    return {**options, "data": data}


def without_observed(result: AnyResult) -> AnyResult:
    """The result of a test that ``options_for_test`` prepared, without what only real data could give."""
    if not result.expected_only:
        return result
    present = {item.name: getattr(result, item.name) for item in fields(result)}
    changes = {name: blank for name, blank in _NOT_OBSERVED.items() if name in present}
    if "z_expected" in present:
        changes["z_expected"] = present["z"]
        changes["p0_expected"] = present["p0"]
    for name in _CURVES:
        if len(present.get(name, ())):
            curves = np.array(present[name], float)
            curves[:, 0] = np.nan
            changes[name] = curves if isinstance(present[name], np.ndarray) else curves.tolist()
    return replace(result, **changes)
