"""Data sets: observed, Asimov or toys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from templfit.base.arrays import Array


class EventSet(Protocol):
    """The events of one unbinned channel."""

    columns: Mapping[str, Array]
    weights: Array | None
    is_weighted: bool  # The weights vary by chance, and are not frequencies.

    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Data:
    """One data set, or a batch: counts [sets, bins] and each parameter's auxiliary value [sets, parameters]."""

    counts: Array
    auxiliary: Array
    label: str = "observed"
    simulated: bool = False  # Such data need no blinding.
    events: Array | None = None  # [sets, unbinned channels] of EventSet

    @property
    def event_sets(self) -> list["EventSet"]:
        """Those of the first data set."""
        return [] if self.events is None else list(self.events[0])

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Any) -> "Data":
        """Some of the sets. A single set stands for any number of them."""
        return self if len(self) == 1 else self.take(rows)

    def take(self, rows: Any) -> "Data":
        events = None if self.events is None else self.events[rows]
        return Data(self.counts[rows], self.auxiliary[rows], self.label, self.simulated, events)

    @staticmethod
    def join(parts: Sequence["Data"]) -> "Data":
        counts, auxiliary, events = zip(*((part.counts, part.auxiliary, part.events) for part in parts), strict=True)
        joined = None if events[0] is None else np.concatenate(events)
        return Data(np.concatenate(counts), np.concatenate(auxiliary), "mixed", False, joined)


DataLike = Data | Mapping[str, Any] | None
