"""The bins of a channel, and the contents of the histograms on them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.roofit.stored.datasets import DataHistogram, dataset_of
from templfit.formats.roofit.stored.nodes import Node, Variable
from templfit.formats.roofit.stored.stores import Rows
from templfit.formats.roofit.translation.histograms import parameter_bins
from templfit.formats.rootgraph.tables import Edges, bin_volumes, shape_of
from templfit.formats.rootobjects.batch import Batch, UnlikeError
from templfit.formats.rootobjects.record import RootObject

HISTOGRAM = "RooHistFunc"
_SAME_EDGE = 1e-9  # of the range of an axis
_MOST_AXES = 3
_LEAST_BATCH = 6  # Fewer histograms are quicker to read one by one.


class MisfitError(Exception):
    """The channel is not built as HistFactory builds them."""


@dataclass(frozen=True)
class Grid:
    """Its arrays run with the last axis fastest. Each method raises a ``MisfitError`` for anything on other bins."""

    edges: Edges

    @classmethod
    def of(cls, function: Node) -> "Grid":
        """That of a RooHistFunc, which must span the ranges of its observables."""
        grid = cls(_edges_of(function))
        for observable in function.arguments("_depList"):
            along = grid.edges.get(observable.name)
            if along is None or not isinstance(observable, Variable) or observable.binning.limits:
                raise MisfitError
            if not _are_close(along[[0, -1]], np.array(observable.range)):
                raise MisfitError
        if not 0 < len(grid.edges) <= _MOST_AXES:
            raise MisfitError
        return grid

    @cached_property
    def volumes(self) -> Array:
        return bin_volumes(self.edges)

    def counts(self, rows: Rows) -> Array:
        if not self.edges.keys() <= rows.columns.keys():
            raise MisfitError
        positions = []
        for name, along in self.edges.items():
            column = rows.columns[name]
            if not ((along[0] <= column) & (column <= along[-1])).all():
                raise MisfitError
            positions.append(np.searchsorted(along[1:-1], column, "right"))
        bins = np.ravel_multi_index(positions, shape_of(self.edges))
        return np.bincount(bins, rows.counts, len(self.volumes))

    def contents(self, function: Node) -> Array:
        """Of a RooHistFunc."""
        self._require(_edges_of(function))
        return _histogram(function.members.part("_dataHist")).contents.ravel()

    def table(self, functions: Sequence[Node]) -> Array:
        """The contents of many, in rows."""
        if len(functions) >= _LEAST_BATCH:
            self.contents(functions[0])
            with suppress(UnlikeError):
                return _contents_of_alike([function.members for function in functions], len(self.edges))
        return np.reshape([self.contents(function) for function in functions], (len(functions), len(self.volumes)))

    def cells(self, function: Node) -> tuple[Node, ...]:
        """What a ParamHistFunc is in each bin."""
        self._require({observable.name: along for observable, along in parameter_bins(function).items()})
        listed = function.arguments("_paramSet")
        if len(listed) != len(self.volumes):
            raise MisfitError
        first_axis_fastest = np.arange(len(listed)).reshape(shape_of(self.edges), order="F")
        return tuple(listed[position] for position in first_axis_fastest.ravel().tolist())

    def _require(self, edges: Edges) -> None:
        if list(edges) != list(self.edges) or not all(map(_are_close, self.edges.values(), edges.values())):
            raise MisfitError


def _are_close(edges: Array, others: Array) -> bool:
    return len(edges) == len(others) and abs(edges - others).max() <= _SAME_EDGE * (edges[-1] - edges[0])


def _histogram(members: RootObject) -> DataHistogram:
    histogram = dataset_of(members)
    if not isinstance(histogram, DataHistogram) or len(histogram.edges) != len(histogram.variables):
        raise MisfitError
    return histogram


def variances_of(function: Node) -> Array:
    return _histogram(function.members.part("_dataHist")).variances.ravel()


def _edges_of(function: Node) -> Edges:
    """By the names of the observables, which need not be those of the histogram's own variables."""
    if function.root_class != HISTOGRAM or function.members.integer("_intOrder"):
        raise MisfitError
    edges = _histogram(function.members.part("_dataHist")).edges
    observables = [node.name for node in function.arguments("_depList")]
    paired = [node.name for node in function.arguments("_histObsList")] or observables
    if len(paired) != len(observables) or sorted(paired) != sorted(edges):
        raise MisfitError
    observable_of = dict(zip(paired, observables, strict=True))
    return {observable_of[name]: along for name, along in edges.items()}


def _contents_of_alike(functions: Sequence[RootObject], axes: int) -> Array:
    """The others must equal the first in all that ``_edges_of`` looks at."""
    batch = Batch.of(functions)
    batch.require_equal("_intOrder")
    for observables in batch.part("_depList").parts("_list", axes):
        observables.require_identical()
    histograms = batch.part("_dataHist")
    for variables in histograms.part("_vars").parts("_list", axes):
        variables.part("_binning").require_equal()
        if axes > 1:
            variables.require_equal("fName")
    if axes > 1:
        for variables in batch.part("_histObsList").parts("_list", axes):
            variables.require_equal("fName")
    return histograms.table("_wgt")
