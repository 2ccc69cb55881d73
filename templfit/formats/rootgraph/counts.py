"""Events that are counts: whole numbers under a Poisson distribution."""

import math

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootgraph.graph import Graph
from templfit.formats.rootgraph.shapes import plain_argument
from templfit.formats.rootgraph.variables import Span
from templfit.model.pdfs.builtin import Poisson
from templfit.model.pdfs.node import PdfNode, parts_first

_SHORT_OF_NEXT = 1e-9  # A range holds its upper end, which must not be the next count.


def is_count(name: str, values: Array, pdf: PdfNode, graph: Graph) -> bool:
    """Whether an observable has whole values, and is used only as the x of Poisson distributions."""
    for part in pdf.walk():
        uses = sum(name in graph.variables(item.text) for item in part.terms)
        if uses and not (uses == 1 and _is_poisson_of(part, name)):
            return False
    return bool(np.all(values == np.floor(values)))


def _is_poisson_of(pdf: PdfNode, name: str) -> bool:
    return isinstance(pdf, Poisson) and plain_argument(pdf.term("x")) == name


def in_steps(pdf: PdfNode, name: str) -> PdfNode:
    """Each count gets a step of width 1, so that the integral over ``span_of_steps`` is the sum over the counts."""
    copies: dict[PdfNode, PdfNode] = {}
    for part in parts_first([pdf]):
        copy = part.with_arguments(lambda given: given, copies.__getitem__)
        copies[part] = copy.replaced(rounded=True) if _is_poisson_of(part, name) else copy
    return copies[pdf]


def span_of_steps(span: Span) -> Span:
    low, high = span
    return float(math.ceil(low)), math.floor(high) + 1 - _SHORT_OF_NEXT
