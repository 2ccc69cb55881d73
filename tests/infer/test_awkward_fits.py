"""What measurements report where a model is not linear, or where the data do not determine all of it."""

import numpy as np
import pytest
from models import MU, counting, deviance, model_of
from scipy import optimize, stats

import templfit
from templfit import unbinned as u
from templfit.infer.slices import Slice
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
    model = of_formulas(["1 + (mu - 1)^2 * (mu - 6)^2 / 100", "1 + mu / 50"], [100, 112], [0, 8], 0.5)
    monkeypatch.setattr("templfit.optimize.search._try_suspects", lambda *_: None)
    options = {"ranges": {"mu": (0, 8)}, "workers": 1} if verb is templfit.scan else {"cl": 0.9999}
    assert templfit.fit(model).values["mu"] < 2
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


@pytest.mark.parametrize(("signal", "factor"), [(40, 2.6), (270, 0.3), (400, 1)])
def test_blinded_yields_fill_up_to_the_number_of_events_if_they_can(signal, factor):
    """The shapes do not overlap, so each variance is the yield that the stand-in has."""
    x = u.Observable("x", 0, 30)
    initial = {"s": signal, "b": 70, "c": 30}
    yields = [u.Parameter(name, value, 0, 1e4) for name, value in initial.items()]
    pdf = u.Sum([u.Gaussian(x, mean, 0.5) for mean in (5, 15, 25)], yields=yields)
    events = np.concatenate([np.linspace(mean - 1, mean + 1, 100) for mean in (5, 15, 25)])
    fit = templfit.fit(pdf.workspace({"x": events}).model(blind="s"))
    assert [fit.errors[name] ** 2 for name in initial] == pytest.approx([signal, 70 * factor, 30 * factor], rel=1e-4)


def test_a_blinded_scan_is_relative_to_the_initial_value():
    model = templfit.load(counting(500, 10, 100, settings=[{"name": "mu", "inits": [2]}])).model(blind="mu")
    result = templfit.scan(model, points=5)
    assert result.best["mu"] == 0
    assert result.twice_delta_nll == pytest.approx(deviance(120 + 10 * np.array(result.axes[0]), 120), abs=1e-4)
    assert templfit.interval(model).best["mu"] == 0


def test_a_scan_gives_each_piece_the_same_share_of_its_points():
    model = of_formulas(["1 + max(mu, -mu / 5)^2"], [500], [-30, 30], 1.0)
    near, far = (optimize.brentq(lambda mu: deviance(100 + 100 * mu**2, 500) - 9, 2, end) for end in (0, 5))
    piece = np.linspace(near, far, 5)
    assert templfit.scan(model, points=10).axes[0] == pytest.approx([*-5 * piece[::-1], *piece], abs=1e-3)


def test_points_of_a_scan_whose_fits_fail_are_mended_from_their_neighbours(monkeypatch):
    """Here a fit fails unless it is at 2, or starts from the fit at the next point. That at 5 always fails."""
    real_fit = Slice.fit

    def fragile_fit(self, values, start, **options):
        x, rises, reached = real_fit(self, values, start, **options)
        is_next = np.isclose(np.abs(start[:, self.positions] - values), 1)
        succeeds = ((values == 2) | is_next) & (values != 5)
        return x, np.where(succeeds[:, 0], rises, np.nan), reached.copy()

    monkeypatch.setattr(Slice, "fit", fragile_fit)
    result = templfit.scan(model_of(counting(120, 10, 100)), ranges={"mu": (0, 5)}, points=6, workers=1)
    wanted = [*deviance(100 + 10 * np.arange(5), 120), np.nan]
    np.testing.assert_allclose(result.twice_delta_nll, wanted, atol=1e-6)
    assert result.failures == 1


def test_a_scan_follows_a_lower_minimum_back_through_its_earlier_steps(monkeypatch):
    """Without the search for other minima, c stays near 1 until that dip vanishes, long after -1 became lower."""
    monkeypatch.setattr("templfit.optimize.search._try_suspects", lambda *_: None)
    formulas = ["1 + c^2", "exp(0.2 * (a + c))", "1 + a / 100", "1 + b"]
    settings = [{"name": name, "inits": [x], "bounds": [[-20, 20]]} for name, x in {"a": -1, "b": 0, "c": 1}.items()]
    channel = [200, 100, 99, 100], sample("all", [100] * 4, modifier("f", "formula", formulas))
    model = model_of(workspace({"sr": channel}, settings, poi="a"))
    result = templfit.scan(model, ["a", "b"], ranges={"a": (-2, 7), "b": (-0.1, 0.1)}, points=8, workers=1)
    a, b, c = np.meshgrid(*result.axes, np.linspace(-3, 3, 6001), indexing="ij")
    yields = 100 * (1 + c**2), 100 * np.exp(0.2 * (a + c)), 100 + a, 100 * (1 + b)
    assert result.twice_delta_nll == pytest.approx(sum(map(deviance, yields, channel[0])).min(axis=2), abs=2e-3)


def test_a_signal_that_is_not_in_proportion_to_the_poi_cannot_be_simplified():
    with pytest.raises(templfit.InputError, match="in proportion"):
        templfit.simplify(of_formulas(["1 + mu / 10 + mu^2 / 1000"], [100], [0, 9], 1.0))


