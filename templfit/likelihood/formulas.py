"""Formulas of parameters. A model treats each as one more variable, and the chain rule is applied last."""

from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array, scatter_add
from templfit.engine.compiled import FormulaPoint, Guard
from templfit.engine.tables import Dependencies
from templfit.expression import Expression
from templfit.expression.courses import Courses
from templfit.expression.jets import Jet, plain
from templfit.expression.operations import OPERATIONS, Course, branch_of
from templfit.likelihood.families import Family, FormulaFamily
from templfit.likelihood.parameters import Names
from templfit.likelihood.shared import SharedFormulas


class Formulas:
    """Filled by ``add`` while a model is compiled, then only read."""

    def __init__(self, names: Names, named: Mapping[str, Expression]) -> None:
        self._names = names
        self._shared = SharedFormulas(names, named)
        self.listed: list[Expression] = []
        self._arguments: set[int] = set()
        self._slots: dict[Hashable, int] = {}
        self._families: dict[Hashable, FormulaFamily] = {}
        self._other_families: list[Family] = []

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, formula: Expression, copy: int = 0) -> int:
        """The variable that holds the formula's value. Each ``copy`` of a formula has its own."""
        key = (formula.steps, copy)
        if key not in self._slots:
            self._shared.place(formula, len(self), self._families)
            self._slots[key] = len(self)
            self.listed.append(formula)
        return self._names.size + self._slots[key]

    def add_family(self, family: Family, size: int) -> list[int]:
        """The variables of ``size`` values that are no formulas of the grammar."""
        family.slots = [self._slots.setdefault((id(family), k), len(self._slots)) for k in range(size)]
        self._other_families.append(family)
        self._arguments.update(family.index[:, 0].tolist())
        self.listed += [Expression(())] * size
        return [self._names.size + slot for slot in family.slots]

    @property
    def arguments(self) -> Array:
        """The parameters that any formula uses."""
        return np.array(sorted(self._arguments | self._shared.parameters), int)

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(np.arange(len(self) + 1) * len(self.arguments), np.tile(self.arguments, len(self)))

    def point(self, guard: Guard) -> FormulaPoint:
        """Room for one evaluation at a time."""
        return FormulaPoint(self, self._names.size, guard)

    @cached_property
    def _courses(self) -> Courses:
        found = Courses(self._shared.named)
        earlier: set[str] = set()
        for family in self._families.values():
            # Members with the same arguments take the same course.
            distinct = dict(zip(map(tuple, family.arguments), family.formulas, strict=True))
            used = found.follow(distinct.values())
            # Formulas of different forms can cancel, as a square and a root do. Pdfs that share a mass cannot.
            found.folding |= used & earlier
            earlier |= used
        return found

    @cached_property
    def folding(self) -> Array:
        """The parameters that can give a formula the same value twice, and so the likelihood a second minimum."""
        found = set(map(self._names.position, self._courses.folding))
        for family in self._other_families:
            for k in family.folding():
                found.update(family.index[k].tolist())
        return np.array(sorted(found), int)

    @cached_property
    def stepping(self) -> Array:
        """Those of them at which a formula can jump."""
        return np.array(sorted(map(self._names.position, self._courses.stepping)), int)

    def branches(self, x: Array) -> Array:
        """[N, steps]: for each comparison and rounding, a number that changes only where that jumps."""
        found = [np.zeros(len(x))]

        def watch(operation: str, *operands: Array) -> Array:
            if OPERATIONS[operation].course is Course.STEPS:
                found.append(np.broadcast_to(branch_of(operation, *operands), len(x)))
            return np.asarray(OPERATIONS[operation].function(*operands))

        values = {self._names.labels[position]: x[:, position] for position in self.arguments}
        for name, formula in self._shared.named.items():
            values[name] = np.asarray(formula.evaluate(values, watch))
        for family in self._families.values():
            for formula in family.formulas:
                formula.evaluate(values, watch)
        return np.stack(found, axis=1)

    @property
    def _all_families(self) -> list[Family | FormulaFamily]:
        return [*self._families.values(), *self._other_families]

    def variables(self, x: Array, softness: float = 0.0) -> Array:
        """The parameters, the formulas, and a final 1 for padding."""
        z = np.ones((len(x), x.shape[1] + len(self) + 1))
        z[:, : x.shape[1]] = x
        if self._slots:
            with np.errstate(all="ignore"):
                inputs = self._shared.values(x, softness)
                for family in self._all_families:
                    z[:, x.shape[1] :][:, family.slots] = plain(family.evaluate(inputs, softness, False))
        return z

    def values(self, x: Array, softness: float = 0.0) -> Array:
        return self.variables(x, softness)[:, x.shape[1] : -1]

    def derivatives(self, x: Array, weights: Array, softness: float = 0.0) -> tuple[Array, Array]:
        """The Jacobian [N, formulas, arguments], and the formulas' Hessians summed with ``weights``."""
        arguments = self.arguments
        size = len(arguments)
        jacobian = np.zeros((len(x), len(self), size))
        bending = np.zeros((len(x), size, size))  # It and its transpose add up to the Hessian.
        with np.errstate(all="ignore"):
            chain = self._shared.chain_rule(x, arguments, softness) if self._shared.named else None
            for family in self._all_families:
                jet = family.evaluate(chain.values if chain else x, softness, True)
                if not isinstance(jet, Jet):
                    continue
                weight = weights[:, family.slots]
                if chain and family.index.max() >= x.shape[1]:
                    jacobian[:, family.slots] = chain.slopes_of(jet, family.index)
                    chain.weigh(jet, family.index, weight)
                    continue
                columns = np.searchsorted(arguments, family.index)
                for k, slope in jet.first.items():
                    jacobian[:, family.slots, columns[k]] += slope
                if jet.second:
                    terms = [weight * (bend / 2 if i == j else bend) for (i, j), bend in jet.second.items()]
                    places = np.array([columns[i] * size + columns[j] for i, j in jet.second])
                    bending += scatter_add(np.stack(terms, axis=1), places, size**2).reshape(bending.shape)
            if chain:
                bending += chain.bending()
        return jacobian, bending + bending.mT
