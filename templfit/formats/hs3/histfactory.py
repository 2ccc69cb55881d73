"""The distributions of the type histfactory_dist as channels."""

import functools
import math
from typing import assert_never

import numpy as np

from templfit.base.errors import InputError, choose
from templfit.expression import quote
from templfit.formats.drafts import SampleDraft
from templfit.formats.hs3.constraints import NamedConstraints
from templfit.formats.hs3.data import Data
from templfit.formats.hs3.decoding import inside
from templfit.formats.hs3.entries import edges_of
from templfit.formats.hs3.templates import (
    DEFAULT_CODE,
    HistFactoryEntry,
    HistoSysEntry,
    ModifierEntry,
    NormFactorEntry,
    NormSysEntry,
    SampleEntry,
    ScalarModifier,
    ShapeFactorEntry,
    ShapeSysEntry,
    StatErrorConfig,
    StatErrorEntry,
    SystematicEntry,
)
from templfit.formats.rootgraph.interpolation import (
    ADDITIVE_SCHEMES,
    NUMBER_SCHEMES,
    Schemes,
    Variation,
    interpolated,
    scheme_of,
)
from templfit.formats.rootgraph.tables import Edges, bin_centres, last_axis_fastest, shape_of
from templfit.formats.rootgraph.terms import term
from templfit.formats.rootmodel import ROOT_LUMI, Carrier, gamma_names
from templfit.model.measurements import Constraint, Setting
from templfit.model.modifiers import Formula, HistoSys, Lumi, NormFactor, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.lumi import LUMI
from templfit.model.modifiers.normsys import NormSysData

_CONSTANT = "Const"  # the type of constraint that fixes a parameter
_GAMMA_CONSTRAINTS: dict[str, Constraint] = {
    "Gauss": "gaussian",
    "Gaussian": "gaussian",
    "Poisson": "poisson",
    _CONSTANT: "gaussian",
}
_FACTOR_RANGE = (-3.0, 5.0)  # ROOT's, for a normfactor whose value is not listed
_TEMPLATE_SCHEMES: Schemes = {DEFAULT_CODE: "polylinear"}  # ROOT takes no other code from a histosys.


