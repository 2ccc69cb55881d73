"""The events of one channel."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import and_, or_

import numpy as np

from templfit.base.arrays import Array, distinct
from templfit.base.caching import cached_property

_COMPRESSED_ABOVE = 3000  # events; fewer are fitted as quickly as they are compressed
_THINNED_ABOVE = 40_000  # events that cannot be compressed
_THINNING = 50  # One in so many is then kept,
_FEWEST_THINNED = 4000  # but no fewer than these.
MOST_STATES = 8  # of the categories, for their events to be compressed state by state
_PEEK = 8  # events, which mostly show that a column is continuous
_MOST_GROUPS = 1000
REPRESENTATIVES = 128  # rows that stand for all, unless more are asked for

Cuts = Mapping[str, Sequence[float]]  # values of each observable


def within(columns: Mapping[str, Array], ranges: Mapping[str, Sequence[tuple[float, float]]]) -> Array:
    inside = np.ones(len(next(iter(columns.values()))), bool)
    for name, spans in ranges.items():
        inside &= reduce(or_, [(columns[name] >= low) & (columns[name] <= high) for low, high in spans], np.False_)
    return inside


class Events:
    """``columns`` has an array for each observable. ``is_weighted`` says that the weights vary by chance."""

    offset: float | None = None  # added to -ln L; by default one that keeps the value positive
    origin: Array | None = None  # the parameters that Asimov data stand for
    typical_weight = 1.0  # of the weighted events that Asimov data stand for
    kept: Array | None = None  # which of the given rows these are, if not all
    # For Asimov data: the same data on nodes that stay exact when all on one side of a cut are dropped.
    with_cuts: Callable[[Cuts], "Events"] | None = None

    def __init__(self, columns: Mapping[str, Array], weights: Array | None = None, is_weighted: bool = False) -> None:
        self.columns = columns
        self.weights = weights
        self.is_weighted = is_weighted

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: slice | Array) -> "Events":
        weights = None if self.weights is None else self.weights[rows]
        return Events({name: column[rows] for name, column in self.columns.items()}, weights, self.is_weighted)

    def every_weight(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def sums(self) -> tuple[float, float]:
        """Of the weights, and of their sizes."""
        if self.weights is None:
            return len(self), len(self)
        return self.weights.sum(), np.abs(self.weights).sum()

    def chunks(self, size: int) -> Iterator["Events"]:
        """Of nearly equal lengths, up to ``size``."""
        count = math.ceil(len(self) / size)
        if count == 1:
            yield self
            return
        for k in range(count):
            yield self[k * len(self) // count : (k + 1) * len(self) // count]

    @cached_property
    def coarse(self) -> "Events":
        """Far fewer weighted events that give nearly the same fit; or these events, if they are few."""
        if self.origin is not None or len(self) < _COMPRESSED_ABOVE:
            return self
        parts = self._by_state() if self.weights is None or self.weights.min() > 0 else None
        if parts:
            few = _joined([part._compressed(name, states) for part, name, states in parts])
        elif len(self) > _THINNED_ABOVE:
            few = self[np.random.default_rng(0).integers(0, len(self), max(len(self) // _THINNING, _FEWEST_THINNED))]
            few.weights = few.every_weight() * (len(self) / len(few))
        else:
            return self
        few.coarse = few
        return few

    def _by_state(self) -> "list[tuple[Events, str, dict[str, float]]] | None":
        """If all columns but one hold a few whole numbers: the events of each state, that column, and the state."""
        if len(self.columns) == 1:
            return [(self, min(self.columns), {})]
        whole = [name for name, column in self.columns.items() if _is_whole(column[:_PEEK]) and _is_whole(column)]
        if len(whole) != len(self.columns) - 1:
            return None
        (continuous,) = self.columns.keys() - whole
        codes = [distinct(self.columns[name]).tolist() for name in whole]
        if math.prod(map(len, codes)) > MOST_STATES:
            return None
        found = []
        for combination in product(*codes):
            states = dict(zip(whole, combination, strict=True))
            (rows,) = reduce(and_, [self.columns[name] == code for name, code in states.items()]).nonzero()
            if rows.size:
                weights = None if self.weights is None else self.weights[rows]
                found.append((Events({continuous: self.columns[continuous][rows]}, weights), continuous, states))
        return found

    def _compressed(self, name: str, states: Mapping[str, float]) -> "Events":
        """Neighbours are replaced by two points with their mean and variance. No group is wide, or holds many."""
        column = self.columns[name]
        if self.weights is None:
            x = np.sort(column)
            weights = None
        else:
            order = column.argsort()
            x = column[order]
            weights = self.weights[order]
        groups = int(min(2 * np.sqrt(len(self)), _MOST_GROUPS))
        evenly_wide = x.searchsorted(x[0] + (x[-1] - x[0]) / groups * np.arange(groups))
        bounds = distinct(np.concatenate([evenly_wide, np.arange(groups + 1) * len(x) // groups]))
        starts = bounds[:-1]
        sizes = bounds[1:] - starts
        first = x[starts]
        last = x[starts + sizes - 1]
        offsets = np.subtract(x, first.repeat(sizes), out=x)
        weighted = offsets if weights is None else offsets * weights
        totals = sizes if weights is None else np.add.reduceat(weights, starts)
        mean, square = (np.add.reduceat(terms, starts) / totals for terms in (weighted, weighted * offsets))
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        points = np.concatenate([np.maximum(first + mean - spread, first), np.minimum(first + mean + spread, last)])
        columns = {key: np.full(len(points), code) for key, code in states.items()}
        return Events({name: points, **columns}, np.concatenate([totals, totals]) / 2)

    @cached_property
    def _representatives(self) -> "dict[tuple[int, tuple[str, ...]], Events]":
        return {}

    def representatives(self, names: Sequence[str], most: int = REPRESENTATIVES) -> "Events":
        """Up to ``most`` weighted rows with the distribution of these columns. It is exact if no more rows differ."""
        key = most, tuple(names)
        if key not in self._representatives:
            self._representatives[key] = self._represented(names, most)
        return self._representatives[key]

    def _represented(self, names: Sequence[str], most: int) -> "Events":
        rows, inverse = np.unique(np.column_stack([self.columns[name] for name in names]), axis=0, return_inverse=True)
        weights = np.bincount(inverse.ravel(), self.every_weight(), len(rows))
        if len(rows) > most:
            order = _by_neighbourhood(rows, most)
            rows = rows[order]
            weights = weights[order]
            below = np.abs(weights).cumsum()
            bounds = np.searchsorted(below, np.linspace(0, below[-1], 2 * most, endpoint=False))
            starts, chosen = np.unique(bounds[::2], return_index=True)
            rows = rows[bounds[1::2][chosen]]
            weights = np.add.reduceat(weights, starts)
        return Events(dict(zip(names, rows.T, strict=True)), weights)


def _by_neighbourhood(rows: Array, groups: int) -> Array:
    """An order of sorted rows in which each group is close in all columns: they are halved along each in turn."""
    count, columns = rows.shape
    places = np.arange(count)
    order = places
    if columns > 1:
        for level in range(1, math.ceil(math.log2(groups))):
            order = order[np.lexsort([rows[order, level % columns], places * 2**level // count])]
    return order


def _is_whole(column: Array) -> bool:
    return bool((np.rint(column) == column).all())


def _joined(parts: Sequence[Events]) -> Events:
    if len(parts) == 1:
        return parts[0]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Events(columns, np.concatenate([part.every_weight() for part in parts]))
