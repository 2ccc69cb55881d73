"""Named formulas that other formulas use. Each is evaluated once, however often it is used."""

from collections.abc import Hashable, Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import CONSTANTS, Expression, constant_formulas
from templfit.expression.jets import Jet, plain
from templfit.likelihood.families import FormulaFamily
from templfit.likelihood.parameters import Names


class SharedFormulas:
    """Their values follow the parameters, as further columns."""

    def __init__(self, names: Names, declared: Mapping[str, Expression]) -> None:
        """In ``declared``, each formula comes after those that it uses."""
        self._names = names
        self._declared = constant_formulas(CONSTANTS, names.sizes) | dict(declared)
        self._ranks = {name: rank for rank, name in enumerate(self._declared)}
        self.named: dict[str, Expression] = {}  # those in use
        self.parameters: set[int] = set()  # behind all formulas that were placed
        self._columns: dict[str, int] = {}
        self._family_of: dict[str, FormulaFamily] = {}
        self._families: dict[Hashable, FormulaFamily] = {}

    def place(self, formula: Expression, slot: int, families: dict[Hashable, FormulaFamily]) -> None:
        """Put a formula into one of the ``families``, and take on the named formulas that it needs."""
        for name in self._missing(formula):
            self.named[name] = self._declared[name]
            self._columns[name] = self._names.size + len(self._columns)
            self._family_of[name] = self._join(self.named[name], self._columns[name], self._families)
        self._join(formula, slot, families)

    def _missing(self, formula: Expression) -> list[str]:
        missing = set()
        pending = formula.names
        while pending:
            name = pending.pop()
            if name in self._declared and name not in self.named and name not in missing:
                missing.add(name)
                pending += self._declared[name].names
        return sorted(missing, key=self._ranks.__getitem__)

    def _join(self, formula: Expression, slot: int, families: dict[Hashable, FormulaFamily]) -> FormulaFamily:
        names = formula.names
        arguments = [self._columns[name] if name in self._columns else self._names.position(name) for name in names]
        self.parameters.update(column for column in arguments if column < self._names.size)
        program = FormulaFamily.form_of(formula)
        # The members of a family draw on the same earlier families, so families can be evaluated in their order.
        key = (program, *map(self._family_of.get, names))
        family = families.setdefault(key, FormulaFamily(program))
        family.append(formula, slot, arguments)
        return family

    def _with_room(self, x: Array) -> Array:
        return np.hstack([x, np.empty((len(x), len(self.named)))])

    def values(self, x: Array, softness: float) -> Array:
        """[N, parameters and shared formulas]"""
        if not self.named:
            return x
        values = self._with_room(x)
        for family in self._families.values():
            values[:, family.columns] = family.evaluate(values, softness, False)
        return values

    def chain_rule(self, x: Array, arguments: Array, softness: float) -> "ChainRule":
        rule = ChainRule(self._with_room(x), arguments)
        for family in self._families.values():
            rule.extend(family, softness)
        return rule


class ChainRule:
    """Slopes go forwards through the shared formulas. Weights then go backwards, and collect the second derivatives."""

    def __init__(self, values: Array, arguments: Array) -> None:
        self.values = values
        self._slopes = np.zeros((*values.shape, len(arguments)))  # of each value, in each argument
        self._slopes[:, arguments, np.arange(len(arguments))] = 1
        self._weights = np.zeros(values.shape)
        self._jets: list[tuple[FormulaFamily, Jet]] = []
        self._bends: list[tuple[Array, Array, Array]] = []  # two columns, and the weighted derivative in both

    def extend(self, family: FormulaFamily, softness: float) -> None:
        jet = family.evaluate(self.values, softness, True)
        self.values[:, family.columns] = plain(jet)
        if isinstance(jet, Jet):
            if not np.isfinite(jet.value).all():
                jet = _without_undefined_slopes(jet)
            self._slopes[:, family.columns] = self.slopes_of(jet, family.index)
            self._jets.append((family, jet))

    def slopes_of(self, jet: Jet, index: Array) -> Array:
        """[N, slots, arguments], for a jet whose derivatives are in the columns ``index``."""
        total: Array = np.zeros(())
        for k, slope in jet.first.items():
            total = total + np.asarray(slope)[..., None] * self._slopes.take(index[k], axis=1)
        return total

    def weigh(self, jet: Jet, index: Array, weight: Array) -> None:
        """Count the Hessians of a jet [N, slots] with these weights."""
        for k, slope in jet.first.items():
            np.add.at(self._weights.T, index[k], (weight * slope).T)
        for (i, j), bend in (jet.second or {}).items():
            self._bends.append((index[i], index[j], weight * (bend / 2 if i == j else bend)))

    def bending(self) -> Array | float:
        """[N, arguments, arguments]: with its transpose, the sum of all weighted Hessians. To be called last."""
        for family, jet in reversed(self._jets):
            self.weigh(jet, family.index, self._weights[:, family.columns])
        if not self._bends:
            return 0.0
        lefts, rights, bends = (np.concatenate(parts, axis=-1) for parts in zip(*self._bends, strict=True))
        total: Array = (self._slopes[:, lefts] * bends[..., None]).mT @ self._slopes[:, rights]
        return total


def _without_undefined_slopes(jet: Jet) -> Jet:
    """In a branch of ?: that is not taken, a formula may have no value. It must then not spoil the derivatives."""
    cleaned: Jet = np.where(np.isfinite(jet.value), jet, 0.0)  # type: ignore[call-overload]
    return cleaned
