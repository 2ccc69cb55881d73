"""Simulated events of one channel: Asimov data on quadrature nodes, and toys."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, listing
from templfit.expression.jets import plain
from templfit.likelihood.events import Cuts, Events, within
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.model.events import MAX_EVENTS
from templfit.model.pdfs.composite import Extended, Sum
from templfit.model.pdfs.factors import GRID_DIMENSIONS
from templfit.model.pdfs.integrals.grids import Lines
from templfit.model.pdfs.quadrature import Mesh, leading, mesh
from templfit.model.pdfs.sampling import NEGLIGIBLE, draw, draw_along, draw_in_ranges
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.variables import Category, Span

MAX_NODES = 20_000_000
_EVEN_ROWS = 120
_GRID_NODES = 30_000  # at least, with three or more observables, since a logarithm of the pdf is less smooth than it
_GRID_TOLERANCE = 1e-6
_FEW_NODES = 3  # in a panel so narrow that they still lie as densely as those of the even panels
_REDRAWS = 6  # Together they try 63 times for each event; what is still missing is drawn within the fit ranges.
_LIGHTEST = 1e-18  # of all the weight: a lighter node is dropped
_MOST_TRIES = 10**6  # of one round of redraws, unless more events than this are missing


class _Rule(NamedTuple):
    """How finely the nodes of Asimov data lie."""

    tolerance: float
    even_panels: int  # They let the nodes also serve a hypothesis with its peak elsewhere.
    hint_step: int  # Of the pdf's hints, one in so many starts a panel.
    order: int  # the nodes in each panel


_RULES = {1: _Rule(1e-9, 48, 1, 10), 2: _Rule(1e-5, 12, 1, 7), 3: _Rule(1e-3, 2, 4, 8)}  # by dimensions


def asimov_events(channel: EventChannel, x: Array, observed: Events, cuts: Cuts | None = None) -> Events:
    """Each node weighs as many events as the pdf expects around it. The value at ``x`` is 0."""
    pdf = channel.pdf
    scope = channel.compiled.scope(x)
    total = pdf.total(scope) * channel.scale if pdf.extended else observed.sums[0]
    if total == 0:
        return _made_at(x, Events({name: np.zeros(0) for name in channel.observables}, np.zeros(0)))
    shares = np.ones(())
    if channel.conditional:
        source = _conditions(channel, observed)
        rows = source.representatives(channel.conditional)
        scope = scope.at(rows.columns)
        shares = rows.every_weight() / source.sums[0]
    if not pdf.extended:
        total = total / channel.accepted(scope)
    if simulated := pdf.simulated:
        ranges = {name: spans for name, spans in channel.ranges.items() if name in simulated.names}
        inside = within(simulated.columns, ranges)
        shares = shares * leading(scope, simulated.volumes[inside])
        scope = scope.at({name: leading(scope, column[inside]) for name, column in simulated.columns.items()})
    for name in sorted(channel.over - scope.points.keys()):
        nodes, widths = _nodes(channel, scope, name, (cuts or {}).get(name, ()))
        if shares.size * len(nodes) > MAX_NODES:
            raise InputError(f"channel {channel.name!r}: Asimov data need more than the limit of {MAX_NODES:,} points")
        shares = shares * leading(scope, widths)
        scope = scope.at({name: leading(scope, nodes)})
    densities = plain(pdf.evaluate(scope, channel.over, {}, total))
    if not channel.region.is_product:
        densities = densities * channel.region.holds({name: plain(scope.points[name]) for name in channel.over})
    weights = densities * shares
    sizes = np.abs(weights)
    kept = (densities > 0) & (sizes > _LIGHTEST * sizes.sum())
    columns = {name: np.broadcast_to(plain(points), kept.shape)[kept] for name, points in scope.points.items()}
    events = _made_at(x, Events(columns, weights[kept]))
    events.offset = -channel.value(x, events, 0.0)
    events.with_cuts = partial(asimov_events, channel, x, observed)
    if not sizes[~kept].sum() <= NEGLIGIBLE * sizes.sum() < np.inf or not np.isfinite(events.offset):
        raise InputError(f"channel {channel.name!r}: the pdf is negative or not a number, so there are no Asimov data")
    return events


def _made_at(x: Array, events: Events) -> Events:
    events.origin = x
    events.offset = 0.0
    return events


def _nodes(channel: EventChannel, scope: Scope, name: str, cuts: Sequence[float]) -> tuple[Array, Array]:
    """A quadrature rule along one observable, for the pdf integrated over those that have no points yet."""
    item = channel.observables[name]
    spans = channel.ranges.get(name, [(item.low, item.high)])
    if isinstance(item, Category):
        codes = item.codes[within({name: item.codes}, {name: spans})]
        return codes, np.ones(len(codes))
    if channel.region.is_product and not len(cuts) and (on_grid := _grid_nodes(channel, scope, name, spans)):
        return on_grid
    rule = _rule(channel)
    later = scope.whole(channel.over - scope.points.keys() - {name})
    later_ranges = {other: channel.ranges.get(other, [scope.span(other)]) for other in later}
    density = partial(channel.pdf.evaluate_ranges, over=channel.over, ranges=later_ranges, box={})
    hints = np.unique(channel.pdf.hints(scope, name))[rule.hint_step - 1 :: rule.hint_step]
    hints = np.union1d(hints, [*cuts, *channel.region.cuts(name)])
    meshes = [mesh(density, scope, name, span, hints, rule.tolerance, rule.even_panels) for span in spans]
    nodes, widths = np.hstack([_sparing_nodes(channel, scope, found, rule) for found in meshes])
    return nodes, widths


def _grid_nodes(channel: EventChannel, scope: Scope, name: str, spans: Sequence[Span]) -> tuple[Array, Array] | None:
    """With many observables, the rule is fitted to some lines through them."""
    dimensions = sum(not channel.observables[other].states for other in channel.over)
    if dimensions < GRID_DIMENSIONS or any(item.is_unbounded for item in channel.observables.values()):
        return None
    density = partial(channel.pdf.evaluate, over=channel.over, box={})
    box = scope.whole(channel.over - scope.points.keys())
    least = math.ceil(_GRID_NODES ** (1 / dimensions))
    lines = [Lines(density, channel.pdf.hints, scope, {**box, name: span}, name) for span in spans]
    rules = [rule for along in lines if (rule := along.rule(_GRID_TOLERANCE, least))]
    if len(rules) < len(spans):
        return None
    nodes, widths = np.hstack(rules)
    return nodes, widths


def _sparing_nodes(channel: EventChannel, scope: Scope, found: Mesh, rule: _Rule) -> tuple[Array, Array]:
    """A fine histogram makes many narrow panels. Few nodes serve those in which every shape is smooth.

    Each shape counts, since one without a yield here has one in a fit.
    """
    full = found.nodes_and_weights(rule.order)
    is_sparing = np.diff(found.edges) * rule.even_panels * rule.order < _FEW_NODES * np.ptp(found.edges)
    if len(channel.observables) > 1 or found.cores or is_sparing.sum() < rule.even_panels:
        return full
    (name,) = channel.observables
    few = found.nodes_and_weights(_FEW_NODES)
    shapes = [part for part in channel.pdf.walk() if part.observables and not isinstance(part, Sum | Extended)]
    for shape in shapes:
        fine, crude = (
            (plain(shape.evaluate(scope.at({name: nodes}), channel.over, {})) * weights).reshape(len(is_sparing), -1)
            for nodes, weights in (full, few)
        )
        is_sparing &= np.abs(fine.sum(axis=1) - crude.sum(axis=1)) <= rule.tolerance * np.abs(fine).sum()
    parts = [np.array(full)[:, ~is_sparing.repeat(rule.order)], np.array(few)[:, is_sparing.repeat(_FEW_NODES)]]
    nodes, weights = np.hstack(parts)
    rising = nodes.argsort()
    return nodes[rising], weights[rising]


def _rule(channel: EventChannel) -> _Rule:
    dimensions = sum(not channel.observables[name].states for name in channel.over)
    if channel.conditional:
        dimensions += 1
    return _RULES[min(dimensions, max(_RULES))]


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
    lows, highs = np.transpose(item.shown(spans))
    lengths = np.cumsum(highs - lows)
    along = (np.arange(_EVEN_ROWS) + 0.5) / _EVEN_ROWS * lengths[-1]
    spread: Array = along + (highs - lengths)[np.searchsorted(lengths, along)]
    return spread


class ToyEvents(Events):
    """Drawn when first used, since toys come in blocks of which few may be wanted.

    Conditional observables and weights are taken at random from the observed events.
    """

    def __init__(self, channel: EventChannel, scope: Scope, observed: Events, seed: int, is_shared: bool) -> None:
        """A scope that ``is_shared`` serves many toys."""
        self._draw = partial(_draw_events, channel, scope, observed, is_shared)
        self._seed = seed
        self.is_weighted = observed.is_weighted

    def __getattr__(self, name: str) -> Mapping[str, Array] | Array | None:
        """Python calls this only while the attribute is missing."""
        if name not in ("columns", "weights"):
            raise AttributeError(name)
        with np.errstate(all="ignore"):
            drawn = self._draw(np.random.default_rng(self._seed))
        self.columns = drawn.columns
        self.weights = drawn.weights
        return drawn.columns if name == "columns" else drawn.weights


def _draw_events(
    channel: EventChannel, scope: Scope, observed: Events, is_shared: bool, rng: np.random.Generator
) -> Events:
    is_weighted = observed.is_weighted and len(observed) > 0
    if channel.pdf.extended:
        total = scope.known.once((channel, "predicted"), lambda: plain(channel.predicted(scope)))
    else:
        total = observed.sums[0]
    mean_weight = observed.sums[0] / len(observed) if is_weighted else 1.0
    mean = float(total / mean_weight)
    if not 0 <= mean < MAX_EVENTS:
        raise InputError(f"channel {channel.name!r}: a toy cannot have {mean:g} events")
    count = rng.poisson(mean) if channel.pdf.extended else round(mean)
    if count != len(observed) and (channel.conditional or is_weighted):
        observed = _resampled(_conditions(channel, observed), count, rng)
    given = {name: observed.columns[name] for name in channel.conditional}
    if is_shared and count and (whole := _single_span(channel)):
        name, span = whole
        columns = {name: draw_along(channel.pdf, scope, name, span, count, rng)}
    else:
        columns = _draw_in_fit_ranges(channel, scope, given, count, rng)
    return Events(given | columns, observed.every_weight() if is_weighted else None)


def _single_span(channel: EventChannel) -> tuple[str, Span] | None:
    """If the channel has one observable, which is no category and is fitted over its whole range."""
    (name, item), *others = channel.observables.items()
    if others or item.states or channel.ranges or not channel.over == channel.pdf.observables == {name}:
        return None
    return name, (item.low, item.high)


def _resampled(events: Events, count: int, rng: np.random.Generator) -> Events:
    has_frequencies = events.weights is not None and not events.is_weighted
    chances = events.every_weight() / events.sums[0] if has_frequencies else None
    return events[rng.choice(len(events), count, p=chances)]


def _draw_in_fit_ranges(
    channel: EventChannel, scope: Scope, given: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """What falls outside the fit ranges is drawn again, ever more often at once. That is quickest if they are wide."""
    columns = {name: np.empty(count) for name in sorted(channel.over)}
    pending = np.arange(count)
    for attempt in range(_REDRAWS):
        owners = pending.repeat(min(2**attempt, 1 + _MOST_TRIES // max(len(pending), 1)))
        conditions = {name: column[owners] for name, column in given.items()}
        drawn = draw(channel.pdf, scope, channel.over, conditions, len(owners), rng)
        inside = channel.region.holds(drawn)
        for name, column in columns.items():
            column[owners[inside]] = drawn[name][inside]
        if inside.all():
            return columns
        pending = np.setdiff1d(pending, owners[inside])
        if not pending.size:
            return columns
    conditions = {name: column[pending] for name, column in given.items()}
    boxes = channel.region.boxes(scope, channel.over)
    drawn = draw_in_ranges(channel.pdf, scope, channel.over, boxes, conditions, len(pending), rng)
    for name, column in columns.items():
        column[pending] = drawn[name]
    return columns
