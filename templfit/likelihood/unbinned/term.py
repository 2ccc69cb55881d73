"""The events of all unbinned channels, as one term of the likelihood."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, located
from templfit.edit.editing import matching
from templfit.formats.columns import read_events
from templfit.formats.event_tables import open_table
from templfit.likelihood.analytic.edge_finders import EventEdges
from templfit.likelihood.analytic.turns import Turns
from templfit.likelihood.data import ChannelData, Data
from templfit.likelihood.events import MOST_STATES, Events
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.selection import Selection
from templfit.likelihood.term import PythonTerm
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.evaluation import Block, EventCalls, EventPoint
from templfit.likelihood.unbinned.simulation import ToyEvents, asimov_events
from templfit.likelihood.unbinned.sweeps import EventSweeps
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel, column_faults

_SEEDS = 2**63  # as many as a 64-bit integer holds


class EventTerm(PythonTerm):
    def __init__(self, declared: DeclaredModel, parameters: Parameters) -> None:
        self._source = declared.source
        self._declared = declared.unbinned_channels
        self._is_one_channel = len(declared.all_channels) == 1
        self._masked: frozenset[str] = frozenset()
        self.channels: list[EventChannel] = []
        self.notes: dict[str, list[str]] = {}  # by channel, on the events that are not fitted
        self._real: list[Events] = []  # Simulated data take their number and conditional observables from these.
        for stated in declared.unbinned_channels:
            with located(f"channel {stated.name!r}"):
                channel = EventChannel(stated, declared.declared, parameters)
                events, self.notes[channel.name] = channel.select(stated.events or {}, stated.weights)
            self.channels.append(channel)
            self._real.append(events)
        self.positions = parameters.positions(declared.declared.of_events)  # of all parameters that act on events
        places = {channel.name: self._places(channel) for channel in self.channels}
        cells = {name: np.add.outer(len(self.positions) * found, found).ravel() for name, found in places.items()}
        self._block = Block(self.positions, places, cells)
        self.footprints = [self.positions]
        self.edge_finders = [
            EventEdges(channel.compiled, channel.over, number)
            for number, channel in enumerate(self.channels)
            if channel.compiled.movers.size
        ]
        self._sweeps = [
            sweep
            for channel in self.channels
            for sweep in Turns(channel.compiled, declared.declared, parameters).sweeps()
        ]

    def _places(self, channel: EventChannel) -> Array:
        """Of the channel's parameters among ``positions``."""
        order = np.argsort(self.positions)
        return order[np.searchsorted(self.positions[order], channel.compiled.positions)]

    def fitted(self, data: Data, row: int = 0) -> Iterator[tuple[EventChannel, Events]]:
        """The channels that are not masked, each with its events in one data set."""
        for channel, events in zip(self.channels, data.events_in(row), strict=True):
            if channel.name not in self._masked:
                yield channel, events

    def calls(self, data: Data) -> EventCalls:
        return EventCalls(self._block, self.fitted, data)

    # The protocol ``Term``

    def without(self, mask: Selection) -> Self:
        other = copy.copy(self)
        other._masked = mask.events
        return other

    def evaluate(self, x: Array, data: Data, softness: float) -> EventPoint:
        return EventPoint(self._block, self.fitted, x, data, softness)

    def constant(self, data: Data) -> Array:
        rows = range(len(data))
        return -np.array([sum(channel.offset(events) for channel, events in self.fitted(data, row)) for row in rows])

    def expect(self, x: Array, data: Data) -> Data:
        with np.errstate(all="ignore"), located(self._source):
            rows = [
                [asimov_events(channel, point, real) for channel, real in zip(self.channels, self._real, strict=True)]
                for point in x
            ]
        return replace(data, events=_table(rows))

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int, data: Data) -> Data:
        scopes = [[channel.compiled.scope(point) for channel in self.channels] for point in x]
        seeds = np.concatenate([rng.integers(0, _SEEDS, (count, len(self.channels))) for rng in generators])
        toy = partial(ToyEvents, is_shared=len(x) == 1)
        rows = [
            list(map(toy, self.channels, scopes[row % len(x)], self._real, seeds[row])) for row in range(len(seeds))
        ]
        return replace(data, events=_table(rows))

    def rates(self, expected: Data) -> Array:
        """The cells are the nodes of the second set."""
        parts = [np.zeros((2, 0))]
        for (channel, first), (_, second) in zip(self.fitted(expected, 0), self.fitted(expected, 1), strict=True):
            assert first.origin is not None and second.origin is not None
            if channel.is_one_measurement(second):
                parts.append(np.array([channel.poisson_means(first.origin), channel.poisson_means(second.origin)]))
                continue
            with np.errstate(all="ignore"):
                log_ratios = channel.every_log(first.origin, second) - channel.every_log(second.origin, second)
            weights = second.every_weight()
            parts.append(np.array([weights * np.exp(np.nan_to_num(log_ratios, nan=-np.inf)), weights]))
        return np.hstack(parts)

    def check(self, data: Data) -> None:
        given = [set(events.columns) for events in data.event_sets]
        if given != [set(channel.observables) for channel in self.channels]:
            raise InputError("the data must be of this model, with events for each unbinned channel")
        for channel, events in self.fitted(data):
            if data.lacks(channel.name) or events.sums[0] > 0:
                continue
            if len(events) and (channel.conditional or not channel.pdf.extended):
                raise InputError(f"channel {channel.name!r}: the weights of the events sum to 0 or less")
            if self._is_one_channel and not channel.pdf.extended:
                raise InputError(f"channel {channel.name!r} has no events in its range, and its pdf has no yields")

    # Its data

    def observed(self, blank: Selection) -> Array:
        """The table of the real events, with none in the ``blank`` channels."""
        pairs = zip(self.channels, self._real, strict=True)
        return _table([[real[:0] if channel.name in blank.events else real for channel, real in pairs]])

    def given(self, by_channel: Mapping[str, ChannelData], observed: Data) -> Array:
        """The table of the ``observed`` events, with those of the named channels replaced."""
        row = observed.event_sets
        for number, channel in enumerate(self.channels):
            if (table := by_channel.get(channel.name)) is not None:
                with located(f"the data of channel {channel.name!r}"):
                    row[number], notes = _read(table, channel, self._declared[number])
                announce(notes)
        return _table([row])

    def patterned_on(self, data: Data) -> Self:
        """The term whose simulated events take after these, in each channel that has any."""
        other = copy.copy(self)
        pairs = zip(data.event_sets, self._real, strict=True)
        other._real = [given if len(given) else real for given, real in pairs]
        return other

    def coarse(self, data: Data) -> Data | None:
        rows = [data.events_in(row) for row in range(len(data))]
        if all(events.coarse is events for row in rows for events in row):
            return None
        return replace(data, events=_table([[events.coarse for events in row] for row in rows]))

    def sweeps_with(self, of_bins: Mapping[int, Array]) -> EventSweeps:
        is_one_dimensional = all(map(_can_be_compressed, self.channels))
        return EventSweeps(of_bins, self._sweeps, self.fitted, self.coarse if is_one_dimensional else None)

    def patterns(self, data: Data, channels: Sequence[str] | str = "*") -> Iterator[tuple[EventChannel, Events]]:
        """The chosen channels, with the events that their predictions take a total and conditions from.

        These may be blinded. By default a constraint, which is one event without a yield, is passed over.
        """
        names = matching(channels, self._block.places, "unbinned channel", self._source)
        if channels == "*":
            pairs = zip(self.channels, self._real, strict=True)
            names = {channel.name for channel, real in pairs if not channel.is_one_measurement(real)} or names
        for channel, events, real in zip(self.channels, data.event_sets, self._real, strict=True):
            if channel.name in names:
                yield channel, real if data.lacks(channel.name) else events


def _can_be_compressed(channel: EventChannel) -> bool:
    """Only along one continuous observable are the coarse events more than a random sample."""
    counts = [len(item.states) for item in channel.observables.values() if item.states]
    return len(channel.observables) == 1 or (
        len(counts) == len(channel.observables) - 1 and math.prod(counts) <= MOST_STATES
    )


def _read(table: ChannelData, channel: EventChannel, stated: UnbinnedChannel) -> tuple[Events, list[str]]:
    """A user's table has a column for each observable, and may have the column "weights"."""
    weights = "weights" if open_table(table, "").has("weights") else None
    found = read_events(table, {name: item.states for name, item in channel.observables.items()}, weights)
    if fault := next(column_faults(found.events, found.weights), None):
        raise InputError(fault)
    return channel.select(found.events, found.weights)


def _table(rows: Sequence[Sequence[Events]]) -> Array:
    """[sets, channels]. NumPy would take events for sequences, if it were given them all at once."""
    table = np.empty((len(rows), len(rows[0])), object)
    for row, listed in enumerate(rows):
        for column, events in enumerate(listed):
            table[row, column] = events
    return table
