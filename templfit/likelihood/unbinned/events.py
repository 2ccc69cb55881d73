"""The events of one channel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.columns import numbers
from templfit.model.pdfs.variables import Observable

_COMPRESSED_ABOVE, _THINNED_ABOVE = 3000, 40_000
_REPRESENTATIVES = 128

Cuts = Mapping[str, Sequence[float]]  # values of each observable


def as_numbers(observable: Observable, values: Any) -> Array:
    return numbers(values, repr(observable.name), observable.states)


def within(columns: Mapping[str, Array], ranges: Mapping[str, Sequence[tuple[float, float]]]) -> Array:
    inside = np.ones(len(next(iter(columns.values()))), bool)
    for name, spans in ranges.items():
        inside &= np.any([(columns[name] >= low) & (columns[name] <= high) for low, high in spans], axis=0)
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
        self.columns, self.weights, self.is_weighted = columns, weights, is_weighted

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Any) -> "Events":
        weights = None if self.weights is None else self.weights[rows]
        return Events({name: column[rows] for name, column in self.columns.items()}, weights, self.is_weighted)

    def every_weight(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def sums(self) -> tuple[float, float]:
        """Of the weights, and of their sizes."""
        return (len(self),) * 2 if self.weights is None else (self.weights.sum(), np.abs(self.weights).sum())

    def chunks(self, size: int) -> Iterator["Events"]:
        count = -(-len(self) // size)
        return (
            iter([self])
            if count == 1
            else (self[k * len(self) // count : (k + 1) * len(self) // count] for k in range(count))
        )

    @cached_property
    def coarse(self) -> "Events":
        """Far fewer weighted events that give nearly the same fit; or these events, if they are few."""
        if self.origin is not None or len(self) < _COMPRESSED_ABOVE:
            return self
        if len(self.columns) == 1 and (self.weights is None or self.weights.min() > 0):
            few = self._compressed()
        elif len(self) > _THINNED_ABOVE:
            few = self[np.random.default_rng(0).integers(0, len(self), max(len(self) // 50, 4000))]
            few.weights = few.every_weight() * (len(self) / len(few))
        else:
            return self
        few.coarse = few
        return few

    def _compressed(self) -> "Events":
        """Neighbours are replaced by two points with their mean and variance. No group is wide, or holds many."""
        ((name, column),) = self.columns.items()
        order = None if self.weights is None else column.argsort()
        x, groups = np.sort(column) if order is None else column[order], int(min(2 * np.sqrt(len(self)), 1000))
        even = np.searchsorted(x, np.linspace(x[0], x[-1], groups, endpoint=False))
        starts = np.unique(np.append(even, np.arange(groups) * len(x) // groups))
        sizes, first = np.diff(starts, append=len(x)), x[starts]
        last, offsets = x[starts + sizes - 1], np.subtract(x, first.repeat(sizes), out=x)
        weighted = offsets if self.weights is None else offsets * self.weights[order]
        totals = sizes if self.weights is None else np.add.reduceat(self.weights[order], starts)
        mean, square = (np.add.reduceat(terms, starts) / totals for terms in (weighted, weighted * offsets))
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        points = np.clip(first + mean + [[-1], [1]] * spread, first, last)
        return Events({name: points.ravel()}, np.tile(totals / 2, 2))

    def representatives(self, names: Sequence[str]) -> "Events":
        """A few weighted rows with the distribution of these columns."""
        rows, inverse = np.unique(np.column_stack([self.columns[name] for name in names]), axis=0, return_inverse=True)
        weights = np.bincount(inverse.ravel(), self.every_weight(), len(rows))
        if len(rows) > _REPRESENTATIVES:
            below = np.abs(weights).cumsum()
            bounds = np.searchsorted(below, np.linspace(0, below[-1], 2 * _REPRESENTATIVES, endpoint=False))
            starts, chosen = np.unique(bounds[::2], return_index=True)
            rows, weights = rows[bounds[1::2][chosen]], np.add.reduceat(weights, starts)
        return Events(dict(zip(names, rows.T, strict=True)), weights)
