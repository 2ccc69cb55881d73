"""Formulas as ROOT's TFormula reads them: as C++, in which whole numbers have an arithmetic of their own."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.expression.grammar import BINDING
from templfit.expression.operations import BIT_OPERATIONS, OPERATIONS, TRUTHS
from templfit.expression.tree import Expression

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
    for kind, value in formula.steps:
        if kind == "name":
            stack.append(names[value])
        elif kind == "number":
            if not math.isfinite(value):
                raise InputError("a formula has a number too large for a float")
            stack.append(_Text(repr(float(value))))
        elif kind == "apply":
            first = len(stack) - OPERATIONS[value].arity
            stack[first:] = [_operation(value, stack[first:])]
        else:
            first = len(stack) - len(value.parameters)
            arguments = [item.as_float() for item in stack[first:]]
            if value.in_root:
                stack[first:] = [_call(value.in_root, arguments)]
            else:
                stack[first:] = [_printed(value.body, dict(zip(value.parameters, arguments, strict=True)))]
    return stack[0]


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
    for kind, value in formula.steps:
        if kind in ("name", "number"):
            is_whole.append(isinstance(value, int))
            continue
        name = value if kind == "apply" else value.name
        first = len(is_whole) - (OPERATIONS[name].arity if kind == "apply" else len(value.parameters))
        operands = is_whole[first + 1 :] if name == "?:" else is_whole[first:]
        if name == "/" and all(operands):
            return True
        keeps_whole = name in (*_KEEP_WHOLE, "?:") and all(operands)
        is_whole[first:] = [keeps_whole or name in (*TRUTHS, *BIT_OPERATIONS, "%", "int", "long")]
    return False
