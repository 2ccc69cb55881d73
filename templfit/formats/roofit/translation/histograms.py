"""Stored functions that have a value for each bin."""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.roofit.stored.datasets import DataHistogram, dataset_of
from templfit.formats.roofit.stored.nodes import Category, Node, Variable
from templfit.formats.roofit.translation.functions import Functions, number
from templfit.formats.rootgraph.tables import Edges, Table, bin_volumes, last_axis_fastest, shape_of
from templfit.model.pdfs.pieces import HIGHEST_ORDER, stencils


@dataclass(frozen=True)
class Binned:
    """The histogram of a RooHistFunc or a RooHistPdf, with the names of the arguments along its axes."""

    edges: Edges
    contents: Array  # with an axis for each of the edges
    volumes: Array
    order: int  # of the interpolation


def binned(node: Node, functions: Functions) -> Binned:
    histogram = dataset_of(node.members.part("_dataHist"))
    if not isinstance(histogram, DataHistogram):
        raise InputError(f"{histogram!r} is no histogram")
    arguments = node.arguments("_pdfObsList") or node.arguments("_depList")
    axes = node.arguments("_histObsList") or arguments
    along = {axis.name: argument for axis, argument in zip(axes, arguments, strict=False)}
    if along.keys() != histogram.variables.keys():
        raise InputError(f"its arguments are not the axes of {histogram!r}")
    edges = {functions.name(along[name]): _edges(axis) for name, axis in histogram.variables.items()}
    if len(edges) < len(along):
        raise InputError("it has one argument along two axes")
    widths = {
        name: histogram.edges.get(name, np.arange(size + 1.0))
        for name, size in zip(histogram.variables, shape_of(edges), strict=True)
    }
    volumes = bin_volumes(widths).reshape(shape_of(edges))
    return Binned(edges, histogram.contents, volumes, node.members.integer("_intOrder", 0))


def _edges(axis: Node) -> Array:
    """Each state of a category lies in a bin of its own."""
    if isinstance(axis, Variable):
        return axis.binning.edges
    if not isinstance(axis, Category) or not axis.states:
        raise InputError(f"{axis!r} has no bins")
    indices = np.array(list(axis.states.values()), float)
    return np.append(indices - 0.5, indices[-1] + 0.5)


def looked_up(node: Node, histogram: Binned, heights: Array, functions: Functions) -> str | Table:
    """The formula that has these heights at the centres of the bins."""
    cells = np.reshape(list(map(number, heights.ravel())), heights.shape)
    if not histogram.order:
        return Table(histogram.edges, cells.ravel().tolist())
    if node.members.flag("_cdfBoundaries", False):
        raise InputError("interpolation with '_cdfBoundaries' is not supported")
    if not 0 < histogram.order <= HIGHEST_ORDER:
        raise InputError(f"its '_intOrder' is {histogram.order}; the limit is {HIGHEST_ORDER}")
    terms = cells.ravel().tolist()
    for name, edges in reversed(histogram.edges.items()):
        size = len(edges) - 1
        rows = (terms[first : first + size] for first in range(0, len(terms), size))
        if isinstance(functions.leaves.get(name), Category):
            texts = [Table({name: edges}, row).text() for row in rows]
        else:
            texts = [_through_centres(name, edges, row, histogram.order) for row in rows]
        terms = [functions.define(node, text) for text in texts]
    return str(terms[0])


def _through_centres(name: str, edges: Array, heights: list[str], order: int) -> str:
    """From each centre to the next, the polynomial through the nearest ones. They are mirrored in the ends."""
    knots, places, bins = stencils(edges, order)
    pieces = []
    for nearest, of_nearest in zip(places, bins, strict=True):
        summands = []
        for point, position in enumerate(of_nearest):
            others = np.delete(nearest, point)
            scale = number(1 / np.prod(nearest[point] - others))
            factors = [f"({quote(name)} - {number(other)})" for other in others]
            summands.append(" * ".join([scale, heights[position], *factors]))
        pieces.append(f"({' + '.join(summands)})")
    return Table({name: knots}, pieces).text()


def density(node: Node, functions: Functions) -> str:
    """The value of a RooHistPdf before it is normalised."""
    histogram = binned(node, functions)
    heights = histogram.contents if node.members.flag("_unitNorm", False) else histogram.contents / histogram.volumes
    if histogram.order:
        return f"max({looked_up(node, histogram, heights, functions)}, 0)"
    return functions.graph.define_table(
        functions.stem(node), Table(histogram.edges, list(map(number, heights.clip(0).ravel())))
    )


def histogram_function(node: Node, functions: Functions) -> str | Table:
    histogram = binned(node, functions)
    return looked_up(node, histogram, histogram.contents, functions)


def bin_width(node: Node, functions: Functions) -> Table:
    histogram = binned(node.argument("_histFunc"), functions)
    volumes = histogram.volumes.ravel()
    return Table(histogram.edges, list(map(number, 1 / volumes if node.members.flag("_divideByBinWidth") else volumes)))


def parameter_bins(node: Node) -> dict[Node, Array]:
    """The edges along each argument of a ParamHistFunc. It keeps those that the arguments had when it was made."""
    arguments = node.arguments("_dataVars")
    kept = node.members.optional("_dataSet")
    copies = list(dataset_of(kept).variables.values()) if kept else []
    axes = copies if len(copies) == len(arguments) else arguments
    return dict(zip(arguments, map(_edges, axes), strict=True))


def parameters_in_bins(node: Node, functions: Functions) -> Table:
    edges = {functions.name(argument): along for argument, along in parameter_bins(node).items()}
    parameters = functions.arguments(node, "_paramSet")
    if len(parameters) != np.prod(shape_of(edges)):
        raise InputError(f"it has {len(parameters)} parameters, which is not the number of its bins")
    return Table(edges, last_axis_fastest(parameters, edges))
