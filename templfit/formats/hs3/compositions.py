"""The types of distribution that are made of others."""

from typing import Annotated

import msgspec

from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.hs3.entries import Flag, Variable
from templfit.formats.hs3.shapes import Distribution, Parts
from templfit.formats.rootgraph.shapes import formula_pdf, in_proportion, shape_term
from templfit.formats.rootgraph.terms import NameOrNumber, all_weights, argument, term
from templfit.model.parts import NOT_EMPTY
from templfit.model.pdfs.builtin import Convolution, Extended, Product, Sum
from templfit.model.pdfs.node import PdfNode

Names = Annotated[list[str], NOT_EMPTY]


class MixtureDist(Distribution, tag="mixture_dist"):
    summands: Names
    coefficients: list[NameOrNumber] | None = None
    extended: Flag | None = None
    x: str | list[str] | None = None

    def node(self, parts: Parts) -> PdfNode:
        pdfs = list(map(parts.pdf, self.summands))
        if not self.coefficients:  # Each summand has a yield.
            return Sum.declared(pdfs=pdfs) if len(pdfs) > 1 else pdfs[0]
        weights = all_weights(map(term, self.coefficients), len(pdfs))
        coefficients = list(map(argument, self.coefficients))
        if len(coefficients) < len(pdfs):
            if self.extended:
                raise InputError("an extended mixture takes one coefficient for each summand")
            return Sum.declared(pdfs=pdfs, fractions=coefficients)
        if self.extended or self.extended is None:
            return Sum.declared(pdfs=pdfs, yields=coefficients)
        return in_proportion(pdfs, weights)


class MixtureModel(MixtureDist, tag="mixture_model"):
    """Of resolutions."""


class ProductDist(Distribution, tag="product_dist"):
    factors: Names
    x: str | list[str] | None = None

    def node(self, parts: Parts) -> PdfNode:
        return Product.declared(pdfs=list(map(parts.pdf, self.factors)))


class EfficiencyProductDist(Distribution, tag="efficiency_product_pdf_dist"):
    pdf: str
    efficiency: NameOrNumber = msgspec.field(name="eff")

    def node(self, parts: Parts) -> PdfNode:
        return Product.declared(pdfs=[parts.pdf(self.pdf), formula_pdf(term(self.efficiency))])


class ExtendPdf(Distribution, tag="extend_pdf"):
    pdf: str
    norm: NameOrNumber
    range: str | None = None  # the domain in which ``norm`` events are expected

    def node(self, parts: Parts) -> PdfNode:
        pdf = parts.pdf(self.pdf)
        if not self.range:
            return Extended.declared(pdf=pdf, events=argument(self.norm))
        functions = parts.functions
        shape = shape_term(pdf, functions.graph)
        axes = [axis for name, axis in parts.axes.items() if name in functions.graph.variables(shape)]
        whole = functions.integrated(self.name, shape, axes)
        in_range = functions.integrated(self.name, shape, functions.axes_within(self.range, axes))
        return Extended.declared(pdf=pdf, events=f"{term(self.norm)} * {whole} / {in_range}")


class RateExtendedDist(Distribution, tag="rate_extended_dist"):
    dist: str
    rate: NameOrNumber

    def node(self, parts: Parts) -> PdfNode:
        return Extended.declared(pdf=parts.pdf(self.dist), events=argument(self.rate))


class BinCountsExtendedDist(RateExtendedDist, tag="bincounts_extended_dist"):
    axes: list[Variable] = []

    integrates_bins = True


class BinSamplingDist(Distribution, tag="binsampling_dist"):
    pdf: str
    observable: str
    epsilon: float | None = None  # the precision of ROOT's integrals

    integrates_bins = True

    def node(self, parts: Parts) -> PdfNode:
        return parts.pdf(self.pdf)


class ConvolutionDist(Distribution, tag="fft_conv_pdf"):
    conv_var: NameOrNumber
    pdf1: str
    pdf2: str
    order: int | None = msgspec.field(default=None, name="ipOrder")  # of the interpolation on ROOT's grid

    def node(self, parts: Parts) -> PdfNode:
        return Convolution.declared(x=quote(str(self.conv_var)), pdfs=[parts.pdf(self.pdf1), parts.pdf(self.pdf2)])


class ProjectedDist(Distribution, tag="projected_dist"):
    input_pdf: str
    observables: list[str]  # those that are integrated away

    def node(self, parts: Parts) -> PdfNode:
        return self._projected(parts.pdf(self.input_pdf), parts, {})

    def _projected(self, pdf: PdfNode, parts: Parts, known: dict[PdfNode, PdfNode]) -> PdfNode:
        if not self._is_affected(pdf, parts):
            return pdf
        if pdf not in known and isinstance(pdf, Sum | Extended):
            known[pdf] = pdf.with_arguments(lambda given: given, lambda part: self._projected(part, parts, known))
        elif pdf not in known:
            known[pdf] = self._of_factors(list(pdf.children) if isinstance(pdf, Product) else [pdf], parts)
        return known[pdf]

    def _of_factors(self, factors: list[PdfNode], parts: Parts) -> PdfNode:
        """The factors that have none of the data's observables integrate to a constant."""
        functions = parts.functions
        kept = [factor for factor in factors if not self._is_affected(factor, parts)]
        integrated = Product.declared(pdfs=[factor for factor in factors if factor not in kept])
        if not kept or not functions.graph.variables_in(integrated).isdisjoint(parts.axes):
            axes = map(Variable, sorted(set(self.observables)))
            kept.append(formula_pdf(functions.integrated(self.name, shape_term(integrated, functions.graph), axes)))
        return kept[0] if len(kept) == 1 else Product.declared(pdfs=kept)

    def _is_affected(self, pdf: PdfNode, parts: Parts) -> bool:
        return not parts.functions.graph.variables_in(pdf).isdisjoint(self.observables)


TYPES: tuple[type[Distribution], ...] = (
    MixtureDist,
    MixtureModel,
    ProductDist,
    EfficiencyProductDist,
    ExtendPdf,
    RateExtendedDist,
    BinCountsExtendedDist,
    BinSamplingDist,
    ConvolutionDist,
    ProjectedDist,
)
