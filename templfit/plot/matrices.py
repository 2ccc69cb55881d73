"""Correlation matrices."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.kinds import PositiveCount
from templfit.infer.fit import FitResult
from templfit.plot.canvas import Look, drawing, label_rows, width_of
from templfit.plot.texts import with_minus
from templfit.workspace.simplify import SimplifiedResult

_MOST_WITH_NUMBERS = 30  # rows
_LEAST_WRITTEN = 0.1
_ROUNDING = 1e-9  # A smaller correlation is none.
_LABEL_WIDTH = 5.0  # inches, of an experiment's label in one line
_DARK = 0.6  # A stronger correlation is written in white.


def correlations(
    result: FitResult | SimplifiedResult,
    parameters: Sequence[str] | str | None = None,
    *,
    most: PositiveCount = 24,
    **look: Unpack[Look],
) -> Figure:
    """Of the POIs and the ``most`` correlated parameters of a fit; or of the bins of a simplified likelihood."""
    if isinstance(result, FitResult):
        names = result.values.names
        positions = result.saved_positions() if parameters is None else names.positions(parameters)
        labels = [names.labels[k] for k in positions]
        matrix = result.correlation.block(positions, positions)
    else:
        labels = list(result.bins)
        variances = result.covariance.diagonal()
        matrix = result.covariance / np.sqrt(np.outer(variances, variances))
    if not labels:
        raise InputError("no parameter has an error, so there are no correlations")
    strengths = np.nan_to_num(np.abs(matrix - np.eye(len(labels)))).max(axis=1)
    if isinstance(result, FitResult):
        strengths[np.isin(labels, result.pois)] += 1
    shown = np.sort(np.argsort(-strengths, kind="stable")[:most])
    correlated = shown[strengths[shown] > _ROUNDING]
    if isinstance(result, FitResult) and parameters is None and len(correlated) > 1:
        shown = correlated  # The others, such as a masked channel's own, would be empty rows.
    matrix = matrix[np.ix_(shown, shown)]
    has_numbers = len(shown) <= _MOST_WITH_NUMBERS
    with drawing(result.settings, look) as canvas:
        texts = [canvas.parameter(labels[k]) for k in shown]
        least = 2.6 if canvas.experiment_label() is None else _LABEL_WIDTH
        side = max(least, len(shown) * (0.42 if has_numbers else 0.18)) + width_of(texts)
        (ax,) = canvas.axes(side + 1.3, side + 0.5)
        places = np.arange(len(shown))
        image = ax.pcolormesh(places, places, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        if has_numbers:
            _write_numbers(ax, matrix)
        label_rows(ax, texts)
        ax.set_xticks(places, texts, rotation=90)
        ax.tick_params(which="both", bottom=False, top=False)
        ax.set_ylim(len(shown) - 0.5, -0.5)
        if canvas.is_for_paper:
            canvas.label_on_top(ax)
        elif len(shown) < len(labels):
            ax.set_title(f"{len(shown)} of {len(labels)}")
        canvas.figure.colorbar(image, ax=ax, label="Correlation", aspect=30)
    return canvas.figure


def _write_numbers(ax: Axes, matrix: Array) -> None:
    for (row, column), value in np.ndenumerate(matrix):
        if row != column and abs(value) >= _LEAST_WRITTEN:
            text = with_minus(f"{value:.2f}")
            colour = "white" if abs(value) > _DARK else "black"
            ax.text(column, row, text, ha="center", va="center", size=8, color=colour, in_layout=False)
