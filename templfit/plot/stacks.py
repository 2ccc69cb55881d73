"""Binned data against stacked samples."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise
from typing import NamedTuple, Unpack

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import InputError
from templfit.edit.editing import matching, overlaid
from templfit.infer.yields import BACKGROUND, TOTAL, ChannelYields, YieldRow, YieldsResult
from templfit.likelihood.poisson import poisson_errors
from templfit.likelihood.selection import selection_text
from templfit.model.channels import Axis
from templfit.model.figures import Figures, PanelStyle
from templfit.plot.binning import has_real_axis, lay_out_bins, per_width_label
from templfit.plot.canvas import MAX_PANELS, Canvas, Look, Panel, drawing, legend_width, width_of
from templfit.plot.counts import centres_of, draw_points
from templfit.plot.frames import Skyline
from templfit.plot.layers import Palette, check_layer_names, sum_row
from templfit.plot.lettering import wrapped
from templfit.plot.signals import Signals, chosen_signals
from templfit.plot.styles import GREY, RED

_EMPTY = 1e-6  # A smaller yield has no ratio, and no place on a logarithmic axis.
_FAINT = 1e-3  # A smaller yield without events, far below all others, is the floor of an empty template.
_LINEAR_RATIO = 40  # Yields that differ by more are drawn on a logarithmic axis.
_MOST_CHANNEL_LABELS = 120
_MOST_SLANTED = 12  # labels of channels; more stand upright
_MOST_LINES = 3  # of a level one
_SUMMARY_FRAME = 5.0  # inches of width
_BLINDED = "#e6e6e6"
_BELOW_LAYER = 3  # A logarithmic summary starts this factor below the top of its lowest layer.
_SIGNAL_DASHES = ("--", ":", "-.")


class _Contents(NamedTuple):
    """What one panel shows."""

    edges: Array
    layers: Mapping[str, Array]
    errors: Array  # of the sum of those that are stacked
    data: Array
    data_errors: Array  # [2, bins]

    def times(self, factors: Array) -> "_Contents":
        layers = {name: values * factors for name, values in self.layers.items()}
        return _Contents(self.edges, layers, self.errors * factors, self.data * factors, self.data_errors * factors)


def stack(
    result: YieldsResult,
    channels: Sequence[str] | str = "*",
    *,
    log: bool | None = None,
    per_width: float | None = None,
    y_range: tuple[float, float] | None = None,
    ratio_range: tuple[float, float] | None = None,
    colours: Mapping[str, str] | None = None,
    order: Sequence[str] | None = None,
    overlay_signal: bool | None = None,
    nominal_signal: bool | None = None,
    signal_scale: float | None = None,
    signal_from: YieldsResult | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The samples, their uncertainty, the data and the ratio, in a panel for each channel.

    An option that is left out takes its value from the workspace's ``figures``.

    Args:
        result: From ``yields``.
        channels: Names or patterns.
        log: Whether the vertical axis is logarithmic; by default where the yields differ widely.
        per_width: Show events per this width of the channel's axis, such as 10 for "Events / 10 GeV"; 0 for per bin.
        y_range: The ends of the main panel's axis, which then does not grow for a label or a legend.
        ratio_range: The ends of the ratio's axis.
        colours: By sample or group, any colour that matplotlib knows.
        order: Samples or groups, from the top of the stack.
        overlay_signal: Whether signals are lines over the stack. The band and the ratio are then the background's.
        nominal_signal: Whether to overlay them at their size before any fit, as over a background-only fit.
        signal_scale: A factor on overlaid signals, which the legend states.
        signal_from: Other yields of the same model, such as those of another fit, whose signals are overlaid instead.
    """
    signals = chosen_signals(result, overlay_signal, nominal_signal, signal_from)
    chosen = _chosen(signals.result, channels)
    if len(chosen) > MAX_PANELS:
        raise InputError(f"{len(chosen)} channels are more than the limit of {MAX_PANELS} panels; choose some")
    given_axes = _panel_style(log, per_width, y_range, ratio_range)
    with drawing(result.settings, look) as canvas:
        palette = _palette(signals, canvas, colours, order, signal_scale)
        _narrow_footer(canvas, chosen)
        panels = canvas.panels(len(chosen), legend_width(palette.labels.values()), canvas.is_for_paper)
        for channel, panel in zip(chosen, panels, strict=True):
            style = overlaid(canvas.stated.of_channel(channel["name"]), given_axes)
            axes = _axes_of(channel)
            data = channel["data"]
            edges = lay_out_bins(canvas, panel.strip, axes, len(data))
            errors = _stacked_row(channel, palette)["errors"]
            contents = _Contents(edges, palette.layers(channel), errors, data, _data_errors(channel))
            if style.per_width and has_real_axis(axes):
                panel.main.set_ylabel(per_width_label(canvas, style.per_width, axes[0]))
            else:
                panel.main.set_ylabel("Events / bin")
                style = style.replace(per_width=None)
            skyline = _draw(panel, palette, contents, style)
            _shade_blinded(panel, edges, np.isnan(data))
            stage = _stage(result)
            if state := _state(channel):
                stage += f", {state}"
            canvas.describe(panel.main, [_channel_name(canvas, channel), stage], skyline)
        canvas.legend(*(panel.main for panel in panels))
    return canvas.figure


