"""The constraints alone as a likelihood, which is what a model without bins adds its events to."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.curvature import BlockCurvature, Pattern
from templfit.likelihood.protocol import NO_SUSPECTS, Curvature


class PriorEvaluation:
    def __init__(self, constraints: Constraints, pattern: Pattern, x: Array, auxiliary: Array, softness: float) -> None:
        self.constraints, self.pattern, self.x, self.auxiliary, self.softness = (
            constraints,
            pattern,
            x,
            auxiliary,
            softness,
        )
        self.value = constraints.value(x, auxiliary, softness)

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        gradient, diagonal = self.constraints.derivatives(self.x, self.auxiliary, exact, self.softness)
        extra = np.zeros((len(diagonal), self.pattern.size))
        extra[:, :-1] = diagonal
        return gradient, BlockCurvature(self.pattern, self.constraints.curvature_blocks(len(extra)), extra)

    def steering(self) -> tuple[Array, Curvature]:
        return self.derivatives(False)

    def gradient(self) -> Array:
        return self.steering()[0]

    def misfit(self) -> Array:
        return self.value

    def scan_suspects(self) -> tuple[Array, Array, Array]:
        return NO_SUSPECTS

    refit_suspects = scan_suspects

    def further_starts(self, reach: float, low: Array, high: Array) -> tuple[Array, Array]:
        return np.zeros(0, int), self.x[:0]

    def walls(self) -> list[str]:
        return []

    impossible = walls

    def excess_variance(self) -> None:
        return None
