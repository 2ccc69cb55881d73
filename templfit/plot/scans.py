"""Likelihood scans and confidence belts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Unpack

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from templfit.base.arrays import Array
from templfit.base.tables import rounded
from templfit.infer.feldman_cousins import FeldmanCousinsResult
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.regions import Piece
from templfit.infer.scan import ScanResult
from templfit.plot.canvas import PAPER_SIZE, Look, drawing
from templfit.plot.frames import Skyline
from templfit.plot.styles import BLUE, GREY, RED
from templfit.plot.texts import piece_texts, with_minus

RISE = r"$-2\,\Delta\ln L$"
FORBIDDEN_RISE = 1e6  # stands for an infinite one
_HIGHEST_HUMP = 16.0  # A higher one between two pieces is cut off, or it would flatten them.


class _Line(NamedTuple):
    cl: float
    level: float  # of the rise, for one quantity
    style: Literal["-", "--"]
    colour: str


_LINES = (_Line(ONE_SIGMA, 1.0, "-", RED), _Line(0.95, 3.8415, "--", BLUE))


def end_at(ax: Axes, curve: Artist, ceiling: float) -> None:
    """The curve ends there even if the frame grows for a label."""
    curve.set_clip_path(Rectangle((0, 0), 1, ceiling, transform=ax.get_yaxis_transform()))


def _pieces_label(title: str, pieces: Sequence[Piece]) -> str:
    texts = piece_texts(pieces)
    return f"{title}: {texts[0]}" if len(texts) == 1 else "\n".join([f"{title}:", *texts])


def scanned_pieces(values: Array, rises: Array, level: float) -> list[Piece]:
    """Where the curve is below the level. A piece that reaches the end of the scan is open there."""
    known = ~np.isnan(rises)
    order = np.argsort(values[known])
    values = values[known][order]
    roots = np.sqrt(rises[known][order].clip(0, FORBIDDEN_RISE)) - np.sqrt(level)
    inside = roots < 0
    cells = np.flatnonzero(inside[1:] != inside[:-1])
    ends = (values[cells] - roots[cells] * np.diff(values)[cells] / np.diff(roots)[cells]).tolist()
    if inside[:1].any():
        ends.insert(0, -np.inf)
    if inside[-1:].any():
        ends.append(np.inf)
    return list(zip(ends[::2], ends[1::2], strict=True))


def _best_text(best: float, pieces: Sequence[Piece]) -> str:
    """To two digits of its distance from the nearest crossing."""
    error = min((abs(end - best) for piece in pieces for end in piece), default=np.inf)
    return with_minus(rounded(best, error) if np.isfinite(error) else f"{best:.4g}")


def _draw_curve(ax: Axes, result: ScanResult) -> Skyline:
    values = np.array(result.axes[0])
    rises = result.twice_delta_nll
    (best,) = result.best.values()
    regions = [scanned_pieces(values, rises, line.level) for line in _LINES]
    top = np.max(rises, where=np.isfinite(rises), initial=0.1)
    finite = rises[np.isfinite(rises)]
    has_hump = finite.size and top > max(finite[0], finite[-1])
    if has_hump or len(regions[-1]) > 1:  # Its height would hide the minima beside it.
        top = min(top, _HIGHEST_HUMP)
    # The curve leaves the frame where values are forbidden.
    heights = np.minimum(rises, FORBIDDEN_RISE) if np.isinf(rises).any() else rises
    (curve,) = ax.plot(values, heights, color="black", label=f"Best fit: {_best_text(best, regions[0])}")
    ceiling = 1.05 * top
    ax.set(ylabel=RISE, xlim=(values[0], values[-1]), ylim=(0, ceiling))
    end_at(ax, curve, ceiling)
    highest_line = max((line.level for line in _LINES if line.level < ceiling), default=0.0)
    for line, pieces in zip(_LINES, regions, strict=True):
        if crossings := [end for piece in pieces for end in piece if np.isfinite(end)]:
            ax.axhline(line.level, color=GREY, linewidth=0.8)
            label = _pieces_label(f"{line.cl:.0%} CL", pieces)
            ax.vlines(crossings, 0, line.level, line.colour, line.style, label=label)
    return Skyline.of_curve(values, np.clip(heights, highest_line, ceiling))


def _draw_contours(ax: Axes, result: ScanResult) -> Skyline:
    rises = np.where(np.isinf(result.twice_delta_nll), 1e3, result.twice_delta_nll).T
    shading = ax.contourf(*result.axes, rises.clip(0), np.linspace(0, 12, 13), cmap="Blues_r", extend="max", alpha=0.7)
    ax.figure.colorbar(shading, ax=ax, label=RISE, ticks=range(0, 13, 2))
    ax.plot(*result.best.values(), "P", color=RED, markeredgecolor="white", markersize=10, label="Best fit")
    for line in _LINES:
        for contour in result.contours(line.cl):
            ax.plot(*contour.T, line.style, color="black", label=f"{line.cl:.0%} CL")
    return Skyline.flat(max(result.axes[1]))


def scan(result: ScanResult, **look: Unpack[Look]) -> Figure:
    """A scan of one quantity with its crossings, or the contours of two."""
    with drawing(result.settings, look) as canvas:
        (ax,) = canvas.axes(*PAPER_SIZE) if canvas.is_for_paper else canvas.axes(7.8, 4.8)
        ax.set_xlabel(canvas.parameter(result.names[0]))
        if len(result.names) == 2:
            ax.set_ylabel(canvas.parameter(result.names[1]))
            skyline = _draw_contours(ax, result)
        else:
            skyline = _draw_curve(ax, result)
        canvas.describe(ax, ["Expected"] if result.expected_only else [], skyline)
        canvas.legend(ax)
    return canvas.figure


def belt(result: FeldmanCousinsResult, **look: Unpack[Look]) -> Figure:
    """The Feldman-Cousins belt: the interval is where the observed statistic lies within the accepted values."""
    ((name, pieces),) = result.pieces.items()
    heights = np.array([*result.observed, *result.critical, 1.0])
    top = 1.1 * heights[np.isfinite(heights)].max()
    if len(pieces) > 1:
        top = min(top, max(_HIGHEST_HUMP, 2 * np.nanmax(result.critical)))
    with drawing(result.settings, look) as canvas:
        (ax,) = canvas.axes(*PAPER_SIZE) if canvas.is_for_paper else canvas.axes(8.2)
        accepted = f"Accepted at {100 * result.cl:.3g}% CL"
        ax.fill_between(result.values, result.critical, color=BLUE, alpha=0.3, label=accepted)
        (curve,) = ax.plot(result.values, result.observed, "o-", color="black", markersize=3, label="Observed")
        end_at(ax, curve, top)
        if np.isfinite(pieces).any():
            label = _pieces_label("Interval", pieces)
            for low, high in pieces:
                left = np.fmax(low, result.values[0])
                width = np.fmin(high, result.values[-1]) - left
                ax.add_patch(Rectangle((left, 0), width, top, color=RED, alpha=0.12, linewidth=0, label=label))
        ax.vlines([end for end in np.ravel(pieces) if np.isfinite(end)], 0, top, RED, "--")
        ax.set(xlabel=canvas.parameter(name), ylabel=RISE, ylim=(0, top))
        canvas.describe(ax, [], Skyline.flat(top))
        canvas.legend(ax)
    return canvas.figure
