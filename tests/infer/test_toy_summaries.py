"""Each toy has the statistic of its count, and each number of a result is a plain count of its toys."""

import numpy as np
import pytest
from models import MU, counting, model_of
from scipy import optimize, special, stats

import templfit
from templfit import unbinned as u
from templfit.infer.toys.counting import cls_from, tail
from validation.random_models import modifier, normsys, sample, workspace

COUNTS = np.arange(120)
TOYS = {"toys": 1000, "workers": 1}


def deviance(mean, count):
    return 2 * (mean - count + special.xlogy(count, count / mean))


def t_tilde(mu, count, lowest=0):
    """For a signal of 2 on a background of 20."""
    return deviance(20 + 2 * mu, count) - deviance(np.maximum(count, 20 + 2 * lowest), count)


def q_tilde(mu, count, lowest=0):
    return np.where(count < 20 + 2 * mu, t_tilde(mu, count, lowest), 0)


def ratio(mu, count):
    return deviance(20 + 2 * mu, count) - deviance(20, count)


def assert_drawn_from(toys, statistics, mean):
    """``statistics`` are those of COUNTS, which follow a Poisson distribution with this mean."""
    assert np.abs(toys[:, None] - statistics).min(axis=1).max() < 2e-4
    edges = statistics[:, None] + 1e-3
    wanted = (statistics < edges) @ stats.poisson.pmf(COUNTS, mean)
    assert (toys < edges).mean(axis=1) == pytest.approx(wanted, abs=2 / len(toys) ** 0.5)


def fraction(toys, edge):
    p = np.mean(toys > edge - 1e-4)
    return p, np.sqrt(p * (1 - p) / len(toys))


def counted_cls(signal, background, edge):
    both, both_error = fraction(signal, edge)
    alone, alone_error = fraction(background, edge)
    return both / alone, np.hypot(both_error / alone, alone_error * both / alone**2)


def counted_curves(signal, background, q, quantiles):
    """[CLs and its error, observed and expected]. The expected CLb is the quantile."""
    falling = np.sort(background)[::-1]
    edges = [q, *(falling[int(quantile * (len(falling) - 1))] for quantile in quantiles)]
    return np.transpose([counted_cls(signal, background, edge) for edge in edges])


@pytest.mark.parametrize(
    ("test_stat", "statistic"),
    [("qtilde", q_tilde), ("q", lambda mu, count: q_tilde(mu, count, -4)), ("tevatron", ratio), ("lep", ratio)],
)
def test_every_number_of_a_cls(test_stat, statistic):
    model = model_of(counting(18, 2, 20, settings=[{"name": "mu", "bounds": [[-4, 1.5]]}]))
    result = templfit.hypotest(model, 2.0, test_stat=test_stat, quantiles=[0.2, 0.7], **TOYS)
    signal = result.toys["signal"]
    background = result.toys["background"]
    assert len(signal) == len(background) == 1000
    assert_drawn_from(signal, statistic(2, COUNTS), 24)
    assert_drawn_from(background, statistic(2, COUNTS), 20)
    assert result.q == pytest.approx(statistic(2, 18), abs=1e-4)
    assert [result.clsb, result.clsb_error] == pytest.approx(fraction(signal, result.q))
    assert [result.clb, result.clb_error] == pytest.approx(fraction(background, result.q))
    cls, errors = counted_curves(signal, background, result.q, [0.2, 0.7])
    assert [result.cls, *result.cls_expected] == pytest.approx(cls)
    assert [result.cls_error, *result.cls_expected_errors] == pytest.approx(errors)
    assert [*result.q_background, result.q_signal] == pytest.approx(
        [*np.sort(background)[[200, 699]], np.sort(signal)[500]]
    )


@pytest.mark.parametrize(("test_stat", "sign"), [("q0", 1), ("tevatron", -1), ("lep", -1)])
def test_every_number_of_a_significance(test_stat, sign):
    result = templfit.significance(model_of(counting(26, 2, 20)), test_stat=test_stat, **TOYS)
    statistics = t_tilde(0, COUNTS) if test_stat == "q0" else ratio(1, COUNTS)
    assert_drawn_from(result.toys["background"], statistics, 20)
    assert [result.q, result.poi_hat] == pytest.approx([statistics[26], 3], abs=1e-4)
    p0, error = fraction(sign * result.toys["background"], sign * result.q)
    assert [result.p0, result.p0_error, result.z] == pytest.approx([p0, error, stats.norm.isf(p0)])
    assert p0 == pytest.approx(stats.poisson.sf(25, 20), abs=3 * error)


