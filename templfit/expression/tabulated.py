"""A smooth function that is known on an even grid, with a quintic through the six nearest nodes in between."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyder

from templfit.base.arrays import Array
from templfit.expression.jets import Jet, Value, linear, plain

MARGIN = 3  # nodes beyond each end
_POWERS = np.arange(6)
_COEFFICIENTS = np.linalg.inv(np.vander(np.arange(-2.0, 4.0), increasing=True))


def grid(low: float, high: float, cells: int) -> Array:
    return low + (high - low) / cells * np.arange(-MARGIN, cells + MARGIN + 1)


def spread(nodes: Array, points: Array, masses: Value, shifts: Value = 0.0) -> Value:
    """The density at the nodes that has the same integrals with smooth functions as ``masses`` at the points.

    ``shifts`` are zeros whose derivatives are those of the points.
    """
    step = nodes[1] - nodes[0]
    steps = (points - nodes[0]) / step
    cells = steps.astype(int)
    powers = np.vander(steps - cells, len(_POWERS), increasing=True)
    places = (cells[:, None] + _POWERS - 2).clip(0, len(nodes) - 1).ravel()

    def taylor_term(order: int, factors: Value) -> Value:
        coefficients = polyder(_COEFFICIENTS, order, 1 / step) / (math.factorial(order) * step)
        shares = powers[:, : len(coefficients)] @ coefficients
        return linear(lambda terms: np.bincount(places, (shares.T * terms).T.ravel(), len(nodes)), factors)

    density = taylor_term(0, masses)
    if isinstance(shifts, Jet):
        masses = masses * shifts
        density = density + taylor_term(1, masses)
        if shifts.second is not None:
            density = density + taylor_term(2, masses * shifts)
    return density


class Tabulated:
    """``values`` are those at ``grid(low, high, cells)``, with or without derivatives in parameters."""

    def __init__(self, low: float, high: float, values: Value) -> None:
        self.cells = len(plain(values)) - 2 * MARGIN - 1
        self.low, self.step = low, (high - low) / self.cells
        windows = np.arange(self.cells) + _POWERS[:, None] + MARGIN - 2
        self.coefficients = linear(lambda own: _COEFFICIENTS @ own[windows], values)  # [6, cells]

    def _locate(self, x: Value) -> tuple[Array, Value]:
        steps = np.clip((x - self.low) / self.step, 0, self.cells)
        cell = np.fmin(plain(steps), self.cells - 1).astype(int)
        return cell, steps - cell

    def at(self, x: Value) -> Value:
        """Beyond the grid, the value at its end."""
        cell, part = self._locate(x)
        if not isinstance(part, Jet):
            return linear(lambda table: _horner([row.take(cell) for row in table], part), self.coefficients)
        return _horner([linear(lambda table, k=k: table[k].take(cell), self.coefficients) for k in _POWERS], part)

    @cached_property
    def _integrated(self) -> Value:
        def integrated(table: Array) -> Array:
            raised = table * (self.step / (_POWERS[:, None] + 1))
            return np.vstack([np.append(0, raised.sum(axis=0).cumsum()[:-1]), raised])

        return linear(integrated, self.coefficients)

    def primitive(self, x: Any) -> Value:
        cell, part = self._locate(x)
        return linear(lambda table: _horner([row.take(cell) for row in table], part), self._integrated)


def _horner(coefficients: list[Value], x: Value) -> Value:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
