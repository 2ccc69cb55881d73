"""Sums of samples' yields, by bin and by channel, with the variances that a covariance gives them.

In shapes, G, C, B and K are the groups, channels, bins and columns of a stack.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, scatter_add
from templfit.likelihood.binned.kernel import Kernel, Prediction
from templfit.likelihood.binned.stack import StackPoint
from templfit.likelihood.counts import Bins
from templfit.likelihood.curvature import BlockFactorisation
from templfit.likelihood.protocol import Factorisation


class _RegionTotals(NamedTuple):
    """The sums over the bins of each region of one stack."""

    columns: Array  # [G, K]
    channels: Array  # [G, C]: the channel that each region belongs to
    slopes: Array  # [G, C, sums, K]
    variances: Array  # [G, C, sums]


class SampleSums:
    """``weights`` has for each channel [sums, samples]. Results have for each [..., sums, bins + 1], the total last."""

    def __init__(self, kernel: Kernel, bins: Bins, samples: Sequence[int]) -> None:
        self._kernel = kernel
        self._channels = bins.channels
        self._samples = samples  # how many each channel has

    def values(self, x: Array, weights: Sequence[Array]) -> list[Array]:
        sums = []
        start = 0
        with np.errstate(all="ignore"):
            cells = Prediction(self._kernel, x).sample_yields()
            for matrix, samples, bins in zip(weights, self._samples, self._channels.values(), strict=True):
                end = start + samples * (bins.stop - bins.start)
                by_bin = matrix @ cells[:, start:end].reshape(len(x), samples, -1)
                sums.append(np.concatenate([by_bin, by_bin.sum(axis=2, keepdims=True)], axis=2))
                start = end
        return sums

    def of_each_sample(self, x: Array) -> dict[str, Array]:
        """By channel, [points, samples, bins + 1]."""
        return dict(zip(self._channels, self.values(x, list(map(np.eye, self._samples))), strict=True))

    def variances(self, x: Array, inverse: Factorisation, weights: Sequence[Array], softness: float) -> list[Array]:
        """At one point and to first order, from a factorisation of the model's Hessian. The cost is linear in bins."""
        assert isinstance(inverse, BlockFactorisation)
        with np.errstate(all="ignore"):
            by_bin, totals = self._variances(Prediction(self._kernel, x[None], softness), inverse, _padded(weights))
        return [
            np.column_stack([by_bin[bins, : len(matrix)].T, total[: len(matrix)]])
            for matrix, bins, total in zip(weights, self._channels.values(), totals[:-1], strict=True)
        ]

    def _variances(self, prediction: Prediction, inverse: BlockFactorisation, weights: Array) -> tuple[Array, Array]:
        """[bins + 1, sums] and [channels + 1, sums]. The last rows take what falls on padding."""
        starts = np.array([*(bins.start for bins in self._channels.values()), self._kernel.bins])
        by_bin = np.zeros((self._kernel.bins + 1, weights.shape[1]))
        totals = np.zeros(weights.shape[:2])
        regions = []
        for point in prediction.points:
            stack = point.stack
            covariance, leaves = inverse.block_covariance(stack.footprint)
            channels = np.searchsorted(starts, stack.bins[:, :, 0], "right") - 1
            slopes, leaf_slopes = _slopes(point, weights[channels][..., : stack.shape[3]])
            local = np.zeros(slopes.shape[:-1])
            if leaves:
                # With a bin's own parameters profiled out, what is left of them is independent of everything else.
                by_leaf = (*stack.shape[:3], leaf_slopes.shape[-1])
                slopes = slopes - leaf_slopes @ leaves.response[0].reshape(*by_leaf, slopes.shape[-1])
                local = np.vecdot(leaf_slopes @ leaves.own.inverse()[0].reshape(*by_leaf, -1), leaf_slopes)
            by_bin[stack.bins] = local + np.vecdot(slopes @ covariance[0][:, None, None], slopes)
            np.add.at(totals, channels, local.sum(axis=2))
            summed = slopes.sum(axis=2)
            variances = np.vecdot(summed @ covariance[0][:, None], summed)
            regions.append(_RegionTotals(stack.columns, channels, summed, variances))
        _add_shared_variances(totals, regions, inverse)
        return by_bin, totals


def _padded(weights: Sequence[Array]) -> Array:
    """[channels + 1, sums, samples]"""
    most_sums, most_samples = np.max([matrix.shape for matrix in weights], axis=0)
    table = np.zeros((len(weights) + 1, most_sums, most_samples))
    for channel, matrix in enumerate(weights):
        table[channel, : matrix.shape[0], : matrix.shape[1]] = matrix
    return table


def _slopes(point: StackPoint, weights: Array) -> tuple[Array, Array]:
    """[G, C, B, sums, K] and [G, C, B, sums, m]: derivatives in the columns and in each bin's own parameters."""
    weights = weights[:, :, None]
    slopes = point.slopes(weights * point.cells.yields[..., None, :], weights * point.cells.multipliers[..., None, :])
    return slopes[0], weights @ point.slot_weights[0][0].mT


def _add_shared_variances(totals: Array, stacks: Sequence[_RegionTotals], inverse: BlockFactorisation) -> None:
    """A channel that lies in several regions needs the covariance between them, which takes a solve."""
    regions = np.bincount(np.concatenate([stack.channels.ravel() for stack in stacks]), minlength=len(totals))
    for stack in stacks:
        is_whole = regions[stack.channels] == 1
        np.add.at(totals, stack.channels, np.where(is_whole[..., None], stack.variances, 0.0))
    size = inverse.pattern.size
    for channel in np.flatnonzero(regions > 1):
        slopes = np.zeros((totals.shape[1], size))
        for stack in stacks:
            in_channel = np.where((stack.channels == channel)[..., None, None], stack.slopes, 0.0)
            slopes += scatter_add(in_channel.sum(axis=1).swapaxes(0, 1), stack.columns, size)
        totals[channel] += np.vecdot(slopes, inverse.solve_variables(slopes.T[None].copy())[0].T)
