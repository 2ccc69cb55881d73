"""RooFit's decays with their resolution models."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from templfit.base.errors import InputError, located
from templfit.expression import quote
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.roofit.translation.stated import stated_pdf
from templfit.formats.rootgraph.terms import all_weights
from templfit.model.pdfs import builtin
from templfit.model.pdfs.node import PdfNode

_SIDES = {0: "positive", 1: "both", 2: "negative"}  # by _type
_MOST_RESOLUTIONS = 50
_SHARP_WEIGHT = 0.5  # ROOT gives a decay twice its area under a Gaussian, and stored fractions allow for that.


class _Resolution(NamedTuple):
    weight: str
    bias: str
    width: str


def _gaussian(node: Node, pdfs: Pdfs, weight: str = "1") -> _Resolution:
    for member in ("_flatSFInt", "_asympInt"):
        if node.members.flag(member, False):
            raise InputError(f"the approximate integral {member!r} is not supported")
    mean, mean_scale, sigma, sigma_scale = (
        pdfs.functions.argument(node, member) for member in ("mean", "msf", "sigma", "ssf")
    )
    return _Resolution(weight, f"{mean} * {mean_scale}", f"{sigma} * {sigma_scale}")


def _resolutions(decay: Node, pdfs: Pdfs) -> list[_Resolution]:
    """The Gaussian and perfect ones in its model."""
    found = []
    waiting = [("1", decay.argument("_model"))]
    for count, (weight, model) in enumerate(waiting):
        if count > _MOST_RESOLUTIONS:
            raise InputError(f"its resolution has more parts than the limit of {_MOST_RESOLUTIONS}")
        with located(repr(model)):
            if model.argument("x").name != decay.argument("_t").name:
                raise InputError("its variable is not that of the decay")
            if model.root_class == "RooAddModel":
                parts = model.arguments("_pdfList")
                weights = all_weights(pdfs.functions.arguments(model, "_coefList"), len(parts))
                waiting += [(f"{weight} * {inner}", part) for inner, part in zip(weights, parts, strict=True)]
            elif model.root_class == "RooGaussModel":
                found.append(_gaussian(model, pdfs, weight))
            elif model.root_class == "RooTruthModel":
                found.append(_Resolution(f"{weight} * {_SHARP_WEIGHT}", "0", "0"))
            else:
                raise InputError("this class of resolution is not supported")
    return found


def _decay(cls: type[PdfNode], node: Node, pdfs: Pdfs) -> PdfNode:
    sides = _SIDES.get(node.members.integer("_type"))
    if sides is None:
        raise InputError("its '_type' is unknown")
    resolutions = _resolutions(node, pdfs)
    per_event = [pdfs.spans_in(f"{item.bias} + {item.width}").keys() for item in resolutions]
    parts = []
    for resolution, used in zip(resolutions, per_event, strict=True):
        # The parts of a sum of shapes need the same observables, but an outlier often lacks the per-event error.
        lacking = sorted(set().union(*per_event) - used)
        bias = " + ".join([resolution.bias, *(f"0 * {quote(name)}" for name in lacking)])
        parts.append(stated_pdf(cls, node, pdfs, bias=bias, resolution=resolution.width, sides=sides))
    if len(parts) == 1:
        return parts[0]
    return builtin.ShapeSum.declared(pdfs=parts, weights=[resolution.weight for resolution in resolutions])


def _gauss_model(node: Node, pdfs: Pdfs) -> PdfNode:
    _, mean, sigma = _gaussian(node, pdfs)
    return builtin.Gaussian.declared(x=pdfs.argument(node, "x"), mean=mean, sigma=sigma)


def _truth_model(node: Node, pdfs: Pdfs) -> PdfNode:
    raise InputError("it has a meaning only as the resolution of a decay")


_DECAYS: tuple[type[PdfNode], ...] = (builtin.Decay, builtin.MixingDecay, builtin.CPDecay, builtin.GeneralDecay)

RULES: Mapping[str, PdfRule] = {
    **{f"Roo{cls.roofit.name}": functools.partial(_decay, cls) for cls in _DECAYS if cls.roofit},
    "RooGaussModel": _gauss_model,
    "RooTruthModel": _truth_model,
}
