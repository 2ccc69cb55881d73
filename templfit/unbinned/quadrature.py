"""Checked numerical integrals: Gauss-Legendre panels that are split until a Lobatto rule agrees with them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.jets import Jet, Value, linear, plain
from templfit.unbinned.scope import Scope
from templfit.unbinned.variables import Category

Integrand = Callable[[Scope], Value]
TOLERANCE = 1e-9  # on the cruder rule; the other is several digits better
LARGEST = "largest"  # the key under which a scope notes its largest array of nodes
MAX_NUMBERS = 50_000_000
_ORDER, _SPLIT, _ROUNDS = 10, 4, 24


def gauss_rule(order: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def _lobatto_rule(order: int) -> tuple[Array, Array]:
    """It has nodes at the ends, where a Gauss rule would not see a step. They lie just inside the panel."""
    last = np.eye(order)[-1]
    nodes = np.concatenate([[-1], legendre.legroots(legendre.legder(last)), [1]])
    return (nodes * (1 - 1e-10) + 1) / 2, 1 / (order * (order - 1) * legendre.legval(nodes, last) ** 2)


_GAUSS, _LOBATTO = gauss_rule(_ORDER), _lobatto_rule(9)


def values_alone(scope: Scope) -> Scope:
    if not any(isinstance(item, Jet) for item in (*scope.values.values(), *scope.points.values())):
        return scope
    values, points = ({name: plain(item) for name, item in own.items()} for own in (scope.values, scope.points))
    return Scope(
        values, scope.observables, points, scope.ndim, scope.known.setdefault("values alone", {}), scope.narrowest
    )


def leading(scope: Scope, values: Array) -> Array:
    """A list as an array on a new leading axis."""
    return values.reshape(-1, *[1] * scope.ndim)


def _by_panel(
    function: Integrand, scope: Scope, name: str, starts: Array, ends: Array, rule: tuple[Array, Array]
) -> Value:
    """The integral over each panel. ``starts`` and ``ends`` have the panels on their leading axis."""
    (nodes, weights), widths = rule, ends - starts
    points = (starts + widths * nodes.reshape(-1, *[1] * starts.ndim)).reshape(-1, *widths.shape[1:])
    size = np.prod(np.broadcast_shapes(points.shape, *map(np.shape, scope.points.values())))
    if size > MAX_NUMBERS:
        raise InputError(f"a numerical integral over {name!r} needs more than the limit of {MAX_NUMBERS:,} points")
    result = function(scope.at({name: points}))
    scope.known[LARGEST] = max(scope.known.get(LARGEST, 0), np.size(plain(result)))

    def summed(values: Any) -> Array:
        values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), points.shape))
        total: Array = (weights @ values.reshape(len(nodes), -1)).reshape(len(widths), *values.shape[1:]) * widths
        return total

    return linear(summed, result)


def panels(
    function: Integrand,
    scope: Scope,
    name: str,
    span: tuple[float, float],
    hints: Array,
    tolerance: float = TOLERANCE,
    least: int = 12,
) -> tuple[Array, bool]:
    """Edges between which the Gauss rule is accurate for every point of the scope, and whether that was reached."""
    (low, high), scope = span, values_alone(scope)
    edges = np.unique(np.concatenate([np.linspace(low, high, least + 1), hints[(hints > low) & (hints < high)]]))
    starts, ends, settled, remaining = edges[:-1], edges[1:], 0.0, 0.0
    for _ in range(_ROUNDS):
        fine, crude = (
            _by_panel(function, scope, name, leading(scope, starts), leading(scope, ends), rule)
            for rule in (_GAUSS, _LOBATTO)
        )
        total = settled + np.abs(fine).sum(axis=0)
        errors = (np.abs(fine - crude) / (total + 1e-9 * np.max(total) + 1e-300)).reshape(len(starts), -1).max(axis=1)
        rough = errors > tolerance
        remaining = errors[rough].sum()
        rough &= ends - starts > 1e-13 * np.maximum(np.abs(starts), np.abs(ends))
        if not rough.any():
            break
        settled = settled + np.abs(fine[~rough]).sum(axis=0)
        cuts = np.linspace(starts[rough], ends[rough], _SPLIT + 1)
        starts, ends, edges = cuts[:-1].ravel(), cuts[1:].ravel(), np.union1d(edges, cuts)
    return edges, bool(remaining < 1e-3)


def nodes_and_weights(edges: Array, order: int = _ORDER) -> tuple[Array, Array]:
    (nodes, weights), widths = gauss_rule(order), np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def integrate(function: Integrand, scope: Scope, name: str, ends: tuple[Any, Any], hints: Array) -> Value:
    """The integral over one observable, or the sum over a category; NaN if the check fails."""
    (low, high), observable = ends, scope.observables[name]
    scope = scope.at({}, max(np.ndim(low), np.ndim(high)))
    if isinstance(observable, Category):
        codes = leading(scope, observable.codes)
        inside = (codes > low) & (codes < high)
        return linear(lambda values: (values * inside).sum(axis=0), function(scope.at({name: codes})))
    edges, accurate = panels(function, scope, name, (np.min(low), np.max(high)), hints)
    if len(edges) < 2:
        return 0.0 * (high - low)
    if np.size(low) + np.size(high) == 2 or any(
        np.size(plain(v)) > 1 for key, v in scope.points.items() if key != name
    ):
        cuts = np.clip(leading(scope, edges), low, high)
        total = linear(lambda parts: parts.sum(axis=0), _by_panel(function, scope, name, cuts[:-1], cuts[1:], _GAUSS))
    else:  # Many ranges of one function share their panels.
        edges = np.unique(np.concatenate([edges, np.ravel(low), np.ravel(high)]))
        first, last = np.searchsorted(edges, low), np.searchsorted(edges, high)

        def between(parts: Array) -> Any:
            # A sum from the nearer end keeps the digits of a tail.
            below, above = np.append(0, parts.cumsum()), np.append(parts.ravel()[::-1].cumsum()[::-1], 0)
            return np.where(
                abs(below[last]) < abs(above[first]), below[last] - below[first], above[first] - above[last]
            )

        cuts = leading(scope, edges)
        total = linear(between, _by_panel(function, scope, name, cuts[:-1], cuts[1:], _GAUSS))
    return total if accurate else total * np.nan


def solve_rising(function: Callable[[Array], tuple[Array, Array]], low: Array, high: Array) -> Array:
    """The roots of rising functions within brackets. ``function`` gives values and slopes."""
    x, precision, stride = (low + high) / 2, 1e-13 * (high - low), high - low
    for _ in range(100):
        value, slope = function(x)
        low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
        newton = x - value / slope
        trusted = (newton >= low) & (newton <= high) & (np.abs(newton - x) <= np.maximum(stride / 2, precision))
        following = np.where(trusted, newton, (low + high) / 2)
        x, stride = following, np.abs(following - x)
        if (stride <= 100 * precision).all():
            break
    return np.asarray(x)
