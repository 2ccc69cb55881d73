"""The data of one channel: events, or counts at the centres of bins."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.roofit.stored.datasets import Dataset
from templfit.formats.roofit.stored.nodes import Category, Node, Variable
from templfit.formats.roofit.stored.stores import Rows
from templfit.formats.rootgraph.tables import Edges
from templfit.formats.rootgraph.variables import Span
from templfit.model.events import ObservableRange
from templfit.model.pdfs.variables import INFINITE

_SAME_PLACE = 1e-6  # of the width of a bin; edges often pass through single precision


@dataclass(frozen=True)
class Observed:
    observables: tuple[ObservableRange, ...]
    rows: Rows
    edges: Edges | None = None  # if each row stands for a bin

    @classmethod
    def of(cls, variables: Iterable[Node], rows: Rows) -> Self:
        """Weighted rows that all lie at the centres of their variables' bins are a histogram."""
        nodes = list(variables)
        observables = tuple(map(_observable, nodes))
        edges = {node.name: node.binning.edges for node in nodes if isinstance(node, Variable) and _is_bounded(node)}
        may_be_bins = rows.weights is not None and len(rows) > 0 and len(edges) == len(nodes)
        if may_be_bins and all(_are_centres(rows.columns[name], along) for name, along in edges.items()):
            return cls(observables, rows, edges)
        return cls(observables, rows)

    @classmethod
    def of_dataset(cls, dataset: Dataset) -> Self:
        if not dataset.variables.keys() <= dataset.rows.columns.keys():
            raise InputError(f"{dataset!r} lacks the column of one of its variables")
        used = [node for node in dataset.variables.values() if not isinstance(node, Variable) or _is_bounded(node)]
        return cls.of(used, dataset.rows)

    @classmethod
    def of_histogram(cls, edges: Edges, counts: Array) -> Self:
        """The last axis runs fastest."""
        axes = (ObservableRange(name=name, range=(float(along[0]), float(along[-1]))) for name, along in edges.items())
        centres = np.meshgrid(*((along[:-1] + along[1:]) / 2 for along in edges.values()), indexing="ij")
        return cls(tuple(axes), Rows(dict(zip(edges, map(np.ravel, centres), strict=True)), counts), edges)

    @property
    def names(self) -> list[str]:
        return [observable.name for observable in self.observables]

    @property
    def spans(self) -> dict[str, Span]:
        """That of a category runs over the numbers of its states."""
        ends = {item.name: item.range or tuple((item.states or {}).values()) for item in self.observables}
        return {name: (min(values), max(values)) for name, values in ends.items()}

    @property
    def total(self) -> float:
        return float(self.rows.counts.sum())

    def only(self, names: Collection[str]) -> Self:
        """Summed over the other observables."""
        kept = tuple(item for item in self.observables if item.name in names)
        edges = self.edges and {item.name: self.edges[item.name] for item in kept}
        return type(self)(kept, self.rows, edges)

    def is_spanned_by(self, edges: Edges) -> bool:
        """Whether these bins fill the ranges of all observables."""
        if edges.keys() != set(self.names) or any(item.states for item in self.observables):
            return False
        return all(are_same_edges(edges[name][[0, -1]], np.array(span)) for name, span in self.spans.items())

    def counts(self, edges: Edges) -> Array:
        """In bins that span it, with the last axis fastest."""
        columns = [self.rows.columns[name].clip(along[0], along[-1]) for name, along in edges.items()]
        counts, _ = np.histogramdd(columns, list(edges.values()), weights=self.rows.counts)
        return counts.ravel()


def are_same_edges(first: Array, second: Array) -> bool:
    return len(first) == len(second) and bool(np.abs(first - second).max() <= _SAME_PLACE * np.diff(first).min())


def are_same_bins(first: Edges, second: Edges) -> bool:
    """With the axes in the same order."""
    return list(first) == list(second) and all(are_same_edges(first[name], second[name]) for name in first)


def _is_bounded(variable: Variable) -> bool:
    return all(map(math.isfinite, variable.range))


def _observable(node: Node) -> ObservableRange:
    if isinstance(node, Category):
        return ObservableRange(name=node.name, states=node.states)
    if not isinstance(node, Variable):
        raise InputError(f"{node!r} cannot be an observable")
    ends = tuple(min(max(end, -INFINITE), INFINITE) for end in node.range)
    return ObservableRange(name=node.name, range=ends, unit=node.unit or None, bins=node.binning.bins)


def _are_centres(values: Array, edges: Array) -> bool:
    bins = np.searchsorted(edges[1:-1], values)
    low = edges[bins]
    high = edges[bins + 1]
    return bool((np.abs(values - (low + high) / 2) <= _SAME_PLACE * (high - low)).all())
