"""What differs between two workspaces, by name and not by position."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from templfit.base.errors import counted, shorten
from templfit.base.jsontext import Json, JsonLike, JsonObject, compact
from templfit.base.schema import ITEM_NAMES
from templfit.base.tables import Printable, Table
from templfit.model import coding
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import Column

_MOST_ROWS = 60
_WIDEST_VALUE = 40  # in characters
_BIN_NUMBERS = ("masked", "blinded")  # keys that list some bins, and have no entry for each


class Change(NamedTuple):
    change: str  # added, removed or changed
    place: str
    detail: str = ""


class _Found(NamedTuple):
    change: str
    path: Sequence[str]
    detail: str = ""
    follows_bins: bool = False  # whether another number of bins would explain it


@dataclass(frozen=True, repr=False)
class Difference(Printable):
    changes: tuple[Change, ...]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, JsonLike]:
        return {"changes": [change._asdict() for change in self.changes]}

    def tables(self) -> Iterator[Table]:
        if not self.changes:
            yield Table("No differences", [], [])
            return
        counts = Counter(item.change for item in self.changes)
        title = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        if len(self.changes) > _MOST_ROWS:
            title += f" (the first {_MOST_ROWS} are shown)"
        yield Table(title, ["", "where", ""], self.changes[:_MOST_ROWS])


def diff(old: DeclaredModel, new: DeclaredModel) -> Difference:
    """The changes that lead from ``old`` to ``new``. Order does not count.

    A channel with another number of bins is one change. The data of a channel with blinded bins are never quoted.

    >>> workspace = templfit.load("examples/search.json")
    >>> changes = templfit.diff(workspace, templfit.prune(workspace, samples="diboson"))
    """
    old_bins = {channel.name: channel.bins for channel in old.channels}
    resized = [channel for channel in new.channels if old_bins.get(channel.name, channel.bins) != channel.bins]
    changes = [
        Change("changed", f"channel {channel.name!r}", f"{counted(old_bins[channel.name], 'bin')} to {channel.bins}")
        for channel in resized
    ]
    of_resized = {f"{kind} {channel.name!r}" for channel in resized for kind in ("channel", "observation")}
    secret = {f"observation {channel.name!r}" for channel in (*old.channels, *new.channels) if channel.blinded}
    for found in _compare(_to_compare(old, new), _to_compare(new, old), []):
        owner = found.path[0]
        if found.follows_bins and owner in of_resized:
            continue
        changes.append(Change(found.change, ", ".join(found.path), "" if owner in secret else found.detail))
    return Difference(tuple(changes))


def _to_compare(model: DeclaredModel, other: DeclaredModel) -> JsonObject:
    """Its JSON without the samples that the other has too, which are often nearly all of it."""
    in_other = {(channel.name, sample.name): sample for channel in other.channels for sample in channel.samples}
    channels = []
    for channel in model.channels:
        differing = [sample for sample in channel.samples if sample != in_other.get((channel.name, sample.name))]
        channels.append(channel.replace(samples=tuple(differing)))
    document = coding.encode(model.declaration.replace(channels=tuple(channels)))
    del document["version"]  # It says only whether extensions are used, and those are compared themselves.
    return document


def _compare(old: Json | Column, new: Json | Column, path: Sequence[str]) -> Iterator[_Found]:
    if old == new:
        return
    before = old.tolist() if isinstance(old, Column) else old
    after = new.tolist() if isinstance(new, Column) else new
    if isinstance(before, dict) and isinstance(after, dict):
        yield from _compare_members(_members(before), _members(after), path)
    elif isinstance(before, list) and isinstance(after, list) and path[-1] in _BIN_NUMBERS:
        yield _Found("changed", path, f"bins {_shown(before)} to {_shown(after)}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        yield _Found("changed", path, _changed_items(before, after), follows_bins=path[-1] == "axes")
    elif isinstance(before, list) and isinstance(after, list):
        yield _Found("changed", path, f"{counted(len(before), 'item')} to {len(after)}", follows_bins=True)
    else:
        yield _Found("changed", path, f"{_shown(before)} to {_shown(after)}")


def _compare_members(old: JsonObject, new: JsonObject, path: Sequence[str]) -> Iterator[_Found]:
    for key in old | new:
        inner = [*path, key]
        if key not in new:
            yield _Found("removed", inner)
        elif key not in old:
            yield _Found("added", inner)
        else:
            yield from _compare(old[key], new[key], inner)


def _members(node: JsonObject) -> JsonObject:
    """The keys of an object, with its lists of named things spread out, and those of a measurement's config."""
    members: JsonObject = {}
    for key, value in node.items():
        if key == "config" and isinstance(value, dict):
            members |= _members(value)
        elif (named := _by_name(key, value)) is not None:
            members |= named
        else:
            members[key] = value
    return members


def _by_name(key: str, value: Json) -> JsonObject | None:
    """The items of a list of named things, under keys such as "sample 'signal'". None for any other value."""
    if key not in ITEM_NAMES or not isinstance(value, list):
        return None
    if key == "pdfs":  # The order of a pdf's parts counts, and they need no names.
        return None
    named: JsonObject = {}
    for item in value:
        if not isinstance(item, dict):
            return None
        named[f"{item.get('type', ITEM_NAMES[key])} {item['name']!r}"] = item
    return named


def _changed_items(old: Sequence[Json], new: Sequence[Json]) -> str:
    first, *others = [position for position in range(len(old)) if old[position] != new[position]]
    detail = f"item {first}: {_shown(old[first])} to {_shown(new[first])}"
    return f"{detail}, and {len(others)} more" if others else detail


def _shown(value: object) -> str:
    return shorten(compact(value).decode(), _WIDEST_VALUE)
