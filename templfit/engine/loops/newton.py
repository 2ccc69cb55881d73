"""Newton's method for one fit.

Cheap steps come first, unless the start is warm; exact ones take over when those have arrived or slow down. A fit has
converged when the exact Hessian predicts almost no further fall, the last step bears that out, and the Hessian is
positive or its lowest direction does not lead down. Values are in -ln L.
"""

from math import inf, isnan
from typing import final

from templfit.engine.loops.improvements import Acceleration, Valley
from templfit.engine.loops.line import Line
from templfit.engine.loops.objective import HESSIAN, STEERING, Objective
from templfit.engine.loops.step import FLAT_DAMPING, Step
from templfit.engine.loops.vectors import Owner, clip, copy, dot, fill
from templfit.engine.native import Vector, native

_MOST_ITERATIONS = 150  # Sound fits take under 20; a softened one along a bent valley may take 100.
_SOFT_TOLERANCE = 0.01  # of the softness, since the next stage starts from the change between two such minima

# The rounding of a value is this much, and this part of it.
_NOISE = 1e-12
_RELATIVE_NOISE = 1e-14
_UNRESOLVED = 100.0  # noises: no step can be seen to achieve a smaller fall
# The last step bears its prediction out if it falls by at most this times as much, and so many noises.
_AS_PREDICTED = 1.2
_NOISES_ALLOWED = 10.0

# When exact steps take over.
_MOST_STEERED = 12  # iterations; by then they have cost as much as exact ones would
_FIRST_RATE = 0.01  # a guess at the ratio of one predicted fall to the last, before there are two
_STALLED_RATE = 0.5  # Steering this slow is no gain,
_STALLED_WITHIN = 0.1  # once the minimum is this near.
_WITHIN_REACH = 0.5  # After a step that gains less, exact ones finish in two or three.

# A refit that only has to beat another minimum needs no exact step once cheap ones settle this far above that,
_CLEARLY_HIGHER = 0.005
_SETTLED = 0.2  # and the latest gained less than this part of the difference,
_MOST_SETTLED = 0.01  # and less than this: after a long step, more of them can follow.

_SLOW_RATE = 0.08  # Above this, extrapolating cheap steps pays.
_CRAWLING = 15  # A fit that takes longer is in a valley that bends. Others need not pay for following one.

_TRIES = 30  # of a line search: down to a billionth of the step, or less
_SADDLE_TRIES = 8
_SADDLE_FALL = 1e-9  # A direction that leads down by less is level.

# Caution grows tenfold after a step that had to be shortened this much, and else shrinks tenfold.
_CAUTIOUS_LENGTH = 0.25
_CAUTION_FACTOR = 10.0
_FIRST_CAUTION = 0.1
_LEAST_CAUTION = 2e-4  # Less makes no difference, and would delay the test of convergence.

# Very short steps, and steps that leave the allowed region, are setbacks. They suggest a kink or a wall.
_SETBACK_LENGTH = 0.05
_NEAR_WALL = 2.0  # A step that is blocked although it predicts less is a sure sign, and counts for more.
_NEAR_WALL_SETBACKS = 1.5
_PATIENCE = 4.0  # So many end a fit, which then goes on with softness.
_SOFTENED_PATIENCE = 60.0  # Nothing comes after that.


