"""A batch of minimisations, and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.protocol import Data, Evaluation, Likelihood


@dataclass(frozen=True)
class Batch:
    """Each row has its data and bounds [N, parameters]. Equal bounds hold a parameter."""

    likelihood: Likelihood
    data: Data
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Any) -> "Batch":
        return Batch(self.likelihood, self.data[rows], self.low[rows], self.high[rows])

    def clip(self, x: Array) -> Array:
        clipped: Array = np.minimum(np.maximum(x, self.low), self.high)
        return clipped

    def holding(self, parameters: Array | int, values: Array | float) -> "Batch":
        """With one more parameter held in each row."""
        low, high, rows = self.low.copy(), self.high.copy(), np.arange(len(self))
        low[rows, parameters] = high[rows, parameters] = values
        return replace(self, low=low, high=high)

    def evaluate(self, x: Array, softness: float = 0.0) -> Evaluation:
        return self.likelihood.evaluate(x, self.data, softness)


@dataclass
class Minima:
    x: Array
    value: Array
    gradient: Array
    converged: Array
    distance: Array  # the estimated fall in value that remained before the last step
    iterations: Array
    softness: Array  # above 0 where the minimum lies on a wall or a kink
    other_gap: Array  # how much higher the next minimum that was seen is; infinite if none was
    other_parameter: Array  # the one that differs most there

    @classmethod
    def unfinished(cls, x: Array) -> "Minima":
        def filled(value: float) -> Array:
            return np.full(len(x), value)

        flags = filled(False), filled(np.inf), filled(0), filled(0.0), filled(np.inf), filled(0)
        return cls(x.copy(), filled(np.inf), np.zeros_like(x), *flags)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Minima":
        return Minima(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Any, other: "Minima") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    @staticmethod
    def join(parts: Sequence["Minima"]) -> "Minima":
        if len(parts) == 1:
            return parts[0]
        return Minima(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Minima)))
