"""Other yields for some samples. Their variations and errors keep their relative size in each bin."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, listing, located, suggest
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.modifiers.modifier import Modifier, YieldChange
from templfit.model.parts import MAX_MAGNITUDE
from templfit.model.samples import Sample, SampleKey

YieldsByName = Mapping[str, Mapping[str, ArrayLike]]  # by channel and by sample
Yields = Mapping[SampleKey, Array]


def binned_channel(workspace: DeclaredModel, name: str) -> Channel:
    channels = workspace.channels_by_name
    if name in channels:
        return channels[name]
    if any(channel.name == name for channel in workspace.unbinned_channels):
        raise InputError(f"channel {name!r} is unbinned, so it has no yields by bin")
    raise InputError(f"there is no channel {name!r}{suggest(name, channels)}")


def sample_of(channel: Channel, name: str) -> Sample:
    for sample in channel.samples:
        if sample.name == name:
            return sample
    hint = suggest(name, [sample.name for sample in channel.samples])
    raise InputError(f"channel {channel.name!r} has no sample {name!r}{hint}")


def as_numbers(given: ArrayLike) -> Array:
    """A copy, since the caller may fill the same array again."""
    try:
        numbers = np.array(given, ndmin=1)
        if numbers.dtype == object:  # as a data frame's column of arrays is
            numbers = np.array(numbers.tolist())
    except ValueError:
        raise InputError("the rows differ in length") from None
    if numbers.dtype.kind not in "iuf":
        raise InputError("the values must be numbers")
    return numbers.astype(float, copy=False)


def check_yields(yields: Array, bins: int) -> None:
    if yields.shape != (bins,):
        found = len(yields) if yields.ndim == 1 else f"an array of shape {yields.shape}"
        raise InputError(f"it takes {counted(bins, 'yield')}, not {found}")
    is_usable = np.abs(yields) <= MAX_MAGNITUDE
    if not is_usable.all():
        position = int(is_usable.argmin())
        raise InputError(f"the yield of bin {position} is {yields[position]:g}, not a number below {MAX_MAGNITUDE:g}")


def checked_yields(workspace: DeclaredModel, given: YieldsByName) -> dict[SampleKey, Array]:
    found = {}
    for channel_name, by_sample in given.items():
        channel = binned_channel(workspace, channel_name)
        for name, values in by_sample.items():
            sample = sample_of(channel, name)
            with located(channel.place(sample)):
                found[channel_name, name] = as_numbers(values)
                check_yields(found[channel_name, name], len(sample.data))
    return found


def notes_on_filled(workspace: DeclaredModel, yields: Yields) -> list[str]:
    """An empty bin cannot say how large the variations and errors of a yield in it would be."""
    places = []
    channels = workspace.channels_by_name
    for (channel, name), values in yields.items():
        sample = sample_of(channels[channel], name)
        if 0 in sample.data and (sample.errors or any(modifier.needs_template for modifier in sample.modifiers)):
            filled = np.flatnonzero((sample.nominal == 0) & (values != 0))
            places += [f"{name!r} in channel {channel!r} bin {position}" for position in filled]
    cause = "the workspace has no yield there, so the shape variations and MC errors do not grow with the new one"
    return [f"{workspace.source}: {listing(places)}: {cause}"] if places else []


def with_yields(workspace: SomeModel, yields: Yields) -> SomeModel:
    with located(workspace.source):
        channels = tuple(_channel_with(channel, yields) for channel in workspace.channels)
    return workspace.derive(workspace.declaration.replace(channels=channels))


def _channel_with(channel: Channel, yields: Yields) -> Channel:
    samples = list(channel.samples)
    for position, sample in enumerate(channel.samples):
        if (channel.name, sample.name) in yields:
            with located(channel.place(sample)):
                samples[position] = _sample_with(sample, yields[channel.name, sample.name])
    return channel.replace(samples=tuple(samples))


def _sample_with(sample: Sample, yields: Array) -> Sample:
    if sample.pdf is not None:
        return sample.replace(data=tuple(yields.tolist()))
    template = sample.template(len(yields))
    change = YieldChange.between(sample.nominal, yields)
    return with_template(sample, yields, [modifier.with_yields(template, change) for modifier in sample.modifiers])


def with_template(sample: Sample, yields: Array, modifiers: Sequence[Modifier]) -> Sample:
    """With these yields and modifiers, and with the errors and the total that go with the yields."""
    change = YieldChange.between(sample.nominal, yields)
    return sample.replace(
        data=tuple(yields.tolist()),
        errors=None if sample.errors is None else change.of_errors(sample.errors),
        total=new_total(sample, yields),
        single_precision=None,
        modifiers=tuple(modifiers),
    )


def new_total(sample: Sample, yields: Array) -> float | None:
    """It keeps its ratio to the sum of the template. A template without any yield cannot be scaled to one."""
    if sample.total is None:
        return None
    new_sum = (yields if sample.floor is None else np.maximum(yields, sample.floor)).sum()
    return float(sample.total * new_sum / sample.floored.sum()) if new_sum else None
