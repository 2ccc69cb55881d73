"""Integrable singularities. Panels shrink towards each, and the last stretch is taken as a power of the distance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain

_RATIO = 4.0  # of the distances of a panel's ends from the pole; ten Gauss nodes then integrate any power to 1e-9
_DEEPEST = 1e-50  # of the first panel; the derivatives of a power still fit in a float there
_CLOSEST_NODE = 1e-95  # likewise, for a single node
_FEWEST_FLOATS = 16  # across a panel
_FLOATS_TO_A_NODE = 4096  # Nearer to the pole, a formula such as 1 - x^2 has few digits.
_DIVERGENT = 1 - 1e-5  # If each panel holds this much of the one before, their sum has no limit.
_STEADY = 3  # steps over which an extrapolation must hold, since a single one may agree by chance
_EXACT = 1e-13  # An extrapolation that changes by less is as good as any.
_USABLE = 1e-4  # One that changes by more has no limit.
_ZOOM_POINTS = 129
_ZOOMS = 24
_LAGUERRE_NODE = 2 + np.sqrt(2)  # the outer of the two nodes that give the first moments of exp(-t)


@dataclass(frozen=True)
class Core:
    """The stretch from a ``pole`` to pole + ``reach``, which is negative on the lower side.

    ``power`` is that of the distance in the integral, for the largest of the integrands.
    """

    pole: float
    reach: float
    power: float

    @property
    def ends(self) -> list[float]:
        return sorted([self.pole, self.pole + self.reach])

    def holds(self, starts: Array, ends: Array) -> Array:
        low, high = self.ends
        return (starts >= low) & (ends <= high)

    def next_panels(self) -> tuple[Array, Array]:
        """The starts and ends of the two panels that lie next outward."""
        return between(self.pole + self.reach * _RATIO ** np.arange(3))

    def integral(self, inner: Numeric, outer: Numeric, low: Plain, high: Plain) -> Numeric:
        """Over the part of the core between low and high, from the integrals over its ``next_panels``."""
        ratio = _ratio(inner, outer)
        power = fn.log(ratio) * (-1 / np.log(_RATIO))

        def share_within(x: Plain) -> Numeric:
            distance = np.minimum((x - self.pole) / self.reach, 1.0)
            return fn.where(distance > 0, fn.exp(power * np.log(distance)), 0.0)

        return _rest(inner, ratio) * (share_within(high) - share_within(low)) * math.copysign(1, self.reach)

    def quantile(self, levels: Array) -> Array:
        """The places within which these shares of the core lie. None is the pole itself."""
        closest = max(np.spacing(abs(self.pole)), np.finfo(float).tiny)
        distances = np.maximum(abs(self.reach) * levels ** (1 / self.power), closest)
        places: Array = self.pole + np.sign(self.reach) * distances
        return places

    def nodes_and_weights(self) -> tuple[Array, Array]:
        """Two nodes that give the integral, the mean logarithm of the distance and, if floats reach, its variance."""
        resolved = min(_FLOATS_TO_A_NODE * np.spacing(abs(self.pole)), abs(self.reach) / _RATIO)
        closest = max(resolved, _CLOSEST_NODE * max(abs(self.reach), 1.0))
        # The depth, -power ln(distance / reach), is distributed as exp(-depth).
        deep = min(_LAGUERRE_NODE, self.power * np.log(abs(self.reach) / closest))
        shallow = 1 - 1 / (deep - 1) if deep > 2 else 0.0
        nodes = self.quantile(np.exp(-np.array([shallow, deep])))
        distances = np.abs(nodes - self.pole)
        shallow, deep = self.power * np.log(abs(self.reach) / distances)
        shares = np.array([deep - 1, 1 - shallow]) / (deep - shallow)
        return nodes, shares * distances * np.exp([shallow, deep]) / self.power


def between(places: Array) -> tuple[Array, Array]:
    """The starts and ends of the panels between places that rise or fall."""
    return np.minimum(places[:-1], places[1:]), np.maximum(places[:-1], places[1:])


def _ratio(inner: Numeric, outer: Numeric) -> Numeric:
    ratio = inner / outer
    return fn.where(plain(ratio) > 0, ratio, 1 / _RATIO)  # Where the integrand is 0, any ratio does.


def _rest(inner: Numeric, ratio: Numeric) -> Numeric:
    """The sum of the geometric series that goes on from a panel."""
    return fn.where(plain(ratio) < _DIVERGENT, inner * ratio / (1 - ratio), np.nan)


def locate(size: Callable[[Array], Array], low: float, high: float) -> float:
    """The float between low and high at which ``size`` is largest. It is 0 if that is among them."""
    if low <= 0 <= high:
        return 0.0
    for _ in range(_ZOOMS):
        places = np.linspace(low, high, _ZOOM_POINTS)
        sizes = size(places)
        best = int(np.argmax(np.where(np.isnan(sizes), 0.0, sizes)))
        if high - low < _ZOOM_POINTS * np.spacing(abs(places[best])) / 2:
            break
        low = places[max(best - 1, 0)]
        high = places[min(best + 1, _ZOOM_POINTS - 1)]
    # A pdf that is cut off at its pole is 0 or NaN there, and largest at the next float.
    around = places[best] + np.spacing(abs(places[best])) * np.array([-1.0, 1.0])
    blank = around[~(size(around) > 0)]
    return float(blank[0] if len(blank) == 1 and np.isfinite(sizes[best]) else places[best])


def approach(integrals: Callable[[Array, Array], Array], pole: float, reach: float) -> tuple[Array, Core] | None:
    """The edges of panels from pole + reach towards the pole, and the core that they leave; None if there is no limit.

    ``integrals`` takes starts and ends of panels, and gives [panels, integrands]. Near a pole other than 0 the nodes
    are rounded, so the panels stop where the extrapolated sum is steadiest.
    """
    closest = max(_FEWEST_FLOATS * np.spacing(abs(pole)), _DEEPEST * abs(reach))
    count = int(np.log(abs(reach) / closest) / np.log(_RATIO))
    if count < _STEADY + 2:
        return None
    first = np.sign(reach) * 2.0 ** np.floor(np.log2(abs(reach)))  # Powers of 2 are added to the pole without rounding.
    distances = first / _RATIO ** np.arange(count + 1)
    parts = integrals(*between(pole + distances))
    ratios = np.asarray(_ratio(parts[1:], parts[:-1]))
    rests = np.asarray(_rest(parts[1:], ratios))
    sums = parts.cumsum(axis=0)[1:] + rests
    sizes = np.abs(sums[1:])
    changes = (np.abs(np.diff(sums, axis=0)) / (sizes + 1e-9 * sizes.max(axis=1, keepdims=True) + 1e-300)).max(axis=1)
    # A sum may also be steady because all that matters lies closer to the pole.
    seen = np.abs(parts).cumsum(axis=0)[2:] + np.abs(rests[1:])
    changes[(seen < 0.9 * np.abs(parts).sum(axis=0, where=np.isfinite(parts))).any(axis=1)] = np.inf
    changes = np.lib.stride_tricks.sliding_window_view(changes, _STEADY).max(axis=1)
    changes = np.where(np.isnan(changes), np.inf, np.maximum(changes, _EXACT))
    if not changes.min() < _USABLE:
        return None
    last = np.flatnonzero(changes == changes.min())[-1] + _STEADY  # a row of the sums
    power = -np.log(ratios[last, np.abs(parts[last + 1]).argmax()]) / np.log(_RATIO)
    return pole + distances[: last + 3], Core(pole, distances[last + 2], power)
