"""Shortening a step until the value falls enough."""

from math import exp, inf, isfinite, sqrt
from typing import final

from templfit.engine.loops.step import Step
from templfit.engine.loops.vectors import Owner, clip
from templfit.engine.native import Vector, native

_ENOUGH = 1e-4  # of the fall that the slope promises: Armijo's usual condition
# A try is this part of the one before, so that a poor parabola neither stalls the search nor ends it.
_SHORTEST_PART = 0.1
_LONGEST_PART = 0.5
_BLIND_PART = 0.4  # without a parabola; it shrinks with each try, since a wall can be very near
_LARGEST_RATE = 3.0  # A factor that changes by more than this times itself is not scaled but moved.
_NOTABLE_RATE = 0.1  # Below this, scaling a factor and moving it are the same.


@final
class Line(Owner):
    trial: Vector
    value: float  # there
    was_blocked: bool  # whether the full step was not allowed
    _step: Step
    _rates: Vector

    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step
        self.trial = self.zeros(step.size)
        self._rates = self.zeros(step.size)

    @native
    def search(
        self, x: Vector, value: float, move: Vector, slope: float, least: float, tries: int, softness: float
    ) -> float:
        """The length at which the value falls by ``least`` and a part of the ``slope``; or 0 if none will do."""
        self._step.advance(self.trial, x, 1.0, move)
        self.value = self._step.objective.evaluate(self.trial, softness)
        self.was_blocked = self.value == inf
        if self.value <= value + _ENOUGH * slope - least:
            return 1.0
        if not isfinite(slope):
            return 0.0
        # One factor that is scaled stays positive. Two follow the valley in which their product is constant.
        is_curved = self._find_rates(x, move) >= (1 if self.was_blocked else 2)
        length = 1.0
        for attempt in range(1, tries):
            if attempt > 1 or not is_curved:
                length *= self._next_part(-slope * length, self.value - value, attempt)
            self._try(x, move, length, softness)
            if self.value <= value + _ENOUGH * slope * length - least:
                return length
        return 0.0

    @native
    def _find_rates(self, x: Vector, move: Vector) -> int:
        """The relative changes of the positive factors. Returns how many are notable."""
        notable = 0
        for k in range(self._step.size):
            is_factor = self._step.low[k] >= 0 and x[k] > 0 and abs(move[k]) < _LARGEST_RATE * x[k]
            self._rates[k] = move[k] / x[k] if is_factor else 0.0
            if abs(self._rates[k]) > _NOTABLE_RATE:
                notable += 1
        return notable

    @native
    def _next_part(self, expected_fall: float, rise: float, attempt: int) -> float:
        """At the lowest point of the parabola through what is known."""
        if expected_fall > 0 and rise < inf:
            return clip(expected_fall / (2 * (rise + expected_fall)), _SHORTEST_PART, _LONGEST_PART)
        return _BLIND_PART / sqrt(attempt)

    @native
    def _try(self, x: Vector, move: Vector, length: float, softness: float) -> None:
        for k in range(self._step.size):
            moved = x[k] + length * move[k] if self._rates[k] == 0 else x[k] * exp(length * self._rates[k])
            self.trial[k] = clip(moved, self._step.low[k], self._step.high[k])
        self.value = self._step.objective.evaluate(self.trial, softness)
