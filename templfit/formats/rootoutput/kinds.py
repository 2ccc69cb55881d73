"""The types of members. Each says how it is described, and how it is written."""

from collections.abc import Sequence
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from templfit.formats.rootoutput.encoding import Buffer, Element, Instance, Kind, RootClass, checksum_header, text_bytes
from templfit.formats.rootreader import BY_COLUMN, INTEGER, VERSION

# ROOT's codes for types.
_FIXED_ARRAY = 20  # is added to the code of the items
_COUNTED_ARRAY = 40  # likewise
_OBJECT = 61  # that derives from TObject
_OTHER_OBJECT = 62
_POINTER_NEVER_NULL = 63
_POINTER = 64
_TEXT = 65
_STANDARD = 500
_CONTAINER_CODES = {"vector": 1, "deque": 3, "map": 4, "set": 6}

_CONTAINER_VERSION = 9  # It is that of TStreamerInfo.
_POINTER_BYTES = 8


class NumberType(NamedTuple):
    """Calling it gives a member of this type."""

    name: str
    code: int
    layout: str  # in the notation of both struct and NumPy
    is_enumeration: bool = False

    def __call__(self, default: float = 0) -> "Number":
        return Number(self, default)

    @property
    def size(self) -> int:
        return np.dtype(self.layout).itemsize

    def array_bytes(self, values: ArrayLike) -> bytes:
        with np.errstate(over="ignore"):  # What is too large for single precision becomes infinite, as in ROOT.
            return np.asarray(values, self.layout).tobytes()


BOOL = NumberType("bool", 18, ">?")
BYTE = NumberType("unsigned char", 11, ">B")
SHORT = NumberType("short", 2, ">h")
UNSIGNED_SHORT = NumberType("unsigned short", 12, ">H")
INT = NumberType("int", 3, ">i")
COUNTER = NumberType("int", 6, ">i")  # the length of a later member
UNSIGNED = NumberType("unsigned int", 13, ">I")
BITS = NumberType("unsigned int", 15, ">I")
UNSIGNED_LONG = NumberType("unsigned long", 14, ">Q")
LONG = NumberType("Long64_t", 16, ">q")
FLOAT = NumberType("float", 5, ">f")
DOUBLE = NumberType("double", 8, ">d")


def enumeration(name: str, default: int = 0) -> "Number":
    return Number(INT._replace(name=name, is_enumeration=True), default)


class Number(Kind):
    def __init__(self, number: NumberType, default: float) -> None:
        self.default = default
        self._number = number
        self._pack = Struct(number.layout).pack

    def element(self) -> Element:
        number = self._number
        return Element(
            "TStreamerBasicType", number.code, number.name, number.size, is_enumeration=number.is_enumeration
        )

    def write(self, buffer: Buffer, value: float) -> None:
        buffer.data += self._pack(value)


class FixedArray(Kind):
    def __init__(self, item: NumberType, length: int) -> None:
        self.default = (0,) * length
        self._item = item
        self._length = length

    def element(self) -> Element:
        item = self._item
        return Element(
            "TStreamerBasicType", _FIXED_ARRAY + item.code, item.name, item.size * self._length, self._length
        )

    def write(self, buffer: Buffer, value: ArrayLike) -> None:
        buffer.data += self._item.array_bytes(value)


class CountedArray(Kind):
    """As long as the member ``counter`` says. A byte before it says whether it is there, unless it is ``bare``."""

    default = ()

    def __init__(self, item: NumberType, counter: str, bare: bool = False) -> None:
        self._item = item
        self._counter = counter
        self._is_bare = bare

    def element(self) -> Element:
        item = self._item
        code = _COUNTED_ARRAY + item.code
        return Element("TStreamerBasicPointer", code, f"{item.name}*", item.size, counter=self._counter)

    def write(self, buffer: Buffer, value: Sequence[float]) -> None:
        if not self._is_bare:
            buffer.data.append(len(value) > 0)
        if len(value):
            buffer.data += self._item.array_bytes(value)


class String(Kind):
    default = ""

    def element(self) -> Element:
        return Element("TStreamerString", _TEXT, "TString")

    def write(self, buffer: Buffer, value: str) -> None:
        buffer.data += text_bytes(value)


class StandardString(String):
    def element(self) -> Element:
        return Element("TStreamerSTLstring", _STANDARD, "string")


class InPlace(Kind):
    def __init__(self, root_class: RootClass) -> None:
        self.default = root_class()
        self._class = root_class

    def element(self) -> Element:
        if "fBits" in self._class.all_names:  # Only a TObject has these.
            return Element("TStreamerObject", _OBJECT, self._class.name)
        return Element("TStreamerObjectAny", _OTHER_OBJECT, self._class.name)

    def write(self, buffer: Buffer, value: Instance) -> None:
        buffer.in_place(*value)


class NeverNull(InPlace):
    """A pointer that is written as the object."""

    def element(self) -> Element:
        return Element("TStreamerObjectPointer", _POINTER_NEVER_NULL, f"{self._class.name}*", _POINTER_BYTES)


class Pointer(Kind):
    def __init__(self, class_name: str) -> None:
        self._class_name = class_name

    def element(self) -> Element:
        return Element("TStreamerObjectPointer", _POINTER, f"{self._class_name}*", _POINTER_BYTES)

    def write(self, buffer: Buffer, value: Instance | None) -> None:
        buffer.pointer(value)


class Items(Kind):
    """Their number, and then each. ROOT's own lists have further bytes ``between`` the two, or ``after_each``."""

    default = ()

    def __init__(self, item: Kind, between: bytes = b"", after_each: bytes = b"") -> None:
        self._item = item
        self._between = between
        self._after_each = after_each

    def write(self, buffer: Buffer, value: Sequence[object]) -> None:
        buffer.data += INTEGER.pack(len(value)) + self._between
        for item in value:
            self._item.write(buffer, item)
            buffer.data += self._after_each


class Container(Items):
    """One of C++'s. ``type_name`` is in full, such as ``set<string>``."""

    def __init__(self, type_name: str, item: Kind) -> None:
        super().__init__(item)
        self._type_name = type_name

    def element(self) -> Element:
        template, _, _ = self._type_name.partition("<")
        code = self._item.element().code
        item_code = {_POINTER: _POINTER_NEVER_NULL, _STANDARD: _OBJECT, _OTHER_OBJECT: _OBJECT}.get(code, code)
        codes = (_CONTAINER_CODES[template], item_code)
        return Element("TStreamerSTL", _STANDARD, self._type_name, container_codes=codes)

    def write(self, buffer: Buffer, value: Sequence[object]) -> None:
        start = buffer.begin(VERSION.pack(_CONTAINER_VERSION))
        super().write(buffer, value)
        buffer.finish(start)


class Pairs(Container):
    """A container of pairs, which is stored by column."""

    def __init__(self, type_name: str, pair: RootClass) -> None:
        super().__init__(type_name, InPlace(pair))
        self._pair = pair

    def write(self, buffer: Buffer, value: Sequence[Sequence[object]]) -> None:  # type: ignore[override]
        start = buffer.begin(VERSION.pack(BY_COLUMN | _CONTAINER_VERSION))
        buffer.data += checksum_header(self._pair) + INTEGER.pack(len(value))
        for kind, column in zip(self._pair.members.values(), zip(*value, strict=True), strict=False):
            has_header = isinstance(kind, StandardString)
            column_start = buffer.begin(VERSION.pack(_CONTAINER_VERSION)) if has_header else None
            for item in column:
                kind.write(buffer, item)
            if column_start is not None:
                buffer.finish(column_start)
        buffer.finish(start)
