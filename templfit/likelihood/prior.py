"""The constraints as a term of the likelihood."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.data import Data
from templfit.likelihood.selection import Selection
from templfit.likelihood.term import Term


class ConstraintTerm(Term):
    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints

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
