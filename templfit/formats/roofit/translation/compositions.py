"""RooFit's pdfs that are made of others."""

import math
from collections.abc import Mapping

from templfit.base.errors import InputError, listing
from templfit.expression import quote
from templfit.formats.roofit.classes import MORPH_SETTINGS
from templfit.formats.roofit.stored.nodes import Category, Constant, Node, nodes_in
from templfit.formats.roofit.translation.functions import span_of, stored_name
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.rootgraph.shapes import formula_pdf
from templfit.formats.rootobjects.record import RootObject
from templfit.model.pdfs import builtin
from templfit.model.pdfs.builtin import Product, Sum
from templfit.model.pdfs.node import PdfNode


def _sum(node: Node, pdfs: Pdfs) -> PdfNode:
    parts = pdfs.parts(node, "_pdfList")
    coefficients = pdfs.arguments(node, "_coefList")
    if node.members.flag("_recursive", False):  # The list has the final fractions, and the last is what they leave.
        coefficients = coefficients[: len(parts) - 1]
    total: PdfNode
    if len(coefficients) == len(parts):
        total = Sum.declared(pdfs=parts, yields=coefficients)
    elif coefficients:
        total = Sum.declared(pdfs=parts, fractions=coefficients)
    else:
        total = Sum.declared(pdfs=parts) if len(parts) > 1 else _without_sum(parts)
    _require_usual_reference(node, total, pdfs)
    range_name = stored_name(node, "_refCoefRangeName")
    if not range_name or not pdfs.named_boxes(total, range_name):
        return total
    if not coefficients:
        raise InputError(f"the yields of its parts are taken in the range {range_name!r}, which is not supported")
    amounts = list(map(str, coefficients))
    if len(amounts) < len(parts):
        amounts.append(" - ".join(["1", *(f"({amount})" for amount in amounts)]))
    in_range = [_extended_in(part, amount, range_name, pdfs) for part, amount in zip(parts, amounts, strict=True)]
    return Sum.declared(pdfs=in_range) if total.extended else _without_yield(Sum.declared(pdfs=in_range))


def _without_sum(parts: list[PdfNode]) -> PdfNode:
    if not parts:
        raise InputError("it has no parts")
    return parts[0]


def _require_usual_reference(node: Node, total: PdfNode, pdfs: Pdfs) -> None:
    """Coefficients that are defined over other observables would change with the parameters of the parts."""
    stated = node.arguments("_refCoefNorm")
    if not stated or not pdfs.spans:
        return
    used = pdfs.graph.variables_in(total)
    reference = used.intersection(map(pdfs.functions.name, stated))
    described = used.intersection(pdfs.spans) - pdfs.conditions
    if reference != described:
        raise InputError(
            f"its coefficients are defined over {listing(sorted(reference)) or 'nothing'} ('_refCoefNorm'), but it is "
            f"normalised over {listing(sorted(described))}, which is not supported"
        )


def _without_yield(pdf: PdfNode) -> PdfNode:
    return Sum.declared(pdfs=[pdf], fractions=[]) if pdf.extended else pdf


def _extended(node: Node, pdfs: Pdfs) -> PdfNode:
    pdf = pdfs.pdf(node.argument("_pdf"))
    return _extended_in(
        pdf, pdfs.argument(node, "_n"), stored_name(node, "_rangeName") or stored_name(node, "_normRange"), pdfs
    )


def _extended_in(pdf: PdfNode, events: str | float, range_name: str, pdfs: Pdfs) -> PdfNode:
    boxes = pdfs.named_boxes(pdf, range_name) if range_name else []
    if not boxes:
        return builtin.Extended.declared(pdf=pdf, events=events)
    pdfs.refuse_conditions(pdf, f"a yield in the range {range_name!r}")
    lows, highs = zip(*(span for box in boxes for span in box.values()), strict=True)
    return builtin.ExtendedInRange.declared(pdf=pdf, events=events, x=list(map(quote, boxes[0])), low=lows, high=highs)


def _product(node: Node, pdfs: Pdfs) -> PdfNode:
    factors = node.arguments("_pdfList")
    stated = node.members.parts("_pdfNSetList")
    if len(stated) != len(factors):
        raise InputError("its factors and their sets of observables differ in number")
    if node.members.number("_cutOff", 0.0) > 0:
        raise InputError("a '_cutOff' above 0 is not supported")
    kept = []
    given = []
    for factor, listed in zip(factors, stated, strict=True):
        if pdfs.spans and not pdfs.has_observables(factor):
            pdfs.constraints[factor] = None
            continue
        conditions = _conditions(listed, pdfs)
        with pdfs.conditional_on(conditions):
            kept.append(pdfs.pdf(factor))
        given.append(sorted(conditions & pdfs.graph.variables_in(kept[-1])) if conditions else [])
    if any(given):
        return Product.declared(pdfs=kept, given=given)
    if len(kept) > 1:
        return Product.declared(pdfs=kept)
    return kept[0] if kept else formula_pdf("1")


