"""Parts of tables that several results share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar, cast

from templfit.base.tables import Table, distinct_digits, rounded, shown_names, significant, value_and_error
from templfit.infer.asymptotics import SIGMA_QUANTILES
from templfit.infer.encoding import numbers
from templfit.infer.result import Result
from templfit.infer.settings import parameter_label

Cell = str | float | None
Item = TypeVar("Item")

_QUANTILE_NAMES = dict(zip(SIGMA_QUANTILES, ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"], strict=True))


def median_of(quantiles: Sequence[float], values: Sequence[Item]) -> Item | None:
    return dict(zip(quantiles, values, strict=True)).get(0.5)


class Labels:
    """What the tables of a result show for a name."""

    def __init__(self, result: Result) -> None:
        settings = result.settings
        self._parameters = shown_names(settings.get("parameter_labels", {}))
        self._channels = shown_names(settings.get("channel_labels", {}))
        self._groups = shown_names(cast(Mapping[str, str], settings.get("figures", {}).get("group_labels", {})))

    def parameter(self, name: str) -> str:
        return parameter_label(self._parameters, name) or name

    def channel(self, name: str) -> str:
        return self._channels.get(name, name)

    def group(self, name: str) -> str:
        """A group may also be a single parameter."""
        return self._groups.get(name) or self.parameter(name)


def band_rows(quantiles: Sequence[float], cells: Iterable[Sequence[Cell]]) -> list[list[Cell]]:
    """A row for each quantile, with its cells."""
    rows: list[list[Cell]] = []
    for quantile, of_quantile in zip(quantiles, cells, strict=True):
        name = _QUANTILE_NAMES.get(quantile, f"{quantile:.1%}")
        rows.append([f"expected {name}", *of_quantile])
    return rows


def observed_rows(result: Result, *cells: Cell) -> list[list[Cell]]:
    """One row, or none if the test has no observed result."""
    return [] if result.expected_only else [["observed", *cells]]


def toy_cells(value: float, error: float, is_upper_bound: bool) -> list[str]:
    """A number from toys, and its error."""
    cells = value_and_error(value, error)
    return [f"< {significant(value)}", cells[1]] if is_upper_bound else cells


def two_decimals(z: float) -> str:
    return significant(z) if math.isnan(z) else f"{z:z.2f}"


def range_texts(ranges: Sequence[Sequence[float]]) -> list[list[str]]:
    """With the digits that tell all ends apart."""
    digits = distinct_digits(end for ends in ranges for end in ends)
    return [[significant(end, digits) for end in ends] for ends in ranges]


def summary_table(
    title: str, result: Result, summaries: Mapping[str, Mapping[str, object]], errors: Mapping[str, str | None]
) -> Table:
    """A row for each parameter. ``errors`` has for each column the one that sets its digits, if any does."""
    labels = Labels(result)
    rows = []
    for name, saved in summaries.items():
        summary = numbers({key: saved[key] for key in errors})
        cells = [
            rounded(summary[key], summary[error]) if error else significant(summary[key])
            for key, error in errors.items()
        ]
        rows.append([labels.parameter(name), *cells])
    return Table(title, ["parameter", *(key.replace("_", " ") for key in errors)], rows)
