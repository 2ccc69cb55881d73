"""Values that count as formulas but that Python computes, such as the shares of a pdf in the bins of a channel."""

from typing import Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.tables import Dependencies
from templfit.expression.jets import Jet, Numeric, plain


class Family(Protocol):
    """Variables that are computed together, from the same parameters."""

    slots: list[int]

    @property
    def index(self) -> Array:
        """[arguments, slots]: their places among the parameters."""

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Numeric:
        """[N, slots], with derivatives in the arguments."""

    def folding(self) -> set[int]:
        """The arguments in which it need not be monotonic."""


class FamilyPoint:
    """A family at the point evaluated last. It is not computed again while only other parameters move."""

    def __init__(self, family: Family, size: int, arguments: Array, dependencies: Dependencies) -> None:
        """``size`` counts all parameters, and ``arguments`` are those of all formulas."""
        self._family = family
        self._slots = np.array(family.slots)
        self._positions = family.index[:, 0]
        self._columns = np.searchsorted(arguments, self._positions)
        self._width = len(arguments)
        ranks = np.unique(self._positions, return_inverse=True)[1]
        self._slope_places = dependencies.starts[self._slots] + ranks[:, None]
        self._x = np.zeros((1, size))
        self._softness = 0.0
        self._key: tuple[bytes, float] | None = None
        self._values = np.empty(len(self._slots))
        self._jet: Jet | None = None

    def evaluate(self, arguments: Array, softness: float, values: Array) -> None:
        used = arguments[self._columns]
        key = (used.tobytes(), softness)
        if key != self._key:
            self._key = None  # in case it fails
            self._jet = None
            self._x[0, self._positions] = used
            self._softness = softness
            self._values[:] = np.ravel(plain(self._family.evaluate(self._x, softness, False)))
            self._key = key
        values[self._slots] = self._values

    def _derivatives(self) -> Jet:
        if self._jet is None:
            found = self._family.evaluate(self._x, self._softness, True)
            self._jet = found if isinstance(found, Jet) else Jet(found, {}, {})
        return self._jet

    def differentiate(self, slopes: Array) -> None:
        for k, slope in self._derivatives().first.items():
            slopes[self._slope_places[k]] += np.ravel(slope)

    def bend(self, weights: Array, bending: Array) -> None:
        """The Hessian is ``bending`` plus its transpose."""
        weight = weights[self._slots]
        for (i, j), bend in (self._derivatives().second or {}).items():
            total = np.sum(weight * bend)
            bending[self._columns[i] * self._width + self._columns[j]] += total / 2 if i == j else total
