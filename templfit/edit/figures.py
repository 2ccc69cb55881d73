"""What becomes of a workspace's ``figures`` when it is renamed, pruned or combined."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from templfit.base.errors import Findings
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.figures import Figures, PanelStyle, layer_names

_Value = TypeVar("_Value")

# A wrong energy or experiment on a figure is worse than none, so the inputs of a combination must agree on these.
_OF_WHOLE_FIGURE = ("style", "caption", "energy", "luminosity", "overlay_signal", "nominal_signal", "signal_scale")


def _first_of_each(pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value] | None:
    found: dict[str, _Value] = {}
    for name, value in pairs:
        found.setdefault(name, value)
    return found or None


def _distinct(names: Iterable[str]) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(names)) or None


def renamed_figures(workspace: DeclaredModel, channels: Mapping[str, str], samples: Mapping[str, str]) -> Figures:
    """Groups are not renamed, so one that shares the old name of a sample keeps its colour and place."""
    figures = workspace.figures
    groups = {sample.group for channel in workspace.channels for sample in channel.samples}

    def successors(name: str) -> list[str]:
        new_name = samples.get(name, name)
        return [new_name, name] if name in groups else [new_name]

    colours = [(new, colour) for old, colour in (figures.colours or {}).items() for new in successors(old)]
    panels = [(channels.get(name, name), panel) for name, panel in (figures.channels or {}).items()]
    return figures.replace(
        colours=_first_of_each(colours),
        order=_distinct(new for old in figures.order or () for new in successors(old)),
        channels=_first_of_each(panels),
    )


def pruned_figures(workspace: DeclaredModel, remaining: Sequence[Channel]) -> Figures:
    figures = workspace.figures
    removed_layers = layer_names(workspace.channels) - layer_names(remaining)
    removed_channels = {channel.name for channel in workspace.channels} - {channel.name for channel in remaining}
    return figures.replace(
        colours=_first_of_each(item for item in (figures.colours or {}).items() if item[0] not in removed_layers),
        order=_distinct(name for name in figures.order or () if name not in removed_layers),
        channels=_first_of_each(item for item in (figures.channels or {}).items() if item[0] not in removed_channels),
    )


def combined_figures(parts: Sequence[DeclaredModel], findings: Findings) -> Figures | None:
    """Each channel keeps the axes that its input gave it. For a colour or a label, the earlier input wins."""
    stated = [part.figures for part in parts if part.declaration.figures is not None]
    if not stated:
        return None
    panels = [(channel.name, part.figures.of_channel(channel.name)) for part in parts for channel in part.channels]
    combined = Figures(
        colours=_first_of_each(item for figures in stated for item in (figures.colours or {}).items()),
        order=_distinct(name for figures in stated for name in figures.order or ()),
        group_labels=_first_of_each(item for figures in stated for item in (figures.group_labels or {}).items()),
        channels=_first_of_each((name, panel) for name, panel in panels if panel != PanelStyle()),
    )
    choices = {key: {getattr(figures, key) for figures in stated} - {None} for key in _OF_WHOLE_FIGURE}
    if len(choices["energy"]) > 1:
        del choices["luminosity"]  # It belongs to one of the energies.
    for key, values in choices.items():
        if len(values) > 1:
            findings.oddity("a key of figures is left out, since the inputs differ in it", key)
        elif values:
            combined = combined.replace(**{key: values.pop()})
    return combined
