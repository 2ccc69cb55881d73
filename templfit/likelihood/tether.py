"""A likelihood with formulas of its parameters tied to chosen values by springs.

Wherever the springs end up, the other parameters are at their best for those values. So each fit is an exact point
of the profile likelihood of the formulas.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.data import Data
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.protocol import Curvature, Factorisation, Likelihood


class Tethered:
    """The anchors of the springs are the last columns of the data's counts."""

    def __init__(self, base: Likelihood, formulas: Formulas, centres: Array, widths: Array) -> None:
        self.base, self.formulas, self.centres, self.widths = base, formulas, centres, widths

    def stiffness(self, anchors: Array) -> Array:
        """A spring that is anchored far away is softer, so that it is never out of scale."""
        stiffness: Array = 1 / (self.widths**2 + np.square(0.003 * (anchors - self.centres)))
        return stiffness

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "base"), name)

    def anchored(self, data: Data, anchors: Array) -> Data:
        repeated = data.take(np.zeros(len(anchors), int))
        return replace(repeated, counts=np.hstack([repeated.counts, anchors]))

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> "_Evaluation":
        return _Evaluation(self, x, data, softness)


class _Evaluation:
    def __init__(self, model: Tethered, x: Array, data: Data, softness: float) -> None:
        count, self.model, self.x = len(model.formulas), model, x
        self.base = model.base.evaluate(x, replace(data, counts=data.counts[:, :-count]), softness)
        self.softness = softness
        stretch = model.formulas.variables(x, softness)[:, x.shape[1] : -1] - data.counts[:, -count:]
        self.stiffness = model.stiffness(data.counts[:, -count:])
        self.force = stretch * self.stiffness
        self.energy = np.fmin(np.vecdot(self.force, stretch) / 2, np.inf)
        self.value = self.base.value + self.energy

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)

    def _with_springs(self, gradient: Array, curvature: Curvature, exact: bool) -> tuple[Array, Curvature]:
        formulas = self.model.formulas
        jacobian, bending = formulas.derivatives(self.x, self.force * exact, self.softness)
        gradient[:, formulas.arguments] += (self.force[:, None] @ jacobian)[:, 0]
        return gradient, _Updated(
            curvature, formulas.arguments, jacobian.mT * self.stiffness[:, None] @ jacobian + bending
        )

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        return self._with_springs(*self.base.derivatives(exact), exact)

    def steering(self) -> tuple[Array, Curvature]:
        return self._with_springs(*self.base.steering(), False)

    def gradient(self) -> Array:
        return self.steering()[0]

    def misfit(self) -> Array:
        misfit: Array = self.base.misfit() + self.energy
        return misfit


@dataclass(frozen=True)
class _Updated:
    """A curvature plus a small dense ``matrix`` on the parameters ``index``."""

    base: Curvature
    index: Array
    matrix: Array

    @property
    def diagonal(self) -> Array:
        return self.base.diagonal

    def __getitem__(self, rows: Array) -> "_Updated":
        return _Updated(self.base[rows], self.index, self.matrix[rows])

    def factorise(self, shift: Array) -> "_UpdatedFactorisation":
        return _UpdatedFactorisation(self.base.factorise(shift), self.index, self.matrix, shift.shape[1])


class _UpdatedFactorisation:
    def __init__(self, base: Factorisation, index: Array, matrix: Array, size: int) -> None:
        self.base, self.index = base, index
        self.columns = base.solve(np.tile(np.arange(size)[:, None] == index, (len(matrix), 1, 1)).astype(float))
        core = np.nan_to_num(np.eye(len(index)) + matrix @ self.columns[:, index], nan=-1.0, posinf=-1.0, neginf=-1.0)
        self.definite = base.definite & (np.linalg.eigvals(core).real > 1e-12).all(axis=1)
        self.weights = np.linalg.solve(np.where(self.definite[:, None, None], core, np.eye(len(index))), matrix)

    def solve(self, right: Array) -> Array:
        first = self.base.solve(right)
        solution: Array = first - self.columns @ (self.weights @ first[:, self.index])
        return solution

    def variances(self) -> Array:
        variances: Array = self.base.variances() - np.vecdot(self.columns @ self.weights, self.columns)
        return variances
