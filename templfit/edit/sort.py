"""Putting a workspace in order."""

from collections.abc import Iterable
from operator import attrgetter

from templfit.edit.editing import NamedPart, listed_like
from templfit.model.channels import Channel
from templfit.model.declared_model import SomeModel
from templfit.model.measurements import Measurement
from templfit.model.samples import Sample


def sort(workspace: SomeModel) -> SomeModel:
    """Everything in order of name, as ``pyhf sort`` does.

    >>> workspace = templfit.load("examples/search.json")
    >>> digest = templfit.sort(workspace).digest()
    """
    declaration = workspace.declaration
    ordered = declaration.replace(
        channels=_by_name(map(_sorted_channel, declaration.channels)),
        unbinned=listed_like(declaration.unbinned, _by_name(declaration.unbinned)),
        observations=_by_name(declaration.observations),
        measurements=_by_name(map(_sorted_measurement, declaration.measurements)),
    )
    return workspace.derive(ordered)


def _by_name(parts: Iterable[NamedPart]) -> tuple[NamedPart, ...]:
    return tuple(sorted(parts, key=attrgetter("name")))


def _sorted_channel(channel: Channel) -> Channel:
    return channel.replace(samples=_by_name(map(_sorted_sample, channel.samples)))


def _sorted_sample(sample: Sample) -> Sample:
    by_kind = sorted(sample.modifiers, key=attrgetter("kind"))  # Two sorts by texts are quicker than one by pairs.
    return sample.replace(modifiers=_by_name(by_kind))


def _sorted_measurement(measurement: Measurement) -> Measurement:
    config = measurement.config
    return measurement.replace(config=config.replace(parameters=_by_name(config.parameters)))
