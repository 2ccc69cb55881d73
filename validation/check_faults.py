"""The corpus's known faults, judged by its own faults/check.py."""

import runpy
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from validation.common import expected, holds

_AT_A_TIME = 2
_GROUPS = ("answers", "formats", "build", "pdfs")


def _judge(folder, name, case):
    judge = runpy.run_path(str(folder / "check.py"))["judge"]
    passed, seen = judge(case, (folder / name).parent)
    return holds(name, seen, passed)


def faults(corpus):
    folder = corpus / "faults"
    cases = {name: case for name, case in expected(folder, "cases.json").items() if case["group"] in _GROUPS}
    # Not threads: the judge counts the CPU time of all its process's children.
    with ProcessPoolExecutor(_AT_A_TIME) as pool:
        yield from pool.map(partial(_judge, folder), cases, cases.values())
