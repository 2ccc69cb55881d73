"""Newton's method for a batch of fits in lockstep. Rows leave the batch as they finish."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.protocol import Evaluation
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.step import most_negative_direction, newton_step

_STEERED_ITERATIONS = 12
_FLAT = 1e-7  # a damping that keeps rounding from steering along flat directions
_MAX_ITERATIONS = 150
_MAX_SHORT_STEPS = 4  # more than this suggest a wall or a kink


def descend(batch: Batch, start: Array, *, softness: float = 0.0, warm: bool = False) -> Minima:
    """The local minima nearest to ``start``.

    Cheap steps come first, unless the start is ``warm``; exact ones take over when those have arrived or slow down.
    A row has converged when the exact Hessian predicts almost no further fall, the last step bears that out, and
    the Hessian is positive or its lowest direction does not lead down.
    """
    x: Array = batch.clip(start)
    found = Minima.unfinished(x)
    rows: Array = np.arange(len(x))
    exact, (previous, caution, short_steps) = warm, np.zeros((3, len(x)))
    tolerance = min(batch.tolerance, softness / 100) if softness else batch.tolerance
    found.softness[:] = softness
    point = batch.evaluate(x, softness)
    done = ~np.isfinite(point.value)
    exact = exact or bool(point.value.max() < tolerance)  # Values are never negative, so this is nearly there.
    for iteration in range(1, _MAX_ITERATIONS + 1):
        if done.all():
            break
        if done.any():
            batch = batch[~done]
            rows, x, previous, caution, short_steps = (
                item[~done] for item in (rows, x, previous, caution, short_steps)
            )
            point = batch.evaluate(x, softness)
        value, noise = point.value, 1e-12 + 1e-14 * np.abs(point.value)
        gradient, curvature = point.derivatives(True) if exact else point.steering()
        step = newton_step(batch, x, gradient, curvature, caution if exact else caution + _FLAT)
        small = step.distance < tolerance + 100 * noise
        close = small & (caution == 0)
        # The fall that a step must achieve is `slope` times its length, plus `least`.
        slope, least, tries = 1e-4 * np.vecdot(gradient, step.move), -noise, np.where(small, 1, 30)
        saddle = close & exact & step.damped
        if saddle.any():
            step.move[saddle] = most_negative_direction(step, np.flatnonzero(saddle), gradient)
            slope[saddle], least[saddle], tries[saddle] = 0.0, 1e-9 + 100 * noise[saddle], 8
        x, point, length = _line_search(batch, x, value, step.move, slope, least, tries, softness)
        as_predicted = (value - point.value <= 1.2 * step.distance + 10 * noise) & ~saddle
        converged = exact & close & (as_predicted | (length == 0))
        short_steps += (length < 0.05) & ~small
        caution = np.where(length < 0.25, np.maximum(10 * caution, 0.1), caution / 10 * (caution > 2e-4)) * ~small
        stuck = ~small & ((length == 0) | (short_steps > (_MAX_SHORT_STEPS if not softness else 40)))
        done = converged | stuck
        if not exact:
            rate = step.distance / previous if iteration > 1 else 1e-2
            ready = small | (step.distance * rate < tolerance) | ((rate > 0.5) & (step.distance < 0.1))
            exact, previous = ready.sum() >= 0.8 * len(x) or iteration >= _STEERED_ITERATIONS, step.distance
        if done.any() or iteration == _MAX_ITERATIONS:
            found.x[rows], found.value[rows], found.gradient[rows] = x, point.value, gradient
            found.converged[rows], found.distance[rows], found.iterations[rows] = converged, step.distance, iteration
    return found


def _line_search(
    batch: Batch, x: Array, value: Array, move: Array, slope: Array, least: Array, tries: Array, softness: float
) -> tuple[Array, Evaluation, Array]:
    """Shorten each move until the value falls enough. The length is 0 where it never does."""
    length, trial = np.ones(len(x)), batch.clip(x + move)
    point = batch.evaluate(trial, softness)
    reached = point.value.copy()
    rows = np.flatnonzero(~(reached <= value + slope - least))
    if not rows.size:
        return trial, point, length
    # Further tries move positive factors in proportion, which follows the valley in which their product is constant.
    factors = (batch.low >= 0) & (x > 0) & (np.abs(move) < 3 * x)
    rates = np.where(factors, move / x, 0.0)
    bends = np.abs(rates).max(axis=1) > 0.05
    for attempt in range(1, tries.max() + 1):
        hopeless = (tries[rows] <= attempt) | ~np.isfinite(slope[rows])
        length[rows[hopeless]], trial[rows[hopeless]] = 0.0, x[rows[hopeless]]
        if not (rows := rows[~hopeless]).size:
            break
        # The lowest point of the parabola through what is known, within limits.
        expected = -1e4 * slope[rows] * length[rows]
        ratio = np.clip(np.nan_to_num(expected / (2 * (reached[rows] - value[rows] + expected))), 0.1, 0.5)
        ratio = np.where((expected > 0) & (reached[rows] < np.inf), ratio, 0.4 / attempt**0.5)
        length[rows] *= np.where(bends[rows] & (attempt == 1), 1.0, ratio)
        part, start, t = batch[rows], x[rows], length[rows, None]
        trial[rows] = part.clip(np.where(factors[rows], start * np.exp(t * rates[rows]), start + t * move[rows]))
        point = part.evaluate(trial[rows], softness)
        reached[rows] = point.value
        accepted = point.value <= value[rows] + length[rows] * slope[rows] - least[rows]
        if accepted.all() and len(rows) == len(x):
            return trial, point, length
        rows = rows[~accepted]
    return trial, batch.evaluate(trial, softness), length
