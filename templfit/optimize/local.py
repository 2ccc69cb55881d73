"""Local minima, also where they lie on a wall or a kink, or the start is not an allowed point."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.edges import minimum_across_edges
from templfit.optimize.newton import descend

# A default upper bound that a fit presses on grows by this factor, at most so many times.
_WIDENING = 30.0
_WIDENINGS = 12
_PRESSING = 1 - 1e-5  # of such a bound
_LAST_RESORT = 1e-3  # a softness at which an impossible event costs about 30 in -ln L
_STALLED = 1e-6  # in -ln L, or 0.001 sigma: this will do for a fit that stalls among kinks before its own tolerance
_ROUGH = 0.02  # a tolerance whose last step ends close enough to start from
# A stuck fit is given up if it lies above this many times the value to beat, and this much more.
_HOPELESS_FACTOR = 1.5
_HOPELESS_RISE = 3.0
_BARRIER_COST = 100.0  # in units of the softness: how far above the true minimum a softened one may lie
# The last softness is 10 to the minus this, for fits with a tolerance below _PRECISE and for the others.
_PRECISE = 1e-3
_LAST_EXPONENT = 7
_LAST_ROUGH_EXPONENT = 5
_MOST_FRUITLESS = 2  # stages of softness in which a fit does not converge


class _Softening(NamedTuple):
    first_exponent: int
    resumes: bool  # from where the fit stuck, and not from its start


# The second is less soft, in case the first changed the basin.
_SOFTENINGS = (_Softening(2, resumes=True), _Softening(4, resumes=True), _Softening(0, resumes=False))


def local_minima(batch: Batch, start: Array, *, warm: bool = False, to_beat: Array | None = None) -> Minima:
    """A converged row has an infinite value if its data are impossible whatever the free parameters.

    A row that gets stuck well above its value in ``to_beat`` is given up.
    """
    finders = batch.likelihood.edge_finders
    if not (finders and any((batch.low < batch.high)[:, finder.movers].any() for finder in finders)):
        return _smooth_minima(batch, start, warm, to_beat)
    parameters = batch.likelihood.parameters
    # A fit that holds a parameter and starts from another fit has had its edges surveyed by that one.
    is_refit = ((batch.low == batch.high) & ~parameters.fixed).any(axis=1)
    is_refit &= ((start != parameters.inits) & (batch.low < batch.high)).any(axis=1)
    surveys = ~is_refit & (not warm and to_beat is None)
    found = []
    for row in range(len(batch)):
        smooth_fit = partial(_smooth_minima, warm=warm, to_beat=_of_rows(to_beat, np.array([row])))
        found.append(minimum_across_edges(batch[[row]], start[[row]], smooth_fit, surveys[row]))
    return Minima.join(found)


def _of_rows(to_beat: Array | None, rows: Array) -> Array | None:
    return None if to_beat is None else to_beat[rows]


def _smooth_minima(batch: Batch, start: Array, warm: bool, to_beat: Array | None) -> Minima:
    if batch.likelihood.edge_finders and (beyond := _beyond_an_edge(batch, start)).any():
        found = Minima.unfinished(batch.clip(start))
        found.converged[:] = True
        if not beyond.all():
            rows = np.flatnonzero(~beyond)
            found[rows] = _smooth_minima(batch[rows], start[rows], warm, _of_rows(to_beat, rows))
        return found
    coarse = batch.likelihood.coarse(batch.data)
    if coarse is not None:
        guess = _smooth_minima(Batch(batch.likelihood, coarse, batch.low, batch.high, _ROUGH), start, warm, None)
        usable = guess.converged & (guess.value < np.inf) & (guess.softness == 0)
        start = np.where(usable[:, None], guess.x, start)
        warm = warm or bool(usable.all())
    return _widening_bounds(batch, start, warm, to_beat)


def _widening_bounds(batch: Batch, start: Array, warm: bool, to_beat: Array | None) -> Minima:
    """A default bound holds at first, and gives way in stages: a factor with no best value must not run away."""
    is_open = batch.high == np.inf
    ceiling = np.where(is_open, np.maximum(batch.likelihood.parameters.default_high, start + start), batch.high)
    found = _persist(batch.below(ceiling), start, warm, to_beat)
    found.capped = is_open & (found.x >= _PRESSING * ceiling)
    if not np.count_nonzero(found.capped):
        return found
    rows: Array = np.arange(len(batch))
    for _ in range(_WIDENINGS):
        rows = rows[found.capped[rows].any(axis=1)]
        if not rows.size:
            break
        ceiling[rows] *= np.where(found.capped[rows], _WIDENING, 1.0)
        wider = _persist(batch[rows].below(ceiling[rows]), found.x[rows], False, _of_rows(to_beat, rows))
        wider.capped[:] = is_open[rows] & (wider.x >= _PRESSING * ceiling[rows])
        better = wider.converged | ~found.converged[rows]
        rows = rows[better]
        found[rows] = wider[better]
    return found


def _beyond_an_edge(batch: Batch, start: Array) -> Array:
    """The rows in which an edge is held where it leaves out events, and no other parameter can make up for that."""
    movers = np.concatenate([finder.movers for finder in batch.likelihood.edge_finders])
    beyond = np.zeros(len(batch), bool)
    for row in np.flatnonzero((batch.low == batch.high)[:, movers].any(axis=1)).tolist():
        part = batch if len(batch) == 1 else batch[[row]]
        x = part.clip(start[[row]])
        if part.evaluate(x).value[0] == np.inf:
            softened = descend(replace(part, tolerance=_ROUGH), x, softness=_LAST_RESORT)
            point = part.evaluate(softened.x)
            beyond[row] = softened.converged[0] and point.value[0] == np.inf and not point.walls()
    return beyond


def _persist(batch: Batch, start: Array, warm: bool, to_beat: Array | None) -> Minima:
    """Newton's method, and for the rows that get stuck, the same on softened likelihoods."""
    # Only rough fits have no use for their higher minima.
    found = descend(batch, start, warm=warm, to_beat=to_beat if batch.tolerance > Batch.tolerance else None)
    if np.count_nonzero(found.converged) == len(found):
        return found
    for softening in _SOFTENINGS if to_beat is None else _SOFTENINGS[:1]:
        wanted = ~found.converged
        if to_beat is not None:
            wanted &= found.value < _HOPELESS_FACTOR * np.maximum(to_beat, 0) + _HOPELESS_RISE
        (rows,) = wanted.nonzero()
        if not rows.size:
            break
        x = found.x[rows] if softening.resumes else start[rows]
        softened = _follow_softened(batch[rows], x, softening.first_exponent)
        softened.iterations += found.iterations[rows]
        # A minimum above a point that is already known is not the answer.
        better = softened.converged & ~(softened.value > found.value[rows] + _BARRIER_COST * softened.softness)
        found[rows[better]] = softened[better]
    (rows,) = (~found.converged & (found.distance < _STALLED)).nonzero()
    if rows.size and batch.tolerance < _STALLED:
        nearly = descend(replace(batch[rows], tolerance=_STALLED), found.x[rows], warm=True)
        nearly.iterations += found.iterations[rows]
        found[rows[nearly.converged]] = nearly[nearly.converged]
    return found


