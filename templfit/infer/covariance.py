"""The covariance at a minimum: the inverse of the exact Hessian on the parameters that are free to move."""

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.protocol import Curvature, Factorisation
from templfit.optimize.batch import Batch
from templfit.optimize.edge_errors import curvatures
from templfit.optimize.edge_frame import LowRankSum
from templfit.optimize.step import PIN

_SUSPICIOUS = 1e5  # variance times curvature
_COLUMNS = 512  # solved for at once


def idle(curvature: Curvature, optional: Array) -> Array:
    """[N, parameters]: those of the pdfs that were not chosen, which have no effect, and the index, with no slope."""
    found = np.zeros(curvature.diagonal.shape, bool)
    found[:, optional] = np.abs(curvature.diagonal[:, optional]) < 1e-50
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
        self.softness = softness
        with np.errstate(all="ignore"):
            self.point = row.evaluate(x[None], softness)
            hessian = self.point.derivatives(True)[1]
            self.idle = idle(hessian, row.likelihood.parameters.optional)[0]
            held = self.held = held | self.idle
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
                self.factorisation, plain = Sandwich(self.factorisation, *self._excess, len(x)), self.variances
                self.variances = self.factorisation.variances()[0]
                self.inflation = np.where(held, 1.0, self.variances / plain) * chosen.inflation
        self.variances[held] = 0.0

    def _invert(self, curvature: Curvature, ridge: Array | float) -> None:
        self._curvature, self._shift = curvature, np.where(self.held, PIN, ridge)[None]
        self.factorisation = curvature.factorise(self._shift)
        self.definite, self.variances = bool(self.factorisation.definite[0]), self.factorisation.variances()[0]

    def _find_degenerate(self, curvature: Curvature, fisher: Curvature, diagonal: Array, unconstrained: Array) -> None:
        """The Fisher matrix is singular to rounding along a flat direction: there a tiny ridge sets the variance."""
        scale = unconstrained * np.where(fisher.diagonal[0] > 0, fisher.diagonal[0], 1.0)
        weak, strong = (
            fisher.factorise(np.where(self.held, PIN, r * scale)[None]).variances()[0] for r in (1e-13, 1e-12)
        )
        unsure = (not self.definite) | (self.variances * diagonal > _SUSPICIOUS)
        self.degenerate = (weak > 1.5 * strong) & unsure & ~self.held
        for ridge in (1e-7, 1e-4) if self.degenerate.any() else ():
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
