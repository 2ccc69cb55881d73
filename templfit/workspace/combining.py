"""One workspace from several: ``combine``."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from templfit.base.errors import InputError, announce
from templfit.base.memory import collection_paused
from templfit.edit.combine import SOURCE, Joined
from templfit.formats.combination import read_combination
from templfit.workspace.workspace import Workspace


@dataclass(frozen=True, eq=False, repr=False)
class Combination(Workspace):
    """A workspace that also knows which parameters its inputs share: ``correlated`` maps each to their positions."""

    correlated: Mapping[str, list[int]] = field(default_factory=dict)


def as_combination(joined: Joined) -> Combination:
    return replace(Combination.of(joined), correlated=joined.correlated)


@collection_paused()
def combine(inputs: Sequence[Any], **options: Any) -> Combination:
    """One workspace from several, in which equal names are one parameter.

    An input is a model in any format, or a dict with it as "file" and any of "rename", "suffix", "suffix_except",
    "channel_prefix", "patches", "measurement", "mass", "maps" and "keywords". The ``options`` are the other keys of a
    combination file: join, merge_channels, correlations, formulas, parameters, poi and constraints.

    >>> card = templfit.rename(templfit.load("examples/combination/dimuon.txt"), modifiers={"r": "mu"})
    >>> model = templfit.combine(["examples/search.json", card]).model()
    """
    if isinstance(inputs, str | os.PathLike | Mapping):
        raise InputError("combine takes a list of inputs; a combination file is opened with load")
    entries = [dict(item) if isinstance(item, Mapping) and "file" in item else {"file": item} for item in inputs]
    combined = read_combination({"inputs": entries, **options}, SOURCE, Path())
    announce(combined.warnings)
    return as_combination(combined)
