"""Drawing events by inverting the CDF, one observable after another, so that no peak is too narrow."""

from collections.abc import Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.unbinned.pdf import Names, Pdf
from templfit.unbinned.quadrature import panels, solve_rising
from templfit.unbinned.scope import Scope
from templfit.unbinned.variables import Category

_CELLS_PER_PANEL = 64
_CHUNK, _BLOCK = 2048, 100_000  # events with conditions, and without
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
    for name in sorted(over & pdf.observables, key=lambda name: (not scope.observables[name].states, name)):
        known = {key: own for key, own in {**given, **columns}.items() if key in pdf.observables}
        columns[name] = _draw_one(pdf, scope, over & pdf.observables, name, known, rng.random(count))
    return columns | _draw_flat(scope, over - pdf.observables, count, rng)


def _draw_flat(scope: Scope, names: Names, count: int, rng: np.random.Generator) -> dict[str, Array]:
    return {
        name: rng.choice(item.codes, count) if isinstance(item, Category) else rng.uniform(item.low, item.high, count)
        for name in sorted(names)
        for item in [scope.observables[name]]
    }


def _draw_one(pdf: Pdf, scope: Scope, over: Names, name: str, known: Mapping[str, Array], levels: Array) -> Array:
    """One observable where the ``known`` ones have their values, whatever the remaining ones are."""
    item, later = scope.observables[name], scope.whole(over - known.keys() - {name})
    if not known and not item.states:
        return _from_table(pdf, scope, over, name, levels)
    drawn = np.empty(len(levels))
    for first in range(0, len(levels), _CHUNK):
        rows = slice(first, first + _CHUNK)
        at, own = scope.at({key: column[rows] for key, column in known.items()}, 1), levels[rows]
        if isinstance(item, Category):
            shares = pdf.evaluate(at.at({name: item.codes[:, None]}), over, later) + np.zeros((len(item.codes), 1))
            below = _checked(pdf, shares).cumsum(axis=0)
            drawn[rows] = item.codes[(own * below[-1] > below).sum(axis=0)]
            continue
        target = own * _checked(pdf, pdf.evaluate(at, over, later | scope.whole([name])))

        def excess(x: Array, at: Scope = at, target: Array = target) -> tuple[Array, Array]:
            below = pdf.evaluate(at, over, later | {name: (item.low, x)})
            return below - target, _checked(pdf, pdf.evaluate(at.at({name: x}), over, later))

        drawn[rows] = solve_rising(excess, np.full(len(own), item.low), np.full(len(own), item.high))
    return drawn


def _from_table(pdf: Pdf, scope: Scope, over: Names, name: str, levels: Array) -> Array:
    """Fine cells have their exact probabilities, and within each the density is a straight line."""
    if (key := (pdf, name, Names(over))) not in scope.known:
        later, span = scope.whole(over - {name}), scope.whole([name])[name]
        edges, _ = panels(lambda inner: pdf.evaluate(inner, over, later), scope, name, span, pdf.hints(scope, name))
        cells = _CELLS_PER_PANEL // (8 if later else 1) * (len(edges) - 1)
        edges = np.interp(np.linspace(0, len(edges) - 1, 2 * cells + 1), np.arange(len(edges)), edges)
        halves = _checked(pdf, pdf.evaluate(scope, over, later | {name: (edges[:-1], edges[1:])})).reshape(-1, 2)
        tilts = np.nan_to_num(2 * (halves[:, 1] - halves[:, 0]) / halves.sum(axis=1)).clip(-1, 1)
        scope.known[key] = edges[::2], np.append(0, halves.sum(axis=1).cumsum() / halves.sum()), tilts
    edges, below, tilts = scope.known[key]
    cell = (np.searchsorted(below, levels, "right") - 1).clip(0, len(tilts) - 1)
    level, tilt = (levels - below[cell]) / (below[cell + 1] - below[cell]), tilts[cell]
    part = 2 * level / (1 - tilt + np.sqrt((1 - tilt) ** 2 + 4 * tilt * level) + 1e-300)
    drawn: Array = edges[cell] + part.clip(0, 1) * (edges[cell + 1] - edges[cell])
    return drawn


def _checked(pdf: Pdf, probabilities: Array) -> Array:
    if not np.minimum(probabilities, 0).sum() >= -NEGLIGIBLE * max(np.abs(probabilities).sum(), 1):
        raise InputError(f"{pdf!r} is negative or not a number in part of its range, so no events can be drawn from it")
    checked: Array = np.maximum(probabilities, 0)
    return checked
