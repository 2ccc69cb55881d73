"""JSON patches, applied without copying the parts of a document that they leave alone."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import jsonpatch
import msgspec
from jsonpointer import JsonPointer, JsonPointerException, resolve_pointer

from templfit.base.errors import InputError, shorten
from templfit.base.files import check_size
from templfit.base.jsontext import Json, JsonObject, compact, private_copy
from templfit.base.schema import check_schema

# Each copy can double the document, and the copies are live objects, which take some 30 times their text.
_COPY_WEIGHT = 32
_OPEN_KEYS = ("open_below", "open_above")
# A path to a setting's bounds, to one component's pair, or to one side of that.
_BOUNDS_PATH = re.compile(r"(?P<setting>/root/measurements/\d+/config/parameters/\d+)/bounds(/\d+(/(?P<side>[01]))?)?")


class _Operation(msgspec.Struct, frozen=True):
    op: str
    path: str
    origin: str | msgspec.UnsetType = msgspec.field(name="from", default=msgspec.UNSET)
    value: object = msgspec.UNSET  # JSON, which is passed on without a look


def apply_patch(document: Json, patch: object, source: str, measurement: int) -> Json:
    """The patched document. As in pyhf, a path under /parameters means the settings of the chosen measurement."""

    check_schema(patch, "patch", source)
    operations = msgspec.convert(patch, list[_Operation])
    patcher = _Patcher(document, operations, source, measurement)
    for number, operation in enumerate(operations):
        try:
            patcher.apply(operation)
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, LookupError) as error:
            place = f"operation {number} ({operation.op} {shorten(operation.path)!r})"
            raise InputError(f"{source}: {place} does not apply: {shorten(str(error), 100)}") from None
    return patcher.document


class _Patcher:
    """Works in place, but only on containers that it has copied."""

    def __init__(self, document: Json, operations: Sequence[_Operation], source: str, measurement: int) -> None:
        self._holder: JsonObject = {"root": document}  # so that the whole document, too, can be replaced in place
        self._source = source
        self._measurement = measurement
        self._paths = {operation.path for operation in operations}
        self._private: dict[int, Json] = {}  # the containers that it has copied, by identity
        self._copied_bytes = 0

    @property
    def document(self) -> Json:
        return self._holder.get("root")

    def apply(self, operation: _Operation) -> None:
        path = self._opened(operation.path)
        step: dict[str, object] = {"op": operation.op, "path": path}
        if operation.origin is not msgspec.UNSET:
            origin = self._opened(operation.origin)
            step["from"] = origin
            if operation.op == "copy":
                self._count_copy(origin)
        has_value = operation.value is not msgspec.UNSET
        # The library would deep-copy the value, which is slow, and needless as it is never changed in place.
        is_placed = has_value and operation.op in ("add", "replace")
        if has_value:
            step["value"] = None if is_placed else operation.value
        jsonpatch.apply_patch(self._holder, [step], in_place=True)
        if is_placed:
            self._place(path, operation.value)
        if operation.op not in ("test", "remove"):
            self._close_new_bounds(path, operation.path)

    def _opened(self, written: str) -> str:
        """The path from the holder. The containers on its way are replaced by shallow copies, once each."""
        JsonPointer(written)  # A malformed path could be well formed after a prefix.
        is_short = written.split("/")[:2] == ["", "parameters"]
        path = f"/root/measurements/{self._measurement}/config{written}" if is_short else f"/root{written}"
        pointer = JsonPointer(path)
        parent: Any = self._holder  # The library checks that each step suits its container.
        for part in pointer.parts[:-1]:
            child = pointer.walk(parent, part)
            if id(child) not in self._private:
                child = copy.copy(child)
                parent[pointer.get_part(parent, part)] = child
                self._private[id(child)] = child
            parent = child
        return path

    def _count_copy(self, origin: str) -> None:
        self._copied_bytes += len(compact(private_copy(resolve_pointer(self._holder, origin), self._source)))
        check_size(_COPY_WEIGHT * self._copied_bytes, self._source)

    def _place(self, path: str, value: object) -> None:
        parent, key = JsonPointer(path).to_last(self._holder)
        was_appended = isinstance(parent, list) and key == "-"
        parent[-1 if was_appended else key] = value

    def _close_new_bounds(self, path: str, written: str) -> None:
        """Bounds that a patch gives are stated ones, unless it says itself whether they are open."""
        match = _BOUNDS_PATH.fullmatch(path)
        if match is None:
            return
        setting = resolve_pointer(self._holder, match["setting"])
        written_setting = written.partition("/bounds")[0]
        keys = [_OPEN_KEYS[int(match["side"])]] if match["side"] else _OPEN_KEYS
        for key in keys:
            if f"{written_setting}/{key}" not in self._paths:
                setting.pop(key, None)


def patch_between(old: Json, new: Json, path: str = "") -> list[JsonObject]:
    """A patch from one document to another. Items that were only inserted into a list are added whole."""
    if old == new:
        return []
    steps = None
    if isinstance(old, dict) and isinstance(new, dict):
        steps = _between_objects(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        steps = _between_lists(old, new, path)
    return [{"op": "replace", "path": path, "value": new}] if steps is None else steps


def _between_objects(old: JsonObject, new: JsonObject, path: str) -> list[JsonObject] | None:
    """None if the object must be replaced whole."""
    has_default_bounds = any(key in old for key in _OPEN_KEYS)  # A step to its bounds would make them stated.
    if old.keys() != new.keys() or has_default_bounds:
        return None
    steps = []
    for key in old:
        escaped = key.replace("~", "~0").replace("/", "~1")
        steps += patch_between(old[key], new[key], f"{path}/{escaped}")
    return steps


def _between_lists(old: Sequence[Json], new: Sequence[Json], path: str) -> list[JsonObject] | None:
    """None unless the items have names, and the old ones are all still there, in their order."""
    old_keys = [_identity(item) for item in old]
    new_keys = [_identity(item) for item in new]
    before = dict(zip(old_keys, old, strict=True))
    if None in old_keys + new_keys or old_keys != [key for key in new_keys if key in before]:
        return None
    steps: list[JsonObject] = []
    for position, (key, item) in enumerate(zip(new_keys, new, strict=True)):
        if key in before:
            steps += patch_between(before[key], item, f"{path}/{position}")
        else:
            steps.append({"op": "add", "path": f"{path}/{position}", "value": item})
    return steps


def _identity(item: Json) -> tuple[Json, Json] | None:
    if isinstance(item, dict) and "name" in item:
        return item["name"], item.get("type")
    return None
