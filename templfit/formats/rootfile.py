"""Histograms from ROOT files, and to them, through uproot."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten, suggest
from templfit.base.files import note_input
from templfit.edit.histograms import ROOT_HISTOGRAM

_CLASSES = {"histogram": ROOT_HISTOGRAM, "tree": re.compile(r"TTree|TNtupleD?|ROOT::(Experimental::)?RNTuple")}


@dataclass(frozen=True)
class RootHistogram:
    """Without under- and overflow. Arrays have one axis for each of the histogram's."""

    values: Array
    variances: Array
    edges: list[Array]


class _Directory(Protocol):
    """What is used of uproot's files and their folders."""

    def __getitem__(self, key: str) -> Any: ...

    def keys(self, *, recursive: bool, cycle: bool) -> list[str]: ...

    def classname_of(self, key: str) -> str: ...


class _Folder(NamedTuple):
    directory: _Directory
    keys: dict[str, str]  # by name, with the number of the cycle


class RootFiles(ExitStack):
    """Keeps the files that it has opened until the ``with`` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, _Directory] = {}
        self._folders: dict[tuple[Path, str], _Folder] = {}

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

    def _folder(self, path: Path, name: str) -> _Folder:
        """One that does not exist is empty."""
        if (path, name) not in self._folders:
            directory = self._open(path)
            try:
                directory = directory[name] if name else directory
                listed = directory.keys(recursive=False, cycle=True)
            except Exception:
                listed = []
            # Of several cycles, ROOT reads the one that is listed first.
            keys = {key.rpartition(";")[0]: key for key in reversed(listed)}
            self._folders[path, name] = _Folder(directory, keys)
        return self._folders[path, name]

    def has(self, path: Path, name: str) -> bool:
        folder, _, last = name.strip("/").rpartition("/")
        return last in self._folder(path, folder).keys

    def get(self, path: Path, name: str, what: Literal["histogram", "tree"] = "histogram") -> Any:
        """uproot's object. The class is checked first, since uproot cannot read many others at all."""
        folder, _, last = name.strip("/").rpartition("/")
        directory, keys = self._folder(path, folder)
        if last not in keys:
            raise InputError(f"there is no {what} {name!r} in {str(path)!r}{suggest(last, keys)}")
        try:
            root_class = directory.classname_of(keys[last])
            if _CLASSES[what].fullmatch(root_class):
                return directory[keys[last]]
        except Exception as error:  # A damaged file can raise almost anything.
            cause = shorten(" ".join(str(error).split()))
            raise InputError(f"{name!r} in {str(path)!r} cannot be read: {cause}") from None
        raise InputError(f"{name!r} in {str(path)!r} is a {root_class}, not a {what}")

    def histogram(self, path: Path, name: str) -> RootHistogram:
        item = self.get(path, name)
        values = item.values().astype(float)
        if not np.isfinite(values).all():
            raise InputError(f"the histogram {name!r} in {str(path)!r} has a bin that is not finite")
        has_weights = len(item.member("fSumw2")) > 0
        variances = item.variances().astype(float) if has_weights else np.abs(values)
        return RootHistogram(values, variances, [axis.edges() for axis in item.axes])


def write_histograms(path: Path, histograms: Mapping[str, RootHistogram]) -> None:
    import hist
    import uproot

    converted = {}
    for name, item in histograms.items():
        converted[name] = hist.Hist(*map(hist.axis.Variable, item.edges), storage=hist.storage.Weight())
        converted[name][...] = np.stack([item.values, item.variances], axis=-1)
    with uproot.recreate(path) as file:
        file.update(converted)
