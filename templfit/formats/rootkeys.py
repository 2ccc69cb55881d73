"""The folders of a ROOT file, and the bytes stored in them. Damage raises an exception.

Importing uproot and making its keys would take longer than all else in loading a card.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from struct import Struct
from typing import NamedTuple

from templfit.formats.rootblocks import decompressed
from templfit.formats.rootreader import Bytes, DamageError, Reader

FOLDER_CLASSES = ("TDirectory", "TDirectoryFile")
_SHORT = Struct(">h")

# Each record has two forms, with positions of 32 and of 64 bits. A version above these says that it is the second.
_WIDE_FILE = 1_000_000
_WIDE_RECORD = 1000
_FILE_START = Struct(">4sii")  # "root", the version, the position of the top folder's key
_TOP_KEY_BYTES = {False: Struct(">16xi"), True: Struct(">24xi")}
_LIST_POSITION = {False: Struct(">24xi"), True: Struct(">32xq")}  # in a folder, after its version
_KEY_START = Struct(">ihi4xhh")  # stored bytes with the key, version, bytes decompressed, bytes of the key, cycle
_KEY_POSITION = {False: Struct(">i4x"), True: Struct(">q8x")}

# In the header, after ``_FILE_START``.
_END_POSITION = {False: Struct(">i"), True: Struct(">q")}
_DESCRIPTIONS_POSITION = {False: Struct(">25xi"), True: Struct(">33xq")}

_LEAST_FILE_BYTES = 100  # the header
MAX_RECORD_BYTES = 2**30  # ROOT writes no larger one.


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
        raise DamageError("it is not a ROOT file")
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
        raise DamageError("it has an impossible number of entries")
    return [_next_key(listing) for _ in range(count)]


def descriptions_key(file: Bytes) -> Key:
    """That of the list which describes the file's classes."""
    _, version, _ = _FILE_START.unpack_from(file)
    return key_at(file, _reader_at(file, _FILE_START.size).integer(_DESCRIPTIONS_POSITION[version >= _WIDE_FILE]))


def key_at(file: Bytes, position: int) -> Key:
    return _next_key(_reader_at(file, position))


def content(file: Bytes, key: Key, padding: int = 0) -> bytes:
    """``padding`` zeros come first."""
    start = _reader_at(file, key.start).skip(key.stored_bytes)
    end = start + key.stored_bytes
    if key.stored_bytes == key.decompressed_bytes:
        return bytes(padding) + file[start:end]
    if not 0 <= key.decompressed_bytes <= MAX_RECORD_BYTES:
        raise DamageError("it has an impossible length")
    return decompressed(Reader(file, start, end), key.decompressed_bytes, padding)


def stated_size(file: Bytes) -> int:
    """That of the whole file, when it was closed."""
    _, version, _ = _FILE_START.unpack_from(file)
    return _reader_at(file, _FILE_START.size).integer(_END_POSITION[version >= _WIDE_FILE])


@contextmanager
def reading(file: Bytes, what: str) -> Iterator[None]:
    """Turns the exceptions that damage raises into one that tells its likely cause."""
    try:
        yield
    except (ValueError, struct.error) as error:
        raise DamageError(_shortfall(file) or f"the file is damaged: {what} cannot be read: {error}") from None


def _shortfall(file: Bytes) -> str | None:
    size = len(file)
    if size < _LEAST_FILE_BYTES:
        return f"the file is cut short: it has only {size} bytes"
    stated = stated_size(file)
    return f"the file is cut short: it has {size:,} of its {stated:,} bytes" if size < stated else None


def _reader_at(file: Bytes, position: int) -> Reader:
    reader = Reader(file, 0, len(file))
    reader.skip(position)
    return reader


def _next_key(listing: Reader) -> Key:
    total_bytes, version, decompressed_bytes, key_bytes, cycle = listing.fields(_KEY_START)
    position = listing.integer(_KEY_POSITION[version > _WIDE_RECORD])
    root_class = listing.text()
    name = listing.text("surrogateescape")  # as uproot and file names have it
    listing.text()  # the title
    return Key(root_class, name, cycle, position + key_bytes, key_bytes, total_bytes - key_bytes, decompressed_bytes)
