"""A likelihood with formulas of its parameters tied to chosen values by springs.

Wherever the springs end up, the other parameters are at their best for those values. So each fit is an exact point
of the profile likelihood of the formulas.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import Guard, Springs, WithSprings, woodbury_weights
from templfit.likelihood.data import Data
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.leads import Hideouts, Leads
from templfit.likelihood.protocol import Compiled, Curvature, Factorisation, Likelihood

_SLACK = 0.003  # of the distance from its centre: what a far anchor adds to a spring's width


class Tethered:
    """A ``Likelihood``. The anchors of the springs are the last columns of the data's counts."""

    def __init__(self, base: Likelihood, formulas: Formulas, centres: Array, widths: Array) -> None:
        self.base = base
        self.formulas = formulas
        self.arguments = formulas.arguments
        self._starts, parameters = formulas.dependencies
        self._columns = np.searchsorted(self.arguments, parameters)
        self._centres = centres
        self._widths = widths
        self.parameters = base.parameters
        self.constraints = base.constraints
        self.batch_size = base.batch_size
        self.sweeps = base.sweeps
        self.has_peaks = base.has_peaks
        self.edge_finders = base.edge_finders
        self.envelopes = base.envelopes.sharing(self.arguments) if base.envelopes else None

    def category(self, number: int, data: Data) -> tuple[Likelihood, Data]:
        """The springs' parameters count as shared, so they are held there."""
        return self.base.category(number, self.without_anchors(data))

    def stiffness(self, anchors: Array) -> Array:
        """A spring that is anchored far away is softer, so that it is never out of scale."""
        stiffness: Array = 1 / (self._widths**2 + np.square(_SLACK * (anchors - self._centres)))
        return stiffness

    def anchored(self, data: Data, anchors: Array) -> Data:
        repeated = data.take(np.zeros(len(anchors), int))
        return replace(repeated, counts=np.hstack([repeated.counts, anchors]))

    def without_anchors(self, data: Data) -> Data:
        return replace(data, counts=data.counts[:, : -len(self.formulas)])

    def springs(self, data: Data, guard: Guard) -> Springs:
        anchors = data.counts[:, -len(self.formulas) :]
        point = self.formulas.point(guard)
        return Springs(point, self.arguments, self._starts, self._columns, anchors, self.stiffness(anchors))

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> "_TetheredPoint":
        return _TetheredPoint(self, x, data, softness)

    def compiled(self, data: Data) -> "_TetheredRoom | None":
        room = self.base.compiled(self.without_anchors(data))
        if room is None:
            return None
        springs = self.springs(data, room.total.guard)
        return _TetheredRoom(room, WithSprings(room.total, springs, self.constraints.stiffness))

    def coarse(self, data: Data) -> Data | None:
        return self.base.coarse(data)


@dataclass(frozen=True)
class _TetheredRoom:
    """A ``Compiled``."""

    base: Compiled
    total: WithSprings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.base.__exit__(failure)


class _TetheredPoint:
    """An ``Evaluation``."""

    def __init__(self, tethered: Tethered, x: Array, data: Data, softness: float) -> None:
        self._arguments = tethered.arguments
        self._x = x
        self._softness = softness
        self._base = tethered.base.evaluate(x, tethered.without_anchors(data), softness)
        self._guard = Guard()
        self._springs = tethered.springs(data, self._guard)
        self._energy, _, _ = self._of_springs(exact=False)
        self.value: Array = self._base.value + self._energy

    def _of_springs(self, exact: bool) -> tuple[Array, Array, Array]:
        found = self._springs.at(self._x, self._softness, exact)
        self._guard.raise_kept()
        return found

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        gradient, curvature = self._base.derivatives(exact)
        _, pulls, matrix = self._of_springs(exact)
        gradient[:, self._arguments] += pulls
        return gradient, _Updated(curvature, self._arguments, matrix)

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
        is_definite, self._weights = woodbury_weights(self._columns[:, index], matrix)
        self.definite = base.definite & is_definite

    def solve(self, right: Array) -> Array:
        untethered = self._base.solve(right)
        solution: Array = untethered - self._columns @ (self._weights @ untethered[:, self._index])
        return solution

    def variances(self) -> Array:
        variances: Array = self._base.variances() - np.vecdot(self._columns @ self._weights, self._columns)
        return variances
