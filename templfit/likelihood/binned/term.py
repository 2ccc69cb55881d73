"""All bins of a model, as one term of its likelihood."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.engine.compiled import NOTHING, latest_multipliers, yields_at
from templfit.likelihood.binned.far import FarStarts
from templfit.likelihood.binned.lowering import Lowering
from templfit.likelihood.binned.screening import Screening
from templfit.likelihood.binned.sums import SampleSums
from templfit.likelihood.binned.table import Tabulation
from templfit.likelihood.binned.turns import may_turn, plan_sweeps
from templfit.likelihood.counts import Bins
from templfit.likelihood.data import Data
from templfit.likelihood.kernel import Kernel
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.selection import Selection
from templfit.likelihood.steps import FormulaSteps
from templfit.likelihood.term import Term
from templfit.model.declared_model import DeclaredModel

if TYPE_CHECKING:
    from templfit.likelihood.envelopes import Envelopes

# A bin is at a wall if it expects fewer events than this, and less than this part of what its samples could give.
_WALL = 1e-5
_WALL_PART = 1e-3


class BinnedTerm(Term):
    def __init__(
        self,
        declared: DeclaredModel,
        lowering: Lowering,
        tabulation: Tabulation,
        kernel: Kernel,
        bins: Bins,
        pois: Sequence[str],
        envelopes: Envelopes | None,
    ) -> None:
        parameters = lowering.parameters
        self.bins = bins
        self.fitted = np.ones(bins.size, bool)
        self.pdf_samples = lowering.pdf_samples
        self.edge_finders = lowering.edge_finders
        if kernel.formulas.stepping.size and (steps := FormulaSteps(kernel.formulas, parameters)).movers.size:
            self.edge_finders = [*lowering.edge_finders, steps]
        self._sample_counts = [len(channel.samples) for channel in declared.channels]
        self._envelopes = envelopes
        self._pois = parameters.positions(parameters.present(pois))
        hunted = [position for sample in self.pdf_samples for peak in sample.peaks for position in peak.positions]
        self._may_turn = may_turn(kernel, lowering.arguments, parameters, kernel.tables.constraints, self._pois, hunted)
        self._take(tabulation, kernel, parameters)

    def with_numbers(self, tabulation: Tabulation, kernel: Kernel, parameters: Parameters) -> Self:
        """The same samples and modifiers, with other yields."""
        other = copy.copy(self)
        other._take(tabulation, kernel, parameters)
        return other

    def _take(self, tabulation: Tabulation, kernel: Kernel, parameters: Parameters) -> None:
        constraints = kernel.tables.constraints
        self.tabulation = tabulation
        self.kernel = kernel
        self.sums = SampleSums(kernel, tabulation, self.bins, self._sample_counts)
        self.screening = Screening(tabulation.curved, FarStarts(parameters, constraints, tabulation.curved, self._pois))
        self.sweeps = plan_sweeps(self._may_turn, kernel, parameters, constraints, self._pois, self._envelopes)

    def without(self, mask: Selection) -> Self:
        other = copy.copy(self)
        other.fitted = ~mask.bins
        return other

    def walls(self, x: Array, softness: float) -> list[str]:
        """At the first point."""
        with self.kernel.room() as room:
            (yields,) = yields_at(room.total, x[:1], softness)
            multipliers = latest_multipliers(room.total)
        sizes = np.abs(multipliers) * (np.abs(self.kernel.table.nominals) + self.kernel.table.reaches)
        uncancelled = np.bincount(self.tabulation.cell_bins, sizes, self.bins.size)
        is_pushed = (yields < np.minimum(_WALL, _WALL_PART * uncancelled)) & ((uncancelled > NOTHING) | (yields < 0))
        return self.bins.names(is_pushed & self.fitted & ~self.bins.gaussian & (self.bins.floors <= 0))

    def impossible(self, x: Array, data: Data, softness: float) -> list[str]:
        """At the first point."""
        (yields,) = self.kernel.yields(x[:1], softness)
        return self.bins.names(~np.isfinite(self.bins.deviance(yields, data.counts[0], softness)) & self.fitted)

    def constant(self, data: Data) -> Array:
        constant: Array = self.bins.saturated(data.counts)[:, self.fitted].sum(axis=1)
        return constant

    def expect(self, x: Array, data: Data) -> Data:
        return replace(data, counts=self.kernel.counts(x))

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int, data: Data) -> Data:
        return replace(data, counts=self.bins.draw(generators, self.kernel.counts(x), count))

    def rates(self, expected: Data) -> Array:
        return expected.counts[:, self.fitted & ~self.bins.gaussian]

    def check(self, data: Data) -> None:
        stray = self.tabulation.never_filled & (data.counts > 0).any(axis=0) & self.fitted & ~self.bins.gaussian
        if names := self.bins.names(stray):
            raise InputError(f"events are observed where the model always predicts none: {listing(names)}")
