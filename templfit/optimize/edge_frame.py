"""Coordinates for a fit whose parameters move edges: directions that move one edge each, and all the rest.

While the edges stay where they are among the events, -ln L is smooth, and Newton's method applies.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import PIN
from templfit.likelihood.data import Data
from templfit.likelihood.protocol import Curvature, Edge, Evaluation, Factorisation, Likelihood
from templfit.optimize.batch import Batch

_INDEPENDENT = 1e-6  # the least part of an edge's slopes that those of the others must lack
_NEARBY = 0.05  # of the range: the points that tell how much an edge matters
_STAYING = 0.1  # of the speed of the fastest edge
_RIDGE = 1e-2  # the information, in events, that keeps a matrix definite along an edge
_RESTORED = 1e-12  # of the range: how close to its place an edge is put back
_RESTORING_STEPS = 6


def edges_at(row: Batch, x: Array) -> list[Edge]:
    """Those that a free parameter moves."""
    free = row.low[0] < row.high[0]
    finders = (finder for finder in row.likelihood.edge_finders if free[finder.movers].any())
    return [edge for finder in finders for edge in finder.edges(x, row.data) if edge.slopes[free].any()]


def free_movers(row: Batch) -> tuple[Array, Array]:
    """Which parameters are free and may move an edge; and which of them only the value of -ln L can guide."""
    movers, untraced = np.zeros((2, row.low.shape[1]), bool)
    for finder in row.likelihood.edge_finders:
        movers[finder.movers] = True
        untraced[finder.untraced] = True
    free = row.low[0] < row.high[0]
    return movers & free, untraced & free


def _independent(edges: list[Edge], slopes: Array) -> list[int]:
    """As few edges as decide the places of all, the most telling first."""
    weights = np.array([_importance(edge) for edge in edges])
    rest = slopes / np.maximum(np.abs(slopes).max(axis=0, initial=0), 1e-300)
    sizes = np.linalg.norm(rest, axis=1)
    chosen: list[int] = []
    lengths = sizes
    while (usable := lengths > _INDEPENDENT * sizes).any():
        chosen.append(int(np.argmax(np.where(usable, weights * lengths, 0.0))))
        unit = rest[chosen[-1]] / lengths[chosen[-1]]
        rest = rest - np.outer(rest @ unit, unit)
        lengths = np.linalg.norm(rest, axis=1)
    return chosen


def _importance(edge: Edge) -> float:
    nearby = edge.weights @ (np.abs(edge.points - edge.place) < _NEARBY * edge.length)
    return float((edge.roughness + 1e-9) * np.sqrt(1 + nearby))


class Frame:
    """At one point of one fit. The parameters ``alone`` are not mixed with others, and each is a direction."""

    def __init__(self, row: Batch, x: Array, alone: Array) -> None:
        self.row = row
        self.x = x
        self._given_alone = alone
        self.edges = edges_at(row, x)
        slopes = np.array([edge.slopes for edge in self.edges]).reshape(-1, len(x)) * (row.low[0] < row.high[0])
        at_bound = (x <= row.low[0]) | (x >= row.high[0])
        self.alone = alone | (at_bound & slopes.any(axis=0))
        slopes[:, self.alone] = 0.0
        chosen = _independent(self.edges, slopes)
        self.leading = [self.edges[k] for k in chosen]
        self.slopes = slopes[chosen]
        self.mixed = self.slopes.any(axis=0)
        # Several parameters of one edge share a move as their constraints allow.
        lengths = np.array([edge.length for edge in self.leading])
        self._reaches = 1 / np.maximum(np.abs(self.slopes / lengths[:, None]).max(axis=0, initial=0), 1e-100)
        self._scales = np.minimum(self._reaches, row.likelihood.constraints.widths) * self.mixed
        self.has_slack = np.count_nonzero(self.mixed) > len(chosen)  # Parameters can change with the edges in place.

    def moves(self, slopes: Array | None = None) -> Array:
        """[leading edges, parameters]: the change that moves each edge by 1 and leaves the others."""
        slopes = self.slopes if slopes is None else slopes
        sizes = np.linalg.norm(slopes * self._scales, axis=1, keepdims=True)
        moves: Array = np.linalg.pinv(slopes * self._scales / sizes).T * self._scales / sizes
        return moves

    def directions(self) -> list[Array]:
        return [*self.moves(), *map(self.along, np.flatnonzero(self.alone).tolist())]

    def along(self, position: int) -> Array:
        return np.eye(1, len(self.x), position).ravel()

    def slack_directions(self) -> list[Array]:
        """Those in which parameters without a constraint can change while the edges stay."""
        loose = self.mixed & (self.row.likelihood.constraints.widths == np.inf)
        if not self.has_slack or not loose.any():
            return []
        _, sizes, basis = np.linalg.svd((self.slopes * self._scales)[:, loose])
        rank = np.count_nonzero(sizes > _INDEPENDENT * sizes[0])
        directions = np.zeros((len(basis) - rank, len(loose)))
        directions[:, loose] = basis[rank:]
        return list(directions * self._scales)

    def at(self, x: Array) -> "Frame":
        return self if x is self.x else Frame(self.row, x, self._given_alone)

    def mended(self, direction: Array) -> Array:
        """A direction of a frame nearby, so that the edges which it left in place there also stay here."""
        if len(self.leading) < 2 or self.has_slack or direction[~self.mixed].any():
            return direction
        speeds = self.slopes @ direction
        mended: Array = np.where(np.abs(speeds) > _STAYING * np.abs(speeds).max(), speeds, 0.0) @ self.moves()
        return mended

    def undetermined(self, curvature: Curvature) -> Array:
        """Which of the edges' parameters have no more information than the ridge gives them."""
        variances = curvature.factorise(PIN * (self.row.low == self.row.high)).variances()[0]
        unknown: Array = self.mixed & (variances * _RIDGE > 0.05 * self._reaches**2)
        return unknown

    def anchored(self) -> Batch:
        """The fit of all that can change while the edges stay."""
        if not self.has_slack:
            return holding(self.row, self.x, self.alone | self.mixed)
        return replace(holding(self.row, self.x, self.alone), likelihood=cast(Likelihood, _Anchored(self)))

    def restored(self, x: Array, places: Array | None = None) -> tuple[Array, Array]:
        """A point near ``x`` at which the leading edges are at their places, or at these; and their slopes there."""
        places = np.array([edge.place for edge in self.leading]) if places is None else places
        lengths = np.array([edge.length for edge in self.leading])
        slopes = self.slopes
        for _ in range(_RESTORING_STEPS):
            now = edges_at(self.row, x)
            matches = [_nearest(now, edge.axis, place) for edge, place in zip(self.leading, places, strict=True)]
            found = [edge for edge in matches if edge is not None]
            if len({id(edge) for edge in found}) < len(places):
                break
            slopes = np.array([edge.slopes for edge in found]) * self.mixed
            misses = places - [edge.place for edge in found]
            if (np.abs(misses) < _RESTORED * lengths).all():
                break
            x = self.row.clip(x + misses @ self.moves(slopes))[0]
        return x, slopes

    def curvature(self, point: Evaluation, exact: bool, slopes: Array | None = None) -> Curvature:
        """For moves that leave the edges in place."""
        if not self.has_slack:
            return _InPlace(point.derivatives(exact)[1], PIN * (self.alone | self.mixed), self.slopes[:0])
        # The Hessian would count how the edges' paths bend, times a slope that ignores the events they pass.
        extra = PIN * self.alone + self.mixed * _RIDGE / self._reaches**2
        return _InPlace(point.derivatives(False)[1], extra, self.slopes if slopes is None else slopes)


