"""The sum of the terms: a likelihood of vectors, which knows nothing of how a user names things."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.caching import cached_property
from templfit.base.errors import InputError
from templfit.engine.compiled import hessians_at, slopes_at, values_at
from templfit.likelihood.binned.lowering import Lowering
from templfit.likelihood.binned.screening import grid_of
from templfit.likelihood.binned.table import Tabulation
from templfit.likelihood.binned.term import BinnedTerm
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.counts import Bins
from templfit.likelihood.curvature import BlockCurvature
from templfit.likelihood.data import Data
from templfit.likelihood.excerpt import Excerpt
from templfit.likelihood.kernel import FitRoom, Kernel, Tables
from templfit.likelihood.leads import NO_ROWS, Hideouts, Leads, Starts
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.prior import ConstraintTerm
from templfit.likelihood.protocol import Curvature, EdgeFinder
from templfit.likelihood.selection import Selection
from templfit.likelihood.sweeps import Sweeps
from templfit.likelihood.term import Derivatives, PythonTerm, Term, TermPoint
from templfit.model.declared_model import DeclaredModel
from templfit.model.samples import SampleKey

if TYPE_CHECKING:  # Each takes long to import, and a model of templates needs none.
    from templfit.likelihood.analytic.bins import PdfBins
    from templfit.likelihood.analytic.centres import CentreTerm
    from templfit.likelihood.envelopes import Envelopes
    from templfit.likelihood.unbinned.term import EventTerm

MAX_SHARED = 15_811  # parameters in the dense part of the Hessian, which then takes 2 GB
_BATCH_NUMBERS = 800_000  # that the points of a batch take together
_EVENTS_BATCH_SIZE = 64  # Events are evaluated point by point, so this only spreads the minimiser's overhead.
_VECTORS = 8  # of parameters, that a minimiser keeps for each point


@dataclass(frozen=True, eq=False)
class Terms:
    parameters: Parameters
    constraints: Constraints
    kernel: Kernel
    binned: BinnedTerm | None
    centres: "CentreTerm | None"
    events: "EventTerm | None"
    batch_size: int
    categories: "_Categories | None"
    mask: Selection | None = None

    @classmethod
    def compile(
        cls,
        declared: DeclaredModel,
        parameters: Parameters,
        constraints: Constraints,
        bins: Bins,
        pois: Sequence[str],
        whole: "_Categories | None" = None,
        dense: Container[SampleKey] = (),
    ) -> Self:
        """``whole`` is given for a category of another model. The ``dense`` samples keep their empty cells."""
        categories = whole
        if whole is None and parameters.discrete:
            categories = _Categories(declared, parameters, constraints, bins, pois)
        lowering = Lowering(declared.declared, parameters, categories.pdfs if categories else {})
        regions = lowering.regions(declared.channels, dense)
        centres = None
        if lowering.shortfalls:
            from templfit.likelihood.analytic.centres import CentreTerm

            centres = CentreTerm(lowering.centre_samples, lowering.shortfalls, bins)
        events = None
        if declared.unbinned_channels:
            from templfit.likelihood.unbinned.term import EventTerm

            events = EventTerm(declared, parameters)

        footprints = [footprint for term in (centres, events) if term for footprint in term.footprints]
        other_blocks = [*(block.index for block in constraints.blocks), *footprints]
        if declared.channels or lowering.formulas:
            tabulation = Tabulation(regions, bins, parameters.size, lowering.formulas, other_blocks)
        else:
            tabulation = Tabulation.without_bins(parameters.size, other_blocks)
        table = tabulation.table
        shared = table.pattern.shared_count
        if shared > MAX_SHARED:
            raise InputError(f"{shared:,} shared parameters are above the limit of {MAX_SHARED:,}")
        grid = grid_of(table, tabulation.curved, constraints)
        can_stiffen = not (tabulation.has_low_rank or footprints or np.any(table.is_renormalised))
        kernel = Kernel(Tables(table, grid, constraints, lowering.formulas, tabulation.has_low_rank, can_stiffen))
        if not declared.channels:
            return cls(parameters, constraints, kernel, None, centres, events, _EVENTS_BATCH_SIZE, categories)
        envelopes = categories.envelopes if categories else None
        binned = BinnedTerm(declared, lowering, tabulation, kernel, bins, pois, envelopes)
        factors = shared**2 + int(np.dot(table.pattern.private, np.diff(table.pattern.column_starts)))
        numbers = tabulation.numbers + factors + _VECTORS * parameters.size
        batch_size = max(1, _BATCH_NUMBERS // numbers)
        return cls(parameters, constraints, kernel, binned, centres, events, batch_size, categories)

    def with_numbers(self, tabulation: Tabulation, parameters: Parameters, constraints: Constraints) -> Self:
        """The same samples and modifiers, with other yields."""
        assert self.binned is not None
        kernel = Kernel(self.kernel.tables._replace(bins=tabulation.table, constraints=constraints))
        binned = self.binned.with_numbers(tabulation, kernel, parameters)
        return replace(self, parameters=parameters, constraints=constraints, kernel=kernel, binned=binned)

    @cached_property
    def all(self) -> list[Term]:
        return [term for term in (ConstraintTerm(self.constraints), self.binned, self.centres, self.events) if term]

    @cached_property
    def in_python(self) -> list[PythonTerm]:
        centres = self.centres if self.centres and self.centres.in_python else None
        return [term for term in (centres, self.events) if term]

    @cached_property
    def _is_fitted(self) -> Array:
        return self.binned.fitted[None].astype(float) if self.binned else np.zeros((1, 0))

    def room_for(self, data: Data) -> FitRoom:
        room = self.kernel.room_for(data, self._is_fitted)
        if self.centres:
            room.total.use_shortfalls(self.centres.table, self.centres.weights(data))
        return room

    def without(self, mask: Selection) -> Self:
        """The terms that fit all but ``mask``."""
        return replace(
            self,
            binned=self.binned.without(mask) if self.binned else None,
            centres=self.centres.without(mask) if self.centres else None,
            events=self.events.without(mask) if self.events else None,
            mask=mask,
        )

    @property
    def envelopes(self) -> "Envelopes | None":
        return self.categories.envelopes if self.categories else None

    def category(self, number: int, data: Data) -> tuple["Terms", Data]:
        terms, excerpt = self._masked_categories[number]
        return terms, excerpt.data(data)

    @cached_property
    def _masked_categories(self) -> list[tuple["Terms", Excerpt]]:
        assert self.categories is not None
        if not self.mask:
            return self.categories.compiled
        return [(terms.without(excerpt.mask(self.mask)), excerpt) for terms, excerpt in self.categories.compiled]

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
        return bool(self.events or self.sweeps or self.kernel.formulas)

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> "TotalPoint":
        return TotalPoint(self, x, data, softness)

    def compiled(self, data: Data) -> FitRoom | None:
        if self.centres and self.centres.in_python:
            return None
        room = self.room_for(data)
        if self.events:
            room.total.use_events(self.events.calls(data))
        return room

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


class _Categories:
    """Each is compiled alone when a fit first needs that."""

    def __init__(
        self, declared: DeclaredModel, parameters: Parameters, constraints: Constraints, bins: Bins, pois: Sequence[str]
    ) -> None:
        from templfit.likelihood.envelopes import Envelopes

        self.envelopes = Envelopes.of(declared, parameters, pois)
        self.pdfs: dict[SampleKey, PdfBins] = {}  # of the samples, so that each is traced once
        self._declared = declared
        self._parameters = parameters
        self._constraints = constraints
        self._bins = bins
        self._pois = pois

    @cached_property
    def compiled(self) -> list[tuple[Terms, Excerpt]]:
        found = []
        for category in self.envelopes.categories:
            excerpt = Excerpt.of(self._declared, self._bins, category.channels)
            bins = Bins.of(excerpt.declared)
            terms = Terms.compile(excerpt.declared, self._parameters, self._constraints, bins, self._pois, self)
            found.append((terms, excerpt))
        return found


class TotalPoint:
    """The sum at a batch of points. ``Evaluation`` explains the members. Each is found when it is asked for."""

    def __init__(self, terms: Terms, x: Array, data: Data, softness: float) -> None:
        self._terms = terms
        self._x = x.copy()
        self._data = data
        self._softness = softness
        self._value: Array | None = None
        self._count = len(x) if len(data) == 1 else len(data)  # A single point or data set stands for any number.

    @cached_property
    def _in_python(self) -> list[TermPoint]:
        with np.errstate(all="ignore"):
            return [term.evaluate(self._x, self._data, self._softness) for term in self._terms.in_python]

    @property
    def value(self) -> Array:
        if self._value is None:  # In Python 3.11 a cached property has one lock, for which all threads would queue.
            self._value = self._find_value()
        return self._value

    def _find_value(self) -> Array:
        with self._terms.room_for(self._data) as room:
            value = values_at(room.total, self._x, self._count, self._softness)
        for point in self._in_python:
            value = np.fmin(value + point.value, np.inf)  # NaN becomes infinite
        return value

    def _with_python_terms(self, gradient: Array, exact: bool) -> Derivatives:
        total = Derivatives(exact, gradient, [])
        for point in self._in_python:
            point.add_derivatives(total)
        return total

    def gradient(self) -> Array:
        with self._terms.room_for(self._data) as room:
            _, gradient, _ = slopes_at(room.total, self._x, self._count, self._softness)
        return self._with_python_terms(gradient, exact=False).gradient

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        with self._terms.room_for(self._data) as room:
            gradient, hessians = hessians_at(room.total, self._x, self._count, self._softness, exact)
        blocks = self._with_python_terms(gradient, exact).blocks
        for block, matrices in enumerate(blocks, self._terms.kernel.table.pattern.blocks - len(blocks)):
            for hessian, matrix in zip(hessians, matrices, strict=True):
                hessian.set_block(block, matrix)
        return gradient, BlockCurvature(hessians)

    def misfit(self) -> Array:
        with self._terms.room_for(self._data) as room:
            values, _, misfits = slopes_at(room.total, self._x, self._count, self._softness)
        for point in self._in_python:
            values += point.value
            misfits += point.misfit()
        return np.where(values < np.inf, misfits, np.inf)

    def leads(self, reach: float, low: Array, high: Array) -> Leads:
        terms = self._terms
        found = []
        if terms.binned:
            with terms.room_for(self._data) as room:
                auxiliary = self._data.auxiliary
                found.append(
                    terms.binned.screening.leads(room.screen, terms, self._x, auxiliary, self._softness, reach)
                )
        if terms.has_peaks:
            found.append(Leads(terms.peak_starts(self._x, self._data, low, high, reach)))
        return Leads.join(found) if found else Leads(Starts(NO_ROWS, self._x[:0]))

    def hideouts(self, low: Array, high: Array) -> Hideouts:
        return self._terms.hideouts(self._x, self._data, low, high)

    def walls(self) -> list[str]:
        of_bins = self._terms.binned.walls(self._x, self._softness) if self._terms.binned else []
        return of_bins + [place for point in self._in_python for place in point.walls()]

    def impossible(self) -> list[str]:
        of_bins = self._terms.binned.impossible(self._x, self._data, self._softness) if self._terms.binned else []
        return of_bins + [place for point in self._in_python for place in point.impossible()]

    def excess_variance(self) -> tuple[Array, Array] | None:
        """Only events have weights, so at most one term has any."""
        return next(filter(None, (point.excess_variance() for point in self._in_python)), None)
