"""Where a p-value from toys, known at some values of the POI, lies above a level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.toys.counting import Tail

FORBIDDEN = Tail(0.0, 0.0, False)  # at a value at which the data cannot occur
_SURE = 2.0  # errors
_WINDOW = 1.8  # in the logarithm of a p-value: the points that a crossing is fitted to
_CURVATURE = 0.4  # how large that logarithm's second-order term may be, if the first is 1
_CUBIC = 0.08  # and the third


class Edge(NamedTuple):
    """The outermost accepted point of a piece, on its low (-1) or high (1) side."""

    last: int
    side: int

    @property
    def beyond(self) -> int:
        return self.last + self.side


class Estimate(NamedTuple):
    value: float
    error: float


UNKNOWN = Estimate(np.nan, np.nan)


class _Fitted(NamedTuple):
    zero: Estimate
    chi_square: float


def _fit_zero(places: Array, heights: Array, noise: Array, guess: float, side: int) -> _Fitted:
    """Where a curve that falls towards this side passes 0, near the guess."""
    # In units in which the curve falls by about 1, it is a line with a little curvature and less of anything else.
    unit = side * np.ptp(places) / max(np.ptp(heights), 1e-9)
    steps = (places - guess) / unit
    weights = 1 / np.hypot(noise, _CUBIC * np.abs(steps) ** 3)
    design = np.vander(steps, 3, increasing=True) * weights[:, None]
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 0, _CURVATURE**-2]))
    coefficients = covariance @ design.T @ (heights * weights)
    height, slope, curvature = coefficients
    chi_square = float(np.square(design @ coefficients - heights * weights).sum() + (curvature / _CURVATURE) ** 2)
    if not slope < 0 or abs(height / slope) > np.ptp(steps):
        return _Fitted(Estimate(float(guess), float(np.ptp(places) / 2)), chi_square)
    lever = (-height / slope) ** np.arange(3)
    error = abs(unit) * np.sqrt(lever @ covariance @ lever) / -slope
    return _Fitted(Estimate(float(guess + unit * lever[1]), float(error)), chi_square)


def _mixed(first: Estimate, second: Estimate, share: float) -> Estimate:
    """The mean and spread if the second is right with the probability ``share``."""
    difference = second.value - first.value
    variance = (1 - share) * first.error**2 + share * second.error**2 + share * (1 - share) * difference**2
    return Estimate(first.value + share * difference, float(np.sqrt(variance)))


class Acceptance:
    """A value is accepted if its p-value is above the level. "Surely" means by twice its error."""

    def __init__(self, values: Sequence[float], tails: Sequence[Tail], level: float) -> None:
        self.values = np.array(values)
        self.level = level
        self.p, self.errors, self.is_bound = map(np.array, zip(*tails, strict=True))
        self.accepted = (self.p > level) & ~self.is_bound
        self.surely_accepted = self.accepted & (self.p - _SURE * self.errors > level)
        self.surely_rejected = np.where(self.is_bound, self.p, self.p + _SURE * self.errors) < level
        self.undecided = ~self.surely_accepted & ~self.surely_rejected

    def pieces(self) -> list[tuple[Edge, Edge]]:
        """Noise makes no gap: two pieces have a point between them that is surely rejected."""
        accepted = np.flatnonzero(self.accepted)
        gaps_before = np.cumsum(self.surely_rejected)[accepted]
        runs = [accepted[gaps_before == count] for count in np.unique(gaps_before)]
        return [(Edge(int(run[0]), -1), Edge(int(run[-1]), 1)) for run in runs]

    def is_open(self, edge: Edge) -> bool:
        """Whether no value beyond it was tested."""
        return not 0 <= edge.beyond < len(self.values)

    def first_from(self, start: int, step: int, marked: Array) -> int:
        """The first marked point on the way from ``start``, or else the last point."""
        index = start
        while not marked[index] and 0 <= index + step < len(marked):
            index += step
        return index

    def flank(self, edge: Edge) -> Array:
        """The points around an edge over which the p-value falls, as far as the noise shows."""
        ends = []
        for start, step, sure in (
            (edge.last, -edge.side, ~self.undecided),
            (edge.beyond, edge.side, self.surely_rejected),
        ):
            index = self.first_from(start, step, sure)
            while 0 <= index + step < len(self.p) and (self.p[index] - self.p[index + step]) * step * edge.side > 0:
                index += step
            ends.append(index)
        return np.arange(min(ends), max(ends) + 1)

    def fitted_points(self, edge: Edge) -> Array:
        """Those of the flank that are near enough to the level to tell where it is crossed."""
        flank = self.flank(edge)
        ratios = self.p[flank] / self.level
        near: Array = flank[(ratios > np.exp(-_WINDOW)) & (ratios < np.exp(_WINDOW)) & ~self.is_bound[flank]]
        return near

    def smooth_crossing(self, edge: Edge) -> Estimate:
        """Where a p-value without jumps passes the level, from a fit to its logarithm."""
        if self.is_open(edge) or self.p[edge.beyond] > self.level:
            return UNKNOWN
        pair = np.array([edge.beyond, edge.last])
        if self.p[edge.beyond] == 0:
            return Estimate(float(self.values[pair].mean()), float(np.ptp(self.values[pair]) / 2))
        near = self.fitted_points(edge)
        if len(near) < 3:
            near = np.union1d(near, pair)
        values = self.values[near]
        heights = np.log(self.p[near] / self.level)
        noise = np.maximum(self.errors[near] / self.p[near], 1e-4)
        pair_heights = np.log(self.p[pair] / self.level)
        plain = _fit_zero(values, heights, noise, np.interp(0, pair_heights, self.values[pair]), edge.side)
        if min(values[0], *self.values[pair]) <= 0:
            return plain.zero
        # If the signal saturates, the curve bends too much for that fit, but far less in the logarithm of the POI.
        guess = np.interp(0, pair_heights, np.log(self.values[pair]))
        logarithmic = _fit_zero(np.log(values), heights, noise, guess, edge.side)
        value = float(np.exp(logarithmic.zero.value))
        bent = Estimate(value, value * logarithmic.zero.error)
        log_odds = (plain.chi_square - logarithmic.chi_square) / 2
        return _mixed(plain.zero, bent, share=float(1 + np.tanh(log_odds / 2)) / 2)

    def bracket(self, edge: Edge) -> list[int]:
        """The last point that is surely inside, and the first that is surely outside, in rising order."""
        inside = self.first_from(edge.last, -edge.side, ~self.undecided)
        return sorted([inside, self.first_from(edge.last, edge.side, self.surely_rejected)])

    def stepped_crossing(self, edge: Edge) -> Estimate:
        """With few events a p-value can jump and have plateaus, so this error comes from the bracket, not a slope."""
        if self.is_open(edge):
            return UNKNOWN
        inner, outer = self.values[[edge.last, edge.beyond]]
        fall = max(self.p[edge.last] - self.p[edge.beyond], 1e-12)
        end = inner + min((self.p[edge.last] - self.level) / fall, 1.0) * (outer - inner)
        return Estimate(float(end), float(np.abs(self.values[self.bracket(edge)] - end).max() / 2))
