"""Checking a document against one of the shipped schemas, with faults located by name."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jsonschema_rs
import msgspec
import orjson

from templfit.base.errors import Findings, InputError, listing, shorten, suggest
from templfit.base.jsontext import JsonObject, compact
from templfit.base.lists import as_list

_LARGE = 2**20  # bytes. Listing a million faults takes minutes, so a larger document is trimmed first,
_TRIMMED_LENGTHS = (30, 1000)  # to lists of these lengths.
ITEM_NAMES = {
    "channels": "channel",
    "unbinned": "channel",
    "observables": "observable",
    "pdfs": "pdf",
    "samples": "sample",
    "modifiers": "modifier",
    "observations": "observation",
    "measurements": "measurement",
    "parameters": "parameter",
    "formulas": "formula",
    "patches": "patch",
    "inputs": "input",
    "systematics": "systematic",
}


class _Rule(msgspec.Struct):
    """The keywords of a schema that messages cite."""

    properties: dict[str, object] = {}
    enum: list[object] = []
    type: str | list[str] = []


@cache
def schema(name: str) -> JsonObject:
    folder = Path(__file__).parents[1] / "schemas"
    if not folder.is_dir():  # A checkout, and so an editable install, has them beside the package.
        folder = Path(__file__).parents[2] / "schemas"
    document: JsonObject = orjson.loads((folder / f"{name}.schema.json").read_bytes())
    return document


def by_type(definitions: dict[str, str]) -> JsonObject:
    """An object whose key "type" chooses its definition, so that a fault is reported for that one alone."""
    return {
        "type": "object",
        "properties": {"type": {"enum": list(definitions)}},
        "required": ["type"],
        "allOf": [
            {
                "if": {"type": "object", "properties": {"type": {"const": kind}}, "required": ["type"]},
                "then": {"$ref": f"#/$defs/{name}"},
            }
            for kind, name in definitions.items()
        ],
    }


def definitions_of(name: str) -> JsonObject:
    found = schema(name).get("$defs")
    return found if isinstance(found, dict) else {}


@cache
def _validator(name: str, part: str) -> "jsonschema_rs.Validator":
    rules = {"$defs": definitions_of(name), "$ref": f"#/$defs/{part}"} if part else schema(name)
    return jsonschema_rs.validator_for(rules)


def check_schema(document: object, name: str, source: str, part: str = "") -> None:
    """``part`` names one of the shipped schema's definitions to check against."""
    _check(document, _validator(name, part), schema(name), source)


def check_against(document: object, rules: JsonObject, source: str) -> None:
    _check(document, jsonschema_rs.validator_for(rules), rules, source)


def _check(document: object, validator: "jsonschema_rs.Validator", rules: JsonObject, source: str) -> None:
    try:
        if validator.is_valid(document):
            return
    except ValueError as cause:
        raise InputError(f"{source}: cannot be held as JSON: {cause}") from None
    findings = Findings(source)
    for error in validator.iter_errors(_trimmed(document, validator)):
        findings.fault(_place(document, error.instance_path), _cause(error, rules))
    findings.raise_faults()


def _cut(value: object, length: int) -> object:
    if isinstance(value, dict):
        return {key: _cut(item, length) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, length) for item in value[:length]]
    return value


def _trimmed(document: object, validator: "jsonschema_rs.Validator") -> object:
    """A large document with its lists cut short, as far as a fault remains."""
    if len(compact(document)) >= _LARGE:
        for length in _TRIMMED_LENGTHS:
            shorter = _cut(document, length)
            if not validator.is_valid(shorter):
                return shorter
    return document


def _child(value: object, step: str | int) -> object:
    if isinstance(value, dict):
        return value.get(step)
    if isinstance(value, list | tuple) and isinstance(step, int):
        return value[step]
    return None


def _place(document: object, path: Sequence[str | int]) -> str:
    parts: list[str] = []
    value = document
    for step in path:
        value = _child(value, step)
        if isinstance(step, str):
            parts.append(step)
        elif parts and parts[-1] in ITEM_NAMES:
            name = _child(value, "name")
            parts[-1] = f"{ITEM_NAMES[parts[-1]]} {shorten(repr(name)) if isinstance(name, str) else step}"
        else:
            parts.append(f"item {step}")
    return ", ".join(parts)


def _cause(error: jsonschema_rs.ValidationError, rules: JsonObject) -> str:
    *steps, keyword = error.schema_path
    broken: object = rules
    for step in steps:
        broken = _child(broken, step)
    # Of other keywords, the path can end among the names of properties.
    rule = msgspec.convert(broken, _Rule) if keyword in ("additionalProperties", "enum", "type") else _Rule()
    value = shorten(compact(error.instance).decode(), 40)
    if keyword == "additionalProperties" and isinstance(error.instance, dict):
        unknown = [key for key in error.instance if key not in rule.properties]
        return f"unknown key {listing([shorten(repr(key)) for key in unknown])}{suggest(unknown[0], rule.properties)}"
    if keyword == "enum":
        choices = [str(choice) for choice in rule.enum]
        return f"{value} is not one of {listing(choices, 12)}{suggest(str(error.instance), choices)}"
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
        return f"the key {error.kind.property!r} is missing"
    if keyword == "type":
        kinds = " or ".join(as_list(rule.type)).replace("number", "a finite number")
        return f"expected {kinds}, found {value}"
    if keyword == "minItems" and not error.instance:
        return "the list is empty"
    return shorten(error.message, 200)
