"""Writing a workspace in any format."""

import gzip
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from templfit.base import jsontext
from templfit.base.errors import InputError, choose
from templfit.base.files import PathLike, write_together, writing
from templfit.base.jsontext import JsonObject
from templfit.base.memory import collection_paused
from templfit.base.suffixes import check_suffix
from templfit.formats.datacard.write import datacard_files
from templfit.formats.hs3.write import hs3_document, is_pdf_at_centres
from templfit.formats.losses import SIGNATURE, Losses
from templfit.formats.pyhf_json import pyhf_document
from templfit.formats.xml.write import xml_files
from templfit.model.declared_model import DeclaredModel

_SIGNATURE_WITHIN = 200  # bytes from the start of a file that we wrote


class _Format(NamedTuple):
    title: str  # in messages
    content: str  # as ``check_suffix`` calls it
    to_json: Callable[[DeclaredModel, Losses], JsonObject] | None = None  # Otherwise it is several files.
    has_unbinned: bool = False
    has_analytic_bins: bool = False  # samples with a pdf, and Gaussian counts
    has_centres: bool = False  # a channel that is one pdf, at bin centres


def _templfit_document(workspace: DeclaredModel, losses: Losses) -> JsonObject:
    return workspace.to_dict()


_FORMATS = {
    "templfit": _Format("templfit JSON", "JSON", _templfit_document, has_unbinned=True, has_analytic_bins=True),
    "pyhf": _Format("pyhf JSON", "JSON", pyhf_document),
    "hs3": _Format("HS3", "JSON", hs3_document, has_unbinned=True, has_centres=True),
    "xml": _Format("HistFactory XML", "XML"),
    "datacard": _Format("a datacard", "a datacard"),
}


@collection_paused()
def convert(
    workspace: DeclaredModel,
    path: PathLike | None = None,
    *,
    to: str,
    lossy: bool = False,
    channel_folder: PathLike | None = None,
    root_file: PathLike | None = None,
) -> JsonObject | None:
    """Write the workspace as "templfit", "pyhf", "hs3", "xml" or "datacard". The JSON formats are also returned.

    A conversion that would change the results is refused, with its reasons, unless ``lossy`` is set.
    XML and datacards write further files beside ``path``; for XML, ``channel_folder`` and ``root_file`` say where.

    >>> workspace = templfit.load("examples/search.json")
    >>> written = templfit.convert(workspace, "search.hs3.json", to="hs3")
    """
    target = _FORMATS[choose("format", to, _FORMATS)]
    for option, place in (("channel_folder", channel_folder), ("root_file", root_file)):
        if place is not None and to != "xml":
            raise InputError(f"{option!r} applies only to XML")
    if path is not None:
        check_suffix(path, target.content)
    if root_file is not None:
        check_suffix(root_file, "ROOT")
    losses = Losses(workspace.source, target.title, lossy)
    _refuse_analytic(workspace, target, losses)

    if target.to_json is not None:
        document = target.to_json(workspace, losses)
        losses.settle()
        if path is not None:
            jsontext.write(path, document)
        return document

    if path is None:
        raise InputError(f"{target.title} needs an output file")
    main = Path(path)
    if to == "xml":
        root_name = None if root_file is None else os.fspath(root_file)
        files = xml_files(workspace, main, losses, os.fspath(channel_folder or ""), root_name)
    else:
        files = datacard_files(workspace, main, losses)
    losses.settle()
    _check_side_files(main, files)
    if channel_folder is not None or root_file is not None:
        _make_side_folders(main, files)
    write_together(files)
    return None


def _refuse_analytic(workspace: DeclaredModel, target: _Format, losses: Losses) -> None:
    """This comes first, so that the writers need not expect such channels."""
    if not target.has_unbinned:
        for unbinned in workspace.unbinned_channels:
            losses.impossible("an unbinned channel", f"channel {unbinned.name!r}")
    if not target.has_analytic_bins:
        for channel in workspace.channels:
            has_pdf = any(sample.pdf is not None for sample in channel.samples)
            is_supported = target.has_centres and is_pdf_at_centres(channel)
            if (has_pdf and not is_supported) or workspace.observations[channel.name].errors:
                losses.impossible("a pdf as a sample, or Gaussian counts", f"channel {channel.name!r}")
    losses.settle()


def _check_side_files(main: Path, files: Iterable[Path]) -> None:
    """Files beside the output are replaced only along with an earlier output of the same name."""
    if _is_our_output(main):
        return
    for other in files:
        if other != main and other.exists():
            raise InputError(f"{other}: this file would be replaced as a side effect; choose another output name")


def _is_our_output(path: Path) -> bool:
    if not path.is_file():
        return False
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rb") as stream, suppress(OSError, EOFError):
        return SIGNATURE.encode() in stream.read(_SIGNATURE_WITHIN)
    return False


def _make_side_folders(main: Path, files: Iterable[Path]) -> None:
    """The folder of the output itself is never made, since its name may be a slip."""
    if main.parent.is_dir():
        for folder in {other.parent for other in files}:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
