"""CLs and limits against the POI, and the expected bands that other figures share."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from templfit.base.arrays import Array
from templfit.base.tables import significant
from templfit.infer.limit import LimitResult
from templfit.infer.regions import Piece
from templfit.infer.rows import median_of
from templfit.plot.canvas import PAPER_SIZE, TOP_OF_ROWS, Look, drawing, label_rows
from templfit.plot.frames import Skyline
from templfit.plot.styles import BANDS, GREY, RED

CLS = r"$\mathrm{CL_s}$"
_MOST_MARKED_POINTS = 39
_WHOLE_SIGMAS = 0.05  # A band this close to a whole number of sigmas is called so.


class Band(NamedTuple):
    """Between two quantiles, which are given by their positions."""

    low: int
    high: int
    label: str
    colour: str
    zorder: float


def bands_of(quantiles: Sequence[float]) -> list[Band]:
    """From the narrowest, which lies on top."""
    bands = []
    for level, low in enumerate(reversed(range(len(quantiles) // 2))):
        high = len(quantiles) - 1 - low
        sigmas = float(ndtri(quantiles[high]))
        if abs(sigmas - round(sigmas)) < _WHOLE_SIGMAS:
            label = rf"Expected $\pm{sigmas:.0f}\sigma$"
        else:
            label = f"Expected, {quantiles[high] - quantiles[low]:.0%}"
        bands.append(Band(low, high, label, BANDS[level % 2], zorder=2 - level / 10))
    return bands


def draw_bands(
    ax: Axes,
    x: Array,
    observed: Array,
    expected: Array,
    quantiles: Sequence[float],
    median_label: str = "Expected",
    ceiling: float = np.inf,
) -> None:
    """``expected`` is [points, quantiles]."""
    if not np.isnan(observed).all():
        is_marked = len(x) <= _MOST_MARKED_POINTS and x[0] != x[-1]
        ax.plot(x, observed, "o-" if is_marked else "-", color="black", label="Observed", zorder=4)
    if 0.5 in quantiles:
        ax.plot(x, expected[:, quantiles.index(0.5)], "--", color="black", label=median_label, zorder=3)
    expected = np.minimum(expected, ceiling)
    for band in bands_of(quantiles):
        low = expected[:, band.low]
        high = expected[:, band.high]
        ax.fill_between(x, low, high, label=band.label, color=band.colour, linewidth=0, zorder=band.zorder)


def limit(result: LimitResult, **look: Unpack[Look]) -> Figure:
    """CLs against the POI, with its expected bands; or, if the result has no curves, the limits alone."""
    with drawing(result.settings, look) as canvas:
        poi = canvas.parameter(result.poi)
        if len(result.values):
            (ax,) = canvas.axes(*PAPER_SIZE) if canvas.is_for_paper else canvas.axes()
            curves = np.array(result.curves, float)
            draw_bands(ax, np.array(result.values), curves[:, 0], curves[:, 1:], result.quantiles)
            ax.axhline(1 - result.cl, color=RED, linewidth=1, zorder=3, label=f"{CLS} = {1 - result.cl:.3g}")
            ax.set(xlabel=poi, ylabel=CLS, ylim=(0, 1.05), xlim=(result.values[0], result.values[-1]))
            ax.set_yticks(np.linspace(0, 1, 6))  # The frame may grow, but CLs ends at 1.
            skyline = Skyline.of_curve(np.array(result.values), np.fmax.reduce(curves, axis=1, initial=1 - result.cl))
            hatched = (0.0, 1 - result.cl)
        else:
            (ax,) = canvas.axes(height=2.3 + canvas.headroom)
            _draw_limits_alone(ax, result)
            label_rows(ax, [poi])
            skyline = Skyline.flat(TOP_OF_ROWS)
            hatched = ax.get_ylim()
        _mark_excluded(ax, result.excluded, hatched if canvas.is_for_paper else None)
        title = _title(result, poi)
        canvas.describe(ax, [title.replace(" CL (", " CL\n(") if canvas.is_for_paper else title], skyline)
        canvas.legend(ax)
    return canvas.figure


def _median(result: LimitResult) -> float:
    """NaN if it is not among the quantiles."""
    median = median_of(result.quantiles, result.expected)
    return np.nan if median is None else median


def _title(result: LimitResult, poi: str) -> str:
    level = f"{100 * result.cl:g}% CL"
    median = _median(result)
    if np.isnan(result.observed):
        title = f"Expected limit at {level}"
        if np.isfinite(median):
            return f"{title}: {poi} < {significant(median)}"
        return f"{title}: none" if median == np.inf else title
    if result.observed == np.inf:
        title = f"No upper limit on {poi} at {level}"
    else:
        title = f"{poi} < {significant(result.observed)} at {level}"
    if np.isfinite(median):
        return f"{title} ({significant(median)} expected)"
    return f"{title} (none expected)" if median == np.inf else title


def _draw_limits_alone(ax: Axes, result: LimitResult) -> None:
    """An infinite end of the band runs out of the frame."""
    gaps = [high for low, high in result.excluded if low < result.observed]
    ends = np.array([result.observed, *result.expected, *gaps])
    right = 1.1 * ends[np.isfinite(ends)].max(initial=0) or 1.0
    expected = np.minimum(result.expected, right)
    if np.isfinite(result.observed):
        ax.vlines(result.observed, -0.4, 0.4, "black", label="Observed", zorder=4)
    if np.isfinite(_median(result)):
        ax.vlines(_median(result), -0.4, 0.4, "black", "--", label="Expected", zorder=3)
    for band in bands_of(result.quantiles):
        low = expected[band.low]
        if low < right:
            ax.barh(0, expected[band.high] - low, 0.8, low, color=band.colour, zorder=band.zorder, label=band.label)
    if np.isinf(result.expected).any():
        ax.plot(right, 0, ">", color="black", clip_on=False, zorder=5, label="Expected: no end")
    ax.set(xlabel="Upper limit", xlim=(0, right))


def _mark_excluded(ax: Axes, excluded: Sequence[Piece], heights: tuple[float, float] | None) -> None:
    """Between two heights, or over the whole frame."""
    left, right = ax.get_xlim()
    for low, high in excluded:
        if low < right and high > left:
            span = max(low, left), min(high, right)
            area = ax.axvspan(*span) if heights is None else ax.fill_between(span, *heights)
            area.set(label="Excluded", facecolor="none", edgecolor=GREY, hatch="//", linewidth=0, zorder=2.5)
