"""Arrays that are indexed by parameter name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from templfit.base.arguments import checked
from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.jsontext import JsonObject
from templfit.base.kinds import shown
from templfit.infer.encoding import encode, read_only
from templfit.likelihood.parameters import Names

_Index = int | slice | list[int] | Array
_Key = str | _Index


class UnknownName(InputError, KeyError):
    __str__ = InputError.__str__


def _locate(names: Names, key: _Key) -> _Index:
    """A name's position or slice. Anything else must index an array of all the parameters."""
    if isinstance(key, str):
        if (found := names.find(key)) is None:
            raise UnknownName(str(names.unknown(key)))
        return found
    if key is not None and not isinstance(key, bool):
        with suppress(IndexError, TypeError, ValueError):
            if np.empty(names.size)[key].ndim <= 1:
                return key
    raise UnknownName(f"a parameter is chosen by its name, or a position below {names.size}, not by {shown(key)}")


class NamedValues(Mapping[str, Any]):
    """A float for each scalar parameter and an array for each per-bin set. Also takes labels and positions."""

    def __init__(self, names: Names, values: Array) -> None:
        self.names = names
        self.array = read_only(values)

    def __getitem__(self, key: str | int) -> Any:
        value = self.array[_locate(self.names, key)]
        return value if value.ndim else float(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names.sizes)

    def __len__(self) -> int:
        return len(self.names.sizes)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __repr__(self) -> str:
        return repr(dict(self))

    def as_lists(self) -> JsonObject:
        """A list for every name, as pyhf writes parameters."""
        saved = encode(self.array)
        assert isinstance(saved, list)
        sizes = self.names.sizes
        return {name: saved[start : start + (sizes[name] or 1)] for name, start in self.names.starts.items()}


class NamedMatrix:
    """``matrix["a", "b"]``, ``matrix.of(names)`` or ``numpy.asarray(matrix)``. Only what is asked for is computed."""

    def __init__(self, names: Names, block: Callable[[Array, Array], Array]) -> None:
        self.names = names
        self.block = block

    @property
    def labels(self) -> list[str]:
        return self.names.labels

    @property
    def shape(self) -> tuple[int, int]:
        return self.names.size, self.names.size

    def __getitem__(self, key: _Key | tuple[_Key, ...]) -> Any:
        """One name gives its row, by name."""
        everything = np.arange(self.names.size)
        if not isinstance(key, tuple):
            row = self.names.position(key) if isinstance(key, str) else key
            return NamedValues(self.names, self[row, :])
        if len(key) != 2:
            raise InputError(f"a matrix takes one or two parameters, not {shown(key)}; for more, use .of(names)")
        rows, columns = (everything[_locate(self.names, part)] for part in key)
        value = self.block(np.atleast_1d(rows), np.atleast_1d(columns)).reshape(rows.shape + columns.shape)
        return value if value.ndim else float(value)

    @checked
    def of(self, names: Sequence[str]) -> Array:
        """The square part for some names, labels, groups or patterns."""
        positions = self.names.positions(names)
        return self.block(positions, positions)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :], dtype)

    def __repr__(self) -> str:
        return f"<matrix over {self.names.size} parameters>"
