"""The search for a Feldman-Cousins belt: toys at many values of the POI, most of them near the ends of the pieces."""

from collections.abc import Mapping, Sequence

import numpy as np

from templfit.base import normal
from templfit.base.errors import InputError
from templfit.infer.best_fit import best_fit
from templfit.infer.pieces import minima_in_region, parameter_regions
from templfit.infer.problem import Problem
from templfit.infer.profile import Profile
from templfit.infer.toys.acceptance import FORBIDDEN, Acceptance, Edge, Estimate
from templfit.infer.toys.counting import Toys, tail
from templfit.infer.toys.points import GROWTH, Points, in_order
from templfit.infer.toys.run import ToyRun
from templfit.infer.toys.statistics import Profiled

_COUNTABLE = 9.999  # toys beyond the critical value
_MARGIN = 1.2  # sigmas by which the first values reach beyond the asymptotic interval
_COARSE_VALUES = 13
_SHARD_VALUES = 41  # Shards cannot see each other's toys, so they cover one fixed grid.
_OPEN_REACH = 30  # times the size of the POI: how far a side is tested on which the likelihood levels off
_OUTWARD = np.array([0.1, 0.25])  # of the tested range
_EXTENSIONS = 8
_ROUNDS = 16
_NARROW = 0.015  # of a piece: a bracket that is not split further
_LOPSIDED = 3  # times an end's distance from the minimum: the most that counts as the width of its piece
_ACROSS = 4  # new values in a bracket
_PLATEAU = 5.0  # over the root of the number of toys: the part of a piece that a bracket on a slope stays well below
_PLATEAU_TOYS = GROWTH**2  # times those asked for


class Belt(Acceptance):
    """The p-value of the observed statistic at each tested value."""

    def __init__(self, toys: Toys, observed: Mapping[str, float], level: float) -> None:
        self.points = in_order(observed)
        self.observed = np.array([point.observed for point in self.points])
        tails = [
            tail(toys[point.signal], point.observed) if point.signal in toys else FORBIDDEN for point in self.points
        ]
        super().__init__([point.value for point in self.points], tails, level)

    def pieces(self) -> list[tuple[Edge, Edge]]:
        """With few events the p-value is a saw. As in the paper, its teeth are no pieces: a gap needs a hump."""
        pieces: list[tuple[Edge, Edge]] = []
        for low, high in super().pieces():
            if pieces:
                across = self.observed[pieces[-1][1].last : low.last + 1]
                if across[1:-1].max() <= max(across[0], across[-1]):
                    low = pieces.pop()[0]
            pieces.append((low, high))
        return pieces

    def distance_from_dip(self, edge: Edge) -> float:
        """How far the nearest minimum of the observed statistic lies inside an edge."""
        index = edge.last
        while 0 <= index - edge.side < len(self.values) and self.observed[index - edge.side] < self.observed[index]:
            index -= edge.side
        return float(abs(self.values[edge.last] - self.values[index]))

    def is_at_bound(self, edge: Edge, bounds: Sequence[float]) -> bool:
        return self.is_open(edge) and bool(np.isclose(self.values[edge.last], _on_side(bounds, edge), 1e-5, 0))

    def end(self, edge: Edge, bounds: Sequence[float], endless: Sequence[float]) -> Estimate:
        if self.is_at_bound(edge, bounds) or (self.is_open(edge) and _on_side(endless, edge)):
            return Estimate(_on_side(bounds, edge), 0.0)
        return self.stepped_crossing(edge)


def _on_side(pair: Sequence[float], edge: Edge) -> float:
    return pair[1] if edge.side > 0 else pair[0]


