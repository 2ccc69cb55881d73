"""The term of the bins at a batch of points."""

from itertools import repeat

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.binned.kernel import Kernel, Prediction
from templfit.likelihood.binned.screening import Screening
from templfit.likelihood.binned.stack import StackPoint
from templfit.likelihood.counts import Bins
from templfit.likelihood.data import Data
from templfit.likelihood.leads import Leads
from templfit.likelihood.term import Derivatives, Matrix, Search, TermPoint

# A bin is at a wall if it expects fewer events than this, and less than this part of what its samples could give.
_WALL = 1e-5
_WALL_PART = 1e-3


class BinnedPoint(TermPoint):
    def __init__(
        self,
        kernel: Kernel,
        bins: Bins,
        masked: Array | None,
        screening: Screening,
        x: Array,
        data: Data,
        softness: float,
    ) -> None:
        self._kernel = kernel
        self._bins = bins
        self._masked = masked
        self._screening = screening
        self._data = data
        self._prediction = Prediction(kernel, x, softness)
        self._deviances = bins.deviance(self._prediction.yields, data.counts, softness)
        if masked is not None:
            self._deviances = np.where(masked, 0, self._deviances)
        self.value = self._deviances.sum(axis=1)

    def _slopes(self, exact: bool) -> tuple[Array, Array]:
        """The first and second derivative of each bin's term, in its yield before the floor."""
        prediction = self._prediction
        first, second = self._bins.slopes(prediction.yields, self._data.counts, exact, prediction.softness)
        if self._kernel.floor is not None:
            second = second * prediction.floor_slope
            if prediction.floor_bend is not None:
                second = second * prediction.floor_slope + (first if exact else np.abs(first)) * prediction.floor_bend
            first = first * prediction.floor_slope
        if self._masked is not None:
            return np.where(self._masked, 0, first), np.where(self._masked, 0, second)
        return first, second

    def add_derivatives(self, total: Derivatives) -> None:
        first, second = self._slopes(total.exact)
        if total.wanted is Matrix.LOW_RANK:
            self._add_low_rank(total, first, second)
            return
        firsts = self._prediction.by_stack(first)
        wants_blocks = total.wanted is not Matrix.NONE
        self._add_gradient(total, firsts, through_jacobian=wants_blocks)
        if wants_blocks:
            self._add_blocks(total, firsts, self._prediction.by_stack(second))

    def _add_gradient(self, total: Derivatives, firsts: list[Array], through_jacobian: bool) -> None:
        prediction = self._prediction
        formulas = self._kernel.formulas
        size = total.pattern.parameters
        parts = list(self._kernel.each(StackPoint.gradient, prediction.points, firsts, repeat(through_jacobian)))
        by_variable = sum(parts[1:], parts[0])
        total.gradient += by_variable[:, :size]
        if formulas:
            by_formula = by_variable[:, size:-1]
            weights = by_formula if total.exact else np.zeros(by_formula.shape)
            jacobian, total.formula_bending = formulas.derivatives(prediction.x, weights, prediction.softness)
            total.formula_jacobian = jacobian
            total.gradient[:, total.pattern.arguments] += (by_formula[:, None] @ jacobian)[:, 0]

    def _add_blocks(self, total: Derivatives, firsts: list[Array], seconds: list[Array]) -> None:
        if_exact = firsts if total.exact else repeat(None)
        for blocks, diagonal in self._kernel.each(StackPoint.curvature, self._prediction.points, seconds, if_exact):
            total.blocks.append(blocks)
            total.diagonal += diagonal

    def _add_low_rank(self, total: Derivatives, first: Array, second: Array) -> None:
        (point,) = self._prediction.points
        jacobian = point.full_jacobian()[:, self._kernel.bin_sources, :-1]
        total.gradient += (first[:, None] @ jacobian)[:, 0]
        total.root = jacobian * np.sqrt(second)[..., None]
        # The bend of each interpolation is the largest part of what the Fisher matrix lacks.
        bends = point.own_curvature(self._prediction.by_stack(first)[0])
        total.diagonal = np.maximum(total.diagonal + bends, 0.5 * total.diagonal)

    def misfit(self) -> Array:
        first, second = self._slopes(False)
        parabolas: Array = np.where(second > 0, first**2 / (2 * second), 0.0).sum(axis=1)
        return parabolas

    def leads(self, search: Search) -> Leads:
        return self._screening.leads(search, self._prediction, self.value, self._data.auxiliary, self._slopes)

    def walls(self) -> list[str]:
        pushed = self._prediction.yields[0] < np.minimum(_WALL, _WALL_PART * self._prediction.uncancelled())
        pushed &= ~self._bins.gaussian
        if self._kernel.floor is not None:
            pushed &= self._kernel.floor <= 0
        if self._masked is not None:
            pushed &= ~self._masked
        return self._bins.names(pushed)

    def impossible(self) -> list[str]:
        return self._bins.names(~np.isfinite(self._deviances[0]))
