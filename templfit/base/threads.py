"""Threads within one fit.

BLAS is kept to one, since the matrices are too small to gain from more and idle threads spin. A large model instead
has its parts worked on side by side.
"""

import os
import sys
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import cache, wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from templfit.base.memory import keep_heap

if TYPE_CHECKING:
    from threadpoolctl import LibController

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


@cache
def _blas_libraries(with_scipy: bool) -> list["LibController"]:
    """Those to limit: none if the user has chosen. SciPy brings one more, so they are looked for again after it."""
    if os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS"):
        return []
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def usable_cores() -> int:
    """Those that this process may run on, and that the CPU quota of its container pays for."""
    import loky

    return int(loky.cpu_count())


def _thread_count() -> int:
    """A worker process has one core, and OMP_NUM_THREADS can set another limit."""
    from multiprocessing import parent_process

    if parent_process():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else usable_cores()


def side_by_side(function: Callable[..., Returned], *arguments: Iterable[object]) -> Iterable[Returned]:
    """As ``map``, on threads."""
    from concurrent.futures import ThreadPoolExecutor

    count = _thread_count()
    if count < 2:
        return map(function, *arguments)
    with ThreadPoolExecutor(count) as pool:  # The context holds NumPy's error settings.
        futures = [pool.submit(copy_context().run, function, *items) for items in zip(*arguments, strict=False)]
    return [future.result() for future in futures]


def one_thread(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    @wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        keep_heap()
        limited_counts = []
        try:
            for library in _blas_libraries("scipy.linalg" in sys.modules):
                count = library.get_num_threads()
                if count not in (None, 1):
                    limited_counts.append((library, count))
                    library.set_num_threads(1)
            return function(*arguments, **options)
        finally:
            for library, count in limited_counts:
                library.set_num_threads(count)

    return limited
