"""What a ``shapes`` line finds with a pattern CONTAINER:NAME: in a RooWorkspace, a tree or a histogram."""

from pathlib import Path

import numpy as np

from templfit.base.errors import InputError, located, suggest
from templfit.formats.datacard.card import Key, ShapesLine
from templfit.formats.datacard.shapes import Shapes
from templfit.formats.events import branch_column
from templfit.formats.roofit.mixture.observed import Observed
from templfit.formats.roofit.mixture.stored import NamedHistogram
from templfit.formats.roofit.stored.datasets import DataHistogram, Dataset
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.stored.stores import Rows
from templfit.formats.roofit.stored.workspace import WORKSPACE_CLASS, StoredWorkspace, stored_workspace
from templfit.model.events import ObservableRange

_TREE_WEIGHT = "__WEIGHT__"

StoredShape = NamedHistogram | Observed | Node


class StoredShapes:
    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self._files = shapes.files
        self._workspaces: dict[tuple[Path, str], StoredWorkspace] = {}

    def workspace(self, path: Path, name: str) -> StoredWorkspace:
        if (path, name) not in self._workspaces:
            self._workspaces[path, name] = stored_workspace(self._files, path, name)
        return self._workspaces[path, name]

    def node(self, place: str, name: str) -> Node:
        """``place`` is FILE:WORKSPACE."""
        file, workspace_name = place.split(":")[:2]  # An option for RooFit's import may follow.
        nodes = self.workspace(self.shapes.path(file), workspace_name).nodes
        if name not in nodes:
            raise InputError(f"there is no {name!r} in {place!r}{suggest(name, nodes)}")
        return nodes[name]

    def has(self, line: ShapesLine, key: Key, systematic: str) -> bool:
        if len(line.patterns) < 2:
            return False
        path, container, name = self._locate(line, key, systematic)
        if self._root_class(path, container) != WORKSPACE_CLASS:
            return self._files.has(path, container)
        workspace = self.workspace(path, container)
        return name in workspace.datasets or name in workspace.nodes

    def norm(self, line: ShapesLine, key: Key) -> Node | None:
        """The node that multiplies the rate of a pdf."""
        path, container, name = self._locate(line, key)
        if self._root_class(path, container) != WORKSPACE_CLASS:
            return None
        workspace = self.workspace(path, container)
        return None if name in workspace.datasets else workspace.nodes.get(f"{name}_norm")

    def data(self, line: ShapesLine, key: Key) -> Observed:
        shape = self.read(line, key)
        if isinstance(shape, Node):
            raise InputError(f"{shape!r} cannot be the data")
        return Observed.of_histogram(shape.edges, shape.contents) if isinstance(shape, NamedHistogram) else shape

    def read(self, line: ShapesLine, key: Key, systematic: str = "") -> StoredShape:
        path, container, name = self._locate(line, key, systematic)
        root_class = self._root_class(path, container)
        if root_class.startswith("TH1"):
            histogram = self._files.histogram(path, container)
            return NamedHistogram({name: histogram.edges[0]}, histogram.values)
        if root_class in ("TTree", "TNtuple", "TNtupleD"):
            return self._branch(path, container, name)
        workspace = self.workspace(path, container)
        with located(f"the workspace {container!r} in {str(path)!r}"):
            if name in workspace.datasets:
                return _shape_of(workspace.datasets[name])
            if name not in workspace.nodes:
                raise InputError(f"it has no {name!r}{suggest(name, [*workspace.datasets, *workspace.nodes])}")
            return workspace.nodes[name]

    def _locate(self, line: ShapesLine, key: Key, systematic: str = "") -> tuple[Path, str, str]:
        path, pattern = self.shapes.locate(line, key, systematic)
        container, colon, name = pattern.partition(":")
        if not colon:
            raise InputError(f"{pattern!r} must name its workspace or tree too, as in 'w:{pattern}'")
        return path, container, name

    def _root_class(self, path: Path, name: str) -> str:
        return self._files.root_class(path, name) or ""

    def _branch(self, path: Path, tree_name: str, branch: str) -> Observed:
        """As in Combine, the range of the observable is that of the events."""
        tree = self._files.tree(path, tree_name)
        with located(f"the tree {tree_name!r} in {str(path)!r}"):
            values = branch_column(tree, branch, 0, tree.num_entries)
            has_weights = _TREE_WEIGHT in tree.keys()  # noqa: SIM118
            weights = branch_column(tree, _TREE_WEIGHT, 0, tree.num_entries) if has_weights else None
            if not np.isfinite(values).all() or len(np.unique(values)) < 2:
                raise InputError(f"the branch {branch!r} needs finite values that differ")
        observable = ObservableRange(name=branch, range=(float(values.min()), float(values.max())))
        return Observed((observable,), Rows({branch: values}, weights))


def _shape_of(dataset: Dataset) -> NamedHistogram | Observed:
    if not isinstance(dataset, DataHistogram) or len(dataset.edges) < len(dataset.variables):
        return Observed.of_dataset(dataset)
    if not np.isfinite(dataset.contents).all():
        raise InputError(f"{dataset!r} has a bin that is not finite")
    return NamedHistogram(dict(dataset.edges), dataset.contents.ravel())
