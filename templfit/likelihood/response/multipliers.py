"""What multiplies the template of each cell, and what autoMCStats adds to it."""

from collections import defaultdict
from typing import NamedTuple, assert_never

import numpy as np

from templfit.base.arrays import Array, joined
from templfit.likelihood.binned.curves import FactorCurves, factor_curves, radius_of, values_of
from templfit.likelihood.binned.lowering import bin_ratios
from templfit.likelihood.binned.rows import NO_PARAMETER
from templfit.likelihood.model import Model
from templfit.likelihood.response.grid import CellGrid, Strip, Variables
from templfit.model.effects import (
    MULTIPLYING,
    BinFactors,
    Factor,
    FormulaFactors,
    Interpolation,
    NormVariations,
    ShapeVariations,
    TemplateSum,
)

_LEAST_VARIANCE = 1e-40  # as in the engine


class _Links(NamedTuple):
    """Variables, each with what it acts on: a cell, or a row if it is past the cells."""

    variables: Array
    targets: Array


class _Variations(NamedTuple):
    links: _Links
    hi: Array
    lo: Array


class _Curves(NamedTuple):
    links: _Links
    radius: float
    curves: FactorCurves


def _all_of(links: list[_Links]) -> _Links:
    return _Links(joined([item.variables for item in links], int), joined([item.targets for item in links], int))


class Multipliers:
    """A *scale* multiplies the errors of autoMCStats as well as the template. A *gamma* multiplies the template."""

    def __init__(self, model: Model, grid: CellGrid, variables: Variables) -> None:
        self._grid = grid
        self._variables = variables
        self._targets = np.arange(grid.size + len(grid.strips))
        # A ratio to a nominal of 0 has no limit as that nominal grows.
        self.has_no_limit = np.zeros(grid.size, bool)
        self._free: list[_Links] = []
        self._per_bin: list[_Links] = []
        self._variations: dict[Interpolation, list[_Variations]] = defaultdict(list)
        for strip in grid.strips:
            self._add_strip(strip)
        self._curves = [_curves_of(*item) for item in self._variations.items()]

        gammas = _all_of(self._per_bin)
        is_spread = _spread_parameters(model, gammas.variables, grid.bins[gammas.targets])[gammas.variables]
        self._gammas = _Links(gammas.variables[~is_spread], gammas.targets[~is_spread])
        self._factors = _all_of([*self._free, _Links(gammas.variables[is_spread], gammas.targets[is_spread])])
        self._bin_errors = _BinErrors(model, grid) if model.workspace.declared.bin_errors else None

    def _add_strip(self, strip: Strip) -> None:
        variables = self._variables
        cells = self._targets[strip.cells]
        row = self._targets[self._grid.size + strip.row, None]
        for effect in strip.effects:
            match effect:
                case NormVariations(names, hi, lo, interpolations):
                    index = variables.of_names(names)
                    for interpolation, chosen in interpolations.items():
                        links = _Links(index[chosen], row.repeat(len(chosen)))
                        self._variations[interpolation].append(_Variations(links, hi[chosen], lo[chosen]))
                case ShapeVariations():
                    for interpolation, chosen in effect.interpolations.items():
                        if interpolation.scheme in MULTIPLYING:
                            self._add_ratios(strip, interpolation, chosen)
                case Factor(name):
                    self._free.append(_Links(variables.of_names([name]), row))
                case FormulaFactors(formulas):
                    self._free.append(_Links(variables.of_formulas(formulas), row if len(formulas) == 1 else cells))
                case BinFactors(name):
                    first = variables.first_of(name, strip.channel)
                    self._per_bin.append(_Links(np.arange(first, first + len(cells)), cells))
                case TemplateSum():
                    pass  # It is part of the template.
                case _:
                    assert_never(effect)

    def _add_ratios(self, strip: Strip, interpolation: Interpolation, chosen: Array) -> None:
        sample = strip.sample
        hi = sample.shapes.hi[chosen]
        lo = sample.shapes.lo[chosen]
        self.has_no_limit[strip.cells] |= (sample.nominal == 0) & (hi.any(axis=0) | lo.any(axis=0))
        index = self._variables.of_names(sample.shapes.names)[chosen]
        for cell, factors in enumerate(bin_ratios(interpolation, index, hi, lo, sample.nominal), strip.cells.start):
            links = _Links(index, np.full(len(index), cell))
            self._variations[interpolation].append(_Variations(links, factors.hi, factors.lo))

    def at(self, variables: Array, softness: float) -> tuple[Array, Array]:
        """By cell, the multiplier and the added error. The latter is its own derivative in ln(error)."""
        grid = self._grid
        products = np.ones(len(self._targets), variables.dtype)
        np.multiply.at(products, self._factors.targets, variables[self._factors.variables])
        for links, radius, curves in self._curves:
            np.multiply.at(products, links.targets, _factors(curves, variables[links.variables], max(radius, softness)))
        scales = products[: grid.size] * products[grid.size :][grid.rows]
        multipliers = scales.copy()
        np.multiply.at(multipliers, self._gammas.targets, variables[self._gammas.variables])
        if self._bin_errors is None:
            return multipliers, np.zeros_like(scales)
        return multipliers * self._bin_errors.factors(variables), self._bin_errors.added(variables, scales)


