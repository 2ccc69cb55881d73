"""Formulas as ROOT's TFormula reads them: as C++, in which whole numbers have an arithmetic of their own."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.expression.grammar import BINDING
from templfit.expression.operations import BIT_OPERATIONS, OPERATIONS, TRUTHS
from templfit.expression.tree import Definition, Expression

_ATOM = max(BINDING.values()) + 1
_KEEP_WHOLE = ("+", "-", "*", "negative", "abs", "min", "max")


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM  # that of its outermost operator
    is_truth: bool = False

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def as_float(self) -> "_Text":
        return _Text(f"({self.text}?1.0:0.0)") if self.is_truth else self


def to_tformula(formula: Expression, name_of: Callable[[str], str] = str) -> str:
    """Text without spaces that has the same value in ROOT. ``name_of`` gives each name's text, such as "@0".

    >>> from templfit.expression import parse
    >>> to_tformula(parse("3/2 * k^2"), {"k": "@0"}.__getitem__)
    '3.0/2.0*pow(@0,2.0)'
    """
    return _printed(formula, {name: _Text(name_of(name)) for name in formula.names}).as_float().text


def _printed(formula: Expression, names: Mapping[str, _Text]) -> _Text:
    stack: list[_Text] = []
    for step in formula.steps:
        match step:
            case ("name", name):
                stack.append(names[name])
            case ("number", number):
                if not math.isfinite(number):
                    raise InputError("a formula has a number too large for a float")
                stack.append(_Text(repr(float(number))))
            case ("apply", operation):
                first = len(stack) - OPERATIONS[operation].arity
                stack[first:] = [_operation(operation, stack[first:])]
            case ("call", definition):
                first = len(stack) - len(definition.parameters)
                stack[first:] = [_defined(definition, [item.as_float() for item in stack[first:]])]
            case _:
                raise ValueError("a linked formula cannot be printed")
    return stack[0]


def _defined(definition: Definition, arguments: list[_Text]) -> _Text:
    if definition.in_root:
        return _call(definition.in_root, arguments)
    return _printed(definition.body, dict(zip(definition.parameters, arguments, strict=True)))


def _call(function: str, arguments: list[_Text]) -> _Text:
    return _Text(f"{function}({','.join(item.text for item in arguments)})")


def _operation(name: str, operands: list[_Text]) -> _Text:
    if name in ("&&", "||"):
        return _Text(name.join(item.within(BINDING["&&"] + 1) for item in operands), BINDING[name], is_truth=True)
    if name == "!":
        return _Text(f"(!{operands[0].within(_ATOM)})", is_truth=True)
    floats = [item.as_float() for item in operands]
    if name == "?:":
        return _Text(f"({operands[0].text}?{floats[1].within(_ATOM)}:{floats[2].within(_ATOM)})")
    if name == "negative":
        return _Text(f"(-{floats[0].within(_ATOM)})")
    if name in BIT_OPERATIONS:
        wholes = [f"long({item.text})" for item in floats]
        return _Text(f"double({name.join(wholes) if len(wholes) == 2 else name + wholes[0]})")
    if name in BINDING:
        binding = BINDING[name]
        return _Text(floats[0].within(binding) + name + floats[1].within(binding + 1), binding, name in TRUTHS)
    if name == "log_landau":
        return _call("log", [_call("TMath::Landau", floats)])
    return _call(OPERATIONS[name].in_root, floats)


def divides_integers(formula: Expression) -> bool:
    """Whether ROOT would drop the remainder of a division in it, as in 3/2 or (k > 1)/2, which templfit keeps.

    >>> from templfit.expression import parse
    >>> [divides_integers(parse(text)) for text in ("3/2 * k", "k * 3/2", "3./2")]
    [True, False, False]
    """
    is_whole: list[bool] = []
    for step in formula.steps:
        if step[0] == "apply":
            name = step[1]
            first = len(is_whole) - OPERATIONS[name].arity
        elif step[0] == "call":
            name = step[1].name
            first = len(is_whole) - len(step[1].parameters)
        else:
            is_whole.append(isinstance(step[1], int))
            continue
        operands = is_whole[first + 1 :] if name == "?:" else is_whole[first:]
        if name == "/" and all(operands):
            return True
        keeps_whole = name in (*_KEEP_WHOLE, "?:") and all(operands)
        is_whole[first:] = [keeps_whole or name in (*TRUTHS, *BIT_OPERATIONS, "%", "int", "long")]
    return False
