"""An analytic distribution with its data as a channel: of events, of bins, or of one count."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.expression import quote
from templfit.formats.hs3.compositions import BinCountsExtendedDist, BinSamplingDist, ProductDist
from templfit.formats.hs3.constraint_pdfs import ConstraintPdfs
from templfit.formats.hs3.constraints import NamedConstraints
from templfit.formats.hs3.counts import in_steps, is_count, span_of_steps
from templfit.formats.hs3.data import BinnedData, Data, PointData, UnbinnedData
from templfit.formats.hs3.distributions import Distributions, distribution
from templfit.formats.hs3.entries import Edges, Variable, edges_of
from templfit.formats.hs3.leaves import BinCountsDensityDist, OfDensity
from templfit.formats.hs3.shapes import plain_argument, shape_term
from templfit.formats.hs3.tables import bin_centres, bin_volumes, splits_no_bin
from templfit.model import modifiers
from templfit.model.channels import Axis, Channel
from templfit.model.events import Column, ObservableRange, UnbinnedChannel
from templfit.model.pdf_constraints import without_constraints
from templfit.model.pdfs.builtin import Extended, Formula, Gaussian, Histogram, Poisson, Product, Sum, Uniform
from templfit.model.pdfs.node import PdfNode
from templfit.model.samples import Sample

_UNCUT_SIGMAS = 6  # A range that ends this far from a measured value does not change its Gaussian.
_POISSON_BINS = "BinnedLikelihood"  # With this attribute ROOT takes the yield of a bin from the density at its centre.


class AnalyticReader:
    """Adds binned channels to the model, and keeps the others in ``unbinned``."""

    def __init__(self, named: NamedConstraints) -> None:
        self.constraints = ConstraintPdfs(named)
        self.symbols = named.symbols
        self.functions = self.symbols.functions
        self.contents = self.symbols.contents
        self.analysis = self.symbols.analysis
        self.graph = self.symbols.graph
        self.model = self.symbols.model
        self.unbinned: list[UnbinnedChannel] = []

    def factors_in(self, name: str) -> list[str]:
        """None, unless the distribution is a product."""
        entry = distribution(self.contents, name)
        return entry.factors if isinstance(entry, ProductDist) else []

    def unnormalised(self, name: str) -> str:
        """The term for a distribution in the place of a function."""
        return shape_term(Distributions(self.functions).pdf(name), self.functions)

    def add_channel(self, pdf: str, factors: Sequence[str], data: Data) -> None:
        """``factors`` are those of the distribution ``pdf``, or that alone."""
        if isinstance(data, PointData):
            self._add_point(pdf, data)
        elif not isinstance(data, UnbinnedData):
            self._add_binned(pdf, data, self._stated_bins(factors, data) or data.axes)
        elif axes := self._stated_bins(factors, data):
            self._add_binned(pdf, data, axes)
        else:
            self._add_events(pdf, data)

    def _stated_bins(self, factors: Sequence[str], data: Data) -> list[Variable]:
        """The axes in whose bins a distribution counts its data, if it does."""
        for name in factors:
            factor = distribution(self.contents, name)
            if isinstance(factor, BinCountsDensityDist | BinCountsExtendedDist):
                return factor.axes or data.axes
            if isinstance(factor, BinSamplingDist) and not isinstance(data, BinnedData):
                if [axis.name for axis in data.axes] != [factor.observable] or not data.axes[0].has_bins:
                    raise InputError("bin sampling needs binned data, or one observable with a binning")
                (axis,) = data.axes
                low, high = self.analysis.span(axis)
                return [Variable(axis.name, min=low, max=high, nbins=axis.nbins, edges=axis.edges)]
        return []

    def _without_constraints(self, pdf: PdfNode, observables: Collection[str]) -> PdfNode:
        """Its factors without an observable go to the constraints."""
        variables = self.graph.variables_in(pdf)
        if variables.isdisjoint(observables):
            used = listing(sorted(variables))
            raise InputError(f"it depends on no observable of its data ({', '.join(observables)}), but on {used}")
        pdf, found = without_constraints(
            pdf, lambda name: not self.graph.variables(quote(name)).isdisjoint(observables)
        )
        self.constraints.pdfs += found
        return pdf

    def _in_our_names(self, pdf: PdfNode, axes: Sequence[Variable]) -> PdfNode:
        spans = {axis.name: self.analysis.span(axis) for axis in axes}
        return pdf.with_formulas(lambda text: self.symbols.translated(text, spans))

    def _add_events(self, name: str, data: UnbinnedData) -> None:
        pdf = Distributions(self.functions, data.axes).pdf(name)
        pdf = self._without_constraints(pdf, [axis.name for axis in data.axes])
        used = self.graph.variables_in(pdf)
        axes = [axis for axis in data.axes if axis.name in used]
        columns = data.columns()
        spans = {axis.name: self.analysis.span(axis) for axis in axes}
        for axis in axes:
            if is_count(axis.name, columns[axis.name], pdf, self.graph):
                pdf = in_steps(pdf, axis.name)
                spans[axis.name] = span_of_steps(spans[axis.name])
        channel = UnbinnedChannel(
            name=self.contents.channel_name(name),
            observables=tuple(ObservableRange(name=observable, range=span) for observable, span in spans.items()),
            pdf=self._in_our_names(pdf, axes),
            events={axis.name: Column(columns[axis.name]) for axis in axes},
            weights=Column(data.weights) if data.weights else None,
        )
        self.unbinned.append(channel)

    def _add_binned(self, name: str, data: Data, axes: Sequence[Variable]) -> None:
        edges = edges_of(axes)
        counts = data.counts_in(edges)
        distributions = Distributions(self.functions, axes)
        pdf = self._without_constraints(distributions.pdf(name), edges)
        is_of_density = isinstance(distributions.entries.get(pdf.label), OfDensity) and isinstance(pdf, Extended)
        is_flat = self._is_flat_in_each_bin(pdf, edges)
        asks_for_integrals = any(entry.integrates_bins for entry in distributions.entries.values())

        if is_of_density and (is_flat or self.contents.has_tag(pdf.label, _POISSON_BINS)):
            self._add_bins(name, self._sample_of_density(name, pdf, edges), edges, counts)
            return
        total = 1.0 if pdf.extended else float(counts.sum())
        sample = Sample(name=name, data=(total,), pdf=self._in_our_names(pdf, axes), modifiers=())
        if self.contents.is_for_root and not is_flat and not asks_for_integrals:
            sample = sample.replace(at_centres=True)
        self._add_bins(name, sample, edges, counts)

    def _is_flat_in_each_bin(self, pdf: PdfNode, edges: Edges) -> bool:
        """If so, the centres of the bins give the same likelihood as the integrals over them."""
        for part in pdf.walk():
            if isinstance(part, Histogram):
                along = edges.get(str(plain_argument(part.term("x"))))
                is_flat = along is not None and splits_no_bin(np.array(part.edges), along)
            elif isinstance(part, Formula | Sum | Product | Extended):
                is_flat = all(self._is_flat_formula(item.text, edges) for item in part.terms)
            else:
                is_flat = isinstance(part, Uniform)
            if not is_flat:
                return False
        return True

    def _is_flat_formula(self, text: str, edges: Edges) -> bool:
        return all(
            self.graph.is_stepwise(text, name)
            and splits_no_bin(self.graph.steps(text, name, (along[0], along[-1])), along)
            for name, along in edges.items()
            if name in self.graph.variables(text)
        )

    def _sample_of_density(self, name: str, pdf: PdfNode, edges: Edges) -> Sample:
        """Each bin expects its volume times the density of events at its centre."""
        density = pdf.children[0].term("expression").text
        bins = zip(bin_centres(edges), bin_volumes(edges).tolist(), strict=True)
        yields = [self.symbols.translated(f"{volume!r} * ({self.graph.at(density, at)})") for at, volume in bins]
        modifier = modifiers.Formula(name=f"{self.contents.channel_name(name)}_yields", data=tuple(yields))
        return Sample(name=name, data=(1.0,) * len(yields), modifiers=(modifier,))

    def _add_bins(self, name: str, sample: Sample, edges: Edges, counts: Array) -> None:
        axes = tuple(Axis(name=axis, edges=tuple(along.tolist())) for axis, along in edges.items())
        channel = Channel(name=self.contents.channel_name(name), axes=axes, samples=(sample,))
        self.model.add_finished_channel(channel, counts.tolist())

    def _add_point(self, name: str, data: PointData) -> None:
        """One measured number: a count, the constraint of a parameter, or else one event."""
        axis = self._axis_of_point(name, data)
        pdf = Distributions(self.functions, [axis]).pdf(name)
        if axis.name not in self.graph.variables_in(pdf):
            raise InputError(f"it does not depend on {axis.name!r}, the variable of its data")
        width = self._constant_width(pdf)
        if data.uncertainty and not math.isclose(data.uncertainty, width or 0):
            raise InputError("the 'uncertainty' of the data is not the sigma of a Gaussian, so it cannot be used")

        if isinstance(pdf, Poisson) and plain_argument(pdf.term("x")) == axis.name:
            self._add_count(name, pdf, data.value)
        elif self._is_constraint(pdf, axis, data.value):
            self.constraints.pdfs.append(pdf.with_formulas(lambda text: self.graph.at(text, {axis.name: data.value})))
        else:
            self._add_events(name, UnbinnedData(data.name, [data.value], axes=[axis]))

    def _axis_of_point(self, name: str, data: PointData) -> Variable:
        if len(data.axes) == 1:
            return data.axes[0]
        variable = distribution(self.contents, name).variable
        if data.axes or variable is None:
            raise InputError("its data are one number, but no axis tells of which variable")
        return Variable(variable)

    def _constant_width(self, pdf: PdfNode) -> float | None:
        sigma = plain_argument(pdf.term("sigma")) if isinstance(pdf, Gaussian) else None
        return None if sigma is None else self.analysis.constant(sigma)

    def _is_constraint(self, pdf: PdfNode, axis: Variable, value: float) -> bool:
        """Without a range a pdf can be nothing else. Within one, it is a Gaussian of a parameter that has none yet."""
        low, high = self.analysis.range(axis.name).updated(axis.range)
        if low is None or high is None:
            return True
        width = self._constant_width(pdf)
        free = [name for name in pdf.names if name != axis.name and name not in self.analysis.constants]
        if width is None or len(free) != 1 or not self.constraints.is_unconstrained(free[0]):
            return False
        return min(value - low, high - value) > _UNCUT_SIGMAS * width

    def _add_count(self, pdf_name: str, pdf: Poisson, count: float) -> None:
        name = self.contents.channel_name(pdf_name)
        mean = self.symbols.translated(pdf.term("mean").text)
        sample = Sample(name=name, data=(1.0,), modifiers=(modifiers.Formula(name=f"{name}_mean", data=mean),))
        observed = math.floor(count) if pdf.rounded else count
        self.model.add_finished_channel(Channel(name=name, samples=(sample,)), [observed])
