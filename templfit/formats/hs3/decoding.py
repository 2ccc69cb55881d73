"""From the JSON of an HS3 file to typed objects. HS3 has no schema, so the classes of these objects are ours."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import ClassVar, TypeVar

import msgspec
from msgspec.inspect import ListType, StructType, Type, UnionType, type_info

from templfit.base.errors import InputError, choose, located, suggest

Undecoded = dict[str, object]  # An entry is decoded only if the likelihood uses it.


class Object(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An object of the file. Its fields are all the keys that it may have."""

    noun: ClassVar[str] = ""  # what a message calls it, if it stands in a list inside another


class Entry(Object, tag_field="type"):
    """A named object whose ``type`` is the tag of its class."""

    name: str


Decoded = TypeVar("Decoded", bound=Object)
Item = TypeVar("Item")


def written_list() -> list[Item]:
    """The default of a list that is written even if it is empty, since ROOT needs it."""
    return []


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Locates errors, also those that NumPy and SciPy raise for lists that do not fit together."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{place}: not valid HS3: {error}") from None
    except RecursionError:
        raise InputError(f"{place}: it depends on itself, or is nested too deeply") from None


def by_tag(*classes: type[Decoded]) -> dict[str, type[Decoded]]:
    return {str(cls.__struct_config__.tag): cls for cls in classes}


def type_of(entry: Undecoded) -> str:
    if "type" not in entry:
        raise InputError("it has no type; ROOT writes only the name of a class that it cannot export")
    return str(entry["type"])


def decode_one_of(entry: Undecoded, classes: Mapping[str, type[Decoded]], what: str) -> Decoded:
    """As the class for its type. ``what`` is the word for that type in a message."""
    return decode(entry, classes[choose(what, type_of(entry), classes)])


def decode(value: object, cls: type[Decoded]) -> Decoded:
    try:
        return msgspec.convert(value, cls)
    except msgspec.ValidationError:
        stated = _without_nulls(value)
        _refuse_first_fault(stated, type_info(cls))
        return _converted(stated, cls)


def _converted(value: object, cls: type[Decoded]) -> Decoded:
    try:
        return msgspec.convert(value, cls)
    except msgspec.ValidationError as error:
        raise InputError(f"not valid HS3: {error}") from None


def _without_nulls(value: object) -> object:
    """A key that is null is not stated. ROOT writes some empty lists so."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    return value


def _refuse_first_fault(value: object, expected: Type) -> None:
    """msgspec is quick, but it gives places by position, and no hint for a misspelt key."""
    choices = expected.types if isinstance(expected, UnionType) else (expected,)
    structs = [choice for choice in choices if isinstance(choice, StructType)]
    lists = [choice for choice in choices if isinstance(choice, ListType)]
    if isinstance(value, list) and lists:
        for item in value:
            _refuse_first_fault(item, lists[0].item_type)
    elif isinstance(value, dict) and structs:
        noun = getattr(structs[0].cls, "noun", "")
        with located(f"{noun} {value.get('name', value.get('parameter'))!r}") if noun else nullcontext():
            _check_object(value, _struct_for(value, structs, noun))


def _struct_for(value: Undecoded, structs: list[StructType], noun: str) -> StructType:
    if len(structs) == 1:
        return structs[0]
    tagged = {str(struct.tag): struct for struct in structs}
    return tagged[choose(f"{noun} type", type_of(value), tagged)]


def _check_object(value: Undecoded, struct: StructType) -> None:
    known = [field.encode_name for field in struct.fields]
    if struct.tag_field:
        known.append(struct.tag_field)
    unknown = value.keys() - set(known)
    if unknown and struct.forbid_unknown_fields:
        key = min(unknown)
        raise InputError(f"unknown key {key!r}, which could change the numbers{suggest(key, known)}")
    for field in struct.fields:
        if field.encode_name in value:
            _refuse_first_fault(value[field.encode_name], field.type)
        elif field.required:
            raise InputError(f"{field.encode_name!r} is missing")
    if issubclass(struct.cls, Object) and struct.cls.noun:
        _converted(value, struct.cls)
