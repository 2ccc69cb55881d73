"""How much -ln L falls when peaks are added to the background, at every node of a grid at once.

Around each node the cells are merged into a dozen lumps, so that the cost does not grow with the events or cells.
"""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.hunt.background import Background
from templfit.likelihood.hunt.grid import Grid
from templfit.likelihood.hunt.strengths import Strength
from templfit.likelihood.hunt.views import View

_NEWTON_STEPS = 4
_LARGEST_SHIFT = 0.3  # widths
_DEEPEST = 0.97  # of the background: what a negative peak may take away
_DEEPEST_START = 0.7  # A start keeps clear of that wall.
_EMPTY = 1e-12


class Lumps(NamedTuple):
    """[nodes, lumps]"""

    counts: Array
    background: Array
    signal: Array  # for a size of 1
    signal_at_events: Array  # likewise, if the whole lump were as it is where its events lie
    directions: Array  # [nodes, lumps, directions] in which the background can change


def best_gains(grid: Grid, background: Background, strength: Strength) -> tuple[Array, Array]:
    """The gain at each node, and a size to start a fit with."""
    parts = [_lumps(grid, background, view, shares) for view, shares in strength.shares.items()]
    lumps = Lumps(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))
    # The background gives way along the directions that look like the signal.
    overlaps = ((lumps.signal / lumps.background)[:, None] @ lumps.directions)[:, 0]
    given_way = (lumps.directions @ overlaps[..., None])[..., 0] / lumps.background
    ratios = lumps.signal_at_events / lumps.background - given_way
    # With size s, -ln L changes by s * slope + s^2 * bend / 2 - counts @ log(1 + s * ratios).
    slope = lumps.signal.sum(axis=1) - np.vecdot(given_way, lumps.counts)
    bend = np.maximum(np.vecdot(overlaps, overlaps) - np.vecdot(given_way**2, lumps.background), 0.0)
    pulled = slope - strength.stiffness * strength.preferred
    stiffened = bend + strength.stiffness
    lowest = -1 / np.maximum(ratios.max(axis=1), _EMPTY)
    highest = -1 / np.minimum(ratios.min(axis=1), -_EMPTY)
    low = np.clip(_DEEPEST * lowest, *strength.sizes[[0, -1]])
    high = np.clip(_DEEPEST * highest, *strength.sizes[[0, -1]])
    information = np.vecdot(ratios**2, lumps.background) + stiffened
    sizes = (np.vecdot(ratios, lumps.counts) - pulled) / (information + _EMPTY)
    sizes = np.clip(np.maximum(sizes, _DEEPEST_START * lowest), low, high)
    for _ in range(_NEWTON_STEPS if strength.position is not None else 0):
        scores = ratios / np.maximum(1 + sizes[:, None] * ratios, 1 - _DEEPEST)
        gradient = pulled + sizes * stiffened - np.vecdot(scores, lumps.counts)
        sizes = np.clip(sizes - gradient / (np.vecdot(scores**2, lumps.counts) + stiffened + _EMPTY), low, high)
    logarithms = np.log(np.maximum(1 + sizes[:, None] * ratios, 1 - _DEEPEST))
    gains = np.vecdot(logarithms, lumps.counts) - sizes * (slope + sizes * bend / 2)
    return gains, np.maximum(sizes, _DEEPEST_START * lowest)


def _lumps(grid: Grid, background: Background, view: View, shares: dict[int, Array]) -> Lumps:
    templates = {place: grid.templates[view, view.peaks[place]] for place in shares}
    cuts = np.sort(np.hstack([template.cuts() for template in templates.values()]), axis=1)
    ends = np.zeros((len(cuts), cuts.shape[1] + 2), int)
    ends[:, 1:-1] = np.searchsorted(view.middles, cuts)
    ends[:, -1] = len(view.edges) - 1
    edges = view.edges[ends]
    ends += background.starts[view]

    def merged(running: Array) -> Array:
        return np.diff(running[ends], axis=1)

    counts = np.maximum(merged(background.counts), 0.0)
    expected = np.maximum(merged(background.expected), _EMPTY)
    weights = merged(background.weights) / np.maximum(np.diff(ends, axis=1), 1)
    shifts = merged(background.moments) / counts - merged(background.expected_moments) / expected
    shifts[counts < _EMPTY] = 0.0
    shifts[:, [0, -1]] = 0.0
    signal = np.zeros(counts.shape)
    at_events = np.zeros(counts.shape)
    for place, template in templates.items():
        limit = _LARGEST_SHIFT * template.spreads[:, None]
        shift = np.clip(shifts, -limit, limit)
        seen = shares[place][:, None] * weights
        signal += seen * template.between(edges[:, :-1], edges[:, 1:])
        at_events += seen * template.between(edges[:, :-1] + shift, edges[:, 1:] + shift)
    return Lumps(counts, expected, signal, at_events, merged(background.directions))
