"""RooFit's pdfs without parts. Only what needs more than the members that our class states is written out."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from templfit.base.errors import InputError, located
from templfit.expression import quote
from templfit.formats.roofit.stored.nodes import Category, Node, Variable
from templfit.formats.roofit.translation import (
    formula_shapes,
    formulas,
    function_classes,
    histograms,
    series,
    templates,
)
from templfit.formats.roofit.translation.functions import Functions, number
from templfit.formats.roofit.translation.pdfs import GRID_MORPH, PdfRule, Pdfs
from templfit.formats.roofit.translation.stated import stated_pdf
from templfit.formats.rootgraph.shapes import formula_pdf, shape_term
from templfit.model.pdfs import builtin
from templfit.model.pdfs.node import PdfNode

_NO_THRESHOLD = -1e30

Formula = Callable[[Node, Functions], str]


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


def _of_formula(formula: Formula, node: Node, pdfs: Pdfs) -> PdfNode:
    return formula_pdf(formula(node, pdfs.functions))


def _wrapper(node: Node, pdfs: Pdfs) -> PdfNode:
    if (function := node.argument("_func")).root_class == GRID_MORPH:
        return pdfs.pdf(function)
    if node.members.flag("_selfNormalized", False):
        raise InputError("a function that is taken to be normalised ('_selfNormalized') is not supported")
    return formula_pdf(pdfs.functions.argument(node, "_func"))


def is_extended_sum(node: Node) -> bool:
    """Whether the integral of a RooRealSumPdf is its yield."""
    return node.members.flag("_extended", False) and len(node.arguments("_coefList")) == len(
        node.arguments("_funcList")
    )


def _weighted_sum(node: Node, pdfs: Pdfs) -> PdfNode:
    pdf = formula_pdf(function_classes.weighted_sum(node, pdfs.functions))
    if not is_extended_sum(node):
        return pdf
    pdfs.refuse_conditions(pdf, "an integral as the yield")
    return builtin.ExtendedByArea.declared(pdf=pdf)


def _histogram(node: Node, pdfs: Pdfs) -> PdfNode:
    histogram = histograms.binned(node, pdfs.functions)
    contents = histogram.contents
    if node.members.flag("_unitNorm", False):
        contents = contents * histogram.volumes
    leaves = pdfs.functions.leaves
    names = list(histogram.edges)
    is_continuous = not any(isinstance(leaves.get(name), Category) for name in names)
    is_curve = histogram.order > 0 and contents.min() >= 0 and not node.members.flag("_cdfBoundaries", False)
    if is_continuous and len(names) == 1 and (is_curve or not histogram.order):
        curve = {"interpolate": True, "order": histogram.order} if is_curve else {}
        edges = histogram.edges[names[0]]
        return builtin.Histogram.declared(x=quote(names[0]), edges=edges, contents=contents.clip(0), **curve)
    is_linear = is_curve and histogram.order == 1
    if is_continuous and (is_linear or not histogram.order) and pdfs.spans.keys() >= set(names):
        return builtin.MultivariateHistogram.declared(
            x=list(map(quote, names)),
            edges=list(histogram.edges.values()),
            contents=contents.clip(0).ravel(),
            interpolate=is_linear,
        )
    return formula_pdf(histograms.density(node, pdfs.functions))


def _kernels(node: Node, pdfs: Pdfs) -> PdfNode:
    """A RooKeysPdf is the lines through its stored table."""
    heights = node.members.array("_lookupTable").clip(0)
    edges = node.members.number("_lo") + node.members.number("_binWidth") * (np.arange(len(heights) + 1) - 0.5)
    return builtin.Histogram.declared(x=pdfs.argument(node, "_x"), edges=edges, contents=heights, interpolate=True)


def _series(cls: type[PdfNode], formula: Formula, node: Node, pdfs: Pdfs) -> PdfNode:
    if pdfs.spans.get(pdfs.functions.name(node.argument("_x"))) == series.reference_span(node):
        return stated_pdf(cls, node, pdfs)
    return formula_pdf(formula(node, pdfs.functions))


def _crystal_ball(node: Node, pdfs: Pdfs) -> PdfNode:
    if node.optional_argument("alphaR_"):
        return stated_pdf(builtin.DoubleCrystalBall, node, pdfs)
    x, mean, sigma, alpha, n = (pdfs.argument(node, member) for member in ("x_", "x0_", "sigmaL_", "alphaL_", "nL_"))
    return builtin.CrystalBall.declared(x=x, mean=mean, sigma=sigma, alpha=alpha, n=n)


def _johnson(node: Node, pdfs: Pdfs) -> PdfNode:
    pdf = stated_pdf(builtin.Johnson, node, pdfs)
    x = node.argument("_mass")
    threshold = node.members.number("_massThreshold", -math.inf)
    if threshold <= max(x.range[0] if isinstance(x, Variable) else -math.inf, _NO_THRESHOLD):
        return pdf
    step = formula_pdf(f"{pdfs.functions.term(x)} >= {number(threshold)}")
    return builtin.Product.declared(pdfs=[pdf, step])


def _multivariate_gaussian(node: Node, pdfs: Pdfs) -> PdfNode:
    x = pdfs.arguments(node, "_x")
    triangle = node.members.array("_cov")
    if len(triangle) != len(x) * (len(x) + 1) // 2:
        raise InputError("its covariance does not have the size of its list of variables")
    matrix = np.zeros((len(x), len(x)))
    rows, columns = np.triu_indices(len(x))
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return builtin.MultivariateGaussian.declared(x=x, mean=pdfs.arguments(node, "_mu"), covariance=matrix)


def shape(node: Node, pdfs: Pdfs) -> str:
    """The term for the value of a pdf in ROOT, before it is normalised."""
    if node.root_class in _SHAPES:
        with located(repr(node)):
            return pdfs.functions.define(node, _SHAPES[node.root_class](node, pdfs.functions))
    pdf = pdfs.pdf(node)
    with located(repr(node)):
        return shape_term(pdf, pdfs.graph)


_SHAPES: Mapping[str, Formula] = {
    "RooHistPdf": histograms.density,
    "RooChebychev": series.chebychev,
    "RooBernstein": series.bernstein,
    "RooRealSumPdf": function_classes.weighted_sum,
}
_STATED: tuple[type[PdfNode], ...] = (
    builtin.Gaussian,
    builtin.BifurcatedGaussian,
    builtin.BreitWigner,
    builtin.Voigtian,
    builtin.Landau,
    builtin.CrystalBall,
    builtin.Novosibirsk,
    builtin.Bukin,
    builtin.GaussExpTails,
    builtin.Hypatia,
    builtin.Argus,
    builtin.DstD0Background,
    builtin.Gamma,
    builtin.Polynomial,
    builtin.Efficiency,
)

RULES: Mapping[str, PdfRule] = {
    **{f"Roo{cls.roofit.name}": functools.partial(stated_pdf, cls) for cls in _STATED if cls.roofit},
    **{name: functools.partial(_of_formula, formula) for name, formula in formula_shapes.FORMULAS.items()},
    "RooExponential": _exponential,
    "RooPoisson": _poisson,
    "RooLognormal": _log_normal,
    "RooUniform": _uniform,
    "RooGenericPdf": functools.partial(_of_formula, formulas.formula),
    "RooRealSumPdf": _weighted_sum,
    "RooWrapperPdf": _wrapper,
    "RooHistPdf": _histogram,
    "RooKeysPdf": _kernels,
    "RooNDKeysPdf": templates.kernel_estimate,
    GRID_MORPH: templates.grid_morph,
    "RooChebychev": functools.partial(_series, builtin.Chebychev, series.chebychev),
    "RooBernstein": functools.partial(_series, builtin.Bernstein, series.bernstein),
    "RooCrystalBall": _crystal_ball,
    "RooJohnson": _johnson,
    "RooMultiVarGaussian": _multivariate_gaussian,
}
