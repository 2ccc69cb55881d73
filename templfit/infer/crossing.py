"""Where rising curves reach their targets, for a batch of curves whose every point costs a fit."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array

_ROUNDS = 80
_TOLERANCE = 3e-4  # on the last Newton step, which leaves an error of about its square
_GROWTH = 30.0


def crossings(
    curve: Callable[[Array, Array], tuple[Array, Array]],
    guess: Array,
    target: Array,
    reach: Array,
    plateau_ends: bool = False,
) -> Array:
    """The distances at which curves that are below their targets at 0 meet them.

    ``curve(rows, distances)`` gives values and slopes. The answer is infinite where a curve is still below its
    target at ``reach`` (or, with ``plateau_ends``, has gone flat), and NaN where the search does not settle.
    """
    rows, at = np.arange(len(guess)), np.minimum(guess, reach)
    answer, below, above = np.full(len(at), np.nan), np.zeros(len(at)), np.full(len(at), np.inf)
    for attempt in range(_ROUNDS):
        if not rows.size:
            break
        value, slope = curve(rows, at)
        short = value < target[rows]
        below, above = np.where(short, at, below), np.where(short, above, at)
        with np.errstate(all="ignore"):
            # A step along the power law that has this value and slope.
            newton = at * (target[rows] / value) ** (value / (slope * at))
            trusted = (
                (value > 0)
                & (slope > 0)
                & (slope < np.inf)
                & (newton >= below)
                & (newton <= above)
                & ((attempt < 8) | (attempt % 2 == 0))
            )
            halfway = np.where(short & (above == np.inf), np.inf, np.where(below > 0, np.sqrt(below * above), at / 4))
        following = np.minimum(
            np.clip(np.where(trusted, newton, halfway), at / _GROWTH, at * (2 if plateau_ends else _GROWTH)),
            reach[rows],
        )
        flat = plateau_ends & (at > 4 * guess[rows]) & (np.abs(slope) * at < 1e-4)
        unreached = short & ((at >= reach[rows]) | flat)
        arrived = (
            trusted & (np.abs(newton - at) < _TOLERANCE * at) & (np.abs(value - target[rows]) < 0.02 * target[rows])
        )
        settled = arrived | (above - below < 1e-6 * at) | unreached
        answer[rows[settled]] = np.where(unreached, np.inf, following)[settled]
        rows, at, below, above = (item[~settled] for item in (rows, following, below, above))
    return answer
