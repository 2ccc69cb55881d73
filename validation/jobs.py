"""Time one piece of work in a process of its own, with the templfit of any checkout.

That process runs this module. It imports templfit only once the checkout is first on its path.
"""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from validation.answers import Answer
from validation.stopwatch import ONE_THREAD, Finished, Word, run_process, timed

PROJECT = Path(__file__).resolve().parents[1]
_ENOUGH_SECONDS = 3.0  # Work that has taken this long is not repeated: its time hardly varies.
_IMPORT_SECONDS = 20.0  # The sampler and the plots are slow to import until they have bytecode.
_STATUS_OUT_OF_TIME = 128 + signal.SIGALRM
# An installed package has compiled bytecode. Keeping it here leaves the checkouts as they are.
_BYTECODE = PROJECT / "validation" / "__pycache__" / "benchmark"


@dataclass(frozen=True)
class Job:
    """What to time: the ``Work`` called ``work`` in the module ``catalogue``, on the model in the file ``source``."""

    catalogue: str
    work: str
    source: str
    patches: tuple[str, ...] = ()
    rehearsal: str | None = None  # A small model for an untimed first run, which does the imports; or else the source.
    repeats: int = 15
    limit_seconds: float | None = None  # For each run with its preparation. Wall time: a CPU timer blunts the clock.


@dataclass(frozen=True)
class Measurement:
    seconds: float  # CPU time, the best of the repeats.
    megabytes: float  # The peak of the whole process.
    answer: Answer


class JobError(Exception):
    """Why there is no measurement, in a few words."""


def measure(job: Job, checkout: Path = PROJECT) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report")
        finished = run_python(PROJECT, ["-m", "validation.jobs", checkout, msgspec.json.encode(job).decode(), report])
        # Unlike JSON, MessagePack holds infinities.
        seconds, answer = msgspec.msgpack.decode(report.read_bytes(), type=tuple[float, Answer])
    return Measurement(seconds, finished.megabytes, answer)


def run_python(checkout: Path, arguments: Sequence[Word]) -> Finished:
    """Run Python on one thread, with the packages of a checkout."""
    environment = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(checkout), "PYTHONPYCACHEPREFIX": str(_BYTECODE)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    try:
        return run_process([sys.executable, "-P", *arguments], env=environment)
    except subprocess.CalledProcessError as error:
        if error.returncode == _STATUS_OUT_OF_TIME:
            raise JobError("out of time") from None
        raise JobError(last_words(error)) from None


def last_words(error: subprocess.CalledProcessError) -> str:
    lines = error.stderr.strip().splitlines()
    return lines[-1] if lines else f"exit status {error.returncode}"


def _carry_out(job: Job, checkout: Path, scratch: Path) -> tuple[float, Answer]:
    sys.path.insert(0, str(checkout))
    import templfit
    from validation.work import Subject

    if not Path(templfit.__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} is not a checkout of templfit")
    warnings.simplefilter("ignore")
    work = importlib.import_module(job.catalogue).WORKS[job.work]
    subject = Subject(job.source, job.patches, scratch)

    def start_limit(extra_seconds: float = 0.0) -> None:
        if job.limit_seconds is not None:
            signal.setitimer(signal.ITIMER_REAL, job.limit_seconds + extra_seconds)  # It ends even a compiled loop.

    def prepare():
        start_limit()
        return work.prepare(subject)

    start_limit(_IMPORT_SECONDS)
    with contextlib.suppress(templfit.TemplfitError):  # Only the subject's failure counts.
        work.run(work.prepare(Subject(job.rehearsal, (), scratch) if job.rehearsal else subject))
    try:
        seconds, outcome = timed(work.run, prepare, job.repeats, enough_seconds=_ENOUGH_SECONDS)
    except templfit.TemplfitError as error:
        sys.exit(" ".join([f"{type(error).__name__}:", *str(error).split()]))
    signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds, work.answer(outcome)


def _main(checkout: str, job: str, report: str) -> None:
    found = _carry_out(msgspec.json.decode(job, type=Job), Path(checkout), Path(report).parent)
    Path(report).write_bytes(msgspec.msgpack.encode(found, enc_hook=float))  # The hook takes NumPy's numbers.


if __name__ == "__main__":
    _main(*sys.argv[1:])
