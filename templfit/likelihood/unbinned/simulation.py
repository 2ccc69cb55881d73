"""Simulated events of one channel: Asimov data on quadrature nodes, and toys."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, listing
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.events import Cuts, Events, within
from templfit.model.events import MAX_EVENTS
from templfit.model.pdfs.quadrature import leading, mesh
from templfit.model.pdfs.sampling import NEGLIGIBLE, draw, draw_in_ranges
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Category

MAX_NODES = 20_000_000
_EVEN_ROWS = 120
_REDRAWS = 6  # Together they try 63 times for each event; what is still missing is drawn within the fit ranges.
# By dimensions: the tolerance, the even panels, the step through the hints, and the nodes in each panel.
# Even panels let the nodes also serve a hypothesis with its peak elsewhere.
_RULES = {1: (1e-9, 48, 1, 10), 2: (1e-5, 12, 1, 7), 3: (1e-3, 2, 4, 8)}


def asimov_events(channel: EventChannel, x: Array, observed: Events, cuts: Cuts | None = None) -> Events:
    """Each node weighs as many events as the pdf expects around it. The value at ``x`` is 0."""
    pdf = channel.pdf
    over = channel.over
    scope = channel.compiled.scope(x)
    total = pdf.total(scope) * channel.scale if pdf.extended else observed.sums[0]
    if total == 0:
        events = Events({name: np.zeros(0) for name in channel.observables}, np.zeros(0))
        events.origin = x
        events.offset = 0.0
        return events
    shares = np.ones(())
    if channel.conditional:
        source = _conditions(channel, observed)
        rows = source.representatives(channel.conditional)
        scope = scope.at(rows.columns)
        shares = rows.every_weight() / source.sums[0]
    if not pdf.extended:
        total = total / channel.accepted(scope)
    dimensions = sum(not channel.observables[name].states for name in over) + bool(channel.conditional)
    tolerance, least, thinning, order = _RULES[min(max(dimensions, 1), 3)]
    for name in sorted(over):
        item = channel.observables[name]
        later = scope.whole(over - scope.points.keys() - {name})
        later_ranges = {key: channel.ranges.get(key, [ends]) for key, ends in later.items()}
        spans = channel.ranges.get(name, [(item.low, item.high)])
        if isinstance(item, Category):
            nodes = item.codes[within({name: item.codes}, {name: spans})]
            weights = np.ones(len(nodes))
        else:
            hints = np.unique(pdf.hints(scope, name))[thinning - 1 :: thinning]
            hints = np.union1d(hints, (cuts or {}).get(name, ()))
            density = partial(pdf.evaluate_ranges, over=over, ranges=later_ranges, box={})
            meshes = [mesh(density, scope, name, span, hints, tolerance, least) for span in spans]
            nodes, weights = np.hstack([found.nodes_and_weights(order) for found in meshes])
        if shares.size * len(nodes) > MAX_NODES:
            raise InputError(f"channel {channel.name!r}: Asimov data need more than the limit of {MAX_NODES:,} points")
        scope, shares = scope.at({name: leading(scope, nodes)}), shares * leading(scope, weights)
    densities = pdf.evaluate(scope, over, {}, total)
    weights = densities * shares
    sizes = np.abs(weights)
    kept = (densities > 0) & (sizes > 1e-18 * sizes.sum())
    columns = {name: np.broadcast_to(points, kept.shape)[kept] for name, points in scope.points.items()}
    events = Events(columns, weights[kept])
    events.origin = x
    events.offset = 0.0
    events.offset = -channel.value(x, events, 0.0)
    events.with_cuts = partial(asimov_events, channel, x, observed)
    if not sizes[~kept].sum() <= NEGLIGIBLE * sizes.sum() < np.inf or not np.isfinite(events.offset):
        raise InputError(f"channel {channel.name!r}: the pdf is negative or not a number, so there are no Asimov data")
    return events


def _conditions(channel: EventChannel, observed: Events) -> Events:
    """The events from which simulated ones take their conditional observables; evenly spread, if none was observed."""
    if len(observed):
        return observed
    names = listing(list(map(repr, channel.conditional)))
    announce([f"channel {channel.name!r} has no events, so simulated ones are spread evenly in {names}"])
    rng = np.random.default_rng(0)
    columns = {name: rng.permutation(_evenly_spread(channel, name)) for name in channel.conditional}
    return Events(columns)


def _evenly_spread(channel: EventChannel, name: str) -> Array:
    item = channel.observables[name]
    spans = channel.selected.get(name, [(item.low, item.high)])
    if isinstance(item, Category):
        return np.resize(item.codes[within({name: item.codes}, {name: spans})], _EVEN_ROWS)
    lows, highs = np.transpose(spans)
    lengths = np.cumsum(highs - lows)
    along = (np.arange(_EVEN_ROWS) + 0.5) / _EVEN_ROWS * lengths[-1]
    spread: Array = along + (highs - lengths)[np.searchsorted(lengths, along)]
    return spread


class ToyEvents(Events):
    """Drawn when first used, since toys come in blocks of which few may be wanted.

    Conditional observables and weights are taken at random from the observed events.
    """

    def __init__(self, channel: EventChannel, scope: Scope, observed: Events, seed: int) -> None:
        self._recipe, self.is_weighted = (channel, scope, observed, seed), observed.is_weighted

    @cached_property
    def _drawn(self) -> Events:
        channel, scope, observed, seed = self._recipe
        with np.errstate(all="ignore"):
            return _draw_events(channel, scope, observed, np.random.default_rng(seed))

    columns: Any = property(lambda self: self._drawn.columns)
    weights: Any = property(lambda self: self._drawn.weights)


def _draw_events(channel: EventChannel, scope: Scope, observed: Events, rng: np.random.Generator) -> Events:
    typical = observed.sums[0] / len(observed) if observed.is_weighted and len(observed) else 1.0
    mean = (channel.predicted(scope) if channel.pdf.extended else observed.sums[0]) / typical
    if not 0 <= mean < MAX_EVENTS:
        raise InputError(f"channel {channel.name!r}: a toy cannot have {mean:g} events")
    count = rng.poisson(mean) if channel.pdf.extended else round(mean)
    is_weighted = observed.is_weighted and len(observed) > 0
    rows: Any = slice(None)
    if count != len(observed) and (channel.conditional or is_weighted):
        observed = _conditions(channel, observed)
        frequencies = None if is_weighted or observed.weights is None else observed.weights / observed.sums[0]
        rows = rng.choice(len(observed), count, p=frequencies)
    given = {name: observed.columns[name][rows] for name in channel.conditional}
    columns = _draw_in_fit_ranges(channel, scope, given, count, rng)
    return Events(given | columns, observed.every_weight()[rows] if is_weighted else None)


def _draw_in_fit_ranges(
    channel: EventChannel, scope: Scope, given: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """What falls outside the fit ranges is drawn again, ever more often at once. That is quickest if they are wide."""
    columns = {name: np.empty(count) for name in sorted(channel.over)}
    pending = np.arange(count)
    for attempt in range(_REDRAWS):
        owners = pending.repeat(min(2**attempt, 1 + 10**6 // max(len(pending), 1)))
        conditions = {name: column[owners] for name, column in given.items()}
        drawn = draw(channel.pdf, scope, channel.over, conditions, len(owners), rng)
        inside = within(drawn, channel.ranges)
        for name, column in columns.items():
            column[owners[inside]] = drawn[name][inside]
        if inside.all() or not (pending := np.setdiff1d(pending, owners[inside])).size:
            return columns
    conditions = {name: column[pending] for name, column in given.items()}
    drawn = draw_in_ranges(channel.pdf, scope, channel.over, channel.ranges, conditions, len(pending), rng)
    for name, column in columns.items():
        column[pending] = drawn[name]
    return columns
