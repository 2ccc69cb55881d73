"""Removing bins from a channel and from its observation."""

from collections.abc import Mapping, Sequence

from templfit.base.errors import InputError
from templfit.edit.editing import Item, matching
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.modifiers import HistoSys
from templfit.model.samples import Sample


def removed_bins(
    by_pattern: Mapping[str, Sequence[int]], channels: Sequence[Channel], source: str
) -> dict[str, set[int]]:
    """For each channel, by its name."""
    removed: dict[str, set[int]] = {channel.name: set() for channel in channels}
    for pattern, positions in by_pattern.items():
        names = [pattern] if pattern in removed else matching(pattern, removed, "channel", source)
        for name in names:
            removed[name].update(positions)
    return removed


def kept_bins(channel: Channel, removed: set[int], source: str) -> list[int]:
    if outside := removed.difference(range(channel.bins)):
        raise InputError(f"{source}: channel {channel.name!r} has the bins 0 to {channel.bins - 1}, not {min(outside)}")
    if len(removed) == channel.bins:
        raise InputError(f"{source}: channel {channel.name!r} would have no bins left; remove the channel instead")
    return [position for position in range(channel.bins) if position not in removed]


def channel_with_bins(channel: Channel, kept: Sequence[int], source: str) -> Channel:
    for sample in channel.samples:
        if _is_normalised(sample):
            cause = "its template is normalised over all bins, so none can be removed; mask them instead"
            raise InputError(f"{source}: {channel.place(sample)}: {cause}")
    samples = tuple(_sample_with_bins(sample, kept) for sample in channel.samples)
    auto = channel.auto_mc_stats
    if auto and auto.choices:
        auto = auto.replace(choices=_picked(auto.choices, kept))
    return channel.replace(
        samples=samples,
        axes=_axes_with_bins(channel.axes, kept),
        masked=_renumbered(channel.masked, kept),
        blinded=_renumbered(channel.blinded, kept),
        auto_mc_stats=auto,
    )


def _renumbered(chosen: bool | tuple[int, ...] | None, kept: Sequence[int]) -> bool | tuple[int, ...] | None:
    if not isinstance(chosen, tuple):
        return chosen
    numbers = set(chosen)
    return tuple(new for new, old in enumerate(kept) if old in numbers) or None


def observation_with_bins(observation: Observation, kept: Sequence[int]) -> Observation:
    errors = _picked(observation.errors, kept) if observation.errors else None
    return observation.replace(data=_picked(observation.data, kept), errors=errors)


def _picked(values: Sequence[Item], kept: Sequence[int]) -> tuple[Item, ...]:
    return tuple(values[position] for position in kept)


def _is_normalised(sample: Sample) -> bool:
    if sample.total is not None or sample.pdf is not None:
        return True
    return any(isinstance(modifier, HistoSys) and modifier.shape_only for modifier in sample.modifiers)


def _sample_with_bins(sample: Sample, kept: Sequence[int]) -> Sample:
    return sample.replace(
        data=_picked(sample.data, kept),
        errors=_picked(sample.errors, kept) if sample.errors else None,
        modifiers=tuple(modifier.with_bins(kept) for modifier in sample.modifiers),
    )


def _axes_with_bins(axes: Sequence[Axis] | None, kept: Sequence[int]) -> tuple[Axis] | None:
    """Edges can describe the rest only if it is one stretch of a single axis."""
    if not axes or len(axes) > 1:
        return None
    first = kept[0]
    last = kept[-1]
    if last - first + 1 > len(kept):
        return None
    return (axes[0].replace(edges=axes[0].edges[first : last + 2]),)
