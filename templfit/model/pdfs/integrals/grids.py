"""Integrals over several observables on a grid, with no more nodes along each than the integrand needs.

The rule for one observable is fitted to checked integrals along some lines through the box, and tested on others.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError, listing
from templfit.expression.jets import Jet, Numeric, linear, plain
from templfit.model.pdfs.quadrature import GAUSS, MAX_NUMBERS, REMEDY, TOLERANCE, Integrand, gauss_rule, leading, mesh
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.variables import Category

Hints = Callable[[Scope, str], Array]

_ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24)
_TESTED = 10  # lines on which a rule is only tested
_RANDOM = 12  # lines to which it is fitted,
_HIGHEST = 8  # besides these through the largest values
_TRIED = 4096  # among so many points at hints
_SLACK = 30  # how much worse a rule may be on the lines of its test
_EVEN_PANELS = (2, 4, 8, 16)  # They are added in turn, if a feature lies elsewhere on each line.
_MOST_PANELS = 200
_MOST_MISSES = 8  # More show a border that no grid follows.
_ENDS_AT_ONCE = 8
_MOST_CUTS = 500  # ends of ranges along one observable
_LOOSE = 1e-6  # the tolerance where the usual one would need more than
_MANY_NODES = 1_000_000
_BLOCK = 100_000  # values that are computed at once


class Rule(NamedTuple):
    nodes: Array
    weights: Array


class _Panel(NamedTuple):
    low: float
    high: float
    order: int
    is_warped: bool

    def rule(self) -> Rule:
        nodes, weights = unit_rule(self.order, self.is_warped)
        return Rule(self.low + (self.high - self.low) * nodes, (self.high - self.low) * weights)


@cache
def unit_rule(order: int, is_warped: bool) -> Rule:
    """A warped one is Gauss's in an angle whose cosine is the place. So a root at an end, as in a sine, is smooth."""
    nodes, weights = gauss_rule(order)
    if not is_warped:
        return Rule(nodes, weights)
    return Rule((1 - np.cos(np.pi * nodes)) / 2, weights * np.sin(np.pi * nodes) * np.pi / 2)


def _joined(panels: Sequence[_Panel]) -> Rule:
    return Rule(*np.hstack([panel.rule() for panel in panels]))


