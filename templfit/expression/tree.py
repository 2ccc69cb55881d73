"""A parsed formula: its tree as a list in postfix order, so that no length of formula needs recursion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np

from templfit.base.caching import cached_property
from templfit.expression.operations import OPERATIONS

Operand = TypeVar("Operand")  # a number, an array, a jet, or whatever else has NumPy's protocols


@dataclass(frozen=True)
class Definition:
    """A function that is itself a formula, from which its derivatives, steps and turns follow."""

    name: str
    parameters: tuple[str, ...]
    defaults: tuple[float, ...]  # of the last parameters
    body: "Expression"
    in_root: str  # its name in TFormula; without one, its body is written


Step = (
    tuple[Literal["number"], float]
    | tuple[Literal["name"], str]
    | tuple[Literal["apply"], str]  # an operation
    | tuple[Literal["call"], Definition]
    | tuple[Literal["keep"], str]  # sets aside the value of a named formula that is linked in
    | tuple[Literal["kept"], str]  # uses that value
)


@dataclass(frozen=True)
class Expression:
    """A number is an ``int`` if it was written as one. All arithmetic is in floats nevertheless."""

    steps: tuple[Step, ...]
    text: str = field(default="", compare=False)  # that it was parsed from

    @property
    def names(self) -> list[str]:
        return list({step[1]: None for step in self.steps if step[0] == "name"})

    @property
    def numbers(self) -> list[float]:
        return [step[1] for step in self.steps if step[0] == "number"]

    @cached_property
    def operations(self) -> frozenset[str]:
        """The elementary ones, also those inside the functions that it calls."""
        direct = frozenset(step[1] for step in self.steps if step[0] == "apply")
        return direct.union(*(step[1].body.operations for step in self.steps if step[0] == "call"))

    def linked(self, named: Mapping[str, "Expression"]) -> "Expression":
        """With the named formulas that it needs, each computed once. In ``named``, each follows those that it uses."""
        needed = set(self.names)
        if needed.isdisjoint(named.keys()):
            return self
        for name in reversed(list(named)):
            if name in needed:
                needed.update(named[name].names)
        steps: list[Step] = []
        for name, formula in named.items():
            if name in needed:
                steps += formula.steps
                steps.append(("keep", name))
        steps += self.steps
        for position, step in enumerate(steps):
            if step[0] == "name" and step[1] in named:
                steps[position] = ("kept", step[1])
        return Expression(tuple(steps))

    def evaluate(self, values: Mapping[str, Operand], apply: Callable[..., Operand] | None = None) -> Operand | float:
        """The value; ``apply(operation, *arguments)`` replaces plain arithmetic."""
        with np.errstate(all="ignore"):
            return self.run(values, apply)

    def run(self, values: Mapping[str, Operand], apply: Callable[..., Operand] | None = None) -> Operand | float:
        """As ``evaluate``, for a caller that has silenced NumPy's warnings once for many formulas."""
        stack: list[Operand | float] = []
        kept: dict[str, Operand | float] = {}
        for step in self.steps:
            if step[0] == "name":
                stack.append(values[step[1]])
            elif step[0] == "number":
                stack.append(np.float64(step[1]))
            elif step[0] == "apply":
                operation = OPERATIONS[step[1]]
                arguments = stack[-operation.arity :]
                stack[-operation.arity :] = [apply(step[1], *arguments) if apply else operation.function(*arguments)]
            elif step[0] == "keep":
                kept[step[1]] = stack.pop()
            elif step[0] == "kept":
                stack.append(kept[step[1]])
            else:
                definition = step[1]
                first = len(stack) - len(definition.parameters)
                given = dict(zip(definition.parameters, stack[first:], strict=True))
                stack[first:] = [definition.body.run(given, apply)]
        return stack[0]
