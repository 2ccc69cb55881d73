"""The profile of -ln L along one direction in which edges move, known by its values alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.edge_frame import Frame, edges_at, holding
from templfit.optimize.newton import cheap_steps

_TIED = 1e-10  # of the line's length: crossings that are closer count as one
_AT_REST = 1e-9  # of an edge's speed if the parameters did not cancel
_CLEARANCE = 0.01  # of the gap to the next crossing; it keeps an edge on its side while others move
_TOUCHING = (1e-7, 1e-3)  # of that clearance: what is tried in the end
_WIDTHS = 8.0  # how far a line without edges goes, in the width of a constraint or the size of a value
_GRID = 12  # cells of a first look
_BLIND_GRID = 48  # the same without known crossings
_NEAR = 6.0  # Within this of the best -ln L, that look goes on to a fine grid.
_FINE_GRID = 40
_NUDGE = 1e-4  # of a stretch, to see which way it slopes
_PART_OF_A_GAP = 0.3
_MOST_SAMPLES = 300
_UNLIKELY = 5.0  # minus the logarithm of the chance of a lower value, above which a stretch is left alone
_ADAPTED = 0.01  # in -ln L: a gain by the other parameters that is not worth a step
_STEP_LENGTHS = (1.0, 0.3)  # of such a step
_HOPELESS = 10.0  # in -ln L: so far above the best, the other parameters need not follow
_WALL = 1e6  # stands in for an infinite rise
_NEGLIGIBLE = 8.0  # in -ln L: where the likelihood has faded
_MOMENT_CELLS = 12  # on each side, up to there
_FLAT = 1e-3  # in -ln L


@dataclass(frozen=True)
class Sample:
    distance: float
    x: Array
    value: float
    gain: float  # what the last step of the other parameters was expected to give


class Line:
    """Starts at the frame's point. The parameters that move no edge follow, by one cheap step at each sample."""

    def __init__(self, frame: Frame, direction: Array, softness: float = 0.0) -> None:
        self.frame = frame
        self.direction = direction
        self.softness = softness
        self._driven = frame.alone | frame.mixed | (direction != 0)
        self._has_followers = bool((~self._driven & (frame.row.low[0] < frame.row.high[0])).any())
        self._find_crossings()
        self._is_curved = self._bends()
        value = float(frame.row.evaluate(frame.x[None], softness).value[0])
        self.origin = self.best = Sample(0.0, frame.x, value, 0.0)
        self.samples = [self.origin]

    def _find_crossings(self) -> None:
        """The ends of the line; and in rising order where an edge passes a point, if the edges move straight."""
        speeds = [(edge, float(edge.slopes @ self.direction)) for edge in self.frame.edges]
        moving = [
            (edge, speed) for edge, speed in speeds if abs(speed) > _AT_REST * abs(edge.slopes) @ abs(self.direction)
        ]
        fastest = max((abs(speed) / edge.length for edge, speed in moving), default=0.0)
        self.ends = self._bounds(1 / fastest if moving else np.inf)
        distances = [np.zeros(0)]
        variances = [np.zeros(0)]
        jumps = [np.zeros(0, bool)]
        for edge, speed in moving:
            passed = (edge.points - edge.place) / speed
            inside = (passed > self.ends[0]) & (passed < self.ends[1])
            distances.append(passed[inside])
            variances.append(np.square(edge.roughness * edge.weights[inside]))
            jumps.append(np.full(np.count_nonzero(inside), edge.jumps))
        every = np.concatenate(distances)
        order = np.argsort(every)
        firsts = np.flatnonzero(np.diff(every[order], prepend=-np.inf) > _TIED * np.ptp(self.ends))
        self.crossings = every[order][firsts]
        self._jumps = np.logical_or.reduceat(np.concatenate(jumps)[order], firsts)
        self._variance_below = np.append(0, np.add.reduceat(np.concatenate(variances)[order], firsts).cumsum())
        gaps = np.diff(self.crossings, prepend=self.ends[0], append=self.ends[1])
        self._clearances = _CLEARANCE * np.minimum(gaps[:-1], gaps[1:]) * self._jumps

    def _bounds(self, reach: float) -> Array:
        """Where the parameter that does most of the moving meets its bounds. The others just stop at theirs."""
        frame = self.frame
        row = self.frame.row
        effects = np.abs(frame.slopes * self.direction).sum(axis=0)
        main = np.argmax(effects if effects.any() else np.abs(self.direction))
        ends = np.sort((np.array([row.low[0, main], row.high[0, main]]) - frame.x[main]) / self.direction[main])
        width = row.likelihood.constraints.widths[main]
        if reach < np.inf:
            return ends.clip(-reach, reach)
        if width == np.inf:
            width = abs(frame.x[main]) or 1.0
        reach = _WIDTHS * width / abs(self.direction[main])
        return np.where(np.isfinite(ends), ends, [-reach, reach])

    def _bends(self) -> bool:
        """Whether an edge that should stay would drift. Among many edges, which is which could not be told."""
        frame = self.frame
        if not 1 < len(frame.leading) == len(frame.edges) or self.direction[frame.alone].any():
            return False
        probe = edges_at(frame.row, frame.x + 1e-4 * max(self.ends, key=abs) * self.direction)
        here, there = (np.array([edge.slopes for edge in edges]) for edges in (frame.edges, probe))
        return len(probe) == len(frame.edges) and not np.allclose(here, there, rtol=1e-9, atol=0)

    @property
    def jumps(self) -> bool:
        return bool(self._jumps.any())

    def sample(self, distance: float, guess: Array, gain: float = np.inf) -> Sample:
        """``guess`` has the other parameters, and ``gain`` is about what a step of theirs would give."""
        frame = self.frame
        row = self.frame.row
        x = row.clip(np.where(self._driven, frame.x + distance * self.direction, guess))[0]
        if self._is_curved:
            places = np.array([edge.place for edge in frame.leading]) + distance * frame.slopes @ self.direction
            x = frame.restored(x, places)[0]
        found = Sample(distance, x, float(row.evaluate(x[None], self.softness).value[0]), gain)
        if self._has_followers and self._is_worth_a_step(found):
            found = self._adapted(found)
        if found.value < self.best.value:
            self.best = found
        return found

    def _is_worth_a_step(self, found: Sample) -> bool:
        return found.gain > _ADAPTED and found.value < min(self.best.value + _HOPELESS + 3 * found.gain, np.inf)

    def _adapted(self, found: Sample) -> Sample:
        row = self.frame.row
        x = found.x[None]
        held = holding(row, found.x, self._driven)
        step = cheap_steps(held, x, self.softness)
        found = replace(found, gain=float(np.nan_to_num(step.fall[0])))
        if not self._is_worth_a_step(found):
            return found
        for length in _STEP_LENGTHS:
            trial = held.clip(x + length * (step.x - x))
            reached = float(row.evaluate(trial, self.softness).value[0])
            if reached < found.value:
                return replace(found, x=trial[0], value=reached)
        return found

    def _between(self, distance: float, left: Sample, right: Sample) -> Sample:
        part = (distance - left.distance) / (right.distance - left.distance)
        if left.value == np.inf:
            part = 1.0
        elif right.value == np.inf:
            part = 0.0
        return self.sample(distance, left.x + part * (right.x - left.x), max(left.gain, right.gain))

    def lowest(self, survey: bool, tolerance: float) -> Sample:
        """Split the stretch between two samples that is most likely to hold a lower value, until none is."""
        cells = 1
        if survey:
            cells = _GRID if self.crossings.size else _BLIND_GRID
        grid = np.linspace(self.ends[0], self.ends[1], cells + 1)
        for side in (grid[grid < 0][::-1], grid[grid > 0]):
            last = self.origin
            for distance in side:
                found = self.sample(distance, last.x)
                self.samples.append(found)
                if found.value < last.value + _HOPELESS:
                    last = found
        self.samples.sort(key=lambda item: item.distance)
        self._refine(lambda: self._most_promising(survey, tolerance))
        if self._falls_away_from_jump():
            self._refine(lambda: self._most_promising(survey, tolerance))
        return self.best

    def _falls_away_from_jump(self) -> bool:
        """Whether the best sample lies at a jump, but -ln L falls on into the gap, as under a tight constraint."""
        _, is_jump, _ = self._stretches()
        place = next(k for k, item in enumerate(self.samples) if item is self.best)
        sides = [side for side in (place - 1, place) if 0 <= side < len(is_jump)]
        if len(sides) < 2 or np.count_nonzero(is_jump[sides]) != 1:
            return False
        gap = sides[0] if is_jump[sides[1]] else sides[1]
        best = self.best
        neighbour = self.samples[gap if gap < place else gap + 1]
        probe = self.sample(best.distance + _NUDGE * (neighbour.distance - best.distance), best.x, 0.0)
        self.samples.insert(gap + 1, probe)
        return probe is self.best

    def _refine(self, next_stretch: Callable[[], int | None]) -> None:
        while len(self.samples) < _MOST_SAMPLES and (stretch := next_stretch()) is not None:
            left, right = self.samples[stretch : stretch + 2]
            added = [self._between(distance, left, right) for distance in self._cuts(left.distance, right.distance)]
            self.samples[stretch + 1 : stretch + 1] = added

    def dips(self, level: float) -> list[Sample]:
        """The lowest sample of each separate part of the line that lies below ``level``, but for the origin's."""
        self.lowest(survey=True, tolerance=_FLAT)
        self._refine(lambda: self._least_certain(level))
        runs = (list(run) for is_below, run in groupby(self.samples, lambda item: item.value < level) if is_below)
        return [min(run, key=lambda item: item.value) for run in runs if all(item is not self.origin for item in run)]

    def _cuts(self, left: float, right: float) -> list[float]:
        """On both sides of the middle one of the crossings; without any, in the middle."""
        first = np.searchsorted(self.crossings, left, "right")
        last = np.searchsorted(self.crossings, right)
        if first < last:
            middle = (first + last) // 2
            sides = np.unique(self.crossings[middle] + np.array([-1, 1]) * self._clearances[middle])
            if cuts := [float(side) for side in sides if left < side < right]:
                return cuts
        return [(left + right) / 2]

    def _stretches(self) -> tuple[Array, Array, Array]:
        """Between neighbouring samples: the widths, whether they are just one jump, and the variances.

        Each crossing adds a step to -ln L, which therefore is like a random walk from one sample to the next.
        """
        distances = np.array([item.distance for item in self.samples])
        first = np.searchsorted(self.crossings, distances[:-1], "right")
        last = np.searchsorted(self.crossings, distances[1:])
        widths = np.diff(distances)
        is_jump = (first < last) & (widths < 2.001 * np.append(self._clearances, 0)[first])
        if not self.jumps:
            # The dip that a cusp makes lies in the gap beside it.
            gaps = np.diff(self.crossings, prepend=self.ends[0], append=self.ends[1])
            is_wide = widths > _PART_OF_A_GAP * gaps[first]
            first = np.where(is_wide, first - 1, first).clip(0, None)
            last = np.where(is_wide, last + 1, last).clip(None, len(self.crossings))
        return widths, is_jump, np.maximum(self._variance_below[last] - self._variance_below[first], 1e-300)

    def _likeliest(self, odds: Array, widths: Array, is_jump: Array) -> int | None:
        odds = np.where(is_jump | (widths < _TIED * np.ptp(self.ends)), np.inf, odds)
        return int(odds.argmin()) if odds.min(initial=np.inf) < _UNLIKELY else None

    def _most_promising(self, survey: bool, tolerance: float) -> int | None:
        if len(self.samples) < 2 or self.best.value == np.inf:
            return None
        widths, is_jump, variances = self._stretches()
        rises = np.minimum([item.value - self.best.value for item in self.samples], _WALL)
        odds = 2 * (rises[:-1] + tolerance) * (rises[1:] + tolerance) / variances
        odds = np.where(_valley_floors(rises, widths, is_jump) < -tolerance, np.minimum(odds, 1.0), odds)
        if survey:
            is_near = np.minimum(rises[:-1], rises[1:]) < _NEAR
            odds = np.where(is_near & (widths > np.ptp(self.ends) / _FINE_GRID), np.minimum(odds, 2.0), odds)
        return self._likeliest(odds, widths, is_jump)

    def _least_certain(self, level: float) -> int | None:
        """The stretch in which -ln L is most likely to pass the level unseen."""
        widths, is_jump, variances = self._stretches()
        heights = np.minimum([item.value - level for item in self.samples], _WALL)
        odds = 2 * np.maximum(heights[:-1] * heights[1:], _FLAT**2) / variances
        return self._likeliest(odds, widths, is_jump)

    def touch(self) -> Sample | None:
        """The point right at the jump beside the origin, if there is one and it is lower."""
        if not self.crossings.size:
            return None
        nearest = np.abs(self.crossings).argmin()
        if not abs(self.crossings[nearest]) < 3 * self._clearances[nearest]:
            return None
        for rest in _TOUCHING:
            if self.sample(self.crossings[nearest] * (1 - rest), self.origin.x, 0.0) is self.best:
                break
        return self.best

    def spread(self) -> Array | None:
        """The change of the parameters over one error, or None if the likelihood is flat.

        The error is the root of the mean squared distance from the origin, with the likelihood as the weight.
        """
        samples = list[Sample]()
        widths = list[float]()
        highest = 0.0
        for end in self.ends[self.ends != 0]:
            outer = self._fading(end)
            highest = max(highest, outer.value - self.origin.value)
            last = self.origin
            for part in (np.arange(_MOMENT_CELLS) + 0.5) / _MOMENT_CELLS:
                last = self.sample(part * outer.distance, last.x)
                samples.append(last)
                widths.append(abs(outer.distance))
        if highest < _FLAT:
            return None
        weights = np.array(widths) * np.exp([self.best.value - item.value for item in samples])
        distances = np.array([item.distance for item in samples])
        moment = weights @ distances**2
        if not moment > 0:
            return None
        response = (weights * distances) @ (np.array([item.x for item in samples]) - self.origin.x) / moment
        spread: Array = np.where(self._driven, self.direction, response) * np.sqrt(moment / weights.sum())
        return spread

    def _fading(self, end: float) -> Sample:
        """About where the likelihood has become negligible towards one end, or else that end."""
        ahead = np.sort(self.crossings[self.crossings * end > 0] / end)
        part = ahead[min(2, len(ahead) - 1)] if ahead.size else 1.0
        outer = self.sample(part * end, self.origin.x)
        level = self.origin.value + _NEGLIGIBLE
        inner = None
        while outer.value < level and part < 1:
            inner = outer
            part = min(3 * part, 1.0)
            outer = self.sample(part * end, inner.x)
        while inner is None and outer.value >= level and part > _TIED:
            part /= 3
            nearer = self.sample(part * end, self.origin.x)
            if nearer.value < level:
                inner = nearer
            else:
                outer = nearer
        if inner is None or outer.value < level:
            return outer
        middle = self._between(end * np.sqrt(inner.distance * outer.distance) / abs(end), inner, outer)
        return outer if middle.value < level else middle


def _valley_floors(rises: Array, widths: Array, is_jump: Array) -> Array:
    """For the stretches beside a sample that is below its neighbours: how low a convex curve could go in them."""
    floors = np.full(len(widths), np.inf)
    steps = np.diff(rises)
    is_lowest = np.append(True, steps <= 0) & np.append(steps >= 0, True)
    is_lowest &= ~np.append(False, is_jump) & ~np.append(is_jump, False)
    for sample in np.flatnonzero(is_lowest):
        sides = [side for side in (sample - 1, sample) if 0 <= side < len(widths)]
        for side, other in zip(sides, reversed(sides), strict=True):
            if side == other or abs(steps[other]) > _WALL / 2:
                depth = abs(steps[side]) / 2
            else:
                depth = abs(steps[other]) * widths[side] / widths[other]
            floors[side] = min(floors[side], rises[sample] - depth)
    return floors
