"""Data sets: observed, Asimov or toys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, listing, located, suggest
from templfit.likelihood.layout import Layout

if TYPE_CHECKING:
    from templfit.likelihood.events import Events

Rows = slice | Array | list[int]


@dataclass(frozen=True, repr=False)
class Data:
    """One data set, or a batch: counts [sets, bins] and each parameter's auxiliary value [sets, parameters].

    ``data["name"]`` gives the counts of a channel, or the columns of an unbinned one, in the form that ``data=`` takes.
    """

    counts: Array
    auxiliary: Array
    label: str = "observed"
    simulated: bool = False  # Such data need no blinding.
    events: Array | None = None  # [sets, unbinned channels] of Events
    layout: Layout | None = None  # Without one, the columns are those of the model that is given the data.
    simulated_sets: Array | None = None  # which of the sets of a joined batch are simulated

    @property
    def are_simulated(self) -> Array:
        """[sets]"""
        return np.full(len(self), self.simulated) if self.simulated_sets is None else self.simulated_sets

    def events_in(self, row: int) -> list["Events"]:
        """Those of each unbinned channel in one data set."""
        return [] if self.events is None else list(self.events[row])

    @property
    def event_sets(self) -> list["Events"]:
        """Those of the first data set."""
        return self.events_in(0)

    @property
    def channels(self) -> list[str]:
        return [] if self.layout is None else self.layout.channels

    def lacks(self, unbinned_channel: str) -> bool:
        """Whether the events of a channel are left out."""
        return self.layout is not None and not self.simulated and unbinned_channel in self.layout.blank.events

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, key: str) -> Array | dict[str, Array]: ...

    @overload
    def __getitem__(self, key: Rows) -> "Data": ...

    def __getitem__(self, key: str | Rows) -> "Array | dict[str, Array] | Data":
        """A channel of the first set; or some of the sets, where a single set stands for any number of them."""
        if isinstance(key, str):
            return self._channel(key)
        return self if len(self) == 1 else self.take(key)

    def _channel(self, name: str) -> Array | dict[str, Array]:
        layout = self.layout
        if layout is None or name not in layout.channels:
            raise InputError(f"the data have no channel {name!r}{suggest(name, self.channels)}")
        if name in layout.binned:
            return self._counts(layout, name)
        if self.lacks(name):
            raise InputError(f"channel {name!r} is blinded")
        events = self.event_sets[list(layout.unbinned).index(name)]
        columns = {observable: column.copy() for observable, column in events.columns.items()}
        if events.weights is not None:
            columns["weights"] = events.weights.copy()
        return columns

    def _counts(self, layout: Layout, name: str) -> Array:
        """With NaN for those that are left out."""
        bins = layout.binned[name].bins
        if self.simulated:
            return self.counts[0, bins].copy()
        return np.where(layout.blank.bins[bins], np.nan, self.counts[0, bins])

    def take(self, rows: Rows) -> "Data":
        events = None if self.events is None else self.events[rows]
        simulated_sets = None if self.simulated_sets is None else self.simulated_sets[rows]
        return Data(
            self.counts[rows], self.auxiliary[rows], self.label, self.simulated, events, self.layout, simulated_sets
        )

    @staticmethod
    def join(parts: Sequence["Data"]) -> "Data":
        """Of data sets of one model."""
        events = [part.events for part in parts if part.events is not None]
        return Data(
            counts=np.concatenate([part.counts for part in parts]),
            auxiliary=np.concatenate([part.auxiliary for part in parts]),
            label="mixed",
            events=np.concatenate(events) if events else None,
            layout=parts[0].layout,
            simulated_sets=np.concatenate([part.are_simulated for part in parts]),
        )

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
        return Data(counts, auxiliary, self.label, self.simulated, events, layout, self.simulated_sets)

    def __repr__(self) -> str:
        if self.layout is None or len(self) != 1:
            return f"<Data ({self.label}): {counted(len(self), 'set')} of {counted(self.counts.shape[-1], 'bin')}>"
        channels = listing([f"{name}: {self._summary(self.layout, name)}" for name in self.channels])
        return f"<Data of {self.layout.source} ({self.label}): {channels}>"

    def _summary(self, layout: Layout, name: str) -> str:
        if name in layout.binned:
            counts = self._counts(layout, name)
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
