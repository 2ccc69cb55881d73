"""The comparisons, absolute values and roundings in a formula or a function, found by watching it run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Numeric, plain
from templfit.expression.operations import OPERATIONS, Course
from templfit.model.pdfs.scope import Memo, Scope
from templfit.model.pdfs.terms import Names, Term, Variable

_OPERATIONS = {"abs", "min", "max", *(name for name, item in OPERATIONS.items() if item.course is Course.STEPS)}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
_CHOICES = ("minimum", "maximum", "fmin", "fmax")
_ROUNDINGS = {"floor": 0.0, "ceil": 0.0, "trunc": 0.0, "rint": 0.5}  # with how far from whole numbers they step


@dataclass(frozen=True, eq=False)
class Switch:
    """A pdf may jump or bend where ``value`` passes one of the ``levels``. None stands for all whole numbers."""

    value: Numeric
    names: Names  # the variables that the value depends on
    levels: Array | None = field(default_factory=lambda: np.zeros(1))
    may_jump: bool = True


@dataclass
class Motion:
    """What a model knows of the edges of one pdf."""

    varying: Names = frozenset()  # the variables that a fit changes
    movers: Names = frozenset()  # those of them that move an edge
    is_slanted: bool = False  # whether such an edge depends on several observables
    watches_points: bool | None = None  # whether a Python function can be watched along its observables
    # The edges that were found last, and the values that decided them.
    roots: Memo = field(default_factory=Memo)
    roots_at: list[Plain] = field(default_factory=list)

    @property
    def has_edges(self) -> bool:
        """Whether a fit moves any."""
        return bool(self.movers) or self.is_slanted


class Edged(Protocol):
    """A pdf, as far as its edges go."""

    @property
    def variables(self) -> Mapping[str, Variable]: ...
    @property
    def observables(self) -> Names: ...
    @property
    def numbers(self) -> set[float]: ...
    @property
    def motion(self) -> Motion: ...
    def switches(self, scope: Scope) -> list[Switch]: ...
    def hints(self, scope: Scope, name: str) -> Array: ...


class Watched(NDArrayOperatorsMixin):
    """A value that acts as itself, and notes in ``seen`` each switch that it runs into."""

    def __init__(self, value: Numeric, names: Names, seen: list[Switch]) -> None:
        self.value = value
        self.names = names
        self.seen = seen

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: "Operand", **options: object) -> "Watched":
        options.pop("out", None)  # Values are shared, so `a *= b` makes a new one.
        self._note(ufunc.__name__, inputs)
        return self._result(getattr(ufunc, method), inputs, options)

    def __array_function__(
        self,
        function: Callable[..., Numeric],
        types: Iterable[type],
        arguments: Sequence["Operand"],
        options: Mapping[str, object],
    ) -> "Operand":
        if function in (np.ndim, np.shape):
            return function(self.value)
        if function is np.clip and len(arguments) == 3:
            for end in arguments[1:]:
                if end is not None:
                    self._note("minimum", (arguments[0], end))
        return self._result(function, arguments, options)

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def real(self) -> "Watched":
        return Watched(self.value.real, self.names, self.seen)

    @property
    def imag(self) -> "Watched":
        return Watched(self.value.imag, self.names, self.seen)

    def conjugate(self) -> "Watched":
        return self._result(np.conj, [self], {})

    conj = conjugate

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype, copy=copy)

    def __getattr__(self, name: str) -> object:
        return getattr(self.value, name)

    def _result(
        self, function: Callable[..., Numeric], inputs: Sequence["Operand"], options: Mapping[str, object]
    ) -> "Watched":
        return Watched(function(*map(_all_bare, inputs), **options), _names(inputs), self.seen)

    def _note(self, operation: str, inputs: Sequence["Operand"]) -> None:
        first = _bare(inputs[0])
        if operation in _COMPARISONS or operation in _CHOICES:
            difference = first * 1.0 - _bare(inputs[1]) * 1.0
            self.seen.append(Switch(difference, _names(inputs), may_jump=operation in _COMPARISONS))
        elif operation in ("sign", "heaviside", "arctan2"):
            self.seen.append(Switch(first, _names(inputs[:1])))
        elif operation in ("absolute", "fabs") and np.isrealobj(plain(first)):
            self.seen.append(Switch(first, _names(inputs), may_jump=False))
        elif operation in _ROUNDINGS:
            self.seen.append(Switch(first + _ROUNDINGS[operation], _names(inputs), levels=None))
        elif operation in ("fmod", "remainder"):
            self.seen.append(Switch(first / _bare(inputs[1]), _names(inputs), levels=None))


Operand = Numeric | Watched


def _bare(item: Operand) -> Numeric:
    return item.value if isinstance(item, Watched) else item


def _all_bare(item: Operand | list[Operand] | tuple[Operand, ...]) -> object:
    if isinstance(item, list | tuple):
        return [_all_bare(part) for part in item]
    return _bare(item)


def _names(item: Operand | Sequence[Operand]) -> Names:
    if isinstance(item, list | tuple):
        return Names().union(*map(_names, item))
    return item.names if isinstance(item, Watched) else Names()


def switches_in(term: Term, scope: Scope) -> list[Switch]:
    seen: list[Switch] = []
    if term.expression.operations & _OPERATIONS:
        known = {**scope.values, **scope.points}
        term.expression.evaluate({name: Watched(known[name], Names([name]), seen) for name in term.variables})
    return seen
