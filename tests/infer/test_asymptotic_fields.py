"""Every number of an asymptotic test or limit, against the formulas of arXiv:1007.1727 on a profile from SciPy."""

import numpy as np
import pytest
from models import MU, counting, counting_cls, counting_limit, deviance, model_of
from scipy import optimize, stats

import templfit
from templfit import unbinned as u
from validation.random_models import modifier, normsys, sample, workspace

SIGMAS = np.arange(-2, 3)
RATE = normsys("rate", 1.1, 1 / 1.1, interpolation="exponential")


def lowest(function, low, high):
    return optimize.minimize_scalar(function, bounds=(low, high), options={"xatol": 1e-9})


def profile(mu, count, centre=0.0):
    return lowest(lambda rate: deviance(10 * mu + 100 * 1.1**rate, count) + (rate - centre) ** 2, -4, 6)


class Experiment:
    """A signal of 10 on a background of 100 that is known to 10%."""

    def __init__(self, count, tilde):
        self.model = model_of(counting(count, 10, 100, RATE, settings=[{"name": "mu", "bounds": [[-6, 30]]}]))
        self.count = count
        self.tilde = tilde
        self.best = max((count - 100) / 10, 0 if tilde else -6)
        self.least = profile(self.best, count).fun
        self.pull = profile(0, count).x

    def t(self, mu):
        return profile(mu, self.count).fun - self.least

    def q(self, mu):
        return self.t(mu) if mu > self.best else 0.0

    def q_asimov(self, mu):
        return profile(mu, 100 * 1.1**self.pull, self.pull).fun

    def tails(self, mu):
        q = self.q(mu)
        asimov = self.q_asimov(mu)
        if self.tilde and q > asimov:
            return stats.norm.sf(np.array([q + asimov, q - asimov]) / (2 * asimov**0.5))
        return stats.norm.sf([q**0.5, q**0.5 - asimov**0.5])

    def curves(self, mu):
        both, background = self.tails(mu)
        band = stats.norm.cdf(SIGMAS - self.q_asimov(mu) ** 0.5) / stats.norm.cdf(SIGMAS)
        return [both / background, *band]


@pytest.mark.parametrize("test_stat", ["q", "qtilde"])
@pytest.mark.parametrize("count", [80, 112, 140])
def test_every_number_of_a_test_and_a_limit(count, test_stat):
    exact = Experiment(count, test_stat == "qtilde")
    test = templfit.hypotest(exact.model, 2.5, test_stat=test_stat)
    assert [test.poi_value, test.q, test.q_asimov] == pytest.approx([2.5, exact.q(2.5), exact.q_asimov(2.5)], rel=1e-5)
    assert [test.clsb, test.clb] == pytest.approx(exact.tails(2.5), rel=1e-5)
    assert [test.cls, *test.cls_expected] == pytest.approx(exact.curves(2.5), rel=1e-5)
    assert test.quantiles == pytest.approx(stats.norm.cdf(SIGMAS))

    limit = templfit.upper_limit(exact.model, cl=0.9, test_stat=test_stat, values=[6, 0, 0.4, 2.5])
    for curve, value in enumerate([limit.observed, *limit.expected]):
        assert exact.curves(value)[curve] == pytest.approx(0.1, rel=1e-4)
    assert limit.excluded == ((limit.observed, 30),)
    assert limit.values == (0, 0.4, 2.5, 6)
    wanted = [np.ones(6), *map(exact.curves, limit.values[1:])]
    np.testing.assert_allclose(limit.curves, wanted, rtol=1e-4)

    bare = templfit.statistic(exact.model, 2.5, test_stat=test_stat)
    assert [bare.value, bare.p_value] == pytest.approx([exact.q(2.5), exact.tails(2.5)[0]], rel=1e-5)
    assert [bare.poi_value, bare.poi_hat] == pytest.approx([2.5, exact.best], abs=1e-4)


def test_curves_at_a_number_of_points_go_evenly_from_zero_to_just_past_the_limits():
    limit = templfit.upper_limit(model_of(counting(108, 10, 100)), points=5, quantiles=[0.5])
    assert limit.values == pytest.approx(np.linspace(0, 1.15 * counting_limit(108, 10, 100), 5), rel=1e-5)
    wanted = [[counting_cls(mu, count, 10, 100) for count in (108, 100)] for mu in limit.values[1:]]
    np.testing.assert_allclose(limit.curves, [[1, 1], *wanted], rtol=1e-5)


@pytest.mark.parametrize("test_stat", ["q", "qtilde"])
def test_no_signal_is_never_excluded(test_stat):
    test = templfit.hypotest(Experiment(80, tilde=False).model, 0, test_stat=test_stat)
    assert [test.q, test.q_asimov, test.clsb, test.clb] == [0, 0, 0.5, 0.5]
    assert [test.cls, *test.cls_expected] == pytest.approx(np.ones(6))


