"""Pdfs of several observables that are made from a sample: histograms and kernel estimates."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from templfit.base.arrays import Array, Plain
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.kernels import Kernels, checked_weights, effective_count
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, increasing, require_observable
from templfit.model.pdfs.quadrature import integrate
from templfit.model.pdfs.scope import Box, Memo, Scope, without
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Observable

_MOST_KEPT = 16  # results of one pdf
_MIRRORED_REACH = 8  # kernel widths; an image from farther away adds nothing within the range
_LEAST_INSIDE = 0.01  # of the kernels: with less in the ranges, too many drawn events would be dropped
_LEAST_SPREAD = 1e-10  # the determinant of the correlations of points that do not lie on a line or in a plane

Pick = tuple[Array, Plain]  # positions along one axis of a table, and their weights


class _Template(Pdf):
    """It has no parameters, so a fit computes it once for its events."""

    x: Sequence[Observable]

    def check(self) -> None:
        names = {require_observable(item, may_be_unbounded=True).name for item in self.x}
        require(0 < len(self.x) == len(names), "x must be a list of different observables")

    @cached_property
    def _axes(self) -> list[str]:
        return [item.name for item in self.x]

    @cached_property
    def _kept(self) -> Memo:
        return Memo()

    def _compute(self, scope: Scope, box: Box) -> Plain:
        """At the points of the scope, and integrated over the box."""
        raise NotImplementedError

    def takes_moving_points(self, scope: Scope) -> bool:
        return False

    def raw(self, scope: Scope) -> Numeric:
        return self._raw_integral(scope, {})

    def _raw_integral(self, scope: Scope, box: Box) -> Numeric:
        recall = partial(self._recall, box)
        return recall(scope) if self.observables <= box.keys() else scope.of_points(recall)

    def _recall(self, box: Box, scope: Scope) -> Plain:
        points = {name: np.asarray(plain(scope.points[name]), float) for name in self._axes if name not in box}
        digest = hashlib.blake2b(repr(list(box)).encode())
        for values in map(np.asarray, [*points.values(), *itertools.chain(*box.values())]):
            digest.update(repr(values.shape).encode() + values.astype(float).tobytes())
        if len(self._kept) > _MOST_KEPT:
            self._kept.clear()
        bare = Scope({}, scope.observables).at(points)
        return self._kept.once(digest.digest(), partial(self._compute, bare, box))


class MultivariateHistogram(_Template):
    """Steps over a list ``x``, or with ``interpolate`` lines between the bin centres along each observable.

    ``edges`` has a list for each observable. In ``contents`` the last one runs fastest. It is 0 outside its edges.
    """

    kind = "multivariate_histogram"

    edges: Sequence[Sequence[float]]
    contents: Sequence[float]
    interpolate: bool = False

    def check(self) -> None:
        super().check()
        require(len(self.edges) == len(self.x), "it needs edges for each observable")
        bins = math.prod(len(edges) - 1 for edges in self._edges)
        contents = np.asarray(self.contents, float)
        require(contents.shape == (bins,), f"its contents must be one list of {bins} numbers")
        require(contents.min() >= 0 and 0 < contents.sum() < np.inf, "the contents must be at least 0, and not all 0")

    @cached_property
    def _edges(self) -> list[Array]:
        return [increasing(edges, "the edges") for edges in self.edges]

    @cached_property
    def _knots(self) -> list[Array]:
        if not self.interpolate:
            return self._edges
        return [np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]]) for edges in self._edges]

    @cached_property
    def _heights(self) -> Array:
        """At the knots. A step has the height of its first knot."""
        volumes = math.prod(np.ix_(*map(np.diff, self._edges)))
        heights = np.reshape(self.contents, np.shape(volumes)) / volumes
        return np.pad(heights, (int(self.interpolate), 1), "edge")

    def _with_areas(self, table: Array, axis: int) -> Array:
        """Along this axis, the heights at the knots are followed by the areas below the knots."""
        heights = np.moveaxis(table, axis, -1)
        means = (heights[..., :-1] + heights[..., 1:]) / 2 if self.interpolate else heights[..., :-1]
        areas = np.cumsum(means * np.diff(self._knots[axis]), axis=-1)
        return np.moveaxis(np.concatenate([heights, np.zeros_like(areas[..., :1]), areas], axis=-1), -1, axis)

    def _picks(self, scope: Scope, box: Box, axis: int) -> list[Pick]:
        knots = self._knots[axis]
        name = self._axes[axis]
        if name not in box:
            at = np.asarray(scope.points[name])
            piece, _, share = self._locate(knots, at)
            is_inside = (at >= knots[0]) & (at <= knots[-1])
            return [(piece, (1 - share) * is_inside), (piece + 1, share * is_inside)]
        picks: list[Pick] = []
        for sign, end in zip((-1.0, 1.0), box[name], strict=True):
            piece, offset, share = self._locate(knots, end)
            length = sign * offset
            picks += [(len(knots) + piece, sign), (piece, length * (1 - share / 2)), (piece + 1, length * share / 2)]
        return picks

    def _locate(self, knots: Array, at: Plain) -> tuple[Array, Array, Array]:
        """The piece, the distance from its first knot, and the share of its second knot in the height."""
        inside = np.clip(at, knots[0], knots[-1])
        piece = np.clip(knots.searchsorted(inside, "right") - 1, 0, len(knots) - 2)
        offset = inside - knots[piece]
        return piece, offset, offset / np.diff(knots)[piece] * self.interpolate

    def _compute(self, scope: Scope, box: Box) -> Plain:
        table = self._heights
        for name in box:
            table = self._with_areas(table, self._axes.index(name))
        total: Plain = 0.0
        for corner in itertools.product(*(self._picks(scope, box, axis) for axis in range(len(self.x)))):
            positions, weights = zip(*corner, strict=True)
            total = total + table[positions] * math.prod(weights)
        return np.maximum(total, 0.0)  # An empty box may round to less.

    def _hints(self, scope: Scope, name: str) -> Array:
        return self._knots[self._axes.index(name)] if name in self._axes else np.zeros(0)


class MultivariateKernelEstimate(_Template):
    """A Gaussian at each of ``points``, which has a list for each of the list ``x``, as in RooNDKeysPdf.

    The kernels have ``rho`` times Silverman's widths and, if ``correlated``, the correlations of the points.
    ``adaptive`` ones narrow where the points are dense. ``mirror`` reflects each point in the nearer end of each range.
    """

    kind = "multivariate_kernel_estimate"

    points: Sequence[Sequence[float]]
    rho: Annotated[float, Meta(gt=0)] = 1.0
    adaptive: bool = True
    mirror: bool = False
    correlated: bool = True
    weights: Sequence[float] | None = None

    def check(self) -> None:
        super().check()
        has_columns = len(self.points) == len(self.x) and len(set(map(len, self.points))) == 1
        require(has_columns, "points needs one list for each observable, all of the same length")
        require(len(self.points[0]) > 1 and np.isfinite(self.points).all(), "it needs finite points that differ")
        require(1e-6 < self.rho < 1e6, "rho must be from 1e-6 to 1e6")
        require(self._weights.min() >= 0, "in several observables a weight cannot be negative")
        volume = np.prod(self._covariance.diagonal())
        spread = np.linalg.det(self._covariance)
        require(0 < _LEAST_SPREAD * volume < spread < np.inf, "its points must spread in every direction")

    @cached_property
    def _weights(self) -> Array:
        return checked_weights(self.weights, len(self.points[0]))

    @cached_property
    def _covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.points, aweights=self._weights, ddof=0))

    @cached_property
    def _kernels(self) -> Kernels:
        dimensions = len(self.x)
        points = np.array(self.points, float)[:, self._weights > 0]
        weights = self._weights[self._weights > 0] / self._weights.sum()
        factor = self.rho * (4 / (effective_count(weights) * (dimensions + 2))) ** (1 / (dimensions + 4))
        scales = np.full(len(weights), factor)
        kernels = self._with_images(points, weights, scales)
        if not self.adaptive:
            return kernels
        pilot = kernels.at(dict(enumerate(points)), {})
        mean_spread = np.linalg.det(self._covariance) ** (0.5 / dimensions)
        return self._with_images(points, weights, scales / np.sqrt(12 * mean_spread * pilot ** (1 / dimensions)))

    def _with_images(self, points: Array, weights: Array, scales: Array) -> Kernels:
        covariance = self._covariance if self.correlated else np.diag(self._covariance.diagonal())
        rows = np.vstack([points, weights, scales])
        for axis, item in enumerate(self.x if self.mirror else ()):
            along = rows[axis]
            end = np.where(along < (item.low + item.high) / 2, item.low, item.high)
            is_near = np.abs(along - end) < _MIRRORED_REACH * np.sqrt(covariance[axis, axis]) * rows[-1]
            images = rows[:, is_near]
            images[axis] = (2 * end - along)[is_near]
            rows = np.hstack([rows, images])
        return Kernels(centres=rows[:-2], weights=rows[-2], scales=rows[-1], covariance=covariance)

    def _compute(self, scope: Scope, box: Box) -> Plain:
        if self.correlated and len(box) > Kernels.MOST_CORRELATED:
            name = min(box)
            inner_integral = partial(self._compute, box=without(box, name))
            return plain(integrate(inner_integral, scope.beyond(box), name, box[name], self._hints(scope, name)))
        points = {axis: plain(scope.points[name]) for axis, name in enumerate(self._axes) if name not in box}
        return self._kernels.at(points, {self._axes.index(name): ends for name, ends in box.items()})

    def draw_directly(self, scope: Scope, over: Names, count: int, rng: np.random.Generator) -> dict[str, Array]:
        if over != self.observables:
            return {}
        inside = float(plain(self._norm(scope, over))) / self._kernels.weights.sum()
        if inside < _LEAST_INSIDE:
            return {}
        lows, highs = np.transpose([scope.span(name) for name in self._axes])
        kept = np.zeros((0, len(self.x)))
        while len(kept) < count:
            tries = self._kernels.draw(math.ceil((count - len(kept)) / inside), rng)
            kept = np.vstack([kept, tries[((tries >= lows) & (tries <= highs)).all(axis=1)]])
        return dict(zip(self._axes, kept[:count].T.copy(), strict=True))

    def _hints(self, scope: Scope, name: str) -> Array:
        return self._kernels.places(self._axes.index(name)) if name in self._axes else np.zeros(0)
