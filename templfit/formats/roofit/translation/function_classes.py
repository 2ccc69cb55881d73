"""Each function class of RooFit and HistFactory as a formula in the names of the file."""

import functools
from collections.abc import Mapping

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Node, nodes_in
from templfit.formats.roofit.translation import histograms
from templfit.formats.roofit.translation.formulas import formula
from templfit.formats.roofit.translation.functions import FunctionRule, Functions, number, span_of, stored_name
from templfit.formats.roofit.translation.stated import by_formula
from templfit.formats.roofit.translation.tf1 import bound_function
from templfit.formats.rootgraph.interpolation import (
    NUMBER_SCHEMES,
    SHAPE_SCHEMES,
    Schemes,
    Variation,
    interpolated,
    scheme_of,
    with_radius,
)
from templfit.formats.rootgraph.terms import all_weights, polynomial

_HISTFACTORY = "RooStats::HistFactory::"


def _product(node: Node, functions: Functions) -> str:
    return " * ".join([*functions.arguments(node, "_compRSet"), *functions.arguments(node, "_compCSet")]) or "1"


def _addition(node: Node, functions: Functions) -> str:
    if node.arguments("_set1") or node.arguments("_set2"):
        raise InputError("the lists '_set1' and '_set2' of its old version are not supported")
    return " + ".join(functions.arguments(node, "_set")) or "0"


def _recursive_fraction(node: Node, functions: Functions) -> str:
    first, *others = functions.arguments(node, "_list") or ["1"]
    return " * ".join([first, *(f"(1 - {other})" for other in others)])


def _polynomial(node: Node, functions: Functions) -> str:
    x = functions.argument(node, "_x")
    coefficients = functions.arguments(node, "_coefList")
    lowest = node.members.integer("_lowestOrder")
    if not coefficients:
        return "1" if lowest else "0"
    return f"({polynomial(x, coefficients)}) * {x}^{number(lowest)}" if lowest else polynomial(x, coefficients)


def weighted_sum(node: Node, functions: Functions) -> str:
    """That of a RooRealSumFunc or a RooRealSumPdf."""
    parts = node.arguments("_funcList")
    weights = all_weights(functions.arguments(node, "_coefList"), len(parts))
    pairs = zip(weights, map(functions.function_or_shape, parts), strict=True)
    total = " + ".join(f"{weight} * {part}" for weight, part in pairs) or "0"
    return f"max({total}, 0)" if node.members.flag("_doFloor", False) else total


def _legendre(node: Node, functions: Functions) -> str:
    x = functions.argument(node, "_ctheta")
    pairs = [(node.members.integer(f"_l{k}"), node.members.integer(f"_m{k}")) for k in "12"]
    return " * ".join(f"({(-1) ** order}) * assoc_legendre({degree}, {order}, {x})" for degree, order in pairs)


def _spherical_harmonic(node: Node, functions: Functions) -> str:
    """A single one is stored as a product with the constant harmonic, and a factor that makes up for it."""
    angles = ", ".join(functions.argument(node, member) for member in ("_ctheta", "_phi"))
    factors = [number(node.members.number("_n"))]
    for k in "12":
        degree, size, sign = (node.members.integer(member + k) for member in ("_l", "_m", "_sgn"))
        factors.append(f"spherical_harmonic({degree}, {sign * size}, {angles})")
    return " * ".join(factors)


def _interpolated(node: Node, functions: Functions, schemes: Schemes, nominal: str, *lists: list[str]) -> str:
    """``lists`` has the parameters, the low ends and the high ends."""
    codes = node.members.array("_interpCode").tolist() if node.members.has("_interpCode") else []
    codes = codes or [0] * len(lists[0])
    if any(len(items) != len(codes) for items in lists):
        raise InputError("its parameters, variations and codes differ in number")
    variations = [Variation(scheme_of(code, schemes), *terms) for code, *terms in zip(codes, *lists, strict=True)]
    radius = node.members.number("_interpBoundary", 1.0)
    if radius != 1:
        variations = [with_radius(variation, nominal, radius) for variation in variations]
    return interpolated(nominal, variations, functools.partial(functions.define, node))


def _number_interpolation(node: Node, functions: Functions) -> str:
    low, high = (list(map(number, node.members.array(end))) for end in ("_low", "_high"))
    nominal = number(node.members.number("_nominal"))
    total = _interpolated(node, functions, NUMBER_SCHEMES, nominal, functions.arguments(node, "_paramList"), low, high)
    return f"max({total}, 0)"


def _shape_interpolation(node: Node, functions: Functions) -> str:
    lists = (functions.arguments(node, member) for member in ("_paramSet", "_lowSet", "_highSet"))
    total = _interpolated(node, functions, SHAPE_SCHEMES, functions.argument(node, "_nominal"), *lists)
    return f"max({total}, 0)" if node.members.flag("_positiveDefinite", False) else total


def _integral(node: Node, functions: Functions) -> str:
    function = node.argument("_function")
    range_name = stored_name(node, "_rangeName")
    text = functions.function_or_shape(function)
    reference = node.members.optional("_funcNormSet")
    if function.is_pdf and reference:
        used = functions.graph.variables(text)
        whole = {functions.name(item): span_of(item) for item in nodes_in(reference) if functions.name(item) in used}
        text = functions.define(node, f"{text} / {functions.integrated(node, text, whole)}")
    lists = ("_intList", "_anaList", "_sumList", "_facList")
    spans = {functions.name(item): span_of(item, range_name) for member in lists for item in node.arguments(member)}
    if node.arguments("_jacList"):
        raise InputError("an integral over a function of a variable ('_jacList') is not supported")
    return functions.integrated(node, text, spans)


RULES: Mapping[str, FunctionRule] = {
    "RooFormulaVar": formula,
    "RooProduct": _product,
    "RooAddition": _addition,
    "RooRecursiveFraction": _recursive_fraction,
    "RooPolyVar": _polynomial,
    "RooRealSumFunc": weighted_sum,
    "RooLegendre": _legendre,
    "RooSpHarmonic": _spherical_harmonic,
    "RooLinearVar": by_formula("{_slope} * {_var} + {_offset}"),
    "RooRatio": by_formula("{_denominator} == 0 && {_numerator} == 0 ? 0 : {_numerator} / {_denominator}"),
    "RooRealIntegral": _integral,
    "RooTFnBinding": bound_function,
    "RooHistFunc": histograms.histogram_function,
    "RooBinWidthFunction": histograms.bin_width,
    "ParamHistFunc": histograms.parameters_in_bins,
    f"{_HISTFACTORY}FlexibleInterpVar": _number_interpolation,
    "PiecewiseInterpolation": _shape_interpolation,
}
