"""Columns of events from arrays, data frames, CSV files and ROOT trees."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing, located, suggest
from templfit.base.jsontext import Document
from templfit.expression import constants_among, parse, quote
from templfit.formats.delimited import States, TextFile
from templfit.model.coding import decode_unbinned
from templfit.model.events import Column
from templfit.model.pdfs.variables import as_floats


def read_events(data: Any, wanted: States, weight: Any = None, selection: str | None = None) -> Document:
    """A channel's "events" and "weights". ``selection`` is a formula of columns, and so may ``weight`` be."""
    table = open_table(data, next(iter(wanted)) if len(wanted) == 1 else None)
    weight = quote(weight) if isinstance(weight, str) and table.has(weight) else weight
    formulas = {text: parse(text) for text in (weight, selection) if isinstance(text, str)}
    names = [name for item in formulas.values() for name in item.names]
    constants = constants_among(names, list(filter(table.has, names)))
    columns = table.read(dict.fromkeys(name for name in names if name not in constants) | dict(wanted))
    for name, states in wanted.items():
        if not states and table.holds_booleans(name):
            raise InputError(f"the column {name!r} holds booleans, not the values of an observable")
    if len({column.shape for column in columns.values()}) > 1:
        raise InputError(
            "the columns differ in length: " + listing([f"{k!r} has {len(v)}" for k, v in columns.items()])
        )
    shape = columns[next(iter(wanted))].shape
    values = {text: np.broadcast_to(item.evaluate(constants | columns), shape) for text, item in formulas.items()}
    kept = slice(None) if selection is None else np.nan_to_num(values[selection]) != 0
    found: Document = {"events": {name: Column(columns[name][kept]) for name in wanted}}
    if weight is not None:
        weights = values[weight] if isinstance(weight, str) else as_floats(weight, "the weights")
        if weights.shape != shape:
            raise InputError(f"there are {weights.size} weights for {shape[0]} events")
        found["weights"] = Column(weights[kept])
    return found


def with_events_read(document: Any, folder: Path, source: str) -> Any:
    """A document in which each unbinned channel that names a ``source`` has the events from it."""

    def filled(channel: Any) -> Any:
        if not isinstance(channel, dict) or "source" not in channel:
            return channel
        decode_unbinned(channel, source, document.get("pdfs", ()))
        if channel.keys() & {"events", "weights"}:
            raise InputError(f"{source}: channel {channel['name']!r}: give events or their source, not both")
        own, wanted = channel["source"], {item["name"]: item.get("states") for item in channel["observables"]}
        path = str(folder / own["file"]) + (f":{own['tree']}" if "tree" in own else "")
        with located(f"{source}: channel {channel['name']!r}"):
            events = read_events(path, wanted, own.get("weight"), own.get("selection"))
        return {key: value for key, value in channel.items() if key != "source"} | events

    return document | {"unbinned": list(map(filled, document["unbinned"]))}


def open_table(data: Any, only: str | None = None) -> "Table":
    """``only`` names the column of a plain array."""
    if isinstance(data, Table):
        return data
    if hasattr(data, "classname") and not hasattr(data, "num_entries") and not hasattr(data, "columns"):
        raise InputError(f"the data are a {data.classname}, not a tree")
    if isinstance(data, str | os.PathLike):
        file, _, tree = os.fspath(data).partition(".root:")
        if tree:
            return _Tree(Path(file + ".root"), tree)
        return _Tree(Path(file), "") if file.endswith(".root") else _Text(file)
    if hasattr(data, "num_entries"):
        return _Tree(data, "")
    if names := getattr(getattr(data, "dtype", None), "names", None) or getattr(data, "fields", None):
        return Table({name: data[name] for name in names})
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return Table({name: data[name] for name in getattr(data, "columns", data)})
    if only is None:
        raise InputError("the data must have named columns, such as {'x': values}")
    return Table({only: data})


class Table:
    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = columns

    def has(self, name: str) -> bool:
        return name in self.columns

    def read(self, wanted: States) -> dict[str, Array]:
        for name in wanted:
            if not self.has(name):
                raise InputError(f"the data have no column {name!r}{suggest(name, map(str, self.columns))}")
        columns = {
            name: as_floats(self.columns[name], f"the column {name!r}", states) for name, states in wanted.items()
        }
        for name, column in columns.items():
            if column.ndim != 1:
                raise InputError(f"the column {name!r} must have one number for each event")
        return columns

    def holds_booleans(self, name: str) -> bool:
        return np.asarray(self.columns[name]).dtype == bool


class _Tree(Table):
    def __init__(self, source: Any, name: str) -> None:
        from templfit.formats.rootfile import RootFiles

        self.source, self.name = source, name
        with RootFiles() as files:
            super().__init__(dict.fromkeys(self._open(files).keys()))

    def _open(self, files: Any) -> Any:
        if not isinstance(self.source, Path):
            return self.source
        if not self.name:
            raise InputError(f"{self.source}: name the tree too, as in '{self.source.name}:events'")
        return files.get(self.source, self.name, "tree")

    def read(self, wanted: States) -> dict[str, Array]:
        from templfit.formats.events import branch_column
        from templfit.formats.rootfile import RootFiles

        with RootFiles() as files:
            tree = self._open(files)
            return {name: branch_column(tree, name, 0, tree.num_entries) for name in wanted}


class _Text(Table):
    def __init__(self, path: str) -> None:
        self.file = TextFile(path)
        super().__init__(dict.fromkeys(self.file.names))

    def read(self, wanted: States) -> dict[str, Array]:
        return self.file.read(wanted)
