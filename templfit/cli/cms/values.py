"""Readers of the values of flags."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from templfit.base.errors import InputError, choose

_TRUTH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
_LARGEST = 2**31 - 1  # of an int in ROOT
_IN_BRACES = r"\{(?:[^{}]|\{[^{}]*\})*\}"  # A pattern may hold a count, as in a{1,2}.


class Assignment(NamedTuple):
    name: str  # or a pattern
    value: float


class Range(NamedTuple):
    name: str  # or a pattern
    low: float
    high: float


def end(text: str) -> float:
    """A number that may be infinite."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"{text!r} is not a number")
    return value


def number(text: str) -> float:
    if math.isinf(value := end(text)):
        raise InputError(f"{text!r} is not finite")
    return value


def integer(least: int = -_LARGEST) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"[-+]?\d{1,10}", text) or not least <= int(text) <= _LARGEST:
            raise InputError(f"{text!r} is not a whole number from {least} to {_LARGEST}")
        return int(text)

    return read


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise InputError(f"it takes 0 or 1, not {text!r}")
    return _TRUTH[text.lower()]


def one_of(*choices: str) -> Callable[[str], str]:
    return lambda text: choose("or unsupported value", text, choices)


def _split(text: str, separator: str) -> tuple[str, ...]:
    """But not inside the braces of a pattern. Empty items are dropped."""
    return tuple(re.findall(rf"(?:{_IN_BRACES}|[^{separator}])+", text))


def names(text: str) -> tuple[str, ...]:
    return _split(text, ",")


def assignments(text: str) -> tuple[Assignment, ...]:
    """a=1,b=2"""
    found = []
    for item in names(text):
        name, _, value = item.rpartition("=")
        if not name:
            raise InputError(f"{item!r} is not NAME=VALUE")
        found.append(Assignment(name, number(value)))
    return tuple(found)


def ranges(text: str) -> tuple[Range, ...]:
    """a=0,1:b=-inf,2"""
    found = []
    for item in _split(text, ":"):
        name, _, ends = item.rpartition("=")
        if not name or ends.count(",") != 1:
            raise InputError(f"{item!r} is not NAME=LOW,HIGH")
        found.append(Range(name, *map(end, ends.split(","))))
    return tuple(found)


def keyword(text: str) -> tuple[str, str]:
    word, _, value = text.partition("=")
    if not word or not value:
        raise InputError(f"{text!r} is not WORD=VALUE")
    return word, value
