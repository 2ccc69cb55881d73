"""The compiled likelihood of a workspace with unbinned channels."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, located
from templfit.base.jsontext import Document
from templfit.edit.editing import matching
from templfit.formats.columns import open_table, read_events
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.likelihood.protocol import Evaluation
from templfit.likelihood.unbinned.bins import BinIntegrals
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.edge_finders import EventEdges
from templfit.likelihood.unbinned.evaluation import EventEvaluation
from templfit.likelihood.unbinned.events import Events
from templfit.likelihood.unbinned.oscillations import is_beyond_doubt
from templfit.likelihood.unbinned.projection import channel_projections
from templfit.likelihood.unbinned.simulation import ToyEvents, asimov_events
from templfit.likelihood.unbinned.space import EventSpace
from templfit.likelihood.unbinned.turns import Cause, Turns
from templfit.model.events import event_faults


def _table(rows: Sequence[Sequence[Events]]) -> Array:
    table = np.empty((len(rows), len(rows[0])), object)
    for row, listed in enumerate(rows):
        for column, events in enumerate(listed):
            table[row, column] = events
    return table


class UnbinnedModel(Model):
    pdf_samples: Sequence[BinIntegrals] = ()  # A model that also has bins sets them.

    def _compile(self) -> None:
        super()._compile()
        self.unbinned: list[EventChannel] = []
        self._real: list[Events] = []  # Simulated data take their number and conditional observables from these.
        for spec in self.workspace.unbinned:
            with located(f"channel {spec['name']!r}"):
                self.unbinned.append(EventChannel(spec, self.workspace.declared, self.parameters))
                events, notes = self.unbinned[-1].select(spec["events"], spec.get("weights"))
            self._real.append(events)
            self._notes += [f"{self.source}: {note}" for note in notes if spec["name"] not in self.hidden_events]
        for number, channel in enumerate(self.unbinned):
            if channel.compiled.movers.size:
                self.edge_finders.append(EventEdges(channel.compiled, channel.over, number))
        self._add_sweeps()
        order = np.argsort(self.coupled)
        self.places = {c.name: order[np.searchsorted(self.coupled[order], c.compiled.positions)] for c in self.unbinned}
        shown = [
            own[:0] if name in self.hidden_events else own
            for name, own in zip(self.event_channels, self._real, strict=True)
        ]
        self.observed = replace(self.observed, events=_table([shown]))

    def _add_sweeps(self) -> None:
        sweeps = dict(self.sweeps)
        self._causes = {position: {Cause.ARGUMENT} for position in sweeps}
        for channel in self.unbinned:
            for position, values, cause in Turns(channel.compiled, self.workspace.declared, self.parameters).sweeps():
                sweeps[position] = max(values, sweeps.get(position, values), key=len)
                self._causes.setdefault(position, set()).add(cause)
        self.sweeps = sweeps

    def sweep_data(self, x: Array, data: Data, position: int, reach: float) -> Data | None:
        causes = self._causes[position]
        if Cause.ARGUMENT not in causes:
            fits = ((list(self.fitted(data, row % len(data))), point) for row, point in enumerate(x))
            if all(is_beyond_doubt(*fit, position, self.sweeps[position], reach) for fit in fits):
                return None
        # Only along one observable are the coarse events more than a random sample. They blur fine features.
        if causes == {Cause.ARGUMENT} and all(len(channel.observables) == 1 for channel in self.unbinned):
            return self.coarse(data) or data
        return data

    def _event_spaces(self) -> Mapping[str, EventSpace]:
        return {c.name: EventSpace(c.observables, c.selected, c.conditional) for c in self.unbinned}

    def fitted(self, data: Data, row: int = 0) -> Iterator[tuple[EventChannel, Events]]:
        assert data.events is not None
        return (pair for pair in zip(self.unbinned, data.events[row], strict=True) if pair[0].name not in self.skipped)

    def _given(self, by_channel: Mapping[str, Any]) -> Data:
        """An unbinned channel takes columns, and weights as the column "weights". If it is alone, it needs no name."""
        by_channel = dict(by_channel)
        if len(self.workspace.channel_specs) == 1 and self.event_channels[0] not in by_channel:
            by_channel = {self.event_channels[0]: by_channel}
        listed = self.observed.event_sets
        for k, (channel, spec) in enumerate(zip(self.unbinned, self.workspace.unbinned, strict=True)):
            if (given := by_channel.pop(channel.name, None)) is None:
                continue
            with located(f"the data of channel {channel.name!r}"):
                if channel.name in self.hidden_events:
                    raise InputError("it is blinded, so it takes only simulated data")
                weight = "weights" if open_table(given, "").has("weights") else None
                own = read_events(given, {name: item.states for name, item in channel.observables.items()}, weight)
                for cause in event_faults({"observables": spec["observables"], **own}):
                    raise InputError(cause)
                listed[k], notes = channel.select(own["events"], own.get("weights"))
            announce(notes)
        return replace(super()._given(by_channel), events=_table([listed]), label="given data")  # type: ignore[list-item]

    def _check_data(self, data: Data) -> None:
        super()._check_data(data)
        if [set(events.columns) for events in data.event_sets] != [set(c.observables) for c in self.unbinned]:
            raise InputError("the data must be of this model, with events for each unbinned channel")
        for channel, events in self.fitted(data):
            if channel.name in self.hidden_events or events.sums[0] > 0:
                continue
            if len(events) and (channel.conditional or not channel.pdf.extended):
                raise InputError(f"channel {channel.name!r}: the weights of the events sum to 0 or less")
            if not channel.pdf.extended and len(self.workspace.channel_specs) == 1:
                raise InputError(f"channel {channel.name!r} has no events in its range, and its pdf has no yields")

    def for_data(self, data: Data) -> Self:
        other = super().for_data(data)
        if data.simulated or data.events is self.observed.events:
            return other
        other = copy.copy(other)
        other._real = [own if len(own) else real for own, real in zip(data.event_sets, self._real, strict=True)]  # type: ignore[misc]
        return other

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Evaluation:
        return EventEvaluation(self, super().evaluate(x, data, softness), x, data, softness)

    def constant(self, data: Data) -> Array:
        offsets = [sum(c.offset(events) for c, events in self.fitted(data, row)) for row in range(len(data))]
        total: Array = super().constant(data) - offsets
        return total

    def coarse(self, data: Data) -> Data | None:
        assert data.events is not None
        if all(events.coarse is events for events in data.events.flat):
            return None
        return replace(data, events=_table([[events.coarse for events in row] for row in data.events]))

    def expected(self, x: Array) -> Data:
        with np.errstate(all="ignore"), located(self.source):
            rows = [
                [asimov_events(c, point, real) for c, real in zip(self.unbinned, self._real, strict=True)]
                for point in x
            ]
        return replace(super().expected(x), events=_table(rows))

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int) -> Data:
        data, scopes = (
            super().draw(x, generators, count),
            [[c.compiled.scope(point) for c in self.unbinned] for point in x],
        )
        seeds = np.concatenate([rng.integers(0, 2**63, (count, len(self.unbinned))) for rng in generators])
        rows = [list(map(ToyEvents, self.unbinned, scopes[k % len(x)], self._real, own)) for k, own in enumerate(seeds)]
        return replace(data, events=_table(rows))

    def _rates(self, expected: Data) -> Array:
        parts = [super()._rates(expected)]
        for (channel, first), (_, second) in zip(self.fitted(expected, 0), self.fitted(expected, 1), strict=True):
            assert first.origin is not None and second.origin is not None
            with np.errstate(all="ignore"):
                logs = [channel.every_log(own, second) for own in (first.origin, second.origin)]
            parts.append(second.every_weight() * np.exp([np.nan_to_num(logs[0] - logs[1], nan=-np.inf), 0 * logs[1]]))
        return np.hstack(parts)

    def projections(self, x: Array, covariance: Array, data: Data, **choices: Any) -> list[Document]:
        names = matching(choices.pop("channels"), self.event_channels, "unbinned channel", self.source)
        panels: list[Document] = []
        for channel, events, real in zip(self.unbinned, data.event_sets, self._real, strict=True):
            if channel.name in names:
                hidden, places = channel.name in self.hidden_events and not data.simulated, self.places[channel.name]
                with np.errstate(all="ignore"), located(f"{self.source}: channel {channel.name!r}"):
                    own: Any = real if hidden else events
                    panels += channel_projections(
                        channel, x, covariance[np.ix_(places, places)], own, hidden, **choices
                    )
        return panels
