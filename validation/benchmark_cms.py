"""The benchmark of Combine's command lines."""

import os
import sys

from validation.benchmark_run import Run, Table
from validation.check_cms import copy_of
from validation.common import expected
from validation.stopwatch import run_process


def _cpu_seconds(steps, source):
    seconds = 0.0
    with copy_of(source) as folder:
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        for words in steps:
            is_redirected = words[-2:-1] == [">"]
            program = [sys.executable, "-m", "templfit", "cms", *(words[:-2] if is_redirected else words)]
            finished = run_process(program, folder, {**os.environ, "PYTHONPATH": path})
            seconds += finished.cpu_seconds
            if is_redirected:
                (folder / words[-1]).write_text(finished.output)
    return seconds


def command_lines(run: Run) -> Table:
    """CPU seconds of whole processes, one for each step. Combine's are those that the corpus records."""
    source = run.corpus / "combine-tool"
    yield "case", "steps", "templfit", "Combine", "ratio"
    rows = [
        (case["name"], len(case["steps"]), _cpu_seconds(case["steps"], source), case["cpu_s"])
        for case in expected(source, "cases.json")
        if run.wants(case["name"])
    ]
    if rows:
        _, *columns = zip(*rows, strict=True)
        rows.append(("all", *map(sum, columns)))
    for name, steps, ours, theirs in rows:
        yield name, steps, ours, theirs, theirs / ours
