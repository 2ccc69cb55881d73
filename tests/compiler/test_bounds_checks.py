"""A small engine with deliberate overruns, compiled with bounds checks. It needs the dev extra."""

import os
import subprocess
import sys

import pytest

from compiler.build import ROOT, Compiler
from compiler.targets import this_python

pytest.importorskip("Cython")
pytest.importorskip("ziglang")

LOOPS = """
from templfit.engine.native import Vector, as_array, as_vector, native, without_gil

@native
def _read(vector: Vector, start: int, stop: int, position: int) -> float:
    part = vector[start:stop]
    return part[position]

def read(array: Array, start: int, stop: int, position: int) -> float:
    vector = as_vector(array)
    with without_gil:
        found = _read(vector, start, stop, position)
    return found

def read_outside_native_code(array: Array, position: int) -> float:
    vector = as_vector(array)
    return vector[position]

def view(array: Array, size: int) -> Array:
    return as_array(as_vector(array), size)
"""

# It does what it can to hide a fault: a thread, a hook of its own, and catching every error.
PROGRAM = """
import contextlib, sys, threading
import numpy as np
from _plain import *

def work():
    with contextlib.suppress(Exception):
        print({call})

numbers = np.array([10.0, 11.0, 12.0, 13.0])
sys.unraisablehook = lambda unraisable: None
threading.Thread(target=work).start()
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    loops = tmp_path_factory.mktemp("loops")
    (loops / "faulty.py").write_text(LOOPS)
    (compiled,) = Compiler(this_python(), ROOT / "build", checks_bounds=True).libraries(loops, ["plain"])
    return compiled


@pytest.fixture
def run(library, tmp_path):
    def runner(call):
        environment = os.environ | {"PYTHONPATH": str(library.parent), "TEMPLFIT_OVERRUNS": str(tmp_path / "report")}
        command = [sys.executable, "-c", PROGRAM.format(call=call)]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    return runner


def test_reading_within_bounds_goes_on(run, tmp_path):
    outcome = run("read(numbers, 1, 4, 2), read_outside_native_code(numbers, 0), view(numbers, 4).sum()")
    assert outcome.returncode == 0
    assert outcome.stdout == "13.0 10.0 46.0\n"
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize(
    ("call", "function"),
    [
        ("read(numbers, 0, 4, 4)", "_faulty_read"),
        ("read(numbers, 0, 4, -1)", "_faulty_read"),
        ("read(numbers, 0, 2, 2)", "_faulty_read"),
        ("read(numbers, -1, 4, 0)", "_faulty_read"),
        ("read(numbers, 0, 5, 0)", "_faulty_read"),
        ("read_outside_native_code(numbers, 4)", "read_outside_native_code"),
        ("view(numbers, 5)", "view"),
        ("view(numbers, -1)", "view"),
    ],
)
def test_an_overrun_ends_the_process_and_is_reported(run, tmp_path, call, function):
    outcome = run(call)
    report = (tmp_path / "report").read_text()
    assert outcome.returncode != 0
    assert "Out of bounds" in report
    assert f"templfit.engine.compiled.{function}" in report


def test_a_traceback_names_no_folder_of_the_machine_that_compiled(run):
    assert 'File "templfit_loops.py"' in run("view(numbers, 5)").stderr
