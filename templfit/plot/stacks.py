"""Binned data against stacked samples."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.editing import matching
from templfit.infer.yields import BACKGROUND, TOTAL, ChannelYields, YieldRow, YieldsResult
from templfit.likelihood.poisson import poisson_errors
from templfit.model.channels import Axis
from templfit.plot.binning import lay_out_bins
from templfit.plot.canvas import MAX_PANELS, Canvas, Look, Panel, drawing, legend_width, width_of
from templfit.plot.counts import centres_of, draw_points
from templfit.plot.styles import COLOURS, RED

_OTHERS = "other samples"
_MOST_SIGNALS_ON_TOP = 3
_EMPTY = 1e-6  # A smaller yield has no ratio, and no place on a logarithmic axis.
_FAINT = 1e-3  # A smaller yield without events, far below all others, is the floor of an empty template.
_LINEAR_RATIO = 40  # Yields that differ by more are drawn on a logarithmic axis.
_MOST_CHANNEL_LABELS = 120


class _Contents(NamedTuple):
    """What one panel shows."""

    edges: Array
    layers: Mapping[str, Array]
    errors: Array  # of their sum
    data: Array
    data_errors: Array  # [2, bins]


def stack(
    result: YieldsResult, channels: Sequence[str] | str = "*", *, log: bool | None = None, **look: Unpack[Look]
) -> Figure:
    """The samples, their uncertainty, the data and the ratio, in a panel for each channel."""
    chosen = _chosen(result, channels)
    if len(chosen) > MAX_PANELS:
        raise InputError(f"{len(chosen)} channels are more than the limit of {MAX_PANELS} panels; choose some")
    with drawing(result.settings, look) as canvas:
        palette = _Palette(result, canvas)
        panels = canvas.panels(len(chosen), legend_width(palette.labels.values()))
        for channel, panel in zip(chosen, panels, strict=True):
            data = channel["data"]
            edges = lay_out_bins(canvas, panel.strip, _axes_of(channel), len(data))
            contents = _Contents(edges, _layers(channel), _sum(channel, TOTAL)["errors"], data, _data_errors(channel))
            _draw(panel, palette, contents, log)
            stage = _stage(result)
            if np.isnan(data).any():
                stage += ", blinded"
            elif channel["masked"].all():
                stage += ", not fitted"
            panel.main.set(title=f"{_channel_name(canvas, channel)}\n{stage}", ylabel="Events / bin")
        canvas.legend(*(panel.main for panel in panels))
    return canvas.figure


def summary(
    result: YieldsResult, channels: Sequence[str] | str = "*", *, log: bool | None = None, **look: Unpack[Look]
) -> Figure:
    """The same with one bin for each channel."""
    chosen = _chosen(result, channels)
    with drawing(result.settings, look) as canvas:
        palette = _Palette(result, canvas)
        names = []
        for channel in chosen:
            name = _channel_name(canvas, channel)
            names.append(f"{name} (blinded)" if np.isnan(channel["data"]).any() else name)
        (panel,) = canvas.panels(1, 0)
        _draw(panel, palette, _totals(chosen), log)
        step = math.ceil(len(names) / _MOST_CHANNEL_LABELS)
        is_upright = width_of(names) * len(names) > 5
        panel.strip.set_xticks(range(0, len(names), step), names[::step], rotation=90 if is_upright else 0)
        panel.strip.tick_params(axis="x", which="minor", bottom=False, top=False)
        panel.main.set(title=_stage(result), ylabel="Events")
        if canvas.given_axes is None:
            width = max(5.6, 1 + 0.2 * len(names[::step])) + legend_width(palette.labels.values())
            canvas.figure.set_size_inches(width, 4.8 + width_of(names) if is_upright else 4.8)
        canvas.legend(panel.main)
    return canvas.figure


def _chosen(result: YieldsResult, channels: Sequence[str] | str) -> list[ChannelYields]:
    names = matching(channels, (channel["name"] for channel in result.channels), "channel", "the result")
    if not names:
        raise InputError("channels must name at least one channel")
    return [channel for channel in result.channels if channel["name"] in names]


def _stage(result: YieldsResult) -> str:
    return "Post-fit" if result.settings["postfit"] else "Pre-fit"


def _channel_name(canvas: Canvas, channel: ChannelYields) -> str:
    return canvas.name(channel["name"], channel.get("label", ""))


def _axes_of(channel: ChannelYields) -> list[Axis]:
    return [
        Axis(name=axis.get("name"), label=axis.get("label"), unit=axis.get("unit"), edges=tuple(axis["edges"]))
        for axis in channel["axes"]
    ]


def _layers(channel: ChannelYields) -> dict[str, Array]:
    """Each group, and each sample that is in none."""
    layers = {}
    taken: set[str] = set()
    for row in sorted(channel["rows"], key=lambda row: row["kind"] != "group"):
        members = set(row.get("samples", ())) if row["kind"] == "group" else {row["name"]}
        if row["kind"] != "sum" and members and not members & taken:
            layers[row["name"]] = row["values"]
            taken |= members
    return layers


def _sum(channel: ChannelYields, name: str) -> YieldRow:
    return next(row for row in channel["rows"] if row["kind"] == "sum" and row["name"] == name)


def _data_errors(channel: ChannelYields) -> Array:
    return np.tile(channel["data_errors"], (2, 1)) if channel.get("data_errors") else poisson_errors(channel["data"])


def _totals(channels: Sequence[ChannelYields]) -> _Contents:
    """Each channel as one bin."""
    layers: dict[str, Array] = {}
    for position, channel in enumerate(channels):
        for name, values in _layers(channel).items():
            layers.setdefault(name, np.zeros(len(channels)))[position] = values.sum()
    errors = np.array([_sum(channel, TOTAL)["total_error"] for channel in channels])
    data = np.array([channel["data"].sum() for channel in channels])
    gaussian_errors = np.array([np.linalg.norm(channel.get("data_errors", ())) for channel in channels])
    data_errors = np.where(gaussian_errors, gaussian_errors, poisson_errors(data))
    return _Contents(np.arange(len(channels) + 1) - 0.5, layers, errors, data, data_errors)


class _Palette:
    """The same colour and place in the stack for a sample in every channel: signals on top, then the largest."""

    def __init__(self, result: YieldsResult, canvas: Canvas) -> None:
        self.signals: set[str] = set()
        shares = Counter[str]()
        file_labels: dict[str, str] = {}
        for channel in result.channels:
            sizes = {name: np.abs(values).sum() for name, values in _layers(channel).items()}
            total = sum(sizes.values()) or 1
            shares.update({name: size / total for name, size in sizes.items()})
            backgrounds = _sum(channel, BACKGROUND).get("samples")
            samples = [row for row in channel["rows"] if row["kind"] == "sample"]
            self.signals |= {row["name"] for row in samples if backgrounds and row["name"] not in backgrounds}
            file_labels |= {row["name"]: row.get("label", "") for row in samples}
        on_top = self.signals if len(self.signals) <= _MOST_SIGNALS_ON_TOP else set()
        ranked = sorted(shares, key=lambda name: (name not in on_top, -shares[name]))
        self.order = ranked if len(ranked) <= len(COLOURS) else [*ranked[: len(COLOURS) - 1], _OTHERS]
        colours = list(COLOURS)
        if self.order[0] in self.signals:
            colours.remove(RED)
            colours.insert(0, RED)
        self.colours = dict(zip(self.order, colours, strict=False))
        self.labels = {name: canvas.name(name, file_labels.get(name, "")) for name in self.order}

    def stacked(self, layers: Mapping[str, Array]) -> dict[str, Array]:
        """From the top down, with those that have no colour merged."""
        merged: dict[str, Array] = {}
        for name, values in layers.items():
            key = name if name in self.colours else _OTHERS
            merged[key] = merged.get(key, 0) + values
        return {name: merged[name] for name in self.order if name in merged}


def _draw(panel: Panel, palette: _Palette, contents: _Contents, log: bool | None) -> None:
    contents = contents._replace(layers=palette.stacked(contents.layers), errors=np.nan_to_num(contents.errors))
    total = np.sum(list(contents.layers.values()), axis=0)
    _draw_stack(panel.main, palette, contents, total, log)
    _draw_ratio(panel.strip, contents, total)
    panel.main.tick_params(labelbottom=False)


def _draw_uncertainty(ax: Axes, edges: Array, low: Array, high: Array, label: str | None = None) -> None:
    ax.stairs(high, edges, baseline=low, label=label, fill=False, hatch="//////", edgecolor="#444444", linewidth=0)


def _draw_stack(ax: Axes, palette: _Palette, contents: _Contents, total: Array, log: bool | None) -> None:
    edges, layers, errors, data, data_errors = contents
    # Negative yields are stacked downwards from 0.
    upwards = np.array(list(layers.values()))[::-1]
    tops = np.cumsum(np.maximum(upwards, 0), axis=0)[::-1]
    bottoms = np.cumsum(np.minimum(upwards, 0), axis=0)[::-1]
    draw_points(ax, edges, data, data_errors, "Data")
    for name, top, bottom in zip(layers, tops, bottoms, strict=True):
        colour = palette.colours[name]
        ax.stairs(top, edges, baseline=bottom, fill=True, color=colour, label=palette.labels[name], linewidth=0)
    ax.stairs(total, edges, baseline=None, color="black", linewidth=0.8)
    _draw_uncertainty(ax, edges, total - errors, total + errors, "Uncertainty")

    highest = np.nanmax([*tops[0], *(total + errors), *(data + data_errors[1]), 1e-9])
    is_floor = (total < min(_FAINT, _EMPTY * highest)) & ~(data > 0)
    positive = total[(total > _EMPTY) & ~is_floor]
    if log is None and positive.size:
        log = positive.max() > _LINEAR_RATIO * positive.min()
    if not (log and positive.size):
        ax.set_ylim(1.1 * bottoms.min(), 1.08 * highest)
        return
    for name, values in layers.items():
        if name in palette.signals:  # On top of the stack, a small signal would not show.
            ax.stairs(values, edges, baseline=None, color="white", linewidth=3)
            ax.stairs(values, edges, baseline=None, color=palette.colours[name], linewidth=1.6)
    lowest = min(positive.min() / 5, data[data > 0].min(initial=np.inf) / 2)
    ax.set(yscale="log", ylim=(max(lowest, highest * 1e-9), highest * 2))


def _draw_ratio(ax: Axes, contents: _Contents, total: Array) -> None:
    edges = contents.edges
    divisor = np.where(total > _EMPTY, total, np.nan)
    band = np.nan_to_num(contents.errors / divisor)
    ratio = contents.data / divisor
    ratio_errors = contents.data_errors / divisor
    _draw_uncertainty(ax, edges, 1 - band, 1 + band)
    ax.axhline(1, color="black", linewidth=0.8)
    draw_points(ax, edges, ratio, ratio_errors)

    # The frame holds the band and the points, but not long error bars. A point beyond it gets an arrow.
    reach = 1.15 * np.nanmax([0.004, *band, *(np.abs(ratio - 1) + np.minimum(ratio_errors[0], 0.2))])
    low = max(1 - reach, -0.15)
    high = min(1 + reach, 3.0)
    for is_outside, end, arrow in ((ratio > high, high, "^"), (ratio < low, low, "v")):
        places = centres_of(edges)[is_outside]
        ax.plot(places, np.full(len(places), end), arrow, color=RED, clip_on=False, in_layout=False)
    ax.set(ylim=(low, high), xlim=edges[[0, -1]], ylabel="Data / model")
    ax.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.yaxis.label.set(size=10, y=0.5, ha="center")
