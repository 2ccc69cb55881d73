"""Kolmogorov-Smirnov and Anderson-Darling tests, by channel."""

import math
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.arrays import Array
from templfit.base.tables import significant
from templfit.infer.shape_tests import BEST_FIT, ShapeTestResult, ToyShapeTestResult
from templfit.plot.canvas import Canvas, Look, drawing, label_rows, panel_columns, width_of
from templfit.plot.styles import BLUE
from templfit.plot.texts import p_text

_BINS = 30
_MOST_DISTRIBUTIONS = 11  # of channels; with their sum they fill three rows
_MOST_BARS = 60


def shape_test(result: ShapeTestResult, **look: Unpack[Look]) -> Figure:
    """The toys of the sum, and of the channels with the lowest p-values. Without toys, the largest statistics."""
    with drawing(result.settings, look) as canvas:
        if isinstance(result, ToyShapeTestResult):
            _draw_distributions(canvas, result)
        else:
            _draw_bars(canvas, result)
    return canvas.figure


def _draw_bars(canvas: Canvas, result: ShapeTestResult) -> None:
    shown = sorted(result.channels, key=lambda name: -result.channels[name])[:_MOST_BARS]
    labels = [canvas.channel(name) for name in shown]
    (ax,) = canvas.axes(5 + width_of(labels), 1.4 + 0.25 * len(shown))
    ax.barh(range(len(shown)), [result.channels[name] for name in shown], color=BLUE)
    ax.set(xlabel=f"{result.title} statistic", title=f"Sum of all channels: {significant(result.statistic)}")
    label_rows(ax, labels)


def _draw_distributions(canvas: Canvas, result: ToyShapeTestResult) -> None:
    toys = result.toys[BEST_FIT]
    by_channel = dict(zip(result.channels, toys.T, strict=True))
    # The sum of one channel is that channel, and one with a single bin has no shape.
    varying = [name for name, values in by_channel.items() if np.nanmax(values) > 0 and len(by_channel) > 1]
    shown = sorted(varying, key=result.channel_p_values.__getitem__)[:_MOST_DISTRIBUTIONS]
    count = 1 + len(shown)
    columns = panel_columns(count)
    rows = math.ceil(count / columns)
    axes = canvas.axes(1.4 + 3.8 * columns, 3.2 * rows, rows, columns)
    _draw_toys(axes[0], toys.sum(axis=1), result.statistic)
    axes[0].set_title(f"All channels: p {p_text(result.p_value, result.p_is_bound)}")
    for ax, name in zip(axes[1:], shown, strict=False):
        _draw_toys(ax, by_channel[name], result.channels[name])
        ax.set_title(
            f"{canvas.channel(name)}: p {p_text(result.channel_p_values[name], name in result.bounded_channels)}"
        )
    for ax in axes[:count]:
        ax.set(xlabel=f"{result.title} statistic", ylabel="Toys / bin")
    for ax in axes[count:]:
        ax.set_visible(False)
    canvas.legend(axes[0])


def _draw_toys(ax: Axes, toys: Array, observed: float) -> None:
    fitted = toys[np.isfinite(toys)]
    edges = np.histogram_bin_edges(np.append(fitted, observed), _BINS)
    counts, _ = np.histogram(fitted, edges)
    ax.stairs(counts, edges, color=BLUE, linewidth=1.6, label="Toys")
    ax.stairs(counts, np.maximum(edges, observed), fill=True, color=BLUE, alpha=0.3)
    ax.axvline(observed, color="black", label="Observed")
    ax.locator_params(axis="x", nbins=5)
