"""Pdfs that the user defines: by a formula, by a Python function, or by an efficiency."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.jets import Value, plain
from templfit.unbinned.pdf import Pdf, require
from templfit.unbinned.scope import Scope
from templfit.unbinned.variables import Argument, Category

_AROUND = np.concatenate([[0], *(side * 6.0 ** -np.arange(2, 8) for side in (-1, 1))])


class _Opaque(Pdf):
    def may_be_negative(self, scope: Scope) -> bool:
        return True

    def hints(self, scope: Scope, name: str) -> Array:
        """Nothing is known of the shape, but a narrow peak or a step mostly lies at a parameter or number in it."""
        numbers = [value for term in self.terms for kind, value in term.expression.steps if kind == "number"]
        values = [plain(scope.values[key]) for key in self.variables if key not in self.observables]
        low, high = scope.whole([name])[name]
        places = np.array([place for place in {*numbers, *values} if low < place < high])
        return np.ravel(places[:, None] + (high - low) * _AROUND)


@dataclass(eq=False, repr=False)
class Formula(_Opaque, kind="formula"):
    """Any formula of observables and parameters that is not negative, normalised numerically."""

    expression: Argument

    def _raw(self, scope: Scope) -> Value:
        return scope.term(self.terms[0])


@dataclass(eq=False, repr=False)
class Function(_Opaque, kind="python"):
    """``function(*inputs)``, written with NumPy's elementwise functions, through which derivatives are carried."""

    function: Callable[..., Value]
    inputs: Sequence[Argument]

    def _check(self) -> None:
        require(callable(self.function), "its function is not part of a file; declare this model in Python")

    def _raw(self, scope: Scope) -> Value:
        try:
            return self.function(*map(scope.term, self.terms))
        except TypeError as error:
            raise InputError(f"{self!r}: the function must use NumPy's elementwise functions: {error}") from error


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
