"""Histograms from ROOT files, and to them, through uproot."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


class RootFiles(ExitStack):
    """Keeps the files that it has opened until the ``with`` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, Any] = {}
        self._folders: dict[tuple[Path, str], tuple[Any, dict[str, str]]] = {}

    def _open(self, path: Path) -> Any:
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

    def _folder(self, path: Path, folder: str) -> tuple[Any, dict[str, str]]:
        """A directory and the key of each name. Of several cycles, ROOT reads the one that is listed first."""
        if (path, folder) not in self._folders:
            directory = self._open(path)
            try:
                directory = directory[folder] if folder else directory
                keys = directory.keys(recursive=False, cycle=True)
            except Exception:
                keys = []
            self._folders[path, folder] = directory, {key.rpartition(";")[0]: key for key in reversed(keys)}
        return self._folders[path, folder]

    def has(self, path: Path, name: str) -> bool:
        folder, _, last = name.strip("/").rpartition("/")
        return last in self._folder(path, folder)[1]

    def get(self, path: Path, name: str, what: str = "histogram") -> Any:
        """A "histogram" or a "tree". The class is checked first, since uproot cannot read many others at all."""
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
        variances = item.variances().astype(float) if len(item.member("fSumw2")) else np.abs(values)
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
