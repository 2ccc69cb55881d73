"""What a sampler draws from: the likelihood times the priors, in coordinates u that can put bounds at infinity."""

from collections.abc import Callable
from math import exp, fabs, inf, isfinite, log, log1p
from typing import TYPE_CHECKING, final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.formulas import FormulaPoint
from templfit.engine.loops.objective import NO_MATRIX, Objective
from templfit.engine.loops.vectors import Owner, copy, fill, row_of
from templfit.engine.native import Index, Vector, as_array, as_vector, calls_python, native, without_gil

if TYPE_CHECKING:
    from templfit.engine.tables import Dependencies


def checked_array(array: Array, shape: tuple[int, ...]) -> Array:
    """A contiguous copy."""
    if array.shape != shape:
        raise ValueError(f"an array of shape {shape} is needed, not {array.shape}")
    return np.array(array, np.float64, order="C")


def checked_positions(positions: Array, count: int, limit: int) -> Array:
    """A contiguous copy of ``count`` positions below ``limit``."""
    if positions.shape != (count,) or positions.min(initial=0) < 0 or positions.max(initial=-1) >= limit:
        raise ValueError(f"{count} positions below {limit} are needed")
    return np.array(positions, np.intp)


class Evaluator(Owner):
    """Gives -ln L and its gradient, at up to ``capacity`` points in one call."""

    size: int
    capacity: int
    guard: Guard

    @native
    def evaluate(self, points: Vector, count: int, values: Vector, gradients: Vector) -> None:
        """The gradient means nothing where the value is not finite."""


@final
class OneByOne(Evaluator):
    _objective: Objective

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        objective.check_rows(1)
        self.size = objective.size
        self.capacity = 1
        self.guard = objective.guard
        self._objective = objective

    @native
    def evaluate(self, points: Vector, count: int, values: Vector, gradients: Vector) -> None:
        self._objective.choose(0)
        values[0] = self._objective.evaluate(points, 0.0)
        if values[0] < inf:
            self._objective.differentiate(NO_MATRIX)
            copy(gradients, self._objective.gradient, self.size)


@final
class AllAtOnce(Evaluator):
    """For terms in Python, where many points cost little more than one. The function fills its last two arrays."""

    _function: Callable[[Array, Array, Array], None]

    def __init__(self, function: Callable[[Array, Array, Array], None], size: int, capacity: int) -> None:
        super().__init__()
        self.size = size
        self.capacity = max(capacity, 1)
        self.guard = Guard()
        self._function = function

    @calls_python
    def evaluate(self, points: Vector, count: int, values: Vector, gradients: Vector) -> None:
        fill(values, inf, count)  # in case it raises an error
        x = as_array(points, count * self.size).reshape(count, self.size).copy()
        slopes = as_array(gradients, count * self.size).reshape(count, self.size)
        self.guard.call(self._function, (x, as_array(values, count), slopes))


@final
class PriorFormulas(Owner):
    """Formulas that are each a factor of the density."""

    size: int
    _formulas: FormulaPoint
    _count: int
    _starts: Index
    _parameters: Index
    _values: Vector
    _slopes: Vector

    def __init__(self, formulas: FormulaPoint, dependencies: "Dependencies", size: int) -> None:
        super().__init__()
        self.size = size
        self._formulas = formulas
        self._count = len(dependencies.starts) - 1
        self._starts = self.keep_index(dependencies.starts)
        self._parameters = self.keep_index(
            checked_positions(dependencies.parameters, dependencies.starts[self._count], size)
        )
        self._values = self.zeros(self._count)
        self._slopes = self.zeros(len(dependencies.parameters))

    @native
    def penalty(self, x: Vector, gradient: Vector) -> float:
        """Minus the logarithm of their product. Its slopes are added to the ``gradient``."""
        if not self._count:
            return 0.0
        self._formulas.evaluate(x, 0.0, self._values)
        self._formulas.differentiate(self._slopes)
        total = 0.0
        for formula in range(self._count):
            total -= log(self._values[formula])
            for k in range(self._starts[formula], self._starts[formula + 1]):
                gradient[self._parameters[k]] -= self._slopes[k] / self._values[formula]
        return total


