"""What a datacard says, line by line."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from templfit.base.errors import Findings, InputError

if TYPE_CHECKING:  # Joining cards needs no NumPy.
    from templfit.model.declaration import Declaration

SHAPE_TYPES = ("shape", "shapeN", "shapeU", "shape?", "shape2", "shapeN2", "shapeN?", "shape2?", "shapeN2?")
# The types of nuisance line, and how many numbers each has before the values of the columns.
ARGUMENT_COUNTS = {"lnN": 0, "lnU": 0, "gmN": 1, "gmM": 0, "trG": 0, "unif": 2, **dict.fromkeys(SHAPE_TYPES, 0)}
MAP_COMMENT = "# multiSignalModel map="
DATA = "data_obs"  # the process that stands for the observed histogram

Effect = float | tuple[float, float]  # one value, or (down, up)


class IncompleteCardError(InputError):
    """A card's formulas use names that it does not declare. In a combination, another input may declare them."""

    source: str
    declaration: "Declaration"  # with a setting that has nothing but the name for each of them


class Key(NamedTuple):
    """Of a column."""

    channel: str
    process: str

    def __str__(self) -> str:
        return f"{self.channel}/{self.process}"


@dataclass(frozen=True)
class Column:
    key: Key
    is_signal: bool
    rate: float


@dataclass
class Nuisance:
    """A line with a value for each column."""

    line: int
    name: str
    kind: str
    arguments: list[float] = field(default_factory=list)
    effects: dict[Key, Effect] = field(default_factory=dict)  # only of the columns that it acts on
    histograms: dict[Key, str] = field(default_factory=dict)  # the old name, in columns that were renamed
    added: bool = False  # by "nuisance edit add", "merge" or "split"
    is_nofloat: bool = False  # It has the suffix [nofloat], which only Combine's toys heed.
    is_logarithmic_by_default: bool = False  # though its type does not say so

    @property
    def falls_back_to_lnn(self) -> bool:
        """Whether it is a shape that acts as a lnN in columns without its histograms."""
        return self.kind.endswith("?")

    @property
    def is_logarithmic(self) -> bool:
        return self.kind.startswith("shapeN") or self.is_logarithmic_by_default

    def histogram_stem(self, key: Key) -> str:
        """What comes before "Up" and "Down"."""
        return self.histograms.get(key, self.name)


class HistMode(Enum):
    """How a channel with autoMCStats uses the Up and Down histograms."""

    UNSET = "0"  # Combine takes their sums, but never stores their shapes
    RESCALED = "1"  # as a shape and a separate factor
    AS_THEY_ARE = "2"


@dataclass(frozen=True)
class McStats:
    line: int
    threshold: float
    include_signal: bool
    mode: HistMode


@dataclass(frozen=True)
class ShapesLine:
    line: int
    file: str  # or FAKE
    patterns: list[str]  # of the nominal histogram, and perhaps of those of systematics


@dataclass
class ParameterLine:
    """A param, rateParam or extArg line."""

    line: int
    name: str
    words: list[str]  # after the type


@dataclass
class Group:
    line: int
    members: list[str]


@dataclass
class Card:
    source: str
    rate_line: int = 0
    observation_line: int | None = None
    channels: Collection[str] = ()  # in order, and quick to search
    columns: dict[Key, Column] = field(default_factory=dict)
    observations: dict[str, float] = field(default_factory=dict)
    shapes: dict[Key, ShapesLine] = field(default_factory=dict)  # Either part of a key may be "*".
    nuisances: list[Nuisance] = field(default_factory=list)
    params: list[ParameterLine] = field(default_factory=list)
    rate_params: list[ParameterLine] = field(default_factory=list)
    ext_args: list[ParameterLine] = field(default_factory=list)
    mc_stats: dict[str, McStats] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    flat_params: set[str] = field(default_factory=set)
    discretes: dict[str, int] = field(default_factory=dict)  # with their lines
    renamed: dict[str, str] = field(default_factory=dict)  # param lines, whose variables in workspaces follow them
    maps: list[str] = field(default_factory=list)
    set_aside: list[list[str]] = field(default_factory=list)  # the words of lines that were not to be read
    data_name: str = DATA
    checks_rates: bool = True

    def drop_constraints(self) -> set[str]:
        """All nuisance and param lines. Returns the names that no other line declares."""
        names = {item.name for item in self.nuisances} | {line.name for line in self.params}
        self.nuisances = []
        self.params = []
        return names.difference(line.name for line in (*self.rate_params, *self.ext_args))

    @cached_property
    def processes(self) -> Collection[str]:
        return dict.fromkeys(key.process for key in self.columns)

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.source)

    def warn(self, line: int, cause: str) -> None:
        self.findings.oddity(cause, f"line {line}")

    @contextmanager
    def at(self, line: int, place: str = "") -> Iterator[None]:
        """Gives errors raised inside their file and line, unless they have them."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.source}: line "):
                raise
            cause = f"{place}: {error}" if place else error
            raise InputError(f"{self.source}: line {line}: {cause}") from None


def down_and_up(effect: Effect) -> tuple[float, float]:
    """The factors of a lnN at -1 and +1 sigma."""
    return effect if isinstance(effect, tuple) else (1 / effect, effect)


def single_value(effect: Effect) -> float:
    """Of a type that takes no pairs."""
    assert not isinstance(effect, tuple)
    return effect
