"""The term of the events at a batch of points."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.caching import cached_property
from templfit.likelihood.data import Data
from templfit.likelihood.events import Events
from templfit.likelihood.term import Derivatives, TermPoint
from templfit.likelihood.unbinned.channel import EventChannel

Fitted = Callable[[Data, int], Iterable[tuple[EventChannel, Events]]]  # the channels and events of one data set


class Block(NamedTuple):
    """The one dense block of the Hessian that all unbinned channels share."""

    positions: Array  # of its parameters in the model
    places: Mapping[str, Array]  # of each channel's parameters in the block
    cells: Mapping[str, Array]  # of each channel's matrix in the block, when both are laid flat


class _Summand(NamedTuple):
    """One channel in one row of the batch."""

    row: int
    channel: EventChannel
    x: Array
    events: Events


class EventCalls:
    """The term as the engine's sum calls it during a fit: an ``EventRoom``."""

    def __init__(self, block: Block, fitted: Fitted, data: Data) -> None:
        self._block = block
        self._fitted = fitted
        self._data = data
        self._chosen: list[tuple[EventChannel, Events]] = []

    def choose(self, row: int) -> None:
        self._chosen = list(self._fitted(self._data, row % len(self._data)))

    def value(self, x: Array, softness: float) -> float:
        return sum([channel.value(x, events, softness) for channel, events in self._chosen], 0.0)

    def differentiate(self, x: Array, softness: float, is_exact: bool, gradient: Array, block: Array) -> None:
        block.fill(0.0)
        for channel, events in self._chosen:
            slopes, bends = channel.derivatives(x, events, softness, is_exact)
            gradient[channel.compiled.positions] += slopes
            block[self._block.cells[channel.name]] += bends.ravel()


class EventPoint(TermPoint):
    def __init__(self, block: Block, fitted: Fitted, x: Array, data: Data, softness: float) -> None:
        self._block = block
        self._softness = softness
        self._count = max(len(x), len(data))  # A single point or data set stands for any number.
        self._summands = [
            _Summand(row, channel, x[row % len(x)], events)
            for row in range(self._count)
            for channel, events in fitted(data, row % len(data))
        ]
        self._known: dict[bool, tuple[Array, Array]] = {}

    @cached_property
    def value(self) -> Array:  # type: ignore[override]
        value = np.zeros(self._count)
        with np.errstate(all="ignore"):
            for row, channel, point, events in self._summands:
                value[row] += channel.value(point, events, self._softness)
        return value

    def add_derivatives(self, total: Derivatives) -> None:
        if total.exact not in self._known:
            self._known[total.exact] = self._derivatives(self._summands, total.exact)
        gradient, matrix = self._known[total.exact]
        total.gradient[:, self._block.positions] += gradient
        total.blocks.append(matrix)

    def _derivatives(self, summands: Iterable[_Summand], exact: bool) -> tuple[Array, Array]:
        matrix = self._zero_matrix()
        gradient = np.zeros(matrix.shape[:2])
        for row, channel, point, events in summands:
            slopes, bends = channel.derivatives(point, events, self._softness, exact)
            places = self._block.places[channel.name]
            gradient[row, places] += slopes
            matrix[row, places[:, None], places] += bends
        return gradient, matrix

    def _zero_matrix(self) -> Array:
        size = len(self._block.positions)
        return np.zeros((self._count, size, size))

    def excess_variance(self) -> tuple[Array, Array] | None:
        weighted = [summand for summand in self._summands if summand.events.is_weighted]
        if not weighted:
            return None
        variance = self._zero_matrix()
        for row, channel, point, events in weighted:
            # A node of Asimov data stands for many events, each of the typical weight.
            power = 2 if events.origin is None else 1
            _, squares = channel.derivatives(point, events, self._softness, False, power)
            places = self._block.places[channel.name]
            variance[row, places[:, None], places] += squares * events.typical_weight
        _, hessian = self._derivatives(weighted, True)
        return self._block.positions, variance - hessian

    def walls(self) -> list[str]:
        return [place for row, channel, point, _ in self._summands if row == 0 for place in channel.walls(point)]

    def impossible(self) -> list[str]:
        first = [summand for summand in self._summands if summand.row == 0]
        return [place for _, channel, point, events in first for place in channel.impossible(point, events)]
