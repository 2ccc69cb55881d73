"""RooFit's classes and factory operators, each as a function of its arguments in RooFit's order.

A pdf class states its name in RooFit. Only what needs more than another order of arguments is here.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from templfit.base.errors import suggest
from templfit.expression.complex_numbers import Complex
from templfit.formats.roofit import resolutions
from templfit.model.pdfs import builtin, table
from templfit.model.pdfs.angles import legendre, spherical_harmonic
from templfit.model.pdfs.composite import Envelope, Product, Simultaneous, Sum
from templfit.model.pdfs.morphing import Fractions
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.terms import Argument, Term, amplitude, as_term, formula, is_complex_formula
from templfit.model.pdfs.variables import Category, Listing, Observable, Parameter


@dataclass(frozen=True)
class Joined:
    """a*b, a|b or a=b, once both sides are built."""

    sign: str
    left: "Built"
    right: "Built"


Built: TypeAlias = float | str | Term | Complex | Pdf | Simultaneous | Joined | list["Built"]
Maker = Callable[..., Built]
Wanted = TypeVar("Wanted")
NamedRanges = Mapping[str, Mapping[str, Listing]]  # each by observable

# RooMomentMorph's, in the order of their numbers: whether the weights are polynomials, and the fractions.
MORPH_SETTINGS: Mapping[str, tuple[bool, Fractions]] = {
    "Linear": (False, "weights"),
    "NonLinear": (True, "weights"),
    "NonLinearPosFractions": (True, "positive"),
    "NonLinearLinFractions": (True, "linear"),
}
WORDS: dict[str, Built] = {
    **{setting: setting for setting in (*MORPH_SETTINGS, "SineLinear")},
    "SingleSided": "positive",
    "DoubleSided": "both",
    "Flipped": "negative",
    "Normal": "positive",
    "true": True,
    "kTRUE": True,
    "false": False,
    "kFALSE": False,
}


def makers(ranges: NamedRanges) -> dict[str, Maker]:
    """By RooFit's name, without its "Roo"."""
    of_classes = {name: _SPECIAL.get(cls) or _maker(cls) for name, cls in table.by_roofit_name().items()}
    return of_classes | _OPERATORS | {"ExtendPdf": functools.partial(_extended, ranges)}


def boxes_named(names: str, ranges: NamedRanges) -> list[Mapping[str, Listing]]:
    """RooFit joins the names of several ranges with commas."""
    listed = [name.strip() for name in names.split(",")]
    for name in listed:
        require(name in ranges, f"there is no range {name!r} among the factory's named_ranges{suggest(name, ranges)}")
    return [ranges[name] for name in listed]


def _maker(cls: type[Pdf]) -> Maker:
    make = functools.partial(_in_order, cls)
    return functools.partial(resolutions.decay, make) if issubclass(cls, builtin.Decay) else make


def _in_order(cls: type[Pdf], *arguments: Built, **keywords: Built) -> Pdf:
    slots = {slot.name: slot for slot in cls.slots()}
    positional = [name for name, slot in slots.items() if slot.parameter.kind is not slot.parameter.KEYWORD_ONLY]
    order = (cls.roofit and cls.roofit.order) or positional
    for name, argument in zip(order[: len(arguments)], arguments, strict=True):
        keywords[name] = _listed(argument) if slots[name].depth == 1 else argument
    make: Callable[..., Pdf] = cls
    return make(**keywords)


def _listed(*items: Built) -> list[Built]:
    """RooFit takes a list wherever it takes its items one by one."""
    return [part for item in items for part in (item if isinstance(item, list) else [item])]


def _each(kind: type[Wanted], *items: Built) -> list[Wanted]:
    wanted: list[Wanted] = [item for item in _listed(*items) if isinstance(item, kind)]
    if len(wanted) < len(_listed(*items)):
        raise TypeError(f"expected a {kind.__name__}")
    return wanted


def _terms(*items: Built) -> list[Term]:
    return [as_term(item) for item in _listed(*items)]


