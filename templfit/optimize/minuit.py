"""MINUIT's MIGRAD, fed with the exact gradient."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch

FORBIDDEN = 1e30  # MINUIT cannot step back from an infinite value.
_TOLERANCE = 1e-3  # a hundredth of its default


def migrad(batch: Batch, start: Array) -> Array:
    """Where MIGRAD ends for each row."""
    return np.array([_migrad(batch[[row]], x) for row, x in enumerate(batch.clip(start))])


def _migrad(row: Batch, start: Array) -> Array:
    from iminuit import Minuit

    free = row.low[0] < row.high[0]
    first = row.evaluate(start[None])
    if not free.any() or not np.isfinite(first.value[0]):
        return start

    def full(values: Array) -> Array:
        x = start.copy()
        x[free] = values
        return x

    minuit = Minuit(
        lambda values: min(row.evaluate(full(values)[None]).value[0], FORBIDDEN),
        start[free],
        grad=lambda values: np.nan_to_num(row.evaluate(full(values)[None]).gradient()[0, free]),
    )
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.strategy = 0  # Newton's method follows, with the exact Hessian.
    minuit.tol = _TOLERANCE
    minuit.limits = np.stack([row.low[0, free], row.high[0, free]], axis=1)
    curvature = first.derivatives(False)[1].diagonal[0, free]
    minuit.errors = np.where(curvature > 0, curvature, 1.0) ** -0.5
    minuit.migrad()
    return full(np.array(minuit.values)) if minuit.fval <= first.value[0] else start
