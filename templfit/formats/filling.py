"""Filling many histograms in one pass over each tree, in chunks."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.parallel import Workers
from templfit.edit.histograms import Histogram
from templfit.expression.of_events import EventFormula
from templfit.formats.event_arithmetic import keeping_zeros
from templfit.formats.events import Events, ShiftedEvents, StoredEvents, Tree
from templfit.formats.remote import RemoteFile
from templfit.formats.rootfile import RootFiles

_CHUNK = 250_000  # events; enough to hide uproot's cost per call, and 2 MB for each branch in memory
_BYTES_PER_TASK = 200_000_000  # of a file; each task opens it anew, which must be a small part of the work
_TASKS_AT_ONCE = 256  # Their sums wait in memory, to be added in an order that does not depend on the workers.


class TreePath(NamedTuple):
    file: Path | RemoteFile
    tree: str


@dataclass(frozen=True)
class Binning:
    """Which events enter, and in which bins. All selections must hold."""

    variables: tuple[EventFormula, ...]
    edges: tuple[tuple[float, ...], ...]
    selections: tuple[EventFormula, ...]

    @property
    def shape(self) -> list[int]:
        """With underflow and overflow."""
        return [len(axis) + 1 for axis in self.edges]

    @cached_property
    def conditions(self) -> tuple[EventFormula, ...]:
        return tuple(condition for selection in self.selections for condition in selection.conditions)


@dataclass(frozen=True)
class Variation:
    """What the channels of a sample or a systematic have in common. The weights multiply."""

    weights: tuple[EventFormula, ...] = ()
    shifts: tuple[tuple[str, EventFormula], ...] = ()  # columns, and what stands in for them

    @property
    def formulas(self) -> tuple[EventFormula, ...]:
        return (*self.weights, *(formula for _, formula in self.shifts))


@dataclass(frozen=True, eq=False)
class Filling:
    trees: Sequence[TreePath]
    binning: Binning
    variation: Variation
    place: str  # for messages

    @cached_property
    def reads(self) -> frozenset[str]:
        formulas = (*self.binning.variables, *self.binning.selections, *self.variation.formulas)
        return frozenset().union(*(formula.reads for formula in formulas))


class _Task(NamedTuple):
    """One of several equal shares of a tree's chunks."""

    path: TreePath
    share: int
    shares: int


class _Binned(NamedTuple):
    events: Array  # the positions of those that pass
    bins: Array


def filled(fillings: Sequence[Filling], workers: int | None, scheduler: object) -> dict[Filling, Histogram]:
    by_tree: dict[TreePath, list[Filling]] = defaultdict(list)
    for filling in fillings:
        for path in filling.trees:
            by_tree[path].append(filling)
    tasks = [task for path in by_tree for task in _tasks(path, by_tree[path][0].place)]
    sums = {filling: _zero_sums(filling) for filling in fillings}
    with Workers[Mapping[TreePath, Sequence[Filling]]](by_tree, workers, scheduler, in_engine=True) as team:
        for first in range(0, len(tasks), _TASKS_AT_ONCE):
            batch = tasks[first : first + _TASKS_AT_ONCE]
            for task, outcome in zip(batch, team.map(_carry_out, batch), strict=True):
                for filling, part in zip(by_tree[task.path], outcome, strict=True):
                    sums[filling] += part
    return {filling: _histogram(filling.binning, total) for filling, total in sums.items()}


def _tasks(path: TreePath, place: str) -> list[_Task]:
    with located(place):
        size = path.file.size() if isinstance(path.file, RemoteFile) else path.file.stat().st_size
    shares = 1 + size // _BYTES_PER_TASK
    return [_Task(path, share, shares) for share in range(shares)]


def _zero_sums(filling: Filling) -> Array:
    """Of the weights and of their squares."""
    return np.zeros((2, math.prod(filling.binning.shape)))


def _histogram(binning: Binning, sums: Array) -> Histogram:
    values, variances = sums.reshape(2, *binning.shape)
    edges = [np.array(axis) for axis in binning.edges]
    return Histogram(values, variances, edges, [variable.text for variable in binning.variables])


def _carry_out(by_tree: Mapping[TreePath, Sequence[Filling]], task: _Task) -> list[Array]:
    fillings = by_tree[task.path]
    with ExitStack() as stack:
        with located(fillings[0].place):
            tree = _opened(task.path, stack)
        branches = dict.fromkeys(tree.keys())
        walk = _Walk(fillings)
        for start, stop in list(_chunks(tree))[task.share :: task.shares]:
            walk.add(StoredEvents(tree, branches, start, stop))
    return list(walk.sums.values())


def _opened(path: TreePath, stack: ExitStack) -> Tree:
    if isinstance(path.file, RemoteFile):
        return stack.enter_context(path.file.tree(path.tree))
    tree: Tree = stack.enter_context(RootFiles()).tree(path.file, path.tree)
    return tree


