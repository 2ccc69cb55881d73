"""Posterior densities."""

from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from templfit.plot.canvas import BLUE, RED, Look, drawing, expect

_MOST_POSTERIORS = 12


def posterior(result: Any, **look: Unpack[Look]) -> Figure:
    """The posterior of each parameter, with its central interval and upper limit."""
    expect(result, "posterior")
    names = list(result.samples)[:_MOST_POSTERIORS]
    with drawing(result, **look) as canvas:
        columns = min(len(names), 3)
        rows = -(-len(names) // columns)
        axes = canvas.axes(2.4 + 4.4 * columns, 3.8 * rows, rows, columns)
        for ax, name in zip(axes, names, strict=False):
            own, (heights, edges) = result.parameters[name], np.histogram(result.samples[name], 40, density=True)
            ax.axvspan(
                own["low"], own["high"], color=BLUE, alpha=0.25, linewidth=0, label=f"Central {100 * result.cl:.3g}%"
            )
            ax.stairs(heights, edges, color="black", linewidth=1.6, label="Posterior")
            ax.axvline(own["upper_limit"], color=RED, linestyle="--", label="Upper limit")
            ax.set(
                xlabel=canvas.name(name),
                ylabel="Density",
                title=f"Median {own['median']:.3g}, limit {own['upper_limit']:.3g}",
            )
        for ax in axes[len(names) :]:
            ax.set_axis_off()
        canvas.legend(axes[0])
    return canvas.figure
