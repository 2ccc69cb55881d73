"""Opening a workspace, whatever its format."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from templfit.base import jsontext
from templfit.base.errors import InputError, announce
from templfit.base.files import PathLike, display_name, read_text
from templfit.workspace.patch import apply_patch
from templfit.workspace.workspace import Workspace, measurement_index

Source = PathLike | Mapping[str, Any] | Workspace
Patch = PathLike | Sequence[Mapping[str, Any]]


def read_json(source: Any, what: str) -> tuple[Any, str]:
    """A document of our own, from a file or from the caller's objects, and its name for messages."""
    if isinstance(source, str | os.PathLike):
        return jsontext.read(source), display_name(source)
    return jsontext.private_copy(source, what), what


def load(
    source: Source,
    *,
    patches: Iterable[Patch] = (),
    measurement: str | None = None,
    mass: float | None = None,
    maps: Sequence[str] = (),
    keywords: Mapping[str, str] | None = None,
    mounts: Mapping[str, str] | None = None,
) -> Workspace:
    """Read and check a workspace from a file in any format ("-" is standard input; gzip is fine) or from a dict.

    ``patches`` are JSON patches, as files or lists of operations, applied in order.
    ``measurement`` chooses one by name; the default is the first.
    For a datacard, ``mass`` fills in $MASS, ``keywords`` any other $WORD, and ``maps`` are multiSignalModel's.
    For XML, ``mounts`` maps folders that it names to local ones.
    """
    card_options = {"mass": mass, "maps": [maps] if isinstance(maps, str) else maps, "keywords": keywords or {}}
    if isinstance(source, Workspace):
        document, name, measurement = source.document, source.source, measurement or source.measurement
    elif isinstance(source, str | os.PathLike):
        name = display_name(source)
        document = _read_file(read_text(source), name, Path(source).parent, measurement, mounts or {}, card_options)
    else:
        document, name = read_json(source, "the workspace")
    if isinstance(document, dict) and "hs3_version" in str(document.get("metadata")):
        from templfit.formats.hs3.read import read_hs3

        document = read_hs3(document, name, measurement)
    for patch in [patches] if isinstance(patches, str | os.PathLike) else patches:
        operations, patch_name = read_json(patch, "a patch")
        document = apply_patch(document, operations, patch_name, measurement_index(document, measurement, name))
        name = f"{name} with {Path(patch_name).name}"
    workspace = Workspace(document, name, measurement, source if isinstance(source, Workspace) else None)
    announce(workspace.warnings)
    return workspace


def _read_file(text: str, name: str, folder: Path, measurement: str | None, mounts: Mapping[str, str], card_options: Mapping[str, Any]) -> Any:
    if text.startswith("root\0"):
        raise InputError(f"{name}: a ROOT file is not a model; give the datacard, XML or JSON that describes it")
    if re.match(r"\s*<(\?xml|!|Combination|Channel)", text) or name.endswith(".xml"):
        from templfit.formats.xml.read import read_xml

        return read_xml(text, name, folder, measurement, mounts)
    if _is_datacard(text, name):
        from templfit.formats.datacard.read import read_datacard

        return read_datacard(text, name, folder, **card_options)
    if card_options["maps"]:
        raise InputError(f"{name}: maps apply only to datacards")
    return jsontext.parse(text, name)


def _is_datacard(text: str, name: str) -> bool:
    """A card may start with any title, so it is what remains when the text is not JSON."""
    return not (name.removesuffix(".gz").endswith(".json") or re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]]|$)', text))
