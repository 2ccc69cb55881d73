"""The options of Combine's multiSignalModel."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.formats.datacard.words import number, regex

# The targets of a map that are no symbols.
REMOVED = "0"
UNSCALED = "1"


class Map(NamedTuple):
    patterns: list[re.Pattern[str]]
    target: str
    statement: str  # for the factory; the bare name, if the target is declared elsewhere
    is_function: bool


def parse_map(text: str) -> Map:
    patterns, colon, target = text.removeprefix("map=").partition(":")
    if not colon:
        raise InputError(
            f"a map is written PATTERNS:TARGET, such as '.*/ggH:r_ggH[1,0,10]', not {text!r}; "
            "the other options are turnoff=, higgsMassRange= and verbose"
        )
    matchers = [regex(pattern) for pattern in patterns.split(",")]
    name, equals, statement = target.partition("=")
    if equals:
        return Map(matchers, name, statement.replace(";", ":"), is_function=True)  # Combine lets ;; stand for ::.
    return Map(matchers, target.partition("[")[0], target, is_function=False)


def turning_off(processes: str) -> Map:
    """Of names between commas."""
    return parse_map(f".*/({processes.replace(',', '|')}):{REMOVED}")


def target_of(maps: Sequence[Map], channel: str, process: str) -> str:
    """The last matching map wins."""
    column = f"{channel}/{process}"
    matching = (item for item in reversed(maps) if any(pattern.match(column) for pattern in item.patterns))
    return next((item.target for item in matching), UNSCALED)


def option_range(option: str, separator: str = ",") -> tuple[float, float]:
    """Of one such as higgsMassRange=120,130."""
    keyword, _, text = option.partition("=")
    ends = [number(word) for word in text.split(separator)]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"expected {keyword}=LOW{separator}HIGH, in this order, not {text!r}")
    return ends[0], ends[1]
