"""Histograms in a table, with a row for each bin. Its last two columns are numbers, and those before them labels."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError, listing, located, suggest
from templfit.base.files import read_text
from templfit.formats.datacard.words import number
from templfit.formats.rootfile import RootHistogram

_SUFFIXES = (".csv", ".json", ".html", ".pkl", ".xlsx", ".h5", ".parquet")  # that Combine gives to pandas
_DEFAULT_COLUMNS = "sum_w:sum_ww"
_NOMINAL = "nominal"
_USUAL_LABELS = 3  # channel, process and systematic
_FEWEST_COLUMNS = 4  # a label, the bin, and the two sums

_Label = str | float
_JsonTable = dict[str, dict[str, _Label]] | list[dict[str, _Label]]


def is_table(file: str) -> bool:
    """A sheet or a key may follow the name, after a colon."""
    return file.partition(":")[0].endswith(_SUFFIXES)


class ShapeTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        header, *rows = _rows(path) or [[]]
        if len(header) < _FEWEST_COLUMNS:
            raise InputError(f"{path}: expected a header such as channel,process,systematic,bin,sum_w,sum_ww")
        self._sums = header[-2:]
        self._bins: dict[tuple[_Label, ...], list[Sequence[str]]] = defaultdict(list)
        for position, row in enumerate(rows, 1):
            if len(row) != len(header):
                raise InputError(f"{path}: row {position} has {len(row)} cells for {len(header)} columns")
            self._bins[tuple(map(_label, row[:-3]))].append(row[-2:])

    def has(self, name: str) -> bool:
        return _labels(name) in self._bins

    def histogram(self, name: str) -> RootHistogram:
        """``name`` is LABEL:LABEL:..., and perhaps ,CONTENTS:VARIANCES. The bins are in the order of the rows."""
        if not self.has(name):
            known = (":".join(map(str, labels)) for labels in self._bins)
            raise InputError(f"there are no rows {name!r} in {str(self._path)!r}{suggest(name, known)}")
        columns = (name.partition(",")[2] or _DEFAULT_COLUMNS).split(":")
        if len(columns) != 2 or not set(columns) <= set(self._sums):
            raise InputError(f"{self._path}: the last two columns are {listing(self._sums)}, not {listing(columns)}")
        with located(f"{self._path}: {name!r}"):
            sums = np.array([[number(cell) for cell in row] for row in self._bins[_labels(name)]])
        values, variances = (sums[:, self._sums.index(column)] for column in columns)
        # Combine fills a TH1F.
        return RootHistogram(values.astype(np.float32).astype(float), variances, [np.arange(len(values) + 1.0)])


def _label(cell: str) -> _Label:
    """A mass of 125 is also one of 125.0."""
    with suppress(InputError):
        return number(cell)
    return cell


def _labels(name: str) -> tuple[_Label, ...]:
    words = name.partition(",")[0].split(":")
    if len(words) < _USUAL_LABELS:
        words.append(_NOMINAL)
    return tuple(map(_label, words))


def _rows(path: Path) -> list[list[str]]:
    """The header is the first."""
    if path.suffix == ".csv":
        return _csv_rows(path)
    if path.suffix == ".json":
        return _json_rows(path)
    cause = "a pickle can run code, so it is not read" if path.suffix == ".pkl" else "this kind of table is not read"
    raise InputError(f"{path}: {cause}; save it as CSV, with pandas' to_csv")


def _csv_rows(path: Path) -> list[list[str]]:
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(read_text(path), newline=""))]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from None
    return [row for row in rows if any(row)]


def _json_rows(path: Path) -> list[list[str]]:
    """As pandas writes it: by columns, or by records."""
    try:
        table: _JsonTable = msgspec.convert(jsontext.read(path), _JsonTable)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not a table by columns or records: {error}") from None
    if isinstance(table, dict):
        columns = list(table.values())
        header = list(table)
        rows = [[cells.get(key, "") for cells in columns] for key in next(iter(columns), ())]
    else:
        header = list(next(iter(table), ()))
        rows = [[record.get(name, "") for name in header] for record in table]
    return [header, *([str(cell) for cell in row] for row in rows)]
