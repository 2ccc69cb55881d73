"""What the RooWorkspaces of a file hold, whether or not a model can be made of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from templfit.base.errors import InputError, listing, located
from templfit.base.files import ROOT_MAGIC, PathLike, display_name, inside_archive, read_bytes
from templfit.base.jsontext import JsonLike
from templfit.base.memory import collection_paused
from templfit.base.tables import Printable, Table, first_rows
from templfit.edit.summary import Summary
from templfit.formats.roofit.stored.choosing import workspaces_in
from templfit.formats.roofit.stored.datasets import Dataset
from templfit.formats.roofit.stored.nodes import nodes_in
from templfit.formats.roofit.stored.workspace import StoredWorkspace
from templfit.formats.roofit.translation.translator import Translator
from templfit.formats.rootobjects.file import StoredFile


@dataclass(frozen=True)
class ListedWorkspace:
    name: str
    model_configs: list[tuple[str, str, list[str]]]  # with their pdfs and POIs
    pdfs: list[tuple[str, str]]  # those that are no part of another, with their classes
    datasets: list[tuple[str, int | None, float | None, list[str]]]  # with rows, sum of weights, and columns
    snapshots: list[str]
    sets: dict[str, list[str]]
    classes: dict[str, int]  # the number of nodes of each
    unknown_classes: list[str]

    def tables(self) -> Iterator[Table]:
        configs = [(name, pdf, listing(pois)) for name, pdf, pois in self.model_configs]
        datasets = [(name, rows, weight, listing(columns, 4)) for name, rows, weight, columns in self.datasets]
        sets = [(name, len(members), listing(members, 4)) for name, members in self.sets.items()]
        classes = [
            (name, count, "no" if name in self.unknown_classes else "yes") for name, count in self.classes.items()
        ]
        for table in (
            Table("ModelConfigs", ["measurement", "pdf", "POI"], configs),
            Table("Top-level pdfs", ["pdf", "class"], first_rows(self.pdfs, len(self.pdfs))),
            Table("Datasets", ["dataset", "rows", "sum of weights", "columns"], first_rows(datasets, len(datasets))),
            Table("Snapshots", ["snapshot"], [[name] for name in self.snapshots]),
            Table("Named sets", ["set", "size", "members"], first_rows(sets, len(sets))),
            Table("Classes", ["class", "nodes", "readable"], classes),
        ):
            if table.rows:
                yield replace(table, title=f"{table.title} of the workspace {self.name!r}")


@dataclass(frozen=True, repr=False)
class Contents(Printable):
    workspaces: list[ListedWorkspace]
    warnings: tuple[str, ...] = ()
    summary: Summary | None = None  # The command adds that of the model, if it loads.

    def to_dict(self) -> dict[str, JsonLike]:
        listed: list[JsonLike] = [asdict(workspace) for workspace in self.workspaces]
        return {**(self.summary.to_dict() if self.summary else {}), "workspaces": listed, "warnings": self.warnings}

    def tables(self) -> Iterator[Table]:
        for workspace in self.workspaces:
            yield from workspace.tables()
        if self.summary:
            yield from self.summary.tables()


@collection_paused()
def contents(source: PathLike) -> Contents:
    """The ModelConfigs, top-level pdfs, datasets, snapshots, named sets and classes of each RooWorkspace in a file.

    >>> listed = templfit.contents("examples/peak.root").workspaces[0]
    >>> snapshots = listed.snapshots
    """
    path = inside_archive(source, patchset=False)
    raw = read_bytes(path)
    faults: list[str] = []
    with located(display_name(path)):
        if not raw.startswith(ROOT_MAGIC):
            raise InputError("it is not a ROOT file")
        file = StoredFile(raw)
        workspaces = [_listed(name, StoredWorkspace(file.object(name)), faults) for name in workspaces_in(file)]
    return Contents(workspaces, tuple(f"{display_name(path)}: {fault}" for fault in faults))


def _listed(name: str, workspace: StoredWorkspace, faults: list[str]) -> ListedWorkspace:
    nodes = workspace.nodes.values()
    translator = Translator()
    examples = {node.root_class: node for node in nodes}
    return ListedWorkspace(
        name=name,
        model_configs=[(item.name, item.pdf, [poi.name for poi in item.pois]) for item in workspace.configs.values()],
        pdfs=[(pdf.name, pdf.root_class) for pdf in workspace.top_pdfs],
        datasets=[(item.name, *_size(item, faults), list(item.variables)) for item in workspace.datasets.values()],
        snapshots=list(workspace.snapshots),
        sets={name: [node.name for node in nodes_in(members)] for name, members in workspace.sets.items()},
        classes=dict(Counter(node.root_class for node in nodes).most_common()),
        unknown_classes=sorted(root_class for root_class, node in examples.items() if not translator.knows(node)),
    )


def _size(dataset: Dataset, faults: list[str]) -> tuple[int | None, float | None]:
    try:
        return len(dataset.rows), float(dataset.rows.counts.sum())
    except InputError as error:
        faults.append(str(error))
        return None, None
