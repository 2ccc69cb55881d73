"""The grammar of formulas. Text becomes a postfix program; nothing is ever passed to ``eval``."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from templfit.base.errors import InputError, shorten, suggest

MAX_NESTING = 64

# name: (number of arguments, implementation)
OPERATIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "+": (2, operator.add),
    "-": (2, operator.sub),
    "*": (2, operator.mul),
    "/": (2, operator.truediv),
    "negative": (1, operator.neg),
    "pow": (2, np.power),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "erf": (1, lambda x: import_module("scipy.special").erf(x)),
    "erfc": (1, lambda x: import_module("scipy.special").erfc(x)),
    **{
        name: (1, getattr(np, name))
        for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
    },
    **{name: (1, getattr(np, name)) for name in ("sinh", "cosh", "tanh")},
}


def _as_number(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*arguments) * 1.0


# Only for selecting events, since they have no derivatives. From the loosest binding to the tightest.
_LOGIC: tuple[dict[str, Callable[..., Any]], ...] = (
    {"||": np.logical_or, "|": np.logical_or},
    {"&&": np.logical_and, "&": np.logical_and},
    {"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
)
_EVERY_OPERATION = OPERATIONS | {sign: (2, _as_number(f)) for level in _LOGIC for sign, f in level.items()}
_EVERY_OPERATION["!"] = (1, _as_number(np.logical_not))
_ALIASES = {"power": "pow", "fabs": "abs", "ln": "log"}
_PLAIN_NAME = r"[^\W\d]\w*(?:\[\d+\])?"
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<call>(?:TMath::)?[^\W\d]\w*)\s*\("
    rf"|(?P<name>{_PLAIN_NAME})|`(?P<quoted>[^`]+)`|(?P<sign>\*\*|&&|\|\||[=!<>]=|\S))"
)


@dataclass(frozen=True)
class Expression:
    """Steps are ("number", value), ("name", name) or ("apply", operation)."""

    steps: tuple[tuple[str, Any], ...]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(value for kind, value in self.steps if kind == "name"))

    def evaluate(self, values: Mapping[str, Any], apply: Callable[..., Any] | None = None) -> Any:
        """The value; ``apply(operation, *arguments)`` replaces plain arithmetic."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for kind, value in self.steps:
                if kind != "apply":
                    stack.append(values[value] if kind == "name" else np.float64(value))
                    continue
                count, function = _EVERY_OPERATION[value]
                stack[-count:] = [apply(value, *stack[-count:]) if apply else function(*stack[-count:])]
        return stack[0]


def quote(name: str) -> str:
    """``name`` as it is written in a formula."""
    return name if re.fullmatch(_PLAIN_NAME, name) else f"`{name}`"


def replace_names(text: str, replacement: Callable[[str], str]) -> str:
    """The formula with each name swapped for the text that ``replacement`` gives."""

    def swap(token: re.Match[str]) -> str:
        name = token["name"] or token["quoted"]
        return token[0].replace(token[0].strip(), replacement(name)) if name else token[0]

    return _TOKEN.sub(swap, text.strip())


@lru_cache(maxsize=4096)
def parse(text: str, logic: bool = False) -> Expression:
    """With ``logic``, comparisons, &&, || and ! are allowed too."""
    return _Parser(text, logic).parse()


class _Parser:
    """Recursive descent: binary operators by level, then signed powers of atoms."""

    def __init__(self, text: str, logic: bool) -> None:
        self.text, self.logic = text, logic
        self.levels = [*(tuple(level) for level in _LOGIC if logic), ("+", "-"), ("*", "/")]
        tokens = [(str(token.lastgroup), token[str(token.lastgroup)]) for token in _TOKEN.finditer(text.strip())]
        self.tokens = [("end", ""), *reversed(tokens)]
        self.steps: list[tuple[str, Any]] = []
        self.depth = 0

    def parse(self) -> Expression:
        self.binary()
        if len(self.tokens) > 1:
            raise self.unexpected()
        return Expression(tuple(self.steps))

    def error(self, cause: str) -> InputError:
        return InputError(f"bad formula {shorten(self.text)!r}: {cause}")

    def unexpected(self) -> InputError:
        kind, value = self.tokens[-1]
        return self.error("it ends too early" if kind == "end" else f"unexpected {value!r}")

    def accept(self, *signs: str) -> str | None:
        kind, value = self.tokens[-1]
        return self.tokens.pop()[1] if kind == "sign" and value in signs else None

    def close(self) -> None:
        if not self.accept(")"):
            raise self.unexpected()

    def binary(self, level: int = 0) -> None:
        if level == len(self.levels):
            return self.signed()
        self.binary(level + 1)
        while sign := self.accept(*self.levels[level]):
            self.binary(level + 1)
            self.steps.append(("apply", sign))
            if sign in _LOGIC[-1] and self.accept(*_LOGIC[-1]):
                raise self.error("comparisons cannot be chained; write a < x && x < b")
        return None

    def signed(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"nested deeper than the limit of {MAX_NESTING} levels")
        if sign := self.accept("+", "-", *"!" * self.logic):
            self.signed()
            self.steps += [("apply", "!" if sign == "!" else "negative")] * (sign != "+")
        else:
            self.atom()
            if self.accept("^", "**"):
                self.signed()
                self.steps.append(("apply", "pow"))
        self.depth -= 1

    def atom(self) -> None:
        kind, value = self.tokens[-1]
        if self.accept("("):
            self.binary()
            self.close()
        elif kind == "call":
            self.call(self.tokens.pop()[1])
        elif kind in ("number", "name", "quoted"):
            self.tokens.pop()
            self.steps.append(("number", float(value)) if kind == "number" else ("name", value))
        else:
            raise self.unexpected()

    def call(self, written: str) -> None:
        name = written.removeprefix("TMath::").lower()
        name = _ALIASES.get(name, name)
        if name == "pi":
            self.steps.append(("number", math.pi))
        elif name in OPERATIONS:
            for position in range(OPERATIONS[name][0]):
                if position and not self.accept(","):
                    raise self.error(f"{written} takes two arguments")
                self.binary()
            self.steps.append(("apply", name))
        else:
            raise self.error(f"unknown function {written!r}{suggest(name, OPERATIONS)}")
        self.close()