class Lines:
    """An integrand along the observable ``name``, at a few values of the others and of its conditions."""

    def __init__(self, function: Integrand, hints: Hints, scope: Scope, box: Box, name: str) -> None:
        self._function = function
        self._name = name
        rng = np.random.default_rng(0)
        tilted = {key: _tilted(value, rng) for key, value in scope.values.items()}
        bare = Scope(tilted, scope.observables, scope.shared, scope.narrowest, ndim=2)
        places = {key: hints(scope.without_derivatives(), key) for key in box}
        self._scope = bare.at(_lines(function, scope, box, places, rng))
        low, high = box[name]
        found = mesh(self._values, self._scope.without_derivatives(), name, (float(low), float(high)), places[name])
        self._edges = found.edges
        self.has_poles = bool(found.cores)
        self._is_regular = found.accurate and not found.cores and len(found.edges) > 1
        parts = self._integrals([_Panel(*ends, len(GAUSS[0]), False) for ends in itertools.pairwise(found.edges)])
        self.has_values = bool(np.isfinite(parts).all())
        self._below = np.concatenate([np.zeros_like(parts[:1]), parts.cumsum(axis=0)])
        sizes = np.abs(parts).sum(axis=0)
        self._sizes = sizes + TOLERANCE * sizes.max() + np.finfo(float).tiny
        self.width = sizes.shape[-1]  # how many values the integrand has at a point

    def rule(self, tolerance: float, least: int = 0, cuts: Array | None = None) -> Rule | None:
        """With at least so many nodes, spread evenly, and accurate between any ``cuts``. None if none will do."""
        panels = self._fitted(tolerance) if self._is_regular and self.has_values else None
        if panels is None:
            return None
        low, high = self._edges[[0, -1]]
        borders = [low, *(panel.high for panel in panels)]
        for count in (1, *_EVEN_PANELS):
            if count > 1:
                edges = np.union1d(borders, np.linspace(low, high, count + 1))
                warps = [any(old.is_warped and old.low <= start < old.high for old in panels) for start in edges[:-1]]
                panels = list(map(_Panel, edges[:-1], edges[1:], itertools.repeat(_ORDERS[-1]), warps))
            errors = np.abs(self._integrals(panels).sum(axis=0) - self._below[-1])
            if (errors <= _SLACK * tolerance * self._sizes).all():
                panels = panels if cuts is None else self._split(panels, cuts, tolerance)
                return _joined([_dense(panel, least / (high - low)) for panel in panels])
        return None

    def _split(self, panels: Sequence[_Panel], cuts: Array, tolerance: float) -> list[_Panel]:
        """Each part gets the lowest order that agrees with the highest."""
        parts = [
            _Panel(*ends, _ORDERS[-1], panel.is_warped)
            for panel in panels
            for ends in itertools.pairwise(np.unique(cuts.clip(panel.low, panel.high)))
        ]
        best = self._integrals(parts)
        for order, is_warped in itertools.product(_ORDERS[-2::-1], (True, False)):
            cheaper = [part._replace(order=order, is_warped=is_warped) for part in parts]
            errors = (np.abs(self._integrals(cheaper) - best) / self._sizes).max(axis=(1, 2))
            parts = [new if error <= tolerance else old for new, old, error in zip(cheaper, parts, errors, strict=True)]
        return parts

    def _fitted(self, tolerance: float) -> list[_Panel] | None:
        """Each panel reaches as far as the highest order can, and then gets the lowest that will do."""
        last = len(self._edges) - 1
        panels: list[_Panel] = []
        misses = 0  # panels that fail on the lines of the test
        start = 0
        while start < last and len(panels) < _MOST_PANELS and misses <= _MOST_MISSES:
            end = self._reach(start, tolerance)
            choices, errors = self._tried(start, [(end, order) for order in _ORDERS])
            is_accurate = errors[:, _TESTED:].max(axis=1) <= tolerance
            best = int(is_accurate.argmax()) if is_accurate.any() else len(choices) - 2
            panels.append(choices[best])
            misses += errors[best].max() > _SLACK * tolerance
            start = end
        return panels if start == last else None

    def _reach(self, start: int, tolerance: float) -> int:
        """The number of the farthest edge, found among ever closer ones."""
        reached = start + 1
        limit = len(self._edges) - 1
        while reached < limit:
            ends = np.unique(np.linspace(reached + 1, limit, _ENDS_AT_ONCE).astype(int)).tolist()
            _, errors = self._tried(start, [(end, _ORDERS[-1]) for end in ends])
            best = errors[:, _TESTED:].max(axis=1).reshape(len(ends), 2).min(axis=1)
            reached = max([reached, *itertools.compress(ends, best <= tolerance)])
            limit = min([limit, *(end - 1 for end in ends if end > reached)])
        return reached

    def _tried(self, start: int, choices: Sequence[tuple[int, int]]) -> tuple[list[_Panel], Array]:
        """A plain and a warped panel for each edge and order, and their errors [panels, lines]."""
        low = self._edges[start]
        panels = [_Panel(low, self._edges[end], order, warp) for end, order in choices for warp in (False, True)]
        wanted = self._below[np.repeat([end for end, _ in choices], 2)] - self._below[start]
        return panels, (np.abs(self._integrals(panels) - wanted) / self._sizes).max(axis=2)

    def _integrals(self, panels: Sequence[_Panel]) -> Array:
        """[panels, lines, values]"""
        nodes, weights = _joined(panels)
        values = self._values(self._scope.at({self._name: nodes[:, None, None]})) * weights[:, None, None]
        return np.add.reduceat(values, np.cumsum([0, *(panel.order for panel in panels[:-1])]))

    def _values(self, at: Scope) -> Array:
        """[nodes, lines, values]. A rule must suit the derivatives too, which can have features of their own."""
        result = self._function(self._scope.at({self._name: at.points[self._name]}))
        zeros = np.zeros((np.size(plain(at.points[self._name])), _TESTED + _RANDOM + _HIGHEST, 1))
        values: Array = plain(result) + zeros
        if not isinstance(result, Jet):
            return values
        changes = np.nan_to_num(sum([*result.first.values(), *(result.second or {}).values()]))
        return np.concatenate([values, values + changes], axis=-1)


def _tilted(value: Numeric, rng: np.random.Generator) -> Numeric:
    """With derivatives along one random direction, which stand for all."""
    if not isinstance(value, Jet):
        return value
    return Jet(value.value, {0: rng.uniform(0.1, 0.3)}, {})


def _dense(panel: _Panel, density: float) -> _Panel:
    return panel._replace(order=max(panel.order, math.ceil(density * (panel.high - panel.low))))


