"""Gaussian constraints whose measured value is confined to a range, so that their normalisation varies."""

from dataclasses import dataclass
from math import erf, erfc, exp, log

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.vectors import Owner, Rows
from templfit.engine.native import Index, Vector, as_vector, native

_FARTHEST = 25.0  # sigmas. An end beyond this is as good as none, and so far outside its range the share is held.
_ROOT_HALF = 0.7071067811865476
_PEAK = 0.3989422804014327  # of the standard normal density


@dataclass
class Cuts(Owner):
    """Each adds to -ln L the logarithm of its Gaussian's share within the range, less that at the measured value."""

    count: int
    parameters: Index
    sigmas: Vector
    lows: Vector
    highs: Vector

    @native
    def value(self, x: Vector, auxiliary: Vector) -> float:
        total = 0.0
        for i in range(self.count):
            k = self.parameters[i]
            total += log(self._share(i, x[k]) / self._share(i, auxiliary[k]))
        return total

    @native
    def differentiate(self, x: Vector, is_exact: bool, gradient: Vector, diagonal: Vector) -> None:
        """Adds to those of the whole Gaussians."""
        for i in range(self.count):
            k = self.parameters[i]
            sigma = self.sigmas[i]
            if self._held(i, x[k]) == x[k]:
                shift = self._shift(i, x[k])
                gradient[k] += shift / sigma
                if is_exact:
                    low = self._pull(i, self.lows[i], x[k])
                    high = self._pull(i, self.highs[i], x[k])
                    moment = (low * _density(low) - high * _density(high)) / self._share(i, x[k])
                    diagonal[k] += (moment - shift * shift) / (sigma * sigma)

    @native
    def _held(self, i: int, centre: float) -> float:
        reach = _FARTHEST * self.sigmas[i]
        return min(max(centre, self.lows[i] - reach), self.highs[i] + reach)

    @native
    def _pull(self, i: int, end: float, centre: float) -> float:
        pull = (end - self._held(i, centre)) / self.sigmas[i]
        return min(max(pull, -_FARTHEST - 1), _FARTHEST + 1)

    @native
    def _share(self, i: int, centre: float) -> float:
        """By the differences that keep their digits."""
        low = self._pull(i, self.lows[i], centre) * _ROOT_HALF
        high = self._pull(i, self.highs[i], centre) * _ROOT_HALF
        if low > 1:
            return (erfc(low) - erfc(high)) / 2
        if high < -1:
            return (erfc(-high) - erfc(-low)) / 2
        return (erf(high) - erf(low)) / 2

    @native
    def _shift(self, i: int, centre: float) -> float:
        """Of the mean of the measured value from the centre, in sigmas."""
        low = self._pull(i, self.lows[i], centre)
        high = self._pull(i, self.highs[i], centre)
        return (_density(low) - _density(high)) / self._share(i, centre)

    def shares(self, centres: Array) -> Array:
        """For ``centres[rows, cuts]``."""
        return self._of_each(centres, False)

    def means(self, centres: Array) -> Array:
        """Of the measured values."""
        return self._of_each(centres, True)

    def _of_each(self, centres: Array, wants_means: bool) -> Array:
        count: int = len(centres)
        rows = Rows(centres, count, self.count)
        found = np.empty(count * self.count)
        values = as_vector(found)
        for row in range(count):
            for i in range(self.count):
                centre = rows.at(row)[i]
                mean = self._held(i, centre) + self.sigmas[i] * self._shift(i, centre)
                values[row * self.count + i] = mean if wants_means else self._share(i, centre)
        return found.reshape(count, self.count)


@native
def _density(pull: float) -> float:
    return _PEAK * exp(-pull * pull / 2)
