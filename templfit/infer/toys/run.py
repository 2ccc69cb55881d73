"""Running ensembles of toys in tasks of a fixed size, so that results do not depend on who does which."""

import copy
from collections.abc import Mapping
from hashlib import sha256
from itertools import islice
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import InputError, choose
from templfit.base.parallel import Workers
from templfit.infer.problem import Problem
from templfit.infer.result import numbers
from templfit.infer.shards import Checkpoint, in_shard
from templfit.infer.toys.ensemble import BLOCK, ENSEMBLES, Ensemble
from templfit.infer.toys.options import fit_options
from templfit.infer.toys.statistics import Statistic
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model

MAX_TOYS = 10**9
_TOLERANCE = 1e-3  # The last step leaves far less, and toys only have to be put in order.
_FEW_NUMBERS = 8  # with so few in a data set, toys repeat
_TRIAL = 2000  # toys that are drawn to see whether they repeat
_MOSTLY_REPEATS = 0.25  # the largest part of those that may be distinct
_TASKS = 64
_NUMBERS_IN_TASK = 2_000_000  # so that it fits in memory
_LARGEST_TASK = 20_000
_REPEATING_TASK = 100_000  # Toys that repeat are fitted once in a task, so a large one costs hardly more.

Wanted = Mapping[str, tuple[Array, Statistic]]  # by label: where toys are drawn, and what is computed from them


def _distinct(problem: Problem, kind: str, data: Data) -> tuple[Array, Array] | None:
    """One row of each different toy, and which of them each toy is. None if toys have too many numbers to repeat."""
    drawn = np.flatnonzero((problem.model.constraints.widths < np.inf) & (kind == "frequentist"))
    if data.counts.shape[1] + len(drawn) > _FEW_NUMBERS or len(data) == 1 or data.events is not None:
        return None
    rows = np.ascontiguousarray(np.hstack([data.counts, data.auxiliary[:, drawn]]))
    _, distinct, order = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return distinct, order


def _run_task(problem: Problem, task: tuple[Ensemble, Statistic, int, int]) -> Array:
    ensemble, statistic, first, count = task
    data = ensemble.draw(problem, first, count)
    if (repeats := _distinct(problem, ensemble.kind, data)) is None:
        return evaluate(problem, statistic, data, ensemble.x)
    distinct, order = repeats
    return evaluate(problem, statistic, data[distinct], ensemble.x)[order]


def _cut(toys: range, size: int) -> list[range]:
    return [toys[first : first + size] for first in range(0, len(toys), size)]


def evaluate(problem: Problem, statistic: Statistic, data: Data, start: Array) -> Array:
    rough = copy.copy(problem)
    rough.tolerance = _TOLERANCE
    with np.errstate(all="ignore"):
        return statistic(rough, data, start)


class ToyRun:
    """Use it in a ``with`` block. ``what`` identifies the calculation, for checkpoints and merging."""

    def __init__(self, model: Model, toys: int, options: Mapping[str, Any], **what: Any) -> None:
        self.problem = problem = Problem(model, **fit_options(options))
        self.toys, self.seed = (
            check_count("toys", toys, 1, MAX_TOYS),
            check_count("seed", options.get("seed", 0), 0),
        )
        self.kind, self.shard = (
            choose("ensemble", options.get("ensemble", "frequentist"), ENSEMBLES),
            options.get("shard"),
        )
        self.task_size = self._task_size(self.toys)
        self.settings = {
            **what,
            "toys": self.toys,
            "seed": self.seed,
            "ensemble": self.kind,
            "task_size": self.task_size,
        }
        self._workers = Workers(
            problem, options.get("workers"), options.get("scheduler"), options.get("progress", False)
        )
        self.settings["pois"] = problem.pois
        columns = (own for events in problem.data.event_sets for own in (*events.columns.values(), events.weights))
        arrays = problem.data.counts, problem.data.auxiliary, *(own for own in columns if own is not None)
        self.settings["data_digest"] = sha256(b"".join(own.tobytes() for own in arrays)).hexdigest()
        self._saved = Checkpoint(
            options.get("checkpoint"),
            lambda: [model.digest(), self.settings, problem.settings],
        )

    def __enter__(self) -> "ToyRun":
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def observed(self, statistic: Statistic, start: Array) -> Array:
        self.problem.refuse_if_weighted("a test with toys")
        value: Array = evaluate(self.problem, statistic, self.problem.data, start)[0]
        return value

    def repeats(self, x: Array) -> bool:
        """Whether most toys at these parameters are copies of others, which makes them cheap."""
        problem = self.problem
        if problem.data.counts.shape[1] > _FEW_NUMBERS or problem.data.event_sets:
            return False
        found = _distinct(problem, self.kind, Ensemble("trial", x, self.kind, self.seed).draw(problem, 0, _TRIAL))
        return found is not None and len(found[0]) < _MOSTLY_REPEATS * _TRIAL

    def sample(self, wanted: Wanted) -> dict[str, Array]:
        """For each label, the statistic of toys drawn at its parameters; only this shard's, if there is one."""
        tasks = _cut(range(self.toys), self.task_size)
        mine = [task for k, task in enumerate(tasks) if in_shard(k, self.shard)]
        if not mine:
            raise InputError(f"{self.toys} toys make only {len(tasks)} tasks, too few for this many shards")
        return self._complete(wanted, dict.fromkeys(wanted, mine))

    def sample_ranges(self, wanted: Wanted, indices: Mapping[str, range], repeating: bool) -> dict[str, Array]:
        """The same for the toys with these indices. Each range starts at a multiple of BLOCK."""
        tasks = {}
        for label, toys in indices.items():
            size = min(_REPEATING_TASK, self._roomy_blocks() * BLOCK) if repeating else self._task_size(len(toys))
            tasks[label] = _cut(toys, size)
        return self._complete(wanted, tasks)

    def _roomy_blocks(self) -> int:
        data = self.problem.data
        numbers_in_toy = self.problem.parameters.size + data.counts.size + sum(map(len, data.event_sets))
        return max(1, _NUMBERS_IN_TASK // numbers_in_toy // BLOCK)

    def _task_size(self, toys: int) -> int:
        share = min(toys / _TASKS, self._roomy_blocks() * BLOCK, _LARGEST_TASK)
        efficient = min(max(self.problem.model.batch_size, 2 * BLOCK), toys / 8)
        return BLOCK * max(1, int(max(share, efficient)) // BLOCK)

    def _complete(self, wanted: Wanted, tasks: Mapping[str, list[range]]) -> dict[str, Array]:
        named = {
            f"{label} {toys.start}+{len(toys)}": (
                Ensemble(label, x, self.kind, self.seed),
                statistic,
                toys.start,
                len(toys),
            )
            for label, (x, statistic) in wanted.items()
            for toys in tasks[label]
        }
        done = (
            np.array(numbers(part)) if isinstance(part, list) else part
            for part in self._saved.complete(self._workers, _run_task, named, "toys")
        )
        return {label: np.concatenate(list(islice(done, len(tasks[label])))) for label in wanted}

    def record(self) -> dict[str, Any]:
        shards = {"shards": [self.shard[0]], "of": self.shard[1]} if self.shard else {}
        return self.problem.record(**self.settings, **shards)
