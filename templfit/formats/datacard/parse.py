"""From the text of a datacard to a Card. The rate line divides it into a head and a tail."""

import re
from collections.abc import Callable, Mapping, Sequence

from templfit.base.errors import InputError, suggest
from templfit.formats.datacard.card import (
    ARGUMENT_COUNTS,
    MAP_COMMENT,
    Card,
    Group,
    HistMode,
    McStats,
    Nuisance,
    ParameterLine,
)
from templfit.formats.datacard.edits import apply_edit
from templfit.formats.datacard.head import TAIL_TYPES, Line, read_head, starts_with_number
from templfit.formats.datacard.words import effect, names_matching, number

_FEWEST_WORDS = {"param": 2, "rateParam": 3, "extArg": 1}  # after the type
_UNSUPPORTED = {
    "constr": "write the term as a param line on a formula's argument",
    "dFD": "use trG or unif",
    "dFD2": "use trG or unif",
    "shapeL": "Combine refuses it for histograms too; use shape",
}

_NuisancesByName = dict[str, list[Nuisance]]


def parse_card(
    text: str, source: str, sets_aside: Callable[[str, str], bool] | None = None, checks_jmax: bool = True
) -> Card:
    """``sets_aside`` takes the name and the type of each line of the tail."""
    rows = re.split(r"\r\n?|\n", text)
    lines = [Line(line_number, row.split()) for line_number, row in enumerate(rows, 1) if row.strip()]
    head_length = _head_length(lines, source)
    card = Card(source, maps=[row.removeprefix(MAP_COMMENT).strip() for row in rows if row.startswith(MAP_COMMENT)])
    counts = read_head(card, lines[:head_length])
    tail = [Line(line.number, rows[line.number - 1].partition("#")[0].split()) for line in lines[head_length:]]
    tail = [line for line in tail if len(line.words) >= 2 and not line.words[0].startswith("--")]
    by_name: _NuisancesByName = {}
    for line in tail:
        if sets_aside and sets_aside(*line.words[:2]):
            card.set_aside.append(line.words)
            continue
        with card.at(line.number):
            _read_tail_line(card, line, by_name)
    if not checks_jmax:
        counts.pop("jmax", None)
    _check_counts(card, counts, [line.words[1] for line in tail])
    return card


def _head_length(lines: Sequence[Line], source: str) -> int:
    for position, (_, words) in enumerate(lines):
        if words[0] == "rate" and starts_with_number(words[1:]):
            return position + 1
    raise InputError(f"{source}: not a whole datacard: there is no 'rate' line with the yields")


def _check_counts(card: Card, counts: Mapping[str, Line], tail_types: Sequence[str]) -> None:
    found = {"imax": (len(card.channels), "channels"), "jmax": (len(card.processes) - 1, "processes after the first")}
    if "edit" not in tail_types:
        found["kmax"] = (
            sum(kind in ARGUMENT_COUNTS or kind in ("param", "constr") for kind in tail_types),
            "nuisance lines",
        )
    for keyword, (count, what) in found.items():
        if keyword not in counts:
            continue
        stated = counts[keyword].words[0]
        with card.at(counts[keyword].number):
            if stated != "*" and number(stated) != count:
                raise InputError(f"{keyword} is {stated} but the card has {count} {what}; write * to skip this check")


def _read_tail_line(card: Card, line: Line, by_name: _NuisancesByName) -> None:
    name, kind, *rest = line.words
    if (name, kind) == ("nuisance", "edit"):
        apply_edit(card, line.number, rest)
        by_name.clear()  # An edit may have renamed any of them.
    elif kind in ARGUMENT_COUNTS:
        _add_nuisance(card, _read_nuisance(card, line.number, name, kind, rest), by_name)
    elif kind in _FEWEST_WORDS:
        if len(rest) < _FEWEST_WORDS[kind]:
            raise InputError(f"too few entries for the {kind} {name!r}")
        by_kind = {"param": card.params, "rateParam": card.rate_params, "extArg": card.ext_args}
        by_kind[kind].append(ParameterLine(line.number, name, rest))
    elif kind == "flatParam":
        card.flat_params.add(name)
    elif kind == "discrete":
        card.discretes[name] = line.number
    elif kind == "group":
        _read_group(card, line.number, name, rest)
    elif kind == "autoMCStats":
        _read_mc_stats(card, line.number, name, rest)
    elif kind in _UNSUPPORTED:
        raise InputError(f"the type {kind!r} is not supported: {_UNSUPPORTED[kind]}")
    else:
        raise InputError(f"unknown type {kind!r} for {name!r}{suggest(kind, TAIL_TYPES)}")


def _read_group(card: Card, line_number: int, name: str, words: list[str]) -> None:
    operator = "+=" if name in card.groups else "="
    if words[:1] != [operator]:
        raise InputError(f"the group {name!r} takes '=' the first time and '+=' after that")
    card.groups.setdefault(name, Group(line_number, [])).members += words[1:]


def _read_mc_stats(card: Card, line_number: int, pattern: str, words: list[str]) -> None:
    channels = names_matching(pattern, card.channels)
    if not channels:
        raise InputError(f"there is no channel {pattern!r}{suggest(pattern, card.channels)}")
    match words:
        case [threshold]:
            options = McStats(line_number, number(threshold), include_signal=False, mode=HistMode.RESCALED)
        case [threshold, include_signal]:
            options = McStats(line_number, number(threshold), number(include_signal) != 0, HistMode.RESCALED)
        case [threshold, include_signal, "0" | "1" | "2" as mode]:
            options = McStats(line_number, number(threshold), number(include_signal) != 0, HistMode(mode))
        case _:
            raise InputError("expected: CHANNEL autoMCStats THRESHOLD [INCLUDE_SIGNAL] [HIST_MODE, 0, 1 or 2]")
    for channel in channels:
        card.mc_stats[channel] = options


def _read_nuisance(card: Card, line_number: int, name: str, kind: str, words: list[str]) -> Nuisance:
    arguments = words[: ARGUMENT_COUNTS[kind]]
    values = words[ARGUMENT_COUNTS[kind] :]
    if len(values) < len(card.columns):
        raise InputError(f"{name!r} has {len(values)} values for {len(card.columns)} columns")
    if starts_with_number(values[len(card.columns) :]):  # Any other text there is a remark.
        card.warn(line_number, "values after the last column are ignored, as Combine does")
    values = values[: len(card.columns)]
    meanings = {word: effect(word, kind) for word in dict.fromkeys(values)}  # A long line has few different words.
    effects = {}
    for key, word in zip(card.columns, values, strict=True):
        if (value := meanings[word]) is not None:
            effects[key] = value
    if name[:1].isdigit():
        name = f"theta{name}"
    plain = name.removesuffix("[nofloat]")
    return Nuisance(line_number, plain, kind, list(map(number, arguments)), effects, is_nofloat=plain != name)


def _add_nuisance(card: Card, added: Nuisance, by_name: _NuisancesByName) -> None:
    """``by_name`` has all the card's nuisances, or none, and then it is filled here."""
    if not by_name:
        for item in card.nuisances:
            by_name.setdefault(item.name, []).append(item)
    namesakes = by_name.setdefault(added.name, [])
    if added.effects and any(item.effects and {item.kind, added.kind} == {"lnN", "shape"} for item in namesakes):
        raise InputError(f"{added.name!r} is both lnN and shape; make it one 'shape?' line")
    namesakes.append(added)
    card.nuisances.append(added)
