"""Filling a histogram from a TTree or RNTuple, with a selection and a weight."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array
from templfit.base.errors import InputError, shorten, suggest
from templfit.edit.histograms import Histogram
from templfit.expression import Expression, constants_among, parse

_CHUNK = 500_000  # entries that are in memory at a time
_INDEXED = re.compile(r"(?P<branch>.*)\[(?P<index>\d+)\]")


class _Branch(Protocol):
    def array(self, *, entry_start: int, entry_stop: int) -> ArrayLike: ...


@runtime_checkable
class Tree(Protocol):
    """A TTree or an RNTuple, as uproot gives it."""

    @property
    def num_entries(self) -> int: ...

    def keys(self) -> list[str]: ...

    def __getitem__(self, name: str) -> _Branch: ...


class Filling:
    """What is histogrammed. All selections must hold, and the weights multiply."""

    def __init__(self, variables: Sequence[str], selections: Sequence[str], weights: Sequence[str]) -> None:
        self.labels = list(variables)
        self._variables = list(map(parse, variables))
        self._selections = list(map(parse, selections))
        self._weights = list(map(parse, weights))
        self.names = {name for item in (*self._variables, *self._selections, *self._weights) for name in item.names}

    def selected(self, columns: Mapping[str, float | Array], count: int) -> tuple[list[Array], Array]:
        """Of ``count`` events, the variables and the weight of those that pass."""

        def for_each_event(formula: Expression) -> Array:
            return np.broadcast_to(formula.evaluate(columns), count)

        passes = np.ones(count, bool)
        for selection in self._selections:
            passes &= is_selected(for_each_event(selection))
        weights = np.prod([np.ones(count), *map(for_each_event, self._weights)], axis=0)[passes]
        values = [for_each_event(variable)[passes] for variable in self._variables]
        if unusable := np.count_nonzero(np.isnan(values).any(axis=0) | ~np.isfinite(weights)):
            cause = "have a variable or weight that is missing or not a number; cut them out"
            raise InputError(f"{unusable} selected events {cause}")
        return values, weights


def is_selected(selection: Array) -> Array:
    """An event for which the selection is not a number does not pass."""
    passes: Array = np.nan_to_num(selection) != 0
    return passes


def fill(trees: Sequence[Tree], filling: Filling, edges: Sequence[Array]) -> Histogram:
    shape = [len(axis) + 1 for axis in edges]  # with underflow and overflow
    size = math.prod(shape)
    sums = np.zeros(size)
    squares = np.zeros(size)
    for tree in trees:
        constants = constants_among(filling.names, tree.keys())
        for start in range(0, tree.num_entries, _CHUNK):
            stop = min(start + _CHUNK, tree.num_entries)
            columns = {name: branch_column(tree, name, start, stop) for name in filling.names - constants.keys()}
            values, weights = filling.selected({**constants, **columns}, stop - start)
            by_axis = [np.searchsorted(axis, value, "right") for axis, value in zip(edges, values, strict=True)]
            bins = np.ravel_multi_index(by_axis, shape)
            sums += np.bincount(bins, weights, size)
            squares += np.bincount(bins, weights**2, size)
    return Histogram(sums.reshape(shape), squares.reshape(shape), list(edges), filling.labels)


def branch_column(tree: Tree, name: str, start: int, stop: int) -> Array:
    """A branch with one number per event. ``jet_pt[0]`` is the first of a list, and NaN where there is none."""
    import awkward

    indexed = _INDEXED.fullmatch(name)
    branch = indexed["branch"] if indexed else name
    known = tree.keys()
    if branch not in known:
        raise InputError(f"there is no branch {branch!r}{suggest(branch, known)}")
    try:
        array = awkward.Array(tree[branch].array(entry_start=start, entry_stop=stop))
        if indexed:
            array = awkward.fill_none(awkward.firsts(array[:, int(indexed["index"]) :]), np.nan)
        column = np.asarray(awkward.to_numpy(array))
    except (ValueError, TypeError, IndexError):
        raise _not_a_column(name) from None
    except Exception as error:  # An unsupported class or a damaged file can raise almost anything.
        raise InputError(f"the branch {branch!r} cannot be read: {shorten(' '.join(str(error).split()))}") from None
    if column.ndim != 1 or column.dtype.kind not in "biuf":
        raise _not_a_column(name)
    return column.astype(float, copy=False)


def _not_a_column(name: str) -> InputError:
    return InputError(f"{name!r} is not one number per event; a list takes an index such as [0], and a number none")
