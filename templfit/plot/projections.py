"""Unbinned data with the fitted curve."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from templfit.base.errors import InputError
from templfit.edit.editing import matching
from templfit.infer.projection import ProjectionResult
from templfit.plot.canvas import BLUE, COLOURS, GREY, Canvas, Look, drawing, expect, plain, width_of
from templfit.plot.counts import binomial_errors, draw_points, poisson_errors
from templfit.plot.stacks import MAX_PANELS


def projection(
    result: ProjectionResult, channels: Sequence[str] | str = "*", *, log: bool = False, **look: Unpack[Look]
) -> Figure:
    """The data, the curve with its error band and components, and the pulls; also for a fraction or efficiency."""
    expect(result, "projection")
    names = matching(channels, (panel["channel"] for panel in result.panels), "channel", "the result")
    if len(chosen := [panel for panel in result.panels if panel["channel"] in names]) > MAX_PANELS:
        raise InputError(f"{len(chosen)} projections are more than the limit of {MAX_PANELS} panels; choose channels")
    with drawing(result, **look) as canvas:
        components = list(dict.fromkeys(name for panel in chosen for name in panel["components"]))
        styles = dict(zip(components, zip(cycle(COLOURS[1:]), cycle(["--", ":", "-."])), strict=False))
        panels = canvas.panels(len(chosen), 0.6 + width_of([*map(canvas.name, components), "Uncertainty"]))
        for panel, axes in zip(chosen, panels, strict=True):
            _draw(canvas, axes, panel, styles, "Fit" if result.settings["postfit"] else "Start", log)
        canvas.legend(*(main for main, _ in panels))
    return canvas.figure


def _draw(
    canvas: Canvas, axes: tuple[Any, Any], panel: Mapping[str, Any], styles: Mapping[str, Any], label: str, log: bool
) -> None:
    (main, strip), edges, x, data, is_fraction = (
        axes,
        panel["edges"],
        panel["x"],
        panel["data"],
        panel["kind"] == "fraction",
    )
    if panel["weighted"]:
        errors = np.tile(np.sqrt(panel["data_variances"]), (2, 1))
    else:
        errors = binomial_errors(data, panel["trials"]) if is_fraction else poisson_errors(data)
    width = 1.0 if is_fraction else np.median(np.diff(edges))
    stretch = 1.0 if is_fraction else width / np.diff(edges)
    curve, band = width * panel["curve"], width * np.nan_to_num(panel["curve_errors"])
    draw_points(main, edges, data * stretch, errors * stretch, "Data")
    main.plot(x, curve, color=BLUE, label=label, zorder=4)
    if band.any():
        main.fill_between(x, curve - band, curve + band, color=BLUE, alpha=0.3, linewidth=0, label="Uncertainty")
    for name, values in panel["components"].items():
        main.plot(x, width * values, color=styles[name][0], linestyle=styles[name][1], label=canvas.name(name))
    highest = np.nanmax([*curve, *((data + errors[1]) * stretch), 1e-9])
    if log:
        main.set(yscale="log", ylim=(max(np.nanmin([*curve, 1.0]) / 2, highest * 1e-6), 2 * highest))
    else:
        main.set_ylim(1.1 * np.nanmin([0, *((data - errors[0]) * stretch)]), 1.08 * highest)
    selection = "; ".join(f"{canvas.name(name)}: {plain(text)}" for name, text in panel["selection"].items())
    remarks = [selection] * bool(selection) + ["blinded"] * bool(np.isnan(data).all())
    main.set(
        title="\n".join([canvas.name(panel["channel"]), *remarks]),
        ylabel="Fraction" if is_fraction else f"Events / {width:.3g} {plain(panel['unit'])}".strip(),
    )
    main.tick_params(labelbottom=False)
    residuals = data - panel["expected"]
    pulls = residuals / np.where(residuals > 0, errors[0], errors[1])
    pulls = np.where(np.isfinite(pulls), pulls, 0.0)
    strip.stairs(pulls, edges, fill=True, color=GREY)
    strip.axhline(0, color="black", linewidth=0.8)
    reach = max(3.4, 1.1 * np.abs(pulls).max())
    strip.set(
        xlim=edges[[0, -1]],
        ylim=(-reach, reach),
        ylabel="Pull",
        xlabel=canvas.quantity(panel["observable"], panel["label"], panel["unit"]),
    )
