"""Some channels of a model as a likelihood of their own, with all of the model's parameters and constraints."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array, joined
from templfit.likelihood.counts import Bins
from templfit.likelihood.data import Data
from templfit.likelihood.selection import Selection
from templfit.model.declared_model import DeclaredModel


@dataclass(frozen=True, eq=False)
class Excerpt:
    declared: DeclaredModel
    bins: Array  # their places among those of the whole model
    event_channels: list[int]  # likewise

    @classmethod
    def of(cls, whole: DeclaredModel, bins: Bins, names: Collection[str]) -> "Excerpt":
        channels = tuple(channel for channel in whole.channels if channel.name in names)
        numbers = [number for number, channel in enumerate(whole.unbinned_channels) if channel.name in names]
        unbinned = tuple(whole.unbinned_channels[number] for number in numbers)
        in_events = (name for channel in unbinned for use in channel.pdf_uses() for name in use.parameters)
        declared = replace(
            whole,
            declaration=whole.declaration.replace(channels=channels, unbinned=unbinned),
            declared=replace(whole.declared, of_events=tuple(whole.declared.behind(in_events)[0])),
        )
        places = np.arange(bins.size)
        return cls(declared, joined([places[bins.channels[channel.name]] for channel in channels], int), numbers)

    def data(self, whole: Data) -> Data:
        events = whole.events[:, self.event_channels] if whole.events is not None and self.event_channels else None
        return replace(whole, counts=whole.counts[:, self.bins], events=events, layout=None)

    def mask(self, whole: Selection) -> Selection:
        return Selection(whole.bins[self.bins], whole.events)
