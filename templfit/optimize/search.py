"""The lowest minimum: a local fit, then refits wherever another minimum could lie."""

from functools import partial

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.discrete import lowest_choice
from templfit.optimize.local import local_minima
from templfit.optimize.minuit import migrad
from templfit.optimize.suspects import other_starts

OPTIMIZERS = ("newton", "minuit")
_ROUNDS = 8
_LOWER = 1e-5  # a minimum replaces another only if it is lower by this much
_APART = 0.05  # of a sigma, for two minima to count as different
_RESCUE_STARTS = 3


def minimise(
    batch: Batch, start: Array, *, optimizer: str = "newton", restarts: int = 0, warm: bool = False, screen: bool = True
) -> Minima:
    """Whatever the optimiser, Newton's method has the last word, so that convergence is checked in one way."""
    if (batch.low < batch.high)[:, list(batch.likelihood.parameters.discrete)].any():
        return lowest_choice(batch, start, partial(minimise, optimizer=optimizer, restarts=restarts, screen=screen))
    with np.errstate(all="ignore"):
        if optimizer == "minuit":
            start = migrad(batch, start)
        best = local_minima(batch, start, warm=warm)
        if (failed := (~best.converged).nonzero()[0]).size:
            _restart(batch, best, failed, _RESCUE_STARTS)
        if restarts:
            _restart(batch, best, np.arange(len(batch)), restarts)
        if screen:
            _try_suspects(batch, best, (best.converged & (best.value < np.inf)).nonzero()[0])
    return best


def _try_suspects(batch: Batch, best: Minima, rows: Array) -> None:
    """Refit from where another minimum is suspected, and look again from each lower one that turns up."""
    # A precise fit also looks for minima that are a little higher, to report them.
    promising = 0.3 if batch.tolerance < 1e-6 else 0.06 if batch.tolerance < 1e-3 else 0.0
    for attempt in range(_ROUNDS):
        if not rows.size:
            return
        part = (batch, best) if len(rows) == len(batch) else (batch[rows], best[rows])
        owners, starts = other_starts(*part, promising * (attempt == 0))
        if not (owners := rows[owners]).size:
            return
        others = local_minima(batch[owners], starts, to_beat=best.value[owners])
        rows = np.unique(np.array(_keep_lowest(batch, best, owners, others), int))


def _restart(batch: Batch, best: Minima, rows: Array, count: int) -> None:
    """Refit from ``count`` scattered starts. They are the same on every run."""
    widths = batch.likelihood.constraints.widths
    for attempt in range(count):
        draws = np.random.default_rng(attempt).normal(size=len(widths))
        centres = batch.likelihood.parameters.inits
        spreads = np.where(widths < np.inf, widths, 0.5 * np.maximum(np.abs(best.x[rows]), np.abs(centres)) + 1e-3)
        part = batch[rows]
        margin = np.minimum(0.1 * spreads, (part.high - part.low) / 2)
        start = np.clip(centres + draws * spreads, part.low + margin, part.high - margin)
        _keep_lowest(batch, best, rows, local_minima(part, start))


def _keep_lowest(batch: Batch, best: Minima, owners: Array, others: Minima) -> list[int]:
    """Merge further minima into ``best``, noting the runner-up. Returns the rows whose minimum changed."""
    widths, improved = batch.likelihood.constraints.widths, []
    for k in np.flatnonzero(others.converged & (others.value < np.inf)):
        row = owners[k]
        gap, seen = others.value[k] - best.value[row], (best.other_gap[row], best.other_parameter[row])
        scale = np.where(widths < np.inf, widths, np.abs(best.x[row]) + 1)
        apart = np.abs(others.x[k] - best.x[row]) / scale
        distinct = best.converged[row] and apart.max(initial=0) > _APART
        if gap < (-_LOWER if best.converged[row] else 1e-5):
            best[row], seen = others[k], (seen[0] - gap, seen[1])
            improved.append(row)
        if distinct and abs(gap) < seen[0]:
            seen = abs(gap), apart.argmax()
        best.other_gap[row], best.other_parameter[row] = seen
    return improved
