"""Newton's method for a batch of fits in lockstep. Rows leave the batch as they finish."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.step import FLAT_DAMPING, accelerated, most_negative_direction, newton_step
from templfit.optimize.valleys import bend_to_floor, steer_where_damped

_STEERED_ITERATIONS = 12
_MAX_ITERATIONS = 150
_CRAWLING = 15  # A softened fit that takes longer is in a valley that bends. Others need not pay for following one.
_WITHIN_REACH = 0.5  # After a step that gains less, exact ones finish in two or three.
_SLOW = 0.08  # the ratio of one predicted fall to the last, above which extrapolating pays
# Short steps, and steps that leave the allowed region, suggest a kink or a wall. This many end a row.
_PATIENCE, _SOFTENED_PATIENCE = 4, 60


def descend_all(batch: Batch, start: Array, *, warm: bool = False) -> Minima:
    """``descend`` for a batch of any size, one chunk at a time."""
    return Minima.join([descend(batch[chunk], start[chunk], warm=warm) for chunk in batch.chunks()])


def descend(batch: Batch, start: Array, *, softness: float = 0.0, warm: bool = False) -> Minima:
    """The local minima nearest to ``start``.

    Cheap steps come first, unless the start is ``warm``; exact ones take over when those have arrived or slow down.
    A row has converged when the exact Hessian predicts almost no further fall, the last step bears that out, and
    the Hessian is positive or its lowest direction does not lead down.
    """
    x: Array = batch.clip(start)
    found = Minima.unfinished(x)
    found.softness[:] = softness
    rows: Array = np.arange(len(x))
    previous, caution, setbacks = np.zeros((3, len(x)))
    tolerance = min(batch.tolerance, softness / 100) if softness else batch.tolerance
    value = batch.evaluate(x, softness).value
    done, exact = value == np.inf, warm or bool(np.abs(value).max() < tolerance)
    earlier: tuple[Array, ...] = ()
    for iteration in range(1, _MAX_ITERATIONS + 1):
        if (finished := np.count_nonzero(done)) == len(done):
            break
        if finished:
            batch = batch[~done]
            rows, x, previous, caution, setbacks = [item[~done] for item in (rows, x, previous, caution, setbacks)]
            earlier = tuple(item[~done] for item in earlier)
        point = batch.evaluate(x, softness)
        value, noise = point.value, 1e-12 + 1e-14 * np.abs(point.value)
        gradient, curvature = point.derivatives(True) if exact else point.steering()
        step = newton_step(batch, x, gradient, curvature, caution if exact else caution + FLAT_DAMPING)
        if not exact:
            plain = step.move
            if earlier and (step.distance > _SLOW * previous).any():
                step.move = accelerated(step, x, gradient, *earlier)
            earlier = x, gradient, plain
        if softness and iteration > _CRAWLING:
            if exact:
                steer_where_damped(batch, x, point, step, caution)
            bend_to_floor(batch, x, value, step, softness)
        small = step.distance < tolerance + 100 * noise
        close = small & (caution == 0) & exact
        # The fall that a step must achieve is `slope` times its length, plus `least`.
        slope, least, tries = 1e-4 * np.minimum(np.vecdot(gradient, step.move), 0), -noise, 30 - 29 * small
        if np.count_nonzero(saddle := close & step.damped):
            downhill = step.move.copy()
            step.move[saddle] = most_negative_direction(step, np.flatnonzero(saddle), gradient)
            slope[saddle], least[saddle], tries[saddle] = 0.0, 1e-9 + 100 * noise[saddle], 8
        x, reached, length, blocked = _line_search(batch, x, value, step.move, slope, least, tries, softness)
        if np.count_nonzero(saddle) and np.count_nonzero(flat := saddle & (length == 0)):
            # The lowest direction is a level valley, so the last step goes to its floor after all.
            across = batch[flat].clip(x[flat] + downhill[flat])
            floor = batch[flat].evaluate(across, softness).value
            x[flat], reached[flat] = (
                np.where((floor < value[flat])[:, None], across, x[flat]),
                np.fmin(floor, value[flat]),
            )
        done = converged = close & (((value - reached <= 1.2 * step.distance + 10 * noise) & ~saddle) | (length == 0))
        if length.min() < 1 or np.count_nonzero(caution):
            setbacks += ((length < 0.05) + blocked * (1 + (step.distance < 2) / 2)) * ~small
            caution = np.where(length < 0.25, np.maximum(10 * caution, 0.1), caution / 10 * (caution > 2e-4)) * ~small
            done = done | (~small & ((length == 0) | (setbacks >= (_SOFTENED_PATIENCE if softness else _PATIENCE))))
        if not exact:
            rate = step.distance / previous if iteration > 1 else 1e-2
            ready = small | (step.distance * rate < tolerance) | ((rate > 0.5) & (step.distance < 0.1))
            ready |= step.distance < (0 if batch.likelihood.cheap_steering else _WITHIN_REACH)
            exact = bool(np.count_nonzero(ready) >= 0.8 * len(x)) or iteration >= _STEERED_ITERATIONS
            previous = step.distance
        if np.count_nonzero(done) or iteration == _MAX_ITERATIONS:
            found.x[rows], found.value[rows], found.gradient[rows] = x, reached, gradient
            found.converged[rows], found.distance[rows], found.iterations[rows] = converged, step.distance, iteration
    return found


def _line_search(
    batch: Batch, x: Array, value: Array, move: Array, slope: Array, least: Array, tries: Array, softness: float
) -> tuple[Array, Array, Array, Array]:
    """Shorten each move until the value falls enough.

    Returns the points, their values, the lengths (0 where none will do), and whether the full move was not allowed.
    """
    length, trial = np.ones(len(x)), batch.clip(x + move)
    reached = batch.evaluate(trial, softness).value.copy()
    blocked, (rows,) = reached == np.inf, (~(reached <= value + slope - least)).nonzero()
    if not rows.size:
        return trial, reached, length, blocked
    # Further tries move positive factors in proportion, which follows the valley in which their product is constant.
    factors = (batch.low >= 0) & (x > 0) & (np.abs(move) < 3 * x)
    rates = np.where(factors, move / x, 0.0)
    bends = (np.abs(rates) > 0.1).sum(axis=1) > 1 - blocked
    for attempt in range(1, tries.max() + 1):
        hopeless = rows[(tries[rows] <= attempt) | ~np.isfinite(slope[rows])]
        length[hopeless], trial[hopeless], reached[hopeless] = 0.0, x[hopeless], value[hopeless]
        if not (rows := rows[length[rows] > 0]).size:
            break
        # The lowest point of the parabola through what is known, within limits.
        expected = -1e4 * slope[rows] * length[rows]
        ratio = np.fmin(np.fmax(expected / (2 * (reached[rows] - value[rows] + expected)), 0.1), 0.5)
        ratio = np.where((expected > 0) & (reached[rows] < np.inf), ratio, 0.4 / attempt**0.5)
        length[rows] *= np.where(bends[rows] & (attempt == 1), 1.0, ratio)
        part, start, t = batch if len(rows) == len(x) else batch[rows], x[rows], length[rows, None]
        trial[rows] = part.clip(np.where(factors[rows], start * np.exp(t * rates[rows]), start + t * move[rows]))
        reached[rows] = part.evaluate(trial[rows], softness).value
        rows = rows[~(reached[rows] <= value[rows] + length[rows] * slope[rows] - least[rows])]
    return trial, reached, length, blocked
