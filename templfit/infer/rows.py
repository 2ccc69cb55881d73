"""Parts of tables that several results share."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from templfit.base.tables import Table
from templfit.infer.asymptotics import SIGMA_QUANTILES
from templfit.infer.encoding import numbers
from templfit.infer.result import Result

Cell = str | float | None
Item = TypeVar("Item")

_QUANTILE_NAMES = dict(zip(SIGMA_QUANTILES, ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"], strict=True))


def median_of(quantiles: Sequence[float], values: Sequence[Item]) -> Item | None:
    return dict(zip(quantiles, values, strict=True)).get(0.5)


def band_rows(quantiles: Sequence[float], *columns: Sequence[float]) -> list[list[Cell]]:
    """A row for each quantile, with its entry of each column."""
    rows: list[list[Cell]] = []
    for quantile, *cells in zip(quantiles, *columns, strict=True):
        name = _QUANTILE_NAMES.get(quantile, f"{quantile:.1%}")
        rows.append([f"expected {name}", *cells])
    return rows


def observed_rows(result: Result, *cells: Cell) -> list[list[Cell]]:
    """One row, or none if the test has no observed result."""
    return [] if result.expected_only else [["observed", *cells]]


def summary_table(title: str, summaries: Mapping[str, Mapping[str, object]], keys: Sequence[str]) -> Table:
    """A row for each parameter, with these numbers of its summary."""
    rows = [[name, *(numbers(summary[key]) for key in keys)] for name, summary in summaries.items()]
    return Table(title, ["parameter", *(key.replace("_", " ") for key in keys)], rows)
