"""A parsed formula: its tree as a list in postfix order, so that no length of formula needs recursion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from templfit.expression.operations import OPERATIONS, Value

# ("number", value), ("name", name), ("apply", operation) or ("call", Definition). Once named formulas are linked in,
# ("keep", name) sets the value of one aside, and ("kept", name) uses it.
Step = tuple[str, Any]
Apply = Callable[..., Value]  # (operation, *arguments)


@dataclass(frozen=True)
class Expression:
    """A number is an ``int`` if it was written as one. All arithmetic is in floats nevertheless."""

    steps: tuple[Step, ...]
    text: str = field(default="", compare=False)  # that it was parsed from

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(value for kind, value in self.steps if kind == "name"))

    @cached_property
    def operations(self) -> frozenset[str]:
        """The elementary ones, also those inside the functions that it calls."""
        direct = frozenset(value for kind, value in self.steps if kind == "apply")
        return direct.union(*(value.body.operations for kind, value in self.steps if kind == "call"))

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
                steps += [*formula.steps, ("keep", name)]
        steps += self.steps
        return Expression(
            tuple(("kept", step[1]) if step[0] == "name" and step[1] in named else step for step in steps)
        )

    def evaluate(self, values: Mapping[str, Value], apply: Apply | None = None) -> Value:
        """The value; ``apply(operation, *arguments)`` replaces plain arithmetic."""
        with np.errstate(all="ignore"):
            return self.run(values, apply)

    def run(self, values: Mapping[str, Value], apply: Apply | None = None) -> Value:
        """As ``evaluate``, for a caller that has silenced NumPy's warnings once for many formulas."""
        stack: list[Value] = []
        kept: dict[str, Value] = {}
        for kind, value in self.steps:
            if kind == "name":
                stack.append(values[value])
            elif kind == "number":
                stack.append(np.float64(value))
            elif kind == "apply":
                operation = OPERATIONS[value]
                arguments = stack[-operation.arity :]
                stack[-operation.arity :] = [apply(value, *arguments) if apply else operation.function(*arguments)]
            elif kind == "keep":
                kept[value] = stack.pop()
            elif kind == "kept":
                stack.append(kept[value])
            else:
                first = len(stack) - len(value.parameters)
                stack[first:] = [value.body.run(dict(zip(value.parameters, stack[first:], strict=True)), apply)]
        return stack[0]


@dataclass(frozen=True)
class Definition:
    """A function that is itself a formula, from which its derivatives, steps and turns follow."""

    name: str
    parameters: tuple[str, ...]
    defaults: tuple[float, ...]  # of the last parameters
    body: Expression
    in_root: str  # its name in TFormula; without one, its body is written
