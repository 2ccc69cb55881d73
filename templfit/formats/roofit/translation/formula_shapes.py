"""RooFit's pdfs that have no class here, as formulas."""

import functools
import math
from collections.abc import Callable, Mapping

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Constant, Node, Variable
from templfit.formats.roofit.translation.functions import Functions, number
from templfit.formats.rootgraph.terms import polynomial

_FULL_WIDTH = number(2 * math.sqrt(2 * math.log(2)))  # of a Gaussian at half of its height, in sigmas
_LEAST_SKEW = number(math.exp(-6))  # Below it, ROOT takes the core of a Bukin peak as a Gaussian.


def _arguments(node: Node, functions: Functions, *members: str) -> list[str]:
    return [functions.argument(node, member) for member in members]


def _mass_difference(node: Node, functions: Functions) -> str:
    x, threshold, a, b, c = _arguments(node, functions, "dm", "dm0", "A", "B", "C")
    ratio = functions.define(node, f"max({x} / {threshold}, 1)")
    return f"max((1 - exp((1 - {ratio}) * {threshold} / {c})) * {ratio}^{a} + {b} * ({ratio} - 1), 0)"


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


def _bukin(node: Node, functions: Functions) -> str:
    """A Gaussian in a logarithm down to half of its height, and from there the exponential of a parabola."""
    define = functools.partial(functions.define, node)
    x, peak, sigma, skew, left, right = _arguments(node, functions, "x", "Xp", "sigp", "xi", "rho1", "rho2")
    u = define(f"({x} - {peak}) / ({_FULL_WIDTH} * {sigma})")
    root = define(f"sqrt(1 + {skew}^2)")
    is_skewed = f"abs({skew}) > {_LEAST_SKEW}"
    slope = define(f"4 * log(2) * {root} * ({is_skewed} ? {skew} / log({root} + {skew}) : 1)")
    low = define(f"({skew} / {root} - 1) / 2")
    high = define(f"{low} + 1")
    inside = define(f"min(max({u}, {low}), {high})")
    below = define(f"min({u} - {low}, 0)")
    above = define(f"max({u} - {high}, 0)")
    skewed = f"log(1 + 4 * {skew} * {root} * {inside}) / log(1 + 2 * {skew} * ({skew} - {root}))"
    return (
        f"exp(-log(2) * ({is_skewed} ? {skewed} : 2 * {inside})^2"
        f" + {left} * ({below} / {low})^2 + {slope} * {below} / ({root} - {skew})^2"
        f" + {right} * ({above} / {high})^2 - {slope} * {above} / ({root} + {skew})^2)"
    )


def _hypatia(node: Node, functions: Functions) -> str:
    """A generalised hyperbolic core, which powers continue with the same slope (arXiv:1312.5000)."""
    define = functools.partial(functions.define, node)
    x, mean, sigma, beta = _arguments(node, functions, "_x", "_mu", "_sigma", "_beta")
    low = define(f"-{functions.argument(node, '_a')} * {sigma}")
    high = define(f"{functions.argument(node, '_a2')} * {sigma}")
    distance = define(f"{x} - {mean}")
    inside = define(f"min(max({distance}, {low}), {high})")
    core, log_slope = _hyperbolic(node, functions)
    factors = [core(inside), f"exp({beta} * {inside})"]
    for end, side, power in zip((low, high), ("min", "max"), _arguments(node, functions, "_n", "_n2"), strict=True):
        rate = define(f"({beta} + {log_slope(end)}) / {power}")
        factors.append(f"(1 - {rate} * {side}({distance} - {end}, 0))^(-{power})")
    return " * ".join(factors)


def _hyperbolic(node: Node, functions: Functions) -> tuple[Callable[[str], str], Callable[[str], str]]:
    """The symmetric core of a Hypatia peak and the slope of its logarithm, at a distance from the mean."""
    define = functools.partial(functions.define, node)
    order, sigma = _arguments(node, functions, "_lambda", "_sigma")
    stored = node.argument("_zeta")
    if isinstance(stored, Variable | Constant) and functions.state.value(stored) == 0:
        if not functions.state.is_constant(stored):
            raise InputError(f"its shape jumps where {stored!r} leaves 0, so that must be constant or start above 0")
        return (
            lambda at: f"(1 + ({at} / {sigma})^2)^({order} - 0.5)",
            lambda at: f"(2 * {order} - 1) * {at} / ({sigma}^2 + {at}^2)",
        )
    zeta = functions.term(stored)

    def bessel(shift: float, radius: str) -> str:
        return f"cyl_bessel_k(abs({order} + {number(shift)}), {zeta} * {radius})"

    scale_squared = define(f"{zeta} * {sigma}^2 * {bessel(0, '1')} / {bessel(1, '1')}")

    def core(at: str) -> str:
        radius = define(f"sqrt(1 + {at}^2 / {scale_squared})")
        return f"{radius}^({order} - 0.5) * {bessel(-0.5, radius)}"

    def log_slope(at: str) -> str:
        radius = define(f"sqrt(1 + {at}^2 / {scale_squared})")
        return f"(-{zeta} * {at} / ({scale_squared} * {radius}) * {bessel(-1.5, radius)} / {bessel(-0.5, radius)})"

    return core, log_slope


FORMULAS: Mapping[str, Callable[[Node, Functions], str]] = {
    "RooDstD0BG": _mass_difference,
    "RooPowerSum": _powers,
    "RooLegacyExpPoly": _exponential_of_polynomial,
    "RooBukinPdf": _bukin,
    "RooHypatia2": _hypatia,
}