def test_every_number_of_a_discovery():
    exact = Experiment(140, tilde=True)
    z = exact.t(0) ** 0.5
    result = templfit.significance(exact.model)
    assert [result.z, result.p0, result.poi_hat] == pytest.approx([z, stats.norm.sf(z), 4], rel=1e-5)
    for test_stat, tested in (("q0", 3.0), ("ttilde", 0.0)):
        bare = templfit.statistic(exact.model, tested, test_stat=test_stat)
        assert [bare.poi_value, bare.value, bare.p_value] == pytest.approx([0, z**2, stats.norm.sf(z)], rel=1e-5)
    assert templfit.significance(model_of(counting(104, 10, 100))).z == pytest.approx(deviance(100, 104) ** 0.5)
    deficit = templfit.significance(Experiment(80, tilde=True).model)
    assert [deficit.z, deficit.p0, deficit.poi_hat] == [0, 0.5, 0]


@pytest.mark.parametrize("count", [85, 101, 125])
def test_ttilde_near_the_boundary(count):
    exact = Experiment(count, tilde=True)
    result = templfit.statistic(exact.model, 0.7, test_stat="ttilde")
    t = exact.t(0.7)
    asimov = exact.q_asimov(0.7)
    below = t**0.5 if t < asimov else (t + asimov) / (2 * asimov**0.5)
    wanted = [t, asimov, stats.norm.sf([t**0.5, below]).sum()]
    assert [result.value, result.q_asimov, result.p_value] == pytest.approx(wanted, rel=1e-5)


def test_a_range_confines_a_two_sided_statistic_but_no_limit():
    model = model_of(counting(150, 10, 100, settings=[{"name": "mu", "bounds": [[0, 2]]}]))
    for test_stat in ("t", "ttilde"):
        result = templfit.statistic(model, test_stat=test_stat)
        assert [result.value, result.poi_hat] == pytest.approx([deviance(110, 150) - deviance(120, 150), 2])
    assert templfit.statistic(model, 4.0, test_stat="ttilde").poi_hat == 4
    assert templfit.hypotest(model, 7.0).cls == pytest.approx(counting_cls(7, 150, 10, 100))
    limit = templfit.upper_limit(model)
    assert np.ravel(limit.excluded) == pytest.approx([counting_limit(150, 10, 100), np.inf], rel=1e-5)


def test_q_lets_the_poi_reach_zero_whatever_its_range():
    model = model_of(counting(90, 10, 100, settings=[{"name": "mu", "bounds": [[0.5, 9]]}]))
    result = templfit.statistic(model, 2.0, test_stat="q")
    assert [result.value, result.poi_hat] == pytest.approx([deviance(120, 90) - deviance(100, 90), 0])


@pytest.mark.parametrize("signal", [1e-7, 1e7])
def test_a_limit_takes_any_unit_of_the_poi(signal):
    assert templfit.upper_limit(model_of(counting(108, signal, 100))).observed == pytest.approx(
        counting_limit(108, signal, 100), rel=1e-5, abs=0
    )


def test_values_with_a_negative_yield_have_a_cls_of_zero():
    falling = sample("all", [50], modifier("f", "formula", "1 - mu / 4"))
    model = model_of(workspace({"sr": ([50], falling)}, [{"name": "mu", "inits": [1], "bounds": [[0, 9]]}]))
    limit = templfit.upper_limit(model, values=[1, 5], quantiles=[0.5])
    cls = 2 * stats.norm.sf(deviance(37.5, 50) ** 0.5)
    np.testing.assert_allclose(limit.curves, [[cls, cls], [0, 0]], rtol=1e-5)


def test_equal_weights_give_the_results_of_the_events_without_them():
    """The mean of 25 events with a spread of 1 has the error 0.2, and its likelihood is a parabola."""
    events = 0.3 + stats.zscore(np.arange(25))
    pdf = u.Gaussian(u.Observable("x", -12, 12), u.Parameter("m", 0.5, -3, 3), 1.0)
    model = pdf.model({"x": events, "w": np.full(25, 4.0)}, weight="w", poi="m")
    assert templfit.significance(model).z == pytest.approx(1.5, rel=1e-4)
    test = templfit.hypotest(model, 0.7)
    assert [test.q, test.q_asimov] == pytest.approx([2**2, 3.5**2], rel=1e-4)
    limit = templfit.upper_limit(model)
    wanted = [0.3 + 0.2 * stats.norm.isf(0.05 * stats.norm.cdf(1.5)), 0.2 * stats.norm.isf(0.025)]
    assert [limit.observed, limit.expected[2]] == pytest.approx(wanted, rel=1e-4)
    assert templfit.interval(model).intervals["m"] == pytest.approx([0.1, 0.5], rel=1e-4)
    assert templfit.scan(model, points=7).twice_delta_nll == pytest.approx(np.arange(-3, 4) ** 2, abs=1e-3)


