"""Array types, and the few array operations that NumPy lacks."""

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


def ranks(keys: Array) -> Array:
    """For sorted keys, how many equal keys come before each one."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)
