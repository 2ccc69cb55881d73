"""From the samples of the declared model, and the effects of their modifiers, to the rows of the kernel."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, assert_never

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.engine.compiled import Shortfalls
from templfit.expression import Expression, parse, quote
from templfit.likelihood.binned.curves import NO_CURVE, PARABOLA, SMOOTH_ABS, radius_of
from templfit.likelihood.binned.rows import NO_PARAMETER, Factors, Region, Row, Shifts, free_factors
from templfit.likelihood.binned.scales import scale_of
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
from templfit.model.samples import Sample, SampleKey

if TYPE_CHECKING:
    from templfit.likelihood.analytic.bins import PdfBins
    from templfit.likelihood.analytic.centres import CentreSample

_MOST_BIN_ARGUMENTS = 100  # Each is a column in every bin of its region.


class Lowering:
    def __init__(self, declared: Declared, parameters: Parameters, pdfs: dict[SampleKey, "PdfBins"]) -> None:
        """``pdfs`` has those that are compiled already, by the names of channel and sample, and gains the others."""
        self._pdfs = pdfs
        self.declared = declared
        self.parameters = parameters
        self.formulas = Formulas(parameters, declared.formulas)
        self.edge_finders: list[EdgeFinder] = []
        self.pdf_samples: list[PdfBins] = []  # those whose shapes have parameters
        self.centre_samples: list[CentreSample] = []
        self.shortfalls: Shortfalls | None = None  # of those
        self._lacks: list[int] = []
        self.arguments = self.formulas.arguments  # of the formulas in the yields
        self._index = dict(parameters.starts)  # by name; named formulas join it when they are first used

    def regions(self, channels: Sequence[Channel], dense: Container[SampleKey] = ()) -> list[Region]:
        """The ``dense`` samples keep their empty cells."""
        whole = []
        first_bin = 0
        for channel in channels:
            rows = [self._row(channel, sample) for sample in channel.samples]
            for sample, row in zip(channel.samples, rows, strict=True):
                row.is_dense = (channel.name, sample.name) in dense
            region = Region(first_bin + np.arange(channel.bins), rows)
            self._add_bin_errors(channel, region)
            whole.append(region)
            first_bin += channel.bins
        spread = self._spread_parameters(whole)
        regions = []
        for channel, region in zip(channels, whole, strict=True):
            _take_out_spread(channel, region, spread)
            regions += _split(channel, region)
        for region in regions:
            for row in region.rows:
                self._separate_repeats(row)
        self.arguments = self.formulas.arguments
        if self.centre_samples:
            self.shortfalls = self._shortfalls()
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
                        row.bin_variables.append(np.array(variables))
                        row.bin_arguments += len({name for formula in formulas for name in formula.names})
                case BinFactors(name):
                    first = self._index[name] + self.declared.sets[name].offsets.get(channel.name, 0)
                    row.gammas.append(np.arange(first, first + channel.bins))
                case TemplateSum(base, weights, templates):
                    variables = [self.formulas.add(weight) for weight in weights]
                    row.shifts.append(
                        Shifts(NO_CURVE, 1.0, np.array(variables), np.stack([templates, 0 * templates], 1))
                    )
                    row.nominal = base
                case _:
                    assert_never(effect)
        if free:
            row.factors.append(free_factors(free))
        return row

    def _add_pdf(self, row: Row, channel: Channel, sample: Sample) -> None:
        # The code of pdfs takes long to import, and a model of templates does not need it.
        from templfit.likelihood.analytic.bins import PdfBins
        from templfit.likelihood.analytic.centres import CentreSample
        from templfit.likelihood.analytic.edge_finders import BinEdges

        key = channel.name, sample.name
        if key not in self._pdfs:
            with located(channel.place(sample)):
                self._pdfs[key] = PdfBins(channel, sample, self.declared, self.parameters)
        integrals = self._pdfs[key]
        row.nominal = np.full(channel.bins, float(sample.data[0]))
        if integrals.compiled.movers.size and not integrals.at_centres:
            self.edge_finders.append(BinEdges(integrals.compiled, integrals.edges))
        if integrals.positions.size:
            self.pdf_samples.append(integrals)
            variables = self.formulas.add_family(integrals)
            row.bin_variables.append(variables[: channel.bins])
        else:
            row.nominal *= integrals.at_start[: channel.bins]
        if integrals.at_centres:
            scale = scale_of(float(sample.data[0]), sample.effects(channel.bins))
            self.centre_samples.append(CentreSample(integrals, scale, self.declared, self.parameters))
            if integrals.positions.size:
                self._lacks.append(int(variables[-1]))
            else:
                self._lacks.append(self.formulas.add_apart(Expression((("number", integrals.at_start.item(-1)),))))

    def _shortfalls(self) -> Shortfalls:
        formulas = self.formulas
        scales = [formulas.add_apart(sample.scale) for sample in self.centre_samples]
        return Shortfalls(
            count=len(scales),
            scales=np.array(scales) - self.parameters.size,
            lacks=np.array(self._lacks) - self.parameters.size,
            dependency_starts=formulas.dependencies.starts,
            dependency_arguments=np.searchsorted(formulas.arguments, formulas.dependencies.parameters),
            argument_count=len(formulas.arguments),
        )

    def _add_norms(self, row: Row, norms: NormVariations) -> None:
        variables = self._variables(norms.names)
        for interpolation, positions in norms.interpolations.items():
            real = positions[(norms.hi[positions] != 1) | (norms.lo[positions] != 1)]
            radius = radius_of(interpolation)
            row.factors.append(Factors(interpolation.scheme, radius, variables[real], norms.hi[real], norms.lo[real]))

    def _add_shapes(self, row: Row, shapes: ShapeVariations, nominal: Array) -> None:
        variables = self._variables(shapes.names)
        for interpolation, positions in shapes.interpolations.items():
            hi = shapes.hi[positions]
            lo = shapes.lo[positions]
            if interpolation.scheme in MULTIPLYING:
                row.bin_factors.append(bin_ratios(interpolation, variables[positions], hi, lo, nominal))
                continue
            up = changes_of(hi, nominal, row.logarithmic)
            down = changes_of(lo, nominal, row.logarithmic)
            sizes = np.empty((len(up), 2, len(nominal)))
            np.subtract(up, down, out=sizes[:, 0])
            np.add(up, down, out=sizes[:, 1])
            sizes *= interpolation.scale / 2
            real = sizes.any(axis=(1, 2))
            curve = PARABOLA if interpolation.scheme == "quadratic" else SMOOTH_ABS
            if real.any():
                row.shifts.append(Shifts(curve, radius_of(interpolation), variables[positions[real]], sizes[real]))

    def _add_bin_errors(self, channel: Channel, region: Region) -> None:
        plan = self.declared.bin_errors.get(channel.name)
        if plan is None:
            return
        region.pooled = np.full(channel.bins, NO_PARAMETER)
        for position, name in plan.pooled.items():
            region.pooled[position] = self._index[name]
        added = np.full(plan.errors.shape, NO_PARAMETER)
        for cell, name in plan.gaussian.items():
            added[cell] = self._index[name]
        counted = np.full(plan.errors.shape, NO_PARAMETER)
        gains = np.ones(plan.errors.shape)
        for cell, (name, count) in plan.poisson.items():
            counted[cell] = self._index[name]
            gains[cell] = 1 / count
        for position, row in enumerate(region.rows):
            row.errors = plan.errors[position]
            row.error_parameters = added[position]
            if (counted[position] != NO_PARAMETER).any():
                row.gammas.append(counted[position])
                row.gain = gains[position]

    def _spread_parameters(self, regions: list[Region]) -> Array:
        """Flags the per-bin parameters that also act outside one bin. A last entry stands for NO_PARAMETER."""
        size = self.parameters.size + len(self.formulas) + 1
        spread = np.zeros(size, bool)
        spread[self.formulas.arguments] = True
        spread[self.parameters.positions(self.declared.of_events)] = True
        for block in self.declared.blocks:
            spread[self.parameters.positions(block.labels)] = True
        latest_bin = np.full(size, -1)
        for region in regions:
            for index in (index for row in region.rows for index in row.gammas):
                spread[index] |= (latest_bin[index] >= 0) & (latest_bin[index] != region.bins)
                latest_bin[index] = region.bins
        spread[NO_PARAMETER] = False
        return spread

    def _separate_repeats(self, row: Row) -> None:
        """A row has one factor per variable, so a further one gets a formula that copies the variable."""
        if len(row.factors) < 2 and not self.formulas:
            return
        variables = [variable for factors in row.factors for variable in factors.variables.tolist()]
        if len(set(variables)) == len(variables):
            return
        seen = Counter[int]()
        for position, factors in enumerate(row.factors):
            distinct = factors.variables.copy()
            for k, variable in enumerate(factors.variables.tolist()):
                if seen[variable]:
                    distinct[k] = self.formulas.add(self._expression(variable), copy=seen[variable])
                seen[variable] += 1
            row.factors[position] = replace(factors, variables=distinct)

    def _expression(self, variable: int) -> Expression:
        if variable < self.parameters.size:
            return parse(quote(self.parameters.labels[variable]))
        return self.formulas.listed[variable - self.parameters.size]


def _take_out_spread(channel: Channel, region: Region, spread: Array) -> None:
    """A parameter that is not confined to its bin cannot be eliminated there, so it counts as a formula does."""
    additive = [region.pooled, *(row.error_parameters for row in region.rows)]
    if any(spread[index].any() for index in additive if index is not None):
        raise InputError(f"channel {channel.name!r}: auto_mc_stats parameters cannot enter formulas or correlations")
    for row in region.rows:
        for place, index in enumerate(row.gammas):
            if spread[index].any():
                row.bin_variables.append(np.where(spread[index], index, NO_PARAMETER))
                row.bin_arguments += int(spread[index].sum())
                row.gammas[place] = np.where(spread[index], NO_PARAMETER, index)


def _split(channel: Channel, region: Region) -> list[Region]:
    """Each bin is a region of its own if the scales differ by bin, or if together they would need too many columns."""
    # A formula scales a sample's errors too, so then it is part of the scale.
    scales_differ = any(row.bin_factors or (row.bin_variables and row.errors is not None) for row in region.rows)
    is_wide = sum(row.bin_arguments for row in region.rows) > _MOST_BIN_ARGUMENTS
    is_renormalised = any(row.total is not None and row.shifts for row in region.rows)
    if not scales_differ and (is_renormalised or not is_wide):
        return [region]
    for sample, row in zip(channel.samples, region.rows, strict=True):
        if channel.bins == 1 or row.total is None:
            continue
        if row.shifts:
            cause = "a template with a 'total' cannot share a channel with scales that differ by bin"
            raise InputError(f"{channel.place(sample)}: {cause}")
        # A single bin cannot see the total, but without shifts the scale to it is a constant.
        floored = np.maximum(row.nominal, row.floor)
        row.nominal = floored * row.total / floored.sum()
        row.floor = -np.inf
        row.total = None
    return [region.single_bin(position) for position in range(channel.bins)]


def changes_of(templates: Array, nominal: Array, logarithmic: bool) -> Array:
    if not logarithmic:
        return np.subtract(templates, nominal)
    usable = (templates > 0) & (nominal > 0)
    change: Array = np.log(np.divide(templates, nominal, out=np.ones_like(templates), where=usable))
    return change


def bin_ratios(interpolation: Interpolation, variables: Array, hi: Array, lo: Array, nominal: Array) -> list[Factors]:
    """Variations of a template as a factor on each bin."""

    def ratios(templates: Array) -> Array:
        ratio = np.divide(templates, nominal, out=np.ones_like(templates), where=nominal != 0)
        scale = interpolation.scale
        scaled: Array = 1 + scale * (ratio - 1) if interpolation.scheme == "polyratio" else ratio**scale
        return scaled

    radius = radius_of(interpolation)
    by_bin = zip(ratios(hi).T, ratios(lo).T, strict=True)
    return [Factors(interpolation.scheme, radius, variables, up, down) for up, down in by_bin]
