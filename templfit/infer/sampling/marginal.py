"""The modes and the highest-density region of one parameter, from its samples.

Nothing here has a bin width or a bandwidth, since the widths of modes can differ by orders of magnitude.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array

_EDGES = 300  # candidates for the edges of blocks, of each of two kinds
_BLOCK_COST = 8.0  # in ln L; chance gains as much in fewer than 1 in 100 sets of samples
_FEWEST = 10  # independent samples in a block, unless it is one gap; a few can all but coincide by chance
_SIGMAS = 3.0  # by which a gap must lack samples to count
_FEW = 0.003  # of the samples; a gap with more is never filled in, or the region would hold too much
_HALVINGS = 50
_LEVEL_RANGE = 50.0  # in the logarithm of the density, on both sides of the mean density


class Mode(NamedTuple):
    """A hump of one parameter's density. ``low`` and ``high`` are its outermost samples."""

    weight: float
    weight_error: float
    median: float
    sd: float
    low: float
    high: float


def humps(ordered: Array, worth: float) -> list[Array]:
    """Sorted samples, split at every significant dip of their density. Each is ``worth`` so many independent ones."""
    edges = _blocks(ordered, worth)
    densities = np.diff(edges) / np.diff(ordered[edges])
    is_dip = (densities[1:-1] < densities[:-2]) & (densities[1:-1] < densities[2:])
    cuts = [_thinnest(ordered, edges[k], edges[k + 1]) for k in np.flatnonzero(is_dip) + 1]
    return np.split(ordered, cuts)


def _thinnest(ordered: Array, first: int, last: int) -> int:
    """The sample above the widest gap between these two."""
    return first + 1 + int(np.diff(ordered[first : last + 1]).argmax())


def _blocks(ordered: Array, worth: float) -> Array:
    """The samples at the edges of the blocks of constant density that describe them best (Bayesian blocks)."""
    evenly = np.linspace(0, len(ordered) - 1, _EDGES).astype(int)
    gaps = np.argsort(np.diff(ordered))[-_EDGES // 2 :]
    candidates = np.unique([*evenly, *gaps, *(gaps + 1)])
    candidates = candidates[np.unique(ordered[candidates], return_index=True)[1]]
    places = ordered[candidates]
    scores = np.zeros(len(places))
    previous = np.zeros(len(places), int)
    for end in range(1, len(places)):
        counts = worth * (candidates[end] - candidates[:end])
        totals = scores[:end] + counts * np.log(counts / (places[end] - places[:end]))
        too_small = counts < _FEWEST
        if candidates[end - 1] in gaps:
            too_small[-1] = False
        totals[too_small] = -np.inf
        previous[end] = totals.argmax()
        scores[end] = totals.max() - _BLOCK_COST
    chosen = [len(places) - 1]
    while chosen[-1] > 0:
        chosen.append(previous[chosen[-1]])
    edges: Array = candidates[chosen[::-1]]
    return edges


def highest_density(parts: list[Array], cl: float, worth: float, bounds: Array) -> list[tuple[float, float]]:
    """The shortest region that holds the share ``cl`` of the samples, which come as their ``humps``."""
    total = sum(map(len, parts))
    wanted = int(np.ceil(cl * total))
    mean_density = total / (parts[-1][-1] - parts[0][0])
    low = np.log(mean_density) - _LEVEL_RANGE
    high = np.log(mean_density) + _LEVEL_RANGE
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if sum(len(_above(part, np.exp(middle))) for part in parts) >= wanted:
            low = middle
        else:
            high = middle
    level = np.exp(low)
    runs = _trimmed([_above(part, level) for part in parts], wanted)
    ordered = np.concatenate(parts)

    def is_gap(start: float, end: float) -> bool:
        expected = worth * level * (end - start)
        seen = np.count_nonzero((ordered > start) & (ordered < end))
        return bool(seen > _FEW * total or expected - worth * seen >= _SIGMAS * np.sqrt(expected))

    # No sample lies exactly on a bound, so a piece that all but reaches one is taken to end there.
    first = runs[0][0]
    starts = [first if is_gap(bounds[0], first) else bounds[0]]
    ends = []
    for below, above in pairwise(runs):
        if is_gap(below[-1], above[0]):
            ends.append(below[-1])
            starts.append(above[0])
    last = runs[-1][-1]
    ends.append(last if is_gap(last, bounds[1]) else bounds[1])
    return [(float(start), float(end)) for start, end in zip(starts, ends, strict=True)]


def _above(ordered: Array, level: float) -> Array:
    """The run of samples that most exceeds the density ``level``: for one hump, where the density is above it."""
    excess = np.arange(len(ordered)) - level * (ordered - ordered[0])
    last = int((excess - np.minimum.accumulate(excess)).argmax())
    first = int(excess[: last + 1].argmin())
    return ordered[first : last + 1] if last - first + 1 >= min(_FEWEST, len(ordered) / 2) else ordered[:0]


def _trimmed(runs: list[Array], wanted: int) -> list[Array]:
    """Where the density is flat, no level gives the wanted count. The surplus goes where that saves most length."""
    runs = [run for run in runs if len(run)]
    surplus = sum(map(len, runs)) - wanted
    shorter = [_shortest(run, len(run) - surplus) for run in runs]
    k = int(np.argmax([np.ptp(run) - np.ptp(short) for run, short in zip(runs, shorter, strict=True)]))
    return [*runs[:k], shorter[k], *runs[k + 1 :]]


def _shortest(run: Array, count: int) -> Array:
    if not 1 < count < len(run):
        return run
    first = int((run[count - 1 :] - run[: len(run) - count + 1]).argmin())
    return run[first : first + count]
