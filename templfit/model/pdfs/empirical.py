"""Shapes that are made from a sample: histograms and kernel estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.functions import maximum
from templfit.expression.jets import Value, plain
from templfit.expression.tabulated import Tabulated, grid
from templfit.model.pdfs.pdf import increasing, require
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.special import ROOT_TWO_PI
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.variables import Argument, Observable

_REACH = 12  # kernel widths
_NODES_PER_WIDTH, _MOST_CELLS = 48, 1_000_000
_MIRRORS = {"none": [], "low": [0], "high": [1], "both": [0, 1]}


@dataclass(eq=False, repr=False)
class Histogram(Shape, kind="histogram"):
    """Steps; or with ``interpolate``, straight lines between the bin centres. It is 0 outside its edges."""

    edges: Sequence[float]
    contents: Sequence[float]
    interpolate: bool = False

    @classmethod
    def of(cls, x: Argument, histogram: Any, **options: Any) -> "Histogram":
        """From a UHI histogram, or from the pair that ``numpy.histogram`` returns."""
        parts = histogram.to_numpy() if hasattr(histogram, "to_numpy") else histogram
        require(isinstance(parts, tuple | list) and len(parts) > 1, "give a histogram, or its contents and edges")
        require(
            len(parts) == 2 and np.ndim(parts[0]) == 1 and not isinstance(x, tuple | list),
            "a histogram pdf has one observable, and takes a histogram with one axis",
        )
        contents, edges = parts
        return cls(x, edges, contents, **options)

    def _check(self) -> None:
        edges, contents = increasing(self.edges, "the edges"), np.asarray(self.contents, float)
        require(contents.shape == (len(edges) - 1,), "it needs one edge more than contents")
        require(contents.min() >= 0 and 0 < contents.sum() < np.inf, "the contents must be at least 0, and not all 0")
        heights = contents / np.diff(edges)
        if self.interpolate:
            self._knots = np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])
            heights = np.concatenate([heights[:1], heights, heights[-1:]])
            self._heights, self._slopes = heights[:-1], np.diff(heights) / np.diff(self._knots)
        else:
            self._knots, self._heights, self._slopes = edges, heights, np.zeros(len(heights))
        widths = np.diff(self._knots)
        self._below = np.append(0, np.cumsum(widths * (self._heights + self._slopes * widths / 2)))

    def _locate(self, x: Value) -> tuple[Array, Value]:
        piece = (np.searchsorted(self._knots, plain(x), "right") - 1).clip(0, len(self._heights) - 1)
        return piece, x - self._knots[piece]

    def shape(self, x: Value, a: Arguments) -> Value:
        piece, offset = self._locate(x)
        return (self._heights[piece] + offset * self._slopes[piece]) * ((x >= self._knots[0]) & (x <= self._knots[-1]))

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        ends = [self._locate(np.clip(x, self._knots[0], self._knots[-1])) for x in (low, high)]
        below = [self._below[k] + offset * (self._heights[k] + self._slopes[k] * offset / 2) for k, offset in ends]
        return below[1] - below[0]

    def kinks(self, a: Arguments) -> Any:
        return self._knots

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        return [self._switch(scope.term(self.terms[0]), self.terms, levels=self._knots)]


@dataclass(eq=False, repr=False)
class KernelEstimate(Shape, kind="kernel_estimate"):
    """A Gaussian at each of ``points``, with ``rho`` times Silverman's width.

    ``adaptive`` kernels narrow where the points are dense, as in RooKeysPdf. ``mirror`` reflects the points in the
    "low" or "high" end of the range, or in "both".
    """

    points: Sequence[float]
    rho: float = 1.0
    adaptive: bool = True
    mirror: str = "none"

    def _check(self) -> None:
        points = np.asarray(self.points, float)
        require(
            points.ndim == 1 and len(points) > 1 and 1e-100 < points.std() < 1e100, "it needs finite points that differ"
        )
        require(1e-6 < self.rho < 1e6, "rho must be from 1e-6 to 1e6")
        require(self.mirror in _MIRRORS, f"mirror is one of {', '.join(_MIRRORS)}")
        require(self.mirror == "none" or isinstance(self.x, Observable), "only an observable's range can mirror")

    @cached_property
    def _table(self) -> Tabulated:
        points = np.asarray(self.points, float)
        ends = [self.x.low, self.x.high] if isinstance(self.x, Observable) else []
        centres = np.sort(np.concatenate([points, *(2 * ends[side] - points for side in _MIRRORS[self.mirror])]))
        factor, spread = self.rho * (4 / (3 * len(centres))) ** 0.2, points.std()
        table = _kernel_sum(centres, np.full(len(centres), factor * spread))
        if not self.adaptive:
            return table
        pilot = table.at(centres) / len(centres)
        return _kernel_sum(
            centres, np.maximum(factor * np.sqrt(spread / (12 * pilot)), factor * spread * np.sqrt(0.02))
        )

    def shape(self, x: Value, a: Arguments) -> Value:
        return maximum(self._table.at(x), 0.0)

    def primitive(self, x: Any, a: Arguments) -> Value:
        return self._table.primitive(x)

    def kinks(self, a: Arguments) -> Any:
        table = self._table
        return table.low + table.step * np.arange(0, table.cells, 3 * _NODES_PER_WIDTH)


def _kernel_sum(centres: Array, widths: Array) -> Tabulated:
    """Blocks of neighbouring kernels are added to the nodes within their reach, so the cost is linear."""
    starts, ends = centres - _REACH * widths, centres + _REACH * widths
    low, high = starts.min(), ends.max()
    nodes = grid(low, high, int(min((high - low) / widths.min() * _NODES_PER_WIDTH, _MOST_CELLS)))
    total = np.zeros(len(nodes))
    for first in range(0, len(centres), 32):
        own = slice(first, first + 32)
        near = slice(*np.searchsorted(nodes, [starts[own].min(), ends[own].max()]))
        z = (nodes[near] - centres[own, None]) / widths[own, None]
        total[near] += (1 / widths[own]) @ np.exp(-0.5 * np.minimum(z * z, 1000))
    return Tabulated(low, high, total / ROOT_TWO_PI)
