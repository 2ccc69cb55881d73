"""Histograms and trees from ROOT files, and histograms to them. uproot finds and decompresses what is stored."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten, suggest
from templfit.base.files import note_input
from templfit.edit.histograms import ROOT_HISTOGRAM, Histogram, from_any
from templfit.formats.rootbytes import UnknownLayoutError, decode_histogram

_CLASSES = {"histogram": ROOT_HISTOGRAM, "tree": re.compile(r"TTree|TNtupleD?|ROOT::(Experimental::)?RNTuple")}
_FOLDER_CLASSES = ("TDirectory", "TDirectoryFile")
_ENTRY_BYTES = 64  # at most, in the list of a folder, without the name and the title


@dataclass(frozen=True)
class RootHistogram:
    """Without under- and overflow. Arrays have one axis for each of the histogram's."""

    values: Array
    variances: Array
    edges: list[Array]


class _Chunk(Protocol):
    @property
    def raw_data(self) -> NDArray[np.uint8]: ...


class _Key(Protocol):
    """What is used of uproot's entries of a folder."""

    @property
    def fClassName(self) -> str: ...

    def get(self) -> Any: ...

    def get_uncompressed_chunk_cursor(self) -> tuple[_Chunk, object]: ...


class _Directory(Protocol):
    """What is used of uproot's files and their folders."""

    def keys(self, *, recursive: bool, cycle: bool) -> list[str]: ...

    def key(self, where: str) -> _Key: ...


class RootFiles(ExitStack):
    """Keeps the files that it has opened until the ``with`` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, _Directory] = {}
        self._folders: dict[tuple[Path, str], Mapping[str, _Key]] = {}

    def _open(self, path: Path) -> _Directory:
        import uproot

        if path not in self._files:
            note_input(path)
            if not path.is_file():
                raise InputError(f"there is no file {str(path)!r}")
            try:
                file = uproot.open(path, handler=uproot.MemmapSource, object_cache=None)
            except Exception:
                raise InputError(f"{str(path)!r} cannot be read as a ROOT file") from None
            self._files[path] = self.enter_context(file)
        return self._files[path]

    def _folder(self, path: Path, name: str) -> Mapping[str, _Key]:
        """Its entries by name. One that does not exist is empty."""
        folder = self._folders.get((path, name))
        if folder is None:
            folder = self._folders[path, name] = self._list(path, name)
        return folder

    def _list(self, path: Path, name: str) -> dict[str, _Key]:
        if not name:
            return _entries(self._open(path))
        key = self._find(path, name)
        if key is None or key.fClassName not in _FOLDER_CLASSES:
            return {}
        try:
            return _entries(key.get())
        except Exception as error:
            raise _unreadable(path, name, error) from None

    def _find(self, path: Path, name: str) -> _Key | None:
        folder, _, last = name.strip("/").rpartition("/")
        return self._folder(path, folder).get(last)

    def _key(self, path: Path, name: str, what: Literal["histogram", "tree"]) -> _Key:
        """The class is checked first, since uproot cannot read many others at all."""
        key = self._find(path, name)
        if key is None:
            folder, _, last = name.strip("/").rpartition("/")
            raise InputError(f"there is no {what} {name!r} in {str(path)!r}{suggest(last, self._folder(path, folder))}")
        if not _CLASSES[what].fullmatch(key.fClassName):
            raise InputError(f"{name!r} in {str(path)!r} is a {key.fClassName}, not a {what}")
        return key

    def has(self, path: Path, name: str) -> bool:
        return self._find(path, name) is not None

    def tree(self, path: Path, name: str) -> Any:
        """uproot's object."""
        key = self._key(path, name, "tree")
        try:
            return key.get()
        except Exception as error:
            raise _unreadable(path, name, error) from None

    def histogram_with_flow(self, path: Path, name: str) -> Histogram:
        """With under- and overflow, and the titles of its axes."""
        key = self._key(path, name, "histogram")
        try:
            return _read_histogram(key)
        except Exception as error:
            raise _unreadable(path, name, error) from None

    def histogram(self, path: Path, name: str) -> RootHistogram:
        whole = self.histogram_with_flow(path, name)
        assert whole.variances is not None  # ROOT's are always known.
        inner = (slice(1, -1),) * whole.values.ndim
        values = whole.values[inner]
        if not np.isfinite(values).all():
            raise InputError(f"the histogram {name!r} in {str(path)!r} has a bin that is not finite")
        return RootHistogram(values, whole.variances[inner], whole.edges)


def _entries(directory: _Directory) -> dict[str, _Key]:
    """Of several cycles, ROOT reads the one that is listed first."""
    listed = directory.keys(recursive=False, cycle=True)
    return {name.rpartition(";")[0]: directory.key(name) for name in reversed(listed)}


def _read_histogram(key: _Key) -> Histogram:
    chunk, _ = key.get_uncompressed_chunk_cursor()
    try:
        return decode_histogram(key.fClassName, chunk.raw_data.tobytes())
    except UnknownLayoutError:
        return from_any(key.get())


def _unreadable(path: Path, name: str, error: Exception) -> InputError:
    """A damaged file can raise almost anything."""
    cause = shorten(" ".join(str(error).split()))
    return InputError(f"{name!r} in {str(path)!r} cannot be read: {cause}")


def write_histograms(path: Path, histograms: Mapping[str, RootHistogram]) -> None:
    import hist
    import uproot

    folders: dict[str, dict[str, hist.Hist[hist.storage.Weight]]] = defaultdict(dict)
    for name, item in histograms.items():
        converted = hist.Hist(*map(hist.axis.Variable, item.edges), storage=hist.storage.Weight())
        converted.view()[...] = np.stack([item.values, item.variances], axis=-1)
        folder, _, last = name.strip("/").rpartition("/")
        folders[folder][last] = converted
    top = folders.pop("", {})
    with uproot.recreate(path, initial_directory_bytes=_listing_bytes([*top, *folders])) as file:
        file.update(top)
        for folder, members in folders.items():
            file.mkdir(folder, initial_directory_bytes=_listing_bytes(members)).update(members)


def _listing_bytes(names: Collection[str]) -> int:
    """Room for a folder's entries. One that outgrows its room leaves holes, which uproot goes over at every write."""
    return _ENTRY_BYTES + sum(_ENTRY_BYTES + 2 * len(name.encode()) for name in names)  # The title may be the name.
