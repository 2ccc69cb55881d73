"""Pdfs that move between others by their heights, as Combine's shape uncertainties do."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, increasing, require_observable
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.terms import Argument
from templfit.model.pdfs.variables import Observable

_LEAST_HEIGHT = 1e-9  # Combine's, of a histogram with an area of 1
_LEAST_SHAPE = 1e-15  # Combine's, where a sum of shapes is not positive

Pick = tuple[Array, Plain]  # positions along one axis of a table, and their weights


class MorphedHistogram(Pdf):
    """Steps over a list ``x``. Each of ``parameters`` moves the ``heights`` to its ``ups`` at 1 and ``downs`` at -1.

    The last observable runs fastest. Shifts are those of a histosys, and add to the heights or, if ``logarithmic``, to
    their logarithms. If ``conditional``, each slice of the first observable is then scaled to an area of 1.
    """

    kind = "morphed_histogram"

    x: Sequence[Observable]
    edges: Sequence[Sequence[float]]
    heights: Sequence[float]
    parameters: Sequence[Argument] = ()
    ups: Sequence[Sequence[float]] = ()
    downs: Sequence[Sequence[float]] = ()
    smoothing: Annotated[float, Meta(gt=0)] = 1.0
    logarithmic: bool = False
    conditional: bool = False

    def check(self) -> None:
        names = {require_observable(item).name for item in self.x}
        require(0 < len(self.x) == len(names) == len(self.edges), "it needs observables, and edges for each")
        require(not any(term.observables for term in self.terms_of("parameters")), "only x may use an observable")
        require(len(self.parameters) == len(self.ups) == len(self.downs), "each parameter needs ups and downs")
        bins = math.prod(self._bins)
        tables = [self.heights, *self.ups, *self.downs]
        require(all(len(table) == bins for table in tables), f"its heights, ups and downs need {bins} numbers each")
        require(np.isfinite(tables).all() and max(self.heights) > 0, "its heights must be finite, and not all 0")
        require(0 < self.smoothing < np.inf, "smoothing must be a finite number above 0")

    @cached_property
    def _edges(self) -> list[Array]:
        return [increasing(edges, "the edges") for edges in self.edges]

    @cached_property
    def _bins(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self._edges)

    @cached_property
    def _nominal(self) -> Array:
        return np.reshape(np.array(self.heights, float), self._bins)

    @cached_property
    def _shifts(self) -> list[tuple[Array, Array]]:
        """For each parameter, the parts that are odd and even in it."""
        sides = np.reshape(np.array([self.ups, self.downs], float), (2, -1, *self._bins))
        if self.logarithmic:
            has_ratio = (sides > 0) & (self._nominal > 0)
            up, down = np.log(np.divide(sides, self._nominal, out=np.ones_like(sides), where=has_ratio))
        else:
            up, down = sides - self._nominal
        return list(zip((up - down) / 2, (up + down) / 2, strict=True))

    def _morphed(self, scope: Scope) -> Numeric:
        shift: Numeric = np.zeros(self._bins)
        for term, (odd, even) in zip(self.terms_of("parameters"), self._shifts, strict=True):
            t = scope.term(term)
            u = fn.clip(t / self.smoothing, -1.0, 1.0)
            shift = shift + t * odd + t * u * (15 + u * u * (3 * u * u - 10)) / 8 * even
        heights: Numeric
        if self.logarithmic:
            heights = fn.exp(shift) * np.maximum(self._nominal, 0)
        else:
            heights = shift + self._nominal
            heights = fn.where(plain(heights) < _LEAST_HEIGHT, _LEAST_HEIGHT, heights)
        if not self.conditional:
            return heights
        areas = linear(self._slice_areas, heights)
        return heights / fn.where(plain(areas) > 0, areas, 1.0)

    def _slice_areas(self, heights: Array) -> Array:
        for axis in range(1, len(self.x)):
            heights = np.sum(heights * self._widths(axis), axis=axis, keepdims=True)
        return heights

    def _widths(self, axis: int) -> Array:
        """Along that axis of a table."""
        return np.diff(self._edges[axis]).reshape(-1, *[1] * (len(self.x) - 1 - axis))

    def _accumulated(self, axes: Sequence[int], heights: Array) -> Array:
        """Along these axes, the area below each edge."""
        for axis in axes:
            heights = np.insert(np.cumsum(heights * self._widths(axis), axis=axis), 0, 0.0, axis=axis)
        return heights

    def _picks(self, scope: Scope, box: Box, axis: int) -> list[Pick]:
        edges = self._edges[axis]
        name = self.x[axis].name
        if name not in box:
            at = np.asarray(plain(scope.points[name]))
            return [(_bin_of(edges, at), (at >= edges[0]) & (at <= edges[-1]))]
        picks: list[Pick] = []
        for sign, end in zip((-1, 1), box[name], strict=True):
            at = np.clip(end, edges[0], edges[-1])
            position = _bin_of(edges, at)
            share = (at - edges[position]) / (edges[position + 1] - edges[position])
            picks += [(position, sign * (1 - share)), (position + 1, sign * share)]
        return picks

    def closed_form(self, scope: Scope, box: Box) -> Numeric:
        heights = scope.known.once((self, "heights"), partial(self._morphed, scope))
        if len(self.x) == 1 and not any(np.ndim(end) for ends in box.values() for end in ends):
            return self._along_one_axis(scope, box, heights)
        integrated = [axis for axis, item in enumerate(self.x) if item.name in box]
        corners = list(itertools.product(*(self._picks(scope, box, axis) for axis in range(len(self.x)))))

        def looked_up(values: Array) -> Plain:
            table = self._accumulated(integrated, np.broadcast_to(values, self._bins))
            total: Plain = 0.0
            for corner in corners:
                positions, weights = zip(*corner, strict=True)
                total = total + table[positions] * math.prod(weights)
            return total

        return linear(looked_up, heights)

    def _along_one_axis(self, scope: Scope, box: Box, heights: Numeric) -> Numeric:
        """At points or over one range, in a way that is quicker and can be traced."""
        if self.x[0].name in box:
            overlaps = np.diff(np.clip(self._edges[0], *box[self.x[0].name]))
            return linear(lambda values: np.dot(values, overlaps), heights)
        bins: Any = scope.of_points(self._bins_at)
        are_inside = scope.of_points(self._are_inside)
        return linear(lambda values: np.take(values, bins) * are_inside, heights)

    def _bins_at(self, scope: Scope) -> Array:
        return _bin_of(self._edges[0], plain(scope.points[self.x[0].name]))

    def _are_inside(self, scope: Scope) -> Plain:
        at = np.asarray(plain(scope.points[self.x[0].name]))
        are_inside: Array = (at >= self._edges[0][0]) & (at <= self._edges[0][-1])
        return are_inside

    def raw(self, scope: Scope) -> Numeric:
        return self.closed_form(scope, {})

    def _hints(self, scope: Scope, name: str) -> Array:
        names = [item.name for item in self.x]
        return self._edges[names.index(name)] if name in names else np.zeros(0)


def _bin_of(edges: Array, at: Plain) -> Array:
    """An edge belongs to the bin below it, as in Combine."""
    return np.asarray(np.clip(edges.searchsorted(at) - 1, 0, len(edges) - 2))


class ShapeSum(Pdf):
    """The sum of ``weights`` times the shapes of ``pdfs`` as the tables give them, before they are normalised.

    A composition counts with an area of 1. As in Combine, a negative sum is taken as 1e-15, but not in the integral.
    """

    kind = "shape_sum"

    pdfs: Sequence[Pdf]
    weights: Sequence[Argument]

    def check(self) -> None:
        require(0 < len(self.pdfs) == len(self.weights), "it needs pdfs, and a weight for each")
        require(not any(term.observables for term in self.terms), "a weight cannot use an observable")
        require(all(pdf.observables == self.observables for pdf in self.pdfs), "its pdfs need the same observables")

    def closed_form(self, scope: Scope, box: Box) -> Numeric:
        total: Numeric = 0.0
        for pdf, weight in zip(self.pdfs, map(scope.term, self.terms), strict=True):
            if pdf.children:
                total = total + pdf.evaluate(scope, self.observables, box, weight)
            else:
                total = total + pdf._raw_integral(scope, box) * (weight * pdf.stated_scale(scope))
        return total

    def raw(self, scope: Scope) -> Numeric:
        total = self.closed_form(scope, {})
        return fn.where(plain(total) > 0, total, _LEAST_SHAPE)
