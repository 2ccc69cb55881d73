"""The constraints as a term of the likelihood."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.curvature import Footprint
from templfit.likelihood.data import Data
from templfit.likelihood.selection import Selection
from templfit.likelihood.term import Derivatives, Term, TermPoint


class ConstraintPoint(TermPoint):
    def __init__(self, constraints: Constraints, x: Array, auxiliary: Array, softness: float) -> None:
        self._constraints = constraints
        self._x = x
        self._auxiliary = auxiliary
        self._softness = softness
        self.value = constraints.value(x, auxiliary, softness)

    def add_derivatives(self, total: Derivatives) -> None:
        gradient, diagonal = self._constraints.derivatives(self._x, self._auxiliary, total.exact, self._softness)
        total.gradient += gradient
        total.diagonal[:, : gradient.shape[1]] += diagonal
        if self._constraints.blocks:
            total.blocks += self._constraints.curvature_blocks(len(gradient))


class ConstraintTerm(Term):
    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints
        self.footprints = [Footprint(block.index[None]) for block in constraints.blocks]

    def evaluate(self, x: Array, data: Data, softness: float) -> ConstraintPoint:
        return ConstraintPoint(self._constraints, x, data.auxiliary, softness)

    def constant(self, data: Data) -> Array:
        return self._constraints.constant(data.auxiliary)

    def expect(self, x: Array, data: Data) -> Data:
        return replace(data, auxiliary=self._constraints.expected(x))

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int, data: Data) -> Data:
        """The observed values. Whether to draw others is up to the ensemble."""
        return replace(data, auxiliary=np.broadcast_to(self._constraints.observed, data.auxiliary.shape))

    def rates(self, expected: Data) -> Array:
        return np.zeros((2, 0))

    def check(self, data: Data) -> None:
        """Auxiliary values are checked where they are declared or carried over."""

    def without(self, mask: Selection) -> Self:
        return self
