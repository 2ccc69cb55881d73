"""What a conversion cannot carry over, by how much it matters."""

import math
from collections.abc import Iterable
from typing import Any

from templfit.base.errors import ConversionWarning, Findings, InputError, announce
from templfit.model.parameters import ParameterSet

SIGNATURE = "Written by templfit"
OPEN_BOUND = 1e6  # stands for no bound where a format needs one; MINUIT loses its precision in a much wider range
_AS_GOOD_AS_INFINITE = 1e20
_NEAR_SIGMAS = 2.9  # a bound at 3 sigma or more is taken not to stop a fit


def finite_range(item: ParameterSet, component: int = 0) -> tuple[float, float]:
    """The bounds for a format in which every range is stated. A default bound must not become one that stops a fit."""
    low, high = item.limits(component)
    start = item.inits[component]
    far = OPEN_BOUND * max(1.0, abs(start))
    return (
        -far if low <= -_AS_GOOD_AS_INFINITE else min(low, start),
        far if high >= _AS_GOOD_AS_INFINITE else max(high, start),
    )


class Losses:
    def __init__(self, source: str, target: str, lossy: bool = False) -> None:
        """``lossy`` says whether the results may change."""
        self.source = source
        self.target = target
        self.lossy = lossy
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

    def flat_priors(self, items: Iterable[ParameterSet]) -> None:
        for item in items:
            if item.flat_prior and not all(item.fixed):
                self.minor("a flat prior is dropped, so hybrid toys do not draw", f"parameter {item.name!r}")

    def bounds(
        self,
        item: ParameterSet,
        low: float,
        high: float,
        component: int = 0,
        *,
        open_below: bool = False,
        open_above: bool = False,
    ) -> None:
        """The target gives a parameter this range. That matters if either range is near enough to stop a fit."""
        if item.fixed[component]:
            return
        start = item.inits[component]
        constrained = item.constraint != "none"
        lowest = 0.0 if item.constraint in ("poisson", "gamma") else -math.inf
        ours = item.limits(component)
        distances = []
        for bound, target, is_default, widest in zip(
            ours, (low, high), (open_below, open_above), (lowest, math.inf), strict=True
        ):
            if math.isclose(bound, target, rel_tol=1e-4, abs_tol=1e-6):
                continue
            if bound == widest and (is_default or abs(target) >= OPEN_BOUND):
                continue
            # Where the source has no bound, a constraint is what limits the parameter.
            harmless = math.isinf(bound) and constrained
            distances.append(math.inf if harmless else min(abs(bound - start), abs(target - start)))
        if distances:
            reach = _NEAR_SIGMAS * item.sigmas[component] if constrained and item.sigmas else math.inf
            report = self.changes if min(distances) < reach else self.minor
            name = item.labels[component] if item.size < 100 else item.name
            report("the range is the format's own", f"parameter {name!r}")

    def settle(self) -> None:
        """Refuse the conversion, or warn of what it loses."""
        impossible, changes = self._impossible.warnings(), self._changes.warnings()
        if impossible or (changes and not self.lossy):
            reasons = [reason.removeprefix(f"{self.source}: ") for reason in impossible or changes]
            verdict = (
                "is not possible" if impossible else "would change the results (allow it with --lossy, or lossy=True)"
            )
            raise InputError("\n  ".join([f"{self.source}: converting to {self.target} {verdict}:", *reasons]))
        announce(changes + self._minor.warnings(), ConversionWarning)
