"""The kinds of value that annotations ask for. Each takes what users reasonably pass, and gives it back plain."""

import numbers
import os
import reprlib
from collections import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, Protocol, TypeVar, Union, get_args, get_origin, is_typeddict

from templfit.base.errors import shorten

_LISTS = (list, tuple, abc.Sequence, abc.Collection, abc.Iterable)
_MAPPINGS = (dict, abc.Mapping)
_SHOWN_TYPES = (str, bytes, numbers.Number, list, tuple, dict, set, range, NoneType)


class Mismatch(Exception):
    """A value is not of its kind. ``place`` leads to it from the argument, as in "['mu'][0]"."""

    def __init__(self, kind: "Kind", value: object, place: str = "") -> None:
        self.kind = kind
        self.value = value
        self.place = place

    def inside(self, key: object) -> "Mismatch":
        return Mismatch(self.kind, self.value, f"[{key!r}]{self.place}")

    def message(self, name: str) -> str:
        return f"{name}{self.place} must be {self.kind.description}, not {shown(self.value)}"


def shown(value: object) -> str:
    """A value for a message: itself if it is plain, or else its type."""
    if type(value).__module__.startswith("pyhf."):  # Its classes have the names of ours.
        return f"a pyhf.{type(value).__name__}"
    if isinstance(value, _SHOWN_TYPES):
        return shorten(reprlib.repr(value))
    return with_article(type(value).__name__)


def with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "AEIOUaeiou" else f"a {noun}"


def _scalar(value: object) -> object:
    """A NumPy scalar, or an array without axes, as a Python one."""
    return value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else value


class Kind:
    """Takes anything. Subclasses are stricter."""

    description = "anything"
    plain_types: frozenset[type] = frozenset()  # Their values, but for NaN, are taken as they are.

    def take(self, value: object) -> object:
        """The value in its plain form. Raises Mismatch."""
        return value


class Text(Kind):
    description = "text"
    plain_types = frozenset([str])

    def take(self, value: object) -> object:
        if not isinstance(text := _scalar(value), str):
            raise Mismatch(self, text)
        return text


class Flag(Kind):
    description = "True or False"
    plain_types = frozenset([bool])

    def take(self, value: object) -> object:
        if not isinstance(flag := _scalar(value), int) or flag not in (0, 1):
            raise Mismatch(self, flag)
        return bool(flag)


class Number(Kind):
    description = "a number"
    plain_types = frozenset([float])

    def take(self, value: object) -> float:
        if type(value) is float and value == value:  # The abstract classes below are slow to ask.
            return value
        number = _scalar(value)
        is_nan = isinstance(number, numbers.Real) and number != number
        if isinstance(number, bool) or not isinstance(number, float | int | numbers.Real) or is_nan:
            raise Mismatch(self, number)
        return number if isinstance(number, int) else float(number)


class WholeNumber(Number):
    plain_types = frozenset()

    def __init__(self, least: int | None = None) -> None:
        self.least = least
        self.description = "a whole number" if least is None else f"a whole number from {least} up"

    def take(self, value: object) -> int:
        number = super().take(value)
        if isinstance(number, float) and not number.is_integer():
            raise Mismatch(self, number)
        if self.least is not None and number < self.least:
            raise Mismatch(self, number)
        return int(number)


# An annotation may state its own kind.
Count = Annotated[int, WholeNumber(0)]
PositiveCount = Annotated[int, WholeNumber(1)]


@dataclass(eq=False)
class Satisfying(Kind):
    """Values that pass a test, and stay as they are."""

    test: Callable[[object], bool]
    description: str = ""

    def take(self, value: object) -> object:
        if not self.test(value):
            raise Mismatch(self, value)
        return value


def _items(value: object) -> list[object] | None:
    """Those of an ordered collection. Text and mappings can be iterated too, but that is never what is meant."""
    if isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", None) == 0:
        return None
    if isinstance(value, set | frozenset):
        return sorted(value) if all(isinstance(item, str) for item in value) else None
    if hasattr(value, "tolist"):
        return list(value.tolist())
    return list(value) if isinstance(value, abc.Iterable) else None


def _take_at(key: object, kind: Kind, value: object) -> object:
    try:
        return kind.take(value)
    except Mismatch as mismatch:
        raise mismatch.inside(key) from None


@dataclass
class ListOf(Kind):
    item: Kind

    def __post_init__(self) -> None:
        plural = {Text: " of texts", Number: " of numbers", WholeNumber: " of whole numbers"}
        self.description = "a list" + plural.get(type(self.item), "")

    def take(self, value: object) -> object:
        items = _items(value)
        if items is None:
            return [self._lone_item(value)]
        taken = [_take_at(position, self.item, item) for position, item in enumerate(items)]
        return tuple(taken) if isinstance(value, tuple) else taken

    def _lone_item(self, value: object) -> object:
        """One name, path or object stands for a list of it. A number does not: it could be meant as a count."""
        if self.item is ANYTHING or isinstance(_scalar(value), numbers.Number | Mapping):
            raise Mismatch(self, _scalar(value))
        try:
            return self.item.take(value)
        except Mismatch:
            raise Mismatch(self, value) from None


