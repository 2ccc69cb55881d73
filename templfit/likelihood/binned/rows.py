"""From modifiers to the three things that the engine knows: scale factors, template shifts and per-bin parameters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.jsontext import Document
from templfit.expression import Expression, parse, quote
from templfit.likelihood.binned.curves import ADJUSTABLE, FREE, IDENTITY, PARABOLA, RADII, SMOOTH_ABS
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.protocol import EdgeFinder
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.samples import MULTIPLYING, Sample, formulas_of, shape_parts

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
        used = {modifier["name"] for c in channels for s in c.samples for modifier in s.others}
        if self.declared.formulas:
            used.update(name for c in channels for s in c.samples for name in s.norms.names + s.shapes.names)
        self._index.update({name: self.formulas.add(f) for name, f in self.declared.formulas.items() if name in used})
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

    def _variables(self, names: list[str]) -> Array:
        return np.fromiter(map(self._index.__getitem__, names), int, len(names))

    def _row(self, channel: Channel, sample: Sample) -> Row:
        spec = sample.spec
        row = Row(sample.nominal, logarithmic=spec.get("morphing") == "log", floor=spec.get("floor", -np.inf))
        row.total = spec.get("total")
        norms, free = sample.norms, []
        variables = self._variables(norms.names)
        for (scheme, radius), chosen in _by_scheme(norms.specs, norms.plain, "polyexp").items():
            chosen = chosen[(norms.hi[chosen] != 1) | (norms.lo[chosen] != 1)]
            row.factors.append(Factors(scheme, radius, variables[chosen], norms.hi[chosen], norms.lo[chosen]))
        self._add_shapes(row, sample)
        if "pdf" in spec:
            self._add_pdf(row, channel, sample)
        for modifier in sample.others:
            kind, name = modifier["type"], modifier["name"]
            if kind in ("normfactor", "lumi"):
                free.append(self._index[name])
            elif kind == "morph":
                self._add_morph(row, modifier)
            elif kind != "formula":
                first = self._index[name] + self.declared.sets[name].offsets.get(channel.name, 0)
                row.gammas.append(np.arange(first, first + channel.bins))
            elif len(values := [self.formulas.add(parse(text)) for text in formulas_of(modifier)]) == 1:
                free += values
            else:
                row.bin_factors.append([free_factors([variable]) for variable in values])
        row.factors += [free_factors(free)] if free else []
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

    def _add_shapes(self, row: Row, sample: Sample) -> None:
        shapes, nominal = sample.shapes, sample.nominal
        if not shapes.names:
            return
        sides, variables, scales = (
            [shapes.hi, shapes.lo],
            self._variables(shapes.names),
            np.ones((len(shapes.names), 1)),
        )
        if not shapes.plain:
            scales[:, 0] = [spec.get("scale", 1.0) for spec in shapes.specs]
            sides = [shape_parts(side, shapes.specs, nominal) for side in sides]
        for (scheme, radius), chosen in _by_scheme(shapes.specs, shapes.plain, "polylinear").items():
            hi, lo = sides[0][chosen], sides[1][chosen]
            if scheme in MULTIPLYING:
                row.bin_factors += _bin_factors(scheme, radius, variables[chosen], hi, lo, nominal, scales[chosen])
                continue
            up, down = (scales[chosen] * _change(side, nominal, row.logarithmic) for side in (hi, lo))
            real = np.flatnonzero((np.abs(up) + np.abs(down)).any(axis=1))
            if real.size:
                own, up, down = variables[chosen[real]], up[real] / 2, down[real] / 2
                row.shifts.append(Shifts(IDENTITY, 1.0, own, up - down))
                row.shifts.append(Shifts(PARABOLA if scheme == "quadratic" else SMOOTH_ABS, radius, own, up + down))

    def _add_morph(self, row: Row, modifier: Document) -> None:
        """A spline through the templates is a line plus multiples of |t - knot| or of its cube."""
        points, templates = (np.array(modifier["data"][key], float) for key in ("points", "templates"))
        knots = (points - points[0]) / np.ptp(points)
        position = f"({quote(modifier['name'])} - {float(points[0])!r}) / {float(np.ptp(points))!r}"
        cubic = modifier.get("interpolation") == "cubic" and len(points) > 2
        centres, power = (knots, 3) if cubic else (knots[1:-1], 1)
        design = np.column_stack([np.ones(len(knots)), knots, np.abs(knots[:, None] - centres) ** power])
        if cubic:  # A natural spline continues as a line.
            design = np.vstack([design, np.pad(design[:, :2].T, ((0, 0), (2, 0)))])
            templates = np.pad(templates, ((0, 2), (0, 0)))
        sizes = np.linalg.lstsq(design, templates, rcond=1e-15)[0]
        texts = [position] + [f"abs({position} - {centre!r})" + "^3" * cubic for centre in centres.tolist()]
        row.shifts.append(
            Shifts(IDENTITY, 1.0, np.array([self.formulas.add(parse(text)) for text in texts]), sizes[1:])
        )
        row.nominal = sizes[0]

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


def _by_scheme(specs: list[Document], plain: bool, default: str) -> dict[tuple[str, float], Array]:
    """Positions of the modifiers by scheme and smoothing radius."""
    if plain:
        return {(default, 1.0): np.arange(len(specs))} if specs else {}
    found: dict[tuple[str, float], list[int]] = {}
    for position, spec in enumerate(specs):
        scheme = spec.get("interpolation", default)
        radius = spec.get("smoothing", RADII[scheme]) / spec.get("scale", 1) if scheme in ADJUSTABLE else RADII[scheme]
        found.setdefault((scheme, radius), []).append(position)
    return {key: np.array(positions) for key, positions in found.items()}


def _change(templates: Array, nominal: Array, logarithmic: bool) -> Array:
    if not logarithmic:
        return np.subtract(templates, nominal)
    usable = (templates > 0) & (nominal > 0)
    change: Array = np.log(np.divide(templates, nominal, out=np.ones_like(templates), where=usable))
    return change


def _bin_factors(
    scheme: str, radius: float, variables: Array, hi: Array, lo: Array, nominal: Array, scales: Array
) -> list[list[Factors]]:
    ratios = (np.divide(side, nominal, out=np.ones_like(side), where=nominal != 0) for side in (hi, lo))
    hi, lo = (1 + scales * (ratio - 1) if scheme == "polyratio" else ratio**scales for ratio in ratios)
    return [[Factors(scheme, radius, variables, hi[:, k], lo[:, k]) for k in range(len(nominal))]]