def test_a_deficit_has_no_significance():
    result = templfit.significance(model_of(counting(15, 2, 20)), toys=50)
    assert [result.z, result.p0, result.q, result.p0_error] == [0, 1, 0, 0]


def test_empty_tails_are_bounds_and_cls_is_at_most_one():
    toys = np.arange(100.0)
    assert tail(toys, 100) == pytest.approx((0.03, (0.03 * 0.97 / 100) ** 0.5, True))
    assert tail(toys[:2], 100) == (1, 0, True)
    assert tail(np.array([np.inf, 1.0]), np.inf).p == 0.5
    assert cls_from(toys, toys + 50, 100)[::2] == pytest.approx((0.06, True))
    assert cls_from(toys + 50, toys, 100) == (1, 0, True)
    assert cls_from(toys + 10, toys, 50).p == 1


@pytest.mark.parametrize("observed", [-30.0, -1.0, 0.0, 30.0])
def test_a_tie_is_as_wide_as_the_noise_of_a_fit(observed):
    assert tail(observed - (1 + abs(observed)) * np.array([-1e-6, 1e-6, 4e-5, 6e-5]), observed).p == 0.75


def test_a_limit_at_given_values_has_the_curves_of_its_toys():
    values = [1.0, 2.0, 3.0, 4.0, 5.0]
    result = templfit.upper_limit(model_of(counting(19, 2, 20)), cl=0.8, values=values[::-1], quantiles=[0.6], **TOYS)
    assert result.values == tuple(values)
    for mu, cls, errors in zip(values, result.curves, result.curve_errors, strict=True):
        signal = result.toys[f"signal {mu}"]
        background = result.toys[f"background {mu}"]
        assert len(signal) == len(background) == 1000
        assert_drawn_from(signal, q_tilde(mu, COUNTS), 20 + 2 * mu)
        assert_drawn_from(background, q_tilde(mu, COUNTS), 20)
        assert np.array([cls, errors]) == pytest.approx(counted_curves(signal, background, q_tilde(mu, 19), [0.6]))
    grid = np.linspace(8, 0, 801)
    found = [(19, result.observed, result.observed_error), (21, *result.expected, *result.expected_errors)]
    for count, limit, error in found:
        exact = stats.poisson.cdf(count, 20 + 2 * grid) / stats.poisson.cdf(count, 20)
        assert limit == pytest.approx(np.interp(0.2, exact, grid), abs=3 * error)
        assert 0.03 < error < 0.15
    assert result.excluded == ((result.observed, np.inf),)
    assert result.failures == 0


@pytest.mark.parametrize("values", [[0.1, 0.2], [8.0, 9.0]])
def test_a_limit_outside_the_given_values_is_missing(values):
    result = templfit.upper_limit(model_of(counting(19, 2, 20)), values=values, quantiles=[0.5], **TOYS)
    assert np.isnan([result.observed, *result.expected]).all()
    assert result.failures == 1


def test_a_belt_at_given_values_has_the_p_values_of_its_toys():
    values = np.arange(0.0, 10, 1.5)
    result = templfit.feldman_cousins(model_of(counting(28, 2, 20)), cl=0.7, values=values.tolist(), **TOYS)
    assert result.values == pytest.approx(values)
    assert result.observed == pytest.approx(t_tilde(values, 28), abs=1e-4)
    for k, mu in enumerate(result.values):
        toys = result.toys[f"signal {mu}"]
        assert_drawn_from(toys, t_tilde(mu, COUNTS), 20 + 2 * mu)
        assert [result.p_values[k], result.p_errors[k]] == pytest.approx(fraction(toys, result.observed[k]))
        assert result.critical[k] == np.sort(toys)[700]
    peak = np.argmax(result.p_values)
    low = np.interp(0.3, result.p_values[:peak], values[:peak])
    high = np.interp(0.3, result.p_values[:peak:-1], values[:peak:-1])
    assert result.intervals["mu"] == pytest.approx([low, high])
    assert result.errors == result.piece_errors[0]
    assert result.failures == 0


