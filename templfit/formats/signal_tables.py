"""Tables with a row for each signal, and its yields in the columns."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, listing, located, nearest, suggest
from templfit.edit.yields import as_numbers, check_yields
from templfit.formats.event_tables import Table, open_table
from templfit.model.declared_model import DeclaredModel
from templfit.model.parts import MAX_MAGNITUDE

NAME = "name"  # the column of the signals' names
_INDEX_COLUMNS = ("", "Unnamed: 0")  # as pandas writes and reads the numbers of its rows


@dataclass(frozen=True, eq=False)
class SignalTable:
    names: Sequence[str]
    labels: Sequence[str]
    values: Array  # [signals, labels]
    yields: Mapping[str, Array]  # by channel, [signals, bins]

    def digest(self) -> str:
        found = hashlib.sha256(repr([self.names, self.labels, list(self.yields)]).encode())
        for numbers in (self.values, *self.yields.values()):
            found.update(numbers.tobytes())
        return found.hexdigest()


class _Place(NamedTuple):
    channel: str
    bin: int | None  # None for a column that has the whole channel


def read_signals(source: object, workspace: DeclaredModel, labels: Sequence[str]) -> SignalTable:
    """``labels`` names the columns that describe a signal, such as its masses. Any other must be understood."""
    is_file = isinstance(source, str | os.PathLike)
    bins = {channel.name: channel.bins for channel in workspace.channels}
    table = _opened(source, bins)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the table of signals"
    has_names = table.has(NAME) and NAME not in bins and NAME not in labels
    with located(name):
        for label in labels:
            if not table.has(label):
                raise InputError(f"there is no column {label!r}{suggest(label, map(str, table.columns))}")
        others = [str(key) for key in table.columns if key not in labels and not (has_names and key == NAME)]
        places = {column: _place(column, bins) for column in others if column not in _INDEX_COLUMNS}
        if not places:
            raise InputError("no column has yields; name them CHANNEL[BIN], counting from 0")
    wanted = [*labels, *places]
    # A file's reader names the file itself.
    columns = table.read(dict.fromkeys(wanted)) if is_file else _in_memory(table, wanted, name)
    with located(name):
        names = table.texts(NAME) if has_names else None
        count = _count(columns, names)
        yields = {channel: _yields(channel, bins[channel], places, columns) for channel, _ in places.values()}
        values = _values(labels, columns, count)
    return SignalTable(names or list(map(str, range(count))), labels, values, yields)


def _opened(source: object, bins: Mapping[str, int]) -> Table:
    if isinstance(source, list | tuple | Iterator):
        return Table(_by_column(list(source), bins))
    if isinstance(source, np.ndarray) and source.dtype.names is None:
        raise InputError("an array of signals needs its channel's name: give {CHANNEL: array}")
    return open_table(source)


def _by_column(rows: Sequence[object], bins: Mapping[str, int]) -> dict[str, list[object]]:
    mappings = [row for row in rows if isinstance(row, Mapping)]
    if not rows or len(mappings) < len(rows):
        raise InputError("a list of signals needs, for each, its yields by channel")
    columns: dict[str, list[object]] = {key: [] for row in mappings for key in row}
    for number, row in enumerate(mappings):
        for key, column in columns.items():
            if key in bins:
                column.append(np.ravel(np.array(row[key], object)) if key in row else np.zeros(bins[key]))
            elif key in row:
                column.append(row[key])
            else:
                raise InputError(f"signal {number} has no {key!r}, though others have")
    return columns


def _place(column: str, bins: Mapping[str, int]) -> _Place:
    if column in bins:
        return _Place(column, None)
    channel, _, digits = column.removesuffix("]").rpartition("[")
    if not (column.endswith("]") and digits.isdecimal() and channel in bins):
        raise InputError(f"the column {column!r} is no channel or bin of one{_hint(column, bins)}")
    if int(digits) >= bins[channel]:
        raise InputError(f"there is no bin {column!r}: those of this channel count from 0 to {bins[channel] - 1}")
    return _Place(channel, int(digits))


def _hint(column: str, bins: Mapping[str, int]) -> str:
    numbered = re.fullmatch(r"(.+?)[\W_]*(?:bin)?[\W_]*(\d+)\W?", column)
    if numbered and (channel := nearest(numbered[1], bins)):
        return f"; did you mean '{channel}[{numbered[2]}]'? Bins count from 0"
    others = f"; the channels are {listing(list(bins))}. List a mass or the like in coordinates= or --coordinates"
    return suggest(column, bins) or others


def _in_memory(table: Table, wanted: Sequence[str], source: str) -> dict[str, Array]:
    columns = {}
    for name in wanted:
        with located(f"{source}: column {name!r}"):
            columns[name] = as_numbers(table.columns[name])
    return columns


def _count(columns: Mapping[str, Array], names: Sequence[str] | None) -> int:
    lengths = {name: len(column) for name, column in columns.items()} | ({} if names is None else {NAME: len(names)})
    by_length = {length: name for name, length in lengths.items()}
    if len(by_length) > 1:
        raise InputError(f"the columns differ in length: {listing([f'{by_length[n]!r} has {n}' for n in by_length])}")
    (count,) = by_length
    if not count:
        raise InputError("there are no signals")
    return count


def _yields(channel: str, bins: int, places: Mapping[str, _Place], columns: Mapping[str, Array]) -> Array:
    found = {name: place.bin for name, place in places.items() if place.channel == channel}
    if None in found.values() and len(found) > 1:
        raise InputError(f"channel {channel!r} has a column of its own, and also columns for its bins")
    if None not in found.values() and sorted(found.values(), key=lambda number: number or 0) != list(range(bins)):
        raise InputError(f"channel {channel!r} needs one column for each bin, {channel}[0] to {channel}[{bins - 1}]")
    yields = np.column_stack([columns[name] for name in sorted(found, key=lambda name: found[name] or 0)])
    if yields.shape[1:] != (bins,):
        advice = f"give rows of that length, or the columns {channel}[0] and so on"
        raise InputError(f"channel {channel!r}: each signal needs {counted(bins, 'yield')} in it; {advice}")
    is_usable = (np.abs(yields) <= MAX_MAGNITUDE).all(axis=1)
    if not is_usable.all():
        row = int(is_usable.argmin())
        with located(f"signal {row}, channel {channel!r}"):
            check_yields(yields[row], bins)
    return yields


def _values(labels: Sequence[str], columns: Mapping[str, Array], count: int) -> Array:
    values = np.empty((count, len(labels)))
    for position, label in enumerate(labels):
        if columns[label].ndim > 1 or not np.isfinite(columns[label]).all():
            raise InputError(f"the column {label!r} needs one finite number for each signal")
        values[:, position] = columns[label]
    return values
