"""The nodes of a tape whose function the engine lacks, such as Bessel's. They use its one definition, through jets."""

from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.codes import BENDS_PER_OPERAND
from templfit.expression.operations import OPERATIONS, Course

if TYPE_CHECKING:
    from templfit.expression.jets import Jet


class SpecialRun:
    def __init__(self, name: str, varying: tuple[bool, ...], nodes: slice, first_edges: Array, operands: Array) -> None:
        """``varying`` flags the operands that are no constants. ``operands`` are those of the whole tape."""
        self._name = name
        self._varying = varying
        self.nodes = nodes
        self.first_edges = first_edges
        self.operands = operands[first_edges + np.arange(len(varying))[:, None]]

    def evaluate(self, values: Array) -> None:
        values[self.nodes] = OPERATIONS[self._name].function(*values[self.operands])

    def differentiate(self, values: Array, partials: Array, bends: Array) -> None:
        if OPERATIONS[self._name].course is Course.STEPS:
            return
        jet = self._jet(values[self.operands])
        for k, slope in jet.first.items():
            partials[self.first_edges + k] = slope
        for (i, j), bend in (jet.second or {}).items():
            bends[BENDS_PER_OPERAND * self.first_edges + j * (j + 1) // 2 + i] = bend

    def values_and_slopes(self, operands: Array) -> tuple[Array, Array]:
        """For any number of columns of ``operands``, whose shape the slopes have."""
        operation = OPERATIONS[self._name]
        slopes = np.zeros(operands.shape)
        if operation.course is Course.STEPS:
            return np.asarray(operation.function(*operands)), slopes
        jet = self._jet(operands)
        for k, slope in jet.first.items():
            slopes[k] = slope
        return np.asarray(jet.value), slopes

    def _jet(self, operands: Array) -> "Jet":
        from templfit.expression.jets import Jet  # It imports SciPy.

        arguments = (Jet.variable(row, k) if self._varying[k] else row for k, row in enumerate(operands))
        jet: Jet = OPERATIONS[self._name].function(*arguments)
        return jet
