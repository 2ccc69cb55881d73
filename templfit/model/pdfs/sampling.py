"""Drawing events by inverting the CDF, one observable after another, so that no peak is too narrow."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.base.caching import cached_property
from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.poles import Core
from templfit.model.pdfs.quadrature import mesh, solve_rising
from templfit.model.pdfs.scope import Box, Scope, without
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Category, Span

_CELLS_PER_PANEL = 64
_GUIDES = 2**14  # A power of 2, so that products with it are exact.
_CHUNK = 2048  # events with conditions that are drawn at once
_BLOCK = 100_000  # and without
_MISSED = 1e-7  # of the probability; Newton's method ends farther from its target only beside a pole
NEGLIGIBLE = 1e-4  # A fit that ends at a wall may dip this far below 0 between the points that are watched.


Columns = Mapping[str, Array]


class Drawable(Hashable, Protocol):
    """A pdf, as far as drawing from it goes."""

    @property
    def observables(self) -> Names: ...
    def evaluate(self, scope: Scope, over: Names, box: Box) -> Numeric: ...
    def hints(self, scope: Scope, name: str) -> Array: ...
    def parts(self, scope: Scope) -> Sequence[tuple["Drawable", Numeric]]: ...
    def draw_together(self, scope: Scope, box: Box, count: int, rng: np.random.Generator) -> dict[str, Array]: ...
    def draw_directly(self, scope: Scope, over: Names, count: int, rng: np.random.Generator) -> dict[str, Array]: ...
    def stages(self, over: Names) -> Sequence[tuple["Drawable", Names]]: ...


def draw(
    pdf: Drawable, scope: Scope, over: Names, given: Columns, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """``count`` values of each observable in ``over``, one for each row of ``given``."""
    if not count:
        return {name: np.zeros(0) for name in sorted(over)}
    if count > _BLOCK:
        blocks = []
        for first in range(0, count, _BLOCK):
            rows = slice(first, min(first + _BLOCK, count))
            blocks.append(draw(pdf, scope, over, _rows(given, rows), rows.stop - first, rng))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    stages = pdf.stages(over)
    if stages != [(pdf, over)]:
        columns: dict[str, Array] = {}
        for factor, names in stages:
            columns |= draw(factor, scope, names, {**given, **columns}, count, rng)
        return columns | _draw_flat(scope, over.difference(columns), count, rng)
    parts = pdf.parts(scope.at(given))
    if parts[0][0] is not pdf and all(np.all(share >= 0) for _, share in parts):
        return _draw_mixture(parts, scope, over, given, count, rng)
    described = over & pdf.observables
    columns = pdf.draw_directly(scope, described, count, rng)
    columns = columns or _draw_in_box(pdf, scope, scope.whole(described), given, count, rng)
    return columns | _draw_flat(scope, over - described, count, rng)


def draw_along(pdf: Drawable, scope: Scope, name: str, span: Span, count: int, rng: np.random.Generator) -> Array:
    """Of a pdf's only observable, from one table of the whole pdf. That pays if the scope serves many samples."""
    return _draw_one(pdf, scope, {name: span}, name, {}, rng.random(count))


