"""The predicted yields against the counts of one data set."""

from math import inf
from typing import final

from templfit.engine.loops.bins import BinTable
from templfit.engine.loops.floors import floor_bend, floor_slope, floored
from templfit.engine.loops.poisson import count_deviance, poisson_bend, poisson_deviance, poisson_slope
from templfit.engine.loops.prediction import Prediction
from templfit.engine.loops.vectors import Owner
from templfit.engine.native import Vector, native


@final
class Counts(Owner):
    # The derivatives of each bin's term, in its yield before the floor.
    slopes: Vector
    bends: Vector

    _table: BinTable
    _prediction: Prediction
    _observed: Vector
    _is_fitted: Vector
    _are_plain: bool  # whether all are fitted, Poisson and without a floor

    def __init__(self, prediction: Prediction) -> None:
        super().__init__()
        self._prediction = prediction
        self._table = prediction.table
        self.slopes = self.zeros(self._table.bins)
        self.bends = self.zeros(self._table.bins)
        self._observed = self.zeros(self._table.bins)
        self._is_fitted = self.zeros(self._table.bins)

    @native
    def choose(self, observed: Vector, is_fitted: Vector) -> None:
        """Both are in the model's order of bins."""
        plain = 0
        for bin_ in range(self._table.bins):
            self._observed[bin_] = observed[self._table.positions[bin_]]
            self._is_fitted[bin_] = is_fitted[self._table.positions[bin_]]
            if self._is_fitted[bin_] and self._table.errors[bin_] == 0 and self._table.floors[bin_] == -inf:
                plain += 1
        self._are_plain = plain == self._table.bins

    @native
    def expected(self, bin_: int) -> float:
        return floored(self._prediction.yields[bin_], self._table.floors[bin_], self._prediction.softness)

    @native
    def value(self) -> float:
        softness = self._prediction.softness
        total = 0.0
        for bin_ in range(self._table.bins):
            if self._are_plain:
                total += poisson_deviance(self._prediction.yields[bin_], self._observed[bin_], softness)
            elif self._is_fitted[bin_]:
                total += count_deviance(self.expected(bin_), self._observed[bin_], self._table.errors[bin_], softness)
        return total

    @native
    def differentiate(self, is_exact: bool) -> None:
        """Unless ``is_exact``, the bends are means over the counts, and so never negative."""
        if self._are_plain and self._prediction.softness == 0:  # Without branches, the loop runs in vectors.
            for bin_ in range(self._table.bins):
                expected = self._prediction.yields[bin_]
                count = self._observed[bin_]
                self.slopes[bin_] = poisson_slope(expected, count, 0.0)
                self.bends[bin_] = poisson_bend(expected, count, 0.0, is_exact)
            return
        for bin_ in range(self._table.bins):
            if self._is_fitted[bin_]:
                self._differentiate(bin_, is_exact)
            else:
                self.slopes[bin_] = 0.0
                self.bends[bin_] = 0.0

    @native
    def _differentiate(self, bin_: int, is_exact: bool) -> None:
        softness = self._prediction.softness
        expected = self.expected(bin_)
        count = self._observed[bin_]
        error = self._table.errors[bin_]
        if error == 0:
            slope = poisson_slope(expected, count, softness)
            bend = poisson_bend(expected, count, softness, is_exact)
        else:
            bend = 1 / (error * error)
            slope = (expected - count) * bend
        passed = floor_slope(self._prediction.yields[bin_], self._table.floors[bin_], softness)
        corner = floor_bend(self._prediction.yields[bin_], self._table.floors[bin_], softness)
        self.slopes[bin_] = slope * passed
        self.bends[bin_] = bend * passed * passed + corner * (slope if is_exact else abs(slope))

    @native
    def misfit(self) -> float:
        """The value, with each term replaced by the parabola that its derivatives give."""
        total = 0.0
        for bin_ in range(self._table.bins):
            if self.bends[bin_] > 0:
                total += self.slopes[bin_] * self.slopes[bin_] / (2 * self.bends[bin_])
        return total
