"""All the pieces of a range in which a curve lies below its target.

Each piece of a likelihood's region holds a local minimum. Given a place at every such minimum, a curve passes its
target at most once beyond the outermost ones, and either twice or not at all between two neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.crossing import Heights, crossings

Piece = tuple[float, float]

_GROWTH = 30.0
_SAME_PLACE = 1e-5  # of the first step
_NO_ROOM_FOR_GAP = 0.02  # of the first step
_SWEPT_STEPS = np.array([1e-7, 0.1])  # the shortest and the longest first step, as parts of a sweep
_PROBES = np.arange(1, 6) / 6
_DOWNHILL = np.array([0.0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9])  # parts of the way to the next known place
_HOPELESS = 3.0  # times the target: a curve that is higher has no dip nearby that could reach it
_ZOOMS = 4  # each narrows the search for the top of a hump, or the bottom of a dip, at least threefold


@dataclass(frozen=True)
class Curve:
    target: float
    low: float
    high: float
    inside: Sequence[float]  # a place in each dip that is below the target
    step: float  # about how far the target lies from a dip


class Samples(NamedTuple):
    """Of one curve."""

    places: Array
    heights: Array
    slopes: Array


class _Ray(NamedTuple):
    """The search for one end of a piece. It goes from ``origin`` no further than ``limit``."""

    curve: int
    origin: float
    limit: float


class _Stretch(NamedTuple):
    """Where to look for a gap between the dip ``left`` of a curve and the next."""

    curve: int
    left: float
    low: float
    high: float


def step_in_sweep(step: float, sweep: Array | None) -> float:
    """The error of a flat minimum, or of one at the cusp of a root, says nothing about the distance to go."""
    if sweep is None:
        return step
    return float(np.clip(step, *(np.ptp(sweep) * _SWEPT_STEPS)))


def regions_below(heights: Heights, curves: Sequence[Curve], growth: float = _GROWTH) -> list[list[Piece]]:
    """The pieces of each curve, in order. An end is the bound if that comes first, and NaN if it was not found."""
    dips = [sorted(set(curve.inside)) for curve in curves]
    gaps = _gaps(heights, curves, dips)
    rays = []
    for number, (curve, places) in enumerate(zip(curves, dips, strict=True)):
        rays.append(_Ray(number, places[0], curve.low))
        for left, right in pairwise(places):
            if (number, left) in gaps:
                rays.append(_Ray(number, left, gaps[number, left]))
                rays.append(_Ray(number, right, gaps[number, left]))
        rays.append(_Ray(number, places[-1], curve.high))
    ends = _ends(heights, curves, rays, growth).tolist()
    pieces: list[list[Piece]] = [[] for _ in curves]
    for ray, low, high in zip(rays[::2], ends[::2], ends[1::2], strict=True):
        pieces[ray.curve].append((low, high))
    return pieces


def bottoms_beside(heights: Heights, number: int, target: float, known: Samples) -> list[float]:
    """Places where one curve is below its target, downhill from ``known`` places where it is somewhat above.

    This is for a curve whose dips lie near the known places, and not at them. Those are in rising order.
    """
    stretches = []
    for index in np.flatnonzero((known.heights >= target) & (known.heights < _HOPELESS * target)):
        neighbour = index - 1 if known.slopes[index] > 0 else index + 1
        if 0 <= neighbour < len(known.places):
            stretches.append(known.places[index] + (known.places[neighbour] - known.places[index]) * _DOWNHILL)
    inside = []
    for _ in range(_ZOOMS):
        if not stretches:
            break
        places = np.sort(stretches, axis=1)
        found, slopes = (part.reshape(places.shape) for part in heights(np.full(places.size, number), places.ravel()))
        stretches = []
        for samples in map(Samples, places, found, slopes):
            inside += _bottoms_below(samples, target)
            stretches += _undecided_dips(samples, target)
    return inside


def _bottoms_below(samples: Samples, target: float) -> list[float]:
    """The places that are below the target and no higher than their neighbours."""
    padded = np.pad(samples.heights, 1, constant_values=np.inf)
    is_bottom = samples.heights <= np.fmin(padded[:-2], padded[2:])
    bottoms: list[float] = samples.places[is_bottom & (samples.heights < target)].tolist()
    return bottoms


def _undecided_dips(samples: Samples, target: float) -> list[Array]:
    """Closer probes for each cell in which the curve turns, and whose tangents leave room below the target."""
    places, heights, slopes = samples
    widths = np.diff(places)
    turns = (slopes[:-1] < 0) & (slopes[1:] > 0) & (np.minimum(heights[:-1], heights[1:]) >= target)
    deepest = np.maximum(heights[:-1] + slopes[:-1] * widths, heights[1:] - slopes[1:] * widths)
    cells = np.flatnonzero(turns & (deepest < target))
    return [np.linspace(places[cell], places[cell + 1], len(_DOWNHILL)) for cell in cells]


def _gaps(heights: Heights, curves: Sequence[Curve], dips: list[list[float]]) -> dict[tuple[int, float], float]:
    """For a curve and a dip, a place before the next dip where the curve is above its target, if there is one."""
    stretches = [
        _Stretch(number, left, left, right)
        for number, places in enumerate(dips)
        for left, right in pairwise(places)
        if right - left > _NO_ROOM_FOR_GAP * curves[number].step
    ]
    gaps = {}
    for _ in range(_ZOOMS):
        if not stretches:
            break
        places = np.array([stretch.low + (stretch.high - stretch.low) * _PROBES for stretch in stretches])
        numbers = np.repeat([stretch.curve for stretch in stretches], len(_PROBES))
        found, slopes = (part.reshape(places.shape) for part in heights(numbers, places.ravel()))
        undecided = []
        for stretch, probes, height, slope in zip(stretches, places, found, slopes, strict=True):
            top = np.nan_to_num(height, nan=-1.0, posinf=np.inf).argmax()
            spacing = probes[1] - probes[0]
            target = curves[stretch.curve].target
            if height[top] >= target:
                gaps[stretch.curve, stretch.left] = float(probes[top])
            elif height[top] + 2 * spacing * abs(slope[top]) > target:
                undecided.append(stretch._replace(low=probes[top] - spacing, high=probes[top] + spacing))
        stretches = undecided
    return gaps


def _ends(heights: Heights, curves: Sequence[Curve], rays: list[_Ray], growth: float) -> Array:
    numbers, origins, limits = map(np.array, zip(*rays, strict=True))
    steps = np.array([curve.step for curve in curves])[numbers]
    targets = np.array([curve.target for curve in curves])[numbers]
    signs = np.sign(limits - origins)
    room = np.abs(limits - origins)
    live = np.flatnonzero(room > _SAME_PLACE * steps)

    def along(rows: Array, distances: Array) -> tuple[Array, Array]:
        chosen = live[rows]
        places = np.where(distances < room[chosen], origins[chosen] + signs[chosen] * distances, limits[chosen])
        height, slope = heights(numbers[chosen], places)
        return height, slope * signs[chosen]

    distances = crossings(along, steps[live], targets[live], room[live], growth)
    ends = limits.astype(float)
    ends[live] = np.where(np.isinf(distances), limits[live], origins[live] + signs[live] * distances)
    return ends


def piece_at(pieces: Sequence[Piece], value: float) -> Piece:
    """The one that holds the value, or else the nearest."""
    return min(pieces, key=lambda piece: max(piece[0] - value, value - piece[1]))
