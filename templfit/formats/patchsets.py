"""Opening a patchset."""

import os
from collections.abc import Mapping

from templfit.base.files import PathLike, inside_archive
from templfit.edit.patchset import PatchSet
from templfit.formats.sources import read_json


def load_patchset(source: PathLike | Mapping[str, object]) -> PatchSet:
    """Read a patchset from a file, a HEPData archive or a dict.

    >>> workspace = templfit.load("examples/search.json")
    >>> background = templfit.prune(workspace, samples="signal")
    >>> patchset = templfit.PatchSet.create(background, {"m450": ([450], workspace)}, labels=["mass"])
    >>> patchset.save("signals.json")
    >>> with_signal = templfit.load_patchset("signals.json").apply(background, "m450")
    """
    if isinstance(source, str | os.PathLike):
        source = inside_archive(source, patchset=True)
    document, name = read_json(source, "the patchset")
    return PatchSet(document, name)
