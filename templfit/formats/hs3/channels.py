"""An analytic distribution with its data as a channel: of events, of bins, or of one count."""

import math
from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.formats.hs3.compositions import BinCountsExtendedDist, BinSamplingDist, ProductDist
from templfit.formats.hs3.constraint_pdfs import ConstraintPdfs
from templfit.formats.hs3.constraints import NamedConstraints
from templfit.formats.hs3.data import BinnedData, Data, PointData, UnbinnedData
from templfit.formats.hs3.distributions import Distributions, distribution
from templfit.formats.hs3.entries import Variable, edges_of
from templfit.formats.hs3.leaves import BinCountsDensityDist, OfDensity
from templfit.formats.rootgraph.channels import POISSON_BINS, UNCUT_SIGMAS, Bins, PdfChannels
from templfit.formats.rootgraph.shapes import plain_argument, shape_term
from templfit.model.channels import Axis
from templfit.model.events import Column, ObservableRange, UnbinnedChannel
from templfit.model.pdfs.builtin import Extended, Gaussian, Poisson
from templfit.model.pdfs.node import PdfNode


class AnalyticReader:
    def __init__(self, named: NamedConstraints) -> None:
        self.constraints = ConstraintPdfs(named)
        self.channels = PdfChannels(named.symbols, self.constraints.pdfs, [])
        self.functions = named.functions
        self.contents = named.contents
        self.analysis = named.analysis
        self.graph = named.functions.graph

    def factors_in(self, name: str) -> list[str]:
        """None, unless the distribution is a product."""
        entry = distribution(self.contents, name)
        return entry.factors if isinstance(entry, ProductDist) else []

    def unnormalised(self, name: str) -> str:
        """The term for a distribution in the place of a function."""
        return shape_term(Distributions(self.functions).pdf(name), self.graph)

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

    def _add_events(self, name: str, data: UnbinnedData) -> None:
        pdf = Distributions(self.functions, data.axes).pdf(name)
        pdf = self.channels.without_constraints(pdf, [axis.name for axis in data.axes])
        used = self.graph.variables_in(pdf)
        axes = [axis for axis in data.axes if axis.name in used]
        columns = data.columns()
        channel = UnbinnedChannel(
            name=self.contents.channel_name(name),
            observables=tuple(ObservableRange(name=axis.name, range=self.analysis.span(axis)) for axis in axes),
            pdf=pdf,
            events={axis.name: Column(columns[axis.name]) for axis in axes},
            weights=Column(data.weights) if data.weights else None,
        )
        self.channels.add_events(channel)

    def _add_binned(self, name: str, data: Data, axes: Sequence[Variable]) -> None:
        edges = edges_of(axes)
        counts = data.counts_in(edges)
        distributions = Distributions(self.functions, axes)
        pdf = self.channels.without_constraints(distributions.pdf(name), edges)
        is_of_density = isinstance(distributions.entries.get(pdf.label), OfDensity) and isinstance(pdf, Extended)
        is_flat = self.channels.is_flat_in_each_bin(pdf, edges)
        asks_for_integrals = any(entry.integrates_bins for entry in distributions.entries.values())

        stated = tuple(Axis(name=axis, edges=tuple(along.tolist())) for axis, along in edges.items())
        bins = Bins(self.contents.channel_name(name), name, stated, counts)
        if is_of_density and (is_flat or self.contents.has_tag(pdf.label, POISSON_BINS)):
            self.channels.add_density(bins, pdf.children[0].term("expression").text)
        else:
            at_centres = self.contents.is_for_root and not is_flat and not asks_for_integrals
            self.channels.add_binned(bins, pdf, at_centres)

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
            self.channels.add_count(self.contents.channel_name(name), pdf, data.value)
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
        return min(value - low, high - value) > UNCUT_SIGMAS * width
