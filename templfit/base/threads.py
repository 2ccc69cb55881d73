"""Threads within one fit.

BLAS is kept to one, since the matrices are too small to gain from more and idle threads spin. A large model instead
has its parts worked on side by side. Threads do not nest: the fits of a worker have only its own.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from templfit.base.cores import usable_cores
from templfit.base.memory import keep_heap

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from threadpoolctl import LibController

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


@cache
def _chosen_for_blas() -> str:
    """The user's number of threads, or nothing."""
    return os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")


@cache
def _blas_libraries(with_scipy: bool) -> list["LibController"]:
    """SciPy brings one more, so they are looked for again after it."""
    if _chosen_for_blas() == "1":
        return []
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasLimit:
    """A library has one setting for the whole process, so the last thread to leave the ``with`` block restores it."""

    def __init__(self) -> None:
        self.renew_lock()
        self._users = 0
        self._counts_before: dict[str, tuple[LibController, int]] = {}

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            self._limit()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            while self._counts_before and not self._users:
                library, count = self._counts_before.popitem()[1]
                library.set_num_threads(count)

    def cover_scipy(self) -> None:
        """For when SciPy has been imported in the middle of a block."""
        with self._lock:
            if self._users:
                self._limit()

    def _limit(self) -> None:
        # Unlike scipy.linalg, this one is listed only once its library is loaded.
        for library in _blas_libraries("scipy.linalg._fblas" in sys.modules):
            count = library.get_num_threads()
            if count not in (None, 1):
                self._counts_before.setdefault(library.filepath, (library, count))
                library.set_num_threads(1)


blas_limit = _BlasLimit()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=blas_limit.renew_lock)  # Another thread may have held it.


def _default_count() -> int:
    """A child process has one core, and OMP_NUM_THREADS can set another limit."""
    multiprocessing = sys.modules.get("multiprocessing.process")  # Any child has imported it.
    if multiprocessing and multiprocessing.parent_process():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdecimal() else usable_cores()


class _Team:
    """The calling thread, and helpers that start when they are first needed."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._helpers: ThreadPoolExecutor | None = None

    def size(self) -> int:
        return _default_count() if self._most is None else min(self._most, _default_count())

    def start(self, work: Callable[[int], None], seat: int) -> "Future[None]":
        if self._helpers is None:
            from concurrent.futures import ThreadPoolExecutor

            self._helpers = ThreadPoolExecutor(self.size() - 1, "templfit-fit")
        return self._helpers.submit(copy_context().run, work, seat)  # The context holds NumPy's error settings.

    def dismiss(self) -> None:
        if self._helpers is not None:
            self._helpers.shutdown()
            self._helpers = None


_team = ContextVar[_Team | None]("team", default=None)


@contextmanager
def fit_threads(most: int | None) -> Iterator[None]:
    """Large fits in this block share at most so many threads; for None, those of the block around it, or all cores.

    No thread outlives the block, so a fork after it is safe.
    """
    if most is None and _team.get() is not None:
        yield
        return
    team = _Team(most)
    token = _team.set(team)
    try:
        yield
    finally:
        _team.reset(token)
        team.dismiss()


def dismiss_fit_threads() -> None:
    """Waits for them to end, as before a fork. They start again if they are needed."""
    if team := _team.get():
        team.dismiss()


def fit_thread_count() -> int:
    team = _team.get()
    return 1 if team is None else team.size()


def side_by_side(work: Callable[[int], None], count: int) -> None:
    """``work(0)`` in this thread, and ``work(1)`` and so on in the others, of ``count`` in all.

    The calls must draw on one supply of work, since those that have not begun when the first ends are dropped.
    """
    team = _team.get()
    try:
        helping = [team.start(work, seat) for seat in range(1, count)] if team else []
        work(0)
        for future in helping:
            if not future.cancel():
                future.result()
    except BaseException:
        dismiss_fit_threads()  # After Ctrl-C too, none may go on with memory that the caller is about to free.
        raise


def one_thread(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """BLAS has one during each call, unless the user has chosen its number."""

    @wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        keep_heap()
        with nullcontext() if _chosen_for_blas() else blas_limit:
            return function(*arguments, **options)

    return limited


class Abandoned(BaseException):
    """Ends a task whose outcome is no longer wanted."""


abandonment = ContextVar[threading.Event | None]("abandonment", default=None)


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so the others ask between fits."""
    event = abandonment.get()
    if event is not None and event.is_set():
        raise Abandoned
