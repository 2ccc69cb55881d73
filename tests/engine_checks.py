"""A plugin for pytest: the engine under test is that of the source, and none of the processes overruns a vector."""

import os
import tempfile
from importlib import import_module
from pathlib import Path

import pytest

from compiler.build import LOOPS, source_digest
from compiler.errors import BuildError

REBUILD = 'run `pip install ".[test]"`, or `python hatch_build.py` if you have the dev extra'
OVERRUNS = pytest.StashKey[Path]()


def current_engine():
    try:
        engine = import_module("templfit.engine.compiled")
    except ImportError as error:
        raise pytest.UsageError(str(error)) from None
    try:
        wanted = source_digest(LOOPS, getattr(engine, "CHECKS_BOUNDS", False))
    except BuildError as error:
        raise pytest.UsageError(f"the engine's source cannot be compiled: {error}") from None
    if getattr(engine, "SOURCE_DIGEST", None) != wanted:
        raise pytest.UsageError(f"the compiled engine is older than its source; {REBUILD}")
    return engine


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["avx2", "plain"], help="stop unless this build is the one in use")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    engine = current_engine()
    wanted = config.getoption("engine")
    if wanted and not Path(engine.__file__).name.startswith(f"_{wanted}."):
        raise pytest.UsageError(f"the {wanted} build was to be tested, but {engine.__file__} is in use")
    if engine.CHECKS_BOUNDS:
        # Workers and their subprocesses inherit it. The file comes into being with the first overrun.
        config.stash[OVERRUNS] = Path(tempfile.gettempdir(), f"templfit-overruns-{os.urandom(4).hex()}.txt")
        os.environ["TEMPLFIT_OVERRUNS"] = str(config.stash[OVERRUNS])


def pytest_report_header(config):
    header = f"engine: {Path(import_module('templfit.engine.compiled').__file__).name}"
    if OVERRUNS in config.stash:
        header += f", with bounds checks that report to {config.stash[OVERRUNS]}"
    return header


def overruns(config):
    path = config.stash.get(OVERRUNS, None)
    return path.read_text(encoding="utf-8") if path and path.exists() else ""


def pytest_sessionfinish(session):
    """A test may pass although a process of its own has died."""
    if overruns(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if report := overruns(config):
        terminalreporter.section("overruns in the engine", red=True)
        terminalreporter.write(report)