def _rows(columns: Columns, rows: slice | Array) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def _draw_mixture(
    parts: Sequence[tuple[Drawable, Numeric]],
    scope: Scope,
    over: Names,
    given: Columns,
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Each event from one of the parts."""
    below = np.cumsum([np.broadcast_to(plain(share), count) for _, share in parts], axis=0)
    choices = (rng.random(count) * below[-1] > below).sum(axis=0)
    columns = {name: np.empty(count) for name in sorted(over)}
    for choice, (part, _) in enumerate(parts):
        rows = np.flatnonzero(choices == choice)
        for name, drawn in draw(part, scope, over, _rows(given, rows), len(rows), rng).items():
            columns[name][rows] = drawn
    return columns


def draw_in_ranges(
    pdf: Drawable,
    scope: Scope,
    over: Names,
    boxes: Sequence[Box],
    given: Columns,
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """As ``draw``, within ``boxes`` that do not overlap, however little of the pdf they hold."""
    shares = np.array([pdf.evaluate(scope.at(given), over, box) + np.zeros(count) for box in boxes])
    choices = choose(pdf, shares, rng.random(count))
    columns = {name: np.empty(count) for name in sorted(over)}
    for choice in np.unique(choices):
        rows = np.flatnonzero(choices == choice)
        for name, drawn in _draw_in_box(pdf, scope, boxes[choice], _rows(given, rows), len(rows), rng).items():
            columns[name][rows] = drawn
    return columns


def choose(pdf: Drawable, shares: Numeric, levels: Array) -> Array:
    """For each level, an index along the first axis of ``shares``."""
    below = _checked(pdf, shares).cumsum(axis=0)
    if not (below[-1] > 0).all():
        raise InputError(f"{pdf!r} is 0 throughout the range in which events are to be drawn")
    if below.ndim == 1:
        return np.asarray(below.searchsorted(levels * below[-1]))
    choices: Array = (levels * below[-1] > below).sum(axis=0)
    return choices


def _draw_in_box(
    pdf: Drawable, scope: Scope, box: Box, given: Columns, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    columns = pdf.draw_together(scope, box, count, rng) if pdf.observables.isdisjoint(given) else {}
    for name in sorted(box.keys() - columns, key=lambda name: (not scope.observables[name].states, name)):
        known = {key: column for key, column in {**given, **columns}.items() if key in pdf.observables or key in box}
        columns[name] = _draw_one(pdf, scope, box, name, known, rng.random(count))
    return columns


def _draw_flat(scope: Scope, names: Names, count: int, rng: np.random.Generator) -> dict[str, Array]:
    columns = {}
    for name in sorted(names):
        observable = scope.observables[name]
        if isinstance(observable, Category):
            columns[name] = rng.choice(observable.codes, count)
        else:
            columns[name] = rng.uniform(observable.low, observable.high, count)
    return columns


def _draw_one(pdf: Drawable, scope: Scope, box: Box, name: str, known: Columns, levels: Array) -> Array:
    """One observable where the ``known`` ones have their values, wherever in the box the remaining ones are."""
    item = scope.observables[name]
    if not known and not item.states:
        spans = tuple((key, float(low), float(high)) for key, (low, high) in box.items())
        table = scope.known.once((pdf, name, spans), lambda: _Table.of(pdf, scope, box, name))
        return table.quantiles(levels)
    later = {key: ends for key, ends in box.items() if key not in known and key != name}
    drawn = np.empty(len(levels))
    for first in range(0, len(levels), _CHUNK):
        rows = slice(first, first + _CHUNK)
        at = scope.at(_rows(known, rows), 1)
        if isinstance(item, Category):
            codes = item.codes[(item.codes > box[name][0]) & (item.codes < box[name][1])]
            shares = pdf.evaluate(at.at({name: codes[:, None]}), Names(box), later) + np.zeros((len(codes), 1))
            drawn[rows] = codes[choose(pdf, shares, levels[rows])]
        else:
            drawn[rows] = _invert(pdf, at, box, name, later, levels[rows])
    return drawn


def _invert(pdf: Drawable, scope: Scope, box: Box, name: str, later: Box, levels: Array) -> Array:
    """The quantile at each level, with conditions of its own."""
    over = Names(box)
    low, high = box[name]
    total = _checked(pdf, pdf.evaluate(scope, over, {**later, name: (low, high)}))

    def excess(x: Array) -> Array:
        return np.asarray(pdf.evaluate(scope, over, {**later, name: (low, x)}) - levels * total)

    def excess_and_slope(x: Array) -> tuple[Array, Array]:
        density = plain(pdf.evaluate(scope.at({name: x}), over, later))
        return excess(x), _checked(pdf, np.where(np.isfinite(density), density, 0.0))

    lows, highs = (np.full(len(levels), end) for end in (low, high))
    found = solve_rising(excess_and_slope, lows, highs)
    if (np.abs(excess(found)) <= _MISSED * total).all():
        return found
    below, above = _bisect_floats(excess, lows, highs)
    density = plain(pdf.evaluate(scope.at({name: above}), over, later))
    return np.where((density > 0) & (density < np.inf), above, below)


def _bisect_floats(rising: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    """The floats on either side of each root. Halving their number, not the distance, resolves a pole at 0."""

    def rank(x: Array) -> Array:
        ranks: Array = np.abs(x).view(np.int64) * np.where(x < 0, -1, 1)
        return ranks

    def ranked(ranks: Array) -> Array:
        floats: Array = np.copysign(np.maximum(np.abs(ranks).view(float), np.finfo(float).tiny), ranks)
        return floats

    below = rank(low)
    above = rank(high)
    while (below + 1 < above).any():
        middle = below // 2 + above // 2 + (below & above & 1)
        is_below = rising(ranked(middle)) < 0
        below = np.where(is_below, middle, below)
        above = np.where(is_below, above, middle)
    return ranked(below), ranked(above)


@dataclass(frozen=True)
class _Table:
    """Fine cells have their exact probabilities. Within each the density is a straight line, or at a pole a power."""

    edges: Array
    below: Array  # the probability below each edge
    tilts: Array
    cores: Sequence[Core]

    @staticmethod
    def of(pdf: Drawable, scope: Scope, box: Box, name: str) -> "_Table":
        over = Names(box)
        later = without(box, name)
        low, high = box[name]
        found = mesh(
            lambda inner: pdf.evaluate(inner, over, later),
            scope,
            name,
            (float(low), float(high)),
            pdf.hints(scope, name),
        )
        panels = len(found.edges) - 1
        cells = _CELLS_PER_PANEL // (8 if later else 1) * panels
        edges = np.interp(np.linspace(0, panels, 2 * cells + 1), np.arange(panels + 1), found.edges)
        halves = _checked(pdf, pdf.evaluate(scope, over, {**later, name: (edges[:-1], edges[1:])})).reshape(-1, 2)
        shares = halves.sum(axis=1)
        tilts = np.nan_to_num(2 * (halves[:, 1] - halves[:, 0]) / shares).clip(-1, 1)
        if not shares.sum() > 0:
            raise InputError(f"{pdf!r} is 0 throughout the range in which events are to be drawn")
        return _Table(edges[::2].copy(), np.append(0, shares.cumsum() / shares.sum()), tilts, found.cores)

    @cached_property
    def _guide(self) -> Array:
        """The cell at each of many even levels."""
        passed = np.bincount(np.ceil(self.below[1:-1] * _GUIDES).astype(int), minlength=_GUIDES)
        return passed.cumsum()

    def _cells(self, levels: Array) -> Array:
        """A search takes longer than all the rest, so only the levels near an edge get one."""
        cells: Array = self._guide.take((levels * _GUIDES).astype(int))
        (beyond,) = (self.below[1:].take(cells) <= levels).nonzero()
        cells[beyond] = self.below[1:-1].searchsorted(levels[beyond], "right")
        return cells

    def quantiles(self, levels: Array) -> Array:
        cell = self._cells(levels)
        below = self.below.take(cell)
        level = (levels - below) / (self.below[1:].take(cell) - below)
        flat = 1 - self.tilts.take(cell)
        part = 2 * level / (flat + np.sqrt(flat * flat + 4 * (1 - flat) * level) + 1e-300)
        start = self.edges.take(cell)
        drawn: Array = start + np.minimum(part, 1.0) * (self.edges[1:].take(cell) - start)
        for core in self.cores:
            at_pole, at_reach = np.interp([core.pole, core.pole + core.reach], self.edges, self.below)
            shares = (levels - at_pole) / (at_reach - at_pole)
            inside = (shares >= 0) & (shares < 1)
            drawn[inside] = core.quantile(shares[inside])
        return drawn


def _checked(pdf: Drawable, values: Numeric) -> Array:
    probabilities = plain(values)
    if not np.minimum(probabilities, 0).sum() >= -NEGLIGIBLE * max(np.abs(probabilities).sum(), 1):
        raise InputError(f"{pdf!r} is negative or not a number in part of its range, so no events can be drawn from it")
    checked: Array = np.maximum(probabilities, 0)
    return checked
