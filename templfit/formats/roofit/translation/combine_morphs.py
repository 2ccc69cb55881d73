"""Combine's pdfs that move between others by their heights."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.roofit.stored import templates
from templfit.formats.roofit.stored.nodes import Node, Variable
from templfit.formats.roofit.stored.templates import StoredTemplate
from templfit.formats.roofit.translation import histograms
from templfit.formats.roofit.translation.combine_functions import smooth_step
from templfit.formats.roofit.translation.combine_shapes import FORMULAS
from templfit.formats.roofit.translation.functions import number
from templfit.formats.roofit.translation.parametric_hists import PARAMETRIC_HIST, parametric_hist
from templfit.formats.roofit.translation.pdfs import PdfRule, Pdfs
from templfit.formats.rootgraph.tables import bin_volumes
from templfit.model.pdfs.builtin import MorphedHistogram, ShapeSum
from templfit.model.pdfs.node import PdfNode

_LEAST_SHAPE = 1e-15  # as ShapeSum has it
# Of the region. The parabola ends in a corner, where no fit could converge, so its slope fades out over this width.
_CORNER = 1e-3
# The values of _quadraticAlgo. Any above these is the smooth step.
_PARABOLA = 0
_TOUCHING_PARABOLA = 1
# Before they are normalised, our shapes for these have ROOT's values. Others may differ by a factor.
_SCALED_ALIKE = frozenset(
    {
        *("RooGaussian", "RooBifurGauss", "RooBreitWigner", "RooLandau", "RooCBShape", "RooExponential", "RooUniform"),
        *("RooPolynomial", "RooChebychev", "RooBernstein", "RooGenericPdf", "RooHistPdf"),
        *("RooDoubleCB", "RooDoubleCBFast", "RooCB", "RooModZPdf", "RooBernsteinFast"),
        *FORMULAS,
    }
)


def interpolated_pdf(
    shapes: Sequence[Node], parameters: Sequence[str], region: float, pdfs: Pdfs, algorithm: int = _PARABOLA
) -> PdfNode:
    """A VerticalInterpPdf. ``shapes`` has the nominal, then up and down for each of the terms ``parameters``."""
    if len(shapes) != 2 * len(parameters) + 1:
        raise InputError("it does not have a nominal shape, and two for each parameter")
    if algorithm < 0:
        raise InputError("a logarithmic interpolation of pdfs (shapeN, '_quadraticAlgo' -1) is not supported")
    for shape in shapes:
        if shape.root_class.partition("<")[0] not in _SCALED_ALIKE:
            raise InputError(f"an interpolation of {shape!r}, which Combine does not normalise, is not supported")
    define = functools.partial(pdfs.functions.define, shapes[0])
    weights = []
    for t in parameters:
        size = _size(t, region, algorithm, define)
        weights += [define(f"({size} + {t}) / 2"), define(f"({size} - {t}) / 2")]
    return ShapeSum.declared(pdfs=list(map(pdfs.pdf, shapes)), weights=[" - ".join(["1", *weights]), *weights])


def _size(t: str, region: float, algorithm: int, define: Callable[[str], str]) -> str:
    """The term for abs(t), with its corner rounded within the region."""
    if region <= 0:
        return define(f"abs({t})")
    radius = number(region)
    if algorithm == _PARABOLA:
        width = number(_CORNER * region)
        beyond = define(f"max(min(abs({t}) - {radius}, {width}), 0)")
        return define(f"{t} * max(min({t} / {radius}, 1), -1) + {beyond} * (1 - {beyond} / {width})^2")
    if algorithm == _TOUCHING_PARABOLA:
        return define(f"abs({t}) + max({radius} - abs({t}), 0)^2 / (2 * {radius})")
    return define(f"{t} * {smooth_step(t, region, define)}")


def _interpolated(node: Node, pdfs: Pdfs) -> PdfNode:
    members = node.members
    if members.number("_pdfFloorVal", _LEAST_SHAPE) != _LEAST_SHAPE:
        raise InputError(f"a '_pdfFloorVal' other than {_LEAST_SHAPE} is not supported")
    if members.flag("_forceNumInt", False) and members.integer("_quadraticAlgo", _PARABOLA) >= 0:
        raise InputError("an integral that counts the floor (shape*, '_forceNumInt') is not supported")
    return interpolated_pdf(
        node.arguments("_funcList"),
        pdfs.functions.arguments(node, "_coefList"),
        members.number("_quadraticRegion", 0.0),
        pdfs,
        members.integer("_quadraticAlgo", _PARABOLA),
    )


def _morphed(template: StoredTemplate, is_conditional: bool, pdfs: Pdfs) -> PdfNode:
    return MorphedHistogram.declared(
        x=[quote(pdfs.functions.name(node)) for node in template.observables],
        edges=template.edges,
        heights=template.nominal,
        parameters=list(map(pdfs.value, template.parameters)),
        ups=template.sides[:, 0],
        downs=template.sides[:, 1],
        smoothing=template.smoothing,
        logarithmic=template.is_logarithmic,
        conditional=is_conditional,
    )


def _of_arrays(node: Node, pdfs: Pdfs) -> PdfNode:
    return _morphed(templates.of_pdf(node), node.members.flag("_conditional", False), pdfs)


def _of_parts(node: Node, pdfs: Pdfs) -> PdfNode:
    return _morphed(template_of_parts(node, pdfs), node.members.flag("_conditional", False), pdfs)


def template_of_parts(node: Node, pdfs: Pdfs) -> StoredTemplate:
    """For the classes that keep their pdfs. Combine takes each at the centres of the bins of the observables."""
    observables = [axis for member in ("_x", "_y", "_z") if (axis := node.optional_argument(member))]
    edges = {pdfs.functions.name(axis): axis.binning.edges for axis in observables if isinstance(axis, Variable)}
    parts = node.arguments("_funcList")
    parameters = node.arguments("_coefList")
    if len(parts) != 2 * len(parameters) + 1 or not 0 < len(edges) == len(observables):
        raise InputError("it needs variables as its observables, a nominal pdf, and two for each parameter")
    heights = np.array([_at_centres(part, edges, pdfs) for part in parts])
    is_conditional = node.members.flag("_conditional", False)
    first, *others = edges
    slices = len(edges[first]) - 1 if is_conditional else 1
    volumes = bin_volumes({name: edges[name] for name in others} if is_conditional else edges)
    heights = heights.reshape(len(parts), slices, -1)
    areas = (heights * volumes).sum(axis=2, keepdims=True)
    heights = (heights / np.where(areas > 0, areas, 1.0)).reshape(len(parts), -1)
    return StoredTemplate(
        observables=observables,
        edges=list(edges.values()),
        nominal=heights[0],
        parameters=parameters,
        sides=heights[1:].reshape(len(parameters), 2, heights.shape[1]),
        smoothing=node.members.number("_smoothRegion"),
        is_logarithmic=node.members.integer("_smoothAlgo") < 0,
    )


def _at_centres(part: Node, edges: Mapping[str, Array], pdfs: Pdfs) -> Array:
    """The densities of a RooHistPdf, with an axis for each of the edges."""
    if part.root_class != "RooHistPdf":
        raise InputError(f"it morphs {part!r}; only a RooHistPdf is supported there")
    histogram = histograms.binned(part, pdfs.functions)
    if histogram.order or histogram.edges.keys() != edges.keys():
        raise InputError(f"{part!r} is interpolated ('_intOrder'), or has other observables")
    heights = histogram.contents.clip(0) / (1.0 if part.members.flag("_unitNorm", False) else histogram.volumes)
    heights = np.pad(heights.transpose([list(histogram.edges).index(name) for name in edges]), 1)
    centres = {name: (along[:-1] + along[1:]) / 2 for name, along in edges.items()}
    positions = [histogram.edges[name].searchsorted(at, "right") for name, at in centres.items()]
    return np.asarray(heights[np.ix_(*positions)])


RULES: Mapping[str, PdfRule] = {
    PARAMETRIC_HIST: parametric_hist,
    "VerticalInterpPdf": _interpolated,
    "VerticalInterpHistPdf": _of_parts,
    "FastVerticalInterpHistPdf": _of_parts,
    "FastVerticalInterpHistPdf2D": _of_parts,
    "FastVerticalInterpHistPdf3D": _of_parts,
    "FastVerticalInterpHistPdf2": _of_arrays,
    "FastVerticalInterpHistPdf2D2": _of_arrays,
}
