"""The scans of a breakdown, one over the other."""

from itertools import cycle
from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from templfit.base import normal
from templfit.base.errors import InputError
from templfit.base.tables import error_digits
from templfit.infer.breakdown import BreakdownResult, Part
from templfit.plot.canvas import PAPER_SIZE, Look, drawing, legend_width
from templfit.plot.frames import Skyline
from templfit.plot.scans import FORBIDDEN_RISE, RISE, end_at
from templfit.plot.styles import COLOURS, GREY

_TOP = 8.0  # of the rise; just below the end of a scan to 3 sigma
_DASHES = ("--", "-.", ":")
_PAPER_WIDTH = 7.4  # inches; there is room for the label beside a legend of two columns
_LEGEND_ROW = 0.2  # inches


def breakdown(result: BreakdownResult, **look: Unpack[Look]) -> Figure:
    """The scan of each step with its interval, and the parts of the uncertainty."""
    if not result.steps[0].values.size:
        raise InputError("this breakdown has no scans to show; make it with points")
    level = normal.central_sigmas(result.cl) ** 2
    sizes = [size for size in result.parts["statistical"] if size > 0]
    digits = error_digits(min(sizes, default=1.0)) + 1

    def part_text(part: Part) -> str:
        return f"$^{{+{part.up:.{digits}f}}}_{{-{part.down:.{digits}f}}}$".replace("nan", "?").replace("inf", r"\infty")

    with drawing(result.settings, look) as canvas:
        poi = canvas.parameter(result.poi)
        labels = ["Total", *(f"+ {canvas.group(step.name)} frozen" for step in result.steps[1:])]
        if canvas.is_for_paper:
            (ax,) = canvas.axes(_PAPER_WIDTH, PAPER_SIZE[1] + _LEGEND_ROW * len(labels))
        else:
            (ax,) = canvas.axes(6.4 + legend_width(labels), max(4.8, 0.6 + 0.55 * len(labels)))
        top = max(_TOP, 1.2 * level)
        styles = [("black", "-"), *zip(COLOURS * len(labels), cycle(_DASHES))]
        for step, label, (colour, dashes) in zip(result.steps, labels, styles, strict=False):
            heights = np.minimum(step.twice_delta_nll, FORBIDDEN_RISE)
            (curve,) = ax.plot(step.values, heights, color=colour, linestyle=dashes, label=label)
            end_at(ax, curve, top)
            ax.vlines([end for end in (step.low, step.high) if np.isfinite(end)], 0, level, colour, linewidth=0.8)
        ax.axhline(level, color=GREY, linewidth=0.8)
        for name, part in result.parts.items():
            ax.plot([], [], " ", label=f"{part_text(part)}  {canvas.group(name)}")
        values = result.steps[0].values
        value = "blinded" if result.is_blinded else f"{result.best:z.{digits}f}"
        title = f"{poi} = {value} {part_text(result.total)} at {result.cl:.0%} CL"
        if result.bounds_lifted:
            title += ", with its bounds lifted"
        xlabel = f"Change of {poi}" if result.is_blinded else poi
        ax.set(xlabel=xlabel, ylabel=RISE, xlim=values[[0, -1]], ylim=(0, top))
        canvas.describe(ax, [title.replace(", with", ",\nwith") if canvas.is_for_paper else title], Skyline.flat(top))
        canvas.legend(ax)
    return canvas.figure
