"""JSON text to documents and back."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import orjson

from templfit.base.errors import Findings, InputError
from templfit.base.files import PathLike, display_name, read_text, write_text
from templfit.base.suffixes import check_suffix

# What a parser returns: narrow it with isinstance or match, or turn it into structs with msgspec.convert.
Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
JsonObject: TypeAlias = dict[str, Json]
# What a writer takes. Unlike Json it is covariant, so that a list[float] or a dict[str, str] is one.
JsonLike: TypeAlias = bool | int | float | str | Sequence["JsonLike"] | Mapping[str, "JsonLike"] | None
Document = dict[str, Any]

MAX_NESTING = 250  # the depth that orjson writes


def parse(text: str, source: str) -> Any:
    """The document in ``text``. Repeated keys are refused, since one of the values would be lost."""
    try:
        document = orjson.loads(text)
        # A dropped key takes its colon with it. Escaped colons would upset the count.
        if orjson.dumps(document).count(b":") == text.count(":") and "\\u003" not in text:
            return document
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    return _parse_and_explain(text, source)


def _parse_and_explain(text: str, source: str) -> Any:
    """The slower parser, which finds repeated keys and leaves NaN as text for the schema to locate."""
    findings = Findings(source)

    def checked_object(pairs: list[tuple[str, Any]]) -> Document:
        members = dict(pairs)
        if len(members) < len(pairs):
            place = f"the object named {members['name']!r}" if isinstance(members.get("name"), str) else "an object"
            repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
            findings.fault("", f"{place} has the key {repeated[0]!r} more than once")
        return members

    def number(digits: str) -> float | str:
        return value if math.isfinite(value := float(digits)) else digits

    def integer(digits: str) -> float | str:
        return int(digits) if len(digits) < 19 else number(digits)

    if not text.strip():
        raise InputError(f"{source}: the file is empty")
    try:
        document = json.loads(
            text, object_pairs_hook=checked_object, parse_constant=str, parse_float=number, parse_int=integer
        )
    except json.JSONDecodeError as error:
        raise InputError(f"{source}: line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise _too_deep(source) from None
    findings.raise_faults()
    return private_copy(document, source)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source}: nested deeper than the limit of {MAX_NESTING} levels")


def read(path: PathLike) -> Any:
    return parse(read_text(path), display_name(path))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else float(value)


def write(path: PathLike, document: Any) -> None:
    check_suffix(path, "JSON")
    write_text(path, pretty(document) + "\n")


def compact(document: Any) -> bytes:
    """JSON without spaces. NumPy values become plain ones, and numbers that are not finite become null."""
    return orjson.dumps(document, default=_plain)


def private_copy(document: Any, source: str = "the document") -> Any:
    try:
        return orjson.loads(compact(document))
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise _too_deep(source) from None
        raise InputError(f"{source}: cannot be held as JSON: {error}") from None


def pretty(value: Any, indent: str = "") -> str:
    """Indented JSON in which a list of numbers, a modifier or a table row takes one line."""
    inner = indent + "  "
    if isinstance(value, dict) and value and not ("name" in value and (len(indent) >= 12 or _is_flat(value))):
        members = (f"{inner}{compact(key).decode()}: {pretty(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict | list | tuple):
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in value) + f"\n{indent}]"
    return compact(value).decode()


def _is_flat(members: Document) -> bool:
    return not any(
        isinstance(item, dict) or (isinstance(item, list) and item and isinstance(item[0], dict))
        for item in members.values()
    )
