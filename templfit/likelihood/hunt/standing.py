"""Whether the peaks of a fit stand out so clearly that they can be nowhere else."""

from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.hunt.background import fall, smooth_fit
from templfit.likelihood.hunt.views import View

# A peak is strong if it gains this many times what the best window of the residuals would, and this much more.
_STRONG_FACTOR = 10.0
_STRONG_GAIN = 20.0


class Standing(NamedTuple):
    """In -ln L: what the peaks gain where they are, and what the best window of the residuals would."""

    gained: float
    unexplained: float

    def is_strong(self, reach: float) -> bool:
        return self.gained > _STRONG_FACTOR * self.unexplained + _STRONG_GAIN + 3 * reach


def standing_of(views: list[View], x: Array) -> Standing:
    gained = 0.0
    unexplained = 0.0
    for view in views:
        predicted = view.predicted(x[None])[0]
        shapes = np.array([view.probabilities(peak, x, view.edges) for peak in view.peaks])
        total = view.seen(predicted)
        background = view.seen(predicted - view.yields(x[None])[0] @ shapes)
        if background.sum() > 0:
            background *= total.sum() / background.sum()
        gained += fall(view.cells.counts, background, total)
        unexplained += _best_window(view.cells.counts, total)
    return Standing(gained, unexplained)


def gain_over_smooth(views: list[View], x: Array) -> float:
    """What the fit gains over a spectrum without features. A peak that only stands in for background gains nothing."""
    gained = 0.0
    for view in views:
        is_fitted = view.cells.weights > 0
        counts = view.cells.counts[is_fitted]
        total = view.seen(view.predicted(x[None])[0])[is_fitted]
        gained += fall(counts, smooth_fit(counts, view.middles[is_fitted], np.diff(view.edges)[is_fitted]), total)
    return gained


def _best_window(counts: Array, expected: Array) -> float:
    """The most that -ln L falls if the prediction is made exact in a range of cells."""
    running = np.pad(np.cumsum([counts, expected], axis=1), ((0, 0), (1, 0)))
    starts = np.arange(len(counts))
    ends = np.minimum(starts + 2 ** np.arange(len(counts).bit_length())[:, None], len(counts))
    seen, predicted = np.maximum(running[:, ends] - running[:, None, starts], 1e-9)
    return float((seen * np.log(seen / predicted) - seen + predicted).max())
