"""Posterior densities, with their modes and regions."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.arrays import Array
from templfit.base.tables import significant
from templfit.infer.posterior import PosteriorResult
from templfit.infer.sampling.marginal import Mode
from templfit.plot.canvas import Look, drawing
from templfit.plot.counts import centres_of
from templfit.plot.styles import BLUE, GREY, RED

_MOST_POSTERIORS = 12
_BINS = 40  # for a mode that has all the weight
_FEWEST_BINS = 6
_MOST_LABELLED = 6  # modes; more labels would overlap, and the table has them all
_LINEAR_RATIO = 30.0  # Modes whose heights differ by more are drawn on a logarithmic axis.


def posterior(result: PosteriorResult, **look: Unpack[Look]) -> Figure:
    """The posterior of each parameter, with its modes, highest-density region, central interval and upper limit."""
    names = list(result.samples)[:_MOST_POSTERIORS]
    with drawing(result.settings, look) as canvas:
        columns = min(len(names), 3)
        rows = math.ceil(len(names) / columns)
        axes = canvas.axes(2.4 + 4.4 * columns, 3.8 * rows, rows, columns)
        for ax, name in zip(axes, names, strict=False):
            _draw_density(ax, result, name)
            ax.set_xlabel(canvas.parameter(name))
        for ax in axes[len(names) :]:
            ax.set_axis_off()
        canvas.legend(axes[0])
    return canvas.figure


def _draw_density(ax: Axes, result: PosteriorResult, name: str) -> None:
    summary = result.parameters[name]
    modes = result.modes.get(name, ())
    percent = f"{100 * result.cl:.3g}%"
    heights, edges = np.histogram(result.samples[name], _edges(modes) if modes else _BINS, density=True)
    for low, high in result.pieces.get(name, ()):
        # The outline keeps a piece visible however narrow it is.
        ax.axvspan(low, high, color=BLUE, alpha=0.25, linewidth=0.8, label=f"Highest density, {percent}")
    ax.stairs(heights, edges, color="black", linewidth=1.6, label="Posterior")
    for end in (summary["low"], summary["high"]):
        ax.axvline(end, color=GREY, linestyle=":", label=f"Central {percent}")
    ax.axvline(summary["upper_limit"], color=RED, linestyle="--", label="Upper limit")
    ax.set(
        ylabel="Density", title=f"Median {significant(summary['median'])}, limit {significant(summary['upper_limit'])}"
    )
    if len(modes) > 1:
        _mark_modes(ax, modes, heights, edges)


def _edges(modes: Sequence[Mode]) -> Array:
    """Each mode has bins of its own, since their widths can differ by orders of magnitude."""
    counts = [max(round(_BINS * mode.weight**0.5), _FEWEST_BINS) for mode in modes]
    parts = [np.linspace(mode.low, mode.high, count + 1) for mode, count in zip(modes, counts, strict=True)]
    return np.unique(np.concatenate(parts))


def _mark_modes(ax: Axes, modes: Sequence[Mode], heights: Array, edges: Array) -> None:
    """Write the weights above the modes, on an axis that shows them all."""
    middles = centres_of(edges)
    tops = {mode: np.argmax(np.where((middles >= mode.low) & (middles <= mode.high), heights, 0)) for mode in modes}
    lowest = heights[list(tops.values())].min()
    if heights.max() > _LINEAR_RATIO * lowest:
        ax.set(yscale="log", ylim=(lowest / _LINEAR_RATIO, 3 * heights.max()))
    else:
        ax.set_ylim(0, 1.15 * heights.max())
    if len(modes) > _MOST_LABELLED:
        return
    for mode in modes:
        place = (middles[tops[mode]], heights[tops[mode]])
        ax.annotate(
            f"{100 * mode.weight:.1f}%",
            place,
            xytext=(0, 4),
            textcoords="offset points",
            ha="center",
            size=9,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
        )