def _lines(
    function: Integrand, scope: Scope, box: Box, hints: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """[lines, 1] for each observable."""
    random = _TESTED + _RANDOM
    conditions = np.broadcast_arrays(*map(plain, scope.points.values()))
    rows = rng.integers(conditions[0].size if conditions else 1, size=_TRIED)
    points = {name: column.flat[rows] for name, column in zip(scope.points, conditions, strict=True)}
    for name, (low, high) in box.items():
        item = scope.observables[name]
        points[name] = rng.choice(item.codes, _TRIED) if isinstance(item, Category) else rng.uniform(low, high, _TRIED)
        inside = hints[name][(hints[name] > low) & (hints[name] < high)]
        if inside.size and not item.states:
            # Just beside a hint, since a formula is often 0 / 0 right at it.
            points[name][random:] = rng.choice(inside, _TRIED - random) + TOLERANCE * (points[name][random:] - low)
    columns = {name: column[:, None] for name, column in points.items()}
    values = np.abs(plain(function(scope.without_derivatives().alone().at(columns)))) + np.zeros((_TRIED, 1))
    highest = random + np.argsort(np.nan_to_num(values).max(axis=1)[random:])[-_HIGHEST:]
    return {name: column[np.append(np.arange(random), highest)] for name, column in columns.items()}


def grid_integral(function: Integrand, hints: Hints, scope: Scope, box: Box) -> Numeric | None:
    """None if no grid suits the integrand."""
    cuts = {name: np.union1d(*ends) for name, ends in box.items() if any(map(np.ndim, ends))}
    spans = {name: (np.min(low), np.max(high)) for name, (low, high) in box.items()}
    has_conditions = any(np.ndim(plain(points)) for points in scope.points.values())
    if cuts and (has_conditions or max(map(len, cuts.values())) > _MOST_CUTS):
        return None
    if any(low >= high for low, high in spans.values()):
        return np.zeros(np.broadcast_shapes(*(np.shape(end) for ends in box.values() for end in ends)))
    along = {name: Lines(function, hints, scope, spans, name) for name in box}
    if not all(lines.has_values for lines in along.values()):
        return np.nan
    width = max(lines.width for lines in along.values())
    width *= math.prod(np.broadcast_shapes(*(np.shape(plain(points)) for points in scope.points.values())))
    for tolerance, most in ((TOLERANCE, _MANY_NODES), (_LOOSE, MAX_NUMBERS)):
        rules = {name: rule for name, lines in along.items() if (rule := lines.rule(tolerance, cuts=cuts.get(name)))}
        if len(rules) == len(box) and math.prod(len(rule.nodes) for rule in rules.values()) <= most:
            if cuts:
                return _over_many_boxes(function, scope.alone().at(scope.points), box, rules, cuts)
            return _summed(function, scope, rules, width)
    if len(box) > 2 and not any(lines.has_poles for lines in along.values()):
        # One checked integral inside another would fail too, but only after minutes.
        raise InputError(
            f"no grid of up to {MAX_NUMBERS:,} points integrates the pdf over {listing(list(map(repr, box)))}, "
            f"as at a slanted or curved border; {REMEDY}"
        )
    return None


def _over_many_boxes(
    function: Integrand, scope: Scope, box: Box, rules: Mapping[str, Rule], cuts: Mapping[str, Array]
) -> Numeric:
    """One grid gives the integral below every corner."""
    up_to_cuts = {
        name: Rule(nodes, weights * (nodes < cuts[name][:, None]) if name in cuts else weights)
        for name, (nodes, weights) in rules.items()
    }
    ends = [[cuts[name].searchsorted(end) for end in box[name]] for name in reversed(list(rules)) if name in cuts]
    return linear(partial(between_corners, ends), _summed(function, scope, up_to_cuts, 1))


def _summed(function: Integrand, scope: Scope, rules: Mapping[str, Rule], width: int) -> Numeric:
    """In blocks, which are slices along the longest rule."""
    size = width * math.prod(len(rule.nodes) for rule in rules.values())
    longest = max(rules, key=lambda name: len(rules[name].nodes))
    nodes, weights = rules[longest]
    if size > _BLOCK and len(nodes) > 1:
        halves = [
            Rule(nodes[half], weights[..., half]) for half in (slice(len(nodes) // 2), slice(len(nodes) // 2, None))
        ]
        first, second = (_summed(function, scope, {**rules, longest: half}, width) for half in halves)
        return first + second
    for name, rule in rules.items():
        scope = scope.at({name: leading(scope, rule.nodes)})
    return linear(partial(_contracted, [rule.weights for rule in rules.values()][::-1], scope.ndim), function(scope))


def _contracted(weights: Sequence[Array], ndim: int, given: Plain) -> Plain:
    """Along the leading axes, of which the values may lack some. Weights with rows add an axis at the end."""
    values = np.array(given, ndmin=ndim, copy=None)
    for along in weights:
        used = along.sum(axis=-1, keepdims=True) if len(values) == 1 else along
        values = np.einsum("n...,n->..." if along.ndim == 1 else "n...,rn->...r", values, used)
    return values[()]


def between_corners(ends: Sequence[Sequence[Array]], below: Array) -> Plain:
    """The contents of boxes, from what lies ``below`` each corner. Each axis has positions for both ``ends``."""
    total: Plain = 0.0
    for sides in itertools.product((0, 1), repeat=len(ends)):
        corner = tuple(pair[side] for pair, side in zip(ends, sides, strict=True))
        total = total + (-1) ** sides.count(0) * below[corner]
    return total
