"""What differs between two workspaces, by name and not by position."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from templfit.base.errors import shorten
from templfit.base.jsontext import Document, compact
from templfit.base.schema import ITEM_NAMES
from templfit.base.tables import Printable, Table
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import Column

_MOST_ROWS = 60


class Change(NamedTuple):
    change: str  # added, removed or changed
    place: str
    detail: str = ""


@dataclass(frozen=True, repr=False)
class Difference(Printable):
    changes: tuple[Change, ...]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> Document:
        return {"changes": [change._asdict() for change in self.changes]}

    def tables(self) -> Iterator[Table]:
        counts = ", ".join(f"{count} {kind}" for kind, count in Counter(item.change for item in self.changes).items())
        cut = f" (the first {_MOST_ROWS} are shown)" * (len(self.changes) > _MOST_ROWS)
        yield Table((counts or "No differences") + cut, ["", "where", ""] if counts else [], self.changes[:_MOST_ROWS])


def diff(old: DeclaredModel, new: DeclaredModel) -> Difference:
    """The changes that lead from ``old`` to ``new``. Order does not count.

    >>> workspace = templfit.load("examples/search.json")
    >>> changes = templfit.diff(workspace, templfit.prune(workspace, samples="diboson"))
    """
    documents = ({**workspace.document, "version": None} for workspace in (old, new))
    return Difference(tuple(_compare(next(documents), next(documents), [])))


def _members(node: Document) -> dict[str, Any]:
    """The keys of an object, with its lists of named things spread out."""
    members = {}
    for key, value in node.items():
        if (
            key in ITEM_NAMES
            and key != "pdfs"
            and isinstance(value, list)
            and all(isinstance(item, dict) for item in value)
        ):
            members.update({f"{item.get('type', ITEM_NAMES[key])} {item['name']!r}": item for item in value})
        else:
            members.update(_members(value) if key == "config" else {key: value})
    return members


def _compare(old: Any, new: Any, path: list[str]) -> Iterator[Change]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        before, after = _members(old), _members(new)
        for key in {**before, **after}:
            if key in before and key in after:
                yield from _compare(before[key], after[key], [*path, key])
            else:
                yield Change("added" if key in after else "removed", ", ".join([*path, key]))
    elif isinstance(old, Column) or isinstance(new, Column):
        yield from _compare(np.asarray(old).tolist(), np.asarray(new).tolist(), path)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        places = [k for k, pair in enumerate(zip(old, new, strict=True)) if pair[0] != pair[1]]
        more = f", and {len(places) - 1} more" * (len(places) > 1)
        yield Change(
            "changed", ", ".join(path), f"item {places[0]}: {_show(old[places[0]])} to {_show(new[places[0]])}{more}"
        )
    else:
        yield Change("changed", ", ".join(path), f"{_show(old)} to {_show(new)}")


def _show(value: Any) -> str:
    return shorten(compact(value).decode(), 40)
