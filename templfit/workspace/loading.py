"""The one way in: ``load``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from templfit.base.errors import InputError, announce, silenced
from templfit.base.files import PathLike
from templfit.base.memory import collection_paused
from templfit.formats.checking import Patches, checked_model
from templfit.formats.sources import (
    Input,
    PyhfModel,
    ReadOptions,
    Source,
    card_options,
    is_combination,
    is_pyhf_model,
    read_source,
)
from templfit.workspace.workspace import Workspace

PyhfData = Mapping[str, Sequence[float]] | Sequence[float]


@collection_paused()
def load(
    source: Source | PyhfModel,
    *,
    patches: Patches = (),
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
    data: PyhfData | None = None,
) -> Workspace:
    """Read and check a workspace from a file in any format ("-" is standard input; gzip is fine) or from a dict.

    ``patches`` are JSON patches, applied in order: files, lists of operations, or objects such as a patchset's.
    ``measurement`` chooses one by name; the default is the first.
    For a datacard, ``mass`` fills in $MASS, ``keywords`` any other $WORD, and ``maps`` are multiSignalModel's.
    ``physics_model`` is one of Combine's, as "module:object" or as the object. Its code is imported and run, with the
    ``physics_options``, and ``higgs_tables`` is the folder data/lhc-hxswg of Combine, which some models need.
    For XML, ``mounts`` maps folders that it names to local ones.
    For a ROOT file, ``workspace`` names the RooWorkspace, ``measurement`` its ModelConfig, and ``mass`` sets MH.
    For that and for HS3, ``pdf`` and ``dataset`` name a distribution and its data, in place of a likelihood of the
    file, and ``snapshot`` the stored values to start from.
    A ``pyhf.Workspace`` is a dict. A ``pyhf.Model`` has no observations, so ``data`` gives them: as counts by channel,
    or as pyhf's flat list, with or without the auxiliary data.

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
    if is_pyhf_model(source):
        return workspace_from(_from_pyhf_model(source, data, patches, options))
    if data is not None:
        raise InputError("load takes data only for a pyhf.Model; to fit other data, give data= to the fit or test")
    return workspace_from(read_source(source, options), patches, measurement)


def _from_pyhf_model(model: object, data: PyhfData | None, patches: Patches, options: ReadOptions) -> Input:
    from templfit.formats.pyhf_model import read_model, with_conventions
    from templfit.workspace.pyhf_likelihood import PyhfLikelihood

    read = read_source(read_model(model, data), options)
    declared = with_conventions(checked_model(read, patches, options.measurement), model)
    with silenced():
        PyhfLikelihood(model)  # It refuses a model that pyhf does not evaluate as its spec says.
    if data is None:
        note = f"{read.name}: no data were given, so the sums of its samples stand in for them; give data= to load"
        declared = declared.with_warnings([note])
    return Input(declared, declared.source)


def workspace_from(read: Input, patches: Patches = (), measurement: str | None = None) -> Workspace:
    """The rest of ``load``, once the source has been read."""
    if is_combination(read.content):
        from templfit.workspace.combining import combination_from  # It imports the reader of datacards.

        read = Input(combination_from(read.content, read.name, read.folder), read.name)
    workspace = Workspace.of(checked_model(read, patches, measurement))
    announce(workspace.warnings)
    return workspace
