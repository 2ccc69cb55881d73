"""Sums of samples' yields, by bin and by channel, with the variances that a covariance gives them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array, scatter_add
from templfit.likelihood.binned.evaluation import Prediction
from templfit.likelihood.binned.stack import StackPoint
from templfit.likelihood.curvature import BlockFactorisation

if TYPE_CHECKING:
    from templfit.likelihood.binned.model import BinnedModel


def yield_sums(model: "BinnedModel", x: Array, weights: Sequence[Array]) -> list[Array]:
    """For each channel [N, sums, bins + 1], from its weights [sums, samples]. The last column is the total."""
    cells, start, result = Prediction(model, x).sample_yields(), 0, []
    for own, bins in zip(weights, model.channels.values(), strict=True):
        size = own.shape[1] * (bins.stop - bins.start)
        by_bin = own @ cells[:, start : start + size].reshape(len(x), own.shape[1], -1)
        result.append(np.concatenate([by_bin, by_bin.sum(axis=2, keepdims=True)], axis=2))
        start += size
    return result


def sum_variances(
    model: "BinnedModel", x: Array, inverse: BlockFactorisation, weights: Sequence[Array], softness: float
) -> list[Array]:
    """The variances of ``yield_sums`` at one point, to first order. The cost is linear in the bins."""
    most, samples = max(len(own) for own in weights), max(own.shape[1] for own in weights)
    table = np.zeros((len(weights) + 1, most, samples))
    for padded, own in zip(table, weights, strict=False):
        padded[: own.shape[0], : own.shape[1]] = own
    starts = np.array([bins.start for bins in model.channels.values()] + [model.bins])
    by_bin, totals, pieces = np.zeros((model.bins + 1, most)), np.zeros((len(table), most)), []
    prediction = Prediction(model, x[None], softness)
    for point, (covariance, leaves) in zip(prediction.points, inverse.block_covariances(), strict=False):
        stack = point.stack
        owners = np.searchsorted(starts, stack.bins[:, :, 0], "right") - 1  # [G, C]
        slopes, own = _slopes(point, table[owners][..., : stack.shape[3]])
        local = np.zeros(slopes.shape[:-1])
        if leaves:
            # With a bin's own parameters profiled out, what is left of them is independent of everything else.
            shape = (*stack.shape[:3], own.shape[-1], -1)
            slopes = slopes - own @ leaves.response[0].reshape(shape[:-1] + slopes.shape[-1:])
            local = np.vecdot(own @ leaves.own.inverse()[0].reshape(shape), own)
        summed = slopes.sum(axis=2)
        by_bin[stack.bins] = local + np.vecdot(slopes @ covariance[0][:, None, None], slopes)
        np.add.at(totals, owners, local.sum(axis=2))
        pieces.append((stack.columns, owners, summed, np.vecdot(summed @ covariance[0][:, None], summed)))
    _add_shared_variances(totals, pieces, inverse, model.pattern.size)
    chosen = zip(weights, model.channels.values(), totals, strict=False)
    return [np.column_stack([by_bin[bins, : len(own)].T, total[: len(own)]]) for own, bins, total in chosen]


def _slopes(point: StackPoint, weights: Array) -> tuple[Array, Array]:
    """[G, C, B, sums, K] and [G, C, B, sums, m]: derivatives in the columns and in each bin's own parameters."""
    weights, cells = weights[:, :, None], point.cells
    slopes = point.slopes(weights * cells.yields[..., None, :], weights * cells.multipliers[..., None, :])
    return slopes[0], weights @ point.slot_weights[0][0].mT


def _add_shared_variances(
    totals: Array, pieces: Sequence[tuple[Array, ...]], inverse: BlockFactorisation, size: int
) -> None:
    """A channel that lies in several regions needs the covariance between them, which takes a solve."""
    regions = np.bincount(np.concatenate([owners.ravel() for _, owners, *_ in pieces]), minlength=len(totals))
    for _, owners, _, variances in pieces:
        np.add.at(totals, owners, variances * (regions[owners] == 1)[..., None])
    for channel in np.flatnonzero(regions > 1):
        slopes = np.zeros((totals.shape[1], size))
        for columns, owners, summed, _ in pieces:
            slopes += scatter_add(
                (summed * (owners == channel)[..., None, None]).sum(axis=1).swapaxes(0, 1), columns, size
            )
        totals[channel] += np.vecdot(slopes, inverse.solve_variables(slopes.T[None].copy())[0].T)
