"""Unbinned channels, and those of a pdf at bin centres, as the distributions, functions and data of HS3."""

import itertools
import re
from collections.abc import Collection

import msgspec
import numpy as np

from templfit.expression import Expression, parse, quote, to_tformula
from templfit.formats.hs3.compositions import ConvolutionDist, MixtureDist, ProductDist
from templfit.formats.hs3.data import BinnedData, UnbinnedData
from templfit.formats.hs3.entries import Variable
from templfit.formats.hs3.functions import GenericFunction, HistogramData
from templfit.formats.hs3.leaves import GenericDist, HistogramDist, PoissonDist, UniformDist
from templfit.formats.hs3.root_parameters import RootParameter, RootParameters, constraint_name
from templfit.formats.hs3.shapes import Distribution, stated_entry
from templfit.formats.hs3.write_decays import decay_entries
from templfit.formats.losses import Losses
from templfit.formats.rootgraph.interpolation import factor_formula
from templfit.formats.rootgraph.shapes import filled_formula
from templfit.formats.rootgraph.terms import NameOrNumber
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel
from templfit.model.modifiers import Modifier, NormSys
from templfit.model.parameters import ParameterSet
from templfit.model.pdfs.builtin import (
    Convolution,
    Decay,
    Formula,
    Gaussian,
    Histogram,
    LogNormal,
    MultivariateHistogram,
    Poisson,
    Polynomial,
    Product,
    Sum,
    Uniform,
)
from templfit.model.pdfs.graph import inputs_first
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.slots import Role, Slot, map_leaves
from templfit.model.pdfs.terms import Term

_C_NAMES = {"Erf": "erf", "Erfc": "erfc", "Gamma": "tgamma", "LnGamma": "lgamma"}
_INTERPOLATION_ORDER = 2  # ROOT's default for a convolution

Observables = tuple[str, ...]  # by ROOT's names


