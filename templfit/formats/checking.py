"""From what was read to a checked model, by way of any patches."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from templfit.base.jsontext import Json
from templfit.formats.sources import Input, read_json
from templfit.model import coding
from templfit.model.declaration import Declaration
from templfit.model.declared_model import DeclaredModel, measurement_index


def checked_model(read: Input, patches: Iterable[object], measurement: str | None) -> DeclaredModel:
    """A patch is a path or a list of operations. The checks come last, since a patch may complete or mend a model."""
    if patch_list := [read_json(patch, "a patch") for patch in patches]:
        return _patched(read, patch_list, measurement)
    content = read.content
    if isinstance(content, Declaration):
        return DeclaredModel.from_parts(content, read.name, measurement)
    if not isinstance(content, DeclaredModel):
        return DeclaredModel.from_json(content, read.name, measurement)
    if measurement is None or measurement == content.measurement:
        return content
    return content.with_measurement(measurement)


def _patched(read: Input, patches: Sequence[tuple[Json, str]], measurement: str | None) -> DeclaredModel:
    """Each patch comes with its name."""
    from templfit.edit.patch import apply_patch  # Its libraries take a while to import.

    content = read.content
    name = " with ".join([read.name, *(Path(patch_name).name for _, patch_name in patches)])
    if isinstance(content, DeclaredModel):
        measurement = measurement or content.measurement

    def apply_all(document: Json) -> Json:
        for operations, patch_name in patches:
            chosen = measurement_index(document, measurement, read.name)
            document = apply_patch(document, operations, patch_name, chosen)
        return document

    if isinstance(content, DeclaredModel):
        return content.patched(apply_all, name, measurement)
    document = coding.encode(content) if isinstance(content, Declaration) else content
    return DeclaredModel.from_json(apply_all(document), name, measurement)
