"""Telling the format of an input, and reading it as a workspace document."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.files import PathLike, display_name, inside_archive, read_text
from templfit.base.lists import as_list
from templfit.edit.patch import apply_patch
from templfit.model import coding
from templfit.model.declaration import Declaration
from templfit.model.declared_model import DeclaredModel, measurement_index

Source = PathLike | Mapping[str, Any] | DeclaredModel
Patch = PathLike | Sequence[Mapping[str, Any]]


def read_json(source: Any, what: str) -> tuple[Any, str]:
    """A document of our own, from a file or from the caller's objects, and its name for messages."""
    if isinstance(source, str | os.PathLike):
        return jsontext.read(source), display_name(source)
    return jsontext.private_copy(source, what), what


def read_source(
    source: Source,
    measurement: str | None = None,
    *,
    mass: float | None = None,
    maps: Sequence[str] = (),
    keywords: Mapping[str, str] | None = None,
    mounts: Mapping[str, PathLike] | None = None,
    pdf: str | None = None,
    dataset: str | None = None,
) -> tuple[Any, str]:
    """An unchecked document or declaration, or the workspace that was given; and its name."""

    def refuse_parts(name: str) -> None:
        if pdf is not None or dataset is not None:
            raise InputError(f"{name}: a pdf or a dataset can be chosen only from an HS3 file")

    if isinstance(source, DeclaredModel):
        refuse_parts(source.source)
        return source, source.source
    if isinstance(source, str | os.PathLike):
        source = inside_archive(source, patchset=False)
        text, name, folder = read_text(source), display_name(source), Path(source).parent
        if name.endswith(".xml") or re.match(r"\s*<(\?xml|!|Combination|Channel)", text):
            from templfit.formats.xml.read import read_xml

            refuse_parts(name)
            local_folders = {named: os.fspath(local) for named, local in (mounts or {}).items()}
            return read_xml(text, name, folder, measurement, local_folders), name
        # A card may start with any title, so it is what remains when the text is not JSON.
        if not (name.removesuffix(".gz").endswith(".json") or re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]]|$)', text)):
            from templfit.formats.datacard.read import read_datacard

            refuse_parts(name)
            return read_datacard(text, name, folder, mass, as_list(maps), keywords or {}), name
        document = jsontext.parse(text, name)
    else:
        document, name = read_json(source, "the workspace")
    if maps:
        raise InputError(f"{name}: maps apply only to datacards")
    if (
        isinstance(document, dict)
        and isinstance(document.get("metadata"), dict)
        and "hs3_version" in document["metadata"]
    ):
        from templfit.formats.hs3.read import read_hs3

        return coding.encode(read_hs3(document, name, measurement, pdf, dataset)), name
    refuse_parts(name)
    if isinstance(document, dict) and isinstance(document.get("unbinned"), list):
        from templfit.formats.columns import with_events_read

        document = with_events_read(
            document, Path(source).parent if isinstance(source, str | os.PathLike) else Path(), name
        )
    return document, name


def patched(content: Any, name: str, patches: Iterable[Patch], measurement: str | None) -> DeclaredModel:
    """The checked workspace, after the patches."""
    listed = [patches] if isinstance(patches, str | os.PathLike) else list(patches)
    if isinstance(content, Declaration):
        if not listed:
            return DeclaredModel.from_parts(content, name, measurement)
        content = coding.encode(content)
    parents = [content] if isinstance(content, DeclaredModel) else []
    if parents and not listed and measurement in (None, content.measurement):
        return parents[0]
    document, measurement = (
        (content.document, measurement or content.measurement) if parents else (content, measurement)
    )
    for patch in listed:
        operations, patch_name = read_json(patch, "a patch")
        document = apply_patch(document, operations, patch_name, measurement_index(document, measurement, name))
        name = f"{name} with {Path(patch_name).name}"
    return DeclaredModel.from_json(document, name, measurement)


def read_workspace(
    source: Source, patches: Iterable[Patch] = (), measurement: str | None = None, **options: Any
) -> DeclaredModel:
    return patched(*read_source(source, measurement, **options), patches, measurement)
