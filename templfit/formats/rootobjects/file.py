"""A ROOT file whose entries are decoded as objects."""

from collections import deque
from functools import cached_property
from mmap import mmap

from templfit.base.errors import InputError, shorten
from templfit.formats.rootkeys import (
    FOLDER_CLASSES,
    MAX_RECORD_BYTES,
    Key,
    content,
    descriptions_key,
    key_at,
    keys_at,
    reading,
    top_folder_start,
)
from templfit.formats.rootobjects.descriptions import Descriptions
from templfit.formats.rootobjects.record import ITEMS, Record, RootObject

_MOST_BYTES = 2 * MAX_RECORD_BYTES  # of all the records that are read
_LEAST_KEY_BYTES = 26  # that an entry takes in the list of its folder
_NAME_REPEATS = 16  # A path repeats the names of its folders, which the file has only once.


class StoredFile:
    """An entry is named by its path: ``folder/name``, or ``folder/name;2`` for one cycle."""

    def __init__(self, data: bytes | mmap) -> None:
        self._data = data
        self._bytes_read = 0
        self._objects: dict[Key, RootObject] = {}

    def classes(self) -> dict[str, str]:
        """That of each entry, in every folder."""
        return {name: keys[0].root_class for name, keys in self._cycles.items()}

    def cycles(self, name: str) -> list[str]:
        """The full names of all that an entry has."""
        return [f"{name};{key.cycle}" for key in self._cycles.get(name, [])]

    def object(self, name: str) -> RootObject:
        path, _, cycle = name.strip("/").partition(";")
        keys = self._cycles.get(path, [])
        key = next((key for key in keys if cycle in ("", str(key.cycle))), None)
        if key is None:
            cycles = f"; its cycles are {', '.join(str(key.cycle) for key in keys)}" if keys else ""
            raise InputError(f"there is no {shorten(name)!r}{cycles}")
        if key not in self._objects:
            descriptions = self._descriptions
            with reading(self._data, repr(shorten(name))):
                self._objects[key] = self._record(key, descriptions).top
        return self._objects[key]

    def bytes_at(self, position: int) -> bytes:
        """What a record holds that is in no folder, as a tree's baskets are."""
        with reading(self._data, "a part of a tree"):
            return self._content(key_at(self._data, position))

    @cached_property
    def _cycles(self) -> dict[str, list[Key]]:
        """The first of each is the one that ROOT reads."""
        cycles: dict[str, list[Key]] = {}
        with reading(self._data, "its list of contents"):
            folders = deque([("", top_folder_start(self._data))])
            bytes_left = len(self._data)  # Folders that hold each other would go on for ever.
            while folders:
                prefix, start = folders.popleft()
                for key in keys_at(self._data, start):
                    name = prefix + key.name
                    bytes_left -= _LEAST_KEY_BYTES + len(name) // _NAME_REPEATS
                    if bytes_left < 0:
                        raise ValueError("a folder holds itself")
                    if key.root_class not in FOLDER_CLASSES:
                        cycles.setdefault(name, []).append(key)
                    else:
                        folders.append((f"{name}/", key.start))
        return cycles

    @cached_property
    def _descriptions(self) -> Descriptions:
        with reading(self._data, "its description of classes"):
            listed = self._record(descriptions_key(self._data), Descriptions()).top.parts(ITEMS)
            return Descriptions(item for item in listed if item.root_class == "TStreamerInfo")

    def _record(self, key: Key, descriptions: Descriptions) -> Record:
        return Record(self._content(key, key.key_bytes), key.key_bytes, key.root_class, descriptions, self)

    def _content(self, key: Key, padding: int = 0) -> bytes:
        if key.decompressed_bytes <= MAX_RECORD_BYTES:  # More than that is damage.
            self._bytes_read += max(key.decompressed_bytes, 0)
        if self._bytes_read > _MOST_BYTES:
            raise InputError(f"larger than the limit of {_MOST_BYTES // 2**30} GiB (after unzipping)")
        return content(self._data, key, padding)
