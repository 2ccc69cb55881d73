"""Branches with a list for each event, and what TTreeFormula's functions make of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array


@dataclass(frozen=True)
class Lists:
    items: Array  # of all events, end to end
    lengths: Array

    @cached_property
    def starts(self) -> Array:
        starts: Array = np.cumsum(self.lengths) - self.lengths
        return starts

    @cached_property
    def owners(self) -> Array:
        """The event of each item."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def cut_to(self, lengths: Array) -> "Lists":
        if lengths is self.lengths or np.array_equal(lengths, self.lengths):
            return self
        positions = np.arange(len(self.items)) - self.starts[self.owners]
        return self.where(positions < lengths[self.owners])

    def where(self, kept: Array) -> "Lists":
        return Lists(self.items[kept], np.bincount(self.owners[kept], minlength=len(self.lengths)))

    def at(self, index: "Column") -> "Column":
        """NaN where there is no such item. A list of positions gives a list of items."""
        if isinstance(index, Lists):
            return Lists(
                self._items_at(index.items, self.starts[index.owners], self.lengths[index.owners]), index.lengths
            )
        return self._items_at(index, self.starts, self.lengths)

    def _items_at(self, index: Array, starts: Array, lengths: Array) -> Array:
        whole = np.trunc(index)
        exists = (whole >= 0) & (whole < lengths)
        found = np.full(len(starts), np.nan)
        found[exists] = self.items[starts[exists] + whole[exists].astype(np.int64)]
        return found

    def reduced(self, function: np.ufunc) -> Array:
        """An empty list gives 0, as in ROOT."""
        result = np.zeros(len(self.lengths))
        has_items = self.lengths > 0
        result[has_items] = function.reduceat(self.items, self.starts[has_items])
        return result


Column = Array | Lists


def as_lists(column: Column) -> Lists:
    """A number is a list of one item, or of none if it is missing."""
    if isinstance(column, Lists):
        return column
    exists = ~np.isnan(column)
    return Lists(column[exists], exists.astype(np.int64))


def side_by_side(columns: Sequence[Column]) -> tuple[list[Array], Array | None]:
    """Flat arrays that can enter one formula, and the lengths of their lists; None if none has lists.

    As in ROOT, the shortest list of an event counts, and a number goes with each item.
    """
    all_lengths = [column.lengths for column in columns if isinstance(column, Lists)]
    if not all_lengths:
        return [column for column in columns if not isinstance(column, Lists)], None
    lengths = all_lengths[0] if len(all_lengths) == 1 else np.min(all_lengths, axis=0)
    flat = [
        column.cut_to(lengths).items if isinstance(column, Lists) else np.repeat(column, lengths) for column in columns
    ]
    return flat, lengths
