"""What the pdf of an unbinned channel predicts. This runs on numbers, on jets, and in a trace."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array, Plain
from templfit.base.caching import cached_property
from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, linear, plain
from templfit.likelihood.analytic.compiled import CompiledPdf, observable_from
from templfit.likelihood.analytic.positivity import Positivity
from templfit.likelihood.analytic.screen import movable_peaks
from templfit.likelihood.events import REPRESENTATIVES, Events
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.space import EventSpace, Ranges
from templfit.model.declared import Declared
from templfit.model.events import UnbinnedChannel
from templfit.model.pdfs.composite import Sum
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.quadrature import LARGEST
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.rescaling import Rescalable, Restricted
from templfit.model.pdfs.scaled import underflows
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.spectra import Poisson
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.unbounded import require_finite_integral
from templfit.model.pdfs.variables import Observable

Part = tuple[Pdf, Numeric]  # a term of a sum, and its fraction

_CHUNK = 10_240  # events whose numbers stay in the cache
_CHUNK_OF_INTEGRALS = 64  # likewise, if each needs a quadrature
_CHUNK_OF_WINDOWS = 1024  # rows of conditions; a window may need a quadrature although the whole range does not
_REMOTE = 1e-20  # Fit ranges that start with less of the pdf may, during a fit, hold less than a float can.
_PROBE = 7  # events
_LEAST_SOFTNESS = 5e-5  # Below it, the floor under the density would be too small to square.


class Densities(NamedTuple):
    """Of each event, times the pdf's total if it has one."""

    values: Numeric
    are_logarithms: bool


