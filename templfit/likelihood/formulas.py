"""Formulas of parameters. A model treats each as one more variable, and the chain rule is applied last."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from templfit.base.arrays import Array, scatter_add
from templfit.base.errors import InputError
from templfit.expression import Expression
from templfit.likelihood.jets import Jet, Value, plain, softened
from templfit.likelihood.parameters import Names

MAX_STEPS = 100_000
_FOLDING = ("abs", "pow", "min", "max", "sin", "cos", "tan", "cosh")


class Family(Protocol):
    """Variables that are computed together."""

    slots: list[int]

    @property
    def index(self) -> Array:
        """[arguments, slots]: the parameters."""

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Value:
        """[N, slots], with derivatives in the arguments."""

    def folding(self) -> set[int]:
        """The arguments in which it need not be monotonic."""


@dataclass
class _Family:
    """Formulas that differ only in their numbers and parameters, and so are evaluated side by side."""

    program: Expression  # names are "p0", "p1"... for parameters and "c0", "c1"... for numbers
    slots: list[int] = field(default_factory=list)
    parameters: list[list[int]] = field(default_factory=list)
    numbers: list[list[float]] = field(default_factory=list)

    @cached_property
    def index(self) -> Array:
        return np.array(self.parameters, int).T

    @cached_property
    def constants(self) -> dict[str, Array]:
        return {f"c{k}": column for k, column in enumerate(np.array(self.numbers).T)}

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Value:
        inputs = {f"p{k}": Jet.variable(x[:, where], k, 2 * derivatives) for k, where in enumerate(self.index)}
        return self.program.evaluate(
            self.constants | inputs, partial(softened, softness=softness) if softness else None
        )

    def folding(self) -> set[int]:
        names = folding_names(self.program)
        return {k for k in range(len(self.index)) if f"p{k}" in names}


def folding_names(formula: Expression) -> set[str]:
    """The names in which a formula need not be monotonic."""
    found: set[str] = set()

    def track(operation: str, *operands: set[str] | float) -> set[str]:
        names = [operand if isinstance(operand, set) else set() for operand in operands]
        used = set[str]().union(*names)
        if operation in _FOLDING:
            found.update(used)
        elif len(names) > 1:
            found.update(names[0] & names[1])
        return used

    formula.evaluate({name: {name} for name in formula.names}, track)
    return found


class Formulas:
    """Filled by ``add`` while a model is compiled, then only read."""

    def __init__(self, names: Names, named: Mapping[str, Expression]) -> None:
        self._names, self._expanded = names, dict[str, list[tuple[str, Any]]]()
        self.listed: list[Expression] = []
        self._arguments: set[int] = set()
        self._slots: dict[Any, int] = {}
        self._families: dict[Any, Any] = {}
        for name, formula in named.items():
            self._expanded[name] = self._expand(formula)

    def __len__(self) -> int:
        return len(self._slots)

    def _expand(self, formula: Expression) -> list[tuple[str, Any]]:
        steps: list[tuple[str, Any]] = []
        for step in formula.steps:
            steps += self._expanded.get(step[1], [step]) if step[0] == "name" else [step]
            if len(steps) > MAX_STEPS:
                raise InputError(f"a formula, written out, is longer than the limit of {MAX_STEPS:,} steps")
        return steps

    def add(self, formula: Expression, copy: int = 0) -> int:
        """The variable that holds the formula's value. Each ``copy`` of a formula has its own."""
        key = (formula.steps, copy)
        if key not in self._slots:
            names: dict[str, int] = {}
            numbers: list[float] = []
            steps = []
            for kind, value in self._expand(formula):
                if kind == "number":
                    steps.append(("name", f"c{len(numbers)}"))
                    numbers.append(value)
                else:
                    steps.append((kind, f"p{names.setdefault(value, len(names))}" if kind == "name" else value))
            family = self._families.setdefault(tuple(steps), _Family(Expression(tuple(steps))))
            family.slots.append(self._slots.setdefault(key, len(self._slots)))
            family.parameters.append([self._names.position(name) for name in names])
            self._arguments.update(family.parameters[-1])
            family.numbers.append(numbers)
            self.listed.append(formula)
        return self._names.size + self._slots[key]

    def add_family(self, family: Family, size: int) -> list[int]:
        """The variables of ``size`` values that are no formulas of the grammar."""
        family.slots = [self._slots.setdefault((id(family), k), len(self._slots)) for k in range(size)]
        self._families[id(family)] = family
        self._arguments.update(family.index[:, 0].tolist())
        self.listed += [Expression(())] * size
        return [self._names.size + slot for slot in family.slots]

    @property
    def arguments(self) -> Array:
        """The parameters that any formula uses."""
        return np.array(sorted(self._arguments), int)

    @cached_property
    def folding(self) -> Array:
        """The parameters that can give a formula the same value twice, and so the likelihood a second minimum."""
        found: set[int] = set()
        earlier: set[int] = set()
        for family in self._families.values():
            for k in family.folding():
                found.update(family.index[k].tolist())
            # Formulas of different forms can cancel, as a square and a root do. Pdfs that share a mass cannot.
            if isinstance(family, _Family):
                used = set(family.index.ravel().tolist())
                found |= used & earlier
                earlier |= used
        return np.array(sorted(found), int)

    def _jets(self, x: Array, softness: float, derivatives: bool) -> Iterator[tuple[Family, Value]]:
        return ((family, family.evaluate(x, softness, derivatives)) for family in self._families.values())

    def variables(self, x: Array, softness: float = 0.0) -> Array:
        """The parameters, the formulas, and a final 1 for padding."""
        z = np.ones((len(x), x.shape[1] + len(self) + 1), like=x)
        z[:, : x.shape[1]] = x
        for family, jet in self._jets(x, softness, False):
            z[:, x.shape[1] :][:, family.slots] = plain(jet)
        return z

    def values(self, x: Array) -> Array:
        return self.variables(x)[:, x.shape[1] : -1]

    def derivatives(self, x: Array, weights: Array, softness: float = 0.0) -> tuple[Array, Array]:
        """The Jacobian [N, formulas, arguments], and the formulas' Hessians summed with ``weights``."""
        arguments, size = self.arguments, len(self._arguments)
        jacobian, bending = (np.zeros((len(x), rows, size), like=x) for rows in (len(self), size))
        for family, jet in self._jets(x, softness, True):
            if not isinstance(jet, Jet):
                continue
            own = np.searchsorted(arguments, family.index)
            for k, slope in jet.first.items():
                jacobian[:, family.slots, own[k]] += slope
            if jet.second:
                weight = weights[:, family.slots]
                terms = np.stack([weight * bend / (1 + (i == j)) for (i, j), bend in jet.second.items()], axis=1)
                places = np.array([own[i] * size + own[j] for i, j in jet.second])
                bending += scatter_add(terms, places, size**2).reshape(bending.shape)
        return jacobian, bending + bending.mT
