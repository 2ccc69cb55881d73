"""The probabilities of many boxes, with their slopes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Numeric, linear, plain
from templfit.likelihood.analytic.compiled import gradient_of
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.model.pdfs.quadrature import LARGEST, gauss_rule
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Span

Boxes = Sequence[Mapping[str, Span]]

_ORDERS = (4, 6, 9, 13, 20, 30, 45)  # of the Gauss rules that are tried
_MOST_NODES = 200_000  # in one box, for all conditions together
_ACCURACY = 2e-4  # of a box; its count is known to no better than 1e-2


class Chances(NamedTuple):
    values: Array  # [conditions, boxes]
    slopes: Array  # [parameters, conditions, boxes]


def box_chances(channel: EventChannel, scope: Scope, boxes: Boxes) -> Chances:
    """The boxes fill the fit ranges. Conditional observables have their points on the first of two axes."""
    rows = max((len(np.asarray(points)) for points in scope.points.values()), default=1)
    pieces = [integral + np.zeros((rows, 1)) for integral in _integrals(channel, scope, boxes, rows)]
    values = np.hstack([plain(piece) for piece in pieces])
    slopes = np.concatenate([gradient_of(piece, len(channel.compiled.positions)) for piece in pieces], axis=2)
    total = values.sum(axis=1, keepdims=True)
    chances = values / total
    return Chances(chances, (slopes - chances * slopes.sum(axis=2, keepdims=True)) / total)


def _integrals(channel: EventChannel, scope: Scope, boxes: Boxes, rows: int) -> list[Numeric]:
    if len(channel.over) == 1:
        (name,) = channel.over
        lows, highs = np.transpose([box[name] for box in boxes])
        return [channel.pdf.evaluate(scope, channel.over, {name: (lows, highs)})]
    without_slopes = scope.without_derivatives()
    channel.pdf.evaluate(without_slopes, channel.over, boxes[0])  # It shows whether there is a closed form.
    if LARGEST in without_slopes.known:
        # An adaptive integral over one box costs as much as that over all, and is far more exact than is needed.
        whole = plain(channel.accepted(without_slopes))
        coarser = None
        for order in _affordable_orders(channel, rows):
            by_box = [plain(_by_rule(channel, without_slopes, box, order)) for box in boxes]
            finer = np.hstack([np.broadcast_to(values, (rows, 1)) for values in by_box])
            if coarser is not None and _agree(coarser, finer, whole):
                return [_by_rule(channel, scope, box, order) for box in boxes]
            coarser = finer
    return [channel.pdf.evaluate(scope, channel.over, box) for box in boxes]


def _affordable_orders(channel: EventChannel, rows: int) -> Iterator[int]:
    dimensions = sum(not channel.observables[name].states for name in channel.over)
    return (order for order in _ORDERS if rows * order**dimensions <= _MOST_NODES)


def _agree(coarser: Array, finer: Array, whole: Array | float) -> bool:
    """The sum shows up a peak that both rules miss."""
    is_steady = np.allclose(coarser.sum(axis=0), finer.sum(axis=0), rtol=_ACCURACY, atol=0)
    missing = np.abs((finer.sum(axis=1, keepdims=True) - whole).sum() / finer.sum())
    return bool(is_steady and missing < _ACCURACY / np.sqrt(finer.shape[1]))


def _by_rule(channel: EventChannel, scope: Scope, box: Mapping[str, Span], order: int) -> Numeric:
    """The box holds one state of each category."""
    nodes = []
    weights = []
    for name, (low, high) in box.items():
        unit_nodes, unit_weights = gauss_rule(1 if channel.observables[name].states else order)
        nodes.append(low + (high - low) * unit_nodes)
        weights.append((high - low) * unit_weights)
    points = {name: grid.ravel() for name, grid in zip(box, np.meshgrid(*nodes, indexing="ij"), strict=True)}
    volumes = reduce(np.multiply.outer, weights).ravel()
    densities = channel.pdf.evaluate(scope.at(points), channel.over, {})
    return linear(lambda values: (values * volumes).sum(axis=-1, keepdims=True), densities)
