"""Checking a document against one of the shipped schemas, with faults located by name."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema_rs
import orjson

from templfit.base.errors import Findings, InputError, listing, shorten, suggest
from templfit.base.jsontext import Document, compact

_PACKAGE = Path(__file__).parent.parent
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


@cache
def schema(name: str) -> Document:
    # A wheel holds the schemas inside the package; a checkout has them beside it.
    folder = _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"
    document: Document = orjson.loads((folder / f"{name}.schema.json").read_bytes())
    return document


@cache
def _validator(name: str, part: str) -> Any:
    return jsonschema_rs.validator_for(
        {"$defs": schema(name)["$defs"], "$ref": f"#/$defs/{part}"} if part else schema(name)
    )


def check_schema(document: Any, name: str, source: str, part: str = "") -> None:
    """``part`` names one of the shipped schema's definitions to check against."""
    _check(document, _validator(name, part), schema(name), source)


def check_against(document: object, rules: Document, source: str) -> None:
    _check(document, jsonschema_rs.validator_for(rules), rules, source)


def _check(document: Any, validator: Any, rules: Document, source: str) -> None:
    try:
        if validator.is_valid(document):
            return
    except ValueError as cause:
        raise InputError(f"{source}: cannot be held as JSON: {cause}") from None
    findings = Findings(source)
    for error in validator.iter_errors(_trimmed(document, validator)):
        findings.fault(_place(document, error.instance_path), _cause(error, rules))
    findings.raise_faults()


def _trimmed(document: Any, validator: Any) -> Any:
    """The document with long lists cut short, as far as a fault remains: listing a million faults takes minutes."""

    def cut(value: Any, most: int) -> Any:
        if isinstance(value, dict):
            return {key: cut(item, most) for key, item in value.items()}
        return [cut(item, most) for item in value[:most]] if isinstance(value, list) else value

    if len(compact(document)) < 2**20:
        return document
    return next((part for most in (30, 1000) if not validator.is_valid(part := cut(document, most))), document)


def _place(document: Any, path: Sequence[str | int]) -> str:
    parts: list[str] = []
    for step in path:
        document = document[step]
        if isinstance(step, str):
            parts.append(step)
        elif parts and parts[-1] in ITEM_NAMES:
            name = document.get("name") if isinstance(document, dict) else None
            parts[-1] = f"{ITEM_NAMES[parts[-1]]} {shorten(repr(name)) if isinstance(name, str) else step}"
        else:
            parts.append(f"item {step}")
    return ", ".join(parts)


def _cause(error: Any, root: Document) -> str:
    *steps, keyword = error.schema_path
    rule: Any = root
    for step in steps:
        rule = rule[step]
    value = shorten(compact(error.instance).decode(), 40)
    if keyword == "additionalProperties" and isinstance(error.instance, dict):
        known = rule.get("properties", {})
        unknown = [key for key in error.instance if key not in known]
        return f"unknown key {listing([shorten(repr(key)) for key in unknown])}{suggest(unknown[0], known)}"
    if keyword == "enum":
        choices = [str(choice) for choice in rule["enum"]]
        return f"{value} is not one of {listing(choices, 12)}{suggest(str(error.instance), choices)}"
    if keyword == "required":
        return f"the key {error.kind.property!r} is missing"
    if keyword == "type":
        kinds = rule["type"] if isinstance(rule["type"], list) else [rule["type"]]
        return f"expected {' or '.join(kinds).replace('number', 'a finite number')}, found {value}"
    if keyword == "minItems" and not error.instance:
        return "the list is empty"
    return shorten(error.message, 200)
