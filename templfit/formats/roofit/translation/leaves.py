"""RooFit's pdfs without parts. Only what needs more than the members that our class states is written out."""

import functools
from collections.abc import Mapping

from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation import function_classes, histograms
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.roofit.translation.stated import stated_pdf
from templfit.formats.rootgraph.shapes import formula_pdf
from templfit.model.pdfs import builtin
from templfit.model.pdfs.node import PdfNode


def _exponential(node: Node, pdfs: Pdfs) -> PdfNode:
    if not node.members.flag("_negateCoefficient", False):
        return stated_pdf(builtin.Exponential, node, pdfs)
    return stated_pdf(builtin.Exponential, node, pdfs, c=f"-{pdfs.functions.argument(node, 'c')}")


def _poisson(node: Node, pdfs: Pdfs) -> PdfNode:
    return stated_pdf(builtin.Poisson, node, pdfs, rounded=not node.members.flag("_noRounding", False))


def _log_normal(node: Node, pdfs: Pdfs) -> PdfNode:
    if not node.members.flag("_useStandardParametrization", False):
        return stated_pdf(builtin.LogNormal, node, pdfs)
    median, k = (f"exp({pdfs.functions.argument(node, member)})" for member in ("m0", "k"))
    return stated_pdf(builtin.LogNormal, node, pdfs, median=median, k=k)


def _uniform(node: Node, pdfs: Pdfs) -> PdfNode:
    factors = [builtin.Uniform.declared(x=x) for x in pdfs.arguments(node, "x") or [0.0]]
    return factors[0] if len(factors) == 1 else builtin.Product.declared(pdfs=factors)


def _generic(node: Node, pdfs: Pdfs) -> PdfNode:
    return formula_pdf(function_classes.formula(node, pdfs.functions))


def _weighted_sum(node: Node, pdfs: Pdfs) -> PdfNode:
    density = function_classes.weighted_sum(node, pdfs.functions)
    if not node.members.flag("_extended", False):
        return formula_pdf(density)
    events = pdfs.functions.integrated(node, density, pdfs.spans_in(density))
    return builtin.Extended.declared(pdf=formula_pdf(density), events=events)


def _histogram(node: Node, pdfs: Pdfs) -> PdfNode:
    histogram = histograms.binned(node, pdfs.functions)
    contents = histogram.contents.clip(0)
    if node.members.flag("_unitNorm", False):
        contents = contents * histogram.volumes
    if len(histogram.edges) == 1 and histogram.order <= 1:
        ((name, edges),) = histogram.edges.items()
        lines = {"interpolate": True} if histogram.order else {}
        return builtin.Histogram.declared(x=quote(name), edges=edges, contents=contents, **lines)
    raise InputError("not supported")


_STATED: tuple[type[PdfNode], ...] = (
    builtin.Gaussian,
    builtin.BifurcatedGaussian,
    builtin.BreitWigner,
    builtin.Voigtian,
    builtin.Landau,
    builtin.CrystalBall,
    builtin.Novosibirsk,
    builtin.Argus,
    builtin.Gamma,
    builtin.Polynomial,
    builtin.Chebychev,
    builtin.Bernstein,
)

RULES: Mapping[str, PdfRule] = {
    **{f"Roo{cls.roofit.name}": functools.partial(stated_pdf, cls) for cls in _STATED if cls.roofit},
    "RooExponential": _exponential,
    "RooPoisson": _poisson,
    "RooLognormal": _log_normal,
    "RooUniform": _uniform,
    "RooGenericPdf": _generic,
    "RooRealSumPdf": _weighted_sum,
    "RooHistPdf": _histogram,
}
