"""The nodes of a tape whose function the engine lacks, such as Bessel's. They use its one definition, through jets."""

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.loops.codes import BENDS_PER_OPERAND
from templfit.expression.operations import OPERATIONS, Course


class SpecialRun:
    def __init__(self, name: str, varying: tuple[bool, ...], nodes: slice, first_edges: Array, operands: Array) -> None:
        """``varying`` flags the operands that are no constants. ``operands`` are those of the whole tape."""
        self._name = name
        self._varying = varying
        self._nodes = nodes
        self._first_edges = first_edges
        self._operands = operands[first_edges + np.arange(len(varying))[:, None]]

    def evaluate(self, values: Array) -> None:
        values[self._nodes] = OPERATIONS[self._name].function(*values[self._operands])

    def differentiate(self, values: Array, partials: Array, bends: Array) -> None:
        operation = OPERATIONS[self._name]
        if operation.course is Course.STEPS:
            return
        from templfit.expression.jets import Jet  # It imports SciPy.

        operands = enumerate(values[self._operands])
        jet: Jet = operation.function(*(Jet.variable(row, k) if self._varying[k] else row for k, row in operands))
        for k, slope in jet.first.items():
            partials[self._first_edges + k] = slope
        for (i, j), bend in (jet.second or {}).items():
            bends[BENDS_PER_OPERAND * self._first_edges + j * (j + 1) // 2 + i] = bend
