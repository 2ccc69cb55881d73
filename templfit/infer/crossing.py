"""Where rising curves reach their targets, for a batch of curves whose every point costs a fit."""

from collections.abc import Callable

import numpy as np

from templfit.base.arrays import Array

# From the numbers of some curves and a place on each, their heights and slopes. A height is infinite where the place
# is not allowed, and NaN where its fit failed.
Heights = Callable[[Array, Array], tuple[Array, Array]]

_ROUNDS = 120
_TOLERANCE = 3e-4  # on the last Newton step, which leaves an error of about its square
_CLOSE = 0.02  # of the target: how near the height must be for that step to be trusted
_COLLAPSED = 1e-6  # the relative width at which a bracket is the answer
_BEYOND = 1e-4  # how far past a point without a fit the second attempt is made
_NEWTON_ROUNDS = 8  # after these, every other step halves the bracket
_FURTHEST = 1e9  # times the first guess
_FLOOR = 1e-2  # of the target: lower heights may be the noise of a level valley, and their slopes say nothing
_CUSP = 1e6  # a curve that grows like a higher power is at the cusp of a root, where a step goes nowhere
_PLATEAU = 1e-3  # a curve has levelled off when it grows like a lower power of the distance


def crossings(heights: Heights, guess: Array, target: Array, reach: Array, growth: float) -> Array:
    """The distances at which curves that are below their targets at 0 meet them, or stop being allowed.

    No step multiplies the distance by more than ``growth``. The answer is infinite where a curve is still below its
    target at ``reach``, or levels off with no end to its reach. It is NaN where the search does not settle.
    """
    answer = np.full(len(guess), np.nan)
    endless = np.isinf(reach)
    reach = np.where(endless, _FURTHEST * guess, reach)
    rows = np.arange(len(guess))
    at = np.minimum(guess, reach)
    below = np.zeros(len(at))
    above = np.full(len(at), np.inf)
    height_above = np.zeros(len(at))
    retried = np.zeros(len(at), bool)
    for attempt in range(_ROUNDS):
        if not rows.size:
            break
        height, slope = heights(rows, at)
        short = height < target[rows]
        below = np.where(short, at, below)
        above = np.where(short, above, at)
        height_above = np.where(short, height_above, height)

        newton = _power_law_step(at, height, slope, target[rows])
        trusted = (newton >= below) & (newton <= above)
        if attempt >= _NEWTON_ROUNDS and attempt % 2:
            trusted &= above == np.inf
        following = np.where(trusted, newton, _halfway(below, above))
        following = np.minimum(np.clip(following, at / growth**2, at * growth), reach[rows])

        arrived = trusted & (np.abs(newton - at) < _TOLERANCE * at) & (np.abs(height / target[rows] - 1) < _CLOSE)
        collapsed = (above - below < _COLLAPSED * at) | (above < guess[rows] / _FURTHEST**2)
        # A fit that had no good start at first has one now, so it gets a second chance.
        retry = collapsed & ~np.isfinite(height_above) & ~retried
        following = np.where(retry, np.minimum(above * (1 + _BEYOND), reach[rows]), following)
        above = np.where(retry, np.inf, above)
        retried |= retry
        is_level = endless[rows] & (at > growth**2 * guess[rows]) & (np.abs(slope) * at < _PLATEAU * height)
        unreached = short & (above == np.inf) & ((at >= reach[rows]) | is_level)

        bracketed = collapsed & ~retry
        is_found = arrived | (bracketed & ~np.isnan(height_above))
        answer[rows[is_found]] = following[is_found]
        answer[rows[unreached]] = np.inf
        going = ~(arrived | bracketed | unreached)
        at = following
        rows, at, below, above, height_above, retried = (
            item[going] for item in (rows, at, below, above, height_above, retried)
        )
    return answer


def _power_law_step(at: Array, height: Array, slope: Array, target: Array) -> Array:
    """Where the power law with this height and slope meets the target; NaN if the curve does not rise here."""
    with np.errstate(all="ignore"):
        newton = at * (target / height) ** (height / (slope * at))
        return np.where(
            (height > _FLOOR * target) & (height < np.inf) & (slope > 0) & (slope * at < _CUSP * height), newton, np.nan
        )


def _halfway(below: Array, above: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where(below > 0, np.sqrt(below * above), above / 4)
