"""Data as points with error bars."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtr

from templfit.base.arrays import Array

_TAIL = ndtr(-1)


def poisson_errors(counts: Array) -> Array:
    """[2, bins]: down and up to the ends of Garwood's central interval."""
    low = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), _TAIL), 0.0)
    return np.abs([counts - low, gammaincinv(counts + 1, 1 - _TAIL) - counts])


def binomial_errors(share: Array, trials: Array) -> Array:
    """The same for Clopper and Pearson's interval."""
    passed, failed = share * trials, (1 - share) * trials
    low = np.where(passed > 0, betaincinv(passed, failed + 1, _TAIL), 0.0)
    high = np.where(failed > 0, betaincinv(passed + 1, failed, 1 - _TAIL), 1.0)
    return np.abs([share - low, high - share])


def draw_points(ax: Any, edges: Array, values: Array, errors: Array, label: str | None = None) -> None:
    if np.isfinite(values).any():
        many = len(values) > 120
        style = {"markersize": 1.5 if many else 4, "elinewidth": 0.4 if many else 1, "rasterized": len(values) > 2000}
        ax.errorbar(
            (edges[:-1] + edges[1:]) / 2, values, errors, fmt="o", color="black", label=label, zorder=5, **style
        )
