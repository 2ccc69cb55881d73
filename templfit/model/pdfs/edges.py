"""Where along an observable a pdf jumps or bends, and how integrals follow such an edge when parameters move it.

The derivative of an integral is more than the integral of the derivative if the integrand has a step that moves.
So the nodes of the integral move with each edge: none ever crosses it, and the chain rule does the rest.
"""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, linear, plain
from templfit.model.pdfs.quadrature import Integrand, integrate
from templfit.model.pdfs.scope import Ends, Memo, Scope
from templfit.model.pdfs.slanted import integrate_between_cuts, slanted_roots
from templfit.model.pdfs.switches import Edged, Switch
from templfit.model.pdfs.variables import Span

_CELLS = 512  # of the search for roots
_ROUNDS = 12
_SETTLED = 1e-14  # the last change of a root, relative to the largest place
_SAME = 1e-9  # of the span: edges that are closer count as one
_MOST_KEPT = 64  # spans
_MOST_LEVELS = 100_000


@dataclass(frozen=True)
class _Roots:
    """In rising order: at each of ``places`` the switch of number ``which`` passes one of its levels."""

    places: Array
    which: Array
    slopes: Array  # of the switch along the observable


def _switches_at(pdf: Edged, scope: Scope, name: str, places: Numeric) -> list[Switch]:
    """Those that depend on a free parameter, and on no observable but this one."""
    switches = pdf.switches(scope.alone().filled().at({name: places}))
    return [item for item in switches if item.names & pdf.motion.movers and item.names & pdf.observables == {name}]


def _passages(switch: Switch, nodes: Array) -> tuple[Array, Array]:
    """Where straight lines between the nodes pass the levels; and these levels."""
    values = np.broadcast_to(plain(switch.value), nodes.shape)
    finite = np.isfinite(values)
    levels = switch.levels
    if levels is None:
        lowest = np.floor(values.min(where=finite, initial=_MOST_LEVELS))
        levels = np.arange(lowest, min(values.max(where=finite, initial=lowest), lowest + _MOST_LEVELS) + 1)
    below = np.searchsorted(levels, values, "right")
    counts = np.where(finite[:-1] & finite[1:], np.abs(np.diff(below)), 0)
    cells = np.repeat(np.arange(len(counts)), counts)
    rank_in_cell = np.arange(len(cells)) - np.searchsorted(cells, cells)
    passed = levels[np.minimum(below[cells], below[cells + 1]) + rank_in_cell]
    parts = (passed - values[cells]) / (values[cells + 1] - values[cells])
    return nodes[cells] + parts * (nodes[cells + 1] - nodes[cells]), passed


def _chosen(switches: list[Switch], which: Array) -> Numeric:
    """At each root, the value of its own switch."""
    values: Numeric = np.zeros(len(which))
    for number in np.unique(which):
        values = fn.where(which == number, switches[number].value, values)
    return values


def _find_roots(pdf: Edged, scope: Scope, name: str, span: Span) -> _Roots:
    low, high = span
    # A window that is narrower than a cell mostly lies around a parameter, a number, or the root of an inner switch.
    seeds = np.array([*(scope.values[mover] for mover in pdf.motion.movers), *pdf.numbers])
    nodes = np.union1d(np.linspace(low, high, _CELLS + 1), seeds[(seeds > low) & (seeds < high)])
    places = np.zeros(0)
    reach = (high - low) / _CELLS
    for _ in range(_ROUNDS):
        passages = [_passages(switch, nodes) for switch in _switches_at(pdf, scope, name, nodes)]
        before = places
        places = np.concatenate([[], *(found for found, _ in passages)])
        if len(places) == len(before) and (np.abs(places - before) <= _SETTLED * np.abs(span).max()).all():
            break
        reach /= 30
        nodes = np.union1d(nodes, np.concatenate([places - reach, places, places + reach]).clip(low, high))
    if not places.size:
        return _Roots(places, np.zeros(0, int), places)
    which = np.repeat(np.arange(len(passages)), [len(found) for found, _ in passages])
    misses = _chosen(_switches_at(pdf, scope, name, Jet.variable(places, 0, 1)), which)
    misses = misses - np.concatenate([levels for _, levels in passages])
    slopes = np.zeros(len(places)) + (misses.first.get(0, 0.0) if isinstance(misses, Jet) else 0.0)
    # A switch that leaps over its level does so at the edge of another one.
    (real,) = np.nonzero(np.abs(plain(misses)) < _SAME * (high - low) * np.abs(slopes))
    ordered = real[np.argsort(places[real], kind="stable")]
    kept = ordered[np.diff(places[ordered], prepend=-np.inf) > _SAME * (high - low)]
    return _Roots(places[kept], which[kept], slopes[kept])


