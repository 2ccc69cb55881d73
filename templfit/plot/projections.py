"""Unbinned data with the fitted curve."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.edit.editing import matching
from templfit.infer.projection import ProjectionResult
from templfit.likelihood.panels import Panel as Projected
from templfit.likelihood.poisson import poisson_errors
from templfit.plot.canvas import MAX_PANELS, Canvas, Look, drawing, legend_width
from templfit.plot.counts import binomial_errors, draw_points
from templfit.plot.lettering import label_text, plain
from templfit.plot.styles import BLUE, COLOURS, GREY

_Lines = Mapping[str, tuple[str, str]]  # the colour and the style of each component


def projection(
    result: ProjectionResult, channels: Sequence[str] | str = "*", *, log: bool = False, **look: Unpack[Look]
) -> Figure:
    """The data, the curve with its error band and components, and the pulls; also for a fraction or efficiency."""
    names = matching(channels, (projected["channel"] for projected in result.panels), "channel", "the result")
    chosen = [projected for projected in result.panels if projected["channel"] in names]
    if len(chosen) > MAX_PANELS:
        raise InputError(f"{len(chosen)} projections are more than the limit of {MAX_PANELS} panels; choose channels")
    components = list(dict.fromkeys(name for projected in chosen for name in projected["components"]))
    lines = dict(zip(components, zip(cycle(COLOURS[1:]), cycle(["--", ":", "-."])), strict=False))
    curve_label = "Fit" if result.settings["postfit"] else "Start"
    with drawing(result.settings, look) as canvas:
        panels = canvas.panels(len(chosen), legend_width(map(canvas.name, components)))
        for projected, (main, strip) in zip(chosen, panels, strict=True):
            _draw_curves(canvas, main, projected, lines, curve_label, log)
            main.set_title(_title(canvas, projected))
            main.tick_params(labelbottom=False)
            _draw_pulls(strip, projected)
            strip.set_xlabel(canvas.quantity(projected["observable"], projected["label"], projected["unit"]))
        canvas.legend(*(panel.main for panel in panels))
    return canvas.figure


def _data_errors(projected: Projected) -> Array:
    if projected["weighted"]:
        return np.tile(np.sqrt(projected["data_variances"]), (2, 1))
    if projected["kind"] == "fraction":
        return binomial_errors(projected["data"], projected["trials"])
    return poisson_errors(projected["data"])


def _draw_curves(canvas: Canvas, ax: Axes, projected: Projected, lines: _Lines, label: str, log: bool) -> None:
    edges = projected["edges"]
    x = projected["x"]
    data = projected["data"]
    errors = _data_errors(projected)
    if projected["kind"] == "fraction":
        width = 1.0
        ax.set_ylabel("Fraction")
    else:
        # All counts are shown per bin of the usual width.
        width = float(np.median(np.diff(edges)))
        data = data * (width / np.diff(edges))
        errors = errors * (width / np.diff(edges))
        ax.set_ylabel(f"Events / {width:.3g} {label_text(projected['unit'])}".strip())
    curve = width * projected["curve"]
    band = width * np.nan_to_num(projected["curve_errors"])
    draw_points(ax, edges, data, errors, "Data")
    ax.plot(x, curve, color=BLUE, label=label, zorder=4)
    if band.any():
        ax.fill_between(x, curve - band, curve + band, color=BLUE, alpha=0.3, linewidth=0, label="Uncertainty")
    for name, values in projected["components"].items():
        colour, style = lines[name]
        ax.plot(x, width * values, color=colour, linestyle=style, label=canvas.name(name))
    highest = np.nanmax([*curve, *(data + errors[1]), 1e-9])
    if log:
        ax.set(yscale="log", ylim=(max(np.nanmin([*curve, 1.0]) / 2, highest * 1e-6), 2 * highest))
    else:
        ax.set_ylim(1.1 * np.nanmin([0, *(data - errors[0])]), 1.08 * highest)


def _title(canvas: Canvas, projected: Projected) -> str:
    lines = [canvas.channel(projected["channel"])]
    if projected["selection"]:
        lines.append("; ".join(f"{canvas.name(name)}: {plain(text)}" for name, text in projected["selection"].items()))
    if np.isnan(projected["data"]).all():
        lines.append("blinded")
    return "\n".join(lines)


def _draw_pulls(ax: Axes, projected: Projected) -> None:
    down, up = _data_errors(projected)
    residuals = projected["data"] - projected["expected"]
    pulls = residuals / np.where(residuals > 0, down, up)
    pulls = np.where(np.isfinite(pulls), pulls, 0.0)
    ax.stairs(pulls, projected["edges"], fill=True, color=GREY)
    ax.axhline(0, color="black", linewidth=0.8)
    reach = max(3.4, 1.1 * np.abs(pulls).max())
    ax.set(xlim=projected["edges"][[0, -1]], ylim=(-reach, reach), ylabel="Pull")
