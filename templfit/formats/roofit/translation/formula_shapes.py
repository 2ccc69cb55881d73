"""RooFit's pdfs that have no class here, as formulas."""

from collections.abc import Callable, Mapping

from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.functions import Functions
from templfit.formats.rootgraph.terms import polynomial


def _powers(node: Node, functions: Functions) -> str:
    x = functions.argument(node, "_x")
    pairs = zip(functions.arguments(node, "_coefList"), functions.arguments(node, "_expList"), strict=False)
    return " + ".join(f"{coefficient} * {x}^{power}" for coefficient, power in pairs) or "0"


def _exponential_of_polynomial(node: Node, functions: Functions) -> str:
    x = functions.argument(node, "_x")
    coefficients = functions.arguments(node, "_coefList")
    if not coefficients:
        return "1"
    return f"exp({x}^{node.members.integer('_lowestOrder')} * ({polynomial(x, coefficients)}))"


FORMULAS: Mapping[str, Callable[[Node, Functions], str]] = {
    "RooPowerSum": _powers,
    "RooLegacyExpPoly": _exponential_of_polynomial,
}
