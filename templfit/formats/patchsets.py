"""Opening a patchset."""

import os
from collections.abc import Mapping
from typing import Any

from templfit.base.files import PathLike, inside_archive
from templfit.edit.patchset import PatchSet
from templfit.formats.sources import read_json


def load_patchset(source: PathLike | Mapping[str, Any]) -> PatchSet:
    """Read a patchset from a file, a HEPData archive or a dict.

    >>> workspace = templfit.load("examples/search.json")
    >>> background = templfit.prune(workspace, samples="signal")
    >>> patchset = templfit.PatchSet.create(background, {"m450": ([450], workspace)}, labels=["mass"])
    >>> patchset.save("signals.json")
    >>> with_signal = templfit.load_patchset("signals.json").apply(background, "m450")
    """
    return PatchSet(
        *read_json(
            inside_archive(source, patchset=True) if isinstance(source, str | os.PathLike) else source, "the patchset"
        )
    )
