"""The data and the fitted curve of one channel along one observable."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.base.lists import distinct
from templfit.expression.jets import Numeric, plain
from templfit.likelihood.analytic.compiled import gradient_of
from templfit.likelihood.events import Events, within
from templfit.likelihood.panels import Contents, Panel, PanelChoices, Range, with_data_only
from templfit.likelihood.space import Ranges, Spans
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.definition import Part
from templfit.model.pdfs.regions import overlaps
from templfit.model.pdfs.scope import WINDOW, Scope
from templfit.model.pdfs.variables import Category, Observable

_CURVE_POINTS = 301
_BETWEEN_HINTS = 5  # further points of the curve, from each of a pdf's features to the next
_INSIDE = 1e-9  # of the range: how far the curve stays from its ends, where it may have a pole
_HIGHEST = 1e100  # A steep pdf may overflow outside its fit ranges, and is left out there.
_FEWEST_BINS = 20
_MOST_BINS = 60


def channel_projections(
    channel: EventChannel, x: Array, covariance: Array, events: Events, choices: PanelChoices
) -> Iterator[Panel]:
    """``covariance`` is that of the channel's parameters."""
    slices = _fitted_ranges(channel, choices.ranges)
    passing = _fitted_ranges(channel, choices.fraction) or _default_fraction(channel)
    scope = channel.compiled.scope(x, 1)
    for name in _shown(channel, choices.observables, slices, passing):
        observable = channel.observables[name]
        if name in slices:
            spans = observable.shown(slices[name])
            ends = (spans[0][0], spans[-1][1])
        else:
            spans = observable.shown(channel.selected.get(name, [observable.window]))
            ends = (min(observable.window[0], spans[0][0]), max(observable.window[1], spans[-1][1]))
        edges = _edges(ends, spans, choices.bins or _default_bins(events))
        others = {other: sliced for other, sliced in slices.items() if other != name}
        scope.known[WINDOW] = np.median(np.diff(edges))
        view = _View(channel, scope, covariance, events, name, edges)
        selection = {**others, **passing}
        panel: Panel = {
            "channel": channel.name,
            "observable": name,
            "label": observable.label or "",
            "unit": observable.unit or "",
            "selection": {other: _described(channel.observables[other], selection[other]) for other in selection},
            "weighted": events.weights is not None,
            "edges": edges,
            "x": view.points,
            **(view.fraction(others, passing) if passing else view.spectrum(others)),
        }
        yield with_data_only(panel, within({name: _middles(edges)}, {name: spans}))


def _fitted_ranges(channel: EventChannel, chosen: Mapping[str, Range]) -> Ranges:
    """What the chosen ranges have in common with the fit ranges."""
    ranges = {}
    for name, choice in chosen.items():
        if name not in channel.over:
            raise InputError(f"{name!r} is not an observable that the pdf describes{suggest(name, channel.over)}")
        ranges[name] = channel.observables[name].spans(choice)
        if name in channel.ranges:
            ranges[name] = overlaps(ranges[name], channel.ranges[name])
        if not ranges[name]:
            raise InputError(f"the chosen range of {name!r} lies outside its fit ranges")
    return ranges


def _default_fraction(channel: EventChannel) -> Ranges:
    """A pdf of categories alone, such as an efficiency, can only be shown as a fraction."""
    category = channel.observables[min(channel.over)]
    if not isinstance(category, Category) or not all(channel.observables[name].states for name in channel.over):
        return {}
    accepted = getattr(channel.pdf, "accept", int(category.codes[-1]))
    return {category.name: category.spans(accepted)}


def _shown(channel: EventChannel, asked: Sequence[str], slices: Ranges, passing: Ranges) -> list[str]:
    """The observables that get a panel. By default those that are sliced get one only if there is no other."""
    continuous = [name for name, item in channel.observables.items() if not item.states]
    possible = [name for name in continuous if name not in passing and (name in channel.over or passing)]
    for name in asked:
        if name in continuous and name not in possible:
            raise InputError(f"{name!r} defines the fraction, or is conditional and so has only a fraction to show")
    if asked:
        return [name for name in asked if name in possible]
    if continuous and not possible:
        raise InputError("fraction needs another continuous observable, along which it is shown")
    whole = [name for name in possible if name not in slices]
    return [name for name in whole if name in channel.over] or whole or possible


