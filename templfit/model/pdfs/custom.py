"""Pdfs that the user defines: by a formula, by a Python function, or by an efficiency."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression.jets import Jet, Numeric, chain, plain
from templfit.expression.operations import TRUTHS
from templfit.model.pdfs.edges import edge_places
from templfit.model.pdfs.integrals.nodes import Graph
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.quadrature import hints_around
from templfit.model.pdfs.scaled import Scaled, scaled_formula
from templfit.model.pdfs.scope import TABULATOR, Box, Scope
from templfit.model.pdfs.separable import Separable
from templfit.model.pdfs.slots import HS3, RooFit
from templfit.model.pdfs.switches import Switch, Watched
from templfit.model.pdfs.terms import Argument, Names
from templfit.model.pdfs.variables import Category

_ROUNDING = 1e-9  # of a product with the conjugate: an imaginary part that is relatively smaller counts as 0


def _least_sign(operation: str, *operands: float) -> float:
    """A negative number stands for a value that may be negative."""
    keeps_signs = operation in ("+", "*", "/") and min(operands) >= 0
    is_square = operation == "pow" and operands[1] == 2
    chooses_positive = operation == "?:" and min(operands[1:]) >= 0
    return 1.0 if operation in ("exp", "hypot", *TRUTHS) or keeps_signs or chooses_positive or is_square else -1.0


class _Opaque(Separable):
    def may_be_negative(self, scope: Scope) -> bool:
        return True

    def _hints(self, scope: Scope, name: str) -> Array:
        """Nothing is known of the shape, but a narrow peak or a step mostly lies at a parameter or number in it."""
        values = [float(plain(scope.values[key])) for key in self.variables if key not in self.observables]
        span = scope.span(name)
        return hints_around([*self.numbers, *values, *edge_places(self, scope, name, span)], scope.observables[name])


class Formula(_Opaque):
    """Any formula of observables and parameters that is not negative."""

    kind = "formula"
    roofit = RooFit("GenericPdf")
    hs3 = HS3("generic_dist")
    formula = "{expression}"

    expression: Argument

    def raw(self, scope: Scope) -> Numeric:
        return self.separation.at_points(scope) if TABULATOR in scope.here else scope.term(self.term("expression"))

    def in_graph(self, graph: Graph, over: Names) -> int:
        return graph.formula(self.term("expression")) if over == self.observables else super().in_graph(graph, over)

    def may_be_negative(self, scope: Scope) -> bool:
        return not self._is_plainly_positive

    @cached_property
    def _is_plainly_positive(self) -> bool:
        """Such as a sum of exponentials, whatever their arguments."""
        expression = self.term("expression").expression
        return bool(expression.run(dict.fromkeys(expression.names, -1.0), _least_sign) >= 0)

    def scaled(self, scope: Scope) -> Scaled:
        return scaled_formula(self.term("expression").expression, {**scope.values, **scope.points})


class Function(_Opaque):
    """``function(*inputs)``, in Python with NumPy's elementwise functions and ``where``. It cannot be saved."""

    kind = "python"

    function: Callable[..., Numeric]
    inputs: Sequence[Argument]

    def check(self) -> None:
        require(callable(self.function), "its function is not part of a file; declare this model in Python")

    def _inputs(self, scope: Scope) -> list[Numeric]:
        """Arrays are copied, since the scope keeps them and the function may work in place."""
        return [value.copy() if isinstance(value, np.ndarray) else value for value in map(scope.term, self.terms)]

    def raw(self, scope: Scope) -> Numeric:
        try:
            value = self.function(*self._inputs(scope))
        except TypeError as error:
            raise InputError(f"{self!r}: the function must use NumPy's elementwise functions: {error}") from error
        if not np.iscomplexobj(plain(value)):
            return value
        if np.any(np.abs(plain(value.imag)) > _ROUNDING * np.abs(plain(value))):
            raise InputError(f"{self!r}: the function's value is complex; take its abs or its real part")
        return value.real

    def in_graph(self, graph: Graph, over: Names) -> int:
        return graph.part(self, None if over == self.observables else over, is_pure=False)

    def takes_moving_points(self, scope: Scope) -> bool:
        """What involves no free parameter may use any function, also one without a known derivative."""
        try:
            self.raw(scope.at({name: Jet.variable(plain(points), -1, 1) for name, points in scope.points.items()}))
        except (InputError, AttributeError, ValueError):
            return False
        return True

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        if self.motion.watches_points is None:
            self.motion.watches_points = self.takes_moving_points(scope)
        watches_points = self.motion.watches_points
        seen: list[Switch] = []
        inputs = []
        for term, value in zip(self.terms, self._inputs(scope), strict=True):
            names = Names(term.variables) if watches_points else Names(term.variables) | self.observables
            is_watched = names & self.motion.varying or (term.observables and watches_points)
            inputs.append(Watched(value, names, seen) if is_watched else value)
        self.function(*inputs)
        return seen


class Efficiency(Pdf):
    """The probability ``efficiency`` for the state ``accept`` of a category with two states, and the rest otherwise."""

    kind = "efficiency"
    roofit = RooFit("Efficiency", members={"efficiency": "_effFunc", "category": "_cat", "accept": "_sigCatName"})

    efficiency: Argument
    category: Category
    accept: str | int = 1

    def check(self) -> None:
        has_two_states = isinstance(self.category, Category) and len(self.category.states) == 2
        require(has_two_states, "it needs a category of two states")
        self.category.code(self.accept)

    def raw(self, scope: Scope) -> Numeric:
        efficiency = scope.term(self.term("efficiency"))
        value = plain(efficiency)
        is_accepted = scope.term(self.category) == self.category.code(self.accept)
        clipped = np.clip(value, 0.0, 1.0)
        probability = np.where(is_accepted, clipped, 1 - clipped)
        if not isinstance(efficiency, Jet):
            return probability
        # One product for each derivative is quicker than three choices.
        return chain(probability, [(efficiency, (2.0 * is_accepted - 1) * ((value >= 0) & (value < 1)))])

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        name = self.category.name
        is_whole = box.keys() == {name} and scope.covers(box, name)
        return 1.0 if is_whole and name not in self.term("efficiency").observables else None
