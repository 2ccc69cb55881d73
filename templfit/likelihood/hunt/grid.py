"""The masses and widths at which a peak is tried, and its shape there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from templfit.base.arrays import Array
from templfit.likelihood.analytic.outlines import around
from templfit.likelihood.analytic.screen import Peak
from templfit.likelihood.hunt.plans import Hunt
from templfit.likelihood.hunt.views import View
from templfit.model.pdfs.convolution import Convolution

MASS_STEP = 0.5  # widths. Between two nodes a gain is at most 3% higher.
WIDTH_STEP = 1.5  # a factor. Between two levels a gain is at most 2% higher.
_PROBES = np.linspace(0, 1, 65)
_BEYOND = 2.5  # widths: how far outside the range of its axis a peak is tried
_MOST_WIDTHS = 2000  # in the range of an axis; no narrower peak is tried
_MOST_SEPARATE = 3
_QUANTILES = ndtr(np.arange(-2.75, 3, 0.5))
_ONE_SIGMA = ndtr([-1.0, 1.0])


@dataclass(frozen=True)
class Table:
    """The probability below each offset from the centre of a peak."""

    offsets: Array
    below: Array
    width: float  # as the shape states it, which may leave out a resolution

    def quantiles(self, levels: Array) -> Array:
        return np.asarray(np.interp(levels * self.below[-1], self.below, self.offsets))

    @cached_property
    def spread(self) -> float:
        """The width that it really has."""
        return float(np.diff(self.quantiles(_ONE_SIGMA))[0] / 2)


@dataclass(frozen=True)
class Template:
    """A peak at every node of a grid: the table of the node's level, moved and stretched."""

    tables: list[Table]
    levels: Array
    centres: Array
    stretches: Array
    ends: Array  # of the axis, over which the peak is normalised

    @cached_property
    def spreads(self) -> Array:
        spreads: Array = np.array([table.spread for table in self.tables])[self.levels] * self.stretches
        return spreads

    def cuts(self) -> Array:
        """[nodes, cuts]: places between which the peak changes little."""
        offsets = np.array([table.quantiles(_QUANTILES) for table in self.tables])
        cuts: Array = self.centres[:, None] + offsets[self.levels] * self.stretches[:, None]
        return cuts

    def between(self, lows: Array, highs: Array) -> Array:
        """The probabilities of ranges [nodes, n]."""
        count = lows.shape[1]
        places = np.hstack([lows, highs, np.broadcast_to(self.ends, (len(lows), 2))])
        offsets = (places - self.centres[:, None]) / self.stretches[:, None]
        below = np.empty(offsets.shape)
        totals = np.empty((len(offsets), 1))
        for level, table in enumerate(self.tables):
            rows = slice(*np.searchsorted(self.levels, [level, level + 1]))
            below[rows] = np.interp(offsets[rows], table.offsets, table.below)
            totals[rows] = table.below[-1]
        inside = below[:, -1:] - below[:, -2:-1]
        return np.where(inside > 0, (below[:, count:-2] - below[:, :count]) * (totals / inside), 0.0)


