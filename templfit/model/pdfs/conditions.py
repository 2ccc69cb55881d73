"""An integral that differs from event to event, but smoothly, is computed at a few conditions and interpolated.

Its logarithm is a Chebyshev series in each *cell* of the conditions. A cell is split until its series has converged
and agrees with further integrals. Where few events are left in a cell, each gets an integral of its own.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, linear, plain
from templfit.model.pdfs.quadrature import LARGEST, TOLERANCE, Integrand
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.switches import Edged
from templfit.model.pdfs.variables import Span

Key = TypeVar("Key")
Values = Callable[[Array], Numeric]  # from columns [conditions, events]; each derivative has a number for every event
Cell = tuple[Span, ...]  # by condition; the ends are equal where all its events have one value

_NODES = (1, 24, 14, 8, 6)  # along each axis of a cell, by the number of conditions that vary in it
_LAST_TERMS = 2  # of a series, whose size stands for its error; one could vanish by symmetry
_SLOPE_TOLERANCE = 1e-6  # of a derivative, relative to its size
_NEGLIGIBLE_SLOPE = 1e-8  # An error below it may be rounding alone.
_EVENTS_PER_NODE = 3  # With fewer, a series does not pay.
_BLOCK = 64  # events whose quadratures stay in the cache
_GRID = 1000  # So few points may be a grid, on which each condition comes many times.
_BESIDE = 1e-9  # of a cell: a check this near to a step shows its side
_MOST_HINTS = 32
_DEEPEST = 40  # halvings of a range


def by_conditions(pdf: Edged, what: str, integral: Integrand, scope: Scope, box: Box) -> Numeric:
    """An integral over the box, at the points of the pdf's other observables. ``what`` tells it from others."""
    names = sorted(pdf.observables - box.keys())

    def interpolated(columns: Array) -> Numeric:
        key = (pdf, what, *((name, float(low), float(high)) for name, (low, high) in box.items()))
        return _Interpolation(pdf, integral, scope.alone(), names, key).of_any(columns)

    return _of_columns(interpolated, integral, scope, box, names)


def without_interpolation(integral: Integrand, scope: Scope, box: Box, names: Sequence[str]) -> Numeric:
    """The same for an integral that is not smooth in the named points."""
    return _of_columns(partial(_one_by_one, integral, scope.alone(), names), integral, scope, box, names)


def _of_columns(values_of: Values, integral: Integrand, scope: Scope, box: Box, names: Sequence[str]) -> Numeric:
    """In a trace, or if more than the named points differs between events, the integral is taken as it is."""
    points = [scope.points[name] for name in names]
    numbers = [*(end for ends in box.values() for end in ends), *map(plain, scope.values.values())]
    is_plain = all(isinstance(item, np.ndarray | float) and np.size(item) for item in points)
    if not (names and is_plain) or any(map(np.ndim, numbers)):
        return integral(scope)
    spread = np.broadcast_arrays(*map(plain, points))
    # The arrays of these quadratures do not grow with the events, so they are no reason for small chunks.
    largest = scope.known.pop(LARGEST, None)
    values = values_of(np.array(spread, float).reshape(len(names), -1))
    scope.known.pop(LARGEST, None)
    if largest:
        scope.known[LARGEST] = largest
    return linear(lambda terms: terms.reshape(spread[0].shape), values)


def _one_by_one(integral: Integrand, scope: Scope, names: Sequence[str], columns: Array) -> Numeric:
    def at(block: Array) -> Numeric:
        values = integral(scope.at(dict(zip(names, block, strict=True))))
        return linear(lambda terms: terms + np.zeros(block.shape[1]), values)

    if columns.shape[1] <= 2 * _BLOCK:
        return at(columns)
    distinct, places = _distinct(columns)
    blocks = [at(distinct[:, :_BLOCK])]
    size = _BLOCK if LARGEST in scope.known else distinct.shape[1]
    blocks += [at(distinct[:, first : first + size]) for first in range(_BLOCK, distinct.shape[1], size)]
    return linear(lambda terms: terms[places], _concatenated(blocks))


class _Series(NamedTuple):
    """Of the logarithm in one cell."""

    coefficients: Numeric  # with those of the last axis running fastest
    errors: Array  # along each axis, relative to what is allowed; not a number if there is no logarithm
    is_hopeless: bool = False  # No node has a logarithm, so smaller cells would not help.

    @property
    def is_accurate(self) -> bool:
        return bool((self.errors <= 1).all())