class HistFactoryReader:
    def __init__(self, constraints: NamedConstraints) -> None:
        self.constraints = constraints
        self.symbols = constraints.symbols
        self.contents = constraints.contents
        self.analysis = constraints.analysis
        self.graph = self.symbols.graph
        self.model = self.symbols.model

    def add_channel(self, pdf: HistFactoryEntry, data: Data) -> None:
        name = pdf.name.removeprefix("model_")
        edges = edges_of(pdf.axes or data.axes)
        samples = []
        for entry in pdf.samples:
            with inside(f"sample {entry.name!r}"):
                samples.append(self._sample(entry, edges))
        self._add_staterror(name, pdf, samples, edges)
        self.model.add_channel(name, samples, data.counts_in(edges), list(edges.values()))

    def _sample(self, entry: SampleEntry, edges: Edges) -> SampleDraft:
        bins = math.prod(shape_of(edges))
        if len(entry.data.contents) != bins:
            raise InputError(f"the axes have {bins} bins, but the sample has {len(entry.data.contents)}")
        sample = self.model.new_sample(entry.name, entry.data.contents)
        is_joint = _has_joint_normsys(entry)
        variations = []
        for modifier in entry.modifiers:
            with inside(f"modifier {modifier.label!r}"):
                if is_joint and isinstance(modifier, NormSysEntry):
                    variations.append(self._variation(modifier))
                else:
                    self._add_modifier(sample, modifier, edges)
        if variations:
            stem = f"{entry.name}_normsys"
            total = interpolated("1", variations, functools.partial(self.graph.define, stem))
            _add_formula(sample, stem, self.symbols.translated(f"max({total}, 0)"))
        return sample

    def _add_modifier(self, sample: SampleDraft, modifier: ModifierEntry, edges: Edges) -> None:
        match modifier:
            case NormFactorEntry() if modifier.root_name in self.graph or modifier.root_name in edges:
                self._add_function(sample, modifier, edges)
            case NormFactorEntry():
                self._add_factor(sample, modifier)
            case NormSysEntry():
                sample.attach(self._normsys(modifier))
            case HistoSysEntry():
                sample.attach(self._histosys(modifier))
            case ShapeSysEntry() | ShapeFactorEntry():
                self._add_gammas(sample, modifier, edges)
            case StatErrorEntry():
                pass  # It belongs to the whole channel.
            case _:
                assert_never(modifier)

    def _add_function(self, sample: SampleDraft, modifier: NormFactorEntry, edges: Edges) -> None:
        """A function of the observables is taken at the centre of each bin."""
        function = modifier.root_name
        if constraint := modifier.stated_constraint:
            raise InputError(f"{function!r} is no parameter, so it cannot have the constraint {constraint!r}")
        text = quote(function)
        if edges.keys().isdisjoint(self.graph.variables(text)):
            sample.attach(NormFactor(name=self.symbols.named(function), data=None))
        else:
            factors = (self.symbols.translated(self.graph.at(text, centre)) for centre in bin_centres(edges))
            _add_formula(sample, function, tuple(factors))

    def _add_factor(self, sample: SampleDraft, modifier: NormFactorEntry) -> None:
        root_name = modifier.root_name
        constraint = modifier.stated_constraint
        may_be_lumi = root_name == ROOT_LUMI and constraint in self.contents.distributions
        name = self._declare_factor(root_name, LUMI if may_be_lumi else root_name)
        if self._names_distribution(modifier):
            self.constraints.add(root_name, constraint)
        elif constraint == _CONSTANT:
            self.model.set_fixed([root_name])
        elif constraint:
            self._add_unit_constraint(name, constraint)
        if may_be_lumi and name == LUMI and constraint in self.constraints.applied:
            sample.attach(Lumi(name=name, data=None))
        else:
            sample.attach(NormFactor(name=name, data=None))

    def _declare_factor(self, root_name: str, preferred: str) -> str:
        setting = Setting(name=preferred, inits=(1.0,), bounds=((None, None),))
        if root_name not in self.analysis.values:
            setting = setting.replace(bounds=(_FACTOR_RANGE,), open_below=True, open_above=True)
        return self.model.declare([root_name], setting)

    def _add_unit_constraint(self, name: str, stated: str) -> None:
        """The standard's constraints of a factor have the centre 1 and the width 1."""
        kinds = {"Gauss": "gaussian", "Poisson": "poisson", "LogNormal": "lognormal"}
        kind = kinds[choose("constraint", stated, kinds)]
        if kind == "poisson":
            self.model.change(name, constraint=kind, auxdata=(1.0,), factors=(1.0,))
        else:
            self.model.change(name, constraint=kind, auxdata=(1.0,), sigmas=(1.0,))

    def _names_distribution(self, modifier: ScalarModifier) -> bool:
        return modifier.constraint_name is not None or modifier.stated_constraint in self.contents.distributions

    def _systematic(self, modifier: SystematicEntry) -> str:
        """Our name for the parameter of a normsys or histosys, which gets its constraint."""
        root_name = modifier.root_name
        if root_name in self.graph:
            return self.symbols.named(root_name)
        name = self.model.systematic(root_name)
        if self.model.settings[name].auxdata is None:
            self.model.change(name, auxdata=(self.analysis.start(f"nom_{root_name}"),))
        stated = modifier.stated_constraint
        usual = f"{root_name}Constraint"  # ROOT takes that distribution, if it is there.
        if self._names_distribution(modifier):
            self.constraints.add(root_name, stated)
        elif choose("constraint", stated or "Gauss", ("Gauss", "Gaussian", _CONSTANT)) == _CONSTANT:
            self.model.set_fixed([root_name])
        elif usual in self.contents.distributions:
            self.constraints.add(root_name, usual)
        elif stated:
            self.constraints.by_type.add(name)
        return name

    def _normsys(self, modifier: NormSysEntry) -> NormSys:
        scheme = scheme_of(modifier.interpolation, NUMBER_SCHEMES)
        data = NormSysData(hi=modifier.data.hi, lo=modifier.data.lo)
        normsys = NormSys(name=self._systematic(modifier), data=data)
        return normsys if scheme == normsys.curve.scheme else normsys.replace(interpolation=scheme)

    def _histosys(self, modifier: HistoSysEntry) -> HistoSys:
        scheme = scheme_of(modifier.interpolation, _TEMPLATE_SCHEMES)
        data = HistoSysData(hi_data=tuple(modifier.data.hi.contents), lo_data=tuple(modifier.data.lo.contents))
        histosys = HistoSys(name=self._systematic(modifier), data=data)
        return histosys if scheme == histosys.curve.scheme else histosys.replace(interpolation=scheme)

    def _variation(self, modifier: NormSysEntry) -> Variation:
        """A normsys as a part of a formula, whose parameter has no constraint by default."""
        name = self._systematic(modifier)
        setting = self.model.settings.get(name)
        if setting and modifier.stated_constraint not in self.constraints.pending:
            self.model.change(name, constraint=setting.constraint or "gaussian", sigmas=setting.sigmas or (1.0,))
        scheme = scheme_of(modifier.interpolation, NUMBER_SCHEMES)
        return Variation(scheme, quote(modifier.root_name), low=term(modifier.data.lo), high=term(modifier.data.hi))

    def _add_gammas(self, sample: SampleDraft, modifier: ShapeSysEntry | ShapeFactorEntry, edges: Edges) -> None:
        names = _gamma_names(modifier.parameters, modifier.name, edges)
        ones = [1.0] * len(names)
        kind = choose("constraint", modifier.stated_constraint or "Gauss", _GAMMA_CONSTRAINTS)
        is_free = modifier.data is None and not modifier.stated_constraint
        if is_free or kind == _CONSTANT:
            self.model.add_shapefactor(sample, modifier.name, names, ones, fixed=not is_free)
            return
        widths = np.array(modifier.data.vals if modifier.data else ones)
        if len(widths) != len(names):
            raise InputError(f"the axes have {len(names)} bins, but there are {len(widths)} 'vals'")
        if widths.any():
            self.model.add_shapesys(sample, modifier.name, names, widths, _GAMMA_CONSTRAINTS[kind])
        else:  # ROOT fixes a factor without a width, unless its value is listed: that is how it writes a shapefactor.
            self.model.add_shapefactor(sample, modifier.name, names, ones, fixed=False)
            self.model.set_fixed(name for name in names if name not in self.analysis.values)
            self.model.set_fixed((name for name in names if name in self.analysis.values), fixed=False)

    def _add_staterror(self, channel: str, pdf: HistFactoryEntry, samples: list[SampleDraft], edges: Edges) -> None:
        """What the channel states of it wins, and then what later samples do."""
        carriers = []
        listed: list[str] = []
        stated = "Poisson"
        for entry, sample in zip(pdf.samples, samples, strict=True):
            for modifier in entry.modifiers:
                if isinstance(modifier, StatErrorEntry):
                    errors = entry.data.errors or np.sqrt(np.abs(entry.data.contents))
                    carriers.append(Carrier(sample, np.array(errors, float)))
                    listed = modifier.parameters or listed
                    stated = modifier.stated_constraint or stated
        if not carriers:
            return
        config = pdf.staterror or StatErrorConfig()
        kind = choose("constraint", config.stated_constraint or stated, _GAMMA_CONSTRAINTS)
        threshold = math.inf if kind == _CONSTANT else config.threshold
        names = _gamma_names(listed, f"stat_{channel}", edges)
        self.model.add_staterror(channel, carriers, names, _GAMMA_CONSTRAINTS[kind], threshold or 0.0)


def _has_joint_normsys(sample: SampleEntry) -> bool:
    """ROOT adds a normsys with an additive code to the others. The standard multiplies them all."""
    codes = [modifier.interpolation for modifier in sample.modifiers if isinstance(modifier, NormSysEntry)]
    is_additive = (isinstance(code, int) and NUMBER_SCHEMES.get(code) in ADDITIVE_SCHEMES for code in codes)
    return len(codes) > 1 and any(is_additive)


def _add_formula(sample: SampleDraft, name: str, data: str | tuple[str, ...]) -> None:
    taken = {modifier.name for modifier in sample.modifiers}
    while name in taken:
        name += "_"
    sample.modifiers.append(Formula(name=name, data=data))


def _gamma_names(listed: list[str], stem: str, edges: Edges) -> list[str]:
    return last_axis_fastest(listed, edges) if listed else gamma_names(stem, shape_of(edges))
