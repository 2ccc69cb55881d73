"""Where the files and histograms are that the XML names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from templfit.base.errors import InputError
from templfit.formats.rootfile import RootFiles, RootHistogram


@dataclass(frozen=True)
class Location:
    """Of a histogram. An element inherits the file and the folder in it from its parent, but not the name."""

    file: str = ""
    folder: str = ""
    name: str = ""

    def of_child(self, element: Element) -> "Location":
        return self._overridden(element.attrib)

    def of_side(self, histosys: Element, side: str) -> "Location":
        """Of the "High" or the "Low" histogram."""
        written = {key.removesuffix(side): value for key, value in histosys.attrib.items() if key.endswith(side)}
        return self.of_child(histosys)._overridden(written)

    def _overridden(self, written: Mapping[str, str]) -> "Location":
        return Location(
            file=written.get("HistoFile") or written.get("InputFile") or self.file,
            folder=written.get("HistoPath", self.folder),  # An empty one is the top of the file.
            name=written.get("HistoName", ""),
        )


@dataclass(frozen=True)
class SearchPath:
    folders: Sequence[Path]
    mounts: Mapping[str, str]  # from folders that the XML names to local ones

    @classmethod
    def around(cls, folder: Path, mounts: Mapping[str, str]) -> "SearchPath":
        """ROOT takes paths from the working directory. They are also tried from the file's folder and two above."""
        return cls([Path(), folder, *folder.resolve().parents[:2]], mounts)

    def find(self, written: str) -> Path:
        path = Path(written.strip())
        for remote, local in self.mounts.items():
            if path.is_relative_to(remote) and path.is_absolute() == Path(remote).is_absolute():
                return Path(local) / path.relative_to(remote)
        for folder in self.folders:
            if (folder / path).is_file():
                return folder / path
        return path


class Histograms:
    def __init__(self, files: RootFiles, search_path: SearchPath) -> None:
        self._files = files
        self._search_path = search_path
        self._paths: dict[str, Path] = {}

    def read(self, location: Location, binned_like: RootHistogram | None = None) -> RootHistogram:
        if not (location.file and location.name):
            raise InputError("both InputFile and HistoName are needed")
        if location.file not in self._paths:
            self._paths[location.file] = self._search_path.find(location.file)
        path = self._paths[location.file]
        found = self._files.histogram(path, f"{location.folder.strip('/')}/{location.name}")
        shape = found.values.shape
        if binned_like and shape != binned_like.values.shape:
            raise InputError(f"{location.name!r} has {shape} bins but the data have {binned_like.values.shape}")
        return found
