"""The horizontal axis of a binned channel."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from templfit.base.arrays import Array
from templfit.model.channels import Axis
from templfit.plot.canvas import Canvas
from templfit.plot.lettering import label_text

_WIDE_LAST_BIN = 10  # times the median width. The narrow bins then need a logarithmic axis.
_FINAL_UNIT = re.compile(r"\s\[([^\[\]]+)\]\s*$")  # The space tells "mass [GeV]" from an index, as in "jet_pt[0]".


def has_real_axis(axes: Sequence[Axis]) -> bool:
    """Otherwise the bins are shown by number."""
    return len(axes) == 1 and axes[0].edges != (0, 1)


def per_width_label(canvas: Canvas, width: float, axis: Axis) -> str:
    """Without a stated unit, the axis has the one in brackets at the end of its label."""
    unit = label_text(axis.unit or "")
    if not unit and (bracketed := _FINAL_UNIT.search(canvas.name(axis.name or "observable", axis.label or ""))):
        unit = bracketed[1]
    if unit and width == 1:
        return f"Events / {unit}"
    return f"Events / {width:g} {unit}".strip()


def lay_out_bins(canvas: Canvas, ax: Axes, axes: Sequence[Axis], bins: int) -> Array:
    """Labels the axis and gives the edges: the real ones if the channel has one axis, or else the bins' numbers."""
    if not has_real_axis(axes):
        ax.set_xlabel("Bin")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.tick_params(axis="x", which="minor", bottom=False, top=False)
        return np.arange(bins + 1) - 0.5
    (axis,) = axes
    ax.set_xlabel(canvas.quantity(axis.name or "observable", axis.label or "", axis.unit or ""))
    edges = np.array(axis.edges, float)
    widths = np.diff(edges)
    if edges[0] >= 0 and widths[-1] > _WIDE_LAST_BIN * np.median(widths):
        _make_logarithmic(ax, edges)
    return edges


def _make_logarithmic(ax: Axes, edges: Array) -> None:
    lowest = edges[edges > 0][0]
    ax.set_xscale("symlog", linthresh=lowest, linscale=0.3, subs=range(2, 10))
    digits = (1, 3) if edges[-1] < 1e3 * edges[1] else (1,)
    marks = [digit * 10.0**power for power in range(-9, 10) for digit in digits]
    marks = [mark for mark in marks if 0.99 * lowest <= mark <= edges[-1]]
    ax.set_xticks(marks, [f"{mark:g}" for mark in marks])
