"""The pdfs of a workspace as those of ``templfit.unbinned``, with the settings of their parameters."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose, located
from templfit.expression import parse, quote
from templfit.formats.roofit.mixture.yields import YieldFormulas
from templfit.formats.rootgraph.interpolation import factor_formula
from templfit.likelihood.analytic.compiled import observable_from
from templfit.model.channels import Channel
from templfit.model.declared import CorrelatedBlock
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel
from templfit.model.modifiers import Lumi, NormSys
from templfit.model.pdfs.composite import Extended, Product, Simultaneous, Sum
from templfit.model.pdfs.multivariate import MultivariateGaussian
from templfit.model.pdfs.node import PdfNode, parts_first
from templfit.model.pdfs.pdf import Pdf, bound
from templfit.model.pdfs.terms import Linker, Term
from templfit.model.pdfs.variables import Category, Observable, Parameter
from templfit.model.samples import Sample
from templfit.model.settings import setting_of

Columns = dict[str, Array]

_CONSTRAINT_KEYS = ("constraint", "auxdata", "sigmas")  # of a setting; a joint constraint takes their place


def pdf_of(workspace: DeclaredModel, name: str | None) -> Pdf | Simultaneous:
    channels = {channel.name: channel for channel in workspace.all_channels}
    if name is None or name in channels:
        wanted = list(channels.values()) if name is None else [channels[name]]
        pdfs = _Restorer(workspace, wanted).of_channels()
        if len(pdfs) == 1:
            return pdfs[wanted[0].name]
        taken = {other for pdf in pdfs.values() for other in pdf.variables}
        category = "channel"
        while category in taken:
            category += "_"
        return Simultaneous(Category(category, list(pdfs)), pdfs)
    parts: dict[str, dict[PdfNode, Channel | UnbinnedChannel]] = {}
    for channel in channels.values():
        for part in parts_first(use.pdf for use in channel.pdf_uses()):
            if part.name and all(child.name != part.name for child in part.children):  # not one that adds a yield
                parts.setdefault(part.name, {}).setdefault(part.replaced(is_listed=False), channel)
    with located(workspace.source):
        found = parts[choose("channel or pdf", name, [*channels, *parts])]
        if len(found) > 1:
            raise InputError(f"{len(found)} different pdfs are named {name!r}; ask for that of a channel")
    ((part, channel),) = found.items()
    return _Restorer(workspace, [channel], part).of_part(channel, part)


def events_of(workspace: DeclaredModel, name: str | None) -> Columns | dict[str, Columns]:
    channels = {channel.name: channel for channel in workspace.unbinned_channels}
    with located(workspace.source):
        if not channels:
            raise InputError("there is no unbinned channel")
        if name is None and len(channels) > 1:
            return {key: _columns(channel) for key, channel in channels.items()}
        return _columns(channels[choose("unbinned channel", name or min(channels), channels)])


def _columns(channel: UnbinnedChannel) -> Columns:
    columns = {name: np.array(column) for name, column in (channel.events or {}).items()}
    if channel.weights is None:
        return columns
    if "weights" in columns:
        raise InputError(f"channel {channel.name!r} has weights, and an observable that is named 'weights' too")
    return columns | {"weights": np.array(channel.weights)}


class _Restorer:
    """For the pdfs of some channels, or for one ``part`` of them."""

    def __init__(
        self, workspace: DeclaredModel, channels: Sequence[Channel | UnbinnedChannel], part: PdfNode | None = None
    ) -> None:
        self._workspace = workspace
        self._channels = channels
        self._declared = workspace.declared
        self._texts = {name: formula.text for name, formula in self._declared.formulas.items()}
        self._yields = YieldFormulas(self._texts)  # It adds to the texts.
        self._names = {channel.name: _names_in(channel, part) for channel in channels}
        labels, _ = self._declared.behind(name for names in self._names.values() for name in names)
        known = [label for label in labels if label in self._declared.components]
        blocks = [block for block in self._declared.blocks if set(block.labels) & set(known)]
        free = {label for label in known if not self._is_fixed(label)}
        with located(workspace.source):
            joint = [(block, self._joined(block, free)) for block in blocks]
            joined = {label for _, members in joint for label in members}
            self._parameters = {label: self._parameter(label, label in joined) for label in known}
            self._constraints = [self._constraint(block, members) for block, members in joint if members]

    def of_channels(self) -> dict[str, Pdf]:
        pdfs = {}
        for channel in self._channels:
            with located(f"{self._workspace.source}: channel {channel.name!r}"):
                linker = self._linker(channel)
                pdf = self._of_samples(channel, linker) if isinstance(channel, Channel) else bound(channel.pdf, linker)
                pdfs[channel.name] = self._constrained(pdf)
        return pdfs

    def of_part(self, channel: Channel | UnbinnedChannel, part: PdfNode) -> Pdf:
        return self._constrained(bound(part, self._linker(channel)))

    def _of_samples(self, channel: Channel, linker: Linker) -> Pdf:
        """The sum of the pdfs of a binned channel."""
        if channel.auto_mc_stats is not None:
            raise InputError("it has a parameter for each bin, which no pdf can hold")
        pdfs = []
        for sample in channel.samples:
            with located(f"sample {sample.name!r}"):
                if sample.pdf is None:
                    raise InputError("it is a template, and has no pdf")
                factor = self._factor(sample, linker)
                pdfs.append(_with_yield(sample, bound(sample.pdf, linker), factor, len(channel.samples) == 1))
        return pdfs[0] if len(pdfs) == 1 else Sum(pdfs, name=channel.name)

    def _factor(self, sample: Sample, linker: Linker) -> Term:
        """The product of the modifiers."""
        factors = []
        others = []
        for modifier in sample.modifiers:
            if isinstance(modifier, Lumi):
                factors.append(quote(modifier.name))
            elif isinstance(modifier, NormSys) and modifier.curve.scheme != "smoothlog" and not modifier.smoothing:
                text = factor_formula(modifier.curve.scheme, quote(modifier.name), modifier.data.lo, modifier.data.hi)
                factors.append(f"({text})")
            else:
                others.append(modifier)
        if others or not factors:
            factors.append(self._yields.scaling(sample.replace(modifiers=tuple(others))))
        for name, text in self._texts.items():
            is_usable = name not in self._declared.formulas and linker.by_name.keys() >= set(parse(text).names)
            if is_usable and name not in linker.by_name:
                linker.by_name[name] = linker.linked(Term(text)).named(name)
        return linker.linked(Term(" * ".join(factors)))

    def _constrained(self, pdf: Pdf) -> Pdf:
        constraints = [item for item in self._constraints if item.variables.keys() & pdf.variables.keys()]
        return Product([pdf, *constraints], name=pdf.name) if constraints else pdf

    def _linker(self, channel: Channel | UnbinnedChannel) -> Linker:
        _, formulas = self._declared.behind(self._names[channel.name])
        variables = {**self._parameters, **_observables(channel)}
        return Linker(variables, {name: self._declared.formulas[name] for name in formulas})

    def _is_fixed(self, label: str) -> bool:
        item, index = self._declared.components[label]
        return item.fixed[index]

    def _parameter(self, label: str, is_joined: bool) -> Parameter:
        item, index = self._declared.components[label]
        stated = msgspec.to_builtins(setting_of(item))
        setting = {key: [value[index]] if isinstance(value, list | tuple) else value for key, value in stated.items()}
        for key in ("name", "inits", "fixed", *(_CONSTRAINT_KEYS if is_joined else ())):
            setting.pop(key, None)
        ((low, high),) = setting.pop("bounds")
        for written in self._workspace.parameter_settings:
            if written.name == item.name:
                setting |= {"label": written.label, "unit": written.unit}
        return Parameter(label, item.inits[index], low, high, fixed=item.fixed[index], sigma=None, **setting)

    def _joined(self, block: CorrelatedBlock, free: set[str]) -> list[str]:
        """Leaving out members that the pdf lacks is the same as profiling them."""
        if block.is_penalty:
            raise InputError(f"{block.labels[0]!r} is in a Tikhonov penalty, which no pdf can hold")
        if fixed := [label for label in block.labels if self._is_fixed(label)]:
            raise InputError(f"{fixed[0]!r} is fixed and in a joint constraint, which no pdf can hold")
        return [label for label in block.labels if label in free]

    def _constraint(self, block: CorrelatedBlock, members: Sequence[str]) -> Pdf:
        places = [block.labels.index(label) for label in members]
        measured = [item.auxdata[index] for item, index in map(self._declared.components.__getitem__, members)]
        covariance = block.matrix[np.ix_(places, places)].tolist()
        return MultivariateGaussian([self._parameters[label] for label in members], measured, covariance)


def _names_in(channel: Channel | UnbinnedChannel, part: PdfNode | None) -> list[str]:
    """Of parameters and named formulas."""
    if part is not None:
        return [name for name in part.names if name not in channel.observable_names]
    names = [name for use in channel.pdf_uses() for name in use.parameters]
    for sample in channel.samples if isinstance(channel, Channel) else ():
        names += [name for modifier in sample.modifiers for name in modifier.parameter_names()]
    return names


def _observables(channel: Channel | UnbinnedChannel) -> Mapping[str, Observable]:
    if isinstance(channel, UnbinnedChannel):
        return {item.name: observable_from(item) for item in channel.observables}
    axes = zip(channel.observable_names, channel.axes or (), strict=True)
    return {
        name: Observable(name, axis.edges[0], axis.edges[-1], label=axis.label, unit=axis.unit) for name, axis in axes
    }


def _with_yield(sample: Sample, pdf: Pdf, factor: Term, is_alone: bool) -> Pdf:
    events = factor if sample.data[0] == 1 else sample.data[0] * factor
    if events.constant is not None and (events.constant == 1 if pdf.extended else is_alone):
        return pdf  # A lone shape with a constant yield is fitted like one without.
    if isinstance(pdf, Extended):
        return Extended(pdf.pdf, events * pdf.term("events"), name=sample.name)
    if pdf.extended:
        raise InputError("it scales a pdf that has yields; ask for that pdf by its name")
    return Extended(pdf, events, name=sample.name)
