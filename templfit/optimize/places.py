"""Moving one parameter of a minimum to another value, and letting the others follow."""

from templfit.base.arrays import Array
from templfit.likelihood.leads import Places
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.newton import cheap_steps, descend


def adapted(batch: Batch, places: Places, start: Array) -> Minima:
    """The other parameters adapt to each place first, or they would pull the moved one straight back."""
    return descend(batch[places.rows].holding(places.parameters, places.values), start)


def estimate_profile(batch: Batch, places: Places, start: Array) -> tuple[Array, Array]:
    """Where one cheap step leads from each place, and the misfit that it predicts there."""
    held = batch[places.rows].holding(places.parameters, places.values)
    steps = cheap_steps(held, start)
    return steps.x, steps.misfit
