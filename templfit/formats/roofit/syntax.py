"""RooFit's factory syntax, parsed into items."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from templfit.base.errors import InputError

MAX_NESTING = 50
_NUMBER = r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?inf\b)"
_TEXT = r"""'(?P<text>[^']*)'|"(?P<quoted>[^"]*)\""""
_SIGN = r"(?P<sign>::|\S)"
_TOKEN = re.compile(rf"\s*(?:{_NUMBER}|{_TEXT}|(?P<word>\$?[^\W\d][\w.]*)|{_SIGN})")
# RooFit itself takes any name without a sign of its syntax, such as r_W+jets or 2HDM.
_IN_NAME = r"""[^\s,()\[\]{}'"*|=:;]"""
_TOKEN_WITH_ANY_NAMES = re.compile(rf"\s*(?:{_NUMBER}(?!{_IN_NAME})|{_TEXT}|(?P<word>{_IN_NAME}+)|{_SIGN})")


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Declaration:
    """x[...]: numbers for a variable, or names for a category."""

    name: str
    items: list["Item"]


@dataclass(frozen=True)
class Call:
    kind: str
    name: str | None
    arguments: list["Item"]


@dataclass(frozen=True)
class Pair:
    """a*b, a|b or a=b"""

    sign: str
    left: "Item"
    right: "Item"


Item: TypeAlias = float | str | Name | Declaration | Call | Pair | list["Item"]


def parts_of(item: Item) -> list[Item]:
    """What must be known before an item can be built. The left side of a=b is only a label."""
    if isinstance(item, Call):
        return item.arguments
    if isinstance(item, Pair):
        return [item.right] if item.sign == "=" else [item.left, item.right]
    return item if isinstance(item, list) else []


def names_in(item: Item) -> Iterator[str]:
    """The names that its parts refer to, without looking into what they stand for."""
    for part in parts_of(item):
        if isinstance(part, Name | Declaration | Call) and part.name:
            yield part.name
        else:
            yield from names_in(part)


def states_of(items: list[Item]) -> dict[str, int]:
    """Empty if these are not the states of a category."""
    states: dict[str, int] = {}
    for item in items:
        match item:
            case Name(label):
                states[label] = max(states.values(), default=-1) + 1
            case Pair(_, Name(label), float(code)):
                states[label] = int(code)
            case _:
                return {}
    return states


def parse_statement(text: str, any_names: bool = False) -> Item:
    parser = _Parser(text, _TOKEN_WITH_ANY_NAMES if any_names else _TOKEN)
    item = parser.item(0)
    parser.accept(";")
    if parser.tokens:
        raise parser.unexpected()
    return item


class _Token(NamedTuple):
    kind: str  # the name of its group in the pattern
    text: str


class _Parser:
    def __init__(self, text: str, token: re.Pattern[str]) -> None:
        tokens = [_Token(str(match.lastgroup), match[str(match.lastgroup)]) for match in token.finditer(text.strip())]
        self.tokens = tokens[::-1]  # The next one is last.

    def unexpected(self) -> InputError:
        return InputError(f"unexpected {self.tokens[-1].text!r}" if self.tokens else "it ends too early")

    def next_is(self, kind: str) -> bool:
        return bool(self.tokens) and self.tokens[-1].kind == kind

    def accept(self, *signs: str) -> str | None:
        if self.next_is("sign") and self.tokens[-1].text in signs:
            return self.tokens.pop().text
        return None

    def items(self, closing: str, depth: int) -> list[Item]:
        listed: list[Item] = []
        while not self.accept(closing):
            if listed and not self.accept(","):
                raise self.unexpected()
            while listed and self.accept(","):  # RooFit skips empty arguments.
                pass
            if listed and self.accept(closing):
                break
            listed.append(self.item(depth + 1))
        return listed

    def item(self, depth: int) -> Item:
        if depth > MAX_NESTING:
            raise InputError(f"nested deeper than the limit of {MAX_NESTING} levels")
        left = self.atom(depth)
        if sign := self.accept("*", "|", "="):
            return Pair(sign, left, self.item(depth + 1))
        return left

    def atom(self, depth: int) -> Item:
        if self.accept("{"):
            return self.items("}", depth)
        if not self.tokens or self.next_is("sign"):
            raise self.unexpected()
        kind, text = self.tokens.pop()
        if kind == "number":
            return float(text)
        if kind != "word":
            return text
        name = None
        if self.accept("::"):
            if not self.next_is("word"):
                raise self.unexpected()
            name = self.tokens.pop().text
        if self.accept("("):
            return Call(text, name, self.items(")", depth))
        if self.accept("["):
            return Declaration(text, self.items("]", depth))
        return Name(name or text)
