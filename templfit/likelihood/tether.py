"""A likelihood with formulas of its parameters tied to chosen values by springs.

Wherever the springs end up, the other parameters are at their best for those values. So each fit is an exact point
of the profile likelihood of the formulas.
"""

from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.leads import Hideouts, Leads
from templfit.likelihood.protocol import Curvature, Factorisation, Likelihood

_SLACK = 0.003  # of the distance from its centre: what a far anchor adds to a spring's width
_SINGULAR = 1e-12  # an eigenvalue, relative to that without springs, below which the matrix is not positive


class Tethered:
    """A ``Likelihood``. The anchors of the springs are the last columns of the data's counts."""

    def __init__(self, base: Likelihood, formulas: Formulas, centres: Array, widths: Array) -> None:
        self.base = base
        self.formulas = formulas
        self._centres = centres
        self._widths = widths
        self.parameters = base.parameters
        self.constraints = base.constraints
        self.batch_size = base.batch_size
        self.sweeps = base.sweeps
        self.has_peaks = base.has_peaks
        self.edge_finders = base.edge_finders

    def stiffness(self, anchors: Array) -> Array:
        """A spring that is anchored far away is softer, so that it is never out of scale."""
        stiffness: Array = 1 / (self._widths**2 + np.square(_SLACK * (anchors - self._centres)))
        return stiffness

    def anchored(self, data: Data, anchors: Array) -> Data:
        repeated = data.take(np.zeros(len(anchors), int))
        return replace(repeated, counts=np.hstack([repeated.counts, anchors]))

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> "_TetheredPoint":
        return _TetheredPoint(self, x, data, softness)

    def compiled(self, data: Data) -> None:
        return None

    def coarse(self, data: Data) -> Data | None:
        return self.base.coarse(data)


class _TetheredPoint:
    """An ``Evaluation``."""

    def __init__(self, tethered: Tethered, x: Array, data: Data, softness: float) -> None:
        self._formulas = tethered.formulas
        self._x = x
        self._softness = softness
        springs = len(self._formulas)
        anchors = data.counts[:, -springs:]
        self._base = tethered.base.evaluate(x, replace(data, counts=data.counts[:, :-springs]), softness)
        stretch = self._formulas.values(x, softness) - anchors
        self._stiffness = tethered.stiffness(anchors)
        self._force = stretch * self._stiffness
        self._energy = np.fmin(np.vecdot(self._force, stretch) / 2, np.inf)
        self.value: Array = self._base.value + self._energy

    def _with_springs(self, gradient: Array, curvature: Curvature, exact: bool) -> tuple[Array, Curvature]:
        arguments = self._formulas.arguments
        weights = self._force if exact else np.zeros(self._force.shape)
        jacobian, bending = self._formulas.derivatives(self._x, weights, self._softness)
        gradient[:, arguments] += (self._force[:, None] @ jacobian)[:, 0]
        matrix = jacobian.mT * self._stiffness[:, None] @ jacobian + bending
        return gradient, _Updated(curvature, arguments, matrix)

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        return self._with_springs(*self._base.derivatives(exact), exact)

    def gradient(self) -> Array:
        return self.derivatives(False)[0]

    def misfit(self) -> Array:
        misfit: Array = self._base.misfit() + self._energy
        return misfit

    def leads(self, reach: float, low: Array, high: Array) -> Leads:
        return self._base.leads(reach, low, high)

    def hideouts(self, low: Array, high: Array) -> Hideouts:
        return self._base.hideouts(low, high)

    def walls(self) -> list[str]:
        return self._base.walls()

    def impossible(self) -> list[str]:
        return self._base.impossible()

    def excess_variance(self) -> tuple[Array, Array] | None:
        return self._base.excess_variance()


@dataclass(frozen=True)
class _Updated:
    """A curvature plus a small dense ``matrix`` on the parameters ``index``."""

    base: Curvature
    index: Array
    matrix: Array

    @property
    def diagonal(self) -> Array:
        return self.base.diagonal

    def factorise(self, shift: Array) -> "_UpdatedFactorisation":
        return _UpdatedFactorisation(self.base.factorise(shift), self.index, self.matrix, shift.shape[1])


class _UpdatedFactorisation:
    """By the Woodbury identity."""

    def __init__(self, base: Factorisation, index: Array, matrix: Array, size: int) -> None:
        self._base = base
        self._index = index
        units = np.zeros((len(matrix), size, len(index)))
        units[:, index, np.arange(len(index))] = 1.0
        self._columns = base.solve(units)  # of the base's inverse
        identity = np.eye(len(index))
        core = identity + matrix @ self._columns[:, index]
        core = np.where(np.isfinite(core), core, -1.0)
        self.definite = base.definite & (np.linalg.eigvals(core).real > _SINGULAR).all(axis=1)
        self._weights = np.linalg.solve(np.where(self.definite[:, None, None], core, identity), matrix)

    def solve(self, right: Array) -> Array:
        untethered = self._base.solve(right)
        solution: Array = untethered - self._columns @ (self._weights @ untethered[:, self._index])
        return solution

    def variances(self) -> Array:
        variances: Array = self._base.variances() - np.vecdot(self._columns @ self._weights, self._columns)
        return variances
