"""Results are the same to the last bit, wherever and in whatever company their fits run."""

import sys
import threading

import numpy as np
import pytest
from models import MU, compiled, model_of

import templfit
from templfit.base import threads
from templfit.infer import grids, impact_refits, impacts
from templfit.infer.best_fit import best_fit
from templfit.infer.options import FitOptions
from templfit.infer.problem import Problem
from templfit.infer.slices import LowerMinimum
from templfit.infer.toys.ensemble import Ensemble
from templfit.infer.toys.statistics import Estimates, Profiled, Saturated
from templfit.likelihood.binned import table
from validation.random_models import modifier, normsys, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore")


def with_walls():
    """A shift can take the yield of the thin bins to zero, where toys without events then push it."""
    shift = modifier("shift", "histosys", {"hi_data": [2.2, 0.1, 21.0], "lo_data": [-0.6, 1.5, 19.0]})
    background = sample("background", [0.8, 0.8, 20.0], shift, normsys("rate", 1.2, 0.8))
    control = sample("background", [30.0, 12.0], modifier("stat", "shapesys", [3, 2]), normsys("rate", 1.1, 0.9))
    return workspace({"sr": ([1, 1, 24], sample("signal", [0.1, 0.1, 6], MU), background), "cr": ([33, 10], control)})


RUNS = {
    "cls": lambda model, **options: templfit.hypotest(model, toys=200, **options),
    "study": lambda model, **options: templfit.study(model, toys=150, ensemble="hybrid", **options),
    "scan": lambda model, **options: templfit.scan(model, ["mu", "rate"], points=27, **options),
    "impacts": lambda model, **options: templfit.impacts(model, shift="interval", **options),
}


@pytest.fixture(scope="module")
def model():
    return model_of(with_walls())


@pytest.fixture(scope="module")
def alone(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(impact_refits, "_TASK", 1)
        yield {name: run(model, workers=1).to_dict() for name, run in RUNS.items()}


@pytest.fixture
def restless():
    """Threads take turns as often as they can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("restless")
@pytest.mark.parametrize("name", RUNS)
def test_on_threads(name, model, alone, monkeypatch):
    monkeypatch.setattr(grids, "_TINY_MODEL", np.inf)
    assert RUNS[name](model, workers=5).to_dict() == alone[name]


@pytest.mark.parametrize("name", RUNS)
def test_in_processes(name, model, alone, monkeypatch):
    monkeypatch.setattr(Problem, "fits_in_engine", False)
    assert RUNS[name](model, workers=2).to_dict() == alone[name]


def test_on_a_cluster(model, alone):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=3, processes=False, **options) as cluster:
        assert {name: run(model, scheduler=cluster).to_dict() for name, run in RUNS.items()} == alone


@pytest.mark.parametrize("name", ["cls", "study"])
def test_in_shards_and_from_a_checkpoint(name, model, alone, tmp_path):
    saved = tmp_path / "run.checkpoint"
    parts = [RUNS[name](model, shard=(1, 2), checkpoint=saved), RUNS[name](model, shard=(2, 2))]
    assert templfit.merge(parts).to_dict() == alone[name]
    assert RUNS[name](model, checkpoint=saved, workers=3).to_dict() == alone[name]


def test_the_first_task_that_finds_a_lower_minimum_chooses_the_fresh_start(model, monkeypatch):
    problem = Problem(model, FitOptions())
    first, *_ = (position for position in range(model.parameters.size) if position != problem.poi)
    another_has_found = threading.Event()
    chosen = []

    def find_lower(_, positions):
        if positions[0] == first:
            another_has_found.wait(60)
        another_has_found.set()
        raise LowerMinimum(positions)

    def once(problem, work):
        with pytest.raises(LowerMinimum) as lower:
            work(best_fit(problem))
        chosen.extend(lower.value.x)
        raise StopIteration

    monkeypatch.setattr(impact_refits, "_TASK", 1)
    monkeypatch.setattr(impact_refits._Refitter, "_targets", find_lower)
    monkeypatch.setattr(impacts, "from_best_fit", once)
    with pytest.raises(StopIteration):
        templfit.impacts(model, workers=2)
    assert chosen == [first]


@pytest.mark.parametrize("name", ["qtilde", "q0", "saturated", "estimates"])
def test_a_toy_does_not_depend_on_the_others_in_its_batch(name, model):
    problem = Problem(model, FitOptions())
    problem.tolerance = 1e-3
    statistic = {
        "qtilde": Profiled(1.0, 0.0, 10.0, one_sided=True),
        "q0": Profiled(0.0, 0.0, 10.0),
        "saturated": Saturated(),
        "estimates": Estimates(np.array([problem.poi]), np.ones(1), np.array([True]), problem.start),
    }[name]
    toys = Ensemble("test", problem.start, "frequentist", 0).draw(problem, 0, 100)
    assert 5 < np.count_nonzero(problem.attempt(problem.batch(100, toys)).softness) < 95
    with np.errstate(all="ignore"):
        singly = [statistic(problem, toys.take([row]), problem.start) for row in range(100)]
        np.testing.assert_array_equal(statistic(problem, toys, problem.start), np.concatenate(singly))


@pytest.mark.usefixtures("restless")
def test_a_large_fit_on_threads_that_end_with_it(monkeypatch):
    expected = templfit.fit(compiled(with_walls(), apart=True)).to_dict()
    monkeypatch.setattr(table, "_WORTH_THREADS", 0)
    monkeypatch.setattr(threads, "_default_count", lambda: 3)
    large = compiled(with_walls(), apart=True)
    started = []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))

    templfit.impacts(large, workers=1)
    assert not started
    assert templfit.fit(large).to_dict() == expected
    assert 1 <= len(started) <= 2
    assert not any(thread.is_alive() for thread in started)
