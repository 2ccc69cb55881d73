"""Reading back the texts and trees of a ROOT file of results."""

import struct
from pathlib import Path

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.files import read_bytes
from templfit.formats.rootkeys import FOLDER_CLASSES, Key, content, folder_at, top_folder_start
from templfit.formats.rootreader import Bytes, Reader

_BEFORE_TEXT = 16  # bytes: the length and version of a TObjString, and its TObject


def read_texts(file: Bytes, source: str, folder: str = "") -> dict[str, str]:
    """The TObjStrings at the top of a file, or in one of the folders there, by name."""
    try:
        entries = folder_at(file, top_folder_start(file))
        if folder:
            key = entries.get(folder)
            entries = folder_at(file, key.start) if key and key.root_class in FOLDER_CLASSES else {}
        return {name: _text(file, key) for name, key in entries.items() if key.root_class == "TObjString"}
    except (ValueError, struct.error) as error:
        raise InputError(f"{source}: cannot be read as a ROOT file: {error}") from None


def _text(file: Bytes, key: Key) -> str:
    stored = content(file, key)
    return Reader(stored, _BEFORE_TEXT, len(stored)).text()


def read_tree(path: Path, name: str) -> dict[str, Array]:
    """Its branches, in their order. Each must hold one number for each entry."""
    from templfit.formats.rootobjects.branches import stored_values  # Most commands read only texts.
    from templfit.formats.rootobjects.file import StoredFile

    file = StoredFile(read_bytes(path))
    with located(str(path)):
        if file.classes().get(name) != "TTree":
            raise InputError(f"there is no tree {name!r}")
        return {branch.text("fName"): stored_values(branch) for branch in file.object(name).parts("fBranches")}
