"""A binned channel and its observation, and the checks of one against the other."""

import math
from collections import Counter
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from templfit.base.arrays import Array
from templfit.base.errors import Findings
from templfit.model.effects import Effect, Factor, FormulaFactors, NormVariations
from templfit.model.parts import MAX_MAGNITUDE, NOT_EMPTY, Name, NotNegative, Number, Numbers, Part, check_unique
from templfit.model.pdf_uses import PdfUse
from templfit.model.samples import Sample, check_sample, needing_template

_UNNAMED_AXES = "xyz"

BinChoice = Literal["none", "pooled", "separate"]  # no parameter, one for all samples, or one for each
_SomeBins = bool | tuple[Annotated[int, Meta(ge=0)], ...]  # all, or those with these numbers


class Axis(Part, frozen=True, kw_only=True):
    name: str | None = None
    label: str | None = None
    unit: str | None = None
    edges: Annotated[tuple[Number, ...], Meta(min_length=2)]


class AutoMCStats(Part, frozen=True, kw_only=True):
    """Combine's autoMCStats, from the errors of the samples."""

    threshold: Number
    include_signal: bool | None = None
    prefix: Name | None = None
    choices: tuple[BinChoice, ...] | None = None  # for each bin, in place of what the threshold gives at the start


class Channel(Part, frozen=True, kw_only=True, dict=True):
    """With several axes, the bins run with the last axis fastest."""

    name: Name
    label: str | None = None
    axes: Annotated[tuple[Axis, ...], Meta(min_length=1, max_length=len(_UNNAMED_AXES))] | None = None
    floor: NotNegative | None = None  # The total yield of a bin is raised to at least this.
    masked: _SomeBins | None = None  # predicted, but not fitted
    blinded: _SomeBins | None = None  # Their counts are never read, and tests give only expected results.
    auto_mc_stats: AutoMCStats | None = None
    samples: Annotated[tuple[Sample, ...], NOT_EMPTY]

    @cached_property
    def bins(self) -> int:
        if self.axes:
            return math.prod(len(axis.edges) - 1 for axis in self.axes)
        return len(self.samples[0].data)

    @property
    def masked_bins(self) -> Array:
        """Which bins are left out of the likelihood."""
        return self._flags(self.masked)

    @property
    def blinded_bins(self) -> Array:
        return self._flags(self.blinded)

    def _flags(self, chosen: _SomeBins | None) -> Array:
        if isinstance(chosen, tuple):
            return np.isin(np.arange(self.bins), chosen)
        return np.full(self.bins, bool(chosen))

    @property
    def observable_names(self) -> list[str]:
        """Of its axes, as the pdfs of its samples name them."""
        return [axis.name or default for axis, default in zip(self.axes or (), _UNNAMED_AXES, strict=False)]

    def pdf_uses(self) -> Iterator[PdfUse]:
        for sample in self.samples:
            if sample.pdf is not None:
                yield PdfUse(self.place(sample), sample.pdf, self.observable_names)

    def place(self, sample: Sample, modifier: str | None = None) -> str:
        place = f"channel {self.name!r}, sample {sample.name!r}"
        return f"{place}, modifier {modifier!r}" if modifier else place


class Observation(Part, frozen=True, kw_only=True):
    """The counts of the channel of the same name. With errors they are Gaussian, which gives a chi-square."""

    name: Name
    data: Numbers
    errors: Numbers | None = None

    @property
    def counts(self) -> Array:
        return np.array(self.data, float)

    @property
    def sigmas(self) -> Array:
        """The errors, or 0 for Poisson counts."""
        return np.array(self.errors, float) if self.errors else np.zeros(len(self.data))


def check_channel(channel: Channel, observation: Observation | None, sound: Container[int], findings: Findings) -> None:
    """``sound`` has the identities of samples that have passed their own checks before."""
    place = f"channel {channel.name!r}"
    check_unique(channel.samples, "sample", place, findings)
    bins = _most_common_size(channel, observation)
    for sample in channel.samples:
        where = channel.place(sample)
        if sample.pdf is not None:
            _check_analytic_sample(channel, sample, bins, findings)
            continue
        if sample.at_centres:
            findings.fault(where, "at_centres needs a pdf")
        if len(sample.data) != bins:
            findings.fault(where, f"data has {len(sample.data)} bins but the channel has {bins}")
            continue
        if id(sample) not in sound:
            check_sample(sample, bins, where, findings)
        if sample.floor is None and min(sample.data) < 0:
            findings.oddity("a sample has a negative yield", f"{where}, bin {sample.nominal.argmin()}")
    if observation:
        _check_observation(observation, bins, place, findings)
    _check_binning(channel, bins, place, findings)


def _most_common_size(channel: Channel, observation: Observation | None) -> int:
    """The majority decides the number of bins, so that a message blames the odd one out."""
    sizes = Counter(len(sample.data) for sample in channel.samples if sample.pdf is None)
    if observation:
        sizes[len(observation.data)] += 1
    return sizes.most_common(1)[0][0] if sizes else channel.bins


def _check_analytic_sample(channel: Channel, sample: Sample, bins: int, findings: Findings) -> None:
    place = channel.place(sample)
    if meaningless := needing_template(sample):
        findings.fault(place, f"a sample with a pdf takes no {min(meaningless)}")
    elif len(sample.data) != 1 or not channel.axes:
        findings.fault(place, "a sample with a pdf needs one number as its data, and a channel with axes")
    elif check_sample(sample, bins, place, findings) and sample.at_centres:
        for modifier in sample.others:
            if not _scales_whole_sample(modifier.effect(sample.template(bins))):
                cause = "a sample with at_centres takes only modifiers that scale all its bins alike"
                findings.fault(channel.place(sample, modifier.name), cause)


def _scales_whole_sample(effect: Effect) -> bool:
    if isinstance(effect, FormulaFactors):
        return len(effect.formulas) == 1
    return isinstance(effect, Factor | NormVariations)


def _check_observation(observation: Observation, bins: int, place: str, findings: Findings) -> None:
    counts = observation.data
    if len(counts) != bins:
        findings.fault(place, f"the observation has {len(counts)} bins but the channel has {bins}")
    elif observation.errors:
        if len(observation.errors) != bins or min(observation.errors) <= 0:
            findings.fault(place, f"the observation needs {bins} errors above 0")
    elif min(counts) < 0 or max(counts) > MAX_MAGNITUDE:
        index = next(index for index, count in enumerate(counts) if not 0 <= count <= MAX_MAGNITUDE)
        findings.fault(f"{place}, bin {index}", f"the observed count {counts[index]:g} is negative or too large")


def _check_binning(channel: Channel, bins: int, place: str, findings: Findings) -> None:
    if channel.axes and channel.bins != bins:
        findings.fault(place, f"the axes have {channel.bins} bins but the channel has {bins}")
    if any((np.diff(axis.edges) <= 0).any() for axis in channel.axes or ()):
        findings.fault(place, "bin edges must increase")
    choices = channel.auto_mc_stats.choices if channel.auto_mc_stats else None
    if choices is not None and len(choices) != bins:
        findings.fault(place, f"auto_mc_stats has {len(choices)} choices but the channel has {bins} bins")
    for key, chosen in (("masked", channel.masked), ("blinded", channel.blinded)):
        last = max(chosen, default=0) if isinstance(chosen, tuple) else 0
        if last >= bins:
            findings.fault(place, f"the {key} bin {last} does not exist; bins count from 0 to {bins - 1}")
