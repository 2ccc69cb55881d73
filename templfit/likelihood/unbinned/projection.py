"""The data and the fitted curve of one channel along one observable."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import distinct
from templfit.expression.jets import Value, plain
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.compiled import gradient_of
from templfit.likelihood.unbinned.events import Events, within
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Category, Observable

_CURVE_POINTS = 301
_HIGHEST = 1e100  # A steep pdf may overflow outside its fit ranges, and is left out there.


def channel_projections(
    channel: EventChannel,
    x: Array,
    covariance: Array,
    events: Events,
    hidden: bool,
    observables: Sequence[str],
    bins: int | None,
    ranges: Mapping[str, Any],
    fraction: Mapping[str, Any],
) -> Iterator[Document]:
    known = channel.observables
    for name in [*ranges, *fraction]:
        if name not in channel.over:
            raise InputError(f"{name!r} is not an observable that the pdf describes{suggest(name, channel.over)}")
    slices, passing = ({name: known[name].spans(own) for name, own in given.items()} for given in (ranges, fraction))
    for name, spans in channel.ranges.items():
        for chosen in (own for own in (slices, passing) if name in own):
            pairs = [(max(a, c), min(b, d)) for a, b in spans for c, d in chosen[name]]
            chosen[name] = sorted((low, high) for low, high in pairs if low < high)
            if not chosen[name]:
                raise InputError(f"the chosen range of {name!r} lies outside its fit ranges")
    if (
        all(known[name].states for name in channel.over)
        and not passing
        and isinstance(category := known[min(channel.over)], Category)
    ):
        passing = {category.name: category.spans(getattr(channel.pdf, "accept", int(category.codes[-1])))}
    for name in _shown(channel, observables, slices, passing):
        others = {key: spans for key, spans in slices.items() if key != name}
        spans = slices.get(name, channel.selected.get(name, [(known[name].low, known[name].high)]))
        ends = (spans[0][0], spans[-1][1]) if name in slices else (known[name].low, known[name].high)
        edges = _edges(ends, spans, bins or int(np.clip(np.sqrt(events.sums[1]) // 10 * 10, 20, 60)))
        view = _View(channel, channel.compiled.scope(x, 1), covariance, events, name, edges, others)
        panel = view.fraction(passing) if passing else view.spectrum()
        shown = ~(hidden | ~within({name: (edges[:-1] + edges[1:]) / 2}, {name: spans}))
        data: Document = {
            key: np.where(shown, panel[key], np.nan) for key in ("data", "data_variances", "trials") if key in panel
        }
        selection = {key: _described(known[key], spans) for key, spans in {**others, **passing}.items()}
        labels = {key: known[name].declaration.get(key, "") for key in ("label", "unit")}
        yield {
            "channel": channel.name,
            "observable": name,
            **labels,
            "selection": selection,
            "weighted": events.weights is not None,
            "edges": view.edges,
            "x": view.points,
            **panel,
            **data,
        }


def _shown(
    channel: EventChannel, asked: Sequence[str], slices: Mapping[str, Any], passing: Mapping[str, Any]
) -> list[str]:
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


def _edges(ends: tuple[float, float], spans: Sequence[tuple[float, float]], bins: int) -> Array:
    """Even bins, with the nearest edge moved to each end of a span, so that no bin lies partly in one."""
    edges: Array = np.linspace(*ends, bins + 1)
    for end in np.ravel(spans):
        nearest = np.abs(edges - end).argmin()
        if edges[nearest] not in np.append(spans, ends):
            edges = np.delete(edges, nearest)
        edges = np.union1d(edges, [end])
    return edges


def _described(item: Observable, spans: Sequence[tuple[float, float]]) -> str:
    if item.states:
        return ", ".join(item.states_in(spans))
    return ", ".join(f"{low:g} to {high:g}" for low, high in spans)


class _View:
    def __init__(
        self,
        channel: EventChannel,
        scope: Scope,
        covariance: Array,
        events: Events,
        name: str,
        edges: Array,
        slices: Mapping[str, Any],
    ) -> None:
        self.channel = channel
        self.scope = scope
        self.covariance = covariance
        self.events = events
        self.name = name
        self.edges = edges
        self.slices = slices
        low, high = edges[[0, -1]]
        hints = np.unique(np.clip(channel.pdf.hints(scope, name), low, high))[:_CURVE_POINTS]
        finer = np.linspace(hints[:-1], hints[1:], 5).ravel()
        self.points = np.union1d(np.linspace(low, high, _CURVE_POINTS), finer)
        self.points[[0, -1]] += np.array([1e-9, -1e-9]) * (high - low)

    def _at(self, points: Array, slices: Mapping[str, Any], part: tuple[Pdf, Value] | None = None) -> Value:
        return self.channel.expected_in(self.scope.at({self.name: points}), self.events, {}, slices, part) + 0 * points

    def _in_bins(self, slices: Mapping[str, Any]) -> Array:
        if self.name not in self.channel.over:
            return np.asarray(plain(self._at((self.edges[:-1] + self.edges[1:]) / 2, slices)))
        box = {self.name: (self.edges[:-1], self.edges[1:])}
        return np.asarray(plain(self.channel.expected_in(self.scope, self.events, box, slices)))

    def _counts(self, slices: Mapping[str, Any]) -> list[Array]:
        chosen = self.events[within(self.events.columns, slices)]
        weights = chosen.every_weight()
        squares = weights**2 if chosen.is_weighted else weights
        return [np.histogram(chosen.columns[self.name], self.edges, weights=own)[0] for own in (weights, squares)]

    def _curve(self, curve: Value) -> Document:
        slopes = gradient_of(curve, len(self.covariance)).T
        return {"curve": plain(curve), "curve_errors": np.sqrt(np.abs(np.vecdot(slopes @ self.covariance, slopes)))}

    def _components(self) -> dict[str, Array]:
        parts = [(self.channel.pdf, 1.0)]
        while (
            len(parts) == 1
            and not any(term.observables for term in parts[0][0].terms)
            and parts[0][0].parts(self.scope) != parts
        ):
            parts = parts[0][0].parts(self.scope)
        names = distinct([pdf.name or pdf.kind for pdf, _ in parts])
        return {
            name: np.nan_to_num(plain(self._at(self.points, self.slices, part)))
            for name, part in zip(names, parts, strict=True)
            if len(parts) > 1
        }

    def spectrum(self) -> Document:
        data, variances = self._counts(self.slices)
        fitted = {"expected": self._in_bins(self.slices), **self._curve(self._at(self.points, self.slices))}
        fitted = {key: np.where(np.abs(values) < _HIGHEST, values, np.nan) for key, values in fitted.items()}
        return {"kind": "events", "data": data, "data_variances": variances, "components": self._components(), **fitted}

    def fraction(self, passing: Mapping[str, Any]) -> Document:
        both = {**self.slices, **passing}
        (passed, passed_squares), (trials, squares) = self._counts(both), self._counts(self.slices)
        share = passed / trials
        variances = (passed_squares * (1 - 2 * share) + squares * share**2) / trials**2
        own = {"data": share, "data_variances": variances, "trials": trials**2 / squares, "components": {}}
        curve = self._curve(self._at(self.points, both) / self._at(self.points, self.slices))
        return {"kind": "fraction", **own, "expected": self._in_bins(both) / self._in_bins(self.slices), **curve}
