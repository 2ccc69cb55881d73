"""The rows of a tree."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from templfit.base.errors import InputError
from templfit.formats.rootoutput.values import Tree

DOUBLE = "f8"
FLOAT = "f4"
INTEGER = "i4"


class Rows:
    """A row has 0 in the branches that it does not name."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.rows: list[Mapping[str, float]] = []
        self.reserved: Collection[str] = ()
        self._types: dict[str, str] = {}

    def declare(self, kind: str, names: Iterable[str]) -> None:
        for name in names:
            if name in self.reserved:
                raise InputError(
                    f"{name!r} cannot be saved, since the tree {self.title!r} has such a branch; rename it"
                )
            self._types[name] = kind

    def tree(self) -> Tree:
        with np.errstate(over="ignore"):
            branches = {
                name: np.array([row.get(name, 0) for row in self.rows], kind) for name, kind in self._types.items()
            }
        return Tree(branches, self.title)
