"""Running ensembles of toys in tasks of a fixed size, so that results do not depend on who does which."""

import copy
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import FitError, InputError, choose
from templfit.base.parallel import Workers
from templfit.infer.encoding import decode_array
from templfit.infer.options import ToyOptions
from templfit.infer.problem import Problem
from templfit.infer.result import Record
from templfit.infer.settings import Settings
from templfit.infer.shards import Checkpoint, digest_of, in_shard, shard_settings
from templfit.infer.toys.ensemble import BLOCK, ENSEMBLES, Ensemble
from templfit.infer.toys.statistics import Statistic
from templfit.likelihood.data import Data

MAX_TOYS = 10**9
_TOLERANCE = 1e-3  # The last step leaves far less, and toys only have to be put in order.
_FEW_NUMBERS = 8  # with so few in a data set, toys repeat
_TRIAL = 2000  # toys that are drawn to see whether they repeat
_MOSTLY_REPEATS = 0.25  # the largest part of those that may be distinct
_TASKS = 64
_FEWEST_TASKS = 8  # even if larger ones were more efficient
_NUMBERS_IN_TASK = 2_000_000  # so that a checkpoint loses little
_NUMBERS_AT_ONCE = 200_000  # of the toys that are fitted together, which takes some dozens of copies
_LARGEST_TASK = 20_000
_REPEATING_TASK = 100_000  # Toys that repeat are fitted once in a task, so a large one costs hardly more.

Wanted = Mapping[str, tuple[Array, Statistic]]  # by label: where toys are drawn, and what is computed from them


class _Task(NamedTuple):
    ensemble: Ensemble
    statistic: Statistic
    toys: range


class _Repeats(NamedTuple):
    distinct: Array  # one row of each different toy
    order: Array  # for each toy, which of those it is


def _drawn_auxiliary(problem: Problem, kind: str) -> Array:
    """The positions of the auxiliary data that differ from toy to toy."""
    return np.flatnonzero(~problem.unconstrained) if kind == "frequentist" else np.zeros(0, int)


def _may_repeat(problem: Problem, kind: str) -> bool:
    """Whether a toy is a few counts and nothing else."""
    model = problem.model
    drawn = _drawn_auxiliary(problem, kind)
    if model.bins.size + len(drawn) > _FEW_NUMBERS or problem.data.events is not None:
        return False
    return not model.bins.gaussian.any() and bool(np.isin(drawn, model.constraints.counted).all())


def _repeats(problem: Problem, kind: str, data: Data) -> _Repeats:
    rows = np.hstack([data.counts, data.auxiliary[:, _drawn_auxiliary(problem, kind)]])
    by_value = np.lexsort(rows.T)
    is_first = np.append(True, np.diff(rows[by_value], axis=0).any(axis=1))
    order = np.empty(len(rows), int)
    order[by_value] = is_first.cumsum() - 1
    return _Repeats(by_value[is_first], order)


def _numbers_in_toy(problem: Problem) -> int:
    data = problem.data
    return problem.parameters.size + data.counts.size + sum(map(len, data.event_sets))


