"""One way to spread work: over local processes, or over a Dask cluster."""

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
from typing import Any

from templfit.base.checks import check_count
from templfit.base.cluster import Cluster
from templfit.base.errors import FitError, TemplfitWarning
from templfit.base.threads import one_thread, usable_cores

_WORTH_PROCESSES = 0.5  # seconds of work
_shared_in_worker: list[Any] = []


@one_thread
def _call(function: Callable[[Any, Any], Any], shared: Any, task: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TemplfitWarning)  # They travel in the results.
        return function(shared, task)


def _start_worker(shared: Any, parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    _shared_in_worker.append(shared)


def _call_in_worker(function: Callable[[Any, Any], Any], task: Any) -> Any:
    return _call(function, _shared_in_worker[0], task)


@dataclass
class Workers:
    """Calls ``function(shared, task)`` for many tasks. Use it in a ``with`` block; ``shared`` goes to each worker once.

    ``workers=None`` uses all cores once the work proves long enough. ``scheduler`` is a Dask address or Client.
    """

    shared: Any
    workers: int | None = None
    scheduler: Any = None
    progress: bool = False

    def __post_init__(self) -> None:
        self.workers = None if self.workers is None else check_count("workers", self.workers, 1, 10**4)
        self._stack, self._busy = ExitStack(), 0.0
        self._pool: Executor | None = None
        self._cluster: Cluster | None = None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def map(self, function: Callable[[Any, Any], Any], tasks: Sequence[Any], label: str = "") -> list[Any]:
        results = dict(self.unordered(function, tasks, label))
        return [results[position] for position in range(len(tasks))]

    def unordered(
        self, function: Callable[[Any, Any], Any], tasks: Sequence[Any], label: str = ""
    ) -> Iterator[tuple[int, Any]]:
        """Each task's position and result, as they finish."""
        run = self._locally if self.scheduler is None else self._on_cluster
        with _progress_bar(label, len(tasks), self.progress) as advance:
            for pair in run(function, tasks):
                advance()
                yield pair

    def _locally(self, function: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        pending = enumerate(tasks)
        spent = 0.0
        for done in range(len(tasks)):
            foreseen = self._busy + spent / max(done, 1) * (len(tasks) - done)
            is_worth_it = len(tasks) - done > 1 and (self.workers or foreseen > _WORTH_PROCESSES)
            if self._pool or (is_worth_it and self._count() > 1):
                break
            start, (position, task) = time.perf_counter(), next(pending)
            yield position, _call(function, self.shared, task)
            spent, self._busy = (total + time.perf_counter() - start for total in (spent, self._busy))
        else:
            return
        count = self._count()
        pool, running = self._pool or self._start_pool(count), dict[Future[Any], int]()
        try:
            while True:
                running.update(
                    {
                        pool.submit(_call_in_worker, function, task): k
                        for k, task in islice(pending, 2 * count - len(running))
                    }
                )
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenExecutor:
            raise FitError("a worker process died, perhaps for lack of memory; try fewer workers") from None

    def _count(self) -> int:
        return self.workers or usable_cores()

    def _start_pool(self, count: int) -> Executor:
        options: dict[str, Any] = {"initializer": _start_worker, "initargs": (self.shared, os.getpid())}
        # A fork starts at once and copies nothing, but is safe only on Linux and without other threads.
        if sys.platform == "linux" and threading.active_count() == 1 and "jax" not in sys.modules:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            pool: Executor = ProcessPoolExecutor(count, get_context("fork"), **options)
        else:
            import loky

            pool = loky.ProcessPoolExecutor(count, env={"OPENBLAS_NUM_THREADS": "1"}, **options)
        self._pool = self._stack.enter_context(pool)
        return pool

    def _on_cluster(self, function: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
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
    quiet = not sys.stderr.isatty()  # A log file gets a line now and then.
    with tqdm(total=total, desc=label, delay=30 if quiet else 1, mininterval=30 if quiet else 0.2, leave=False) as bar:
        yield bar.update
