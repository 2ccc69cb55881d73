"""Better steps than the plain ones: where cheap steps converge slowly, and where a narrow valley bends."""

from math import inf
from typing import final

from templfit.engine.loops.objective import FISHER
from templfit.engine.loops.step import FLAT_DAMPING, Step
from templfit.engine.loops.vectors import Owner, copy, dot
from templfit.engine.native import Vector, native

_NEAR = 1.0  # in -ln L: within this of the minimum, the function is about quadratic and steps can be extrapolated
# Of the plain step's fall. An extrapolation that promises less or more rests on noise.
_LEAST_GAIN = 0.2
_MOST_GAIN = 6.0

_FAR = 1e-3  # in -ln L: nearer than this to a stationary point, only the Hessian can tell a saddle
_GOOD_FALL = 0.3  # of the predicted one
_CORRECTIONS = 2  # If two do not find the floor, a shorter step is cheaper.
_ACROSS = 10.0  # a damping that leaves only the stiff directions free, which lead back to the floor
_SMOOTHLY_ACROSS = 0.02  # Without walls, the sides of a valley can be far less stiff.


@final
class Acceleration(Owner):
    """Anderson's extrapolation from two cheap steps, which makes up for what their matrix lacks along the way."""

    _step: Step
    _x: Vector
    _gradient: Vector
    _move: Vector
    _extrapolated: Vector

    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step
        self._x = self.zeros(step.size)
        self._gradient = self.zeros(step.size)
        self._move = self.zeros(step.size)
        self._extrapolated = self.zeros(step.size)

    @native
    def improve(self, x: Vector, gradient: Vector, is_wanted: bool) -> None:
        """To be called for each cheap step. It can be wanted from the second on."""
        is_better = is_wanted and self._step.distance < _NEAR and self._extrapolate(x, gradient)
        copy(self._x, x, self._step.size)
        copy(self._gradient, gradient, self._step.size)
        copy(self._move, self._step.move, self._step.size)
        if is_better:
            copy(self._step.move, self._extrapolated, self._step.size)

    @native
    def _extrapolate(self, x: Vector, gradient: Vector) -> bool:
        move = self._step.move
        along_move = 0.0
        along_turn = 0.0
        for k in range(self._step.size):
            change = gradient[k] - self._gradient[k]
            along_move += change * move[k]
            along_turn += change * (move[k] - self._move[k])
        weight = along_move / along_turn
        for k in range(self._step.size):
            correction = weight * ((x[k] - self._x[k]) + (move[k] - self._move[k]))
            self._extrapolated[k] = 0.0 if move[k] == 0 else move[k] - correction
        gain = dot(gradient, self._extrapolated, self._step.size) / (-2 * self._step.distance)
        return _LEAST_GAIN < gain < _MOST_GAIN


@final
class Valley(Owner):
    """As where a large signal has to be cancelled.

    A little off the floor of such a valley the Hessian is not positive, and a straight step soon climbs the side.
    """

    _step: Step
    _other: Step
    _end: Vector

    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step
        self._other = Step(step.objective)
        self._end = self.zeros(step.size)

    @native
    def follow(self, x: Vector, value: float, caution: float, is_exact: bool, softness: float) -> None:
        """It leaves the objective anywhere."""
        if not self._step.distance > _FAR:
            return
        self._other.confine(self._step.low, self._step.high)
        if is_exact and self._step.is_damped:
            self._steer(x, caution)
        self._bend_to_floor(x, value - _GOOD_FALL * self._step.distance, softness)

    @native
    def _steer(self, x: Vector, caution: float) -> None:
        """Where the Hessian had to be damped, the Fisher matrix can give a longer step."""
        self._step.objective.differentiate(FISHER)
        self._other.find(x, caution + FLAT_DAMPING)
        if self._other.distance > self._step.distance:
            copy(self._step.move, self._other.move, self._step.size)
            self._step.distance = self._other.distance

    @native
    def _bend_to_floor(self, x: Vector, enough: float, softness: float) -> None:
        """A step that gains too little is led from its end back to the floor, if that gains enough."""
        self._step.advance(self._end, x, 1.0, self._step.move)
        reached = self._step.objective.evaluate(self._end, softness)
        if not enough < reached < inf:
            return
        for _ in range(_CORRECTIONS):
            self._step.objective.differentiate(FISHER)
            self._other.find(self._end, _ACROSS if softness else _SMOOTHLY_ACROSS)
            self._step.advance(self._end, self._end, 1.0, self._other.move)
            corrected = self._step.objective.evaluate(self._end, softness)
            if corrected < enough:
                for k in range(self._step.size):
                    self._step.move[k] = self._end[k] - x[k]
                return
            if not corrected < reached:
                return
