"""The binned likelihood at a batch of points."""

from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood import poisson
from templfit.likelihood.binned.screen import Bound, scattered
from templfit.likelihood.binned.stack import StackPoint
from templfit.likelihood.binned.templates import floored
from templfit.likelihood.curvature import BlockCurvature
from templfit.likelihood.data import Data
from templfit.likelihood.lowrank import LowRankCurvature
from templfit.likelihood.protocol import ESTIMATE_MARGIN, NO_SUSPECTS, Curvature

if TYPE_CHECKING:
    from templfit.likelihood.binned.model import BinnedModel

_WALL = 1e-5  # events
_CHEAPER_TO_TRY = 2  # so few suspects cost less to try than to clear
_NO_ROOM = 1e-3  # a value this low leaves no constrained parameter room for a second minimum
# Scattered starts are for models so small that a batch of them costs little more than one fit. Toys get the fewest.
_FEWEST_SCATTERED = 8
_MOST_SCATTERED = 24
_SCATTER_SHARE = 32  # a pair of them for so many points of a batch


class Prediction:
    """The yields of all bins, [N, bins]."""

    def __init__(self, model: "BinnedModel", x: Array, softness: float = 0.0) -> None:
        self.model, self.x, self.softness = model, x, softness
        z = model.formulas.variables(x, softness)
        basis = model.curves.at(z, softness)
        unit_curves = basis.unit_curves() if model.has_shifts else None
        self.points = list(
            model.pattern.each(lambda stack: StackPoint(stack, z, basis, unit_curves, softness), model.stacks)
        )
        parts = [point.yields.reshape(len(x), -1) for point in self.points]
        self.yields = (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)).take(model.bin_sources, axis=1)
        if model.floor is not None:
            self.yields, self.floor_slope, self.floor_bend = floored(self.yields, model.floor, softness or None)

    def by_stack(self, values: Array) -> list[Array]:
        """Per-bin values in the padded shape of each stack."""
        padded = np.zeros((len(values), values.shape[1] + 1))
        padded[:, :-1] = values
        return [padded.take(stack.bins, axis=1) for stack in self.model.stacks]

    def sample_yields(self) -> Array:
        """[N, cells]: channel by channel, then sample by sample."""
        cells = np.zeros((len(self.x), max(stack.cells.max() for stack in self.model.stacks) + 2))
        for point in self.points:
            cells[:, point.stack.cells] = point.cells.yields
        return np.where(np.abs(cells) > poisson.NOTHING, cells, 0.0)[:, :-1]