class Grid:
    """Nodes in the order of their level of width, and then of their mass. The last one, alone, is the fit itself."""

    def __init__(self, hunt: Hunt, views: list[View], x: Array, bases: Array) -> None:
        """``bases`` has a point for each level."""
        self.hunt = hunt
        self._ends = {peak: view.edges[[0, -1]] for view in views for peak in view.peaks}
        self._tables = {(view, peak): list[Table]() for view in views for peak in view.peaks}
        rows = [self._add_level(base, self._probes(base)) for base in bases]
        rows.append(self._add_level(x, x[None]))
        self.points = np.concatenate(rows)
        self.levels = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        self.templates = {key: self._template(key[1], tables) for key, tables in self._tables.items()}

    def distances(self, nodes: Array) -> Array:
        """[these nodes, all nodes]. Neighbours in mass or in width are less than 1 apart."""
        distances = np.zeros((len(nodes), len(self.points)))
        for template in self.templates.values():
            spreads = template.spreads
            apart = np.abs(template.centres[nodes, None] - template.centres) / np.minimum(spreads[nodes, None], spreads)
            factors = np.abs(np.log(spreads[nodes, None] / spreads))
            distances = np.fmax(distances, np.fmax(apart / MASS_STEP / 2, factors / np.log(WIDTH_STEP) / 1.1))
        return distances

    @cached_property
    def from_fit(self) -> Array:
        """The distance of each node."""
        distances: Array = self.distances(np.array([-1]))[0]
        return distances

    def _template(self, peak: Peak, tables: list[Table]) -> Template:
        centres, widths = peak.outline.at(self.points)
        stretches = widths / np.array([table.width for table in tables])[self.levels]
        return Template(tables, self.levels, centres, np.nan_to_num(stretches, nan=1.0), self._ends[peak])

    def _probes(self, base: Array) -> Array:
        mass = self.hunt.mass
        if mass is None:
            return base[None]
        points = np.tile(base, (len(_PROBES), 1))
        points[:, mass] = np.interp(_PROBES, [0, 1], [self.hunt.low[mass], self.hunt.high[mass]])
        return points

    def _add_level(self, base: Array, probes: Array) -> Array:
        """Tabulate each peak where it is farthest from the ends. Returns nodes that resolve all of them."""
        outlines = {peak: peak.outline.at(probes) for peak in self._ends}
        distances = np.zeros(len(probes) - 1)
        for (view, peak), tables in self._tables.items():
            centres, widths = outlines[peak]
            low, high = self._ends[peak]
            middle = np.nan_to_num(np.abs(centres - (low + high) / 2), nan=np.inf).argmin()
            tables.append(_tabulate(view, peak, probes[middle], centres[middle], widths[middle]))
            spreads = np.fmax(tables[-1].spread * widths / widths[middle], (high - low) / _MOST_WIDTHS)
            spreads = np.minimum(spreads, high - low)
            visible = np.clip(centres, low - _BEYOND * spreads.max(), high + _BEYOND * spreads.max())
            distances = np.fmax(distances, np.abs(np.diff(visible)) / np.minimum(spreads[:-1], spreads[1:]))
        if self.hunt.mass is None or len(probes) == 1:
            return base[None]
        travelled = np.append(0.0, distances.cumsum())
        steps = np.linspace(0, travelled[-1], int(np.ceil(travelled[-1] / MASS_STEP)) + 1)
        nodes = np.tile(base, (len(steps), 1))
        nodes[:, self.hunt.mass] = np.interp(steps, travelled, probes[:, self.hunt.mass])
        return nodes


def _tabulate(view: View, peak: Peak, x: Array, centre: float, width: float) -> Table:
    low, high = view.edges[[0, -1]]
    resolution = np.fmin(np.fmax(width, 0.1 * (high - low) / _MOST_WIDTHS), high - low)
    edges = around(centre if np.isfinite(centre) else low, resolution, low, high)
    probabilities = np.nan_to_num(view.probabilities(peak, x, edges))
    return Table(edges - centre, np.append(0.0, probabilities.cumsum()), width)


def width_levels(hunt: Hunt, views: list[View], x: Array) -> Array:
    """A point for each level. All widths grow together, from their lowest values to their highest."""
    if not hunt.widths:
        return x[None]
    path = np.tile(x, (len(_PROBES), 1))
    for position in hunt.widths:
        ends = hunt.low[position], hunt.high[position]
        values = np.geomspace(*ends, len(_PROBES)) if ends[0] > 0 else np.linspace(*ends, len(_PROBES))
        slope = next(peak.outline.wideners[position] for peak in hunt.peaks if position in peak.outline.wideners)
        path[:, position] = values[::-1] if slope < 0 else values
    travelled = np.append(0.0, _growth(hunt, path, np.ptp(views[0].edges)).cumsum())
    if not travelled[-1] > 0:
        return x[None]
    steps = np.linspace(0, travelled[-1], int(np.ceil(travelled[-1] / np.log(WIDTH_STEP))) + 1)
    levels = np.tile(x, (len(steps), 1))
    for position in hunt.widths:
        levels[:, position] = np.interp(steps, travelled, path[:, position])
    if not 1 < len(hunt.widths) <= _MOST_SEPARATE:
        return levels
    # A few widths, such as those of the two sides, also grow one at a time.
    every = [levels]
    for position in hunt.widths:
        alone = np.tile(levels[0], (len(levels) // 2, 1))
        alone[:, position] = levels[:0:-2, position]
        every.append(alone)
    return np.concatenate(every)


def _growth(hunt: Hunt, path: Array, span: float) -> Array:
    """How much the logarithm of any peak's width changes from one point to the next."""
    growth = np.zeros(len(path) - 1)
    for peak in hunt.peaks:
        logarithms = np.log(np.clip(peak.outline.at(path)[1], span / _MOST_WIDTHS, span))
        growth = np.fmax(growth, np.abs(np.diff(logarithms)))
    if any(isinstance(part, Convolution) for peak in hunt.peaks for part in peak.term.walk()):
        # The outline does not show the width of a resolution, which grows no faster than its parameter.
        relative = np.abs(np.diff(np.log(path[:, hunt.widths]), axis=0))
        growth = np.fmax(growth, np.minimum(np.fmax.reduce(relative, axis=1), np.log(WIDTH_STEP)))
    return growth
