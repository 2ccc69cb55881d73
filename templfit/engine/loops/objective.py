"""What Newton's method sees of a likelihood: one point of one data set at a time."""

from math import inf, isnan
from typing import TYPE_CHECKING, final

from templfit.base.arrays import Array
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.vectors import Owner
from templfit.engine.native import Vector, as_array, calls_python, native

if TYPE_CHECKING:
    from templfit.engine.tables import PythonObjective

# The matrices that can come with a gradient.
NO_MATRIX = 0
STEERING = 1  # whatever positive stand-in for the Hessian makes a step cheapest
FISHER = 2
HESSIAN = 3


class Objective(Owner):
    """Each method builds on the latest call of the one before it."""

    size: int
    guard: Guard
    has_cheap_steering: bool  # whether that costs far less than the Hessian
    stiffness: Vector  # of each parameter's constraint
    gradient: Vector
    diagonal: Vector  # of the matrix

    def __init__(self, stiffness: Array) -> None:
        super().__init__()
        self.size = len(stiffness)
        self.guard = Guard()
        self.stiffness = self.keep(stiffness)
        self.gradient = self.zeros(self.size)
        self.diagonal = self.zeros(self.size)

    def check_rows(self, count: int) -> None:
        """Raises an error unless it has data for so many rows."""

    @native
    def choose(self, row: int) -> None:
        """The data set."""

    @native
    def evaluate(self, x: Vector, softness: float) -> float:
        """The value, which is infinite where the parameters are not allowed."""
        return inf

    @native
    def differentiate(self, matrix: int) -> None:
        """Sets the gradient and the diagonal."""

    @native
    def misfit(self) -> float:
        """The value with each Poisson term replaced by the parabola that ``STEERING`` assumes."""
        return inf

    @native
    def factorise(self, shift: Vector) -> bool:
        """Whether the matrix is positive definite, with ``shift`` added to its diagonal."""
        return False

    @native
    def solve(self, right: Vector) -> None:
        """In place."""


@native
def allowed_or_infinite(value: float) -> float:
    return inf if isnan(value) else value


@final
class Callback(Objective):
    """For a likelihood that has terms in Python."""

    _python: "PythonObjective"

    def __init__(self, python: "PythonObjective", stiffness: Array) -> None:
        super().__init__(stiffness)
        self._python = python

    @calls_python
    def choose(self, row: int) -> None:
        self.guard.call(self._python.choose, (row,))

    @calls_python
    def evaluate(self, x: Vector, softness: float) -> float:
        return allowed_or_infinite(self.guard.call(self._python.evaluate, (as_array(x, self.size).copy(), softness)))

    @calls_python
    def differentiate(self, matrix: int) -> None:
        targets = as_array(self.gradient, self.size), as_array(self.diagonal, self.size)
        self.guard.call(self._python.differentiate, (matrix == HESSIAN, *targets))

    @calls_python
    def misfit(self) -> float:
        return self.guard.call(self._python.misfit, ())

    @calls_python
    def factorise(self, shift: Vector) -> bool:
        return self.guard.call(self._python.factorise, (as_array(shift, self.size).copy(),)) > 0

    @calls_python
    def solve(self, right: Vector) -> None:
        self.guard.call(self._python.solve, (as_array(right, self.size),))