@dataclass
class TupleOf(Kind):
    parts: list[Kind]

    def __post_init__(self) -> None:
        self.description = f"a tuple ({', '.join(part.description for part in self.parts)})"

    def take(self, value: object) -> object:
        items = _items(value)
        if items is None or len(items) != len(self.parts):
            raise Mismatch(self, value)
        return tuple(_take_at(position, part, items[position]) for position, part in enumerate(self.parts))


@dataclass
class MappingOf(Kind):
    key: Kind
    item: Kind

    def __post_init__(self) -> None:
        self.description = "a dict by name" if isinstance(self.key, Text) else "a dict"

    def take(self, value: object) -> object:
        if not isinstance(value, Mapping):
            raise Mismatch(self, value)
        if not isinstance(value, dict):
            return value  # A part of a result, such as a fit's values, is more than its items.
        try:
            keys = [self.key.take(key) for key in value]
        except Mismatch:
            raise Mismatch(self, value) from None
        return {key: _take_at(key, self.item, item) for key, item in zip(keys, value.values(), strict=True)}


@dataclass
class OneOf(Kind):
    choices: list[Kind]

    def __post_init__(self) -> None:
        described = dict.fromkeys(choice.description for choice in self.choices if choice is not NOTHING)
        self.description = " or ".join(described)
        # Lists come last, since they also take a lone item.
        self.choices.sort(key=lambda choice: isinstance(choice, ListOf))
        self.plain_types = self.choices[0].plain_types | ({NoneType} if NOTHING in self.choices else set())

    def take(self, value: object) -> object:
        if hasattr(value, "__next__") and isinstance(value, abc.Iterator):
            value = list(value)  # It would not survive the first attempt.
        closest = None
        for choice in self.choices:
            try:
                return choice.take(value)
            except Mismatch as mismatch:
                if len(mismatch.place) > (len(closest.place) if closest else 0):
                    closest = mismatch
        raise closest or Mismatch(self, _scalar(value))


ANYTHING = Kind()
NOTHING = Satisfying(lambda value: value is None, "None")
_SIMPLE: dict[object, Kind] = {
    str: Text(),
    bool: Flag(),
    float: Number(),
    int: WholeNumber(),
    None: NOTHING,
    NoneType: NOTHING,
    Any: ANYTHING,
    object: ANYTHING,
    os.PathLike: Satisfying(lambda value: isinstance(value, os.PathLike), "a path"),
    abc.Callable: Satisfying(callable, "a function"),
}


def _quoted_name(annotation: object) -> str | None:
    if isinstance(annotation, ForwardRef):
        return annotation.__forward_arg__
    return annotation if isinstance(annotation, str) else None


def resolved(annotation: object, namespace: Mapping[str, object]) -> object:
    """An annotation in quotes is looked up. One that only the type checker can see admits anything."""
    name = _quoted_name(annotation)
    return annotation if name is None else namespace.get(name, object)


def kind_of(annotation: object, namespace: Mapping[str, object]) -> Kind:
    if name := _quoted_name(annotation):
        # Where an alias such as Json holds itself, anything is admitted.
        return kind_of(resolved(annotation, namespace), {**namespace, name: object})
    if isinstance(annotation, TypeVar):
        return kind_of(annotation.__bound__ or object, namespace)
    if is_typeddict(annotation):
        return MappingOf(_SIMPLE[str], ANYTHING)
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin in _SIMPLE:
        return _SIMPLE[origin]
    if origin is Annotated:
        return arguments[1] if isinstance(arguments[1], Kind) else kind_of(arguments[0], namespace)
    if origin is Literal:
        return Satisfying(
            lambda value: isinstance(value, str) and value in arguments, " or ".join(map(repr, arguments))
        )
    parts = [kind_of(argument, namespace) for argument in arguments if argument is not ...]
    if origin in (Union, UnionType):
        return ANYTHING if ANYTHING in parts else OneOf(parts)
    if origin is tuple and parts and ... not in arguments:
        return TupleOf(parts)
    if origin in _LISTS:
        return ListOf(parts[0] if parts else ANYTHING)
    if origin in _MAPPINGS:
        return MappingOf(*parts or (ANYTHING, ANYTHING))
    return _instance_of(origin) if isinstance(origin, type) else ANYTHING


def _instance_of(cls: type) -> Kind:
    """A class whose name would tell a user little can state how it is ``described_as``."""
    protocols = [base for base in cls.__mro__ if Protocol in base.__bases__]
    if not protocols or protocols[0] is not cls:
        description = vars(cls).get("described_as") or with_article(cls.__name__)
        return Satisfying(lambda value: isinstance(value, cls), description)
    # Only the most basic protocol is asked for: the function can say better why it needs more.
    basic = protocols[-1]
    methods = [name for name, member in vars(basic).items() if isinstance(member, FunctionType) and name[0] != "_"]
    return Satisfying(lambda value: all(hasattr(value, name) for name in methods), with_article(basic.__name__))
