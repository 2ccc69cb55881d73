"""One Newton step inside the bounds, for a batch."""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.protocol import Curvature
from templfit.optimize.batch import Batch

# Added to the diagonal, this holds a parameter without changing the shape of the matrix.
PIN = 1e100
FLAT_DAMPING = 1e-7  # keeps rounding from steering along flat directions
_NEAR = 1.0  # in -ln L: within this of the minimum, steps are extrapolated
_RIDGE = 1e-13
_DAMPINGS = (1e-4, 0.3, 1.5, 8.0, 50.0, 400.0, 3e3, 1e5, 1e7, 1e10, 1e14)


@dataclass
class Step:
    move: Array
    distance: Array  # the predicted fall in value; NaN if no step could be made
    damped: Array  # whether the curvature was not positive
    curvature: Curvature
    shift: Array
    metric: Array  # a natural 1 / sigma^2 of each parameter


def newton_step(batch: Batch, x: Array, gradient: Array, curvature: Curvature, caution: Array) -> Step:
    """``caution`` damps the step, as Levenberg and Marquardt do."""
    pinned = ((x <= batch.low) & (gradient >= 0)) | ((x >= batch.high) & (gradient <= 0))
    diagonal = np.abs(curvature.diagonal)
    shift, downhill = np.where(pinned, PIN, _RIDGE * diagonal + 1e-30), np.where(pinned, 0.0, -gradient)
    metric = batch.likelihood.constraints.stiffness + (1e-3 * diagonal + 1e-12)
    shift += caution[:, None] * metric
    move, definite = _solve(curvature, shift, downhill)
    damped = ~definite
    for damping in _DAMPINGS:
        if np.count_nonzero(definite) == len(x):
            break
        rows = np.flatnonzero(~definite)
        shift[rows] += damping * metric[rows]
        move[rows], definite[rows] = _solve(curvature[rows], shift[rows], downhill[rows])
    distance = np.vecdot(downhill, move) / 2
    distance[~definite] = np.nan
    move[pinned] = 0.0
    target = x + move
    inside = batch.clip(target)
    crossing = inside != target
    if np.count_nonzero(crossing) and (rows := np.flatnonzero(crossing.any(axis=1) & definite)).size:
        # Pin what crosses a bound to that bound, and let the others respond.
        clipped, crossing = (inside - x)[rows], crossing[rows]
        right = np.where(crossing, PIN * clipped, downhill[rows])
        response, _ = _solve(curvature[rows], np.where(crossing, PIN, shift[rows]), right)
        response = np.where(crossing | pinned[rows], clipped * (1 + 1e-12), response)
        move[rows] = np.where(np.vecdot(downhill[rows], response)[:, None] > 0, response, move[rows])
    return Step(move, distance, damped, curvature, shift, metric)


def accelerated(
    step: Step, x: Array, gradient: Array, before: Array, gradient_before: Array, move_before: Array
) -> Array:
    """Anderson's extrapolation from two cheap steps, which makes up for what their curvature lacks along the way."""
    change, turn = gradient - gradient_before, step.move - move_before
    weight = np.vecdot(change, step.move) / np.vecdot(change, turn)
    move = step.move - weight[:, None] * (x - before + turn) * (step.move != 0)
    gain = np.vecdot(gradient, move) / (-2 * step.distance)
    return np.where(((step.distance < _NEAR) & (gain > 0.2) & (gain < 6))[:, None], move, step.move)


def _solve(curvature: Curvature, shift: Array, right: Array) -> tuple[Array, Array]:
    factorisation = curvature.factorise(shift)
    return factorisation.solve(right[..., None])[..., 0], factorisation.definite


def most_negative_direction(step: Step, rows: Array, gradient: Array) -> Array:
    """Downhill along the lowest curvature, about one sigma long, by inverse iteration."""
    factorisation, metric = step.curvature[rows].factorise(step.shift[rows]), step.metric[rows]
    direction: Array = np.cos(np.arange(metric.shape[1]) ** 1.5 + 0.5) / np.sqrt(metric)
    for _ in range(30):
        direction = factorisation.solve((metric * direction)[..., None])[..., 0]
        direction /= np.sqrt(np.vecdot(metric * direction, direction))[:, None]
    return direction * np.where(np.vecdot(direction, gradient[rows]) > 0, -1.0, 1.0)[:, None]
