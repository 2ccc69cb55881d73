"""Kolmogorov-Smirnov and Anderson-Darling tests against sums by hand and SciPy."""

import numpy as np
import pytest
from models import MU, model_of
from scipy import stats

import templfit
from templfit import unbinned as u
from validation.random_models import sample, workspace

# A free factor leaves the shape alone, so F is 0.2, 0.5, 1 in "a" and 0.5, 1 in "b".
TWO = workspace({"b": ([30, 10], sample("s", [5, 5], MU)), "a": ([10, 10, 30], sample("s", [2, 3, 5], MU))})
BY_HAND = {
    "ks": {"b": 0.25, "a": 0.1},
    "ad": {"b": 40 * 0.25**2 * 0.5 / 0.25, "a": 50 * 0.1**2 * 0.3 / 0.25},
}


@pytest.mark.parametrize("test_stat", BY_HAND)
def test_binned_statistics_equal_the_sums_by_hand(test_stat):
    result = templfit.gof(model_of(TWO), test_stat=test_stat)
    assert result.channels == pytest.approx(BY_HAND[test_stat])
    assert result.statistic == pytest.approx(sum(BY_HAND[test_stat].values()))
    assert templfit.gof(model_of(TWO), test_stat=test_stat, data={"b": [0, 0]}).channels["b"] == 0


@pytest.mark.parametrize("option", ["mask", "blind"])
def test_masked_and_blinded_bins_are_left_out(option):
    result = templfit.gof(templfit.load(TWO).model(**{option: ["b", "a:2"]}), test_stat="ks")
    assert result.channels == pytest.approx({"a": 0.5 - 0.4})


def test_a_channel_with_a_blinded_parameter_is_not_tested():
    document = workspace({"sr": ([30, 10], sample("s", [5, 5], MU)), "cr": ([6, 4], sample("b", [5, 5]))})
    result = templfit.gof(templfit.load(document).model(blind="mu"), test_stat="ks", toys=50)
    assert result.channels == pytest.approx({"cr": 0.1})
    assert result.toys["best fit"].shape == (50, 1)


def test_a_p_value_of_two_bins_is_binomial(tmp_path):
    model = model_of(workspace({"a": ([24, 16], sample("s", [5, 5], MU)), "one": ([7], sample("b", [7]))}))
    totals = np.arange(1, 120)
    two_sided = 2 * stats.binom.cdf(np.floor(0.4 * totals + 1e-9), totals, 0.5)
    result = templfit.gof(model, test_stat="ks", toys=4000)
    assert result.p_value == pytest.approx(stats.poisson.pmf(totals, 40) @ two_sided, abs=3 * result.p_error)
    assert result.channel_p_values == {"a": result.p_value, "one": 1}

    for k in (1, 2):
        templfit.gof(model, test_stat="ks", toys=4000, shard=(k, 2)).save(tmp_path / f"{k}.json")
    assert templfit.merge([tmp_path / "1.json", tmp_path / "2.json"]) == result


@pytest.mark.parametrize("ranges", [[(0, 4)], [(0.5, 1), (2, 3.5)]])
def test_unbinned_statistics_equal_scipy(ranges):
    x = u.Observable("x", 0, 4)
    drawn = np.random.default_rng(1).exponential(1, 300)
    kept = np.sort([value for value in drawn if any(low < value < high for low, high in ranges)])
    model = u.Exponential(x, u.Parameter("slope", -0.8, -5, 0)).model({"x": kept}, ranges={"x": ranges})
    slope = templfit.fit(model).values["slope"]

    def below(values):
        return sum(np.exp(slope * low) - np.exp(slope * np.clip(values, low, high)) for low, high in ranges)

    parts = below(kept) / below(4)
    assert templfit.gof(model, test_stat="ks").statistic == pytest.approx(stats.kstest(parts, "uniform").statistic)
    odd = 2 * np.arange(len(kept)) + 1
    textbook = -len(kept) - np.mean(odd * (np.log(parts) + np.log1p(-parts[::-1])))
    result = templfit.gof(model, test_stat="ad", toys=10, workers=1)
    assert result.statistic == pytest.approx(textbook)
    assert result.failed_toys == 0


def test_what_has_no_shape_is_refused():
    with pytest.raises(templfit.InputError, match="no channel has two bins"):
        templfit.gof(templfit.load(TWO).model(mask=["a", "b:0"]), test_stat="ad")
    pdf = u.Product([u.Exponential(u.Observable(name, 0, 4), u.Parameter("slope", -1, -5, 0)) for name in "xy"])
    with pytest.raises(templfit.InputError, match="one continuous observable"):
        templfit.gof(pdf.model({"x": [1.0, 2.0], "y": [0.5, 1.0]}), test_stat="ks")
