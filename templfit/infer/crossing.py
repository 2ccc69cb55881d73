"""Where rising curves reach their targets, for a batch of curves whose every point costs a fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array

# From the numbers of some curves and a place on each, their heights and slopes. A height is infinite where the place
# is not allowed, and NaN where its fit failed.
Heights = Callable[[Array, Array], tuple[Array, Array]]

_ROUNDS = 120
_TOLERANCE = 3e-4  # on the last Newton step, which leaves an error of about its square
_CLOSE = 0.02  # of the target: how near the height must be for that step to be trusted
_COLLAPSED = 1e-6  # the relative width at which a bracket is the answer
_JUMP = 1e-4  # of the target: a curve that is this far above it at the end of such a bracket is not continuous
_NARROW = 0.1  # the relative width of a bracket in which a rise by _CLIFF of the target suggests a jump
_CLIFF = 0.2
_BEYOND = 1e-4  # how far past a jump, or a point without a fit, the second attempt is made
_NEWTON_ROUNDS = 8  # after these, every other step halves the bracket
_FURTHEST = 1e9  # times the first guess
_FLOOR = 1e-2  # of the target: lower heights may be the noise of a level valley, and their slopes say nothing
_PLATEAU = 1e-3  # a curve has levelled off when it grows like a lower power of the distance
# So has one that is still below this part of its target at so many times the first guess. Further out, the parameters
# that cancel the rise run out of digits, and their fits fail or make up a crossing.
_UNMOVED = 1e-3
_FAR = 1e4
_CUSP = 1e6  # a curve that grows like a higher power is at the cusp of a root, where a step goes nowhere


@dataclass
class _Brackets:
    """What is known of the curves whose search goes on."""

    curves: Array  # their numbers
    below: Array  # the furthest distance at which a curve was below its target
    above: Array  # the nearest at which it was not; infinite if there is none
    height_above: Array
    retried: Array  # the distance of the latest second attempt, or 0
    retried_early: Array  # likewise, for one before the bracket had collapsed

    @classmethod
    def unknown(cls, count: int) -> "_Brackets":
        below, height_above, retried, retried_early = np.zeros((4, count))
        return cls(np.arange(count), below, np.full(count, np.inf), height_above, retried, retried_early)

    def __getitem__(self, rows: Array) -> "_Brackets":
        return _Brackets(*(column[rows] for column in vars(self).values()))

    def narrow(self, at: Array, height: Array, is_short: Array) -> None:
        self.below = np.where(is_short, at, self.below)
        self.above = np.where(is_short, self.above, at)
        self.height_above = np.where(is_short, self.height_above, height)

    def reopen(self, collapsed: Array, is_cliff: Array, target: Array, beyond: Array) -> Array:
        """Forgets the upper end of each bracket that seems to hold a jump, and returns which these are.

        A fit that failed, or missed the lowest valley, had no good start at first. It has one now, and so gets a second
        attempt just ``beyond``: once when the bracket is narrow, and once when it has collapsed.
        """
        is_early = is_cliff & ~(self.height_above < (1 + _CLIFF) * target) & (self.below >= self.retried_early)
        is_late = collapsed & ~(self.height_above < (1 + _JUMP) * target) & (self.below >= self.retried)
        retry: Array = is_early | is_late
        if retry.any():
            self.retried_early = np.where(is_early, beyond, self.retried_early)
            self.retried = np.where(is_late, beyond, self.retried)
            self.above = np.where(retry, np.inf, self.above)
        return retry


def crossings(heights: Heights, guesses: Array, targets: Array, reaches: Array, growth: float) -> Array:
    """The distances at which curves that are below their targets at 0 meet them, or stop being allowed.

    No step multiplies the distance by more than ``growth``. The answer is infinite where a curve is still below its
    target at its reach, or levels off with no end to its reach. It is NaN where the search does not settle.
    """
    count = len(guesses)
    answer = np.full(count, np.nan)
    is_endless = np.isinf(reaches)
    reaches = np.where(is_endless, _FURTHEST * guesses, reaches)
    known = _Brackets.unknown(count)
    at = np.minimum(guesses, reaches)
    for attempt in range(_ROUNDS):
        if not at.size:
            break
        guess = guesses[known.curves]
        target = targets[known.curves]
        reach = reaches[known.curves]
        height, slope = heights(known.curves, at)
        is_short = height < target
        known.narrow(at, height, is_short)

        newton = _power_law_step(at, height, slope, target)
        trusted = (newton >= known.below) & (newton <= known.above)
        if attempt >= _NEWTON_ROUNDS and attempt % 2:
            trusted &= known.above == np.inf
        following = np.where(trusted, newton, _halfway(known.below, known.above))
        following = np.minimum(np.clip(following, at / growth**2, at * growth), reach)

        arrived = trusted & (np.abs(newton - at) < _TOLERANCE * at) & (np.abs(height / target - 1) < _CLOSE)
        collapsed = (known.above - known.below < _COLLAPSED * at) | (known.above < guess / _FURTHEST**2)
        is_cliff = is_short & ~trusted & (known.above < (1 + _NARROW) * at)
        beyond = np.minimum(known.above * (1 + _BEYOND), reach)
        retry = known.reopen(collapsed & ~arrived, is_cliff & ~collapsed, target, beyond)
        following = np.where(retry, beyond, following)
        is_level = (at > growth**2 * guess) & (np.abs(slope) * at < _PLATEAU * height)
        is_level |= (at > _FAR * guess) & (height < _UNMOVED * target)
        is_level &= is_endless[known.curves]
        unreached = is_short & (known.above == np.inf) & ((at >= reach) | is_level)

        bracketed = collapsed & ~retry
        is_found = arrived | (bracketed & ~np.isnan(known.height_above))
        answer[known.curves[is_found]] = following[is_found]
        answer[known.curves[unreached]] = np.inf
        going = ~(arrived | bracketed | unreached)
        at = following[going]
        known = known[going]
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
