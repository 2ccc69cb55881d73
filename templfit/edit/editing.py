"""What the operations on workspaces share."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.expression import parse
from templfit.model.pdf_trees import parameters_in
from templfit.model.samples import formulas_of


def matching(patterns: Iterable[str] | str, names: Iterable[str], what: str, source: str) -> set[str]:
    """The names that the exact names or wildcard patterns choose. Each must choose one."""
    known, chosen = set(names), set[str]()
    for pattern in as_list(patterns):
        found = {pattern} if pattern in known else {name for name in known if fnmatchcase(name, pattern)}
        if not found:
            raise InputError(f"{source}: there is no {what} {pattern!r}{suggest(pattern, known)}")
        chosen |= found
    return chosen


def by_kind(specs: Sequence[Document]) -> Document:
    """Channels under the keys of a workspace."""
    unbinned = [spec for spec in specs if "pdf" in spec]
    return {"channels": [spec for spec in specs if "pdf" not in spec], **({"unbinned": unbinned} if unbinned else {})}


def modifiers_of(channels: Iterable[Document]) -> list[Document]:
    return [
        modifier for channel in channels for sample in channel.get("samples", ()) for modifier in sample["modifiers"]
    ]


def used_names(channels: Sequence[Document], formulas: Iterable[Document]) -> set[str]:
    """The names of modifiers, and those inside formulas. A label such as stat[0] counts as its set too."""
    modifiers = modifiers_of(channels)
    texts = [text for item in modifiers if item["type"] == "formula" for text in formulas_of(item)]
    inside = {name for text in texts + [item["expression"] for item in formulas] for name in parse(text).names}
    inside.update(name for channel in channels for name in parameters_in(channel))
    return {item["name"] for item in modifiers} | inside | {name.rpartition("[")[0] for name in inside} - {""}


def with_components(setting: Document, components: Sequence[int]) -> Document:
    """A per-bin setting for some of its components, in the order given."""
    return {
        key: [value[k] for k in components if k < len(value)] if isinstance(value, list) else value
        for key, value in setting.items()
    }


def with_config(measurement: Document, changes: Mapping[str, object]) -> Document:
    return {**measurement, "config": {**measurement["config"], **changes}}