def summary(
    result: YieldsResult,
    channels: Sequence[str] | str = "*",
    *,
    log: bool | None = None,
    y_range: tuple[float, float] | None = None,
    ratio_range: tuple[float, float] | None = None,
    colours: Mapping[str, str] | None = None,
    order: Sequence[str] | None = None,
    overlay_signal: bool | None = None,
    nominal_signal: bool | None = None,
    signal_scale: float | None = None,
    signal_from: YieldsResult | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The same as ``stack``, with one bin for each channel."""
    signals = chosen_signals(result, overlay_signal, nominal_signal, signal_from)
    chosen = _chosen(signals.result, channels)
    given_axes = _panel_style(log, None, y_range, ratio_range)
    with drawing(result.settings, look) as canvas:
        palette = _palette(signals, canvas, colours, order, signal_scale)
        _narrow_footer(canvas, chosen)
        style = overlaid(PanelStyle(log=canvas.stated.log, ratio_range=canvas.stated.ratio_range), given_axes)
        names = []
        for channel in chosen:
            name = _channel_name(canvas, channel)
            names.append(f"{name} (blinded)" if np.isnan(channel["data"]).any() else name)
        (panel,) = canvas.panels(1, 0)
        totals = _totals(chosen, palette)
        skyline = _draw(panel, palette, totals, style)
        if panel.main.get_yscale() == "log" and style.y_range is None:
            _show_lowest_layer(panel.main, palette, totals)
        step = math.ceil(len(names) / _MOST_CHANNEL_LABELS)
        label_height = _label_channels(panel.strip, names, step)
        for ax in panel:
            ax.tick_params(axis="x", which="minor", bottom=False, top=False)
        panel.main.set_ylabel("Events")
        canvas.describe(panel.main, [_stage(result)], skyline)
        if canvas.given_axes is None:
            width = max(5.6, 1 + 0.2 * len(names[::step])) + legend_width(palette.labels.values())
            height = 5.6 if canvas.is_for_paper else 4.8
            canvas.figure.set_size_inches(width, height + label_height)
        canvas.legend(panel.main)
    return canvas.figure


def _narrow_footer(canvas: Canvas, shown: Sequence[ChannelYields]) -> None:
    blinded = {channel["name"]: np.isnan(channel["data"]) for channel in shown}
    masked = {channel["name"]: channel["masked"] & ~blinded[channel["name"]] for channel in shown}
    canvas.blinded = [selection_text(name, bins) for name, bins in blinded.items() if bins.any()]
    canvas.masked = [selection_text(name, bins) for name, bins in masked.items() if bins.any()]


def _state(channel: ChannelYields) -> str:
    """Empty if its data are shown and fitted."""
    is_blinded = np.isnan(channel["data"])
    if is_blinded.any():
        return "blinded" if is_blinded.all() else "partly blinded"
    return "not fitted" if channel["masked"].all() else ""


def _shade_blinded(panel: Panel, edges: Array, is_blinded: Array) -> None:
    """Of a channel that is blinded in part."""
    if is_blinded.all() or not is_blinded.any():
        return
    ends = edges[np.flatnonzero(np.diff(is_blinded, prepend=False, append=False))].reshape(-1, 2)
    boxes = [[(low, 0), (high, 0), (high, 1), (low, 1)] for low, high in ends]
    for ax in panel:
        shade = PolyCollection(boxes, facecolor=_BLINDED, edgecolor=GREY, linewidth=0.6, zorder=0, label="Blinded")
        shade.set_transform(ax.get_xaxis_transform())
        ax.add_collection(shade, autolim=False)


def _label_channels(ax: Axes, names: Sequence[str], step: int) -> float:
    """Level if they fit, on several lines if need be; else slanted or upright. Returns the inches that this adds."""
    room = _SUMMARY_FRAME / len(names)
    lines = [wrapped(name, lambda line: width_of([line]) <= room) for name in names]
    widths = [width_of(parts) for parts in lines]
    # A long name may reach into the room that its neighbours leave.
    is_level = all(left + right <= 2 * room for left, right in pairwise(widths)) and max(map(len, lines)) <= _MOST_LINES
    if is_level:
        ax.set_xticks(range(len(names)), ["\n".join(parts) for parts in lines])
        return 0.0
    if len(names) <= _MOST_SLANTED:
        ax.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
        return width_of(names) / 2
    ax.set_xticks(range(0, len(names), step), names[::step], rotation=90)
    return width_of(names)


def _panel_style(
    log: bool | None,
    per_width: float | None,
    y_range: tuple[float, float] | None,
    ratio_range: tuple[float, float] | None,
) -> PanelStyle:
    if per_width is not None and not 0 <= per_width < math.inf:
        raise InputError(f"per_width must be a width, or 0 for events per bin, not {per_width!r}")
    for option, ends in (("y_range", y_range), ("ratio_range", ratio_range)):
        if ends is not None and not -math.inf < ends[0] < ends[1] < math.inf:
            raise InputError(f"{option} must rise and be finite, but goes from {ends[0]} to {ends[1]}")
    return PanelStyle(log=log, per_width=per_width, y_range=y_range, ratio_range=ratio_range)


def _palette(
    signals: Signals,
    canvas: Canvas,
    colours: Mapping[str, str] | None,
    order: Sequence[str] | None,
    signal_scale: float | None,
) -> Palette:
    """The caller's options, over the workspace's."""
    check_layer_names(signals.result, [*(colours or ()), *(order or ())])
    given = Figures(
        colours={**(canvas.stated.colours or {}), **(colours or {})},
        order=None if order is None else tuple(order),
        overlay_signal=signals.is_overlaid,
        signal_scale=signal_scale,
    )
    style = overlaid(canvas.stated, given)
    if signal_scale is not None:
        check_number("signal_scale", signal_scale, 0)
        if not style.overlay_signal:
            raise InputError("signal_scale needs overlay_signal, since a stacked signal is part of the prediction")
    return Palette(signals.result, canvas, style, signals.note)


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


def _stacked_row(channel: ChannelYields, palette: Palette) -> YieldRow:
    """The sum of what is stacked."""
    has_overlay = any(name in palette.overlaid for name in palette.layers(channel))
    return sum_row(channel, BACKGROUND if has_overlay else TOTAL)


def _data_errors(channel: ChannelYields) -> Array:
    return np.tile(channel["data_errors"], (2, 1)) if channel.get("data_errors") else poisson_errors(channel["data"])


def _totals(channels: Sequence[ChannelYields], palette: Palette) -> _Contents:
    """Each channel as one bin."""
    layers: dict[str, Array] = {}
    for position, channel in enumerate(channels):
        for name, values in palette.layers(channel).items():
            layers.setdefault(name, np.zeros(len(channels)))[position] = values.sum()
    errors = np.array([_stacked_row(channel, palette)["total_error"] for channel in channels])
    data = np.array([channel["data"].sum() for channel in channels])
    gaussian_errors = np.array([np.linalg.norm(channel.get("data_errors", ())) for channel in channels])
    data_errors = np.where(gaussian_errors, gaussian_errors, poisson_errors(data))
    return _Contents(np.arange(len(channels) + 1) - 0.5, layers, errors, data, data_errors)


def _draw(panel: Panel, palette: Palette, contents: _Contents, style: PanelStyle) -> Skyline:
    contents = contents._replace(layers=palette.in_order(contents.layers), errors=np.nan_to_num(contents.errors))
    _draw_ratio(panel.strip, contents, _stacked_total(contents, palette), style.ratio_range)
    panel.strip.set_ylabel("Data / bkg." if _overlaid_signals(contents, palette) else "Data / model")
    panel.main.tick_params(labelbottom=False)
    factors = style.per_width / np.diff(contents.edges) if style.per_width else np.ones(len(contents.data))
    is_filled = _is_filled(contents, palette)
    contents = contents.times(factors)
    if style.y_range is None:
        skyline = _draw_stack(panel.main, palette, contents, -math.inf)
        _set_scale(panel.main, palette, contents, is_filled, skyline, style.log)
        return skyline
    low, high = style.y_range
    if low <= 0 and style.log:
        raise InputError(f"y_range must start above 0 on a logarithmic axis, not at {low:g}")
    skyline = _draw_stack(panel.main, palette, contents, low)
    _set_scale(panel.main, palette, contents, is_filled, skyline, style.log if low > 0 else False)
    panel.main.set_ylim(low, high)
    return Skyline.flat(low)  # Nothing may stretch a stated range.


def _show_lowest_layer(ax: Axes, palette: Palette, contents: _Contents) -> None:
    """Those above it reach higher, so they show too."""
    layers = _stacked(contents._replace(layers=palette.in_order(contents.layers)), palette)
    peaks = [values.max() for values in layers.values() if values.max() > _EMPTY]
    if peaks:
        ax.set_ylim(bottom=min(ax.get_ylim()[0], peaks[-1] / _BELOW_LAYER))


def _stacked(contents: _Contents, palette: Palette) -> dict[str, Array]:
    return {name: values for name, values in contents.layers.items() if name not in palette.overlaid}


def _overlaid_signals(contents: _Contents, palette: Palette) -> dict[str, Array]:
    return {name: palette.signal_scale * values for name, values in contents.layers.items() if name in palette.overlaid}


def _stacked_total(contents: _Contents, palette: Palette) -> Array:
    return sum(_stacked(contents, palette).values(), np.zeros(len(contents.data)))


def _is_filled(contents: _Contents, palette: Palette) -> Array:
    """Which bins have a prediction that a logarithmic axis should show."""
    total = _stacked_total(contents, palette)
    highest = np.nanmax([*(total + contents.errors), *(contents.data + contents.data_errors[1])])
    is_floor = (total < min(_FAINT, _EMPTY * highest)) & ~(contents.data > 0)
    is_filled: Array = (total > _EMPTY) & ~is_floor
    return is_filled


def _draw_uncertainty(ax: Axes, edges: Array, low: Array, high: Array, label: str | None = None) -> None:
    band = _steps(high, edges, baseline=low, fill=False, hatch="//////", edgecolor="#444444", linewidth=0)
    _add_steps(ax, band, label)


def _steps(values: Array, edges: Array, baseline: Array | None, **style: object) -> StepPatch:
    """matplotlib documents an array or None as a baseline, but its annotations allow only a number."""
    return StepPatch(values, edges, baseline=baseline, **style)  # type: ignore[arg-type]


def _add_steps(ax: Axes, steps: StepPatch, label: str | None = None) -> None:
    """Not with ``ax.stairs``, which takes seconds to find the extent of 10,000 bins. The limits are set anyway."""
    steps.set_label(label)
    ax.add_artist(steps)


def _draw_stack(ax: Axes, palette: Palette, contents: _Contents, axis_start: float) -> Skyline:
    edges, _, errors, data, data_errors = contents
    layers = _stacked(contents, palette)
    total = _stacked_total(contents, palette)
    # Negative yields are stacked downwards from 0.
    upwards = np.reshape(list(layers.values()), (len(layers), len(data)))[::-1]
    tops = np.cumsum(np.maximum(upwards, 0), axis=0)[::-1]
    bottoms = np.cumsum(np.minimum(upwards, 0), axis=0)[::-1]
    draw_points(ax, edges, data, data_errors, "Data")
    for name, top, bottom in zip(layers, tops, bottoms, strict=True):
        colour = palette.colours[name]
        label = palette.labels[name]
        if name in palette.signals and np.abs(layers[name]).max() <= _EMPTY:
            label += palette.signal_note.if_empty
        _add_steps(ax, _steps(top, edges, baseline=bottom, color=colour, linewidth=0), label)
    _add_steps(ax, _steps(total, edges, baseline=None, fill=False, color="black", linewidth=0.8))
    _draw_uncertainty(ax, edges, total - errors, total + errors, "Uncertainty")
    signals = _overlaid_signals(contents, palette)
    factor = "" if palette.signal_scale == 1 else f" \N{MULTIPLICATION SIGN} {palette.signal_scale:g}"
    for (name, values), dashes in zip(signals.items(), cycle(_SIGNAL_DASHES)):
        if np.abs(values).max() <= _EMPTY:
            note = palette.signal_note.if_empty
        elif values.max() < axis_start:
            note = " (below the axis)"
        else:
            note = palette.signal_note.if_drawn
        _draw_signal(ax, edges, values, palette.colours[name], dashes, palette.labels[name] + factor + note)
    return Skyline(edges, np.nanmax([*tops, *signals.values(), total + errors, data + data_errors[1]], axis=0))


def _draw_signal(ax: Axes, edges: Array, values: Array, colour: str, dashes: str, label: str | None = None) -> None:
    """On a white line, so that it shows on any colour."""
    _add_steps(ax, _steps(values, edges, baseline=None, fill=False, color="white", linewidth=3))
    line = _steps(values, edges, baseline=None, fill=False, color=colour, linestyle=dashes, linewidth=1.8)
    _add_steps(ax, line, label)


def _set_scale(
    ax: Axes, palette: Palette, contents: _Contents, is_filled: Array, skyline: Skyline, log: bool | None
) -> None:
    highest = max(skyline.heights.max(), 1e-9)
    filled = _stacked_total(contents, palette)[is_filled]
    signals = _overlaid_signals(contents, palette).values()
    if log is None and filled.size:
        log = filled.max() > _LINEAR_RATIO * filled.min()
    if not (log and filled.size):
        below_zero = sum(np.minimum(values, 0) for values in _stacked(contents, palette).values())
        ax.set_ylim(1.1 * min(np.min(values) for values in (below_zero, *signals)), 1.08 * highest)
        return
    for name, values in _stacked(contents, palette).items():
        if name in palette.signals:  # On top of the stack, a small signal would not show.
            _draw_signal(ax, contents.edges, values, palette.colours[name], "-")
    peaks = [values.max() for values in signals if values.max() > _EMPTY]
    lowest = min(min([filled.min(), *peaks]) / 5, contents.data[contents.data > 0].min(initial=np.inf) / 2)
    ax.set(yscale="log", ylim=(max(lowest, highest * 1e-9), highest * 2))


def _draw_ratio(ax: Axes, contents: _Contents, total: Array, ends: Sequence[float] | None) -> None:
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
    low, high = ends or (max(1 - reach, -0.15), min(1 + reach, 3.0))
    for is_outside, end, arrow in ((ratio > high, high, "^"), (ratio < low, low, "v")):
        places = centres_of(edges)[is_outside]
        ax.plot(places, np.full(len(places), end), arrow, color=RED, clip_on=False, in_layout=False)
    ax.set(ylim=(low, high), xlim=edges[[0, -1]])
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], prune="upper" if ends else None))
    ax.yaxis.label.set(size=rcParams["legend.fontsize"], y=0.5, ha="center")
