"""Where a pdf is evaluated: the values of the parameters, and points or ranges of the observables."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from templfit.expression.jets import Value
from templfit.model.pdfs.variables import Observable, Term

Box = Mapping[str, tuple[Any, Any]]  # the ends, numbers or arrays, between which observables are integrated


@dataclass(slots=True)
class Scope:
    """Arrays of points broadcast against each other. Each quadrature puts its nodes on a new leading axis."""

    values: dict[str, Value]  # of parameters and named formulas, by name
    observables: Mapping[str, Observable]
    points: Mapping[str, Value] = field(default_factory=dict)
    ndim: int = 0
    known: dict[Any, Any] = field(default_factory=dict)  # what does not depend on the points, for reuse
    narrowest: float = 0.0  # what stands in for a width of 0

    def term(self, term: Term) -> Value:
        if name := term.name_alone:
            return self.points[name] if term.observables else self.values[name]
        if term.observables:
            return term.expression.evaluate({**self.values, **self.points})
        if term.text not in self.known:
            self.known[term.text] = term.expression.evaluate(self.values)
        return self.known[term.text]

    def at(self, points: Mapping[str, Value], ndim: int = 0) -> "Scope":
        ndim = max(self.ndim, ndim, *map(np.ndim, points.values()))
        return Scope(self.values, self.observables, {**self.points, **points}, ndim, self.known, self.narrowest)

    def alone(self) -> "Scope":
        """Without points."""
        return Scope(self.values, self.observables, {}, 0, self.known, self.narrowest)

    def filled(self) -> "Scope":
        """With each observable that has no points in the middle of its range."""
        missing = {name: item for name, item in self.observables.items() if name not in self.points}
        return self.at({name: np.float64(item.low + item.high) / 2 for name, item in missing.items()})

    def whole(self, names: Iterable[str]) -> dict[str, tuple[Any, Any]]:
        return {name: (self.observables[name].low, self.observables[name].high) for name in sorted(names)}

    def boxes(self, names: Iterable[str], ranges: Mapping[str, Sequence[tuple[float, float]]]) -> list[Box]:
        """One for each combination of the spans in ``ranges``, and whole in the other observables."""
        whole = self.whole(names)
        return [whole | dict(zip(ranges, spans, strict=True)) for spans in itertools.product(*ranges.values())]

    def covers(self, box: Box, name: str) -> bool:
        """Whether the box holds the whole range of an observable."""
        if name not in box or np.ndim(box[name][0]) or np.ndim(box[name][1]):
            return False
        return bool(box[name][0] <= self.observables[name].low and box[name][1] >= self.observables[name].high)

    def flat(self, names: Iterable[str], box: Box) -> Any:
        """A uniform density in these observables, integrated over the box."""
        share = 1.0
        for name in names:
            item = self.observables[name]
            share = share * (item.measure(*box[name]) if name in box else 1.0) / item.measure(item.low, item.high)
        return share