@final
class Newton(Owner):
    x: Vector
    value: float
    gradient: Vector  # before the last step
    distance: float  # the fall that was predicted for the last step
    iterations: int
    to_beat: float

    _objective: Objective
    _step: Step
    _line: Line
    _acceleration: Acceleration
    _valley: Valley
    _direction: Vector
    _softness: float
    _tolerance: float
    _is_exact: bool
    _caution: float
    _setbacks: float

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.to_beat = inf
        self._objective = objective
        self._step = Step(objective)
        self._line = Line(self._step)
        self._acceleration = Acceleration(self._step)
        self._valley = Valley(self._step)
        self.x = self.zeros(objective.size)
        self.gradient = self.zeros(objective.size)
        self._direction = self.zeros(objective.size)

    @native
    def descend(
        self, start: Vector, low: Vector, high: Vector, tolerance: float, softness: float, is_warm: bool
    ) -> bool:
        """To the nearest local minimum. Returns whether it converged."""
        self._begin(start, low, high, softness)
        self._tolerance = min(tolerance, _SOFT_TOLERANCE * softness) if softness else tolerance
        self._is_exact = is_warm or abs(self.value) < self._tolerance
        if self.value == inf:
            return False
        while self.iterations < _MOST_ITERATIONS:
            self.iterations += 1
            previous = self.distance
            self._find_step(previous)
            if isnan(self.distance):
                return False
            is_small = self.distance < self._tolerance + _UNRESOLVED * self._noise()
            if is_small and self._is_exact and self._caution == 0:
                if self._finish():
                    return True
            elif not self._take_step(is_small):
                return False
            if self._is_exact:
                continue
            if self._has_settled_higher(previous):
                return True
            self._is_exact = is_small or self._has_steered_enough(previous)
        return False

    @native
    def _begin(self, start: Vector, low: Vector, high: Vector, softness: float) -> None:
        self._step.confine(low, high)
        for k in range(self._step.size):
            self.x[k] = clip(start[k], low[k], high[k])
        fill(self.gradient, 0.0, self._step.size)
        self._softness = softness
        self.value = self._objective.evaluate(self.x, softness)
        self.distance = inf
        self.iterations = 0
        self._caution = 0.0
        self._setbacks = 0.0

    @native
    def _noise(self) -> float:
        return _NOISE + _RELATIVE_NOISE * abs(self.value)

    @native
    def _find_step(self, previous: float) -> None:
        self._objective.differentiate(HESSIAN if self._is_exact else STEERING)
        copy(self.gradient, self._objective.gradient, self._step.size)
        self._step.find(self.x, self._caution if self._is_exact else self._caution + FLAT_DAMPING)
        if not self._is_exact:
            is_slow = self._step.distance > _SLOW_RATE * previous
            self._acceleration.improve(self.x, self.gradient, is_slow)
        if self.iterations > _CRAWLING and self._step.distance > self._tolerance:
            self._valley.follow(self.x, self.value, self._caution, self._is_exact, self._softness)
        self.distance = self._step.distance

    @native
    def _is_clearly_higher(self) -> bool:
        return self.value > self.to_beat + _CLEARLY_HIGHER and self._caution == 0

    @native
    def _has_settled_higher(self, previous: float) -> bool:
        is_converging = self.iterations > 1 and self.distance < _STALLED_RATE * previous
        return (
            self._is_clearly_higher()
            and is_converging
            and self.distance < min(_SETTLED * (self.value - self.to_beat), _MOST_SETTLED)
        )

    @native
    def _has_steered_enough(self, previous: float) -> bool:
        rate = self.distance / previous if self.iterations > 1 else _FIRST_RATE
        will_arrive = self.distance * rate < self._tolerance and not self._is_clearly_higher()
        has_stalled = rate > _STALLED_RATE and self.distance < _STALLED_WITHIN
        is_within_reach = self.distance < _WITHIN_REACH and not self._objective.has_cheap_steering
        return will_arrive or has_stalled or is_within_reach or self.iterations >= _MOST_STEERED

    @native
    def _move_along(self, move: Vector, slope: float, least: float, tries: int) -> float:
        """Returns the length of the move that was made."""
        length = self._line.search(self.x, self.value, move, slope, least, tries, self._softness)
        if length > 0:
            copy(self.x, self._line.trial, self._step.size)
            self.value = self._line.value
        return length

    @native
    def _move_downhill(self, tries: int) -> float:
        slope = dot(self.gradient, self._step.move, self._step.size)
        return self._move_along(self._step.move, 0.0 if slope > 0 else slope, -self._noise(), tries)

    @native
    def _take_step(self, is_small: bool) -> bool:
        """Returns whether it is worth going on."""
        length = self._move_downhill(1 if is_small else _TRIES)
        if is_small:
            self._caution = 0.0
            if length == 0:
                self._objective.evaluate(self.x, self._softness)
            return True
        if length < _SETBACK_LENGTH:
            self._setbacks += 1
        if self._line.was_blocked:
            self._setbacks += _NEAR_WALL_SETBACKS if self.distance < _NEAR_WALL else 1.0
        if length < _CAUTIOUS_LENGTH:
            self._caution = max(_CAUTION_FACTOR * self._caution, _FIRST_CAUTION)
        else:
            self._caution = self._caution / _CAUTION_FACTOR if self._caution > _LEAST_CAUTION else 0.0
        return length > 0 and self._setbacks < (_SOFTENED_PATIENCE if self._softness else _PATIENCE)

    @native
    def _finish(self) -> bool:
        """Takes what should be the last step. Returns whether it was."""
        before = self.value
        noise = self._noise()
        if not self._step.is_damped:
            self._step.close_gaps(self.x)
            self._move_downhill(1)
            return before - self.value <= _AS_PREDICTED * self.distance + _NOISES_ALLOWED * noise
        self._step.find_lowest_direction(self._direction)
        if self._move_along(self._direction, 0.0, _SADDLE_FALL + _UNRESOLVED * noise, _SADDLE_TRIES) > 0:
            return False
        # The lowest direction is a level valley, so the last step goes to its floor after all.
        self._move_along(self._step.move, 0.0, 0.0, 1)
        return True
