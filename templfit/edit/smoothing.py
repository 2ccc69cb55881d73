"""Taking the statistical noise out of a varied template. Its total stays the same."""

import numpy as np

from templfit.base.arrays import Array

_WEIGHTS = (1, 2, 1)


def smoothed(varied: Array, nominal: Array, passes: int) -> Array:
    """Average the ratio to the nominal over neighbouring bins, weighted 1, 2, 1 times the yields."""
    has_ratio = nominal > 0
    if not passes or not has_ratio.any():
        return varied
    # Other bins stay as they are, and lend nothing to their neighbours.
    nominal_around = np.where(has_ratio, _with_neighbours(nominal * has_ratio), 1.0)
    result = varied * has_ratio
    total = result.sum()
    for _ in range(passes):
        result = has_ratio * nominal * _with_neighbours(result) / nominal_around
    if result.sum():
        result = result * (total / result.sum())
    return np.where(has_ratio, result, varied)


def _with_neighbours(values: Array) -> Array:
    return np.convolve(np.pad(values, 1, "edge"), _WEIGHTS, "valid")


def with_significant_steps(varied: Array, nominal: Array, variances: Array, significance: float) -> Array:
    """Neighbouring bins share one ratio to the nominal, until each step in it has that many standard deviations.

    ``variances`` are those of ``varied - nominal``. The steps are judged, and not the distances from 1, so that
    a stretch without any effect does not dilute a real one beside it.
    """
    starts = np.arange(len(nominal))  # of the stretches of bins that share a ratio
    while len(starts) > 1:
        steps = _step_significances(varied, nominal, variances, starts)
        weakest = steps.argmin()
        if steps[weakest] >= significance:
            break
        starts = np.delete(starts, weakest + 1)
    result = varied.copy()
    for stretch in np.split(np.arange(len(nominal)), starts[1:]):
        total = nominal[stretch].sum()
        if total > 0:
            result[stretch] = nominal[stretch] * varied[stretch].sum() / total
    return result


def _step_significances(varied: Array, nominal: Array, variances: Array, starts: Array) -> Array:
    """Between each stretch and the next. It is 0 beside a stretch that has no ratio."""
    totals = np.add.reduceat(nominal, starts)
    totals = np.where(totals > 0, totals, np.nan)
    ratios = np.add.reduceat(varied, starts) / totals
    ratio_variances = np.add.reduceat(variances, starts) / totals**2
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.abs(np.diff(ratios)) / np.sqrt(ratio_variances[:-1] + ratio_variances[1:])
    return np.where(np.isnan(steps), 0.0, steps)
