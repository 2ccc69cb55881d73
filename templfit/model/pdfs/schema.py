"""The JSON schema of pdfs, which follows from their classes."""

import msgspec

from templfit.base.jsontext import JsonObject
from templfit.base.schema import by_type
from templfit.model.pdfs import table
from templfit.model.pdfs.composite import Condition
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.slots import Role, Slot

PDF: JsonObject = {"$ref": "#/$defs/pdf"}
_NAME: JsonObject = {"type": "string", "minLength": 1}


def pdf_definitions() -> JsonObject:
    """For every class that is defined by now."""
    by_kind = dict(sorted(table.by_kind().items()))
    return {
        "argument": {
            "description": "A number, or a formula of parameters and observables.",
            "type": ["number", "string"],
        },
        "pdf": {
            "description": 'A pdf, or the name of one that the workspace lists under "pdfs".',
            **by_type({kind: f"{kind}_pdf" for kind in by_kind}),
            "type": ["object", "string"],
        },
        **{f"{kind}_pdf": _of_class(cls) for kind, cls in by_kind.items()},
    }


def _of_class(cls: type[Pdf]) -> JsonObject:
    return {
        "description": cls.summary(),
        "properties": {"type": True, "name": {"type": "string"}, **{slot.name: _of_slot(slot) for slot in cls.slots()}},
        # A variable has a default only in Python, which can make one.
        "required": [slot.name for slot in cls.slots() if slot.is_required or slot.role is Role.VARIABLE],
        "additionalProperties": False,
    }


def _of_slot(slot: Slot) -> JsonObject:
    rule = _of_leaf(slot)
    for _ in range(slot.depth):
        rule = {"type": "array", "items": rule}
    may_be_empty = slot.depth == 0 or (slot.depth == 1 and slot.role is Role.FORMULA)
    return rule if may_be_empty else rule | {"minItems": 1}


def _of_leaf(slot: Slot) -> JsonObject:
    if slot.role is Role.FORMULA:
        return {"$ref": "#/$defs/argument"}
    if slot.role is Role.PART:
        return PDF
    if slot.role is Role.VARIABLE or slot.leaf == Condition:
        return _NAME
    if slot.holds_function:
        return {"type": "string"}
    rule: JsonObject = msgspec.json.schema(slot.leaf)
    match rule:
        case {"anyOf": [*options]}:  # For this a validator could only say that nothing matched.
            return {"type": [option["type"] for option in options if isinstance(option, dict)]}
    return rule
