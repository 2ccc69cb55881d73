"""Simulated events as the nodes of an integral."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, linear
from templfit.model.pdfs.integrals.grids import between_corners
from templfit.model.pdfs.quadrature import MAX_NUMBERS
from templfit.model.pdfs.scope import Box
from templfit.model.pdfs.terms import Names


@dataclass(frozen=True, eq=False)
class SimulatedEvents:
    """The ``volumes`` are their weights, scaled to add up to the volume of the ranges."""

    columns: Mapping[str, Array]
    volumes: Array
    highs: Mapping[str, float]  # the upper ends of the ranges

    @cached_property
    def names(self) -> Names:
        return Names(self.columns)

    def equals(self, other: "SimulatedEvents | None") -> bool:
        if other is None or other.names != self.names or not np.array_equal(self.volumes, other.volumes):
            return False
        return all(np.array_equal(column, other.columns[name]) for name, column in self.columns.items())

    @cached_property
    def _places(self) -> Mapping[str, Array]:
        """A range holds its lower end alone, so an event at the very top is moved inside."""
        return {name: np.minimum(self.columns[name], np.nextafter(high, -np.inf)) for name, high in self.highs.items()}

    def volumes_in(self, box: Box) -> Array:
        """They are 0 outside a box whose ends are numbers."""
        inside = [(self._places[name] >= low) & (self._places[name] < high) for name, (low, high) in box.items()]
        volumes: Array = self.volumes * np.all(inside, axis=0)
        return volumes

    def sums(self, values: Numeric, box: Box) -> Numeric:
        """Of a value for each event, times its volume, in a box whose ends may be arrays."""
        many = {name: ends for name, ends in box.items() if np.ndim(ends[0]) or np.ndim(ends[1])}
        volumes = self.volumes_in({name: box[name] for name in box.keys() - many})
        summed: Callable[[Array], Plain] = self._in_cells(many) if many else np.sum
        return linear(lambda terms: summed(np.where(volumes != 0, terms * volumes, 0.0)), values)

    def _in_cells(self, box: Box) -> Callable[[Array], Plain]:
        """The ends cut the observables into cells, and each box is a block of these."""
        cuts = {name: np.union1d(*ends) for name, ends in box.items()}
        shape = [len(along) + 1 for along in cuts.values()]
        if math.prod(shape) > MAX_NUMBERS:
            raise InputError(f"a sum over simulated events needs more than the limit of {MAX_NUMBERS:,} cells")
        places = [along.searchsorted(self._places[name], "right") for name, along in cuts.items()]
        ends = [[along.searchsorted(end) for end in box[name]] for name, along in cuts.items()]
        return partial(_in_blocks, np.ravel_multi_index(places, shape), shape, ends)


def _in_blocks(cells: Array, shape: Sequence[int], ends: Sequence[Sequence[Array]], terms: Array) -> Plain:
    below = np.bincount(cells, terms, math.prod(shape)).reshape(shape)
    for axis in range(len(shape)):
        below = below.cumsum(axis)
    return between_corners(ends, below)
