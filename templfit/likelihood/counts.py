"""The bins of a model, laid end to end, and the distribution of the count in each."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import deviances
from templfit.likelihood import poisson
from templfit.model.declared_model import DeclaredModel


@dataclass(frozen=True, eq=False)
class Bins:
    """A count is Poisson, or Gaussian where the observation has errors of its own."""

    channels: Mapping[str, slice]
    size: int
    errors: Array | None  # 0 for a Poisson bin; None if all are
    floors: Array  # the least yield of each

    @classmethod
    def of(cls, declared: DeclaredModel) -> Self:
        slices = {}
        size = 0
        for channel in declared.channels:
            slices[channel.name] = slice(size, size + channel.bins)
            size += channel.bins
        errors = np.concatenate([[], *(declared.observations[name].sigmas for name in slices)])
        floors = np.array([-np.inf if channel.floor is None else channel.floor for channel in declared.channels])
        return cls(slices, size, errors if errors.any() else None, floors.repeat([c.bins for c in declared.channels]))

    def __len__(self) -> int:
        return self.size

    def names(self, flags: Array) -> list[str]:
        """Of the flagged bins, for messages."""
        if not flags.any():
            return []
        return [
            f"channel {name!r} bin {k}" for name, bins in self.channels.items() for k in np.flatnonzero(flags[bins])
        ]

    @cached_property
    def gaussian(self) -> Array:
        return np.zeros(self.size, bool) if self.errors is None else self.errors > 0

    def deviance(self, expected: Array, counts: Array, softness: float = 0.0) -> Array:
        """-ln L of each bin, less its value where the expectation equals the count."""
        return deviances(expected, counts, 0.0 if self.errors is None else self.errors, softness)

    def saturated(self, counts: Array) -> Array:
        """-ln L of each bin where the expectation equals the count."""
        if self.errors is None:
            return poisson.saturated(counts)
        with np.errstate(all="ignore"):
            return np.where(self.gaussian, np.log(np.sqrt(2 * np.pi) * self.errors), poisson.saturated(counts))

    def draw(self, generators: Sequence[np.random.Generator], means: Array, count: int) -> Array:
        """``count`` rows from each generator, for one row of means or for one each."""
        counts = poisson.draw(generators, means, count)
        if self.errors is None:
            return counts
        parts = zip(generators, poisson.by_generator(means, generators), strict=True)
        normal = np.concatenate([rng.normal(part, self.errors, (count, self.size)) for rng, part in parts])
        return np.where(self.gaussian, normal, counts)
