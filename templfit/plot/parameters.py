"""Figures with a row for each parameter or channel."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from templfit.base.errors import InputError
from templfit.base.kinds import PositiveCount
from templfit.base.tables import error_digits, with_error
from templfit.infer.fit import FitResult
from templfit.infer.impacts import ImpactsResult
from templfit.infer.regions import Piece
from templfit.plot.canvas import BANDS, BLUE, ORANGE, RED, Look, drawing, expect, label_rows, width_of
from templfit.plot.pieces import piece_texts

_ROW = 0.21  # inches
_PER_COLUMN = 60
_PULL = r"$(\hat\theta - \theta_0)\,/\,\Delta\theta$"


def _draw_pulls(ax: Any, pulls: Any, errors: Any, texts: Sequence[str], reach: float) -> None:
    """A row without a pull has its value as text."""
    for sigmas in (2, 1):
        ax.axvspan(-sigmas, sigmas, color=BANDS[sigmas - 1], alpha=0.55, linewidth=0)
    ax.axvline(0, color="black", linewidth=0.6)
    ax.errorbar(pulls, np.arange(len(texts)), xerr=np.nan_to_num(errors), fmt="o", color="black", elinewidth=1.2)
    for row in np.flatnonzero(np.isnan(pulls)):
        ax.text(
            0,
            row,
            texts[int(row)],
            ha="center",
            va="center",
            size=9,
            zorder=6,
            bbox={"facecolor": "white", "linewidth": 0, "pad": 0.8},
        )
    ax.set(xlim=(-reach, reach), xlabel=_PULL)


def _reach(pulls: Any, errors: Any) -> float:
    return float(np.nanmax([2.4, *(1.05 * (np.abs(pulls) + np.minimum(np.nan_to_num(errors), 2)))]))


def _value_text(value: float, error: float) -> str:
    return "blinded" if np.isnan(value) else with_error(value, error)


def _interval_text(value: float, down: float, up: float) -> str:
    digits = error_digits(min((own for own in (down, up) if own > 0), default=1.0))
    return f"{value:z.{digits}f}  -{down:.{digits}f}  +{up:.{digits}f}"


def pulls(
    result: FitResult, parameters: Sequence[str] | str | None = None, *, most: PositiveCount = 480, **look: Unpack[Look]
) -> Figure:
    """The pull and constraint of each scalar that was fitted; of the ``most`` largest. A free one shows its value."""
    expect(result, "fit")
    names, fixed = result.values.names, set(result.fixed)
    scalars = [name for name, size in names.sizes.items() if size is None] or names.labels
    listed = scalars if parameters is None else [names.labels[k] for k in names.positions(parameters)]
    if not (listed := [name for name in listed if name not in fixed]):
        raise InputError("the fit has no free parameter to show")
    centres, widths = np.array([result.prefit.get(name, (np.nan, np.nan)) for name in listed]).T
    values, errors = (np.array([own[name] for name in listed]) for own in (result.values, result.errors))
    shifts, spreads = (values - centres) / widths, errors / widths
    shown = np.argsort(-np.nan_to_num(np.abs(shifts), nan=np.inf), kind="stable")[:most]
    shown = np.array(
        sorted(shown, key=lambda k: (listed[k] not in result.pois, listed[k] in result.prefit, listed[k].lower()))
    )
    with drawing(result, **look) as canvas:
        columns = np.array_split(
            shown, -(-len(shown) // _PER_COLUMN) if look.get("ax") is None else np.size(look["ax"])
        )
        labels = [[canvas.name(listed[k]) for k in column] for column in columns]
        axes = canvas.axes(sum(3.4 + width_of(own) for own in labels), 1.3 + _ROW * len(columns[0]), 1, len(columns))
        for ax, column, own in zip(axes, columns, labels, strict=True):
            texts = [
                _value_text(values[k], errors[k]) + ", at a bound" * (listed[k] in result.at_bound) for k in column
            ]
            _draw_pulls(ax, shifts[column], spreads[column], texts, _reach(shifts[shown], spreads[shown]))
            label_rows(ax, own, len(columns[0]))
        if len(shown) < len(listed):
            axes[0].set_title(f"The {len(shown)} largest of {len(listed)}")
        elif parameters is None and len(scalars) < names.size:
            axes[0].set_title("Without per-bin parameters")
    return canvas.figure


def impacts(result: ImpactsResult, *, most: PositiveCount = 25, **look: Unpack[Look]) -> Figure:
    """The ``most`` largest impacts, beside their pulls."""
    expect(result, "impacts")
    if not (shown := result.impacts[:most]):
        raise InputError(f"no parameter has an impact on {result.poi} to show")
    up, down, values, errors, shifts, spreads = np.array([item[1:] for item in shown]).T
    with drawing(result, **look) as canvas:
        labels, poi = [canvas.name(item.name) for item in shown], canvas.name(result.poi)
        left, right = canvas.axes(7.8 + width_of(labels), 1.7 + 0.25 * len(shown), 1, 2, sharey=True)
        _draw_pulls(left, shifts, spreads, list(map(_value_text, values, errors)), _reach(shifts, spreads))
        # Where both go the same way, neither hides the other.
        same = up * down > 0
        for changes, side, colour, label in ((up, -1, BLUE, r"$\theta$ up"), (down, 1, ORANGE, r"$\theta$ down")):
            right.barh(
                np.arange(len(shown)) + 0.19 * side * same,
                np.nan_to_num(changes),
                0.76 - 0.38 * same,
                color=colour,
                label=label,
            )
        reach = 1.1 * np.nanmax([1e-12, *np.abs(up), *np.abs(down)])
        right.axvline(0, color="black", linewidth=0.6)
        right.set(
            xlim=(-reach, reach),
            xlabel=f"Change of {poi}",
            title=f"{poi} = {_value_text(result.poi_value, result.poi_error)}"
            + "\nwith its bounds lifted" * result.bounds_lifted,
        )
        right.xaxis.set_major_locator(MaxNLocator(4, symmetric=True))
        right.tick_params(axis="y", which="both", left=False, right=False)
        left.set_title(f"{len(shown)} of {len(result.impacts)} parameters, {result.settings['method']} impacts")
        label_rows(left, labels)
        canvas.legend(right)
    return canvas.figure


def correlations(
    result: Any, parameters: Sequence[str] | str | None = None, *, most: PositiveCount = 24, **look: Unpack[Look]
) -> Figure:
    """Of the POIs and the ``most`` correlated parameters of a fit; or of the bins of a simplified likelihood."""
    expect(result, "fit", "simplified")
    if result.kind == "fit":
        names = result.values.names
        positions = result.saved_positions() if parameters is None else names.positions(parameters)
        labels, matrix = [names.labels[k] for k in positions], result.correlation.block(positions, positions)
    else:
        labels, matrix = list(result.bins), result.covariance / np.sqrt(np.outer(*[result.covariance.diagonal()] * 2))
    if not labels:
        raise InputError("no parameter has an error, so there are no correlations")
    strength = np.nan_to_num(np.abs(matrix - np.eye(len(labels)))).max(axis=1) + np.isin(
        labels, getattr(result, "pois", ())
    )
    shown = np.sort(np.argsort(-strength, kind="stable")[:most])
    with drawing(result, **look) as canvas:
        texts, matrix = [canvas.name(labels[k]) for k in shown], matrix[np.ix_(shown, shown)]
        side = max(2.6, len(shown) * (0.38 if len(shown) <= 30 else 0.18)) + width_of(texts)
        (ax,) = canvas.axes(side + 1.3, side + 0.5)
        image = ax.pcolormesh(*[np.arange(len(shown))] * 2, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        for row, column in (
            np.argwhere((np.abs(matrix) >= 0.1) & ~np.eye(len(shown), dtype=bool)) if len(shown) <= 30 else ()
        ):
            colour = "white" if abs(matrix[row, column]) > 0.6 else "black"
            ax.text(
                column,
                row,
                f"{matrix[row, column]:.2f}".replace("0.", "."),
                ha="center",
                va="center",
                size=8,
                color=colour,
                in_layout=False,
            )
        label_rows(ax, texts)
        ax.set_xticks(range(len(shown)), texts, rotation=90)
        ax.tick_params(which="both", bottom=False, top=False)
        ax.set(ylim=(len(shown) - 0.5, -0.5), title=f"{len(shown)} of {len(labels)}" * (len(shown) < len(labels)))
        canvas.figure.colorbar(image, ax=ax, label="Correlation", aspect=30)
    return canvas.figure


def _pieces_text(value: float, pieces: Sequence[Piece]) -> str:
    if len(pieces) == 1:
        low, high = pieces[0]
        return _interval_text(value, abs(value - low), abs(high - value))
    return f"{value:z.3g} in " + ", ".join(piece_texts(pieces))


def forest(result: Any, **look: Unpack[Look]) -> Figure:
    """Values with their errors: of each channel's POI, of intervals with all their pieces, or of derived quantities."""
    expect(result, "compatibility", "interval", "derived")
    if result.kind == "interval":
        values = dict(result.best)
        pieces = [result.pieces[name] for name in values]
        texts = list(map(_pieces_text, values.values(), pieces))
    else:
        values = dict(result.values)
        errors = [result.errors[name] for name in values]
        pieces = [[(value - error, value + error)] for value, error in zip(values.values(), errors, strict=True)]
        texts = list(map(_value_text, values.values(), errors))
    centres = np.array(list(values.values()))
    rows = np.arange(len(values))
    ends = np.concatenate(pieces)
    piece_rows = np.repeat(rows, list(map(len, pieces)))
    finite = np.append(ends[np.isfinite(ends)], centres[np.isfinite(centres)])
    margin = 0.08 * (np.ptp(finite) or 1) if finite.size else 0
    low, high = (finite.min() - margin, finite.max() + margin) if finite.size else (0, 1)
    with drawing(result, **look) as canvas:
        labels = list(map(canvas.name, values))
        (ax,) = canvas.axes(max(6.6, 4.4 + width_of(texts)) + width_of(labels), 1.4 + 0.28 * len(labels))
        shown = ends.clip(low, high)
        ax.errorbar(
            shown.mean(axis=1), piece_rows, xerr=np.ptp(shown, axis=1) / 2, fmt="none", color="black", capsize=3
        )
        ax.plot(centres, rows, "o", color="black")
        for side, edge, arrow in ((0, low, "<"), (1, high, ">")):
            open_rows = piece_rows[np.isinf(ends[:, side])]
            if open_rows.size:
                ax.plot(np.full(len(open_rows), edge), open_rows, arrow, color="black", clip_on=False)
        label_rows(ax, labels)
        label_rows(beside := ax.twinx(), texts)
        beside.grid(False)
        ax.set(xlim=(low, high), xlabel="Value")
        if result.kind == "compatibility":
            ax.axvspan(*shown[-1], color=BLUE, alpha=0.25, linewidth=0)
            ax.plot(centres[-1], rows[-1], "D", color=RED, markersize=7, zorder=5)
            ax.set(xlabel=canvas.name(result.poi), title=f"Compatibility: p = {result.p_value:.2g}")
        elif result.kind == "interval":
            ax.set_title(f"Intervals at {100 * result.cl:.3g}% CL")
    return canvas.figure
