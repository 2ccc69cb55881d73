"""Local minima, also where they lie on a wall or a kink, or the start is not an allowed point."""

from dataclasses import replace
from functools import partial

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.edges import minimum_across_edges
from templfit.optimize.newton import descend, descend_all

_WIDENING, _WIDENINGS = 30.0, 12
_LAST_RESORT = 1e-3  # a softness at which an impossible event costs about 30 in -ln L
_ROUGH = 0.02  # a tolerance whose last step ends close enough to start from


def local_minima(batch: Batch, start: Array, *, warm: bool = False, to_beat: Array | None = None) -> Minima:
    """A converged row has an infinite value if its data are impossible whatever the free parameters.

    A row that gets stuck well above its value in ``to_beat`` is given up.
    """
    if not any((batch.low < batch.high)[:, finder.movers].any() for finder in batch.likelihood.edge_finders):
        return _smooth_minima(batch, start, warm, to_beat)
    parameters = batch.likelihood.parameters
    # A fit that holds a parameter and starts from another fit has had its edges surveyed by that one.
    is_refit = ((batch.low == batch.high) & ~parameters.fixed).any(axis=1)
    is_refit &= ((start != parameters.inits) & (batch.low < batch.high)).any(axis=1)
    surveys = ~is_refit & (not warm and to_beat is None)
    found = []
    for row in range(len(batch)):
        smooth_fit = partial(_smooth_minima, warm=warm, to_beat=None if to_beat is None else to_beat[[row]])
        found.append(minimum_across_edges(batch[[row]], start[[row]], smooth_fit, surveys[row]))
    return Minima.join(found)


def _smooth_minima(batch: Batch, start: Array, warm: bool, to_beat: Array | None) -> Minima:
    if batch.likelihood.edge_finders and (beyond := _beyond_an_edge(batch, start)).any():
        found = Minima.unfinished(batch.clip(start))
        found.converged[:] = True
        if not beyond.all():
            rows = np.flatnonzero(~beyond)
            found[rows] = _smooth_minima(batch[rows], start[rows], warm, None if to_beat is None else to_beat[rows])
        return found
    if (coarse := batch.likelihood.coarse(batch.data)) is not None:
        guess = _smooth_minima(Batch(batch.likelihood, coarse, batch.low, batch.high, _ROUGH), start, warm, None)
        usable = guess.converged & (guess.value < np.inf) & (guess.softness == 0)
        start, warm = np.where(usable[:, None], guess.x, start), warm or bool(usable.all())
    # A default bound holds at first, and gives way in stages: a factor with no best value must not run away.
    open_above = batch.high == np.inf
    ceiling = np.where(open_above, np.maximum(batch.likelihood.parameters.default_high, 2 * start), batch.high)
    found, rows = _persist(batch.below(ceiling), start, warm, to_beat), np.arange(len(batch))
    for stage in range(_WIDENINGS + 1):
        found.capped[rows] = (open_above & (found.x >= (1 - 1e-5) * ceiling))[rows]
        if stage == _WIDENINGS or not (rows := rows[found.capped[rows].any(axis=1)]).size:
            break
        ceiling[rows] *= np.where(found.capped[rows], _WIDENING, 1.0)
        wider = _persist(
            batch[rows].below(ceiling[rows]), found.x[rows], False, None if to_beat is None else to_beat[rows]
        )
        better = wider.converged | ~found.converged[rows]
        found[rows := rows[better]] = wider[better]
    return found


def _beyond_an_edge(batch: Batch, start: Array) -> Array:
    """The rows in which an edge is held where it leaves out events, and no other parameter can make up for that."""
    movers = np.concatenate([finder.movers for finder in batch.likelihood.edge_finders])
    beyond = np.zeros(len(batch), bool)
    for row in np.flatnonzero((batch.low == batch.high)[:, movers].any(axis=1)):
        part = batch if len(batch) == 1 else batch[[row]]
        if part.evaluate(x := part.clip(start[[row]])).value[0] == np.inf:
            softened = descend(replace(part, tolerance=_ROUGH), x, softness=_LAST_RESORT)
            point = part.evaluate(softened.x)
            beyond[row] = softened.converged[0] and point.value[0] == np.inf and not point.walls()
    return beyond


def _persist(batch: Batch, start: Array, warm: bool, to_beat: Array | None) -> Minima:
    found = descend_all(batch, start, warm=warm)
    # Soften from where the fit stuck; then less, in case that changed the basin; then more, from the start.
    for first_exponent, resume in ((2, True), (4, True), (0, False))[: 3 if to_beat is None else 1]:
        wanted = ~found.converged if to_beat is None else ~found.converged & (found.value < 1.5 * to_beat + 3)
        if not (rows := wanted.nonzero()[0]).size:
            break
        part, x = batch[rows], (found.x if resume else start)[rows]
        softened = Minima.join([_follow_softened(part[chunk], x[chunk], first_exponent) for chunk in part.chunks()])
        softened.iterations += found.iterations[rows]
        # A minimum above a point that is already known is not the answer.
        better = softened.converged & ~(softened.value > found.value[rows] + 100 * softened.softness)
        found[rows[better]] = softened[better]
    return found


def _follow_softened(batch: Batch, x: Array, first_exponent: int) -> Minima:
    """Minimise a smoothed likelihood, and follow its minimum while the smoothing shrinks tenfold at a time."""
    before, iterations, fruitless = x, np.zeros(len(x), int), 0
    for exponent in range(first_exponent, 8 if batch.tolerance < 1e-3 else 6):
        softness, start = 10.0**-exponent, x
        if exponent > first_exponent + 1:
            # The minimum moves in proportion to the softness.
            guess, plain = batch.clip(x + (x - before) / 10), batch.evaluate(x, softness).value
            start = np.where((batch.evaluate(guess, softness).value < plain)[:, None], guess, x)
        found = descend(batch, start, softness=softness, warm=exponent > first_exponent)
        before, x, iterations = x, found.x, iterations + found.iterations
        if (fruitless := fruitless + (not found.converged.any())) == 2:
            break
    found.value, found.iterations = batch.evaluate(x).value, iterations
    return found
