"""Lists of names."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def as_list(names: str | Iterable[Item]) -> list[str | Item]:
    """One name may stand for a list of it."""
    return [names] if isinstance(names, str) else list(names)


def distinct(names: Sequence[str]) -> list[str]:
    """A name that repeats gets its position."""
    return [name if names.count(name) == 1 else f"{name} {k + 1}" for k, name in enumerate(names)]
