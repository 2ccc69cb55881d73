"""RooFit's classes and factory operators, each as a function of its arguments in RooFit's order."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from templfit.formats.roofit.syntax import Pair
from templfit.model.pdfs import decays, peaks, spectra
from templfit.model.pdfs.composite import Envelope, Extended, Product, Simultaneous, Sum
from templfit.model.pdfs.convolution import Convolution
from templfit.model.pdfs.custom import Efficiency, Formula
from templfit.model.pdfs.morphing import IntegralMorph
from templfit.model.pdfs.pdf import Pdf, require
from templfit.model.pdfs.variables import as_term, formula

WORDS: dict[str, Any] = {"SingleSided": "positive", "DoubleSided": "both", "Flipped": "negative"}
WORDS |= {word: word.lower().endswith("true") for word in ("true", "false", "kTRUE", "kFALSE")}


def _listed(*items: Any) -> list[Any]:
    return [own for item in items for own in (item if isinstance(item, list) else [item])]


def _sum(pdfs: list[Pdf], coefficients: list[Any] | None = None, recursive: bool = False) -> Sum:
    if not coefficients:
        return Sum(pdfs, fractions=None if all(pdf.extended for pdf in pdfs) else [])
    return (
        Sum(pdfs, coefficients)
        if len(coefficients) == len(pdfs)
        else Sum(pdfs, fractions=coefficients, recursive=recursive)
    )


def _sum_operator(*terms: Any, recursive: bool = False) -> Sum:
    scaled = [term for term in terms if isinstance(term, Pair) and term.sign == "*"]
    require(scaled in ([], list(terms), list(terms[:-1])), "every pdf but the last needs a coefficient")
    return _sum(
        [term.right if isinstance(term, Pair) else term for term in terms], [term.left for term in scaled], recursive
    )


def _product(*factors: Any) -> Product:
    pairs = [(item.left, _listed(item.right)) if isinstance(item, Pair) else (item, []) for item in _listed(*factors)]
    return Product(
        [pdf for pdf, _ in pairs], [given for _, given in pairs] if any(given for _, given in pairs) else None
    )


def _multiplied(item: Any) -> Any:
    return (
        _multiplied(item.left) * _multiplied(item.right)
        if isinstance(item, Pair) and item.sign == "*"
        else as_term(item)
    )


def _formula(text: str, *variables: Any) -> Any:
    return formula(text, *_listed(*variables))


def _crystal_ball(x: Any, mean: Any, *rest: Any) -> Pdf:
    if len(rest) == 3 or (len(rest) == 4 and not rest[3]):
        return peaks.CrystalBall(x, mean, *rest[:3])
    rest = (*rest[:3], *rest[1:3]) if len(rest) == 4 else rest
    return peaks.DoubleCrystalBall(x, mean, *(rest[:1] if len(rest) == 5 else ()), *rest)


def _gauss_model(x: Any, mean: Any, sigma: Any, mean_scale: Any = 1.0, sigma_scale: Any = None) -> Pdf:
    return peaks.Gaussian(
        x, as_term(mean) * mean_scale, as_term(sigma) * (mean_scale if sigma_scale is None else sigma_scale)
    )


def _resolved(make: Callable[..., Pdf]) -> Callable[..., Pdf]:
    """For the decays, whose last arguments are a resolution model and the sides."""

    def made(*arguments: Any) -> Pdf:
        listed: Any = arguments if isinstance(arguments[-1], str) else (*arguments, "both")
        *own, model, sides = listed
        require(isinstance(model, peaks.Gaussian), "the resolution must be a GaussModel or a TruthModel")
        return make(*own, bias=model.mean, resolution=model.sigma, sides=sides)

    return made


CLASSES: dict[str, Callable[..., Any]] = {
    "Gaussian": peaks.Gaussian,
    "BifurGauss": peaks.BifurcatedGaussian,
    "BreitWigner": peaks.BreitWigner,
    "Voigtian": peaks.Voigtian,
    "Landau": peaks.Landau,
    "CBShape": peaks.CrystalBall,
    "CrystalBall": _crystal_ball,
    "Johnson": peaks.Johnson,
    "Novosibirsk": peaks.Novosibirsk,
    "Exponential": lambda x, c, negated=False: spectra.Exponential(x, -c if negated else c),
    "Uniform": lambda x: Product(parts) if len(parts := list(map(spectra.Uniform, _listed(x)))) > 1 else parts[0],
    "Polynomial": lambda x, coefficients=(), order=1: spectra.Polynomial(x, _listed(coefficients or []), int(order)),
    "Chebychev": lambda x, coefficients: spectra.Chebychev(x, _listed(coefficients)),
    "Bernstein": lambda x, coefficients: spectra.Bernstein(x, _listed(coefficients)),
    "ArgusBG": spectra.Argus,
    "Lognormal": spectra.LogNormal,
    "Gamma": spectra.Gamma,
    "Poisson": lambda x, mean, unrounded=False: spectra.Poisson(x, mean, not unrounded),
    "GaussModel": _gauss_model,
    "TruthModel": lambda x: peaks.Gaussian(x, 0.0, 0.0),
    "Decay": _resolved(decays.Decay),
    "BMixDecay": _resolved(
        lambda t, mixed, tag, tau, *rest, **keys: decays.MixingDecay(t, tau, mixed, tag, *rest, **keys)
    ),
    "BCPGenDecay": _resolved(
        lambda t, tag, tau, dm, w, c, s, dw, mu, **keys: decays.CPDecay(t, tau, tag, dm, c, s, w, dw, mu, **keys)
    ),
    "BDecay": _resolved(decays.GeneralDecay),
    "Efficiency": Efficiency,
    "IntegralMorph": lambda first, second, x, alpha, cached=False: IntegralMorph(x, [first, second], alpha),
    "MultiPdf": lambda category, pdfs: Envelope(pdfs, category.name),
    "ExtendPdf": Extended,
    "AddPdf": lambda a, b=None, c=False: (
        _sum(a, b and _listed(b), bool(c)) if isinstance(a, list) else _sum([a, b], [c])
    ),
    "SUM": _sum_operator,
    "RSUM": functools.partial(_sum_operator, recursive=True),
    **dict.fromkeys(("PROD", "ProdPdf"), _product),
    "EffProd": lambda pdf, efficiency: Product([pdf, Formula(efficiency)]),
    "SIMUL": lambda category, *pairs: Simultaneous(category, {pair.left: pair.right for pair in pairs}),
    **dict.fromkeys(("FCONV", "FFTConvPdf"), lambda x, first, second: Convolution(x, [first, second])),
    **dict.fromkeys(("EXPR", "GenericPdf"), lambda *arguments: Formula(_formula(*arguments))),
    **dict.fromkeys(("expr", "FormulaVar"), _formula),
    **dict.fromkeys(("prod", "Product"), lambda *terms: functools.reduce(operator.mul, map(as_term, _listed(*terms)))),
    **dict.fromkeys(
        ("sum", "Addition"), lambda *terms: functools.reduce(operator.add, map(_multiplied, _listed(*terms)))
    ),
    "PolyVar": lambda x, coefficients, order=0: functools.reduce(
        operator.add,
        (as_term(c) * as_term(x) ** power if power else as_term(c) for power, c in enumerate(coefficients, int(order))),
    ),
    "ConstVar": as_term,
}
