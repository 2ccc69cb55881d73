"""What a conversion cannot carry over, by how much it matters."""

import math
from collections.abc import Iterable
from typing import Any

from templfit.base.errors import Findings, InputError, announce
from templfit.workspace.parameters import ParameterSet

SIGNATURE = "Written by templfit"


class Losses:
    def __init__(self, source: str, target: str) -> None:
        self.source, self.target = source, target
        self._impossible, self._changes, self._minor = (Findings(source) for _ in range(3))

    def impossible(self, what: str, place: str) -> None:
        self._impossible.oddity(f"{self.target} cannot express {what}", place)

    def changes(self, what: str, place: str) -> None:
        """There is a stand-in, but the results differ."""
        self._changes.oddity(f"in {self.target}, {what}", place)

    def minor(self, what: str, place: str) -> None:
        """It matters only far from the fit, or not to the numbers at all."""
        self._minor.oddity(f"in {self.target}, {what}", place)

    def correlations(self, blocks: Iterable[Any]) -> None:
        for block in blocks:
            self.changes("correlations between constraints are dropped", ", ".join(block.labels[:3]))

    def bounds(self, item: ParameterSet, low: float, high: float, component: int = 0) -> None:
        """The target gives a parameter this range. That matters if either range is near enough to stop a fit."""
        k, own = component, (item.low[component], high if item.open_above else item.high[component])
        if item.fixed[k] or all(
            math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-6) for a, b in zip(own, (low, high), strict=True)
        ):
            return
        reach = 2.9 * item.sigmas[k] if item.constraint != "none" and item.sigmas else math.inf
        pairs = zip(own, (low, high), strict=True)
        near = any(abs(a - b) > 1e-6 and min(abs(a - item.inits[k]), abs(b - item.inits[k])) < reach for a, b in pairs)
        (self.changes if near else self.minor)(
            "the range is the format's own", f"parameter {item.labels[k] if item.size < 100 else item.name!r}"
        )

    def settle(self, lossy: bool) -> None:
        """Refuse the conversion, or warn of what it loses."""
        impossible, changes = self._impossible.warnings(), self._changes.warnings()
        if impossible or (changes and not lossy):
            reasons = [reason.removeprefix(f"{self.source}: ") for reason in impossible or changes]
            verdict = (
                "is not possible" if impossible else "would change the results (allow it with --lossy, or lossy=True)"
            )
            raise InputError("\n  ".join([f"{self.source}: converting to {self.target} {verdict}:", *reasons]))
        announce(changes + self._minor.warnings())
