"""The folders of a ROOT file, and the bytes stored in them. Damage raises an exception.

Importing uproot and making its keys would take longer than all else in loading a card.
"""

import zlib
from dataclasses import dataclass
from mmap import mmap
from struct import Struct
from typing import NamedTuple

Bytes = bytes | mmap

FOLDER_CLASSES = ("TDirectory", "TDirectoryFile")
INTEGER = Struct(">i")
_BYTE = Struct(">B")
_SHORT = Struct(">h")
_LONG_TEXT = 255  # as the length of a text, says that the true one follows

# Each record has two forms, with positions of 32 and of 64 bits. A version above these says that it is the second.
_WIDE_FILE = 1_000_000
_WIDE_RECORD = 1000
_FILE_START = Struct(">4sii")  # "root", the version, the position of the top folder's key
_TOP_KEY_BYTES = {False: Struct(">16xi"), True: Struct(">24xi")}
_LIST_POSITION = {False: Struct(">24xi"), True: Struct(">32xq")}  # in a folder, after its version
_KEY_START = Struct(">ihi4xhh")  # stored bytes with the key, version, bytes decompressed, bytes of the key, cycle
_KEY_POSITION = {False: Struct(">i4x"), True: Struct(">q8x")}

_DESCRIPTIONS_POSITION = {False: Struct(">25xi"), True: Struct(">33xq")}  # in the header, after ``_FILE_START``

_BLOCK_HEADER = Struct("2sx3s3s")  # of compressed data: the algorithm, the bytes stored, and the bytes decompressed
_ZLIB = b"ZL"
MAX_RECORD_BYTES = 2**30  # ROOT writes no larger one.


@dataclass(slots=True)
class Reader:
    """Goes through big-endian data, and reads nothing beyond ``end``."""

    data: Bytes
    position: int
    end: int

    def skip(self, size: int) -> int:
        """Returns where these bytes start."""
        start = self.position
        if not 0 <= size <= self.end - start:
            raise ValueError("a part of it has an impossible length")
        self.position = start + size
        return start

    def fields(self, layout: Struct) -> tuple[int, ...]:
        return layout.unpack_from(self.data, self.skip(layout.size))

    def integer(self, layout: Struct = INTEGER) -> int:
        value: int = layout.unpack_from(self.data, self.skip(layout.size))[0]
        return value

    def text(self) -> str:
        size = self.integer(_BYTE)
        if size == _LONG_TEXT:
            size = self.integer()
        start = self.skip(size)
        return self.data[start : self.position].decode(errors="surrogateescape")


class Key(NamedTuple):
    """An entry of a folder."""

    root_class: str
    name: str
    cycle: int
    start: int
    key_bytes: int
    stored_bytes: int
    decompressed_bytes: int


def top_folder_start(file: Bytes) -> int:
    magic, version, begin = _FILE_START.unpack_from(file)
    if magic != b"root":
        raise ValueError("it is not a ROOT file")
    start: int = begin + _reader_at(file, _FILE_START.size).integer(_TOP_KEY_BYTES[version >= _WIDE_FILE])
    return start


def folder_at(file: Bytes, start: int) -> dict[str, Key]:
    """Its entries by name. Of several cycles, ROOT reads the one that is listed first."""
    entries: dict[str, Key] = {}
    for key in keys_at(file, start):
        entries.setdefault(key.name, key)
    return entries


def keys_at(file: Bytes, start: int) -> list[Key]:
    """Those of a folder, with every cycle."""
    header = _reader_at(file, start)
    is_wide = header.integer(_SHORT) > _WIDE_RECORD
    position = header.integer(_LIST_POSITION[is_wide])
    if position == 0:  # No list was ever written.
        return []
    listing = _reader_at(file, position)
    _next_key(listing)  # that of the list itself
    count = listing.integer()
    if count < 0:
        raise ValueError("it has an impossible number of entries")
    return [_next_key(listing) for _ in range(count)]


def descriptions_key(file: Bytes) -> Key:
    """That of the list which describes the file's classes."""
    _, version, _ = _FILE_START.unpack_from(file)
    return key_at(file, _reader_at(file, _FILE_START.size).integer(_DESCRIPTIONS_POSITION[version >= _WIDE_FILE]))


def key_at(file: Bytes, position: int) -> Key:
    return _next_key(_reader_at(file, position))


def content(file: Bytes, key: Key) -> bytes:
    start = _reader_at(file, key.start).skip(key.stored_bytes)
    stored = file[start : start + key.stored_bytes]
    if key.stored_bytes == key.decompressed_bytes:
        return stored
    if not 0 <= key.decompressed_bytes <= MAX_RECORD_BYTES:
        raise ValueError("it has an impossible length")
    blocks = []
    bytes_left = key.decompressed_bytes
    reader = Reader(stored, 0, len(stored))
    while bytes_left > 0:
        blocks.append(_next_block(reader))
        bytes_left -= len(blocks[-1])
    if bytes_left:
        raise ValueError("it decompresses to another length than is stated")
    return b"".join(blocks)


def _next_block(reader: Reader) -> bytes:
    start = reader.skip(_BLOCK_HEADER.size)
    algorithm, *lengths = _BLOCK_HEADER.unpack_from(reader.data, start)
    stored_bytes, decompressed_bytes = (int.from_bytes(length, "little") for length in lengths)
    reader.skip(stored_bytes)
    block = reader.data[start : reader.position]
    try:
        if algorithm == _ZLIB:  # ROOT's default
            data = zlib.decompressobj().decompress(block[_BLOCK_HEADER.size :], decompressed_bytes + 1)
        else:
            data = _by_uproot(block, decompressed_bytes)
    except Exception:  # Each library has its own.
        raise ValueError("its compressed bytes are damaged") from None
    if not data or len(data) != decompressed_bytes:
        raise ValueError("it decompresses to another length than is stated")
    return data


def _by_uproot(block: bytes, decompressed_bytes: int) -> bytes:
    import numpy as np
    import uproot

    chunk = uproot.source.chunk.Chunk.wrap(None, np.frombuffer(block, np.uint8))
    decompressed = uproot.compression.decompress(chunk, uproot.Cursor(0), {}, len(block), decompressed_bytes)
    return bytes(decompressed.raw_data)


def _reader_at(file: Bytes, position: int) -> Reader:
    reader = Reader(file, 0, len(file))
    reader.skip(position)
    return reader


def _next_key(listing: Reader) -> Key:
    total_bytes, version, decompressed_bytes, key_bytes, cycle = listing.fields(_KEY_START)
    position = listing.integer(_KEY_POSITION[version > _WIDE_RECORD])
    root_class = listing.text()
    name = listing.text()
    listing.text()  # the title
    return Key(root_class, name, cycle, position + key_bytes, key_bytes, total_bytes - key_bytes, decompressed_bytes)
