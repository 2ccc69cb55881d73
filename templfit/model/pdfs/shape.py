"""The base of the pdfs that are a formula of one quantity, x."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.caching import cached_property
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, Truth, linear, plain
from templfit.model.pdfs.pdf import names_behind
from templfit.model.pdfs.quadrature import integrate
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.slots import Nested, map_leaves
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.terms import Argument, Term
from templfit.model.pdfs.variables import Category

# The hints around a peak, in units of its width.
_WIDTHS = np.array([-200, -40, -12, -7, -4.5, -2.5, -1, 0, 1, 2.5, 4.5, 7, 12, 40, 200])
_CANCELLED = 1e-9  # A difference this small, relative to its terms, has only six digits left.
_INVERSION_NODES = 2001


class Arguments:
    """The values of a shape's formulas, as attributes."""

    coefficients: tuple[Numeric, ...]

    def __init__(self, values: Mapping[str, Nested[Numeric]]) -> None:
        vars(self).update(values)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Numeric: ...


class Shape(Rescalable):
    """A pdf of one quantity. A subclass has ``shape`` or ``log_shape``, and all other methods are optional.

    These methods get the values of the arguments as the attributes of ``a``. They are numbers or arrays that may carry
    derivatives, so write them with operators and NumPy's elementwise functions.
    """

    x: Argument

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        """The density, up to a factor that does not depend on x."""
        log = self.log_shape(x, a)
        if log is None:
            raise NotImplementedError(f"{type(self).__name__} needs the method shape or log_shape")
        return fn.exp(log)

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric | None:
        """Its logarithm, which does not underflow in a far tail."""
        return None

    def primitive(self, x: Plain, a: Arguments) -> Numeric | None:
        """An antiderivative of the shape. Without this or ``area`` it is integrated numerically."""
        return None

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric | None:
        """The integral of the shape, in a form that keeps its digits in the tails."""
        return None

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric] | None:
        """The position and width of a peak, for integrals and for the search of a weak signal."""
        return None

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        """Other values of x that a numerical integral must not overlook."""
        return []

    def edge_arguments(self) -> Iterable[str]:
        """The names of the arguments at whose values the shape jumps or bends, so that a fit can move these."""
        return []

    @cached_property
    def axis(self) -> str | None:
        """The name of x, if that is an observable."""
        x = self.term("x")
        return x.name_alone if x.observables else None

    @cached_property
    def _is_separable(self) -> bool:
        """Whether the shape depends on its observable through x alone, so that its closed forms hold."""
        return self.axis is not None and not any(self.axis in term.observables for term in self.terms[1:])

    def position(self, scope: Scope) -> Numeric:
        """The value of x."""
        return scope.term(self.terms[0])

    def values(self, scope: Scope) -> Arguments:
        values: dict[str, Nested[Numeric]] = {}
        for key, terms in self.arguments.items():
            if key != "x":
                values[key] = scope.term(terms) if isinstance(terms, Term) else map_leaves(scope.term, terms)
        if scope.narrowest:
            for key in values.keys() & {"sigma", "width"}:
                width = scope.term(self.term(key))
                values[key] = width + scope.narrowest * (plain(width) == 0)
        return Arguments(values)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        edges = [self.term(key) for key in self.edge_arguments()]
        return [Switch(self.position(scope) - scope.term(edge), names_behind([self.terms[0], edge])) for edge in edges]

    def raw(self, scope: Scope) -> Numeric:
        return self.shape(self.position(scope), self.values(scope))

    def _log_raw(self, scope: Scope) -> Numeric:
        return scope.of_points(self._log_at_points) if self._is_constant else self._log_at_points(scope)

    def _log_at_points(self, scope: Scope) -> Numeric:
        log = self.log_shape(self.position(scope), self.values(scope))
        return super()._log_raw(scope) if log is None else log

    def scaled(self, scope: Scope) -> Scaled:
        log = self.log_shape(self.position(scope), self.values(scope))
        return super().scaled(scope) if log is None else Scaled.exp(log)

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        if not self._is_separable or box.keys() != {self.axis} or isinstance(self.x, Category):
            return None
        low, high = box[str(self.axis)]
        a = self.values(scope)
        if (closed := self.area(low, high, a)) is not None:
            return closed
        lower, upper = self._primitives(low, high, a)
        if lower is None or upper is None:
            return None
        area = upper - lower
        cancelled = (np.abs(plain(area)) < _CANCELLED * np.abs(plain(upper))) & np.less(low, high)
        is_table = len(self.terms) == 1  # Its single bins in a tail are no better by quadrature.
        needs_quadrature = cancelled.all() if is_table else cancelled.any()
        if not needs_quadrature:
            return area
        return fn.where(cancelled, self._tail_areas(scope, low, high, cancelled), area)

    def _primitives(self, low: Plain, high: Plain, a: Arguments) -> tuple[Numeric | None, Numeric | None]:
        """At both ends. Neighbouring bins share an end, which is computed once."""
        lows = np.asarray(low)
        highs = np.asarray(high)
        are_bins = lows.ndim == highs.ndim == 1 and len(self.observables) == 1
        if not (are_bins and np.array_equal(lows[1:], highs[:-1])):
            return self.primitive(low, a), self.primitive(high, a)
        if (at_edges := self.primitive(np.append(lows, highs[-1:]), a)) is None:
            return None, None
        return linear(lambda values: values[:-1], at_edges), linear(lambda values: values[1:], at_edges)

    def _tail_areas(self, scope: Scope, low: Plain, high: Plain, wanted: Truth) -> Numeric:
        """By quadrature, which keeps its digits far in a tail. The ranges that are not ``wanted`` are made empty."""
        name = str(self.axis)
        first = np.min(np.where(wanted, low, np.inf))
        ends = np.where(wanted, low, first), np.where(wanted, high, first)
        return integrate(self.raw, scope, name, ends, self.hints(scope, name))

    def _outermost(self, scope: Scope, box: Box) -> str:
        return min(box, key=lambda name: name == self.axis)

    def _hints(self, scope: Scope, name: str) -> Array:
        if name not in self.term("x").observables:
            return np.zeros(0)
        scope = scope.filled()
        a = self.values(scope)
        places = [_few(kink) for kink in self.kinks(a)]
        if peak := self.peak(a):
            centre, width = peak
            places.append((_few(centre)[:, None] + np.abs(plain(width)).min() * _WIDTHS).ravel())
        found = np.concatenate([[], *places])
        if self.axis == name:
            return found
        # Where x is a formula of the observable, find where that takes these values.
        nodes = scope.observables[name].first_edges(*scope.span(name), _INVERSION_NODES - 1)
        x = plain(self.position(scope.alone().filled().at({name: nodes})))
        return np.asarray(np.interp(found, np.sort(x), nodes[np.argsort(x)]))


def _few(places: Numeric) -> Array:
    """An argument that differs between events stands in by a few of its values."""
    values = np.ravel(plain(places))
    return values if len(values) == 1 else np.quantile(values, np.linspace(0, 1, 5))
