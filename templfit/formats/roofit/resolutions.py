"""Resolution models in RooFit's factory, and the decays that take them."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import TypeVar

from templfit.formats.rootgraph.resolutions import TRUTH_WEIGHT, is_truth
from templfit.model.pdfs.builtin import Decay, Gaussian, Sum
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.terms import Argument, Term, as_term

Made = TypeVar("Made")

_EFFICIENCY_RATIO = 8  # its place among the arguments of a BCPEffDecay


def _scaled(value: Argument, scale: Argument) -> Argument:
    return value if as_term(scale).constant == 1 else value * scale


def gauss_model(
    x: Argument, mean: Argument, sigma: Argument, mean_scale: Argument = 1.0, sigma_scale: Argument | None = None
) -> Pdf:
    if sigma_scale is None:
        sigma_scale = mean_scale
    return Gaussian(x, _scaled(mean, mean_scale), _scaled(sigma, sigma_scale))


def truth_model(x: Argument) -> Pdf:
    return Gaussian(x, 0.0, 0.0)


def gexp_model(x: Argument, *arguments: Argument | str) -> Pdf:
    """Its constructors end with a flag that has no effect, and with Normal or Flipped. Both are optional."""
    *leading, last = arguments
    is_flipped = last == "negative"
    if isinstance(last, str):
        arguments = tuple(leading[:-1])
    elif len(arguments) in (3, 7) and not isinstance(last, Term):  # ROOT's factory takes this number for the flag.
        arguments = tuple(leading)
    match list(map(as_term, arguments)):
        case [sigma, life]:
            scaled: list[Argument] = [0.0, sigma, life]
        case [sigma, life, scale]:
            scaled = [0.0, _scaled(sigma, scale), _scaled(life, scale)]
        case [sigma, life, sigma_scale, life_scale]:
            scaled = [0.0, _scaled(sigma, sigma_scale), _scaled(life, life_scale)]
        case [mean, sigma, life, mean_scale, sigma_scale, life_scale]:
            scaled = [_scaled(mean, mean_scale), _scaled(sigma, sigma_scale), _scaled(life, life_scale)]
        case _:
            raise TypeError("no constructor has so many arguments")
    bias, width, tau = scaled
    return Decay(x, tau, bias=bias, resolution=width, sides="positive" if is_flipped else "negative")


def decay(make: Callable[..., Pdf], *arguments: object) -> Pdf:
    """The last arguments of a decay are a resolution model and, perhaps, the sides."""
    *leading, model, sides = arguments if isinstance(arguments[-1], str) else (*arguments, "both")
    if isinstance(model, Gaussian):
        return make(*leading, bias=model.mean, resolution=model.sigma, sides=sides)
    require(isinstance(model, Decay | Sum), "the resolution must be a GaussModel, GExpModel, TruthModel or AddModel")
    made = make(*leading, smearing=model, sides=sides)
    assert isinstance(model, Pdf)
    if not any(map(is_truth, model.walk())):
        return made
    weights, parts = zip(*_weighted(model, as_term(1.0)), strict=True)
    total = reduce(add, weights)
    return made.replaced(smearing=Sum(parts, fractions=[weight / total for weight in weights[:-1]]))


def cp_eff_decay(make: Callable[..., Made], *arguments: object) -> Made:
    """RooFit takes a ratio of efficiencies, and does not use it."""
    return make(*arguments[:_EFFICIENCY_RATIO], *arguments[_EFFICIENCY_RATIO + 1 :])


def _weighted(model: Pdf, weight: Term) -> Iterator[tuple[Term, Pdf]]:
    """The terms of a model, each after the weight that it has in ROOT."""
    if not isinstance(model, Sum):
        yield weight * TRUTH_WEIGHT if is_truth(model) else weight, model
        return
    require(not model.recursive, "a sum of resolutions is an AddModel")
    total = reduce(add, model.terms, as_term(0.0))
    shares = [term / total for term in model.terms] if model.extended else [*model.terms, 1 - total]
    for part, share in zip(model.pdfs, shares, strict=True):
        yield from _weighted(part, weight * share)
