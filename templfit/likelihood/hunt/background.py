"""The prediction without the hunted peaks, and how far the other parameters let it give way."""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.hunt.views import View
from templfit.likelihood.protocol import Likelihood

_STEP = 1e-5  # relative, for differences
_SMALLEST_SCALE = 1e-3
_ROUNDING = 1e-11  # of the prediction: a smaller difference is none
_FLOOR = 1e-9  # events in a cell, so that an event where nothing is predicted costs much, but not everything
_RIDGE = 1e-6
_MOST_REFITS = 20  # Without a broad peak, the background may have to change by orders of magnitude.
_CONVERGED = 1e-4  # the fall of -ln L that another step promises
_LARGEST_CHANGE = 2.0  # of the logarithm of a cell, in one step
_MOST_PARAMETERS = 150


@dataclass(frozen=True)
class Responses:
    """What small steps of the parameters at ``positions`` do. Row 0 of the arrays is without a step."""

    positions: Array
    steps: Array
    totals: dict[View, Array]  # [1 + positions, cells]
    backgrounds: dict[View, Array]
    yields: dict[View, Array]  # [1 + positions, peaks]

    @classmethod
    def of(cls, model: Likelihood, views: list[View], x: Array, positions: Array, high: Array) -> "Responses":
        # The least constrained parameters matter most.
        positions = positions[np.argsort(-model.constraints.widths[positions], kind="stable")[:_MOST_PARAMETERS]]
        steps = _STEP * np.maximum(np.abs(x), np.maximum(np.abs(model.parameters.inits), _SMALLEST_SCALE))[positions]
        steps[x[positions] + steps > high[positions]] *= -1
        points = np.tile(x, (len(positions) + 1, 1))
        points[np.arange(1, len(points)), positions] += steps
        found = cls(positions, steps, {}, {}, {})
        for view in views:
            predicted = view.predicted(points)
            yields = np.nan_to_num(view.yields(points))
            shapes = np.array([view.probabilities(peak, x, view.edges) for peak in view.peaks])
            found.totals[view] = view.seen(predicted)
            found.backgrounds[view] = view.seen(predicted - yields @ shapes)
            found.yields[view] = yields
        return found

    def of_yields(self) -> list[int]:
        """The positions of the parameters that change the yield of a peak."""
        yields = np.hstack(list(self.yields.values()))
        changes = np.abs(yields[1:] - yields[0]).sum(axis=1)
        found: list[int] = self.positions[changes > _ROUNDING * np.abs(yields[0]).sum()].tolist()
        return found


def fall(counts: Array, before: Array, after: Array) -> Array:
    """How much -ln L falls when one prediction replaces another. The cells are on the last axis."""
    before = np.maximum(before, _FLOOR)
    after = np.maximum(after, _FLOOR)
    falls: Array = np.vecdot(counts, np.log(after / before)) - (after - before).sum(axis=-1)
    return falls


def smooth_fit(counts: Array, places: Array, widths: Array) -> Array:
    """The best prediction [fits, cells] for cells at these places, from a density whose logarithm is a parabola."""
    expected: Array = np.maximum(counts.sum(axis=1, keepdims=True) * widths / widths.sum(), _FLOOR)
    powers = np.vander(places - places.mean(), 3)
    for _ in range(_MOST_REFITS):
        information = (expected[:, None] * powers.T) @ powers
        information += np.eye(3) * (_RIDGE * information + (information == 0))
        downhill = (counts - expected)[:, None] @ powers
        steps = np.linalg.solve(information, downhill.mT)
        goes_on = (downhill @ steps)[:, 0] / 2 >= _CONVERGED
        if not goes_on.any():
            break
        changes = (powers @ steps)[..., 0] * goes_on
        expected *= np.exp(changes / np.maximum(1.0, np.abs(changes).max(axis=1, keepdims=True) / _LARGEST_CHANGE))
    return expected


class Background:
    """Refitted without the peaks. The cells of all views are laid end to end, and summed from the first on."""

    def __init__(self, model: Likelihood, responses: Responses, adapting: Array) -> None:
        """``adapting`` marks those of the responses' parameters that take part."""
        views = list(responses.totals)
        sizes = [len(view.edges) - 1 for view in views]
        self.starts = dict(zip(views, np.cumsum([0, *sizes]).tolist(), strict=False))
        counts = np.concatenate([view.cells.counts for view in views])
        totals = np.hstack(list(responses.totals.values()))
        backgrounds = np.hstack(list(responses.backgrounds.values()))
        slopes = _slopes(backgrounds, responses.steps, totals[0])[:, adapting]
        stiffness = model.constraints.stiffness[responses.positions[adapting]]
        # At the minimum, the constraints and the other channels balance the pull of these cells.
        residuals = counts / np.maximum(totals[0], _FLOOR) - 1
        pull = residuals @ _slopes(totals, responses.steps, totals[0])[:, adapting]
        for channel in {view.channel for view in views if not view.has_yield}:
            is_in_channel = np.repeat([view.channel == channel for view in views], sizes)
            slopes = np.column_stack([slopes, np.where(is_in_channel, backgrounds[0], 0.0)])
            stiffness = np.append(stiffness, 0.0)
            pull = np.append(pull, 0.0)
        expected, directions, cost = _refit(counts, np.maximum(backgrounds[0], _FLOOR), slopes, stiffness, pull)
        self.loss = float(fall(counts, expected, totals[0])) + cost  # how much worse than the fit it is
        middles = np.concatenate([view.middles for view in views])
        self.counts = _running(counts)
        self.moments = _running(np.concatenate([view.cells.moments for view in views]))
        self.weights = _running(np.concatenate([view.cells.weights for view in views]))
        self.expected = _running(expected)
        self.expected_moments = _running(expected * middles)
        self.directions = _running(directions)


def _running(values: Array) -> Array:
    return np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0)])


def _slopes(values: Array, steps: Array, scale: Array) -> Array:
    """[cells, parameters]"""
    differences = np.nan_to_num(values[1:] - values[0], posinf=0.0, neginf=0.0)
    differences[np.abs(differences).sum(axis=1) < _ROUNDING * np.abs(scale).sum()] = 0.0
    slopes: Array = differences.T / steps
    return slopes


def _refit(counts: Array, expected: Array, slopes: Array, stiffness: Array, pull: Array) -> tuple[Array, Array, float]:
    """Fit a prediction whose logarithm is linear in the parameters.

    Returns it, its changes [cells, parameters] along uncorrelated directions of one sigma, and the rise of all other
    terms of -ln L.
    """
    relative = np.where(expected[:, None] > _FLOOR, slopes / expected[:, None], 0.0)
    moved = np.zeros(len(pull))
    for refit in range(_MOST_REFITS + 1):
        slopes = relative * expected[:, None]
        information = relative.T @ slopes + np.diag(stiffness)
        information += np.diag(_RIDGE * information.diagonal() + (information.diagonal() == 0))
        downhill = (counts - expected) @ relative - pull - stiffness * moved
        step = np.linalg.solve(information, downhill)
        if refit == _MOST_REFITS or step @ downhill / 2 < _CONVERGED:
            break
        step /= max(1.0, np.abs(relative @ step).max(initial=0) / _LARGEST_CHANGE)
        moved += step
        expected = expected * np.exp(relative @ step)
    directions = slopes @ np.linalg.inv(np.linalg.cholesky(information)).T
    return expected, directions, float(moved @ (pull + stiffness * moved / 2))
