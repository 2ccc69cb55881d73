"""JSON text to documents and back."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat, TypeAlias

import orjson

from templfit.base.errors import Findings, InputError
from templfit.base.files import PathLike, display_name, read_text, write_text
from templfit.base.suffixes import check_suffix

# What a parser returns: narrow it with isinstance or match, or turn it into structs with msgspec.convert.
Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
JsonObject: TypeAlias = dict[str, Json]
# What a writer takes. Unlike Json it is covariant, so that a list[float] or a dict[str, str] is one.
JsonLike: TypeAlias = bool | int | float | str | Sequence["JsonLike"] | Mapping[str, "JsonLike"] | None

MAX_NESTING = 250  # the depth that orjson writes
_MOST_WHOLE_DIGITS = 18  # Longer whole numbers may not fit 64 bits, and become floats.
_MODIFIER_DEPTH = 6  # in a workspace: channels, a channel, samples, a sample, modifiers, a modifier
_INDENT = "  "


def parse(text: str, source: str) -> Any:
    """The document in ``text``. Repeated keys are refused, since one of the values would be lost."""
    try:
        document = orjson.loads(text)
        # A dropped key takes its colon with it. Escaped colons would upset the count.
        if orjson.dumps(document).count(b":") == text.count(":") and not _may_escape_colons(text):
            return document
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    return _parse_and_explain(text, source)


def _may_escape_colons(text: str) -> bool:
    return "\\" in text and "\\u003" in text  # The search for one character is many times quicker.


def _parse_and_explain(text: str, source: str) -> Json:
    """The slower parser, which finds repeated keys and leaves NaN as text for the schema to locate."""
    findings = Findings(source)

    def checked_object(pairs: list[tuple[str, Json]]) -> JsonObject:
        members = dict(pairs)
        if len(members) < len(pairs):
            place = f"the object named {members['name']!r}" if isinstance(members.get("name"), str) else "an object"
            repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
            findings.fault("", f"{place} has the key {repeated[0]!r} more than once")
        return members

    def number(digits: str) -> float | str:
        value = float(digits)
        return value if math.isfinite(value) else digits

    def integer(digits: str) -> float | str:
        return int(digits) if len(digits) <= _MOST_WHOLE_DIGITS else number(digits)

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
    copy: Json = private_copy(document, source)
    return copy


def _too_deep(source: str) -> InputError:
    return InputError(f"{source}: nested deeper than the limit of {MAX_NESTING} levels")


def read(path: PathLike) -> Any:
    return parse(read_text(path), display_name(path))


def _plain(value: object) -> object:
    """For what orjson does not know."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, SupportsFloat):
        return float(value)
    raise TypeError


def write(path: PathLike, document: object) -> None:
    check_suffix(path, "JSON")
    write_text(path, pretty(document) + "\n")


def compact(document: object) -> bytes:
    """JSON without spaces. NumPy values become plain ones, and numbers that are not finite become null."""
    return orjson.dumps(document, default=_plain)


def private_copy(document: object, source: str = "the document") -> Any:
    try:
        return orjson.loads(compact(document))
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise _too_deep(source) from None
        raise InputError(f"{source}: cannot be held as JSON: {error}") from None


def pretty(value: object, depth: int = 0) -> str:
    """Indented JSON in which a list of numbers, a modifier or a table row takes one line."""
    if isinstance(value, dict) and value and not _takes_one_line(value, depth):
        members = [f"{compact(key).decode()}: {pretty(item, depth + 1)}" for key, item in value.items()]
        return _block("{", members, "}", depth)
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict | list | tuple):
        return _block("[", [pretty(item, depth + 1) for item in value], "]", depth)
    return compact(value).decode()


def _block(opening: str, lines: list[str], closing: str, depth: int) -> str:
    outer = "\n" + _INDENT * depth
    inner = outer + _INDENT
    return f"{opening}{inner}{f',{inner}'.join(lines)}{outer}{closing}"


def _takes_one_line(members: Mapping[str, object], depth: int) -> bool:
    if "name" not in members:
        return False
    return depth >= _MODIFIER_DEPTH or not any(map(_holds_objects, members.values()))


def _holds_objects(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], dict)
    return isinstance(value, dict)
