"""Lists of names."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def as_list(names: str | Iterable[Item]) -> list[str | Item]:
    """One name may stand for a list of it."""
    return [names] if isinstance(names, str) else list(names)


def one_or_list(names: list[str]) -> str | list[str]:
    """As a measurement holds its POIs."""
    return names if len(names) > 1 else "".join(names)


def distinct(names: Sequence[str]) -> list[str]:
    """A name that repeats gets its position."""
    return [name if names.count(name) == 1 else f"{name} {k + 1}" for k, name in enumerate(names)]
