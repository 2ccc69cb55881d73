"""The objects in one record of a file.

An object is written where it is first mentioned, so objects nest as deep as their graph is long. Each is therefore
jumped over by its length, and decoded only when it is asked for.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from struct import Struct
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import shorten
from templfit.formats.rootreader import (
    HAS_LENGTH,
    IMPOSSIBLE_LENGTH,
    IS_CLASS_TAG,
    IS_REFERENCED,
    NEW_CLASS,
    REFERENCE_SHIFT,
    VERSION,
    WORD,
    Reader,
)
from templfit.formats.rootreader import DamageError as DamageError

_HEADER = Struct(">IH")  # the length, and the version
_OBJECT_BITS = Struct(">6xI")  # of a TObject, after its version and identifier

_NULL = 0
_TOP_OBJECT = 1
LONGEST_CLASS_NAME = 1000
_NOISE = re.compile(r"\bstd::|\bconst\b\s*| (?=[>*])")

WITHOUT_HEADER = frozenset(
    {"TArrayC", "TArrayS", "TArrayI", "TArrayL64", "TArrayF", "TArrayD", "TRef", "TBasket", "TMatrixTSym<double>"}
)
ITEMS = "items"  # the member in which a list of ROOT's or RooFit's has them

Wanted = TypeVar("Wanted")


def plain_type(name: str) -> str:
    """One spelling for a C++ type, since a file has several."""
    return _NOISE.sub("", name).strip()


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
    def of(self, root_class: str, version: int | None, checksum: int | None) -> Layout: ...


class File(Protocol):
    """Where an object finds what it keeps outside its record."""

    def cycles(self, name: str) -> list[str]: ...

    def object(self, name: str) -> "RootObject": ...

    def bytes_at(self, position: int) -> bytes: ...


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
        self._items_left = len(self.data)
        self.top = RootObject(self, self.root_class, self.start, len(self.data))

    def spend(self, items: int) -> None:
        if items > self._items_left:
            raise DamageError("the containers have more items than there are bytes")
        self._items_left -= items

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
        if tag == NEW_CLASS:
            return self._spelt_class(position)
        return self._spelt_class((tag ^ IS_CLASS_TAG) - REFERENCE_SHIFT)[0], position + WORD.size

    def _spelt_class(self, position: int) -> tuple[str, int]:
        if position not in self._class_names:
            start = position + WORD.size
            end = self.data.find(b"\0", start, start + LONGEST_CLASS_NAME)
            if position < 0 or self.data[position:start] != WORD.pack(NEW_CLASS) or end <= start:
                raise DamageError("an object has no class")
            name = self.data[start:end].decode("ascii", "replace")
            self._class_names[position] = (plain_type(name), end + 1)
        return self._class_names[position]


class Cursor(Reader):
    """Goes through one object."""

    __slots__ = ("record", "values")

    def __init__(self, record: Record, position: int, end: int) -> None:
        self.record = record
        self.data = record.data
        self.position = position
        self.end = end
        self.values: Values = {}  # the members so far

    def count(self) -> int:
        """Of the items that follow."""
        return self.checked_count(self.integer())

    def checked_count(self, count: int) -> int:
        if not 0 <= count <= self.end - self.position:
            raise DamageError("a container has an impossible number of items")
        self.record.spend(count)
        return count

    def header(self) -> tuple[int, int | None]:
        """The version, and the end. Some classes do not state their length."""
        start = self.position
        if self.end - start >= _HEADER.size:
            word, version = _HEADER.unpack_from(self.data, start)
            if word & HAS_LENGTH:
                end = start + WORD.size + (word ^ HAS_LENGTH)
                self.position = start + _HEADER.size
                if not self.position <= end <= self.end:
                    raise DamageError(IMPOSSIBLE_LENGTH)
                return version, end
        return self.integer(VERSION), None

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
        end = None if root_class in WITHOUT_HEADER else self.header()[1]
        if end:
            self.position = end
            return RootObject(self.record, root_class, start, end)
        self.position = start
        sections: list[_Section] = []
        self.add_sections(root_class, sections)
        return RootObject(self.record, root_class, start, self.position, sections)

    def skip_tobject(self) -> None:
        if self.integer(_OBJECT_BITS) & IS_REFERENCED:
            self.skip(VERSION.size)

    def add_sections(self, root_class: str, sections: list["_Section"]) -> None:
        """Goes through an object, and notes where its own members are and those of its bases."""
        outer_end = self.end
        version, end = (0, None) if root_class in WITHOUT_HEADER else self.header()
        self.end = end or outer_end
        has_checksum = version == 0 and end and end - self.position >= WORD.size
        layout = self.record.layouts.of(root_class, version, self.integer(WORD) if has_checksum else None)
        section = _Section(root_class, version, layout, layout.names, self.end)
        sections.append(section)
        for base in layout.bases:
            if base == "TObject":
                self.skip_tobject()
            else:
                self.add_sections(base, sections)
        section.start = self.position
        if end:
            self.position = end
        else:  # Only reading it shows where it ends.
            members = Cursor(self.record, self.position, self.end)
            section.values = layout.read(members)
            self.position = members.position
        self.end = outer_end


@dataclass(slots=True)
class _Section:
    """The members that one class adds to an object."""

    root_class: str
    version: int
    layout: Layout
    names: Collection[str]
    end: int = 0
    start: int = 0
    values: "Values | None" = None

    def read(self, record: Record) -> Values:
        cursor = Cursor(record, self.start, self.end)
        values = self.layout.read(cursor)
        if cursor.position != self.end:
            raise DamageError(f"a {shorten(self.root_class)} of version {self.version} does not have its stated length")
        self.values = values
        return values


class RootObject:
    """Its members, and those of its bases, by name. Asking for one that is not there or of another type is an error.

    Nothing is kept of a reading that fails, so it fails in the same way each time.
    """

    __slots__ = ("_sections", "end", "record", "root_class", "start", "view")

    def __init__(
        self, record: Record, root_class: str, start: int, end: int, sections: list[_Section] | None = None
    ) -> None:
        self.record = record
        self.root_class = root_class
        self.start = start
        self.end = end
        self.view: object = None  # what its user has made of it
        self._sections = sections

    def __repr__(self) -> str:
        return f"a {shorten(self.root_class)}"

    @classmethod
    def of_columns(cls, record: Record, root_class: str, layout: Layout, values: Values) -> "RootObject":
        """An item of a container that stores its items member by member."""
        return cls(record, root_class, 0, 0, [_Section(root_class, 0, layout, values, values=values)])

    def _opened(self) -> list[_Section]:
        """Its own comes first."""
        if self._sections is None:
            sections: list[_Section] = []
            try:
                Cursor(self.record, self.start, self.end).add_sections(self.root_class, sections)
            except RecursionError:
                raise DamageError(f"{self!r} is nested too deeply") from None
            self._sections = sections
        return self._sections

    def _holder(self, member: str) -> _Section | None:
        for section in self._sections or self._opened():
            if member in section.names:
                return section
        return None

    @property
    def version(self) -> int:
        return self._opened()[0].version

    def classes(self) -> Iterator[str]:
        """Its own, and those that it derives from."""
        return (section.root_class for section in self._opened())

    def own_members(self) -> frozenset[str]:
        """Without those of its bases."""
        return self._opened()[0].layout.names

    def has(self, member: str) -> bool:
        return self._holder(member) is not None

    def value(self, member: str) -> Value:
        section = self._holder(member)
        if section is None:
            raise DamageError(f"{self!r} has no member {member!r}")
        try:
            values = section.values or section.read(self.record)
            value = values[member]
            if isinstance(value, Deferred):
                value = values[member] = value.decoded()
        except RecursionError:
            raise DamageError(f"{self!r} is nested too deeply") from None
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
        return self._native(member, self.value(member))

    def arrays(self, member: str) -> list[Array]:
        """A container of containers of numbers."""
        return [self._native(member, item) for item in self.items(member)]

    def _native(self, member: str, value: Value) -> Array:
        if isinstance(value, RootObject):  # a TArray or a TVector
            value = value.value("fArray" if value.has("fArray") else "fElements")
        if value is None:
            return np.zeros(0)
        stored = self._typed(member, value, np.ndarray)
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN warns.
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
