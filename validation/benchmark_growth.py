"""How the time of every verb grows with the model, along each axis of the corpus's axes.py."""

import os
import sys

from validation import growth_works
from validation.benchmark_run import Cell, Run, Table
from validation.jobs import Job, JobError, measure

_STRETCH = 10
_TEMPLATE_SIZES = {"bins": 200, "channels": 50, "samples": 10, "systematics": 50}
_USUAL_SIZES = {
    **_TEMPLATE_SIZES,
    **{f"{axis}-misfit": size for axis, size in _TEMPLATE_SIZES.items()},
    "eft": 5,
    "formulas": 100,
    "unfolding": 20,
}
_REPEATS = 3
_LONGEST_REMARK = 120


def growth(run: Run) -> Table:
    """Times are CPU time on one thread. Growth is the time at ten times the size over that at the usual size.

    The job itself may grow more than tenfold: with the file, or with the number of intervals or impacts.
    """
    yield ["work", "usual size", "s", "s at 10 times", "growth", "growth of the file", "remark"]
    for verb in growth_works.WORKS:
        for axis, size in _USUAL_SIZES.items():
            name = f"{verb}: {axis}"
            if run.wants(name):
                print(f"timing: {name}", file=sys.stderr)
                yield [name, size, *_cells(run, verb, axis, size)]


def _cells(run: Run, verb: str, axis: str, size: int) -> list[Cell]:
    usual = run.along_axis(axis, size)
    large = run.along_axis(axis, _STRETCH * size)
    file_growth = os.path.getsize(large) / os.path.getsize(usual)

    def seconds(source: str) -> float:
        job = Job(growth_works.__name__, verb, source, (), run.rehearsal(axis), _REPEATS, run.limit_seconds)
        return measure(job).seconds

    usual_seconds = None
    try:
        usual_seconds = seconds(usual)
        large_seconds = seconds(large)
    except JobError as error:
        remark = str(error).replace(f"{run.scratch}{os.sep}", "")
        return [usual_seconds, None, None, file_growth, remark[:_LONGEST_REMARK]]
    return [usual_seconds, large_seconds, large_seconds / usual_seconds, file_growth, ""]
