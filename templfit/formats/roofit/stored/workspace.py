"""A RooWorkspace, with its contents by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from templfit.base.errors import InputError, listing, suggest
from templfit.formats.roofit.stored.datasets import Dataset, dataset_of
from templfit.formats.roofit.stored.nodes import Node, node_of, nodes_in, reached_from
from templfit.formats.rootfile import RootFiles
from templfit.formats.rootobjects.record import RootObject

WORKSPACE_CLASS = "RooWorkspace"
_MODEL_CONFIG = "RooStats::ModelConfig"
_BYTES_BEFORE_NAME = 100  # A node starts with the headers of its bases.
_CACHED_SET = "CACHE_"


@dataclass(frozen=True)
class ModelConfig:
    """A text or list is empty if it is not set."""

    name: str
    pdf: str
    dataset: str
    pois: list[Node]
    nuisances: list[Node]
    observables: list[Node]
    global_observables: list[Node]
    conditional_observables: list[Node]
    external_constraints: list[Node]


class StoredWorkspace:
    def __init__(self, members: RootObject) -> None:
        self.members = members
        self.name = members.text("fName")

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        return {node.name: node for node in map(node_of, self._owned)}

    @cached_property
    def _owned(self) -> list[RootObject]:
        return self.members.part("_allOwnedNodes").parts("_list")

    def node(self, name: str) -> Node | None:
        """Much quicker than ``nodes`` in a large workspace, since only likely ones are decoded."""
        if "nodes" not in vars(self):
            data = self.members.record.data
            spelt = name.encode(errors="replace")
            for item in self._owned:
                is_likely = data.find(spelt, item.start, item.start + _BYTES_BEFORE_NAME + len(spelt)) >= 0
                if is_likely and item.text("fName") == name:
                    return node_of(item)
        return self.nodes.get(name)

    @cached_property
    def top_pdfs(self) -> list[Node]:
        """Those that no other pdf has as a part."""
        pdfs = [node for node in self.nodes.values() if node.is_pdf]
        parts = reached_from(server for pdf in pdfs for server in pdf.servers)
        return [pdf for pdf in pdfs if pdf.name not in parts]

    @cached_property
    def datasets(self) -> Mapping[str, Dataset]:
        return {dataset.name: dataset for dataset in map(dataset_of, self.members.parts("_dataList"))}

    @cached_property
    def sets(self) -> Mapping[str, RootObject]:
        """Give one to ``nodes_in``."""
        stored = self.members.by_name("_namedSets", RootObject) if self.members.has("_namedSets") else {}
        return {name: item for name, item in stored.items() if not name.startswith(_CACHED_SET)}

    @cached_property
    def snapshots(self) -> Mapping[str, RootObject]:
        """Sets of copies of variables."""
        return {item.text("_name"): item for item in self._listed("_snapshots")}

    @cached_property
    def objects(self) -> Mapping[str, RootObject]:
        """Those of any other class."""
        objects: dict[str, RootObject] = {}
        for item in self._listed("_genObjects"):
            name = item.text("fName") if item.has("fName") else item.text("_name", "")
            wrapped = item.parts("_list") if item.root_class == "RooTObjWrap" else [item]
            if wrapped:
                objects[name] = wrapped[0]
        return objects

    @cached_property
    def configs(self) -> Mapping[str, ModelConfig]:
        return {name: self._config(name, item) for name, item in self.objects.items() if _is_config(item)}

    def _listed(self, member: str) -> list[RootObject]:
        return self.members.parts(member) if self.members.has(member) else []

    def _config(self, name: str, config: RootObject) -> ModelConfig:
        def named_set(member: str) -> list[Node]:
            found = self.sets.get(config.text(member, ""))
            return nodes_in(found) if found else []

        return ModelConfig(
            name=name,
            pdf=config.text("fPdfName"),
            dataset=config.text("fDataName", ""),
            pois=named_set("fPOIName"),
            nuisances=named_set("fNuisParamsName"),
            observables=named_set("fObservablesName"),
            global_observables=named_set("fGlobalObsName"),
            conditional_observables=named_set("fConditionalObsName"),
            external_constraints=named_set("fExtConstraintsName"),
        )


def _is_config(item: RootObject) -> bool:
    return item.root_class == _MODEL_CONFIG


def workspace_names(files: RootFiles, path: Path) -> list[str]:
    return [name for name, root_class in files.classes(path).items() if root_class == WORKSPACE_CLASS]


def stored_workspace(files: RootFiles, path: Path, name: str) -> StoredWorkspace:
    folder, _, last = name.rpartition("/")
    if files.classes(path, folder).get(last) != WORKSPACE_CLASS:
        known = workspace_names(files, path)
        there = f"it has {listing(known)}{suggest(name, known)}" if known else "it has none"
        raise InputError(f"there is no RooWorkspace {name!r} in {str(path)!r}; {there}")
    return StoredWorkspace(files.stored_object(path, name))
