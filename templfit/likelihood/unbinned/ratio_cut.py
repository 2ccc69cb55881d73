"""A cut on the likelihood ratio of one component, in the observables that a projection does not show."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression.jets import plain
from templfit.likelihood.events import Events, within
from templfit.likelihood.space import Ranges
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.definition import Part
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Category

_TRIED = 2**16  # points, which find the probability of the cut to about 1e-3
_KEPT = 2000  # of those that pass, to stand for them all
_AT_ONCE = 4096  # points; each may need a quadrature
_STEPS = 200  # of the histogram from which the points along one observable are drawn
_EVEN_PART = 0.1  # of the points, which are spread evenly


class RatioCut:
    """It keeps the events where each component's density is more than its threshold times that of the whole pdf.

    Both are normalised, and integrated over the ``shown`` observables. A component is a list of parts.
    """

    def __init__(
        self,
        channel: EventChannel,
        scope: Scope,
        events: Events,
        shown: Collection[str],
        thresholds: Sequence[tuple[Sequence[Part], float]],
    ) -> None:
        self._channel = channel
        self._scope = scope.without_derivatives()
        self._events = events
        self._described = sorted(channel.over.difference(shown))
        self._thresholds = [(_normalised(parts), threshold) for parts, threshold in thresholds]
        if not self._described:
            raise InputError("a cut on a likelihood ratio needs another observable than those that are shown")

    def passes(self, events: Events) -> Array:
        names = [*self._described, *self._channel.conditional]
        points = Events({name: events.columns[name] for name in names})
        return self._margins(points, self._density(points)) > 1

    def nodes(self, slices: Ranges) -> Events:
        """Weighted points for integrals over the part of the slices that passes."""
        tried = self._tried(slices)
        density = self._density(tried)
        margins = self._margins(tried, density)
        passing = np.flatnonzero((margins > 1) & (density > 0))
        if not passing.size:
            raise InputError("the likelihood ratio is nowhere above its threshold")
        # Neighbours in the ratio have the same mixture of components, so one of them can stand for the others.
        passing = passing[margins[passing].argsort()]
        expected = (density * tried.every_weight())[passing]
        size_below = np.abs(expected).cumsum()
        marks = np.searchsorted(size_below, np.linspace(0, size_below[-1], 2 * _KEPT, endpoint=False))
        starts, first = np.unique(marks[::2], return_index=True)
        kept = passing[marks[1::2][first]]
        return Events(tried[kept].columns, np.add.reduceat(expected, starts) / density[kept])

    def _margins(self, points: Events, whole: Array) -> Array:
        """The least of the ratios, each over its threshold."""
        ratios = [self._density(points, parts) / (whole * threshold) for parts, threshold in self._thresholds]
        margins: Array = np.min(ratios, axis=0)
        return margins

    def _density(self, points: Events, parts: Sequence[Part | None] = (None,)) -> Array:
        densities = [np.zeros(0)]
        for chunk in points.chunks(_AT_ONCE):
            scope = self._scope.at(chunk.columns)
            values = [plain(self._channel.expected_in(scope, self._events, {}, None, part)) for part in parts]
            densities.append(np.broadcast_to(sum(values), len(chunk)))
        return np.concatenate(densities)

    def _tried(self, slices: Ranges) -> Events:
        """Points that lie most densely where the events do. Conditional observables are those of the events."""
        conditional = self._channel.conditional
        uniform = iter(_even_points(_TRIED, len(self._described) + bool(conditional)))
        columns = {}
        weights = np.full(_TRIED, 1 / _TRIED)
        for name in self._described:
            columns[name], widths = self._along(name, slices, next(uniform))
            weights *= widths
        if conditional:
            rows = self._events.representatives(conditional)
            chosen = (next(uniform) * len(rows)).astype(int)
            columns |= rows[chosen].columns
            weights *= rows.every_weight()[chosen] * len(rows) / rows.sums[0]
        return Events(columns, weights)

    def _along(self, name: str, slices: Ranges, uniform: Array) -> tuple[Array, Array]:
        """Values of one observable, and the inverse of the density with which they are drawn."""
        observable = self._channel.observables[name]
        spans = slices.get(name) or self._channel.space.spans(name)
        if isinstance(observable, Category):
            codes = observable.codes[within({name: observable.codes}, {name: spans})]
            return codes[(uniform * len(codes)).astype(int)], np.full(len(uniform), len(codes))
        hints = np.clip(self._channel.pdf.hints(self._scope, name), observable.low, observable.high)
        edges = np.unique([*np.linspace(spans[0][0], spans[-1][1], _STEPS + 1), *np.ravel(spans), *hints[:_STEPS]])
        is_inside = within({name: (edges[:-1] + edges[1:]) / 2}, {name: spans})
        lows = edges[:-1][is_inside]
        widths = np.diff(edges)[is_inside]
        chances = self._chances({name: lows + widths / 2}, widths)
        below = np.append(0, chances.cumsum())
        steps = np.searchsorted(below[1:-1], uniform, side="right")
        stretch = widths[steps] / chances[steps]
        return lows[steps] + (uniform - below[steps]) * stretch, stretch

    def _chances(self, middles: Mapping[str, Array], widths: Array) -> Array:
        chances = _EVEN_PART * widths / widths.sum()
        for parts in [(None,), *(parts for parts, _ in self._thresholds)]:
            expected = np.nan_to_num(np.abs(self._density(Events(middles), parts)) * widths, posinf=0.0)
            chances += expected / (expected.sum() or 1.0)
        normalised: Array = chances / chances.sum()
        return normalised


def _normalised(parts: Sequence[Part]) -> list[Part]:
    """With shares that sum to 1. A component has a shape even if its yield is 0."""
    shares = np.array([plain(share) for _, share in parts], float)
    if shares.sum() == 0:
        shares[:] = 1.0
    return [(pdf, share) for (pdf, _), share in zip(parts, shares / shares.sum(), strict=True)]


def _even_points(count: int, dimensions: int) -> Array:
    """[dimensions, count] in the unit cube: the multiples of the powers of the generalised golden ratio."""
    ratio = np.roots([1, *[0] * (dimensions - 1), -1, -1]).real.max()
    steps = ratio ** -np.arange(1.0, dimensions + 1)
    points: Array = (0.5 + np.outer(steps, np.arange(count))) % 1
    return points
