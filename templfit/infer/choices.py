"""The start and the bounds that a caller chooses for one calculation."""

import copy

import numpy as np

from templfit.base.errors import InputError
from templfit.infer.options import Start
from templfit.infer.result import Result
from templfit.infer.settings import Bounds, Values
from templfit.likelihood.parameters import Parameters


def start_by_name(start: Start) -> Values:
    return start.as_start() if isinstance(start, Result) else dict(start or {})


def with_choices(parameters: Parameters, start: Start, bounds: Bounds | None) -> Parameters:
    """The parameters with other initial values and bounds. These bounds count as stated."""
    chosen = copy.copy(parameters)
    if bounds:
        _state_bounds(chosen, bounds)
    values = start_by_name(start)
    if isinstance(start, Result):  # It may be a fit of another model, or within other bounds.
        shared = {label: values[label] for label in parameters.present(values)}
        if not shared:
            raise InputError("the fit given as start has no parameter of this model")
        chosen.inits = parameters.vector(shared)
    else:
        chosen.inits = parameters.vector(values)
        _check_inside(chosen, values)
    chosen.start_at(np.where(chosen.fixed, chosen.inits, np.clip(chosen.inits, chosen.low, chosen.high)))
    return chosen


def _state_bounds(parameters: Parameters, bounds: Bounds) -> None:
    parameters.low = parameters.low.copy()
    parameters.high = parameters.high.copy()
    parameters.default_low = parameters.default_low.copy()
    parameters.default_high = parameters.default_high.copy()
    for name, ends in bounds.items():
        positions = parameters.positions(name)
        if len(ends) != 2:
            raise InputError(f"the bounds of {name!r} need two ends; None leaves one open")
        low = -np.inf if ends[0] is None else ends[0]
        high = np.inf if ends[1] is None else ends[1]
        if not low < high:
            raise InputError(f"the bounds [{low:g}, {high:g}] of {name!r} must rise; to hold it, use fixed")
        if parameters.discrete.keys() & set(positions.tolist()):
            raise InputError(f"{name!r} chooses between pdfs, and takes no bounds; fix it instead")
        parameters.low[positions] = low
        parameters.high[positions] = high
        parameters.default_low[positions] = -np.inf
        parameters.default_high[positions] = np.inf


def _check_inside(parameters: Parameters, names: Values) -> None:
    for k in parameters.positions(names):
        start = parameters.inits[k]
        if not parameters.fixed[k] and not parameters.low[k] <= start <= parameters.high[k]:
            ends = f"[{parameters.low[k]:g}, {parameters.high[k]:g}]"
            raise InputError(f"the start {start:g} of {parameters.labels[k]!r} is outside its bounds {ends}")
