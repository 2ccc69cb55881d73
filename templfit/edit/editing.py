"""What the operations on workspaces share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from templfit.base.errors import InputError, suggest
from templfit.base.lists import as_list
from templfit.base.patterns import matches
from templfit.expression import parse
from templfit.model.channels import Channel
from templfit.model.declaration import Declaration, NamedFormula
from templfit.model.events import UnbinnedChannel
from templfit.model.measurements import Setting
from templfit.model.modifiers import Modifier
from templfit.model.parts import UNLISTED, Named, SomePart
from templfit.model.samples import Sample

AnyChannel = Channel | UnbinnedChannel
Item = TypeVar("Item")
NamedPart = TypeVar("NamedPart", bound=Named)


def matching(patterns: Iterable[str] | str, names: Iterable[str], what: str, source: str) -> set[str]:
    """The names that the exact names or patterns choose. Each must choose one."""
    listed = as_list(patterns)
    known = set(names if listed else ())
    chosen: set[str] = set()
    for pattern in listed:
        found = {pattern} if pattern in known else set(matches(pattern, known))
        if not found:
            raise InputError(f"{source}: there is no {what} {pattern!r}{suggest(pattern, known)}")
        chosen |= found
    return chosen


def names_of(parts: Iterable[Named]) -> list[str]:
    return [part.name for part in parts]


def samples_of(channels: Iterable[AnyChannel]) -> Iterator[Sample]:
    for channel in channels:
        if isinstance(channel, Channel):
            yield from channel.samples


def modifiers_of(channels: Iterable[AnyChannel]) -> list[Modifier]:
    return [modifier for sample in samples_of(channels) for modifier in sample.modifiers]


def used_names(channels: Sequence[AnyChannel], formulas: Iterable[NamedFormula] = ()) -> set[str]:
    """The names of modifiers, and those inside formulas and pdfs. A label such as stat[0] counts as its set too."""
    inside = {name for formula in formulas for name in parse(formula.expression).names}
    for sample in samples_of(channels):
        inside.update(name for modifier in sample.others for name in modifier.parameter_names())
    for channel in channels:
        inside.update(name for use in channel.pdf_uses() for name in use.parameters)
    sets = {name.rpartition("[")[0] for name in inside if "[" in name}
    return {modifier.name for modifier in modifiers_of(channels)} | inside | sets


def with_channels(declaration: Declaration, channels: Sequence[AnyChannel]) -> Declaration:
    """With these channels, of both kinds, in place of all that it has."""
    binned = tuple(channel for channel in channels if isinstance(channel, Channel))
    unbinned = tuple(channel for channel in channels if isinstance(channel, UnbinnedChannel))
    return declaration.replace(channels=binned, unbinned=unbinned or UNLISTED)


def listed_like(original: tuple[object, ...], items: Iterable[Item]) -> tuple[Item, ...]:
    """The new items of an optional list. One that was not stated stays so."""
    return UNLISTED if original is UNLISTED else tuple(items)


def overlaid(lower: SomePart, upper: SomePart) -> SomePart:
    """The keys that ``upper`` states, and otherwise those of ``lower``."""
    return lower.replace(**{key: getattr(upper, key) for key in upper.stated_keys()})


def conflicting_keys(first: SomePart, second: SomePart) -> list[str]:
    """Those that both state, with different values."""
    in_first = set(first.stated_keys())
    return [key for key in second.stated_keys() if key in in_first and getattr(first, key) != getattr(second, key)]


def with_components(setting: Setting, components: Sequence[int]) -> Setting:
    """A per-bin setting for some of its components, in the order given."""
    # Only the chosen measurement has been checked, so another may have lists that are too short.
    lists = {key: tuple(values[k] for k in components if k < len(values)) for key, values in setting.lists().items()}
    return setting.replace(**lists)
