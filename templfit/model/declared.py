"""The parameters and named formulas of a model, under one measurement."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from immutabledict import immutabledict

from templfit.base.arrays import Array
from templfit.expression import Expression
from templfit.model.mcstats import BinErrors
from templfit.model.parameters import ParameterSet


@dataclass(frozen=True, eq=False)
class CorrelatedBlock:
    labels: tuple[str, ...]
    matrix: Array  # the covariance; for a penalty, its curvature
    is_penalty: bool = False


@dataclass(frozen=True, eq=False)
class Declared:
    sets: Mapping[str, ParameterSet]
    formulas: Mapping[str, Expression]  # each after the formulas that it uses
    observed: Mapping[str, frozenset[str]]  # the observables behind each formula that has any
    blocks: tuple[CorrelatedBlock, ...] = ()
    bin_errors: Mapping[str, BinErrors] = immutabledict()  # by channel
    of_events: tuple[str, ...] = ()  # the parameters of unbinned channels

    def behind(self, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The parameters that these names stand for, and the named formulas on the way, in order."""
        needed = set(names)
        for name, formula in reversed(list(self.formulas.items())):
            if name in needed:
                needed.update(set(formula.names).difference(self.observed.get(name, ())))
        return sorted(needed.difference(self.formulas)), [name for name in self.formulas if name in needed]

    @cached_property
    def components(self) -> Mapping[str, tuple[ParameterSet, int]]:
        """By label, a set and a position in it."""
        return {label: (item, index) for item in self.sets.values() for index, label in enumerate(item.labels)}

    def texts_of_parameters(self) -> dict[str, str]:
        """The named formulas that use no observable, as they were written."""
        return {name: formula.text for name, formula in self.formulas.items() if name not in self.observed}

    def initial_values(self) -> dict[str, float]:
        """Every parameter and named formula at the start."""
        values: dict[str, float] = {}
        for item in self.sets.values():
            values.update(zip(item.labels, np.array(item.inits, float), strict=True))
        for name, formula in self.formulas.items():
            if name not in self.observed:
                values[name] = formula.evaluate(values)
        return values
