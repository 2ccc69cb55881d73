"""Combine's RooParametricHist as a pdf. As a whole process it becomes a template instead."""

import itertools
from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.pdfs import Pdfs
from templfit.formats.rootreader import DamageError
from templfit.model.pdfs.composite import Sum
from templfit.model.pdfs.empirical import Histogram
from templfit.model.pdfs.node import PdfNode

PARAMETRIC_HIST = "RooParametricHist"
_SAME_END = 1e-4  # of a bin; edges may have passed through single precision


def edges_of(node: Node) -> Array:
    bins = len(node.arguments("pars"))
    edges = node.members.array("bins")
    if len(edges) != bins + 1 or not bins or not (np.diff(edges) > 0).all():
        raise DamageError(f"{node!r} does not have rising edges around its {bins} bins")
    return edges


def steps_with_yields(observable: str, edges: Array, yields: Sequence[str | float]) -> PdfNode:
    """An extended pdf with a formula for the events of each bin."""
    spans = itertools.pairwise(edges.tolist())
    boxes = [Histogram.declared(None, x=quote(observable), edges=list(ends), contents=[1.0]) for ends in spans]
    return Sum.declared(None, pdfs=boxes, yields=yields)


def parametric_hist(node: Node, pdfs: Pdfs) -> PdfNode:
    """Its bins give only the shape."""
    if node.members.flag("_hasMorphs", False):
        raise InputError("with shape variations it is supported only as a whole process")
    observable = pdfs.functions.name(node.argument("x"))
    edges = edges_of(node)
    low, high = pdfs.spans.get(observable, (np.inf, -np.inf))
    if not np.allclose((low, high), edges[[0, -1]], rtol=0, atol=_SAME_END * np.diff(edges).min()):
        raise InputError(f"{observable!r} must be an observable with the range of its bins")
    return Sum.declared(pdfs=[steps_with_yields(observable, edges, pdfs.arguments(node, "pars"))], fractions=[])
