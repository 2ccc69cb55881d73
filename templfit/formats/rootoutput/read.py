"""Reading back the texts and trees of a ROOT file of results."""

from pathlib import Path

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.files import ROOT_MAGIC, read_bytes
from templfit.formats.rootkeys import FOLDER_CLASSES, Key, content, folder_at, reading, top_folder_start
from templfit.formats.rootreader import Bytes, Reader

_BEFORE_TEXT = 16  # bytes: the length and version of a TObjString, and its TObject


def read_texts(file: Bytes, source: str, folder: str = "") -> dict[str, str]:
    """The TObjStrings at the top of a file, or in one of the folders there, by name."""
    _require_root(file, source)
    with located(source), reading(file, "its list of contents"):
        entries = folder_at(file, top_folder_start(file))
        if folder:
            key = entries.get(folder)
            entries = folder_at(file, key.start) if key and key.root_class in FOLDER_CLASSES else {}
        return {name: _text(file, key) for name, key in entries.items() if key.root_class == "TObjString"}


def _require_root(file: Bytes, source: str) -> None:
    if file[: len(ROOT_MAGIC)] != ROOT_MAGIC:
        raise InputError(f"{source}: cannot be read as a ROOT file")


def _text(file: Bytes, key: Key) -> str:
    stored = content(file, key)
    return Reader(stored, _BEFORE_TEXT, len(stored)).text()


def read_tree(path: Path, name: str) -> dict[str, Array]:
    """Its branches, in their order. Each must hold one number for each entry."""
    from templfit.formats.rootobjects.branches import stored_values  # Most commands read only texts.
    from templfit.formats.rootobjects.file import StoredFile

    stored = read_bytes(path)
    _require_root(stored, str(path))
    file = StoredFile(stored)
    with located(str(path)):
        if file.classes().get(name) != "TTree":
            raise InputError(f"there is no tree {name!r}")
        return {branch.text("fName"): stored_values(branch) for branch in file.object(name).parts("fBranches")}
