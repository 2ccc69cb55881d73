"""From the text of a datacard to a Card."""

import re
from fnmatch import fnmatchcase

from templfit.base.errors import InputError, listing, suggest
from templfit.formats.datacard.card import (
    ARGUMENTS,
    MAP_COMMENT,
    Card,
    Column,
    HistMode,
    McStats,
    Named,
    Nuisance,
    effect,
    number,
)
from templfit.formats.datacard.edits import apply_edit

Line = tuple[int, list[str]]

_OTHER_TYPES = ("param", "rateParam", "extArg", "flatParam", "group", "autoMCStats")
_UNSUPPORTED = {
    "discrete": "it chooses between pdfs of a RooWorkspace",
    "constr": "write the term as a param line on a formula's argument",
    "dFD": "use trG or unif",
    "dFD2": "use trG or unif",
    "shapeL": "Combine refuses it for histograms too; use shape",
}


def parse_card(text: str, source: str) -> Card:
    rows = re.split(r"\r\n?|\n", text)
    card, lines = Card(source), [(index, row.split()) for index, row in enumerate(rows, 1) if row.strip()]
    card.maps = [row.removeprefix(MAP_COMMENT).strip() for row in rows if row.startswith(MAP_COMMENT)]
    heads = [k for k, (_, words) in enumerate(lines) if words[0] == "rate" and _is_numeric(words[1:2])]
    if not heads:
        raise InputError(f"{source}: not a whole datacard: there is no 'rate' line with the yields")
    counts = _read_head(card, lines[: heads[0] + 1])
    counted: int | None = 0
    for index, words in lines[heads[0] + 1 :]:
        words = " ".join(words).partition("#")[0].split()
        if len(words) >= 2 and not words[0].startswith("--"):
            with card.at(index):
                _read_tail_line(card, index, words)
            counted = None if counted is None or words[1] == "edit" else counted + (words[1] in (*ARGUMENTS, "param"))
    processes = len({process for _, process in card.columns})
    for key, found, what in (
        ("imax", len(card.channels), "channels"),
        ("jmax", processes - 1, "processes after the first"),
        ("kmax", counted, "nuisance lines"),
    ):
        index, stated = counts.get(key, (0, "*"))
        with card.at(index):
            if stated != "*" and found is not None and number(stated) != found:
                raise InputError(f"{key} is {stated} but the card has {found} {what}; write * to skip this check")
    return card


def _is_numeric(words: list[str]) -> bool:
    return bool(words) and re.match(r"[-+]?\.?\d", words[0]) is not None


def _read_head(card: Card, lines: list[Line]) -> dict[str, tuple[int, str]]:
    """Lines that start with an unknown word are skipped. Of repeated ones, as after a title, the last count."""
    counts: dict[str, tuple[int, str]] = {}
    found: dict[str, list[Line]] = {"bin": [], "process": [], "observation": [], "rate": []}
    for index, (first, *words) in lines:
        if first in ("imax", "jmax", "kmax") and words:
            counts[first] = index, words[0]
        elif first == "shapes":
            with card.at(index):
                if len(words) < 3 or (len(words) < 4 and words[2] != "FAKE"):
                    raise InputError("expected: shapes PROCESS CHANNEL FILE HISTOGRAM [HISTOGRAM_WITH_SYSTEMATIC]")
                if card.shapes.setdefault((words[1], words[0]), Named(index, words[2], words[3:])).line != index:
                    raise InputError(f"a second shapes line for process {words[0]!r} in channel {words[1]!r}")
        elif (key := "observation" if first == "Observation" else first) in found:
            found[key].append((index, words))
        elif (
            not first.startswith("#")
            and len(words) > 1
            and words[0] in (*ARGUMENTS, *_OTHER_TYPES)
            and any(map(str.isdigit, "".join(words[1:])))
        ):
            card.warn(index, "a line above the rate line is skipped, as Combine does")
    for index, _ in found["observation"][:-1]:
        card.warn(index, "a later observation line replaces this one")
    card.lines["rate"] = found["rate"][-1][0]
    with card.at(card.lines["rate"]):
        if not found["bin"] or len(found["process"]) < 2:
            raise InputError("a bin line and two process lines must come before the rate line")
    _read_columns(card, found["bin"][-1], found["process"][-2], found["process"][-1], found["rate"][-1])
    if found["observation"]:
        card.lines["observation"], words = found["observation"][-1]
        with card.at(card.lines["observation"]):
            listed = found["bin"][-2][1] if len(found["bin"]) > 1 else card.channels
            if odd := sorted(set(listed) ^ set(card.channels)):
                raise InputError(f"the two bin lines do not have the same channels: {listing(odd)}")
            if len(words) != len(listed) or len(listed) != len(card.channels):
                raise InputError(f"{len(words)} observations for {len(card.channels)} channels")
            card.channels, card.observations = listed, dict(zip(listed, map(number, words), strict=True))
    return counts


