"""The likelihood of an unbinned channel as routines of the engine, from one trace of its NumPy definition."""

from collections.abc import Callable, Mapping
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.engine.compiled import EventInputs, Routine
from templfit.expression.jets import Jet, Numeric
from templfit.likelihood.analytic.traced import Tracer
from templfit.likelihood.events import Events
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.tape.stages import Sums, routine_of
from templfit.likelihood.tape.tracing import Traced
from templfit.likelihood.unbinned.definition import ChannelDefinition
from templfit.model.pdfs.scope import TABULATOR, Scope

_LANES = 128  # events in a chunk: enough to hide the cost of a step, while all vectors stay in the first cache


class Goal(IntEnum):
    VALUE = auto()
    WATCHED_VALUE = auto()  # It also holds where a yield is negative, since it looks for a wall.
    FISHER = auto()
    HESSIAN = auto()


class _Row(NamedTuple):
    """One result, as the part without the events and that of a chunk."""

    once: Any
    by_chunk: Any


class TracedChannel:
    """For one choice of the envelopes, and for a softness on the same side of the thresholds as ``softness``."""

    def __init__(self, channel: ChannelDefinition, x: Array, held: Mapping[str, float], softness: float) -> None:
        self._channel = channel
        self._tracer = tracer = Tracer(channel.compiled, x, held)
        self._trace = trace = tracer.trace
        self._plain_scope = channel.compiled.scope(x)
        self._tabulated: dict[Callable[[Scope], Plain], Traced] = {}
        parameters = list(trace.inputs)
        self._order = [*tracer.varying, *(k for k in range(len(parameters)) if k not in tracer.varying)]
        traced_softness: Any = trace.input("softness", softness)
        events: Any = trace.input("events", 1.0)
        self._inputs = [*(parameters[k] for k in self._order), traced_softness.node, events.node]

        sample = channel.sample_points(_LANES)
        self._sample = self._plain_scope.at(sample)
        self._weights = trace.input("weights", np.ones(_LANES))
        points: dict[str, Any] = {name: trace.input(name, sample[name]) for name in channel.observables}
        self._points = list(points.values())
        at_events = tracer.scope.at(points)
        at_events.here[TABULATOR] = self._column
        if channel.is_softened(softness):
            densities = channel.softened_densities(at_events, traced_softness, events)
        else:
            densities = channel.densities(at_events)
        self._densities = _as_jet(densities.values)
        self._are_logarithms = densities.are_logarithms
        without_events = channel.predicted(tracer.scope)
        if softness:
            without_events = without_events + channel.positivity.soft_barrier(tracer.scope, traced_softness)
        self._without_events = _as_jet(without_events)
        self._required = list(trace.required)
        self._has_walls = not softness

        self.formulas = Formulas(channel.parameters, channel.named_formulas)
        for copy, number in enumerate(self._order):
            self.formulas.add(tracer.formulas[number], copy)
        self.inputs = self._input_table()

    def _column(self, function: Callable[[Scope], Plain]) -> Traced:
        """What depends on the events alone is computed by NumPy, once for each data set."""
        if function not in self._tabulated:
            values = np.broadcast_to(function(self._sample), _LANES).astype(float)
            self._tabulated[function] = self._trace.input(function, values)
        return self._tabulated[function]

    def _input_table(self) -> EventInputs:
        compiled = self._channel.compiled
        places = np.full(self._channel.parameters.size, -1)
        places[compiled.positions] = np.where(compiled.varies, np.arange(len(compiled.positions)), -1)
        arguments = self.formulas.arguments
        return EventInputs(
            count=len(self.formulas),
            varying=len(self._tracer.varying),
            parameters=len(places),
            places=len(compiled.positions),
            dependency_starts=self.formulas.dependencies.starts,
            dependency_places=places[self.formulas.dependencies.parameters],
            argument_count=len(arguments),
            argument_places=places[arguments],
        )

    def chunks(self, events: Events) -> Array:
        """[chunks, columns times lanes]. The last event fills the last chunk, with a weight of 0."""
        count = len(events)
        columns: list[Plain] = [events.columns[name] for name in self._channel.observables]
        if self._tabulated:
            scope = self._plain_scope.at(events.columns)
            columns += [function(scope) for function in self._tabulated]
        table = np.zeros((1 + len(columns), count + -count % _LANES))
        table[0, :count] = 1.0 if events.weights is None else events.weights
        for row, column in enumerate(columns, 1):
            table[row, :count] = column
        table[1:, count:] = table[1:, count - 1 : count]
        return table.reshape(len(table), -1, _LANES).transpose(1, 0, 2).reshape(-1, len(table) * _LANES)

    def routine(self, goal: Goal) -> Routine:
        trace = self._trace
        trace.required[:] = self._required
        if goal in (Goal.FISHER, Goal.HESSIAN):
            rows = self._derivatives(goal is Goal.HESSIAN)
        else:
            rows = [self._value(goal is Goal.WATCHED_VALUE)]
        once = [trace.taken(row.once).node for row in rows]
        by_chunk = [trace.taken(row.by_chunk).node for row in rows]
        columns = [self._weights, *self._points, *self._tabulated.values()]
        sums = Sums(once, by_chunk, trace.required, exact=[trace.taken(self._densities.value).node])
        return routine_of(trace, self._inputs, [column.node for column in columns], sums)

    def _value(self, is_watched: bool) -> _Row:
        positivity = self._channel.positivity
        scope = self._tracer.plain_scope
        if self._has_walls and (is_watched or positivity.is_watched(scope)):
            self._trace.require(~self._trace.taken(positivity.are_negative(scope)).any())
        logs = self._densities.value if self._are_logarithms else np.log(self._densities.value)
        return _Row(self._without_events.value, self._trace.dot(-self._weights, logs))

    def _derivatives(self, is_exact: bool) -> list[_Row]:
        """As ``EventChannel`` finds them in NumPy."""
        dot = self._trace.dot
        densities = self._densities
        varying = self._tracer.varying
        inverse = 1.0 if self._are_logarithms else 1 / densities.value
        scores = {k: slope * inverse for k, slope in densities.first.items()}
        rows = [
            _Row(self._without_events.first.get(k, 0.0), dot(-self._weights, scores[k]) if k in scores else 0.0)
            for k in varying
        ]
        weights = self._weights if is_exact else abs(self._weights)
        has_squares = not (is_exact and self._are_logarithms)
        bends = (densities.second or {}) if is_exact else {}
        bends_without_events = (self._without_events.second or {}) if is_exact else {}
        bend_weights = -self._weights * inverse
        for count, j in enumerate(varying, 1):
            weighted = weights * scores[j] if has_squares and j in scores else None
            for i in varying[:count]:
                total: Any = dot(weighted, scores[i]) if weighted is not None and i in scores else 0.0
                if (i, j) in bends:
                    total = total + dot(bend_weights, bends[i, j])
                rows.append(_Row(bends_without_events.get((i, j), 0.0), total))
        return rows


def _as_jet(item: Numeric) -> Jet:
    return item if isinstance(item, Jet) else Jet(item, {}, {})
