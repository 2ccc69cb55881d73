"""ROOT's classes as tables of members, and the bytes of their objects."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cached_property
from struct import Struct
from typing import Any, NamedTuple

from templfit.base.errors import InputError
from templfit.formats.rootkeys import MAX_RECORD_BYTES
from templfit.formats.rootreader import (
    HAS_LENGTH,
    INTEGER,
    IS_CLASS_TAG,
    LONG_TEXT,
    NEW_CLASS,
    REFERENCE_SHIFT,
    VERSION,
    WORD,
)

_VERSION_AND_CHECKSUM = Struct(">HI")


class Framing(Enum):
    """What comes before the members of an object."""

    LENGTH_AND_VERSION = auto()
    LENGTH_AND_CHECKSUM = auto()
    VERSION = auto()
    NONE = auto()


class Element(NamedTuple):
    """What a class's description says of one member."""

    root_class: str  # of this part of the description
    code: int  # ROOT's, for the type
    type_name: str
    size: int = 0  # in memory. ROOT works out that of an object anew.
    array_length: int = 0
    counter: str = ""  # the member that has the length of this one
    is_enumeration: bool = False
    container_codes: tuple[int, int] | None = None  # of the container, and of its items


class Kind:
    """The type of a member, and its value if an object gives none."""

    default: object = None

    def element(self) -> Element:
        """Some kinds occur only in classes that have no description."""
        raise NotImplementedError

    def write(self, buffer: "Buffer", value: Any) -> None:
        raise NotImplementedError


class Instance(NamedTuple):
    root_class: "RootClass"
    values: Mapping[str, object]  # of its members and those of its bases


class RootClass:
    """One version of a class. Calling it gives an object.

    It is not ``described`` in the file if ROOT reads it with code of its own. Its members are then what that expects.
    """

    def __init__(
        self,
        name: str,
        version: int,
        /,
        *bases: "RootClass",
        framing: Framing = Framing.LENGTH_AND_VERSION,
        described: bool = True,
        **members: Kind,
    ) -> None:
        self.name = name
        self.version = version
        self.bases = bases
        self.framing = framing
        self.described = described
        self.members = members
        self.all_names: frozenset[str] = frozenset(members).union(*(base.all_names for base in bases))

    def __call__(self, **values: object) -> Instance:
        assert self.all_names.issuperset(values), values.keys() - self.all_names
        return Instance(self, values)

    @cached_property
    def checksum(self) -> int:
        """ROOT warns of a class whose version it knows with another one."""
        total = 0
        for number in self._checksum_terms():
            total = (3 * total + number) % 2**32
        return total

    def _checksum_terms(self) -> Iterator[int]:
        yield from self.name.encode()
        for base in self.bases:
            yield from base.name.encode()
            yield base.checksum
        for name, kind in self.members.items():
            element = kind.element()
            if element.is_enumeration:
                yield 1
            yield from (name + element.type_name).encode()
            if element.array_length:
                yield element.array_length
            yield from element.counter.encode()


def text_bytes(text: str) -> bytes:
    encoded = text.encode(errors="surrogateescape")
    if len(encoded) < LONG_TEXT:
        return bytes([len(encoded)]) + encoded
    return bytes([LONG_TEXT]) + INTEGER.pack(len(encoded)) + encoded


class Buffer:
    """The content of one record. References count the ``key_bytes`` that will come before it."""

    def __init__(self, key_bytes: int) -> None:
        self.data = bytearray()
        self.classes: dict[RootClass, None] = {}  # all that it has, in order
        self._origin = key_bytes + REFERENCE_SHIFT
        self._class_references: dict[RootClass, int] = {}
        self._object_references: dict[int, tuple[int, Instance]] = {}  # Keeping an object keeps its id from reuse.

    def begin(self, header: bytes) -> int:
        """Leaves room for a length, which ``finish`` fills in."""
        start = len(self.data)
        self.data += bytes(WORD.size) + header
        return start

    def finish(self, start: int) -> None:
        length = len(self.data) - start - WORD.size
        if length >= MAX_RECORD_BYTES:
            raise InputError(f"larger than ROOT's limit of {MAX_RECORD_BYTES // 2**30} GiB for one object")
        WORD.pack_into(self.data, start, HAS_LENGTH | length)

    def in_place(self, root_class: RootClass, values: Mapping[str, object]) -> None:
        self.classes[root_class] = None
        start = None
        if root_class.framing is Framing.LENGTH_AND_VERSION:
            start = self.begin(VERSION.pack(root_class.version))
        elif root_class.framing is Framing.VERSION:
            self.data += VERSION.pack(root_class.version)
        elif root_class.framing is Framing.LENGTH_AND_CHECKSUM:
            start = self.begin(checksum_header(root_class))
        for base in root_class.bases:
            self.in_place(base, values)
        for name, kind in root_class.members.items():
            kind.write(self, values.get(name, kind.default))
        if start is not None:
            self.finish(start)

    def pointer(self, target: Instance | None) -> None:
        """An object is written where it is first mentioned."""
        if target is None:
            self.data += WORD.pack(0)
        elif id(target) in self._object_references:
            reference, _ = self._object_references[id(target)]
            self.data += WORD.pack(reference)
        else:
            self._object_references[id(target)] = (self._origin + len(self.data), target)
            start = self.begin(b"")
            self._class_tag(target.root_class)
            self.in_place(*target)
            self.finish(start)

    def _class_tag(self, root_class: RootClass) -> None:
        if root_class in self._class_references:
            self.data += WORD.pack(IS_CLASS_TAG | self._class_references[root_class])
        else:
            self._class_references[root_class] = self._origin + len(self.data)
            self.data += WORD.pack(NEW_CLASS) + root_class.name.encode() + b"\0"


def checksum_header(root_class: RootClass) -> bytes:
    """It stands for the version of a class that has none."""
    return _VERSION_AND_CHECKSUM.pack(0, root_class.checksum)
