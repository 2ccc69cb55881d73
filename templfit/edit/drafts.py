"""The channels and samples of a builder, while histograms are still being added to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.histograms import EDGE_TOLERANCE, Histogram, HistogramLike, Rebin, from_any, rebinned, without_flow
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.modifiers import Modifier
from templfit.model.samples import Sample


def as_numbers(values: Array) -> tuple[float, ...]:
    return tuple(values.tolist())


@dataclass
class SampleDraft:
    name: str
    nominal: Array
    label: str
    group: str
    modifiers: list[Modifier] = field(default_factory=list)

    def finished(self) -> Sample:
        return Sample(
            name=self.name,
            label=self.label or None,
            group=self.group or None,
            data=as_numbers(self.nominal),
            modifiers=tuple(self.modifiers),
        )


@dataclass
class ChannelDraft:
    name: str
    rebin: Rebin
    overflow: str | None
    label: str
    axis_label: str
    unit: str
    counts: Array | None = None
    samples: dict[str, SampleDraft] = field(default_factory=dict)
    # Each of these comes from the first histogram that has it.
    shape: tuple[int, ...] = ()
    edges: Sequence[Array] = ()
    histogram_labels: Sequence[str] = ()
    categories: Sequence[list[str | int]] = ()

    def admit(self, source: HistogramLike) -> Histogram:
        """The histogram, rebinned. It must agree with the earlier ones of the channel."""
        histogram = rebinned(from_any(source), self.rebin)
        self.shape = self.shape or histogram.values.shape
        self.edges = self.edges or histogram.edges
        self.categories = self.categories or histogram.categories
        if not any(self.histogram_labels):
            self.histogram_labels = histogram.labels
        if histogram.categories and (histogram.categories != self.categories or self.overflow == "fold"):
            cause = "categories must be in the same order in all histograms of a channel, and cannot be folded"
            raise InputError(cause)
        if not self._has_same_bins(histogram):
            raise InputError("the histogram's bins are not those of the channel's other histograms")
        return histogram

    def _has_same_bins(self, histogram: Histogram) -> bool:
        if histogram.values.shape != self.shape:
            return False
        pairs = zip(histogram.edges, self.edges, strict=False)  # Plain yields have no edges.
        return all(np.allclose(new, earlier, EDGE_TOLERANCE, 0) for new, earlier in pairs)

    def template(self, source: HistogramLike) -> Array:
        """The contents of the channel's bins."""
        return self.contents(self.admit(source))

    def contents(self, histogram: Histogram) -> Array:
        return without_flow(histogram.values, self.overflow)

    def variances(self, histogram: Histogram) -> Array | None:
        if histogram.variances is None:
            return None
        return without_flow(histogram.variances, self.overflow or "drop")  # Only contents outside are an error.

    def finished(self) -> Channel:
        axes = tuple(
            Axis(edges=as_numbers(edges), label=self.axis_label or label or None, unit=self.unit or None)
            for edges, label in zip(self.edges, self.histogram_labels, strict=False)
        )
        samples = tuple(sample.finished() for sample in self.samples.values())
        return Channel(name=self.name, label=self.label or None, axes=axes or None, samples=samples)

    def observation(self) -> Observation:
        """Without data, the sum of the samples stands in."""
        counts = self.counts
        if counts is None:
            counts = np.atleast_1d(np.sum([sample.nominal for sample in self.samples.values()], axis=0))
        return Observation(name=self.name, data=as_numbers(counts))
