"""The result of ``yields``, as histograms and tables."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Document
from templfit.base.tables import Table, cell, with_error
from templfit.infer.result import Result, numbers

BACKGROUND, TOTAL, DATA = "total background", "total", "data"
STYLES = ("text", "markdown", "latex", "csv")
_MOST_COLUMNS = 6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class YieldsResult(Result):
    """Each channel has its name, axes, data (NaN where blinded), masked bins and rows.

    A row has a name, a kind ("sample", "group" or "sum"), values and errors by bin, a total and a total_error.
    """

    kind = "yields"
    channels: Any

    @classmethod
    def arguments(cls, document: Document) -> dict[str, Any]:
        def row(item: Document) -> Document:
            by_bin = {key: np.array(numbers(item[key])) for key in ("values", "errors")}
            return {**item, **by_bin, **{key: numbers(item[key]) for key in ("total", "total_error")}}

        return {
            "channels": [
                {
                    **c,
                    "data": np.array(numbers(c["data"])),
                    "masked": np.array(c["masked"]),
                    "rows": list(map(row, c["rows"])),
                }
                for c in document["channels"]
            ]
        }

    def channel(self, name: str) -> Mapping[str, Any]:
        known: dict[str, Mapping[str, Any]] = {channel["name"]: channel for channel in self.channels}
        return known[choose("channel", name, known)]

    def row(self, channel: str, name: str = TOTAL) -> Mapping[str, Any]:
        """A sample, a group, "total background" or "total"."""
        known: dict[str, Mapping[str, Any]] = {row["name"]: row for row in self.channel(channel)["rows"]}
        return known[choose("sample", name, known)]

    def hist(self, channel: str, name: str = TOTAL) -> Any:
        """A row, or "data", as a ``hist.Hist`` with the squared errors as variances."""
        import hist

        own = self.channel(channel)
        values, variances = (
            (own["data"],) * 2
            if name == DATA
            else (self.row(channel, name)["values"], self.row(channel, name)["errors"] ** 2)
        )
        specs = own["axes"] or [{"edges": range(len(values) + 1)}]
        axes = [
            hist.axis.Variable(list(spec["edges"]), name=spec.get("name", ""), label=spec.get("label", ""), flow=False)
            for spec in specs
        ]
        made = hist.Hist(*axes, storage=hist.storage.Weight(), label=name)
        made[...] = np.stack([values, variances], axis=-1).reshape(*made.shape, 2)
        return made

    def _cells(self, per_bin: bool) -> Iterator[tuple[str, int | None, str, str, float, float]]:
        """Channel, bin, kind, name, value and error."""
        for channel in self.channels:
            for k in range(len(channel["data"])) if per_bin else [None]:
                for row in channel["rows"]:
                    pair = (row["total"], row["total_error"]) if k is None else (row["values"][k], row["errors"][k])
                    yield channel["name"], k, row["kind"], row["name"], *pair
                yield (
                    channel["name"],
                    k,
                    DATA,
                    DATA,
                    channel["data"].sum() if k is None else channel["data"][k],
                    math.nan,
                )

    def _grid(self, per_bin: bool) -> tuple[list[str], list[list[str]]]:
        columns: dict[str, dict[tuple[str, str], str]] = {}
        for channel, k, kind, name, value, error in self._cells(per_bin):
            text = with_error(value, error) if kind != DATA else "blinded" if math.isnan(value) else f"{value:.10g}"
            columns.setdefault(channel if k is None else f"{channel} bin {k}", {})[kind, name] = text
        order = ("sample", "group", "sum", DATA)
        keys = sorted(
            dict.fromkeys(key for column in columns.values() for key in column), key=lambda key: order.index(key[0])
        )
        return ["", *columns], [[key[1], *(column.get(key, "-") for column in columns.values())] for key in keys]

    def tables(self) -> Iterator[Table]:
        header, rows = self._grid(False)
        for first in range(1, len(header), _MOST_COLUMNS):
            part = slice(first, first + _MOST_COLUMNS)
            title = "Post-fit yields" if self.settings["postfit"] else "Pre-fit yields"
            yield Table(title, ["", *header[part]], [[row[0], *row[part]] for row in rows if set(row[part]) != {"-"}])

    def table(self, style: str = "text", *, per_bin: bool = False) -> str:
        """As "text", "markdown", "latex" or "csv". CSV has one line for each number, at full precision."""
        if choose("style", style, STYLES) == "csv":
            out = io.StringIO()
            lines = (
                [_csv_text(c), k, kind, _csv_text(name), *("" if math.isnan(v) else float(v) for v in pair)]
                for c, k, kind, name, *pair in self._cells(per_bin)
            )
            csv.writer(out, lineterminator="\n").writerows(
                [["channel", "bin", "kind", "name", "value", "error"], *lines]
            )
            return out.getvalue().removesuffix("\n")
        if per_bin and sum(len(channel["data"]) for channel in self.channels) > 10_000:
            raise InputError("a table of more than 10,000 bins must be CSV")
        header, rows = self._grid(per_bin)
        if style == "markdown":
            header, rows = list(map(_markdown_text, header)), [[_markdown_text(row[0]), *row[1:]] for row in rows]
        if style == "latex":
            header, rows = (
                list(map(_latex_text, header)),
                [[_latex_text(row[0]), *(text.replace("±", r"$\pm$") for text in row[1:])] for row in rows],
            )
        return Table("", header, rows).render({"text": "simple", "markdown": "pipe", "latex": "latex_raw"}[style])


def _csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + cell(text) if text.lstrip().startswith(("=", "+", "-", "@")) else cell(text)


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&])", r"\\\1", cell(text))


def _latex_text(text: str) -> str:
    words = {
        "\\": "textbackslash",
        "~": "textasciitilde",
        "^": "textasciicircum",
        "<": "textless",
        ">": "textgreater",
        "|": "textbar",
    }
    escaped = re.sub(
        r"[\\~^<>|&%$#_{}]", lambda sign: f"\\{words[sign[0]]}{{}}" if sign[0] in words else "\\" + sign[0], cell(text)
    )
    return "{}" * escaped.startswith(("[", "*")) + escaped  # After a line break, these would be read as its options.
