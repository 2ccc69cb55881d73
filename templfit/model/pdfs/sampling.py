"""Drawing events by inverting the CDF, one observable after another, so that no peak is too narrow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.model.pdfs.pdf import Names, Pdf
from templfit.model.pdfs.poles import Core
from templfit.model.pdfs.quadrature import mesh, solve_rising
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.variables import Category

_CELLS_PER_PANEL = 64
_CHUNK, _BLOCK = 2048, 100_000  # events with conditions, and without
_MISSED = 1e-7  # of the probability; Newton's method ends farther from its target only beside a pole
NEGLIGIBLE = 1e-4  # A fit that ends at a wall may dip this far below 0 between the points that are watched.


def draw(
    pdf: Pdf, scope: Scope, over: Names, given: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """``count`` values of each observable in ``over``, one for each row of ``given``."""
    columns: dict[str, Array] = {}
    if count > _BLOCK:
        spans = (slice(first, min(first + _BLOCK, count)) for first in range(0, count, _BLOCK))
        blocks = [
            draw(pdf, scope, over, {k: v[own] for k, v in given.items()}, own.stop - own.start, rng) for own in spans
        ]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    if not count:
        return {name: np.zeros(0) for name in sorted(over)}
    if (stages := pdf.stages(over)) != [(pdf, over)]:
        for factor, own in [*stages, (pdf, over.difference(*(own for _, own in stages)))]:
            columns |= (
                _draw_flat(scope, own, count, rng)
                if factor is pdf
                else draw(factor, scope, own, {**given, **columns}, count, rng)
            )
        return columns
    parts = pdf.parts(scope.at(given))
    if parts[0][0] is not pdf and all(np.all(share >= 0) for _, share in parts):
        shares = np.cumsum([np.broadcast_to(share, count) for _, share in parts], axis=0)
        choices, columns = (
            (rng.random(count) * shares[-1] > shares).sum(axis=0),
            {name: np.empty(count) for name in sorted(over)},
        )
        for k, (part, _) in enumerate(parts):
            rows = np.flatnonzero(choices == k)
            for name, drawn in draw(
                part, scope, over, {key: own[rows] for key, own in given.items()}, len(rows), rng
            ).items():
                columns[name][rows] = drawn
        return columns
    described = over & pdf.observables
    columns = _draw_in_box(pdf, scope, scope.whole(described), given, count, rng)
    return columns | _draw_flat(scope, over - described, count, rng)


def draw_in_ranges(
    pdf: Pdf,
    scope: Scope,
    over: Names,
    ranges: Mapping[str, Sequence[tuple[float, float]]],
    given: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """As ``draw``, within ``ranges``, however little of the pdf they hold."""
    boxes = scope.boxes(over, ranges)
    shares = np.array([pdf.evaluate(scope.at(given), over, box) + np.zeros(count) for box in boxes])
    choices = _choose(pdf, shares, rng.random(count))
    columns = {name: np.empty(count) for name in sorted(over)}
    for choice in np.unique(choices):
        rows = np.flatnonzero(choices == choice)
        conditions = {name: column[rows] for name, column in given.items()}
        for name, drawn in _draw_in_box(pdf, scope, boxes[choice], conditions, len(rows), rng).items():
            columns[name][rows] = drawn
    return columns


def _choose(pdf: Pdf, shares: Array, levels: Array) -> Array:
    """For each level, an index along the first axis of ``shares``."""
    below = _checked(pdf, shares).cumsum(axis=0)
    if not (below[-1] > 0).all():
        raise InputError(f"{pdf!r} is 0 throughout the range in which events are to be drawn")
    choices: Array = (levels * below[-1] > below).sum(axis=0)
    return choices


def _draw_in_box(
    pdf: Pdf, scope: Scope, box: Box, given: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for name in sorted(box, key=lambda name: (not scope.observables[name].states, name)):
        known = {key: column for key, column in {**given, **columns}.items() if key in pdf.observables or key in box}
        columns[name] = _draw_one(pdf, scope, box, name, known, rng.random(count))
    return columns


def _draw_flat(scope: Scope, names: Names, count: int, rng: np.random.Generator) -> dict[str, Array]:
    return {
        name: rng.choice(item.codes, count) if isinstance(item, Category) else rng.uniform(item.low, item.high, count)
        for name in sorted(names)
        for item in [scope.observables[name]]
    }


def _draw_one(pdf: Pdf, scope: Scope, box: Box, name: str, known: Mapping[str, Array], levels: Array) -> Array:
    """One observable where the ``known`` ones have their values, wherever in the box the remaining ones are."""
    item = scope.observables[name]
    if not known and not item.states:
        if (key := (pdf, name, tuple(box.items()))) not in scope.known:
            scope.known[key] = _Table.of(pdf, scope, box, name)
        table: _Table = scope.known[key]
        return table.quantiles(levels)
    later = {key: ends for key, ends in box.items() if key not in known and key != name}
    drawn = np.empty(len(levels))
    for first in range(0, len(levels), _CHUNK):
        rows = slice(first, first + _CHUNK)
        at = scope.at({key: column[rows] for key, column in known.items()}, 1)
        if isinstance(item, Category):
            codes = item.codes[(item.codes > box[name][0]) & (item.codes < box[name][1])]
            shares = pdf.evaluate(at.at({name: codes[:, None]}), Names(box), later) + np.zeros((len(codes), 1))
            drawn[rows] = codes[_choose(pdf, shares, levels[rows])]
        else:
            drawn[rows] = _invert(pdf, at, box, name, later, levels[rows])
    return drawn


def _invert(pdf: Pdf, scope: Scope, box: Box, name: str, later: Box, levels: Array) -> Array:
    """The quantile at each level, with conditions of its own."""
    over = Names(box)
    low, high = box[name]
    total = _checked(pdf, pdf.evaluate(scope, over, {**later, name: (low, high)}))

    def excess(x: Array) -> Array:
        return np.asarray(pdf.evaluate(scope, over, {**later, name: (low, x)}) - levels * total)

    def excess_and_slope(x: Array) -> tuple[Array, Array]:
        density = pdf.evaluate(scope.at({name: x}), over, later)
        return excess(x), _checked(pdf, np.where(np.isfinite(density), density, 0.0))

    lows, highs = (np.full(len(levels), end) for end in (low, high))
    found = solve_rising(excess_and_slope, lows, highs)
    if (np.abs(excess(found)) <= _MISSED * total).all():
        return found
    below, above = _bisect_floats(excess, lows, highs)
    density = pdf.evaluate(scope.at({name: above}), over, later)
    return np.where((density > 0) & (density < np.inf), above, below)


def _bisect_floats(rising: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    """The floats on either side of each root. Halving their number, not the distance, resolves a pole at 0."""

    def rank(x: Array) -> Array:
        ranks: Array = np.abs(x).view(np.int64) * np.where(x < 0, -1, 1)
        return ranks

    def ranked(ranks: Array) -> Array:
        floats: Array = np.copysign(np.maximum(np.abs(ranks).view(float), np.finfo(float).tiny), ranks)
        return floats

    below, above = rank(low), rank(high)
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
    def of(pdf: Pdf, scope: Scope, box: Box, name: str) -> "_Table":
        over = Names(box)
        later = {key: ends for key, ends in box.items() if key != name}
        found = mesh(lambda inner: pdf.evaluate(inner, over, later), scope, name, box[name], pdf.hints(scope, name))
        panels = len(found.edges) - 1
        cells = _CELLS_PER_PANEL // (8 if later else 1) * panels
        edges = np.interp(np.linspace(0, panels, 2 * cells + 1), np.arange(panels + 1), found.edges)
        halves = _checked(pdf, pdf.evaluate(scope, over, later | {name: (edges[:-1], edges[1:])})).reshape(-1, 2)
        shares = halves.sum(axis=1)
        tilts = np.nan_to_num(2 * (halves[:, 1] - halves[:, 0]) / shares).clip(-1, 1)
        return _Table(edges[::2], np.append(0, shares.cumsum() / shares.sum()), tilts, found.cores)

    def quantiles(self, levels: Array) -> Array:
        cell = (np.searchsorted(self.below, levels, "right") - 1).clip(0, len(self.tilts) - 1)
        level = (levels - self.below[cell]) / (self.below[cell + 1] - self.below[cell])
        tilt = self.tilts[cell]
        part = 2 * level / (1 - tilt + np.sqrt((1 - tilt) ** 2 + 4 * tilt * level) + 1e-300)
        drawn: Array = self.edges[cell] + part.clip(0, 1) * (self.edges[cell + 1] - self.edges[cell])
        for core in self.cores:
            at_pole, at_reach = np.interp([core.pole, core.pole + core.reach], self.edges, self.below)
            shares = (levels - at_pole) / (at_reach - at_pole)
            inside = (shares >= 0) & (shares < 1)
            drawn[inside] = core.quantile(shares[inside])
        return drawn


def _checked(pdf: Pdf, probabilities: Array) -> Array:
    if not np.minimum(probabilities, 0).sum() >= -NEGLIGIBLE * max(np.abs(probabilities).sum(), 1):
        raise InputError(f"{pdf!r} is negative or not a number in part of its range, so no events can be drawn from it")
    checked: Array = np.maximum(probabilities, 0)
    return checked
