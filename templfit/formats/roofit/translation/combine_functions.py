"""Each function class of Combine as a formula in the names of the file."""

import functools
from collections.abc import Callable, Iterator, Mapping

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Node, Variable, node_of
from templfit.formats.roofit.translation.combine_splines import spline_of
from templfit.formats.roofit.translation.functions import FunctionRule, Functions, number
from templfit.formats.roofit.translation.stated import by_formula
from templfit.formats.rootgraph.terms import polynomial
from templfit.formats.rootobjects.record import DamageError, RootObject

_LNN_SMOOTHING = 0.5
_LEAST_HGG_FACTOR = 0.01


def smooth_step(t: str, radius: float, define: Callable[[str], str]) -> str:
    """The term for the sign of t, smoothed within the radius."""
    u = define(f"max(min({t} / {number(radius)}, 1), -1)")
    return define(f"{u} * (15 - 10 * {u}^2 + 3 * {u}^4) / 8")


def log_normals(node: Node) -> Iterator[tuple[Node, float, float]]:
    """The parameters of a ProcessNormalization, each with the logarithms of its factors at -1 and 1."""
    symmetric = node.arguments("thetaList_")
    asymmetric = node.arguments("asymmThetaList_")
    logarithms = node.members.array("logKappa_").tolist()
    pairs = node.members.parts("logAsymmKappa_")
    if len(symmetric) != len(logarithms) or len(asymmetric) != len(pairs):
        raise DamageError(f"the parameters and factors of {node!r} differ in number")
    for parameter, up in zip(symmetric, logarithms, strict=True):
        yield parameter, -up, up
    for parameter, pair in zip(asymmetric, pairs, strict=True):
        yield parameter, pair.number("first"), pair.number("second")


def lnn_exponent(t: str, down: str, up: str, define: Callable[[str], str]) -> str:
    """From the logarithms of the factors at -1 and 1."""
    return f"{t} * ({up} - {down} + {smooth_step(t, _LNN_SMOOTHING, define)} * ({up} + {down})) / 2"


def _exponent(parameter: Node, down: str, up: str, functions: Functions) -> str:
    return lnn_exponent(functions.term(parameter), down, up, functools.partial(functions.define, parameter))


def _normalisation(node: Node, functions: Functions) -> str:
    exponents = [
        f"{number(up)} * {functions.term(parameter)}"
        if down == -up
        else _exponent(parameter, number(down), number(up), functions)
        for parameter, down, up in log_normals(node)
    ]
    factors = [number(node.members.number("nominalValue_")), *functions.arguments(node, "otherFactorList_")]
    if exponents:
        factors.append(f"exp({' + '.join(exponents)})")
    return " * ".join(factors)


def _asymmetric_power(node: Node, functions: Functions) -> str:
    down, up = (f"log({functions.argument(node, member)})" for member in ("kappaLow_", "kappaHigh_"))
    return f"exp({_exponent(node.argument('theta_'), down, up, functions)})"


def _cheap_product(node: Node, functions: Functions) -> str:
    return " * ".join([number(node.members.number("offset_")), *functions.arguments(node, "terms_")])


def _spline(node: Node, functions: Functions) -> str:
    spline = spline_of(node)
    x = node.argument("xvar_")
    if isinstance(x, Variable) and functions.name(x) in functions.variables.constants:
        spline.require_inside(x.name, functions.variables.start(functions.name(x)))
    return spline.text(functions.term(x), functools.partial(functions.define, x))


def _scaling(node: Node, functions: Functions) -> str:
    """A RooEFTScalingFunction."""
    summands = [number(node.members.number("offset_"))]
    for component in node.members.parts("vcomponents_"):
        factors = (functions.term(node_of(factor)) for factor in component.parts("first"))
        summands.append(" * ".join([number(component.number("second")), *factors]))
    return " + ".join(summands)


def _expansion(node: Node, functions: Functions) -> str:
    variables = functions.arguments(node, "_x")
    centres = functions.arguments(node, "_x0")
    coefficients = node.members.array("_terms")
    products = [positions.tolist() for positions in node.members.arrays("_trackers")]
    are_known = all(0 <= position < len(variables) for product in products for position in product)
    if len(variables) != len(centres) or len(products) != len(coefficients) or not are_known:
        raise InputError("its variables and terms do not fit together")
    summands = (
        " * ".join([number(coefficient), *(f"({variables[position]} - {centres[position]})" for position in product)])
        for coefficient, product in zip(coefficients, products, strict=True)
    )
    return " + ".join(summands) or "0"


def _simple_expansion(node: Node, functions: Functions) -> str:
    offset = f"({functions.argument(node, 'x_')} - {number(node.members.number('x0_'))})"
    return polynomial(offset, map(number, node.members.array("ci_")))


def _with_slopes(formula: str) -> FunctionRule:
    """For a CMSHggFormula, whose p0 to p3 are nodes or numbers. ``slopes`` is a weighted sum of its terms."""

    def rule(node: Node, functions: Functions) -> str:
        terms = functions.arguments(node, "terms_")
        coefficients = node.members.array("coeffs_")
        if len(terms) != len(coefficients):
            raise InputError("its terms and coefficients differ in number")
        slopes = " + ".join(f"{number(value)} * {item}" for value, item in zip(coefficients, terms, strict=True))
        members = [member for member in ("p0_", "p1_", "p2_", "p3_") if node.members.has(member)]
        return formula.format(slopes=slopes or "0", **{member: _either(node, member, functions) for member in members})

    return rule


def _either(node: Node, member: str, functions: Functions) -> str:
    is_node = isinstance(node.members.value(member), RootObject)
    return functions.argument(node, member) if is_node else number(node.members.number(member))


_HGG_A = _with_slopes("({p0_} + {p1_}) * (1 + {p2_} + {p3_} + {slopes})")
_HGG_B = _with_slopes(f"{{p0_}} * max({_LEAST_HGG_FACTOR}, 1 + {{slopes}})")
_HGG_D = by_formula("min({p0_} + {p1_}, 1)")

RULES: Mapping[str, FunctionRule] = {
    "ProcessNormalization": _normalisation,
    "AsymPow": _asymmetric_power,
    "RooCheapProduct": _cheap_product,
    "RooSpline1D": _spline,
    "RooEFTScalingFunction": _scaling,
    "RooTaylorExpansion": _expansion,
    "SimpleTaylorExpansion1D": _simple_expansion,
    "CMSHggFormulaA1": _HGG_A,
    "CMSHggFormulaA2": _HGG_A,
    "CMSHggFormulaB1": _HGG_B,
    "CMSHggFormulaB2": _HGG_B,
    "CMSHggFormulaC1": _with_slopes("1 + {slopes}"),
    "CMSHggFormulaD1": _HGG_D,
    "CMSHggFormulaD2": _HGG_D,
}
