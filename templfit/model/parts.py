"""What the parts of a declared model share: their base class, and the types of their fields."""

import struct
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Annotated, Never, Protocol, Self, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from templfit.base.arrays import Array
from templfit.base.errors import Findings
from templfit.base.magnitude import MAX_MAGNITUDE as MAX_MAGNITUDE

LARGEST_FLOAT = sys.float_info.max  # As a bound, it keeps out NaN and infinity.

# A number written as 3 stays an int, since 3.0 would have another digest.
Number = int | Annotated[float, Meta(ge=-LARGEST_FLOAT, le=LARGEST_FLOAT)]
NotNegative = Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0, le=LARGEST_FLOAT)]
Positive = Annotated[int, Meta(gt=0)] | Annotated[float, Meta(gt=0, le=LARGEST_FLOAT)]
Name = Annotated[str, Meta(min_length=1)]
NOT_EMPTY = Meta(min_length=1)
Numbers = Annotated[tuple[Number, ...], NOT_EMPTY]


class _Unlisted(tuple[Never, ...]):
    def __reduce__(self) -> str:
        return "UNLISTED"


# The default of an optional list. It is empty, but unlike a list that was stated as empty it is not written.
UNLISTED: tuple[Never, ...] = _Unlisted()


class Part(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One object of the JSON format. An optional key that the input does not state is None, or ``UNLISTED``."""

    def replace(self, **changes: object) -> Self:
        """A copy with other values in some fields."""
        return msgspec.structs.replace(self, **changes)

    def stated_keys(self) -> Iterator[str]:
        for attribute, key in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            value = getattr(self, attribute)
            if value is not None and value is not UNLISTED:
                yield key


SomePart = TypeVar("SomePart", bound=Part)


class Named(Protocol):
    @property
    def name(self) -> str: ...


def check_unique(parts: Iterable[Named], what: str, place: str, findings: Findings) -> None:
    for name, count in Counter(part.name for part in parts).items():
        if count > 1:
            findings.fault(place, f"the {what} {name!r} is listed {count} times")


def read_only(values: Array) -> Array:
    values.flags.writeable = False
    return values


def rounded(values: Iterable[float] | Iterable[Iterable[float]], single_precision: bool) -> Array:
    """As an array of doubles, perhaps after rounding to 32 bits."""
    if not single_precision:
        return read_only(np.array(values, float))
    with np.errstate(over="ignore"):
        return read_only(np.array(values, np.float32).astype(float))


def table_of(rows: Sequence[Sequence[float]], width: int) -> Array:
    """A read-only array. NumPy's own conversion takes several times as long."""
    packed = b"".join(starmap(struct.Struct(f"{width}d").pack, rows))
    return np.ndarray((len(rows), width), float, packed)


def times(values: Iterable[float], factor: float) -> tuple[float, ...]:
    return tuple(value * factor for value in values)
