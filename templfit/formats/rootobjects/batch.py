"""The members of many objects that are laid out alike, found with NumPy for all of them at once.

A large HistFactory model has a hundred thousand histograms, and decoding them one by one takes far longer than its fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootobjects.members import (
    POINTER,
    TEXT,
    ClassLayout,
    CountedArray,
    InPlace,
    Kind,
    Number,
    Standard,
)
from templfit.formats.rootobjects.record import ITEMS, WITHOUT_HEADER, Record, RootObject
from templfit.formats.rootreader import HAS_LENGTH, IS_REFERENCED, LONG_TEXT, REFERENCE_SHIFT, WORD

_BYTE = np.dtype("B")
_SHORT = np.dtype(">u2")
_WORD = np.dtype(WORD.format)
_HEADER_BYTES = _WORD.itemsize + _SHORT.itemsize


class UnlikeError(Exception):
    """The objects differ, or have something that only their own decoding can read or refuse."""


class _Member(NamedTuple):
    kind: Kind
    starts: Array
    holder: "Batch"


class Batch:
    """Objects of one class and version. Each method raises an ``UnlikeError`` unless it applies to all alike."""

    def __init__(self, record: Record, root_class: str, starts: Array) -> None:
        self._record = record
        self._root_class = root_class
        self._starts = starts

    @classmethod
    def of(cls, objects: Sequence[RootObject]) -> "Batch":
        if len({item.root_class for item in objects}) != 1:
            raise UnlikeError
        return cls(objects[0].record, objects[0].root_class, np.array([item.start for item in objects]))

    def part(self, member: str) -> "Batch":
        """The objects that they hold or point to."""
        kind, starts, _ = self._member(member)
        if isinstance(kind, InPlace):
            return Batch(self._record, kind.root_class, starts)
        if kind is not POINTER:
            raise UnlikeError
        return self._pointed(starts)

    def parts(self, member: str, count: int) -> list["Batch"]:
        """The first items of their lists of pointers, the second ones, and so on."""
        kind, starts, _ = self._member(member)
        starts = starts + _HEADER_BYTES if isinstance(kind, Standard) else self.part(member)._member(ITEMS).starts
        if self._common(_WORD, starts) != count:
            raise UnlikeError
        starts = starts + _WORD.itemsize
        parts = []
        for _ in range(count):
            parts.append(self._pointed(starts))
            starts = self._after(POINTER, starts)
        return parts

    def table(self, member: str) -> Array:
        """An array of numbers, as a row for each object."""
        kind, starts, holder = self._member(member)
        if not isinstance(kind, CountedArray) or not self._common(_BYTE, starts):
            raise UnlikeError
        count = self._common(_WORD, holder._member(kind.counter).starts)
        return self._rows(starts + 1, count * kind.of.dtype.itemsize).view(kind.of.dtype).astype(float)

    def require_identical(self) -> None:
        """They are all one object."""
        _only_value(self._starts)

    def require_equal(self, member: str | None = None) -> None:
        """This member, or the whole object, has the same bytes in all."""
        if member is None:
            starts = self._starts
            ends = self._end()
        else:
            kind, starts, _ = self._member(member)
            ends = self._after(kind, starts)
        rows = self._rows(starts, _only_value(ends - starts))
        if (rows != rows[0]).any():
            raise UnlikeError

    def _member(self, name: str) -> _Member:
        found = self._search(name)
        if found is None:
            raise UnlikeError
        return found

    def _search(self, name: str) -> _Member | None:
        layout, starts = self._opened()
        for base_class in layout.bases:
            base = Batch(self._record, base_class, starts)
            if name not in layout.names and (found := base._search(name)):
                return found
            starts = base._end()
        if name in layout.names:
            for member in layout.members:
                if member.name == name:
                    return _Member(member.kind, starts, self)
                starts = self._after(member.kind, starts)
        return None

    def _opened(self) -> tuple[ClassLayout, Array]:
        """Their layout, and where their headers end."""
        has_length = _only_value(self._numbers(_WORD, self._starts) & HAS_LENGTH)
        starts = self._starts + (_WORD.itemsize if has_length else 0)
        version = self._common(_SHORT, starts)
        if version == 0 or self._root_class in WITHOUT_HEADER:
            raise UnlikeError
        layout = self._record.layouts.of(self._root_class, version, None)
        assert isinstance(layout, ClassLayout)
        return layout, starts + _SHORT.itemsize

    def _end(self) -> Array:
        if self._root_class != "TObject":
            return self._after_length(self._starts)
        bits = self._starts + _HEADER_BYTES  # The version and the identifier are as long as a header.
        is_referenced = (self._numbers(_WORD, bits) & IS_REFERENCED) != 0
        ends: Array = bits + _WORD.itemsize + _SHORT.itemsize * is_referenced
        return ends

    def _after_length(self, starts: Array) -> Array:
        words = self._numbers(_WORD, starts)
        if not (words & HAS_LENGTH).all():
            raise UnlikeError
        ends: Array = starts + _WORD.itemsize + (words ^ HAS_LENGTH)
        return ends

    def _after(self, kind: Kind, starts: Array) -> Array:
        """Where members of this kind end."""
        if isinstance(kind, InPlace | Standard):
            return self._after_length(starts)
        if isinstance(kind, Number):
            sizes: Array | int = kind.dtype.itemsize
        elif kind is POINTER:
            words = self._numbers(_WORD, starts)
            sizes = _WORD.itemsize + np.where(words & HAS_LENGTH, words ^ HAS_LENGTH, 0)
        elif kind is TEXT and (letters := self._common(_BYTE, starts)) != LONG_TEXT:
            sizes = 1 + letters
        else:
            raise UnlikeError
        return starts + sizes

    def _pointed(self, pointers: Array) -> "Batch":
        words = self._numbers(_WORD, pointers)
        places = np.where(words & HAS_LENGTH, pointers, words - REFERENCE_SHIFT)
        tags = self._numbers(_WORD, places + _WORD.itemsize)
        # The first object of a class spells its name out, and the others have one and the same tag.
        _, examples, kinds = np.unique(tags, return_index=True, return_inverse=True)
        if places.min() < self._record.start:
            raise UnlikeError
        objects = [self._record.object_at(place) for place in places[examples].tolist()]
        typical = Batch.of(objects)
        return Batch(self._record, typical._root_class, places + (typical._starts - places[examples])[kinds])

    def _common(self, kind: np.dtype[np.generic], starts: Array) -> int:
        return _only_value(self._numbers(kind, starts))

    def _numbers(self, kind: np.dtype[np.generic], starts: Array) -> Array:
        return self._rows(starts, kind.itemsize).view(kind).ravel().astype(np.int64)

    def _rows(self, starts: Array, size: int) -> Array:
        """So many bytes from each start."""
        data = self._record.data
        try:
            windows = np.ndarray((len(data) - size + 1,), f"V{size}", data, strides=(1,))
            return windows[starts].view(_BYTE).reshape(len(starts), size)
        except (IndexError, TypeError, ValueError):
            raise UnlikeError from None


def _only_value(values: Array) -> int:
    if (values != values[0]).any():
        raise UnlikeError
    return int(values[0])