class AnalyticWriter:
    """A named formula or a shared pdf is written once for each set of observables that it is used with."""

    def __init__(self, model: DeclaredModel, losses: Losses, parameters: RootParameters) -> None:
        self.declared = model.declared
        self.observations = model.observations
        self.losses = losses
        self.parameters = parameters
        self.distributions: list[Distribution] = []
        self.functions: list[GenericFunction] = []
        self.axes: dict[str, Variable] = {}  # of all channels, by ROOT's name
        self._taken = {*model.declared.components, *(f"model_{channel.name}" for channel in model.all_channels)}
        self._new_parameters: dict[str, ParameterSet] = {}  # those that no template has
        self._function_names: dict[tuple[str, Observables], str] = {}
        self._pdf_names: dict[tuple[PdfNode, Observables], str] = {}
        self._observables: dict[str, str] = {}  # ROOT's name for each of the present channel
        self._place = ""

    def channel(self, channel: UnbinnedChannel) -> tuple[str, UnbinnedData]:
        """The name of its distribution, and its data."""
        self._place = f"channel {channel.name!r}"
        self._note_losses(channel)
        self._observables = {item.name: self._axis(item.name, item.range) for item in channel.observables}
        data = self._data(channel)
        name = f"model_{channel.name}"
        self._add_distribution(name, self._completed(channel.pdf, self._observables))
        return name, data

    def binned_channel(self, channel: Channel) -> tuple[str, BinnedData]:
        """Its only sample has a pdf at bin centres, which is how ROOT takes binned data."""
        self._place = f"channel {channel.name!r}"
        (sample,) = channel.samples
        assert sample.pdf is not None and channel.axes is not None
        self.losses.masks_and_floor(channel, 0.0)
        self.losses.blinding(channel)
        if sample.pdf.extended and sample.data != (1,):
            self.losses.impossible("a scaled channel", self._place)
        edges = {name: axis.edges for name, axis in zip(channel.observable_names, channel.axes, strict=True)}
        self._observables = {name: self._binned_axis(name, along) for name, along in edges.items()}
        axes = [Variable(self._observables[name], edges=list(along)) for name, along in edges.items()]
        name = f"model_{channel.name}"
        self._add_distribution(name, self._completed(sample.pdf, self._observables))
        return name, BinnedData(f"obsData_{channel.name}", self.observations[channel.name].counts.tolist(), axes=axes)

    def _binned_axis(self, observable: str, edges: tuple[float, ...]) -> str:
        """ROOT's name for it. A variable has one binning, so each channel gets its own."""
        name = self._fresh(observable)
        self.axes[name] = Variable(name, min=edges[0], max=edges[-1])
        return name

    def _note_losses(self, channel: UnbinnedChannel) -> None:
        features = {
            "conditional observables": channel.conditional,
            "fit ranges": channel.ranges,
            "a masked channel": channel.masked,
            "a scaled channel": channel.scale not in (None, 1),
            "categories": any(item.states for item in channel.observables),
        }
        for what, is_used in features.items():
            if is_used:
                self.losses.impossible(what, self._place)
        if channel.frequencies and channel.weights is not None:
            self.losses.changes("weights that count events are plain weights, which get other errors", self._place)

    def _axis(self, observable: str, ends: tuple[float, ...] | None) -> str:
        """ROOT's name for it. A variable has one range, so another range needs another name."""
        low, high = ends or (0, 0)  # A category is refused anyway.
        is_known = self.axes.get(observable) == Variable(observable, min=low, max=high)
        name = observable if is_known else self._fresh(observable)
        self.axes[name] = Variable(name, min=low, max=high)
        return name

    def _data(self, channel: UnbinnedChannel) -> UnbinnedData:
        axes = [self.axes[name] for name in self._observables.values()]
        events = channel.events or {}
        entries = np.column_stack([events[name].array for name in self._observables])
        lows, highs = np.transpose([axis.range for axis in axes])
        is_inside = ((entries >= lows) & (entries <= highs)).all(axis=1)
        if not is_inside.all():
            self.losses.minor("events outside the range, which no fit uses, are left out", self._place)
        weights = None if channel.weights is None else channel.weights.array[is_inside].tolist()
        return UnbinnedData(f"obsData_{channel.name}", entries[is_inside].tolist(), weights, axes=axes)

    def _fresh(self, wanted: str) -> str:
        """A name that ROOT can use, and that nothing else has."""
        stem = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        candidates = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name

    # Functions

    def function(self, modifier: Modifier) -> str:
        """The name of that for the named formula which drives a modifier. For a normsys it gives the whole factor."""
        text = quote(modifier.name)
        if isinstance(modifier, NormSys):
            text = factor_formula(modifier.curve.scheme, text, modifier.data.lo, modifier.data.hi)
        return str(self._argument(text))

    def _argument(self, text: str) -> NameOrNumber:
        """HS3 takes no formula as an argument, so one becomes a function."""
        expression = parse(text)
        if not expression.names:
            return float(expression.evaluate({}))
        written = self._written(expression)
        return written if re.fullmatch(r"\w+", written) else self._add_function("function", written)

    def _variable(self, text: str) -> str:
        """An argument for which ROOT takes neither a number nor a function."""
        written = self._argument(text)
        if not isinstance(written, str):
            name = self._fresh("constant")
            self.parameters.constants[name] = written
            return name
        if written not in self.parameters.by_name and written not in self.axes:
            self.losses.minor("ROOT does not read a resolution whose mean or width is a formula", self._place)
        return written

    def _written(self, expression: Expression) -> str:
        """In ROOT's TFormula. Each named formula behind it becomes a function."""
        for name in inputs_first(
            self._unwritten(expression), lambda name: self._unwritten(self.declared.formulas[name])
        ):
            text = self._printed(self.declared.formulas[name])
            self._function_names[self._function_key(name)] = self._add_function(name, text)
        return self._printed(expression)

    def _unwritten(self, expression: Expression) -> list[str]:
        formulas = (name for name in expression.names if name in self.declared.formulas)
        return [name for name in formulas if self._function_key(name) not in self._function_names]

    def _function_key(self, formula: str) -> tuple[str, Observables]:
        return formula, tuple(self._observables[name] for name in sorted(self.declared.observed.get(formula, ())))

    def _printed(self, expression: Expression) -> str:
        """ROOT's reader of HS3 takes a namespace for a variable, so functions get C's names where they have one."""
        text = to_tformula(expression, self._root_name)
        text = re.sub(r"TMath::(\w+)", lambda call: _C_NAMES.get(call[1], call[0]), text)
        for function in re.findall(r"[\w:]+::\w+", text):
            self.losses.minor("ROOT does not read a function with a namespace from HS3", function)
        return text

    def _root_name(self, name: str) -> str:
        if name in self._observables:
            return self._observables[name]
        if name in self.declared.formulas:
            return self._function_names[self._function_key(name)]
        if name not in self.parameters.names:
            self._add_parameter(name)
        return self.parameters.names[name]

    def _add_parameter(self, label: str) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", label, re.ASCII):
            self.losses.impossible("a name with other signs than letters, digits and _", f"parameter {label!r}")
        parameter = RootParameter(*self.declared.components[label])
        self.parameters.add(label, parameter)
        self._new_parameters[label] = parameter.of

    def _add_function(self, wanted: str, text: str) -> str:
        name = self._fresh(wanted)
        self.functions.append(GenericFunction(name, text))
        return name

    # Distributions

    def _part(self, pdf: PdfNode) -> str:
        """The name of its distribution."""
        key = (pdf, tuple(self._observables[name] for name in self._observables_of(pdf)))
        if not pdf.is_listed or key not in self._pdf_names:
            self._pdf_names[key] = self._fresh(pdf.label)
            self._add_distribution(self._pdf_names[key], pdf)
        return self._pdf_names[key]

    def _observables_of(self, pdf: PdfNode) -> list[str]:
        behind = (observable for name in pdf.names for observable in sorted(self.declared.observed.get(name, [name])))
        return [name for name in dict.fromkeys(behind) if name in self._observables]

    def _completed(self, pdf: PdfNode, observables: Collection[str]) -> PdfNode:
        """With the flat factors that ROOT would leave out."""
        used = self._observables_of(pdf)
        flat = [Uniform.declared(x=quote(name)) for name in observables if name not in used]
        return Product.declared(pdfs=[pdf, *flat]) if flat else pdf

    def _add_distribution(self, name: str, pdf: PdfNode) -> None:
        if isinstance(pdf, Product) and any(pdf.conditions):
            self.losses.impossible("a conditional pdf", self._place)
        elif entry := self._entry(name, pdf):
            self.distributions.append(entry)
        else:
            self.losses.impossible(f"this {pdf.kind} pdf", self._place)

    def _entry(self, name: str, pdf: PdfNode) -> Distribution | None:
        """By what its class states. Only what needs more than other names has a case here."""
        if isinstance(pdf, Decay):
            entries = decay_entries(name, pdf, self._argument, self._variable, self._fresh)
            self.distributions += entries[:-1]
            return entries[-1] if entries else None
        if isinstance(pdf, Histogram | MultivariateHistogram):
            return self._histogram(name, pdf)
        if pdf.hs3 is None or isinstance(pdf, Formula):
            return GenericDist(name, self._written(parse(filled_formula(pdf)))) if pdf.formula else None
        match pdf:
            case Sum():
                return self._mixture(name, pdf)
            case Convolution():
                self.losses.minor("a convolution has no grid, which ROOT needs to be given with setBins", self._place)
                first, second = map(self._part, pdf.pdfs)
                return ConvolutionDist(name, self._argument(pdf.term("x").text), first, second, _INTERPOLATION_ORDER)
            case Poisson():
                self.losses.minor("a Poisson pdf is normalised by the sum over the counts in its range", self._place)
            case Uniform():
                return UniformDist(name, [str(self._argument(pdf.term("x").text))])
            case Polynomial() if pdf.lowest_order:
                leading = [1.0] + [0.0] * (pdf.lowest_order - 1)
                return self._stated(name, pdf.replaced(coefficients=[*leading, *pdf.coefficients]))
        return self._stated(name, pdf)

    def _stated(self, name: str, pdf: PdfNode) -> Distribution:
        slots = [slot for slot in pdf.hs3_keys() if getattr(pdf, slot.name) is not None]
        return stated_entry(type(pdf), name, **{slot.name: self._their_argument(pdf, slot) for slot in slots})

    def _their_argument(self, pdf: PdfNode, slot: Slot) -> object:
        if slot.role is Role.PART:
            return map_leaves(self._part, getattr(pdf, slot.name))
        if not slot.holds_terms:
            return getattr(pdf, slot.name)
        form = pdf.hs3.writes.get(slot.name, "{}") if pdf.hs3 else "{}"

        def written(given: Term) -> NameOrNumber:
            return self._argument(form.format(given.text))

        return map_leaves(written, pdf.arguments[slot.name])

    def _mixture(self, name: str, pdf: Sum) -> MixtureDist:
        coefficients = []
        rest = ""  # what the earlier fractions leave
        for share in pdf.terms:
            coefficients.append(self._argument(f"({share.text}){rest}"))
            if pdf.recursive and not pdf.extended:
                rest += f"*(1 - ({share.text}))"
        observables = self._observables_of(pdf)
        summands = [self._part(self._completed(part, observables)) for part in pdf.pdfs]
        return MixtureDist(name, summands, coefficients, extended=pdf.extended)

    def _histogram(self, name: str, pdf: Histogram | MultivariateHistogram) -> HistogramDist | None:
        """HS3 has only steps, along observables."""
        names = [str(self._argument(x.text)) for x in pdf.terms_of("x")]
        if pdf.interpolate or not self.axes.keys() >= set(names):
            return None
        edges = [pdf.edges] if isinstance(pdf, Histogram) else pdf.edges
        axes = [Variable(x, edges=list(along)) for x, along in zip(names, edges, strict=True)]
        return HistogramDist(name, HistogramData(axes, list(pdf.contents)))

    # Constraints

    def add_constraints(self) -> list[str]:
        """Those of the parameters that no modifier has. As in ROOT they multiply the last pdf, or else are returned."""
        factors = []
        for root_name, item in self._new_parameters.items():
            if item.constraint == "none":
                continue
            if item.per_bin or item.sigmas_low or item.constraint == "gamma":
                self.losses.impossible("this constraint outside a modifier", f"parameter {item.name!r}")
            else:
                factors.append(self._constraint(root_name, item))
        if not self.distributions:
            self.distributions += factors
            return [factor.name for factor in factors]
        if factors:
            whole = self.distributions.pop()
            factors.insert(0, msgspec.structs.replace(whole, name=self._fresh(whole.name)))
            self.distributions += [*factors, ProductDist(whole.name, [factor.name for factor in factors])]
        return []

    def _constraint(self, root_name: str, item: ParameterSet) -> Distribution:
        name = constraint_name(root_name)
        measured = self.parameters.add_measured(root_name)
        if item.constraint == "gaussian":
            return stated_entry(Gaussian, name, x=measured, mean=root_name, sigma=item.sigmas[0])
        if item.constraint == "lognormal":  # HS3's arguments are the logarithms of the median and of k.
            log_median = self._argument(f"log({quote(item.name)})")
            return stated_entry(LogNormal, name, x=measured, median=log_median, k=item.sigmas[0])
        mean = self._argument(f"{quote(item.name)} * {item.factors[0]!r}")
        return PoissonDist(name, measured, mean, integer=False)
