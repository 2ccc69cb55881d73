"""RooFit's series of polynomials as formulas, for where they are not mapped from the range of their observable."""

import math

from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.functions import Functions, number, span_of, stored_name
from templfit.formats.rootgraph.variables import Span


def reference_span(node: Node) -> Span:
    return span_of(node.argument("_x"), stored_name(node, "_refRangeName"))


def _mapped(node: Node, functions: Functions) -> str:
    """Its variable, with the reference range mapped onto [0, 1]."""
    low, high = reference_span(node)
    return functions.define(node, f"({functions.argument(node, '_x')} - {number(low)}) / {number(high - low)}")


def chebychev(node: Node, functions: Functions) -> str:
    x = functions.define(node, f"2 * {_mapped(node, functions)} - 1")
    previous = "1"
    current = x
    summands = ["1"]
    for coefficient in functions.arguments(node, "_coefList"):
        summands.append(f"{coefficient} * {current}")
        previous, current = current, functions.define(node, f"2 * {x} * {current} - {previous}")
    return " + ".join(summands)


def bernstein(node: Node, functions: Functions) -> str:
    u = _mapped(node, functions)
    coefficients = functions.arguments(node, "_coefList")
    degree = len(coefficients) - 1
    return " + ".join(
        f"{coefficient} * {math.comb(degree, k)} * {u}^{k} * (1 - {u})^{degree - k}"
        for k, coefficient in enumerate(coefficients)
    )
