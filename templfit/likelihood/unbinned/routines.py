"""An unbinned channel in the engine. Each routine is made when it is first needed."""

import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple, Self, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.threads import fit_thread_count, side_by_side
from templfit.engine.compiled import EventSum, FormulaPoint, Guard, Routine
from templfit.likelihood.analytic.traced import REFUSALS
from templfit.likelihood.events import Events
from templfit.likelihood.unbinned.definition import ChannelDefinition
from templfit.likelihood.unbinned.traced import Goal, TracedChannel

# More events are taken in parts, side by side. The engine then needs a copy of only one for each thread.
_PART = 50_000
_TRACED_SOFTNESSES = (0.0, 1e-6, 1e-2)  # none; with a barrier; and with a floor under the density too

Result = TypeVar("Result")


class _Variant(NamedTuple):
    softening: int  # the place of its kind among the traced softnesses
    choices: tuple[float, ...]  # of the envelopes


class _Room:
    """What one thread needs."""

    def __init__(self) -> None:
        self.guard = Guard()
        self.sums: dict[Hashable, tuple[TracedChannel, EventSum] | None] = {}
        self.formulas: dict[_Variant, FormulaPoint] = {}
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
        self._lock = threading.Lock()  # A trace grows with each routine.
        self._traced: dict[_Variant, TracedChannel | None] = {}
        self._routines: dict[tuple[_Variant, Goal], Routine | None] = {}
        self._idle: list[_Room] = []

    def __reduce__(self) -> tuple[type[Self], tuple[ChannelDefinition]]:
        return type(self), (self._channel,)

    @property
    def has_choices(self) -> bool:
        return bool(self._indices)

    def can_trace(self) -> bool:
        """For a channel without choices."""
        with self._lock, np.errstate(all="ignore"):
            return self._traced_for(_Variant(0, ())) is not None

    def value(self, x: Array, events: Events, softness: float) -> float | None:
        """Without the offset."""
        parts = self._by_part(Goal.VALUE, x, events, softness, EventSum.value)
        if parts is None and not softness:
            parts = self._by_part(Goal.WATCHED_VALUE, x, events, softness, EventSum.value)
        return None if parts is None else sum(parts)

    def derivatives(self, x: Array, events: Events, softness: float, exact: bool) -> tuple[Array, Array] | None:
        goal = Goal.HESSIAN if exact else Goal.FISHER
        parts = self._by_part(goal, x, events, softness, lambda found: found.derivatives(exact))
        if parts is None:
            return None
        if len(parts) == 1:
            return parts[0]
        gradients, matrices = zip(*parts, strict=True)
        return np.sum(gradients, axis=0), np.sum(matrices, axis=0)

    def _by_part(
        self, goal: Goal, x: Array, events: Events, softness: float, read: Callable[[EventSum], Result]
    ) -> list[Result] | None:
        """The parts do not depend on the number of threads, so neither does their sum."""
        size = events.sums[1]
        if len(events) <= _PART:
            whole = self._run(goal, x, events, softness, read, size, True)
            return None if whole is None else [whole]
        parts = list(events.chunks(_PART))
        results: dict[int, Result] = {}
        pending = iter(range(len(parts)))  # All threads draw from it.

        def work(seat: int) -> None:
            for number in pending:
                result = self._run(goal, x, parts[number], softness, read, size, number == 0)
                if result is None:
                    return
                results[number] = result

        side_by_side(work, min(fit_thread_count(), len(parts)))
        return [results[number] for number in range(len(parts))] if len(results) == len(parts) else None

    def _run(
        self,
        goal: Goal,
        x: Array,
        part: Events,
        softness: float,
        read: Callable[[EventSum], Result],
        size: float,
        is_first: bool,
    ) -> Result | None:
        """``size`` is that of the weights of all parts."""
        try:
            room = self._idle.pop()
        except IndexError:
            room = _Room()
        softening = 1 + int(self._channel.is_softened(softness)) if softness else 0
        key = goal, softening, *map(x.item, self._indices)
        if key not in room.sums:
            with self._lock, np.errstate(all="ignore"):
                room.sums[key] = self._new_sum(_Variant(softening, key[2:]), goal, room)
        result = None
        if ready := room.sums[key]:
            traced, found = ready
            if found.run(x, softness, size, room.chunks(traced, part), is_first):
                result = read(found)
        room.guard.raise_kept()
        self._idle.append(room)
        return result

    def _new_sum(self, variant: _Variant, goal: Goal, room: _Room) -> tuple[TracedChannel, EventSum] | None:
        traced = self._traced_for(variant)
        if traced is None:
            return None
        if (variant, goal) not in self._routines:
            try:
                self._routines[variant, goal] = traced.routine(goal)
            except REFUSALS:
                self._routines[variant, goal] = None
        routine = self._routines[variant, goal]
        if routine is None:
            return None
        if variant not in room.formulas:
            room.formulas[variant] = traced.formulas.point(room.guard)
        return traced, EventSum(routine, traced.inputs, room.formulas[variant])

    def _traced_for(self, variant: _Variant) -> TracedChannel | None:
        if variant not in self._traced:
            self._traced[variant] = self._trace(variant)
        return self._traced[variant]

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
