"""Binned channels as distributions of the type histfactory_dist."""

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.hs3.constraints import GaussianConstraint
from templfit.formats.hs3.data import BinnedData
from templfit.formats.hs3.entries import Variable
from templfit.formats.hs3.root_parameters import RootParameter, RootParameters, constraint_name
from templfit.formats.hs3.templates import (
    DEFAULT_CODE,
    CustomEntry,
    Factors,
    HistFactoryEntry,
    HistoSysEntry,
    ModifierEntry,
    NormFactorEntry,
    NormSysEntry,
    SampleEntry,
    ScalarModifier,
    ShapeSysEntry,
    StatErrorConfig,
    StatErrorEntry,
    Variations,
    Widths,
    Yields,
)
from templfit.formats.losses import Losses
from templfit.formats.plain import Extras
from templfit.formats.rootgraph.interpolation import Code
from templfit.formats.rootmodel import ROOT_LUMI, gamma_names
from templfit.formats.rootwriting import (
    centred,
    channel_edges,
    channel_staterror,
    check_root_names,
    gamma_stem,
    relative_widths,
    staterror_shares,
)
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.effects import Scheme
from templfit.model.modifiers import HistoSys, Lumi, Modifier, NormFactor, NormSys, ShapeFactor, ShapeSys, StatError
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample

_HISTFACTORY_KINDS = (Lumi, NormFactor, NormSys, HistoSys, ShapeFactor, ShapeSys, StatError)
_NORM_CODES: dict[Scheme | None, Code] = {"exponential": 1}  # ROOT sums the additive ones, which we multiply.
_SHAPE_CODES: dict[Scheme | None, Code] = {"linear": "lin", "quadratic": "parabolic"}
EXTRAS = Extras(named_formulas=True, norm_schemes=_NORM_CODES, shape_schemes=_SHAPE_CODES)


