"""Values that are computed side by side from the same kinds of arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import Expression
from templfit.expression.jets import Jet, Numeric
from templfit.expression.softening import softened
from templfit.expression.tree import Step


class Family(Protocol):
    """Variables that are computed together."""

    slots: list[int]

    @property
    def index(self) -> Array:
        """[arguments, slots]: their places among the parameters and, after those, the shared formulas."""

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Numeric:
        """[N, slots], with derivatives in the arguments."""

    def folding(self) -> set[int]:
        """The arguments in which it need not be monotonic."""


@dataclass(eq=False)
class FormulaFamily:
    """Formulas that differ only in their numbers and arguments."""

    program: Expression  # names are "p0", "p1"... for arguments and "c0", "c1"... for numbers
    slots: list[int] = field(default_factory=list)
    formulas: list[Expression] = field(default_factory=list)
    arguments: list[list[int]] = field(default_factory=list)

    @staticmethod
    def form_of(formula: Expression) -> Expression:
        """The program that a formula has in common with its family."""
        places = {name: k for k, name in enumerate(formula.names)}
        steps: list[Step] = []
        numbers = 0
        for step in formula.steps:
            if step[0] == "number":
                steps.append(("name", f"c{numbers}"))
                numbers += 1
            elif step[0] == "name":
                steps.append(("name", f"p{places[step[1]]}"))
            else:
                steps.append(step)
        return Expression(tuple(steps))

    def append(self, formula: Expression, slot: int, arguments: list[int]) -> None:
        self.formulas.append(formula)
        self.slots.append(slot)
        self.arguments.append(arguments)

    @cached_property
    def index(self) -> Array:
        return np.array(self.arguments, int).T

    @cached_property
    def columns(self) -> Array | slice:
        """The slots, as an index."""
        return _as_index(self.slots)

    @cached_property
    def _constants(self) -> dict[str, Numeric]:
        rows = [formula.numbers for formula in self.formulas]
        columns = enumerate(zip(*rows, strict=True))
        return {
            f"c{k}": np.array(column, float) if len(set(column)) > 1 else np.float64(column[0]) for k, column in columns
        }

    @cached_property
    def _inputs(self) -> dict[str, Array | slice]:
        return {f"p{k}": _as_index(places) for k, places in enumerate(zip(*self.arguments, strict=True))}

    def evaluate(self, x: Array, softness: float, derivatives: bool) -> Numeric:
        """The caller silences NumPy's warnings."""
        values = self._constants.copy()
        for k, (name, columns) in enumerate(self._inputs.items()):
            values[name] = Jet(x[:, columns], {k: 1}, {}) if derivatives else x[:, columns]
        return self.program.run(values, partial(softened, softness=softness) if softness else None)


def _as_index(places: Sequence[int]) -> Array | slice:
    """A long chain has one formula in each family, and there the cost of copying a column would count."""
    return slice(places[0], places[0] + 1) if len(places) == 1 else np.array(places)
