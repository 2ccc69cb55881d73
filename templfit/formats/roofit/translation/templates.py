"""RooFit's kernel estimates of several observables, and its morphs in several parameters."""

import itertools

import numpy as np

from templfit.base.errors import InputError
from templfit.formats.roofit.classes import MORPH_SETTINGS
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.pdfs import Pdfs
from templfit.model.pdfs import builtin
from templfit.model.pdfs.kernels import effective_count
from templfit.model.pdfs.node import PdfNode

_GRID_SETTINGS = {0: "Linear", 2: "NonLinear", 3: "NonLinearPosFractions"}  # by their numbers in that class


def kernel_estimate(node: Node, pdfs: Pdfs) -> PdfNode:
    """A RooNDKeysPdf keeps its events, followed by their mirror images."""
    members = node.members
    options = members.text("_options").lower()
    rho = members.array("_rho")
    if node.arguments("_rhoList") or len(set(rho)) != 1:
        raise InputError("a 'rho' that is a parameter, or that differs between the observables, is not supported")
    if "a" in options and members.integer("_nAdpt", 1) != 1:
        raise InputError("more than one adaptive step ('_nAdpt') is not supported")
    count = members.integer("_nEvents")
    points = np.transpose(members.arrays("_dataPts")[:count])
    weights = np.array([pair.number("second") for pair in members.parts("_wMap")[:count]])
    if not weights.sum() > 0:
        raise InputError("its weights must have a sum above 0")
    # RooFit takes the sum of the weights for the number of events.
    widening = (effective_count(weights) / weights.sum()) ** (1 / (len(points) + 4))
    return builtin.MultivariateKernelEstimate.declared(
        x=pdfs.arguments(node, "_varList"),
        points=points,
        rho=rho[0] * widening,
        adaptive="a" in options,
        mirror=members.flag("_mirror"),
        correlated=members.flag("_rotate"),
        weights=None if (weights == 1).all() else weights,
    )


def grid_morph(node: Node, pdfs: Pdfs) -> PdfNode:
    """It is a function, which a RooWrapperPdf makes a pdf."""
    members = node.members
    observables = pdfs.arguments(node, "_obsList")
    setting = _GRID_SETTINGS.get(members.integer("_setting"))
    if len(observables) != 1:
        raise InputError("a morph of several observables ('_obsList') is not supported")
    if setting is None or not members.flag("_useHorizMorph") or not members.flag("_isPdfMode", False):
        raise InputError(
            f"it needs '_isPdfMode', '_useHorizMorph' and a '_setting' of {', '.join(_GRID_SETTINGS.values())}"
        )
    places = [tuple(place.tolist()) for place in members.part("_referenceGrid").arrays("_nref")]
    references = [sorted(set(along)) for along in zip(*places, strict=False)]
    parts = pdfs.parts(node, "_pdfList")
    if len(parts) != len(places) or sorted(places) != list(itertools.product(*references)):
        raise InputError("it needs one pdf for each point of its grid")
    by_place = dict(zip(places, parts, strict=True))
    polynomial, fractions = MORPH_SETTINGS[setting]
    return builtin.GridMorph.declared(
        x=observables[0],
        pdfs=[by_place[place] for place in sorted(places)],
        m=pdfs.arguments(node, "_parList"),
        references=references,
        polynomial=polynomial,
        fractions=fractions,
    )