# Shapes


def _exponential(x: Argument, c: Argument, is_negated: bool = False) -> Pdf:
    return builtin.Exponential(x, -c if is_negated else c)


def _uniform(x: Built) -> Pdf:
    factors = [builtin.Uniform(term) for term in _terms(x)]
    return Product(factors) if len(factors) > 1 else factors[0]


def _polynomial(x: Argument, coefficients: Built | None = None, lowest_order: float = 1) -> Pdf:
    return builtin.Polynomial(x, _terms(coefficients or []), int(lowest_order))


def _poisson(x: Argument, mean: Argument, is_unrounded: bool = False) -> Pdf:
    return builtin.Poisson(x, mean, not is_unrounded)


def _crystal_ball(x: Argument, mean: Argument, *rest: Argument) -> Pdf:
    match rest:
        case (sigma, alpha, n) | (sigma, alpha, n, 0):  # A fourth says whether there are two tails.
            return builtin.CrystalBall(x, mean, sigma, alpha, n)
        case (sigma, alpha, n, _):
            return builtin.DoubleCrystalBall(x, mean, sigma, sigma, alpha, n, alpha, n)
        case (sigma, alpha_low, n_low, alpha_high, n_high):
            return builtin.DoubleCrystalBall(x, mean, sigma, sigma, alpha_low, n_low, alpha_high, n_high)
    return _in_order(builtin.DoubleCrystalBall, x, mean, *rest)


def _generic_pdf(text: str, *variables: Built) -> Pdf:
    return builtin.Formula(as_term(_formula(text, *variables)))


def _real_sum(functions: Built, coefficients: Built, is_extended: Built = False) -> Pdf:
    """If it is extended, and each function has a coefficient, its integral is its yield."""
    require(is_extended in (0, 1), "it takes a list of functions, a list of coefficients, and whether it is extended")
    pdf = builtin.Formula(_weighted_sum(functions, coefficients))
    has_yield = is_extended and len(_listed(functions)) == len(_listed(coefficients))
    return builtin.ExtendedByArea(pdf) if has_yield else pdf


def _amplitude_sum(*terms: Built) -> Pdf:
    scaled = _with_coefficients(terms)
    return _real_sum([*(term.right for term in scaled), *terms[len(scaled) :]], [term.left for term in scaled], True)


def _multivariate_gaussian(x: Built, mean: Built, covariance: Built | None = None) -> Pdf:
    """Without means they are 0."""
    if covariance is None:
        return _multivariate_gaussian(x, [0.0] * len(_listed(x)), mean)
    if not isinstance(covariance, list):
        raise TypeError("expected a matrix")
    return builtin.MultivariateGaussian(_terms(x), _terms(mean), [_terms(row) for row in covariance])


# Pdfs of pdfs


def _extended(ranges: NamedRanges, pdf: Pdf, events: Argument, range_names: str = "") -> Pdf:
    """As in RooFit, a range does not limit an observable that the pdf lacks."""
    observables = {name: item for name, item in pdf.variables.items() if isinstance(item, Observable)}
    named = boxes_named(range_names, ranges) if range_names else [{}]
    region = Region.of([{name: box[name] for name in box if name in observables} for box in named], observables)
    x = [observables[name] for name in region.outline]
    if not x:
        return builtin.Extended(pdf, events)
    spans = [span for piece in region.pieces for box in itertools.product(*piece.values()) for span in box]
    return builtin.ExtendedInRange(pdf, events, x, [low for low, _ in spans], [high for _, high in spans])


def _moment_morph(m: Argument, x: Built, pdfs: Built, references: Built, setting: str = "NonLinearPosFractions") -> Pdf:
    """A reference is a number, or a variable that stands for its value."""
    require(setting in MORPH_SETTINGS, f"the setting {setting!r} is not supported")
    observables = _each(Observable, x)
    require(len(observables) == 1, "a morph of several observables is not supported")
    values = [item if isinstance(item, float) else _each(Parameter, item)[0].value for item in _listed(references)]
    pairs = sorted(zip(values, _each(Pdf, pdfs), strict=True), key=lambda pair: pair[0])
    return builtin.MomentMorph(observables[0], [pdf for _, pdf in pairs], m, sorted(values), *MORPH_SETTINGS[setting])