def test_a_belt_ends_exactly_at_a_bound_and_nowhere_beyond_its_values():
    model = model_of(counting(20, 2, 20))
    result = templfit.feldman_cousins(model, values=[0, 0.5], bounds={"mu": (0, 0.51)}, toys=100)
    np.testing.assert_array_equal([result.intervals["mu"], result.errors], [[0, np.nan], [0, np.nan]])
    assert result.failures == 1


def test_every_number_of_a_goodness_of_fit():
    result = templfit.gof(model_of(counting(17, 2, 20)), fixed={"mu": 1}, **TOYS)
    assert_drawn_from(result.toys["best fit"], deviance(22, COUNTS), 22)
    assert [result.statistic, result.pearson] == pytest.approx([deviance(22, 17), 25 / 22])
    assert [result.p_value, result.p_error] == pytest.approx(fraction(result.toys["best fit"], result.statistic))
    assert result.pearson_p_value == pytest.approx(stats.chi2.sf(25 / 22, 1))


def test_every_number_of_a_global_significance():
    peak = modifier("mass", "morph", {"points": [1, 2], "templates": [[2, 0], [0, 2]]})
    model = model_of(workspace({"sr": ([23, 27], sample("s", [2, 0], MU, peak), sample("b", [20, 20]))}))
    result = templfit.global_significance(model, "mass", [1, 2], **TOYS)
    for toys in result.toys["background"].T:
        assert_drawn_from(toys, t_tilde(0, COUNTS), 20)
    assert np.square(result.local_z) == pytest.approx(deviance(20, np.array([23, 27])), abs=1e-4)
    p0, error = fraction(result.toys["background"].max(axis=1), deviance(20, 27))
    assert [result.p0, result.p0_error, result.z] == pytest.approx([p0, error, stats.norm.isf(p0)])


def test_every_number_of_a_study_follows_from_the_generated_counts():
    """Below 20 events the POI is at its bound, and has no pull."""
    channels = {
        "sr": ([0], sample("s", [2], MU), sample("b", [20])),
        "cr": ([0], sample("b", [30], modifier("k", "normfactor"))),
    }
    model = model_of(workspace(channels))
    truth = {"mu": 2.2, "k": 1.5}
    result = templfit.study(model, truth, ["mu", "k"], toys=300, cl=0.8, seed=3, bounds={"mu": (0.1, 50)}, workers=1)
    on, off = np.array([[*toy["sr"], *toy["cr"]] for toy in templfit.generate(model, truth, toys=300, seed=3)]).T
    fits = {
        "mu": (np.maximum(on / 2 - 10, 0.1), np.where(on > 20, np.sqrt(on) / 2, np.nan), t_tilde(2.2, on, 0.1)),
        "k": (off / 30, np.sqrt(off) / 30, np.full(300, np.nan)),
    }
    np.testing.assert_allclose(result.toys["truth"].T, list(fits.values()), atol=2e-3)
    for name, (values, errors, rises) in fits.items():
        pulls = (values - truth[name]) / errors
        coverage = np.mean((rises if name == "mu" else pulls**2) < stats.chi2.ppf(0.8, 1))
        wanted = {
            "truth": truth[name],
            "bias": values.mean() - truth[name],
            "bias_error": values.std() / 300**0.5,
            "spread": values.std(),
            "pull_mean": np.nanmean(pulls),
            "pull_width": np.nanstd(pulls),
            "coverage": coverage,
            "coverage_error": (coverage * (1 - coverage) / 300) ** 0.5,
        }
        assert dict(result.parameters[name]) == pytest.approx(wanted, abs=3e-4)
    assert result.failed_toys == 0
    assert templfit.study(model, {"mu": 0}, toys=50).failed_toys == 0


