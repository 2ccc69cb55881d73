"""Pdfs as formulas, and formulas as pdfs, in the names of a file."""

from templfit.base.errors import InputError
from templfit.formats.rootgraph.graph import Graph
from templfit.formats.rootgraph.terms import NameOrNumber, polynomial
from templfit.model.pdfs.builtin import Formula, Polynomial, Product, Sum
from templfit.model.pdfs.node import PdfNode, parts_first
from templfit.model.pdfs.terms import Term


def formula_pdf(text: str) -> PdfNode:
    return Formula.declared(expression=text)


def in_proportion(pdfs: list[PdfNode], weights: list[str]) -> PdfNode:
    """Their sum, for weights that need not add up to 1."""
    if len(pdfs) == 1:
        return pdfs[0]
    total = " + ".join(weights)
    return Sum.declared(pdfs=pdfs, fractions=[f"{weight} / ({total})" for weight in weights[:-1]])


def plain_argument(given: Term) -> NameOrNumber | None:
    """The name or the number that an argument is, unless it is a longer formula."""
    if given.constant is not None:
        return given.constant
    return given.formula.names[0] if len(given.formula.steps) == 1 else None


def shape_term(pdf: PdfNode, graph: Graph) -> str:
    """The term for a pdf's value in ROOT, before it is normalised."""
    terms: dict[PdfNode, str] = {}
    for part in parts_first([pdf]):
        factors = [terms[child] for child in part.children]
        terms[part] = graph.define(part.label, _shape(part, factors))
    return terms[pdf]


def _shape(pdf: PdfNode, factors: list[str]) -> str:
    if isinstance(pdf, Product):
        return " * ".join(factors)
    if isinstance(pdf, Polynomial):
        x, *coefficients = (f"({item.text})" for item in pdf.terms)
        leading = ["1", *["0"] * (pdf.lowest_order - 1)] if pdf.lowest_order else []
        return polynomial(x, [*leading, *coefficients] or ["0"])
    if not pdf.formula:
        raise InputError(f"a {pdf.kind} pdf has no formula, so it can be no part of a function or an integral")
    return filled_formula(pdf)


def filled_formula(pdf: PdfNode) -> str:
    """The formula that its class states, with its arguments."""
    return pdf.formula.format(**{key: f"({pdf.term(key).text})" for key in pdf.arguments})
