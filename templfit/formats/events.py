"""Branches of a TTree or RNTuple, and the values of formulas for a chunk of its events."""

from collections.abc import Collection, Mapping
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten, suggest
from templfit.expression import CONSTANTS, quote
from templfit.expression.of_events import INDEX, EventFormula, ListCall, parse_of_events
from templfit.formats.event_arithmetic import Arithmetic, as_operand, keeping_bits, keeping_zeros
from templfit.formats.event_lists import Column, Lists, as_lists, side_by_side

_REDUCTIONS: dict[str, np.ufunc] = {
    "Sum$": np.add,
    "Min$": np.minimum,
    "Max$": np.maximum,
    "MinIf$": np.minimum,
    "MaxIf$": np.maximum,
}


class _Branch(Protocol):
    def array(self, *, entry_start: int, entry_stop: int, array_cache: None) -> ArrayLike: ...


@runtime_checkable
class Tree(Protocol):
    """A TTree or an RNTuple, as uproot gives it."""

    @property
    def num_entries(self) -> int: ...

    def keys(self) -> list[str]: ...

    def __getitem__(self, name: str) -> _Branch: ...


def is_selected(selection: Array) -> Array:
    """An event for which the selection is not a number does not pass."""
    passes: Array = (selection > 0) | (selection < 0)
    return passes


def branch_column(tree: Tree, name: str, start: int, stop: int) -> Array:
    """A branch with one number per event. ``jet_pt[0]`` is the first of a list, and NaN where there is none."""
    return StoredEvents(tree, tree.keys(), start, stop).numbers(parse_of_events(quote(name)))


class Events:
    """Computes each call and each condition once, however many formulas have it."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._columns: dict[str, Column] = {}
        self._conditions: dict[EventFormula, Array] = {}
        self._weights: dict[EventFormula, Array] = {}

    def column(self, name: str, formula: EventFormula) -> Column:
        """Of one of the formula's names."""
        raise NotImplementedError

    def numbers(self, formula: EventFormula, apply: Arithmetic = keeping_bits) -> Array:
        values = self.evaluate(formula, apply)
        if isinstance(values, Lists):
            remedy = "a list takes an index such as [0], or a function such as Sum$"
            raise InputError(f"{shorten(formula.text)!r} is not one number per event; {remedy}")
        return values.astype(float, copy=False)

    def evaluate(self, formula: EventFormula, apply: Arithmetic = keeping_bits) -> Column:
        names = formula.expression.names
        flat, lengths = side_by_side([self.column(name, formula) for name in names])
        values = formula.expression.evaluate(dict(zip(names, flat, strict=True)), apply)
        if lengths is None:
            return np.broadcast_to(values, self.count)
        return Lists(np.asarray(values), lengths)

    def passes(self, condition: EventFormula) -> Array:
        if condition not in self._conditions:
            self._conditions[condition] = is_selected(self.numbers(condition))
        return self._conditions[condition]

    def weight(self, formula: EventFormula) -> Array:
        if formula not in self._weights:
            weights = self.numbers(formula)
            self._weights[formula] = weights if np.isfinite(weights).all() else self.numbers(formula, keeping_zeros)
        return self._weights[formula]

    def _called(self, call: ListCall) -> Column:
        first, *others = call.arguments
        if call.function == INDEX:
            lists = self.evaluate(first)
            if not isinstance(lists, Lists):
                raise InputError(f"{first.only_name!r} is one number per event, so it takes no index")
            return lists.at(self.evaluate(others[0]))
        if call.function == "Alt$":
            return np.where(self._lacks_an_item(first), self.numbers(others[0]), self.numbers(first))
        if call.function == "Length$":
            return as_lists(self.evaluate(first)).lengths.astype(float)
        if not others:
            return as_lists(self.evaluate(first)).reduced(_REDUCTIONS[call.function])
        (values, condition), lengths = side_by_side([self.evaluate(argument) for argument in call.arguments])
        lists = Lists(values, np.ones(self.count, np.int64) if lengths is None else lengths)
        return lists.where(is_selected(condition)).reduced(_REDUCTIONS[call.function])

    def _lacks_an_item(self, formula: EventFormula) -> Array:
        lacks = np.zeros(self.count, bool)
        for name in formula.expression.names:
            column = self.column(name, formula)
            if name in formula.calls and not isinstance(column, Lists):
                lacks |= np.isnan(column)
        return lacks


class StoredEvents(Events):
    """As they are in the tree. Each branch is read when it is first needed."""

    def __init__(self, tree: Tree, branches: Collection[str], start: int, stop: int) -> None:
        super().__init__(stop - start)
        self._tree = tree
        self._branches = branches
        self._start = start

    def column(self, name: str, formula: EventFormula) -> Column:
        if name not in self._columns:
            self._columns[name] = self._called(formula.calls[name]) if name in formula.calls else self._read(name)
        return self._columns[name]

    def forget(self, names: Collection[str]) -> None:
        """Frees the memory of these columns, and of the weights that read them."""
        for name in names:
            self._columns.pop(name, None)
        self._weights = {key: values for key, values in self._weights.items() if key.reads.isdisjoint(names)}

    def _read(self, name: str) -> Column:
        if name not in self._branches:
            if name in CONSTANTS:
                return np.full(self.count, CONSTANTS[name])
            raise InputError(f"there is no branch {name!r}{suggest(name, self._branches)}")
        stop = self._start + self.count
        try:
            stored = self._tree[name].array(entry_start=self._start, entry_stop=stop, array_cache=None)
        except Exception as error:  # An unsupported class or a damaged file can raise almost anything.
            cause = " ".join(word for word in str(error).split() if "://" not in word)  # A URL can hold secrets.
            raise InputError(f"the branch {name!r} cannot be read: {shorten(cause)}") from None
        try:
            return _as_column(stored)
        except (ValueError, TypeError):
            raise InputError(f"the branch {name!r} holds neither numbers nor lists of numbers") from None


def _as_column(stored: ArrayLike) -> Column:
    import awkward

    array = awkward.Array(stored)
    items = np.asarray(awkward.to_numpy(awkward.flatten(array) if array.ndim == 2 else array))
    if items.ndim != 1 or items.dtype.kind not in "biuf":
        raise TypeError
    numbers = as_operand(items)
    return Lists(numbers, np.asarray(awkward.num(array))) if array.ndim == 2 else numbers


class ShiftedEvents(Events):
    """With other values in some columns: those of formulas of the stored branches."""

    def __init__(self, stored: StoredEvents, shifts: Mapping[str, EventFormula]) -> None:
        super().__init__(stored.count)
        self._stored = stored
        self._shifts = shifts

    def changes(self, formula: EventFormula) -> bool:
        return not formula.reads.isdisjoint(self._shifts)

    def column(self, name: str, formula: EventFormula) -> Column:
        if name in self._columns:
            return self._columns[name]
        if name in self._shifts:
            self._columns[name] = self._stored.evaluate(self._shifts[name])
        elif name in formula.calls and any(map(self.changes, formula.calls[name].arguments)):
            self._columns[name] = self._called(formula.calls[name])
        else:
            return self._stored.column(name, formula)
        return self._columns[name]

    def passes(self, condition: EventFormula) -> Array:
        return super().passes(condition) if self.changes(condition) else self._stored.passes(condition)

    def weight(self, formula: EventFormula) -> Array:
        return super().weight(formula) if self.changes(formula) else self._stored.weight(formula)