def test_a_study_of_weighted_events_has_the_errors_and_rises_of_their_weights():
    pdf = u.Gaussian(u.Observable("x", -12, 12), u.Parameter("m", 0.5, -3, 3), 1.0)
    model = pdf.model({"x": np.linspace(-1, 1, 40), "w": np.full(40, 4.0)}, weight="w", poi="m")
    values, errors, rises = templfit.study(model, toys=50, workers=1).toys["truth"][..., 0].T
    assert errors.mean() == pytest.approx(40**-0.5, rel=0.08)
    assert rises == pytest.approx(np.square((values - 0.5) / errors), abs=1e-3)


def test_leps_statistic_has_constrained_parameters_at_their_start():
    rate = normsys("rate", 1.2, 1 / 1.2, interpolation="exponential")
    result = templfit.hypotest(model_of(counting(30, 2, 20, rate)), test_stat="lep", toys=50)
    assert result.q == pytest.approx(ratio(1, 30))


def split_normal(x):
    below = 2 * 0.25 * stats.norm.cdf(x, 1.1, 0.1)
    return np.where(x < 1.1, below, 1 - 2 * 0.75 * stats.norm.sf(x, 1.1, 0.3))


PRIORS = {
    "gaussian": ({"auxdata": [1.1], "sigmas": [0.4]}, stats.norm(1.1, 0.4).cdf),
    "split": ({"constraint": "gaussian", "auxdata": [1.1], "sigmas": [0.3], "sigmas_low": [0.1]}, split_normal),
    "lognormal": ({"auxdata": [1.3], "sigmas": [0.4]}, stats.lognorm(0.4, scale=1.3).cdf),
    "poisson": ({"auxdata": [3], "factors": [4]}, stats.gamma(4, scale=1 / 4).cdf),
    "uniform": ({}, lambda x: x),
}


def drawn_factors(settings, **config):
    """Hybrid toys of one bin for each parameter, with so many events that they show its value."""
    channels = {item["name"]: ([0], sample("b", [1e12], modifier(item["name"], "normfactor"))) for item in settings}
    document = workspace(channels, settings, poi="", version="templfit-1")
    document["measurements"][0]["config"].update(config)
    toys = templfit.generate(model_of(document), toys=4000, ensemble="hybrid")
    return np.concatenate([toy.counts for toy in toys]).T / 1e12


def test_hybrid_toys_draw_each_prior_within_its_bounds():
    """Most first draws fall outside the narrow ranges, on one side of the centre or the other."""
    cases = [(kind, ends) for kind in PRIORS for ends in ([0.9, 1.35], [0.2, 1.0], [1.3, 3.0])]
    settings = [
        {"name": f"p{k}", "constraint": kind, "inits": [ends[0]], "bounds": [ends], **PRIORS[kind][0]}
        for k, (kind, ends) in enumerate(cases)
    ]
    for (kind, ends), values in zip(cases, drawn_factors(settings), strict=True):
        cdf = PRIORS[kind][1]
        first, last = cdf(np.array(ends))
        assert stats.kstest((cdf(values) - first) / (last - first), "uniform").pvalue > 1e-4, (kind, ends)


def test_hybrid_toys_keep_the_correlation_of_a_prior_that_a_bound_cuts():
    gaussian = {"constraint": "gaussian", "inits": [1], "sigmas": [0.1]}
    settings = [{"name": "a", "bounds": [[1, 1.1]], **gaussian}, {"name": "b", "bounds": [[0, 5]], **gaussian}]
    block = {"parameters": ["a", "b"], "correlation": [[1, 0.8], [0.8, 1]]}
    a, b = (drawn_factors(settings, correlations=[block]) - 1) / 0.1
    assert stats.kstest(a, stats.truncnorm(0, 1).cdf).pvalue > 1e-4
    assert stats.kstest(b - 0.8 * a, stats.norm(0, 0.6).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("most", "unit"), [(3.5, 1e-3), (3.5, 1e3), (2.5, 1.0)])
def test_a_limit_is_followed_far_beyond_the_asymptotic_one(most, unit):
    """With no events, toys exclude a signal of ln 20 events, and the formulas one of 2. It can reach ``most``."""
    signal = sample("s", [most], modifier("f", "formula", f"mu / ({unit} + mu)"))
    settings = [{"name": "mu", "inits": [unit], "bounds": [[0, 2 * unit]]}]
    model = model_of(workspace({"sr": ([0], signal, sample("b", [0.05]))}, settings))
    limit = templfit.upper_limit(model, quantiles=[0.5], **TOYS)
    if most < np.log(20):
        assert (limit.observed, limit.observed_error, limit.excluded) == (np.inf, 0, ())
    else:
        assert limit.observed == pytest.approx(unit / (most / np.log(20) - 1), abs=3 * limit.observed_error)
        assert limit.observed_error < 0.4 * limit.observed


