"""Every function of every category, fitted alone, and what that tells of the minima of the whole model.

An *option* is a value for each index of a category. With the shared parameters held, its fit lies higher than that of
the present option by a *rise*, and pulls on those parameters. Several options together lie higher by the sum of their
rises, less what the shared parameters *gain* by following the sum of their pulls.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.optimize.batch import Batch
from templfit.optimize.choices import Search, information, with_choices_held

if TYPE_CHECKING:
    from templfit.likelihood.envelopes import Category

_MOST_OPTIONS = 256  # of a category. If it has more, only one or two of its indices change at a time.
# More flexible functions hold the shared parameters less firmly, so a gain may be this many times its estimate.
_GAIN_FACTOR = 4.0
# The search for joint changes shifts the shared parameters along each pull: by so many sigmas, and by so many times
# the shift at which the option of that pull starts to pay.
_SIGMAS = np.array([0.5, 1.0, 2.0])
_PAST_BREAK_EVEN = np.array([1.05, 2.0])
_TURNS = 3  # in which the options, and then the shared parameters, adapt


class _Options(NamedTuple):
    """Of one category. The first is the present one."""

    is_free: Array  # by parameter: whether any of their fits moves it
    x: Array  # [options, parameters]
    rises: Array
    pulls: Array  # [options, parameters]


class Survey:
    def __init__(self, row: Batch, x: Array, softness: float, search: Search) -> None:
        """Around the minimum ``x`` [1, parameters]."""
        assert row.likelihood.envelopes is not None
        self._envelopes = row.likelihood.envelopes
        self._row = row
        self._x = x
        self._softness = softness
        self._is_idle = self._envelopes.idle(x)[0]
        search = replace(search, hideouts=False)
        self._categories = [self._fit(number, search) for number in range(len(self._envelopes.categories))]

    def _fit(self, number: int, search: Search) -> _Options:
        row = self._row
        category = self._envelopes.categories[number]
        values = self._values(category)
        x = self._x.repeat(len(values), axis=0)
        x[:, category.indices] = values
        is_free = category.is_private.copy()
        is_free |= self._is_idle & ~self._envelopes.idle(x).all(axis=0)
        likelihood, data = row.likelihood.category(number, row.data)
        low = np.where(is_free, row.low, x)
        high = np.where(is_free, row.high, x)
        batch = with_choices_held(Batch(likelihood, data, low, high, row.tolerance), x)
        is_due = search.is_due(batch, x)
        found = replace(search, screen=is_due).fit(batch, x, is_due)
        rises = found.value - found.value[0] if found.value[0] < np.inf else found.value
        pulls = np.where(is_free | ~(rises < np.inf)[:, None], 0.0, found.gradient - found.gradient[0])
        return _Options(is_free, found.x, rises, np.nan_to_num(pulls, posinf=0.0, neginf=0.0))

    def _values(self, category: "Category") -> list[tuple[int, ...]]:
        present = tuple(map(round, self._x[0, category.indices]))
        lows = self._row.low[0, category.indices]
        highs = self._row.high[0, category.indices]
        ranges = [range(math.ceil(low), math.floor(high) + 1) for low, high in zip(lows, highs, strict=True)]
        if math.prod(map(len, ranges)) <= _MOST_OPTIONS:
            return list(dict.fromkeys([present, *itertools.product(*ranges)]))
        found = [present]
        for pair in itertools.combinations(range(len(ranges)), min(len(ranges), 2)):
            found += itertools.product(*(ranges[k] if k in pair else [present[k]] for k in range(len(ranges))))
        return list(dict.fromkeys(found))

    def warmed(self, x: Array) -> Array:
        """With each parameter that has no effect there at its value in the best fit that it has a part in."""
        x = x.copy()
        is_idle = self._envelopes.idle(x)[0]
        for options in self._categories:
            for k in np.argsort(-options.rises):
                if options.rises[k] < np.inf:
                    np.copyto(x[0], options.x[k], where=is_idle & (options.x[k] != self._x[0]))
        return x

    def starts(self, margin: float, least_gain: float = 0.0) -> Iterator[Array]:
        """For the options that together may lie at most ``margin`` higher, the most promising first."""
        rises = self._padded([options.rises for options in self._categories], np.inf)
        is_at_bound = (self._x <= self._row.low) | (self._x >= self._row.high)
        is_at_bound &= self._row.low < self._row.high
        pulls = self._padded([options.pulls for options in self._categories], 0.0).reshape(rises.size, -1)
        if not least_gain:
            yield self._start(rises.argmin(axis=1))
        # A shared parameter that rests on a bound may stay there, or be pulled off it.
        is_pulled = is_at_bound[0] & pulls.any(axis=0)
        holds = [is_at_bound[0], is_at_bound[0] & ~is_pulled] if is_pulled.any() else [is_at_bound[0]]
        lists = [_promising(rises, self._couplings(pulls, is_held), margin, least_gain) for is_held in holds]
        for choices in itertools.chain.from_iterable(itertools.zip_longest(*lists)):
            if choices is not None:
                yield self._start(choices)

    @staticmethod
    def _padded(by_category: list[Array], padding: float) -> Array:
        """[categories, options, ...]"""
        table = np.full((len(by_category), max(map(len, by_category)), *by_category[0].shape[1:]), padding)
        for line, values in zip(table, by_category, strict=True):
            line[: len(values)] = values
        return table

    def _couplings(self, pulls: Array, is_held: Array) -> Array:
        """[options, options]: the products of the pulls, with the covariance of the parameters between them."""
        row = with_choices_held(self._row, self._x)
        is_held = is_held | (row.low == row.high)[0]
        pulls = np.where(is_held, 0.0, pulls)
        factorisation = information(row, self._x, self._softness, is_held)
        with np.errstate(all="ignore"):
            couplings = pulls @ factorisation.solve(pulls.T[None])[0]
        return couplings if factorisation.definite[0] and np.isfinite(couplings).all() else np.zeros(couplings.shape)

    def _start(self, choices: Array) -> Array:
        x = self.warmed(self._x)
        for options, choice in zip(self._categories, choices, strict=True):
            is_used = options.is_free & ~self._envelopes.idle(options.x[[choice]])[0]
            np.copyto(x[0], options.x[choice], where=is_used)
        return x


def _promising(rises: Array, couplings: Array, margin: float, least_gain: float) -> list[Array]:
    """An option for each category: every single change, and those that shifts of the shared parameters favour."""
    categories, options = rises.shape
    firsts = options * np.arange(categories)
    singles = np.eye(categories, dtype=int).repeat(options, axis=0) * np.tile(np.arange(options), categories)[:, None]
    strengths = np.sqrt(np.maximum(couplings.diagonal(), 0.0))
    pulling = np.flatnonzero(strengths > 0)
    break_even = rises.ravel()[pulling] / strengths[pulling]
    shifts = np.vstack([np.outer(_SIGMAS, np.ones(len(pulling))), np.outer(_PAST_BREAK_EVEN, break_even)])
    lowerings = ((shifts / strengths[pulling])[..., None] * couplings[pulling]).reshape(-1, rises.size)
    found = [singles]
    for _ in range(_TURNS):
        choices = np.unique((rises - lowerings.reshape(-1, categories, options)).argmin(axis=2), axis=0)
        found.append(choices)
        lowerings = _marks(choices + firsts, rises.size) @ couplings
    choices = np.unique(np.concatenate(found), axis=0)
    marks = _marks(choices + firsts, rises.size)
    heights = rises.ravel()[choices + firsts].sum(axis=1)
    gains = np.vecdot(marks @ couplings, marks) / 2
    is_promising = (heights - _GAIN_FACTOR * gains < margin) & (_GAIN_FACTOR * gains >= least_gain)
    (rows,) = np.nonzero(is_promising & choices.any(axis=1))
    return list(choices[rows[np.argsort((heights - gains)[rows], kind="stable")]])


def _marks(places: Array, size: int) -> Array:
    """[rows, size], with a 1 at the places of each row."""
    marks = np.zeros((len(places), size))
    np.put_along_axis(marks, places, 1.0, axis=1)
    return marks
