"""Binned data against stacked samples, and the variations of a template."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.kinds import PositiveCount
from templfit.edit.editing import matching
from templfit.infer.yields import BACKGROUND, TOTAL, YieldsResult
from templfit.plot.canvas import BLUE, COLOURS, RED, Canvas, Look, drawing, expect, width_of
from templfit.plot.counts import draw_points, poisson_errors
from templfit.workspace.workspace import Workspace

MAX_PANELS = 60
_BAND = {"fill": False, "hatch": "//////", "edgecolor": "#444444", "linewidth": 0}
_OTHERS = "other samples"


def _layers(channel: Mapping[str, Any]) -> dict[str, Array]:
    """Each group, and each sample that is in none."""
    layers, taken = {}, set[str]()
    for row in sorted(channel["rows"], key=lambda row: row["kind"] != "group"):
        members = set(row.get("samples", ())) if row["kind"] == "group" else {row["name"]}
        if row["kind"] != "sum" and members and not members & taken:
            layers[row["name"]], taken = row["values"], taken | members
    return layers


def _sum(channel: Mapping[str, Any], name: str) -> Any:
    return next(row for row in channel["rows"] if (row["kind"], row["name"]) == ("sum", name))


class _Palette:
    """The same colour and place in the stack for a sample in every channel: signals on top, then the largest."""

    def __init__(self, result: YieldsResult, canvas: Canvas) -> None:
        shares, signals, labels = Counter[str](), set[str](), dict[str, str]()
        for channel in result.channels:
            layers, background = _layers(channel), _sum(channel, BACKGROUND).get("samples")
            total = sum(np.abs(values).sum() for values in layers.values()) or 1
            shares.update({name: np.abs(values).sum() / total for name, values in layers.items()})
            samples = [row for row in channel["rows"] if row["kind"] == "sample"]
            signals |= {row["name"] for row in samples if background and row["name"] not in background}
            labels |= {row["name"]: row.get("label", "") for row in samples}
        ranked = sorted(shares, key=lambda name: (name not in signals or len(signals) > 3, -shares[name]))
        self.order = ranked if len(ranked) <= len(COLOURS) else [*ranked[: len(COLOURS) - 1], _OTHERS]
        colours = [RED, *(own for own in COLOURS if own != RED)] if self.order[0] in signals else COLOURS
        self.signals = signals
        self.colours = dict(zip(self.order, colours, strict=False))
        self.labels = {name: canvas.name(name, labels.get(name, "")) for name in self.order}

    def stacked(self, layers: Mapping[str, Array]) -> dict[str, Array]:
        merged: dict[str, Any] = {}
        for name, values in layers.items():
            key = name if name in self.colours else _OTHERS
            merged[key] = merged.get(key, 0) + values
        return {name: merged[name] for name in self.order if name in merged}


def _draw(
    axes: tuple[Any, Any],
    palette: _Palette,
    edges: Array,
    layers: Mapping[str, Array],
    errors: Array,
    data: Array,
    data_errors: Array,
    log: bool | None,
) -> None:
    (main, strip), layers = axes, palette.stacked(layers)
    total, parts = np.sum(list(layers.values()), axis=0), np.array(list(layers.values()))
    # Negative yields are stacked downwards from 0.
    above, below = (np.cumsum(own(parts, 0)[::-1], axis=0)[::-1] for own in (np.maximum, np.minimum))
    draw_points(main, edges, data, data_errors, "Data")
    for name, top, bottom in zip(layers, above, below, strict=True):
        main.stairs(
            top, edges, baseline=bottom, fill=True, color=palette.colours[name], label=palette.labels[name], linewidth=0
        )
    errors = np.nan_to_num(errors)
    main.stairs(total, edges, baseline=None, color="black", linewidth=0.8)
    main.stairs(total + errors, edges, baseline=total - errors, label="Uncertainty", **_BAND)
    highest, positive = np.nanmax([*above[0], *(total + errors), *(data + data_errors[1]), 1e-9]), total[total > 1e-6]
    if positive.size and (positive.max() > 40 * positive.min() if log is None else log):
        for name in palette.signals & layers.keys():  # On top of the stack, a small signal would not show.
            main.stairs(layers[name], edges, baseline=None, color="white", linewidth=3)
            main.stairs(layers[name], edges, baseline=None, color=palette.colours[name], linewidth=1.6)
        main.set(
            yscale="log",
            ylim=(max(min(positive.min() / 5, np.nanmin([*data[data > 0], np.inf]) / 2), highest * 1e-9), highest * 2),
        )
    else:
        main.set_ylim(1.1 * below.min(), 1.08 * highest)
    divisor = np.where(total > 1e-6, total, np.nan)
    relative, ratio = np.nan_to_num(errors / divisor), data / divisor
    strip.stairs(1 + relative, edges, baseline=1 - relative, **_BAND)
    strip.axhline(1, color="black", linewidth=0.8)
    draw_points(strip, edges, ratio, data_errors / divisor)
    wanted = np.nanmax([0.004, *relative, *(np.abs(ratio - 1) + np.minimum(data_errors[0] / divisor, 0.2))])
    low, high = max(1 - 1.15 * wanted, -0.15), min(1 + 1.15 * wanted, 3.0)
    for outside, end, marker in ((ratio > high, high, "^"), (ratio < low, low, "v")):
        strip.plot(
            ((edges[:-1] + edges[1:]) / 2)[outside],
            np.full(outside.sum(), end),
            color=RED,
            marker=marker,
            linestyle="",
            clip_on=False,
            in_layout=False,
        )
    strip.set(ylim=(low, high), xlim=edges[[0, -1]], ylabel="Data / model")
    strip.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    strip.yaxis.label.set(size=10, y=0.5, ha="center")
    main.tick_params(labelbottom=False)


def _edges(canvas: Canvas, strip: Any, axes: Sequence[Mapping[str, Any]], bins: int) -> Array:
    """The real edges, if there is one axis. This also labels it."""
    if len(axes) == 1 and list(axes[0]["edges"]) != [0, 1]:
        strip.set_xlabel(
            canvas.quantity(axes[0].get("name") or "observable", axes[0].get("label", ""), axes[0].get("unit", ""))
        )
        edges = np.array(axes[0]["edges"], float)
        if edges[0] >= 0 and np.diff(edges)[-1] > 10 * np.median(np.diff(edges)):  # The narrow bins need room too.
            strip.set_xscale("symlog", linthresh=edges[edges > 0][0], linscale=0.3, subs=range(2, 10))
            marks = [
                step * 10.0**power
                for power in range(-9, 10)
                for step in ((1, 3) if edges[-1] < 1e3 * edges[1] else (1,))
            ]
            marks = [mark for mark in marks if 0.99 * edges[edges > 0][0] <= mark <= edges[-1]]
            strip.set_xticks(marks, [f"{mark:g}" for mark in marks])
        return edges
    strip.set_xlabel("Bin")
    strip.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    strip.tick_params(axis="x", which="minor", bottom=False, top=False)
    return np.arange(bins + 1) - 0.5


def _stage(result: YieldsResult) -> str:
    return "Post-fit" if result.settings["postfit"] else "Pre-fit"


def _data_errors(channel: Mapping[str, Any]) -> Array:
    return np.tile(channel["data_errors"], (2, 1)) if channel.get("data_errors") else poisson_errors(channel["data"])


def _chosen(result: YieldsResult, channels: Sequence[str] | str) -> list[Mapping[str, Any]]:
    expect(result, "yields")
    names = matching(channels, (channel["name"] for channel in result.channels), "channel", "the result")
    if not names:
        raise InputError("channels must name at least one channel")
    return [channel for channel in result.channels if channel["name"] in names]


def stack(
    result: YieldsResult, channels: Sequence[str] | str = "*", *, log: bool | None = None, **look: Unpack[Look]
) -> Figure:
    """The samples, their uncertainty, the data and the ratio, in a panel for each channel."""
    if len(chosen := _chosen(result, channels)) > MAX_PANELS:
        raise InputError(f"{len(chosen)} channels are more than the limit of {MAX_PANELS} panels; choose some")
    with drawing(result, **look) as canvas:
        palette = _Palette(result, canvas)
        panels = canvas.panels(len(chosen), 0.6 + width_of([*palette.labels.values(), "Uncertainty"]))
        for channel, (main, strip) in zip(chosen, panels, strict=True):
            edges, data = _edges(canvas, strip, channel["axes"], len(channel["data"])), channel["data"]
            _draw(
                (main, strip),
                palette,
                edges,
                _layers(channel),
                _sum(channel, TOTAL)["errors"],
                data,
                _data_errors(channel),
                log,
            )
            remark = ", blinded" if np.isnan(data).any() else ", not fitted" if channel["masked"].all() else ""
            main.set_title(f"{canvas.name(channel['name'], channel.get('label', ''))}\n{_stage(result)}{remark}")
            main.set_ylabel("Events / bin")
        canvas.legend(*(main for main, _ in panels))
    return canvas.figure


def summary(
    result: YieldsResult, channels: Sequence[str] | str = "*", *, log: bool | None = None, **look: Unpack[Look]
) -> Figure:
    """The same with one bin for each channel."""
    chosen = _chosen(result, channels)
    with drawing(result, **look) as canvas:
        palette, names = (
            _Palette(result, canvas),
            [
                canvas.name(own["name"], own.get("label", "")) + " (blinded)" * bool(np.isnan(own["data"]).any())
                for own in chosen
            ],
        )
        ((main, strip),) = canvas.panels(1, 0)
        layers: dict[str, Array] = {}
        for k, channel in enumerate(chosen):
            for name, values in _layers(channel).items():
                layers.setdefault(name, np.zeros(len(chosen)))[k] = values.sum()
        data, errors = (
            np.array([own["data"].sum() for own in chosen]),
            np.array([_sum(own, TOTAL)["total_error"] for own in chosen]),
        )
        gaussian = np.array([np.linalg.norm(own.get("data_errors", ())) for own in chosen])
        _draw(
            (main, strip),
            palette,
            np.arange(len(chosen) + 1) - 0.5,
            layers,
            errors,
            data,
            np.where(gaussian, gaussian, poisson_errors(data)),
            log,
        )
        step, upright = -(-len(names) // 120), width_of(names) * len(names) > 5
        strip.set_xticks(range(0, len(names), step), names[::step], rotation=90 * upright)
        strip.tick_params(axis="x", which="minor", bottom=False, top=False)
        main.set(title=_stage(result), ylabel="Events")
        if look.get("ax") is None:
            width = max(5.6, 1 + 0.2 * len(names[::step])) + 0.6 + width_of([*palette.labels.values(), "Uncertainty"])
            canvas.figure.set_size_inches(width, 4.8 + upright * width_of(names))
        canvas.legend(main)
    return canvas.figure


def templates(
    workspace: Workspace,
    modifiers: Sequence[str] | str = "*",
    *,
    channels: Sequence[str] | str = "*",
    samples: Sequence[str] | str = "*",
    most: PositiveCount = 6,
    **look: Unpack[Look],
) -> Figure:
    """The up and down templates of the ``most`` variations that move the largest part of their channel."""
    every = [(c, s) for c in workspace.channels for s in c.samples]
    if not (names := {name for _, s in every for name in s.shapes.names + s.norms.names}):
        raise InputError(
            f"{workspace.source}: there is no normsys or histosys to draw; to draw data, use yields or project"
        )
    wanted, in_channels, in_samples = (
        matching(patterns, known, what, workspace.source)
        for patterns, known, what in (
            (modifiers, names, "variation"),
            (channels, {c.name for c, _ in every}, "channel"),
            (samples, {s.name for _, s in every}, "sample"),
        )
    )
    found = []
    for channel, sample in (pair for pair in every if pair[0].name in in_channels and pair[1].name in in_samples):
        total = sum(np.abs(own.nominal).sum() for own in channel.samples) or 1
        for name, sides in sample.variations().items():
            if name in wanted:
                found.append(
                    (
                        (
                            name in sample.shapes.names and channel.bins > 1,
                            np.abs(sides - sample.nominal).sum() / total,
                        ),
                        channel,
                        sample,
                        name,
                        sides,
                    )
                )
    if not (found := sorted(found, key=lambda item: item[0], reverse=True)[: min(most, MAX_PANELS)]):
        raise InputError(f"{workspace.source}: none of these variations acts on these channels and samples")
    with drawing(workspace, **look) as canvas:
        panels = canvas.panels(len(found), 1.3)
        for (_, channel, sample, name, sides), (main, strip) in zip(found, panels, strict=True):
            edges = _edges(canvas, strip, channel.spec.get("axes", []), channel.bins)
            for values, label, colour, line in zip(
                (sample.nominal, *sides), ("Nominal", "Up", "Down"), ("black", RED, BLUE), ("-", "--", ":"), strict=True
            ):
                main.stairs(values, edges, baseline=None, label=label, color=colour, linestyle=line, linewidth=1.6)
                strip.stairs(
                    np.where(sample.nominal, values / sample.nominal, np.nan),
                    edges,
                    baseline=None,
                    color=colour,
                    linestyle=line,
                    linewidth=1.6,
                )
            main.set(
                title="\n".join(map(canvas.name, (name, channel.name, sample.name))),
                ylabel="Events / bin",
                xlim=edges[[0, -1]],
            )
            main.set_ylim(bottom=min(0, sides.min()))
            main.tick_params(labelbottom=False)
            strip.set_ylabel("Ratio")
        canvas.legend(panels[0][0])
    return canvas.figure
