"""Data as points with error bars."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtr

from templfit.base.arrays import Array

_TAIL = ndtr(-1)
_MOST_LARGE_POINTS = 120
_MOST_VECTOR_POINTS = 2000  # More would make a large file.


def centres_of(edges: Array) -> Array:
    centres: Array = (edges[:-1] + edges[1:]) / 2
    return centres


def binomial_errors(share: Array, trials: Array) -> Array:
    """The same for Clopper and Pearson's interval."""
    passed = share * trials
    failed = (1 - share) * trials
    low = np.where(passed > 0, betaincinv(passed, failed + 1, _TAIL), 0.0)
    high = np.where(failed > 0, betaincinv(passed + 1, failed, 1 - _TAIL), 1.0)
    return np.abs([share - low, high - share])


def draw_points(ax: Axes, edges: Array, values: Array, errors: Array, label: str | None = None) -> None:
    if not np.isfinite(values).any():
        return
    is_crowded = len(values) > _MOST_LARGE_POINTS
    ax.errorbar(
        centres_of(edges),
        values,
        errors,
        fmt="o",
        color="black",
        label=label,
        zorder=5,
        markersize=1.5 if is_crowded else 4,
        elinewidth=0.4 if is_crowded else 1,
        rasterized=len(values) > _MOST_VECTOR_POINTS,
    )
