"""Yields as tables of text, Markdown, LaTeX and CSV."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from templfit.base.tables import Table, cell, shown_name, with_error

DATA = "data"
STYLES = ("text", "markdown", "latex", "csv")
_CSV_COLUMNS = ("channel", "bin", "kind", "name", "value", "error")
_KINDS_IN_ORDER = ("sample", "group", "sum", DATA)
_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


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
        return "blinded" if math.isnan(self.value) else f"{self.value:.10g}"


def _distinct_texts(labels: Mapping[str, str]) -> dict[str, str]:
    """What to show for each name. A label that could stand for another name too gives way to the name."""
    texts = {name: shown_name(name, label) for name, label in labels.items()}
    uses = Counter(texts.values())
    return {name: text if uses[text] == 1 and text not in labels else name for name, text in texts.items()}


def as_grid(entries: Iterable[Entry]) -> tuple[list[str], list[list[str]]]:
    """A header with a column for each channel or bin, and a row for each sample, group and sum."""
    entries = list(entries)
    channel_texts = _distinct_texts({entry.channel: entry.channel_label for entry in entries})
    labels = {entry.name: entry.label for entry in entries if entry.label}
    row_texts = _distinct_texts({entry.name: labels.get(entry.name, "") for entry in entries})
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
    header, rows = as_grid(entries)
    if style == "markdown":
        rows = [[_markdown_text(name), *cells] for name, *cells in rows]
        return Table("", [_markdown_text(title) for title in header], rows).render("pipe")
    if style == "latex":
        rows = [[_latex_text(name), *(text.replace("±", r"$\pm$") for text in cells)] for name, *cells in rows]
        return Table("", [_latex_text(title) for title in header], rows).render("latex_raw")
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


def _latex_text(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        sign = match[0]
        return f"\\{_LATEX_WORDS[sign]}{{}}" if sign in _LATEX_WORDS else "\\" + sign

    escaped = re.sub(r"[\\~^<>|&%$#_{}]", escape, cell(text))
    if escaped.startswith(("[", "*")):  # After a line break, these would be read as its options.
        return "{}" + escaped
    return escaped
