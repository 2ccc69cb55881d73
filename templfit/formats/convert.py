"""Writing a workspace in any format."""

import gzip
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from templfit.base import jsontext
from templfit.base.errors import InputError, choose
from templfit.base.files import PathLike, text_writer, write_together
from templfit.base.jsontext import Document
from templfit.formats.datacard.write import datacard_files
from templfit.formats.hs3.write import hs3_document
from templfit.formats.losses import SIGNATURE, Losses
from templfit.formats.plain import pyhf_document
from templfit.formats.xml.write import xml_files
from templfit.workspace.workspace import Workspace

_DOCUMENTS: dict[str, Callable[[Workspace, Losses], Document]] = {
    "templfit": lambda workspace, _: workspace.to_dict(),
    "pyhf": pyhf_document,
    "hs3": hs3_document,
}
_FILE_SETS: dict[str, Callable[..., dict[Path, Callable[[Path], object]]]] = {
    "xml": xml_files,
    "datacard": datacard_files,
}
_TITLES = {
    "templfit": "templfit JSON",
    "pyhf": "pyhf JSON",
    "hs3": "HS3",
    "xml": "HistFactory XML",
    "datacard": "a datacard",
}


def convert(
    workspace: Workspace, path: PathLike | None = None, *, to: str, lossy: bool = False, **layout: str
) -> Document | None:
    """Write the workspace as "templfit", "pyhf", "hs3", "xml" or "datacard". The JSON formats are also returned.

    A conversion that would change the results is refused, with its reasons, unless ``lossy`` is set.
    XML and datacards write further files beside ``path``; for XML, ``channel_folder`` and ``root_file`` say where.
    """
    losses, document = Losses(workspace.source, _TITLES[choose("format", to, _TITLES)]), None
    for key in layout:
        if choose("option", key, ("lossy", "channel_folder", "root_file")) and to != "xml":
            raise InputError(f"{key!r} applies only to XML")
    if to != "templfit":
        _refuse_analytic(workspace, losses, to == "hs3")
    if to in _DOCUMENTS:
        document = _DOCUMENTS[to](workspace, losses)
        files = {} if path is None else {Path(path): text_writer(jsontext.pretty(document) + "\n", path)}
    elif path is None:
        raise InputError(f"{_TITLES[to]} needs an output file")
    else:
        files = _FILE_SETS[to](workspace, Path(path), losses, **layout)
    losses.settle(lossy)
    if to in _FILE_SETS and path is not None:
        _check_side_files(Path(path), files)
    for folder in {other.parent for other in files if layout and Path(path or "").parent.is_dir()}:
        folder.mkdir(parents=True, exist_ok=True)
    write_together(files)
    return document


def _refuse_analytic(workspace: Workspace, losses: Losses, has_unbinned: bool) -> None:
    for spec in [] if has_unbinned else workspace.unbinned:
        losses.impossible("an unbinned channel", f"channel {spec['name']!r}")
    for channel in workspace.channels:
        if channel.errors.any() or any("pdf" in sample.spec for sample in channel.samples):
            losses.impossible("a pdf as a sample, or Gaussian counts", f"channel {channel.name!r}")
    losses.settle(False)


def _check_side_files(main: Path, files: Iterable[Path]) -> None:
    """Files beside the output are replaced only along with an earlier output of the same name."""
    ours = False
    if main.is_file():
        with gzip.open(main) if main.suffix == ".gz" else main.open("rb") as stream, suppress(OSError, EOFError):
            ours = SIGNATURE.encode() in stream.read(200)
    for other in files:
        if other != main and other.exists() and not ours:
            raise InputError(f"{other}: this file would be replaced as a side effect; choose another output name")
