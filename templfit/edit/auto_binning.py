"""Merging the bins of a builder's channel until each has enough background."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.drafts import ChannelDraft, SampleDraft, as_numbers
from templfit.model.modifiers import Lumi, Modifier, NormFactor, NormSys, StatError


@dataclass(frozen=True)
class BinDemands:
    """On the background of each bin, which must also be above 0."""

    max_mc_error: float  # relative
    min_yield: float

    def are_met(self, total: float, variance: float) -> bool:
        return total > 0 and total >= self.min_yield and math.sqrt(variance) <= self.max_mc_error * total


def merge_bins(channel: ChannelDraft, backgrounds: Sequence[SampleDraft], demands: BinDemands) -> bool:
    """Changes the channel. False if not even all of its bins together meet the demands."""
    if not backgrounds:
        raise InputError("there is no background sample to choose the bins by; add the samples first")
    if len(channel.shape) > 1:
        raise InputError("only a histogram with one axis can be rebinned here; use its own library")
    known = [np.abs(sample.variances) for sample in backgrounds if sample.variances is not None]
    if not known and demands.max_mc_error < math.inf:
        raise InputError("max_mc_error needs the variances of the background")
    yields = np.sum([sample.nominal for sample in backgrounds], axis=0)
    variances = np.sum(known, axis=0) if known else np.zeros(len(yields))
    starts = _starts(yields, variances, demands)
    _apply(channel, starts)
    return demands.are_met(yields.sum(), variances.sum())


def _starts(yields: Array, variances: Array, demands: BinDemands) -> Array:
    """The first old bin of each new one. They are filled from the last, where a background is usually thinnest."""
    bounds = [len(yields)]  # falling
    for start in reversed(range(1, len(yields))):
        stop = bounds[-1]
        if demands.are_met(yields[start:stop].sum(), variances[start:stop].sum()):
            bounds.append(start)
    # What is left at the low end joins its neighbours. With large or negative weights, one may not be enough.
    while len(bounds) > 1 and not demands.are_met(yields[: bounds[-1]].sum(), variances[: bounds[-1]].sum()):
        bounds.pop()
    return np.array([0, *reversed(bounds[1:])])


def _apply(channel: ChannelDraft, starts: Array) -> None:
    # A refusal must leave the channel as it was, so the modifiers come first.
    modifiers = {
        name: [_merged(modifier, sample, starts) for modifier in sample.modifiers]
        for name, sample in channel.samples.items()
    }
    for name, sample in channel.samples.items():
        sample.modifiers = modifiers[name]
        sample.nominal = np.add.reduceat(sample.nominal, starts)
        if sample.variances is not None:
            sample.variances = np.add.reduceat(sample.variances, starts)
    if channel.counts is not None:
        channel.counts = np.add.reduceat(channel.counts, starts)
    channel.merged_starts = starts if channel.merged_starts is None else channel.merged_starts[starts]


def _merged(modifier: Modifier, sample: SampleDraft, starts: Array) -> Modifier:
    if isinstance(modifier, NormFactor | NormSys | Lumi):
        return modifier
    if isinstance(modifier, StatError) and len(modifier.data) == len(sample.nominal):
        return modifier.replace(data=as_numbers(np.sqrt(np.add.reduceat(np.square(modifier.data), starts))))
    cause = f"sample {sample.name!r} already has the {modifier.kind} {modifier.name!r}"
    raise InputError(f"{cause}; choose the bins before adding it")
