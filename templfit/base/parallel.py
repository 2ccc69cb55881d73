"""One way to spread work: over threads, over local processes, or over a Dask cluster."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Generic, Self

from templfit.base.checks import check_count
from templfit.base.cluster import Cluster, Outcome, Shared, Task
from templfit.base.cores import usable_cores
from templfit.base.errors import FitError, silenced
from templfit.base.memory import keep_heap
from templfit.base.threads import abandonment, blas_limit, dismiss_fit_threads, fit_threads

_WORTH_PROCESSES = 0.5  # seconds of work
_MOST_WORKERS = 10_000
_MOST_ON_WINDOWS = 60  # processes: it cannot wait for more at once
_QUEUED_PER_WORKER = 2  # enough that none waits, and few enough that an interruption ends a run soon
_PARENT_POLL = 0.5  # seconds
_shared_in_worker: list[object] = []


def _call(function: Callable[..., Outcome], shared: object, task: object) -> Outcome:
    """Warnings travel in the results. BLAS has one thread whatever the user chose, since more change its rounding."""
    keep_heap()
    with blas_limit, silenced():
        return function(shared, task)


def _call_as_worker(function: Callable[..., Outcome], shared: object, task: object) -> Outcome:
    with fit_threads(1):
        return _call(function, shared, task)


def _call_in_process(function: Callable[..., Outcome], task: object) -> Outcome:
    return _call_as_worker(function, _shared_in_worker[0], task)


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


class _Processes:
    """For work in Python, which only one thread of a process can do at a time."""

    def __init__(self, count: int, shared: object) -> None:
        import multiprocessing

        import loky

        dismiss_fit_threads()
        # A fork starts at once and copies nothing, but is safe only on Linux and without other threads.
        can_fork = sys.platform == "linux" and threading.active_count() == 1 and "jax" not in sys.modules
        self._pool = loky.ProcessPoolExecutor(
            min(count, _MOST_ON_WINDOWS) if sys.platform == "win32" else count,
            context=multiprocessing.get_context("fork") if can_fork else None,
            initializer=_start_worker,
            initargs=(shared, os.getpid()),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )

    def submit(self, function: Callable[..., Outcome], task: object) -> Future[Outcome]:
        future: Future[Outcome] = self._pool.submit(_call_in_process, function, task)
        return future

    def close(self, abandon: bool) -> None:
        self._pool.shutdown(kill_workers=abandon)


class _Threads:
    """For work in the engine. They start at once, and all use the same ``shared``."""

    def __init__(self, count: int, shared: object) -> None:
        self._shared = shared
        self._abandonment = threading.Event()
        self._pool = ThreadPoolExecutor(count, "templfit-worker")

    def submit(self, function: Callable[..., Outcome], task: object) -> Future[Outcome]:
        context = copy_context()  # It holds NumPy's error settings.
        context.run(abandonment.set, self._abandonment)
        return self._pool.submit(context.run, _call_as_worker, function, self._shared, task)

    def close(self, abandon: bool) -> None:
        if abandon:
            self._abandonment.set()
        self._pool.shutdown(cancel_futures=True)


@dataclass
class Workers(Generic[Shared]):
    """Calls ``function(shared, task)`` for many tasks. Use it in a ``with`` block; ``shared`` goes to each worker once.

    Work that is ``in_engine`` runs on threads, and must then change nothing in ``shared``. Other work takes processes.
    ``workers=None`` uses all cores, but starts processes only once the work proves long enough. ``scheduler`` is a Dask
    address or Client.
    """

    shared: Shared
    workers: int | None = None
    scheduler: object = None
    progress: bool = False
    in_engine: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            self.workers = check_count("workers", self.workers, 1, _MOST_WORKERS)
        self._stack = ExitStack()
        self._seconds_alone = 0.0  # spent on tasks in this thread
        self._pool: _Threads | _Processes | None = None
        self._cluster: Cluster[Shared] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """After an error or Ctrl-C, the tasks that have begun are not waited for."""
        with self._stack:
            if self._pool is not None:
                self._pool.close(abandon=failure is not None)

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
        """In this thread, until the rest of the work is worth a pool."""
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
        return tasks_left > 1 and (self.in_engine or self.workers is not None or is_long) and self._count() > 1

    def _count(self) -> int:
        return self.workers or usable_cores()

    def _in_pool(
        self, function: Callable[[Shared, Task], Outcome], pending: Iterator[tuple[int, Task]]
    ) -> Iterator[tuple[int, Outcome]]:
        if self._pool is None:
            kind = _Threads if self.in_engine else _Processes
            self._pool = kind(self._count(), self.shared)
        running: dict[Future[Outcome], int] = {}
        try:
            while True:
                for position, task in islice(pending, _QUEUED_PER_WORKER * self._count() - len(running)):
                    running[self._pool.submit(function, task)] = position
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
        return self._cluster.unordered(partial(_call_as_worker, function), tasks)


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
