"""Binned and unbinned channels, seen alike as counts in cells along the axis of a peak."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise, product
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import plain
from templfit.likelihood.analytic.bins import PdfBins
from templfit.likelihood.analytic.outlines import scope_of_many
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.events import Events, within
from templfit.model.pdfs.composite import Extended, Sum
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.variables import Category

if TYPE_CHECKING:
    from templfit.likelihood.binned.term import BinnedTerm
    from templfit.likelihood.unbinned.channel import EventChannel

Slices = Mapping[str, list[tuple[float, float]]]

_FEWEST_CELLS = 48
_MOST_CELLS = 4096
MOST_ROUGH_CELLS = 128
# Where further observables are cut, by how many there are: at these quantiles of the peak's term.
_CUTS = {1: [0.03, 0.25, 0.5, 0.75, 0.97], 2: [0.1, 0.5, 0.9]}
_CUT_CELLS = 200
_PEDESTAL = 1e6  # a count at which a Poisson term is a chi-square


@dataclass
class Cells:
    """A cell sees ``weights`` times the predicted events, plus ``pedestals``. A weight of 0 leaves it out."""

    counts: Array
    moments: Array  # the sum of the positions of the events
    weights: Array
    pedestals: Array | float = 0.0


class View(ABC):
    """``peaks`` are those that are being hunted."""

    channel: str
    peaks: list[Peak]
    edges: Array
    cells: Cells
    has_yield: bool = True  # Otherwise the prediction always has the observed number of events.

    @abstractmethod
    def predicted(self, points: Array) -> Array:
        """[points, cells]"""

    @abstractmethod
    def yields(self, points: Array) -> Array:
        """[points, peaks]: the events of each peak in the whole channel."""

    @abstractmethod
    def probabilities(self, peak: Peak, x: Array, edges: Array) -> Array:
        """Which part of the events of a peak this view sees between these edges."""

    @abstractmethod
    def refined(self, x: Array, cell: float) -> list["View"]:
        """The same data in full detail, in cells of this width if there is a choice."""

    @property
    def middles(self) -> Array:
        middles: Array = (self.edges[:-1] + self.edges[1:]) / 2
        return middles

    def seen(self, predicted: Array) -> Array:
        seen: Array = np.where(self.cells.weights > 0, predicted * self.cells.weights + self.cells.pedestals, 0.0)
        return seen


def cells_along(channel: "EventChannel", name: str, count: int) -> tuple[Array, Array]:
    """The edges of even cells, with the ends of the fit ranges; and which cells lie in these."""
    axis = channel.observables[name]
    edges = np.linspace(*axis.window, count + 1)
    spans = channel.ranges.get(name)
    if not spans:
        return edges, np.ones(count, bool)
    edges = np.union1d(edges, axis.shown(spans))
    return edges, within({name: (edges[:-1] + edges[1:]) / 2}, {name: spans})


class EventView(View):
    """A histogram of the events within ``slices`` of the other observables. Without a ``cell`` it is a rough one."""

    def __init__(
        self,
        channel: "EventChannel",
        events: Events,
        peaks: list[Peak],
        x: Array,
        cell: float | None = None,
        slices: Slices | None = None,
    ) -> None:
        self.channel = channel.name
        self.peaks = peaks
        self.has_yield = channel.pdf.extended
        self._source = channel
        self._events = events
        self._axis = peaks[0].axis
        self._slices = slices or {}
        self._scope = channel.compiled.scope(x)
        self._x = x
        axis = channel.observables[self._axis]
        most = _MOST_CELLS if cell else MOST_ROUGH_CELLS
        wanted = np.ptp(axis.window) / (cell or peaks[0].outline.at(x[None])[1][0])
        self.edges, fitted = cells_along(channel, self._axis, int(np.fmin(np.fmax(wanted, _FEWEST_CELLS), most)))
        counts, moments = self._histogram(events if cell else events.coarse)
        self.cells = Cells(counts * fitted, moments * fitted, fitted.astype(float))

    def _histogram(self, events: Events) -> tuple[Array, Array]:
        stands_for_many = events.origin is not None or events is not self._events
        if self._slices:
            events = events[within(events.columns, self._slices)]
        places = events.columns[self._axis]
        if stands_for_many and len(places):
            # Each point is spread out to its neighbours, or the cells would show the spacing of the points.
            places, inverse = np.unique(places, return_inverse=True)
            weights = np.bincount(inverse, events.every_weight())
            nodes = np.concatenate([self.edges[:1], places, self.edges[-1:]])
            below = np.concatenate([[0.0], weights.cumsum() - weights / 2, [weights.sum()]])
            counts = np.diff(np.interp(self.edges, nodes, below))
            return counts, counts * self.middles
        cells = np.searchsorted(self.edges[1:-1], places, "right")
        weights = events.every_weight()
        size = len(self.edges) - 1
        return np.bincount(cells, weights, size), np.bincount(cells, weights * places, size)

    def predicted(self, points: Array) -> Array:
        compiled = self._source.compiled
        box = {self._axis: (self.edges[:-1], self.edges[1:])}
        if len(points) > 1 and (shapes := self._shapes_with_yields()):
            return self._predicted_by_shape(points, shapes)
        known: dict[bytes, Array] = {}
        keys = [point[compiled.positions].tobytes() for point in points]
        for key, point in zip(keys, points, strict=True):
            if key not in known:
                expected = self._source.expected_in(compiled.scope(point), self._events, box, self._slices)
                known[key] = np.asarray(expected)
        return np.array([known[key] for key in keys])

    def _shapes_with_yields(self) -> list[Pdf]:
        """The terms of the pdf, if it is a sum of such."""
        pdf = self._source.pdf
        if not (isinstance(pdf, Sum) and pdf.extended) or self._source.conditional:
            return []
        if pdf.yields is not None:
            return list(pdf.pdfs)
        shapes = [part.pdf for part in pdf.pdfs if isinstance(part, Extended)]
        return shapes if len(shapes) == len(pdf.pdfs) else []

    def _predicted_by_shape(self, points: Array, shapes: list[Pdf]) -> Array:
        """Most parameters change only yields, so each shape is integrated at few of the points."""
        channel = self._source
        box = {self._axis: (self.edges[:-1], self.edges[1:])}
        at_all = scope_of_many(channel.compiled, points)
        totals = np.broadcast_to(plain(channel.pdf.total(at_all)), len(points))
        scope_at = cache(lambda row: channel.compiled.scope(points[row]))
        predicted = np.zeros((len(points), len(self.edges) - 1))
        for shape, (_, fractions) in zip(shapes, channel.pdf.parts(at_all), strict=True):
            arguments = [plain(at_all.values[name]) for name in shape.variables if name not in shape.observables]
            keys = np.column_stack(np.broadcast_arrays(np.zeros(len(points)), *arguments))
            known: dict[bytes, Array] = {}
            for row, events in enumerate(totals * plain(fractions)):
                key = keys[row].tobytes()
                if key not in known:
                    part = shape, 1 / totals[row]
                    known[key] = np.asarray(channel.expected_in(scope_at(row), self._events, box, self._slices, part))
                predicted[row] += events * known[key]
        return predicted

    @cached_property
    def total(self) -> float:
        """The events of the whole pdf, also those outside the fit ranges."""
        channel = self._source
        if self.has_yield:
            return float(plain(channel.pdf.total(self._scope)) * channel.scale)
        return float(self._events.sums[0] / np.mean(np.asarray(channel.accepted(self._scope.filled()))))

    def yields(self, points: Array) -> Array:
        channel = self._source
        scope = scope_of_many(channel.compiled, points)
        total = channel.pdf.total(scope) * channel.scale if self.has_yield else self.total
        return np.column_stack([plain(peak.share(scope) * total) + np.zeros(len(points)) for peak in self.peaks])

    def probabilities(self, peak: Peak, x: Array, edges: Array) -> Array:
        return self._probabilities(peak, x, self._axis, edges)

    def _probabilities(self, peak: Peak, x: Array, name: str, edges: Array) -> Array:
        channel = self._source
        scope = channel.compiled.scope(x)
        box = {name: (edges[:-1], edges[1:])}
        return np.asarray(channel.expected_in(scope, self._events, box, self._slices, (peak.term, 1 / self.total)))

    def refined(self, x: Array, cell: float) -> list[View]:
        """Further observables help to tell the peak from the background, so each slice of them is a view."""
        channel = self._source
        others = sorted((self.peaks[0].term.observables & channel.over) - {self._axis, *channel.ranges})[: len(_CUTS)]
        choices = [self._spans(name, _CUTS[len(others)]) for name in others]
        every = ({name: [span] for name, span in zip(others, spans, strict=True)} for spans in product(*choices))
        return [EventView(channel, self._events, self.peaks, x, cell, slices) for slices in every]

    def _spans(self, name: str, quantiles: list[float]) -> list[tuple[float, float]]:
        item = self._source.observables[name]
        if isinstance(item, Category):
            return [(code - 0.5, code + 0.5) for code in item.codes]
        edges = np.linspace(*item.window, _CUT_CELLS + 1)
        below = np.append(0.0, self._probabilities(self.peaks[0], self._x, name, edges).cumsum())
        cuts = np.interp(np.multiply(quantiles, below[-1]), below, edges)
        return list(pairwise(np.unique([item.low, *cuts[np.isfinite(cuts)], item.high])))


@dataclass
class SampleYields:
    """One evaluation of a binned model serves the views of all its channels."""

    term: "BinnedTerm"
    _latest: dict[bytes, dict[str, Array]] = field(default_factory=dict)

    def at(self, points: Array) -> dict[str, Array]:
        """[points, samples, bins + 1] by channel. The last column is the total."""
        key = points.tobytes()
        if key not in self._latest:
            self._latest = {key: self.term.sums.of_each_sample(points)}
        return self._latest[key]


class BinView(View):
    """The bins of a channel, summed over its other axes."""

    def __init__(self, yields: SampleYields, counts: Array, samples: Mapping[Peak, PdfBins]) -> None:
        self.peaks = list(samples)
        first = samples[self.peaks[0]]
        axis = self.peaks[0].axis
        self.channel = first.channel
        self.edges = first.edges[axis]
        self._yields = yields
        self._samples = samples
        term = yields.term
        bins = term.bins.channels[self.channel]
        places = np.indices([len(edges) - 1 for edges in first.edges.values()])[list(first.edges).index(axis)].ravel()
        self._order = places.argsort(kind="stable").reshape(len(self.edges) - 1, -1)
        self._fitted = term.fitted[bins]
        self.cells = self._cells(
            self._summed(counts[bins]), None if term.bins.errors is None else term.bins.errors[bins]
        )

    def _summed(self, values: Array) -> Array:
        summed: Array = np.where(self._fitted, values, 0.0)[..., self._order].sum(axis=-1)
        return summed

    def _cells(self, counts: Array, errors: Array | None) -> Cells:
        weights = self._fitted[self._order].any(axis=1).astype(float)
        if errors is None or not errors.any():
            return Cells(counts, counts * self.middles, weights)
        variances = self._summed(errors**2)
        weights = np.where(variances > 0, np.sqrt(_PEDESTAL / variances), weights)
        seen = np.where(variances > 0, _PEDESTAL, counts)
        return Cells(seen, seen * self.middles, weights, seen - weights * counts)

    def predicted(self, points: Array) -> Array:
        return self._summed(self._yields.at(points)[self.channel][:, :, :-1].sum(axis=1))

    def yields(self, points: Array) -> Array:
        totals = self._yields.at(points)[self.channel][:, :, -1]
        shares = {peak: peak.share(scope_of_many(peak.compiled, points)) for peak in self.peaks}
        return np.column_stack([totals[:, sample.place] * shares[peak] for peak, sample in self._samples.items()])

    def probabilities(self, peak: Peak, x: Array, edges: Array) -> Array:
        scope = peak.compiled.scope(x)
        box = scope.whole(scope.observables) | {peak.axis: (edges[:-1], edges[1:])}
        return np.asarray(peak.term.evaluate(scope, frozenset(box), box))

    def refined(self, x: Array, cell: float) -> list[View]:
        return [self]
