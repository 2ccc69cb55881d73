"""The parameters of formulas in which the yields can turn back, and so give the likelihood another minimum."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.kernel import Kernel
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.sweeps import NOISE, along, relative_changes, resolved_lines, turns_back
from templfit.model.parameters import FREE

if TYPE_CHECKING:
    from templfit.likelihood.envelopes import Choice, Envelopes


def may_turn(
    kernel: Kernel,
    arguments: Array,
    parameters: Parameters,
    constraints: Constraints,
    pois: Array,
    hunted: Sequence[int],
) -> Array:
    """The parameters in a formula that can turn back, or whose several effects can cancel.

    ``arguments`` are those of the formulas in the yields.
    """
    curved = kernel.tables.grid.curved
    unconstrained: Array = curved[constraints.widths[curved] == np.inf]
    if not arguments.size:
        return unconstrained
    modifiers = [name for name, item in parameters.sets.items() if item.types != (FREE,)]
    also_direct = np.intersect1d(arguments, [*pois, *parameters.positions(modifiers)])
    also_direct = np.setdiff1d(also_direct, hunted)
    return np.unique(np.concatenate([kernel.formulas.folding, also_direct, unconstrained])).astype(int)


def plan_sweeps(
    candidates: Array,
    kernel: Kernel,
    parameters: Parameters,
    constraints: Constraints,
    pois: Array,
    envelopes: "Envelopes | None",
) -> dict[int, Array]:
    """The values to sweep for each candidate that needs it."""
    sweeps = {}
    for position, values, numbers in _lines(candidates, kernel, parameters, constraints, envelopes):
        changes = relative_changes(numbers)
        if position in kernel.formulas.stepping:  # No slope leads over a step, even if the yields only rise.
            needed = True
        elif constraints.widths[position] < np.inf:
            needed = turns_back(changes)
        else:
            # Two factors that may be negative can change their signs together.
            needed = values[0] < 0 or not _is_linear(changes, values)
            if needed and position not in pois and _has_one_course(changes):
                needed = not _scales_positively(kernel, along(parameters.inits, position, values))
        if needed:
            sweeps[position] = values
    return sweeps


def _lines(
    candidates: Array, kernel: Kernel, parameters: Parameters, constraints: Constraints, envelopes: "Envelopes | None"
) -> Iterator[tuple[int, Array, Array]]:
    """A parameter of a function in an envelope is followed with that function chosen."""

    def counts(choice: "Choice | None", points: Array) -> Array:
        if choice:
            points[:, choice[0]] = choice[1]
        return kernel.counts(points)

    by_choice = defaultdict(list)
    for position in candidates.tolist():
        by_choice[envelopes.choice_using(position) if envelopes else None].append(position)
    for choice, positions in by_choice.items():
        yield from resolved_lines(np.array(positions), parameters, constraints, partial(counts, choice))


def _has_one_course(changes: Array) -> bool:
    """Whether all yields are linear in one rising function of the parameter."""
    sizes = np.abs(changes[:, changes.any(axis=0)])
    return bool(sizes.size) and not turns_back(changes) and bool(np.ptp(sizes, axis=1).max() < NOISE)


def _scales_positively(kernel: Kernel, line: Array) -> bool:
    """Whether the formulas that change along a line are positive and in proportion, as a positive factor makes them."""
    values = kernel.formulas.values(line)
    changing = values[:, np.ptp(values, axis=0) != 0]
    if not changing.size or not (changing > 0).all():
        return False
    return bool(np.ptp(np.log(changing / changing[:1]), axis=1).max() < NOISE)


def _is_linear(changes: Array, values: Array) -> bool:
    slopes = changes * (np.ptp(values) / np.diff(values))[:, None]
    return bool(np.ptp(slopes, axis=0).max() < NOISE)
