"""The channels and samples of a builder, while histograms are still being added to them."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.histograms import (
    EDGE_TOLERANCE,
    Histogram,
    HistogramLike,
    Rebin,
    finite_edges,
    from_any,
    rebinned,
    without_flow,
)
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.modifiers import Modifier
from templfit.model.samples import Sample
from templfit.model.signals import is_signal


def as_numbers(values: Array) -> tuple[float, ...]:
    return tuple(values.tolist())


@dataclass(frozen=True)
class Contents:
    """A histogram in the bins of a channel. Variances are None where they are unknown."""

    values: Array
    variances: Array | None


@dataclass
class SampleDraft:
    name: str
    nominal: Array
    variances: Array | None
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
    is_validation: bool
    blind_above: float | None  # a signal fraction
    merged_starts: Array | None = None  # After automatic binning: the first bin of the histograms in each of its own.
    counts: Array | None = None
    samples: dict[str, SampleDraft] = field(default_factory=dict)
    # Each of these comes from the first histogram that has it.
    shape: tuple[int, ...] = ()
    edges: Sequence[Array] = ()
    histogram_labels: Sequence[str] = ()
    categories: Sequence[list[str]] = ()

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

    def take_data(self, source: HistogramLike) -> None:
        overflow = self.overflow
        if overflow is None and self.blind_above is not None:
            # A sample outside the axis is refused, so nothing is predicted there. An error would reveal events.
            overflow = "drop"
        self.counts = without_flow(self.admit(source).values, overflow, " in the data")

    def with_variances(self, source: HistogramLike) -> Contents:
        histogram = self.admit(source)
        return Contents(self.contents(histogram), self.variances(histogram))

    def contents(self, histogram: Histogram) -> Array:
        return self._merged(without_flow(histogram.values, self.overflow))

    def variances(self, histogram: Histogram) -> Array | None:
        if histogram.variances is None:
            return None
        overflow = self.overflow or "drop"  # Only contents outside are an error.
        return self._merged(without_flow(histogram.variances, overflow))

    def _merged(self, values: Array) -> Array:
        return values if self.merged_starts is None else np.add.reduceat(values, self.merged_starts)

    def final_edges(self) -> Sequence[Array]:
        """Of each axis. After automatic binning, those of plain yields count the original bins."""
        if self.merged_starts is None:
            return self.edges
        edges = self.edges[0] if self.edges else np.arange(self.shape[0] + 1.0)
        return [np.append(edges[self.merged_starts], edges[-1])]

    def backgrounds(self, pois: Set[str]) -> list[SampleDraft]:
        return [sample for sample in self.samples.values() if not is_signal(sample.finished(), pois)]

    def signal_fractions(self, pois: Set[str]) -> Array:
        """S / (S + B) in each bin. Without a positive background it is 1 for a signal, and otherwise NaN."""
        background = _total(self.backgrounds(pois))
        signal = _total([sample for sample in self.samples.values() if is_signal(sample.finished(), pois)])
        total = signal + np.maximum(background, 0)
        fractions: Array = signal / np.where(total > 0, total, np.nan)
        return fractions

    def blinded_bins(self, pois: Set[str]) -> tuple[int, ...]:
        """Also those without a fraction: where nothing is predicted, any event could be signal."""
        if self.blind_above is None:
            return ()
        is_safe = self.signal_fractions(pois) <= self.blind_above
        return tuple(np.flatnonzero(~is_safe).tolist())

    def finished(self, pois: Set[str]) -> Channel:
        axes = tuple(
            Axis(edges=as_numbers(finite_edges(edges)), label=self.axis_label or label or None, unit=self.unit or None)
            for edges, label in zip(self.final_edges(), self.histogram_labels, strict=False)
        )
        return Channel(
            name=self.name,
            label=self.label or None,
            axes=axes or None,
            masked=self.is_validation or None,
            blinded=self.blinded_bins(pois) or None,
            samples=tuple(sample.finished() for sample in self.samples.values()),
        )

    def observation(self, pois: Set[str]) -> Observation:
        """Without data, the sum of the samples stands in. In blinded bins, the background does."""
        counts = _total(list(self.samples.values())) if self.counts is None else self.counts
        if blinded := self.blinded_bins(pois):
            is_blinded = np.isin(np.arange(len(counts)), blinded)
            counts = np.where(is_blinded, np.maximum(_total(self.backgrounds(pois)), 0), counts)
        return Observation(name=self.name, data=as_numbers(counts))


def _total(samples: Sequence[SampleDraft]) -> Array:
    return np.atleast_1d(np.sum([sample.nominal for sample in samples], axis=0))
