"""Many fits, one after another, while other threads run. Tables have a row for each fit, or one for all."""

from math import inf, isfinite, isnan

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.newton import Newton
from templfit.engine.loops.objective import STEERING, Objective
from templfit.engine.loops.step import Step
from templfit.engine.loops.vectors import Rows, clip, copy, row_of
from templfit.engine.native import Vector, as_index, as_vector, native, without_gil


def descend_rows(
    objective: Objective,
    start: Array,
    low: Array,
    high: Array,
    to_beat: Array,
    tolerance: float,
    softness: float,
    is_warm: bool,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Of each fit: the point, value, gradient, whether it converged, its last distance, and its iterations."""
    count: int = len(start)
    size = objective.size
    objective.check_rows(count)
    starts = Rows(start, count, size)
    lows = Rows(low, count, size)
    highs = Rows(high, count, size)
    rivals = Rows(to_beat, count, 1)
    found = np.empty((count, size)), np.empty(count), np.empty((count, size)), np.empty(count), np.empty(count)
    points = as_vector(found[0])
    values = as_vector(found[1])
    gradients = as_vector(found[2])
    converged = as_vector(found[3])
    distances = as_vector(found[4])
    iterations = np.empty(count, np.intp)
    iteration_counts = as_index(iterations)
    newton = Newton(objective)
    with without_gil:
        for row in range(count):
            objective.choose(row)
            newton.to_beat = rivals.at(row)[0]
            converged[row] = newton.descend(starts.at(row), lows.at(row), highs.at(row), tolerance, softness, is_warm)
            copy(row_of(points, row, size), newton.x, size)
            copy(row_of(gradients, row, size), newton.gradient, size)
            values[row] = newton.value
            distances[row] = newton.distance
            iteration_counts[row] = newton.iterations
    objective.guard.raise_kept()
    return found[0], found[1], found[2], found[3] > 0, found[4], iterations


@native
def step_cheaply(step: Step, x: Vector, softness: float) -> float:
    """Moves ``x`` into the bounds, and on by one step that is not checked. Returns the misfit that it predicts."""
    for k in range(step.size):
        x[k] = clip(x[k], step.low[k], step.high[k])
    is_allowed = step.objective.evaluate(x, softness) < inf
    step.objective.differentiate(STEERING)
    misfit = step.objective.misfit() if is_allowed else inf
    step.find(x, 0.0)
    for k in range(step.size):
        if isfinite(step.move[k]):
            x[k] += step.move[k]
    return inf if isnan(misfit - step.distance) else misfit - step.distance


def step_rows(
    objective: Objective, start: Array, low: Array, high: Array, softness: float
) -> tuple[Array, Array, Array]:
    """Where one cheap step leads, the misfit that it predicts there, and the fall to that."""
    count: int = len(start)
    size = objective.size
    objective.check_rows(count)
    starts = Rows(start, count, size)
    lows = Rows(low, count, size)
    highs = Rows(high, count, size)
    found = np.empty((count, size)), np.empty(count), np.empty(count)
    points = as_vector(found[0])
    misfits = as_vector(found[1])
    distances = as_vector(found[2])
    step = Step(objective)
    with without_gil:
        for row in range(count):
            objective.choose(row)
            step.confine(lows.at(row), highs.at(row))
            copy(row_of(points, row, size), starts.at(row), size)
            misfits[row] = step_cheaply(step, row_of(points, row, size), softness)
            distances[row] = step.distance
    objective.guard.raise_kept()
    return found
