"""Sums of Gaussians in several dimensions whose covariances differ only by a factor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, owens_t

from templfit.base.arrays import Array, Plain
from templfit.model.pdfs.node import require
from templfit.model.pdfs.scope import Ends
from templfit.model.pdfs.special import ROOT_TWO_PI, bell_area

_PAIRS_AT_ONCE = 30_000  # of a point and a kernel; they stay in the cache
_FAR = 8.5  # sigma; a tail beyond it is lost in rounding
_LEAST_EXPONENT = -700.0  # Below it, exp takes a slow way to a number that does not count.
_OFF_ZERO = 1e-100
_PLACES_APART = 4  # widths of the narrowest kernel
_MOST_PLACES = 200


def checked_weights(weights: Sequence[float] | None, count: int) -> Array:
    listed = np.ones(count) if weights is None else np.asarray(weights, float)
    require(listed.shape == (count,), "it needs one weight for each point")
    require(np.isfinite(listed).all() and listed.sum() > 0, "the weights must be finite, with a sum above 0")
    return listed


def effective_count(weights: Array) -> float:
    """The number of unweighted events that say as much."""
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True)
class Kernels:
    centres: Array  # [axes, kernels]
    weights: Array
    scales: Array  # Each kernel has the square of its scale times the covariance.
    covariance: Array

    MOST_CORRELATED: ClassVar[int] = 2  # axes over which one formula integrates

    def places(self, axis: int) -> Array:
        """Values along an axis between which no kernel can hide."""
        widths = self.scales * np.sqrt(self.covariance[axis, axis])
        low = np.min(self.centres[axis] - _PLACES_APART * widths)
        high = np.max(self.centres[axis] + _PLACES_APART * widths)
        return np.linspace(low, high, min(int((high - low) / (_PLACES_APART * widths.min())), _MOST_PLACES))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """[count, axes]"""
        chosen = rng.choice(len(self.weights), count, p=self.weights / self.weights.sum())
        offsets = rng.standard_normal((count, len(self.centres))) @ np.linalg.cholesky(self.covariance).T
        drawn: Array = self.centres.T[chosen] + self.scales[chosen, None] * offsets
        return drawn

    def at(self, points: Mapping[int, Plain], box: Mapping[int, Ends]) -> Array:
        """The density at ``points`` along some axes, integrated over the ``box`` along the others."""
        columns = np.broadcast_arrays(*points.values(), *(end for ends in box.values() for end in ends))
        rows = np.reshape(columns, (len(columns), -1, 1))
        size = max(_PAIRS_AT_ONCE // len(self.weights), 1)
        sums = np.empty(rows.shape[1])
        given = list(points)
        integrated = list(box)
        # In this order of the axes, each is a sum of independent normal variables of itself and the earlier ones.
        root = np.linalg.cholesky(self.covariance[np.ix_(given + integrated, given + integrated)])
        whitening = np.linalg.inv(root[: len(given), : len(given)])
        pulls = np.tensordot(whitening, rows[: len(given)], 1)
        centres = whitening @ self.centres[given]
        heights = self.weights * np.prod(whitening.diagonal()) / (ROOT_TWO_PI * self.scales) ** len(given)
        steepness = -0.5 / self.scales**2
        for first in range(0, len(sums), size):
            block = slice(first, first + size)
            offsets = [pull[block] - centre for pull, centre in zip(pulls, centres, strict=True)]
            values = np.exp(np.maximum(sum(offset * offset for offset in offsets) * steepness, _LEAST_EXPONENT))
            if box:
                values = values * self._shares(integrated, rows[len(given) :, block], offsets, root[len(given) :])
            sums[block] = values @ heights
        return sums.reshape(columns[0].shape)

    def _shares(self, axes: list[int], ends: Array, offsets: list[Array], root: Array) -> Array:
        """[points, kernels]: the part within the ends, once the other axes have these offsets."""
        slopes, remaining = np.hsplit(root, [len(offsets)])
        covariance = remaining @ remaining.T
        spreads = np.sqrt(covariance.diagonal())
        pulls = []
        for k, axis in enumerate(axes):
            mean = self.centres[axis] + sum(slope * offset for slope, offset in zip(slopes[k], offsets, strict=True))
            pulls.append((ends[2 * k : 2 * k + 2] - mean) / (spreads[k] * self.scales))
        if len(axes) == 1 or not covariance[0, 1]:
            return np.asarray(math.prod(np.asarray(bell_area(*pair)) / ROOT_TWO_PI for pair in pulls))
        correlation = covariance[0, 1] / np.prod(spreads)
        first, second = np.broadcast_arrays(pulls[0][:, None], pulls[1])
        below = _bivariate_cdf(first, second, correlation)
        shares: Array = np.maximum(below[1, 1] - below[0, 1] - below[1, 0] + below[0, 0], 0.0)
        return shares


def _bivariate_cdf(first: Array, second: Array, correlation: float) -> Array:
    """By Owen's T, which is only needed where neither value lies far in a tail."""
    below: Array = ndtr(np.minimum(first, second))
    is_near = np.maximum(np.abs(first), np.abs(second)) < _FAR
    h, k = (np.where(values == 0, _OFF_ZERO, values) for values in (first[is_near], second[is_near]))
    rest = np.sqrt(1 - correlation**2)
    wedges = owens_t(h, (k / h - correlation) / rest) + owens_t(k, (h / k - correlation) / rest)
    below[is_near] = (ndtr(h) + ndtr(k) - ((h < 0) != (k < 0))) / 2 - wedges
    return below
