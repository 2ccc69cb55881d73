"""Integrals across an edge whose place depends on other observables, as in x < a y.

Panels that all points share would have to be split at the edge of each. So each point gets its own cuts, and the
integral runs over a variable that is a whole number at every cut.
"""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.quadrature import Integrand, integrate, leading
from templfit.model.pdfs.scope import Ends, Scope
from templfit.model.pdfs.switches import Edged

_CELLS = 32
_ZOOMS = 4  # A straight line through the last cell then gives twelve digits, so no node of a rule lies beyond a step.


def slanted_roots(pdf: Edged, scope: Scope, name: str, hints: Array) -> list[Array]:
    """For each such switch, its first and last root at every point; the end of the range where it has none."""
    follows_edges = pdf.motion.movers and not pdf.motion.is_slanted
    if follows_edges or (pdf.observables - {name}).isdisjoint(scope.points):
        return []
    bare = scope.without_derivatives()
    item = scope.observables[name]
    parts = leading(bare, np.linspace(0, 1, _CELLS + 1))

    def switches_at(nodes: Array) -> list[Array]:
        found = []
        for switch in pdf.switches(bare.at({name: nodes}).filled()):
            others = (switch.names & pdf.observables) - {name}
            is_slanted = name in switch.names and others and others <= scope.points.keys()
            if is_slanted and switch.levels is not None and len(switch.levels) == 1:
                found.append(plain(switch.value) - switch.levels[0] + np.zeros(nodes.shape))
        return found

    def root_of(number: int, nodes: Array, values: Array) -> Array:
        """The first along the nodes."""
        for zoom in range(_ZOOMS):
            passes = np.diff(values > 0, axis=0)
            cell = passes.argmax(axis=0)[None]
            nodes = np.broadcast_to(nodes, values.shape)
            low, high = (np.take_along_axis(nodes, cell + side, axis=0)[0] for side in (0, 1))
            if zoom < _ZOOMS - 1:
                nodes = low + (high - low) * parts
                values = switches_at(nodes)[number]
        before, after = (np.take_along_axis(values, cell + side, axis=0)[0] for side in (0, 1))
        root = low + (high - low) * before / (before - after)
        return np.where(passes.any(axis=0) & np.isfinite(root), root, item.high)

    grid = leading(bare, np.union1d(np.linspace(item.low, item.high, _CELLS + 1), hints.clip(item.low, item.high)))
    return [
        root_of(number, grid[::step], values[::step])
        for number, values in enumerate(switches_at(grid))
        for step in ((1, -1) if np.diff(values > 0, axis=0).sum(axis=0).max() > 1 else (1,))
    ]


def integrate_between_cuts(function: Integrand, scope: Scope, name: str, ends: Ends, cuts: Sequence[Plain]) -> Numeric:
    """Each of the ``cuts`` is a number, or has one for every point of the scope."""
    low, high = ends
    every = np.sort(np.clip(np.broadcast_arrays(low, high, *cuts, np.zeros([1] * scope.ndim))[:-1], low, high), axis=0)
    widths = np.diff(every, axis=0)

    def substituted(inner: Scope) -> Numeric:
        counted = np.asarray(inner.points[name])
        pieces = counted.astype(int).clip(0, len(widths) - 1)
        rows = pieces.ravel()
        values = function(inner.at({name: every[rows] + (counted - pieces) * widths[rows]}))
        weighted: Numeric = values * widths[rows]
        return weighted

    return integrate(substituted, scope, name, (0.0, float(len(widths))), np.arange(len(widths), dtype=float))
