"""Limits, CLs and test statistics against a mass."""

from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from templfit.base.errors import InputError
from templfit.plot.bands import CLS, draw_bands
from templfit.plot.canvas import PAPER_SIZE, Look, drawing
from templfit.plot.frames import Skyline
from templfit.plot.grids import Results, grid_of
from templfit.plot.styles import GREY, RED

_LINEAR_RATIO = 30  # Values that differ by more are drawn on a logarithmic axis.
_EXCLUDING_CLS = 0.05


def limits(results: Results, *, log: bool | None = None, **look: Unpack[Look]) -> Figure:
    """Limits, or CLs, against a mass: from a patchset, or from results by mass such as {120: limit, 125: limit}."""
    grid = grid_of(results, 1)
    masses = grid.places[:, 0]
    observed = grid.observed()
    expected = grid.expected()
    first = grid.points[0]
    gaps = [
        (mass, gap) for mass, point in zip(masses, grid.points, strict=True) for gap in point.excluded_below_limit()
    ]
    finite = np.append(observed[np.isfinite(observed)], expected[np.isfinite(expected)])
    finite = np.append(finite, [gap for _, gap in gaps])
    lowest, highest = (finite.min(), finite.max()) if finite.size else (0.5, 2.0)
    is_log = highest > _LINEAR_RATIO * lowest if log is None else log
    top = highest * (2 if is_log else 1.15)  # An infinite end of a band runs out of the frame, and a line breaks there.
    with drawing(grid.settings, look) as canvas:
        (ax,) = canvas.axes(*PAPER_SIZE) if canvas.is_for_paper else canvas.axes()
        draw_bands(ax, masses, observed, expected, first.quantiles, ceiling=top)
        ax.set(xlabel=canvas.name(grid.names[0]), xlim=masses[[0, -1]], yscale="log" if is_log else "linear")
        ax.set_ylabel(CLS if first.cl is None else f"{100 * first.cl:g}% CL limit on {canvas.parameter(first.poi)}")
        for mass, (low, high) in gaps:
            ax.vlines(mass, low, high, GREY, linewidth=4, zorder=3.5, clip_on=False, label="Also excluded")
        unlimited = masses[np.isinf(observed)]
        if unlimited.size:
            heights = np.full(len(unlimited), top)
            ax.plot(unlimited, heights, "^", color="black", clip_on=False, zorder=5, label="No limit")
        if unlimited.size or np.isinf(expected).any():
            ax.set_ylim(top=top)
        if not first.is_limit:
            ax.set_ylim(max(min(lowest, 0.02), 1e-7) if is_log else 0, 1.1)
        level = 1 if first.is_limit else _EXCLUDING_CLS
        if lowest / 2 < level < 2 * highest:
            label = "Nominal signal" if first.is_limit else f"{CLS} = {level:g}"
            ax.axhline(level, color=RED, linewidth=1, zorder=3, label=label)
        heights = np.fmax.reduce([observed, *expected.T]).clip(max=ax.get_ylim()[1])
        canvas.describe(ax, [], Skyline(masses, np.fmax(heights[:-1], heights[1:])))
        canvas.legend(ax)
    return canvas.figure


def lep(results: Results, **look: Unpack[Look]) -> Figure:
    """The test statistic against a mass, with its bands without signal, from CLs with toys: LEP's -2 ln Q."""
    grid = grid_of(results, 1)
    if not all(point.q_background for point in grid.points):
        raise InputError("this figure needs CLs from toys, such as with --toys N --test-stat lep")
    masses = grid.places[:, 0]
    observed = np.array([point.q for point in grid.points])
    background = np.array([point.q_background for point in grid.points])
    signal = np.array([point.q_signal for point in grid.points])
    is_ratio = grid.settings.get("test_stat") in ("lep", "tevatron")
    with drawing(grid.settings, look) as canvas:
        (ax,) = canvas.axes(8.4)
        draw_bands(ax, masses, observed, background, grid.points[0].quantiles, "Expected without signal")
        ax.plot(masses, signal, "-.", color=RED, label="Expected with signal", zorder=3)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(xlabel=canvas.name(grid.names[0]), xlim=masses[[0, -1]])
        ax.set_ylabel(r"$-2\,\ln Q$" if is_ratio else "Test statistic")
        canvas.legend(ax)
    return canvas.figure
