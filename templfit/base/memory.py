"""Keeping memory management out of the way of large documents and arrays."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def collection_paused() -> Iterator[None]:
    """A document has no cycles, yet the garbage collector would go through it again and again while it grows."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def keep_heap() -> None:
    """Once it has freed a large block, glibc stops handing each temporary array back to the kernel."""
    import numpy as np

    np.empty(30 * 2**20, np.uint8)
