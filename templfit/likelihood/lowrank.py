"""A diagonal plus J' J for a short, wide J. By the Woodbury identity, a solve is only as large as J has rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array, diagonal_view

# The identity cancels digits where the diagonal is nearly zero, so it is raised to this part of J' J.
_LEAST = 1e-8


@dataclass(frozen=True)
class LowRankCurvature:
    """Never indefinite, and good enough to steer a fit but not to judge it."""

    root: Array  # [N, rows, parameters]
    extra: Array  # [N, parameters]

    @cached_property
    def diagonal(self) -> Array:
        total: Array = np.einsum("nrp,nrp->np", self.root, self.root) + self.extra
        return total

    def __getitem__(self, rows: Array) -> "LowRankCurvature":
        return self if len(rows) == len(self.extra) else LowRankCurvature(self.root[rows], self.extra[rows])

    def factorise(self, shift: Array) -> "LowRankFactorisation":
        return LowRankFactorisation(self.root, np.maximum(self.extra + shift, _LEAST * self.diagonal))


class LowRankFactorisation:
    def __init__(self, root: Array, diagonal: Array) -> None:
        self.diagonal, self.scaled = diagonal, root / diagonal[:, None]
        self.core = self.scaled @ root.mT
        diagonal_view(self.core)[...] += 1.0
        self.definite = diagonal_view(self.core).sum(axis=1) < 1e15
        if np.count_nonzero(self.definite) < len(root):
            self.core[~self.definite] = np.eye(root.shape[1])

    def solve(self, right: Array) -> Array:
        solution: Array = right / self.diagonal[..., None] - self.scaled.mT @ np.linalg.solve(
            self.core, self.scaled @ right
        )
        return solution

    def variances(self) -> Array:
        variances: Array = 1 / self.diagonal - (self.scaled * np.linalg.solve(self.core, self.scaled)).sum(axis=1)
        return variances