def _follow_softened(batch: Batch, x: Array, first_exponent: int) -> Minima:
    """Minimise a smoothed likelihood, and follow its minimum while the smoothing shrinks tenfold at a time."""
    last_exponent = _LAST_EXPONENT if batch.tolerance < _PRECISE else _LAST_ROUGH_EXPONENT
    found = Minima.unfinished(x)
    before = x.copy()
    fruitless = np.zeros(len(x), int)
    for exponent in range(first_exponent, last_exponent + 1):
        (rows,) = (fruitless < _MOST_FRUITLESS).nonzero()
        if not rows.size:
            break
        part = batch if len(rows) == len(batch) else batch[rows]
        softness = 10.0**-exponent
        latest = found.x[rows]
        start = _extrapolated(part, before[rows], latest, softness) if exponent > first_exponent + 1 else latest
        stage = descend(part, start, softness=softness, warm=exponent > first_exponent)
        stage.iterations += found.iterations[rows]
        before[rows] = latest
        found[rows] = stage
        fruitless[rows] += ~stage.converged
    found.value = batch.evaluate(found.x).value
    return found


def _extrapolated(batch: Batch, before: Array, x: Array, softness: float) -> Array:
    """The next minimum, if it moves in proportion to the softness; but ``x`` where that is lower."""
    guess = batch.clip(x + (x - before) / 10)
    staying = batch.evaluate(x, softness).value
    return np.where((batch.evaluate(guess, softness).value < staying)[:, None], guess, x)
