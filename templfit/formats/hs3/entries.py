"""What the entries of every section of an HS3 file are made of: arguments, variables and axes."""

from collections.abc import Iterable, Sized

import msgspec
import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.hs3.decoding import Object
from templfit.formats.rootgraph.tables import Edges
from templfit.formats.rootgraph.variables import Range

Number = int | float  # A number written as 3 stays an int, since 3.0 would have another digest.
Flag = bool | int  # Some writers give 0 and 1.

MAX_BINS = 10**7
_ROOT_INFINITY = 1e30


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


def require_equal_lengths(**lists: Sized) -> None:
    """The keywords are keys of the file."""
    if len({len(items) for items in lists.values()}) > 1:
        lengths = ", ".join(f"{key!r} has {len(items)}" for key, items in lists.items())
        raise InputError(f"its lists differ in length: {lengths}")
