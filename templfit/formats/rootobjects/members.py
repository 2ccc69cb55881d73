"""How a member of each type is stored: alone, as an item of a container, and as a column of such items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from struct import Struct
from typing import NamedTuple

import numpy as np

from templfit.formats.rootobjects.record import Cursor, Deferred, Record, RootObject, Value, Values
from templfit.formats.rootreader import BY_COLUMN, WORD, DamageError

_VERSION = Struct(">H")

Rows = Callable[[Cursor, int], list[Value]]  # reads so many items, member by member


class Kind:
    """A type of member."""

    def read(self, cursor: Cursor) -> "Value | Deferred":
        return self.item(cursor)

    def item(self, cursor: Cursor) -> Value:
        raise NotImplementedError

    def items(self, cursor: Cursor, count: int) -> Value:
        return [self.item(cursor) for _ in range(count)]

    def column(self, cursor: Cursor, count: int) -> Sequence[Value]:
        return [self.item(cursor) for _ in range(count)]

    def rows(self, cursor: Cursor) -> Rows:
        """Reads what stands before the first container of this type that is stored by column."""
        raise DamageError("a container of plain values is stored as if they had members")


class Number(Kind):
    def __init__(self, code: str) -> None:
        """``code`` is that of ``struct``."""
        self._layout = Struct(f">{code}")
        self.dtype = np.dtype(f">{code}")

    def item(self, cursor: Cursor) -> Value:
        value: float = self._layout.unpack_from(cursor.data, cursor.skip(self._layout.size))[0]
        return value

    read = item

    def items(self, cursor: Cursor, count: int) -> Value:
        return cursor.array(self.dtype, count)

    def column(self, cursor: Cursor, count: int) -> Sequence[Value]:
        listed: list[Value] = cursor.array(self.dtype, count).tolist()
        return listed


@dataclass(frozen=True)
class Custom(Kind):
    reader: Callable[[Cursor], Value]

    def item(self, cursor: Cursor) -> Value:
        return self.reader(cursor)


TEXT = Custom(Cursor.text)
POINTER = Custom(Cursor.pointer)


@dataclass(frozen=True)
class FixedArray(Kind):
    of: Kind
    length: int

    def item(self, cursor: Cursor) -> Value:
        return self.of.items(cursor, cursor.checked_count(self.length))


@dataclass(frozen=True)
class CountedArray(Kind):
    """An earlier member has its length."""

    of: Number
    counter: str

    def item(self, cursor: Cursor) -> Value:
        if not cursor.data[cursor.skip(1)]:
            return None
        count = cursor.values.get(self.counter)
        if not isinstance(count, int):
            raise DamageError(f"an array is counted by {self.counter!r}, which is not there")
        return cursor.array(self.of.dtype, cursor.checked_count(count))


class Member(NamedTuple):
    name: str
    kind: Kind


@dataclass(frozen=True)
class ClassLayout:
    bases: tuple[str, ...]
    members: tuple[Member, ...]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(member.name for member in self.members)

    def read(self, cursor: Cursor) -> Values:
        values = cursor.values
        for name, kind in self.members:
            values[name] = kind.read(cursor)
        return values

    def columns(self, cursor: Cursor, count: int) -> dict[str, Sequence[Value]]:
        """With those of its bases."""
        columns: dict[str, Sequence[Value]] = {}
        for base in self.bases:
            cursor.record.spend(1)  # Bases without members take no bytes, and could go on for ever.
            if base == "TObject":  # It is always written whole.
                for _ in range(count):
                    cursor.skip_tobject()
            else:
                columns |= _layout_of(cursor, base, None, None).columns(cursor, count)
        for name, kind in self.members:
            columns[name] = kind.column(cursor, count)
        return columns

    def rows(self, root_class: str, cursor: Cursor, count: int) -> list[Value]:
        columns = self.columns(cursor, count) if count else {}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return [RootObject.of_columns(cursor.record, root_class, self, dict(row)) for row in rows]


def _layout_of(cursor: Cursor, root_class: str, version: int | None, checksum: int | None) -> ClassLayout:
    layout = cursor.record.layouts.of(root_class, version, checksum)
    assert isinstance(layout, ClassLayout)
    return layout


def _version_of_items(cursor: Cursor) -> tuple[int, int | None]:
    """With the checksum that a class without versions has instead."""
    version = cursor.integer(_VERSION)
    return version, None if version else cursor.integer(WORD)


@dataclass(frozen=True)
class InPlace(Kind):
    root_class: str

    def item(self, cursor: Cursor) -> Value:
        return cursor.in_place(self.root_class)

    read = item

    def rows(self, cursor: Cursor) -> Rows:
        layout = _layout_of(cursor, self.root_class, *_version_of_items(cursor))
        return lambda cursor, count: layout.rows(self.root_class, cursor, count)


class Pair(Kind):
    """An object with the members ``first`` and ``second``. A map is a container of these."""

    def __init__(self, first: Kind, second: Kind) -> None:
        self._layout = ClassLayout((), (Member("first", first), Member("second", second)))

    def item(self, cursor: Cursor) -> Value:
        values: Values = {name: kind.item(cursor) for name, kind in self._layout.members}
        return RootObject.of_columns(cursor.record, "pair", self._layout, values)

    def rows(self, cursor: Cursor) -> Rows:
        _version_of_items(cursor)
        return lambda cursor, count: self._layout.rows("pair", cursor, count)


class Standard(Kind):
    """A type of C++'s library. It has a header as a member, none as an item, and one for a whole column."""

    def read(self, cursor: Cursor) -> "_Skipped":
        version, end = cursor.header()
        if end is None:
            raise DamageError("a container does not state its length")
        start = cursor.position
        cursor.position = end
        return _Skipped(self, cursor.record, start, end, version)

    def column(self, cursor: Cursor, count: int) -> Sequence[Value]:
        return self.read(cursor).column(count)

    def by_column(self, cursor: Cursor, count: int) -> Sequence[Value]:
        """So many, whose items are stored member by member."""
        return [self.item(cursor) for _ in range(count)]


@dataclass(slots=True)
class _Skipped(Deferred):
    kind: Standard
    record: Record
    start: int
    end: int
    version: int

    def decoded(self) -> Value:
        return self.column(1)[0]

    def column(self, count: int) -> Sequence[Value]:
        cursor = Cursor(self.record, self.start, self.end)
        if self.version & BY_COLUMN:
            values = self.kind.by_column(cursor, count)
        else:
            values = [self.kind.item(cursor) for _ in range(count)]
        if cursor.position != self.end:
            raise DamageError("a container does not have its stated length")
        return values


class String(Standard):
    def item(self, cursor: Cursor) -> Value:
        return cursor.text()


@dataclass(frozen=True)
class Container(Standard):
    of: Kind

    def item(self, cursor: Cursor) -> Value:
        return self.of.items(cursor, cursor.count())

    def by_column(self, cursor: Cursor, count: int) -> Sequence[Value]:
        rows = self.of.rows(cursor)
        return [rows(cursor, cursor.count()) for _ in range(count)]


@dataclass(frozen=True)
class Unknown(Kind):
    type_name: str

    def item(self, cursor: Cursor) -> Value:
        raise DamageError(f"a member of the type {self.type_name} cannot be read")
