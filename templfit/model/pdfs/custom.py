"""Pdfs that the user defines: by a formula, by a Python function, or by an efficiency."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression.jets import Jet, Value, plain
from templfit.model.pdfs.edges import edge_places
from templfit.model.pdfs.pdf import Names, Pdf, require
from templfit.model.pdfs.rescaling import Rescalable
from templfit.model.pdfs.scaled import Scaled, scaled_formula
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.switches import Switch, Watched
from templfit.model.pdfs.variables import Argument, Category

_AROUND = np.concatenate([[0], *(side * 6.0 ** -np.arange(2, 8) for side in (-1, 1))])


class _Opaque(Rescalable):
    def may_be_negative(self, scope: Scope) -> bool:
        return True

    def hints(self, scope: Scope, name: str) -> Array:
        """Nothing is known of the shape, but a narrow peak or a step mostly lies at a parameter or number in it."""
        values = [plain(scope.values[key]) for key in self.variables if key not in self.observables]
        low, high = scope.whole([name])[name]
        edges = edge_places(self, scope, name, (low, high))
        places = np.array([place for place in {*self.numbers, *values, *edges} if low < place < high])
        return np.ravel(places[:, None] + (high - low) * _AROUND)


@dataclass(eq=False, repr=False)
class Formula(_Opaque, kind="formula"):
    """Any formula of observables and parameters that is not negative, normalised numerically."""

    expression: Argument

    def _raw(self, scope: Scope) -> Value:
        return scope.term(self.terms[0])

    def scaled(self, scope: Scope) -> Scaled:
        return scaled_formula(self.terms[0].expression, {**scope.values, **scope.points})


@dataclass(eq=False, repr=False)
class Function(_Opaque, kind="python"):
    """``function(*inputs)``, written with NumPy's elementwise functions, through which derivatives are carried."""

    function: Callable[..., Value]
    inputs: Sequence[Argument]

    def _check(self) -> None:
        require(callable(self.function), "its function is not part of a file; declare this model in Python")
        self._watches_points: bool | None = None

    def _raw(self, scope: Scope) -> Value:
        try:
            return self.function(*map(scope.term, self.terms))
        except TypeError as error:
            raise InputError(f"{self!r}: the function must use NumPy's elementwise functions: {error}") from error

    def takes_moving_points(self, scope: Scope) -> bool:
        """What involves no free parameter may use any function, also one without a known derivative."""
        try:
            self._raw(scope.at({name: Jet.variable(points, -1, 1) for name, points in scope.points.items()}))
        except (InputError, AttributeError, ValueError):
            return False
        return True

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        if self._watches_points is None:
            self._watches_points = self.takes_moving_points(scope)
        seen: list[Switch] = []
        inputs = []
        for term in self.terms:
            names = Names(term.variables) if self._watches_points else Names(term.variables) | self.observables
            is_watched = names & self.varying or (term.observables and self._watches_points)
            inputs.append(Watched(scope.term(term), names, seen) if is_watched else scope.term(term))
        self.function(*inputs)
        return seen


@dataclass(eq=False, repr=False)
class Efficiency(Pdf, kind="efficiency"):
    """The probability ``efficiency`` for the state ``accept`` of a category with two states, and the rest otherwise."""

    efficiency: Argument
    category: Category
    accept: str | int = 1

    def _check(self) -> None:
        require(
            isinstance(self.category, Category) and len(self.category.states) == 2, "it needs a category of two states"
        )
        self._accepted = self.category.code(self.accept)

    def _raw(self, scope: Scope) -> Value:
        efficiency, state = map(scope.term, self.terms)
        efficiency = np.clip(efficiency, 0.0, 1.0)
        return np.where(state == self._accepted, efficiency, 1 - efficiency)
