"""Single words of a datacard: numbers, ranges, effects and patterns."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from templfit.base.errors import InputError, shorten, suggest
from templfit.base.magnitude import MAX_MAGNITUDE
from templfit.formats.datacard.card import Card, Effect, Key, ParameterLine


def looks_like_number(word: str) -> bool:
    return re.match(r"[-+]?\.?\d", word) is not None


def number(word: str) -> float:
    try:
        value = float(word)
        if abs(value) < MAX_MAGNITUDE and "_" not in word:
            return value
    except ValueError:
        pass
    raise InputError(f"expected a number, found {shorten(word)!r}")


def number_range(word: str) -> tuple[float, float]:
    match = re.fullmatch(r"\[([^,]+),([^,]+)\]", word)
    if not match:
        raise InputError(f"expected a range such as [0,5], without spaces, found {shorten(word)!r}")
    return number(match[1]), number(match[2])


def effect(word: str, kind: str) -> Effect | None:
    """One column's entry in a nuisance line of this type; None for no effect."""
    if not word.strip("-"):
        return None
    if "/" in word:
        return _pair(word, kind)
    value = number(word)
    if value < 0 and kind != "trG":
        raise InputError(f"the {kind} value {word} is negative")
    if value == 0 or (value == 1 and kind == "lnN"):
        return None
    return value


def _pair(word: str, kind: str) -> tuple[float, float]:
    if kind not in ("lnN", "lnU") and not kind.endswith("?"):
        raise InputError(f"{kind} does not take a down/up pair such as {word!r}")
    down, up = map(number, word.split("/", 1))
    if min(down, up) <= 0:
        raise InputError(f"both factors of {word!r} must be above 0")
    return down, up


def regex(pattern: str) -> re.Pattern[str]:
    """A lone * matches everything."""
    try:
        return re.compile(".*" if pattern == "*" else pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{shorten(pattern)!r} is not a regular expression: {error}") from None


def matches_any(patterns: Iterable[str], name: str) -> bool:
    """From its start. An empty pattern matches nothing."""
    return any(regex(pattern).match(name) for pattern in patterns if pattern)


def names_matching(pattern: str, names: Collection[str], allow_wildcards: bool = True) -> list[str]:
    """A plain name is only looked up, since a card may have such a line for each of thousands of channels."""
    if allow_wildcards and any(sign in pattern for sign in "*?["):
        return [name for name in names if name == pattern or fnmatchcase(name, pattern)]
    return [pattern] if pattern in names else []


def rate_param_keys(card: Card, line: ParameterLine) -> list[Key]:
    """The pairs of a channel and a process that it matches. Not all need be columns."""
    channel_pattern, process_pattern, *_ = line.words
    are_globs = "*" in channel_pattern or "*" in process_pattern

    def matching(pattern: str, names: Collection[str], what: str) -> list[str]:
        found = names_matching(pattern, names, are_globs)
        if not found:
            raise InputError(f"the rateParam {line.name!r} matches no {what} {pattern!r}{suggest(pattern, names)}")
        return found

    channels = matching(channel_pattern, card.channels, "channel")
    processes = matching(process_pattern, card.processes, "process")
    return [Key(channel, process) for channel in channels for process in processes]
