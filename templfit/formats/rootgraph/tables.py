"""Functions that are constant in each bin."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote

Edges = dict[str, Array]  # of the bins along each axis, by its name

_SAME_EDGE = 1e-9  # of the range of an axis


@dataclass(frozen=True)
class Table:
    """It is 0 outside its bins. The last bin of an axis holds its upper edge too."""

    edges: Edges
    cells: list[str]  # a term for each bin, with the last axis fastest

    def __post_init__(self) -> None:
        bins = math.prod(shape_of(self.edges))
        if len(self.cells) != bins:
            raise InputError(f"the axes have {bins} bins, but there are {len(self.cells)} values")

    def text(self) -> str:
        windows = [_windows(quote(name), edges) for name, edges in self.edges.items()]
        cells = zip(self.cells, itertools.product(*windows), strict=True)
        return " + ".join(" * ".join([cell, *window]) for cell, window in cells)

    def cell_at(self, point: Mapping[str, float]) -> str:
        position = 0
        for name, edges in self.edges.items():
            if not edges[0] <= point[name] <= edges[-1]:
                return "0"
            along_axis = int(np.searchsorted(edges[1:-1], point[name], "right"))
            position = position * (len(edges) - 1) + along_axis
        return self.cells[position]


def _windows(variable: str, edges: Array) -> list[str]:
    """For each bin, a formula that is 1 inside it."""
    *inner, (last_low, last_high) = itertools.pairwise(edges.tolist())
    windows = [f"({variable} >= {low!r}) * ({variable} < {high!r})" for low, high in inner]
    return [*windows, f"({variable} >= {last_low!r}) * ({variable} <= {last_high!r})"]


def shape_of(edges: Edges) -> list[int]:
    return [len(along) - 1 for along in edges.values()]


def last_axis_fastest(names: list[str], edges: Edges) -> list[str]:
    """ROOT lists per-bin parameters with the first axis fastest."""
    return list(np.reshape(names, shape_of(edges)[::-1]).T.ravel().tolist())


def bin_centres(edges: Edges) -> list[dict[str, float]]:
    centres = [((along[:-1] + along[1:]) / 2).tolist() for along in edges.values()]
    return [dict(zip(edges, centre, strict=True)) for centre in itertools.product(*centres)]


def bin_volumes(edges: Edges) -> Array:
    return np.ravel(functools.reduce(np.multiply.outer, map(np.diff, edges.values())))


def splits_no_bin(steps: Array, edges: Array) -> bool:
    """Whether each step of a function lies on one of these edges, or beyond them."""
    steps = np.clip(steps, edges[0], edges[-1])
    above = np.searchsorted(edges[1:-1], steps) + 1
    distances = np.minimum(edges[above] - steps, steps - edges[above - 1])
    return bool((distances <= _SAME_EDGE * np.ptp(edges)).all())
