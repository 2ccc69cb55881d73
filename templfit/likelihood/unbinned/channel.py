"""The likelihood of one unbinned channel, at one point."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Jet, plain
from templfit.likelihood.analytic.compiled import gradient_of, hessian_of
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.analytic.traced import REFUSALS
from templfit.likelihood.events import Events
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.unbinned.definition import ChannelDefinition, Densities
from templfit.likelihood.unbinned.latest import Latest
from templfit.likelihood.unbinned.routines import Routines
from templfit.likelihood.unbinned.traced_cells import TracedCells
from templfit.model.declared import Declared
from templfit.model.events import UnbinnedChannel
from templfit.model.pdfs.custom import Function
from templfit.model.pdfs.integrals.columns import KeptColumns
from templfit.model.pdfs.scope import Scope

_VALUE_PER_EVENT = 10  # more than a fit can gain over a flat pdf, as a rule
_MOST_NAMED = 3  # events in a message


class EventChannel(ChannelDefinition):
    """The engine gives the value and the derivatives where it can, and NumPy elsewhere."""

    def __init__(self, stated: UnbinnedChannel, declared: Declared, parameters: Parameters) -> None:
        super().__init__(stated, declared, parameters)
        self._routines = Routines(copy.copy(self))  # A copy, so that no cycle keeps a model alive.
        self._cells: dict[tuple[int, ...], TracedCells | None] = {}
        is_pure = not any(isinstance(part, Function) for part in self.pdf.walk())
        self._latest_value: Latest[float] = Latest(is_pure)
        self._latest_derivatives: Latest[tuple[Array, Array]] = Latest(is_pure)
        self._latest_columns: Latest[dict[int, KeptColumns]] = Latest(is_pure)
        if self._routines.has_choices or not self._routines.can_trace():
            _ = self._chunk  # A trial in NumPy shows up a pdf that cannot be used.

    def traced_cells(self, peaks: Sequence[Peak], edges: Array) -> TracedCells | None:
        """None if there is no such trace. The same peaks always come with the same edges."""
        key = tuple(map(self.peaks.index, peaks))
        if key not in self._cells:
            try:
                self._cells[key] = None if self.conditional else TracedCells(self, peaks, edges)
            except REFUSALS:
                self._cells[key] = None
        return self._cells[key]

    def _by_chunk(self, scope: Scope, events: Events, softness: float) -> Iterator[tuple[Densities, Array]]:
        """With the weights of the chunk."""
        columns = self._latest_columns.once(None, events, lambda: defaultdict(KeptColumns))
        for number, chunk in enumerate(events.chunks(self._chunk)):
            at_events = scope.at(chunk.columns)
            columns[number].offer(at_events)
            if self.is_softened(softness):
                yield self.softened_densities(at_events, softness, events.sums[1]), chunk.every_weight()
            else:
                yield self.densities(at_events), chunk.every_weight()

    def _logs_by_chunk(self, scope: Scope, events: Events, softness: float) -> Iterator[tuple[Plain, Array]]:
        for (values, are_logarithms), weights in self._by_chunk(scope, events, softness):
            yield plain(values) if are_logarithms else np.log(plain(values)), weights

    def every_log(self, x: Array, events: Events) -> Array:
        """The logarithm of each event's density."""
        chunks = self._logs_by_chunk(self.compiled.scope(x), events, 0.0)
        return np.concatenate([[], *(np.broadcast_to(logs, len(weights)) for logs, weights in chunks)])

    # -ln L

    def offset(self, events: Events) -> float:
        """With it the value is about ten times the events, so that its size tells its rounding error."""
        if events.offset is not None:
            return events.offset
        total, size = events.sums
        counting = total * (math.log(max(abs(total) / self.scale, 1)) - 1) if self.pdf.extended else 0.0
        return float(counting - total * self._log_volume + _VALUE_PER_EVENT * size)

    def value(self, x: Array, events: Events, softness: float) -> float:
        key = x[self.compiled.positions].tobytes(), softness
        value = self._latest_value.once(key, events, self._value, x, events, softness) + self.offset(events)
        return value if math.isfinite(value) else np.inf

    def _value(self, x: Array, events: Events, softness: float) -> float:
        value = self._routines.value(x, events, softness)
        if value is None:
            value = self._value_in_numpy(x, events, softness)
        return value

    def _value_in_numpy(self, x: Array, events: Events, softness: float) -> float:
        scope = self.compiled.scope(x)
        sums = [_weighted_sum(logs, weights) for logs, weights in self._logs_by_chunk(scope, events, softness)]
        without_events = plain(self.predicted(scope) + self.positivity.barrier(scope, softness))
        return float(without_events - np.sum(sums))

    def derivatives(
        self, x: Array, events: Events, softness: float, exact: bool, power: int = 1
    ) -> tuple[Array, Array]:
        """The gradient; and the Hessian, or the events' gradients squared with their weights to this ``power``."""
        key = x[self.compiled.positions].tobytes(), softness, exact, power
        return self._latest_derivatives.once(key, events, self._derivatives, x, events, softness, exact, power)

    def _derivatives(self, x: Array, events: Events, softness: float, exact: bool, power: int) -> tuple[Array, Array]:
        found = self._routines.derivatives(x, events, softness, exact) if power == 1 else None
        return found or self._derivatives_in_numpy(x, events, softness, exact, power)

    def _derivatives_in_numpy(
        self, x: Array, events: Events, softness: float, exact: bool, power: int
    ) -> tuple[Array, Array]:
        order = 2 if exact else 1
        scope = self.compiled.scope(x, order)
        formulas = self.compiled.condense(scope, order)
        size = len(self.compiled.labels) + len(formulas)
        without_events = self.predicted(scope)
        if softness:
            without_events = without_events + self.positivity.barrier(scope, softness)
        gradient = gradient_of(without_events, size)
        matrix = hessian_of(without_events, size)
        for (densities, are_logarithms), weights in self._by_chunk(scope, events, softness):
            if not isinstance(densities, Jet):
                continue
            inverse = 1.0 if are_logarithms else 1 / densities.value
            scores = np.broadcast_to(gradient_of(densities, size).reshape(size, -1) * inverse, (size, len(weights)))
            gradient -= scores @ weights
            if not exact:
                matrix += (scores * np.abs(weights) ** power) @ scores.T
                continue
            if not are_logarithms:
                matrix += (scores * weights) @ scores.T
            matrix -= _summed_hessian(densities, weights * inverse, size)
        return _through_formulas(gradient, matrix, formulas) if formulas else (gradient, matrix)

    # Why a fit is stuck

    def walls(self, x: Array) -> list[str]:
        return [f"channel {self.name!r} at {place}" for place in self.positivity.walls(self.compiled.scope(x))]

    def impossible(self, x: Array, events: Events) -> list[str]:
        bad = np.flatnonzero(~np.isfinite(self.every_log(x, events)))
        if len(bad) == len(events) > _MOST_NAMED:
            return [f"channel {self.name!r} at any event (is an argument out of range, or an integral without limit?)"]
        if not bad.size and self.positivity.is_beyond_wall(self.compiled.scope(x)):
            return self.walls(x)
        given_rows = np.arange(len(events)) if events.kept is None else np.flatnonzero(events.kept)
        named = []
        for event in bad[:_MOST_NAMED]:
            place = ", ".join(f"{name} = {column[event]:g}" for name, column in events.columns.items())
            named.append(f"channel {self.name!r} at event {given_rows[event]} ({place})")
        if len(bad) > _MOST_NAMED:
            named.append(f"{len(bad) - _MOST_NAMED} more events")
        return named


def _weighted_sum(terms: Plain, weights: Array) -> float:
    """One number stands for the same term in every event."""
    if isinstance(terms, np.ndarray) and terms.shape == weights.shape:
        return float(terms.dot(weights))
    return float(np.sum(terms) * weights.sum())


def _summed_hessian(densities: Jet, weights: Array, size: int) -> Array:
    hessian = np.zeros((size, size))
    for (i, j), bends in (densities.second or {}).items():
        hessian[i, j] = hessian[j, i] = _weighted_sum(bends, weights)
    return hessian


def _through_formulas(gradient: Array, matrix: Array, formulas: list[Jet]) -> tuple[Array, Array]:
    """From derivatives in the parameters and the formulas that follow them, to those in the parameters alone."""
    size = len(gradient) - len(formulas)
    jacobian = np.vstack([np.eye(size), *(gradient_of(formula, size) for formula in formulas)])
    bending = sum(slope * hessian_of(formula, size) for slope, formula in zip(gradient[size:], formulas, strict=True))
    return gradient @ jacobian, jacobian.T @ matrix @ jacobian + bending
