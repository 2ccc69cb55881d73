"""The yields of each channel in a window of its observables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose, located
from templfit.edit.editing import matching
from templfit.expression.jets import plain
from templfit.infer.covariance import Covariance
from templfit.infer.problem import Problem
from templfit.infer.projection import is_withheld
from templfit.infer.settings import Groups, Settings
from templfit.infer.yield_errors import Estimate, Sums
from templfit.infer.yield_rows import BACKGROUND, TOTAL, ChannelYields, YieldRow, rows_of, selections_of
from templfit.likelihood.events import Events, within
from templfit.likelihood.model import Model
from templfit.likelihood.panels import Range
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.components import Component, Components
from templfit.likelihood.unbinned.views import described_observable, middles
from templfit.model.channels import Channel
from templfit.model.pdfs.regions import overlaps
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Observable
from templfit.model.signals import dependents

_LINEAR_SHIFT = 1e-3  # of each error: small enough for a slope, and large beside the noise of a numerical integral
_SAME_EDGE = 1e-9  # of an axis


def window_yields(
    problem: Problem, model: Model, settings: Settings, groups: Groups, draws: Array | None
) -> tuple[ChannelYields, ...]:
    """Each channel that has the observables of the window, as one bin."""
    ranges = settings["ranges"]
    declared = model.workspace
    for name in ranges:
        choose("observable", name, {known for channel in declared.all_channels for known in channel.observable_names})
    covering = {channel.name for channel in declared.all_channels if ranges.keys() <= set(channel.observable_names)}
    if not covering:
        raise InputError(f"{model.source}: no channel has all of the observables {list(ranges)}")
    of_events = []
    for unbinned, events in model.terms.events.patterns(problem.data) if model.terms.events else ():
        if unbinned.name in covering:
            with located(f"{model.source}: channel {unbinned.name!r}"):
                of_events.append(_EventWindow(problem, unbinned, events, ranges))

    names = {sample.name for channel in declared.channels for sample in channel.samples}
    names.update(label for window in of_events for label in window.labels)
    members = {name: matching(listed, names, "sample", model.source) for name, listed in groups.items()}
    signals = dependents(declared, problem.pois)
    for window in of_events:
        window.choose_rows(members, signals)
    selections = [selections_of(channel, members, signals) for channel in declared.channels]
    chosen_bins = {}
    for number, channel in enumerate(declared.channels):
        if channel.name in covering:
            with located(f"{model.source}: channel {channel.name!r}"):
                chosen_bins[number] = _bins_in(channel, ranges)

    weights = [np.array([row.holds for row in rows], float) for rows in selections]
    sums = _WindowSums(problem, model, weights, settings["method"], draws)
    sums.chosen_bins = chosen_bins
    sums.of_events = of_events
    sums.is_after_fit = settings["postfit"]
    estimates = iter(sums.after_fit() if settings["postfit"] else sums.before_fit())
    found = []
    for number, inside in chosen_bins.items():
        channel = declared.channels[number]
        rows = rows_of(channel, selections[number], next(estimates))
        found.append(_one_bin(channel.name, channel.label, _binned_data(problem, channel, inside), rows))
    labels = {channel.name: channel.label for channel in declared.unbinned_channels}
    for window in of_events:
        found.append(_one_bin(window.name, labels[window.name], window.data, window.rows(next(estimates))))
    return tuple(found)


class _Data(NamedTuple):
    events: float  # NaN if it is withheld or not known
    error: float  # 0 for a Poisson count
    is_masked: bool


def _one_bin(name: str, label: str | None, data: _Data, rows: Sequence[YieldRow]) -> ChannelYields:
    return ChannelYields(
        name=name,
        label=label or "",
        axes=[],
        data_errors=[data.error] if data.error and not np.isnan(data.events) else [],
        data=np.array([data.events]),
        masked=np.array([data.is_masked]),
        rows=rows,
    )


def _binned_data(problem: Problem, channel: Channel, inside: Array) -> _Data:
    bins = problem.model.channels[channel.name]
    sigmas = problem.model.workspace.observations[channel.name].sigmas[inside]
    count = float(problem.shown_counts()[bins][inside].sum())
    return _Data(count, float(np.linalg.norm(sigmas)), bool(problem.masked[bins][inside].all()))


def _bins_in(channel: Channel, ranges: Mapping[str, Range]) -> Array:
    inside = np.ones(1 if channel.axes else channel.bins, bool)
    for name, axis in zip(channel.observable_names, channel.axes or (), strict=True):
        edges = np.array(axis.edges, float)
        spans = Observable(name, edges[0], edges[-1]).spans(ranges.get(name, edges[[0, -1]]))
        if np.abs(np.ravel(spans)[:, None] - edges).min(axis=1).max() > _SAME_EDGE * np.ptp(edges):
            raise InputError(f"the window in {name!r} must end at bin edges")
        inside = np.outer(inside, within({name: middles(edges)}, {name: spans})).ravel()
    return inside


class _Row(NamedTuple):
    kind: str
    name: str
    labels: Sequence[str]  # of the components that it sums


class _EventWindow:
    """Along an observable that the window does not name, it covers the fit ranges."""

    def __init__(self, problem: Problem, channel: EventChannel, events: Events, ranges: Mapping[str, Range]) -> None:
        self.name = channel.name
        self._channel = channel
        self._events = events
        self._spans = {name: described_observable(channel, name).spans(choice) for name, choice in ranges.items()}
        self._rows: list[_Row] = []
        components = Components(channel.pdf, channel.compiled.scope(problem.start), channel.over, is_settled=False)
        self._outermost = components.outermost or [components.whole]
        self.labels = components.labels or [components.whole.label]
        is_hidden = is_withheld(problem, channel.name)
        if is_hidden and not channel.pdf.extended:
            raise InputError("its data are blinded, and a pdf without yields would reveal their number")
        weights = events.every_weight()[within(events.columns, self._spans)]
        count = np.nan if is_hidden or not self._is_fitted() else float(weights.sum())
        error = float(np.linalg.norm(weights)) if events.is_weighted else 0.0
        self.data = _Data(count, error, channel.name in problem.model.mask.events)

    def _is_fitted(self) -> bool:
        """Whether the window lies in the fit ranges. A model has no other events."""
        return all(overlaps(spans, self._channel.space.spans(name)) == spans for name, spans in self._spans.items())

    def choose_rows(self, groups: Mapping[str, set[str]], signals: set[str]) -> None:
        self._rows = [_Row("sample", component.label, [component.label]) for component in self._outermost]
        for name, members in groups.items():
            if labels := [label for label in self.labels if label in members]:
                self._rows.append(_Row("group", name, labels))
        background = [component.label for component in self._outermost if signals.isdisjoint(component.variables)]
        self._rows.append(_Row("sum", BACKGROUND, background))
        self._rows.append(_Row("sum", TOTAL, [component.label for component in self._outermost]))

    def values(self, x: Array) -> list[float]:
        scope = self._channel.compiled.scope(x)
        with np.errstate(all="ignore"):
            components = Components(self._channel.pdf, scope, self._channel.over, is_settled=False)
            known = {item.label: self._expected(scope, item) for item in components.outermost or [components.whole]}
            values = []
            for row in self._rows:
                if known.keys() >= set(row.labels):
                    values.append(sum(known[label] for label in row.labels))
                else:
                    values.append(sum(self._expected(scope, item) for item in components.chosen(row.labels)))
        return values

    def _expected(self, scope: Scope, component: Component) -> float:
        pdf = self._channel.pdf
        if pdf.extended and pdf.total(scope) == 0 and not np.isfinite(component.share):
            return 0.0  # Of no events there are no shares.
        events = self._events
        expected = self._channel.expected_in(scope, events, {}, self._spans, component.part, most_rows=len(events))
        return float(plain(expected))

    def variances_of_total(self, x: Array, covariance: Covariance) -> Array:
        """What the number of events adds to each row. A pdf without yields shares that number out."""
        channel = self._channel
        events = self._events
        if channel.pdf.extended or not len(events):
            return np.zeros(len(self._rows))
        shares = np.array(self.values(x)) / events.sums[0]
        if not events.is_weighted:
            variances: Array = shares**2 * events.sums[0]
            return variances
        # Weights that depend on the observables correlate their sum with the fitted parameters.
        squares = Events(events.columns, events.every_weight() ** 2)
        positions = channel.compiled.positions
        pull = np.zeros(len(x))
        pull[positions] = -covariance.unweighted_block(positions) @ channel.derivatives(x, squares, 0.0, False)[0]
        step = _LINEAR_SHIFT / np.sqrt(squares.sums[0])
        with_shape = np.subtract(self.values(x + step * pull), self.values(x - step * pull)) / (2 * step)
        return np.asarray(shares**2 * squares.sums[0] + 2 * shares * with_shape)

    def rows(self, estimate: Estimate) -> list[YieldRow]:
        rows = []
        for (kind, name, labels), values, errors in zip(self._rows, estimate.values, estimate.errors, strict=True):
            row = YieldRow(
                name=name,
                kind=kind,
                values=values[:1],
                errors=errors[:1],
                total=float(values[0]),
                total_error=float(errors[0]),
            )
            if kind == "sample":
                row["label"] = ""
            else:
                row["samples"] = labels
            rows.append(row)
        return rows


class _WindowSums(Sums):
    """Each channel has one bin, and its total."""

    chosen_bins: Mapping[int, Array]  # by the number of a binned channel
    of_events: Sequence[_EventWindow]
    is_after_fit: bool

    def _values(self, points: Array) -> list[Array]:
        by_bin = super()._values(points) if self.chosen_bins else []
        sums = [by_bin[number][..., :-1] @ inside for number, inside in self.chosen_bins.items()]
        sums += [np.array([window.values(x) for x in points], float) for window in self.of_events]
        return [np.stack([values, values], axis=-1) for values in sums]

    def _variances(self, x: Array, covariance: Covariance) -> Array:
        variances = self._dense_variances(x, covariance, _LINEAR_SHIFT if self.method == "linear" else 1.0)
        if self.of_events and self.is_after_fit:
            of_totals = np.concatenate([window.variances_of_total(x, covariance) for window in self.of_events])
            variances[-2 * len(of_totals) :] += of_totals.repeat(2)
        return variances
