"""A smooth function that is known on an even grid, with a quintic through the six nearest nodes in between."""

import math
from functools import cached_property, partial

import numpy as np
from numpy.polynomial.polynomial import polyder

from templfit.base.arrays import Array
from templfit.expression.functions import clip
from templfit.expression.jets import Jet, Numeric, linear, plain

MARGIN = 3  # nodes beyond each end
_POWERS = np.arange(6)
_COEFFICIENTS = np.linalg.inv(np.vander(np.arange(-2.0, 4.0), increasing=True))


def grid(low: float, high: float, cells: int) -> Array:
    return low + (high - low) / cells * np.arange(-MARGIN, cells + MARGIN + 1)


def spread(nodes: Array, points: Array, masses: Numeric, shifts: Numeric = 0.0) -> Numeric:
    """The density at the nodes that has the same integrals with smooth functions as ``masses`` at the points.

    ``shifts`` are zeros whose derivatives are those of the points.
    """
    step = nodes[1] - nodes[0]
    steps = (points - nodes[0]) / step
    cells = steps.astype(int)
    powers = np.vander(steps - cells, len(_POWERS), increasing=True)
    places = (cells[:, None] + _POWERS - 2).clip(0, len(nodes) - 1).ravel()

    def taylor_term(order: int, factors: Numeric) -> Numeric:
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

    def __init__(self, low: float, high: float, values: Numeric) -> None:
        self.cells = np.size(plain(values)) - 2 * MARGIN - 1
        self.low = low
        self.step = (high - low) / self.cells
        windows = np.arange(self.cells) + _POWERS[:, None] + MARGIN - 2
        self.coefficients = linear(lambda nodes: _COEFFICIENTS @ nodes[windows], values)  # [6, cells]

    def _locate(self, x: Numeric) -> tuple[Array, Numeric]:
        steps = clip((x - self.low) / self.step, 0, self.cells)
        cell = np.fmin(plain(steps), self.cells - 1).astype(int)
        return cell, steps - cell

    def at(self, x: Numeric) -> Numeric:
        """Beyond the grid, the value at its end."""
        cell, part = self._locate(x)
        return _polynomial(self.coefficients, cell, part)

    @cached_property
    def _integrated(self) -> Numeric:
        def integrated(table: Array) -> Array:
            raised = table * (self.step / (_POWERS[:, None] + 1))
            return np.vstack([np.append(0, raised.sum(axis=0).cumsum()[:-1]), raised])

        return linear(integrated, self.coefficients)

    def primitive(self, x: Numeric) -> Numeric:
        cell, part = self._locate(x)
        return _polynomial(self._integrated, cell, part)


def _polynomial(table: Numeric, cell: Array, part: Numeric) -> Numeric:
    """``table`` is [power, cell], and ``part`` is the place within the cell."""
    if not isinstance(part, Jet):
        return linear(lambda rows: plain(_horner([_taken(row, cell) for row in rows], part)), table)

    def coefficient(power: int, rows: Array) -> Array:
        return _taken(rows[power], cell)

    powers = range(np.shape(plain(table))[0])
    return _horner([linear(partial(coefficient, power), table) for power in powers], part)


def _taken(row: Array, cell: Array) -> Array:
    """NumPy does not ask what stands in for the positions, so that is asked here."""
    if isinstance(cell, np.ndarray | np.generic):
        return row.take(cell)
    return cell.__array_function__(np.take, (type(cell),), (row, cell), {})


def _horner(coefficients: list[Numeric], x: Numeric) -> Numeric:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
