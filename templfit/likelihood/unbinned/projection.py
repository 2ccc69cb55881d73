"""The data and the fitted curve of one channel along one observable."""

from collections.abc import Iterator, Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, plain
from templfit.likelihood.analytic.compiled import gradient_of
from templfit.likelihood.events import Events, within
from templfit.likelihood.panels import Contents, Panel, PanelChoices, with_data_only
from templfit.likelihood.space import Ranges
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.views import View, finite_or_nan, fitted_ranges, middles
from templfit.model.pdfs.variables import Category

_CURVE_POINTS = 301
_BETWEEN_HINTS = 5  # further points of the curve, from each of a pdf's features to the next
_INSIDE = 1e-9  # of the range: how far the curve stays from its ends, where it may have a pole
_FEWEST_BINS = 20
_MOST_BINS = 60


def channel_projections(
    channel: EventChannel, x: Array, covariance: Array, events: Events, choices: PanelChoices, has_data: bool
) -> Iterator[Panel]:
    """``covariance`` is that of the channel's parameters. Without ``has_data`` the events are not shown."""
    passing = fitted_ranges(channel, choices.fraction) or _default_fraction(channel)
    if passing and (choices.ratio_above or choices.components):
        raise InputError("a fraction has no components, and no cut on a likelihood ratio")
    scope = channel.compiled.scope(x, 1)
    for name in _shown(channel, choices.observables, fitted_ranges(channel, choices.ranges), passing):
        observable = channel.observables[name]
        view = View(channel, scope, events, [name], choices)
        axis = view.axis(name, _default_bins(events) if has_data else _FEWEST_BINS)
        line = _Line(view, covariance, name, axis.edges, has_data)
        panel: Panel = {
            "channel": channel.name,
            "observable": name,
            "label": observable.label or "",
            "unit": observable.unit or "",
            "selection": view.selection({**view.slices, **passing}),
            "weighted": events.weights is not None,
            "edges": axis.edges,
            "x": line.points,
            "normalised": False,
            **(line.fraction(passing) if passing else line.spectrum(choices.components)),
        }
        yield with_data_only(panel, axis.has_data & has_data)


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


class _Line:
    """A view along the observable ``name``."""

    def __init__(self, view: View, covariance: Array, name: str, edges: Array, has_data: bool) -> None:
        self._view = view
        self._covariance = covariance
        self._name = name
        self._edges = edges
        self._has_data = has_data
        low, high = edges[[0, -1]]
        hints = np.unique(np.clip(view.channel.pdf.hints(view.scope, name), low, high))[:_CURVE_POINTS]
        finer = np.linspace(hints[:-1], hints[1:], _BETWEEN_HINTS).ravel()
        self.points = np.union1d(np.linspace(low, high, _CURVE_POINTS), finer)
        self.points[0] += _INSIDE * (high - low)
        self.points[-1] -= _INSIDE * (high - low)
        self._at = {name: self.points}

    def spectrum(self, chosen: Sequence[str]) -> Contents:
        slices = self._view.slices
        counts, variances = self._view.counts([self._edges], slices)
        curve = self._view.density(self._at, slices)
        components = self._components(chosen)
        contents: Contents = {
            "kind": "events",
            "data": counts,
            "data_variances": variances,
            "components": {label: np.nan_to_num(plain(part)) for label, part in components.items()},
            "expected": finite_or_nan(self._in_bins(slices)),
            "curve": finite_or_nan(curve),
            "curve_errors": self._errors(curve),
        }
        if chosen:
            contents["component_errors"] = {label: self._errors(part) for label, part in components.items()}
        return contents

    def fraction(self, passing: Ranges) -> Contents:
        slices = self._view.slices
        both = {**slices, **passing}
        passed, passed_variances = self._view.counts([self._edges], both)
        tried, tried_variances = self._view.counts([self._edges], slices)
        share = passed / tried
        curve = self._view.density(self._at, both) / self._view.density(self._at, slices)
        return {
            "kind": "fraction",
            "data": share,
            "data_variances": (passed_variances * (1 - 2 * share) + tried_variances * share**2) / tried**2,
            "trials": tried**2 / tried_variances,
            "components": {},
            "expected": self._fraction_in_bins(np.asarray(plain(curve)), both, tried),
            "curve": np.asarray(plain(curve)),
            "curve_errors": self._errors(curve),
        }

    def _fraction_in_bins(self, curve: Array, both: Ranges, tried: Array) -> Array:
        """Along a conditional observable it is the mean over a bin's events, or else the value at its middle."""
        slices = self._view.slices
        if self._name in self._view.channel.over:
            return self._in_bins(both) / self._in_bins(slices)
        events = self._view.events[within(self._view.events.columns, slices)]
        column = events.columns[self._name]
        chances = np.interp(column, self.points, curve)
        passing, _ = np.histogram(column, self._edges, weights=chances * events.every_weight())
        at_middles = np.interp(middles(self._edges), self.points, curve)
        return np.where((tried > 0) & self._has_data, passing / tried, at_middles)

    def _in_bins(self, slices: Ranges) -> Array:
        return self._view.in_bins({self._name: (self._edges[:-1], self._edges[1:])}, slices)

    def _errors(self, curve: Numeric) -> Array:
        slopes = gradient_of(curve, len(self._covariance)).T
        return finite_or_nan(np.sqrt(np.abs(np.vecdot(slopes @ self._covariance, slopes))))

    def _components(self, chosen: Sequence[str]) -> dict[str, Numeric]:
        """By default the terms of the outermost sum."""
        components = self._view.components
        if chosen:
            terms = {label: components.chosen([label]) for label in chosen}
        else:
            terms = {component.label: [component] for component in components.outermost}
        return {
            label: self._view.density(self._at, self._view.slices, [term.part for term in found])
            for label, found in terms.items()
            if found
        }
