"""A channel as a projection sees it: some observables in bins, and a selection in the others."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.expression.jets import Numeric, linear, plain
from templfit.likelihood.events import REPRESENTATIVES, Events, within
from templfit.likelihood.panels import PanelChoices, Range
from templfit.likelihood.space import Ranges, Spans
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.components import Components
from templfit.likelihood.unbinned.definition import Part
from templfit.likelihood.unbinned.ratio_cut import RatioCut
from templfit.model.pdfs.regions import overlaps
from templfit.model.pdfs.scope import WINDOW, Box, Scope
from templfit.model.pdfs.variables import Observable

_HIGHEST = 1e100  # A steep pdf may overflow outside its fit ranges, and is left out there.
_NODES_AT_ONCE = 100  # of a cut; each is paired with every point of a curve
_WHOLE = (None,)
_SPARE_ROWS = 8  # times the rows of conditions with which a curve could be as uncertain as the data


class Axis(NamedTuple):
    edges: Array
    has_data: Array  # for each bin, whether it lies in the fit ranges and the chosen ones


class View:
    """``events`` are those that pass the cut on the likelihood ratio, if there is one."""

    def __init__(
        self, channel: EventChannel, scope: Scope, events: Events, shown: Sequence[str], choices: PanelChoices
    ) -> None:
        self.channel = channel
        self.scope = scope
        self.events = events
        self.components = Components(channel.pdf, scope, channel.over)
        self._pattern = events
        self._most_rows = _rows_needed(channel, events)
        self._shown = shown
        self._choices = choices
        self._ranges = fitted_ranges(channel, choices.ranges)
        self.slices = {name: spans for name, spans in self._ranges.items() if name not in shown}
        self._nodes: Events | None = None
        if choices.ratio_above:
            thresholds = [(self._parts(label), threshold) for label, threshold in choices.ratio_above.items()]
            cut = RatioCut(channel, scope, events, shown, thresholds)
            self.events = events[cut.passes(events)]
            self._nodes = cut.nodes(self.slices)

    def _parts(self, label: str) -> list[Part]:
        if label not in self.components.labels:
            raise InputError(f"there is no component {label!r}{suggest(label, self.components.labels)}")
        return [component.part for component in self.components.chosen([label])]

    def selection(self, slices: Ranges) -> dict[str, str]:
        """In words."""
        words = {name: _described(self.channel.observables[name], spans) for name, spans in slices.items()}
        return words | {label: f"likelihood ratio above {low:.4g}" for label, low in self._choices.ratio_above.items()}

    def axis(self, name: str, default_bins: int) -> Axis:
        observable = self.channel.observables[name]
        if name in self._ranges:
            spans = observable.shown(self._ranges[name])
            ends = (spans[0][0], spans[-1][1])
        else:
            spans = observable.shown(self.channel.selected.get(name, [observable.window]))
            ends = (min(observable.window[0], spans[0][0]), max(observable.window[1], spans[-1][1]))
        bins = self._choices.bins_of(name) or default_bins
        edges = _even_edges(ends, spans, bins) if isinstance(bins, int) else _given_edges(observable, spans, bins)
        self.scope.known[WINDOW] = np.median(np.diff(edges))
        return Axis(edges, within({name: middles(edges)}, {name: spans}))

    def counts(self, edges: Sequence[Array], slices: Ranges) -> tuple[Array, Array]:
        """The events in each bin, and their variance."""
        chosen = self.events[within(self.events.columns, slices)]
        columns = [chosen.columns[name] for name in self._shown]
        weights = chosen.every_weight()
        counts, _ = np.histogramdd(columns, edges, weights=weights)
        if not chosen.is_weighted:
            return counts, counts
        variances, _ = np.histogramdd(columns, edges, weights=weights**2)
        return counts, variances

    def density(self, points: Mapping[str, Array], slices: Ranges, parts: Sequence[Part | None] = _WHOLE) -> Numeric:
        scope = self.scope.at(points)
        total: Numeric = np.zeros(len(points[self._shown[0]]))  # A flat density is a single number.
        for part in parts:
            total = total + self._expected(scope, {}, slices, part)
        return total

    def in_bins(self, box: Box, slices: Ranges) -> Array:
        return np.asarray(plain(self._expected(self.scope.without_derivatives(), box, slices, None)))

    def _expected(self, scope: Scope, box: Box, slices: Ranges, part: Part | None) -> Numeric:
        if self._nodes is None:
            return self.channel.expected_in(scope, self._pattern, box, slices, part, self._most_rows)
        total: Numeric = 0.0
        for nodes in self._nodes.chunks(_NODES_AT_ONCE):
            at_nodes = scope.at({name: column[:, None] for name, column in nodes.columns.items()})
            by_node = self.channel.expected_in(at_nodes, self._pattern, box, slices, part)
            total = total + _summed(by_node, nodes.every_weight())
        return total


def _rows_needed(channel: EventChannel, events: Events) -> int:
    """With m rows for d conditions, even a step errs by only m^-((d + 1) / 2d), where n events err by n^-(1 / 2)."""
    conditions = len(channel.pdf.observables - channel.over)
    needed = max(_SPARE_ROWS * len(events) ** (conditions / (conditions + 1)), REPRESENTATIVES)
    return 1 << math.ceil(math.log2(needed))  # The rows are grouped by halving.


def _summed(by_node: Numeric, weights: Array) -> Numeric:
    return linear(lambda values: (values * weights[:, None]).sum(axis=0), by_node)


def fitted_ranges(channel: EventChannel, chosen: Mapping[str, Range]) -> Ranges:
    """What the chosen ranges have in common with the fit ranges."""
    ranges = {}
    for name, choice in chosen.items():
        ranges[name] = described_observable(channel, name).spans(choice)
        if name in channel.ranges:
            ranges[name] = overlaps(ranges[name], channel.ranges[name])
        if not ranges[name]:
            raise InputError(f"the chosen range of {name!r} lies outside its fit ranges")
    return ranges


def described_observable(channel: EventChannel, name: str) -> Observable:
    if name not in channel.over:
        raise InputError(f"{name!r} is not an observable that the pdf describes{suggest(name, channel.over)}")
    return channel.observables[name]


def _even_edges(ends: tuple[float, float], spans: Spans, bins: int) -> Array:
    """The nearest edge is moved to each end of a span, so that no bin lies partly in one."""
    edges: Array = np.linspace(*ends, bins + 1)
    for end in np.ravel(spans):
        nearest = np.abs(edges - end).argmin()
        if edges[nearest] not in np.append(spans, ends):
            edges = np.delete(edges, nearest)
        edges = np.union1d(edges, [end])
    return edges


def _given_edges(observable: Observable, spans: Spans, edges: Sequence[float]) -> Array:
    """A bin that lies partly in a span is split there."""
    if edges[0] < observable.low or edges[-1] > observable.high:
        whole = f"[{observable.low:g}, {observable.high:g}], the range of {observable.name!r}"
        raise InputError(f"the edges from {edges[0]:g} to {edges[-1]:g} go beyond {whole}; give bins by observable")
    split: Array = np.union1d(edges, np.clip(np.ravel(spans), edges[0], edges[-1]))
    return split


def middles(edges: Array) -> Array:
    found: Array = (edges[:-1] + edges[1:]) / 2
    return found


def _described(observable: Observable, spans: Spans) -> str:
    if observable.states:
        return ", ".join(observable.states_in(spans))
    return ", ".join(f"{low:g} to {high:g}" for low, high in spans)


def finite_or_nan(values: Numeric) -> Array:
    return np.where(np.abs(plain(values)) < _HIGHEST, plain(values), np.nan)
