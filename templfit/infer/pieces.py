"""The region in which the profile of a parameter, or of a formula, stays within some sigmas of the best fit."""

import copy
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, listing
from templfit.infer.best_fit import BestFit
from templfit.infer.problem import Problem
from templfit.infer.regions import Curve, Piece, regions_below, step_in_sweep
from templfit.infer.slices import Slice, check_not_lower, minima_near, responses, rough_errors
from templfit.likelihood.formulas import Formulas
from templfit.optimize.batch import Minima
from templfit.optimize.edges import with_edge_dips

_SPRING_GROWTH = 2.0  # a spring that is pulled much further at once loses its formula
_WARM_SIGMAS = 2.0  # Further out, a start from the covariance needs cheap steps.
_NUDGE = 1e-3  # of a spring's distance, to find a slope
_MOST_ARGUMENTS = 8  # a formula of more parameters starts only from the minima
_ACROSS = np.array([0.02, 0.35, 0.65, 0.98])  # parts of a piece
_SPACINGS = 2.0  # of those points, to the scale of a spring
_LEAST_SCALE = 1e-3  # of the error
_LEAP = 1.05  # times the sigmas of a region. A crossing that is no leap is found far more closely.
_FOLLOWS = 0.9  # A formula that came this part of the way has no end to its range.


class Region(NamedTuple):
    pieces: list[Piece]
    open_ends: list[str]  # "low" and "high", where the likelihood does not fall enough before a bound

    @property
    def ends(self) -> Piece:
        return self.pieces[0][0], self.pieces[-1][1]


def minima_in_region(best: BestFit, positions: Array, sigmas: float) -> Minima:
    """The local minima that can lie in the regions of these parameters."""
    reach = sigmas**2 / 2 * best.covariance.inflation[positions].max(initial=0)
    return with_edge_dips(best.batch, minima_near(best, reach), positions, reach)


def parameter_regions(problem: Problem, best: BestFit, minima: Minima, positions: Array, sigmas: float) -> list[Region]:
    """Where -2 ln L has risen by less than ``sigmas`` squared, given the ``minima`` that lie there."""
    curves = []
    paths = []
    roots = np.sqrt(2 * np.maximum(minima.value - best.found.value, 0))
    for position, error, response in zip(
        positions, rough_errors(best, positions), responses(best, positions), strict=True
    ):
        target = sigmas * np.sqrt(_inflation(problem, best, position))
        low = problem.low[position]
        high = problem.high[position]
        step = step_in_sweep(min(sigmas * error, high - low), problem.model.sweeps.get(position))
        points = minima.x[roots < target]
        curves.append(Curve(target, low, high, points[:, position].tolist(), step))
        paths.append(_Paths(points, points[:, position], response))

    # With one minimum and nothing that turns back, the covariance and the earlier fits lead close to each new one.
    is_warm = len(minima) == 1 and not problem.model.sweeps and sigmas <= _WARM_SIGMAS

    def heights(numbers: Array, values: Array) -> tuple[Array, Array]:
        starts = np.array([paths[number].start(value) for number, value in zip(numbers, values, strict=True)])
        batch = problem.batch(len(values)).holding(positions[numbers], values)
        found = problem.attempt(batch, starts, warm=is_warm)
        check_not_lower(best, found.value, found.x)
        for row in np.flatnonzero(found.converged & (found.value < np.inf)):
            paths[numbers[row]].learn(values[row], found.x[row])
        root = np.sqrt(np.maximum(2 * (found.value - best.found.value), 1e-300))
        with np.errstate(invalid="ignore"):
            slopes = found.gradient[np.arange(len(values)), positions[numbers]] / root
        return np.where(found.settled, root, np.nan), slopes

    found = regions_below(heights, curves) if curves else []
    lost = [problem.parameters.labels[k] for k, pieces in zip(positions, found, strict=True) if np.isnan(pieces).any()]
    if lost:
        raise FitError(
            f"{problem.model.source}: the fits at an end of the interval of {listing(lost)} did not converge"
        )
    return [
        _region(pieces, pieces[0][0] == curve.low, pieces[-1][1] == curve.high)
        for pieces, curve in zip(found, curves, strict=True)
    ]


def _inflation(problem: Problem, best: BestFit, position: int) -> float:
    """The fit's covariance has none for a parameter at a bound."""
    if not (best.at_bound[position] and problem.weighted):
        return float(best.covariance.inflation[position])
    held = Slice(problem, best, [problem.parameters.labels[position]], {})
    return float(held.inflation(held.centre))


def slice_region(held: Slice, minima: Minima, sigmas: float) -> Region:
    """The same for the one quantity of a slice."""
    if held.tether is None:
        return parameter_regions(held.problem, held.best, minima, held.positions, sigmas)[0]
    return _formula_region(held, held.tether, minima, sigmas * float(np.sqrt(held.inflation(held.centre))))