def test_a_quantity_that_ends_or_has_no_slope_has_the_image_of_the_interval():
    low, high = (optimize.brentq(lambda mu: deviance(100 + 10 * mu, 130) - 1, 3, end) for end in (0, 9))
    derived = {"square": "7 + 1e-4 * (mu - 3)^2", "capped": "1e3 * min(mu, 3.5)", "wave": "cos(mu) - 5"}
    result = templfit.interval(model_of(counting(130, 10, 100)), derived=derived)
    assert np.subtract(result.intervals["square"], 7) == pytest.approx([0, 1e-4 * (high - 3) ** 2], abs=1e-7)
    assert result.intervals["capped"] == pytest.approx([1e3 * low, 3500], rel=1e-4)
    assert result.intervals["wave"] == pytest.approx([-6, np.cos(low) - 5], abs=1e-3)


def test_the_table_of_an_interval_has_the_best_value_and_its_errors_in_its_own_piece():
    result = templfit.interval(of_formulas(["1 + mu^2"], [500], [-2.03, 2.02], 1.0))
    near = optimize.brentq(lambda mu: deviance(100 + 100 * mu**2, 500) - 1, 0, 2)
    (table,) = result.tables()
    other, best = table.rows
    assert other[1:] == [None, "-2.030", f"{-near:.3f}", "", "low"]
    assert best[1:] == ["2.000", f"{near:.3f}", "2.020", f"{near - 2:+.3f} +0.020", "high"]
    assert result.pieces["mu"][1] == pytest.approx((near, 2.02), abs=1e-5)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_formula_of_a_parameter_without_an_end_has_none_either(sign):
    model = of_formulas([f"1.05 - 0.05 * exp({-sign} * mu)"], [100], [None, None], 0.0)
    end = optimize.brentq(lambda mu: deviance(105 - 5 * np.exp(-mu), 100) - 1, -2, 0)
    result = templfit.interval(model, "mu", derived={"line": f"3 + {2 * sign} * mu"})
    assert result.intervals["mu"] == pytest.approx(sign * np.array([end, np.inf])[::sign], abs=1e-4)
    assert result.intervals["line"] == pytest.approx([3 + 2 * end, np.inf], abs=1e-3)


def test_a_fit_without_signal_below_the_free_one_restarts_that(monkeypatch):
    model = of_formulas(["1 + (mu - 0.2)^2 * (mu - 6)^2 / 20", "1 + mu / 50"], [100, 100.4], [0, 8], 7.5)
    monkeypatch.setattr("templfit.optimize.search._try_suspects", lambda *_: None)
    assert templfit.fit(model).values["mu"] > 4
    result = templfit.significance(model)
    assert [result.poi_hat, result.z**2] == pytest.approx([0.2, deviance(107.2, 100) + deviance(100, 100.4)], abs=1e-3)


def test_one_blinded_bin_of_a_set_withholds_the_data_of_its_channel():
    channels = {"sr": ([7, 9], sample("s", [5, 5], modifier("free", "shapefactor"))), "cr": ([4], sample("b", [3], MU))}
    result = templfit.yields(templfit.load(workspace(channels)).model(blind="free[1]"), postfit=False)
    assert np.isnan(result.channel("sr")["data"][1])
    assert result.channel("cr")["data"] == [4]


def test_weighted_events_have_the_impacts_of_their_effective_number():
    mean = u.Parameter("m", 0.5, -3, 3)
    width = u.Parameter("width", 1.2, 0.5, 3)
    events = np.tile([-1.0, -1, 0, 0, 2], 8)
    pdf = u.Gaussian(u.Observable("x", -15, 15), mean, width)
    model = pdf.model({"x": events, "w": np.full(40, 4.0)}, weight="w", poi="m")
    result = templfit.impacts(model, method="covariance")
    error = events.std() / 40**0.5
    assert [result.poi_error, result.statistical] == pytest.approx([error, error], rel=1e-4)
    correlation = np.corrcoef(events, events**2)[0, 1]
    assert result["width"].up == pytest.approx(correlation * error, rel=1e-4)


def test_an_impact_below_the_best_fit_starts_the_work_again(monkeypatch):
    """The first fit stays in the dip at 1, and the shift upwards is made to reach the lower one at 6."""
    monkeypatch.setattr("templfit.optimize.search._try_suspects", lambda *_: None)
    monkeypatch.setattr("templfit.infer.impact_refits._Refitter._targets", lambda *_: np.array([[0.0, 6.0]]))
    formulas = ["1 + (a - 1)^2 * (a - 6)^2 / 20", "1 + a / 50", "mu + a / 10"]
    settings = [{"name": name, "inits": [0.5], "bounds": [[-9, 9]]} for name in ("mu", "a")]
    channel = [100, 112, 200], sample("all", [100] * 3, modifier("f", "formula", formulas))
    model = model_of(workspace({"sr": channel}, settings))
    assert templfit.fit(model).values["a"] < 2
    result = templfit.impacts(model, workers=1)
    assert [result["a"].value, result.poi_value] == pytest.approx([6, 1.4], abs=1e-3)
