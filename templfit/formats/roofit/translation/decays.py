"""RooFit's decays with their resolution models."""

import functools
from collections.abc import Mapping

from templfit.base.errors import InputError, located
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.roofit.translation.stated import stated_pdf
from templfit.formats.rootgraph.resolutions import DECAY_SIDES, Weighted, shares, smearing_arguments, truth
from templfit.model.pdfs import builtin
from templfit.model.pdfs.decays import MOST_RESOLUTIONS
from templfit.model.pdfs.node import PdfNode


def _scaled(node: Node, member: str, scale: str, pdfs: Pdfs) -> str:
    value = pdfs.functions.argument(node, member)
    return value if pdfs.argument(node, scale) == 1 else f"{value} * {pdfs.functions.argument(node, scale)}"


def _refuse_approximations(node: Node) -> None:
    for member in ("_flatSFInt", "_asympInt"):
        if node.members.flag(member, False):
            raise InputError(f"the approximate integral {member!r} is not supported")


def _gauss_model(node: Node, pdfs: Pdfs) -> PdfNode:
    _refuse_approximations(node)
    return builtin.Gaussian.declared(
        x=pdfs.argument(node, "x"), mean=_scaled(node, "mean", "msf", pdfs), sigma=_scaled(node, "sigma", "ssf", pdfs)
    )


def _gexp_model(node: Node, pdfs: Pdfs) -> PdfNode:
    _refuse_approximations(node)
    has_mean = node.members.has("_mean")  # since version 2 of the class
    return builtin.Decay.declared(
        x=pdfs.argument(node, "x"),
        tau=_scaled(node, "rlife", "rsf", pdfs),
        bias=_scaled(node, "_mean", "_meanSF", pdfs) if has_mean else 0.0,
        resolution=_scaled(node, "sigma", "ssf", pdfs),
        sides="positive" if node.members.flag("_flip") else "negative",
    )


def _truth_model(node: Node, pdfs: Pdfs) -> PdfNode:
    raise InputError("it has a meaning only as the resolution of a decay")


_SMEARING_MODELS: Mapping[str, PdfRule] = {"RooGaussModel": _gauss_model, "RooGExpModel": _gexp_model}


def _resolutions(decay: Node, pdfs: Pdfs) -> list[Weighted]:
    """The terms of its model."""
    found = []
    waiting = [("1", decay.argument("_model"))]
    for count, (weight, model) in enumerate(waiting):
        if count > MOST_RESOLUTIONS:
            raise InputError(f"its resolution has more parts than the limit of {MOST_RESOLUTIONS}")
        with located(repr(model)):
            if model.argument("x").name != decay.argument("_t").name:
                raise InputError("its variable is not that of the decay")
            if model.root_class == "RooAddModel":
                parts = model.arguments("_pdfList")
                inner = shares(pdfs.functions.arguments(model, "_coefList"), len(parts))
                waiting += [(f"{weight} * {share}", part) for share, part in zip(inner, parts, strict=True)]
            elif model.root_class in _SMEARING_MODELS:
                found.append((weight, _SMEARING_MODELS[model.root_class](model, pdfs)))
            elif model.root_class == "RooTruthModel":
                factor, exact = truth(pdfs.argument(model, "x"))
                found.append((f"{weight} * {factor}", exact))
            else:
                raise InputError("this class of resolution is not supported")
    return found


def _decay(cls: type[PdfNode], node: Node, pdfs: Pdfs) -> PdfNode:
    sides = dict(enumerate(DECAY_SIDES)).get(node.members.integer("_type"))
    if sides is None:
        raise InputError("its '_type' is unknown")
    return stated_pdf(cls, node, pdfs, sides=sides, **smearing_arguments(_resolutions(node, pdfs)))


_DECAYS = (builtin.Decay, builtin.MixingDecay, builtin.CPDecay, builtin.CPEigenstateDecay, builtin.GeneralDecay)

RULES: Mapping[str, PdfRule] = {
    **{f"Roo{cls.roofit.name}": functools.partial(_decay, cls) for cls in _DECAYS if cls.roofit},
    **_SMEARING_MODELS,
    "RooTruthModel": _truth_model,
}