def _run_task(problem: Problem, task: _Task) -> Array:
    ensemble = task.ensemble
    if _may_repeat(problem, ensemble.kind):
        data = ensemble.draw(problem, task.toys.start, len(task.toys))
        repeats = _repeats(problem, ensemble.kind, data)
        return _evaluate(problem, task.statistic, data.take(repeats.distinct), ensemble.x)[repeats.order]
    at_once = max(1, _NUMBERS_AT_ONCE // _numbers_in_toy(problem))
    statistics = []
    for toys in _cut(task.toys, BLOCK * max(1, at_once // BLOCK)):
        data = ensemble.draw(problem, toys.start, len(toys))
        for first in range(0, len(toys), at_once):
            part = data.take(slice(first, first + at_once))
            statistics.append(_evaluate(problem, task.statistic, part, ensemble.x))
    return np.concatenate(statistics)


def _evaluate(problem: Problem, statistic: Statistic, data: Data, start: Array) -> Array:
    rough = copy.copy(problem)
    rough.tolerance = _TOLERANCE
    with np.errstate(all="ignore"):
        return statistic(rough, data, start)


def _cut(toys: range, size: int) -> list[range]:
    return [toys[first : first + size] for first in range(0, len(toys), size)]


class ToyRun:
    """Use it in a ``with`` block. The verb's ``settings`` identify the calculation, for checkpoints and merging."""

    def __init__(self, problem: Problem, toys: int, options: ToyOptions, settings: Settings) -> None:
        self.problem = problem
        self.toys = check_count("toys", toys, 1, MAX_TOYS)
        self.seed = check_count("seed", options.seed, 0)
        self.kind = choose("ensemble", options.ensemble, ENSEMBLES)
        self.shard = options.shard
        self.task_size = self._task_size(self.toys)
        self.settings = settings | Settings(
            toys=self.toys,
            seed=self.seed,
            ensemble=self.kind,
            task_size=self.task_size,
            pois=problem.pois,
            data_digest=digest_of(problem.data),
        )
        # Toys that repeat take longer to draw, in Python, than to fit.
        in_engine = problem.fits_in_engine and not _may_repeat(problem, self.kind)
        self._workers = Workers(problem, options.workers, options.scheduler, options.progress, in_engine)
        self._saved = Checkpoint(options.checkpoint, problem.model.digest, [self.settings, problem.settings])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._workers.__exit__(failure)

    def observed(self, statistic: Statistic, start: Array) -> Array:
        """The statistic of the data, computed just as that of a toy."""
        problem = self.problem
        problem.refuse_if_weighted("a test with toys")
        value: Array = _evaluate(problem, statistic, problem.data, start)[0]
        if np.isnan(value).any():
            raise FitError(f"{problem.model.source}: the test statistic cannot be computed for the observed data")
        return value

    def repeats(self, x: Array) -> bool:
        """Whether most toys at these parameters are copies of others, which makes them cheap."""
        problem = self.problem
        if not _may_repeat(problem, self.kind):
            return False
        trial = Ensemble("trial", x, self.kind, self.seed).draw(problem, 0, _TRIAL)
        return len(_repeats(problem, self.kind, trial).distinct) < _MOSTLY_REPEATS * _TRIAL

    def sample(self, wanted: Wanted) -> dict[str, Array]:
        """For each label, the statistic of toys drawn at its parameters; only this shard's, if there is one."""
        ranges = _cut(range(self.toys), self.task_size)
        mine = [toys for position, toys in enumerate(ranges) if in_shard(position, self.shard)]
        if not mine:
            raise InputError(f"{self.toys} toys make only {len(ranges)} tasks, too few for this many shards")
        return self._complete(wanted, dict.fromkeys(wanted, mine))

    def sample_ranges(self, wanted: Wanted, indices: Mapping[str, range], repeating: bool) -> dict[str, Array]:
        """The same for the toys with these indices. Each range starts at a multiple of BLOCK."""
        ranges = {}
        for label, toys in indices.items():
            size = min(_REPEATING_TASK, self._most_in_task()) if repeating else self._task_size(len(toys))
            ranges[label] = _cut(toys, size)
        return self._complete(wanted, ranges)

    def record(self) -> Record:
        return self.problem.record(self.settings | shard_settings(self.shard))

    def _most_in_task(self) -> int:
        return BLOCK * max(1, _NUMBERS_IN_TASK // _numbers_in_toy(self.problem) // BLOCK)

    def _task_size(self, toys: int) -> int:
        share = min(toys / _TASKS, self._most_in_task(), _LARGEST_TASK)
        efficient = min(max(self.problem.model.batch_size, 2 * BLOCK), toys / _FEWEST_TASKS)
        return BLOCK * max(1, int(max(share, efficient)) // BLOCK)

    def _complete(self, wanted: Wanted, ranges: Mapping[str, list[range]]) -> dict[str, Array]:
        tasks = {}
        for label, (x, statistic) in wanted.items():
            ensemble = Ensemble(label, x, self.kind, self.seed)
            for toys in ranges[label]:
                tasks[f"{label} {toys.start}+{len(toys)}"] = _Task(ensemble, statistic, toys)
        done = iter(self._saved.complete(self._workers, _run_task, tasks, decode_array, "toys"))
        return {label: np.concatenate(list(islice(done, len(ranges[label])))) for label in wanted}
