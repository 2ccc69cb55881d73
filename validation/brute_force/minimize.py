"""Newton's method from many starts at once, with the POI held and derivatives from finite differences."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

DIFFERENCE = 1e-4  # of a parameter's scale: rounding and truncation errors of a second derivative are then alike
LONGEST_STEP = 2.0  # in scales, so that a start stays in its own valley
CONVERGED = 1e-7  # the predicted fall of -2 ln L
FLATTEST = 1e-9  # the least eigenvalue of a Hessian whose diagonal is 1
BARRIER = 1e-5  # a count given to empty bins, whose logarithm lets a fit slide along a yield of zero
HIGHER_BARRIERS = (1e-1, 1e-2, 1e-3)
ITERATIONS = 400  # Data that the model cannot describe pull a parameter by a hundred scales.
BACKTRACKS = 14
RESCUE_STEPS = 40
RESCUED_RATE = 0.1  # of a term's count, or of one event: what a step aims at where a rate is negative
RESCUE_MODESTY = 0.7  # Each step aims lower than the last, or it would leap over a window between two negative rates.


def descend(likelihood, data, starts):
    """The local minimum below each start, and its -2 ln L."""
    points = starts.copy()
    if len(points) == 1:
        return points, likelihood.twice_nll(points, data)
    _rescue(likelihood, data, points)
    _descend(likelihood, data, points, BARRIER)
    values = likelihood.twice_nll(points, data)

    # Steps along a yield of zero are short, and may end early. Higher barriers lead a second attempt along it.
    at_wall = np.flatnonzero(np.isfinite(values) & _is_at_wall(likelihood, data, points))
    if at_wall.size:
        again = points[:, at_wall]
        for barrier in (*HIGHER_BARRIERS, BARRIER):
            _descend(likelihood, data, again, barrier)
        lower = likelihood.twice_nll(again, data) < values[at_wall]
        points[:, at_wall[lower]] = again[:, lower]
    return points, likelihood.twice_nll(points, data)


def _is_at_wall(likelihood, data, points):
    if data.counts[data.exposures > 0].all() or data.positions is not None:
        return np.zeros(points.shape[1], dtype=bool)
    return (likelihood.rates(points, data)[data.counts == 0] < HIGHER_BARRIERS[-1]).any(axis=0)


def _descend(likelihood, data, points, barrier):
    """In place."""
    guarded = replace(data, counts=np.maximum(data.counts, barrier))
    values = likelihood.twice_nll(points, guarded)
    moving = np.flatnonzero(np.isfinite(values))
    for _ in range(ITERATIONS):
        if not moving.size:
            return
        steps, falls = _newton_steps(likelihood, guarded, points[:, moving])
        unfinished = falls > CONVERGED
        moving = _advance(likelihood, guarded, points, values, moving[unfinished], steps[:, unfinished])


def _rescue(likelihood, data, points):
    """Moves forbidden starts, in place, to where no rate is negative: an allowed window can be very narrow.

    Each step aims to lift all the rates that have been negative so far, since lifting one may sink another.
    """
    low, high, scales = _columns(likelihood)
    targets = RESCUED_RATE * np.maximum(data.counts, 1)[:, None]
    moving = np.arange(points.shape[1])
    was_negative = np.zeros((len(targets), len(moving)), dtype=bool)
    for _ in range(RESCUE_STEPS):
        rates = likelihood.rates(points[:, moving], data)
        forbidden = rates.min(axis=0) < 0
        moving = moving[forbidden]
        if not moving.size:
            return
        rates = rates[:, forbidden]
        was_negative = was_negative[:, forbidden] | (rates < 0)
        lacks = np.where(was_negative, targets - rates, 0).T
        slopes = np.empty((*lacks.shape, len(scales)))
        for row, scale in enumerate(scales):
            shifted = points[:, moving]
            shifted[row + 1] += DIFFERENCE * scale
            slopes[..., row] = np.where(was_negative, likelihood.rates(shifted, data) - rates, 0).T / DIFFERENCE
        others = points[1:, moving]
        uphill = np.einsum("pt,pti->ip", lacks, slopes)
        slopes *= np.where(uphill > 0, others < high, others > low).T[:, None]
        steps = np.einsum("pit,pt->ip", np.linalg.pinv(np.nan_to_num(slopes)), lacks)
        steps /= np.maximum(1, np.abs(steps).max(axis=0) / LONGEST_STEP)
        points[1:, moving] = np.clip(others + steps * scales, low, high)
        targets = RESCUE_MODESTY * targets


def _columns(likelihood):
    """The lower bounds, upper bounds and scales of all parameters but the POI."""
    return np.array([(each.low, each.high, each.scale) for each in likelihood.parameters[1:]]).T[:, :, None]


@cache
def _stencil(size):
    """Offsets: none, up and down in each parameter, and up in each pair. Also the members of the pairs."""
    unit = np.eye(size)
    first, second = np.array(list(combinations(range(size), 2)), dtype=int).reshape(-1, 2).T
    return np.hstack([np.zeros((size, 1)), unit, -unit, unit[:, first] + unit[:, second]]), first, second


def _derivatives(likelihood, data, points):
    """The gradient and Hessian of -ln L at each point, in units of the scales."""
    scales = _columns(likelihood)[2]
    size = len(scales)
    offsets, first, second = _stencil(size)
    shifted = np.repeat(points[:, None, :], offsets.shape[1], axis=1)
    shifted[1:] += (DIFFERENCE * scales * offsets)[:, :, None]
    rates = likelihood.rates(shifted.reshape(len(points), -1), data).reshape(-1, *shifted.shape[1:])

    # Only the rates are differenced: they stay smooth where their logarithms do not.
    central = np.maximum(rates[:, 0], 1e-100)
    ratios = data.counts[:, None] / central
    sums = np.einsum("top,tp->po", rates - rates[:, :1], data.exposures[:, None] - ratios)
    up, down, pairs = np.split(sums[:, 1:], [size, 2 * size], axis=1)
    gradient = (up - down) / (2 * DIFFERENCE)
    slopes = (rates[:, 1 : size + 1] - rates[:, size + 1 : 2 * size + 1]) / (2 * DIFFERENCE)
    weighted = (slopes * np.sqrt(ratios / central)[:, None]).T
    hessian = weighted @ weighted.transpose(0, 2, 1)

    diagonal = np.arange(size)
    mixed = (pairs - up[:, first] - up[:, second]) / DIFFERENCE**2
    hessian[:, first, second] += mixed
    hessian[:, second, first] += mixed
    hessian[:, diagonal, diagonal] += (up + down) / DIFFERENCE**2

    precisions = np.where(likelihood.constrained[1:], 1.0, 0.0)
    gradient += (points[1:].T - data.centres[1:]) * precisions * scales.T
    hessian[:, diagonal, diagonal] += precisions * scales.T**2
    return gradient, hessian


def _newton_steps(likelihood, data, points):
    """Steps downhill that stop at the first bound, and the fall of -2 ln L that a whole step would give."""
    low, high, scales = _columns(likelihood)
    others = points[1:]
    gradient, hessian = _derivatives(likelihood, data, points)
    held = ((others <= low).T & (gradient > 0)) | ((others >= high).T & (gradient < 0))
    gradient[held] = 0
    hessian[held[:, :, None] | held[:, None, :]] = 0

    norms = np.sqrt(np.abs(np.diagonal(hessian, axis1=1, axis2=2)) + FLATTEST)
    curvatures, axes = np.linalg.eigh(hessian / norms[:, :, None] / norms[:, None, :])
    along_axes = np.einsum("pij,pi->pj", axes, gradient / norms) / np.maximum(np.abs(curvatures), FLATTEST)
    steps = -np.einsum("pij,pj->pi", axes, along_axes) / norms
    steps[held] = 0
    falls = -(steps * gradient).sum(axis=1)

    steps = steps.T * scales
    room = np.where(steps > 0, high - others, others - low)
    steps[room <= 0] = 0
    # Slightly past a bound, so that clipping puts the point exactly on it.
    allowed = np.where(room > 0, np.minimum(room * (1 + 1e-6), LONGEST_STEP * scales), np.inf)
    return steps / np.maximum(1, (np.abs(steps) / allowed).max(axis=0)), falls


def _advance(likelihood, data, points, values, moving, steps):
    """Shortens each step until it goes down, and takes it in place. Returns the points that moved."""
    low, high, _ = _columns(likelihood)
    moved = np.zeros(len(values), dtype=bool)
    for _ in range(BACKTRACKS):
        if not moving.size:
            break
        trials = points[:, moving]
        trials[1:] = np.clip(trials[1:] + steps, low, high)
        trial_values = likelihood.twice_nll(trials, data)
        lower = trial_values < values[moving]
        points[:, moving[lower]] = trials[:, lower]
        values[moving[lower]] = trial_values[lower]
        moved[moving[lower]] = True
        moving = moving[~lower]
        steps = steps[:, ~lower] / 3
    return np.flatnonzero(moved)
