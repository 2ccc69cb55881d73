"""How a workspace asks to be drawn. None of this changes a number."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from immutabledict import immutabledict
from msgspec import Meta
from msgspec.structs import force_setattr

from templfit.base.errors import Findings, suggest
from templfit.model.channels import Channel
from templfit.model.parts import Name, NotNegative, Number, Part, Positive


class PanelStyle(Part, frozen=True, kw_only=True):
    """The axes of one channel's panel."""

    log: bool | None = None
    per_width: NotNegative | None = None  # Show events per this width of the axis; with 0, per bin.
    y_range: Annotated[tuple[Number, ...], Meta(min_length=2, max_length=2)] | None = None  # of the main panel
    ratio_range: Annotated[tuple[Number, ...], Meta(min_length=2, max_length=2)] | None = None


class Figures(PanelStyle, frozen=True, kw_only=True):
    """Defaults for the options of figures. A group of samples counts as a sample in colours and order."""

    style: Literal["plain", "ATLAS", "CMS", "LHCb"] | None = None
    caption: str | None = None
    energy: Positive | None = None  # TeV
    luminosity: Positive | None = None  # inverse femtobarns
    colours: Mapping[str, Name] | None = None
    order: tuple[Name, ...] | None = None  # of the stack, from the top
    overlay_signal: bool | None = None
    nominal_signal: bool | None = None  # Overlay it at its size before any fit.
    signal_scale: Positive | None = None  # of an overlaid signal
    group_labels: Mapping[str, str] | None = None  # of groups of samples or of parameters
    channels: Mapping[str, PanelStyle] | None = None

    def __post_init__(self) -> None:
        for key in ("colours", "group_labels", "channels"):
            if (stated := getattr(self, key)) is not None:
                force_setattr(self, key, immutabledict(stated))

    def of_channel(self, name: str) -> PanelStyle:
        """The channel's own keys, and otherwise those for all channels."""
        for_all = PanelStyle(log=self.log, per_width=self.per_width, y_range=self.y_range, ratio_range=self.ratio_range)
        stated = (self.channels or {}).get(name, PanelStyle())
        return for_all.replace(**{key: getattr(stated, key) for key in stated.stated_keys()})


def layer_names(channels: Iterable[Channel]) -> set[str]:
    """What a stack can be made of: the samples and their groups."""
    samples = [sample for channel in channels for sample in channel.samples]
    return {sample.name for sample in samples} | {sample.group for sample in samples if sample.group is not None}


def check_figures(figures: Figures, channels: Iterable[Channel], findings: Findings) -> None:
    """A name that matches nothing is no fault, since a patch may bring it."""
    by_name = {channel.name: channel for channel in channels}
    layers = layer_names(by_name.values())
    for name in dict.fromkeys([*(figures.colours or ()), *(figures.order or ())]):
        if name not in layers:
            findings.oddity("a name in figures matches no sample or group", f"{name!r}{suggest(name, layers)}")
    _check_panel(figures, "figures", findings)
    for name, panel in (figures.channels or {}).items():
        _check_panel(panel, f"figures, channel {name!r}", findings)
        if name not in by_name:
            findings.oddity("a name in figures matches no binned channel", f"{name!r}{suggest(name, by_name)}")


def _check_panel(panel: PanelStyle, place: str, findings: Findings) -> None:
    for key, ends in (("y_range", panel.y_range), ("ratio_range", panel.ratio_range)):
        if ends is not None and ends[0] >= ends[1]:
            findings.fault(place, f"{key} must rise, but goes from {ends[0]} to {ends[1]}")
