"""The timings that several tables of the benchmark share. Each is taken once in a run."""

import itertools
import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nextstat

import templfit
from validation.common import atlas_workspace, expected, pyhf_problem
from validation.stopwatch import timed

LARGE_SHAPES = ("measurement", "combination", "bins10k", "bins100k")
NEXTSTAT_ATLAS_TOYS = 5  # For each hypothesis; one takes seconds.
_CLS_TOLERANCE = 1e-3


class PeerTest(NamedTuple):
    seconds: float  # NaN if it fails.
    is_off: bool


def for_nextstat(workspace: templfit.Workspace) -> nextstat.HistFactoryModel:
    return nextstat.HistFactoryModel.from_workspace(json.dumps(workspace.to_dict()))


@cache
def hypotest_seconds(folder: Path) -> float:
    seconds, result = timed(templfit.hypotest, atlas_workspace(folder).model, 15)
    assert not _is_off(result.cls, folder)
    return seconds


@cache
def nextstat_hypotest(folder: Path) -> PeerTest:
    workspace = atlas_workspace(folder)
    seconds, cls = timed(lambda model: nextstat.hypotest(1.0, model), lambda: for_nextstat(workspace), 3)
    return PeerTest(seconds, _is_off(cls, folder))


def pyhf_hypotest(folder: Path, backend: str) -> PeerTest:
    """JAX is timed after compilation."""
    import pyhf

    pyhf.set_backend(backend)
    workspace = pyhf.Workspace(atlas_workspace(folder).to_dict(), validate=False)
    model = workspace.model(validate=False)
    repeats = 2 if backend == "jax" else 1
    try:
        seconds, cls = timed(lambda _: pyhf.infer.hypotest(1.0, workspace.data(model), model), repeats=repeats)
    except pyhf.exceptions.FailedMinimization:
        return PeerTest(math.nan, is_off=False)
    return PeerTest(seconds, _is_off(cls, folder))


def pyhf_hypotest_on_our_engine(folder: Path) -> tuple[float, float]:
    """The first call on a model, which compiles it, and a later one that shares no fit with those before."""
    import pyhf

    pyhf.set_backend("numpy", templfit.PyhfOptimizer())
    first, cls = timed(lambda problem: pyhf.infer.hypotest(1.0, *problem), lambda: pyhf_problem(folder), 3)
    assert not _is_off(cls, folder)

    data, model = pyhf_problem(folder)
    # Fits that are repeated exactly are remembered, so each call has a start of its own.
    starts = itertools.count(1)
    nuisance = model.config.par_slice(model.config.auxdata_order[0]).start

    def next_start() -> list[float]:
        start = model.config.suggested_init()
        start[nuisance] += 1e-9 * next(starts)
        return start

    def test(start: list[float]) -> float:
        return pyhf.infer.hypotest(1.0, data, model, start)

    later, cls = timed(test, next_start, 8)
    assert not _is_off(cls, folder)
    return first, later


def _is_off(cls: float, folder: Path) -> bool:
    return bool(abs(cls / expected(folder)["CLs_obs"] - 1) > _CLS_TOLERANCE)


def nextstat_toy_seconds(workspace: templfit.Workspace, count: int) -> float:
    """For one toy, from ``count`` of each of the two hypotheses."""
    seconds, _ = timed(
        lambda model: nextstat.hypotest_toys(1.0, model, n_toys=count), lambda: for_nextstat(workspace), repeats=1
    )
    return seconds / (2 * count)
