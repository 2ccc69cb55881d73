"""Unbinned data with the fitted curve."""

import math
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
from templfit.likelihood.panels import Plane
from templfit.likelihood.poisson import poisson_errors
from templfit.plot.canvas import MAX_PANELS, Canvas, Look, drawing, legend_width, panel_columns
from templfit.plot.counts import binomial_errors, draw_points
from templfit.plot.density_maps import draw_planes
from templfit.plot.lettering import label_text, plain
from templfit.plot.styles import BLUE, COLOURS, GREY

_Lines = Mapping[str, tuple[str, str]]  # the colour and the style of each component
_UNEVEN = 1.9  # the widest bin over the narrowest, beyond which the points show their widths


def projection(
    result: ProjectionResult, channels: Sequence[str] | str = "*", *, log: bool = False, **look: Unpack[Look]
) -> Figure:
    """The data, the curve with its error band and components, and the pulls; also for a fraction or a plane."""
    known = [*(panel["channel"] for panel in result.panels), *(plane["channel"] for plane in result.planes)]
    names = matching(channels, known, "channel", "the result")
    count = sum(name in names for name in known)
    if count > MAX_PANELS:
        raise InputError(f"{count} projections are more than the limit of {MAX_PANELS} panels; choose channels")
    with_data = result.settings.get("with_data", True)
    curve_label = "Fit" if result.settings["postfit"] else "Start" if with_data else "Pdf"
    with drawing(result.settings, look) as canvas:
        if planes := [plane for plane in result.planes if plane["channel"] in names]:
            draw_planes(canvas, planes, [_title(canvas, plane, with_data) for plane in planes], curve_label, log)
        else:
            chosen = [projected for projected in result.panels if projected["channel"] in names]
            _draw_panels(canvas, chosen, curve_label, with_data, log)
    return canvas.figure


def _draw_panels(canvas: Canvas, chosen: Sequence[Projected], curve_label: str, with_data: bool, log: bool) -> None:
    components = list(dict.fromkeys(name for projected in chosen for name in projected["components"]))
    lines = dict(zip(components, zip(cycle(COLOURS[1:]), cycle(["--", ":", "-."])), strict=False))
    beside = legend_width(map(canvas.name, components))
    if with_data:
        panels = canvas.panels(len(chosen), beside)
        mains = [panel.main for panel in panels]
        lowest = [panel.strip for panel in panels]
    else:
        mains = _single_axes(canvas, len(chosen), beside)
        lowest = mains
    for projected, main, low in zip(chosen, mains, lowest, strict=True):
        _draw_curves(canvas, main, projected, lines, curve_label, with_data, log)
        main.set_title(_title(canvas, projected, with_data))
        if with_data:
            main.tick_params(labelbottom=False)
            _draw_pulls(low, projected)
        low.set_xlim(*projected["edges"][[0, -1]])
        low.set_xlabel(canvas.quantity(projected["observable"], projected["label"], projected["unit"]))
    canvas.legend(*mains)


def _single_axes(canvas: Canvas, count: int, beside: float) -> list[Axes]:
    """In a grid, without strips."""
    columns = count if canvas.given_axes else panel_columns(count)
    rows = math.ceil(count / columns)
    width, height = (5.6, 4.2) if count == 1 else (4.6, 3.5)
    axes = canvas.axes(width * columns + beside, height * rows, rows, columns)
    for ax in axes[count:]:
        ax.set_visible(False)
    return axes[:count]


def _data_errors(projected: Projected) -> Array:
    if projected["weighted"]:
        return np.tile(np.sqrt(projected["data_variances"]), (2, 1))
    if projected["kind"] == "fraction":
        return binomial_errors(projected["data"], projected["trials"])
    return poisson_errors(projected["data"])


def _width_and_label(projected: Projected, with_data: bool) -> tuple[float, str]:
    """All counts are shown per bin of the usual width."""
    unit = label_text(projected["unit"])
    if projected["kind"] == "fraction":
        return 1.0, "Fraction"
    if projected.get("normalised"):
        return 1.0, f"Probability density [1 / {unit}]" if unit else "Probability density"
    if not with_data:
        return 1.0, f"Events / {unit or 'unit'}"
    widths = np.sort(np.diff(projected["edges"]))
    width = float(widths[(len(widths) - 1) // 2])
    return width, f"Events / {width:.3g} {unit}".strip()


def _draw_curves(
    canvas: Canvas, ax: Axes, projected: Projected, lines: _Lines, label: str, with_data: bool, log: bool
) -> None:
    edges = projected["edges"]
    x = projected["x"]
    width, y_label = _width_and_label(projected, with_data)
    ax.set_ylabel(y_label)
    per_width = 1.0 if projected["kind"] == "fraction" else width / np.diff(edges)
    data = projected["data"] * per_width
    errors = _data_errors(projected) * per_width
    curve = width * projected["curve"]
    draw_points(ax, edges, data, errors, "Data")
    if np.diff(edges).max() > _UNEVEN * np.diff(edges).min():
        ax.hlines(data, edges[:-1], edges[1:], color="black", linewidth=1, zorder=5)
    ax.plot(x, curve, color=BLUE, label=label, zorder=4)
    _draw_band(ax, x, curve, width * projected["curve_errors"], BLUE, "Uncertainty")
    for name, values in projected["components"].items():
        colour, style = lines[name]
        ax.plot(x, width * values, color=colour, linestyle=style, label=canvas.name(name))
        if name in projected.get("component_errors", {}):
            _draw_band(ax, x, width * values, width * projected["component_errors"][name], colour, None)
    highest = np.nanmax([*curve, *(data + errors[1]), 0.0]) or 1.0
    if log:
        least = 1.0 if with_data and not projected.get("normalised") else highest / 10
        ax.set(yscale="log", ylim=(max(np.nanmin([*curve, least]) / 2, highest * 1e-6), 2 * highest))
    else:
        ax.set_ylim(1.1 * np.nanmin([0, *(data - errors[0])]), 1.08 * highest)


def _draw_band(ax: Axes, x: Array, curve: Array, errors: Array, colour: str, label: str | None) -> None:
    band = np.nan_to_num(errors)
    if band.any():
        ax.fill_between(x, curve - band, curve + band, color=colour, alpha=0.3, linewidth=0, label=label)


def _title(canvas: Canvas, projected: Projected | Plane, with_data: bool) -> str:
    lines = [canvas.channel(projected["channel"])]
    if projected["selection"]:
        lines.append("; ".join(f"{canvas.name(name)}: {plain(text)}" for name, text in projected["selection"].items()))
    if with_data and np.isnan(projected["data"]).all():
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
    ax.set(ylim=(-reach, reach), ylabel="Pull")
