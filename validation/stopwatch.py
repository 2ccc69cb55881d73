"""The cost of a function call, or of a whole process. Nothing here imports templfit."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Built = TypeVar("Built")
Outcome = TypeVar("Outcome")
Word = str | Path

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def timed(
    function: Callable[[Built], Outcome],
    build: Callable[[], Built] = lambda: None,
    repeats: int = 5,
    clock: Callable[[], float] = time.process_time,
    enough_seconds: float = float("inf"),
) -> tuple[float, Outcome]:
    """The shortest time of ``function(build())``, and its result. Repeats end early after ``enough_seconds``."""
    times = []
    while True:
        built = build()
        start = clock()
        outcome = function(built)
        times.append(clock() - start)
        if len(times) >= repeats or sum(times) > enough_seconds:
            return min(times), outcome
        del built, outcome  # They would add to the peak memory of the next repeat.


@dataclass(frozen=True)
class Finished:
    """A process that has ended, and what it cost."""

    wall_seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def run_process(words: Sequence[Word], folder: Path | None = None, env: Mapping[str, str] | None = None) -> Finished:
    """Raises ``subprocess.CalledProcessError`` if it fails."""
    # GNU time is a small parent; a child of this process would inherit its peak memory.
    measured = ["/usr/bin/time", "--quiet", "--format", "\n%M", *map(os.fspath, words)]
    cpu_before = _cpu_seconds_of_children()
    start = time.perf_counter()
    done = subprocess.run(measured, cwd=folder, env=env, capture_output=True, text=True)
    wall_seconds = time.perf_counter() - start
    messages, _, kilobytes = done.stderr.rstrip().rpartition("\n")
    if done.returncode:
        raise subprocess.CalledProcessError(done.returncode, words, done.stdout, messages)
    return Finished(wall_seconds, _cpu_seconds_of_children() - cpu_before, int(kilobytes) / 1024, done.stdout)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process(program: str, *arguments: Word, repeats: int = 3) -> tuple[float, float]:
    """The best wall seconds, and the peak megabytes, of a command that is installed beside this Python."""
    runs = [run_process([Path(sys.executable).parent / program, *arguments]) for _ in range(repeats)]
    return min(run.wall_seconds for run in runs), runs[-1].megabytes
