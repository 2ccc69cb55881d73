"""Checked numerical integrals: Gauss-Legendre panels that are split until a Lobatto rule agrees with them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import itemgetter

import numpy as np
from numpy.polynomial import legendre

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.poles import Core, approach, locate
from templfit.model.pdfs.scope import Ends, Scope
from templfit.model.pdfs.variables import Category, Observable, Span

Integrand = Callable[[Scope], Numeric]
TOLERANCE = 1e-9  # on the cruder rule; the other is several digits better
REMEDY = "sampling and projections need Simulated, while for a fit WithIntegral is enough"
LARGEST = "largest"  # the key under which a scope notes its largest array of nodes
MAX_NUMBERS = 50_000_000
_ORDER = 10  # of the Gauss rule
_SPLIT = 4  # A rough panel becomes this many.
_ROUNDS = 24
_ROUNDS_TO_A_POLE = 15  # A step is resolved by then, so what is still rough may be a pole.
_NARROWEST = 1e-13  # of a panel, relative to its place; rounding spoils narrower ones
_NARROWEST_TO_A_POLE = 1e-10
_NODES_ON_ENDS = 1e-5
_MOST_POLES = 32
_MOST_BINS = 2000  # with conditions; the table of the panels in each grows with their square
_MOST_ROUGH = 20_000  # panels; more are rounding noise, which splitting does not cure
_ACCEPTED = 1e-3  # the error that may remain where splitting ends
_CANCELLED = 1e-6  # A difference this small, relative to its terms, is summed afresh.
_STEEP = 15.0  # The Gauss rule is good to 1e-6 for an exponential that falls by so many factors of e.
_STEEP_SPLIT = 16
_NEGLIGIBLE = 1e-45  # of the whole integral; a fit counts a bin that expects less as empty
# The hints around a place, as parts of the range.
_AROUND = np.concatenate([[0], *(side * 6.0 ** -np.arange(2, 8) for side in (-1, 1))])


@cache
def gauss_rule(order: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def _lobatto_rule(order: int) -> tuple[Array, Array]:
    """It has nodes at the ends, where a Gauss rule would not see a step. They lie just inside the panel."""
    last = np.eye(order)[-1]
    nodes = np.concatenate([[-1], legendre.legroots(legendre.legder(last)), [1]])
    return (nodes * (1 - 1e-10) + 1) / 2, 1 / (order * (order - 1) * legendre.legval(nodes, last) ** 2)


GAUSS = gauss_rule(_ORDER)
LOBATTO = _lobatto_rule(9)


def leading(scope: Scope, values: Array) -> Array:
    """A list as an array on a new leading axis."""
    return values.reshape(-1, *[1] * scope.ndim)


def hints_around(places: Iterable[float], observable: Observable) -> Array:
    """Ever closer on both sides of those places that lie in its range."""
    inside = np.array([place for place in set(places) if observable.low < place < observable.high])[:, None]
    lengths = np.abs(inside) if observable.is_unbounded else observable.high - observable.low
    return np.ravel(inside + lengths * _AROUND)


def _by_panel(
    function: Integrand, scope: Scope, name: str, starts: Array, ends: Array, rule: tuple[Array, Array]
) -> Numeric:
    """The integral over each panel. ``starts`` and ``ends`` have the panels on their leading axis."""
    nodes, weights = rule
    widths = ends - starts
    points = (starts + widths * nodes.reshape(-1, *[1] * starts.ndim)).reshape(-1, *widths.shape[1:])
    size = np.prod(np.broadcast_shapes(points.shape, *(np.shape(plain(other)) for other in scope.points.values())))
    if size > MAX_NUMBERS:
        raise InputError(
            f"a numerical integral over {name!r} needs more than the limit of {MAX_NUMBERS:,} points; {REMEDY}"
        )
    result = function(scope.at({name: points}))
    scope.known[LARGEST] = max(scope.known.get(LARGEST, 0), np.size(plain(result)))

    def summed(values: Plain) -> Array:
        values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), points.shape))
        total: Array = (weights @ values.reshape(len(nodes), -1)).reshape(len(widths), *values.shape[1:]) * widths
        return total

    return linear(summed, result)


@dataclass(frozen=True)
class Mesh:
    """Edges between which the Gauss rule is accurate, but for the panels that are the ``cores`` of poles."""

    edges: Array
    accurate: bool
    cores: Sequence[Core] = ()
    outline: tuple[Array, Array] | None = None  # the edges before any splitting, and the integrals between them

    def tail_edges(self) -> Array:
        """Further edges that make a range far in a tail accurate relative to itself, and not just to the whole."""
        if self.outline is None or len(self.outline[1]) < 2:
            return np.zeros(0)
        edges, sizes = self.outline
        widths = np.diff(edges)
        slopes = np.abs(np.diff(np.log(sizes / widths))) / np.minimum(widths[1:], widths[:-1])
        falls = np.fmin(np.append(slopes, np.nan), np.append(np.nan, slopes)) * widths
        steep = (falls > _STEEP) & (sizes > _NEGLIGIBLE * sizes.sum())
        starts = edges[:-1][steep, None]
        added: Array = starts + widths[steep, None] * np.arange(1, _STEEP_SPLIT) / _STEEP_SPLIT
        return added.ravel()

    def split_at(self, places: Array) -> "Mesh":
        return replace(self, edges=np.union1d(self.edges, places))

    def is_core(self, starts: Array, ends: Array) -> Array:
        return np.asarray(np.any([core.holds(starts, ends) for core in self.cores], axis=0))

    def nodes_and_weights(self, order: int = _ORDER) -> tuple[Array, Array]:
        unit_nodes, unit_weights = gauss_rule(order)
        widths = np.diff(self.edges)[:, None]
        nodes = (self.edges[:-1, None] + widths * unit_nodes).ravel()
        weights = (widths * unit_weights).ravel()
        if not self.cores:
            return nodes, weights
        kept = ~self.is_core(self.edges[:-1], self.edges[1:]).repeat(order)
        nodes, weights = np.hstack([(nodes[kept], weights[kept]), *(core.nodes_and_weights() for core in self.cores)])
        return nodes, weights


@dataclass(frozen=True)
class _Refined:
    """All edges; and the starts and ends of the panels that are still rough, with their error."""

    edges: Array
    starts: Array
    ends: Array
    error: float
    first_sizes: Array  # of the integrals over the panels that were given


@dataclass(frozen=True)
class _Splitter:
    """Splits the panels of one integrand, which has no derivatives."""

    function: Integrand
    scope: Scope
    name: str
    tolerance: float

    def integrals(self, starts: Array, ends: Array, rule: tuple[Array, Array] = GAUSS) -> Array:
        """[panels, points of the scope]"""
        panel_ends = leading(self.scope, starts), leading(self.scope, ends)
        parts = np.asarray(_by_panel(self.function, self.scope, self.name, *panel_ends, rule))
        return parts.reshape(len(starts), -1)

    def size(self, places: Array) -> Array:
        points = leading(self.scope, places)
        values = np.abs(plain(self.function(self.scope.at({self.name: points})))) + np.zeros(points.shape)
        sizes: Array = values.reshape(len(places), -1).max(axis=1)
        return sizes

    def refine(
        self, edges: Array, starts: Array, ends: Array, rounds: int = _ROUNDS, narrowest: float = _NARROWEST
    ) -> _Refined:
        """Split the panels from ``starts`` to ``ends`` until each is accurate, relative to the sum of all."""
        settled = 0.0
        unresolved = []
        sizes = []
        for rounds_left in reversed(range(rounds)):
            fine = self.integrals(starts, ends)
            crude = self.integrals(starts, ends, LOBATTO)
            sizes.append(np.abs(fine))
            total = settled + sizes[-1].sum(axis=0)
            errors = (np.abs(fine - crude) / (total + 1e-9 * total.max() + 1e-300)).max(axis=1)
            places = np.maximum(np.abs(starts), np.abs(ends))
            if np.isnan(errors).any() and np.isfinite(total).all():
                # The outer nodes of a narrow panel round to its ends, and a pole that is cut off is 0 times infinity.
                errors[np.isnan(errors) & (ends - starts < _NODES_ON_ENDS * places)] = np.inf
            rough = errors > self.tolerance
            if not rough.any():
                break
            split = rough & (ends - starts > narrowest * places)
            if not rounds_left or np.count_nonzero(split) > _MOST_ROUGH:
                split[:] = False
            unresolved.append(np.array([starts, ends, errors])[:, rough & ~split])
            if not split.any():
                break
            settled = settled + sizes[-1][~split].sum(axis=0)
            cuts = np.linspace(starts[split], ends[split], _SPLIT + 1)
            starts = cuts[:-1].ravel()
            ends = cuts[1:].ravel()
            edges = np.union1d(edges, cuts)
        starts, ends, errors = np.hstack(unresolved) if unresolved else np.zeros((3, 0))
        return _Refined(edges, np.sort(starts), np.sort(ends), errors.sum(), sizes[0][:, 0])

    def poles(self, rough: _Refined, span: Span) -> Array:
        """The place of the largest value in each group of rough panels that lie close together."""
        widths = rough.ends - rough.starts
        apart = rough.starts[1:] - rough.ends[:-1] > _SPLIT**3 * np.maximum(widths[1:], widths[:-1])
        lows = (rough.starts - widths)[np.append(True, apart)].clip(*span)
        highs = (rough.ends + widths)[np.append(apart, True)].clip(*span)
        if len(lows) > _MOST_POLES:
            return np.zeros(0)
        return np.unique(np.clip([locate(self.size, *ends) for ends in zip(lows, highs, strict=True)], *span))

    def around_poles(self, edges: Array, poles: Array) -> Mesh:
        """``edges``, with panels that shrink towards each pole from both sides."""
        cores = []
        low, high = edges[[0, -1]]
        for pole in poles:
            for side, end in ((-1, low), (1, high)):
                ahead = (np.append(poles, end) - pole) * side
                room = ahead[ahead > 0].min(initial=np.inf) / 2
                if room == np.inf or not (found := approach(self.integrals, pole, side * room)):
                    continue
                graded, core = found
                edges = np.union1d(edges[~core.holds(edges, edges)], np.append(graded, pole))
                cores.append(core)
        regular = np.ones(len(edges) - 1, bool) & ~Mesh(edges, True, cores).is_core(edges[:-1], edges[1:])
        refined = self.refine(edges, edges[:-1][regular], edges[1:][regular])
        return Mesh(refined.edges, refined.error < _ACCEPTED, cores)


def mesh(
    function: Integrand,
    scope: Scope,
    name: str,
    span: Span,
    hints: Array,
    tolerance: float = TOLERANCE,
    least: int = 12,
) -> Mesh:
    """Panels that serve every point of the scope."""
    low, high = span
    first_edges = scope.observables[name].first_edges(low, high, least)
    edges = np.unique(np.concatenate([first_edges, hints[(hints > low) & (hints < high)]]))
    if len(edges) < 2:
        return Mesh(edges, True)
    splitter = _Splitter(function, scope.without_derivatives(), name, tolerance)
    refined = splitter.refine(edges, edges[:-1], edges[1:], _ROUNDS_TO_A_POLE, _NARROWEST_TO_A_POLE)
    if not refined.starts.size:
        return Mesh(refined.edges, True, outline=(edges, refined.first_sizes))
    return splitter.around_poles(edges, splitter.poles(refined, span))


def integrate(function: Integrand, scope: Scope, name: str, ends: Ends, hints: Array) -> Numeric:
    """The integral over one observable, or the sum over a category; NaN if the check fails."""
    low, high = ends
    observable = scope.observables[name]
    scope = scope.at({}, max(np.ndim(low), np.ndim(high)))
    if isinstance(observable, Category):
        codes = leading(scope, observable.codes)
        inside = (codes > low) & (codes < high)
        return linear(lambda values: (values * inside).sum(axis=0), function(scope.at({name: codes})))
    found = mesh(function, scope, name, (np.min(low), np.max(high)), hints)
    if len(found.edges) < 2:
        return 0.0 * (high - low)
    has_conditions = any(np.size(plain(points)) > 1 for key, points in scope.points.items() if key != name)
    if has_conditions and _are_bins_for_each_condition(scope, name, ends):
        total = _over_bins_with_conditions(function, scope, name, found, low, high)
    elif np.size(low) + np.size(high) == 2 or has_conditions:
        cuts = np.clip(leading(scope, found.edges), low, high)
        total = linear(lambda parts: parts.sum(axis=0), _outside_cores(function, scope, name, found, cuts))
    else:
        total = _over_many_ranges(function, scope, name, found, low, high)
    for core in found.cores:
        starts, stops = (leading(scope, side) for side in core.next_panels())
        nearby = _by_panel(function, scope, name, starts, stops, GAUSS)
        total = total + core.integral(linear(itemgetter(0), nearby), linear(itemgetter(1), nearby), low, high)
    return total if found.accurate else total * np.nan


def _outside_cores(function: Integrand, scope: Scope, name: str, found: Mesh, cuts: Array) -> Numeric:
    parts = _by_panel(function, scope, name, cuts[:-1], cuts[1:], GAUSS)
    return fn.where(found.is_core(cuts[:-1], cuts[1:]), 0.0, parts) if found.cores else parts


def _over_many_ranges(function: Integrand, scope: Scope, name: str, found: Mesh, low: Plain, high: Plain) -> Numeric:
    """Many ranges of one function share their panels."""
    edges = np.unique(np.concatenate([found.edges, found.tail_edges(), np.ravel(low), np.ravel(high)]))
    parts = _outside_cores(function, scope, name, found, leading(scope, edges))
    return linear(partial(_sums, np.searchsorted(edges, low), np.searchsorted(edges, high)), parts)


def _are_bins_for_each_condition(scope: Scope, name: str, ends: Ends) -> bool:
    """Whether several ranges lie along other axes than the conditions do."""
    ranges = np.broadcast(*ends)
    conditions = np.broadcast_shapes(*(np.shape(plain(points)) for key, points in scope.points.items() if key != name))
    both = np.broadcast_shapes(ranges.shape, conditions)
    return 1 < ranges.size <= _MOST_BINS and math.prod(both) == ranges.size * math.prod(conditions)


def _over_bins_with_conditions(
    function: Integrand, scope: Scope, name: str, found: Mesh, low: Plain, high: Plain
) -> Numeric:
    """They share their panels too."""
    cuts = leading(scope, np.unique(np.concatenate([found.edges, np.ravel(low), np.ravel(high)])))
    is_inside = (cuts[:-1] >= low) & (cuts[1:] <= high)
    parts = _outside_cores(function, scope, name, found, cuts)
    return linear(lambda values: np.einsum("p...,p...->...", values, is_inside * 1.0), parts)


def _sums(first: Array, last: Array, parts: Array) -> Array:
    """The sums of parts[first:last], taken so that they keep the digits of a tail or a gap."""
    parts = np.append(parts, 0.0)
    below = np.append(0, parts.cumsum())
    above = parts[::-1].cumsum()[::-1]
    from_below = abs(below[last]) < abs(above[first])
    sums: Array = np.where(from_below, below[last] - below[first], above[first] - above[last])
    lost = (np.abs(sums) < _CANCELLED * np.minimum(abs(below[last]), abs(above[first]))) & (first < last)
    if lost.any():
        bounds = np.column_stack([np.broadcast_to(index, lost.shape)[lost] for index in (first, last)])
        sums[lost] = np.add.reduceat(parts, bounds.ravel())[::2]
    return sums


def solve_rising(function: Callable[[Array], tuple[Array, Array]], low: Array, high: Array) -> Array:
    """The roots of rising functions within brackets. ``function`` gives values and slopes."""
    x = (low + high) / 2
    stride = high - low
    precision = 1e-13 * stride
    for _ in range(100):
        value, slope = function(x)
        low = np.where(value < 0, x, low)
        high = np.where(value < 0, high, x)
        newton = x - value / slope
        trusted = (newton >= low) & (newton <= high) & (np.abs(newton - x) <= np.maximum(stride / 2, precision))
        following = np.where(trusted, newton, (low + high) / 2)
        stride = np.abs(following - x)
        x = following
        if (stride <= 100 * precision).all():
            break
    return np.asarray(x)
