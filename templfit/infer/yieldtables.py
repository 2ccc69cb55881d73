"""Yields as tables of text, Markdown, LaTeX and CSV."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from templfit.base.latex import can_typeset, latex_text
from templfit.base.tables import Table, cell, shown_names, significant, with_error

DATA = "data"
STYLES = ("text", "markdown", "latex", "csv")
_CSV_COLUMNS = ("channel", "bin", "kind", "name", "value", "error")
_DATA_DIGITS = 4  # of data that are not counts, such as Asimov data
_KINDS_IN_ORDER = ("sample", "group", "sum", DATA)


class Entry(NamedTuple):
    channel: str
    bin: int | None  # None for the whole channel
    kind: str
    name: str
    value: float
    error: float
    channel_label: str = ""
    label: str = ""

    def text(self) -> str:
        if self.kind != DATA:
            return with_error(self.value, self.error)
        if math.isnan(self.value):
            return "blinded"
        return f"{self.value:.0f}" if float(self.value).is_integer() else significant(self.value, _DATA_DIGITS)


def _texts(labels: Mapping[str, str], in_latex: bool) -> dict[str, str]:
    """What to show for each name."""
    if not in_latex:
        return shown_names(labels)
    return {name: latex_text(text, is_label=text != name) for name, text in shown_names(labels, can_typeset).items()}


def as_grid(entries: Iterable[Entry], in_latex: bool = False) -> tuple[list[str], list[list[str]]]:
    """A header with a column for each channel or bin, and a row for each sample, group and sum."""
    entries = list(entries)
    channel_texts = _texts({entry.channel: entry.channel_label for entry in entries}, in_latex)
    labels = {entry.name: entry.label for entry in entries if entry.label}
    row_texts = _texts({entry.name: labels.get(entry.name, "") for entry in entries}, in_latex)
    columns: dict[str, dict[tuple[str, str], str]] = {}
    for entry in entries:
        channel = channel_texts[entry.channel]
        title = channel if entry.bin is None else f"{channel} bin {entry.bin}"
        columns.setdefault(title, {})[entry.kind, entry.name] = entry.text()
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = [
        [row_texts[name], *(column.get((kind, name), "-") for column in columns.values())]
        for kind, name in sorted(keys, key=lambda key: _KINDS_IN_ORDER.index(key[0]))
    ]
    return ["", *columns], rows


def as_text(entries: Iterable[Entry], style: str) -> str:
    if style == "csv":
        return _as_csv(entries)
    header, rows = as_grid(entries, in_latex=style == "latex")
    if style == "markdown":
        rows = [[_markdown_text(name), *cells] for name, *cells in rows]
        return Table("", [_markdown_text(title) for title in header], rows).render("pipe")
    if style == "latex":
        rows = [[name, *(text.replace("±", r"$\pm$") for text in cells)] for name, *cells in rows]
        return Table("", header, rows).render("latex_raw")
    return Table("", header, rows).render("simple")


def _as_csv(entries: Iterable[Entry]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for entry in entries:
        numbers = ["" if math.isnan(number) else float(number) for number in (entry.value, entry.error)]
        writer.writerow([_csv_text(entry.channel), entry.bin, entry.kind, _csv_text(entry.name), *numbers])
    return text.getvalue().removesuffix("\n")


def _csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + cell(text) if text.lstrip().startswith(("=", "+", "-", "@")) else cell(text)


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&])", r"\\\1", cell(text))