def sample_for_belt(run: ToyRun, cl: float, values: Sequence[float] | None) -> tuple[Points, list[bool]]:
    """Toys at the given ``values``, or else at those that the ends need; and whether there is none below and above."""
    problem = run.problem
    level = 1 - cl
    profile = Profile(problem, "t", [])
    low = float(problem.low[problem.poi])
    high = float(problem.high[problem.poi])
    adapts = values is None and not run.shard
    points = Points(
        run, profile, lambda value: Profiled(value, low, high), with_background=False, adapts=adapts, bounds=(low, high)
    )
    fewest = int(np.ceil(_COUNTABLE / level))
    if fewest > (points.cap if adapts else run.toys):
        raise InputError(f"{run.toys} toys are too few for {100 * cl:g}% CL; use at least {fewest}")
    endless = [False, False]
    if values is None:
        values, endless = _first_values(problem, level, _COARSE_VALUES if adapts else _SHARD_VALUES)
    toys = max(run.toys, fewest)
    points.add(values, toys)
    if adapts:
        _refine(points, level, toys)
    return points, endless


def _first_values(problem: Problem, level: float, count: int) -> tuple[list[float], list[bool]]:
    """A grid over each piece of a wider asymptotic interval, and whether that has no end below and above."""
    best = best_fit(problem)
    poi = np.array([problem.poi])
    sigmas = -normal.quantile(level / 2) + _MARGIN
    minima = minima_in_region(best, poi, sigmas)
    region = parameter_regions(problem, best, minima, poi, sigmas)[0]
    dips = np.unique(minima.x[:, problem.poi])
    ends = np.ravel(region.pieces)
    known = np.append(dips, ends[np.isfinite(ends)])
    size = max(np.abs(known).max(), 1.0)
    values = [
        value
        for low, high in ends.clip(known.min(), known.max()).reshape(-1, 2)
        for value in np.linspace(low, high, count)
    ]
    # A narrow piece lies at a minimum, and a gap between two.
    between_dips = (dips[1:] + dips[:-1]) / 2
    values += [*dips, *between_dips]
    distances = size * np.geomspace(0.1, _OPEN_REACH, count)
    if ends[0] == -np.inf:
        values += [*(known.min() - distances)]
    if ends[-1] == np.inf:
        values += [*(known.max() + distances)]
    return values, np.isinf(region.ends).tolist()


def _refine(points: Points, level: float, toys: int) -> None:
    """Tests further out where the interval may still be open, and narrows the bracket of each end."""
    for stage in range(_ROUNDS):
        belt = Belt(points.toys, points.observed, level)
        values = _further_out(belt, points.bounds) if stage < _EXTENSIONS else []
        counts: dict[str, int] = {}
        for piece in belt.pieces():
            brackets = [belt.bracket(edge) for edge in piece]
            whole = belt.values[brackets[1][1]] - belt.values[brackets[0][0]]
            for edge, (first, last) in zip(piece, brackets, strict=True):
                span = belt.values[last] - belt.values[first]
                # A piece that levels off on one side is no measure for its other end.
                width = min(whole, _LOPSIDED * max(belt.distance_from_dip(edge), span))
                if belt.is_open(edge) or span <= _NARROW * width:
                    continue
                if last - first <= _ACROSS and span / (_ACROSS + 1) < _widest_cell(belt, first, last) / 2:
                    values += np.linspace(belt.values[first], belt.values[last], _ACROSS + 2)[1:-1].tolist()
                    continue
                needed = points.needed(level)
                if span > width / np.sqrt(toys) * (1.0 if points.repeating else _PLATEAU):
                    needed = max(needed, _PLATEAU_TOYS * toys)
                for point in belt.points[first + 1 : last]:
                    counts[point.signal] = points.next_count(point.signal, needed)
        grew = points.grow(counts)
        if not points.add(values, toys) and not grew:
            return


def _widest_cell(belt: Belt, first: int, last: int) -> float:
    return float(np.diff(belt.values[first : last + 1]).max())


def _further_out(belt: Belt, bounds: Sequence[float]) -> list[float]:
    values = []
    for edge in (Edge(0, -1), Edge(len(belt.values) - 1, 1)):
        if not belt.surely_rejected[edge.last] and not belt.is_at_bound(edge, bounds):
            values += (belt.values[edge.last] + edge.side * np.ptp(belt.values) * _OUTWARD).tolist()
    return values
