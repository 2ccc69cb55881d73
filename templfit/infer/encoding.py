"""The fields of results to JSON and back. JSON has no infinity, so that is written as text; NaN becomes null."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import MappingProxyType, NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

from templfit.base.arrays import Array
from templfit.base.jsontext import Json

Decoded = TypeVar("Decoded")

_INFINITIES = {math.inf: "Infinity", -math.inf: "-Infinity"}
_SCALARS = frozenset({float, int, bool, str, NoneType})
_hints = cache(get_type_hints)


def stored(key: str) -> dict[str, str]:
    """Metadata for a field whose JSON key is not its name."""
    return {"key": key}


def key_of(item: Field[object]) -> str:
    return str(item.metadata.get("key", item.name))


def encode(value: object) -> Json:
    if isinstance(value, np.ndarray | np.generic):
        plain: Json = value.tolist()
        has_special_numbers = value.dtype.kind == "f" and not np.isfinite(value).all()
        return encode(plain) if has_special_numbers else plain
    if isinstance(value, float):
        return value if math.isfinite(value) else _INFINITIES.get(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if hasattr(value, "_asdict"):  # a named tuple
        return encode(value._asdict())
    if isinstance(value, Sequence):
        return [encode(item) for item in value]
    if is_dataclass(value):
        return {key_of(item): encode(getattr(value, item.name)) for item in fields(value)}
    raise TypeError(f"a result cannot save a {type(value).__name__}")


def decode(kind: type[Decoded], saved: object) -> Decoded:
    """The inverse of ``encode``, led by the annotations of ``kind``. A value whose type is a union stays as saved."""
    decoded: Decoded = _decode(kind, saved)
    return decoded


def decode_fields(kind: type, saved: Mapping[str, Json], leaving: Sequence[str] = ()) -> dict[str, Any]:
    """The arguments of a dataclass. Those with a default may be missing."""
    arguments = {}
    for item in fields(kind):
        is_needed = key_of(item) in saved or (item.default is MISSING and item.default_factory is MISSING)
        if is_needed and item.name not in leaving:
            arguments[item.name] = _decode(item.type, saved[key_of(item)])
    return arguments


def _decode(kind: Any, saved: Any) -> Any:
    origin = get_origin(kind)
    if kind is float:
        return numbers(saved)
    if kind == Array:
        return decode_array(saved)
    if origin in (Mapping, dict):
        return {key: _decode(get_args(kind)[1], item) for key, item in saved.items()}
    if origin in (Sequence, list, tuple):  # The tuples of results hold one kind of item.
        return [_decode(get_args(kind)[0], item) for item in saved]
    if is_typeddict(kind):
        return {key: _decode(_hints(kind).get(key), item) for key, item in saved.items()}
    if hasattr(kind, "_fields"):  # a named tuple
        return kind(**{name: _decode(hint, saved[name]) for name, hint in _hints(kind).items()})
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**decode_fields(kind, saved))
    return saved


def decode_array(saved: Json) -> Array:
    is_of_flags = isinstance(saved, list) and bool(saved) and isinstance(saved[0], bool)
    return np.array(saved if is_of_flags else numbers(saved))


def numbers(saved: Any) -> Any:
    """Saved numbers as floats, in any lists and dicts."""
    if isinstance(saved, Mapping):
        return {key: numbers(item) for key, item in saved.items()}
    if isinstance(saved, list | tuple):
        return [numbers(item) for item in saved]
    return math.nan if saved is None else float(saved)


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def freeze_fields(instance: object) -> None:
    """In a frozen dataclass, turn lists into tuples and make arrays and dicts read-only."""
    for name, value in vars(instance).items():
        if type(value) not in _SCALARS:
            object.__setattr__(instance, name, _frozen(value))


def _frozen(value: object) -> object:
    if isinstance(value, np.ndarray):
        return read_only(value)
    if isinstance(value, dict):
        frozen = {key: item if type(item) in _SCALARS else _frozen(item) for key, item in value.items()}
        return MappingProxyType(frozen)
    if isinstance(value, list) or type(value) is tuple:  # A named tuple stays one.
        return tuple(value if _SCALARS.issuperset(map(type, value)) else map(_frozen, value))
    return value
