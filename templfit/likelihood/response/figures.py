"""The derivatives of the two quantities behind every expected figure. Each comes as [2, cells].

The first row is in the nominal yields, and the second in the logarithms of the MC errors. The data are the Asimov data
of ``truth``, and move with the yields. NaN marks a cell in which the quantity has no derivative.
"""

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, listing
from templfit.engine.compiled import NOTHING, deviances
from templfit.likelihood.response.prediction import Prediction, Response

_STEP = 1e-200  # imaginary; its square underflows, so a real part of 0 stays exactly that
_NUDGE = 0.137  # of a parameter without effect; not round, so that no formula gives the same value again


def deviance_slopes(response: Response, truth: Array, fitted: Array, softness: float) -> Array:
    """Of -ln L at a minimum, less its value at ``truth``. By the envelope theorem the minimum may be held still."""
    bins = response.model.bins
    grid = response.grid
    is_fitted = ~response.model.mask.bins
    data = Prediction(response, truth)
    fit = Prediction(response, fitted, softness)
    has_no_count = is_fitted & ~bins.gaussian & data.is_empty
    stays_empty = has_no_count & fit.is_empty

    of_yields = 1 - np.maximum(data.yields, softness) / fit.yields
    of_counts = np.log(data.yields / fit.yields)
    if bins.errors is not None:
        pulls = (fit.yields - data.yields) / np.square(bins.errors)
        of_yields = np.where(bins.gaussian, pulls, of_yields)
        of_counts = np.where(bins.gaussian, -pulls, of_counts)
    slopes = fit.pull_back(np.where(is_fitted & ~stays_empty, of_yields, 0.0))
    slopes += data.pull_back(np.where(is_fitted & ~has_no_count, of_counts, 0.0))
    slopes += response.widths.of_value(fitted, truth)

    if has_no_count.any():
        # The deviance of an empty bin is proportional to the events that are added to it.
        counts = data.first_slopes()
        cells = stays_empty[grid.bins]
        slopes[0, cells] += deviances(fit.first_slopes()[cells], counts[cells], 0.0, 0.0)
        # Beside a yield that stays, the first counts n give n ln n. A softened fit may be holding that yield at zero.
        cells = (has_no_count & ~stays_empty)[grid.bins] & (counts != 0)
        slopes[0, cells] = np.nan if softness else -np.inf * counts[cells]
    return _with_relative_errors(response, slopes, fit.is_abrupt)


def information_slopes(response: Response, truth: Array, direction: Array) -> Array:
    """Of the Fisher information along a direction that is held: the sum of slope^2 / variance over all the data."""
    bins = response.model.bins
    is_fitted = ~response.model.mask.bins
    prediction = Prediction(response, truth + 1j * _STEP * direction)
    yields = prediction.yields.real
    rises = prediction.yields.imag / _STEP
    is_empty = is_fitted & ~bins.gaussian & prediction.is_empty
    if walls := bins.names(is_empty & (yields < NOTHING) & (rises != 0)):
        raise FitError(f"the error has no derivatives, since the fit holds the yield at zero in {listing(walls)}")
    is_empty &= ~prediction.is_moving

    variances = yields if bins.errors is None else np.where(bins.gaussian, np.square(bins.errors), yields)
    relative = np.where(is_fitted & ~is_empty & (rises != 0), rises / variances, 0.0)
    # One pass gives both parts: through the slopes with the real weights, and through the variances with the others.
    weights = 2 * relative - 1j * _STEP * np.where(bins.gaussian, 0.0, np.square(relative))
    slopes = prediction.pull_back(weights).imag / _STEP + response.widths.of_curvature(direction, truth)

    if is_empty.any():
        # The information of an empty bin is proportional to the events that are added to it.
        first = prediction.first_slopes()
        cells = is_empty[response.grid.bins] & (first.imag != 0)
        gains = np.square(first.imag / _STEP) / first.real
        slopes[0, cells] += np.where(first.real > 0, gains, np.nan)[cells]
    return _with_relative_errors(response, slopes, prediction.is_abrupt)


def cells_that_wake(response: Response, x: Array, idle: Array) -> Array:
    """Flags the cells whose first events would give an effect to free parameters that have none, and any value."""
    first_slopes = Prediction(response, x).first_slopes()
    nudged = Prediction(response, x + _NUDGE * idle).first_slopes()
    flags: Array = (nudged != first_slopes) & ~response.model.mask.bins[response.grid.bins]
    return flags


def _with_relative_errors(response: Response, slopes: Array, is_abrupt: Array) -> Array:
    """The errors follow the yields, where so far they were held."""
    grid = response.grid
    slopes[0] += grid.per_nominal(slopes[1])
    counts = ~response.model.mask.bins[grid.bins] | response.has_total[grid.rows]  # A total passes a change on.
    slopes[0, (is_abrupt | response.is_abrupt) & counts] = np.nan
    return slopes
