"""One way to spread work: over local processes, or over a Dask cluster."""

import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Generic, Self

from templfit.base.checks import check_count
from templfit.base.cluster import Cluster, Outcome, Shared, Task
from templfit.base.errors import FitError, TemplfitWarning
from templfit.base.threads import one_thread, usable_cores

_WORTH_PROCESSES = 0.5  # seconds of work
_MOST_WORKERS = 10_000
_QUEUED_PER_WORKER = 2  # enough that none waits, and few enough that an interruption ends a run soon
_PARENT_POLL = 0.5  # seconds
_shared_in_worker: list[object] = []


@one_thread
def _call(function: Callable[..., Outcome], shared: object, task: object) -> Outcome:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TemplfitWarning)  # They travel in the results.
        return function(shared, task)


def _call_in_worker(function: Callable[..., Outcome], task: object) -> Outcome:
    return _call(function, _shared_in_worker[0], task)


def _start_worker(shared: object, parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_POLL)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Otherwise loky turns on a handler that fails if the parent had redirected standard error.
    os.environ.setdefault("PYTHONFAULTHANDLER", "")
    threading.Thread(target=leave_with_parent, daemon=True).start()
    _shared_in_worker[:] = [shared]
    gc.freeze()  # loky collects garbage often, which would touch, and so copy, all that a fork shares.


def _start_pool(count: int, shared: object) -> Executor:
    import multiprocessing

    import loky

    # A fork starts at once and copies nothing, but is safe only on Linux and without other threads.
    can_fork = sys.platform == "linux" and threading.active_count() == 1 and "jax" not in sys.modules
    pool: Executor = loky.ProcessPoolExecutor(
        count,
        context=multiprocessing.get_context("fork") if can_fork else None,
        initializer=_start_worker,
        initargs=(shared, os.getpid()),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    return pool


@dataclass
class Workers(Generic[Shared]):
    """Calls ``function(shared, task)`` for many tasks. Use it in a ``with`` block; ``shared`` goes to each worker once.

    ``workers=None`` uses all cores once the work proves long enough. ``scheduler`` is a Dask address or Client.
    """

    shared: Shared
    workers: int | None = None
    scheduler: object = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            self.workers = check_count("workers", self.workers, 1, _MOST_WORKERS)
        self._stack = ExitStack()
        self._seconds_alone = 0.0  # spent on tasks in this process
        self._pool: Executor | None = None
        self._cluster: Cluster[Shared] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def map(self, function: Callable[[Shared, Task], Outcome], tasks: Sequence[Task], label: str = "") -> list[Outcome]:
        outcomes = dict(self.unordered(function, tasks, label))
        return [outcomes[position] for position in range(len(tasks))]

    def unordered(
        self, function: Callable[[Shared, Task], Outcome], tasks: Sequence[Task], label: str = ""
    ) -> Iterator[tuple[int, Outcome]]:
        """Each task's position and outcome, as they finish."""
        run = self._locally if self.scheduler is None else self._on_cluster
        with _progress_bar(label, len(tasks), self.progress) as advance:
            for pair in run(function, tasks):
                advance()
                yield pair

    def _locally(
        self, function: Callable[[Shared, Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Outcome]]:
        """In this process, until the rest of the work is worth a pool."""
        seconds_before = self._seconds_alone
        for position, task in enumerate(tasks):
            seconds_per_task = (self._seconds_alone - seconds_before) / max(position, 1)
            if self._pool or self._is_worth_a_pool(len(tasks) - position, seconds_per_task):
                yield from self._in_pool(function, islice(enumerate(tasks), position, None))
                return
            start = time.perf_counter()
            yield position, _call(function, self.shared, task)
            self._seconds_alone += time.perf_counter() - start

    def _is_worth_a_pool(self, tasks_left: int, seconds_per_task: float) -> bool:
        is_long = self._seconds_alone + tasks_left * seconds_per_task > _WORTH_PROCESSES
        return tasks_left > 1 and (self.workers is not None or is_long) and self._count() > 1

    def _count(self) -> int:
        return self.workers or usable_cores()

    def _in_pool(
        self, function: Callable[[Shared, Task], Outcome], pending: Iterator[tuple[int, Task]]
    ) -> Iterator[tuple[int, Outcome]]:
        if self._pool is None:
            self._pool = self._stack.enter_context(_start_pool(self._count(), self.shared))
        running: dict[Future[Outcome], int] = {}
        try:
            while True:
                for position, task in islice(pending, _QUEUED_PER_WORKER * self._count() - len(running)):
                    running[self._pool.submit(_call_in_worker, function, task)] = position
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenExecutor:
            raise FitError("a worker process died, perhaps for lack of memory; try fewer workers") from None

    def _on_cluster(
        self, function: Callable[[Shared, Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Outcome]]:
        if self._cluster is None:
            self._cluster = Cluster(self.scheduler, self.shared, self._stack)
        return self._cluster.unordered(partial(_call, function), tasks)


@contextmanager
def _progress_bar(label: str, total: int, wanted: bool) -> Iterator[Callable[[], object]]:
    if not wanted:
        yield lambda: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Its thread would rule out forking.
    # A log file gets a line now and then.
    delay, interval = (1, 0.2) if sys.stderr.isatty() else (30, 30)
    with tqdm(total=total, desc=label, delay=delay, mininterval=interval, leave=False) as bar:
        yield bar.update
