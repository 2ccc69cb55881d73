"""Likelihood scans and confidence belts."""

from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from templfit.infer.interval import ONE_SIGMA
from templfit.infer.scan import ScanResult
from templfit.plot.canvas import BLUE, GREY, RED, Look, drawing, expect

_RISE = r"$-2\,\Delta\ln L$"


def scan(result: ScanResult, **look: Unpack[Look]) -> Figure:
    """A scan of one quantity with its crossings, or the contours of two."""
    expect(result, "scan")
    with drawing(result, **look) as canvas:
        (ax,), names, best = canvas.axes(7.8, 4.8), list(map(canvas.name, result.names)), list(result.best.values())
        ax.set_xlabel(names[0])
        if len(names) == 2:
            rises = np.where(np.isinf(result.twice_delta_nll), 1e3, result.twice_delta_nll).T
            shading = ax.contourf(
                *result.axes, rises.clip(0), np.linspace(0, 12, 13), cmap="Blues_r", extend="max", alpha=0.7
            )
            canvas.figure.colorbar(shading, ax=ax, label=_RISE, ticks=range(0, 13, 2))
            ax.plot(*best, "P", color=RED, markeredgecolor="white", markersize=10, label="Best fit")
            ax.set_ylabel(names[1])
        else:
            ax.plot(result.axes[0], result.twice_delta_nll, color="black", label=f"Best fit: {best[0]:.4g}")
            top = np.max(result.twice_delta_nll, where=np.isfinite(result.twice_delta_nll), initial=0.1)
            ax.set(ylabel=_RISE, xlim=(result.axes[0][0], result.axes[0][-1]), ylim=(0, 1.05 * top))
        for cl, level, style, colour in ((ONE_SIGMA, 1.0, "-", RED), (0.95, 3.8415, "--", BLUE)):
            for line in result.contours(cl):
                if len(names) == 2:
                    ax.plot(*line.T, style, color="black", label=f"{cl:.0%} CL")
                elif len(line):
                    ends = [f"{end:.3g}" for end in line[:4]]
                    side = "" if len(ends) > 1 else "< " if line[0] > best[0] else "> "
                    label = f"{cl:.0%} CL: {side}" + (" to " if len(ends) == 2 else ", ").join(ends)
                    ax.axhline(level, color=GREY, linewidth=0.8)
                    ax.vlines(line, 0, level, colour, style, label=label)
        canvas.legend(ax)
    return canvas.figure


def belt(result: Any, **look: Unpack[Look]) -> Figure:
    """The Feldman-Cousins belt: the interval is where the observed statistic lies within the accepted values."""
    expect(result, "feldman-cousins")
    ((name, ends),) = result.intervals.items()
    with drawing(result, **look) as canvas:
        (ax,) = canvas.axes(8.2)
        ax.fill_between(
            result.values, result.critical, color=BLUE, alpha=0.3, label=f"Accepted at {100 * result.cl:.3g}% CL"
        )
        ax.plot(result.values, result.observed, "o-", color="black", label="Observed")
        top = np.nanmax([own for own in (*result.observed, *result.critical, 1.0) if own < np.inf])
        ax.vlines(ends, 0, 1.1 * top, RED, "--", label=f"Interval: {ends[0]:.3g} to {ends[1]:.3g}")
        ax.set(xlabel=canvas.name(name), ylabel=_RISE, ylim=(0, 1.1 * top))
        canvas.legend(ax)
    return canvas.figure
