"""Array types, and the few array operations that NumPy lacks."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Plain = float | Array  # a number or an array, without derivatives


def scatter_add(values: Array, index: Array, size: int) -> Array:
    """Sum ``values[n, ...]`` into ``size`` slots for each n; ``index`` has the trailing shape of ``values``."""
    count = len(values)
    slots = index.ravel() if count == 1 else (index.ravel() + size * np.arange(count)[:, None]).ravel()
    return np.bincount(slots, values.ravel(), count * size).reshape(count, size)


def diagonal_view(matrices: Array) -> Array:
    """The diagonals of a stack of square matrices, as a view that can be written to."""
    view = matrices.diagonal(0, -2, -1)
    if isinstance(view, np.ndarray):
        view.flags.writeable = matrices.flags.writeable
    return view


@cache
def _ones(size: int) -> Array:
    return np.ones(size)


def sum_last(values: Array) -> Array:
    """Sum over the last axis. For a short axis BLAS is several times faster than ``sum``."""
    width = values.shape[-1]
    total: Array = values.reshape(-1, width).dot(_ones(width))
    return total.reshape(values.shape[:-1])


def product(left: Array, right: Array) -> Array:
    """``left @ right``, avoiding NumPy's slow loop when the summed axis has length one."""
    result: Array = left * right if left.shape[-1] == 1 else left @ right
    return result


def joined(parts: Sequence[Array], kind: type) -> Array:
    """As ``concatenate``, but there may be no parts."""
    return np.concatenate([np.zeros(0, kind), *parts])


def starts_of(lengths: Sequence[int] | Array) -> Array:
    """Where each of these starts if they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=starts[1:], dtype=np.intp)
    return starts


def firsts_of(keys: Array) -> Array:
    """For sorted keys, the place of the first of each kind."""
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    return is_new.nonzero()[0]


def distinct(keys: Array) -> Array:
    """As ``unique``, which takes several times as long for few numbers."""
    ordered = np.sort(keys)
    return ordered[firsts_of(ordered)]


def ranks(keys: Array) -> Array:
    """For sorted keys, how many equal keys come before each one."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)
