"""From what was read to a checked model, by way of any patches."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Protocol, runtime_checkable

from templfit.base.errors import InputError
from templfit.base.files import PathLike
from templfit.base.jsontext import Json
from templfit.base.kinds import Kind, kind_of
from templfit.formats.sources import Input, read_json
from templfit.model import coding
from templfit.model.declaration import Declaration
from templfit.model.declared_model import DeclaredModel, measurement_index

Operations = Sequence[Mapping[str, object]]


@runtime_checkable
class PatchObject(Protocol):
    """A ``jsonpatch.JsonPatch``, as those of our patchsets and of pyhf's are."""

    @property
    def patch(self) -> Operations: ...

    def apply(self, obj: object) -> object: ...


@runtime_checkable
class _SetOfPatches(Protocol):
    labels: object
    digests: object


class _PatchList(Kind):
    """A patch object and a patchset can both be iterated, and neither is a list of patches."""

    description = "a list of patches"

    def take(self, value: object) -> object:
        if isinstance(value, PatchObject):
            return [value]
        items = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(item, _SetOfPatches) for item in items):
            raise InputError('the patches of a patchset are alternatives; choose one, as in patches=[patchset["name"]]')
        return kind_of(Iterable[PathLike | PatchObject | Operations], {}).take(value)


Patches = Annotated[Iterable[PathLike | PatchObject | Operations], _PatchList()]


def checked_model(read: Input, patches: Iterable[object], measurement: str | None) -> DeclaredModel:
    """The checks come last, since a patch may complete or mend a model."""
    if patch_list := [_read_patch(patch) for patch in patches]:
        return _patched(read, patch_list, measurement)
    content = read.content
    if isinstance(content, Declaration):
        return DeclaredModel.from_parts(content, read.name, measurement)
    if not isinstance(content, DeclaredModel):
        return DeclaredModel.from_json(content, read.name, measurement)
    if measurement is None or measurement == content.measurement:
        return content
    return content.with_measurement(measurement)


def _read_patch(patch: object) -> tuple[Json, str]:
    """From a path, a patch object or a list of operations."""
    if not isinstance(patch, PatchObject):
        return read_json(patch, "a patch")
    return read_json(list(patch.patch), getattr(patch, "name", "a patch"))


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
