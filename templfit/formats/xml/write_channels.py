"""A channel that has only HistFactory's features as a <Channel>."""

from dataclasses import dataclass, field
from functools import cached_property
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.formats.losses import Losses, finite_range
from templfit.formats.plain import has_unit_gaussian
from templfit.formats.rootfile import RootHistogram
from templfit.formats.rootmodel import ALPHA_REACH, GAMMA_REACH, SHAPEFACTOR_TOP, Component, gamma_names
from templfit.formats.rootwriting import (
    LUMI_PULL,
    LUMI_VALUE,
    centred,
    channel_edges,
    channel_staterror,
    gamma_stem,
    relative_widths,
    staterror_shares,
)
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.modifiers import HistoSys, Lumi, Modifier, NormFactor, NormSys, ShapeFactor, ShapeSys, StatError
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample

# A subclass of one of them is another kind, which may act otherwise.
_KINDS = (NormSys, HistoSys, NormFactor, Lumi, StatError, ShapeSys, ShapeFactor)


@dataclass
class Written:
    """What the elements of all channels refer to."""

    histograms: dict[str, RootHistogram] = field(default_factory=dict)
    parameters: dict[str, Component] = field(default_factory=dict)  # by ROOT's name


class ChannelWriter:
    def __init__(
        self, model: DeclaredModel, channel: Channel, written: Written, losses: Losses, has_root_lumi: bool
    ) -> None:
        self._sets = model.declared.sets
        self._counts = model.observations[channel.name].counts
        self._channel = channel
        self._written = written
        self._losses = losses
        self._has_root_lumi = has_root_lumi
        self._edges = channel_edges(channel)
        self._shape = [len(along) - 1 for along in self._edges]
        self._staterror = channel_staterror(channel)

    @cached_property
    def _staterror_shares(self) -> Array:
        assert self._staterror is not None
        return staterror_shares(self._sets[self._staterror], self._channel)

    def element(self, root_file: str) -> Element:
        element = Element("Channel", Name=self._channel.name, InputFile=root_file)
        SubElement(element, "Data", HistoName=self._store("data", self._counts))
        if self._staterror:
            constraint = _constraint_type(self._sets[self._staterror])
            SubElement(element, "StatErrorConfig", RelErrorThreshold="0", ConstraintType=constraint)
        for sample in self._channel.samples:
            nominal = self._store(sample.name, sample.nominal)
            child = SubElement(element, "Sample", Name=sample.name, HistoName=nominal, NormalizeByTheory="True")
            for modifier in sample.modifiers:
                self._add_modifier(child, sample, modifier)
        return element

    def _store(self, label: str, values: ArrayLike) -> str:
        """Returns the histogram's name."""
        histograms = self._written.histograms
        name = f"{self._channel.name}_{label}_{len(histograms)}"
        shaped = np.array(values, float).reshape(self._shape)
        histograms[name] = RootHistogram(shaped, np.zeros(self._shape), self._edges)
        return name

    def _add_modifier(self, parent: Element, sample: Sample, modifier: Modifier) -> None:
        name = modifier.name
        place = self._channel.place(sample, name)
        match modifier:
            case _ if type(modifier) not in _KINDS:
                self._losses.impossible(f"a {modifier.kind} modifier", place)
            case NormSys(data=factors):
                self._declare_alpha(self._sets[name], place)
                SubElement(parent, "OverallSys", Name=name, High=repr(factors.hi), Low=repr(factors.lo))
            case HistoSys(data=templates):
                self._declare_alpha(self._sets[name], place)
                up = self._store(f"{sample.name}_{name}", templates.hi_data)
                down = self._store(f"{sample.name}_{name}", templates.lo_data)
                SubElement(parent, "HistoSys", Name=name, HistoNameHigh=up, HistoNameLow=down)
            case NormFactor():
                self._add_normfactor(parent, self._sets[name], place)
            case StatError() | ShapeSys() | ShapeFactor():
                self._add_gammas(parent, sample, self._sets[name], place)
            case Lumi() if self._has_root_lumi:
                pass  # ROOT puts it on every sample.
            case Lumi():
                SubElement(parent, "NormFactor", Name=LUMI_VALUE, Val="1", Low="0", High="2")
                SubElement(parent, "OverallSys", Name=LUMI_PULL, High="1", Low="1")

    def _declare_alpha(self, item: ParameterSet, place: str) -> None:
        root_name = f"alpha_{item.name}"
        if root_name not in self._written.parameters:
            self._written.parameters[root_name] = Component(item.name, 0)
            self._losses.bounds(item, -ALPHA_REACH, ALPHA_REACH, open_below=True, open_above=True)
        is_standard = has_unit_gaussian(item) and item.auxdata == (0,)
        if not is_standard and not all(item.fixed):
            self._losses.changes("a systematic has a unit Gaussian around 0", place)

    def _add_normfactor(self, parent: Element, item: ParameterSet, place: str) -> None:
        self._written.parameters[item.name] = Component(item.name, 0)
        start = item.inits[0]
        low, high = finite_range(item)
        if item.fixed[0]:
            low = min(low, start - 1)  # ROOT needs a range that is not empty.
        elif item.constraint != "none":
            self._losses.impossible("a constraint on a normfactor", place)
        SubElement(parent, "NormFactor", Name=item.name, Val=repr(start), Low=repr(low), High=repr(high))

    def _add_gammas(self, parent: Element, sample: Sample, item: ParameterSet, place: str) -> None:
        """The element follows from the constraint, which a setting may have changed."""
        is_staterror = item.name == self._staterror
        widths, components = relative_widths(item, self._channel)
        stem = gamma_stem(item, self._channel, is_staterror)
        if not centred(item):
            self._losses.changes("a per-bin constraint is Gaussian or Poisson around 1", place)
        if item.constraint == "none":
            SubElement(parent, "ShapeFactor", Name=stem)
        elif is_staterror:
            shares = self._store(f"{sample.name}_stat", self._staterror_shares)
            SubElement(parent, "StatError", Activate="True", HistoName=shares)
        else:
            constraint = _constraint_type(item)
            SubElement(parent, "ShapeSys", Name=stem, HistoName=self._store(stem, widths), ConstraintType=constraint)

        positions = range(components.start, components.stop)
        for root_name, position, width in zip(gamma_names(stem, self._shape), positions, widths.tolist(), strict=True):
            self._written.parameters[root_name] = Component(item.name, position)
            top = SHAPEFACTOR_TOP if item.constraint == "none" else 1 + GAMMA_REACH * width
            self._losses.bounds(item, 0, top, position, open_above=True)


def _constraint_type(item: ParameterSet) -> str:
    return "Poisson" if item.constraint == "poisson" else "Gaussian"
