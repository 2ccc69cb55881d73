"""The JSON schema of a workspace, which follows from the classes. ``python -m templfit.model.schema`` prints it."""

import msgspec

from templfit.base import jsontext
from templfit.base.jsontext import Json, JsonObject
from templfit.base.schema import by_type
from templfit.model.declaration import Declaration
from templfit.model.events import Column
from templfit.model.modifiers.modifier import KINDS, Modifier
from templfit.model.parts import LARGEST_FLOAT
from templfit.model.pdfs.node import PdfNode

_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def workspace_schema() -> JsonObject:
    """It has every kind of modifier and pdf that is defined by now."""
    from templfit.model.pdfs.schema import pdf_definitions  # A sound binned model does not wait for the shapes.

    _, generated = msgspec.json.schema_components(
        [Declaration, *KINDS.values()], schema_hook=_of_other_class, ref_template="#/$defs/{name}"
    )
    definitions: JsonObject = {name: _of_part(rule) for name, rule in generated.items()}
    definitions[Modifier.__name__] = by_type({kind: cls.__name__ for kind, cls in KINDS.items()})
    definitions |= pdf_definitions()
    del definitions[Declaration.__name__]
    return {
        "$schema": _DRAFT,
        **_of_part(generated[Declaration.__name__]),
        "required": ["measurements", "version"],
        "if": {"required": ["unbinned"]},
        "else": {"required": ["channels", "observations"]},
        "$defs": definitions,
    }


def _of_other_class(cls: type) -> JsonObject:
    if cls is Column:
        return {"type": "array", "items": {"type": "number"}}
    if cls is PdfNode:
        return {"$ref": "#/$defs/pdf"}
    return {"description": f"No JSON value is a {cls.__name__}; the class of this modifier needs another annotation."}


def _of_part(rule: JsonObject) -> JsonObject:
    properties = _object(rule["properties"])
    kept = {keyword: value for keyword, value in rule.items() if keyword != "title"}
    return {**kept, "properties": {key: _simplified(_object(value)) for key, value in properties.items()}}


def _simplified(rule: JsonObject) -> JsonObject:
    """Without "anyOf", for which a validator can only say that nothing matched."""
    if isinstance(listed := rule.get("anyOf"), list):
        options = [_simplified(_object(option)) for option in listed]
        if "default" in rule:  # None stands for a key that is left out.
            options = [option for option in options if option != {"type": "null"}]
        return _joined(options)
    simple: JsonObject = {}
    for keyword, value in rule.items():
        if keyword in ("items", "additionalProperties") and isinstance(value, dict):
            simple[keyword] = _simplified(value)
        elif keyword != "default" and value not in (LARGEST_FLOAT, -LARGEST_FLOAT):
            simple[keyword] = value
    return simple


def _joined(options: list[JsonObject]) -> JsonObject:
    """One rule serves for several types, since each keyword applies to only one of them."""
    if any(option.get("type") == "number" for option in options):
        options = [option for option in options if option.get("type") != "integer"]
    if len(options) == 1:
        return options[0]
    if all("type" in option for option in options):
        keywords = {keyword: value for option in options for keyword, value in option.items()}
        return {**keywords, "type": [option["type"] for option in options]}
    choices = [[True, False] if option == {"type": "boolean"} else option.get("enum") for option in options]
    listed = [values for values in choices if isinstance(values, list)]
    if len(listed) == len(options):
        return {"enum": [value for values in listed for value in values]}
    return {"anyOf": list(options)}


def _object(value: Json) -> JsonObject:
    assert isinstance(value, dict)
    return value


if __name__ == "__main__":
    print(jsontext.pretty(workspace_schema()))
