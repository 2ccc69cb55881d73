"""Pulls and impacts, with a row for each parameter."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose, counted
from templfit.base.kinds import PositiveCount
from templfit.base.lists import as_list
from templfit.base.tables import error_digits
from templfit.infer.fit import FitResult
from templfit.infer.impacts import Impact, ImpactsResult, MultiImpactsResult
from templfit.infer.pulls import PullsResult
from templfit.plot.canvas import MAX_PANELS, TOP_OF_ROWS, Canvas, Look, drawing, label_rows, width_of
from templfit.plot.frames import Skyline
from templfit.plot.styles import BANDS, BLUE, GREY, ORANGE
from templfit.plot.texts import value_text

_ROW = 0.21  # inches
_PER_COLUMN = 60
_PULL = r"$(\hat\theta - \theta_0)\,/\,\Delta\theta$"
_BAR = 0.76  # of a row
_SUMS = ("Total", "Statistical", "Systematic")
_APART = 0.17  # of a row: how far each of two fits lies from its middle
_INNER_BAR = 0.62  # of a pre-fit box's height. A post-fit bar is thinner, so that it hides no shorter box.
_STRIPE = "#f0f0f0"
_ROWS_SKYLINE = Skyline.flat(TOP_OF_ROWS)


def _draw_zero(ax: Axes, rows: int) -> None:
    ax.vlines(0, TOP_OF_ROWS, rows, color="black", linewidth=0.6)


def _draw_bands(ax: Axes, reach: float, rows: int) -> None:
    """They end at the first row, and leave the room above it to the label."""
    for sigmas in (2, 1):
        ax.fill_betweenx([TOP_OF_ROWS, rows], -sigmas, sigmas, color=BANDS[sigmas - 1], alpha=0.55, linewidth=0)
    _draw_zero(ax, rows)
    ax.set(xlim=(-reach, reach), xlabel=_PULL)


def _write(ax: Axes, place: float, row: int, text: str, colour: str = "black") -> None:
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
    ax.text(place, row, text, color=colour, ha="center", va="center", size=9, zorder=6, bbox=backing)


def _draw_pulls(ax: Axes, pulls: Array, errors: Array, texts: Sequence[str], reach: float) -> None:
    """A row without a pull has its value as text."""
    _draw_bands(ax, reach, len(texts) + 1)  # A column may be one row shorter than its frame.
    ax.errorbar(pulls, np.arange(len(texts)), xerr=np.nan_to_num(errors), fmt="o", color="black", elinewidth=1.2)
    for row, text in enumerate(texts):
        if np.isnan(pulls[row]):
            _write(ax, 0, row, text)


def _reach(pulls: Array, errors: Array) -> float:
    """Of the axis. It shows both bands, and cuts off very long error bars."""
    ends = np.abs(pulls) + np.minimum(np.nan_to_num(errors), 2)
    return float(np.nanmax([2.4, *(1.05 * ends)]))


def pulls(
    result: FitResult, parameters: Sequence[str] | str | None = None, *, most: PositiveCount = 480, **look: Unpack[Look]
) -> Figure:
    """The pull and constraint of each scalar that was fitted; of the ``most`` largest. A free one shows its value."""
    names = result.values.names
    scalars = [name for name, size in names.sizes.items() if size is None] or names.labels
    chosen = scalars if parameters is None else [names.labels[k] for k in names.positions(parameters)]
    fixed = set(result.fixed)
    listed = [name for name in chosen if name not in fixed]
    if not listed:
        raise InputError("the fit has no free parameter to show")
    centres, widths = np.array([result.prefit.get(name, (np.nan, np.nan)) for name in listed]).T
    values = np.array([result.values[name] for name in listed])
    errors = np.array([result.errors[name] for name in listed])
    shifts = (values - centres) / widths
    spreads = errors / widths

    def place(k: int) -> tuple[bool, bool, str]:
        """The POIs come first, and then the other free parameters."""
        return listed[k] not in result.pois, listed[k] in result.prefit, listed[k].lower()

    def text(k: int) -> str:
        value = value_text(values[k], errors[k])
        return f"{value}, at a bound" if listed[k] in result.at_bound else value

    largest = np.argsort(-np.nan_to_num(np.abs(shifts), nan=np.inf), kind="stable")[:most]
    shown = np.array(sorted(largest, key=place))
    reach = _reach(shifts[shown], spreads[shown])
    with drawing(result.settings, look) as canvas:
        count = len(canvas.given_axes) if canvas.given_axes else math.ceil(len(shown) / _PER_COLUMN)
        columns = np.array_split(shown, count)
        labels_by_column = [[canvas.parameter(listed[k]) for k in column] for column in columns]
        rows = len(columns[0])
        width = sum(3.4 + width_of(labels) for labels in labels_by_column)
        axes = canvas.axes(width, 1.3 + _ROW * rows + canvas.headroom, 1, count)
        for ax, column, labels in zip(axes, columns, labels_by_column, strict=True):
            _draw_pulls(ax, shifts[column], spreads[column], [text(k) for k in column], reach)
            label_rows(ax, labels, rows)
        if canvas.is_for_paper:
            canvas.describe(axes[0], [], _ROWS_SKYLINE, axes[-1])
        elif len(shown) < len(listed):
            axes[0].set_title(f"The {len(shown)} largest of {len(listed)}")
        elif parameters is None and len(scalars) < names.size:
            axes[0].set_title("Without per-bin parameters")
    for ax in axes[1:]:  # The first column may have grown for the label.
        ax.set_ylim(axes[0].get_ylim())
    return canvas.figure


def compared_pulls(result: PullsResult, *, most: PositiveCount = 40, **look: Unpack[Look]) -> Figure:
    """The ``most`` largest pulls in the background-only and the free fit. Free parameters show their two values."""
    constrained = [item for item in result.pulls if item.is_constrained]
    free = [*result.pois, *(item for item in result.pulls if not item.is_constrained)]
    shown = [*free[: max(most - len(constrained), most // 4)], *constrained][:most]
    fits = {"Background only": [item.background for item in shown], "Free fit": [item.free for item in shown]}
    shifts = np.array([[estimate.pull for estimate in fit] for fit in fits.values()])
    spreads = np.array([[estimate.constraint for estimate in fit] for fit in fits.values()])
    with drawing(result.settings, look) as canvas:
        labels = [canvas.parameter(item.name) for item in shown]
        (ax,) = canvas.axes(6.6 + width_of(labels), 1.4 + 0.28 * len(shown) + canvas.headroom)
        reach = _reach(shifts.ravel(), spreads.ravel())
        _draw_bands(ax, reach, len(shown))
        styles = ((-1, BLUE, "s"), (1, "black", "o"))
        for (label, fit), shift, spread, (side, colour, marker) in zip(
            fits.items(), shifts, spreads, styles, strict=True
        ):
            rows = np.arange(len(shown)) + side * _APART
            ax.errorbar(shift, rows, xerr=np.nan_to_num(spread), fmt=marker, color=colour, elinewidth=1.2, label=label)
            for row in np.flatnonzero(np.isnan(shift)).tolist():
                _write(ax, side * reach / 2, row, fit[row].text(), colour)
        label_rows(ax, labels)
        if canvas.is_for_paper:
            canvas.describe(ax, [], _ROWS_SKYLINE)
        elif len(shown) < (total := len(free) + len(constrained)):
            ax.set_title(f"{len(shown)} of {total} parameters")
        canvas.legend(ax)
    return canvas.figure


def _of_pois(result: ImpactsResult | MultiImpactsResult, pois: Sequence[str] | str | None) -> list[ImpactsResult]:
    by_poi = result.pois if isinstance(result, MultiImpactsResult) else {result.poi: result}
    chosen = [by_poi[choose("POI", name, by_poi)] for name in as_list(pois or list(by_poi))]
    if 2 * len(chosen) > MAX_PANELS:
        raise InputError(f"{len(chosen)} POIs are too many for one figure; choose some with pois= or --poi")
    return chosen


def grouped_impacts(
    result: ImpactsResult | MultiImpactsResult,
    pois: Sequence[str] | str | None = None,
    *,
    most: PositiveCount = 25,
    **look: Unpack[Look],
) -> Figure:
    """The POI's total, statistical and systematic error, and the impacts of the ``most`` largest groups.

    What is in no group follows them, as MC statistics and other systematics.
    """
    chosen = _of_pois(result, pois)
    with drawing(result.settings, look) as canvas:
        groups = [_group_bars(canvas, item, most) for item in chosen]
        labels = [[*_SUMS, *(label for label, _ in ranked)] for ranked in groups]
        height = len(chosen) * (1.5 + 0.3 * max(map(len, labels)) + canvas.headroom)
        axes = canvas.axes(5.4 + max(map(width_of, labels)), height, len(chosen))
        for ax, item, ranked, names in zip(axes, chosen, groups, labels, strict=True):
            sizes = np.array([item.poi_error, item.statistical, item.systematic, *(size for _, size in ranked)])
            colours = [GREY] * len(_SUMS) + [BLUE] * len(ranked)
            bars = ax.barh(np.arange(len(sizes)), np.nan_to_num(sizes), _BAR, color=colours)
            digits = error_digits(item.poi_error) + 1
            ax.bar_label(bars, [f"{size:.{digits}f}" for size in sizes], padding=3, size=10)
            poi = canvas.parameter(item.poi)
            ax.set(xlim=(0, 1.2 * np.nanmax(sizes)), xlabel=f"Uncertainty of {poi}")
            label_rows(ax, names)
            canvas.describe(ax, [_poi_title(item, poi)], _ROWS_SKYLINE)
    return canvas.figure


def _group_bars(canvas: Canvas, result: ImpactsResult, most: int) -> list[tuple[str, float]]:
    largest = sorted(result.groups.items(), key=lambda group: -np.nan_to_num(group[1]))[:most]
    return [*((canvas.group(name), size) for name, size in largest), *result.ungrouped.items()]


def impacts(
    result: ImpactsResult | MultiImpactsResult,
    pois: Sequence[str] | str | None = None,
    *,
    most: PositiveCount = 25,
    show_prefit: bool = True,
    **look: Unpack[Look],
) -> Figure:
    """The ``most`` largest impacts, beside their pulls. Each of several POIs gets its own ranking.

    Pre-fit impacts are open boxes around the post-fit ones. Unless they were refitted, with the shift "both", they are
    the post-fit ones over their constraints, and the legend calls them linear.
    """
    chosen = _of_pois(result, pois)
    for item in chosen:
        if not item.impacts:
            raise InputError(f"no parameter has an impact on {item.poi} to show")
    with drawing(result.settings, look) as canvas:
        labels = [[canvas.parameter(impact.name) for impact in item.ranked[:most]] for item in chosen]
        height = len(chosen) * (1.7 + 0.25 * max(map(len, labels)) + canvas.headroom)
        width = 7.0 if canvas.is_for_paper else 8.4  # with the legend beside it
        axes = canvas.axes(width + max(map(width_of, labels)), height, len(chosen), 2, sharey="row")
        for item, names, left, right in zip(chosen, labels, axes[::2], axes[1::2], strict=True):
            _draw_ranking(canvas, left, right, item, names, show_prefit)
        canvas.legend(axes[1])
    return canvas.figure


def _draw_ranking(
    canvas: Canvas, left: Axes, right: Axes, result: ImpactsResult, labels: Sequence[str], show_prefit: bool
) -> None:
    poi = canvas.parameter(result.poi)
    shown = result.ranked[: len(labels)]
    shifts = np.array([item.pull for item in shown])
    spreads = np.array([item.constraint for item in shown])
    _draw_pulls(left, shifts, spreads, [value_text(item.value, item.error) for item in shown], _reach(shifts, spreads))
    changes = np.array([(item.up, item.down) for item in shown])
    prefit = _prefit_changes(result, shown) if show_prefit else np.full_like(changes, np.nan)
    _draw_impacts(right, changes, prefit, "Pre-fit" if result.prefit_impacts else "Pre-fit (linear)")
    right.set_xlabel(rf"$\Delta${poi}" if canvas.is_for_paper else f"Change of {poi}")
    label_rows(left, labels)
    if canvas.is_for_paper:
        if not right.get_shared_y_axes().joined(left, right):  # The caller's axes must keep their rows level too.
            right.sharey(left)
            right.tick_params(labelleft=False)
        canvas.describe(left, [_poi_title(result, poi)], _ROWS_SKYLINE, right)
    else:
        right.set_title(_poi_title(result, poi))
        left.set_title(
            f"{len(shown)} of {counted(len(result.impacts), 'parameter')}, {result.settings['method']} impacts"
        )


def _poi_title(result: ImpactsResult, poi: str) -> str:
    title = f"{poi} = {value_text(result.poi_value, result.poi_error)}"
    if result.expected_only:
        title = f"Expected: {title}"
    return f"{title}\nwith its bounds lifted" if result.bounds_lifted else title


def _prefit_changes(result: ImpactsResult, shown: Sequence[Impact]) -> Array:
    """[parameters, up and down]; NaN where there is none, as for a free parameter."""
    is_postfit = result.settings["method"] == "covariance" or result.settings.get("shift") == "postfit"
    if is_postfit and not result.prefit_impacts:  # To first order, an impact is proportional to its shift.
        changes = np.array([(item.up, item.down) for item in shown])
        scaled: Array = changes / np.array([[item.constraint] for item in shown])
        return np.where(np.isfinite(scaled), scaled, np.nan)
    by_name = {item.name: (item.up, item.down) for item in result.prefit_impacts}
    return np.array([by_name.get(item.name, (np.nan, np.nan)) for item in shown])


def _draw_impacts(ax: Axes, changes: Array, prefit: Array, prefit_name: str) -> None:
    """Both are [parameters, up and down]."""
    # Where both go the same way, each takes half of the row, so that neither hides the other.
    is_shared = (changes.prod(axis=1) > 0) | (prefit.prod(axis=1) > 0)
    heights = np.where(is_shared, _BAR / 2, _BAR)
    offsets = np.where(is_shared, _BAR / 4, 0.0)
    rows = np.arange(len(changes))
    # Stripes lead the eye from a name to its bars.
    stripes = [[(0, row - 0.5), (1, row - 0.5), (1, row + 0.5), (0, row + 0.5)] for row in rows[::2]]
    ax.add_collection(
        PolyCollection(stripes, color=_STRIPE, zorder=0, transform=ax.get_yaxis_transform()), autolim=False
    )
    has_prefit = np.isfinite(prefit).any()
    sides = ((r"$+1\sigma$", BLUE, rows - offsets), (r"$-1\sigma$", ORANGE, rows + offsets))
    for (label, colour, places), after, before in zip(sides, changes.T, prefit.T, strict=True):
        if not has_prefit:
            ax.barh(places, np.nan_to_num(after), heights, color=colour, label=label)
        else:
            ax.barh(places, np.nan_to_num(after), _INNER_BAR * heights, color=colour, label=f"Post-fit, {label}")
            ax.barh(
                places, np.nan_to_num(before), heights, fill=False, edgecolor=colour, label=f"{prefit_name}, {label}"
            )
    _draw_zero(ax, len(changes))
    reach = 1.1 * np.nanmax([1e-12, *np.abs(changes).ravel(), *np.abs(prefit).ravel()])
    ax.set_xlim(-reach, reach)
    ax.xaxis.set_major_locator(MaxNLocator(4, symmetric=True))
    ax.tick_params(axis="y", which="both", left=False, right=False)
