"""The one way in: ``load``."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from templfit.base.errors import announce
from templfit.base.files import PathLike
from templfit.base.memory import collection_paused
from templfit.formats.sources import Patch, Source, patched, read_source
from templfit.workspace.workspace import Workspace


@collection_paused()
def load(
    source: Source,
    *,
    patches: Iterable[Patch] = (),
    measurement: str | None = None,
    mass: float | None = None,
    maps: Sequence[str] = (),
    keywords: Mapping[str, str] | None = None,
    mounts: Mapping[str, PathLike] | None = None,
    pdf: str | None = None,
    dataset: str | None = None,
) -> Workspace:
    """Read and check a workspace from a file in any format ("-" is standard input; gzip is fine) or from a dict.

    ``patches`` are JSON patches, as files or lists of operations, applied in order.
    ``measurement`` chooses one by name; the default is the first.
    For a datacard, ``mass`` fills in $MASS, ``keywords`` any other $WORD, and ``maps`` are multiSignalModel's.
    For XML, ``mounts`` maps folders that it names to local ones.
    For HS3, ``pdf`` and ``dataset`` name a distribution and its data, in place of a likelihood of the file.

    >>> workspace = templfit.load("examples/search.json")
    >>> card = templfit.load("examples/combination/dimuon.txt")
    """
    content, name = read_source(
        source, measurement, mass=mass, maps=maps, keywords=keywords, mounts=mounts, pdf=pdf, dataset=dataset
    )
    if isinstance(content, dict) and "inputs" in content and "channels" not in content:
        from templfit.formats.combination import read_combination
        from templfit.workspace.combining import as_combination

        content = as_combination(
            read_combination(content, name, Path(source).parent if isinstance(source, str | os.PathLike) else Path())
        )
    workspace = Workspace.of(patched(content, name, patches, measurement))
    announce(workspace.warnings)
    return workspace
