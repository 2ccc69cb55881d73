"""Finding the patches of a patchset that differ only in the yields of the samples that they add."""

import re
from collections import defaultdict
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from templfit.edit.patchset import PatchSet
from templfit.edit.yields import Yields
from templfit.model.declared_model import DeclaredModel
from templfit.model.parts import MAX_MAGNITUDE, Name

_NEW_SAMPLE = re.compile(r"/channels/(0|[1-9]\d{0,8})/samples/(\d+|-)")
_Yield = Annotated[float, msgspec.Meta(ge=0, le=MAX_MAGNITUDE)]


class _Modifier(msgspec.Struct, forbid_unknown_fields=True):
    """Of a kind that holds no yields or errors."""

    name: str
    type: Literal["lumi", "normfactor", "normsys"]
    data: object


class _Sample(msgspec.Struct, forbid_unknown_fields=True):
    name: Name
    data: list[_Yield]
    modifiers: list[_Modifier]


class _Addition(msgspec.Struct, forbid_unknown_fields=True):
    op: Literal["add"]
    path: str
    value: _Sample


class _Patch(msgspec.Struct):
    patch: list[object]


class _File(msgspec.Struct):
    patches: list[_Patch]


class Relative(NamedTuple):
    first: int  # the position of the family's first patch
    yields: Yields  # under the names that the samples have in that


def patch_families(background: DeclaredModel, patchset: PatchSet) -> dict[int, Relative]:
    """By position, the patches that have a relative. One with a fault has none, so applying it tells the fault."""
    families: dict[bytes, dict[int, Yields]] = defaultdict(dict)
    for position, entry in enumerate(msgspec.convert(patchset.document, _File).patches):
        try:
            additions = msgspec.convert(entry.patch, list[_Addition])
        except msgspec.ValidationError:
            continue
        if yields := _added_yields(background, additions):
            outline = msgspec.json.encode([(item.path, item.value.modifiers) for item in additions])
            families[outline][position] = yields
    relatives = {}
    for members in families.values():
        first = min(members)
        if len(members) > 1:
            for position, yields in members.items():
                relatives[position] = Relative(first, dict(zip(members[first], yields.values(), strict=True)))
    return relatives


def _added_yields(background: DeclaredModel, additions: list[_Addition]) -> Yields:
    """Empty unless each addition is a sample that fits into its channel."""
    yields = {}
    for addition in additions:
        place = _NEW_SAMPLE.fullmatch(addition.path)
        if place is None or int(place[1]) >= len(background.channels):
            return {}
        channel = background.channels[int(place[1])]
        sample = addition.value
        is_taken = (channel.name, sample.name) in yields or any(item.name == sample.name for item in channel.samples)
        if is_taken or len(sample.data) != channel.bins:
            return {}
        yields[channel.name, sample.name] = np.array(sample.data)
    return yields
