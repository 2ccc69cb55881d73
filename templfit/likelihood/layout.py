"""The names behind the columns of data, by which data from one model are matched to another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, listing, located
from templfit.likelihood.auxiliary import AuxiliaryLayout
from templfit.likelihood.selection import Selection
from templfit.model.channels import Channel

if TYPE_CHECKING:
    from templfit.likelihood.space import EventSpace

_ROUNDING = 1e-6  # of the largest edge; edges that passed through a ROOT file have single precision


@dataclass(frozen=True, eq=False)
class Binning:
    bins: slice
    edges: list[Array]  # of each axis; empty if the bins are only numbered

    @classmethod
    def of(cls, channel: Channel, bins: slice) -> Self:
        edges = [np.array(axis.edges, float) for axis in channel.axes or ()]
        only_numbered = len(edges) == 1 and np.array_equal(edges[0], np.arange(channel.bins + 1))
        return cls(bins, [] if only_numbered else edges)

    @property
    def size(self) -> int:
        return int(self.bins.stop - self.bins.start)

    def check_same(self, source: Self) -> None:
        if self.size != source.size:
            raise InputError(f"the data have {counted(source.size, 'bin')}, but the model has {self.size}")
        if not (self.edges and source.edges):
            return
        same_shape = list(map(len, self.edges)) == list(map(len, source.edges))
        if not (same_shape and all(map(_same_edges, self.edges, source.edges))):
            raise InputError("the data have other bin edges than the model")


def _same_edges(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= _ROUNDING * np.abs(first).max())


@dataclass(frozen=True, eq=False)
class Layout:
    """All the data sets of a model share one. It holds no templates and no events."""

    source: str
    binned: Mapping[str, Binning]
    unbinned: Mapping[str, "EventSpace"]
    auxiliary: AuxiliaryLayout
    blank: Selection  # what real data lack, because it is blinded
    # The model is a single pdf. Its channel is then named after the pdf by default, which says nothing of the data.
    lone_pdf: bool

    @property
    def channels(self) -> list[str]:
        return [*self.binned, *self.unbinned]

    @property
    def bins(self) -> int:
        return len(self.blank.bins)

    def partners(self, source: Self) -> dict[str, str]:
        """For each channel, the name that it has in ``source``."""
        if self.lone_pdf and source.lone_pdf:
            partners = {self.channels[0]: source.channels[0]}
        else:
            self._check_same_channels(source)
            partners = {name: name for name in self.channels}
        for name, partner in partners.items():
            if (name in self.binned) != (partner in source.binned):
                raise InputError(f"channel {name!r} is binned in one model and unbinned in the other")
        return partners

    def _check_same_channels(self, source: Self) -> None:
        missing = sorted(set(self.channels) - set(source.channels))
        extra = sorted(set(source.channels) - set(self.channels))
        causes = []
        if missing:
            causes.append(f"the data have no channel {listing(list(map(repr, missing)))}")
        if extra:
            causes.append(f"the model has no channel {listing(list(map(repr, extra)))}")
        if causes:
            raise InputError(", and ".join(causes))

    def check_blanks(self, source: Self, partners: Mapping[str, str]) -> None:
        """Real data lack what their model blinds, and that must not be fitted as if nothing had been seen."""
        for name, partner in partners.items():
            if name in self.binned:
                blanked = source.blank.bins[source.binned[partner].bins]
                lacking = not self.blank.bins[self.binned[name].bins][blanked].all()
            else:
                lacking = partner in source.blank.events and name not in self.blank.events
            if lacking:
                raise InputError(f"channel {name!r} is blinded in the data, but not in the model")

    def adopt_counts(self, counts: Array, source: Self, partners: Mapping[str, str]) -> Array:
        adopted = np.empty((len(counts), self.bins))
        for name, binning in self.binned.items():
            theirs = source.binned[partners[name]]
            with located(f"channel {name!r}"):
                binning.check_same(theirs)
            adopted[:, binning.bins] = counts[:, theirs.bins]
        return adopted

    def adopt_events(self, events: Array, source: Self, partners: Mapping[str, str]) -> Array:
        adopted = np.empty((len(events), len(self.unbinned)), object)
        columns = dict(zip(source.unbinned, events.T, strict=True))
        for column, (name, space) in enumerate(self.unbinned.items()):
            with located(f"channel {name!r}"):
                for row, theirs in enumerate(columns[partners[name]]):
                    adopted[row, column] = space.adopt(theirs, source.unbinned[partners[name]])
        return adopted
