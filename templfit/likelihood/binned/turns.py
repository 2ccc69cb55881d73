"""The parameters of formulas in which the yields can turn back, and so give the likelihood another minimum."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.sweeps import NOISE, relative_changes, resolved_lines, turns_back


def plan_sweeps(
    candidates: Array,
    stepping: Array,
    parameters: Parameters,
    constraints: Constraints,
    yields: Callable[[Array], Array],
) -> dict[int, Array]:
    """The values to sweep for each candidate that needs it. ``yields`` maps points to their bins."""
    sweeps = {}
    for position, values, numbers in resolved_lines(candidates, parameters, constraints, yields):
        changes = relative_changes(numbers)
        if position in stepping:  # No slope leads over a step, even if the yields only rise.
            needed = True
        elif constraints.widths[position] < np.inf:
            needed = turns_back(changes)
        else:
            # Two factors that may be negative can change their signs together.
            needed = values[0] < 0 or not _is_linear(changes, values)
        if needed:
            sweeps[position] = values
    return sweeps


def _is_linear(changes: Array, values: Array) -> bool:
    slopes = changes * (np.ptp(values) / np.diff(values))[:, None]
    return bool(np.ptp(slopes, axis=0).max() < NOISE)
