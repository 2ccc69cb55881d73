"""The fits that were done along the profile of one parameter, as starts for the next."""

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Minima

# A profile is continuous. A fit is off its floor if it lies above a neighbour by this many times what their slopes
# allow, and by this much more in -ln L.
_STEEPER = 2.0
_NOISE = 1e-3


class Trail:
    """A fit that turns out to have missed the lowest valley is forgotten, so that it leads no others astray."""

    def __init__(self, position: int, minima: Array) -> None:
        """``minima`` are points on the profile that are never forgotten."""
        self._position = position
        self._minima = minima
        self._x = minima[:0]
        self._values = np.zeros(0)
        self._slopes = np.zeros(0)

    def nearest(self, places: Array) -> Array:
        """A start for each value of the parameter."""
        known = np.vstack([self._minima, self._x])
        starts: Array = known[np.abs(places[:, None] - known[:, self._position]).argmin(axis=1)]
        return starts

    def add(self, found: Minima) -> None:
        usable = found.converged & (found.value < np.inf)
        self._x = np.vstack([self._x, found.x[usable]])
        self._values = np.append(self._values, found.value[usable])
        self._slopes = np.append(self._slopes, np.abs(found.gradient[usable, self._position]))
        while (astray := self._astray()).size:
            self._x = np.delete(self._x, astray, axis=0)
            self._values = np.delete(self._values, astray)
            self._slopes = np.delete(self._slopes, astray)

    def _astray(self) -> Array:
        places = self._x[:, self._position]
        order = places.argsort()
        left = order[:-1]
        right = order[1:]
        rises = self._values[right] - self._values[left]
        allowed = np.maximum(self._slopes[left], self._slopes[right]) * (places[right] - places[left])
        higher: Array = np.where(rises > 0, right, left)[np.abs(rises) > _STEEPER * allowed + _NOISE]
        return higher