class ChannelDefinition:
    def __init__(self, stated: UnbinnedChannel, declared: Declared, parameters: Parameters) -> None:
        self.name = stated.name
        self.parameters = parameters
        self.named_formulas = declared.formulas
        self.scale = stated.scale or 1.0  # of its yields and weights
        self._has_frequencies = bool(stated.frequencies)
        columns = stated.events or {}
        self.observables = {
            item.name: observable_from(item).seen_at(columns.get(item.name, ())) for item in stated.observables
        }
        self.conditional = sorted(set(stated.conditional))
        self.over = Names(self.observables).difference(self.conditional)  # the observables that the pdf describes
        # Events are fitted in the space's region, and the pdf is normalised in ``region``, which has no conditions.
        self.space = EventSpace(self.observables, Region.of(stated.fit_boxes, self.observables), self.conditional)
        self.selected = self.space.region.outline
        self.ranges = {name: spans for name, spans in self.selected.items() if name in self.over}
        self.region = Region([self.ranges]) if self.space.region.is_product else self.space.region
        if not self.over >= self.region.outline.keys():
            raise InputError("a union of boxes cannot limit a conditional observable")

        self.compiled = CompiledPdf(stated.pdf, self.observables, declared, parameters)
        self.pdf = self.compiled.pdf
        self._is_conditioned = bool(self.pdf.observables - self.over)
        if self.ranges and self._is_conditioned and self.pdf.extended:
            raise InputError(
                "yields cannot refer to the whole range in a fit to part of it with conditional observables"
            )
        if isinstance(self.pdf, Rescalable):
            self.compiled.observables = self._narrowed_observables()
        require_finite_integral(self.pdf, self.compiled.scope(parameters.inits), self.over)
        if not self.pdf.extended and self._ranges_are_remote(parameters.inits):
            self.pdf = Restricted(self.pdf, self.over, self.region)

        self.positivity = Positivity(self.pdf, self.observables, self.over)
        self.peaks = movable_peaks(self.compiled, parameters)
        self._log_volume = np.log(self.compiled.scope(parameters.inits).volume(self.over))

    def _narrowed_observables(self) -> dict[str, Observable]:
        """A lone shape is normalised from the first fit range to the last, whose probability cannot then underflow."""
        narrowed = dict(self.observables)
        for name, spans in self.ranges.items():
            if not narrowed[name].states:
                narrowed[name] = Observable(name, spans[0][0], spans[-1][1]).seen_at(narrowed[name].window)
        return narrowed

    def _ranges_are_remote(self, x: Array) -> bool:
        with np.errstate(all="ignore"):
            scope = self.compiled.scope(x)
            return bool(0 <= plain(self.accepted(scope.filled() if self._is_conditioned else scope)) < _REMOTE)

    @cached_property
    def _chunk(self) -> int:
        """The events that NumPy takes at once."""
        scope = self.compiled.scope(self.parameters.inits, 1)
        with np.errstate(all="ignore"):
            self.densities(scope.at(self.sample_points(_PROBE)))
            if self._is_conditioned and scope.known.pop(LARGEST, None):  # Norms that serve all events are known now.
                self.densities(scope.at(self.sample_points(_PROBE)))
        return _CHUNK_OF_INTEGRALS if self._is_conditioned and LARGEST in scope.known else _CHUNK

    def sample_points(self, count: int) -> dict[str, Array]:
        """Evenly spread, for a trial of the pdf."""
        parts = np.arange(1, count + 1) / (count + 1)
        windows = {name: item.window for name, item in self.observables.items()}
        return {name: low + (high - low) * parts for name, (low, high) in windows.items()}

    def select(self, columns: Mapping[str, ArrayLike], weights: ArrayLike | None) -> tuple[Events, list[str]]:
        """The events that the fit can use, and what there is to say of the others."""
        events = Events({name: np.asarray(columns[name], float) for name in self.observables})
        usable, notes = self.space.inside(events)
        if weights is not None:
            events.weights = np.asarray(weights, float)
            events.is_weighted = not self._has_frequencies and bool((events.weights != 1).any())
            usable &= events.weights != 0
        if not usable.all():
            events = events[usable]
            events.kept = usable
        if self.scale != 1:
            events.weights = events.every_weight() * self.scale
        return events, [f"channel {self.name!r}: {note}" for note in notes]

    # What the pdf predicts

    def accepted(self, scope: Scope) -> Numeric:
        """The probability of the fit ranges."""
        if not self.ranges:
            return 1.0
        if self._is_conditioned or self not in scope.known:
            where = scope if self._is_conditioned else scope.alone()
            boxes = self.region.boxes(scope, self.over)
            scope.known[self] = sum(self.pdf.evaluate(where, self.over, box) for box in boxes)
        probability: Numeric = scope.known[self]
        return probability

    def predicted(self, scope: Scope) -> Numeric:
        """The number of events in the fit ranges; 0 if the pdf does not say."""
        if not self.pdf.extended:
            return 0.0
        if not self.ranges:
            return self._factor(scope) * self.scale
        # Not the total times the probability of the ranges, which has no value where all yields are 0.
        boxes = self.region.boxes(scope, self.over)
        return sum(self.pdf.intensity(scope.alone(), self.over, box, self.scale) for box in boxes)

    def is_one_measurement(self, events: Events) -> bool:
        """Whether its data are a single row of measured values, as those of a constraint are."""
        return not self.pdf.extended and bool(np.isclose(events.sums[0], 1))

    def poisson_means(self, x: Array) -> list[float]:
        """The expected values of those observables that are counts."""
        scope = self.compiled.scope(x)
        means = [part.term("mean") for part in self.pdf.walk() if isinstance(part, Poisson)]
        return [float(plain(scope.term(mean))) for mean in means if not mean.observables]

    def expected_in(
        self,
        scope: Scope,
        events: Events,
        box: Box,
        slices: Ranges | None = None,
        part: Part | None = None,
        most_rows: int = REPRESENTATIVES,
    ) -> Numeric:
        """The events of the pdf, or of one of its parts, at the points of the scope and within the box and the slices.

        Conditional observables are distributed as in ``events``, for which up to ``most_rows`` rows stand.
        """
        averaged = [name for name in self.conditional if name in self.pdf.observables and name not in scope.points]
        if not averaged:
            count = self.scale if self.pdf.extended else events.sums[0]
            return self._for_one_row(scope, box, slices, part) * float(count)
        ndim = max([scope.ndim, *(np.ndim(end) for ends in box.values() for end in ends)])
        on_new_axis = (-1, *[1] * ndim)
        rows = events.representatives(averaged, most_rows)
        scale = self.scale / rows.sums[0] if self.pdf.extended else 1.0
        total: Numeric = 0.0
        for chunk in rows.chunks(REPRESENTATIVES if ndim or self._chunk < _CHUNK else _CHUNK_OF_WINDOWS):
            given = scope.at({name: column.reshape(on_new_axis) for name, column in chunk.columns.items()})
            weights = chunk.every_weight().reshape(on_new_axis) * scale
            total = total + linear(partial(_summed_rows, weights), self._for_one_row(given, box, slices, part))
        return total

    def _for_one_row(self, scope: Scope, box: Box, slices: Ranges | None, part: Part | None) -> Numeric:
        """The scope has the conditions. The result adds up to the yield, or to 1 if there is none."""
        pdf, share = part or (self.pdf, 1.0)
        factor = self._factor(scope) * share

        def integral(limits: Ranges, box: Box) -> Numeric:
            whole = scope.whole(self.over.difference(box, limits, scope.points))
            return pdf.evaluate_ranges(scope, self.over, limits, {**whole, **box})

        return self.region.within(slices or {}).summed(integral, scope.points, box) * factor

    def densities(self, scope: Scope) -> Densities:
        """A sum is quickest without logarithms, unless it underflows."""
        pdf = self.pdf
        if isinstance(pdf, Sum):
            if pdf.extended:
                densities = pdf.intensity(scope, self.over, {})
            else:
                densities = pdf.evaluate(scope, self.over, {}, 1 / self.accepted(scope))
            if not underflows(densities):
                return Densities(densities, are_logarithms=False)
        return Densities(pdf.log_density(scope, self.over, self._factor(scope)), are_logarithms=True)

    @staticmethod
    def is_softened(softness: float) -> bool:
        """Whether the densities are."""
        return softness > _LEAST_SOFTNESS

    def softened_densities(self, scope: Scope, softness: float, events: float) -> Densities:
        """Far above a floor this is the logarithm; below it, it still falls, also where the density is negative."""
        floor = np.exp(-(softness**-0.5) - self._log_volume)
        if self.pdf.extended:
            floor *= events
        scaled = self.pdf.evaluate(scope, self.over, {}, self._factor(scope) / (2 * floor))
        return Densities(np.arcsinh(scaled) + np.log(floor), are_logarithms=True)

    def _factor(self, scope: Scope) -> Numeric:
        """What the normalised pdf is multiplied by in the likelihood."""
        return self.pdf.total(scope) if self.pdf.extended else 1 / self.accepted(scope)


def _summed_rows(weights: Array, values: Plain) -> Plain:
    total: Plain = (values * weights).sum(axis=0)
    return total
