"""The figures of a result, to check that two programs which are timed side by side find the same."""

import math
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One number of a result. Two of them agree if they are within their tolerances, added in quadrature."""

    value: float
    tolerance: float
    may_be_higher: bool = False

    def agrees_with(self, reference: "Figure") -> bool:
        if self.value == reference.value:  # Infinite ends too.
            return True
        if self.may_be_higher and self.value > reference.value:
            return True
        gap = abs(self.value - reference.value)
        return math.isfinite(gap) and gap <= math.hypot(self.tolerance, reference.tolerance)


Answer = Mapping[str, Figure]


def difference(answer: Answer, reference: Answer) -> str | None:
    """The first figure in which the two differ, in words."""
    if unmatched := answer.keys() ^ reference.keys():
        return f"only one has {min(unmatched)}"
    for name, figure in answer.items():
        if not figure.agrees_with(reference[name]):
            return f"{name} is {figure.value:.8g}, not {reference[name].value:.8g}"
    return None
