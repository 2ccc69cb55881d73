"""The files that the programs write."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from templfit.base.errors import InputError
from templfit.base.files import write_together
from templfit.formats.rootoutput.values import Contents
from templfit.formats.rootoutput.write import write_root


def write_files(files: Mapping[Path, Contents | bytes]) -> None:
    """All of them, or none."""
    for path in files:
        if not path.parent.is_dir():
            raise InputError(f"{path}: cannot be written: there is no folder {str(path.parent)!r}")
    write_together({path: partial(_write, contents) for path, contents in files.items()})


def _write(contents: Contents | bytes, path: Path) -> None:
    if isinstance(contents, bytes):
        path.write_bytes(contents)
    else:
        write_root(path, contents)
