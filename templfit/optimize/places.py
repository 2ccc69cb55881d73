"""Moving one parameter of a minimum to another value, and letting the others follow."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.leads import Places
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import descend_all
from templfit.optimize.step import newton_step


def adapted(batch: Batch, places: Places, start: Array) -> Minima:
    """The other parameters adapt to each place first, or they would pull the moved one straight back."""
    return descend_all(batch[places.rows].holding(places.parameters, places.values), start)


def estimate_profile(batch: Batch, places: Places, start: Array) -> tuple[Array, Array]:
    """Where one cheap step leads from each place, and the misfit that it predicts there."""
    held = batch[places.rows].holding(places.parameters, places.values)
    x = held.clip(start)
    estimates = np.empty(len(x))
    for chunk in held.chunks():
        part = held[chunk]
        point = part.evaluate(x[chunk])
        step = newton_step(part, x[chunk], *point.steering(), np.zeros(1))
        estimates[chunk] = np.fmin(point.misfit() - step.distance, np.inf)
        x[chunk] += np.nan_to_num(step.move)
    return x, estimates
