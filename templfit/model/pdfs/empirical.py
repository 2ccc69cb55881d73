"""Shapes that are made from a sample: histograms and kernel estimates."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.expression.tabulated import Tabulated, grid
from templfit.model.pdfs.kernels import checked_weights, effective_count
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import increasing, require_observable
from templfit.model.pdfs.pieces import HIGHEST_ORDER, Pieces, through_centres
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.slots import HS3
from templfit.model.pdfs.special import ROOT_TWO_PI
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.templates import MultivariateHistogram
from templfit.model.pdfs.terms import Argument, Names
from templfit.model.pdfs.variables import INFINITE, Observable

_REACH = 12  # kernel widths
_NODES_PER_WIDTH = 48
_MOST_CELLS = 1_000_000
_BLOCK = 32  # kernels that are added at once
_MIRRORS = {"none": [], "low": [0], "high": [1], "both": [0, 1]}


class Histogram(Shape):
    """Steps, or with ``interpolate`` lines between the bin centres. ``Histogram.of(x, h)`` takes a histogram.

    A higher ``order`` takes polynomials through the nearest centres, as far as they are positive. It is 0 outside its
    edges.
    """

    kind = "histogram"
    hs3 = HS3("histogram_dist")

    edges: Sequence[float]
    contents: Sequence[float]
    interpolate: bool = False
    order: Annotated[int, Meta(ge=1, le=HIGHEST_ORDER)] = 1

    @classmethod
    def of(
        cls,
        x: Argument | Sequence[Observable],
        histogram: object,
        *,
        interpolate: bool = False,
        name: str | None = None,
    ) -> "Histogram | MultivariateHistogram":
        """From a UHI histogram, or from what NumPy's ``histogram``, ``histogram2d`` or ``histogramdd`` returns.

        With several axes, ``x`` lists their observables in the same order.
        """
        parts = histogram.to_numpy() if hasattr(histogram, "to_numpy") else histogram
        if not isinstance(parts, tuple | list) or len(parts) < 2:
            raise InputError("give a histogram, or its contents and edges")
        contents, *edges = parts
        if len(edges) == 1 and len(edges[0]) and np.ndim(edges[0][0]):
            edges = edges[0]
        listed = x if isinstance(x, Sequence) else [x]
        require(len(listed) == len(edges) == np.ndim(contents), "give one observable for each axis of the histogram")
        if len(listed) == 1:
            return cls(listed[0], edges[0], contents, interpolate, name=name)
        axes = [require_observable(item, may_be_unbounded=True) for item in listed]
        require(np.shape(contents) == tuple(len(along) - 1 for along in edges), "it needs one edge more than contents")
        return MultivariateHistogram(axes, edges, np.ravel(contents).tolist(), interpolate, name=name)

    def check(self) -> None:
        edges = increasing(self.edges, "the edges")
        contents = np.asarray(self.contents, float)
        require(contents.shape == (len(edges) - 1,), "it needs one edge more than contents")
        require(contents.min() >= 0 and 0 < contents.sum() < np.inf, "the contents must be at least 0, and not all 0")
        require(self.interpolate or self.order == 1, "an order needs interpolate")
        require(self.order == 1 or len(contents) > (self.order + 1) // 2, "it has too few bins for its order")

    @cached_property
    def _line(self) -> Pieces:
        edges = np.asarray(self.edges, float)
        heights = np.asarray(self.contents, float) / np.diff(edges)
        if not self.interpolate:
            return Pieces(edges, np.array([heights, np.zeros(len(heights))]))
        if self.order > 1:
            return through_centres(edges, heights, self.order)
        knots = np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])
        heights = np.concatenate([heights[:1], heights, heights[-1:]])
        return Pieces(knots, np.array([heights[:-1], np.diff(heights) / np.diff(knots)]))

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        return self._line.at(x)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        return self._line.below(high) - self._line.below(low)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return self._line.knots

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        return [Switch(self.position(scope), Names(self.variables), self._line.knots)]


class KernelEstimate(Shape):
    """A Gaussian at each of ``points``, with ``rho`` times Silverman's width.

    ``adaptive`` kernels narrow where the points are dense, as in RooKeysPdf. ``mirror`` reflects the points in the
    "low" or "high" end of the range, or in "both". Where negative ``weights`` outweigh the others, it is 0.
    """

    kind = "kernel_estimate"

    points: Sequence[float]
    rho: Annotated[float, Meta(gt=0)] = 1.0
    adaptive: bool = True
    mirror: Literal["none", "low", "high", "both"] = "none"
    weights: Sequence[float] | None = None

    def check(self) -> None:
        points = np.asarray(self.points, float)
        differ = points.ndim == 1 and len(points) > 1 and 1e-100 < points.std() < 1e100
        require(differ, "it needs finite points that differ")
        require(1e-6 < self.rho < 1e6, "rho must be from 1e-6 to 1e6")
        require(self.mirror == "none" or isinstance(self.x, Observable), "only an observable's range can mirror")
        require(all(abs(end) < INFINITE for end in self._mirrors), "an infinite end cannot mirror")
        require(self._variance > 0, "with these weights its points have no spread")

    @cached_property
    def _mirrors(self) -> list[float]:
        ends = [self.x.low, self.x.high] if isinstance(self.x, Observable) else []
        return [ends[side] for side in _MIRRORS[self.mirror]]

    @cached_property
    def _weights(self) -> Array:
        return checked_weights(self.weights, len(self.points))

    @cached_property
    def _variance(self) -> float:
        offsets = np.asarray(self.points, float) - np.average(self.points, weights=self._weights)
        return float(np.average(offsets**2, weights=self._weights))

    @cached_property
    def _table(self) -> Tabulated:
        points = np.asarray(self.points, float)
        centres = np.concatenate([points, *(2 * end - points for end in self._mirrors)])
        weights = np.resize(self._weights, len(centres))
        rising = centres.argsort()
        rising = rising[weights[rising] != 0]
        centres = centres[rising]
        weights = weights[rising]
        factor = self.rho * (4 / (3 * effective_count(weights))) ** 0.2
        spread = np.sqrt(self._variance)
        widths = np.full(len(centres), factor * spread)
        if self.adaptive:
            sizes = np.abs(weights)
            pilot = plain(_kernel_sum(centres, widths, sizes / sizes.sum()).at(centres))
            widths = np.maximum(factor * np.sqrt(spread / (12 * pilot)), factor * spread * np.sqrt(0.02))
        return _kernel_sum(centres, widths, weights / weights.mean())

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        return fn.maximum(self._table.at(x), 0.0)

    def primitive(self, x: Plain, a: Arguments) -> Numeric:
        return self._table.primitive(x)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        table = self._table
        return table.low + table.step * np.arange(0, table.cells, 3 * _NODES_PER_WIDTH)


def _kernel_sum(centres: Array, widths: Array, weights: Array) -> Tabulated:
    """Blocks of neighbouring kernels are added to the nodes within their reach, so the cost is linear."""
    starts = centres - _REACH * widths
    ends = centres + _REACH * widths
    low = starts.min()
    high = ends.max()
    nodes = grid(low, high, int(min((high - low) / widths.min() * _NODES_PER_WIDTH, _MOST_CELLS)))
    total = np.zeros(len(nodes))
    for first in range(0, len(centres), _BLOCK):
        block = slice(first, first + _BLOCK)
        near = slice(*np.searchsorted(nodes, [starts[block].min(), ends[block].max()]))
        z = (nodes[near] - centres[block, None]) / widths[block, None]
        total[near] += (weights[block] / widths[block]) @ np.exp(-0.5 * np.minimum(z * z, 1000))
    return Tabulated(low, high, np.maximum(total, 0) / ROOT_TWO_PI)
