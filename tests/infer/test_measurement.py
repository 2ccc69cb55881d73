"""Intervals, scans, impacts, goodness of fit, yields, masks and blinding."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import MU, compiled, counting, counting_limit, deviance, model_of, two_bins
from scipy import optimize, stats

import templfit
from validation.random_models import extended, histfactory, histosys, modifier, normsys, sample, workspace

NORM = modifier("norm", "normfactor")


def on_off(on=80, off=300, **keys):
    channels = {"on": ([on], sample("s", [10], MU), sample("b", [20], NORM)), "off": ([off], sample("b", [100], NORM))}
    return templfit.load(workspace(channels)).model(**keys)


def on_off_rise(mu, norm):
    return deviance(10 * mu + 20 * norm, 80) + deviance(100 * norm, 300)


def profiled(rise):
    return optimize.minimize_scalar(rise, bounds=(1, 6), options={"xatol": 1e-10}).fun


def roots(rise, centre, level, reach):
    return [optimize.brentq(lambda t: rise(t) - level, centre, centre + side * reach) for side in (-1, 1)]


@pytest.mark.parametrize("cl", [0.6827, 0.95])
def test_intervals_of_a_parameter_and_of_a_ratio(cl):
    result, level = templfit.interval(on_off(), "mu", cl=cl, derived={"ratio": "mu / norm"}), stats.chi2.ppf(cl, 1)
    wanted = roots(lambda mu: profiled(lambda norm: on_off_rise(mu, norm)), 2, level, 2.5)
    assert result.intervals["mu"] == pytest.approx(wanted, abs=1e-5)
    wanted = roots(lambda ratio: profiled(lambda norm: on_off_rise(ratio * norm, norm)), 2 / 3, level, 1)
    assert result.intervals["ratio"] == pytest.approx(wanted, abs=1e-5)


def test_an_interval_stops_at_a_bound():
    result = templfit.interval(model_of(counting(95, 10, 100)), "mu", derived={"twice": "2 * mu"})
    high = optimize.brentq(lambda mu: deviance(100 + 10 * mu, 95) - deviance(100, 95) - 1, 0, 5)
    assert [*result.intervals["mu"], *result.intervals["twice"]] == pytest.approx([0, high, 0, 2 * high], abs=1e-5)
    assert dict(result.open_ends) == {"mu": ("low",), "twice": ("low",)}


def test_errors_propagate():
    result = templfit.propagate(templfit.fit(on_off()), {"on": "10 * mu + 20 * norm", "off": "100 * norm"})
    assert list(result.values.values()) == pytest.approx([80, 300])
    np.testing.assert_allclose(result.covariance, [[80, 0], [0, 300]], atol=1e-4)


def test_scans_equal_direct_calculation():
    line = templfit.scan(on_off(), points=9)
    assert line.twice_delta_nll == pytest.approx(
        [profiled(lambda n, mu=mu: on_off_rise(mu, n)) for mu in line.axes[0]], abs=1e-4
    )
    assert (line.axes[0][0], line.twice_delta_nll[-1]) == pytest.approx((0, 9), abs=1e-3)
    frozen = templfit.scan(on_off(), points=5, ranges={"mu": (1, 4)}, profile=False)
    assert frozen.twice_delta_nll == pytest.approx(on_off_rise(np.linspace(1, 4, 5), 3), abs=1e-6)
    total = templfit.scan(on_off(), derived={"on": "10 * mu + 20 * norm"}, points=5, ranges={"on": (70, 100)})
    assert total.twice_delta_nll == pytest.approx(deviance(np.linspace(70, 100, 5), 80), abs=1e-4)
    plane = templfit.scan(on_off(), ["mu", "norm"], points=30)
    np.testing.assert_allclose(plane.twice_delta_nll, on_off_rise(*np.meshgrid(*plane.axes, indexing="ij")), atol=1e-5)
    [contour] = plane.contours()
    assert on_off_rise(*contour.T) == pytest.approx(2.2957, abs=0.03)


@pytest.mark.parametrize(
    "options", [{}, {"shift": "prefit"}, {"shift": "interval"}, {"method": "covariance"}, {"method": "global"}]
)
def test_impacts_of_a_linear_gaussian_model(options):
    """With 1e10 events, the counts are Gaussian with an error of 1e5, which is the unit here."""
    unit, base, design = 1e5, np.full(2, 1e10), np.array([[2.0, 1.5, 0.5], [0.0, 1.0, -2.0]])
    shifts = [
        histosys(name, base + unit * column, base - unit * column)
        for name, column in zip("ab", design.T[1:], strict=True)
    ]
    counts = base + unit * np.array([7.0, 1.0])
    model = model_of(workspace({"sr": (counts, sample("s", unit * design[:, 0], MU), sample("b", base, *shifts))}))
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 1, 1]))
    best, errors = covariance @ design.T @ [7, 1], np.sqrt(covariance.diagonal())
    result = templfit.impacts(model, groups={"both": ["a", "b"]}, **options)
    for k, name in ((1, "a"), (2, "b")):
        wanted = covariance[0, k] / (
            errors[k] ** 2 if options.get("shift") == "prefit" else 1 if "global" in options.values() else errors[k]
        )
        assert result[name][1:] == pytest.approx([wanted, -wanted, best[k], errors[k], best[k], errors[k]], rel=1e-3)
    systematic = np.hypot(*covariance[0, 1:]) if "global" in options.values() else np.sqrt(covariance[0, 0] - 1 / 4)
    assert [result.systematic, result.groups["both"]] == pytest.approx([systematic] * 2, rel=1e-3)
    assert np.hypot(result.statistical, result.systematic) == pytest.approx(errors[0], rel=1e-3)


def test_impacts_lift_a_bound_that_holds_the_poi():
    result = templfit.impacts(model_of(counting(90, 10, 100, normsys("a", 1.1, 0.9, interpolation="linear"))))
    assert [result.poi_value, result["a"].up] == pytest.approx([-1, -1], abs=1e-4)


def test_goodness_of_fit_has_its_closed_form():
    channels = {"a": ([90, 120], sample("s", [100, 100], MU)), "b": ([105, 0], sample("s", [100, 0], MU))}
    result = templfit.gof(model_of(workspace(channels)))
    statistic = deviance(105, 90) + deviance(105, 120)
    assert (result.ndof, dict(result.bins)) == (2, {"a": 2, "b": 1})
    assert [result.statistic, result.channels["a"], result.pearson] == pytest.approx([statistic, statistic, 450 / 105])
    assert result.p_value == pytest.approx(stats.chi2.sf(statistic, 2))


def test_channel_compatibility_has_its_closed_form():
    def channel(count):
        return [count], sample("s", [10], modifier("f", "normfactor")), sample("b", [100])

    formulas = [{"name": "f", "expression": "2 * mu"}]
    model = model_of(
        workspace(
            {"a": channel(90), "b": channel(150), "c": channel(120)}, [{"name": "mu", "inits": [1]}], formulas=formulas
        )
    )
    result = templfit.compatibility(model)
    assert list(result.values.values()) == pytest.approx([-0.5, 2.5, 1, 1])
    assert (result.statistic, result.ndof) == pytest.approx((deviance(120, 90) + deviance(120, 150), 2))
    assert templfit.compatibility(model, {"ab": ["a", "b"]}).statistic == pytest.approx(0, abs=1e-8)


@given(st.sampled_from([histfactory, extended]), st.integers(0, 10**6), st.booleans())
def test_linear_yield_errors_equal_the_covariance_times_finite_differences(make, seed, apart):
    model = compiled(make(seed), apart)
    fit, result = templfit.fit(model), templfit.yields(model)
    if fit.degenerate or fit.at_wall or any("curvature" in message for message in fit.warnings):
        return
    steps, covariance = 1e-7 * np.eye(model.parameters.size), np.nan_to_num(np.array(fit.covariance))
    slopes = np.subtract(*(model.expected(fit.values.array + sign * steps).counts for sign in (1, -1))) / 2e-7
    for name, bins in model.channels.items():
        own, row = slopes[:, bins].T @ covariance @ slopes[:, bins], result.row(name)
        assert [*row["errors"], row["total_error"]] == pytest.approx(
            np.sqrt([*own.diagonal(), own.sum()]), rel=2e-3, abs=1e-4
        )
        assert sum(
            item["values"] for item in result.channel(name)["rows"] if item["kind"] == "sample"
        ) == pytest.approx(row["values"])


@pytest.mark.parametrize(("method", "rel"), [("linear", 1e-6), ("shifted", 1e-6), ("sampled", 0.05)])
def test_yields_have_their_closed_forms(method, rel):
    result = templfit.yields(on_off(), method=method, groups={"all": ["*"]})
    for name, wanted in {
        "s": (20, 92**0.5),
        "total background": (60, 12**0.5),
        "total": (80, 80**0.5),
        "all": (80, 80**0.5),
    }.items():
        assert (result.row("on", name)["total"], result.row("on", name)["total_error"]) == pytest.approx(
            wanted, rel=rel
        )
    before = templfit.yields(model_of(two_bins()), postfit=False, method=method).hist("sr", "background")
    assert [*before.values(), *np.sqrt(before.variances())] == pytest.approx([50, 52, 3, 7], rel=rel)


def test_names_stay_text_in_tables():
    name = r"=a_b|\input{x}%"
    result = templfit.yields(model_of(workspace({"sr": ([9], sample(name, [10], MU))})))
    assert r"=a\_b\textbar{}\textbackslash{}input\{x\}\%" in result.table("latex")
    assert r"=a\_b\|\\input{x}%" in result.table("markdown")
    assert list(csv.reader(result.table("csv", per_bin=True).splitlines()))[1][:4] == ["sr", "0", "sample", "'" + name]
    assert "9.0 ± 3.0" in str(result)


def test_a_masked_channel_is_predicted_but_not_fitted():
    row = templfit.yields(on_off(on=5000, mask="on"), fixed={"mu": 0}).row("on")
    assert (row["total"], row["total_error"]) == pytest.approx((60, 12**0.5))
    assert templfit.fit(templfit.load(two_bins()).model(mask="sr:1")).values["mu"] == pytest.approx(1 / 12)


def test_blinded_data_change_no_output():
    def outputs(count):
        model = on_off(on=count, blind="on")
        expected = templfit.upper_limit(model, data=templfit.asimov(model, {"mu": 0}, postfit=True))
        results = [function(model, fixed=["mu"]) for function in (templfit.fit, templfit.yields, templfit.gof)]
        return [(str(result), {**result.to_dict(), "digest": ""}) for result in [*results, expected]]

    assert outputs(80) == outputs(977)
    assert "blinded" in outputs(80)[1][0]


def test_a_blinded_poi_is_in_no_output():
    model = on_off(on=183.456, blind="mu")
    for function in (templfit.fit, templfit.interval, templfit.scan, templfit.impacts, templfit.gof):
        result = function(model)
        assert "12.34" not in json.dumps(result.to_dict()) + str(result)
    at_initial_value = templfit.interval(on_off(on=70)).intervals["mu"]
    assert templfit.interval(model).intervals["mu"] == pytest.approx(np.subtract(at_initial_value, 1), rel=1e-5)
    for function in (
        templfit.hypotest,
        templfit.upper_limit,
        templfit.significance,
        templfit.yields,
        templfit.simplify,
    ):
        with pytest.raises(templfit.InputError, match="blinded"):
            function(model)


def test_expected_significance_at_another_luminosity():
    model = templfit.scale(templfit.load(counting(0, 10, 100)), 4).model()
    result = templfit.significance(model, data=templfit.asimov(model, {"mu": 2}))
    assert result.z == pytest.approx(deviance(400, 480) ** 0.5)
    assert result.settings["data"] == "pre-fit Asimov, mu = 2"


@pytest.mark.parametrize("strength", [0, 30])
def test_unfolding_equals_regularised_least_squares(strength):
    response = np.array([[800, 150, 0, 0], [100, 500, 100, 0], [0, 80, 300, 60], [0, 0, 40, 150.0]])
    counts = np.array([1.1, 0.8, 1.3, 1.0]) @ response + 50

    def cost(mu):
        return sum(map(deviance, mu @ response + 50, counts)) + strength**2 * np.square(np.diff(mu, 2)).sum()

    fit = templfit.fit(templfit.unfolding(response, counts, {"background": [50] * 4}, tikhonov=strength).model())
    assert [fit.values[f"mu_{k}"] for k in range(4)] == pytest.approx(
        optimize.minimize(cost, np.ones(4), tol=1e-10).x, abs=1e-5
    )


def test_a_linear_model_is_its_own_simplified_likelihood():
    varied = histosys("a", [110, 56], [90, 44]), histosys("b", [95, 55], [105, 45])
    result = templfit.simplify(
        model_of(workspace({"sr": ([104, 47], sample("s", [5, 9], MU), sample("b", [100, 50], *varied))}))
    )
    np.testing.assert_allclose(result.covariance, [[125, 35], [35, 61]], rtol=1e-6)
    assert [*result.background, *result.signal] == pytest.approx([100, 50, 5, 9])
    assert result.limits["simplified"] == pytest.approx(result.limits["full"], rel=1e-5)
    folded = templfit.simplify(on_off(), "on")
    assert (folded.background[0], folded.covariance[0, 0]) == pytest.approx((60, 12), rel=0.06)


@pytest.mark.parametrize("function", ["interval", "scan", "impacts", "gof", "yields", "simplify"])
def test_results_save_and_load(function, tmp_path):
    result = getattr(templfit, function)(on_off())
    result.save(tmp_path / "result.json")
    loaded = templfit.load_result(tmp_path / "result.json")
    assert loaded == result
    assert str(loaded) == str(result)


def through(formula, count):
    signal = sample("s", [10], modifier("f", "formula", formula))
    return model_of(
        workspace({"sr": ([count], signal, sample("b", [50]))}, [{"name": "mu", "inits": [1], "bounds": [[0, 10]]}])
    )


@pytest.mark.parametrize(("formula", "power"), [("mu^2", 0.5), ("sqrt(mu)", 2)])
def test_a_poi_inside_a_formula_has_the_transformed_limit_and_interval(formula, power):
    assert templfit.upper_limit(through(formula, 60)).observed == pytest.approx(
        counting_limit(60, 10, 50) ** power, rel=1e-5
    )
    high = optimize.brentq(lambda f: deviance(50 + 10 * f, 45) - deviance(50, 45) - 1, 0, 5)
    assert templfit.interval(through(formula, 45)).intervals["mu"] == pytest.approx([0, high**power], abs=1e-5)


def test_toys_see_an_excess_beyond_a_dip():
    assert templfit.significance(through("mu^2 - 2*mu", 80), toys=50).q == pytest.approx(deviance(50, 80), rel=1e-4)


def test_derived_intervals_follow_a_steep_formula():
    model = model_of(counting(60, 10, 50))
    result = templfit.interval(model, "mu", derived={"steep": "exp(5 * mu)", "log": "log(mu)"}, cl=0.95)
    high = result.intervals["mu"][1]
    assert [*result.intervals["steep"], *result.intervals["log"]] == pytest.approx(
        [1, np.exp(5 * high), -np.inf, np.log(high)], rel=1e-3
    )


def test_a_bound_does_not_cut_a_refit_short():
    result = templfit.impacts(model_of(counting(101, 10, 100, normsys("a", 1.1, 0.9, interpolation="linear"))))
    assert result["a"].up == pytest.approx(-1, abs=1e-4)
