"""Array types, and the few array operations that NumPy lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Plain = float | Array  # a number or an array, without derivatives


def joined(parts: Sequence[Array], kind: type) -> Array:
    """As ``concatenate``, but there may be no parts."""
    return np.concatenate([np.zeros(0, kind), *parts])


def starts_of(lengths: Sequence[int] | Array) -> Array:
    """Where each of these starts if they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.add.accumulate(np.asarray(lengths, np.intp), out=starts[1:])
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
