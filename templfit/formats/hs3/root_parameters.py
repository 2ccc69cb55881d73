"""The parameters of a file that is being written, by ROOT's names."""

import math
from typing import NamedTuple

from templfit.formats.hs3.entries import Variable
from templfit.model.parameters import ParameterSet


class RootParameter(NamedTuple):
    """One component of one of our parameters."""

    of: ParameterSet
    position: int = 0

    @property
    def label(self) -> str:
        return f"{self.of.name}[{self.position}]" if self.of.per_bin else self.of.name

    @property
    def is_fixed(self) -> bool:
        return bool(self.of.fixed[self.position])

    def value(self, root_name: str) -> Variable:
        return Variable(root_name, value=self.of.inits[self.position], const=self.is_fixed)

    def range(self, root_name: str) -> Variable:
        """An end that does not hold is left out."""
        start = self.of.inits[self.position]
        low, high = self.of.limits(self.position)
        return Variable(root_name, min=_if_finite(min(low, start)), max=_if_finite(max(high, start)))


def _if_finite(end: float) -> float | None:
    return float(end) if math.isfinite(end) else None


class RootParameters:
    def __init__(self) -> None:
        self.by_name: dict[str, RootParameter] = {}
        self.names: dict[str, str] = {}  # ROOT's, by our label
        self.measured: dict[str, float] = {}  # the global observables
        self.constants: dict[str, float] = {}  # numbers where ROOT takes only a variable

    def add(self, root_name: str, parameter: RootParameter) -> None:
        self.by_name[root_name] = parameter
        self.names.setdefault(parameter.label, root_name)

    def add_measured(self, root_name: str) -> str:
        """The name of the global observable that holds the centre of a parameter's constraint."""
        name = f"nom_{root_name}"
        self.measured[name] = self.by_name[root_name].of.auxdata[0]
        return name


def constraint_name(root_name: str) -> str:
    return f"{root_name}Constraint"
