"""The one way in: ``load``."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from templfit.base.errors import announce
from templfit.base.files import PathLike
from templfit.base.memory import collection_paused
from templfit.formats.checking import checked_model
from templfit.formats.sources import Input, Source, card_options, is_combination, read_source
from templfit.workspace.workspace import Workspace

Patch = PathLike | Sequence[Mapping[str, object]]  # a file, or the operations


@collection_paused()
def load(
    source: Source,
    *,
    patches: Iterable[Patch] = (),
    measurement: str | None = None,
    mass: float | None = None,
    maps: Sequence[str] = (),
    keywords: Mapping[str, str] | None = None,
    physics_model: object = None,
    physics_options: Sequence[str] = (),
    higgs_tables: PathLike | None = None,
    mounts: Mapping[str, PathLike] | None = None,
    workspace: str | None = None,
    pdf: str | None = None,
    dataset: str | None = None,
    snapshot: str | None = None,
) -> Workspace:
    """Read and check a workspace from a file in any format ("-" is standard input; gzip is fine) or from a dict.

    ``patches`` are JSON patches, as files or lists of operations, applied in order.
    ``measurement`` chooses one by name; the default is the first.
    For a datacard, ``mass`` fills in $MASS, ``keywords`` any other $WORD, and ``maps`` are multiSignalModel's.
    ``physics_model`` is one of Combine's, as "module:object" or as the object. Its code is imported and run, with the
    ``physics_options``, and ``higgs_tables`` is the folder data/lhc-hxswg of Combine, which some models need.
    For XML, ``mounts`` maps folders that it names to local ones.
    For a ROOT file, ``workspace`` names the RooWorkspace, ``measurement`` its ModelConfig, and ``mass`` sets MH.
    For that and for HS3, ``pdf`` and ``dataset`` name a distribution and its data, in place of a likelihood of the
    file, and ``snapshot`` the stored values to start from.

    >>> workspace = templfit.load("examples/search.json")
    >>> card = templfit.load("examples/combination/dimuon.txt")
    """
    options = replace(
        card_options(mass, maps, keywords, physics_model, physics_options, higgs_tables),
        measurement=measurement,
        mounts=mounts or {},
        pdf=pdf,
        dataset=dataset,
        workspace=workspace,
        snapshot=snapshot,
    )
    return workspace_from(read_source(source, options), patches, measurement)


def workspace_from(read: Input, patches: Iterable[Patch] = (), measurement: str | None = None) -> Workspace:
    """The rest of ``load``, once the source has been read."""
    if is_combination(read.content):
        from templfit.workspace.combining import combination_from  # It imports the reader of datacards.

        read = Input(combination_from(read.content, read.name, read.folder), read.name)
    workspace = Workspace.of(checked_model(read, patches, measurement))
    announce(workspace.warnings)
    return workspace
