"""The term of each bin: Poisson, or Gaussian where the observation has errors of its own."""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood import poisson


@dataclass(frozen=True)
class CountTerms:
    errors: Array | None = None  # 0 for a Poisson bin

    @property
    def gaussian(self) -> Array:
        return np.asarray(False) if self.errors is None else self.errors > 0

    def deviance(self, expected: Array, counts: Array, softness: float = 0.0) -> Array:
        terms = poisson.deviance(expected, counts, softness)
        return (
            terms
            if self.errors is None
            else np.where(self.gaussian, np.square((expected - counts) / self.errors) / 2, terms)
        )

    def slopes(self, expected: Array, counts: Array, exact: bool, softness: float) -> tuple[Array, Array]:
        first, second = poisson.slopes(expected, counts, exact, softness)
        if self.errors is None:
            return first, second
        return np.where(self.gaussian, (expected - counts) / self.errors**2, first), np.where(
            self.gaussian, self.errors**-2, second
        )

    def saturated(self, counts: Array) -> Array:
        if self.errors is None:
            return poisson.saturated(counts)
        with np.errstate(all="ignore"):
            return np.where(self.gaussian, np.log(np.sqrt(2 * np.pi) * self.errors), poisson.saturated(counts))

    def draw(self, rng: np.random.Generator, means: Array, count: int) -> Array:
        counts = poisson.draw(rng, means, count)
        return (
            counts
            if self.errors is None
            else np.where(self.gaussian, rng.normal(means, self.errors, counts.shape), counts)
        )
