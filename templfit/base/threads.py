"""Keeping BLAS to one thread: the matrices of a fit are too small to gain from more, and idle threads spin."""

import os
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _keep_heap() -> None:
    """Once it has freed a large block, glibc stops handing each temporary array back to the kernel."""
    import numpy as np

    np.empty(30 * 2**20, np.uint8)


def one_thread(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    @wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        _keep_heap()
        if os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS"):
            return function(*arguments, **options)  # The user has chosen.
        with _pools().limit(limits=1, user_api="blas"):
            return function(*arguments, **options)

    return limited
