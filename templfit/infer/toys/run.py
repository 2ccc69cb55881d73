"""Running ensembles of toys in tasks of a fixed size, so that results do not depend on who does which."""

import copy
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import InputError, choose
from templfit.base.parallel import Workers, for_device
from templfit.infer.problem import Problem
from templfit.infer.result import numbers
from templfit.infer.shards import Checkpoint, in_shard
from templfit.infer.toys.ensemble import BLOCK, ENSEMBLES, Ensemble
from templfit.infer.toys.options import fit_options
from templfit.infer.toys.statistics import Statistic
from templfit.likelihood.data import Data
from templfit.likelihood.protocol import Likelihood

MAX_TOYS = 10**9
_TOLERANCE = 1e-3  # The last step leaves far less, and toys only have to be put in order.
_FEW_NUMBERS = 8  # with so few in a data set, toys repeat


def _run_task(problem: Problem, task: tuple[Ensemble, Statistic, int, int]) -> Array:
    ensemble, statistic, first, count = task
    data, order = ensemble.draw(problem, first, count), np.arange(count)
    drawn = np.flatnonzero((problem.model.constraints.widths < np.inf) & (ensemble.kind == "frequentist"))
    if data.counts.shape[1] + len(drawn) <= _FEW_NUMBERS and count > 1 and data.events is None:
        rows = np.ascontiguousarray(np.hstack([data.counts, data.auxiliary[:, drawn]]))
        _, distinct, order = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
        data = data[distinct]
    return evaluate(problem, statistic, data, ensemble.x)[order]


def evaluate(problem: Problem, statistic: Statistic, data: Data, start: Array) -> Array:
    rough = copy.copy(problem)
    rough.tolerance = _TOLERANCE
    with np.errstate(all="ignore"):
        return statistic(rough, data, start)


class ToyRun:
    """Use it in a ``with`` block. ``what`` identifies the calculation, for checkpoints and merging."""

    def __init__(self, model: Likelihood, toys: int, options: Mapping[str, Any], **what: Any) -> None:
        self.problem = problem = Problem(model, **fit_options(options))
        self.toys, self.seed = (
            check_count("toys", toys, 1, MAX_TOYS),
            check_count("seed", options.get("seed", 0), 0),
        )
        self.kind, self.shard = (
            choose("ensemble", options.get("ensemble", "frequentist"), ENSEMBLES),
            options.get("shard"),
        )
        device, scheduler = options.get("device", "cpu"), options.get("scheduler")
        workers, offloaded = for_device(device, options.get("workers"), scheduler), problem.on(device)
        # About 64 tasks, each of which fits in memory.
        roomy = 2_000_000 // (
            problem.parameters.size + problem.data.counts.size + sum(map(len, problem.data.event_sets))
        )
        wanted = min(self.toys / 64, roomy, 20_000)
        self.task_size = BLOCK * max(
            1, int(max(wanted, min(max(offloaded.model.batch_size, 2 * BLOCK), self.toys / 8))) // BLOCK
        )
        self.settings = {
            **what,
            "toys": self.toys,
            "seed": self.seed,
            "ensemble": self.kind,
            "task_size": self.task_size,
        }
        self._workers = Workers(offloaded, workers, scheduler, options.get("progress", False))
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

    def sample(self, wanted: Mapping[str, tuple[Array, Statistic]], toys: int | None = None) -> dict[str, Array]:
        """For each label, the statistic of toys drawn at its parameters; only this shard's, if there is one."""
        count = toys or self.toys
        firsts = [first for k, first in enumerate(range(0, count, self.task_size)) if in_shard(k, self.shard)]
        if not firsts:
            raise InputError(
                f"{count} toys make only {-(-count // self.task_size)} tasks, too few for this many shards"
            )
        tasks = {
            f"{label} {first}+{size}": (Ensemble(label, x, self.kind, self.seed), statistic, first, size)
            for label, (x, statistic) in wanted.items()
            for first in firsts
            for size in [min(self.task_size, count - first)]
        }
        done = [
            np.array(numbers(part)) if isinstance(part, list) else part
            for part in self._saved.complete(self._workers, _run_task, tasks, "toys")
        ]
        return {label: np.concatenate(done[k * len(firsts) : (k + 1) * len(firsts)]) for k, label in enumerate(wanted)}

    def record(self) -> dict[str, Any]:
        shards = {"shards": [self.shard[0]], "of": self.shard[1]} if self.shard else {}
        return self.problem.record(**self.settings, **shards)
