"""The values of the POI that a limit or a belt has tested, each with as many toys as it has needed so far."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import InputError
from templfit.infer.profile import Profile
from templfit.infer.toys.ensemble import BLOCK
from templfit.infer.toys.run import MAX_TOYS, ToyRun
from templfit.infer.toys.statistics import Statistic

GROWTH = 4  # Toys are added in such steps, since a value is often decided long before it has all that it could need.
_CAP = 100  # times the toys that were asked for
_REPEATING_CAP = 2_000_000  # a few seconds of drawing
_IN_TAIL = 25  # toys beyond the observed statistic, which give a p-value to 20% and a limit to about 5%
_IN_REPEATING_TAIL = 100  # as far as the following number of toys gives them
_QUICKLY_DRAWN = 50_000
_FEWEST_IN_TAIL = 5
_ASKED_FOR_EACH_IN_TAIL = 50  # A run with few toys is meant to be rough and quick.


class Point(NamedTuple):
    value: float
    observed: float  # the statistic

    @property
    def signal(self) -> str:
        """The label of the toys drawn at this value. It has none if the data cannot occur there."""
        return f"signal {self.value!r}"

    @property
    def background(self) -> str:
        return f"background {self.value!r}"


def in_order(observed: Mapping[str, float]) -> list[Point]:
    return sorted(Point(float(value), q) for value, q in observed.items())


def checked_values(values: Sequence[float] | None) -> list[float] | None:
    if values is None:
        return None
    if not len(values):
        raise InputError("the list of values to test is empty")
    return [check_number("a tested POI", value, -1e30, 1e30) for value in values]


class Points:
    """Unless the run ``adapts``, every value gets exactly the toys that were asked for."""

    def __init__(
        self,
        run: ToyRun,
        profile: Profile,
        statistic: Callable[[float], Statistic],
        *,
        with_background: bool,
        adapts: bool,
        bounds: Sequence[float] = (-np.inf, np.inf),
    ) -> None:
        self.run = run
        self.profile = profile
        self.statistic = statistic
        self.with_background = with_background
        self.adapts = adapts
        self.bounds = bounds
        self.toys: dict[str, Array] = {}
        self.observed: dict[str, float] = {}
        self._sources: dict[str, tuple[Array, Statistic]] = {}
        self.repeating = adapts and run.repeats(profile.best.x[0])
        self.cap = min(_CAP * run.toys, MAX_TOYS)
        if self.repeating:
            self.cap = max(self.cap, _REPEATING_CAP)

    def add(self, values: Iterable[float], toys: int) -> bool:
        """Test those of the values that are new. Returns whether there were any."""
        # Rounding gives shards on different machines the same labels, and so the same streams.
        low, high = self.bounds
        rounded = dict.fromkeys(min(max(float(f"{value:.6g}"), low), high) for value in values)
        new = [value for value in rounded if repr(value) not in self.observed]
        if not new:
            return False
        batch = self.profile.conditional_batch(np.array(new))
        found = self.run.problem.attempt(batch)
        if not found.settled.all():
            failed = np.flatnonzero(~found.settled)
            found[failed] = self.run.problem.minimise(batch[failed], self.profile.best.x, may_be_impossible=True)
        sources = {}
        for value, x, height in zip(new, found.x, found.value, strict=True):
            if height == np.inf:
                self.observed[repr(value)] = np.inf
                continue
            statistic = self.statistic(value)
            point = Point(value, float(self.run.observed(statistic, x)))
            self.observed[repr(value)] = point.observed
            sources[point.signal] = x, statistic
            if self.with_background:
                sources[point.background] = self.profile.null.x[0], statistic
        self._sources.update(sources)
        if self.adapts:
            self.grow(dict.fromkeys(sources, toys))
        else:
            self.toys.update(self.run.sample(sources))
        return True

    def count(self, label: str) -> int:
        return len(self.toys.get(label, ()))

    def needed(self, p: float) -> float:
        """The toys that measure a tail of this size well enough."""
        if self.repeating:
            return max(_IN_TAIL / p, min(_IN_REPEATING_TAIL / p, _QUICKLY_DRAWN))
        return min(max(self.run.toys / _ASKED_FOR_EACH_IN_TAIL, _FEWEST_IN_TAIL), _IN_TAIL) / p

    def next_count(self, label: str, needed: float) -> int:
        """The size of an ensemble after one step towards what it needs. That is its size now if it has enough."""
        count = self.count(label)
        needed = min(max(needed, self.run.toys), self.cap)
        # What is needed is itself an estimate, and is not followed through every change.
        if count >= max(0.75 * needed, self.run.toys):
            return count
        return int(min(max(GROWTH * count, self.run.toys), needed))

    def grow(self, counts: Mapping[str, int]) -> bool:
        """Draw further toys of these ensembles' streams, up to these sizes. Returns whether there were any."""
        indices = {
            label: range(self.count(label) // BLOCK * BLOCK, count)
            for label, count in counts.items()
            if count > self.count(label)
        }
        sources = {label: self._sources[label] for label in indices}
        for label, more in self.run.sample_ranges(sources, indices, self.repeating).items():
            whole_blocks = self.toys.get(label, more)[: indices[label].start]
            self.toys[label] = np.append(whole_blocks, more)
        return bool(indices)
