"""All bins of a model, as one term of its likelihood."""

from __future__ import annotations  # so that numpy.random is imported only when it is used

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.likelihood.binned.evaluation import BinnedPoint
from templfit.likelihood.binned.kernel import Kernel
from templfit.likelihood.binned.lowering import Lowering
from templfit.likelihood.binned.screening import Screening
from templfit.likelihood.binned.sums import SampleSums
from templfit.likelihood.binned.turns import may_turn, plan_sweeps
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.counts import Bins
from templfit.likelihood.data import Data
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.selection import Selection
from templfit.likelihood.steps import FormulaSteps
from templfit.likelihood.term import Term
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel

# A matrix of low rank pays if there are fewer bins than this for each parameter, and its Jacobian is this small.
_FEW_BINS = 0.6
_SMALL_JACOBIAN = 1e5


class BinnedTerm(Term):
    def __init__(
        self, declared: DeclaredModel, parameters: Parameters, constraints: Constraints, bins: Bins, pois: Sequence[str]
    ) -> None:
        self.bins = bins
        self.masked: Array | None = None  # None, for speed, if no bin is
        lowering = Lowering(declared.declared, parameters)
        regions = lowering.regions(declared.channels)
        formulas = lowering.formulas
        self.pdf_samples = lowering.pdf_samples
        self.edge_finders = lowering.edge_finders
        if formulas.stepping.size and (steps := FormulaSteps(formulas, parameters)).movers.size:
            self.edge_finders = [*lowering.edge_finders, steps]

        elsewhere = [parameters.positions(declared.declared.of_events), *(block.index for block in constraints.blocks)]
        self.kernel = Kernel(regions, formulas, parameters.size, elsewhere, _floor(declared.channels))
        self.footprints = [stack.footprint for stack in self.kernel.stacks]
        self.sums = SampleSums(self.kernel, bins, [len(channel.samples) for channel in declared.channels])
        self._never_filled = self.kernel.never_filled()
        has_few_bins = bins.size < _FEW_BINS * parameters.size and bins.size * parameters.size < _SMALL_JACOBIAN
        self.has_low_rank = has_few_bins and not formulas

        poi_positions = parameters.positions(parameters.present(pois))
        beside_events = bool(declared.unbinned_channels) or any(sample.at_centres for sample in self.pdf_samples)
        self._screening = Screening(self.kernel, parameters, constraints, poi_positions, beside_events)
        hunted = [position for sample in self.pdf_samples for peak in sample.peaks for position in peak.positions]
        candidates = may_turn(self.kernel, parameters, constraints, poi_positions, hunted)
        self.sweeps = plan_sweeps(candidates, self.kernel, parameters, constraints)

    @property
    def fitted(self) -> Array:
        return np.ones(self.bins.size, bool) if self.masked is None else ~self.masked

    def without(self, mask: Selection) -> Self:
        other = copy.copy(self)
        other.masked = mask.bins if mask.bins.any() else None
        return other

    def evaluate(self, x: Array, data: Data, softness: float) -> BinnedPoint:
        return BinnedPoint(self.kernel, self.bins, self.masked, self._screening, x, data, softness)

    def constant(self, data: Data) -> Array:
        constant: Array = self.bins.saturated(data.counts)[:, self.fitted].sum(axis=1)
        return constant

    def expect(self, x: Array, data: Data) -> Data:
        return replace(data, counts=self.kernel.counts(x))

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int, data: Data) -> Data:
        means = self.kernel.many_counts(x)
        by_generator = [means] * len(generators) if len(x) == 1 else np.split(means, len(generators))
        drawn = [self.bins.draw(rng, part, count) for rng, part in zip(generators, by_generator, strict=True)]
        return replace(data, counts=np.concatenate(drawn))

    def rates(self, expected: Data) -> Array:
        return expected.counts[:, self.fitted & ~self.bins.gaussian]

    def check(self, data: Data) -> None:
        stray = self._never_filled & (data.counts > 0).any(axis=0) & self.fitted & ~self.bins.gaussian
        if names := self.bins.names(stray):
            raise InputError(f"events are observed where the model always predicts none: {listing(names)}")


def _floor(channels: Sequence[Channel]) -> Array | None:
    """The least yield of each bin, if any has one."""
    if all(channel.floor is None for channel in channels):
        return None
    floors = [-np.inf if channel.floor is None else channel.floor for channel in channels]
    return np.repeat(np.array(floors, float), [channel.bins for channel in channels])
