"""Steps along a narrow valley that bends, as where a large signal has to be cancelled.

A little off the floor of such a valley the Hessian is not positive, and a straight step soon climbs the side.
"""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.protocol import Evaluation
from templfit.optimize.batch import Batch
from templfit.optimize.step import FLAT_DAMPING, Step, newton_step

_FAR = 1e-3  # in -ln L: nearer than this to a stationary point, only the Hessian can tell a saddle
_GOOD_FALL = 0.3  # of the predicted one
_CORRECTIONS = 2
_ACROSS = 10.0  # a damping that leaves only the stiff directions free, which lead back to the floor


def steer_where_damped(batch: Batch, x: Array, point: Evaluation, step: Step, caution: Array) -> None:
    """Where the Hessian had to be damped, the Fisher matrix gives a longer step."""
    if not (step.damped & (step.distance > _FAR)).any():
        return
    steered = newton_step(batch, x, *point.derivatives(False), caution + FLAT_DAMPING)
    better = step.damped & (step.distance > _FAR) & (steered.distance > step.distance)
    step.move[better] = steered.move[better]
    step.distance[better] = steered.distance[better]


def bend_to_floor(batch: Batch, x: Array, value: Array, step: Step, softness: float) -> None:
    """A step that gains too little is led from its end back to the floor of the valley, if that gains enough."""
    end = batch.clip(x + step.move)
    enough = value - _GOOD_FALL * step.distance
    reached = batch.evaluate(end, softness).value
    rows = np.flatnonzero((reached > enough) & (reached < np.inf) & (step.distance > _FAR))
    for _ in range(_CORRECTIONS):
        if not rows.size:
            return
        part = batch[rows]
        slopes = part.evaluate(end[rows], softness).derivatives(False)
        end[rows] = part.clip(end[rows] + newton_step(part, end[rows], *slopes, np.full(len(rows), _ACROSS)).move)
        corrected = part.evaluate(end[rows], softness).value
        arrived = rows[corrected < enough[rows]]
        step.move[arrived] = end[arrived] - x[arrived]
        is_closer = (corrected >= enough[rows]) & (corrected < reached[rows])
        rows = rows[is_closer]
