"""The convolution of two pdfs, by FFT on a padded grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.functions import maximum
from templfit.expression.jets import Value, linear, plain
from templfit.expression.tabulated import MARGIN, Tabulated, spread
from templfit.model.pdfs.composite import Sum
from templfit.model.pdfs.edges import Warp, edge_places
from templfit.model.pdfs.morphing import IntegralMorph
from templfit.model.pdfs.pdf import Names, Pdf, require, require_observable
from templfit.model.pdfs.quadrature import mesh
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.variables import Observable

MAX_CELLS, MAX_NODES = 2**16, 2**20  # over the range; and over the reach of the second pdf
_FEWEST = 2**8
_TOLERANCE, _ACCEPTED = 1e-6, 1e-3  # of the peak: aimed for, and enough where the limits are reached
_NOISE = 1e-15  # of the peak; an FFT resolves no less
_NARROWEST = 1e-6  # of the range: what stands in for a width of 0


@dataclass(eq=False, repr=False)
class Convolution(Pdf, kind="convolution"):
    """The first of two ``pdfs``, continued beyond the range, smeared by the second.

    The grid is refined and widened until the result stops changing. ``cells`` fixes its step.
    """

    x: Observable
    pdfs: Sequence[Pdf]
    cells: int | None = None

    def _check(self) -> None:
        require_observable(self.x)
        require(len(self.children) == 2, "it takes two pdfs")
        require(all(pdf.observables == {self.x.name} for pdf in self.pdfs), f"both pdfs must depend on {self.x} alone")
        require(self.cells is None or 16 <= self.cells <= MAX_CELLS, f"cells must be from 16 to {MAX_CELLS:,}")
        for part in (own for pdf in self.pdfs for own in pdf.walk()):
            require(
                not isinstance(part, Convolution | IntegralMorph),
                f"the {part!r} ends at the range, so it cannot be convolved",
            )

    def _table(self, scope: Scope) -> Tabulated:
        if (self, "table") not in scope.known:
            scope.known[self, "table"] = self._tabulate(scope)
        table: Tabulated = scope.known[self, "table"]
        return table

    def _ranged(self, scope: Scope, low: float, high: float) -> Scope:
        """A scope in which pdfs are normalised over another range."""
        observables = {self.x.name: Observable(self.x.name, low, high)}
        return Scope(scope.values, observables, narrowest=_NARROWEST * (self.x.high - self.x.low))

    def _tabulate(self, scope: Scope) -> Tabulated:
        (first, second), low, high = self.pdfs, self.x.low, self.x.high
        hints = second.hints(self._ranged(scope, low - high, high - low), self.x.name)
        centre = np.nan_to_num(np.median(hints), posinf=0, neginf=0) if hints.size else 0.0
        centre *= abs(centre) > (high - low) / 2
        cells, ranges, shifted = int(self.cells or _FEWEST), 1, self._ranged(scope, low - centre, high - centre)
        while True:
            step, reach = (high - low) / cells, ranges * cells
            around = self._ranged(scope, centre - reach * step, centre + reach * step)
            kernel = self._on_grid(second, around, centre + step * np.arange(-reach, reach + 1))
            kept = np.flatnonzero(~(abs(plain(kernel)) < _NOISE * np.max(plain(kernel))))
            kernel, offsets = (
                linear(partial(_part, 2 * reach + 1, kept[0], kept[-1] + 1), kernel),
                kept[[0, -1]] - reach,
            )
            nodes = low - centre + step * np.arange(-MARGIN - offsets[1], cells + MARGIN + 1 - offsets[0])
            shape = linear(partial(_part, len(nodes), 0, None), self._on_grid(first, shifted, nodes))
            smeared = _convolved(shape, kernel)
            far = np.abs(np.arange(offsets[0], offsets[1] + 1)) > reach / 2
            peak, roughness = plain(smeared).max(), np.abs(np.diff(plain(smeared), 6)).max() * (not self.cells)
            spill = np.abs(_convolved(plain(shape), plain(kernel) * far)).max() if far.any() else 0.0
            if any(isinstance(part, Sum) for part in second.walk()):  # Its fractions hold only once each part is whole.
                spill = max(spill, peak * (plain(kernel) @ far) / np.sum(plain(kernel)) / 10)
            if (
                spill > max(_TOLERANCE * peak, roughness * (cells < MAX_CELLS))
                and 4 * reach <= MAX_NODES
                and ranges < 256
            ):
                ranges *= 2
            elif roughness > _TOLERANCE * peak and cells < MAX_CELLS and 4 * reach <= MAX_NODES:
                cells = min(cells * (4 if roughness > 300 * _TOLERANCE * peak else 2), MAX_CELLS)
            else:
                # A step in the result stays rough on any grid, but within one cell.
                usable = (
                    spill < _ACCEPTED * peak
                    and np.abs(np.diff(plain(smeared), 6)).sum() * (not self.cells)
                    < 10 * _ACCEPTED * plain(smeared).sum()
                )
                return Tabulated(low, high, smeared * (step if usable else np.nan))

    def _on_grid(self, pdf: Pdf, scope: Scope, nodes: Array) -> Value:
        """The density at the nodes. What is too sharp for them is integrated, and shared out among the nearest."""
        name, step = self.x.name, nodes[1] - nodes[0]

        def density(at: Scope) -> Value:
            values = pdf.evaluate(at, Names([name]), {})
            return np.where(np.isfinite(values) | ~np.isfinite(values).any(), values, 0.0)

        span = float(nodes[0]), float(nodes[-1])
        hints = np.unique(pdf.hints(scope, name))
        hints = hints[(hints >= span[0]) & (hints <= span[1])]
        warp = Warp(pdf, scope, name, np.array(span)) if edge_places(pdf, scope, name, span).size else None
        if warp is None and np.diff(hints).min(initial=np.inf) > 2 * step:
            sampled = density(scope.at({name: nodes}))
            if not np.abs(np.diff(plain(sampled), 6)).max(initial=0) > 1e-2 * np.max(plain(sampled)):
                return sampled
        found = mesh(density, scope, name, span, warp.hints(hints) if warp else hints)
        points, weights = found.split_at(warp.hints(nodes) if warp else nodes).nodes_and_weights(8)
        shifts, stretch = warp.at(points) if warp else (0.0, 1.0)
        return spread(nodes, points, density(scope.at({name: points + shifts})) * (stretch * weights), shifts)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        """The edges of its parts are smeared away."""
        return [switch for switch in super()._shape_switches(scope) if self.x.name not in switch.names]

    def _raw(self, scope: Scope) -> Value:
        table = self._table(scope)
        return maximum(_NOISE * np.asarray(plain(table.coefficients))[0].max(), table.at(scope.points[self.x.name]))

    def _closed_form(self, scope: Scope, box: Box) -> Value:
        table, (low, high) = self._table(scope), box[self.x.name]
        return maximum(0.0, table.primitive(high) - table.primitive(low))

    def hints(self, scope: Scope, name: str) -> Array:
        first, second = (pdf.hints(scope, name) for pdf in self.pdfs)
        return np.concatenate(
            [own + np.median(other) if other.size else own for own, other in ((first, second), (second, first))]
        )


def _part(size: int, start: int, stop: int | None, values: Any) -> Array:
    return np.broadcast_to(values, size)[start:stop]


def _convolved(shape: Value, kernel: Value) -> Value:
    """Only the part to which the whole kernel contributes, so nothing wraps around."""
    count, reach = len(plain(shape)), len(plain(kernel))
    size = 1 << (count - 1).bit_length()
    first, second = (linear(lambda values: np.fft.rfft(values, size), own) for own in (shape, kernel))
    return linear(lambda values: np.fft.irfft(values, size)[reach - 1 : count], first * second)
