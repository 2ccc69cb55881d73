"""RooFit's factory syntax, parsed into nodes."""

import re
from dataclasses import dataclass
from typing import Any

from templfit.base.errors import InputError

MAX_NESTING = 50
_TOKEN = re.compile(
    r"""\s*(?:([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?inf\b)|'([^']*)'|"([^"]*)"|([^\W\d][\w.]*)|(::|\S))"""
)


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Declaration:
    """x[...]: numbers for a variable, or names for a category."""

    name: str
    items: list[Any]


@dataclass(frozen=True)
class Call:
    kind: str
    name: str | None
    arguments: list[Any]


@dataclass(frozen=True)
class Pair:
    """a*b, a|b or a=b"""

    sign: str
    left: Any
    right: Any


def parse_statement(text: str) -> Any:
    """A node; a float, a str or a list stands for itself."""
    parser = _Parser(text)
    node = parser.item(0)
    parser.accept(";")
    if parser.tokens:
        raise parser.unexpected()
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [(match.lastindex, match[match.lastindex or 0]) for match in _TOKEN.finditer(text.strip())][::-1]

    def unexpected(self) -> InputError:
        return InputError(f"unexpected {self.tokens[-1][1]!r}" if self.tokens else "it ends too early")

    def accept(self, *signs: str) -> str | None:
        return self.tokens.pop()[1] if self.tokens and self.tokens[-1][0] == 5 and self.tokens[-1][1] in signs else None

    def items(self, closing: str, depth: int) -> list[Any]:
        listed: list[Any] = []
        while not self.accept(closing):
            if listed and not self.accept(","):
                raise self.unexpected()
            listed.append(self.item(depth + 1))
        return listed

    def item(self, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise InputError(f"nested deeper than the limit of {MAX_NESTING} levels")
        node = self.atom(depth)
        return Pair(sign, node, self.item(depth + 1)) if (sign := self.accept("*", "|", "=")) else node

    def atom(self, depth: int) -> Any:
        if self.accept("{"):
            return self.items("}", depth)
        if not self.tokens or self.tokens[-1][0] == 5:
            raise self.unexpected()
        kind, text = self.tokens.pop()
        if kind != 4:
            return float(text) if kind == 1 else text
        name = None
        if self.accept("::"):
            if not self.tokens or self.tokens[-1][0] != 4:
                raise self.unexpected()
            name = self.tokens.pop()[1]
        if self.accept("("):
            return Call(text, name, self.items(")", depth))
        return Declaration(text, self.items("]", depth)) if self.accept("[") else Name(name or text)
