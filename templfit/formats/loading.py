"""Opening a workspace, whatever its format."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from templfit.base import jsontext
from templfit.base.errors import announce
from templfit.base.files import PathLike, display_name
from templfit.workspace.patch import apply_patch
from templfit.workspace.workspace import Workspace, measurement_index

Source = PathLike | Mapping[str, Any] | Workspace
Patch = PathLike | Sequence[Mapping[str, Any]]


def read_json(source: Any, what: str) -> tuple[Any, str]:
    """A document of our own, from a file or from the caller's objects, and its name for messages."""
    if isinstance(source, str | os.PathLike):
        return jsontext.read(source), display_name(source)
    return jsontext.private_copy(source, what), what


def load(source: Source, *, patches: Iterable[Patch] = (), measurement: str | None = None) -> Workspace:
    """Read and check a workspace from a file ("-" is standard input; gzip is fine) or a dict.

    ``patches`` are JSON patches, as files or lists of operations, applied in order.
    ``measurement`` chooses one by name; the default is the first.
    """
    if isinstance(source, Workspace):
        document, name, measurement = source.document, source.source, measurement or source.measurement
    else:
        document, name = read_json(source, "the workspace")
    for patch in [patches] if isinstance(patches, str | os.PathLike) else patches:
        operations, patch_name = read_json(patch, "a patch")
        document = apply_patch(document, operations, patch_name, measurement_index(document, measurement, name))
        name = f"{name} with {patch_name}"
    workspace = Workspace(document, name, measurement, source if isinstance(source, Workspace) else None)
    announce(workspace.warnings)
    return workspace