def _roots(pdf: Edged, scope: Scope, name: str, span: Span) -> _Roots:
    """The latest are kept, since most steps of a fit leave the edges where they are."""
    motion = pdf.motion
    idle = motion.varying - motion.movers
    values = [plain(scope.values[key]) for key in pdf.variables if key in scope.values and key not in idle]
    if values != motion.roots_at or len(motion.roots) > _MOST_KEPT:
        motion.roots = Memo()
        motion.roots_at = values
    return motion.roots.once((name, span), lambda: _find_roots(pdf, scope.alone().without_derivatives(), name, span))


def edge_places(pdf: Edged, scope: Scope, name: str, span: Span) -> Array:
    """The edges within the span that free parameters move, in rising order."""
    return _roots(pdf, scope, name, span).places if pdf.motion.movers else np.zeros(0)


def edge_motion(pdf: Edged, scope: Scope, name: str, span: Span) -> Numeric:
    """Zeros with the derivatives of these edges. Each step of Newton's method gets one more order right."""
    roots = _roots(pdf, scope, name, span)
    motion: Numeric = np.zeros(len(roots.places))
    orders = 2 if any(getattr(scope.values[mover], "second", None) is not None for mover in pdf.motion.movers) else 1
    for _ in range(orders if roots.places.size else 0):
        values = _chosen(_switches_at(pdf, scope, name, roots.places + motion), roots.which)
        motion = motion - (values - plain(values)) / roots.slopes
    return motion


class Warp:
    """A map of an observable that is the identity at the present parameters, and has the derivatives of the edges.

    It is straight between the edges and the ``fixed`` places, which include the ends of the span.
    """

    def __init__(self, pdf: Edged, scope: Scope, name: str, fixed: Array) -> None:
        span = float(fixed.min()), float(fixed.max())
        self._same = _SAME * (span[1] - span[0])
        self._places = edge_places(pdf, scope, name, span)
        self._free = self._apart(self._places, np.unique(fixed))
        anchors = np.concatenate([self._places[self._free], np.unique(fixed)])
        self._order = np.argsort(anchors)
        self._anchors = anchors[self._order]
        self._motion = edge_motion(pdf, scope, name, span) if self._free.any() else 0.0

    def _apart(self, places: Array, others: Array) -> Array:
        """Which places have none of the rising ``others`` close by."""
        apart: Array = np.searchsorted(others, places - self._same) == np.searchsorted(others, places + self._same)
        return apart

    def hints(self, others: Array) -> Array:
        """The edges, and those of the other hints that leave no sliver of a panel beside one."""
        return np.concatenate([self._places[self._free], others[self._apart(others, self._places)]])

    def _at_anchors(self, terms: Array) -> Array:
        moving = np.broadcast_to(terms, self._places.shape)[self._free]
        spread: Array = np.append(moving, np.zeros(len(self._anchors) - len(moving)))[self._order]
        return spread

    def at(self, points: Array) -> tuple[Numeric, Numeric]:
        """How the points move, and by what factor the lengths around them grow."""
        if not isinstance(self._motion, Jet):
            return 0.0, 1.0
        motion = linear(self._at_anchors, self._motion)
        pieces = (np.searchsorted(self._anchors, points, "right") - 1).clip(0, len(self._anchors) - 2)
        shift = linear(lambda terms: np.interp(points, self._anchors, terms), motion)
        growth = linear(lambda terms: (np.diff(terms) / np.diff(self._anchors))[pieces], motion)
        return shift, 1 + growth


def integrate_following_edges(pdf: Edged, function: Integrand, scope: Scope, name: str, ends: Ends) -> Numeric:
    """The integral of a function that has the edges of the pdf."""

    def wants_derivatives(at: Scope) -> bool:
        return any(isinstance(at.values[mover], Jet) for mover in pdf.motion.movers)

    hints = pdf.hints(scope, name)
    if scope.observables[name].states:
        return integrate(function, scope, name, ends, hints)
    if roots := slanted_roots(pdf, scope, name, hints):
        return integrate_between_cuts(function, scope, name, ends, [*roots, *np.unique(hints)])
    if not wants_derivatives(scope):
        return integrate(function, scope, name, ends, hints)
    warp = Warp(pdf, scope, name, np.append(*ends))

    def warped(inner: Scope) -> Numeric:
        if not wants_derivatives(inner):
            return function(inner)
        shift, stretch = warp.at(np.asarray(inner.points[name]))
        return function(inner.at({name: inner.points[name] + shift})) * stretch

    return integrate(warped, scope, name, ends, warp.hints(hints))