def _read_columns(card: Card, bins: Line, names: Line, ids: Line, rates: Line) -> None:
    if _is_numeric(names[1]) and not _is_numeric(ids[1]):
        names, ids = ids, names
    for index, words in (names, ids, rates):
        with card.at(index):
            if len(words) != len(bins[1]):
                raise InputError(f"{len(words)} entries, but the bin line (line {bins[0]}) has {len(bins[1])}")
    with card.at(ids[0]):
        signals = [number(word) <= 0 for word in ids[1]]
    with card.at(rates[0]):
        yields = [number(word) for word in rates[1]]
    roles: dict[str, bool] = {}
    with card.at(names[0]):
        for column in map(Column, bins[1], names[1], signals, yields):
            if card.columns.setdefault((column.channel, column.process), column) is not column:
                raise InputError(f"the process {column.process!r} is listed twice in channel {column.channel!r}")
            if roles.setdefault(column.process, column.signal) != column.signal:
                raise InputError(f"the process {column.process!r} is signal in one channel and background in another")
    card.channels = list(dict.fromkeys(bins[1]))


def _read_tail_line(card: Card, index: int, words: list[str]) -> None:
    name, kind, *rest = words
    if words[:2] == ["nuisance", "edit"]:
        apply_edit(card, index, rest)
    elif kind in ARGUMENTS:
        _read_nuisance(card, index, name, kind, rest)
    elif kind in card.named:
        if len(rest) < {"param": 2, "rateParam": 3, "extArg": 1}[kind]:
            raise InputError(f"too few entries for the {kind} {name!r}")
        card.named[kind].append(Named(index, name, rest))
    elif kind == "flatParam":
        card.flat.add(name)
    elif kind == "group":
        if rest[:1] != ["+=" if name in card.groups else "="]:
            raise InputError(f"the group {name!r} takes '=' the first time and '+=' after that")
        card.groups.setdefault(name, Named(index, name, [])).words += rest[1:]
    elif kind == "autoMCStats":
        _read_mc_stats(card, name, rest)
    elif kind in _UNSUPPORTED:
        raise InputError(f"the type {kind!r} is not supported: {_UNSUPPORTED[kind]}")
    else:
        raise InputError(f"unknown type {kind!r} for {name!r}{suggest(kind, [*ARGUMENTS, *_OTHER_TYPES])}")


def _read_mc_stats(card: Card, pattern: str, words: list[str]) -> None:
    channels = [channel for channel in card.channels if channel == pattern or fnmatchcase(channel, pattern)]
    if not channels:
        raise InputError(f"there is no channel {pattern!r}{suggest(pattern, card.channels)}")
    if not 1 <= len(words) <= 3 or words[2:] not in ([], ["0"], ["1"], ["2"]):
        raise InputError("expected: CHANNEL autoMCStats THRESHOLD [INCLUDE_SIGNAL] [HIST_MODE, 0, 1 or 2]")
    options = McStats(
        threshold=number(words[0]),
        include_signal=len(words) > 1 and number(words[1]) != 0,
        mode=HistMode(words[2]) if len(words) > 2 else HistMode.RESCALED,
    )
    card.mc_stats.update(dict.fromkeys(channels, options))


def _read_nuisance(card: Card, index: int, name: str, kind: str, words: list[str]) -> None:
    name, count = name.removesuffix("[nofloat]"), ARGUMENTS[kind]
    if len(words) < count + len(card.columns):
        raise InputError(f"{name!r} has {max(len(words) - count, 0)} values for {len(card.columns)} columns")
    if _is_numeric(words[count + len(card.columns) :]):
        card.warn(index, "values after the last column are ignored, as Combine does")
    effects = {key: effect(word, kind) for key, word in zip(card.columns, words[count:], strict=False)}
    present = {key: value for key, value in effects.items() if value is not None}
    name = f"theta{name}" if name[:1].isdigit() else name
    if present and kind in ("lnN", "shape"):
        other_kind = "shape" if kind == "lnN" else "lnN"
        if any(item.name == name and item.kind == other_kind and item.effects for item in card.nuisances):
            raise InputError(f"{name!r} is both lnN and shape; make it one 'shape?' line")
    card.nuisances.append(Nuisance(index, name, kind, [number(word) for word in words[:count]], present))
