"""The lowest minimum: a local fit, then refits wherever another minimum could lie."""

from functools import partial

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.protocol import ESTIMATE_MARGIN
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.choices import Search, settled, with_choices_held
from templfit.optimize.discrete import lowest_choice, other_choices
from templfit.optimize.local import local_minima
from templfit.optimize.minuit import migrad
from templfit.optimize.suspects import refit_hideouts, refit_suspects

OPTIMIZERS = ("newton", "minuit")
_ROUNDS = 8  # of looking again from a lower minimum
_LOWER = 1e-5  # minima that differ by less in -ln L are equally low
_APART = 0.05  # of a sigma, for two minima to count as different
_UPWARD = 1e-3  # of a sigma: of two equal minima that mirror each other, the upper one is taken
_RESCUE_STARTS = 3
# The tolerances of fits whose minimum is reported, and of toys, which are rougher than all others.
_REPORTED_TOLERANCE = 1e-6
_TOY_TOLERANCE = 1e-3
_REFIT_REACH = 0.06  # in -ln L, for the fits between these
_MOST_EXPLORED = 6  # higher minima from which the search goes on


def minimise(
    batch: Batch,
    start: Array,
    *,
    optimizer: str = "newton",
    restarts: int = 0,
    warm: bool = False,
    screen: bool = True,
    hideouts: bool = True,
) -> Minima:
    """Whatever the optimiser, Newton's method has the last word, so that convergence is checked in one way."""
    continuous = partial(_minimise_continuous, optimizer=optimizer, restarts=restarts)
    if batch.likelihood.envelopes is None:
        return continuous(batch, start, warm=warm, screen=screen, hideouts=hideouts)
    return lowest_choice(batch, start, Search(continuous, screen, hideouts, batch.tolerance < _REPORTED_TOLERANCE))


def _minimise_continuous(
    batch: Batch,
    start: Array,
    *,
    screen: bool,
    hideouts: bool,
    optimizer: str = "newton",
    restarts: int = 0,
    warm: bool = False,
) -> Minima:
    with np.errstate(all="ignore"):
        if optimizer == "minuit":
            start = migrad(batch, start)
        best = local_minima(batch, start, warm=warm)
        if np.count_nonzero(best.converged) < len(best):
            _restart(batch, best, np.flatnonzero(~best.converged), _RESCUE_STARTS)
        if restarts:
            _restart(batch, best, np.arange(len(batch)), restarts)
        if screen:
            _try_suspects(batch, best, best.allowed_rows)
        if screen and hideouts and batch.likelihood.has_peaks:
            _try_hideouts(batch, best, best.allowed_rows)
    return best


def minima_within(row: Batch, best: Minima, reach: float) -> Minima:
    """``best``, and then every other minimum of this one fit that is at most ``reach`` higher in -ln L."""
    highest = best.value[0] + reach
    search = Search(_minimise_continuous, screen=True, hideouts=True, is_reported=False)
    known = _with_new(row, best, other_choices(row, best, reach, search), highest)
    row = settled(row)
    explored = 0
    # Without sweeps, the minima near the best one have the same suspects as it has.
    most = _MOST_EXPLORED if len(row.likelihood.sweeps) > 1 else len(known)
    while explored < min(len(known), most):
        origin = known[[explored]]
        held = with_choices_held(row, origin.x)
        with np.errstate(all="ignore"):
            others = refit_suspects(held, origin, highest - origin.value[0], np.array([highest]))
        if others:
            known = _with_new(row, known, others.minima, highest)
        explored += 1
    return known


def _with_new(row: Batch, known: Minima, others: Minima, highest: float) -> Minima:
    """The known minima, and those of the others that are different and low enough."""
    usable = np.flatnonzero(others.converged & (others.value <= highest))
    if not usable.size:
        return known
    with np.errstate(all="ignore"):
        # Two narrow minima can be many errors apart, and yet close together on the scale of their range.
        errors = row.evaluate(known.x[:1]).derivatives(False)[1].diagonal[0] ** -0.5
    resolution = np.fmin(_APART * _scales(row, known.x[0]), np.where(errors > 0, errors, np.nan) / 2)
    for k in usable[np.argsort(others.value[usable])]:
        if (np.abs(known.x - others.x[k]) > resolution).any(axis=1).all():
            known = Minima.join([known, others[[k]]])
    return known