def _sum(pdfs: Sequence[Pdf], coefficients: Sequence[Term], recursive: bool = False) -> Sum:
    if not coefficients and all(pdf.extended for pdf in pdfs):
        return Sum(pdfs)
    if not coefficients:
        return Sum(pdfs, fractions=[])
    if len(coefficients) == len(pdfs):
        return Sum(pdfs, coefficients)
    return Sum(pdfs, fractions=coefficients, recursive=recursive)


def _add_pdf(first: Built, second: Built | None = None, third: Built = False) -> Sum:
    """Two pdfs and a fraction; or a list of pdfs, perhaps their coefficients, and whether these are recursive."""
    if isinstance(first, list):
        return _sum(_each(Pdf, first), _terms(second or []), bool(third))
    return _sum(_each(Pdf, first, second or []), _terms(third))


def _with_coefficients(terms: Sequence[Built]) -> list[Joined]:
    scaled = [term for term in terms if isinstance(term, Joined) and term.sign == "*"]
    require(scaled in ([], list(terms), list(terms[:-1])), "every pdf but the last needs a coefficient")
    return scaled


def _sum_operator(*terms: Built, recursive: bool = False) -> Sum:
    scaled = _with_coefficients(terms)
    pdfs = _each(Pdf, *(term.right for term in scaled), *terms[len(scaled) :])
    return _sum(pdfs, _terms(*(term.left for term in scaled)), recursive)


def _product(*factors: Built) -> Product:
    listed = _listed(*factors)
    pdfs = _each(Pdf, *(item.left if isinstance(item, Joined) else item for item in listed))
    given = [_each(Observable, item.right) if isinstance(item, Joined) else [] for item in listed]
    return Product(pdfs, given if any(given) else None)


def _efficiency_product(pdf: Pdf, efficiency: Argument) -> Pdf:
    return Product([pdf, builtin.Formula(efficiency)])


def _simultaneous(categories: Built, *pairs: Joined) -> Simultaneous:
    pdfs = _each(Pdf, *(pair.right for pair in pairs))
    listed = _each(Category, categories)
    return Simultaneous(
        listed if len(listed) > 1 else listed[0], {str(pair.left): pdf for pair, pdf in zip(pairs, pdfs, strict=True)}
    )


def _convolution(x: Observable, first: Pdf, second: Pdf) -> Pdf:
    return builtin.Convolution(x, [first, second])


def _integral_morph(first: Pdf, second: Pdf, x: Observable, alpha: Argument, is_cached: bool = False) -> Pdf:
    return builtin.IntegralMorph(x, [first, second], alpha)


def _multi_pdf(category: Category, pdfs: Sequence[Pdf]) -> Pdf:
    return Envelope(pdfs, category.name)


# Functions


def _formula(text: str, *variables: Built) -> Term | Complex:
    operands = [item if isinstance(item, Complex) else as_term(item) for item in _listed(*variables)]
    if not is_complex_formula(text, operands):
        return formula(text, *operands)
    value = amplitude(text, *operands)
    return as_term(value.real) if value.is_real else value


def _weighted_sum(functions: Built, coefficients: Built) -> Term:
    """A last function without a coefficient gets what the others leave of 1."""
    shapes = [_as_function(item) for item in _listed(functions)]
    weights = _terms(coefficients)
    require(len(shapes) - len(weights) in (0, 1), "it needs a coefficient for each function, or for all but the last")
    if len(weights) < len(shapes):
        weights.append(_joined_by("-", [as_term(1), *weights]))
    return _joined_by("+", [weight * shape for weight, shape in zip(weights, shapes, strict=True)])


