"""Removing channels, samples, modifiers, bins and negligible effects."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from templfit.base.errors import InputError
from templfit.base.lists import as_list
from templfit.edit.bins import channel_with_bins, kept_bins, observation_with_bins, removed_bins
from templfit.edit.editing import AnyChannel, matching, modifiers_of, names_of, samples_of, with_channels
from templfit.edit.figures import pruned_figures
from templfit.edit.remains import Remains
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.events import UnbinnedChannel
from templfit.model.modifiers import HistoSys, Modifier, NormSys
from templfit.model.pdfs.node import PdfNode
from templfit.model.samples import Sample

Names = Iterable[str]


def prune(
    workspace: SomeModel,
    *,
    channels: Names = (),
    samples: Names = (),
    modifiers: Names = (),
    modifier_types: Names = (),
    measurements: Names = (),
    bins: Mapping[str, Sequence[int]] | None = None,
    below: float = 0.0,
    in_channels: Names = (),
    in_samples: Names = (),
) -> SomeModel:
    """A workspace without the named things; names may have wildcards. ``templfit.diff`` reports what went.

    ``bins`` maps a channel to bin numbers, from 0. ``below`` removes each normsys and histosys that changes no bin
    of its sample by this fraction. ``in_channels`` and ``in_samples`` confine what is done to samples and modifiers.
    Named formulas go with their last user. A parameter stays as it is for as long as a formula or a pdf uses it.

    >>> workspace = templfit.load("examples/search.json")
    >>> smaller = templfit.prune(workspace, samples="diboson", below=0.01)
    """
    if not 0 <= below < math.inf:
        raise InputError(f"below must be a fraction of at least 0, not {below!r}")
    source = workspace.source
    declaration = workspace.declaration
    channel_names = set(names_of(workspace.all_channels))
    sample_names = set(names_of(samples_of(workspace.channels)))
    sample_names.update(part.name for channel in workspace.unbinned_channels for part in _parts(channel) if part.name)
    all_modifiers = modifiers_of(workspace.channels)

    modifiers = as_list(modifiers)
    _refuse_other_parameters(modifiers, names_of(all_modifiers), workspace)
    removed_channels = matching(channels, channel_names, "channel", source)
    removed_measurements = matching(measurements, names_of(declaration.measurements), "measurement", source)
    removal = _Removal(
        samples=matching(samples, sample_names, "sample", source),
        modifiers=matching(modifiers, names_of(all_modifiers), "modifier", source),
        kinds=matching(modifier_types, (modifier.kind for modifier in all_modifiers), "modifier type", source),
        below=below,
        in_channels=matching(in_channels, channel_names, "channel", source) or channel_names,
        in_samples=matching(in_samples, sample_names, "sample", source) or sample_names,
    )
    bins_to_remove = removed_bins(bins or {}, workspace.channels, source)

    remaining: list[AnyChannel] = []
    kept: dict[str, list[int]] = {}  # the bins of each channel
    for channel in workspace.channels:
        if channel.name in removed_channels:
            continue
        kept[channel.name] = kept_bins(channel, bins_to_remove[channel.name], source)
        trimmed = removal.from_channel(channel)
        if len(kept[channel.name]) < channel.bins:
            trimmed = channel_with_bins(trimmed, kept[channel.name], source)
        remaining.append(trimmed)
    unbinned = [channel for channel in workspace.unbinned_channels if channel.name not in removed_channels]
    remaining += [removal.from_events(channel, source) for channel in unbinned]
    observations = [
        observation_with_bins(observation, kept[observation.name]) if observation.name in kept else observation
        for observation in declaration.observations
        if observation.name not in removed_channels
    ]

    remains = Remains(workspace, remaining, kept)
    pruned = with_channels(declaration, remaining).replace(
        observations=tuple(observations),
        measurements=tuple(
            remains.of_measurement(measurement)
            for measurement in declaration.measurements
            if measurement.name not in removed_measurements
        ),
        formulas=remains.formulas,
        groups=remains.of_groups(declaration.groups),
    )
    if declaration.figures is not None:
        pruned = pruned.replace(figures=pruned_figures(workspace, pruned.channels))
    return workspace.derive(pruned, f"{source}, pruned")


def _parts(channel: UnbinnedChannel) -> tuple[PdfNode, ...]:
    """What stands for its samples: the terms of a sum of extended pdfs, as the processes of a card are."""
    pdf = channel.pdf
    return pdf.children if pdf.kind == "sum" and pdf.extended and not pdf.terms else ()


def _refuse_other_parameters(names: Names, modifiers: Names, workspace: DeclaredModel) -> None:
    if others := set(names).difference(modifiers).intersection(workspace.declared.sets):
        cause = f"there is no modifier {min(others)!r}, only a parameter; hold it with fixed= or --fix instead"
        raise InputError(f"{workspace.source}: {cause}")


@dataclass(frozen=True)
class _Removal:
    """The samples and modifiers that go, and where."""

    samples: Set[str]
    modifiers: Set[str]
    kinds: Set[str]
    below: float
    in_channels: Set[str]
    in_samples: Set[str]

    def from_channel(self, channel: Channel) -> Channel:
        if channel.name not in self.in_channels:
            return channel
        kept = []
        for sample in channel.samples:
            if sample.name not in self.in_samples:
                kept.append(sample)
            elif sample.name not in self.samples:
                kept.append(self._from_sample(sample))
        return channel.replace(samples=tuple(kept))

    def from_events(self, channel: UnbinnedChannel, source: str) -> UnbinnedChannel:
        removed = self.samples & self.in_samples
        parts = _parts(channel)
        kept = [part for part in parts if part.name not in removed]
        if channel.name not in self.in_channels or len(kept) == len(parts):
            return channel
        if not kept:
            raise InputError(f"{source}: channel {channel.name!r} would have no sample left")
        return channel.replace(pdf=channel.pdf.replaced(pdfs=kept))

    def _from_sample(self, sample: Sample) -> Sample:
        kept = [modifier for modifier in sample.modifiers if modifier.name not in self.modifiers]
        if self.kinds:
            kept = [modifier for modifier in kept if modifier.kind not in self.kinds]
        if negligible := {(modifier.kind, modifier.name) for modifier in _negligible(sample, self.below)}:
            kept = [modifier for modifier in kept if (modifier.kind, modifier.name) not in negligible]
        # A sample that stays the same object is not checked again.
        return sample if len(kept) == len(sample.modifiers) else sample.replace(modifiers=tuple(kept))


def _negligible(sample: Sample, below: float) -> list[Modifier]:
    """Each normsys and histosys that changes no bin by this fraction."""
    if not below:
        return []
    norms = sample.norms
    changes = np.maximum(np.abs(norms.hi - 1), np.abs(norms.lo - 1))
    found: list[Modifier] = [
        normsys for normsys, change in zip(sample.of_kind(NormSys), changes, strict=True) if change < below
    ]
    shapes = sample.shapes
    shifts = np.maximum(np.abs(shapes.hi - sample.nominal), np.abs(shapes.lo - sample.nominal))
    for histosys, shift in zip(sample.of_kind(HistoSys), shifts, strict=True):
        is_small = shift * histosys.curve.scale < below * np.abs(sample.nominal)
        if (is_small | (shift == 0)).all():
            found.append(histosys)
    return found
