"""JSON patches, applied without copying the parts of a document that they leave alone."""

import copy
import re
from typing import Any

from templfit.base.errors import InputError, shorten
from templfit.base.files import check_size
from templfit.base.jsontext import compact, private_copy
from templfit.base.schema import check_schema

# Each copy can double the document, and the copies are live objects, which take some 30 times their text.
_COPY_WEIGHT = 32
_OPEN_KEYS = ("open_below", "open_above")
# A path to a setting's bounds, to one component's pair, or to one side of that.
_BOUNDS_PATH = re.compile(r"(?P<setting>/root/measurements/\d+/config/parameters/\d+)/bounds(/\d+(/(?P<side>[01]))?)?")


def apply_patch(document: Any, patch: Any, source: str, measurement: int) -> Any:
    """The patched document. As in pyhf, a path under /parameters means the settings of the chosen measurement."""
    import jsonpatch
    import jsonpointer

    check_schema(patch, "patch", source)
    holder, owned, copied = {"root": document}, dict[int, Any](), 0
    named_keys = {written["path"] for written in patch if written["path"].endswith(_OPEN_KEYS)}
    for number, written in enumerate(patch):
        operation = dict(written)
        try:
            for key in {"path", "from"} & operation.keys():
                inside = f"/measurements/{measurement}/config" * (operation[key].split("/")[:2] == ["", "parameters"])
                jsonpointer.JsonPointer(operation[key])
                operation[key] = "/root" + inside + operation[key]
                _own_parents(holder, jsonpointer.JsonPointer(operation[key]), owned)
            if operation["op"] == "copy" and "from" in operation:
                copied += len(compact(private_copy(jsonpointer.resolve_pointer(holder, operation["from"]), source)))
                check_size(_COPY_WEIGHT * copied, source)
            # The library would deep-copy the value, which is slow, and needless as nothing is changed in place.
            placed = operation["op"] in ("add", "replace") and "value" in operation
            jsonpatch.apply_patch(holder, [operation | {"value": None} if placed else operation], in_place=True)
            if placed:
                parent, last = jsonpointer.JsonPointer(operation["path"]).to_last(holder)
                parent[-1 if isinstance(parent, list) and last == "-" else last] = operation["value"]
            if operation["op"] not in ("test", "remove") and (match := _BOUNDS_PATH.fullmatch(operation["path"])):
                # Bounds that a patch gives are stated, unless it says itself whether they are open.
                setting = jsonpointer.resolve_pointer(holder, match["setting"])
                for key in [_OPEN_KEYS[int(match["side"])]] if match["side"] else _OPEN_KEYS:
                    if f"{written['path'].partition('/bounds')[0]}/{key}" not in named_keys:
                        setting.pop(key, None)
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError, LookupError) as error:
            place = f"operation {number} ({written['op']} {shorten(written['path'])!r})"
            raise InputError(f"{source}: {place} does not apply: {shorten(str(error), 100)}") from None
    return holder.get("root")


def _own_parents(node: Any, pointer: Any, owned: dict[int, Any]) -> None:
    """Replace the containers on the way to ``pointer`` by shallow copies, once each."""
    for part in pointer.parts[:-1]:
        child = pointer.walk(node, part)
        if id(child) not in owned:
            child = node[pointer.get_part(node, part)] = copy.copy(child)
            owned[id(child)] = child
        node = child


def patch_between(old: Any, new: Any, path: str = "") -> list[dict[str, Any]]:
    """A patch from one document to another. Items that were only inserted into a list are added whole."""
    if old == new:
        return []
    # A setting with default bounds is replaced whole, since a step to its bounds would make them stated.
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys() and not old.keys() & _OPEN_KEYS:
        escaped = {key: key.replace("~", "~0").replace("/", "~1") for key in old}
        return [step for key in old for step in patch_between(old[key], new[key], f"{path}/{escaped[key]}")]
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and all(isinstance(item, dict) and "name" in item for item in old + new)
    ):
        keys, wanted = ([(item["name"], item.get("type")) for item in items] for items in (old, new))
        if keys == [key for key in wanted if key in keys]:
            before, steps = dict(zip(keys, old, strict=True)), []
            for k, (key, item) in enumerate(zip(wanted, new, strict=True)):
                steps += (
                    patch_between(before[key], item, f"{path}/{k}")
                    if key in before
                    else [{"op": "add", "path": f"{path}/{k}", "value": item}]
                )
            return steps
    return [{"op": "replace", "path": path, "value": new}]
