"""The profiled -2 ln L on a grid of the POI that is dense wherever an answer could depend on it.

Many starts at some grid points, the anchors, find the valleys of the other parameters. Every valley is then followed
from point to point, and cells are split until straight lines between the points are accurate.
"""

from itertools import pairwise
from math import asinh, ceil

import numpy as np

from validation.brute_force.minimize import descend

GRID_GROWTH = 0.12  # the first grid's relative spacing
POINTS_PER_PERIOD = 16
FIRST_ANCHORS = 6  # spread over the whole range
LATER_ANCHORS = 14  # spread over the part that matters
VALLEYS = 6  # kept at each point
VALLEY_MARGIN = 6.0  # a valley that lies this much above the lowest is not followed into finer cells
SAME_VALUE = 1e-5  # minima at one point that agree to this are one valley, or mirror images
ROUGH_ERROR = 0.3
FINE_ERROR = 0.002  # of a straight line, a tenth of the comparison's tolerance
LARGEST_RISE = 0.2  # over one cell, in sigma
SPLITS = 14  # rounds, each of which divides a cell by up to MOST_PARTS
MOST_PARTS = 6
SWEEPS = 40
FORBIDDEN = 1e12  # stands for an infinite -2 ln L, so that differences stay numbers


class Profile:
    """`pois`, `values` and `best` give the lowest valley at each grid point."""

    def __init__(self, likelihood, data, low, high):
        self._likelihood = likelihood
        self._data = data
        self._rng = np.random.default_rng(0)
        self._points = np.empty((len(likelihood.parameters), 0))
        self._values = np.empty(0)
        grid = _first_grid(low, high, likelihood)
        chosen = np.linspace(0, len(grid) - 1, FIRST_ANCHORS).astype(int)
        self._search(np.union1d(grid[chosen], [(low + high) / 2]), grid)

    def resolve(self, ceiling, floor=np.min):
        """Makes the profile accurate from `floor(values)` to `ceiling` above it."""
        self._refine(ceiling, floor, ROUGH_ERROR)
        heights = self.values - floor(self.values)
        if heights.min() < 2 * ceiling:
            self._search(self._anchors(heights, ceiling), self.pois[heights < 2 * ceiling])
        self._sweep(ceiling, floor)
        self._refine(ceiling, floor, FINE_ERROR)
        if self._sweep(ceiling, floor):
            self._refine(ceiling, floor, FINE_ERROR)
        self._polish(floor)
        return self

    def _add(self, starts):
        """Descends from the starts, and keeps the lowest distinct minima at each value of the POI."""
        found, found_values = descend(self._likelihood, self._data, starts)
        points = np.hstack([self._points, found])
        values = np.append(self._values, np.minimum(found_values, FORBIDDEN))
        order = np.lexsort((values, points[0]))
        first = np.diff(points[0, order], prepend=-np.inf) > 0
        distinct = first | (np.diff(values[order], prepend=-np.inf) > SAME_VALUE)
        order = order[distinct]
        first = first[distinct]
        ranks = np.arange(len(order)) - np.flatnonzero(first)[np.cumsum(first) - 1]
        self._points = points[:, order[ranks < VALLEYS]]
        self._values = values[order[ranks < VALLEYS]]
        self.best = points[:, order[first]]
        self.values = values[order[first]]
        self.pois = self.best[0]

    def _carried(self, sources, targets, margin=np.inf):
        """Starts: the valleys at each source, moved to its target."""
        known = self._points[0]
        begin = np.searchsorted(known, sources, side="left")
        end = np.searchsorted(known, sources, side="right")
        pair, rank = np.nonzero(np.arange(VALLEYS) < (end - begin)[:, None])
        columns = begin[pair] + rank
        starts = self._points[:, columns]
        starts[0] = targets[pair]
        return starts[:, self._values[columns] <= self._values[begin[pair]] + margin]

    def _search(self, anchors, targets):
        """Tries many starts at the anchors, and their valleys at the targets on both sides."""
        self._add(np.hstack([self._likelihood.starts(poi, self._data, self._rng) for poi in anchors]))
        above = np.searchsorted(anchors, targets)
        sides = np.clip([above - 1, above], 0, len(anchors) - 1)
        self._add(self._carried(anchors[sides.ravel()], np.tile(targets, 2)))

    def _anchors(self, heights, ceiling):
        """Grid points at equal distances along the part of the curve that is below the ceiling."""
        rises = np.abs(np.diff(np.sqrt(np.clip(heights, 0, ceiling))))
        widths = np.where(np.minimum(heights[1:], heights[:-1]) < 2 * ceiling, np.diff(self.pois), 0)
        distances = np.append(0, np.cumsum(rises / np.sqrt(ceiling) + widths / widths.sum()))
        chosen = np.searchsorted(distances, np.linspace(0, distances[-1], LATER_ANCHORS))
        return np.unique(self.pois[np.append(chosen, heights.argmin())])

    def _refine(self, ceiling, floor, accuracy):
        for _ in range(SPLITS):
            heights = self.values - floor(self.values)
            widths = np.diff(self.pois)
            bends = np.abs(np.diff(np.diff(heights) / widths)) / (widths[1:] + widths[:-1])
            bends = np.pad(bends, 1, mode="edge")
            errors = np.maximum(bends[1:], bends[:-1]) * widths**2 / 4
            lower = np.minimum(heights[1:], heights[:-1])
            upper = np.maximum(heights[1:], heights[:-1])
            # The error is itself an estimate, so a cell is given up only if four times as much would not matter.
            matters = (lower - 4 * errors < ceiling) & (upper + 4 * errors > -1)
            divisible = widths > 1e-9 * (self.pois[-1] - self.pois[0])
            wanted = accuracy * np.clip(lower, 0.1, 1)
            # Three points can lie on a line by chance, so a cell with a large rise is split whatever the estimate.
            rises = np.abs(np.diff(np.sqrt(np.clip(heights, 0, ceiling))))
            errors = np.where(rises > LARGEST_RISE, np.maximum(errors, 2 * FINE_ERROR), errors)
            cells = np.flatnonzero(matters & divisible & (errors > wanted))
            if not cells.size:
                return
            parts = np.minimum(np.ceil(1.1 * np.sqrt(errors[cells] / wanted[cells])), MOST_PARTS)
            cell, step = np.nonzero(np.arange(1, MOST_PARTS) < parts[:, None])
            fractions = (step + 1) / parts[cell]
            left = cells[cell]
            self._insert(self.pois[left] + fractions * widths[left], left, fractions)

    def _insert(self, targets, left, fractions):
        """Adds points inside cells, from the nearer end's valleys and from between the best of both ends."""
        nearer = np.where(fractions < 0.5, left, left + 1)
        between = self.best[:, left] + (self.best[:, left + 1] - self.best[:, left]) * fractions
        between[0] = targets
        self._add(np.hstack([between, self._carried(self.pois[nearer], targets, VALLEY_MARGIN)]))

    def _sweep(self, ceiling, floor):
        """Offers each point's best to its neighbours for as long as that helps. Tells whether it did."""
        sources = np.flatnonzero(self.values - floor(self.values) < ceiling)
        distances = [-1, 1]
        helped = False
        for _ in range(SWEEPS):
            if not sources.size:
                break
            starts = np.repeat(self.best[:, sources], len(distances), axis=1)
            starts[0] = self.pois[np.clip(np.add.outer(sources, distances).ravel(), 0, len(self.pois) - 1)]
            before = self.values
            self._add(starts)
            improved = self.values < before - 10 * SAME_VALUE
            sources = np.flatnonzero(improved & (self.values - floor(self.values) < 2 * ceiling))
            distances = [-8, -3, -1, 1, 3, 8]
            helped = helped or improved.any()
        return helped

    def _polish(self, floor):
        """Adds the vertex of the parabola around each low minimum, so that equal minima can be told."""
        for _ in range(3):
            widths = np.diff(self.pois)
            slopes = np.diff(self.values) / widths
            heights = self.values - floor(self.values)
            dips = (slopes[:-1] < 0) & (slopes[1:] > 0) & (np.abs(heights[1:-1]) < 0.1)
            steep = np.maximum(heights[:-2], heights[2:]) > heights[1:-1] + SAME_VALUE / 10
            cells = np.flatnonzero(dips & steep)
            if not cells.size:
                return
            share = slopes[cells] / (slopes[cells] - slopes[cells + 1])
            vertices = self.pois[cells] + (widths[cells] + share * (widths[cells] + widths[cells + 1])) / 2
            self._add(self._carried(self.pois[cells + 1], vertices, VALLEY_MARGIN))


def _first_grid(low, high, likelihood):
    core = likelihood.grid_core * (high - low)
    ends = asinh(low / core), asinh(high / core)
    coarse = core * np.sinh(np.linspace(*ends, max(ceil((ends[1] - ends[0]) / GRID_GROWTH), 12)))
    coarse[[0, -1]] = low, high
    cells = [
        np.linspace(left, right, max(1, ceil((right - left) / likelihood.period * POINTS_PER_PERIOD)), endpoint=False)
        for left, right in pairwise(coarse)
    ]
    return np.append(np.concatenate(cells), high)
