"""The timings that several tables of the benchmark share. Each is taken once in a run."""

import json
import runpy
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nextstat
import numpy as np

import templfit
from validation.common import atlas_workspace, expected, process, timed

SYNTHETIC_SEED = 27


def for_nextstat(loaded):
    return nextstat.HistFactoryModel.from_workspace(json.dumps(loaded.to_dict()))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


@cache
def hypotest_seconds(folder):
    seconds, result = timed(templfit.hypotest, atlas_workspace(folder).model, 15)
    assert not _is_off(result.cls, folder)
    return seconds


@cache
def nextstat_hypotest(folder):
    """Seconds, and whether the CLs is off."""
    loaded = atlas_workspace(folder)
    seconds, found = timed(lambda model: nextstat.hypotest(1.0, model), lambda: for_nextstat(loaded), 3)
    return seconds, _is_off(found, folder)


@cache
def pyhf_hypotest(folder, backend):
    """Seconds, or NaN if it fails, and whether the CLs is off. JAX is timed after compilation."""
    import pyhf

    pyhf.set_backend(backend)
    workspace = pyhf.Workspace(atlas_workspace(folder).to_dict(), validate=False)
    model = workspace.model(validate=False)
    try:
        seconds, found = timed(
            lambda _: pyhf.infer.hypotest(1.0, workspace.data(model), model), repeats=1 + (backend == "jax")
        )
    except pyhf.exceptions.FailedMinimization:
        return np.nan, False
    return seconds, _is_off(found, folder)


def _is_off(cls, folder):
    return bool(abs(cls / expected(folder)["CLs_obs"] - 1) > 1e-3)


def toy_seconds(loaded, count, their_count):
    """For one toy: with one worker, with two, and in NextStat."""
    one, two = (
        timed(lambda m, w=workers: templfit.hypotest(m, toys=count, workers=w), loaded.model, 2, time.perf_counter)[0]
        for workers in (1, 2)
    )
    theirs, _ = timed(lambda m: nextstat.hypotest_toys(1.0, m, n_toys=their_count), lambda: for_nextstat(loaded), 1)
    return one / (2 * count), two / (2 * count), theirs / (2 * their_count)


@cache
def atlas_toy_seconds(folder):
    return toy_seconds(atlas_workspace(folder), 500, 5)


@dataclass
class Large:
    """A synthetic model, and the seconds that each step takes."""

    workspace: templfit.Workspace
    parameters: int
    load: float
    compile: float
    fit: float
    command: float
    megabytes: float


@cache
def large(corpus, name):
    synthetic = runpy.run_path(str(corpus / "synthetic.py"))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.json")
        path.write_text(json.dumps(synthetic["workspace"](synthetic["SHAPES"][name], SYNTHETIC_SEED)))
        load, loaded = timed(lambda _: templfit.load(path), repeats=3)
        build, model = timed(lambda _: loaded.model(), repeats=3)
        fit, _ = timed(templfit.fit, loaded.model, 3)
        return Large(loaded, model.parameters.size, load, build, fit, *process("templfit", "fit", path))
