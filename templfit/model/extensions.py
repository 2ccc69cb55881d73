"""What a workspace uses beyond pyhf's format."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from templfit.model.channels import Channel
from templfit.model.declaration import PYHF_VERSION, TEMPLFIT_VERSION, Declaration, Version
from templfit.model.measurements import Measurement
from templfit.model.modifiers import HistoSys, Lumi, Modifier, NormFactor, NormSys, ShapeFactor, ShapeSys, StatError
from templfit.model.modifiers.variations import all_plain
from templfit.model.parts import Part
from templfit.model.samples import Sample

# Exactly these classes: a subclass of one is another kind.
HISTFACTORY_KINDS = (HistoSys, Lumi, NormFactor, NormSys, ShapeFactor, ShapeSys, StatError)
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
    for measurement in declaration.measurements:
        yield from _of_measurement(measurement, declaration)


def version_of(declaration: Declaration) -> Version:
    return TEMPLFIT_VERSION if next(extensions(declaration), None) else PYHF_VERSION


def _keys_beyond(part: Part, in_pyhf: Container[str], place: str) -> Iterator[Extension]:
    return (Extension(key, place) for key in part.stated_keys() if key not in in_pyhf)


def _of_channel(channel: Channel) -> Iterator[Extension]:
    yield from _keys_beyond(channel, ("name", "samples"), f"channel {channel.name!r}")
    for sample in channel.samples:
        yield from _keys_beyond(sample, ("name", "data", "modifiers"), channel.place(sample))
        for modifier in _perhaps_extended(sample):
            features = modifier.extensions() if type(modifier) in HISTFACTORY_KINDS else [modifier.kind]
            for feature in features:
                yield Extension(feature, channel.place(sample, modifier.name))


def _perhaps_extended(sample: Sample) -> Sequence[Modifier]:
    """Asking each of thousands of variations would be slow."""
    if all_plain(sample.of_kind(NormSys)) and all_plain(sample.of_kind(HistoSys)):
        return sample.others
    return sample.modifiers


def _of_measurement(measurement: Measurement, declaration: Declaration) -> Iterator[Extension]:
    config = measurement.config
    yield from _keys_beyond(config, ("poi", "parameters"), f"measurement {measurement.name!r}")
    if isinstance(config.poi, tuple):
        yield Extension("several POIs", f"measurement {measurement.name!r}")
    with_fixed_width = _with_fixed_width(declaration)
    for setting in config.parameters:
        place = f"parameter {setting.name!r}"
        yield from _keys_beyond(setting, _PYHF_SETTINGS, place)
        if any(None in pair for pair in setting.bounds or ()):
            yield Extension("open bounds", place)
        if isinstance(setting.fixed, tuple):
            yield Extension("fixed by bin", place)
        if setting.sigmas and setting.name in with_fixed_width:
            yield Extension("sigmas", place)


def _with_fixed_width(declaration: Declaration) -> set[str]:
    """In pyhf, only a lumi and a staterror take their width from a setting."""
    names: set[str] = set()
    for channel in declaration.channels:
        for sample in channel.samples:
            names.update(sample.norms.names, sample.shapes.names)
            names.update(modifier.name for modifier in sample.others if not isinstance(modifier, Lumi | StatError))
    return names
