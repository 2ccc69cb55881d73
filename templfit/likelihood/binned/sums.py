"""Sums of samples' yields, by bin and by channel, with the variances that a covariance gives them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from templfit.base.arrays import Array, distinct, starts_of
from templfit.engine.compiled import NOTHING, cell_yields_at, profiled_slopes, slopes_at
from templfit.likelihood.binned.table import Tabulation
from templfit.likelihood.counts import Bins
from templfit.likelihood.curvature import BlockFactorisation
from templfit.likelihood.data import Data
from templfit.likelihood.kernel import Kernel
from templfit.likelihood.protocol import Factorisation


class SampleSums:
    """``weights`` has for each channel [sums, samples]. Results have for each [..., sums, bins + 1], the total last."""

    def __init__(self, kernel: Kernel, tabulation: Tabulation, bins: Bins, samples: Sequence[int]) -> None:
        self._kernel = kernel
        self._cell_bins = tabulation.cell_bins
        self._cell_samples = tabulation.cell_samples
        self._positions = np.asarray(kernel.table.positions)
        self._channels = bins.channels
        self._samples = samples  # how many each channel has
        self._bin_starts = np.array([*(channel.start for channel in bins.channels.values()), bins.size])

    def _channels_of(self, bins: Array) -> Array:
        channels: Array = np.searchsorted(self._bin_starts, bins, "right") - 1
        return channels

    @cached_property
    def _yield_starts(self) -> Array:
        """Of each channel's matrix [samples, bins], if all are laid end to end."""
        return starts_of(np.diff(self._bin_starts) * self._samples)

    @cached_property
    def _cell_places(self) -> Array:
        channels = self._channels_of(self._cell_bins)
        bins = self._cell_bins - self._bin_starts[channels]
        places: Array = self._yield_starts[channels] + self._cell_samples * np.diff(self._bin_starts)[channels] + bins
        return places

    def reaches(self) -> Array:
        """How far each cell can be shifted, by channel, sample and bin."""
        reaches = np.zeros(self._yield_starts[-1])
        reaches[self._cell_places] = self._kernel.table.reaches
        return reaches

    def values(self, x: Array, weights: Sequence[Array]) -> list[Array]:
        with self._kernel.room() as room:
            found = cell_yields_at(room.total, x)
        cells = np.zeros((len(x), self._yield_starts[-1]))
        cells[:, self._cell_places] = np.where(np.abs(found) > NOTHING, found, 0.0)
        sums = []
        with np.errstate(all="ignore"):
            for matrix, samples, (start, end) in zip(weights, self._samples, pairwise(self._yield_starts), strict=True):
                by_bin = matrix @ cells[:, start:end].reshape(len(x), samples, -1)
                sums.append(np.concatenate([by_bin, by_bin.sum(axis=2, keepdims=True)], axis=2))
        return sums

    def of_each_sample(self, x: Array) -> dict[str, Array]:
        """By channel, [points, samples, bins + 1]."""
        return dict(zip(self._channels, self.values(x, list(map(np.eye, self._samples))), strict=True))

    def variances(self, x: Array, inverse: Factorisation, weights: Sequence[Array], softness: float) -> list[Array]:
        """At one point and to first order, from a factorisation of the model's Hessian. The cost is linear in bins."""
        assert isinstance(inverse, BlockFactorisation)
        table = self._kernel.table
        bin_starts = np.take(table.pattern.bin_starts, table.pattern.tile_starts)
        sums = _Variances(self._channels_of(self._positions), bin_starts, max(map(len, weights)))
        row_weights = self._row_weights(weights)
        no_data = Data(np.zeros((1, table.bins)), x[None])
        with self._kernel.room_for(no_data, no_data.counts) as room, np.errstate(all="ignore"):
            slopes_at(room.total, x[None], 1, softness)
            for block in range(table.blocks):
                of_rows = row_weights[:, table.row_starts[block] : table.row_starts[block + 1]]
                slopes, of_leaves = profiled_slopes(room.total, inverse.eliminations[0], block, of_rows)
                sums.add_block(block, slopes, of_leaves, inverse)
            sums.add_split_channels(inverse)
        by_bin = sums.by_bin[:, self._positions.argsort()]
        return [
            np.column_stack([by_bin[: len(matrix), bins], total[: len(matrix)]])
            for matrix, bins, total in zip(weights, self._channels.values(), sums.totals, strict=True)
        ]

    def _row_weights(self, weights: Sequence[Array]) -> Array:
        """[sums, rows]"""
        sample_starts = starts_of(self._samples)
        by_sample = np.zeros((max(map(len, weights)), sample_starts[-1]))
        for matrix, (start, end) in zip(weights, pairwise(sample_starts), strict=True):
            by_sample[: len(matrix), start:end] = matrix
        table = self._kernel.table
        firsts = np.asarray(table.cell_starts)[:-1]  # of each strip
        samples = sample_starts[self._channels_of(self._cell_bins[firsts])] + self._cell_samples[firsts]
        row_samples = np.zeros(table.row_starts[table.blocks], int)  # A row without cells may take any.
        row_samples[np.asarray(table.strip_rows)] = samples
        return by_sample[:, row_samples]


class _Variances:
    """Of the sums in each bin of the table, and in each channel."""

    def __init__(self, bin_channels: Array, bin_starts: Array, sums: int) -> None:
        self._bin_channels = bin_channels
        self._bin_starts = bin_starts
        self._channel_sizes = np.bincount(bin_channels)
        self.by_bin = np.empty((sums, len(bin_channels)))
        self.totals = np.zeros((len(self._channel_sizes), sums))
        self._split: dict[int, Array] = {}  # the slopes [sums, variables] of channels that lie in several blocks

    def add_block(self, block: int, slopes: Array, of_leaves: Array, inverse: BlockFactorisation) -> None:
        pattern = inverse.eliminations[0].pattern
        covariance = inverse.inverses[0].of_block(block)
        bins = slice(self._bin_starts[block], self._bin_starts[block + 1])
        self.by_bin[:, bins] = of_leaves + np.vecdot(slopes @ covariance, slopes)
        channels = self._bin_channels[bins]
        for channel in distinct(channels).tolist():
            is_inside = channels == channel
            summed = is_inside.astype(float) @ slopes
            self.totals[channel] += of_leaves @ is_inside
            if is_inside.sum() == self._channel_sizes[channel]:
                self.totals[channel] += np.vecdot(summed @ covariance, summed)
                continue
            if channel not in self._split:
                self._split[channel] = np.zeros((len(summed), pattern.variables))
            columns = pattern.columns[pattern.column_starts[block] : pattern.column_starts[block + 1]]
            self._split[channel][:, columns] += summed

    def add_split_channels(self, inverse: BlockFactorisation) -> None:
        """The covariance between blocks takes a solve."""
        for channel, slopes in self._split.items():
            self.totals[channel] += np.vecdot(slopes, inverse.eliminations[0].solutions(slopes))
