"""The parameters of formulas in which the yields can turn back, and so give the likelihood another minimum."""

from collections.abc import Callable
from functools import partial

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.sweeps import relative_changes, resolving_values

_SIGMAS = 5.0  # how far a constrained parameter is swept
_OFF_ZERO = 0.37  # a value that hides nothing, unlike a coefficient of 0
_NOISE = 1e-6  # of a bin's range


def plan_sweeps(
    candidates: Array, parameters: Parameters, constraints: Constraints, yields: Callable[[Array], Array]
) -> dict[int, Array]:
    """The values to sweep for each candidate that needs it. ``yields`` maps points to their bins."""
    constrained = constraints.widths < np.inf
    point = np.where((parameters.inits == 0) & ~constrained & ~parameters.fixed, _OFF_ZERO, parameters.inits)
    point = np.where(parameters.fixed, point, np.clip(point, parameters.low, parameters.high))
    lows = np.maximum(parameters.low, parameters.inits - _SIGMAS * constraints.widths)
    highs = np.minimum(parameters.high, parameters.inits + _SIGMAS * constraints.widths)
    sweeps = {}
    for position in candidates[~parameters.fixed[candidates] & (lows < highs)[candidates]].tolist():
        along = partial(_yields_along, yields, point, position)
        values = resolving_values(along, lows[position], highs[position], parameters.inits[position])
        changes = relative_changes(along(values))
        if constrained[position]:
            needed = _turns_back(changes)
        else:
            # Two factors that may be negative can change their signs together.
            needed = lows[position] < 0 or not _is_linear(changes, values)
        if needed:
            sweeps[position] = values
    return sweeps


def _yields_along(yields: Callable[[Array], Array], point: Array, position: int, values: Array) -> Array:
    points = np.tile(point, (len(values), 1))
    points[:, position] = values
    return yields(points)


def _turns_back(changes: Array) -> bool:
    return bool(((changes > _NOISE).any(axis=0) & (changes < -_NOISE).any(axis=0)).any())


def _is_linear(changes: Array, values: Array) -> bool:
    slopes = changes * (np.ptp(values) / np.diff(values))[:, None]
    return bool(np.ptp(slopes, axis=0).max() < _NOISE)
