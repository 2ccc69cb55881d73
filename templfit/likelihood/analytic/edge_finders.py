"""Tells the minimiser where the edges of a pdf lie among the events or bins, and what moves them."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import plain
from templfit.likelihood.analytic.compiled import CompiledPdf, gradient_of
from templfit.likelihood.data import Data
from templfit.likelihood.events import Events
from templfit.likelihood.protocol import Edge
from templfit.model.pdfs.edges import edge_motion, edge_places
from templfit.model.pdfs.terms import Names

_PROBES = 5  # events whose other observables stand for those of all
# Of the range: where the density is taken on each side of an edge, for its value there and for its slope.
_TOUCHING = 1e-9
_STEP = 1e-6
_VISIBLE = 1e-6  # the least relative jump that counts
_BENT = 1e-2  # the least change of the relative slope, times the range, that counts
_LARGEST_JUMP = 3.0  # in -ln L; a larger one, or a wall, hides no more than this one does
_UNKNOWN_JUMP = 1.5  # in -ln L
_BIN_ROUGHNESS = 1.0  # in -ln L: a lower minimum may lie beyond any kink that is not far above the best


class _Finder:
    def __init__(self, compiled: CompiledPdf, over: Names) -> None:
        self.compiled = compiled
        self.over = over
        self.movers = compiled.movers
        self.untraced = compiled.untraced

    def _located(self, x: Array) -> Iterator[tuple[str, Array, Array]]:
        """Each observable that has edges, with their places and their slopes [edges, parameters]."""
        scope = self.compiled.scope(x, 1)
        for name, item in self.compiled.observables.items():
            span = item.low, item.high
            if item.states or not (places := edge_places(self.compiled.pdf, scope, name, span)).size:
                continue
            motion = edge_motion(self.compiled.pdf, scope, name, span)
            slopes = np.zeros((len(places), len(x)))
            slopes[:, self.compiled.positions] = gradient_of(motion, len(self.compiled.labels)).T
            yield name, places, slopes

    def _across(
        self, x: Array, name: str, places: Array, others: Mapping[str, Array], gap: float
    ) -> tuple[Array, Array, Array]:
        """For each edge: whether the density jumps, whether it bends, and how its logarithm changes within a gap."""
        item = self.compiled.observables[name]
        distances = (item.high - item.low) * np.array([_TOUCHING, _STEP, 2 * _STEP, 3 * _STEP, gap])
        points = (np.multiply.outer(np.outer(distances, [-1, 1]), np.ones(len(places))) + places)[..., None]
        scope = self.compiled.scope(x).at({**others, name: points}).filled()
        densities = plain(self.compiled.pdf.evaluate(scope, self.over, {})) + np.zeros(points.shape)
        touching, first, second, third, far = densities  # each [sides, edges, probes]
        level = np.abs(first).sum(axis=0)
        jump = np.abs(touching[1] - touching[0])
        jumps = (jump > _VISIBLE * level) & (jump > np.abs(first[1] - first[0]) / 2)
        # At the edge, from the parabola through three points on each side.
        outward_slopes = (4 * second - 2.5 * first - 1.5 * third) / _STEP
        bends = np.abs(outward_slopes.sum(axis=0)) > _BENT * level
        changes = np.fmin(np.abs(np.log(far[1] / far[0])), _LARGEST_JUMP)
        return jumps.any(axis=1), bends.any(axis=1), changes.max(axis=1)


class _AmongEvents(_Finder):
    """-ln L jumps or bends as the density does, each time that an edge passes an event."""

    def _among(self, events: Events, x: Array) -> list[Edge]:
        if not len(events):
            return []
        stride = math.ceil(len(events) / _PROBES)
        others = {name: column[::stride] for name, column in events.columns.items()}
        weights = np.abs(events.every_weight())
        found = []
        for name, places, slopes in self._located(x):
            item = self.compiled.observables[name]
            jumps, bends, changes = self._across(x, name, places, others, 0.5 / len(events))
            length = item.high - item.low
            points = events.columns[name]
            for k in np.flatnonzero((jumps | bends) & slopes.any(axis=1)):
                found.append(Edge(item, length, places[k], slopes[k], points, weights, changes[k], jumps[k]))
        return found + self._untraced_edges(x, events.columns, weights)

    def _untraced_edges(self, x: Array, columns: Mapping[str, Array], weights: Array) -> list[Edge]:
        """Along each such parameter itself: the values at which a comparison turns for each event, to first order."""
        if not self.untraced.size:
            return []
        found = []
        for switch in self.compiled.pdf.switches(self.compiled.scope(x, 1).at(columns)):
            if not np.ndim(plain(switch.value)) or switch.levels is None or len(switch.levels) > 1:
                continue
            slopes = gradient_of(switch.value, len(self.compiled.labels))
            for position, slope in zip(self.compiled.positions, slopes, strict=True):
                moves = (switch.levels[0] - plain(switch.value)) / slope
                if position in self.untraced and (usable := np.isfinite(moves)).any():
                    unit = np.eye(1, len(x), position).ravel()
                    reach = 2 * np.abs(moves[usable]).max() + abs(x[position])
                    roughness = _UNKNOWN_JUMP if switch.may_jump else 0.0
                    points = x[position] + moves[usable]
                    found.append(
                        Edge(None, reach, x[position], unit, points, weights[usable], roughness, switch.may_jump)
                    )
        return found


class EventEdges(_AmongEvents):
    def __init__(self, compiled: CompiledPdf, over: Names, channel: int) -> None:
        super().__init__(compiled, over)
        self.channel = channel

    def edges(self, x: Array, data: Data) -> list[Edge]:
        return self._among(data.event_sets[self.channel], x)


class CentreEdges(_AmongEvents):
    """For a pdf that is taken at bin centres, the counts are events that lie there."""

    def __init__(self, compiled: CompiledPdf, centres: Mapping[str, Array], bins: slice) -> None:
        super().__init__(compiled, Names(compiled.observables))
        self.columns = dict(zip(centres, map(np.ravel, np.broadcast_arrays(*centres.values())), strict=True))
        self.bins = bins

    def edges(self, x: Array, data: Data) -> list[Edge]:
        return self._among(Events(self.columns, data.counts[0, self.bins]), x)


class BinEdges(_Finder):
    """-ln L bends each time that a jump of the density passes the border of a bin."""

    def __init__(self, compiled: CompiledPdf, borders: Mapping[str, Array]) -> None:
        super().__init__(compiled, Names(compiled.observables))
        self.borders = borders  # of the bins, by observable

    def edges(self, x: Array, data: Data) -> list[Edge]:
        found = []
        for name, places, slopes in self._located(x):
            item = self.compiled.observables[name]
            borders = self.borders[name]
            jumps, _, _ = self._across(x, name, places, {}, _STEP)
            weights = np.ones(len(borders))
            found += [
                Edge(item, item.high - item.low, places[k], slopes[k], borders, weights, _BIN_ROUGHNESS, False)
                for k in np.flatnonzero(jumps & slopes.any(axis=1))
            ]
        return found
