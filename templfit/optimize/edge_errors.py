"""What stands in for the Hessian where parameters move edges, since it knows nothing of the events that they pass."""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import PIN
from templfit.likelihood.protocol import Curvature, Evaluation, Factorisation
from templfit.optimize.batch import Batch
from templfit.optimize.edge_frame import Frame, LowRankSum, free_movers, holding
from templfit.optimize.edge_line import Line

_AGREEMENT = 2.0  # the factor within which an error from a matrix must match the width of the likelihood


@dataclass(frozen=True)
class Curvatures:
    """At a minimum."""

    hessian: Curvature
    fisher: Curvature | None = None  # by default that of the evaluation
    flat: Array | bool = False  # which parameters move an edge to no effect
    inflation: Array | float = 1.0  # how much event weights have raised the variances of edges


def curvatures(row: Batch, x: Array, held: Array, point: Evaluation, hessian: Curvature) -> Curvatures:
    """The Hessian or else the Fisher matrix, if -ln L bears it out without jumps; else the likelihood's width."""
    if not row.likelihood.edge_finders:
        return Curvatures(hessian)
    row = holding(row, x, held)
    frame = Frame(row, x, free_movers(row)[1])
    lines = [Line(frame, direction) for direction in frame.directions()]
    if not lines:
        return Curvatures(hessian)
    found = [line.spread() for line in lines]
    spreads = np.array([np.zeros(len(x)) if spread is None else spread for spread in found])
    if not any(line.jumps for line in lines):
        for candidate in (hessian, point.derivatives(False)[1]):
            if _bears_out(frame, spreads, candidate, held):
                return Curvatures(candidate)
    driven = np.array([line.direction != 0 for line in lines])
    inflation = _weight_factor(row)
    hessian, fisher = (
        _WithWidths(frame.curvature(point, exact), spreads * np.sqrt(inflation), driven) for exact in (True, False)
    )
    flat: Array = np.any(driven[~spreads.any(axis=1)], axis=0)
    if frame.has_slack:
        flat |= frame.undetermined(frame.curvature(point, False))
    return Curvatures(hessian, fisher, flat, np.where(driven.any(axis=0), inflation, 1.0))


def _bears_out(frame: Frame, spreads: Array, curvature: Curvature, held: Array) -> bool:
    """Whether each of the spreads is about one error long by this curvature."""
    inverse = curvature.factorise(PIN * held[None])
    if not inverse.definite[0]:
        return False
    places = np.vstack([frame.slopes, np.arange(len(held)) == np.flatnonzero(frame.alone)[:, None]])
    covariance = places @ inverse.solve(places.T[None])[0]
    if not np.isfinite(covariance).all():
        return False
    moves = spreads @ places.T
    lengths = np.sqrt(np.vecdot(moves @ np.linalg.pinv(covariance), moves))
    return bool((np.abs(np.log(lengths)) < np.log(_AGREEMENT)).all())


def _weight_factor(row: Batch) -> float:
    weights = [events.weights for events in row.data.event_sets if events.is_weighted and events.weights is not None]
    if not weights:
        return 1.0
    pooled = np.concatenate(weights)
    return float(pooled @ pooled / abs(pooled.sum()))


@dataclass(frozen=True)
class _WithWidths:
    """The curvature with the edges in place. Its inverse gains the variance of each edge's own direction."""

    in_place: Curvature
    spreads: Array  # [directions, parameters]
    driven: Array  # likewise: the parameters without which there is no such direction

    @property
    def diagonal(self) -> Array:
        return self.in_place.diagonal * ~self.driven.any(axis=0)

    def factorise(self, shift: Array) -> Factorisation:
        pinned = shift[0] >= PIN
        columns = (self.spreads * ~pinned)[~(self.driven & pinned).any(axis=1)].T
        return LowRankSum(self.in_place.factorise(shift), columns[None], np.eye(columns.shape[1])[None])


def without_edges(inverse: Factorisation) -> Factorisation:
    """The model's own factorisation, with the edges in place, for what needs its blocks."""
    while isinstance(inverse, LowRankSum):
        inverse = inverse.inverse
    return inverse
