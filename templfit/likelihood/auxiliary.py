"""What each auxiliary value measures, so that it can be carried to the constraints of another model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.parameters import Parameters
from templfit.model.mcstats import MCSTAT
from templfit.model.modifiers import Lumi, ShapeSys, StatError
from templfit.model.parameters import ParameterSet

# Where these have no uncertainty they are fixed, and get a width of 1 that stands for no measurement.
_WITH_STAND_IN_WIDTH = {StatError.kind, ShapeSys.kind, Lumi.kind}


class Subject(NamedTuple):
    """Auxiliary values of two models stand for the same measurement if their subjects are equal."""

    name: str
    channel: str | None  # for a set that has components for each of its channels
    component: int  # counted within that channel
    variant: str  # tells apart the meanings that one name can have


def _variant(item: ParameterSet, index: int) -> str:
    if item.penalties:
        return "choice"
    if item.types == (MCSTAT,):
        # Their names are made up, and the template decides whether one is a pull or a count, and of how many events.
        return f"{item.constraint} around {item.auxdata}"
    if item.fixed[index] and item.types[0] in _WITH_STAND_IN_WIDTH and item.sigmas[index : index + 1] == (1.0,):
        return "stand-in"
    return "" if item.offsets else f"one of {item.size}"


def _subjects(item: ParameterSet) -> Iterator[Subject]:
    channels_by_start = {start: channel for channel, start in item.offsets.items()}
    channel = None
    start = 0
    for index in range(item.size):
        if index in channels_by_start:
            channel = channels_by_start[index]
            start = index
        yield Subject(item.name, channel, index - start, _variant(item, index))


@dataclass(frozen=True, eq=False)
class AuxiliaryLayout:
    parameters: Parameters
    constraints: Constraints

    @cached_property
    def positions(self) -> Mapping[Subject, int]:
        """Of the parameters that have an auxiliary value. A free one has none."""
        measured = self.constraints.widths < np.inf
        measured[list(self.parameters.discrete)] = True
        subjects = (subject for item in self.parameters.sets.values() for subject in _subjects(item))
        return {subject: position for position, subject in enumerate(subjects) if measured[position]}

    @cached_property
    def _factors(self) -> Array:
        """The auxiliary value that is expected for each unit of a parameter."""
        factors = np.ones(self.parameters.size)
        factors[self.constraints.counted] = self.constraints.rates
        return factors

    def preferred(self, auxiliary: Array) -> dict[Subject, Array]:
        """The values of the parameters that each data set prefers."""
        return {subject: auxiliary[:, k] / self._factors[k] for subject, k in self.positions.items()}

    def preferring(self, preferred: Mapping[Subject, Array], sets: int) -> Array:
        """The inverse of ``preferred``. Subjects that it lacks get their nominal values."""
        adopted = np.tile(self.constraints.observed, (sets, 1))
        for subject, k in self.positions.items():
            if subject in preferred:
                adopted[:, k] = preferred[subject] * self._factors[k]
        return self._possible(adopted)

    def adopt(self, auxiliary: Array, source: Self) -> Array:
        """Values that prefer the same parameters here as ``auxiliary`` does in ``source``; the rest are nominal."""
        shared = [subject for subject in self.positions if subject in source.positions]
        here = np.array([self.positions[subject] for subject in shared], int)
        there = np.array([source.positions[subject] for subject in shared], int)
        adopted = np.tile(self.constraints.observed, (len(auxiliary), 1))
        adopted[:, here] = auxiliary[:, there] * (self._factors[here] / source._factors[there])
        return self._possible(adopted)

    def _possible(self, adopted: Array) -> Array:
        # A Gaussian measurement can fall below 0. The count that comes closest to it is 0.
        counted = self.constraints.counted
        adopted[:, counted] = np.maximum(adopted[:, counted], 0.0)
        lognormal = self.constraints.lognormal
        impossible = lognormal[(adopted[:, lognormal] <= 0).any(axis=0)]
        if impossible.size:
            label = self.parameters.labels[impossible[0]]
            raise InputError(f"the auxiliary value of {label!r} is not positive, as its lognormal constraint needs")
        return adopted
