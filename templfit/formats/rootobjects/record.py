"""The objects in one record of a file.

An object is written where it is first mentioned, so objects nest as deep as their graph is long. Each is therefore
jumped over by its length, and decoded only when it is asked for.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from struct import Struct
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten

WORD = Struct(">I")
_COUNT = Struct(">i")
_VERSION = Struct(">H")
_HEADER = Struct(">IH")  # the length, and the version

HAS_LENGTH = 1 << 30  # This bit of a word says that the others count the bytes that follow.
_IS_CLASS_TAG = 1 << 31
_NEW_CLASS = 0xFFFFFFFF
_NULL = 0
_TOP_OBJECT = 1
REFERENCE_SHIFT = 2  # A reference is a position plus this, which leaves room for the two values above.
LONG_TEXT = 255  # as the length of a text, says that the true one follows
_LONGEST_CLASS_NAME = 1000
_NOISE = re.compile(r"\bstd::|\bconst\b\s*| (?=[>*])")

ITEMS = "items"  # the member in which a list of ROOT's or RooFit's has them

Wanted = TypeVar("Wanted")


def plain_type(name: str) -> str:
    """One spelling for a C++ type, since a file has several."""
    return _NOISE.sub("", name).strip()


class DamageError(InputError):
    """The bytes are not what they should be."""


class Deferred:
    """A member that has been jumped over."""

    __slots__ = ()

    def decoded(self) -> "Value":
        raise NotImplementedError


Value: TypeAlias = "int | float | str | bytes | Array | RootObject | list[Value] | None"
Values: TypeAlias = "dict[str, Value | Deferred]"


class Layout(Protocol):
    """How one version of a class is stored."""

    @property
    def bases(self) -> tuple[str, ...]:
        """The classes that it starts with."""

    @property
    def names(self) -> frozenset[str]:
        """Of its own members."""

    def read(self, cursor: "Cursor") -> Values:
        """Its own members, which follow the bases."""


class Layouts(Protocol):
    def has_header(self, root_class: str) -> bool: ...

    def of(self, root_class: str, version: int | None, checksum: int | None) -> Layout: ...


class File(Protocol):
    """Where an object finds what it keeps outside its record."""

    def object(self, name: str) -> "RootObject": ...

    def bytes_at(self, position: int) -> bytes: ...


class Header(NamedTuple):
    version: int
    end: int | None  # Some classes do not state their length.


@dataclass(eq=False)
class Record:
    """``data`` starts with as many bytes as the record's key has, since references count them."""

    data: bytes
    start: int
    root_class: str
    layouts: Layouts
    file: File
    _objects: dict[int, "RootObject"] = field(default_factory=dict)
    _class_names: dict[int, tuple[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # In a sound record each item has bytes of its own. Damage could make many containers share theirs.
        self.items_left = len(self.data)
        self.top = RootObject(self, self.root_class, self.start, len(self.data))

    def object_at(self, position: int) -> "RootObject":
        """The one that a pointer at this position holds in full."""
        found = self._objects.get(position)
        if found is None:
            if not self.start <= position <= len(self.data) - 2 * WORD.size:
                raise DamageError("a reference leads out of the record")
            end = position + WORD.size + (WORD.unpack_from(self.data, position)[0] ^ HAS_LENGTH)
            root_class, start = self._class_at(position + WORD.size)
            if not start <= end <= len(self.data):
                raise DamageError(f"a {root_class} has an impossible length")
            found = self._objects[position] = RootObject(self, root_class, start, end)
        return found

    def _class_at(self, position: int) -> tuple[str, int]:
        """The class that a tag names, and where the tag ends."""
        tag = WORD.unpack_from(self.data, position)[0]
        if tag == _NEW_CLASS:
            return self._spelt_class(position)
        return self._spelt_class((tag ^ _IS_CLASS_TAG) - REFERENCE_SHIFT)[0], position + WORD.size

    def _spelt_class(self, position: int) -> tuple[str, int]:
        if position not in self._class_names:
            start = position + WORD.size
            end = self.data.find(b"\0", start, start + _LONGEST_CLASS_NAME)
            if position < 0 or self.data[position:start] != WORD.pack(_NEW_CLASS) or end <= start:
                raise DamageError("an object has no class")
            name = self.data[start:end].decode("ascii", "replace")
            self._class_names[position] = (plain_type(name), end + 1)
        return self._class_names[position]


class Cursor:
    """Goes through one object. Reading beyond its end shows when it is finished."""

    __slots__ = ("data", "end", "position", "record", "values")

    def __init__(self, record: Record, position: int, end: int) -> None:
        self.record = record
        self.data = record.data
        self.position = position
        self.end = end
        self.values: Values = {}  # the members so far

    def skip(self, size: int) -> int:
        """Returns where these bytes start."""
        start = self.position
        if not 0 <= size <= self.end - start:
            raise DamageError("a part of an object has an impossible length")
        self.position = start + size
        return start

    def integer(self, layout: Struct = _COUNT) -> int:
        value: int = layout.unpack_from(self.data, self.skip(layout.size))[0]
        return value

    def count(self) -> int:
        """Of the items that follow."""
        count = self.integer()
        self.record.items_left -= count
        if not 0 <= count <= self.end - self.position or self.record.items_left < 0:
            raise DamageError("a container has an impossible number of items")
        return count

    def text(self) -> str:
        size = self.data[self.skip(1)]
        if size == LONG_TEXT:
            size = self.integer()
        start = self.skip(size)
        return self.data[start : self.position].decode(errors="replace")

    def array(self, item: np.dtype[np.generic], count: int) -> Array:
        return np.frombuffer(self.data, item, count, self.skip(count * item.itemsize))

    def header(self) -> Header:
        start = self.position
        if self.end - start >= _HEADER.size:
            word, version = _HEADER.unpack_from(self.data, start)
            if word & HAS_LENGTH:
                end = start + WORD.size + (word ^ HAS_LENGTH)
                self.position += _HEADER.size
                if not self.position <= end <= self.end:
                    raise DamageError("a part of an object has an impossible length")
                return Header(version, end)
        return Header(self.integer(_VERSION), None)

    def pointer(self) -> "RootObject | None":
        start = self.position
        word = self.integer(WORD)
        if word & HAS_LENGTH:
            self.skip(word ^ HAS_LENGTH)
            return self.record.object_at(start)
        if word == _NULL:
            return None
        return self.record.top if word == _TOP_OBJECT else self.record.object_at(word - REFERENCE_SHIFT)

    def in_place(self, root_class: str) -> "RootObject":
        start = self.position
        stated_end = self.header().end if self.record.layouts.has_header(root_class) else None
        found = RootObject(self.record, root_class, start, stated_end or self.end)
        self.position = stated_end or found.measured_end()
        return found


class RootObject:
    """Its members, and those of its bases, by name. Asking for one that is not there or of another type is an error."""

    __slots__ = ("_bases", "_cursor", "_layout", "_values", "_version", "root_class", "start", "view")

    def __init__(self, record: Record, root_class: str, start: int, end: int) -> None:
        self.root_class = root_class
        self.start = start
        self.view: object = None  # what its user has made of it
        self._cursor = Cursor(record, start, end)
        self._version = 0
        self._layout: Layout | None = None
        self._bases: list[RootObject] = []
        self._values: Values | None = None

    def __repr__(self) -> str:
        return f"a {shorten(self.root_class)}"

    @classmethod
    def of_columns(cls, record: Record, root_class: str, layout: Layout, values: Values) -> "RootObject":
        """An item of a container that stores its items member by member."""
        item = cls(record, root_class, 0, 0)
        item._layout = layout
        item._values = values
        return item

    def _opened(self) -> Layout:
        """Reads the header, and finds the bases."""
        if self._layout is None:
            cursor = self._cursor
            layouts = cursor.record.layouts
            checksum = None
            if layouts.has_header(self.root_class):
                self._version, end = cursor.header()
                cursor.end = end or cursor.end
                if self._version == 0 and end and end - cursor.position >= WORD.size:
                    checksum = cursor.integer(WORD)
            layout = layouts.of(self.root_class, self._version, checksum)
            self._bases = [cursor.in_place(base) for base in layout.bases]
            self._layout = layout
        return self._layout

    def measured_end(self) -> int:
        """For an object that does not state its length."""
        self._values = self._opened().read(self._cursor)
        return self._cursor.position

    def _own_values(self) -> Values:
        if self._values is None:
            values = self._opened().read(self._cursor)
            if self._cursor.position != self._cursor.end:
                raise DamageError(f"{self!r} of version {self._version} does not have its stated length")
            self._values = values
        return self._values

    def _holder(self, member: str) -> "RootObject | None":
        layout = self._layout or self._opened()
        if member in layout.names or (self._values and member in self._values):
            return self
        for base in self._bases:
            if holder := base._holder(member):
                return holder
        return None

    @property
    def record(self) -> Record:
        return self._cursor.record

    @property
    def version(self) -> int:
        self._opened()
        return self._version

    def classes(self) -> Iterator[str]:
        """Its own, and those that it derives from."""
        yield self.root_class
        self._opened()
        for base in self._bases:
            yield from base.classes()

    def own_members(self) -> frozenset[str]:
        """Without those of its bases."""
        return self._opened().names

    def has(self, member: str) -> bool:
        try:
            return self._holder(member) is not None
        except RecursionError:
            raise DamageError(f"{self!r} is nested too deeply") from None

    def value(self, member: str) -> Value:
        try:
            holder = self._holder(member)
            if holder is None:
                raise DamageError(f"{self!r} has no member {member!r}")
            values = holder._own_values()
            value = values[member]
            if isinstance(value, Deferred):
                value = values[member] = value.decoded()
        except (RecursionError, struct.error):
            raise DamageError(f"{self!r} is nested too deeply, or cut short") from None
        return value

    def _typed(self, member: str, value: object, kind: type[Wanted]) -> Wanted:
        if not isinstance(value, kind):
            raise DamageError(f"the member {member!r} of {self!r} has an unexpected type")
        return value

    def integer(self, member: str, default: int | None = None) -> int:
        """``default`` is for versions of the class that lack the member."""
        if default is not None and not self.has(member):
            return default
        return self._typed(member, self.value(member), int)

    def flag(self, member: str, default: bool | None = None) -> bool:
        return bool(self.integer(member, default))

    def number(self, member: str, default: float | None = None) -> float:
        if default is not None and not self.has(member):
            return default
        value = self.value(member)
        return float(value) if isinstance(value, int) else self._typed(member, value, float)

    def text(self, member: str, default: str | None = None) -> str:
        if default is not None and not self.has(member):
            return default
        return self._typed(member, self.value(member), str)

    def array(self, member: str) -> Array:
        """Numbers as floats, or whole numbers as such. A null pointer gives none."""
        value = self.value(member)
        return np.zeros(0) if value is None else self._native(member, value)

    def arrays(self, member: str) -> list[Array]:
        """A container of containers of numbers."""
        return [self._native(member, item) for item in self.items(member)]

    def _native(self, member: str, value: Value) -> Array:
        if isinstance(value, RootObject):  # a TArray or a TVector
            return value.array("fArray" if value.has("fArray") else "fElements")
        stored = self._typed(member, value, np.ndarray)
        return stored.astype(float if stored.dtype.kind == "f" else np.int64)

    def optional(self, member: str) -> "RootObject | None":
        """None if the pointer is null, or this version of the class lacks it."""
        value = self.value(member) if self.has(member) else None
        return None if value is None else self._typed(member, value, RootObject)

    def part(self, member: str) -> "RootObject":
        """An object that it holds or points to."""
        return self._typed(member, self.value(member), RootObject)

    def items(self, member: str) -> list[Value]:
        """Those of a standard container, or of one of ROOT's or RooFit's lists."""
        value = self.value(member)
        if isinstance(value, RootObject):
            value = value.value(ITEMS)
        return [] if value is None else self._typed(member, value, list)

    def parts(self, member: str) -> list["RootObject"]:
        return [self._typed(member, item, RootObject) for item in self.items(member)]

    def texts(self, member: str) -> list[str]:
        return [self._typed(member, item, str) for item in self.items(member)]

    def by_name(self, member: str, kind: type[Wanted]) -> Mapping[str, Wanted]:
        """A map whose keys are texts."""
        return {pair.text("first"): self._typed(member, pair.value("second"), kind) for pair in self.parts(member)}
