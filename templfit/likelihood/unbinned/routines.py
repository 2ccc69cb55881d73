"""An unbinned channel in the engine. Each routine is made when it is first needed."""

import threading
from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import EventSum, Guard, Routine
from templfit.likelihood.analytic.traced import REFUSALS
from templfit.likelihood.events import Events
from templfit.likelihood.unbinned.definition import ChannelDefinition
from templfit.likelihood.unbinned.traced import Goal, TracedChannel

# With many events NumPy spends its time in its own loops, and a fit makes too few passes to pay for a trace.
# Its overhead grows with the pdf, for which the number of parameters stands.
_EVENTS_PER_PARAMETER = 1000
_FEW_EVENTS = 3000
_MOST_EVENTS = 50_000  # The engine takes a copy of them.
_TRACED_SOFTNESSES = (0.0, 1e-6, 1e-2)  # none; with a barrier; and with a floor under the density too


class _Variant(NamedTuple):
    softening: int  # the place of its kind among the traced softnesses
    choices: tuple[float, ...]  # of the envelopes


class _Room:
    """What one thread needs."""

    def __init__(self) -> None:
        self.guard = Guard()
        self.sums: dict[Hashable, EventSum | None] = {}
        self._source: tuple[TracedChannel, Events] | None = None
        self._chunks = np.zeros((0, 0))

    def chunks(self, traced: TracedChannel, events: Events) -> Array:
        """Those of the latest events are kept."""
        if self._source != (traced, events):
            self._chunks = traced.chunks(events)
            self._source = traced, events
        return self._chunks


class Routines:
    """The methods give None where NumPy must stand in: if there is no trace, or it does not hold at the point."""

    def __init__(self, channel: ChannelDefinition) -> None:
        self._channel = channel
        self._indices = [k for k in channel.compiled.positions.tolist() if k in channel.parameters.discrete]
        self._most_events = max(_FEW_EVENTS, _EVENTS_PER_PARAMETER * sum(channel.compiled.varies))
        self._lock = threading.Lock()  # A trace grows with each routine.
        self._traced: dict[_Variant, TracedChannel | None] = {}
        self._routines: dict[tuple[_Variant, Goal], Routine | None] = {}
        self._idle: list[_Room] = []

    def __reduce__(self) -> tuple[type[Self], tuple[ChannelDefinition]]:
        return type(self), (self._channel,)

    def value(self, x: Array, events: Events, softness: float) -> float | None:
        """Without the offset."""
        room = self._room()
        found = self._run(room, Goal.VALUE, x, events, softness)
        if found is None and not softness:
            found = self._run(room, Goal.WATCHED_VALUE, x, events, softness)
        value = None if found is None else found.value()
        self._give_back(room)
        return value

    def derivatives(self, x: Array, events: Events, softness: float, exact: bool) -> tuple[Array, Array] | None:
        room = self._room()
        found = self._run(room, Goal.HESSIAN if exact else Goal.FISHER, x, events, softness)
        derivatives = None if found is None else found.derivatives(exact)
        self._give_back(room)
        return derivatives

    def _room(self) -> _Room:
        try:
            return self._idle.pop()
        except IndexError:
            return _Room()

    def _give_back(self, room: _Room) -> None:
        room.guard.raise_kept()
        self._idle.append(room)

    def _run(self, room: _Room, goal: Goal, x: Array, events: Events, softness: float) -> EventSum | None:
        size = events.source_size or len(events)
        if size > _MOST_EVENTS or (size > self._most_events and events.origin is None):
            return None
        softening = int(softness > 0) + int(self._channel.is_softened(softness))
        variant = _Variant(softening, tuple([x[k] for k in self._indices]))
        if (variant, goal) not in room.sums:
            with self._lock, np.errstate(all="ignore"):
                room.sums[variant, goal] = self._new_sum(variant, goal, room.guard)
        found = room.sums[variant, goal]
        traced = self._traced[variant]
        if found is None or traced is None:
            return None
        return found if found.run(x, softness, events.sums[1], room.chunks(traced, events)) else None

    def _new_sum(self, variant: _Variant, goal: Goal, guard: Guard) -> EventSum | None:
        if variant not in self._traced:
            self._traced[variant] = self._trace(variant)
        traced = self._traced[variant]
        if traced is None:
            return None
        if (variant, goal) not in self._routines:
            try:
                self._routines[variant, goal] = traced.routine(goal)
            except REFUSALS:
                self._routines[variant, goal] = None
        routine = self._routines[variant, goal]
        return None if routine is None else EventSum(routine, traced.inputs, traced.formulas.point(guard))

    def _trace(self, variant: _Variant) -> TracedChannel | None:
        """Always at the initial values, so that no result depends on what was evaluated before."""
        parameters = self._channel.parameters
        x = parameters.inits.copy()
        x[self._indices] = variant.choices
        held = {parameters.labels[position]: x[position] for position in self._indices}
        try:
            return TracedChannel(self._channel, x, held, _TRACED_SOFTNESSES[variant.softening])
        except REFUSALS:
            return None