def _as_function(item: Built) -> Term:
    """A pdf counts as RooFit has it before it is normalised."""
    if isinstance(item, Product):
        return _joined_by("*", [_as_function(factor) for factor in item.pdfs])
    if isinstance(item, builtin.Polynomial):
        series = _polynomial_function(item.x, [*item.terms_of("coefficients"), 0.0], item.lowest_order)
        return series + 1 if item.lowest_order else series
    if not isinstance(item, Pdf):
        return _multiplied(item)
    require(item.formula, f"a {item.kind} pdf has no formula, so it can be no part of a function")
    arguments = {key: item.term(key) for key in item.arguments}
    return formula(item.formula.format(**{key: key for key in arguments}), **arguments)


def _legendre(x: Argument, degree: int, order: int = 0, *second: int) -> Term:
    """RooFit's has the sign of Condon and Shortley, and may be a product of two."""
    first = as_term(legendre(x, degree, order))
    signed = -first if order % 2 else first
    return signed * _legendre(x, *second) if second else signed


def _spherical_harmonic(x: Argument, phi: Argument, degree: int, order: int, *second: int) -> Term:
    first = as_term(spherical_harmonic(x, phi, degree, order))
    return first * spherical_harmonic(x, phi, *second) if second else first


def _joined_by(sign: str, terms: Sequence[Term]) -> Term:
    require(terms, "it needs a term")
    return formula(f" {sign} ".join(f"@{k}" for k in range(len(terms))), *terms)


def _multiplication(*factors: Built) -> Term:
    return _joined_by("*", _terms(*factors))


def _addition(*summands: Built) -> Term:
    return _joined_by("+", [_multiplied(item) for item in _listed(*summands)])


def _multiplied(item: Built) -> Term:
    if isinstance(item, Joined) and item.sign == "*":
        return _multiplied(item.left) * _multiplied(item.right)
    return as_term(item)


def _polynomial_function(x: Argument, coefficients: Built, lowest_order: float = 0) -> Term:
    powers = enumerate(_terms(coefficients), int(lowest_order))
    return _joined_by("+", [factor * as_term(x) ** power if power else factor for power, factor in powers])


_SPECIAL: dict[type[Pdf], Maker] = {
    builtin.Exponential: _exponential,
    builtin.Uniform: _uniform,
    builtin.Polynomial: _polynomial,
    builtin.Poisson: _poisson,
    builtin.DoubleCrystalBall: _crystal_ball,
    builtin.CPEigenstateDecay: functools.partial(resolutions.cp_eff_decay, _maker(builtin.CPEigenstateDecay)),
    builtin.Formula: _generic_pdf,
    builtin.Convolution: _convolution,
    builtin.IntegralMorph: _integral_morph,
    builtin.MomentMorph: _moment_morph,
    builtin.MultivariateGaussian: _multivariate_gaussian,
    Sum: _add_pdf,
    Product: _product,
    Envelope: _multi_pdf,
}
# What is no pdf class of ours.
_OPERATORS: dict[str, Maker] = {
    "GaussModel": resolutions.gauss_model,
    "GExpModel": resolutions.gexp_model,
    "TruthModel": resolutions.truth_model,
    "AddModel": _add_pdf,
    "EffProd": _efficiency_product,
    "SUM": _sum_operator,
    "RSUM": functools.partial(_sum_operator, recursive=True),
    "PROD": _product,
    "SIMUL": _simultaneous,
    "FCONV": _convolution,
    "NCONV": _convolution,
    "NumConvPdf": _convolution,
    "EXPR": _generic_pdf,
    "expr": _formula,
    "FormulaVar": _formula,
    "prod": _multiplication,
    "Product": _multiplication,
    "sum": _addition,
    "Addition": _addition,
    "PolyVar": _polynomial_function,
    "ConstVar": as_term,
    "ASUM": _amplitude_sum,
    "RealSumPdf": _real_sum,
    "RealSumFunc": _weighted_sum,
    "Legendre": _legendre,
    "SpHarmonic": _spherical_harmonic,
}
