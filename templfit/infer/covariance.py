"""The covariance at a minimum: the inverse of the exact Hessian on the parameters that are free to move."""

from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import PIN
from templfit.likelihood.protocol import Curvature, Factorisation
from templfit.optimize.batch import Batch
from templfit.optimize.edge_errors import curvatures
from templfit.optimize.edge_frame import LowRankSum

_SUSPICIOUS = 1e5  # variance times curvature
_NO_CURVATURE = 1e-50
_TINY_RIDGE = 1e-12  # of a parameter's curvature
_MENDING_RIDGES = (1e-7, 1e-4)  # likewise: what lets the Hessian be inverted in spite of flat directions
_COLUMNS = 512  # solved for at once


def idle(curvature: Curvature, optional: Array) -> Array:
    """[N, parameters]: those of the pdfs that were not chosen, which have no effect, and the index, with no slope."""
    found = np.zeros(curvature.diagonal.shape, bool)
    found[:, optional] = np.abs(curvature.diagonal[:, optional]) < _NO_CURVATURE
    return found


class Sandwich(LowRankSum):
    """The covariance for weighted events: H^-1 (H + excess) H^-1, with the excess on the parameters ``index``."""

    def __init__(self, inverse: Factorisation, index: Array, excess: Array, size: int) -> None:
        units = np.tile(np.arange(size)[:, None] == index, (len(excess), 1, 1)).astype(float)
        super().__init__(inverse, inverse.solve(units), excess)


class Covariance:
    """``held`` parameters have no variance. Degenerate ones, which the data do not determine, are listed."""

    factorisation: Factorisation
    variances: Array

    def __init__(self, row: Batch, x: Array, held: Array, softness: float = 0.0) -> None:
        self._origin = (row, x.copy(), held, softness)
        self.softness = softness
        with np.errstate(all="ignore"):
            self.point = row.evaluate(x[None], softness)
            hessian = self.point.derivatives(True)[1]
            self.idle = idle(hessian, row.likelihood.parameters.optional)[0]
            held = held | self.idle
            self.held = held
            chosen = curvatures(row, x, held, self.point, hessian)
            curvature = chosen.hessian
            self.degenerate = np.zeros(len(x), bool)
            diagonal = np.abs(curvature.diagonal[0]) * ~held
            self._invert(curvature, 0.0)
            if not self.definite or (self.variances * diagonal).max(initial=0) > _SUSPICIOUS:
                fisher = chosen.fisher or self.point.derivatives(False)[1]
                self._find_degenerate(curvature, fisher, diagonal, row.likelihood.constraints.widths == np.inf)
            self.degenerate |= chosen.flat
            self.inflation = np.ones(len(x))  # how much event weights raise each variance
            self._excess = self.point.excess_variance()
            if self._excess:
                unweighted = self.variances
                self.factorisation = Sandwich(self.factorisation, *self._excess, len(x))
                self.variances = self.factorisation.variances()[0]
                self.inflation = np.where(held, 1.0, self.variances / unweighted) * chosen.inflation
        self.variances[held] = 0.0

    def __reduce__(self) -> tuple[type[Self], tuple[Batch, Array, Array, float]]:
        """The engine's factors cannot be sent, so another process finds them again."""
        return type(self), self._origin

    def _invert(self, curvature: Curvature, ridge: Array | float) -> None:
        self._curvature = curvature
        self._shift = np.where(self.held, PIN, ridge)[None]
        self.factorisation = curvature.factorise(self._shift)
        self.definite = bool(self.factorisation.definite[0])
        self.variances = self.factorisation.variances()[0]

    def _find_degenerate(self, curvature: Curvature, fisher: Curvature, diagonal: Array, unconstrained: Array) -> None:
        """The Fisher matrix is singular to rounding along a flat direction: there a tiny ridge sets the variance."""
        scale = unconstrained * np.where(fisher.diagonal[0] > 0, fisher.diagonal[0], 1.0)

        def variances_with(ridge: float) -> Array:
            variances: Array = fisher.factorise(np.where(self.held, PIN, ridge * scale)[None]).variances()[0]
            return variances

        follows_ridge = variances_with(_TINY_RIDGE / 10) > 1.5 * variances_with(_TINY_RIDGE)
        self.degenerate = follows_ridge & ~self.held
        if self.definite:
            self.degenerate &= self.variances * diagonal > _SUSPICIOUS
        if not self.degenerate.any():
            return
        for ridge in _MENDING_RIDGES:
            self._invert(curvature, self.degenerate * ridge * scale)
            if self.definite:
                break

    def variance_holding(self, position: int, others: Array) -> float:
        """The variance of one parameter if the ``others`` were fixed."""
        with np.errstate(all="ignore"):
            factorisation = self._curvature.factorise(np.where(others, PIN, self._shift))
            if self._excess:
                factorisation = Sandwich(factorisation, *self._excess, len(others))
            return float(factorisation.solve(np.eye(1, len(others), position)[..., None])[0, position, 0])

    def unweighted_block(self, positions: Array) -> Array:
        """The covariance of these parameters as it would be if event weights did not raise it."""
        units = (np.arange(len(self.held))[:, None] == positions) * ~self.held[:, None] * 1.0
        with np.errstate(all="ignore"):
            block = self._curvature.factorise(self._shift).solve(units[None])[0][positions]
            # The curvature of an edge allows for the weights already.
            scales = np.sqrt(self.variances[positions] / self.inflation[positions] / block.diagonal())
        scales[self.held[positions]] = 0.0
        scaled: Array = block * np.outer(scales, scales)
        return scaled

    def times(self, right: Array) -> Array:
        """The covariance times ``right`` [parameters, columns]."""
        with np.errstate(all="ignore"):
            solved: Array = self.factorisation.solve((right * ~self.held[:, None])[None])[0] * ~self.held[:, None]
        return solved

    def block(self, rows: Array, columns: Array) -> Array:
        if len(rows) < len(columns):
            return self.block(columns, rows).T
        block = np.empty((len(rows), len(columns)))
        for first in range(0, len(columns), _COLUMNS):
            chunk = slice(first, first + _COLUMNS)
            block[:, chunk] = self.times(np.arange(len(self.held))[:, None] == columns[chunk])[rows]
        return block
