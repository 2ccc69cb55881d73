"""The Hessians of a batch of points, and their factors."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import Elimination, Guard, Hessian, Inverse, inverse_of


class BlockCurvature:
    """A ``Curvature``."""

    def __init__(self, hessians: Sequence[Hessian]) -> None:
        self.hessians = hessians

    @cached_property
    def diagonal(self) -> Array:
        return np.array([hessian.diagonal() for hessian in self.hessians])

    def factorise(self, shift: Array) -> "BlockFactorisation":
        return BlockFactorisation(self.hessians, shift)


class BlockFactorisation:
    """A ``Factorisation``. Where the matrix is not positive definite, all that follows from it is NaN."""

    def __init__(self, hessians: Sequence[Hessian], shift: Array) -> None:
        self._size = shift.shape[-1]
        self.eliminations = [Elimination(hessian, Guard()) for hessian in hessians]
        shifts = np.broadcast_to(shift, (len(hessians), self._size))
        self.definite = np.array(
            [item.factorise_with(row) for item, row in zip(self.eliminations, shifts, strict=True)]
        )

    def solve(self, right: Array) -> Array:
        solutions = np.full(right.shape, np.nan)
        for row in self.definite.nonzero()[0].tolist():
            solutions[row] = self.eliminations[row].solutions(right[row].T)[:, : self._size].T
        return solutions

    @cached_property
    def inverses(self) -> dict[int, Inverse]:
        """By row, for those that are definite."""
        return {row: inverse_of(self.eliminations[row]) for row in self.definite.nonzero()[0].tolist()}

    def variances(self) -> Array:
        variances = np.full((len(self.definite), self._size), np.nan)
        for row, inverse in self.inverses.items():
            variances[row] = inverse.variances()
        return variances
