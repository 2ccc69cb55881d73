"""Pdfs that are normalised by a sum over simulated events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial, reduce
from operator import mul
from typing import Self

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError, listing
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.integrals.columns import KeptColumns, Tabulating
from templfit.model.pdfs.integrals.events import SimulatedEvents
from templfit.model.pdfs.integrals.nodes import Graph
from templfit.model.pdfs.integrals.separation import Batch, Separation
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import INTEGRATOR, WINDOW, Box, Memo, Scope, part_of
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Listing, Observable, as_floats

_WINDOWS = 50  # to a range, unless a projection has bins of its own
_CHUNK = 8192  # simulated events whose numbers stay in the cache, and for whose sums BLAS starts no threads


class Simulated(Pdf):
    """A pdf times the acceptance that simulated events describe, normalised by a sum over them.

    ``events`` has a list for each of the observables ``x``. ``Simulated.of(pdf, events)`` takes them by name.
    """

    kind = "simulated"

    pdf: Pdf
    x: Sequence[Observable]
    events: Sequence[Sequence[float]]
    weights: Sequence[float] | None = None

    @classmethod
    def of(
        cls, pdf: Pdf, events: Mapping[str, Listing], *, weights: Listing | None = None, name: str | None = None
    ) -> Self:
        """From arrays by observable, or a table. ``weights`` undo what is not flat in how they were generated.

        >>> from templfit import unbinned as u
        >>> x = u.Observable("x", 0, 4)
        >>> u.Simulated.of(u.Formula(x), {"x": [0.5, 1.5, 3]}).integral((0, 2))
        0.4
        """
        require(isinstance(pdf, Pdf) and pdf.observables, "Simulated.of needs a pdf of observables")
        x = [pdf._axes_by_name[key] for key in sorted(pdf.observables)]
        columns = tuple(_listed(_column(events, item), f"the simulated {item.name!r}") for item in x)
        listed = None if weights is None else _listed(weights, "the weights")
        # The constructor would look at every number in Python.
        return cls._assembled({"pdf": pdf, "x": tuple(x), "events": columns, "weights": listed, "name": name})

    def check(self) -> None:
        names = {item.name for item in self.x}
        require(0 < len(self.x) == len(names) == len(self.events), "it needs observables, and events for each")
        if missing := self.pdf.observables - names:
            raise InputError(f"its events lack {listing(sorted(map(repr, missing)))}")
        require(not any(item.is_unbounded for item in self.x), "its observables need finite ranges")
        lengths = {len(column) for column in (*self.events, *([] if self.weights is None else [self.weights]))}
        require(len(lengths) == 1, "its lists of events and weights differ in length")
        require(not any(part.kind == "extended_by_area" for part in self.pdf.walk()), "its yield cannot be an area")

    def _check_simulated(self) -> None:
        require(self.pdf.simulated is None, "its pdf is normalised by simulated events already")

    @cached_property
    def simulated(self) -> SimulatedEvents:
        """Those inside the ranges."""
        table = np.array(self.events, float)
        weights = np.ones(table.shape[1]) if self.weights is None else np.array(self.weights, float)
        require(np.isfinite(table).all() and np.isfinite(weights).all(), "its events and weights must be finite")
        kept = weights != 0
        for item, column in zip(self.x, table, strict=True):
            kept &= (column >= item.low) & (column <= item.high)
        require(weights[kept].sum() > 0, "it has no events inside the ranges of its observables")
        volume = math.prod(item.measure(item.low, item.high) for item in self.x)
        columns = {item.name: column[kept] for item, column in zip(self.x, table, strict=True)}
        volumes = weights[kept] * (volume / weights[kept].sum())
        return SimulatedEvents(columns, volumes, {item.name: item.high for item in self.x})

    @cached_property
    def extended(self) -> bool:
        return self.pdf.extended

    def _total(self, scope: Scope) -> Numeric:
        return self.pdf.total(scope)

    @cached_property
    def _terms(self) -> Memo:
        return Memo()

    def parts(self, scope: Scope) -> list[tuple[Pdf, Numeric]]:
        """Each term of a sum is normalised by itself, so that a yield counts accepted events."""
        return self._parts_of(self.pdf, scope, 1.0)

    def _parts_of(self, pdf: Pdf, scope: Scope, share: Numeric) -> list[tuple[Pdf, Numeric]]:
        if pdf.kind == "sum" and any(term.observables for term in pdf.terms):
            raise InputError(f"{self!r}: a fraction of {pdf!r} uses an observable")
        parts = pdf.parts(scope)
        if parts[0][0] is pdf:
            return [(self._terms.once(pdf, partial(_Accepted.of, pdf, self)), share)]
        return [leaf for part, fraction in parts for leaf in self._parts_of(part, scope, share * fraction)]

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        return sum(pdf.evaluate(scope, over, box, share * factor) for pdf, share in self.parts(scope))

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        (pdf, _), *others = self.parts(scope)
        return super()._log_density(scope, over, factor) if others else pdf.log_density(scope, over, factor)


def _column(events: Mapping[str, Listing], item: Observable) -> Array:
    try:
        column = events[item.name]
    except (LookupError, TypeError, ValueError):
        raise InputError(f"the simulated events have no column {item.name!r}") from None
    return item.numbers(column)


def _listed(values: Listing, what: str) -> tuple[float, ...]:
    array = as_floats(values, what)
    require(array.ndim == 1, f"{what} must be a list of numbers")
    return tuple(array.tolist())


class _Accepted(Pdf):
    """One term of a ``Simulated``. At points it lacks the acceptance, which no parameter changes."""

    pdf: Pdf
    x: Sequence[Observable]
    events: SimulatedEvents = field(init=False)

    @classmethod
    def of(cls, pdf: Pdf, whole: Simulated) -> Self:
        return cls._assembled({"pdf": pdf, "x": whole.x, "events": whole.simulated})

    @property
    def label(self) -> str:
        return self.pdf.label

    def __repr__(self) -> str:
        return repr(self.pdf)

    @cached_property
    def simulated(self) -> SimulatedEvents:
        return self.events

    def _check_simulated(self) -> None:
        """The whole has been checked."""

    @cached_property
    def _separation(self) -> "_OverEvents":
        graph = Graph(self.pdf.motion.varying)
        return _OverEvents(graph, self.pdf.in_graph(graph, self.pdf.observables), self.events)

    def raw(self, scope: Scope) -> Numeric:
        return self._separation.at_points(scope)

    def _norm(self, scope: Scope, over: Names) -> Numeric:
        if conditions := self.observables - over:
            raise InputError(
                f"{self!r} is normalised by simulated events, so {min(conditions)!r} cannot be conditional"
            )
        return super()._norm(scope, over)

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        scale = factor * scope.flat(over - self.observables, {}) / self._norm(scope, over)
        return fn.log(self.raw(scope)) + fn.log(scale)

    def _raw_integral(self, scope: Scope, box: Box) -> Numeric:
        if not box and WINDOW not in scope.known:
            return self.raw(scope)
        # Along the observables that have points, the events in a window stand for the density.
        windows = dict(box)
        size: Plain = 1.0
        for item in self.x:
            if item.name not in box:
                width = 1.0 if item.states else scope.known.get(WINDOW) or (item.high - item.low) / _WINDOWS
                centres = plain(scope.points[item.name])
                low, high = (np.clip(centres + side * width / 2, item.low, item.high) for side in (-1, 1))
                windows[item.name] = low, high
                size = size * (high - low)
        return self._separation.over_events(scope, part_of(windows, self.observables)) / size


class _OverEvents(Separation):
    factorises = False

    def __init__(self, graph: Graph, root: int, events: SimulatedEvents) -> None:
        super().__init__(graph, root)
        self._events = events
        self._programs = Memo()
        self._chunks = [slice(first, first + _CHUNK) for first in range(0, len(events.volumes), _CHUNK)]
        self._columns = [KeptColumns() for _ in self._chunks]

    def is_worthwhile(self, others: Sequence[Batch], names: Names) -> bool:
        return True

    def over_events(self, scope: Scope, box: Box) -> Numeric:
        has_one_range = not any(np.ndim(end) for ends in box.values() for end in ends)
        if has_one_range and (separated := self.integral(scope, box)) is not None:
            return separated
        _refuse_trace(scope)
        return self._events.sums(self.at_points(scope.alone().at(self._events.columns)), box)

    def integrals(self, batch: Batch, scope: Scope, box: Box) -> Sequence[Numeric]:
        _refuse_trace(scope)
        factors = sorted({number for product in batch.products for number in product})
        program = self._programs.once(batch, partial(Tabulating, self.graph, factors))
        volumes = self._events.volumes_in(box)
        totals: list[Numeric] = [0.0] * len(batch.products)
        for rows, kept in zip(self._chunks, self._columns, strict=True):
            at = scope.alone().at({name: column[rows] for name, column in self._events.columns.items()})
            if batch.moves:
                kept.offer(at)
            values = dict(zip(factors, program.run(at), strict=True))
            for place, product in enumerate(batch.products):
                totals[place] = totals[place] + self._dot(product, values, volumes[rows])
        return totals

    def _dot(self, product: Sequence[int], values: Mapping[int, Numeric], volumes: Array) -> Numeric:
        """Factors without derivatives join the volumes, which spares products of arrays."""
        still = [plain(values[number]) for number in product if not self.graph[number].moves]
        moving = [values[number] for number in product if self.graph[number].moves] or [1.0]
        return linear(partial(_weighted_sum, np.asarray(math.prod(still, start=volumes))), reduce(mul, moving))


def _weighted_sum(weights: Array, terms: Plain) -> Plain:
    """One number stands for the same term in every event."""
    total: Plain = np.dot(terms, weights) if np.ndim(terms) else terms * weights.sum()
    return total


def _refuse_trace(scope: Scope) -> None:
    """It would hold every step for all events at once. NumPy then stands in."""
    if INTEGRATOR in scope.known:
        raise InputError("a sum over simulated events is not traced")
