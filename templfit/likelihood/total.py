"""The sum of the terms: a likelihood of vectors, which knows nothing of how a user names things."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.counts import Bins
from templfit.likelihood.curvature import CACHED_NUMBERS, Pattern
from templfit.likelihood.data import Data
from templfit.likelihood.leads import NO_ROWS, Hideouts, Leads, Starts
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.prior import ConstraintTerm
from templfit.likelihood.protocol import Curvature, EdgeFinder
from templfit.likelihood.selection import Selection
from templfit.likelihood.sweeps import Sweeps
from templfit.likelihood.term import Derivatives, Matrix, Search, Term
from templfit.model.declared_model import DeclaredModel

if TYPE_CHECKING:  # Each takes long to import, and most models need only one.
    from templfit.likelihood.analytic.centres import CentreTerm
    from templfit.likelihood.binned.term import BinnedTerm
    from templfit.likelihood.unbinned.term import EventTerm

MAX_SHARED = 15_811  # parameters in the dense part of the Hessian, which then takes 2 GB
_EVENTS_BATCH_SIZE = 64  # Events are evaluated point by point, so this only spreads the minimiser's overhead.
_VECTORS = 8  # of parameters, that a minimiser keeps for each point


@dataclass(frozen=True, eq=False)
class Terms:
    parameters: Parameters
    constraints: Constraints
    binned: "BinnedTerm | None"
    centres: "CentreTerm | None"
    events: "EventTerm | None"
    pattern: Pattern  # of the Hessian

    @classmethod
    def compile(
        cls, declared: DeclaredModel, parameters: Parameters, constraints: Constraints, bins: Bins, pois: Sequence[str]
    ) -> Self:
        binned = None
        if declared.channels:
            from templfit.likelihood.binned.term import BinnedTerm

            binned = BinnedTerm(declared, parameters, constraints, bins, pois)
        centres = None
        if binned and (at_centres := [sample for sample in binned.pdf_samples if sample.at_centres]):
            from templfit.likelihood.analytic.centres import CentreTerm

            centres = CentreTerm(at_centres, bins)
        events = None
        if declared.unbinned_channels:
            from templfit.likelihood.unbinned.term import EventTerm

            events = EventTerm(declared, parameters)
        terms = _in_order(constraints, binned, centres, events)
        footprints = [footprint for term in terms for footprint in term.footprints]
        if binned:
            formulas = binned.kernel.formulas
            pattern = Pattern(footprints, parameters.size, len(formulas), formulas.arguments, binned.kernel.each)
        else:
            pattern = Pattern(footprints, parameters.size, 0, NO_ROWS)
        if len(pattern.root) > MAX_SHARED:
            raise InputError(f"{len(pattern.root):,} shared parameters are above the limit of {MAX_SHARED:,}")
        return cls(parameters, constraints, binned, centres, events, pattern)

    @cached_property
    def all(self) -> list[Term]:
        return _in_order(self.constraints, self.binned, self.centres, self.events)

    def without(self, mask: Selection) -> Self:
        """The terms that fit all but ``mask``."""
        return replace(
            self,
            binned=self.binned.without(mask) if self.binned else None,
            centres=self.centres.without(mask) if self.centres else None,
            events=self.events.without(mask) if self.events else None,
        )

    @cached_property
    def batch_size(self) -> int:
        if not self.binned:
            return _EVENTS_BATCH_SIZE
        numbers = self.binned.kernel.numbers + len(self.pattern.root) ** 2 + _VECTORS * self.parameters.size
        return max(1, CACHED_NUMBERS // numbers)

    @cached_property
    def cheap_steering(self) -> bool:
        return self.pattern.single and self.binned is not None and self.binned.has_low_rank

    @cached_property
    def sweeps(self) -> Sweeps:
        of_bins = self.binned.sweeps if self.binned else {}
        return self.events.sweeps_with(of_bins) if self.events else Sweeps(of_bins)

    @cached_property
    def edge_finders(self) -> Sequence[EdgeFinder]:
        return [finder for term in self.all for finder in term.edge_finders]

    @property
    def depend_on_bounds(self) -> bool:
        """Whether other bounds call for compiling again. Sweeps, steps and hunts are planned within them."""
        return bool(self.events or self.sweeps or (self.binned and self.binned.kernel.formulas))

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> "TotalPoint":
        return TotalPoint(self, x, data, softness)

    def coarse(self, data: Data) -> Data | None:
        return self.events.coarse(data) if self.events else None

    @cached_property
    def has_peaks(self) -> bool:
        samples = self.binned.pdf_samples if self.binned else []
        channels = self.events.channels if self.events else []
        return any(sample.peaks for sample in samples) or any(channel.peaks for channel in channels)

    def peak_starts(self, x: Array, data: Data, low: Array, high: Array, reach: float) -> Starts:
        """One peak can show in bins and in events, so its hunt belongs to no single term."""
        from templfit.likelihood.hunt.search import peak_starts

        event_sets = self.events.fitted if self.events else None
        return Starts(*peak_starts(self, self.binned, event_sets, x, data, (low, high), reach))

    def hideouts(self, x: Array, data: Data, low: Array, high: Array) -> Hideouts:
        from templfit.likelihood.hunt.search import hideouts

        return hideouts(self, self.binned, self.events.fitted if self.events else None, x, data, (low, high))


def _in_order(constraints: Constraints, *others: Term | None) -> list[Term]:
    """The constraints come first, since the low-rank matrix of the bins builds on their diagonal."""
    return [ConstraintTerm(constraints), *(term for term in others if term)]


class TotalPoint:
    """The sum at a batch of points. ``Evaluation`` explains the members."""

    def __init__(self, terms: Terms, x: Array, data: Data, softness: float) -> None:
        self._terms = terms
        self._x = x
        self._data = data
        self._points = [term.evaluate(x, data, softness) for term in terms.all]
        value = self._points[0].value
        for point in self._points[1:]:
            value = value + point.value
        self.value: Array = np.fmin(value, np.inf)  # NaN becomes infinite

    def _summed(self, wanted: Matrix) -> Derivatives:
        total = Derivatives(self._terms.pattern, len(self.value), wanted)
        for point in self._points:
            point.add_derivatives(total)
        return total

    def gradient(self) -> Array:
        return self._summed(Matrix.NONE).gradient

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        total = self._summed(Matrix.HESSIAN if exact else Matrix.FISHER)
        return total.gradient, total.curvature()

    def steering(self) -> tuple[Array, Curvature]:
        total = self._summed(Matrix.LOW_RANK if self._terms.cheap_steering else Matrix.FISHER)
        return total.gradient, total.curvature()

    def misfit(self) -> Array:
        misfits = sum((point.misfit() for point in self._points), np.zeros(1))
        return np.where(self.value < np.inf, misfits, np.inf)

    def leads(self, reach: float, low: Array, high: Array) -> Leads:
        search = Search(self._terms, self, reach)
        found = [leads for point in self._points if (leads := point.leads(search))]
        if self._terms.has_peaks:
            found.append(Leads(self._terms.peak_starts(self._x, self._data, low, high, reach)))
        return Leads.join(found) if found else Leads(Starts(NO_ROWS, self._x[:0]))

    def hideouts(self, low: Array, high: Array) -> Hideouts:
        return self._terms.hideouts(self._x, self._data, low, high)

    def walls(self) -> list[str]:
        return [place for point in self._points for place in point.walls()]

    def impossible(self) -> list[str]:
        return [place for point in self._points for place in point.impossible()]

    def excess_variance(self) -> tuple[Array, Array] | None:
        """Only events have weights, so at most one term has any."""
        return next(filter(None, (point.excess_variance() for point in self._points)), None)
