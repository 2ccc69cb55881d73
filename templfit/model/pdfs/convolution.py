"""The convolution of two pdfs, by FFT on a padded grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, linear, plain
from templfit.expression.tabulated import MARGIN, Tabulated, spread
from templfit.model.pdfs.composite import Sum
from templfit.model.pdfs.edges import Warp, edge_places
from templfit.model.pdfs.morphing import IntegralMorph
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, require_observable
from templfit.model.pdfs.quadrature import mesh
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.slots import HS3, RooFit
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Observable

MAX_CELLS = 2**16  # over the range
MAX_NODES = 2**20  # over the reach of the second pdf
_FEWEST = 2**8  # cells
_MOST_RANGES = 256  # that the second pdf reaches over, on each side
_TOLERANCE = 1e-6  # of the peak: what is aimed for
_ACCEPTED = 1e-3  # and what is enough where the limits are reached
_DIFFERENCE = 6  # The order of the differences that show the error of a quintic between the nodes.
_NOISE = 1e-15  # of the peak; an FFT resolves no less
_NARROWEST = 1e-6  # of the range: what stands in for a width of 0


@dataclass(frozen=True)
class _Trial:
    """A convolution on one grid, and the signs of its errors."""

    smeared: Numeric
    peak: float
    spill: float  # the most that the outer half of the kernel's reach contributes
    roughness: Array

    @property
    def is_usable(self) -> bool:
        # A step in the result stays rough on any grid, but within one cell.
        is_smooth = self.roughness.sum() < 10 * _ACCEPTED * np.sum(plain(self.smeared))
        return bool(is_smooth and self.spill < _ACCEPTED * self.peak)


class Convolution(Pdf):
    """The first of two ``pdfs``, continued beyond the range, smeared by the second.

    The grid is refined and widened until the result stops changing. ``cells`` fixes its step.
    """

    kind = "convolution"
    roofit = RooFit("FFTConvPdf")
    hs3 = HS3("fft_conv_pdf")

    x: Observable
    pdfs: Sequence[Pdf]
    cells: int | None = None

    def check(self) -> None:
        require_observable(self.x)
        require(len(self.children) == 2, "it takes two pdfs")
        require(all(pdf.observables == {self.x.name} for pdf in self.pdfs), f"both pdfs must depend on {self.x} alone")
        require(self.cells is None or 16 <= self.cells <= MAX_CELLS, f"cells must be from 16 to {MAX_CELLS:,}")
        for part in self.walk():
            if part is not self and isinstance(part, Convolution | IntegralMorph):
                raise InputError(f"the {part!r} ends at the range, so it cannot be convolved")

    def _table(self, scope: Scope) -> Tabulated:
        return scope.known.once((self, "table"), lambda: self._tabulate(scope))

    def _ranged(self, scope: Scope, low: float, high: float) -> Scope:
        """A scope in which pdfs are normalised over another range."""
        observables = {self.x.name: Observable(self.x.name, low, high)}
        return Scope(scope.values, observables, scope.shared, narrowest=_NARROWEST * (self.x.high - self.x.low))

    def _tabulate(self, scope: Scope) -> Tabulated:
        """Widens the reach of the kernel or refines the cells, whichever has the larger error, until neither has."""
        centre = self._kernel_centre(scope)
        cells = int(self.cells or _FEWEST)
        ranges = 1
        while True:
            trial = self._smear(scope, centre, cells, ranges)
            tolerance = _TOLERANCE * trial.peak
            roughness = trial.roughness.max()
            can_grow = 4 * ranges * cells <= MAX_NODES
            can_refine = can_grow and cells < MAX_CELLS
            can_widen = can_grow and ranges < _MOST_RANGES
            if can_widen and trial.spill > max(tolerance, roughness if cells < MAX_CELLS else 0.0):
                ranges *= 2
            elif can_refine and roughness > tolerance:
                cells = min(cells * (4 if roughness > 300 * tolerance else 2), MAX_CELLS)
            else:
                step = (self.x.high - self.x.low) / cells
                return Tabulated(self.x.low, self.x.high, trial.smeared * (step if trial.is_usable else np.nan))

    def _kernel_centre(self, scope: Scope) -> float:
        """Where the second pdf lies, if that is far from 0."""
        length = self.x.high - self.x.low
        hints = self.pdfs[1].hints(self._ranged(scope, -length, length), self.x.name)
        centre = float(np.nan_to_num(np.median(hints), posinf=0, neginf=0)) if hints.size else 0.0
        return centre if abs(centre) > length / 2 else 0.0

    def _smear(self, scope: Scope, centre: float, cells: int, ranges: int) -> _Trial:
        """With a kernel that reaches over some ``ranges`` on each side of its centre."""
        first, second = self.pdfs
        step = (self.x.high - self.x.low) / cells
        reach = ranges * cells
        around = self._ranged(scope, centre - reach * step, centre + reach * step)
        kernel = self._on_grid(second, around, centre + step * np.arange(-reach, reach + 1))
        kept = np.flatnonzero(~(np.abs(plain(kernel)) < _NOISE * np.max(plain(kernel))))
        kernel = linear(partial(_part, 2 * reach + 1, kept[0], kept[-1] + 1), kernel)
        lowest, highest = kept[[0, -1]] - reach

        shifted = self._ranged(scope, self.x.low - centre, self.x.high - centre)
        nodes = self.x.low - centre + step * np.arange(-MARGIN - highest, cells + MARGIN + 1 - lowest)
        shape = linear(partial(_part, len(nodes), 0, None), self._on_grid(first, shifted, nodes))
        smeared = _convolved(shape, kernel)

        values = np.asarray(plain(smeared))
        weights = np.asarray(plain(kernel))
        far = np.abs(np.arange(lowest, highest + 1)) > reach / 2
        spill = np.abs(plain(_convolved(plain(shape), weights * far))).max() if far.any() else 0.0
        if any(isinstance(part, Sum) for part in second.walk()):  # Its fractions hold only once each part is whole.
            spill = max(spill, values.max() * (weights @ far) / weights.sum() / 10)
        roughness = np.zeros(1) if self.cells else np.abs(np.diff(values, _DIFFERENCE))
        return _Trial(smeared, values.max(), spill, roughness)

    def _on_grid(self, pdf: Pdf, scope: Scope, nodes: Array) -> Numeric:
        """The density at the nodes. What is too sharp for them is integrated, and shared out among the nearest."""
        name = self.x.name
        step = nodes[1] - nodes[0]

        def density(at: Scope) -> Numeric:
            values = pdf.evaluate(at, Names([name]), {})
            is_finite = np.isfinite(plain(values))
            return fn.where(is_finite | ~is_finite.any(), values, 0.0)

        span = float(nodes[0]), float(nodes[-1])
        hints = np.unique(pdf.hints(scope, name))
        hints = hints[(hints >= span[0]) & (hints <= span[1])]
        warp = Warp(pdf, scope, name, np.array(span)) if edge_places(pdf, scope, name, span).size else None
        if warp is None and np.diff(hints).min(initial=np.inf) > 2 * step:
            sampled = density(scope.at({name: nodes}))
            if not np.abs(np.diff(plain(sampled), _DIFFERENCE)).max(initial=0) > 1e-2 * np.max(plain(sampled)):
                return sampled
        found = mesh(density, scope, name, span, warp.hints(hints) if warp else hints)
        points, weights = found.split_at(warp.hints(nodes) if warp else nodes).nodes_and_weights(8)
        shifts, stretch = warp.at(points) if warp else (0.0, 1.0)
        return spread(nodes, points, density(scope.at({name: points + shifts})) * (stretch * weights), shifts)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        """The edges of its parts are smeared away."""
        return [switch for switch in super()._shape_switches(scope) if self.x.name not in switch.names]

    def raw(self, scope: Scope) -> Numeric:
        table = self._table(scope)
        return fn.maximum(_NOISE * np.asarray(plain(table.coefficients))[0].max(), table.at(scope.points[self.x.name]))

    def closed_form(self, scope: Scope, box: Box) -> Numeric:
        table = self._table(scope)
        low, high = box[self.x.name]
        return fn.maximum(0.0, table.primitive(high) - table.primitive(low))

    def _hints(self, scope: Scope, name: str) -> Array:
        first, second = (pdf.hints(scope, name) for pdf in self.pdfs)
        return np.concatenate([_shifted(first, second), _shifted(second, first)])


def _shifted(hints: Array, others: Array) -> Array:
    return hints + float(np.median(others)) if others.size else hints


def _part(size: int, start: int, stop: int | None, values: Plain) -> Array:
    return np.broadcast_to(values, size)[start:stop]


def _convolved(shape: Numeric, kernel: Numeric) -> Numeric:
    """Only the part to which the whole kernel contributes, so nothing wraps around."""
    count = np.size(plain(shape))
    reach = np.size(plain(kernel))
    size = 1 << (count - 1).bit_length()
    first, second = (linear(lambda values: np.fft.rfft(values, size), factor) for factor in (shape, kernel))
    return linear(lambda values: np.fft.irfft(values, size)[reach - 1 : count], first * second)