def test_the_shards_of_a_limit_and_of_a_belt_choose_values_that_cover_their_ends():
    model = model_of(counting(28, 2, 20))
    limit = templfit.upper_limit(model, cl=0.7, toys=100, shard=(1, 1), quantiles=[0.5], workers=1)
    exact = optimize.brentq(lambda mu: stats.poisson.cdf(28, 20 + 2 * mu) / stats.poisson.cdf(28, 20) - 0.3, 0, 20)
    assert limit.observed == pytest.approx(exact, abs=3 * limit.observed_error)
    assert limit.observed_error < 0.8
    belt = templfit.feldman_cousins(model, toys=100, shard=(1, 1), workers=1)
    ends = [optimize.brentq(lambda mu: t_tilde(mu, 28) - 1, 4, end) for end in (0, 20)]
    assert belt.intervals["mu"] == pytest.approx(ends, abs=1)
    assert {len(toys) for result in (limit, belt) for toys in result.toys.values()} == {100}


@pytest.mark.parametrize(
    ("toys", "repeat", "background", "in_tail"),
    [(100, False, 2, 5), (700, False, 2, 14), (2000, False, 2, 25), (100, True, 2, 100), (1000, True, 6, 25)],
)
def test_a_limit_draws_the_toys_that_the_manual_states(toys, repeat, background, in_tail, monkeypatch):
    """Three quarters of them will do, and the number that is needed is itself estimated."""
    monkeypatch.setattr("templfit.infer.toys.run.ToyRun.repeats", lambda *_: repeat)
    limit = templfit.upper_limit(model_of(counting(0, 1, background)), toys=toys, quantiles=[0.5], workers=1)
    assert limit.observed == pytest.approx(np.log(20), abs=3 * limit.observed_error)
    near = np.abs(np.array(limit.values) - np.log(20)) < 0.9
    in_tails = 0.05 / limit.curves[near, 0] * np.square(limit.curves[near, 0] / limit.curve_errors[near, 0])
    assert 0.5 * in_tail < in_tails.max() < 2 * in_tail


def test_failed_toys_are_counted_up_to_a_tenth(monkeypatch):
    """Here the fit of every toy with at most ``most`` events fails."""
    model = model_of(counting(24, 2, 20))

    def run(most):
        def statistic(self, problem, data, start):
            return np.where(data.counts[:, 0] <= most, np.nan, t_tilde(0, data.counts[:, 0]))

        monkeypatch.setattr("templfit.infer.toys.statistics.Profiled.__call__", statistic)
        return templfit.significance(model, **TOYS)

    result = run(13)
    toys = result.toys["background"]
    assert 40 < result.failed_toys == np.isnan(toys).sum()
    p0, error = fraction(toys[~np.isnan(toys)], result.q)
    assert [result.p0, result.p0_error] == pytest.approx([p0, np.hypot(error, result.failed_toys / 2000)])
    with pytest.raises(templfit.FitError, match="too many"):
        run(15)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: templfit.global_significance(model, "rate", [0, np.inf]), "finite"),
        (lambda model: templfit.global_significance(model, "mu", [1]), "other than the POI"),
        (lambda model: templfit.study(model, {"mu": -1}), "outside its bounds"),
        (lambda model: templfit.feldman_cousins(model, cl=0.9, toys=99, values=[1]), "at least 100"),
        (lambda model: templfit.hypotest(model, toys=100, shard=(3, 3)), "only 2 tasks"),
        (lambda model: templfit.hypotest(model, toys=100, shard=(0, 2)), "from 1 to N"),
        (lambda model: templfit.hypotest(model, test_stat="lep"), "need toys"),
    ],
)
def test_toys_that_could_give_no_right_answer_are_refused(call, words):
    with pytest.raises(templfit.InputError, match=words):
        call(model_of(counting(24, 2, 20, normsys("rate", 1.1, 0.9))))
