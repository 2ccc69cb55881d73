"""The base of the pdfs that are a formula of one quantity, x."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.jets import Value, plain
from templfit.unbinned.pdf import Names, Pdf
from templfit.unbinned.scope import Box, Scope
from templfit.unbinned.variables import Argument, Category
from templfit.workspace.pdfs import map_leaves

Arguments = SimpleNamespace  # the values of a shape's fields
_WIDTHS = np.array([-200, -40, -12, -7, -4.5, -2.5, -1, 0, 1, 2.5, 4.5, 7, 12, 40, 200])
_CANCELLED = 1e-6


@dataclass(eq=False, repr=False)
class Shape(Pdf):
    """A subclass has ``shape`` or ``log_shape``; and ``primitive`` or ``area``, if there is a closed form."""

    x: Argument

    def __post_init__(self) -> None:
        super().__post_init__()
        own, *others = self.terms
        self.axis = own.name_alone if own.observables else None
        self._separable = self.axis is not None and not any(self.axis in term.observables for term in others)

    def values(self, scope: Scope) -> Arguments:
        values = {key: map_leaves(scope.term, terms) for key, terms in self.arguments.items() if key != "x"}
        for key in values.keys() & {"sigma", "width"} if scope.narrowest else ():
            values[key] = values[key] + scope.narrowest * (plain(values[key]) == 0)
        return Arguments(**values)

    def log_shape(self, x: Value, a: Arguments) -> Value | None:
        return None

    def shape(self, x: Value, a: Arguments) -> Value:
        return np.exp(self.log_shape(x, a))  # type: ignore[arg-type]

    def primitive(self, x: Any, a: Arguments) -> Value | None:
        return None

    def area(self, low: Any, high: Any, a: Arguments) -> Value | None:
        if (upper := self.primitive(high, a)) is None:
            return None
        area = upper - self.primitive(low, a)
        # Far in a tail the difference has no digits left, and quadrature does better.
        return None if np.abs(plain(area)).max() < _CANCELLED * np.abs(plain(upper)).max() else area

    def peak(self, a: Arguments) -> tuple[Value, Value] | None:
        """The position and width of a peak."""
        return None

    def kinks(self, a: Arguments) -> Any:
        return []

    def _raw(self, scope: Scope) -> Value:
        return self.shape(scope.term(self.terms[0]), self.values(scope))

    def _closed_form(self, scope: Scope, box: Box) -> Value | None:
        if not self._separable or box.keys() != {self.axis} or isinstance(self.x, Category):
            return None
        return self.area(*box[str(self.axis)], self.values(scope))

    def _outermost(self, scope: Scope, box: Box) -> str:
        return min(box, key=lambda name: name == self.axis)

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        log = self.log_shape(scope.term(self.terms[0]), self.values(scope))
        if log is None:
            return super().log_density(scope, over, factor)
        return log + np.log(factor * scope.flat(over - self.observables, {}) / self._norm(scope, over))

    def hints(self, scope: Scope, name: str) -> Array:
        if name not in self.terms[0].observables:
            return np.zeros(0)
        scope = scope.filled()
        a = self.values(scope)
        places = [_few(kink) for kink in self.kinks(a)]
        if peak := self.peak(a):
            places.append((_few(peak[0])[:, None] + np.abs(plain(peak[1])).min() * _WIDTHS).ravel())
        found = np.concatenate([[], *places])
        if self.axis == name:
            return found
        # Where x is a formula of the observable, find where that takes these values.
        nodes = np.linspace(*scope.whole([name])[name], 2001)
        x = plain(scope.alone().filled().at({name: nodes}).term(self.terms[0]))
        return np.asarray(np.interp(found, np.sort(x), nodes[np.argsort(x)]))


def _few(places: Value) -> Array:
    """An argument that differs between events stands in by a few of its values."""
    own = np.ravel(plain(places))
    return own if len(own) == 1 else np.quantile(own, np.linspace(0, 1, 5))
