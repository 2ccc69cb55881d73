"""What measurements report where a model is not linear, or where the data do not determine all of it."""

import numpy as np
import pytest
from models import MU, counting, deviance, model_of
from scipy import optimize, stats

import templfit
from templfit import unbinned as u
from validation.random_models import modifier, normsys, sample, workspace

NORM = modifier("k", "normfactor")
RATE = normsys("rate", 1.3, 1 / 1.3, interpolation="exponential")


def of_formulas(formulas, counts, bounds, start):
    channel = counts, sample("all", [100] * len(counts), modifier("f", "formula", formulas))
    return model_of(workspace({"sr": channel}, [{"name": "mu", "inits": [start], "bounds": [bounds]}]))


@pytest.mark.parametrize("size", [1e-3, 1, 1e6])
def test_a_product_of_free_factors_leaves_the_errors_of_what_is_determined(size):
    """The data know mu * k and n. The masked channels are predicted from that product, from mu, and from no data."""
    product = sample("s", [10 * size], MU, NORM)
    background = sample("b", [100 * size], modifier("n", "normfactor"))
    channels = {
        "on": ([160 * size], product, background),
        "off": ([110 * size, 130 * size], sample("b", [100 * size] * 2, modifier("n", "normfactor"))),
        "product": ([0], product),
        "factor": ([0], sample("s", [10 * size], MU)),
        "unseen": ([0], sample("s", [10 * size], modifier("f", "formula", "1 + (z - 1)^2"))),
    }
    document = workspace(channels, [{"name": "z", "inits": [1], "bounds": [[-9, 9]]}])
    model = templfit.load(document).model(mask=["product", "factor", "unseen"])
    fit = templfit.fit(model)
    assert set(fit.degenerate) == {"mu", "k", "z"}
    assert np.isnan([fit.errors[name] for name in fit.degenerate]).all()
    assert fit.errors["n"] == pytest.approx((240 / size) ** 0.5 / 200, rel=1e-4)
    assert fit.other_minimum is None
    assert templfit.gof(model).ndof == 1
    result = templfit.yields(model)
    errors = [result.row(name)["total_error"] for name in channels]
    np.testing.assert_allclose(np.square(errors), size * np.array([160, 240, 220, np.nan, np.nan]), rtol=1e-3)


def test_a_fit_says_how_much_higher_the_next_minimum_is():
    fit = templfit.fit(of_formulas(["1 + mu^2", "1 + mu / 20"], [500, 104], [-5, 5], -1.0))

    def twice_nll(mu):
        return deviance(100 + 100 * mu**2, 500) + deviance(100 + 5 * mu, 104)

    other, best = (optimize.minimize_scalar(twice_nll, bounds=ends) for ends in ((-5, 0), (0, 5)))
    assert [fit.values["mu"], fit.other_minimum] == pytest.approx([best.x, other.fun - best.fun], abs=1e-3)


@pytest.mark.parametrize("verb", [templfit.interval, templfit.scan])
def test_a_refit_below_the_best_fit_starts_the_work_again(verb, monkeypatch):
    """Without the search for other minima, the first fit stays in the dip beside its start."""
    model = of_formulas(["1 + (mu - 1)^2 * (mu - 6)^2 / 400", "1 + mu / 50"], [100, 112], [0, 8], 0.5)
    monkeypatch.setattr("templfit.optimize.search._try_suspects", lambda *_: None)
    options = {"ranges": {"mu": (0, 8)}, "workers": 1} if verb is templfit.scan else {}
    assert verb(model, **options).best["mu"] == pytest.approx(6, abs=1e-3)


def test_a_scan_goes_ten_errors_past_the_last_end_where_a_region_is_open():
    """The yield levels off at 110, which is less than 3 sigma from the count."""
    error = 100**0.5 / 10
    lowest = optimize.brentq(lambda mu: deviance(110 - 10 * np.exp(-mu), 100) - 9, -2, 0)
    for sign in (1, -1):
        model = of_formulas([f"1.1 - 0.1 * exp({-sign} * mu)"], [100], [None, None], 0.0)
        axis = templfit.scan(model, points=5).axes[0]
        assert axis == pytest.approx(sign * np.linspace(lowest, 10 * error, 5)[::sign], abs=1e-3)


def test_a_wide_scan_with_forbidden_values_equals_the_profile():
    """Below a POI of -2 the first bin's yield is negative, whatever the rate is."""
    samples = sample("s", [10, 5], MU), sample("fixed", [20, 0]), sample("b", [0, 60], RATE)
    model = model_of(workspace({"sr": ([35, 80], *samples)}, [{"name": "mu", "bounds": [[-9, 9]]}]))
    result = templfit.scan(model, ranges={"mu": (-3.1, 8)}, points=28, workers=1)

    def profile(mu):
        if mu < -2:
            return np.inf
        rest = optimize.minimize_scalar(lambda rate: deviance(5 * mu + 60 * 1.3**rate, 80) + rate**2, bounds=(-3, 3))
        return deviance(20 + 10 * mu, 35) + rest.fun

    least = optimize.minimize_scalar(profile, bounds=(0, 4)).fun
    assert result.twice_delta_nll == pytest.approx([profile(mu) - least for mu in result.axes[0]], abs=1e-3)


