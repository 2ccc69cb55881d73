"""From modifiers to the three things that the engine knows: scale factors, template shifts and per-bin parameters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, assert_never

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.expression import Expression, parse, quote
from templfit.likelihood.binned.curves import ADJUSTABLE, FREE, IDENTITY, PARABOLA, RADII, SMOOTH_ABS
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.protocol import EdgeFinder
from templfit.model.channels import Channel
from templfit.model.declared import Declared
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
from templfit.model.samples import Sample

if TYPE_CHECKING:
    from templfit.likelihood.unbinned.bins import BinIntegrals


@dataclass(frozen=True)
class Factors:
    """Factors of one scheme, each of which scales a whole row. Arrays are [n]."""

    scheme: str
    radius: float
    variables: Array
    hi: Array
    lo: Array


def free_factors(variables: Sequence[int] | Array) -> Factors:
    index = np.array(variables, int)
    return Factors(FREE, 1.0, index, index, index)


@dataclass(frozen=True)
class Shifts:
    """Template shifts ``sizes[n, bins] * curve(variables[n])``."""

    curve: int
    radius: float
    variables: Array
    sizes: Array


@dataclass
class Row:
    """One sample in one region."""

    nominal: Array
    factors: list[Factors] = field(default_factory=list)
    shifts: list[Shifts] = field(default_factory=list)
    gammas: list[Array] = field(default_factory=list)  # a parameter for each bin, or -1
    bin_factors: list[list[Factors]] = field(default_factory=list)  # for each such modifier, a factor for each bin
    gain: Array | None = None  # constant factors, by bin
    errors: Array | None = None
    error_parameters: Array | None = None  # each adds itself times the error; or -1
    logarithmic: bool = False
    floor: float = -np.inf
    total: float | None = None

    @property
    def effects(self) -> list[Factors | Shifts]:
        return [*self.factors, *self.shifts]

    def single_bin(self, position: int) -> "Row":
        part = slice(position, position + 1)
        arrays: dict[str, Any] = {
            key: value[part] for key, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(
            self,
            **arrays,
            factors=self.factors + [by_bin[position] for by_bin in self.bin_factors],
            shifts=[replace(item, sizes=item.sizes[:, part]) for item in self.shifts],
            gammas=[index[part] for index in self.gammas],
            bin_factors=[],
        )


@dataclass
class Region:
    """Bins whose rows have the same scale factors: a channel, or one bin of it."""

    bins: Array  # positions among all bins of the model
    rows: list[Row]
    first_yield: Array  # for each bin, the position of its first sample among all samples' yields
    stride: int  # the step from there to the next sample
    pooled: Array | None = None  # for each bin a parameter that adds itself times the total error; or -1

    @cached_property
    def variables(self) -> Array:
        """Those that scale or shift a row."""
        parts = [item.variables for row in self.rows for item in row.effects]
        return np.unique(np.concatenate([np.zeros(0, int), *parts]))


class Lowering:
    def __init__(self, declared: Declared, parameters: Parameters) -> None:
        self.declared, self.parameters = declared, parameters
        self.formulas = Formulas(parameters, declared.formulas)
        self.edge_finders: list[EdgeFinder] = []
        self.pdf_samples: list[BinIntegrals] = []
        self._index = dict(parameters.starts)

    def regions(self, channels: Sequence[Channel]) -> list[Region]:
        whole, start, first_yield = [], 0, 0
        for channel in channels:
            local = np.arange(channel.bins)
            region = Region(
                start + local, [self._row(channel, s) for s in channel.samples], first_yield + local, channel.bins
            )
            self._add_bin_errors(channel, region)
            whole.append(region)
            start, first_yield = start + channel.bins, first_yield + channel.bins * len(channel.samples)
        spread = self._spread_parameters(whole)
        regions = [part for pair in zip(channels, whole, strict=True) for part in self._split(*pair, spread)]
        for region in regions:
            for row in region.rows:
                self._separate_repeats(row)
        return regions

    def _variable(self, name: str) -> int:
        """The position of a parameter, or of a named formula."""
        if name not in self._index:
            self._index[name] = self.formulas.add(self.declared.formulas[name])
        return self._index[name]

    def _variables(self, names: Sequence[str]) -> Array:
        lookup = self._variable if self.declared.formulas else self._index.__getitem__
        return np.fromiter(map(lookup, names), int, len(names))

    def _row(self, channel: Channel, sample: Sample) -> Row:
        row = Row(sample.nominal, logarithmic=sample.morphing == "log", total=sample.total)
        if sample.floor is not None:
            row.floor = sample.floor
        if sample.pdf is not None:
            self._add_pdf(row, channel, sample)
        free: list[int] = []  # the variables that multiply the whole row
        for effect in sample.effects(channel.bins):
            match effect:
                case NormVariations():
                    self._add_norms(row, effect)
                case ShapeVariations():
                    self._add_shapes(row, effect, sample.nominal)
                case Factor(name):
                    free.append(self._variable(name))
                case FormulaFactors(formulas):
                    variables = [self.formulas.add(formula) for formula in formulas]
                    if len(variables) == 1:
                        free += variables
                    else:
                        row.bin_factors.append([free_factors([variable]) for variable in variables])
                case BinFactors(name):
                    first = self._index[name] + self.declared.sets[name].offsets.get(channel.name, 0)
                    row.gammas.append(np.arange(first, first + channel.bins))
                case TemplateSum(base, weights, templates):
                    variables = [self.formulas.add(weight) for weight in weights]
                    row.shifts.append(Shifts(IDENTITY, 1.0, np.array(variables), templates))
                    row.nominal = base
                case _:
                    assert_never(effect)
        if free:
            row.factors.append(free_factors(free))
        return row

    def _add_pdf(self, row: Row, channel: Channel, sample: Sample) -> None:
        from templfit.likelihood.unbinned.bins import BinIntegrals
        from templfit.likelihood.unbinned.edge_finders import BinEdges

        with located(channel.place(sample)):
            integrals = BinIntegrals(channel.spec, sample.spec["pdf"], self.declared, self.parameters)
        row.nominal = np.full(channel.bins, float(sample.spec["data"][0]))
        if integrals.compiled.movers.size:
            self.edge_finders.append(BinEdges(integrals.compiled, channel.spec))
        if integrals.index.size:
            self.pdf_samples.append(integrals)
            row.bin_factors.append([free_factors([k]) for k in self.formulas.add_family(integrals, channel.bins)])
        else:
            row.nominal *= integrals.evaluate(self.parameters.inits[None], 0.0, False)[0]

    def _add_norms(self, row: Row, norms: NormVariations) -> None:
        variables = self._variables(norms.names)
        for interpolation, positions in norms.interpolations.items():
            real = positions[(norms.hi[positions] != 1) | (norms.lo[positions] != 1)]
            radius = _radius(interpolation)
            row.factors.append(Factors(interpolation.scheme, radius, variables[real], norms.hi[real], norms.lo[real]))

    def _add_shapes(self, row: Row, shapes: ShapeVariations, nominal: Array) -> None:
        variables = self._variables(shapes.names)
        for interpolation, positions in shapes.interpolations.items():
            hi = shapes.hi[positions]
            lo = shapes.lo[positions]
            if interpolation.scheme in MULTIPLYING:
                row.bin_factors.append(_bin_factors(interpolation, variables[positions], hi, lo, nominal))
                continue
            up = interpolation.scale * _change(hi, nominal, row.logarithmic)
            down = interpolation.scale * _change(lo, nominal, row.logarithmic)
            real = (np.abs(up) + np.abs(down)).any(axis=1)
            if real.any():
                moving = variables[positions[real]]
                even_curve = PARABOLA if interpolation.scheme == "quadratic" else SMOOTH_ABS
                row.shifts.append(Shifts(IDENTITY, 1.0, moving, (up[real] - down[real]) / 2))
                row.shifts.append(Shifts(even_curve, _radius(interpolation), moving, (up[real] + down[real]) / 2))

    def _add_bin_errors(self, channel: Channel, region: Region) -> None:
        if not (plan := self.declared.bin_errors.get(channel.name)):
            return
        region.pooled = np.array([self._index[plan.pooled[k]] if k in plan.pooled else -1 for k in range(channel.bins)])
        added, counted = np.full((2, *plan.errors.shape), -1)
        gains = np.ones(plan.errors.shape)
        for cell, name in plan.gaussian.items():
            added[cell] = self._index[name]
        for cell, (name, count) in plan.poisson.items():
            counted[cell], gains[cell] = self._index[name], 1 / count
        for position, row in enumerate(region.rows):
            row.errors, row.error_parameters = plan.errors[position], added[position]
            if counted[position].max() >= 0:
                row.gammas.append(counted[position])
                row.gain = gains[position]

    def _spread_parameters(self, regions: list[Region]) -> Array:
        """Marks per-bin parameters that also act outside one bin. The last entry, for index -1, is False."""
        size = self.parameters.size + len(self.formulas)
        spread, home = np.zeros(size + 1, bool), np.full(size + 1, -1)
        spread[self.formulas.arguments] = spread[self.parameters.positions(self.declared.of_events)] = True
        for block in self.declared.blocks:
            spread[self.parameters.positions(block.labels)] = True
        for region in regions:
            for index in (index for row in region.rows for index in row.gammas):
                spread[index] |= (home[index] >= 0) & (home[index] != region.bins)
                home[index] = region.bins
        spread[-1] = False
        return spread

    def _split(self, channel: Channel, region: Region, spread: Array) -> list[Region]:
        """Factors that differ by bin and are not per-bin parameters make each bin a region of its own."""
        additive = [
            index for row in region.rows for index in (row.error_parameters, region.pooled) if index is not None
        ]
        if any(spread[index].any() for index in additive):
            raise InputError(
                f"channel {channel.name!r}: auto_mc_stats parameters cannot enter formulas or correlations"
            )
        for row in region.rows:
            for index in (index for index in row.gammas if spread[index].any()):
                row.bin_factors.append([free_factors([k] if k >= 0 and spread[k] else []) for k in index])
            row.gammas = [np.where(spread[index], -1, index) for index in row.gammas]
        if not any(row.bin_factors for row in region.rows):
            return [region]
        for sample, row in zip(channel.samples, region.rows, strict=True):
            if channel.bins > 1 and row.total is not None and row.shifts:
                cause = "a template with a 'total' cannot share a channel with per-bin formulas or shared bin factors"
                raise InputError(f"{channel.place(sample)}: {cause}")
            if channel.bins > 1 and row.total is not None:
                row.nominal = np.maximum(row.nominal, row.floor)
                row.nominal, row.floor, row.total = row.nominal * row.total / row.nominal.sum(), -np.inf, None
        return [
            Region(
                region.bins[k : k + 1],
                [row.single_bin(k) for row in region.rows],
                region.first_yield[k : k + 1],
                region.stride,
                None if region.pooled is None else region.pooled[k : k + 1],
            )
            for k in range(channel.bins)
        ]

    def _separate_repeats(self, row: Row) -> None:
        """A row has one factor per variable, so a further one gets a formula that copies the variable."""
        if len(row.factors) < 2 and not self.formulas:
            return
        variables = [variable for item in row.factors for variable in item.variables.tolist()]
        if len(set(variables)) == len(variables):
            return
        seen = Counter[int]()
        for position, item in enumerate(row.factors):
            own = item.variables.copy()
            for k, variable in enumerate(own.tolist()):
                if seen[variable]:
                    own[k] = self.formulas.add(self._expression(variable), seen[variable])
                seen[variable] += 1
            row.factors[position] = replace(item, variables=own)

    def _expression(self, variable: int) -> Expression:
        size = self.parameters.size
        return (
            parse(quote(self.parameters.labels[variable])) if variable < size else self.formulas.listed[variable - size]
        )


def _radius(interpolation: Interpolation) -> float:
    """The half-width of the smoothed region, in units of the parameter."""
    if interpolation.scheme not in ADJUSTABLE:
        return RADII[interpolation.scheme]
    return (interpolation.smoothing or RADII[interpolation.scheme]) / interpolation.scale


def _change(templates: Array, nominal: Array, logarithmic: bool) -> Array:
    if not logarithmic:
        return np.subtract(templates, nominal)
    usable = (templates > 0) & (nominal > 0)
    change: Array = np.log(np.divide(templates, nominal, out=np.ones_like(templates), where=usable))
    return change


def _bin_factors(interpolation: Interpolation, variables: Array, hi: Array, lo: Array, nominal: Array) -> list[Factors]:
    """Variations of a template as a factor on each bin."""

    def ratios(templates: Array) -> Array:
        ratio = np.divide(templates, nominal, out=np.ones_like(templates), where=nominal != 0)
        scale = interpolation.scale
        scaled: Array = 1 + scale * (ratio - 1) if interpolation.scheme == "polyratio" else ratio**scale
        return scaled

    radius = _radius(interpolation)
    by_bin = zip(ratios(hi).T, ratios(lo).T, strict=True)
    return [Factors(interpolation.scheme, radius, variables, up, down) for up, down in by_bin]
