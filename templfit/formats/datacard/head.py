"""The head of a datacard: its lines up to and including the rates."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from templfit.base.errors import InputError, listing
from templfit.formats.datacard.card import ARGUMENT_COUNTS, Card, Column, Key, ShapesLine
from templfit.formats.datacard.words import looks_like_number, number

TAIL_TYPES = (*ARGUMENT_COUNTS, "param", "rateParam", "extArg", "flatParam", "discrete", "group", "autoMCStats")
_COUNTS = ("imax", "jmax", "kmax")


class Line(NamedTuple):
    number: int
    words: list[str]


def read_head(card: Card, lines: Sequence[Line]) -> dict[str, Line]:
    """Returns the lines imax, jmax and kmax without their first word, to be checked when the whole card is read.

    Lines that start with an unknown word are skipped. Of repeated ones, as after a title, the last count.
    """
    counts = {}
    rows: dict[str, list[Line]] = {"bin": [], "process": [], "observation": [], "rate": []}
    for line_number, (first, *rest) in lines:
        line = Line(line_number, rest)
        keyword = "observation" if first == "Observation" else first
        if keyword in _COUNTS and rest:
            counts[keyword] = line
        elif keyword == "shapes":
            with card.at(line_number):
                _read_shapes(card, line)
        elif keyword in rows:
            rows[keyword].append(line)
        elif _belongs_in_tail(first, rest):
            card.warn(line_number, "a line above the rate line is skipped, as Combine does")
    for replaced in rows["observation"][:-1]:
        card.warn(replaced.number, "a later observation line replaces this one")

    bins = rows["bin"]
    processes = rows["process"]
    rates = rows["rate"][-1]
    card.rate_line = rates.number
    with card.at(rates.number):
        if not bins or len(processes) < 2:
            raise InputError("a bin line and two process lines must come before the rate line")
    _read_columns(card, bins[-1], processes[-2], processes[-1], rates)
    if rows["observation"]:
        channels = bins[-2].words if len(bins) > 1 else card.channels
        _read_observations(card, channels, rows["observation"][-1])
    return counts


def _belongs_in_tail(first: str, rest: list[str]) -> bool:
    if first.startswith("#") or not rest or rest[0] not in TAIL_TYPES:
        return False
    return any(map(str.isdigit, "".join(rest[1:])))  # A title has no numbers.


def _read_shapes(card: Card, line: Line) -> None:
    if len(line.words) < 4 and line.words[2:] != ["FAKE"]:
        raise InputError("expected: shapes PROCESS CHANNEL FILE HISTOGRAM [HISTOGRAM_WITH_SYSTEMATIC]")
    process, channel, file, *patterns = line.words
    key = Key(channel, process)
    if key in card.shapes:
        raise InputError(f"a second shapes line for process {process!r} in channel {channel!r}")
    card.shapes[key] = ShapesLine(line.number, file, patterns)


def starts_with_number(words: Sequence[str]) -> bool:
    return bool(words) and looks_like_number(words[0])


def _read_columns(card: Card, bins: Line, names: Line, ids: Line, rates: Line) -> None:
    if starts_with_number(names.words) and not starts_with_number(ids.words):
        names, ids = ids, names  # The two process lines come in either order.
    for line in (names, ids, rates):
        with card.at(line.number):
            if len(line.words) != len(bins.words):
                expected = f"the bin line (line {bins.number}) has {len(bins.words)}"
                raise InputError(f"{len(line.words)} entries, but {expected}")
    with card.at(ids.number):
        are_signal = [number(word) <= 0 for word in ids.words]
    with card.at(rates.number):
        yields = [number(word) for word in rates.words]

    roles: dict[str, bool] = {}
    with card.at(names.number):
        for channel, process, is_signal, rate in zip(bins.words, names.words, are_signal, yields, strict=True):
            key = Key(channel, process)
            if key in card.columns:
                raise InputError(f"the process {process!r} is listed twice in channel {channel!r}")
            if roles.setdefault(process, is_signal) != is_signal:
                raise InputError(f"the process {process!r} is signal in one channel and background in another")
            card.columns[key] = Column(key, is_signal, rate)
    card.channels = dict.fromkeys(bins.words)


def _read_observations(card: Card, channels: Collection[str], line: Line) -> None:
    card.observation_line = line.number
    with card.at(line.number):
        if unmatched := sorted(set(channels) ^ set(card.channels)):
            raise InputError(f"the two bin lines do not have the same channels: {listing(unmatched)}")
        if not len(line.words) == len(channels) == len(card.channels):
            raise InputError(f"{len(line.words)} observations for {len(card.channels)} channels")
        card.channels = dict.fromkeys(channels)
        card.observations = dict(zip(channels, map(number, line.words), strict=True))
