"""What a workspace holds, with the keys of ``pyhf inspect``."""

from collections.abc import Iterator
from dataclasses import dataclass

from templfit.base.jsontext import Document
from templfit.base.tables import Printable, Table
from templfit.model.declared_model import DeclaredModel

_KINDS = {"none": "unconstrained", "gaussian": "constrained_by_normal"}


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    channels: list[tuple[str, int | None]]  # with their bins; an unbinned one has none
    samples: list[str]
    modifiers: dict[str, str]
    parameters: list[tuple[str, str]]
    systematics: list[tuple[str, str, list[str]]]
    measurements: list[tuple[str, str | list[str], list[str]]]
    warnings: tuple[str, ...]

    def to_dict(self) -> Document:
        return dict(vars(self))

    def tables(self) -> Iterator[Table]:
        yield Table(f"{len(self.channels)} channels", ["channel", "bins"], self.channels)
        yield Table(f"{len(self.samples)} samples", ["sample"], [[name] for name in self.samples])
        rows = [(name, kind, ", ".join(types)) for name, kind, types in self.systematics]
        yield Table(f"{len(rows)} parameters", ["parameter", "constraint", "modifiers"], rows)
        settings = [(name, poi, ", ".join(names)) for name, poi, names in self.measurements]
        yield Table("Measurements", ["measurement", "POI", "settings"], settings)


def inspect(workspace: DeclaredModel) -> Summary:
    """The channels, samples, parameters and measurements of a workspace.

    >>> workspace = templfit.load("examples/search.json")
    >>> samples = templfit.inspect(workspace).samples
    """
    sets = sorted(workspace.declared.sets.items())
    systematics = [
        (name, _KINDS.get(item.constraint, f"constrained_by_{item.constraint}"), list(item.types))
        for name, item in sets
    ]
    configs = [(item["name"], item["config"]) for item in workspace.document["measurements"]]
    return Summary(
        channels=[
            *sorted((channel.name, channel.bins) for channel in workspace.channels),
            *((spec["name"], None) for spec in workspace.unbinned),
        ],
        samples=sorted({sample.name for channel in workspace.channels for sample in channel.samples}),
        modifiers={name: item.types[-1] for name, item in sets},
        parameters=[(name, kind) for name, kind, _ in systematics],
        systematics=systematics,
        measurements=[
            (name, config["poi"], [item["name"] for item in config["parameters"]]) for name, config in configs
        ],
        warnings=workspace.warnings,
    )