@final
class Coordinates(Owner):
    """How the model's parameters follow from u, which has a number for each free one.

    Where ``scales`` is 0, the parameter is u. Otherwise it is origin + scale f(u), where f is the logistic function
    if it ``has_two_ends``, and ln(1 + e^u) if not.
    """

    size: int
    parameter_count: int
    free: Index
    _start: Vector
    _low: Vector
    _high: Vector
    _origins: Vector
    _scales: Vector
    _has_two_ends: Vector

    def __init__(
        self, start: Array, free: Array, low: Array, high: Array, origins: Array, scales: Array, has_two_ends: Array
    ) -> None:
        """``start`` has all parameters, and the others an entry for each free one."""
        super().__init__()
        self.size = len(free)
        self.parameter_count = len(start)
        self.free = self.keep_index(checked_positions(free, self.size, self.parameter_count))
        self._start = self.keep(checked_array(start, (self.parameter_count,)))
        self._low = self.keep(checked_array(low, (self.size,)))
        self._high = self.keep(checked_array(high, (self.size,)))
        self._origins = self.keep(checked_array(origins, (self.size,)))
        self._scales = self.keep(checked_array(scales, (self.size,)))
        self._has_two_ends = self.keep(checked_array(has_two_ends, (self.size,)))

    @native
    def place(self, u: Vector, x: Vector, slopes: Vector, bends: Vector) -> float:
        """Sets the parameters, their slopes in u, and the slopes of the logarithms of those.

        Returns the logarithm of the Jacobian but for a constant, or -inf out of bounds. ``x`` stays within them.
        """
        copy(x, self._start, self.parameter_count)
        log_jacobian = 0.0
        for k in range(self.size):
            value = u[k]
            slopes[k] = 1.0
            bends[k] = 0.0
            scale = self._scales[k]
            if scale != 0:
                small = exp(-fabs(u[k]))
                rounding = log1p(small)
                share = (1.0 if u[k] > 0 else small) / (1 + small)
                if self._has_two_ends[k] != 0:
                    value = self._origins[k] + scale * share
                    slopes[k] = scale * small / ((1 + small) * (1 + small))
                    bends[k] = 1 - 2 * share
                    log_jacobian -= fabs(u[k]) + 2 * rounding
                else:
                    value = self._origins[k] + scale * (max(u[k], 0.0) + rounding)
                    slopes[k] = scale * share
                    bends[k] = 1 - share
                    log_jacobian += min(u[k], 0.0) - rounding
            if isfinite(value) and self._low[k] <= value <= self._high[k]:
                x[self.free[k]] = value
            else:
                log_jacobian = -inf
        return log_jacobian

    def parameters_at(self, u: Array) -> tuple[Array, Array]:
        """All parameters [points, parameters], and the slopes of the free ones [points, free]."""
        count: int = len(u)
        u = checked_array(u, (count, self.size))
        found = np.empty((count, self.parameter_count)), np.empty((count, self.size))
        unused = np.empty(self.size)
        points = as_vector(u)
        x = as_vector(found[0])
        slopes = as_vector(found[1])
        bends = as_vector(unused)
        for row in range(count):
            point = row_of(points, row, self.size)
            self.place(point, row_of(x, row, self.parameter_count), row_of(slopes, row, self.size), bends)
        return found


@final
class Target(Owner):
    """The logarithm of the density of u, called the height. Where u is not allowed, it is -inf with a gradient of 0."""

    size: int
    guard: Guard
    _evaluator: Evaluator
    _priors: PriorFormulas
    _coordinates: Coordinates
    # These have a row for each point that the evaluator takes.
    _x: Vector
    _values: Vector
    _by_parameter: Vector
    _slopes: Vector

    def __init__(self, evaluator: Evaluator, priors: PriorFormulas, coordinates: Coordinates) -> None:
        super().__init__()
        if not evaluator.size == priors.size == coordinates.parameter_count:
            raise ValueError("the likelihood, the priors and the coordinates must have the same parameters")
        self.size = coordinates.size
        self.guard = evaluator.guard
        self._evaluator = evaluator
        self._priors = priors
        self._coordinates = coordinates
        self._x = self.zeros(evaluator.capacity * evaluator.size)
        self._values = self.zeros(evaluator.capacity)
        self._by_parameter = self.zeros(evaluator.capacity * evaluator.size)
        self._slopes = self.zeros(evaluator.capacity * self.size)

    @native
    def evaluate(self, u: Vector, count: int, heights: Vector, gradients: Vector) -> None:
        first = 0
        while first < count:
            rows = min(count - first, self._evaluator.capacity)
            self._evaluate_part(u[first * self.size :], rows, heights[first:], gradients[first * self.size :])
            first += rows

    @native
    def _evaluate_part(self, u: Vector, count: int, heights: Vector, gradients: Vector) -> None:
        width = self._evaluator.size
        for row in range(count):
            first = row * self.size
            heights[row] = self._coordinates.place(
                u[first:], self._x[row * width :], self._slopes[first:], gradients[first:]
            )
        self._evaluator.evaluate(self._x, count, self._values, self._by_parameter)
        for row in range(count):
            by_parameter = row_of(self._by_parameter, row, width)
            gradient = row_of(gradients, row, self.size)
            slopes = row_of(self._slopes, row, self.size)
            heights[row] -= self._values[row] + self._priors.penalty(self._x[row * width :], by_parameter)
            total = heights[row]
            for k in range(self.size):
                gradient[k] -= by_parameter[self._coordinates.free[k]] * slopes[k]
                total += gradient[k]
            if not isfinite(total):
                heights[row] = -inf
                fill(gradient, 0.0, self.size)

    def heights_at(self, u: Array) -> tuple[Array, Array]:
        """The heights and their gradients, at points [points, free]."""
        count: int = len(u)
        u = checked_array(u, (count, self.size))
        found = np.empty(count), np.empty((count, self.size))
        points = as_vector(u)
        heights = as_vector(found[0])
        gradients = as_vector(found[1])
        with without_gil:
            self.evaluate(points, count, heights, gradients)
        self.guard.raise_kept()
        return found
