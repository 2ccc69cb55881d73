"""Where a pdf is evaluated: the values of the parameters, and points or ranges of the observables."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression.jets import Jet, Numeric, plain
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.terms import Term
from templfit.model.pdfs.variables import Observable, Span

Ends = tuple[Plain, Plain]
Box = Mapping[str, Ends]  # between which observables are integrated
Ranges = Mapping[str, Sequence[Span]]  # by observable

INTEGRATOR = "integrator"  # the key of what a scope knows, if it has its own way to integrate a pdf numerically
TABULATOR = "tabulator"  # the key of what it has here, if it has its own way to what depends on the points alone
WINDOW = "window"  # the key of what it knows, if it is for a curve: the width over which simulated events are averaged

Result = TypeVar("Result")


class Memo(dict[Hashable, Any]):
    """What has been computed, for reuse."""

    __slots__ = ()

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        result: Result | None = self.get(key)
        if result is None:
            result = self[key] = compute()
        return result


@dataclass(slots=True)
class Scope:
    """Arrays of points broadcast against each other. Each quadrature puts its nodes on a new leading axis."""

    values: dict[str, Numeric]  # of parameters and named formulas, by name
    observables: Mapping[str, Observable]
    shared: frozenset[PdfNode] = frozenset()  # the pdfs that are used more than once, whose results are kept
    narrowest: float = 0.0  # what stands in for a width of 0
    points: Mapping[str, Numeric] = field(default_factory=dict)
    ndim: int = 0
    known: Memo = field(default_factory=Memo)  # what does not depend on the points
    here: Memo = field(default_factory=Memo)  # what does

    def term(self, term: Term) -> Numeric:
        """The value of a term. Each formula behind it is computed once, however many others use it."""
        if name := term.name_alone:
            return self.points[name] if term.observables else self.values[name]
        if term.constant is not None:
            return term.constant
        memo = self.here if term.observables else self.known
        value: Numeric | None = memo.get(term.text)
        if value is None:
            with np.errstate(all="ignore"):
                if not all(map(self._has, term.formula_inputs)):
                    for step in itertools.filterfalse(self._has, term.formulas_behind):
                        self._compute(step)
                value = self._compute(term)
        return value

    def _has(self, term: Term) -> bool:
        return term.text in (self.here if term.observables else self.known)

    def _compute(self, term: Term) -> Numeric:
        """Once its inputs are known."""
        value = term.formula.run({name: self.term(item) for name, item in term.by_reference.items()})
        memo = self.here if term.observables else self.known
        memo[term.text] = value
        return value

    def of_points(self, function: Callable[["Scope"], Any]) -> Plain:
        """What depends on no parameter. A trace takes that as given, so it may use any of NumPy."""
        tabulator = self.here.get(TABULATOR)
        values: Plain = tabulator(function) if tabulator else function(self)
        return values

    def at(self, points: Mapping[str, Numeric], ndim: int = 0) -> "Scope":
        ndim = max(self.ndim, ndim, *[getattr(plain(values), "ndim", 0) for values in points.values()])
        points = {**self.points, **points}
        return Scope(self.values, self.observables, self.shared, self.narrowest, points, ndim, self.known, Memo())

    def beyond(self, box: Box) -> "Scope":
        """With room for the axes that the ends of a box have."""
        return self.at({}, max(np.ndim(end) for ends in box.values() for end in ends))

    def alone(self) -> "Scope":
        """Without points."""
        return Scope(self.values, self.observables, self.shared, self.narrowest, {}, 0, self.known, Memo())

    def filled(self) -> "Scope":
        """With each observable that has no points in the middle of its range."""
        missing = {name: item for name, item in self.observables.items() if name not in self.points}
        return self.at({name: np.float64(sum(item.window)) / 2 for name, item in missing.items()})

    def without_derivatives(self) -> "Scope":
        if not any(isinstance(item, Jet) for item in (*self.values.values(), *self.points.values())):
            return self
        values: dict[str, Numeric] = {name: plain(item) for name, item in self.values.items()}
        points = {name: plain(item) for name, item in self.points.items()}
        known = self.known.once("without derivatives", Memo)
        return Scope(values, self.observables, self.shared, self.narrowest, points, self.ndim, known)

    def span(self, name: str) -> Span:
        return self.observables[name].low, self.observables[name].high

    def whole(self, names: Iterable[str]) -> dict[str, Ends]:
        return {name: self.span(name) for name in sorted(names)}

    def boxes(self, names: Iterable[str], ranges: Ranges) -> list[Box]:
        """One for each combination of the spans in ``ranges``, and whole in the other observables."""
        whole = self.whole(names)
        return [whole | dict(zip(ranges, spans, strict=True)) for spans in itertools.product(*ranges.values())]

    def covers(self, box: Box, name: str) -> bool:
        """Whether the box holds the whole range of an observable."""
        if name not in box or np.ndim(box[name][0]) or np.ndim(box[name][1]):
            return False
        return bool(box[name][0] <= self.observables[name].low and box[name][1] >= self.observables[name].high)

    def volume(self, names: Iterable[str]) -> float:
        """Of the windows of these observables."""
        return float(math.prod(self.observables[name].measure(*self.observables[name].window) for name in names))

    def flat(self, names: Iterable[str], box: Box) -> Plain:
        """A uniform density in these observables, integrated over the box."""
        share: Plain = 1.0
        for name in names:
            item = self.observables[name]
            share = share * (item.measure(*box[name]) if name in box else 1.0) / item.measure(item.low, item.high)
        return share


def part_of(box: Box, names: frozenset[str]) -> Box:
    return {name: ends for name, ends in box.items() if name in names}


def without(box: Box, name: str) -> Box:
    return {key: ends for key, ends in box.items() if key != name}
