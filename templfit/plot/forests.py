"""Values with their errors or intervals, one in each row."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.tables import significant
from templfit.infer.compatibility import CompatibilityResult
from templfit.infer.interval import IntervalResult
from templfit.infer.propagate import DerivedResult
from templfit.infer.regions import Piece
from templfit.plot.canvas import TOP_OF_ROWS, Look, drawing, label_rows, width_of
from templfit.plot.frames import Skyline
from templfit.plot.styles import BLUE, RED
from templfit.plot.texts import interval_text, value_text


class _Row(NamedTuple):
    name: str
    value: float
    pieces: Sequence[Piece]
    text: str


def forest(result: CompatibilityResult | IntervalResult | DerivedResult, **look: Unpack[Look]) -> Figure:
    """Values with their errors: of each channel's POI, of intervals with all their pieces, or of derived quantities."""
    rows = _rows(result)
    texts = [row.text for row in rows]
    frame = _frame(rows)
    with drawing(result.settings, look) as canvas:
        shown_as = canvas.channel if isinstance(result, CompatibilityResult) else canvas.parameter
        labels = [shown_as(row.name) for row in rows]
        (ax,) = canvas.axes(
            max(6.6, 4.4 + width_of(texts)) + width_of(labels), 1.4 + 0.28 * len(labels) + canvas.headroom
        )
        _draw_rows(ax, rows, frame)
        label_rows(ax, labels)
        beside = ax.secondary_yaxis("right")  # It follows the axis when that grows for a label.
        beside.set_ticks(range(len(texts)), texts)
        beside.tick_params(which="both", right=False)
        titles = []
        ax.set(xlim=frame, xlabel="Value")
        if isinstance(result, CompatibilityResult):
            combined = rows[-1]
            low, high = np.clip(combined.pieces[0], *frame)
            ax.fill_betweenx(ax.get_ylim(), low, high, color=BLUE, alpha=0.25, linewidth=0)
            ax.plot(combined.value, len(rows) - 1, "D", color=RED, markersize=7, zorder=5)
            ax.set_xlabel(canvas.parameter(result.poi))
            titles.append(f"Compatibility: p = {significant(result.p_value, 2)}")
        elif isinstance(result, IntervalResult):
            titles.append(f"Intervals at {100 * result.cl:.3g}% CL")
        canvas.describe(ax, titles, Skyline.flat(TOP_OF_ROWS))
    return canvas.figure


def _rows(result: CompatibilityResult | IntervalResult | DerivedResult) -> list[_Row]:
    if isinstance(result, IntervalResult):
        return [
            _Row(name, value, result.pieces[name], interval_text(value, result.pieces[name]))
            for name, value in result.best.items()
        ]
    rows = []
    for name, value in result.values.items():
        error = result.errors[name]
        rows.append(_Row(name, value, [(value - error, value + error)], value_text(value, error)))
    return rows


def _frame(rows: Sequence[_Row]) -> tuple[float, float]:
    """The range of the axis."""
    numbers = np.concatenate([np.append(row.pieces, row.value) for row in rows])
    finite = numbers[np.isfinite(numbers)]
    if not finite.size:
        return 0, 1
    margin = 0.08 * (np.ptp(finite) or 1)
    return finite.min() - margin, finite.max() + margin


def _draw_rows(ax: Axes, rows: Sequence[_Row], frame: tuple[float, float]) -> None:
    """An open end gets an arrow at the frame."""
    ends = np.concatenate([row.pieces for row in rows])
    heights = np.repeat(np.arange(len(rows)), [len(row.pieces) for row in rows])
    shown = ends.clip(*frame)
    ax.errorbar(shown.mean(axis=1), heights, xerr=np.ptp(shown, axis=1) / 2, fmt="none", color="black", capsize=3)
    ax.plot([row.value for row in rows], np.arange(len(rows)), "o", color="black")
    for side, edge, arrow in zip(ends.T, frame, "<>", strict=True):
        open_heights = heights[np.isinf(side)]
        if open_heights.size:
            ax.plot(np.full(len(open_heights), edge), open_heights, arrow, color="black", clip_on=False)