@pytest.mark.parametrize(("initial", "expected"), [(0, 1), (2.5, 2.5)])
def test_a_blinded_discovery_is_expected_at_the_initial_signal(initial, expected):
    document = counting(999, 10, 100, settings=[{"name": "mu", "inits": [initial]}])
    result = templfit.significance(templfit.load(document).model(blind="sr"))
    z = deviance(100, 100 + 10 * expected) ** 0.5
    assert [result.z_expected, result.p0_expected] == pytest.approx([z, stats.norm.sf(z)], rel=1e-5)


@pytest.fixture
def signals():
    """A background, and patches with signals of 5, 10 and 20 events, and one of none."""
    background = templfit.load(workspace({"sr": ([108], sample("b", [100]))}))
    patches = {
        f"s{size}": ([size], [{"op": "add", "path": "/channels/0/samples/0", "value": sample("s", [size], MU)}])
        for size in (5, 10, 20, 0)
    }
    return background, templfit.PatchSet.create(background, patches, labels=["size"])


def test_each_point_of_a_patchset_has_its_own_cls(signals):
    result = templfit.scan_patchset(*signals, poi_value=2.0, quantiles=[0.5], workers=1)
    for index, (point, size) in enumerate(zip(result.points, (5, 10, 20), strict=False)):
        assert (point["index"], point["values"]) == (index, (size,))
        wanted = [counting_cls(2, count, size, 100) for count in (108, 100)]
        assert [point["CLs_obs"], *point["CLs_exp"]] == pytest.approx(wanted, rel=1e-5)


def test_the_shards_of_a_patchset_take_its_limits_in_turn(signals):
    options = {"cl": 0.9, "values": [1.0], "data": {"sr": [95]}, "workers": 1}
    second, first = (templfit.scan_patchset(*signals, "limit", shard=(k, 2), **options) for k in (2, 1))
    assert [point["name"] for point in first.points] == ["s5", "s20"]
    result = templfit.merge([second, first])
    for point, size in zip(result.points, (5, 10, 20), strict=False):
        assert point["observed"] == pytest.approx(counting_limit(95, size, 100, 0.9), rel=1e-5)
        assert point["poi_values"] == (1,)
        assert point["curves"][0][0] == pytest.approx(counting_cls(1, 95, size, 100), rel=1e-5)
    assert result.failures == 1
    assert "no limit" in result.points[3]["error"]


@pytest.mark.parametrize("top", [9, 2])
@pytest.mark.parametrize("curve", [0, 5])
@pytest.mark.parametrize("share", [0.97, 1.03])
def test_a_far_dip_sets_a_limit_only_if_it_is_just_allowed(share, curve, top):
    """The data are the Asimov data. The second bin lifts the dip at 4 to this share of what the curve allows."""
    quantiles = stats.norm.cdf([0, *SIGMAS])
    levels = (stats.norm.ppf(quantiles) + stats.norm.isf(0.05 * quantiles)) ** 2
    slope = optimize.brentq(lambda slope: deviance(100 + 4 * slope, 100) - share * levels[curve], 0, 50)
    formulas = ["1 + 3 * mu * (mu - 4)^2", f"1 + {slope / 100} * mu"]
    channel = [100, 100], sample("all", [100, 100], modifier("f", "formula", formulas))
    model = model_of(workspace({"sr": channel}, [{"name": "mu", "inits": [0], "bounds": [[0, top]]}]))
    limit = templfit.upper_limit(model)
    grid = np.linspace(0, 5, 100_001)
    q = deviance(100 + 300 * grid * (grid - 4) ** 2, 100) + deviance(100 + slope * grid, 100)
    wanted = [grid[q < level][-1] for level in levels]
    # A range that is excluded at its top ends the search.
    if top == 2:
        wanted = [grid[(q < level) & (grid < 2)][-1] for level in levels]
    assert [limit.observed, *limit.expected] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(("top", "reach"), [(3, 3), (20, 10)])
def test_without_a_limit_the_curves_go_to_ten_sigma_or_the_end_of_the_range(top, reach):
    """The signal has an error of 1 in the POI at first, and never exceeds one sigma."""
    wave = sample("all", [100], modifier("f", "formula", "1 + sin(mu) / 10"))
    model = model_of(workspace({"sr": ([100], wave)}, [{"name": "mu", "inits": [0], "bounds": [[0, top]]}]))
    limit = templfit.upper_limit(model, points=3, quantiles=[0.5])
    assert (limit.observed, limit.excluded) == (np.inf, ())
    assert limit.values == pytest.approx(np.linspace(0, 1.15 * reach, 3))


def test_an_option_that_no_point_of_a_patchset_takes_is_refused(signals):
    with pytest.raises(templfit.InputError, match="no parameter 'nu'"):
        templfit.scan_patchset(*signals, fixed=["nu"], workers=1)
