"""What the entries of every section of an HS3 file are made of: arguments, variables and axes."""

import re
from collections.abc import Iterable, Sized
from typing import NamedTuple

import msgspec
import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.hs3.decoding import Object

Number = int | float  # A number written as 3 stays an int, since 3.0 would have another digest.
Flag = bool | int  # Some writers give 0 and 1.
NameOrNumber = str | float
Edges = dict[str, Array]  # of the bins along each axis, by its name

MAX_BINS = 10**7
_ROOT_INFINITY = 1e30
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Range(NamedTuple):
    """An end that is not stated is None."""

    low: float | None = None
    high: float | None = None

    @property
    def middle(self) -> float:
        """It is 0 if an end is missing."""
        return 0.0 if self.low is None or self.high is None else (self.low + self.high) / 2

    def updated(self, other: "Range") -> "Range":
        """With the ends that the other states."""
        low = self.low if other.low is None else other.low
        high = self.high if other.high is None else other.high
        return Range(low, high)

    def nearest_to(self, value: float) -> float:
        if self.low is not None:
            value = max(value, self.low)
        if self.high is not None:
            value = min(value, self.high)
        return value


class Variable(Object):
    """A parameter's value or range, or an axis. ROOT writes the whole state of a variable wherever it names one."""

    name: str
    value: Number | None = None
    const: Flag | None = None
    min: Number | None = None
    max: Number | None = None
    nbins: int | None = None
    edges: list[Number] | None = None
    err: Number | None = None
    relative_error: Number | None = msgspec.field(default=None, name="relErr")

    def __post_init__(self) -> None:
        if self.edges is not None and len(self.edges) < 2:
            raise InputError(f"the axis {self.name!r} needs at least two edges")

    @property
    def range(self) -> Range:
        return Range(_finite(self.min), _finite(self.max))

    @property
    def has_bins(self) -> bool:
        return self.edges is not None or self.nbins is not None

    def bin_edges(self) -> Array:
        if self.edges is not None:
            return np.array(self.edges, float)
        if self.nbins is None or self.min is None or self.max is None:
            raise InputError(f"the axis {self.name!r} needs either 'edges', or 'nbins', 'min' and 'max'")
        if not 0 < self.nbins < MAX_BINS:
            raise InputError(f"the axis {self.name!r} has {self.nbins} bins")
        return np.linspace(self.min, self.max, self.nbins + 1)


def _finite(end: float | None) -> float | None:
    return end if end is not None and abs(end) < _ROOT_INFINITY else None


def edges_of(axes: Iterable[Variable]) -> Edges:
    edges = {axis.name: axis.bin_edges() for axis in axes}
    if not edges:
        raise InputError("'axes' is missing")
    return edges


def shape_of(edges: Edges) -> list[int]:
    return [len(along) - 1 for along in edges.values()]


def last_axis_fastest(names: list[str], edges: Edges) -> list[str]:
    """ROOT lists per-bin parameters with the first axis fastest."""
    return list(np.reshape(names, shape_of(edges)[::-1]).T.ravel().tolist())


def is_number(given: NameOrNumber) -> bool:
    """ROOT writes some numbers as strings."""
    return not isinstance(given, str) or bool(_NUMBER.fullmatch(given))


def term(given: NameOrNumber) -> str:
    """An argument as a part of a formula."""
    return f"({float(given)!r})" if is_number(given) else quote(str(given))


def argument(given: NameOrNumber) -> str | float:
    """An argument as one of a pdf."""
    return float(given) if is_number(given) else quote(str(given))


def require_equal_lengths(**lists: Sized) -> None:
    """The keywords are keys of the file."""
    if len({len(items) for items in lists.values()}) > 1:
        lengths = ", ".join(f"{key!r} has {len(items)}" for key, items in lists.items())
        raise InputError(f"its lists differ in length: {lengths}")