class TemplateWriter:
    """``model`` has only what ``plain_workspace`` leaves."""

    def __init__(self, model: DeclaredModel, losses: Losses, parameters: RootParameters) -> None:
        check_root_names(model, losses)
        self.model = model
        self.sets = model.declared.sets
        self.losses = losses
        self.parameters = parameters
        self.constraints: dict[str, GaussianConstraint] = {}
        self.driven: list[tuple[ScalarModifier, Modifier]] = []  # by formulas; they wait for the names of functions

    def channel(self, channel: Channel) -> tuple[HistFactoryEntry, BinnedData]:
        edges = channel_edges(channel)
        # ROOT 6.38 cannot use its own models of several dimensions, so these are unrolled.
        along = edges[0] if len(edges) == 1 else np.arange(channel.bins + 1.0)
        axes = [Variable(f"obs_x_{channel.name}", edges=along.tolist())]
        staterror = self._staterror(channel)
        shares = staterror_shares(staterror, channel) if staterror else np.zeros(channel.bins)
        samples = [self._sample(channel, sample, staterror, shares) for sample in channel.samples]
        config = StatErrorConfig(threshold=0.0, constraint_type=_constraint_type(staterror)) if staterror else None
        counts = self.model.observations[channel.name].counts.tolist()
        return (
            HistFactoryEntry(f"model_{channel.name}", samples, axes, staterror=config),
            BinnedData(f"obsData_{channel.name}", counts, axes=axes),
        )

    def _staterror(self, channel: Channel) -> ParameterSet | None:
        """ROOT's staterror gives NaN for a bin without an error. A shared shapesys does not, and then stands in."""
        name = channel_staterror(channel)
        if name is None:
            return None
        widths, _ = relative_widths(self.sets[name], channel)
        return self.sets[name] if widths.all() else None

    def _sample(self, channel: Channel, sample: Sample, staterror: ParameterSet | None, shares: Array) -> SampleEntry:
        """``shares`` are the relative errors of a sample that has the staterror."""
        nominal = sample.template(channel.bins).nominal
        data = Yields(nominal.tolist())
        if staterror and any(modifier.name == staterror.name for modifier in sample.of_kind(StatError)):
            data.errors = (shares * np.abs(nominal)).tolist()
        entries = []
        for modifier in sample.modifiers:
            place = channel.place(sample, modifier.name)
            if entry := self._modifier(modifier, channel, staterror, place):
                entries.append(entry)
            else:
                self.losses.impossible(f"a {modifier.kind} modifier", place)
        return SampleEntry(sample.name, data, entries)

    def _modifier(
        self, modifier: Modifier, channel: Channel, staterror: ParameterSet | None, place: str
    ) -> ModifierEntry | None:
        """None for a kind that HistFactory lacks. A subclass is such a kind, since it may have another effect."""
        if type(modifier) not in _HISTFACTORY_KINDS:
            return None
        name = modifier.name
        if name in self.model.declared.formulas:
            return self._driven(modifier, place)
        item = self.sets[name]
        alpha = f"alpha_{name}"
        match modifier:
            case Lumi() | NormFactor():
                root_name = ROOT_LUMI if isinstance(modifier, Lumi) else name
                constraint = self._add_scalar(root_name, item, place, may_be_free=True)
                return NormFactorEntry(name=root_name, parameter=root_name, constraint_name=constraint)
            case NormSys() | HistoSys():
                systematic = self._systematic(modifier, place)
                systematic.parameter = alpha
                systematic.constraint_name = self._add_scalar(alpha, item, place, may_be_free=False)
                return systematic
            case ShapeFactor() | ShapeSys() | StatError():
                return self._gammas(item, channel, item is staterror, place)
        return None

    def _driven(self, modifier: Modifier, place: str) -> ModifierEntry:
        """ROOT takes no function as the parameter of a systematic, so a normsys becomes a function as a whole."""
        entry: CustomEntry | NormSysEntry | HistoSysEntry = CustomEntry(name=modifier.name)
        if isinstance(modifier, HistoSys):
            self.losses.minor("ROOT does not read a histosys that a function drives", place)
            entry = self._systematic(modifier, place)
        self.driven.append((entry, modifier))
        return entry

    def _systematic(self, modifier: NormSys | HistoSys, place: str) -> NormSysEntry | HistoSysEntry:
        if isinstance(modifier, NormSys):
            sides = Factors(hi=modifier.data.hi, lo=modifier.data.lo)
            code = _NORM_CODES.get(modifier.interpolation, DEFAULT_CODE)
            return NormSysEntry(sides, name=modifier.name, interpolation=code)
        code = _SHAPE_CODES.get(modifier.interpolation, DEFAULT_CODE)
        if code != DEFAULT_CODE:
            self.losses.minor("the interpolation of a histosys is stated, but ROOT 6.38 ignores it", place)
        shapes = Variations(hi=Yields(list(modifier.data.hi_data)), lo=Yields(list(modifier.data.lo_data)))
        return HistoSysEntry(shapes, name=modifier.name, interpolation=code)

    def _add_scalar(self, root_name: str, item: ParameterSet, place: str, may_be_free: bool) -> str | None:
        """Returns the name of its constraint, if it has one."""
        self.parameters.add(root_name, RootParameter(item))
        is_gaussian = item.constraint == "gaussian"
        is_possible = (is_gaussian and not item.sigmas_low) or (may_be_free and item.constraint == "none")
        if not is_possible and not item.fixed[0]:
            self.losses.impossible("a scalar constraint that is not a plain Gaussian", place)
        if not is_gaussian:
            return None
        name = constraint_name(root_name)
        if name not in self.constraints:
            centre = self.parameters.add_measured(root_name)
            self.constraints[name] = GaussianConstraint(name, x=root_name, mean=centre, sigma=item.sigmas[0])
        return name

    def _gammas(
        self, item: ParameterSet, channel: Channel, is_staterror: bool, place: str
    ) -> StatErrorEntry | ShapeSysEntry:
        """A shapefactor is a shapesys whose widths are 0."""
        widths, components = relative_widths(item, channel)
        stem = gamma_stem(item, channel, is_staterror)
        names = gamma_names(stem, [channel.bins])
        for position, root_name in enumerate(names, components.start):
            self.parameters.add(root_name, RootParameter(item, position))
        if not centred(item):
            self.losses.changes("a per-bin constraint is Gaussian or Poisson around 1", place)
        constraint = _constraint_type(item)
        if is_staterror:
            return StatErrorEntry(name="staterror", parameters=names, constraint_type=constraint)
        return ShapeSysEntry(name=stem, data=Widths(widths.tolist()), parameters=names, constraint_type=constraint)


def _constraint_type(item: ParameterSet) -> str:
    return "Poisson" if item.constraint == "poisson" else "Gauss"