def _chunks(tree: Tree) -> Iterator[tuple[int, int]]:
    """They end where all baskets do, if that is near, since a basket that is cut is unpacked twice."""
    clusters = np.array(tree.common_entry_offsets() if hasattr(tree, "common_entry_offsets") else [], np.int64)
    ends = [0]
    while ends[-1] < tree.num_entries:
        sizes = clusters - ends[-1]
        fitting = sizes[(sizes >= _CHUNK // 2) & (sizes <= 4 * _CHUNK)]
        ends.append(min(ends[-1] + int(fitting[0] if fitting.size else _CHUNK), tree.num_entries))
    return pairwise(ends)


class _Walk:
    """Goes through the variations in turn, and keeps each column only until its last use."""

    def __init__(self, fillings: Sequence[Filling]) -> None:
        self.sums = {filling: _zero_sums(filling) for filling in fillings}
        self._by_variation: dict[Variation, list[Filling]] = defaultdict(list)
        for filling in fillings:
            self._by_variation[filling.variation].append(filling)
        last_uses = {
            name: variation for variation, group in self._by_variation.items() for item in group for name in item.reads
        }
        self._spent_after: dict[Variation, set[str]] = defaultdict(set)
        for name, variation in last_uses.items():
            self._spent_after[variation].add(name)

    def add(self, stored: StoredEvents) -> None:
        binner = _Binner(stored)
        for variation, fillings in self._by_variation.items():
            events = ShiftedEvents(stored, dict(variation.shifts))
            with located(fillings[0].place):
                weights = _product([events.weight(formula) for formula in variation.weights], stored.count)
            for filling in fillings:
                with located(filling.place):
                    binned = binner.binned(events, filling.binning)
                    _add_to(self.sums[filling], binned.bins, weights.take(binned.events))
            stored.forget(self._spent_after[variation])


class _Binner:
    """Keeps the work that a shift leaves unchanged, for the other variations of a chunk."""

    def __init__(self, stored: StoredEvents) -> None:
        self._stored = stored
        self._positions: dict[tuple[EventFormula, ...], Array] = {}
        self._bins: dict[tuple[Binning, tuple[EventFormula, ...]], Array] = {}

    def binned(self, events: ShiftedEvents, binning: Binning) -> _Binned:
        changed = [condition for condition in binning.conditions if events.changes(condition)]
        unchanged = tuple(condition for condition in binning.conditions if not events.changes(condition))
        chosen = self._passing(unchanged)
        if any(map(events.changes, binning.variables)):
            bins = _bins(events, binning, chosen)
        else:
            bins = self._unshifted_bins(binning, unchanged)
        if not changed:
            return _Binned(chosen, bins)
        passes = np.all([events.passes(condition).take(chosen) for condition in changed], axis=0)
        return _Binned(chosen.compress(passes), bins.compress(passes))

    def _passing(self, conditions: tuple[EventFormula, ...]) -> Array:
        if conditions not in self._positions:
            passes = np.ones(self._stored.count, bool)
            for condition in conditions:
                passes &= self._stored.passes(condition)
            self._positions[conditions] = np.flatnonzero(passes)
        return self._positions[conditions]

    def _unshifted_bins(self, binning: Binning, conditions: tuple[EventFormula, ...]) -> Array:
        if (binning, conditions) not in self._bins:
            self._bins[binning, conditions] = _bins(self._stored, binning, self._passing(conditions))
        return self._bins[binning, conditions]


def _product(factors: Sequence[Array], count: int) -> Array:
    product = factors[0] if factors else np.ones(count)
    with np.errstate(all="ignore"):
        for factor in factors[1:]:
            plain = product * factor
            product = plain if np.isfinite(plain).all() else keeping_zeros("*", product, factor)
    return product


def _bins(events: Events, binning: Binning, chosen: Array) -> Array:
    """An event whose variable is not a number gets the bin after the last."""
    values = [events.numbers(variable).take(chosen) for variable in binning.variables]
    by_axis = [np.searchsorted(axis, value, "right") for axis, value in zip(binning.edges, values, strict=True)]
    bins: Array = by_axis[0] if len(by_axis) == 1 else np.asarray(np.ravel_multi_index(by_axis, binning.shape))
    for value in values:
        bins[np.isnan(value)] = math.prod(binning.shape)
    return bins


def _add_to(sums: Array, bins: Array, weights: Array) -> None:
    size = sums.shape[1]
    totals = np.bincount(bins, weights, size + 1)
    squares = np.bincount(bins, weights * weights, size + 1)
    if squares[size] or not np.isfinite(totals).all():
        unusable = np.count_nonzero((bins == size) | ~np.isfinite(weights))
        cause = "have a variable or weight that is missing or not a number; cut them out"
        raise InputError(f"{unusable} selected events {cause}")
    sums[0] += totals[:size]
    sums[1] += squares[:size]