def _conditions(listed: RootObject, pdfs: Pdfs) -> set[str]:
    """The set has either the observables that a factor describes, or its conditions."""
    names = {pdfs.functions.name(node) for node in nodes_in(listed)}
    if not names:
        return set()
    return pdfs.spans.keys() & names if listed.text("_name") == "cset" else pdfs.spans.keys() - names


def _efficiency_product(node: Node, pdfs: Pdfs) -> PdfNode:
    efficiency = formula_pdf(pdfs.functions.argument(node, "_eff"))
    return Product.declared(pdfs=[_without_yield(pdfs.pdf(node.argument("_pdf"))), efficiency])


def _bin_sampling(node: Node, pdfs: Pdfs) -> PdfNode:
    if node not in pdfs.integrated_over_bins:
        raise InputError("it is supported only as the whole pdf of a channel of one observable")
    return pdfs.pdf(node.argument("_pdf"))


def _convolution(node: Node, pdfs: Pdfs) -> PdfNode:
    x = node.argument("_x")
    if node.members.integer("_bufStrat", 0):
        raise InputError("a '_bufStrat' that mirrors or holds the ends is not supported")
    if node.optional_argument("_xprime"):
        raise InputError("a convolution that is taken at a function ('_xprime') is not supported")
    shifts = [node.members.number(member, 0.0) for member in ("_shift1", "_shift2")]
    usual = [0.0, sum(span_of(x)) / 2, sum(span_of(x, "cache")) / 2]
    if shifts[0] or not any(math.isclose(shifts[1], centre) for centre in usual):
        raise InputError("shifts of its own ('_shift1', '_shift2') are not supported")
    parts = [pdfs.pdf(node.argument(member)) for member in ("_pdf1", "_pdf2")]
    return builtin.Convolution.declared(x=pdfs.value(x), pdfs=parts)


def _numerical_convolution(node: Node, pdfs: Pdfs) -> PdfNode:
    """A file does not keep the window of its integral."""
    parts = [pdfs.pdf(node.argument(member)) for member in ("_origPdf", "_origModel")]
    return builtin.Convolution.declared(x=pdfs.argument(node, "_origVar"), pdfs=parts)


def _integral_morph(node: Node, pdfs: Pdfs) -> PdfNode:
    parts = [pdfs.pdf(node.argument(member)) for member in ("pdf1", "pdf2")]
    return builtin.IntegralMorph.declared(x=pdfs.argument(node, "x"), pdfs=parts, alpha=pdfs.argument(node, "alpha"))


def _moment_morph(node: Node, pdfs: Pdfs) -> PdfNode:
    observables = pdfs.arguments(node, "_varList")
    setting = node.members.integer("_setting")
    if len(observables) != 1:
        raise InputError("a morph of several observables ('_varList') is not supported")
    if not 0 <= setting < len(MORPH_SETTINGS) or not node.members.flag("_useHorizMorph", True):
        raise InputError("the '_setting' SineLinear is not supported, nor a morph without '_useHorizMorph'")
    polynomial, fractions = list(MORPH_SETTINGS.values())[setting]
    return builtin.MomentMorph.declared(
        x=observables[0],
        pdfs=pdfs.parts(node, "_pdfList"),
        m=pdfs.argument(node, "m"),
        references=node.members.array("_mref"),
        polynomial=polynomial,
        fractions=fractions,
    )


def _envelope(node: Node, pdfs: Pdfs) -> PdfNode:
    """ROOT's and Combine's are the same. Neither has a yield."""
    parts = [_without_yield(part) for part in pdfs.parts(node, "c")]
    counts = [item.value for item in node.arguments("corr") if isinstance(item, Constant)]
    index = node.argument("x")
    if not isinstance(index, Category) or list(index.states.values()) != list(range(len(parts))):
        raise InputError(f"{index!r} must have the states 0 to {len(parts) - 1}")
    if len(counts) != len(parts):
        raise InputError("it needs a constant in 'corr' for each pdf")
    name = pdfs.functions.name(index)
    if not pdfs.functions.state.is_constant(index):
        pdfs.functions.variables.constants.discard(name)
    penalties = [node.members.number("cFactor") * count for count in counts]
    return builtin.Envelope.declared(pdfs=parts, index=quote(name), penalties=penalties)


def _simultaneous(node: Node, pdfs: Pdfs) -> PdfNode:
    raise InputError("a simultaneous pdf is supported only as the whole model, or as a factor of it")


RULES: Mapping[str, PdfRule] = {
    "RooAddPdf": _sum,
    "RooAddModel": _sum,
    "RooProdPdf": _product,
    "RooExtendPdf": _extended,
    "RooEffProd": _efficiency_product,
    "RooBinSamplingPdf": _bin_sampling,
    "RooFFTConvPdf": _convolution,
    "RooNumConvPdf": _numerical_convolution,
    "RooIntegralMorph": _integral_morph,
    "RooMomentMorph": _moment_morph,
    "RooMultiPdf": _envelope,
    "RooSimultaneous": _simultaneous,
}
