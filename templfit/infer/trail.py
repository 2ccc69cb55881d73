"""The fits that were done along the profile of one parameter, as starts for the next."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.sweeps import Sweeps
from templfit.optimize.batch import Minima

# A profile is continuous. A fit is off its floor if it lies above a neighbour by this many times what their slopes
# allow, and by this much more in -ln L.
_STEEPER = 2.0
_NOISE = 1e-3
_MOST_VALLEYS = 6
_SMOOTH_ROUNDS = 5  # The search along a smooth profile is over by then, and need not pay for that check.


class Trail:
    """A fit that turns out to have missed the lowest valley is forgotten, so that it leads no others astray."""

    def __init__(self, position: int, minima: Array) -> None:
        """``minima`` are points on the profile that are never forgotten."""
        self._position = position
        self._minima = minima
        self._x = minima[:0]
        self._values = np.zeros(0)
        self._slopes = np.zeros(0)
        self._rounds = 0

    def nearest(self, places: Array) -> Array:
        """A start for each value of the parameter."""
        self._rounds += 1
        if self._rounds > _SMOOTH_ROUNDS:
            self._forget_strays()
        known = np.concatenate([self._minima, self._x])
        starts: Array = known[np.abs(places[:, None] - known[:, self._position]).argmin(axis=1)]
        return starts

    def beyond(self, places: Array) -> Array:
        """Another start for each value: the nearest fit on the other side than the nearest of all, if there is one."""
        known = np.concatenate([self._minima, self._x])
        offsets = known[:, self._position] - places[:, None]
        nearest = np.take_along_axis(offsets, np.abs(offsets).argmin(axis=1, keepdims=True), axis=1)
        starts: Array = known[np.lexsort([np.abs(offsets), offsets * nearest >= 0])[:, 0]]
        return starts

    def valleys(self, place: float, sweeps: Sweeps) -> Array:
        """Starts for one value of the parameter: the nearest fit, and the nearest in other cells of the sweeps."""
        known = np.concatenate([self._minima, self._x])
        known = known[np.abs(known[:, self._position] - place).argsort(kind="stable")]
        cells = [np.searchsorted(values, known[:, k]) for k, values in sweeps.items() if k != self._position]
        firsts = np.unique(cells, axis=1, return_index=True)[1]
        starts: Array = known[np.sort(firsts)[:_MOST_VALLEYS]]
        return starts

    def begin_again(self, minima: Array) -> None:
        """Forget the fits so far, for these points that are known to be on the profile."""
        self._minima = np.concatenate([self._minima, minima])
        self._x = self._x[:0]
        self._values = self._values[:0]
        self._slopes = self._slopes[:0]

    def add(self, found: Minima, chosen: Array) -> None:
        usable = chosen & found.converged & (found.value < np.inf)
        self._x = np.concatenate([self._x, found.x[usable]])
        self._values = np.concatenate([self._values, found.value[usable]])
        self._slopes = np.concatenate([self._slopes, found.gradient[usable, self._position]])

    def _forget_strays(self) -> None:
        places = self._x[:, self._position]
        kept = places.argsort()
        while (strays := _strays(places[kept], self._values[kept], self._slopes[kept])).size:
            kept = np.delete(kept, strays)
        self._x = self._x[kept]
        self._values = self._values[kept]
        self._slopes = self._slopes[kept]


def _strays(places: Array, values: Array, slopes: Array) -> Array:
    """Of the fits at these rising places, those that lie too far above a neighbour."""
    rises = np.diff(values)
    allowed = np.maximum(np.abs(slopes[:-1]), np.abs(slopes[1:])) * np.diff(places)
    cells = np.flatnonzero(np.abs(rises) > _STEEPER * allowed + _NOISE)
    return np.where(rises[cells] > 0, cells + 1, cells)
