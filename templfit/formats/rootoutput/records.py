"""A ROOT file as a row of records: its header, its folders and their entries. Positions have 32 bits."""

import os
import time
import zlib
from dataclasses import dataclass, field
from struct import Struct
from typing import NamedTuple

from templfit.base.errors import InputError, shorten
from templfit.formats.rootoutput.descriptions import descriptions
from templfit.formats.rootoutput.encoding import Buffer, Instance, RootClass, text_bytes
from templfit.formats.rootreader import INTEGER, VERSION

COMPRESSION = 101  # ROOT's code for zlib at level 1
_ROOT_VERSION = 62208
_FIRST_RECORD = 100  # its position
_MOST_BYTES = 2_000_000_000  # Beyond this, ROOT expects positions of 64 bits.
_POSITION_BYTES = 4
_TOP_NAME = "file.root"  # ROOT goes by the name under which it opens a file.

# "root", the version, the first record, the end; the list of gaps: position, bytes, number; the bytes before the top
# folder's own, the bytes of a position, the compression; the descriptions: position, bytes; the identifier
_HEADER = Struct(">4siiiiiiiBiii18s")
# stored bytes with the key, version, bytes decompressed, date, bytes of the key, cycle, position, that of the folder
_KEY = Struct(">ihiIhhii")
_KEY_VERSION = 4
_LONGEST_KEY = 2**15 - 1
# version, two dates, bytes of the list of entries, bytes before this; the positions of the folder, its parent and the
# list; the identifier, and room for wider positions
_FOLDER = Struct(">hIIiiiii18s12x")
_FOLDER_VERSION = 5
_GAP = Struct(">hii")  # version, first byte, last byte

_BLOCK_START = b"ZL" + bytes([zlib.DEFLATED])
_BLOCK_BYTES = 2**23  # Its lengths have 24 bits, and it can grow.
_LEAST_COMPRESSED = 256  # bytes, as in ROOT
_FIRST_YEAR = 1995


class Label(NamedTuple):
    """What a key says of its record."""

    root_class: str
    name: str
    title: str = ""
    further: bytes = b""  # A basket's key has a header of its own.

    def encoded(self) -> bytes:
        return text_bytes(self.root_class) + text_bytes(self.name) + text_bytes(self.title) + self.further

    @property
    def key_bytes(self) -> int:
        return _KEY.size + len(self.encoded())


class Written(NamedTuple):
    position: int
    size: int  # with the key
    key: bytes


@dataclass
class _Folder:
    label: Label
    position: int
    name_bytes: int  # from there to its own bytes
    parent_position: int
    keys: dict[str, bytes] = field(default_factory=dict)


class OutputFile:
    """It is put together in memory. Paths have no slash at either end, and that of the top folder is empty."""

    def __init__(self) -> None:
        self._data = bytearray(_FIRST_RECORD)
        self._date = _now()
        self._classes: dict[RootClass, None] = {}
        label = Label("TFile", _TOP_NAME)
        names = text_bytes(label.name) + text_bytes(label.title)
        top = self._append(label, names + bytes(_FOLDER.size), 0)
        self._top = _Folder(label, top.position, len(top.key) + len(names), 0)
        self._folders = {"": self._top}

    def make_folder(self, path: str) -> None:
        """With those that lead to it."""
        if path not in self._folders:
            parent, name = self._place(path)
            label = Label("TDirectory", name, name)
            written = self._append(label, bytes(_FOLDER.size), parent.position)
            parent.keys[name] = written.key
            self._folders[path] = _Folder(label, written.position, len(written.key), parent.position)

    def add_object(self, path: str, item: Instance) -> None:
        folder, name = self._place(path)
        label = Label(item.root_class.name, name, str(item.values.get("fTitle", "")))
        buffer = Buffer(label.key_bytes)
        buffer.in_place(*item)
        self._classes |= buffer.classes
        folder.keys[name] = self._append(label, buffer.data, folder.position, compress=True).key

    def add_unlisted(self, label: Label, content: bytes | bytearray) -> Written:
        """A record that is in no folder's list."""
        return self._append(label, content, self._top.position, compress=True)

    def finished(self) -> bytearray:
        for folder in self._folders.values():
            self._close(folder)
        label = Label("TList", "StreamerInfo", "Doubly linked list")
        buffer = Buffer(label.key_bytes)
        buffer.in_place(*descriptions(self._classes))
        described = self.add_unlisted(label, buffer.data)

        end = len(self._data) + self._top.label.key_bytes + _GAP.size
        gaps = self._append(self._top.label, _GAP.pack(1, end, _MOST_BYTES), self._top.position)
        _HEADER.pack_into(
            self._data,
            0,
            *(b"root", _ROOT_VERSION, _FIRST_RECORD, end),
            *(gaps.position, gaps.size, 1),
            *(self._top.name_bytes, _POSITION_BYTES, COMPRESSION),
            *(described.position, described.size, _identifier()),
        )
        return self._data

    def _place(self, path: str) -> tuple[_Folder, str]:
        """The folder and the name of a new entry."""
        folder_path, _, name = path.rpartition("/")
        self.make_folder(folder_path)
        folder = self._folders[folder_path]
        if name in folder.keys:
            raise InputError(f"two entries would have the name {shorten(path)!r}")
        return folder, name

    def _close(self, folder: _Folder) -> None:
        keys = INTEGER.pack(len(folder.keys)) + b"".join(folder.keys.values())
        listing = self._append(folder.label, keys, folder.position)
        _FOLDER.pack_into(
            self._data,
            folder.position + folder.name_bytes,
            *(_FOLDER_VERSION, self._date, self._date, listing.size, folder.name_bytes),
            *(folder.position, folder.parent_position, listing.position, _identifier()),
        )

    def _append(
        self, label: Label, content: bytes | bytearray, folder_position: int, compress: bool = False
    ) -> Written:
        texts = label.encoded()
        key_bytes = _KEY.size + len(texts)
        if key_bytes > _LONGEST_KEY:
            raise InputError(f"the name or title of {shorten(label.name)!r} is too long for ROOT")
        stored = _compressed(content) if compress else content
        position = len(self._data)
        size = key_bytes + len(stored)
        if max(position + size, len(content)) > _MOST_BYTES:
            raise InputError(f"the ROOT file would be larger than the limit of {_MOST_BYTES // 10**9} GB")
        key = _KEY.pack(size, _KEY_VERSION, len(content), self._date, key_bytes, 1, position, folder_position) + texts
        self._data += key
        self._data += stored
        return Written(position, size, key)


def _compressed(content: bytes | bytearray) -> bytes | bytearray:
    """Only a record that is shorter than its content counts as compressed."""
    if len(content) <= _LEAST_COMPRESSED:
        return content
    blocks = bytearray()
    for start in range(0, len(content), _BLOCK_BYTES):
        block = memoryview(content)[start : start + _BLOCK_BYTES]
        packed = zlib.compress(block, level=1)
        blocks += _BLOCK_START + len(packed).to_bytes(3, "little") + len(block).to_bytes(3, "little") + packed
    return blocks if len(blocks) < len(content) else content


def _now() -> int:
    now = time.localtime()
    day = max(now.tm_year - _FIRST_YEAR, 0) % 64 << 9 | now.tm_mon << 5 | now.tm_mday
    return day << 17 | now.tm_hour << 12 | now.tm_min << 6 | now.tm_sec


def _identifier() -> bytes:
    """A UUID, after the version of its class."""
    return VERSION.pack(1) + os.urandom(16)
