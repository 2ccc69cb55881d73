"""The places where a posterior may have weight: minima of -ln L, plateaus at zero yield, and peaks of the priors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.infer.best_fit import BestFit
from templfit.infer.covariance import Covariance
from templfit.infer.problem import Problem
from templfit.infer.sampling.density import Density, Peak
from templfit.infer.slices import check_not_lower, minima_near, rough_errors
from templfit.optimize.batch import Minima

REACH = 25.0  # in -ln L: a minimum that is higher needs 10^8 times the volume to hold a thousandth of the weight
REACH_WITH_FORMULAS = 1000.0  # A prior that is a formula can favour any minimum.
_NEGLIGIBLE = 14.0  # in the logarithm of a weight: a millionth, which leaves room for a poor estimate
_MOST_LEADING = 8  # A jump that draws more parameters afresh is seldom accepted.
_CLOSE = 0.7  # a correlation
_MOST_YIELDS = 20  # parameters that are tried at zero
_NO_EFFECT = 1e-20  # a curvature, in units of the parameter's range
_PRIOR_POINTS = 4001
_OPEN_REACH = 20.0  # errors, over which a prior is searched where there is no bound
_JITTER = 1e-10  # keeps a correlation matrix definite
_FACTORS = 2.0 ** np.arange(-24, 13)  # by which a width may be wrong
_TWO_SIGMA_FALL = 2.1
_PROBES = np.array([-8, -4, -2, -1, -0.5, 0.5, 1, 2, 4, 8])  # widths from a peak, to which a prior may move it


class Landscape(NamedTuple):
    peaks: list[Peak]
    leading: Array  # among the free parameters, the few in which the peaks differ or are far from Gaussian


def fitted_peak(density: Density, fit: BestFit) -> Peak:
    """The Gaussian that the curvature at a minimum gives."""
    free = density.free
    widths = np.minimum(rough_errors(fit, free), (density.high - density.low) / 4)
    correlation = np.nan_to_num(fit.covariance.block(free, free) / np.outer(fit.errors[free], fit.errors[free]))
    np.fill_diagonal(correlation, 1 + _JITTER)
    return Peak(fit.x[free], widths, correlation)


def survey(density: Density, best: BestFit, reach: float) -> Landscape | None:
    """The peaks that may have weight, or None if that is only the one at the best fit."""
    others = Minima.join([minima_near(best, reach), *_plateaus(density.problem, best), *_prior_peaks(density, best)])
    others = others[1:]
    check_not_lower(best, others.value, others.x)
    others = others[others.value < best.found.value[0] + reach]
    if not len(others):
        return None
    fits = [best, *(_fit_at(density.problem, best, others[[k]]) for k in range(len(others)))]
    peaks = [fitted_peak(density, fit) for fit in fits]
    leading = _leading(density, peaks)
    peaks = [_measured(density, peak, leading) for peak in peaks]
    weights = np.array([_log_weight(density, peak, leading) for peak in peaks])
    matter = np.flatnonzero(weights >= weights.max() - _NEGLIGIBLE).tolist()
    return None if matter == [0] else Landscape([peaks[k] for k in matter], leading)


def _held_fits(problem: Problem, best: BestFit, positions: Array, values: Array) -> Minima:
    batch = problem.batch(len(positions)).holding(positions, values)
    return problem.attempt(batch, best.x, screen=False)


def _plateaus(problem: Problem, best: BestFit) -> list[Minima]:
    """Fits with a yield at zero, where its mass or width has no effect and so fills the whole of its range."""
    unconstrained = ~problem.fixed & problem.unconstrained
    if unconstrained.sum() < 2:
        return []
    spans = problem.high - problem.low
    yields = np.flatnonzero(unconstrained & (problem.low <= 0) & (problem.high >= 0))
    is_poi = np.isin(yields, problem.poi_positions)
    plateaus = []
    for position in yields[np.argsort(~is_poi, kind="stable")][:_MOST_YIELDS]:
        x = best.x.copy()
        x[position] = 0.0
        curvatures = best.batch.evaluate(x[None]).derivatives(False)[1].diagonal[0]
        idle = unconstrained & (np.abs(curvatures) * spans**2 < _NO_EFFECT)
        idle[position] = False
        if idle.any():
            plateau = _held_fits(problem, best, np.array([position]), np.zeros(1))
            plateau.x[:, idle] = (problem.low[idle] + problem.high[idle]) / 2
            plateaus.append(plateau)
    return plateaus


def _prior_peaks(density: Density, best: BestFit) -> list[Minima]:
    """Fits at the peaks of a prior that has several."""
    if not density.priors:
        return []
    problem = density.problem
    positions = np.intersect1d(density.priors.arguments, density.free)
    fits = []
    for position, error in zip(positions, rough_errors(best, positions), strict=True):
        bounds = np.array([problem.low[position], problem.high[position]])
        ends = np.where(np.isfinite(bounds), bounds, best.x[position] + _OPEN_REACH * error * np.sign(bounds))
        x = np.tile(best.x, (_PRIOR_POINTS, 1))
        x[:, position] = np.linspace(ends[0], ends[1], _PRIOR_POINTS)
        heights = np.pad(np.nan_to_num(density.priors.values(x).prod(axis=1)), 1)
        # A prior may be constant in steps, each of which counts once.
        starts = np.flatnonzero(np.diff(heights) != 0)
        rises = np.diff(heights)[starts] > 0
        tops = np.flatnonzero(rises[:-1] & ~rises[1:])
        if len(tops) > 1:
            middles = (starts[tops] + starts[tops + 1] - 1) // 2
            fits.append(_held_fits(problem, best, np.full(len(tops), position), x[middles, position]))
    return fits


def _fit_at(problem: Problem, best: BestFit, found: Minima) -> BestFit:
    at_bound = problem.at_bound(best.batch, found)[0]
    covariance = Covariance(best.batch, found.x[0], problem.fixed | at_bound, found.softness[0])
    known = covariance.definite & ~covariance.held & ~covariance.degenerate
    errors = np.sqrt(np.where(known, covariance.variances, np.nan))
    return replace(best, found=found, at_bound=at_bound, covariance=covariance, errors=errors)


def _leading(density: Density, peaks: list[Peak]) -> Array:
    """Parameters without a constraint, those that differ between the peaks, and their partners."""
    places = np.array([peak.x for peak in peaks])
    widths = np.array([peak.widths for peak in peaks])
    differences = np.ptp(places, axis=0) / widths.min(axis=0) + np.ptp(np.log(widths), axis=0)
    unconstrained = density.problem.unconstrained[density.free]
    differences[unconstrained] += 1.0
    # Along a curved valley, a close partner of these does not follow them in a straight line.
    ties = np.max([np.abs(peak.correlation[differences >= 1]).max(axis=0, initial=0) for peak in peaks], axis=0)
    differences[(ties > _CLOSE) & (differences < 1)] = 1.0
    order = np.argsort(-differences, kind="stable")[:_MOST_LEADING]
    count = max(1, np.count_nonzero(differences[order] >= 1))
    return order[:count]


def _heights_along(density: Density, x: Array, direction: Array, distances: Array) -> Array:
    return density.log(x + distances[:, None] * direction)[0]


def _measured(density: Density, peak: Peak, leading: Array) -> Peak:
    """With the widths that the density itself shows. The curvature says little about a flat top or a plateau."""
    covariance = peak.correlation * np.outer(peak.widths, peak.widths)
    for k in leading:
        width = np.sqrt(covariance[k, k])
        direction = covariance[k] / width
        sides = [_heights_along(density, peak.x, sign * direction, 2 * _FACTORS) for sign in (-1, 1)]
        top = density.log(peak.x[None])[0][0]
        if top == -np.inf:  # A prior is zero or infinite here.
            continue
        rungs = max(np.logical_and.accumulate(heights > top - _TWO_SIGMA_FALL).sum() for heights in sides)
        factor = min(_FACTORS[max(rungs - 1, 0)], (density.high[k] - density.low[k]) / 4 / width)
        # The other parameters keep their spread at a given value of this one.
        along = np.outer(direction, direction)
        across = covariance - along
        across[k] = across[:, k] = 0.0
        np.fill_diagonal(across, np.abs(across.diagonal()))
        covariance = across + factor**2 * along
    widths = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(widths, widths)
    np.fill_diagonal(correlation, 1 + _JITTER)
    if np.linalg.eigvalsh(correlation)[0] < _JITTER / 2:
        correlation = np.eye(len(widths))
    return Peak(peak.x, np.minimum(widths, (density.high - density.low) / 4), correlation)


def _log_weight(density: Density, peak: Peak, leading: Array) -> float:
    """A rough estimate: height times volume."""
    heights = [_heights_along(density, peak.x, peak.correlation[k] * peak.widths, _PROBES).max() for k in leading]
    volume = np.log(peak.widths).sum() + np.linalg.slogdet(peak.correlation)[1] / 2
    return float(max(heights) + volume)
