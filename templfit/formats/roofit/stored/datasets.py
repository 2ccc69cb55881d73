"""The data of a workspace: events, and histograms."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located, shorten
from templfit.formats.roofit.stored.nodes import Category, Node, Variable, node_of, nodes_in
from templfit.formats.roofit.stored.stores import Rows, rows_of
from templfit.formats.rootobjects.record import DamageError, RootObject

_MOST_AXES = 32  # as in NumPy


class Dataset:
    """A RooDataSet."""

    def __init__(self, members: RootObject) -> None:
        self.members = members
        self.name = members.text("fName")

    def __repr__(self) -> str:
        return f"the {self.members.root_class} {shorten(self.name)!r}"

    @cached_property
    def variables(self) -> Mapping[str, Node]:
        """Its own copies of the observables, by name. The column of the weights is not among them."""
        weight = self.members.optional("_wgtVar")
        weight_name = weight and node_of(weight).name
        return {node.name: node for node in nodes_in(self.members.part("_vars")) if node.name != weight_name}

    @cached_property
    def global_observables(self) -> Mapping[str, float]:
        """RooFit prefers these values to the workspace's."""
        stored = self.members.optional("_globalObservables")
        return {node.name: node.value for node in (nodes_in(stored) if stored else []) if isinstance(node, Variable)}

    @cached_property
    def rows(self) -> Rows:
        with located(repr(self)):
            rows = rows_of(self.members.part("_dstore"))
            if not len(rows):
                return Rows({name: np.zeros(0) for name in self.variables}, rows.weights)
            if missing := self.variables.keys() - rows.columns.keys():
                raise DamageError(f"it has no column for {shorten(min(missing))!r}")
        return rows


class DataHistogram(Dataset):
    """A RooDataHist. Its arrays have an axis for each of its ``variables``."""

    @cached_property
    def variables(self) -> Mapping[str, Node]:
        return {node.name: node for node in nodes_in(self.members.part("_vars"))}

    @cached_property
    def edges(self) -> Mapping[str, Array]:
        """Of the axes that are not categories."""
        _ = self.contents  # They vouch for the number of bins, before that takes any memory.
        return {name: node.binning.edges for name, node in self.variables.items() if isinstance(node, Variable)}

    @cached_property
    def contents(self) -> Array:
        return self._shaped(self.members.array("_wgt"))

    @cached_property
    def variances(self) -> Array:
        stored = self.members.array("_sumw2")
        return self._shaped(stored) if len(stored) else self.contents

    @cached_property
    def rows(self) -> Rows:
        """One for each bin, at its centre."""
        weights = self.contents.ravel()
        grids = np.meshgrid(*self._centres, indexing="ij")
        return Rows({name: grid.ravel() for name, grid in zip(self.variables, grids, strict=True)}, weights)

    @cached_property
    def _centres(self) -> list[Array]:
        return [self._centres_of(node) for node in self.variables.values()]

    def _centres_of(self, node: Node) -> Array:
        if isinstance(node, Category):
            return np.array(list(node.states.values()), float)
        edges = self.edges[node.name]
        centres: Array = (edges[:-1] + edges[1:]) / 2
        return centres

    def _shaped(self, values: Array) -> Array:
        shape = [
            len(node.states) if isinstance(node, Category) else self._bins(node) for node in self.variables.values()
        ]
        if len(values) != math.prod(shape) or len(shape) > _MOST_AXES:
            raise DamageError(f"{self!r} has {len(values)} contents, which do not match its axes")
        if not np.isfinite(values).all():
            raise InputError(f"{self!r} has a bin that is not finite")
        shaped = values.reshape(shape)
        for axis, node in enumerate(self.variables.values()):
            if isinstance(node, Category):  # Ours run in the order of the indices.
                positions = {label: position for position, label in enumerate(node.labels_of_bins)}
                shaped = shaped.take([positions[label] for label in node.states], axis)
        return shaped

    def _bins(self, axis: Node) -> int:
        if not isinstance(axis, Variable):
            raise InputError(f"{self!r} has {axis!r} as an axis")
        return axis.binning.bins


def dataset_of(members: RootObject) -> Dataset:
    if not isinstance(members.view, Dataset):
        members.view = DataHistogram(members) if members.has("_wgt") else Dataset(members)
    return members.view
