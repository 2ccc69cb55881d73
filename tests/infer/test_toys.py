"""Toys and posteriors against exact sums."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from models import MU, counting, deviance, model_of, two_bins
from scipy import optimize, stats

import templfit
from templfit.infer.toys.counting import tail
from validation.random_models import extended, modifier, normsys, sample, workspace


def exact_cls(mu, count, background):
    return stats.poisson.cdf(count, mu + background) / stats.poisson.cdf(count, background)


@pytest.mark.parametrize("test_stat", ["qtilde", "tevatron", "lep"])
def test_counting_cls_equals_the_exact_sum(test_stat):
    result = templfit.hypotest(model_of(counting(2, 1, 3)), 4.0, toys=20_000, seed=1, test_stat=test_stat)
    assert result.cls == pytest.approx(exact_cls(4, 2, 3), abs=3 * result.cls_error)
    assert result.cls_expected[2] == pytest.approx(exact_cls(4, 3, 3), abs=3 * result.cls_expected_errors[2])
    assert 0 < result.cls_error < 0.05 * result.cls
    assert result.failed_toys == 0


@pytest.mark.parametrize(("count", "background"), [(0, 0.2), (4, 2.5)])
def test_counting_limit_equals_the_exact_sum(count, background):
    limit = templfit.upper_limit(model_of(counting(count, 1, background)), toys=20_000, seed=2, workers=1)
    assert limit.observed == pytest.approx(
        optimize.brentq(lambda mu: exact_cls(mu, count, background) - 0.05, 0, 30), abs=3 * limit.observed_error
    )
    assert limit.observed_error < 0.02 * limit.observed


def test_hybrid_toys_average_over_the_constraint():
    model = model_of(counting(9, 1, 8, normsys("a", 1.3, 1 / 1.3, interpolation="exponential")))
    result = templfit.hypotest(model, 8.0, toys=40_000, ensemble="hybrid", test_stat="lep")
    both, alone = (stats.norm.expect(lambda a, s=s: stats.poisson.cdf(9, s + 8 * 1.3**a), lb=-5, ub=5) for s in (8, 0))
    assert result.cls == pytest.approx(both / alone, abs=3 * result.cls_error)


def test_toys_agree_with_the_formulas_at_large_counts():
    model = templfit.scale(templfit.load(two_bins()), 10, more_mc=True).model()
    result = templfit.hypotest(model, 0.2, toys=4000, workers=1)
    assert result.cls == pytest.approx(templfit.hypotest(model, 0.2).cls, abs=3 * result.cls_error)
    goodness = templfit.gof(model, toys=2000, fixed={"mu": 0})
    assert goodness.p_value == pytest.approx(templfit.gof(model, fixed={"mu": 0}).p_value, abs=3 * goodness.p_error)


def test_significance_counts_ties_and_bounds_an_empty_tail():
    result = templfit.significance(model_of(counting(7, 1, 3)), toys=20_000)
    assert result.p0 == pytest.approx(stats.poisson.sf(6, 3), abs=3 * result.p0_error)
    extreme = templfit.significance(model_of(counting(40, 1, 3)), toys=1000)
    assert (extreme.p0, extreme.p0_is_bound) == (0.003, True)


def test_failed_toys_widen_the_error():
    toys = np.arange(100.0)
    assert tail(np.where(toys < 20, np.nan, toys), 60)[:2] == pytest.approx((0.5, np.hypot(0.5 / 80**0.5, 0.1)))


def test_a_toy_depends_on_its_seed_and_index_only():
    model = model_of(extended(3))
    few, many, other = (
        templfit.generate(model, toys=count, seed=seed) for count, seed in ((60, 42), (170, 42), (170, 43))
    )
    assert all(
        np.array_equal(a.counts, b.counts) and np.array_equal(a.auxiliary, b.auxiliary)
        for a, b in zip(few, many, strict=False)
    )
    assert len({toy.auxiliary.tobytes() for toy in many + other}) == 340


def test_pulls_have_unit_width_and_intervals_cover():
    model = model_of(counting(0, 300, 1000, normsys("a", 1.02, 0.98), modifier("stat", "shapesys", [20])))
    own = templfit.study(model, {"mu": 2}, "*", toys=3000, workers=1).parameters["mu"]
    assert (own["pull_mean"], own["pull_width"]) == pytest.approx((0, 1), abs=0.06)
    assert own["bias"] == pytest.approx(0, abs=3 * own["bias_error"])
    assert own["coverage"] == pytest.approx(0.6827, abs=3 * own["coverage_error"])


@pytest.mark.parametrize("count", [1, 10])
def test_feldman_cousins_equals_a_direct_construction(count):
    def accepted(mu):
        counts = np.arange(60)
        order = np.array([deviance(mu + 3, n) - deviance(max(n, 3), n) for n in counts])
        return stats.poisson.pmf(counts, mu + 3)[order >= order[count] - 1e-9].sum() > 0.1

    inside = [mu for mu in np.arange(0, 16, 0.01) if accepted(mu)]
    result = templfit.feldman_cousins(model_of(counting(count, 1, 3)), cl=0.9, toys=20_000, workers=1)
    for end, wanted, error in zip(result.intervals["mu"], (inside[0], inside[-1]), result.errors, strict=True):
        assert end == pytest.approx(wanted, abs=2 * error + 0.01)
        assert error < 0.15


def test_global_significance_of_independent_bins():
    peak = modifier("mass", "morph", {"points": [1, 2, 3], "templates": np.eye(3).tolist()})
    model = model_of(workspace({"sr": ([10, 17, 9], sample("s", [0, 1, 0], MU, peak), sample("b", [10] * 3))}))
    result = templfit.global_significance(model, "mass", [1, 2, 3], toys=5000, workers=1)
    assert max(result.local_z) == pytest.approx(deviance(10, 17) ** 0.5)
    assert result.p0 == pytest.approx(1 - stats.poisson.cdf(16, 10) ** 3, abs=3 * result.p0_error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("prior", "count", "background", "shape"), [("flat", 3, 2.0, 4), ("jeffreys", 6, 0, 6.5)])
def test_a_posterior_has_its_closed_form(prior, count, background, shape):
    result = templfit.posterior(model_of(counting(count, 1, background)), priors={"mu": prior}, draws=1500)
    own = result.parameters["mu"]
    assert own["upper_limit"] == pytest.approx(
        stats.gamma.isf(0.05 * stats.gamma.sf(background, shape), shape) - background, abs=3 * own["limit_error"]
    )
    assert own["r_hat"] < 1.01
    assert result.to_arviz().posterior["mu"].shape == (4, 1500)


RUNS = {
    "cls": lambda model, **options: templfit.hypotest(model, toys=620, **options),
    "significance": lambda model, **options: templfit.significance(model, toys=620, **options),
    "gof": lambda model, **options: templfit.gof(model, toys=620, **options),
    "study": lambda model, **options: templfit.study(model, toys=620, **options),
    "limit": lambda model, **options: templfit.upper_limit(model, toys=320, values=[0.7, 1.4], **options),
    "belt": lambda model, **options: templfit.feldman_cousins(model, toys=320, values=[0, 0.5, 1], **options),
}


@pytest.mark.parametrize("name", RUNS)
def test_merged_shards_equal_one_run(name, tmp_path):
    model, paths = model_of(two_bins()), [tmp_path / f"{k}.json" for k in (3, 1, 2)]
    for path in paths:
        RUNS[name](model, shard=(int(path.stem), 3), workers=1).save(path)
    whole = RUNS[name](model, workers=1)
    assert templfit.merge(paths) == templfit.merge([templfit.merge(paths[:2]), paths[2]]) == whole
    assert str(templfit.merge(paths)) == str(whole)


def test_merging_refuses_what_does_not_belong_together():
    model = model_of(two_bins())
    first = RUNS["cls"](model, shard=(1, 2))
    for other, words in (
        (first, "also in"),
        (RUNS["cls"](model, shard=(2, 2), seed=5), "'seed' differs"),
        (RUNS["cls"](model, shard=(2, 2), data={"sr": [1, 2]}), "differs"),
        (RUNS["cls"](model_of(counting(5, 2, 4)), shard=(2, 2)), "another model"),
    ):
        with pytest.raises(templfit.InputError, match=words):
            templfit.merge([first, other])
    assert any("missing: 2" in message for message in templfit.merge([first]).warnings)


def test_workers_do_not_change_the_result():
    model = model_of(two_bins())
    assert RUNS["cls"](model, workers=2) == RUNS["cls"](model, workers=1)


def test_a_killed_run_resumes(write, tmp_path):
    path, saved = write("model.json", two_bins()), tmp_path / "run.checkpoint"
    with subprocess.Popen(
        [sys.executable, "-m", "templfit", "cls", path, "--toys", "30000", "--workers", "2", "--checkpoint", saved],
        stdout=subprocess.DEVNULL,
    ) as job:
        while job.poll() is None and not (saved.exists() and saved.read_bytes().count(b"\n") > 3):
            time.sleep(0.01)
        job.kill()
    saved.write_bytes(saved.read_bytes()[:-7])
    model = templfit.load(path).model()
    assert templfit.hypotest(model, toys=30000, checkpoint=saved) == templfit.hypotest(model, toys=30000)
    with pytest.raises(templfit.InputError, match="not a checkpoint of this"):
        templfit.hypotest(model, toys=30000, seed=1, checkpoint=saved)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_result():
    from distributed import Client, LocalCluster

    model, killed = model_of(two_bins()), []
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def kill_once_busy():
            while not finished.wait(0.001) and not killed:
                if any(
                    task.state == "memory" and "call" in str(task.key)
                    for task in list(cluster.scheduler.tasks.values())
                ):
                    os.kill(victim, signal.SIGKILL)
                    killed.append(victim)

        finished, killer = threading.Event(), threading.Thread(target=kill_once_busy)
        killer.start()
        try:
            result = templfit.hypotest(model, toys=20000, scheduler=cluster.scheduler_address)
        finally:
            finished.set()
            killer.join()
    assert killed
    assert result == templfit.hypotest(model, toys=20000, workers=1)
