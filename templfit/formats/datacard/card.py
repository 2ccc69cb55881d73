"""What a datacard says, line by line."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from templfit.base.errors import Findings, InputError, shorten
from templfit.base.jsontext import Document

Key = tuple[str, str]  # channel, process
Effect = float | tuple[float, float]  # one value, or (down, up)

SHAPE_TYPES = ("shape", "shapeN", "shapeU", "shape?", "shape2", "shapeN2", "shapeN?", "shape2?", "shapeN2?")
ARGUMENTS = {"lnN": 0, "lnU": 0, "gmN": 1, "gmM": 0, "trG": 0, "unif": 2, **dict.fromkeys(SHAPE_TYPES, 0)}
MAP_COMMENT = "# multiSignalModel map="
FLOOR = 1e-9


class IncompleteCardError(InputError):
    """A card's formulas use names that it does not declare. In a combination, another input may declare them."""

    source: str
    document: Document  # with a setting that has nothing but the name for each of them


@dataclass
class Column:
    channel: str
    process: str
    signal: bool
    rate: float


@dataclass
class Nuisance:
    line: int
    name: str
    kind: str
    arguments: list[float] = field(default_factory=list)
    effects: dict[Key, Effect] = field(default_factory=dict)
    histograms: dict[Key, str] = field(default_factory=dict)  # the old name, in columns that were renamed
    added: bool = False  # by "nuisance edit add", "merge" or "split"


class HistMode(Enum):
    """How a channel with autoMCStats uses the Up and Down histograms."""

    UNSET = "0"  # Combine takes their sums, but never stores their shapes
    RESCALED = "1"  # as a shape and a separate factor
    AS_THEY_ARE = "2"


@dataclass(frozen=True)
class McStats:
    threshold: float
    include_signal: bool
    mode: HistMode


@dataclass
class Named:
    """A param, rateParam or extArg line: its words after the type."""

    line: int
    name: str
    words: list[str]


@dataclass
class Card:
    source: str
    columns: dict[Key, Column] = field(default_factory=dict)
    channels: list[str] = field(default_factory=list)
    observations: dict[str, float] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # where the rates and the observations are
    shapes: dict[Key, Named] = field(default_factory=dict)
    nuisances: list[Nuisance] = field(default_factory=list)
    named: dict[str, list[Named]] = field(default_factory=lambda: {"param": [], "rateParam": [], "extArg": []})
    mc_stats: dict[str, McStats] = field(default_factory=dict)
    groups: dict[str, Named] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    flat: set[str] = field(default_factory=set)
    maps: list[str] = field(default_factory=list)

    def warn(self, line: int, cause: str) -> None:
        self.findings.oddity(cause, f"line {line}")

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.source)

    @contextmanager
    def at(self, line: int, place: str = "") -> Iterator[None]:
        """Gives errors raised inside their file and line."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.source}: line "):
                raise
            raise InputError(f"{self.source}: line {line}: {place + ': ' if place else ''}{error}") from None


def number(word: str) -> float:
    try:
        if math.isfinite(value := float(word)) and abs(value) < 1e30 and "_" not in word:
            return value
    except ValueError:
        pass
    raise InputError(f"expected a number, found {shorten(word)!r}")


def number_range(word: str) -> list[float]:
    if not (match := re.fullmatch(r"\[([^,]+),([^,]+)\]", word)):
        raise InputError(f"expected a range such as [0,5], without spaces, found {shorten(word)!r}")
    return [number(match[1]), number(match[2])]


def effect(word: str, kind: str) -> Effect | None:
    """One column's entry; None for no effect."""
    if not word.strip("-"):
        return None
    if "/" in word:
        if kind not in ("lnN", "lnU") and "?" not in kind:
            raise InputError(f"{kind} does not take a down/up pair such as {word!r}")
        down, up = map(number, word.split("/", 1))
        if min(down, up) <= 0:
            raise InputError(f"both factors of {word!r} must be above 0")
        return down, up
    if (value := number(word)) < 0 and kind != "trG":
        raise InputError(f"the {kind} value {word} is negative")
    return None if value == 0 or (value == 1 and kind == "lnN") else value


def regex(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(".*" if pattern == "*" else pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{shorten(pattern)!r} is not a regular expression: {error}") from None
