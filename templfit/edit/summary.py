"""What a workspace holds, with the keys of ``pyhf inspect``."""

from collections.abc import Iterator
from dataclasses import dataclass

from templfit.base.jsontext import JsonLike
from templfit.base.tables import Printable, Table
from templfit.edit.editing import names_of, samples_of
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Constraint, Measurement

_IN_PYHF_WORDS = {"none": "unconstrained", "gaussian": "constrained_by_normal"}


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    channels: list[tuple[str, int | None]]  # with their bins; an unbinned one has none
    samples: list[str]
    modifiers: dict[str, str]  # a type for each name
    parameters: list[tuple[str, str]]  # with their constraints
    systematics: list[tuple[str, str, list[str]]]  # the same, with the types of their modifiers
    measurements: list[tuple[str, str | list[str], list[str]]]  # with their POIs and the names of their settings
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, JsonLike]:
        return dict(vars(self))

    def tables(self) -> Iterator[Table]:
        yield Table(f"{len(self.channels)} channels", ["channel", "bins"], self.channels)
        yield Table(f"{len(self.samples)} samples", ["sample"], [[name] for name in self.samples])
        parameters = [(name, constraint, ", ".join(types)) for name, constraint, types in self.systematics]
        yield Table(f"{len(parameters)} parameters", ["parameter", "constraint", "modifiers"], parameters)
        measurements = [(name, poi, ", ".join(settings)) for name, poi, settings in self.measurements]
        yield Table("Measurements", ["measurement", "POI", "settings"], measurements)


def inspect(workspace: DeclaredModel) -> Summary:
    """The channels, samples, parameters and measurements of a workspace.

    >>> workspace = templfit.load("examples/search.json")
    >>> samples = templfit.inspect(workspace).samples
    """
    sets = workspace.declared.sets
    parameters = [sets[name] for name in sorted(sets)]
    binned = sorted((channel.name, channel.bins) for channel in workspace.channels)
    unbinned = [(channel.name, None) for channel in workspace.unbinned_channels]
    return Summary(
        channels=[*binned, *unbinned],
        samples=sorted(set(names_of(samples_of(workspace.channels)))),
        modifiers={item.name: item.types[-1] for item in parameters},
        parameters=[(item.name, _described(item.constraint)) for item in parameters],
        systematics=[(item.name, _described(item.constraint), list(item.types)) for item in parameters],
        measurements=[_row(measurement) for measurement in workspace.declaration.measurements],
        warnings=workspace.warnings,
    )


def _described(constraint: Constraint) -> str:
    return _IN_PYHF_WORDS.get(constraint, f"constrained_by_{constraint}")


def _row(measurement: Measurement) -> tuple[str, str | list[str], list[str]]:
    config = measurement.config
    poi = config.poi if isinstance(config.poi, str) else list(config.poi)
    return measurement.name, poi, names_of(config.parameters)
