"""A fit as the values of RooFit's objects."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

import templfit
from templfit.cli.cms.methods.fitting import Ends, intervals
from templfit.cli.cms.names import constrained
from templfit.formats.rootoutput import values as root
from templfit.infer.fit import FitResult
from templfit.infer.interval import ONE_SIGMA
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.workspace.workspace import Workspace

_ACCURATE = 3  # MINUIT's quality of a covariance
_APPROXIMATE = 1


def _variable(model: Model, name: str, value: float, error: float = 0.0, ends: Ends | None = None) -> root.Variable:
    item, index = model.workspace.declared.components[name]
    is_free = item.constraint == "none"  # Combine lifts the ranges of the others.
    low, high = (item.low[index], item.high[index]) if is_free else item.limits(index)
    asymmetric = None if ends is None else (ends.low - value, ends.high - value)
    return root.Variable(name, value, error, min(low, value), max(high, value), asymmetric)


def error_of(best: FitResult, name: str, ends: Ends) -> float:
    """At a bound there is no curvature to go by, so it is the longer side of the interval."""
    value = best.values[name]
    error: float = best.errors[name]
    return max(value - ends.low, ends.high - value) if math.isnan(error) else error


def fit_object(model: Model, data: Data, best: FitResult, ends: Mapping[str, Ends], offset: float) -> root.FitResult:
    """``ends`` are the intervals that were asked for, and ``offset`` is taken off -ln L."""
    parameters = model.parameters
    fixed = {*best.fixed, *(parameters.labels[k] for k in parameters.discrete)}
    nuisances = constrained(model.workspace)
    names = [name for name in dict.fromkeys([*nuisances, *sorted(parameters.labels)]) if name not in fixed]
    at_bound = [name for name in best.at_bound if name not in ends]
    errors = {name: best.errors[name] for name in names}
    for name, found in {**intervals(model, data, best, at_bound, ONE_SIGMA, best.fixed), **ends}.items():
        errors[name] = error_of(best, name, found)
    sigmas = np.nan_to_num([errors[name] for name in names], posinf=0.0)
    covariance = np.nan_to_num(best.covariance.of(names))
    np.fill_diagonal(covariance, sigmas**2)

    starts = dict(zip(parameters.labels, parameters.inits.tolist(), strict=True))
    constants = [_variable(model, name, best.values[name])._replace(is_constant=True) for name in sorted(fixed)]
    constants += [
        root.Variable(name, value, is_constant=True) for name, value in measured(model, data, nuisances).items()
    ]
    return root.FitResult(
        final=[
            _variable(model, name, best.values[name], sigma, ends.get(name))
            for name, sigma in zip(names, sigmas.tolist(), strict=True)
        ],
        initial=[_variable(model, name, starts[name]) for name in names],
        constants=constants,
        covariance=covariance,
        min_nll=best.twice_nll / 2 - offset,
        edm=best.distance / 2,
        covariance_quality=_ACCURATE if sigmas.all() else _APPROXIMATE,
    )


def measured(model: Model, data: Data, names: Sequence[str]) -> dict[str, float]:
    """The global observables of these parameters, by Combine's names."""
    positions = {name: model.parameters.position(name) for name in names}
    return {f"{name}_In": float(data.auxiliary[0, k]) for name, k in positions.items() if not model.constraints.flat[k]}


def matrix_histogram(fit: root.FitResult, correlation: bool) -> root.Histogram:
    matrix = fit.correlation if correlation else fit.covariance
    edges = np.arange(len(matrix) + 1.0)
    return root.Histogram(matrix, [edges, edges], labels=[variable.name for variable in fit.final])


def before_fit(model: Model, data: Data, names: Sequence[str]) -> list[root.Variable]:
    """These parameters as their constraints alone measure them. One without a constraint is at its start."""
    parameters = model.parameters
    constraints = model.constraints
    centres = np.where(constraints.widths < np.inf, constraints.centres(data.auxiliary[0]), parameters.inits)
    positions = {name: parameters.position(name) for name in names}
    ends = {
        name: Ends(centres[k] - constraints.sigmas_low[k], centres[k] + constraints.sigmas[k])
        for name, k in positions.items()
        if constraints.gaussian[k]
    }
    if others := [name for name, k in positions.items() if name not in ends and constraints.widths[k] < np.inf]:
        alone = Workspace.of(model.workspace).model(mask="*")
        held = sorted(set(parameters.labels).difference(others))
        ends |= intervals(alone, data, templfit.fit(alone, data=data, fixed=held), others, ONE_SIGMA, held)
    widths = np.where(constraints.widths < np.inf, constraints.widths, 0.0)
    return [
        _variable(model, name, float(centres[k]), float(widths[k]), ends.get(name)) for name, k in positions.items()
    ]
