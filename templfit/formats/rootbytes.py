"""ROOT's histograms from their stored bytes, many times faster than uproot builds an object for each.

All numbers are big-endian. An object starts with its length and its class version, so what is not needed is skipped.
"""

import math
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.edit.histograms import Histogram
from templfit.formats.rootreader import HAS_LENGTH, INTEGER, IS_REFERENCED, Reader

_VERSION = Struct(">4xH")  # after the length of the object
_BITS = Struct(">6xI")  # of a TObject, after its version and identifier
_RANGE = Struct(">idd")  # bins, low, high
_DOUBLE = np.dtype(">f8")
# By the last letter of the class.
_CELLS: dict[str, np.dtype[np.generic]] = {
    "C": np.dtype("i1"),
    "S": np.dtype(">i2"),
    "I": np.dtype(">i4"),
    "F": np.dtype(">f4"),
    "D": _DOUBLE,
}

_BASES_OF_TH1 = 4  # TNamed, TAttLine, TAttFill, TAttMarker
_STATISTICS_BYTES = 2 * 2 + 8 * 8  # from fBarOffset to fNormFactor

# The class versions whose layout is known, from ROOT 5 on. They differ only in members that are skipped.
_VERSIONS = {
    "TH1x": (1, 2, 3),
    "TH2x": (3, 4),
    "TH3x": (3, 4),
    "TH1": (6, 7, 8),
    "TH2": (4, 5),
    "TH3": (5, 6),
    "TAxis": (9, 10),
}


class UnknownLayoutError(Exception):
    """A class, or a version of one, that is not decoded here. The histogram may be sound."""


class _Members(Reader):
    """The rest of one object."""

    def counted_array(self, item: np.dtype[np.generic]) -> Array:
        return self.array(item, self.integer()).astype(float)

    def skip_object(self) -> int:
        """Returns where it starts."""
        start = self.skip(INTEGER.size)
        self.skip(INTEGER.unpack_from(self.data, start)[0] - HAS_LENGTH)
        return start

    def enter(self, root_class: str | None = None) -> "_Members":
        """The members of the next object. Its version is checked if its class is given."""
        start = self.skip_object()
        members = _Members(self.data, start, self.position)
        version = members.integer(_VERSION)
        if root_class and version not in _VERSIONS[root_class]:
            raise UnknownLayoutError
        return members


class _Axis(NamedTuple):
    edges: Array
    title: str


def decode_histogram(root_class: str, data: bytes) -> Histogram:
    """``root_class`` is one like TH1F or TH2D, and ``data`` is decompressed. Damage raises a ValueError."""
    family = root_class[:3]
    cell = _CELLS.get(root_class[3])
    has_lengths = int.from_bytes(data[: INTEGER.size]) & HAS_LENGTH  # Geant4 leaves them out.
    if cell is None or not has_lengths:
        raise UnknownLayoutError
    whole = _Members(data, 0, len(data)).enter(f"{family}x")
    th1 = whole.enter("TH1") if family == "TH1" else whole.enter(family).enter("TH1")

    for _ in range(_BASES_OF_TH1):
        th1.skip_object()
    cell_count = th1.integer()
    stored_axes = [data[th1.skip_object() : th1.position] for _ in "xyz"]
    th1.skip(_STATISTICS_BYTES)
    th1.skip(th1.integer() * _DOUBLE.itemsize)  # fContour
    squared_weights = th1.counted_array(_DOUBLE)
    values = whole.counted_array(cell)
    if whole.position != len(data):
        raise ValueError("it does not end after its bins")
    if len(values) != cell_count or len(squared_weights) not in (0, cell_count):
        raise ValueError("its arrays differ in length")

    axes = [_decode_axis(axis, cell_count) for axis in stored_axes[: int(family[-1])]]
    shape = [len(axis.edges) + 1 for axis in reversed(axes)]  # x runs fastest
    if math.prod(shape) != cell_count:
        raise ValueError("its axes do not match its bins")
    variances = np.fmax(squared_weights, 0) if len(squared_weights) else np.abs(values)
    return Histogram(
        values=values.reshape(shape).T,
        variances=variances.reshape(shape).T,
        edges=[axis.edges for axis in axes],
        labels=[axis.title for axis in axes],
    )


@lru_cache(maxsize=16)  # The histograms of a channel nearly always have the same axes, to the byte.
def _decode_axis(data: bytes, cell_count: int) -> _Axis:
    axis = _Members(data, 0, len(data)).enter("TAxis")
    title = _title(axis.enter())
    axis.skip_object()  # TAttAxis
    bins, low, high = axis.fields(_RANGE)
    edges = axis.counted_array(_DOUBLE)
    if not 0 < bins < cell_count or len(edges) not in (0, bins + 1):
        raise ValueError("its axes do not match its bins")
    if not len(edges):
        edges = np.linspace(low, high, bins + 1)
    edges.flags.writeable = False
    return _Axis(edges, title)


def _title(named: _Members) -> str:
    """Of a TNamed."""
    if named.integer(_BITS) & IS_REFERENCED:
        named.skip(2)
    named.text()  # its name
    return named.text()
