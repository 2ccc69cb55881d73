"""Checks and small parts that the entries of every section of an HS3 file share."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.expression import quote

Slot = str | float  # an argument: a name or a number
MAX_BINS = 10**7
# ROOT writes the state of a variable wherever it names one.
VARIABLE_KEYS = ("name", "value", "const", "min", "max", "nbins", "edges", "err", "relErr")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Locates errors. HS3 has no schema, so a malformed object shows as a failed look-up."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        raise InputError(f"{place}: not valid HS3: {error}") from None
    except RecursionError:
        raise InputError(f"{place}: it depends on itself, or is nested too deeply") from None


def check_keys(entry: Document, known: Collection[str]) -> None:
    if unknown := entry.keys() - set(known):
        key = min(unknown)
        raise InputError(f"unknown key {key!r}, which could change the numbers{suggest(key, known)}")


def type_of(entry: Document) -> str:
    if "type" not in entry:
        raise InputError("it has no type; ROOT writes only the name of a class that it cannot export")
    return str(entry["type"])


def is_number(slot: Slot) -> bool:
    """ROOT writes some numbers as strings."""
    return not isinstance(slot, str) or bool(_NUMBER.fullmatch(slot))


def term(slot: Slot) -> str:
    """An argument as a part of a formula."""
    return f"({float(slot)!r})" if is_number(slot) else quote(str(slot))


def argument(slot: Slot) -> Slot:
    """An argument as one of a pdf."""
    return float(slot) if is_number(slot) else quote(str(slot))


def axis_edges(axis: Document) -> Array:
    check_keys(axis, VARIABLE_KEYS)
    if "edges" in axis:
        return np.array(axis["edges"], float)
    if not 0 < axis["nbins"] < MAX_BINS:
        raise InputError(f"the axis {axis['name']!r} has {axis['nbins']} bins")
    return np.linspace(axis["min"], axis["max"], axis["nbins"] + 1)