def test_a_scan_of_a_formula_is_infinite_where_it_cannot_go():
    model = of_formulas(["1 + mu / 10"], [110], [-5, 5], 0.5)
    result = templfit.scan(model, derived={"square": "mu^2"}, ranges={"square": (-2, 7)}, points=4)
    wanted = [np.inf, *(deviance(100 + 10 * square**0.5, 110) for square in (1, 4, 7))]
    assert result.twice_delta_nll == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(("bounds", "down"), [((-5, 5), -1), ((-0.4, 5), -0.4)])
def test_refit_impacts_differ_up_and_down_and_stop_at_a_bound(bounds, down):
    result = templfit.impacts(model_of(counting(200, 10, 100, RATE)), bounds={"rate": bounds, "mu": (-50, 50)})
    assert [result["rate"].up, result["rate"].down] == pytest.approx([10 - 13, 10 - 10 * 1.3**down], rel=1e-4)


def test_shifted_errors_are_half_the_way_between_the_two_shifts():
    model = model_of(counting(200, 10, 100, RATE))
    row = templfit.yields(model, postfit=False, method="shifted").row("sr")
    assert row["total_error"] == pytest.approx(100 * (1.3 - 1 / 1.3) / 2)


def test_pearsons_statistic_has_the_constraints_and_counts_thin_bins():
    channels = {"a": ([130, 0], sample("b", [100, 0.4], RATE)), "b": ([1], sample("b", [0.2]))}
    result = templfit.gof(model_of(workspace(channels, poi="")))
    counts = np.array([130, 0, 1])

    def yields(rate):
        return np.array([100 * 1.3**rate, 0.4 * 1.3**rate, 0.2])

    best = optimize.minimize_scalar(lambda rate: sum(map(deviance, yields(rate), counts)) + rate**2)
    pearson = np.sum((counts - yields(best.x)) ** 2 / yields(best.x)) + best.x**2
    assert [result.statistic, result.pearson, result.constraints] == pytest.approx([best.fun, pearson, best.x**2])
    assert [result.p_value, result.pearson_p_value] == pytest.approx(stats.chi2.sf([best.fun, pearson], 3))
    assert np.isnan(templfit.gof(model_of(counting(90, 10, 100))).p_value)


def test_channels_are_compared_without_the_masked_ones_and_with_fixed_values():
    counts = {"a": 150, "b": 170, "c": 999}
    document = workspace({name: ([n], sample("s", [10], MU), sample("b", [100], RATE)) for name, n in counts.items()})
    result = templfit.compatibility(templfit.load(document).model(mask="c"), fixed={"rate": 1})
    assert dict(result.values) == pytest.approx({"a": 2, "b": 4, "combined": 3})
    assert (result.statistic, result.ndof) == pytest.approx((deviance(160, 150) + deviance(160, 170), 1))


def test_a_free_factor_that_only_the_kept_bins_know_stays_nearly_free_when_simplified():
    samples = sample("s", [5, 9, 2], MU), sample("b", [10, 20, 99], NORM)
    result = templfit.simplify(templfit.load(workspace({"sr": ([30, 60, 7], *samples)})).model(mask="sr:2"))
    assert result.background == pytest.approx([30, 60], rel=1e-5)
    assert result.covariance == pytest.approx(10**2 * np.outer([30, 60], [30, 60]), rel=1e-4)


def test_a_simplified_likelihood_needs_no_signal():
    result = templfit.simplify(model_of(workspace({"sr": ([100], sample("b", [100], RATE))}, poi="")))
    assert [*result.signal, *result.background] == pytest.approx([0, 100])
    assert result.covariance[0, 0] == pytest.approx((100 * np.log(1.3)) ** 2)
    assert not result.limits


def test_a_projection_has_the_band_of_the_fit_and_none_before_it():
    events = stats.norm.ppf((np.arange(25) + 0.5) / 25, 0.3)
    model = u.Gaussian(u.Observable("x", -8, 8), u.Parameter("m", -1, -3, 3), 1.0).model({"x": events})
    for postfit, mean, error in ((True, 0.3, 0.2), (False, -1, 0)):
        (panel,) = templfit.project(model, postfit=postfit, bins=8).panels
        curve = 25 * stats.norm.pdf(panel["x"], mean)
        assert panel["curve"] == pytest.approx(curve, abs=1e-5)
        assert panel["curve_errors"] == pytest.approx(error * curve * np.abs(panel["x"] - mean), abs=1e-3)


def test_blinded_yields_fill_up_to_the_number_of_events():
    """The two shapes do not overlap, so each variance is the yield that the stand-in has."""
    x = u.Observable("x", 0, 30)
    yields = [u.Parameter("s", 40, 0, 1e4), u.Parameter("b", 70, 0, 1e4)]
    pdf = u.Sum([u.Gaussian(x, 5, 0.5), u.Gaussian(x, 25, 0.5)], yields=yields)
    events = np.concatenate([np.linspace(4, 6, 90), np.linspace(24, 26, 210)])
    fit = templfit.fit(pdf.workspace({"x": events}).model(blind="s"))
    assert np.square([fit.errors["s"], fit.errors["b"]]) == pytest.approx([40, 260], rel=1e-4)


def test_a_blinded_scan_is_relative_to_the_initial_value():
    model = templfit.load(counting(500, 10, 100, settings=[{"name": "mu", "inits": [2]}])).model(blind="mu")
    result = templfit.scan(model, points=5)
    assert result.best["mu"] == 0
    assert result.twice_delta_nll == pytest.approx(deviance(120 + 10 * np.array(result.axes[0]), 120), abs=1e-4)
    assert templfit.interval(model).best["mu"] == 0
