"""The formulas of a model at one point."""

from typing import TYPE_CHECKING, final

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.callbacks import Guard
from templfit.engine.loops.vectors import Owner
from templfit.engine.native import Vector, as_array, calls_python

if TYPE_CHECKING:
    from templfit.engine.tables import FormulaSource


@final
class FormulaPoint(Owner):
    _source: "FormulaSource"
    _guard: Guard
    _size: int
    _x: Array
    _softness: float

    def __init__(self, source: "FormulaSource", size: int, guard: Guard) -> None:
        super().__init__()
        self._source = source
        self._size = size
        self._guard = guard

    @calls_python
    def evaluate(self, x: Vector, softness: float, values: Vector) -> None:
        """Sets one of the ``values`` for each formula."""
        self._x = as_array(x, self._size)[None].copy()
        self._softness = softness
        self._guard.call(self._set_values, (as_array(values, len(self._source)),))

    @calls_python
    def differentiate(self, slopes: Vector) -> None:
        """At the point evaluated last. Sets one of the ``slopes`` for each of the formulas' dependencies."""
        self._guard.call(self._set_slopes, (as_array(slopes, len(self._source.dependencies.parameters)),))

    @calls_python
    def bend(self, weights: Vector, bending: Vector) -> None:
        """After ``differentiate``. Sets ``bending`` [arguments, arguments] to the weighted sum of their Hessians."""
        size = len(self._source.arguments)
        self._guard.call(self._set_bending, (as_array(weights, len(self._source)), as_array(bending, size * size)))

    def _set_values(self, values: Array) -> None:
        values[:] = self._source.values(self._x, self._softness)[0]

    def _set_slopes(self, slopes: Array) -> None:
        jacobian = self._source.derivatives(self._x, np.zeros((1, len(self._source))), self._softness)[0][0]
        starts, parameters = self._source.dependencies
        formulas = np.repeat(np.arange(len(self._source)), np.diff(starts))
        slopes[:] = jacobian[formulas, np.searchsorted(self._source.arguments, parameters)]

    def _set_bending(self, weights: Array, bending: Array) -> None:
        bending[:] = self._source.derivatives(self._x, weights[None], self._softness)[1].ravel()
