"""One Newton step inside the bounds."""

from math import cos, nan, sqrt
from typing import final

from templfit.engine.loops.objective import Objective
from templfit.engine.loops.vectors import Owner, add_scaled, clip, copy, copy_scaled, dot, fill
from templfit.engine.native import Vector, native

PIN = 1e100  # Added to the diagonal, this holds a parameter without changing the shape of the matrix.
FLAT_DAMPING = 1e-7  # keeps rounding from steering along flat directions

_RIDGE = 1e-13  # of the diagonal: a few roundings, so that a singular matrix can be factorised
_LEAST_RIDGE = 1e-30  # for a parameter that has no effect at all
_DATA_SHARE = 1e-3  # of a parameter's curvature counts for its metric, so that damping holds back constraints first
_LEAST_METRIC = 1e-12
# Tried in turn on a matrix that is not positive. The first is for rounding; constraints give the scale of the next.
_DAMPINGS = (1e-4, 0.3, 1.5, 8.0, 50.0, 400.0, 3e3, 1e5, 1e7, 1e10, 1e14)
_PAST_BOUND = 1.000000000001  # so that rounding cannot leave a step just short of a bound
_ROUNDED_GAP = 1e-12  # both in a parameter's units and in its sigmas
_INVERSE_ITERATIONS = 30  # Any direction that leads down will do, so the lowest need not be found exactly.


@final
class Step(Owner):
    objective: Objective
    size: int
    low: Vector
    high: Vector

    move: Vector
    distance: float  # the predicted fall in value; NaN if no step could be made
    is_damped: bool  # whether the matrix was not positive

    _downhill: Vector
    _shift: Vector
    _metric: Vector  # a natural 1 / sigma^2 of each parameter
    _other_shift: Vector
    _response: Vector
    _dampings: Vector
    _damping_count: int

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        self.size = objective.size
        self.move = self.zeros(self.size)
        self._downhill = self.zeros(self.size)
        self._shift = self.zeros(self.size)
        self._metric = self.zeros(self.size)
        self._other_shift = self.zeros(self.size)
        self._response = self.zeros(self.size)
        self._dampings = self.keep(_DAMPINGS)
        self._damping_count = len(_DAMPINGS)

    @native
    def confine(self, low: Vector, high: Vector) -> None:
        """Equal bounds hold a parameter."""
        self.low = low
        self.high = high

    @native
    def advance(self, target: Vector, x: Vector, length: float, move: Vector) -> None:
        for k in range(self.size):
            target[k] = clip(x[k] + length * move[k], self.low[k], self.high[k])

    @native
    def find(self, x: Vector, caution: float) -> None:
        """From the objective's derivatives at ``x``. ``caution`` damps the step, as Levenberg and Marquardt do."""
        gradient = self.objective.gradient
        for k in range(self.size):
            curvature = abs(self.objective.diagonal[k])
            self._metric[k] = self.objective.stiffness[k] + _DATA_SHARE * curvature + _LEAST_METRIC
            self._shift[k] = _RIDGE * curvature + _LEAST_RIDGE + caution * self._metric[k]
            self._downhill[k] = -gradient[k]
            if (x[k] <= self.low[k] and gradient[k] >= 0) or (x[k] >= self.high[k] and gradient[k] <= 0):
                self._shift[k] = PIN
                self._downhill[k] = 0.0
        if not self._factorise_with_damping():
            fill(self.move, 0.0, self.size)
            self.distance = nan
            return
        copy(self.move, self._downhill, self.size)
        self.objective.solve(self.move)
        self.distance = dot(self._downhill, self.move, self.size) / 2
        crosses = False
        for k in range(self.size):
            if self._shift[k] >= PIN:
                self.move[k] = 0.0
            elif self._crosses(x, k):
                crosses = True
        if crosses:
            self._stop_at_bounds(x)

    @native
    def _factorise_with_damping(self) -> bool:
        self.is_damped = not self.objective.factorise(self._shift)
        if not self.is_damped:
            return True
        for attempt in range(self._damping_count):
            add_scaled(self._shift, self._dampings[attempt], self._metric, self.size)
            if self.objective.factorise(self._shift):
                return True
        return False

    @native
    def _crosses(self, x: Vector, k: int) -> bool:
        return x[k] + self.move[k] < self.low[k] or x[k] + self.move[k] > self.high[k]

    @native
    def _to_bound(self, x: Vector, k: int) -> float:
        return clip(x[k] + self.move[k], self.low[k], self.high[k]) - x[k]

    @native
    def _stop_at_bounds(self, x: Vector) -> None:
        """Pins what crosses a bound to that bound, and lets the others respond."""
        for k in range(self.size):
            crosses = self._crosses(x, k)
            self._other_shift[k] = PIN if crosses else self._shift[k]
            self._response[k] = PIN * self._to_bound(x, k) if crosses else self._downhill[k]
        if not self.objective.factorise(self._other_shift):
            return
        self.objective.solve(self._response)
        for k in range(self.size):
            if self._other_shift[k] >= PIN:
                self._response[k] = _PAST_BOUND * self._to_bound(x, k)
        if dot(self._downhill, self._response, self.size) > 0:
            copy(self.move, self._response, self.size)

    @native
    def close_gaps(self, x: Vector) -> None:
        """A minimum that lies on a bound and has no slope there is missed by a rounding. This step then reaches it."""
        for k in range(self.size):
            end = x[k] + self.move[k]
            bound = self.low[k] if end - self.low[k] < self.high[k] - end else self.high[k]
            gap = abs(end - bound)
            if gap < _ROUNDED_GAP and gap * sqrt(abs(self.objective.diagonal[k])) < _ROUNDED_GAP:
                self.move[k] = _PAST_BOUND * (bound - x[k])

    @native
    def find_lowest_direction(self, direction: Vector) -> None:
        """Downhill along the lowest curvature, about one sigma long, by inverse iteration."""
        self.objective.factorise(self._shift)
        weighted = self._response
        for k in range(self.size):
            direction[k] = cos(k * sqrt(k) + 0.5) / sqrt(self._metric[k])  # irregular, so that it has some of each
        for _ in range(_INVERSE_ITERATIONS):
            for k in range(self.size):
                direction[k] *= self._metric[k]
            self.objective.solve(direction)
            for k in range(self.size):
                weighted[k] = self._metric[k] * direction[k]
            copy_scaled(direction, 1 / sqrt(dot(weighted, direction, self.size)), direction, self.size)
        if dot(direction, self.objective.gradient, self.size) > 0:
            copy_scaled(direction, -1.0, direction, self.size)
