"""The lowest minimum of a fit in which parameters move the edges of pdfs.

Each time that an edge passes an event, -ln L jumps or bends, so derivatives say little about where to go. The edges
are moved by a search over values, in turns with Newton's method for all else.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.edge_frame import Frame, edges_at, free_movers, holding
from templfit.optimize.edge_line import Line
from templfit.optimize.newton import descend

SmoothFit = Callable[[Batch, Array], Minima]
_PASSES = 20  # of moving the edges and fitting the rest
_RESCUE_PASSES = 3
_PRECISION = 1e-3  # in -ln L, of a search over values; Newton's method or a last move to a jump does the rest
_FAR = 5.0  # in -ln L: after such a fall the other parameters have changed enough to look everywhere again
_RESCUE_SOFTNESS = 1e-3  # gives an impossible event a finite cost, of about 30
_UNINFORMED = 1e-2  # the information on a parameter, over its own size, below which a slope does not guide it
_DETOUR_ROUNDS = 4
_MOST_DETOUR_DIRECTIONS = 4
# A detour leads over so many dips of each line, up to this height in -ln L.
_DETOURS = 6
_DETOUR_RISE = 2.0
_MOST_DIPS = 40  # besides the outermost ones
_MOST_PAIRED = 4  # edges


def minimum_across_edges(row: Batch, start: Array, smooth_fit: SmoothFit, survey: bool) -> Minima:
    """One fit. With ``survey``, each edge is tried over its whole range."""
    x = row.clip(start)[0]
    movers, alone = free_movers(row)
    edges = edges_at(row, x)
    if not edges and not alone.any():
        found = smooth_fit(row, x[None])
        if found.converged[0] and found.value[0] < np.inf:
            x = found.x[0]
            if not edges_at(row, x) and not _unguided(row, x, movers).size:
                return found
    elif not any(edge.jumps for edge in edges):
        x = _descended(row, x, alone)
    return _Search(row, smooth_fit, movers, alone).run(x, survey)


def with_edge_dips(row: Batch, minima: Minima, positions: Array, reach: float) -> Minima:
    """``minima``, the best first, and a point in each dip between events that lies at most ``reach`` above it.

    The regions of the parameters at ``positions`` have a piece for each such dip, if they move the edge.
    """
    movers, alone = free_movers(row)
    if not movers[positions].any():
        return minima
    best = minima.x[0]
    floor = minima.value[0]
    points = best[None]
    rises = np.zeros(1)
    with np.errstate(all="ignore"):
        frame = Frame(row, best, alone)
        for direction in frame.directions():
            if not direction[positions].any():
                continue
            # Different edges pass different events, so their rises add.
            dips = Line(frame, direction).dips(floor + reach)
            points = np.concatenate([points, *(points + dip.x - best for dip in dips)])
            rises = np.concatenate([rises, *(rises + dip.value - floor for dip in dips)])
            points = points[rises < reach]
            rises = rises[rises < reach]
        outermost = [*points[:, positions].argmin(axis=0), *points[:, positions].argmax(axis=0)]
        found = [minima]
        for k in np.setdiff1d([*outermost, *np.argsort(rises)[:_MOST_DIPS]], [0]):
            x = row.clip(points[k])
            dip = descend(holding(row, x[0], frame.alone | frame.mixed), x)
            if dip.value[0] < floor + reach:
                found.append(dip)
    return Minima.join(found)


def _unguided(row: Batch, x: Array, candidates: Array) -> Array:
    """The positions of those that have no effect here, which they may well have elsewhere."""
    if not candidates.any():
        return np.zeros(0, int)
    information = row.evaluate(x[None]).derivatives(False)[1].diagonal[0]
    sizes = np.minimum(row.high[0] - row.low[0], np.abs(x) + 1)
    return np.flatnonzero(candidates & ~(information * sizes**2 > _UNINFORMED))


def _descended(row: Batch, x: Array, held: Array) -> Array:
    """As far as Newton's method gets, which between kinks is to the minimum."""
    found = descend(holding(row, x, held), x[None])
    return found.x[0] if found.value[0] < np.inf else x


