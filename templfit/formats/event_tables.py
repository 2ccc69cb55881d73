"""Tables of events in any form behind one class: arrays, data frames, text files and ROOT trees."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.formats.delimited import States, TextFile
from templfit.formats.events import Tree, branch_column
from templfit.formats.rootfile import RootFiles
from templfit.model.pdfs.variables import as_floats


class Table:
    """Columns that are in memory. The subclasses know only their names, until they are read."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = columns  # as the user gave them; ``read`` finds out whether they hold numbers

    def has(self, name: str) -> bool:
        return name in self.columns

    def read(self, wanted: States) -> dict[str, Array]:
        for name in wanted:
            if not self.has(name):
                raise InputError(f"the data have no column {name!r}{suggest(name, map(str, self.columns))}")
        columns = {}
        for name, states in wanted.items():
            columns[name] = as_floats(self.columns[name], f"the column {name!r}", states)
            if columns[name].ndim != 1:
                raise InputError(f"the column {name!r} must have one number for each event")
        return columns

    def texts(self, name: str) -> list[str]:
        return [str(item) for item in np.array(self.columns[name], object, ndmin=1)]

    def holds_booleans(self, name: str) -> bool:
        return np.asarray(self.columns[name]).dtype.kind == "b"


class _TextTable(Table):
    def __init__(self, path: str) -> None:
        self._file = TextFile(path)
        super().__init__(dict.fromkeys(self._file.names))

    def read(self, wanted: States) -> dict[str, Array]:
        return self._file.read(wanted)

    def texts(self, name: str) -> list[str]:
        return self._file.texts(name)


class _TreeTable(Table):
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        super().__init__(dict.fromkeys(tree.keys()))

    def read(self, wanted: States) -> dict[str, Array]:
        return {name: branch_column(self._tree, name, 0, self._tree.num_entries) for name in wanted}


class _RootFileTable(Table):
    """A tree whose file is open only while it is read."""

    def __init__(self, path: Path, tree_name: str) -> None:
        if not tree_name:
            raise InputError(f"{path}: name the tree too, as in '{path.name}:events'")
        self._path = path
        self._tree_name = tree_name
        with self._opened() as table:
            super().__init__(table.columns)

    @contextmanager
    def _opened(self) -> Iterator[_TreeTable]:
        with RootFiles() as files:
            yield _TreeTable(files.tree(self._path, self._tree_name))

    def read(self, wanted: States) -> dict[str, Array]:
        with self._opened() as table:
            return table.read(wanted)


@runtime_checkable
class _Indexed(Protocol):
    def __getitem__(self, name: str) -> ArrayLike: ...


def open_table(data: object, only: str | None = None) -> Table:
    """``only`` names the column of a plain array."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_file(os.fspath(data))
    if type(data) is dict:  # The protocols below are slow to ask.
        return Table(dict(data))
    if isinstance(data, Tree):
        return _TreeTable(data)
    if hasattr(data, "classname") and not hasattr(data, "columns"):
        raise InputError(f"the data are a {data.classname}, not a tree")
    names = _column_names(data)
    if names is not None and isinstance(data, _Indexed):
        return Table({name: data[name] for name in names})
    if only is None:
        raise InputError("the data must have named columns, such as {'x': values}")
    return Table({only: data})


def _open_file(name: str) -> Table:
    """A text file, or a tree as in "file.root:events"."""
    stem, _, tree_name = name.partition(".root:")
    if tree_name:
        return _RootFileTable(Path(f"{stem}.root"), tree_name)
    if stem.endswith(".root"):
        return _RootFileTable(Path(stem), "")
    return _TextTable(stem)


def _column_names(data: object) -> list[str] | None:
    """Of a mapping, a data frame, a structured array or an awkward array. None for anything else."""
    if isinstance(data, Mapping):
        return list(data)
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return list(fields)
    if hasattr(data, "columns"):  # before ``fields``, which could be the name of a data frame's column
        return list(data.columns)
    return list(getattr(data, "fields", ())) or None
