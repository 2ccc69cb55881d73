"""Combine's command lines, judged by the corpus's own combine-tool/check.py."""

import contextlib
import io
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from templfit.cli import run
from validation.common import expected, holds


@contextlib.contextmanager
def copy_of(folder):
    """A fresh one that can be written to."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "case"
        shutil.copytree(folder, copy, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("cases.json"))
        for directory, _, _ in os.walk(copy):
            os.chmod(directory, 0o755)
        yield copy


@contextlib.contextmanager
def _importing_from(folder):
    """Physics models keep state, so each step imports them afresh."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for path in folder.glob("*.py"):
            sys.modules.pop(path.stem, None)


def _run_steps(steps, folder):
    """In this process. Returns the fault of the first step that fails."""
    for words in steps:
        is_redirected = words[-2:-1] == [">"]
        out = io.StringIO()
        err = io.StringIO()
        with (
            contextlib.chdir(folder),
            _importing_from(folder),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            status = run(["cms", *(words[:-2] if is_redirected else words)])
        if status:
            return [f"{words[0]} exits with {status}: {err.getvalue().strip().splitlines()[-1:]}"]
        if is_redirected:
            (folder / words[-1]).write_text(out.getvalue())
    return []


def command_lines(corpus):
    source = corpus / "combine-tool"
    compare = runpy.run_path(str(source / "check.py"))["compare"]
    for case in expected(source, "cases.json"):
        with copy_of(source) as folder:
            faults = _run_steps(case["steps"], folder) or compare(case, folder)
        yield holds(case["name"], "; ".join(faults[:3]), not faults)
