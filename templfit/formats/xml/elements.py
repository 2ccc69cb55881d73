"""Parsing XML safely, and reading its elements as ROOT's parser does."""

import math
from contextlib import AbstractContextManager
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from templfit.base.errors import InputError, choose, located, suggest
from templfit.model.measurements import Constraint

_CONSTRAINTS: dict[str, Constraint] = {
    "Poisson": "poisson",
    "Pois": "poisson",
    "Gaussian": "gaussian",
    "Gauss": "gaussian",
}
_LOCATION = "InputFile HistoPath HistoName "
# element: (its attributes, its children)
_GRAMMAR = {
    "Combination": ("OutputFilePrefix Mode", "Input Function Measurement"),
    "Input": ("", ""),
    "Function": ("Name Expression Dependents", ""),
    "Measurement": ("Name Lumi LumiRelErr BinLow BinHigh Mode ExportOnly", "POI ParamSetting ConstraintTerm Asimov"),
    "POI": ("", ""),
    "ParamSetting": ("Val Const", ""),
    "ConstraintTerm": ("Type RelativeUncertainty", ""),
    "Asimov": ("Name FixParams", ""),
    "Channel": (_LOCATION + "Name", "Data StatErrorConfig Sample"),
    "Data": (_LOCATION + "Name", ""),
    "StatErrorConfig": ("RelErrorThreshold ConstraintType", ""),
    "Sample": (_LOCATION + "Name NormalizeByTheory", "NormFactor OverallSys HistoSys StatError ShapeSys ShapeFactor"),
    "NormFactor": ("Name Val Low High Const", ""),
    "OverallSys": ("Name Low High", ""),
    "HistoSys": ("Name InputFile HistoNameLow HistoNameHigh HistoFileLow HistoFileHigh HistoPathLow HistoPathHigh", ""),
    "StatError": (_LOCATION + "Activate HistoFile", ""),
    "ShapeSys": (_LOCATION + "Name ConstraintType HistoFile", ""),
    "ShapeFactor": (_LOCATION + "Name Const", ""),
}


def parse_xml(text: str, source: str, tag: str) -> Element:
    """Entities are refused and a DTD is never opened."""
    try:
        root: Element = ElementTree.fromstring(text.lstrip(), forbid_entities=True, forbid_external=True)
    except ParseError as error:
        raise InputError(f"{source}: not valid XML: {error}") from None
    except DefusedXmlException:
        raise InputError(f"{source}: XML entities are not allowed; write their values out") from None
    if root.tag != tag:
        raise InputError(f"{source}: expected a <{tag}> file, found <{root.tag}>")
    with inside(source):
        _check(root)
    return root


def _check(element: Element) -> None:
    attributes, children = (words.split() for words in _GRAMMAR[element.tag])
    for key in element.attrib:
        if key not in attributes:
            raise InputError(f"unknown attribute {key!r}{suggest(key, attributes)}")
    for child in element:
        if child.tag not in children:
            raise InputError(f"unknown element <{child.tag}>{suggest(child.tag, children)}")
        with inside(child):
            _check(child)


def inside(place: Element | str) -> AbstractContextManager[None]:
    """Adds the file or element to the errors raised within."""
    if isinstance(place, str):
        return located(place)
    if "Name" in place.attrib:
        return located(f"{place.tag} {place.get('Name')!r}")
    return located(place.tag)


def required(element: Element, key: str) -> str:
    if not element.get(key):
        raise InputError(f"the attribute {key} is missing")
    return element.attrib[key]


def words_in(element: Element) -> list[str]:
    return (element.text or "").split()


def number(element: Element, key: str, default: float | None = None) -> float:
    """Without a default, the attribute is required."""
    if default is not None and key not in element.attrib:
        return default
    return to_number(required(element, key), key)


def to_number(text: str, what: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"{what} must be a number, not {text!r}")


def flag(element: Element, key: str) -> bool:
    written = choose(f"value of {key}", element.get(key, "False"), ("True", "true", "False", "false"))
    return written.lower() == "true"


def constraint(element: Element, default: str) -> Constraint:
    return _CONSTRAINTS[choose("ConstraintType", element.get("ConstraintType", default), _CONSTRAINTS)]
