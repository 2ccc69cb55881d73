"""Formulas and their variables as RooFit's factory takes them, which datacards and HistFactory XML share."""

import re
from collections.abc import Sequence

from templfit.base.errors import InputError, shorten
from templfit.base.jsontext import Document
from templfit.expression import quote

_POSITION = re.compile(r"@(\d{1,9})|\bx\[(\d{1,9})\]")


def with_named_arguments(text: str, arguments: Sequence[str]) -> str:
    """The formula with a name in place of each ``@0`` or ``x[0]``."""

    def name(match: re.Match[str]) -> str:
        position = int(match[1] or match[2])
        if position >= len(arguments):
            raise InputError(f"the formula {shorten(text)!r} uses {match[0]}, but has {len(arguments)} arguments")
        return quote(arguments[position])

    return _POSITION.sub(name, text)


def variable_setting(numbers: Sequence[float]) -> Document:
    """The start and the range of ``name[value]``, ``name[low,high]`` or ``name[value,low,high]``."""
    match numbers:
        case [value]:
            return {"inits": [value], "bounds": [[value, value]]}
        case [low, high]:
            return {"inits": [(low + high) / 2], "bounds": [[low, high]]}
        case [value, low, high]:
            return {"inits": [value], "bounds": [[low, high]]}
    raise InputError(f"a variable takes [value], [low,high] or [value,low,high], not {len(numbers)} numbers")
