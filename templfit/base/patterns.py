"""Patterns of names: with wildcards, or a regular expression written as rgx{...}."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from templfit.base.errors import InputError

_OPENING = "rgx{"


def is_regex(pattern: str) -> bool:
    return pattern.startswith(_OPENING) and pattern.endswith("}")


def regex_of(pattern: str) -> re.Pattern[str]:
    """Of what is in the braces."""
    try:
        return re.compile(pattern.partition("{")[2].removesuffix("}"))
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}") from None


def matches(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that match as a whole."""
    if is_regex(pattern):
        return list(filter(regex_of(pattern).fullmatch, names))
    return [name for name in names if fnmatchcase(name, pattern)]