def _formula_region(held: Slice, formula: Formulas, minima: Minima, sigmas: float) -> Region:
    """The formula's spring is moved until the likelihood has fallen enough."""
    points = _points_inside(held, formula, minima, sigmas)
    with np.errstate(all="ignore"):
        dips = formula.values(points)[:, 0]
    usable = np.isfinite(dips)
    spacings = np.diff(np.unique(dips[usable]))
    if len(spacings) >= len(_ACROSS):  # Near a pole the error is far too large a scale for the spring.
        held = copy.copy(held)
        held.errors = np.clip(_SPACINGS * np.median(spacings), _LEAST_SCALE * held.errors, held.errors)
    spring = _Spring(held, points[usable], dips[usable])
    curve = Curve(sigmas, -np.inf, np.inf, dips[usable].tolist(), sigmas * held.errors[0])
    anchors = np.ravel(regions_below(lambda _, tried: spring.pull(tried), [curve], _SPRING_GROWTH)[0])
    if np.isnan(anchors).any():
        raise FitError(f"{held.problem.model.source}: the fits at an end of a derived interval did not converge")
    if np.isfinite(anchors).any():
        spring.pull(anchors[np.isfinite(anchors)])
    ends = [spring.value_at(anchor, sigmas) for anchor in anchors]
    return _region(list(zip(ends[::2], ends[1::2], strict=True)), np.isinf(anchors[0]), np.isinf(anchors[-1]))


class _Spring:
    """Fits in which a formula is drawn towards an anchor. Each starts from the nearest so far."""

    def __init__(self, held: Slice, points: Array, dips: Array) -> None:
        """``dips`` are the values of the formula at the ``points``, where the spring is at rest."""
        self._held = held
        self._dips = dips
        self._anchors = dips
        self._points = points
        self._values = dips
        self._roots = np.zeros(len(dips))

    def pull(self, anchors: Array) -> tuple[Array, Array]:
        """The root of the rise of -2 ln L at each anchor, and its slope."""
        held = self._held
        starts = self._points[np.abs(anchors[:, None] - self._anchors).argmin(axis=1)]
        nudges = _NUDGE * np.abs(anchors[:, None] - self._dips).min(axis=1)
        x, rises, values = held.fit(np.append(anchors, anchors + nudges)[:, None], np.tile(starts, (2, 1)))
        check_not_lower(held.best, np.fmin(rises, np.inf) + held.best.found.value, x)
        roots, nudged = np.sqrt(np.maximum(2 * rises, 0)).reshape(2, -1)
        usable = np.flatnonzero(np.isfinite(roots))
        self._anchors = np.append(self._anchors, anchors[usable])
        self._points = np.vstack([self._points, x[usable]])
        self._values = np.append(self._values, values[usable, 0])
        self._roots = np.append(self._roots, roots[usable])
        with np.errstate(all="ignore"):
            return roots, (nudged - roots) / nudges

    def value_at(self, anchor: float, sigmas: float) -> float:
        """Where the formula came to rest. Beyond the end of its range it stops following the spring.

        Pulled hard enough, it may then leap far out of the region. Its end is the last value before that.
        """
        distances = np.abs(np.clip(anchor, self._anchors.min(), self._anchors.max()) - self._anchors)
        nearest = np.where(self._roots < _LEAP * sigmas, distances, np.inf).argmin()
        centre = self._held.centre[0]
        follows = abs(self._values[nearest] - centre) > _FOLLOWS * abs(self._anchors[nearest] - centre)
        return float(anchor if np.isinf(anchor) and follows else self._values[nearest])


def _points_inside(held: Slice, formula: Formulas, minima: Minima, sigmas: float) -> Array:
    """The minima, and points across the region of each argument.

    A spring cannot pull a formula over a pole, or out of a stretch where it is constant.
    """
    problem = held.problem
    highest = held.best.found.value[0] + sigmas**2 / 2
    points: Array = minima.x[minima.value < highest]
    positions = formula.arguments[~problem.fixed[formula.arguments]]
    positions = np.setdiff1d(positions, list(problem.parameters.discrete)).astype(int)
    if not 0 < len(positions) <= _MOST_ARGUMENTS:
        return points
    moved = []
    values = []
    for position, region in zip(
        positions, parameter_regions(problem, held.best, minima, positions, sigmas), strict=True
    ):
        for low, high in region.pieces:
            if high - low < np.inf:
                moved += [position] * len(_ACROSS)
                values += (low + (high - low) * _ACROSS).tolist()
    if not moved:
        return points
    nearest = np.abs(points[:, moved] - values).argmin(axis=0)
    found = problem.attempt(problem.batch(len(moved)).holding(np.array(moved), np.array(values)), points[nearest])
    return np.vstack([points, found.x[found.value < highest]])


def _region(pieces: list[Piece], low_is_open: bool, high_is_open: bool) -> Region:
    return Region(pieces, [side for side, is_open in (("low", low_is_open), ("high", high_is_open)) if is_open])


class _Paths:
    """Starts for the refits along one parameter: on the line from the nearest minimum to the last fit on that side."""

    def __init__(self, points: Array, values: Array, response: Array) -> None:
        self.points = points
        self.values = values
        self.response = response
        self.directions: dict[tuple[int, bool], Array] = {}

    def _side(self, value: float) -> tuple[int, bool]:
        nearest = int(np.abs(self.values - value).argmin())
        return nearest, bool(value > self.values[nearest])

    def start(self, value: float) -> Array:
        nearest, is_above = self._side(value)
        # The covariance holds only at the best fit.
        direction = self.directions.get((nearest, is_above), self.response if nearest == 0 else 0.0)
        start: Array = self.points[nearest] + direction * (value - self.values[nearest])
        return start

    def learn(self, value: float, x: Array) -> None:
        nearest, is_above = self._side(value)
        if value != self.values[nearest]:
            self.directions[nearest, is_above] = (x - self.points[nearest]) / (value - self.values[nearest])
