"""Histograms and trees from ROOT files, and histograms to them. uproot reads all but the usual histograms."""

import re
import struct
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located, shorten, suggest
from templfit.base.files import note_input
from templfit.edit.histograms import ROOT_HISTOGRAM, Histogram, from_any
from templfit.formats.rootbytes import UnknownLayoutError, decode_histogram
from templfit.formats.rootkeys import FOLDER_CLASSES, Key, content, folder_at, top_folder_start

if TYPE_CHECKING:
    from templfit.formats.rootobjects.file import StoredFile
    from templfit.formats.rootobjects.record import RootObject

_CLASSES = {"histogram": ROOT_HISTOGRAM, "tree": re.compile(r"TTree|TNtupleD?|ROOT::(Experimental::)?RNTuple")}


@dataclass(frozen=True)
class RootHistogram:
    """Without under- and overflow. Arrays have one axis for each of the histogram's."""

    values: Array
    variances: Array
    edges: list[Array]


class _UprootKey(Protocol):
    def get(self) -> Any: ...


class _UprootFolder(Protocol):
    def key(self, where: str) -> _UprootKey: ...


class RootFiles(ExitStack):
    """Keeps the files that it has opened until the ``with`` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, mmap] = {}
        self._folders: dict[tuple[Path, str], Mapping[str, Key]] = {}
        self._stored: dict[Path, StoredFile] = {}
        self._uproot_folders: dict[tuple[Path, str], _UprootFolder] = {}

    def _open(self, path: Path) -> dict[str, Key]:
        """Returns the entries of its top folder."""
        note_input(path)
        if not path.is_file():
            raise InputError(f"there is no file {str(path)!r}")
        try:
            file = self._files[path] = self.enter_context(_mapped(path))
            return folder_at(file, top_folder_start(file))
        except (OSError, ValueError, struct.error):
            raise InputError(f"{str(path)!r} cannot be read as a ROOT file") from None

    def _uproot_folder(self, path: Path, name: str) -> _UprootFolder:
        import uproot

        if (path, name) not in self._uproot_folders:
            if name:
                folder = self._uproot_key(path, name).get()
            else:
                folder = self.enter_context(uproot.open(path, handler=uproot.MemmapSource, object_cache=None))
            self._uproot_folders[path, name] = folder
        return self._uproot_folders[path, name]

    def _uproot_key(self, path: Path, name: str) -> _UprootKey:
        folder, _, last = name.strip("/").rpartition("/")
        cycle = self._folder(path, folder)[last].cycle
        return self._uproot_folder(path, folder).key(f"{last};{cycle}")

    def _folder(self, path: Path, name: str) -> Mapping[str, Key]:
        """Its entries by name. One that does not exist is empty."""
        folder = self._folders.get((path, name))
        if folder is None:
            folder = self._folders[path, name] = self._list(path, name)
        return folder

    def _list(self, path: Path, name: str) -> dict[str, Key]:
        if not name:
            return self._open(path)
        key = self._find(path, name)
        if key is None or key.root_class not in FOLDER_CLASSES:
            return {}
        try:
            return folder_at(self._files[path], key.start)
        except ValueError as error:
            raise _unreadable(path, name, error) from None

    def _find(self, path: Path, name: str) -> Key | None:
        folder, _, last = name.strip("/").rpartition("/")
        return self._folder(path, folder).get(last)

    def _key(self, path: Path, name: str, what: Literal["histogram", "tree"]) -> Key:
        """The class is checked first, since uproot cannot read many others at all."""
        key = self._find(path, name)
        if key is None:
            folder, _, last = name.strip("/").rpartition("/")
            raise InputError(f"there is no {what} {name!r} in {str(path)!r}{suggest(last, self._folder(path, folder))}")
        if not _CLASSES[what].fullmatch(key.root_class):
            raise InputError(f"{name!r} in {str(path)!r} is a {key.root_class}, not a {what}")
        return key

    def has(self, path: Path, name: str) -> bool:
        return self._find(path, name) is not None

    def root_class(self, path: Path, name: str) -> str | None:
        key = self._find(path, name)
        return key.root_class if key else None

    def classes(self, path: Path, folder: str = "") -> dict[str, str]:
        """The class of each entry of a folder."""
        return {name: key.root_class for name, key in self._folder(path, folder).items()}

    def stored_object(self, path: Path, name: str) -> "RootObject":
        """An entry of any class. It outlives the ``with`` block, and keeps the file open."""
        from templfit.formats.rootobjects.file import StoredFile  # Most cards have only histograms.

        if not self.has(path, name):
            raise InputError(f"there is no {name!r} in {str(path)!r}{suggest(name, self.classes(path))}")
        if path not in self._stored:
            self._stored[path] = StoredFile(_mapped(path))
        with located(repr(str(path))):
            return self._stored[path].object(name)

    def tree(self, path: Path, name: str) -> Any:
        """uproot's object."""
        self._key(path, name, "tree")
        try:
            return self._uproot_key(path, name).get()
        except Exception as error:
            raise _unreadable(path, name, error) from None

    def histogram_with_flow(self, path: Path, name: str) -> Histogram:
        """With under- and overflow, and the titles of its axes."""
        key = self._key(path, name, "histogram")
        try:
            with suppress(UnknownLayoutError):
                return decode_histogram(key.root_class, content(self._files[path], key))
            return from_any(self._uproot_key(path, name).get())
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


def _mapped(path: Path) -> mmap:
    with path.open("rb") as stream:
        return mmap(stream.fileno(), 0, access=ACCESS_READ)


def _unreadable(path: Path, name: str, error: Exception) -> InputError:
    """A damaged file can raise almost anything."""
    cause = shorten(" ".join(str(error).split()))
    return InputError(f"{name!r} in {str(path)!r} cannot be read: {cause}")


def write_histograms(path: Path, histograms: Mapping[str, RootHistogram]) -> None:
    from templfit.formats.rootoutput import values, write  # Most users of this module only read.

    contents = {
        name: values.Histogram(item.values, item.edges, item.variances, single_precision=False)
        for name, item in histograms.items()
    }
    write.write_root(path, contents)