def holding(row: Batch, x: Array, held: Array) -> Batch:
    return Batch(row.likelihood, row.data, np.where(held, x, row.low), np.where(held, x, row.high), row.tolerance)


def _nearest(edges: list[Edge], axis: object, place: float) -> Edge | None:
    return min((edge for edge in edges if edge.axis is axis), key=lambda edge: abs(edge.place - place), default=None)


class _Anchored:
    """A likelihood that puts the edges back in place before it evaluates a point."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def __getattr__(self, name: str) -> Any:
        return getattr(self.frame.row.likelihood, name)

    def compiled(self, data: Data) -> None:
        return None

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> "_AnchoredEvaluation":
        return _AnchoredEvaluation(self.frame, x, data, softness)


class _AnchoredEvaluation:
    def __init__(self, frame: Frame, x: Array, data: Data, softness: float) -> None:
        self.frame = frame
        restored, self.slopes = frame.restored(x[0])
        self.base = frame.row.likelihood.evaluate(restored[None], data, softness)
        self.value = self.base.value

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        gradient = self.base.gradient()
        along_edges = gradient @ self.frame.moves(self.slopes).T @ self.slopes
        return gradient - along_edges, self.frame.curvature(self.base, exact, self.slopes)


@dataclass(frozen=True)
class _InPlace:
    """A curvature at one point, with ``extra`` on its diagonal, for the moves that are orthogonal to ``slopes``."""

    base: Curvature
    extra: Array
    slopes: Array

    @property
    def diagonal(self) -> Array:
        return self.base.diagonal

    def factorise(self, shift: Array) -> Factorisation:
        inverse = self.base.factorise(shift + self.extra)
        if not self.slopes.size:
            return inverse
        columns = np.nan_to_num(inverse.solve(self.slopes.T[None]))
        return LowRankSum(inverse, columns, -np.linalg.pinv(self.slopes @ columns))


class LowRankSum:
    """An inverse plus ``columns`` [points, parameters, K] times ``core`` [points, K, K] times their transpose."""

    def __init__(self, inverse: Factorisation, columns: Array, core: Array) -> None:
        self.inverse = inverse
        self.definite = inverse.definite
        self.columns = columns
        self.core = core

    def solve(self, right: Array) -> Array:
        solution: Array = self.inverse.solve(right) + self.columns @ (self.core @ (self.columns.mT @ right))
        return solution

    def variances(self) -> Array:
        variances: Array = self.inverse.variances() + np.vecdot(self.columns @ self.core, self.columns)
        return variances
