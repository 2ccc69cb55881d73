"""The convolution of two pdfs, by FFT on a padded grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.jets import Value, linear, plain
from templfit.unbinned.pdf import Names, Pdf, require, require_observable
from templfit.unbinned.scope import Box, Scope
from templfit.unbinned.tabulated import MARGIN, Tabulated
from templfit.unbinned.variables import Observable

MAX_CELLS = 2**20
_FEWEST, _MOST_CHOSEN = 2**8, 2**16
_TOLERANCE = 1e-6  # on the result with twice the step
_NOISE = 1e-15  # of the highest value; an FFT resolves no less


@dataclass(eq=False, repr=False)
class Convolution(Pdf, kind="convolution"):
    """The first of two ``pdfs``, continued beyond the range, smeared by the second, which is centred near 0.

    The grid is refined until the result stops changing, unless ``cells`` fixes it.
    """

    x: Observable
    pdfs: Sequence[Pdf]
    cells: int | None = None

    def _check(self) -> None:
        require_observable(self.x)
        require(len(self.children) == 2, "it takes two pdfs")
        require(all(pdf.observables == {self.x.name} for pdf in self.pdfs), f"both pdfs must depend on {self.x} alone")
        require(self.cells is None or 16 <= self.cells <= MAX_CELLS, f"cells must be from 16 to {MAX_CELLS:,}")

    def _table(self, scope: Scope) -> Tabulated:
        if (self, "table") not in scope.known:
            scope.known[self, "table"] = self._tabulate(scope.alone())
        table: Tabulated = scope.known[self, "table"]
        return table

    def _tabulate(self, scope: Scope) -> Tabulated:
        name, low, high, over = self.x.name, self.x.low, self.x.high, Names([self.x.name])
        centred = Scope(scope.values, {name: Observable(name, low - high, high - low)})
        hints = [np.unique(pdf.hints(own, name)) for pdf, own in zip(self.pdfs, (scope, centred), strict=True)]
        finest = min(np.diff(own).min(initial=np.inf) for own in hints)
        cells = int(self.cells or np.clip(2 ** np.ceil(np.log2(3 * (high - low) / finest + 1)), _FEWEST, _MOST_CHOSEN))
        while True:
            step, offsets = (high - low) / cells, np.arange(-cells, cells + 1)
            kernel = self.pdfs[1].evaluate(centred.at({name: offsets * step}), over, {})
            kept = np.flatnonzero(~(plain(kernel) < _NOISE * np.max(plain(kernel))))
            first, last = kept[0] // 2 * 2, min(-(-kept[-1] // 2) * 2, 2 * cells)
            kernel = linear(partial(_part, len(offsets), slice(first, last + 1)), kernel)
            nodes = low + step * np.arange(-MARGIN - offsets[last], cells + MARGIN + 1 - offsets[first])
            shape = self.pdfs[0].evaluate(scope.at({name: nodes}), over, {})
            shape = linear(partial(_part, len(nodes), slice(None)), np.where(np.isfinite(shape), shape, 0.0))
            smeared = _convolved(shape, kernel)
            if self.cells or cells >= _MOST_CHOSEN or not _changes(plain(smeared), plain(shape), plain(kernel)):
                return Tabulated(low, high, smeared * step)
            cells *= 2

    def _raw(self, scope: Scope) -> Value:
        table = self._table(scope)
        return np.maximum(table.at(scope.points[self.x.name]), _NOISE * plain(table.coefficients)[0].max())

    def _closed_form(self, scope: Scope, box: Box) -> Value:
        table, (low, high) = self._table(scope), box[self.x.name]
        return np.maximum(table.primitive(high) - table.primitive(low), 0.0)


def _part(size: int, chosen: slice, values: Any) -> Array:
    return np.broadcast_to(values, size)[chosen]


def _convolved(shape: Value, kernel: Value) -> Value:
    """Only the part to which the whole kernel contributes, so nothing wraps around."""
    count, reach = len(plain(shape)), len(plain(kernel))
    size = 1 << (count - 1).bit_length()
    first, second = (linear(lambda values: np.fft.rfft(values, size), own) for own in (shape, kernel))
    return linear(lambda values: np.fft.irfft(values, size)[reach - 1 : count], first * second)


def _changes(smeared: Array, shape: Array, kernel: Array) -> bool:
    """Whether twice the step gives another result, or the result is too sharp to interpolate."""
    crude = 2 * _convolved(shape[::2], kernel[::2])
    error = max(np.abs(crude - smeared[::2]).max(), np.abs(np.diff(smeared, 6)).max())
    return bool(error > _TOLERANCE * smeared.max())