@dataclass(frozen=True)
class _Interpolation:
    pdf: Edged
    integral: Integrand
    scope: Scope
    names: Sequence[str]
    key: Hashable  # under which the scope keeps the series, for the next chunk of events

    def of_any(self, columns: Array) -> Numeric:
        """The latest are kept, since a quadrature or a search for quantiles asks again and again."""
        latest: tuple[Array, Numeric] | None = self.scope.known.get(self.key)
        if latest is None or not np.array_equal(latest[0], columns):
            latest = self.scope.known[self.key] = columns, self._of_new(columns)
        return latest[1]

    def _of_new(self, columns: Array) -> Numeric:
        whole = tuple(map(self.scope.span, self.names))
        lows, highs = np.transpose(whole)
        if not ((columns.min(axis=1) >= lows) & (columns.max(axis=1) <= highs)).all():
            return self._one_by_one(columns)
        if not _BLOCK < columns.shape[1] <= _GRID:
            return self._in(whole, columns)
        distinct, places = _distinct(columns)
        return linear(lambda terms: terms[places], self._in(whole, distinct))

    def _in(self, cell: Cell, columns: Array) -> Numeric:
        count = columns.shape[1]
        if count < _EVENTS_PER_NODE * _NODES[1]:
            return self._one_by_one(columns)
        cell = tuple(map(_narrowed, cell, columns))
        for name, (low, high), column in zip(self.names, cell, columns, strict=True):
            if low == high:
                continue
            if self.scope.observables[name].states:
                return _joined(columns, [(column == code, partial(self._in, cell)) for code in np.unique(column)])
            groups = [column == low, column == high]  # A step may lie just there.
            if groups[0].any() or groups[1].any():
                return _joined(columns, [(rows, partial(self._in, cell)) for rows in (*groups, ~np.any(groups, 0))])
        if count < _EVENTS_PER_NODE * math.prod(_orders(cell)):
            return self._one_by_one(columns)
        series = self._series(cell)
        if series.is_accurate:
            basis = _basis(cell, columns)
            return fn.exp(linear(lambda terms: terms @ basis, series.coefficients))
        return self._one_by_one(columns) if series.is_hopeless else self._in_halves(cell, columns, series.errors)

    def _in_halves(self, cell: Cell, columns: Array, errors: Array) -> Numeric:
        """Along the roughest axis, at a number of the pdf if there is one."""
        shares = np.ptp(cell, axis=1) / np.ptp([self.scope.span(name) for name in self.names], axis=1)
        axis = int(np.argmax(np.where(shares > 0, errors, -1) if np.ptp(errors) > 0 else shares))
        if shares[axis] < 0.5**_DEEPEST:
            return self._one_by_one(columns)
        low, high = cell[axis]
        middle = (low + high) / 2
        numbers = [number for number in self._numbers if low < number < high]
        cut = min(numbers, key=lambda number: abs(number - middle), default=middle)
        lower, upper = ((*cell[:axis], span, *cell[axis + 1 :]) for span in ((low, cut), (cut, high)))
        is_lower = columns[axis] <= cut
        return _joined(columns, [(is_lower, partial(self._in, lower)), (~is_lower, partial(self._in, upper))])

    def _one_by_one(self, columns: Array) -> Numeric:
        return _one_by_one(self.integral, self.scope, self.names, columns)

    def _series(self, cell: Cell) -> _Series:
        bare = self.scope.without_derivatives()
        if bare is self.scope:
            return self.scope.known.once((self.key, cell), partial(self._checked_series, cell))
        of_values = _Interpolation(self.pdf, self.integral, bare, self.names, self.key)._series(cell)
        if not of_values.is_accurate:
            return of_values
        return self.scope.known.once((self.key, cell), partial(self._series_with_slopes, cell))

    def _checked_series(self, cell: Cell) -> _Series:
        nodes = _nodes(cell)
        checks = self._checks(cell)
        logs = np.log(plain(self._one_by_one(np.hstack([nodes, checks]))))
        at_nodes, at_checks = np.split(logs, [nodes.shape[1]])
        if not np.isfinite(logs).all():
            return _Series(0.0, np.full(len(cell), np.nan), not np.isfinite(at_nodes).any())
        coefficients = _transform(_orders(cell)) @ at_nodes
        errors = _last_terms(cell, coefficients)
        if errors.max() <= TOLERANCE:
            errors[:] = np.abs(coefficients @ _basis(cell, checks) - at_checks).max()
        return _Series(coefficients, errors / TOLERANCE)

    def _series_with_slopes(self, cell: Cell) -> _Series:
        """A parameter may have a rough effect, though at its present value the integral is smooth."""
        coefficients = linear(_transform(_orders(cell)).dot, fn.log(self._one_by_one(_nodes(cell))))
        errors = np.zeros(len(cell))
        for slopes in coefficients.first.values() if isinstance(coefficients, Jet) else ():
            allowed = _SLOPE_TOLERANCE * np.abs(slopes).max() + _NEGLIGIBLE_SLOPE
            errors = np.maximum(errors, _last_terms(cell, np.asarray(slopes)) / allowed)
        return _Series(coefficients, errors)

    @cached_property
    def _numbers(self) -> list[float]:
        """A step or a narrow feature mostly lies at a number or a parameter of the pdf."""
        values = (plain(self.scope.values[name]) for name in self.pdf.variables if name in self.scope.values)
        return sorted({*self.pdf.numbers, *map(float, values)})

    def _checks(self, cell: Cell) -> Array:
        """What the nodes may overlook: the ends, the numbers of the pdf, and its peaks and kinks."""
        by_axis = []
        for name, (low, high) in zip(self.names, cell, strict=True):
            hints = self.pdf.hints(self.scope, name)
            hints = hints[(hints > low) & (hints < high)]
            beside = np.add.outer([low, high, *self._numbers], _BESIDE * (high - low) * np.arange(-1, 2)).ravel()
            places = np.append(beside, hints[:: 1 + len(hints) // _MOST_HINTS])
            by_axis.append(np.append(places[(places > low) & (places < high)], (low + high) / 2))
        return np.array([np.resize(places, max(map(len, by_axis))) for places in by_axis])


def _narrowed(span: Span, column: Array) -> Span:
    """By halves, so that other events mostly come to the same cell."""
    low, high = span
    least = float(column.min())
    most = float(column.max())
    if least == most:
        return least, most
    for _ in range(_DEEPEST):
        middle = (low + high) / 2
        if least <= middle <= most:
            break
        low, high = (low, middle) if most < middle else (middle, high)
    return low, high


def _orders(cell: Cell) -> tuple[int, ...]:
    varying = sum(low < high for low, high in cell)
    return tuple(_NODES[min(varying, len(_NODES) - 1)] if low < high else 1 for low, high in cell)


def _nodes(cell: Cell) -> Array:
    pairs = zip(cell, _orders(cell), strict=True)
    axes = [low + (high - low) * (chebpts1(order) + 1) / 2 for (low, high), order in pairs]
    return np.array([grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")])


@cache
def _transform(orders: tuple[int, ...]) -> Array:
    """From the values at the nodes to the coefficients."""
    return reduce(np.kron, [np.linalg.inv(chebvander(chebpts1(order), order - 1)) for order in orders])


def _basis(cell: Cell, columns: Array) -> Array:
    """[terms, events]"""
    factors = [
        chebvander((2 * column - (low + high)) / (high - low), order - 1).T
        for (low, high), order, column in zip(cell, _orders(cell), columns, strict=True)
        if low < high
    ]
    if not factors:
        return np.ones((1, columns.shape[1]))
    return reduce(lambda left, right: (left[:, None] * right).reshape(-1, columns.shape[1]), factors)


def _last_terms(cell: Cell, coefficients: Array) -> Array:
    """Their size along each axis."""
    sizes = np.abs(coefficients).reshape(_orders(cell))
    along = (np.moveaxis(sizes, axis, 0) for axis in range(len(cell)))
    return np.array([terms[-_LAST_TERMS:].max() if len(terms) > 1 else 0.0 for terms in along])


def _distinct(columns: Array) -> tuple[Array, Array]:
    """With the place of each event among them."""
    if len(columns) == 1:
        values, places = np.unique(columns[0], return_inverse=True)
        return values[None], places
    distinct, places = np.unique(columns, axis=1, return_inverse=True)
    return distinct, places.ravel()


def _joined(columns: Array, groups: Sequence[tuple[Array, Values]]) -> Numeric:
    """Each group says which events it has, and gives their values."""
    rows = [np.flatnonzero(is_member) for is_member, _ in groups]
    parts = [values(columns[:, own]) for own, (_, values) in zip(rows, groups, strict=True) if own.size]
    places = np.empty(columns.shape[1], int)
    places[np.concatenate(rows)] = np.arange(len(places))
    return linear(lambda terms: terms[places], _concatenated(parts))


def _concatenated(parts: Sequence[Numeric]) -> Numeric:
    values = [np.asarray(plain(part)) for part in parts]
    if not any(isinstance(part, Jet) for part in parts):
        return np.concatenate(values)
    jets = [part if isinstance(part, Jet) else Jet(part, {}, {}) for part in parts]

    def stacked(terms: Sequence[dict[Key, Plain]]) -> dict[Key, Plain]:
        pairs = list(zip(terms, map(np.zeros_like, values), strict=True))
        keys = dict.fromkeys(key for own in terms for key in own)
        return {key: np.concatenate([own.get(key, zeros) for own, zeros in pairs]) for key in keys}

    seconds = [jet.second for jet in jets if jet.second is not None]
    second = stacked(seconds) if len(seconds) == len(jets) else None
    return Jet(np.concatenate(values), stacked([jet.first for jet in jets]), second)
