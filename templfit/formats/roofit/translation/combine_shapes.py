"""The analytic pdfs that come with Combine."""

import functools
import math
from collections.abc import Mapping, Sequence

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation import leaves
from templfit.formats.roofit.translation.functions import number, span_of
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.roofit.translation.stated import by_formula
from templfit.formats.rootgraph.shapes import formula_pdf
from templfit.model.pdfs.builtin import Bernstein, CrystalBall, DoubleCrystalBall, Exponential, Sum
from templfit.model.pdfs.node import PdfNode

# What Combine takes where an argument is left out.
_Z_MASS = 91.2
_Z_WIDTH = 2.5
_FAST_DEGREES = range(1, 8)  # of the RooBernsteinFast that Combine has
_STEP_END = 1.1  # The polynomial of a RooGaussStepBernstein ends at this times the top of the range.

_ZZ_CONTINUUM = (
    "({frac} * (1 + erf(({m4l} - {a1}) / {a2})) * exp(-{m4l} / {a3})"
    " + (1 - {frac}) * (1 + erf(({m4l} - {b1}) / {b2})) * exp(-{m4l} / {b3})) / 2"
)
_ZZ_THRESHOLDS = (
    "(1 + erf(({m4l} - {a0}) / {a1})) / 2 * {a3} / (1 + exp(({m4l} - {a0}) / {a2}))"
    " + (1 + erf(({m4l} - {a4}) / {a5})) / 2"
    " * ({a7} / (1 + exp(({m4l} - {a4}) / {a6})) + {a9} / (1 + exp(({m4l} - {a4}) / {a8})))"
)
_GG_CORRECTION = "(0.17 - 2.95e-4 * {m4l} + 1.55e-7 * {m4l}^2) * (1 + erf(({m4l} - 169.2) / 45.94))"
_QQ_THRESHOLD = "(1 + erf(({m4l} - {a10}) / {a11})) / 2 * {a13} / (1 + exp(({m4l} - {a10}) / {a12}))"
FORMULAS = {
    "RooPower": "{x}^{c}",
    "RooFermi": "1 / (1 + exp(({cutOff} - {x}) / {beta}))",
    "RooRelBW": "({x}^2)^{n} / (({x}^2 - {mean}^2)^2 + ({x}^2 / {mean}^2)^(2 * {n}) * ({mean} * {width})^2)",
    "RooLevelledExp": (
        "exp(-abs({x} - {m}) / (cos({theta}) * {sigma} - sin({theta}) * {alpha}"
        " + (sin({theta}) * {sigma} + cos({theta}) * {alpha}) * abs({x} - {m})))"
    ),
    "GaussExp": "exp((max(({x} - {p0}) / {p1} - {p2}, 0)^2 - (({x} - {p0}) / {p1})^2) / 2)",
    "RooqqZZPdf": _ZZ_CONTINUUM + " * (1 + 1.074e-3 * {m4l} - 7.851e-7 * {m4l}^2)",
    "RooggZZPdf": f"{_ZZ_CONTINUUM} * {_GG_CORRECTION}",
    "RooggZZPdf_v2": _ZZ_THRESHOLDS,
    "RooqqZZPdf_v2": f"{_ZZ_THRESHOLDS} + {_QQ_THRESHOLD}",
}


def _of_formula(formula: str, node: Node, pdfs: Pdfs) -> PdfNode:
    text = by_formula(formula)(node, pdfs.functions)
    assert isinstance(text, str)
    return formula_pdf(text)


def _optional(node: Node, member: str, default: float, pdfs: Pdfs) -> str:
    argument = node.optional_argument(member)
    return pdfs.functions.term(argument) if argument else number(default)


def _double_crystal_ball(node: Node, pdfs: Pdfs) -> PdfNode:
    mean = pdfs.argument(node, "mean")
    if shift := node.optional_argument("xp"):
        mean = f"{pdfs.functions.argument(node, 'mean')} + {pdfs.functions.term(shift)}"
    members = {"sigma_low": "width", "sigma_high": "width", "x": "x"}
    members |= {"alpha_low": "alpha1", "n_low": "n1", "alpha_high": "alpha2", "n_high": "n2"}
    return DoubleCrystalBall.declared(mean=mean, **{key: pdfs.argument(node, name) for key, name in members.items()})


def _rotated_crystal_ball(node: Node, pdfs: Pdfs) -> PdfNode:
    alpha, width, theta = (pdfs.functions.argument(node, member) for member in ("alpha", "width", "theta"))
    return CrystalBall.declared(
        x=pdfs.argument(node, "x"),
        mean=pdfs.argument(node, "mean"),
        sigma=f"{alpha} * sin({theta}) + {width} * cos({theta})",
        alpha=f"{alpha} * cos({theta}) - {width} * sin({theta})",
        n=pdfs.argument(node, "n"),
    )


def _fast_bernstein(degree: int, node: Node, pdfs: Pdfs) -> PdfNode:
    coefficients = pdfs.arguments(node, "_coefList")
    if len(coefficients) < degree:
        raise InputError(f"it has only {len(coefficients)} coefficients")
    return Bernstein.declared(x=pdfs.argument(node, "_x"), coefficients=[1.0, *coefficients[:degree]])


def _share_of_range(node: Node, member: str, pdfs: Pdfs) -> str:
    """An observable, with its range mapped onto [0, 1]."""
    low, high = span_of(node.argument(member))
    return f"(({pdfs.functions.argument(node, member)} - {number(low)}) / {number(high - low)})"


