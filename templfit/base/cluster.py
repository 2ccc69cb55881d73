"""Running tasks on a Dask cluster, which may lose workers or its scheduler on the way."""

import pickle
import queue
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from typing import Generic, Protocol, TypeVar

from templfit.base.errors import FitError, InputError, TemplfitWarning, announce
from templfit.base.kinds import shown
from templfit.base.threads import blas_limit

PATIENCE = 30.0  # seconds without any worker; Dask restarts one in a few
_CONNECTION_TIMEOUT = 15  # seconds
_POLL = 1.0  # seconds between looks at a cluster that gives no results
_WAY_OUT = "a checkpoint lets a run resume"

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class _Client(Protocol):
    """What is used of Dask's Client. Its futures have the methods of the standard ones."""

    status: str

    def nthreads(self) -> Mapping[str, int]: ...

    def submit(
        self, function: Callable[..., Outcome], /, *arguments: object, pure: bool, retries: int = 0
    ) -> Future[Outcome]: ...


def _connect(scheduler: object, stack: ExitStack) -> _Client:
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask; install it with: pip install 'dask[distributed]'") from None
    client: _Client
    if isinstance(scheduler, distributed.Client):
        client = scheduler
        if client.status != "running":
            raise InputError("scheduler is a Dask Client that has been closed")
        return client
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str) or not address:
        raise InputError(f"scheduler must be a Dask address, cluster or Client, not {shown(scheduler)}")
    try:
        client = stack.enter_context(distributed.Client(address, timeout=_CONNECTION_TIMEOUT, set_as_default=False))
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {address!r}") from None
    return client


def _unpacked(packed: bytes) -> object:
    """Some things are computed again on arrival, and must round as they did at home."""
    with blas_limit:
        return pickle.loads(packed)


class Cluster(Generic[Shared]):
    """A connection that lasts as long as ``stack``. ``shared`` goes to each worker once."""

    def __init__(self, scheduler: object, shared: Shared, stack: ExitStack) -> None:
        self._client = _connect(scheduler, stack)
        # As a task, unlike scattered data, it is made again if the workers that hold it die.
        self._shared = self._client.submit(_unpacked, pickle.dumps(shared), pure=False)
        self._had_workers = bool(self._client.nthreads())

    def unordered(
        self, function: Callable[[Shared, Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Outcome]]:
        """The position of each task and ``function(shared, task)``, as they finish."""
        import distributed
        from distributed.client import ClosedClientError

        finished = queue.SimpleQueue[Future[Outcome]]()
        positions = {}
        try:
            for position, task in enumerate(tasks):
                future = self._client.submit(function, self._shared, task, pure=False, retries=2)
                positions[future] = position
                future.add_done_callback(finished.put)
            while positions:
                future = self._next(finished)
                yield positions.pop(future), future.result()
        except distributed.KilledWorker:
            raise FitError(f"Dask workers died again and again, perhaps for lack of memory; {_WAY_OUT}") from None
        except (CancelledError, ClosedClientError, OSError):
            raise FitError(f"the Dask scheduler was lost, or has cancelled the work; {_WAY_OUT}") from None
        except ImportError as error:
            raise InputError(f"a Dask worker lacks a package; install templfit there: {error}") from None

    def _next(self, finished: queue.SimpleQueue[Future[Outcome]]) -> Future[Outcome]:
        """The next future to finish. Dask itself would wait for ever after its last worker is gone."""
        last_seen = time.monotonic()
        while True:
            try:
                future = finished.get(timeout=_POLL)
            except queue.Empty:
                pass
            else:
                self._had_workers = True
                return future
            if self._client.status != "running":
                raise CancelledError
            if self._client.nthreads():
                self._had_workers = True
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > PATIENCE:
                if self._had_workers:
                    raise FitError(f"all Dask workers were lost, and none came in {PATIENCE:g} s; {_WAY_OUT}")
                # Batch jobs can queue for long.
                announce(["the Dask scheduler has no workers yet; waiting for them"], TemplfitWarning)
                last_seen = float("inf")
