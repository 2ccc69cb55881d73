"""Values of a parameter that lie close enough together to see every turn of the prediction."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.data import Data
from templfit.likelihood.parameters import Parameters

_FIRST_CELLS = 16
_MOST_HALVINGS = 7  # so at most 2,049 values, which resolve 150 periods
_LARGEST_CHANGE = 0.3  # of a number's whole range, from one value to the next: a dozen values for each period
_LARGEST_GROWTH = 3.5  # from one cell to the next; the first cells differ by up to 3
_ROUNDING = 1e-9  # a relative change below this is no change
OPEN_REACH = 10.0  # an open side is covered to this many times the size of the centre
_SIGMAS = 5.0  # how far a constrained parameter is swept
OFF_ZERO = 0.37  # a value that hides nothing, unlike a coefficient of 0
NOISE = 1e-6  # of a number's range


class Sweeps(Mapping[int, Array]):
    """By the position of each parameter that needs them: rising values, close enough to see every turn."""

    def __init__(self, by_position: Mapping[int, Array]) -> None:
        self._by_position = by_position

    def __getitem__(self, position: int) -> Array:
        return self._by_position[position]

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_position)

    def __len__(self) -> int:
        return len(self._by_position)

    def without(self, flags: Array) -> Self:
        """Without the flagged parameters."""
        other = copy.copy(self)
        other._by_position = {position: values for position, values in self.items() if not flags[position]}
        return other

    def data_for(self, x: Array, data: Data, position: int, reach: float) -> Data | None:
        """The data, or cheaper ones, to sweep a parameter on. None if only the minima ``x`` are within reach."""
        return data


def resolved_lines(
    candidates: Array, parameters: Parameters, constraints: Constraints, function: Callable[[Array], Array]
) -> Iterator[tuple[int, Array, Array]]:
    """Each candidate that can vary, values that resolve ``function(points)`` along it, and the numbers there."""
    held = parameters.fixed.copy()
    held[list(parameters.discrete)] = True
    hiding = (parameters.inits == 0) & (constraints.widths == np.inf) & ~held
    point = np.where(hiding, np.clip(OFF_ZERO, parameters.low, parameters.high), parameters.inits)
    lows = np.maximum(parameters.low, parameters.inits - _SIGMAS * constraints.widths)
    highs = np.minimum(parameters.high, parameters.inits + _SIGMAS * constraints.widths)
    for position in candidates[~held[candidates] & (lows < highs)[candidates]].tolist():
        line = partial(_on_line, function, point, position)
        values, numbers = _resolved(line, lows[position], highs[position], parameters.inits[position])
        yield position, values, numbers


def along(point: Array, position: int, values: Array) -> Array:
    """Copies of a point, with each of the values at one position."""
    points = np.tile(point, (len(values), 1))
    points[:, position] = values
    return points


def _on_line(function: Callable[[Array], Array], point: Array, position: int, values: Array) -> Array:
    return function(along(point, position, values))


def turns_back(changes: Array) -> bool:
    """Whether any column of relative changes both rises and falls."""
    return bool(((changes > NOISE).any(axis=0) & (changes < -NOISE).any(axis=0)).any())


def _resolved(function: Callable[[Array], Array], low: float, high: float, centre: float) -> tuple[Array, Array]:
    """Rising values from ``low`` to ``high`` between which ``function`` changes little, and its numbers [values, n]."""
    reach = OPEN_REACH * max(abs(centre), 1.0)
    low = low if low > -np.inf else centre - reach
    high = high if high < np.inf else centre + reach
    fractions = np.linspace(0, 1, _FIRST_CELLS + 1)
    # Even steps could be in step with a period, and see none of it.
    fractions[1:-1] += 0.25 / _FIRST_CELLS * np.sin(np.arange(1, _FIRST_CELLS) ** 2)
    values = low + (high - low) * fractions
    with np.errstate(all="ignore"):
        numbers = function(values)
        for _ in range(_MOST_HALVINGS):
            coarse = (np.abs(relative_changes(numbers)) > _LARGEST_CHANGE).any(axis=1)
            # Next to a coarse cell, one that looks fine may span a whole period.
            suspect = np.convolve(coarse, np.ones(3), "same") > 0
            # So may one that is much wider than its neighbour had to be.
            widths = np.concatenate([[np.inf], np.diff(values), [np.inf]])
            suspect |= widths[1:-1] > _LARGEST_GROWTH * np.minimum(widths[:-2], widths[2:])
            cells = np.flatnonzero(suspect)
            if not cells.size:
                break
            middles = (values[cells] + values[cells + 1]) / 2
            values = np.insert(values, cells + 1, middles)
            numbers = np.insert(numbers, cells + 1, function(middles), axis=0)
    return values, numbers


def relative_changes(numbers: Array) -> Array:
    """The steps down each column, as parts of its range. They are 0 for a constant column, and next to NaN."""
    finite = np.where(np.isfinite(numbers), numbers, np.nan)
    lowest = np.fmin.reduce(finite)
    highest = np.fmax.reduce(finite)
    varies = highest - lowest > _ROUNDING * np.abs(highest)
    changes: Array = np.diff(finite, axis=0) / np.where(varies, highest - lowest, np.inf)
    changes[np.isnan(changes)] = 0.0
    return changes
