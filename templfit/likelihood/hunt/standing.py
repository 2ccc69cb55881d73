"""Whether the peaks of a fit stand out so clearly that they can be nowhere else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import best_windows
from templfit.likelihood.hunt.background import fall, smooth_fit
from templfit.likelihood.hunt.views import View

# A peak is strong if it gains this many times what the best window of the residuals would, and this much more.
_STRONG_FACTOR = 10.0
_STRONG_GAIN = 20.0
_MISFIT = 10.0  # Noise hardly gives a window that gains more.


class Standing(NamedTuple):
    """In -ln L, for each fit: what the peaks gain where they are, and what the best window of residuals would."""

    gained: Array
    unexplained: Array

    @staticmethod
    def summed(channels: Sequence["Standing"]) -> "Standing":
        return Standing(*np.sum(channels, axis=0))

    def is_strong(self, reach: float) -> Array:
        return self.gained > _STRONG_FACTOR * self.unexplained + _STRONG_GAIN + 3 * reach

    def is_misfit(self) -> Array:
        return self.unexplained > _MISFIT


def standing_in(counts: Array, total: Array, background: Array) -> Standing:
    """From [fits, cells] of one channel."""
    size = background.sum(axis=1, keepdims=True)
    scaled = background * np.where(size > 0, total.sum(axis=1, keepdims=True) / size, 1.0)
    return Standing(fall(counts, scaled, total), best_windows(counts, total))


def standing_of(views: list[View], x: Array) -> Standing:
    """Of one fit."""
    found = []
    for view in views:
        predicted = view.predicted(x[None])
        shapes = np.array([view.probabilities(peak, x, view.edges) for peak in view.peaks])
        background = view.seen(predicted - view.yields(x[None]) @ shapes)
        found.append(standing_in(view.cells.counts[None], view.seen(predicted), background))
    return Standing.summed(found)


def gain_over_smooth(views: list[View], x: Array) -> Array:
    """What the fit gains over a spectrum without features. A peak that only stands in for background gains nothing."""
    gained = np.zeros(1)
    for view in views:
        is_fitted = view.cells.weights > 0
        counts = view.cells.counts[None, is_fitted]
        total = view.seen(view.predicted(x[None]))[:, is_fitted]
        gained += fall(counts, smooth_fit(counts, view.middles[is_fitted], np.diff(view.edges)[is_fitted]), total)
    return gained
