"""The up and down templates of a workspace."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, Unpack

import numpy as np
from matplotlib.figure import Figure

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.kinds import PositiveCount
from templfit.edit.editing import matching
from templfit.infer.settings import figure_settings
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.samples import Sample
from templfit.plot.binning import lay_out_bins
from templfit.plot.canvas import MAX_PANELS, Canvas, Look, Panel, drawing
from templfit.plot.styles import BLUE, RED


class _Variation(NamedTuple):
    name: str
    channel: Channel
    sample: Sample
    sides: Array  # [up and down, bins]
    changes_shape: bool
    moved_share: float  # of its channel's yield


def templates(
    workspace: DeclaredModel,
    modifiers: Sequence[str] | str = "*",
    *,
    channels: Sequence[str] | str = "*",
    samples: Sequence[str] | str = "*",
    most: PositiveCount = 6,
    **look: Unpack[Look],
) -> Figure:
    """The up and down templates of the ``most`` variations that move the largest part of their channel."""
    source = workspace.source
    all_samples = [sample for channel in workspace.channels for sample in channel.samples]
    all_names = {name for sample in all_samples for name in (*sample.shapes.names, *sample.norms.names)}
    if not all_names:
        raise InputError(f"{source}: there is no normsys or histosys to draw; to draw data, use yields or project")
    names = matching(modifiers, all_names, "variation", source)
    channel_names = matching(channels, (channel.name for channel in workspace.channels), "channel", source)
    sample_names = matching(samples, (sample.name for sample in all_samples), "sample", source)
    found: list[_Variation] = []
    for channel in workspace.channels:
        if channel.name in channel_names:
            found += _variations(channel, sample_names, names, most)
    if not found:
        raise InputError(f"{source}: none of these variations acts on a template of these channels and samples")
    found.sort(key=lambda variation: (variation.changes_shape, variation.moved_share), reverse=True)
    shown = found[: min(most, MAX_PANELS)]
    with drawing(figure_settings(workspace), look) as canvas:
        panels = canvas.panels(len(shown), 1.3)
        for variation, panel in zip(shown, panels, strict=True):
            _draw(canvas, panel, variation)
        canvas.legend(panels[0].main)
    return canvas.figure


def _variations(channel: Channel, samples: Container[str], names: Container[str], most: int) -> Iterator[_Variation]:
    """The ``most`` first of each sample."""
    total = sum(np.abs(sample.nominal).sum() for sample in channel.samples) or 1
    for sample in channel.samples:
        if sample.name not in samples or sample.pdf is not None:  # A pdf has no template.
            continue
        varied, sides = sample.variations()
        shares = (np.abs(sides - sample.nominal).sum(axis=(1, 2)) / total).tolist()
        shapes = len(sample.shapes.names) if channel.bins > 1 else 0
        rows = [row for row, name in enumerate(varied) if name in names]
        for row in sorted(rows, key=lambda row: (row < shapes, shares[row]), reverse=True)[:most]:
            yield _Variation(varied[row], channel, sample, sides[row], row < shapes, shares[row])


def _draw(canvas: Canvas, panel: Panel, variation: _Variation) -> None:
    main, strip = panel
    channel = variation.channel
    nominal = variation.sample.nominal
    up, down = variation.sides
    edges = lay_out_bins(canvas, strip, channel.axes or (), channel.bins)
    corners = edges.repeat(2)[1:-1]
    lines = [(nominal, "Nominal", "black", "-"), (up, "Up", RED, "--"), (down, "Down", BLUE, ":")]
    for values, label, colour, line in lines:
        ratio = np.where(nominal, values / nominal, np.nan)
        # As lines, since ``stairs`` takes seconds to find the extent of 10,000 bins.
        main.plot(corners, values.repeat(2), color=colour, linestyle=line, label=label)
        strip.plot(corners, ratio.repeat(2), color=colour, linestyle=line)
    sample = canvas.name(variation.sample.name, variation.sample.label or "")
    title = "\n".join([canvas.parameter(variation.name), canvas.channel(channel.name), sample])
    main.set(title=title, ylabel="Events / bin", xlim=edges[[0, -1]])
    main.set_ylim(bottom=min(0, variation.sides.min()))
    main.tick_params(labelbottom=False)
    strip.set_ylabel("Ratio")
