"""Minimising over parameters that choose between pdfs.

The parameters of a function that is not chosen are held, and keep the values of its own latest fit. They have no effect
there, and so a minimum carries a warm start for every function to the fits that start from it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.choices import Search, information, with_choices_held
from templfit.optimize.survey import Survey

_LOWER = 1e-6  # in -ln L, for one choice to replace another
_FEW_COMBINATIONS = 16  # So many are all tried,
_FEW_CATEGORIES = 2  # unless there are more categories than this, each of which is quicker to fit alone.
_MOST_ROUNDS = 100  # Each ends lower than the one before, and three or four are usual.
_MARGIN = 0.02  # in -ln L: choices that may lie less above the best are refitted
_INSIDE = 0.3  # of the height of a region: a parabola this low is inside it, though the true profile is none
_MOST_REFITS = 8  # in a round, without a gain


def lowest_choice(batch: Batch, start: Array, search: Search) -> Minima:
    """A fit that fails lowest fails its row."""
    start = batch.clip(start)
    if (combinations := _few_combinations(batch)) is not None:
        return _lowest_of_all(batch, start, combinations, search)
    return Minima.join([_lowest_by_category(batch[[row]], start[[row]], search) for row in range(len(batch))])


def _few_combinations(batch: Batch) -> list[tuple[int, ...]] | None:
    """As steps from the lowest value of each index."""
    envelopes = batch.likelihood.envelopes
    assert envelopes is not None
    spans = (batch.high - batch.low)[:, list(batch.likelihood.parameters.discrete)].max(axis=0)
    counts = [int(span) + 1 for span in spans]
    if len(envelopes.categories) > _FEW_CATEGORIES or math.prod(counts) > _FEW_COMBINATIONS:
        return None
    return list(itertools.product(*map(range, counts)))


def _lowest_of_all(batch: Batch, start: Array, combinations: list[tuple[int, ...]], search: Search) -> Minima:
    envelopes = batch.likelihood.envelopes
    assert envelopes is not None
    indices = list(batch.likelihood.parameters.discrete)
    warm = start.copy()
    best: Minima | None = None
    first = start[0, indices] - batch.low[0, indices]
    for steps in sorted(combinations, key=lambda steps: np.count_nonzero(steps != first)):
        x = warm if best is None else np.where(envelopes.is_optional | ~best.converged[:, None], warm, best.x)
        x[:, indices] = np.ceil(batch.low[:, indices]) + steps
        trial = search.fit(with_choices_held(batch, x), x, search.is_due(batch, x))
        np.copyto(warm, trial.x, where=envelopes.is_optional & trial.converged[:, None])
        if best is None:
            best = trial
        else:
            lower = trial.value < best.value - _LOWER
            best[lower] = trial[lower]
    assert best is not None
    np.copyto(best.x, warm, where=envelopes.idle(best.x))
    return best


def _lowest_by_category(row: Batch, start: Array, search: Search) -> Minima:
    """Whole fits are made only of the choices that a survey of the categories cannot rule out."""
    local = replace(search, screen=False)
    best = local.fit(with_choices_held(row, start), start)
    tried = {_key(row, best.x)}
    is_screened = not search.screen
    for round_ in range(_MOST_ROUNDS):
        origin = best.x if best.value[0] < np.inf else start
        survey = Survey(row, origin, best.softness[0], search if round_ == 0 else local)
        best.x = survey.warmed(best.x)
        lower = _first_lower(row, best, survey.starts(_MARGIN), tried, local)
        if lower is None and not is_screened:
            is_screened = True
            screened = search.fit(with_choices_held(row, best.x), best.x)
            if not screened.value[0] < best.value[0] - _MARGIN:
                return screened if screened.value[0] <= best.value[0] + _LOWER else best
            lower = screened
            tried = {_key(row, lower.x)}
        if lower is None:
            break
        best = lower
    return best


def _key(row: Batch, x: Array) -> bytes:
    return x[0, list(row.likelihood.parameters.discrete)].tobytes()


def _first_lower(row: Batch, best: Minima, starts: Iterator[Array], tried: set[bytes], search: Search) -> Minima | None:
    """Choices that have been tried are tried again only from a start that is lower already."""
    refits = 0
    for x in starts:
        if _key(row, x) in tried and not row.evaluate(x).value[0] < best.value[0] - row.tolerance - _LOWER:
            continue
        tried.add(_key(row, x))
        trial = search.fit(with_choices_held(row, x), x)
        if trial.value[0] < best.value[0] - _LOWER:
            return trial
        refits += 1
        if refits == _MOST_REFITS:
            break
    return None


def other_choices(row: Batch, best: Minima, reach: float, search: Search) -> Minima:
    """Minima of one fit with other choices than ``best``, which may lie within reach and apart from it."""
    if row.likelihood.envelopes is None:
        return best[:0]
    indices = list(row.likelihood.parameters.discrete)
    if (combinations := _few_combinations(row)) is None:
        survey = Survey(row, best.x, best.softness[0], replace(search, screen=False))
        starts = list(itertools.islice(survey.starts(reach, least_gain=_INSIDE * reach), _MOST_REFITS))
    else:
        starts = [best.x.copy() for _ in combinations]
        for x, steps in zip(starts, combinations, strict=True):
            x[:, indices] = np.ceil(row.low[:, indices]) + steps
    found = [search.fit(with_choices_held(row, x), x) for x in starts if _key(row, x) != _key(row, best.x)]
    others = Minima.join([best[:0], *found])
    return others[_are_apart(row, best, others, reach)]


def _are_apart(row: Batch, best: Minima, others: Minima, reach: float) -> Array:
    """A minimum that lies well inside the region around the best one adds no piece to it."""
    assert row.likelihood.envelopes is not None
    held = with_choices_held(row, best.x)
    is_held = (held.low == held.high)[0]
    factorisation = information(held, best.x, best.softness[0], is_held)
    if not factorisation.definite[0]:
        return np.ones(len(others), bool)
    is_compared = ~is_held & ~row.likelihood.envelopes.is_optional
    rises = np.square(others.x - best.x)[:, is_compared] / (2 * factorisation.variances()[:, is_compared])
    are_apart: Array = (rises > _INSIDE * reach).any(axis=1)
    return are_apart
