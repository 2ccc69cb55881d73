"""Saying why a fit failed."""

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import listing
from templfit.optimize.batch import Batch

_MOST_NAMED = 3
_NOTABLE_STRAIN = 0.01  # of the largest


def explain_failure(row: Batch, x: Array, labels: list[str], held: Array, shown: Array) -> str:
    """For one fit that ended at ``x``. Only the values of the ``shown`` parameters are given."""
    assignments = [f"{labels[k]} = {row.low[0, k]:g}" for k in np.flatnonzero(held & shown)]
    fit = f"the fit with {listing(assignments)}" if assignments else "the fit"
    with np.errstate(all="ignore"):
        point = row.evaluate(x[None])
        if bins := point.impossible():
            return f"{fit} found no parameters that predict a positive yield in {listing(bins)}"
        gradient, curvature = point.derivatives(False)
        can_move = np.where(gradient > 0, x > row.low, x < row.high)
        # Twice the fall of -ln L that each parameter promises by itself.
        strain = np.nan_to_num(can_move * gradient**2 / (curvature.diagonal + 1e-300), nan=np.inf)[0]
    worst = [k for k in np.argsort(-strain)[:_MOST_NAMED] if strain[k] >= _NOTABLE_STRAIN * strain.max()]
    named = [f"{labels[k]} = {x[k]:.6g}" if shown[k] else labels[k] for k in worst]
    return f"{fit} did not converge; the parameters furthest from a minimum are {listing(named)}"
