"""Finding the likelihood that is meant. Between real alternatives the user chooses, and is told what there is."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from templfit.base.errors import InputError, listing, located, shorten, suggest
from templfit.formats.roofit.stored.choice import Choice
from templfit.formats.roofit.stored.datasets import Dataset
from templfit.formats.roofit.stored.nodes import Node, nodes_in, reached_from
from templfit.formats.roofit.stored.workspace import WORKSPACE_CLASS, ModelConfig, StoredWorkspace
from templfit.formats.rootobjects.file import StoredFile

# The names that hist2workspace and text2workspace.py give.
_WHOLE_WORKSPACE = "combined"
_USUAL_CONFIG = "ModelConfig"
_WITHOUT_SIGNAL = "_bonly"
_OBSERVED_DATA = ("obsData", "data_obs")
_EXPECTED_DATA = "asimov"

_MOST_LISTED = 24  # names in a message


@dataclass(frozen=True)
class Wishes:
    """As ``templfit.load`` describes them."""

    workspace: str | None = None
    measurement: str | None = None
    pdf: str | None = None
    dataset: str | None = None
    snapshot: str | None = None
    mass: float | None = None


def choose_likelihood(file: StoredFile, source: str, wishes: Wishes) -> Choice:
    with located(source):
        workspace = StoredWorkspace(file.object(_workspace_name(file, wishes.workspace)))
        config = _config(workspace, wishes)
        pdf = _pdf(workspace, config, wishes)
        if config and (config.name != _USUAL_CONFIG or config.pdf != pdf.name):
            config = _narrowed(config, pdf)
        dataset = _dataset(workspace, config, pdf, wishes.dataset)
        snapshot = _snapshot(workspace, wishes.snapshot)
    return Choice(source, workspace, config, pdf, dataset, config.pois if config else (), wishes.mass, snapshot)


def _shown(names: Iterable[str]) -> str:
    return listing([shorten(name) for name in names], _MOST_LISTED) or "none"


def _unknown(what: str, name: str, known: Iterable[str], offered: Iterable[str]) -> InputError:
    return InputError(f"there is no {what} {shorten(name)!r}; it has {_shown(offered)}{suggest(name, known)}")


def _known(what: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise _unknown(what, name, known, known)
    return name


def _only(what: str, option: str, names: Collection[str]) -> str:
    if len(names) > 1:
        raise InputError(f"choose a {what} with --{option} or {option}=; it has {_shown(names)}")
    return next(iter(names))


def workspaces_in(file: StoredFile) -> list[str]:
    classes = file.classes()
    names = [name for name, root_class in classes.items() if root_class == WORKSPACE_CLASS]
    if not names:
        held = f"only {_shown(sorted(set(classes.values())))}" if classes else "nothing"
        raise InputError(f"this ROOT file has no RooWorkspace, but {held}; give the datacard, XML or JSON of the model")
    return names


def _workspace_name(file: StoredFile, wanted: str | None) -> str:
    names = workspaces_in(file)
    if wanted is not None:
        _known(WORKSPACE_CLASS, wanted.strip("/").partition(";")[0], names)
        return wanted
    return _WHOLE_WORKSPACE if _WHOLE_WORKSPACE in names else _only("workspace", "workspace", names)


def _config(workspace: StoredWorkspace, wishes: Wishes) -> ModelConfig | None:
    configs = workspace.configs
    if wishes.measurement is not None:
        return configs[_known("ModelConfig", wishes.measurement, configs)]
    fitting = [config for config in configs.values() if config.pdf == wishes.pdf] or list(configs.values())
    with_signal = {config.name + _WITHOUT_SIGNAL for config in fitting}
    fitting = [config for config in fitting if config.name not in with_signal]
    if not fitting:
        return None
    # RooStats has a copy for each hypothesis, with the same likelihood.
    if all(replace(config, name=fitting[0].name) == fitting[0] for config in fitting):
        return fitting[0]
    return configs[_only("ModelConfig", "measurement", [config.name for config in fitting])]


def _narrowed(config: ModelConfig, pdf: Node) -> ModelConfig:
    """To what the pdf depends on."""
    reached = reached_from([pdf])

    def used(nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if node.name in reached]

    constraints = config.external_constraints
    if config.pdf != pdf.name:
        constraints = [node for node in constraints if not reached.keys().isdisjoint(_floating_in(node))]
    reached |= reached_from(constraints)
    return replace(
        config,
        pdf=pdf.name,
        pois=used(config.pois),
        nuisances=used(config.nuisances),
        observables=used(config.observables),
        conditional_observables=used(config.conditional_observables),
        external_constraints=constraints,
    )


def _floating_in(constraint: Node) -> list[str]:
    return [name for name, node in reached_from([constraint]).items() if not node.servers and not node.is_constant]


def _pdf(workspace: StoredWorkspace, config: ModelConfig | None, wishes: Wishes) -> Node:
    name = wishes.pdf if wishes.pdf is not None else (config and config.pdf) or None
    if name is None:
        return _top_pdf(workspace, wishes.dataset)
    pdf = workspace.node(name)
    if pdf is None:
        pdfs = [node.name for node in workspace.nodes.values() if node.is_pdf]
        raise _unknown("pdf", name, pdfs, [node.name for node in workspace.top_pdfs])
    if not pdf.is_pdf:
        raise InputError(f"{pdf!r} is not a pdf")
    return pdf


def _top_pdf(workspace: StoredWorkspace, dataset: str | None) -> Node:
    pdfs = workspace.top_pdfs
    if not pdfs:
        raise InputError(f"the workspace {workspace.name!r} has no pdf; if it holds shapes, give their datacard")
    if dataset is not None and len(pdfs) > 1:
        data = workspace.datasets[_known("dataset", dataset, workspace.datasets)]
        pdfs = [pdf for pdf in pdfs if _describes(pdf, reached_from([pdf]), data)] or pdfs
    return workspace.nodes[_only("pdf", "pdf", [pdf.name for pdf in pdfs])]


def _describes(pdf: Node, reached: Collection[str], dataset: Dataset) -> bool:
    index = pdf.optional_argument("_indexCat")
    if index and index.name not in dataset.variables:
        inputs = [node for node in reached_from([index]).values() if not node.servers]  # of a product of categories
        if any(node.name not in dataset.variables for node in inputs):
            return False
    return any(name in reached for name in dataset.variables)


def _dataset(workspace: StoredWorkspace, config: ModelConfig | None, pdf: Node, wanted: str | None) -> Dataset:
    datasets = workspace.datasets
    if not datasets:
        raise InputError(f"the workspace {workspace.name!r} has no dataset")
    if wanted is None and config and config.dataset in datasets:
        return datasets[config.dataset]
    observables = {node.name for node in config.observables} if config else set()
    reached = cache(lambda: reached_from([pdf]))  # Going through a large model takes long, and is seldom needed.

    def fits(dataset: Dataset) -> bool:
        return _describes(pdf, observables, dataset) or _describes(pdf, reached(), dataset)

    if wanted is not None:
        dataset = datasets[_known("dataset", wanted, datasets)]
        if not fits(dataset):
            raise InputError(f"{dataset!r} does not have the observables of {pdf!r}, but {_shown(dataset.variables)}")
        return dataset
    fitting = [name for name in _OBSERVED_DATA if name in datasets and fits(datasets[name])]
    fitting = fitting or [name for name, dataset in datasets.items() if fits(dataset)]
    if not fitting:
        raise InputError(f"no dataset has the observables of {pdf!r}; it has {_shown(datasets)}")
    observed = [name for name in fitting if _EXPECTED_DATA not in name.lower()]
    return datasets[_only("dataset", "dataset", observed if len(observed) == 1 else fitting)]


def _snapshot(workspace: StoredWorkspace, wanted: str | None) -> Mapping[str, Node]:
    if wanted is None:
        return {}
    return {node.name: node for node in nodes_in(workspace.snapshots[_known("snapshot", wanted, workspace.snapshots)])}