def _bernstein_sum(u: str, coefficients: Sequence[str]) -> str:
    degree = len(coefficients) - 1
    return " + ".join(
        f"{coefficient} * {math.comb(degree, power)} * {u}^{power} * (1 - {u})^{degree - power}"
        for power, coefficient in enumerate(coefficients)
    )


def _modified_z(node: Node, pdfs: Pdfs) -> PdfNode:
    x = pdfs.functions.argument(node, "x")
    a = pdfs.functions.argument(node, "a")
    defaults = {"b": 0, "c": 2, "m": _Z_MASS, "w": _Z_WIDTH}
    b, c, m, w = (_optional(node, member, default, pdfs) for member, default in defaults.items())
    text = f"exp({a} * {x} + {b} * {x}^2) / (({x}^2 - {m}^2)^{c} + ({m} * {w})^{c})"
    if coefficients := pdfs.functions.arguments(node, "bernCoef"):
        scaled = [f"{len(coefficients) + 1} * {coefficient}" for coefficient in reversed(coefficients)]
        first = f"(-({' + '.join(coefficients)}))"
        text += f" * (1 + {_bernstein_sum(_share_of_range(node, 'x', pdfs), [first, *scaled])})"
    return formula_pdf(text)


def _exponential(node: Node, pdfs: Pdfs, slope: str = "a1") -> PdfNode:
    """The members m and offset only scale it."""
    return Exponential.declared(x=pdfs.argument(node, "x"), c=pdfs.argument(node, slope))


def _two_exponentials(node: Node, pdfs: Pdfs) -> PdfNode:
    parts = [_exponential(node, pdfs), _exponential(node, pdfs, "a2")]
    return Sum.declared(pdfs=parts, fractions=[pdfs.argument(node, "f")])


def _power_law(node: Node, pdfs: Pdfs) -> PdfNode:
    start = _optional(node, "m", _Z_MASS, pdfs) if node.members.flag("offset") else "0"
    return formula_pdf(f"({pdfs.functions.argument(node, 'x')} - {start})^{pdfs.functions.argument(node, 'a1')}")


def _two_power_laws(node: Node, pdfs: Pdfs) -> PdfNode:
    second = formula_pdf(f"{pdfs.functions.argument(node, 'x')}^{pdfs.functions.argument(node, 'a2')}")
    return Sum.declared(pdfs=[_power_law(node, pdfs), second], fractions=[pdfs.argument(node, "f")])


def _step_bernstein(node: Node, pdfs: Pdfs) -> PdfNode:
    share = _share_of_range(node, "_x", pdfs)
    step = pdfs.functions.argument(node, "_stepThresh")
    u = pdfs.functions.define(node, f"({share} - {step}) / (1 - {step})")
    return formula_pdf(f"{share} < {step} ? 0 : {_bernstein_sum(u, pdfs.functions.arguments(node, '_coefList')) or 0}")


def _smeared_step_bernstein(node: Node, pdfs: Pdfs) -> PdfNode:
    """The polynomial of u, which runs from 0 at the step to 1 at its end, is a sum of moments of a cut Gaussian."""
    define = functools.partial(pdfs.functions.define, node)
    x, mean, sigma, step = (pdfs.functions.argument(node, member) for member in ("_x", "_mean", "_sigma", "_stepVal"))
    coefficients = pdfs.functions.arguments(node, "_coefList")
    length = define(f"{number(_STEP_END * span_of(node.argument('_x'))[1])} - {step}")
    centre = define(f"({x} - {mean} - {step}) / {length}")
    width = define(f"{sigma} / {length}")
    at_start, at_end = (define(f"exp(-(({end} - {centre}) / {width})^2 / 2)") for end in (0, 1))
    area = f"erfc(-{centre} / {width} / sqrt(2)) - erfc((1 - {centre}) / {width} / sqrt(2))"
    moments = [define(f"{math.sqrt(math.pi / 2)!r} * {width} * ({area})")]
    for power in range(1, len(coefficients)):
        lower = at_start if power == 1 else f"{power - 1} * {moments[-2]}"
        moments.append(define(f"{centre} * {moments[-1]} + {width}^2 * ({lower} - {at_end})"))
    degree = len(coefficients) - 1
    summands = []
    for k, coefficient in enumerate(coefficients):
        for power in range(k, degree + 1):
            share = (-1) ** (power - k) * math.comb(degree, power) * math.comb(power, k)
            summands.append(f"{coefficient} * {number(share)} * {moments[power]}")
    return formula_pdf(f"{length} * ({' + '.join(summands) or 0})")


RULES: Mapping[str, PdfRule] = {
    **{name: functools.partial(_of_formula, formula) for name, formula in FORMULAS.items()},
    **{f"RooBernsteinFast<{degree}>": functools.partial(_fast_bernstein, degree) for degree in _FAST_DEGREES},
    **dict.fromkeys(["RooDoubleCB", "RooDoubleCBFast", "RooDoubleCrystalBall"], _double_crystal_ball),
    "SimpleGaussianConstraint": leaves.RULES["RooGaussian"],
    "SimplePoissonConstraint": leaves.RULES["RooPoisson"],
    "RooCB": _rotated_crystal_ball,
    "RooModZPdf": _modified_z,
    "RooExpPdf": _exponential,
    "RooSumTwoExpPdf": _two_exponentials,
    "RooPowerLawPdf": _power_law,
    "RooSumTwoPowerLawPdf": _two_power_laws,
    "RooStepBernstein": _step_bernstein,
    "RooGaussStepBernstein": _smeared_step_bernstein,
}