def _curves_of(interpolation: Interpolation, variations: list[_Variations]) -> _Curves:
    radius = radius_of(interpolation)
    hi = joined([item.hi for item in variations], float)
    lo = joined([item.lo for item in variations], float)
    links = _all_of([item.links for item in variations])
    return _Curves(links, radius, factor_curves(interpolation.scheme, radius, hi, lo))


def _factors(curves: FactorCurves, x: Array, radius: float) -> Array:
    values = values_of(curves.terms, x, radius)
    is_logarithm = np.where(np.abs(x.real) < radius, curves.is_log_inside, curves.is_log_outside)
    factors: Array = np.exp(values, out=values, where=is_logarithm)
    return factors


def _spread_parameters(model: Model, gammas: Array, bins: Array) -> Array:
    """Flags the per-bin parameters that also act outside one bin, and so count as scales."""
    spread = np.zeros(model.parameters.size, bool)
    spread[model.terms.kernel.formulas.arguments] = True
    for block in model.constraints.blocks:
        spread[block.index] = True
    one_of_its_bins = np.zeros(len(spread), int)
    one_of_its_bins[gammas] = bins
    spread[gammas[one_of_its_bins[gammas] != bins]] = True
    return spread


class _BinErrors:
    """The parameters of autoMCStats, by cell. Its choices and rounded counts are constant between their steps."""

    def __init__(self, model: Model, grid: CellGrid) -> None:
        self._grid = grid
        self._errors = np.zeros(grid.size)
        self._counts = np.ones(grid.size)
        self._gaussian = np.full(grid.size, NO_PARAMETER)
        self._poisson = np.full(grid.size, NO_PARAMETER)
        pooled = np.full(model.bins.size, NO_PARAMETER)
        index = model.parameters.starts
        first_cells = {strip.channel.name: strip.cells.start for strip in reversed(grid.strips)}
        for channel, plan in model.workspace.declared.bin_errors.items():
            cells = first_cells[channel] + np.arange(plan.errors.size).reshape(plan.errors.shape)
            self._errors[cells] = plan.errors
            for position, name in plan.pooled.items():
                pooled[model.channels[channel].start + position] = index[name]
            for cell, name in plan.gaussian.items():
                self._gaussian[cells[cell]] = index[name]
            for cell, (name, count) in plan.poisson.items():
                self._poisson[cells[cell]] = index[name]
                self._counts[cells[cell]] = count
        self._pooled = pooled[grid.bins]

    def factors(self, variables: Array) -> Array:
        return np.where(self._poisson == NO_PARAMETER, 1.0, variables[self._poisson] / self._counts)

    def added(self, variables: Array, scales: Array) -> Array:
        pulls = np.append(variables, 0.0)  # The last is that of NO_PARAMETER.
        errors = scales * self._errors
        pooled = np.sqrt(_LEAST_VARIANCE + self._grid.bin_sums(errors * errors))[self._grid.bins]
        added: Array = errors * (pulls[self._gaussian] + pulls[self._pooled] * errors / pooled)
        return added
