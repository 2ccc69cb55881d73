"""The search for an upper limit with toys: CLs at many values of the POI, with most toys near the crossings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from templfit.infer.exclusion import OBSERVED, allowed_regions, excluded_between
from templfit.infer.profile import Profile
from templfit.infer.regions import Piece
from templfit.infer.toys.acceptance import FORBIDDEN, UNKNOWN, Acceptance, Edge, Estimate
from templfit.infer.toys.counting import Tail, Toys, cls_from, expected_cls, tail
from templfit.infer.toys.points import GROWTH, Point, Points, in_order
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import exclusion_profile, exclusion_statistic

_COARSE_VALUES = 8
_SHARD_VALUES = 20  # Shards cannot see each other's toys, so they cover one fixed grid.
_FEWEST_AT_FIRST = 500  # toys for each value of the first grid
_BELOW_LIMITS = 0.6  # where that grid starts, as a part of the lowest asymptotic limit
_ABOVE_LIMITS = 2  # and where it ends
_NEAR_MISS = 5  # Toys may allow a value whose asymptotic CLs is this many times too low.
_ROUNDS = 40
_OUTWARD = 1.6  # the step to higher values
_FURTHEST = 40  # times the first grid's end: a curve that has not crossed by then never does
_CLOSE = 0.15  # a relative distance of CLs from the level that a fit bridges
_NARROW = 0.005  # of a value: a bracket that is not split further
_COUNTABLE = 10  # toys in a tail
_ORDINARY_TAIL = 0.01  # A CLb above this is no deficit to speak of.
_AT_ZERO = Tail(1.0, 0.0, False)  # Without signal, both hypotheses are the same.


@dataclass(frozen=True)
class Reach:
    """What is known beside the toys about the far ends of the curves."""

    top: float = np.inf  # of the POI's range
    turns: bool = False  # whether CLs can rise again. Then a curve that excludes the top ends there.
    endless: Sequence[bool] = ()  # for each curve: whether, if it allows the top, it allows ever larger values
    searched: bool = False  # whether values were added until each curve crossed
    least_clb: float = 0.0  # the smallest for which the most toys can count CLs+b


class Counted(NamedTuple):
    """What the toys at one value give, for the observed curve and then the expected ones."""

    cls: list[Tail]
    clb: list[float]
    too_deep: bool = False  # whether the observed CLs is that of a milder deficit, and so too high


def count_at(toys: Toys, point: Point, quantiles: Sequence[float], least_clb: float) -> Counted:
    if point.signal not in toys:
        count = 1 + len(quantiles)
        return Counted([FORBIDDEN] * count, [1.0] * count)
    signal = toys[point.signal]
    background = toys[point.background]
    q = point.observed
    if least_clb * len(background) >= _COUNTABLE and tail(background, q).p < least_clb:
        q = float(np.nanquantile(background, 1 - least_clb, method="higher"))
    curves = [cls_from(signal, background, q), *expected_cls(signal, background, quantiles)]
    clb = tail(background, q).p
    return Counted(curves, [clb, *quantiles], too_deep=clb > tail(background, point.observed).p)


class ClsCurve(Acceptance):
    """One CLs curve. Its first point is the POI of 0, and ``points`` are the others."""

    def __init__(self, number: int, points: list[Point], tested: list[Counted], level: float, reach: Reach) -> None:
        self.number = number
        self.reach = reach
        self.is_endless = bool(reach.endless) and reach.endless[number]
        in_range = sum(point.value <= reach.top for point in points)
        if reach.turns and in_range and (self.is_endless or not _allows(tested[in_range - 1].cls[number], level)):
            points = points[:in_range]
        self.points = points
        self.tested = tested[: len(points)]
        values = [0.0, *(point.value for point in points)]
        super().__init__(values, [_AT_ZERO, *(item.cls[number] for item in self.tested)], level)
        self.top_edge = self.pieces()[-1][1]

    def edges(self) -> list[Edge]:
        """Those that the result reports."""
        if self.number != OBSERVED:
            return [self.top_edge]
        return [edge for piece in self.pieces() for edge in piece][1:]

    def crossing(self, edge: Edge) -> Estimate:
        if self.is_open(edge):
            return Estimate(np.inf, 0.0) if self.reach.searched or self.is_endless else UNKNOWN
        if edge.last == 0 and not self.reach.searched:
            return UNKNOWN
        return self.smooth_crossing(edge)

    def excluded(self) -> tuple[Piece, ...]:
        ends = [0.0]
        for edge in self.edges()[:-1]:
            end = self.crossing(edge).value
            if np.isnan(end):  # Without a crossing, only what was seen to be excluded is claimed.
                end = float(self.values[self.first_from(edge.last, edge.side, self.surely_rejected)])
            ends.append(end)
        ends.append(self.crossing(self.top_edge).value)
        gaps = excluded_between(list(zip(ends[::2], ends[1::2], strict=True)), self.reach.top)
        return tuple((low, high) for low, high in gaps if low < high)

    def is_too_high(self) -> bool:
        return any(item.too_deep for item in self.tested[max(self.top_edge.last - 1, 0) : self.top_edge.beyond])


def _allows(cls: Tail, level: float) -> bool:
    return cls.p > level and not cls.is_bound


def curves_through(points: list[Point], tested: list[Counted], level: float, reach: Reach) -> list[ClsCurve]:
    return [ClsCurve(number, points, tested, level, reach) for number in range(len(tested[0].cls))]


def sample_for_limit(
    run: ToyRun, level: float, test_stat: str, quantiles: Sequence[float], values: Sequence[float] | None
) -> tuple[Points, Reach]:
    """Toys at the given ``values``, or else at those that it takes to find where each curve crosses ``level``."""
    profile = exclusion_profile(run.problem, test_stat, [])
    adapts = values is None and not run.shard
    points = Points(
        run, profile, lambda value: exclusion_statistic(test_stat, value, profile), with_background=True, adapts=adapts
    )
    if values is None:
        values, reach = _first_values(profile, level, quantiles, adapts)
    else:
        reach = Reach(top=float(run.problem.high[profile.poi]))
    points.add(values, max(run.toys // GROWTH, min(run.toys, _FEWEST_AT_FIRST)))
    if adapts:
        reach = replace(reach, searched=True, least_clb=min(_COUNTABLE / (level * points.cap), _ORDINARY_TAIL))
        _Search(points, level, quantiles, reach).run()
    return points, reach


def _first_values(
    profile: Profile, level: float, quantiles: Sequence[float], adapts: bool
) -> tuple[list[float], Reach]:
    """A grid over the asymptotic limits, and a value in each piece and gap that toys may find."""
    problem = profile.problem
    top = float(problem.high[profile.poi])
    count = _COARSE_VALUES if adapts else _SHARD_VALUES
    regions = allowed_regions(profile, level, quantiles)
    limits = np.array([pieces[-1][1] for pieces in regions])
    ends = np.ravel([piece for pieces in regions for piece in pieces])
    ends = ends[(ends > 0) & (ends < np.inf)]
    sweep = problem.model.sweeps.get(profile.poi)
    if sweep is None and all(len(pieces) == 1 for pieces in regions):
        grid = np.geomspace(_BELOW_LIMITS * ends.min(), _ABOVE_LIMITS * ends.max(), count)
        return grid.tolist(), Reach(top, endless=np.isinf(limits).tolist())
    wider = allowed_regions(profile, level / _NEAR_MISS, quantiles)
    endless = np.isinf(limits) | (np.isinf([pieces[-1][1] for pieces in wider]) & (limits <= top))
    if sweep is not None and not ends.size:
        ends = np.array([min(top, sweep[-1])])
    highest = _ABOVE_LIMITS * ends.max()
    if sweep is not None and ends.max() <= top:
        highest = min(highest, top)
    values = np.geomspace(_BELOW_LIMITS * ends.min(), highest, count).tolist()
    if sweep is not None and top < np.inf:
        top = max(float(f"{max(top, profile.poi_hat):.6g}"), 0.0)
        values.append(top)
    _add_middles(values, regions + wider, top)
    if not adapts:  # No later round will come nearer to the inner ends.
        values += np.outer([0.9, 1.0, 1.1], np.ravel(regions[OBSERVED])[1:-1]).ravel().tolist()
    return values, Reach(top, turns=sweep is not None, endless=endless.tolist())


def _add_middles(values: list[float], regions: list[list[Piece]], top: float) -> None:
    """Each piece and each gap gets a value in its middle third, the narrowest first."""
    stretches = [stretch for pieces in regions for stretch in pairwise(np.ravel(pieces))]
    for low, end in sorted(stretches, key=np.ptp):
        high = top if end == np.inf else end
        middle = (low + high) / 2
        if low < high < np.inf and not any(abs(value - middle) < (high - low) / 6 for value in values):
            values.append(middle)


class _Search:
    """Adds values and toys until each crossing has a point on it with enough toys in its tails."""

    def __init__(self, points: Points, level: float, quantiles: Sequence[float], reach: Reach) -> None:
        self.points = points
        self.level = level
        self.quantiles = quantiles
        self.reach = reach
        self.furthest = _FURTHEST * in_order(points.observed)[-1].value
        self._known: dict[tuple[float, int, int], Counted] = {}
        self._counts: dict[str, int] = {}  # what this round's ensembles grow to

    def run(self) -> None:
        points = self.points
        for _ in range(_ROUNDS):
            self._counts = {}
            listed = in_order(points.observed)
            values = []
            for curve in curves_through(listed, [self._counted(point) for point in listed], self.level, self.reach):
                values += [value for edge in curve.edges() for value in self._improve(curve, edge)]
                if self.reach.turns:
                    # Any value that is not decided may hide a piece or a gap.
                    for index in np.flatnonzero(curve.undecided):
                        if curve.number == OBSERVED or index > curve.top_edge.last:
                            self._ask_for_toys(curve, int(index))
            grew = points.grow(self._counts)
            if not points.add(_thinned(values, listed), points.run.toys) and not grew:
                return

    def _counted(self, point: Point) -> Counted:
        key = point.value, self.points.count(point.signal), self.points.count(point.background)
        if key not in self._known:
            self._known[key] = count_at(self.points.toys, point, self.quantiles, self.reach.least_clb)
        return self._known[key]

    def _improve(self, curve: ClsCurve, edge: Edge) -> list[float]:
        """Asks for more toys next to a crossing, or returns a new value for it."""
        if curve.is_open(edge):
            value = _OUTWARD * curve.values[-1]
            return [] if value > self.furthest or (curve.is_endless and self.reach.turns) else [value]
        pair = [edge.last, edge.beyond]
        distances = np.abs(curve.p / self.level - 1)
        is_on_level = curve.undecided | ((distances < _CLOSE) & ~curve.is_bound)
        on_level = [k for k in pair if k > 0 and is_on_level[k]]  # The point at 0 has no toys.
        if curve.is_bound[edge.beyond] and curve.undecided[edge.beyond]:
            self._ask_for_toys(curve, edge.beyond)
            return []
        if on_level and self._ask_for_toys(curve, min(on_level, key=lambda k: distances[k])):
            return []
        low, high = np.sort(curve.values[pair])
        if high - low < _NARROW * high:
            return []
        if not on_level:
            margin = (high - low) / 10
            return [float(np.clip(curve.crossing(edge).value, low + margin, high - margin))]
        # The slope needs a point that is clearly off the level, but not far.
        near = curve.fitted_points(edge)
        if not curve.undecided[near].all() and len(near) > 1:
            return []
        inside, outside = curve.bracket(edge)
        if near.size and (curve.values[near[0]] - curve.values[inside]) > _NARROW * high:
            return [curve.values[[inside, near[0]]].mean()]
        return [curve.values[[near[-1], outside]].mean()] if near.size else []

    def _ask_for_toys(self, curve: ClsCurve, index: int) -> bool:
        """Returns whether this point needs more, and may have them."""
        points = self.points
        point = curve.points[index - 1]
        clb = max(curve.tested[index - 1].clb[curve.number], self.reach.least_clb)
        # Background toys reach the tail more often, so their error is made the smaller one.
        needs = {point.signal: points.needed(self.level * clb), point.background: points.needed(clb / 2)}
        asked = False
        for label, needed in needs.items():
            count = points.next_count(label, needed)
            self._counts[label] = max(count, self._counts.get(label, 0))
            asked |= count > points.count(label)
        return asked


def _thinned(values: list[float], known: list[Point]) -> list[float]:
    """Curves that cross at nearly one place share a new value."""
    kept: list[float] = []
    for value in values:
        room = min(abs(value - point.value) for point in known)
        if all(abs(value - other) > room / 4 for other in kept):
            kept.append(value)
    return kept
