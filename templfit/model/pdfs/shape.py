"""The base of the pdfs that are a formula of one quantity, x."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Value, linear, plain
from templfit.model.pdf_trees import map_leaves
from templfit.model.pdfs.quadrature import integrate
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.variables import Argument, Category

Arguments = SimpleNamespace  # the values of a shape's fields
_WIDTHS = np.array([-200, -40, -12, -7, -4.5, -2.5, -1, 0, 1, 2.5, 4.5, 7, 12, 40, 200])
_CANCELLED = 1e-9  # A difference this small, relative to its terms, has only six digits left.


@dataclass(eq=False, repr=False)
class Shape(Rescalable):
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
        return None

    def peak(self, a: Arguments) -> tuple[Value, Value] | None:
        """The position and width of a peak."""
        return None

    def kinks(self, a: Arguments) -> Any:
        return []

    def _raw(self, scope: Scope) -> Value:
        return self.shape(scope.term(self.terms[0]), self.values(scope))

    def _log_raw(self, scope: Scope) -> Value:
        log = self.log_shape(scope.term(self.terms[0]), self.values(scope))
        return super()._log_raw(scope) if log is None else log

    def scaled(self, scope: Scope) -> Scaled:
        log = self.log_shape(scope.term(self.terms[0]), self.values(scope))
        return super().scaled(scope) if log is None else Scaled.exp(log)

    def _closed_form(self, scope: Scope, box: Box) -> Value | None:
        if not self._separable or box.keys() != {self.axis} or isinstance(self.x, Category):
            return None
        low, high = box[str(self.axis)]
        a = self.values(scope)
        if (closed := self.area(low, high, a)) is not None:
            return closed
        lower, upper = self._primitives(low, high, a)
        if upper is None:
            return None
        area = upper - lower
        cancelled = (abs(plain(area)) < _CANCELLED * abs(plain(upper))) & np.less(low, high)
        is_table = len(self.terms) == 1  # Its single bins in a tail are no better by quadrature.
        if not (cancelled.all() if is_table else cancelled.any()):
            return area
        return np.where(cancelled, self._tail_areas(scope, low, high, cancelled), area)

    def _primitives(self, low: Any, high: Any, a: Arguments) -> tuple[Value | None, Value | None]:
        """At both ends. Neighbouring bins share an end, which is computed once."""
        are_bins = np.ndim(low) == np.ndim(high) == 1 and len(self.observables) == 1
        if not (are_bins and np.array_equal(low[1:], high[:-1])):
            return self.primitive(low, a), self.primitive(high, a)
        if (at_edges := self.primitive(np.append(low, high[-1:]), a)) is None:
            return None, None
        return linear(lambda values: values[:-1], at_edges), linear(lambda values: values[1:], at_edges)

    def _tail_areas(self, scope: Scope, low: Any, high: Any, wanted: Any) -> Value:
        """By quadrature, which keeps its digits far in a tail. The ranges that are not ``wanted`` are made empty."""
        name = str(self.axis)
        first = np.min(np.where(wanted, low, np.inf))
        ends = np.where(wanted, low, first), np.where(wanted, high, first)
        return integrate(self._raw, scope, name, ends, self.hints(scope, name))

    def _outermost(self, scope: Scope, box: Box) -> str:
        return min(box, key=lambda name: name == self.axis)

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
