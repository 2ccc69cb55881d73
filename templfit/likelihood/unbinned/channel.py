"""The likelihood of one unbinned channel, at one point."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.expression.jets import Jet, Value, linear
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.unbinned.compiled import CompiledPdf, gradient_of, hessian_of, observable_from
from templfit.likelihood.unbinned.events import Events, within
from templfit.likelihood.unbinned.positivity import Positivity
from templfit.likelihood.unbinned.screen import movable_peaks
from templfit.model.declared import Declared
from templfit.model.pdfs.composite import Sum
from templfit.model.pdfs.pdf import Names, Pdf
from templfit.model.pdfs.quadrature import LARGEST
from templfit.model.pdfs.rescaling import Rescalable, Restricted
from templfit.model.pdfs.scaled import underflows
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.variables import Category, Observable

_CHUNK = 10_240  # numbers that stay in the cache
_REMOTE = 1e-20  # Fit ranges that start with less of the pdf may, during a fit, hold less than a float can.
_PROBE = 7  # events


class EventChannel:
    def __init__(self, spec: Document, declared: Declared, parameters: Parameters) -> None:
        self.name, self.parameters, self.scale = spec["name"], parameters, spec.get("scale", 1.0)
        self.observables = {item["name"]: observable_from(item) for item in spec["observables"]}
        self.compiled = CompiledPdf(spec["pdf"], self.observables, declared, parameters)
        self.pdf, self.conditional = self.compiled.pdf, sorted(set(spec.get("conditional", ())))
        self.over, self.frequencies = (
            Names(self.observables).difference(self.conditional),
            spec.get("frequencies", False),
        )
        self.selected = {name: self.observables[name].spans(own) for name, own in spec.get("ranges", {}).items()}
        self.ranges = {name: spans for name, spans in self.selected.items() if name in self.over}
        self._conditioned = bool(self.pdf.observables - self.over)
        if self.ranges and self._conditioned and self.pdf.extended:
            raise InputError(
                "yields cannot refer to the whole range in a fit to part of it with conditional observables"
            )
        if isinstance(self.pdf, Rescalable):
            self.compiled.observables = self._narrowed_observables()
        if not self.pdf.extended and self._ranges_are_remote():
            self.pdf = Restricted(self.pdf, self.over, self.ranges)
        self.positivity = Positivity(self.pdf, self.observables, self.over)
        self.peaks = movable_peaks(self.compiled, parameters)
        self.log_volume = -np.log(self.compiled.scope(parameters.inits).flat(self.over, {}))
        self._chunk = self._chunk_size()

    def _narrowed_observables(self) -> dict[str, Observable]:
        """A lone shape is normalised from the first fit range to the last, whose probability cannot then underflow."""
        narrowed = dict(self.observables)
        for name, spans in self.ranges.items():
            if not narrowed[name].states:
                narrowed[name] = Observable(name, spans[0][0], spans[-1][1])
        return narrowed

    def _ranges_are_remote(self) -> bool:
        with np.errstate(all="ignore"):
            scope = self.compiled.scope(self.parameters.inits)
            return bool(0 <= self.accepted(scope.filled() if self._conditioned else scope) < _REMOTE)

    def _chunk_size(self) -> int:
        """Smaller if each event needs an integral of its own. This trial also shows up a pdf that cannot be used."""
        scope = self.compiled.scope(self.parameters.inits, 1)
        points = {name: np.linspace(item.low, item.high, _PROBE + 2)[1:-1] for name, item in self.observables.items()}
        with np.errstate(all="ignore"):
            self._terms(scope.at(points), 0.0, 1.0)
        return 64 if self._conditioned and LARGEST in scope.known else _CHUNK

    def select(self, columns: Mapping[str, Any], weights: Any) -> tuple[Events, list[str]]:
        """The events that the fit can use, and what there is to say of the others."""
        columns, notes = {name: np.asarray(columns[name], float) for name in self.observables}, []
        inside = np.ones(len(columns[min(self.over)]), bool)
        for name, item in self.observables.items():
            if isinstance(item, Category) and (bad := np.flatnonzero(~np.isin(columns[name], item.codes))).size:
                raise InputError(
                    f"event {bad[0]} has {name} = {columns[name][bad[0]]:g}, which is not one of its states"
                )
        tests = {
            f"[{item.low:g}, {item.high:g}], the range of {name!r},": {name: [(item.low, item.high)]}
            for name, item in self.observables.items()
        }
        for what, ranges in (tests | ({"the fit ranges": self.selected} if self.selected else {})).items():
            if lost := np.count_nonzero(inside & ~(passed := within(columns, ranges))):
                notes.append(
                    f"channel {self.name!r}: {lost} of {len(inside)} events lie outside {what} and are not fitted"
                )
                inside &= passed
        weights = None if weights is None else np.asarray(weights, float)
        events = Events(columns, weights, weights is not None and not self.frequencies and bool((weights != 1).any()))
        inside &= True if weights is None else weights != 0
        if not inside.all():
            events = events[inside]
            events.kept = inside
        if self.scale != 1:
            events.weights = events.every_weight() * self.scale
        return events, notes

    def accepted(self, scope: Scope) -> Value:
        """The probability of the fit ranges."""
        if not self.ranges:
            return 1.0
        if self._conditioned or self not in scope.known:
            rest = scope.whole(self.over - self.ranges.keys())
            scope.known[self] = self.pdf.evaluate_ranges(
                scope if self._conditioned else scope.alone(), self.over, self.ranges, rest
            )
        return scope.known[self]

    def predicted(self, scope: Scope) -> Value:
        """The number of events in the fit ranges; 0 if the pdf does not say."""
        if not self.pdf.extended:
            return 0.0
        if not self.ranges:
            return self.pdf.total(scope) * self.scale
        # Not the total times the probability of the ranges, which has no value where all yields are 0.
        boxes = scope.boxes(self.over, self.ranges)
        return sum(self.pdf.intensity(scope.alone(), self.over, box, self.scale) for box in boxes)

    def _terms(self, scope: Scope, softness: float, typical: float) -> tuple[Value, bool]:
        """The density of each event, times the total if there is one; and whether this is its logarithm."""
        pdf, soft = self.pdf, softness > 5e-5
        if isinstance(pdf, Sum) and not soft:
            if pdf.extended:
                densities = pdf.intensity(scope, self.over, {})
            else:
                densities = pdf.evaluate(scope, self.over, {}, 1 / self.accepted(scope))
            if not underflows(densities):
                return densities, False
        factor = pdf.total(scope) if pdf.extended else 1 / self.accepted(scope)
        if not soft:
            return pdf.log_density(scope, self.over, factor), True
        # Far above the floor this is the logarithm; below it, it still falls, also where the density is negative.
        floor = np.exp(-(softness**-0.5) - self.log_volume) * (typical if pdf.extended else 1.0)
        return np.arcsinh(pdf.evaluate(scope, self.over, {}, factor / (2 * floor))) + np.log(floor), True

    def _by_chunk(self, scope: Scope, events: Events, softness: float = 0.0) -> Iterator[tuple[Value, bool, Array]]:
        for chunk in events.chunks(self._chunk):
            yield *self._terms(scope.at(chunk.columns), softness, events.sums[1]), chunk.every_weight()

    def _logs(self, scope: Scope, events: Events, softness: float = 0.0) -> Iterator[tuple[Array, Array]]:
        parts = self._by_chunk(scope, events, softness)
        return ((terms if is_log else np.log(terms), weights) for terms, is_log, weights in parts)

    def offset(self, events: Events) -> float:
        """With it the value is about ten times the events, so that its size tells its rounding error."""
        if events.offset is not None:
            return events.offset
        total, size = events.sums
        counting = total * (np.log(max(abs(total) / self.scale, 1)) - 1) if self.pdf.extended else 0.0
        return float(counting - total * self.log_volume + 10 * size)

    def value(self, x: Array, events: Events, softness: float) -> float:
        scope = self.compiled.scope(x)
        sums = [_dot(logs, weights) for logs, weights in self._logs(scope, events, softness)]
        value = self.predicted(scope) + self.positivity.barrier(scope, softness) - np.sum(sums) + self.offset(events)
        return float(value) if np.isfinite(value) else np.inf

    def derivatives(
        self, x: Array, events: Events, softness: float, exact: bool, power: int = 1
    ) -> tuple[Array, Array]:
        """The gradient; and the Hessian, or the events' gradients squared with their weights to this ``power``."""
        order, count = 1 + exact, len(self.compiled.labels)
        scope = self.compiled.scope(x, order)
        formulas = self.compiled.condense(scope, order)
        size, total = (
            count + len(formulas),
            self.predicted(scope) + (softness and self.positivity.barrier(scope, softness)),
        )
        gradient, matrix = gradient_of(total, size), hessian_of(total, size)
        for terms, is_log, weights in self._by_chunk(scope, events, softness):
            if not isinstance(terms, Jet):
                continue
            inverse = 1.0 if is_log else 1 / terms.value
            scores = np.broadcast_to(gradient_of(terms, size).reshape(size, -1) * inverse, (size, len(weights)))
            gradient -= scores @ weights
            if not (exact and is_log):
                matrix += (scores * (weights if exact else np.abs(weights) ** power)) @ scores.T
            if exact:
                shares = weights * inverse
                matrix -= hessian_of(
                    Jet(0.0, {}, {key: _dot(own, shares) for key, own in (terms.second or {}).items()}), size
                )
        if not formulas:
            return gradient, matrix
        jacobian = np.vstack([np.eye(count), *(gradient_of(formula, count) for formula in formulas)])
        bending = sum(
            slope * hessian_of(formula, count) for slope, formula in zip(gradient[count:], formulas, strict=True)
        )
        return gradient @ jacobian, jacobian.T @ matrix @ jacobian + bending

    def every_log(self, x: Array, events: Events) -> Array:
        parts = self._logs(self.compiled.scope(x), events)
        return np.concatenate([[], *(np.broadcast_to(logs, len(weights)) for logs, weights in parts)])

    def walls(self, x: Array) -> list[str]:
        return [f"channel {self.name!r} at {place}" for place in self.positivity.walls(self.compiled.scope(x))]

    def impossible(self, x: Array, events: Events) -> list[str]:
        bad = np.flatnonzero(~np.isfinite(self.every_log(x, events)))
        if len(bad) == len(events) > 3:
            return [f"channel {self.name!r} at any event (is an argument out of range, or an integral without limit?)"]
        if not bad.size and self.positivity.barrier(self.compiled.scope(x), 0.0):
            return self.walls(x)
        rows = bad if events.kept is None else np.flatnonzero(events.kept)[bad]
        places = (", ".join(f"{name} = {column[k]:g}" for name, column in events.columns.items()) for k in bad[:3])
        named = [f"channel {self.name!r} at event {row} ({place})" for row, place in zip(rows, places, strict=False)]
        return named + [f"{len(bad) - 3} more events"] * (len(bad) > 3)

    def expected_in(
        self,
        scope: Scope,
        events: Events,
        box: Box,
        slices: Mapping[str, Any] | None = None,
        part: tuple[Pdf, Value] | None = None,
    ) -> Value:
        """The events of the pdf, or of one of its parts, at the points of the scope and within the box and the slices.

        Conditional observables are distributed as in ``events``.
        """
        (pdf, share), weights = part or (self.pdf, 1.0), np.array(events.sums[:1], float)
        ndim = max([scope.ndim, *(np.ndim(end) for ends in box.values() for end in ends)])
        if others := [name for name in self.conditional if name in self.pdf.observables and name not in scope.points]:
            rows = events.representatives(others)
            scope = scope.at({name: column.reshape(-1, *[1] * ndim) for name, column in rows.columns.items()})
            weights = rows.every_weight()
        total = (
            self.pdf.total(scope) * (self.scale / (weights.sum() if others else 1))
            if self.pdf.extended
            else 1 / self.accepted(scope)
        )
        weights = np.ones(1) if self.pdf.extended and not others else weights
        rest = {
            name: spans
            for name, spans in {**self.ranges, **(slices or {})}.items()
            if name not in box and name not in scope.points
        }
        whole = scope.whole(self.over.difference(box, rest, scope.points))
        found = pdf.evaluate_ranges(scope, self.over, rest, {**whole, **box}) * (total * share)
        return linear(lambda own: (own * weights.reshape(-1, *[1] * ndim)).sum(axis=0), found)


def _dot(terms: Any, weights: Array) -> Any:
    return terms.dot(weights) if getattr(terms, "shape", ()) == weights.shape else np.sum(terms) * weights.sum()