def _default_bins(events: Events) -> int:
    """The root of the number of events, rounded down to tens."""
    return int(np.clip(np.sqrt(events.sums[1]) // 10 * 10, _FEWEST_BINS, _MOST_BINS))


def _edges(ends: tuple[float, float], spans: Spans, bins: int) -> Array:
    """Even bins, with the nearest edge moved to each end of a span, so that no bin lies partly in one."""
    edges: Array = np.linspace(*ends, bins + 1)
    for end in np.ravel(spans):
        nearest = np.abs(edges - end).argmin()
        if edges[nearest] not in np.append(spans, ends):
            edges = np.delete(edges, nearest)
        edges = np.union1d(edges, [end])
    return edges


def _middles(edges: Array) -> Array:
    middles: Array = (edges[:-1] + edges[1:]) / 2
    return middles


def _described(observable: Observable, spans: Spans) -> str:
    if observable.states:
        return ", ".join(observable.states_in(spans))
    return ", ".join(f"{low:g} to {high:g}" for low, high in spans)


def _finite_or_nan(values: Array) -> Array:
    return np.where(np.abs(values) < _HIGHEST, values, np.nan)


class _View:
    """A channel along the observable ``name``. Its methods take ``slices`` in the other observables."""

    def __init__(
        self, channel: EventChannel, scope: Scope, covariance: Array, events: Events, name: str, edges: Array
    ) -> None:
        self._channel = channel
        self._scope = scope
        self._covariance = covariance
        self._events = events
        self._name = name
        self._edges = edges
        low, high = edges[[0, -1]]
        hints = np.unique(np.clip(channel.pdf.hints(scope, name), low, high))[:_CURVE_POINTS]
        finer = np.linspace(hints[:-1], hints[1:], _BETWEEN_HINTS).ravel()
        self.points = np.union1d(np.linspace(low, high, _CURVE_POINTS), finer)
        self.points[0] += _INSIDE * (high - low)
        self.points[-1] -= _INSIDE * (high - low)

    def spectrum(self, slices: Ranges) -> Contents:
        counts, variances = self._counts(slices)
        curve = self._density(self.points, slices)
        return {
            "kind": "events",
            "data": counts,
            "data_variances": variances,
            "components": self._components(slices),
            "expected": _finite_or_nan(self._in_bins(slices)),
            "curve": _finite_or_nan(np.asarray(plain(curve))),
            "curve_errors": _finite_or_nan(self._errors(curve)),
        }

    def fraction(self, slices: Ranges, passing: Ranges) -> Contents:
        both = {**slices, **passing}
        passed, passed_variances = self._counts(both)
        tried, tried_variances = self._counts(slices)
        share = passed / tried
        curve = self._density(self.points, both) / self._density(self.points, slices)
        return {
            "kind": "fraction",
            "data": share,
            "data_variances": (passed_variances * (1 - 2 * share) + tried_variances * share**2) / tried**2,
            "trials": tried**2 / tried_variances,
            "components": {},
            "expected": self._in_bins(both) / self._in_bins(slices),
            "curve": np.asarray(plain(curve)),
            "curve_errors": self._errors(curve),
        }

    def _counts(self, slices: Ranges) -> tuple[Array, Array]:
        """The events in each bin, and their variance."""
        chosen = self._events[within(self._events.columns, slices)]
        column = chosen.columns[self._name]
        weights = chosen.every_weight()
        counts, _ = np.histogram(column, self._edges, weights=weights)
        variances, _ = np.histogram(column, self._edges, weights=weights**2 if chosen.is_weighted else weights)
        return counts, variances

    def _density(self, points: Array, slices: Ranges, part: Part | None = None) -> Numeric:
        density = self._channel.expected_in(self._scope.at({self._name: points}), self._events, {}, slices, part)
        return density + np.zeros(len(points))  # A flat one is a single number.

    def _in_bins(self, slices: Ranges) -> Array:
        if self._name not in self._channel.over:
            return np.asarray(plain(self._density(_middles(self._edges), slices)))
        box = {self._name: (self._edges[:-1], self._edges[1:])}
        return np.asarray(plain(self._channel.expected_in(self._scope, self._events, box, slices)))

    def _errors(self, curve: Numeric) -> Array:
        slopes = gradient_of(curve, len(self._covariance)).T
        errors: Array = np.sqrt(np.abs(np.vecdot(slopes @ self._covariance, slopes)))
        return errors

    def _components(self, slices: Ranges) -> dict[str, Array]:
        parts = self._parts()
        if len(parts) < 2:
            return {}
        names = distinct([pdf.label for pdf, _ in parts])
        curves = (np.asarray(plain(self._density(self.points, slices, part))) for part in parts)
        return dict(zip(names, map(np.nan_to_num, curves), strict=True))

    def _parts(self) -> Sequence[Part]:
        """The terms of the outermost sum, unless its fractions depend on an observable."""
        parts: Sequence[Part] = [(self._channel.pdf, 1.0)]
        while len(parts) == 1:
            pdf, _ = parts[0]
            has_moving_fractions = pdf.kind == "sum" and any(term.observables for term in pdf.terms)
            if has_moving_fractions or (inner := pdf.parts(self._scope)) == parts:
                break
            parts = inner
        return parts