class _Search:
    def __init__(self, row: Batch, smooth_fit: SmoothFit, movers: Array, alone: Array) -> None:
        self.row = row
        self.smooth_fit = smooth_fit
        self.movers = movers
        self.alone = alone
        self.iterations = 0

    def run(self, x: Array, survey: bool) -> Minima:
        x = self._allowed(x)
        found = self._settled(x)
        if found.value[0] == np.inf:
            return found
        # A component whose edge starts far from its events is fitted away, and its edge with it.
        if len(edges_at(self.row, found.x[0])) >= len(edges_at(self.row, x)):
            x = found.x[0]
        found = self._improved(found, x, survey)
        for _ in range(_DETOUR_ROUNDS if survey else 0):
            if (lower := self._detour(found)) is None:
                break
            found = self._improved(found, lower, survey=False)
        found = self._polished(found)
        found.iterations[:] = self.iterations
        found.gradient[0] = self._profile_slopes(found)
        return found

    def _improved(self, found: Minima, x: Array, survey: bool) -> Minima:
        """Moves the edges from ``x`` and fits the rest, in turns, for as long as that gains on ``found``."""
        for _ in range(_PASSES):
            following = self._settled(self._along_lines(x, survey))
            gain = found.value[0] - following.value[0]
            if gain > 0 or (following.converged[0] and not found.converged[0]):
                found = following
            x = found.x[0]
            survey = gain > _FAR
            if not gain > _PRECISION:
                break
        return found

    def _detour(self, found: Minima) -> Array | None:
        """A lower point that is two moves away. Many steps that move in two ways make dips off every line."""
        frame = Frame(self.row, found.x[0], self.alone)
        if not 1 < len(frame.leading) < sum(edge.jumps for edge in frame.edges):
            return None
        directions = self._directions(frame, survey=False, is_rescue=False)[:_MOST_DETOUR_DIRECTIONS]
        ends = []
        for first, second in zip(directions, directions[1:] + directions[:1], strict=True):
            dips = sorted(Line(frame, first).dips(found.value[0] + _DETOUR_RISE), key=lambda dip: dip.value)
            ends += [
                Line(frame.at(dip.x), second).lowest(survey=False, tolerance=_PRECISION) for dip in dips[:_DETOURS]
            ]
        lowest = min(ends, key=lambda end: end.value, default=None)
        return lowest.x if lowest and lowest.value < found.value[0] - _PRECISION else None

    def _profile_slopes(self, found: Minima) -> Array:
        """When a held parameter changes, the free ones keep each edge at its event."""
        frame = Frame(self.row, found.x[0], self.alone)
        gradient: Array = self.row.evaluate(found.x, found.softness[0]).gradient()[0]
        for edge, move in zip(frame.leading, frame.moves(), strict=True):
            gradient = gradient - (gradient @ move) * edge.slopes
        return gradient

    def _allowed(self, x: Array) -> Array:
        """Move the edges until no event lies where the pdf is 0, if that can be done."""
        for _ in range(_RESCUE_PASSES):
            if self.row.evaluate(x[None]).value[0] < np.inf:
                break
            x = self._along_lines(x, survey=True, softness=_RESCUE_SOFTNESS)
        return x

    def _settled(self, x: Array) -> Minima:
        """The minimum with the edges in place."""
        frame = Frame(self.row, x, self.alone)
        found = self.smooth_fit(frame.anchored(), x[None])
        if frame.has_slack:
            found.x[0] = frame.restored(found.x[0])[0]
        self.iterations += found.iterations[0]
        if not found.converged[0] and found.value[0] < np.inf and (self.movers & ~self.alone).any():
            # Some kink is not among the edges, so values have to guide all that may move one.
            self.alone = self.movers
            return self._settled(found.x[0])
        return found

    def _along_lines(self, x: Array, survey: bool, softness: float = 0.0) -> Array:
        frame = Frame(self.row, x, self.alone)
        for direction in self._directions(frame, survey, is_rescue=softness > 0):
            frame = frame.at(x)
            x = Line(frame, frame.mended(direction), softness).lowest(survey, _PRECISION).x
        return x

    def _directions(self, frame: Frame, survey: bool, is_rescue: bool) -> list[Array]:
        directions = frame.directions()
        # Two edges may have to move together: to take a window elsewhere, or to pass the edges between them.
        pairs = list(combinations(frame.moves(), 2)) if len(frame.leading) <= _MOST_PAIRED else []
        has_followers = len(frame.edges) > len(frame.leading)
        if survey or has_followers:
            directions = [first + second for first, second in pairs] + directions
        if has_followers:
            directions += [first - second for first, second in pairs]
        if survey:
            # An edge that lies outside the range has no effect until it comes in.
            others = self.movers & ~frame.mixed & ~frame.alone
            unguided = np.flatnonzero(others) if is_rescue else _unguided(self.row, frame.x, others)
            directions += [frame.along(position) for position in unguided.tolist()]
            directions += frame.slack_directions()
        return directions

    def _polished(self, found: Minima) -> Minima:
        """A minimum lies right at a jump, or else Newton's method can refine it."""
        x = found.x[0]
        frame = Frame(self.row, x, self.alone)
        at_jump = False
        for direction in frame.directions():
            frame = frame.at(x)
            if touching := Line(frame, frame.mended(direction)).touch():
                x = touching.x
                at_jump = True
        if not at_jump:
            x = _descended(self.row, x, self.alone)
        polished = self._settled(x)
        return polished if polished.converged[0] and polished.value[0] <= found.value[0] else found
