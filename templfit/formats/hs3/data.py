"""The data sets of an HS3 file, as counts or events."""

import math

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.hs3.contents import Contents
from templfit.formats.hs3.decoding import Entry, Object, by_tag, decode_one_of, inside
from templfit.formats.hs3.entries import Variable, edges_of
from templfit.formats.rootgraph.tables import Edges, shape_of
from templfit.formats.rootgraph.terms import NameOrNumber, is_number

_ROUNDING = 1e-3  # of errors that are written with few digits


class Data(Entry, kw_only=True):
    axes: list[Variable] = []

    def counts_in(self, edges: Edges) -> Array:
        """The counts in these bins, with the last axis fastest."""
        raise NotImplementedError

    def _require_same_bins(self, are_same: bool) -> None:
        if not are_same:
            raise InputError(f"the data {self.name!r} have other bins")


class Uncertainty(Object):
    sigma: list[float]
    correlation: float | list[list[float]] = 0.0
    type: str | None = None

    def is_poisson(self, counts: list[float]) -> bool:
        variances = np.square(self.sigma)
        is_independent = not np.any(self.correlation) or np.array_equal(self.correlation, np.eye(len(variances)))
        return is_independent and np.allclose(variances, counts, rtol=_ROUNDING)


class BinnedData(Data, tag="binned"):
    contents: list[float]
    uncertainty: Uncertainty | None = None

    def __post_init__(self) -> None:
        if self.uncertainty and not self.uncertainty.is_poisson(self.contents):
            raise InputError(
                "the 'uncertainty' of the data is not that of independent Poisson counts, which the likelihood "
                "assumes; remove it to fit them as counts"
            )

    def counts_in(self, edges: Edges) -> Array:
        counts = np.array(self.contents, float)
        self._require_same_bins(counts.size == math.prod(shape_of(edges)))
        if not self.axes:
            return counts
        theirs = edges_of(self.axes)
        names = list(theirs)
        # Axes are matched by name if they can be, and otherwise by position.
        matched = list(edges) if edges.keys() == theirs.keys() else names
        self._require_same_bins([len(theirs[name]) - 1 for name in matched] == shape_of(edges))
        self._require_same_bins(all(map(np.allclose, map(theirs.__getitem__, matched), edges.values())))
        return counts.reshape(shape_of(theirs)).transpose([names.index(name) for name in matched]).ravel()


class UnbinnedData(Data, tag="unbinned"):
    entries: list[list[float] | float]
    weights: list[float] | None = None
    entries_uncertainties: list[list[float] | float] = []

    def __post_init__(self) -> None:
        if np.any(self.entries_uncertainties):
            raise InputError("the data have 'entries_uncertainties', which a likelihood of events cannot use")

    def columns(self) -> dict[str, Array]:
        entries = np.array(self.entries, float).reshape(len(self.entries), len(self.axes))
        return {axis.name: column for axis, column in zip(self.axes, entries.T, strict=True)}

    def counts_in(self, edges: Edges) -> Array:
        """ROOT writes counts of several dimensions as weighted bin centres."""
        columns = self.columns()
        if missing := edges.keys() - columns.keys():
            raise InputError(f"the data {self.name!r} have no axis {min(missing)!r}")
        sample = [columns[name] for name in edges]
        counts, _ = np.histogramdd(sample, list(edges.values()), weights=self.weights or None)
        return counts.ravel()


class PointData(Data, tag="point"):
    value: float
    uncertainty: float | None = None

    def counts_in(self, edges: Edges) -> Array:
        self._require_same_bins(math.prod(shape_of(edges)) == 1)
        return np.array([self.value], float)


_TYPES: dict[str, type[Data]] = by_tag(BinnedData, UnbinnedData, PointData)


def data_of(contents: Contents, given: NameOrNumber) -> Data:
    """A likelihood names its data, or gives one measured number."""
    if given not in contents.data and is_number(given):
        return PointData(str(given), float(given))
    entry = contents.data[str(given)]
    with inside(f"data {given!r}"):
        return decode_one_of(entry, _TYPES, "type of data")