class BinnedEvaluation(Prediction):
    def __init__(self, model: "BinnedModel", x: Array, data: Data, softness: float) -> None:
        super().__init__(model, x, softness)
        self.data = data
        self.deviances = self._unmasked(model.terms.deviance(self.yields, data.counts, softness))
        value = self.deviances.sum(axis=1) + model.constraints.value(x, data.auxiliary, softness)
        self.value = np.fmin(value, np.inf)  # NaN becomes infinite

    def _unmasked(self, values: Array) -> Array:
        return values if self.model.masked is None else np.where(self.model.masked, 0, values)

    def _slopes(self, exact: bool) -> tuple[Array, Array]:
        """The derivatives of each bin's term in its yield before the floor."""
        first, second = self.model.terms.slopes(self.yields, self.data.counts, exact, self.softness)
        if self.model.floor is not None:
            second = second * self.floor_slope
            if self.floor_bend is not None:
                second = second * self.floor_slope + (first if exact else np.abs(first)) * self.floor_bend
            first = first * self.floor_slope
        return self._unmasked(first), self._unmasked(second)

    def _gradient(self, firsts: list[Array], exact: bool, through_jacobian: bool) -> tuple[Array, Array, list[Array]]:
        """The gradient, the constraints' diagonal, and the Jacobian and bending of the formulas."""
        model, size = self.model, self.x.shape[1]
        parts = list(model.pattern.each(StackPoint.gradient, self.points, firsts, repeat(through_jacobian)))
        by_variable = sum(parts[1:], parts[0])
        gradient, diagonal = model.constraints.derivatives(self.x, self.data.auxiliary, exact, self.softness)
        gradient += by_variable[:, :size]
        if not model.formulas:
            return gradient, diagonal, []
        weights = by_variable[:, size:-1]
        jacobian, bending = model.formulas.derivatives(self.x, weights * exact, self.softness)
        gradient[:, model.pattern.arguments] += (weights[:, None] @ jacobian)[:, 0]
        return gradient, diagonal, [jacobian, bending]

    def gradient(self) -> Array:
        return self._gradient(self.by_stack(self._slopes(False)[0]), False, False)[0]

    def derivatives(self, exact: bool) -> tuple[Array, Curvature]:
        model, count = self.model, len(self.x)
        firsts, seconds = map(self.by_stack, self._slopes(exact))
        gradient, diagonal, chain = self._gradient(firsts, exact, True)
        extra, blocks = np.zeros((count, model.pattern.size)), []
        extra[:, : diagonal.shape[1]] = diagonal
        for own, more in model.pattern.each(
            StackPoint.curvature, self.points, seconds, firsts if exact else repeat(None)
        ):
            blocks.append(own)
            extra += more
        return gradient, BlockCurvature(
            model.pattern, blocks + model.constraints.curvature_blocks(count), extra, *chain
        )

    def steering(self) -> tuple[Array, Curvature]:
        model, point = self.model, self.points[0]
        if not model.cheap_steering:
            return self.derivatives(False)
        (first, second), jacobian = self._slopes(False), point.full_jacobian()[:, model.bin_sources, :-1]
        gradient, diagonal = model.constraints.derivatives(self.x, self.data.auxiliary, False, self.softness)
        gradient += (first[:, None] @ jacobian)[:, 0]
        # The bend of each interpolation is the largest part of what the Fisher matrix lacks.
        diagonal = np.maximum(diagonal + point.own_curvature(self.by_stack(first)[0])[:, :-1], 0.5 * diagonal)
        return gradient, LowRankCurvature(jacobian * np.sqrt(second)[..., None], diagonal)

    def misfit(self) -> Array:
        first, second = self._slopes(False)
        parabolas = np.where(second > 0, first**2 / (2 * second), 0.0)
        misfit: Array = self.value + (parabolas - self.deviances).sum(axis=1)
        return misfit

    @cached_property
    def _tilts(self) -> Array:
        return self.model.screen.tilts(self.points, self.by_stack(self._slopes(False)[0]))

    def _bound(self, tilts: Array) -> Bound:
        return self.model.screen.bound(tilts, self.x, self.data.auxiliary, self.model.constraints)

    def _has_room(self, reach: float) -> bool:
        return bool(self.model.screen.curved.size and self.value.max() + reach > _NO_ROOM)

    def scan_suspects(self) -> tuple[Array, Array, Array]:
        model = self.model
        if not self._has_room(0.0):
            return NO_SUSPECTS
        found = self._bound(self._tilts).suspects(self.value)
        if model.cheap_steering or model.event_channels or len(found[0]) <= _CHEAPER_TO_TRY * len(self.x):
            return found
        seconds = self.by_stack(self._slopes(False)[1])
        added = model.screen.stiffening(self.points, seconds, self.derivatives(False)[1], model.constraints.stiffness)
        # Far from the data, the curvature at one minimum says little about another.
        return self._bound(self._tilts + np.where(self._is_poor()[:, None, None], 0.0, added)).suspects(self.value)

    def further_starts(self, reach: float, low: Array, high: Array) -> tuple[Array, Array]:
        model = self.model
        count = min(_MOST_SCATTERED if reach else _FEWEST_SCATTERED, model.batch_size // _SCATTER_SHARE * 2)
        scatters = count >= _FEWEST_SCATTERED
        wants_higher = reach > ESTIMATE_MARGIN
        rows = [np.zeros(0, int)]
        starts = [self.x[:0]]
        if (scatters or wants_higher) and self._has_room(reach * wants_higher):
            bound = self._bound(self._tilts)
            if wants_higher:
                points, parameters, values = bound.dips(reach)
                rows.append(points)
                starts.append(
                    np.where(np.arange(self.x.shape[1]) == parameters[:, None], values[:, None], self.x[points])
                )
            # A sample that is scaled to nothing hides what its variations could do.
            switched_off = np.flatnonzero((model.far_screen.switches & (self.x == 0)).any(axis=1))
            points = np.union1d(bound.in_doubt(self.value + reach), switched_off if reach else switched_off[:0])
            if scatters and points.size:
                free = np.flatnonzero((model.constraints.widths == np.inf) & (model.parameters.low == 0))
                rows.append(points.repeat(count))
                starts.append(scattered(self.x[points], model.screen.curved, model.parameters, free, count))
        if model.pdf_samples and not model.event_channels:  # Otherwise the events' term hunts in the bins as well.
            from templfit.likelihood.unbinned.hunt.search import peak_starts

            points, moved = peak_starts(model, model.pdf_samples, None, self.x, self.data, (low, high), reach)
            rows.append(points)
            starts.append(moved)
        return np.concatenate(rows), np.concatenate(starts)

    def refit_suspects(self) -> tuple[Array, Array, Array]:
        return self.model.far_screen.suspects(self.x, self.data.auxiliary, self._is_poor())

    def _is_poor(self) -> Array:
        bins = self.model.bins  # The chi-square of a good fit stays within three sigma of this.
        poor: Array = 2 * self.value > bins + 3 * (2 * bins) ** 0.5
        return poor

    def walls(self) -> list[str]:
        yields, lowest = self.yields[0], 0.0 if self.model.floor is None else np.maximum(self.model.floor, 0)
        templates = np.zeros(len(yields) + 1)
        for point in self.points:
            templates[point.stack.bins] = sum_of_sizes(point)
        pushed = (yields < np.minimum(_WALL, 1e-3 * templates[:-1])) & (lowest == 0)
        return self.model.bin_names(self._unmasked(pushed & ~self.model.terms.gaussian))

    def impossible(self) -> list[str]:
        return self.model.bin_names(~np.isfinite(self.deviances[0]))

    def excess_variance(self) -> None:
        return None


def sum_of_sizes(point: StackPoint) -> Array:
    """[G, C, B]: what the bins of the first point would hold if nothing cancelled."""
    sizes = np.abs(point.cells.multipliers[0]) * (np.abs(point.stack.templates.nominal) + point.stack.templates.reach)
    return np.where(sizes.sum(axis=-1) > poisson.NOTHING, sizes.sum(axis=-1), 0.0)