def _try_suspects(batch: Batch, best: Minima, rows: Array) -> None:
    """Refit from where another minimum is suspected, and look again from each lower one that turns up."""
    reach = _reported_reach(batch.tolerance)
    for _ in range(_ROUNDS):
        if not rows.size:
            return
        if len(rows) == len(batch):
            refits = refit_suspects(batch, best, reach, best.value)
        else:
            refits = refit_suspects(batch[rows], best[rows], reach, best.value[rows])
        if refits is None:
            return
        rows = _keep_lowest(batch, best, rows[refits.rows], refits.minima)
        reach = 0.0


def _try_hideouts(batch: Batch, best: Minima, rows: Array) -> None:
    if rows.size:
        refits = refit_hideouts(batch[rows], best[rows])
        _try_suspects(batch, best, _keep_lowest(batch, best, rows[refits.rows], refits.minima))


def _reported_reach(tolerance: float) -> float:
    """The more precise a fit, the higher are the places that it tries, since their heights are only estimates."""
    if tolerance < _REPORTED_TOLERANCE:
        return ESTIMATE_MARGIN
    return _REFIT_REACH if tolerance < _TOY_TOLERANCE else 0.0


def _restart(batch: Batch, best: Minima, rows: Array, count: int) -> None:
    """Refit from ``count`` scattered starts. They are the same on every run."""
    widths = batch.likelihood.constraints.widths
    centres = batch.likelihood.parameters.inits
    part = batch[rows]
    for attempt in range(count):
        draws = np.random.default_rng(attempt).normal(size=len(widths))
        spreads = np.where(widths < np.inf, widths, 0.5 * np.maximum(np.abs(best.x[rows]), np.abs(centres)) + 1e-3)
        margin = np.minimum(0.1 * spreads, (part.high - part.low) / 2)
        start = np.clip(centres + draws * spreads, part.low + margin, part.high - margin)
        _keep_lowest(batch, best, rows, local_minima(part, start))


def _offsets(batch: Batch, x: Array, origin: Array) -> Array:
    """How far apart two points are in each parameter: in widths if it has a constraint, and else relatively."""
    offsets: Array = np.abs(x - origin) / _scales(batch, origin)
    return offsets


def _scales(batch: Batch, x: Array) -> Array:
    parameters = batch.likelihood.parameters
    widths = batch.likelihood.constraints.widths
    return np.where(
        widths < np.inf, widths, np.minimum(np.abs(x) + 1, (parameters.high - parameters.low) / 10 + 1e-300)
    )


def _is_nearer_start(batch: Batch, x: Array, other: Array) -> bool:
    inits = batch.likelihood.parameters.inits
    centre = inits + _UPWARD * _scales(batch, inits)
    return bool(np.square(_offsets(batch, x, centre)).sum() < np.square(_offsets(batch, other, centre)).sum())


def _keep_lowest(batch: Batch, best: Minima, owners: Array, others: Minima) -> Array:
    """Merge further minima into ``best``, noting the runner-up. Returns the rows whose minimum fell.

    Of equal minima, the one nearest to the initial values is kept, so that the choice does not depend on the start.
    """
    usable = others.converged & (others.value < np.inf)
    # Most refits end where the fit already is.
    all_offsets = _offsets(batch, others.x, best.x[owners])
    usable &= (
        (all_offsets > _APART).any(axis=1) | (others.value < best.value[owners] - _LOWER) | ~best.converged[owners]
    )
    replaced = set()
    improved = set()
    for k in usable.nonzero()[0].tolist():
        row = owners.item(k)
        gap = others.value.item(k) - best.value.item(row)
        offsets = _offsets(batch, others.x[k], best.x[row]) if row in replaced else all_offsets[k]
        furthest = offsets.argmax() if offsets.size else 0
        is_distinct = best.converged[row] and offsets.size and offsets[furthest] > _APART
        is_lower = gap < (-_LOWER if best.converged[row] else _LOWER)
        wins_tie = is_distinct and abs(gap) <= _LOWER and _is_nearer_start(batch, others.x[k], best.x[row])
        runner_gap = best.other_gap.item(row)
        runner_parameter = best.other_parameter.item(row)
        if is_lower or wins_tie:
            best[row] = others[k]
            runner_gap -= gap
            replaced.add(row)
        if is_lower:
            improved.add(row)
        if is_distinct and abs(gap) < runner_gap:
            runner_gap = abs(gap)
            runner_parameter = furthest
        best.other_gap[row] = runner_gap
        best.other_parameter[row] = runner_parameter
    return np.array(sorted(improved), int)
