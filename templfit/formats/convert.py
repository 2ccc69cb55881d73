"""Writing a workspace in any format."""

import gzip
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from templfit.base import jsontext
from templfit.base.errors import InputError, choose
from templfit.base.files import PathLike, write_together, writing
from templfit.base.jsontext import Document
from templfit.base.suffixes import check_suffix
from templfit.formats.datacard.write import datacard_files
from templfit.formats.hs3.write import hs3_document
from templfit.formats.losses import SIGNATURE, Losses
from templfit.formats.plain import pyhf_document
from templfit.formats.xml.write import xml_files
from templfit.model.declared_model import DeclaredModel

_DOCUMENTS: dict[str, Callable[[DeclaredModel, Losses], Document]] = {
    "templfit": lambda workspace, _: workspace.to_dict(),
    "pyhf": pyhf_document,
    "hs3": hs3_document,
}
_FILE_SETS: dict[str, Callable[..., dict[Path, Callable[[Path], object]]]] = {
    "xml": xml_files,
    "datacard": datacard_files,
}
_CONTENTS = {"templfit": "JSON", "pyhf": "JSON", "hs3": "JSON", "xml": "XML", "datacard": "a datacard"}
_TITLES = {
    "templfit": "templfit JSON",
    "pyhf": "pyhf JSON",
    "hs3": "HS3",
    "xml": "HistFactory XML",
    "datacard": "a datacard",
}


def convert(
    workspace: DeclaredModel,
    path: PathLike | None = None,
    *,
    to: str,
    lossy: bool = False,
    channel_folder: PathLike | None = None,
    root_file: PathLike | None = None,
) -> Document | None:
    """Write the workspace as "templfit", "pyhf", "hs3", "xml" or "datacard". The JSON formats are also returned.

    A conversion that would change the results is refused, with its reasons, unless ``lossy`` is set.
    XML and datacards write further files beside ``path``; for XML, ``channel_folder`` and ``root_file`` say where.

    >>> workspace = templfit.load("examples/search.json")
    >>> written = templfit.convert(workspace, "search.hs3.json", to="hs3")
    """
    losses = Losses(workspace.source, _TITLES[choose("format", to, _TITLES)], lossy)
    places = {"channel_folder": channel_folder, "root_file": root_file}
    layout = {key: os.fspath(place) for key, place in places.items() if place is not None}
    if layout and to != "xml":
        raise InputError(f"{min(layout)!r} applies only to XML")
    if path is not None:
        check_suffix(path, _CONTENTS[to])
    if root_file is not None:
        check_suffix(root_file, "ROOT")
    if to != "templfit":
        _refuse_analytic(workspace, losses, to == "hs3")
    if to in _DOCUMENTS:
        document = _DOCUMENTS[to](workspace, losses)
        losses.settle()
        if path is not None:
            jsontext.write(path, document)
        return document
    if path is None:
        raise InputError(f"{_TITLES[to]} needs an output file")
    files = _FILE_SETS[to](workspace, Path(path), losses, **layout)
    losses.settle()
    _check_side_files(Path(path), files)
    if layout and Path(path).parent.is_dir():
        for folder in {other.parent for other in files}:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
    write_together(files)
    return None


def _refuse_analytic(workspace: DeclaredModel, losses: Losses, has_unbinned: bool) -> None:
    for spec in [] if has_unbinned else workspace.unbinned:
        losses.impossible("an unbinned channel", f"channel {spec['name']!r}")
    for channel in workspace.channels:
        if workspace.observations[channel.name].errors or any("pdf" in sample.spec for sample in channel.samples):
            losses.impossible("a pdf as a sample, or Gaussian counts", f"channel {channel.name!r}")
    losses.settle()


def _check_side_files(main: Path, files: Iterable[Path]) -> None:
    """Files beside the output are replaced only along with an earlier output of the same name."""
    ours = False
    if main.is_file():
        with gzip.open(main) if main.suffix == ".gz" else main.open("rb") as stream, suppress(OSError, EOFError):
            ours = SIGNATURE.encode() in stream.read(200)
    for other in files:
        if other != main and other.exists() and not ours:
            raise InputError(f"{other}: this file would be replaced as a side effect; choose another output name")
