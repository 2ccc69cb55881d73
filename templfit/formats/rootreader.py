"""Going through the big-endian bytes of a ROOT file."""

from mmap import mmap
from struct import Struct

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError

Bytes = bytes | mmap

INTEGER = Struct(">i")
WORD = Struct(">I")
VERSION = Struct(">H")  # of a class
HAS_LENGTH = 1 << 30  # This bit of a word says that the others count the bytes that follow.
IS_CLASS_TAG = 1 << 31  # The other bits refer to where the class's name was spelt out.
NEW_CLASS = 0xFFFFFFFF  # the tag after which it is
REFERENCE_SHIFT = 2  # A reference is a position plus this, which leaves room for null and for the top object.
BY_COLUMN = 1 << 14  # in the version of a container
IS_REFERENCED = 1 << 4  # a bit of TObject; then two more bytes follow
LONG_TEXT = 255  # as the length of a text, says that the true one follows
IMPOSSIBLE_LENGTH = "a part of it has an impossible length"


class DamageError(InputError, ValueError):
    """The bytes are not what they should be."""


class Reader:
    """Reads nothing beyond ``end``."""

    __slots__ = ("data", "end", "position")

    def __init__(self, data: Bytes, position: int, end: int) -> None:
        self.data = data
        self.position = position
        self.end = end

    def skip(self, size: int) -> int:
        """Returns where these bytes start."""
        start = self.position
        if not 0 <= size <= self.end - start:
            raise DamageError(IMPOSSIBLE_LENGTH)
        self.position = start + size
        return start

    def fields(self, layout: Struct) -> tuple[int, ...]:
        return layout.unpack_from(self.data, self.skip(layout.size))

    def integer(self, layout: Struct = INTEGER) -> int:
        value: int = layout.unpack_from(self.data, self.skip(layout.size))[0]
        return value

    def text(self, errors: str = "replace") -> str:
        """``errors`` says what becomes of bytes that are not UTF-8."""
        size = self.data[self.skip(1)]
        if size == LONG_TEXT:
            size = self.integer()
        start = self.skip(size)
        return self.data[start : self.position].decode("utf-8", errors)

    def array(self, item: np.dtype[np.generic], count: int) -> Array:
        """A view of the bytes."""
        return np.frombuffer(self.data, item, count, self.skip(count * item.itemsize))
