"""RooFit's pdfs that are made of others."""

from collections.abc import Mapping

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Node, nodes_in
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.rootgraph.shapes import formula_pdf
from templfit.formats.rootobjects.record import RootObject
from templfit.model.pdfs.builtin import Extended, Product, Sum
from templfit.model.pdfs.node import PdfNode


def _sum(node: Node, pdfs: Pdfs) -> PdfNode:
    parts = pdfs.parts(node, "_pdfList")
    coefficients = pdfs.arguments(node, "_coefList")
    if node.members.flag("_recursive", False):  # The list has the final fractions, and the last is what they leave.
        coefficients = coefficients[: len(parts) - 1]
    if len(coefficients) == len(parts):
        return Sum.declared(pdfs=parts, yields=coefficients)
    if len(parts) == 1:
        return parts[0]
    return Sum.declared(pdfs=parts, fractions=coefficients) if coefficients else Sum.declared(pdfs=parts)


def _product(node: Node, pdfs: Pdfs) -> PdfNode:
    factors = node.arguments("_pdfList")
    stated = node.members.parts("_pdfNSetList")
    if len(stated) != len(factors):
        raise InputError("its factors and their sets of observables differ in number")
    kept = []
    given = []
    for factor, listed in zip(factors, stated, strict=True):
        if pdfs.spans and not pdfs.has_observables(factor):
            pdfs.constraints[factor] = None
        else:
            kept.append(pdfs.pdf(factor))
            given.append(_conditions(kept[-1], listed, pdfs))
    if any(given):
        return Product.declared(pdfs=kept, given=given)
    if len(kept) > 1:
        return Product.declared(pdfs=kept)
    return kept[0] if kept else formula_pdf("1")


def _conditions(factor: PdfNode, listed: RootObject, pdfs: Pdfs) -> list[str]:
    """The set has either the observables that a factor describes, or its conditions."""
    names = {pdfs.functions.name(node) for node in nodes_in(listed)}
    if not names:
        return []
    observables = pdfs.graph.variables_in(factor).intersection(pdfs.spans)
    return sorted(observables & names if listed.text("_name") == "cset" else observables - names)


def _extended(node: Node, pdfs: Pdfs) -> PdfNode:
    pdf = pdfs.pdf(node.argument("_pdf"))
    return Extended.declared(pdf=pdf, events=pdfs.argument(node, "_n"))


RULES: Mapping[str, PdfRule] = {
    "RooAddPdf": _sum,
    "RooProdPdf": _product,
    "RooExtendPdf": _extended,
}
