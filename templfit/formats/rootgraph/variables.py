"""The values and ranges of the variables in a file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from templfit.formats.rootgraph.terms import NameOrNumber, is_number

Span = tuple[float, float]


class Range(NamedTuple):
    """An end that is not stated is None."""

    low: float | None = None
    high: float | None = None

    @property
    def middle(self) -> float:
        """It is 0 if an end is missing."""
        return 0.0 if self.low is None or self.high is None else (self.low + self.high) / 2

    def updated(self, other: "Range") -> "Range":
        """With the ends that the other states."""
        low = self.low if other.low is None else other.low
        high = self.high if other.high is None else other.high
        return Range(low, high)

    def nearest_to(self, value: float) -> float:
        if self.low is not None:
            value = max(value, self.low)
        if self.high is not None:
            value = min(value, self.high)
        return value


@dataclass(frozen=True, kw_only=True)
class Variables:
    values: dict[str, float | None] = field(default_factory=dict)  # of those that are listed or constant
    constants: set[str] = field(default_factory=set)
    ranges: dict[str, Range] = field(default_factory=dict)

    def knows(self, name: str) -> bool:
        return name in self.values or name in self.ranges

    def range(self, name: str) -> Range:
        return self.ranges.get(name, Range())

    def start(self, name: str) -> float:
        """The value of a variable, or else the middle of its range."""
        value = self.values.get(name)
        return self.range(name).middle if value is None else float(value)

    def constant(self, given: NameOrNumber) -> float | None:
        """The value of an argument, if no fit changes it."""
        if is_number(given):
            return float(given)
        return self.start(str(given)) if given in self.constants else None
