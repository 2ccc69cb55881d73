"""Formulas and their variables as RooFit's factory takes them, which datacards and HistFactory XML share."""

import re
from collections.abc import Sequence

from templfit.base.errors import InputError, shorten
from templfit.expression import constants_among, parse, quote, replace_names
from templfit.model.measurements import Setting

INTEGER_DIVISION = (
    "a formula divides whole numbers; ROOT and Combine drop the remainder (integer division: 3/2 is 1), "
    "but here it is kept (3/2 is 1.5). Write 3./2 or int(3./2) to get the same in both"
)

_POSITION = re.compile(r"@(\d{1,9})|\bx\[(\d{1,9})\]")


def with_named_arguments(text: str, arguments: Sequence[str]) -> str:
    """The checked formula, with a name in place of each ``@0`` or ``x[0]``, and numbers for constants such as e."""

    def name(match: re.Match[str]) -> str:
        position = int(match[1] or match[2])
        if position >= len(arguments):
            raise InputError(f"the formula {shorten(text)!r} uses {match[0]}, but has {len(arguments)} arguments")
        return quote(arguments[position])

    named = _POSITION.sub(name, text)
    constants = constants_among(parse(named).names, arguments)
    if not constants:
        return named
    return replace_names(named, lambda used: repr(constants[used]) if used in constants else quote(used))


def variable_setting(name: str, numbers: Sequence[float]) -> Setting:
    """The start and the range of ``name[value]``, ``name[low,high]`` or ``name[value,low,high]``."""
    match numbers:
        case [value]:
            return Setting(name=name, inits=(value,), bounds=((value, value),))
        case [low, high]:
            return Setting(name=name, inits=((low + high) / 2,), bounds=((low, high),))
        case [value, low, high]:
            return Setting(name=name, inits=(value,), bounds=((low, high),))
    raise InputError(f"a variable takes [value], [low,high] or [value,low,high], not {len(numbers)} numbers")
