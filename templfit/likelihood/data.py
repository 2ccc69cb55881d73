"""Data sets: observed, Asimov or toys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, overload

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, listing, located, suggest
from templfit.likelihood.layout import Layout


class EventSet(Protocol):
    """The events of one unbinned channel."""

    columns: Mapping[str, Array]
    weights: Array | None
    is_weighted: bool  # The weights vary by chance, and are not frequencies.
    typical_weight: float  # of the weighted events that Asimov data stand for

    def __len__(self) -> int: ...


@dataclass(frozen=True, repr=False)
class Data:
    """One data set, or a batch: counts [sets, bins] and each parameter's auxiliary value [sets, parameters].

    ``data["name"]`` gives the counts of a channel, or the columns of an unbinned one, in the form that ``data=`` takes.
    """

    counts: Array
    auxiliary: Array
    label: str = "observed"
    simulated: bool = False  # Such data need no blinding.
    events: Array | None = None  # [sets, unbinned channels] of EventSet
    layout: Layout | None = None  # Without one, the columns are those of the model that is given the data.

    @property
    def event_sets(self) -> list["EventSet"]:
        """Those of the first data set."""
        return [] if self.events is None else list(self.events[0])

    @property
    def channels(self) -> list[str]:
        return [] if self.layout is None else self.layout.channels

    def lacks(self, unbinned_channel: str) -> bool:
        """Whether the events of a channel are left out."""
        return self.layout is not None and not self.simulated and unbinned_channel in self.layout.blank.events

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, key: str) -> Any: ...

    @overload
    def __getitem__(self, key: slice | Array | list[int]) -> "Data": ...

    def __getitem__(self, key: Any) -> Any:
        """A channel of the first set; or some of the sets, where a single set stands for any number of them."""
        if isinstance(key, str):
            return self._channel(key)
        return self if len(self) == 1 else self.take(key)

    def _channel(self, name: str) -> Array | dict[str, Array]:
        layout = self.layout
        if layout is None or name not in layout.channels:
            raise InputError(f"the data have no channel {name!r}{suggest(name, self.channels)}")
        if name in layout.binned:
            bins = layout.binned[name].bins
            blinded = layout.blank.bins[bins] & (not self.simulated)
            return np.where(blinded, np.nan, self.counts[0, bins])
        if self.lacks(name):
            raise InputError(f"channel {name!r} is blinded")
        events = self.event_sets[list(layout.unbinned).index(name)]
        columns = {observable: column.copy() for observable, column in events.columns.items()}
        if events.weights is not None:
            columns["weights"] = events.weights.copy()
        return columns

    def take(self, rows: Any) -> "Data":
        events = None if self.events is None else self.events[rows]
        return Data(self.counts[rows], self.auxiliary[rows], self.label, self.simulated, events, self.layout)

    @staticmethod
    def join(parts: Sequence["Data"]) -> "Data":
        """Of data sets of one model."""
        counts, auxiliary, events = zip(*((part.counts, part.auxiliary, part.events) for part in parts), strict=True)
        joined = None if events[0] is None else np.concatenate(events)
        return Data(np.concatenate(counts), np.concatenate(auxiliary), "mixed", False, joined, parts[0].layout)

    def matched_to(self, layout: Layout) -> "Data":
        """The same data for another model, matched by the names of channels and parameters."""
        source = self.layout
        if source is layout:
            return self
        if source is None:
            return replace(self, layout=layout)
        with located(f"{layout.source}: the data from {source.source} do not fit this model"):
            partners = layout.partners(source)
            counts = layout.adopt_counts(self.counts, source, partners)
            events = None if self.events is None else layout.adopt_events(self.events, source, partners)
            auxiliary = layout.auxiliary.adopt(self.auxiliary, source.auxiliary)
            if not self.simulated:
                layout.check_blanks(source, partners)
                counts[:, layout.blank.bins] = 0.0
        return Data(counts, auxiliary, self.label, self.simulated, events, layout)

    def __repr__(self) -> str:
        if self.layout is None or len(self) != 1:
            return f"<Data ({self.label}): {counted(len(self), 'set')} of {counted(self.counts.shape[-1], 'bin')}>"
        channels = listing([f"{name}: {self._summary(self.layout, name)}" for name in self.channels])
        return f"<Data of {self.layout.source} ({self.label}): {channels}>"

    def _summary(self, layout: Layout, name: str) -> str:
        if name in layout.binned:
            counts = self[name]
            if np.isnan(counts).any():
                return "blinded"
            return f"{counts.sum():.6g} events in {counted(len(counts), 'bin')}"
        if self.lacks(name):
            return "blinded"
        events = self.event_sets[list(layout.unbinned).index(name)]
        total = len(events) if events.weights is None else events.weights.sum()
        return f"{total:.6g} unbinned events"


ChannelData = Any  # counts, or a table of events in any form that ``formats/columns.py`` opens
DataLike = Data | Mapping[str, ChannelData] | None
