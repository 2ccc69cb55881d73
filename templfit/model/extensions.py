"""What a workspace uses beyond pyhf's format."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from templfit.model.channels import Channel
from templfit.model.declaration import PYHF_VERSION, TEMPLFIT_VERSION, Declaration, Version
from templfit.model.measurements import Measurement
from templfit.model.modifiers import Lumi, StatError
from templfit.model.parts import Part

_PYHF_SETTINGS = ("name", "inits", "bounds", "auxdata", "sigmas", "factors", "fixed")


class Extension(NamedTuple):
    feature: str
    place: str


def extensions(declaration: Declaration) -> Iterator[Extension]:
    yield from _keys_beyond(declaration, ("channels", "observations", "measurements", "version"), "the workspace")
    for channel in declaration.channels:
        yield from _of_channel(channel)
    for observation in declaration.observations:
        yield from _keys_beyond(observation, ("name", "data"), f"observation {observation.name!r}")
    # In pyhf, only a lumi and a staterror take their width from a setting.
    with_fixed_width = {
        modifier.name
        for channel in declaration.channels
        for sample in channel.samples
        for modifier in sample.modifiers
        if not isinstance(modifier, Lumi | StatError)
    }
    for measurement in declaration.measurements:
        yield from _of_measurement(measurement, with_fixed_width)


def version_of(declaration: Declaration) -> Version:
    return TEMPLFIT_VERSION if next(extensions(declaration), None) else PYHF_VERSION


def _keys_beyond(part: Part, in_pyhf: Container[str], place: str) -> Iterator[Extension]:
    return (Extension(key, place) for key in part.stated_keys() if key not in in_pyhf)


def _of_channel(channel: Channel) -> Iterator[Extension]:
    yield from _keys_beyond(channel, ("name", "samples"), f"channel {channel.name!r}")
    for sample in channel.samples:
        yield from _keys_beyond(sample, ("name", "data", "modifiers"), channel.place(sample))
        for modifier in sample.modifiers:
            for feature in modifier.extensions():
                yield Extension(feature, channel.place(sample, modifier.name))


def _of_measurement(measurement: Measurement, with_fixed_width: Container[str]) -> Iterator[Extension]:
    config = measurement.config
    yield from _keys_beyond(config, ("poi", "parameters"), f"measurement {measurement.name!r}")
    if isinstance(config.poi, tuple):
        yield Extension("several POIs", f"measurement {measurement.name!r}")
    for setting in config.parameters:
        place = f"parameter {setting.name!r}"
        yield from _keys_beyond(setting, _PYHF_SETTINGS, place)
        if any(None in pair for pair in setting.bounds or ()):
            yield Extension("open bounds", place)
        if isinstance(setting.fixed, tuple):
            yield Extension("fixed by bin", place)
        if setting.sigmas and setting.name in with_fixed_width:
            yield Extension("sigmas", place)
