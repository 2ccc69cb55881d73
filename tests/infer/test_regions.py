"""Likelihoods that are not one parabola: the lowest minimum, and regions with all their pieces."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import templfit
from templfit import unbinned as u
from validation.random_models import histosys, modifier, normsys, sample, workspace

Z95 = stats.norm.isf(0.025)


def deviance(expected, count):
    return 2 * (expected - count + special.xlogy(count, count / expected))


def yields_at(count, rise):
    """The two yields at which the deviance of ``count`` is ``rise``."""
    brackets = (1e-9, count), (count, 100 * count)
    return [optimize.brentq(lambda y: deviance(y, count) - rise, *bracket) for bracket in brackets]


def one_bin(formula, count, bounds, scale=100.0, start=0.0):
    """A model whose yield is ``scale`` times a formula of c."""
    setting = {"name": "c", "inits": [start], "bounds": [bounds]}
    channel = [count], sample("all", [scale], modifier("f", "formula", formula))
    return templfit.load(workspace({"sr": channel}, [setting], poi="c")).model()


@settings(max_examples=15)
@given(st.floats(-30, 30), st.floats(0.02, 20), st.sampled_from([60.0, 1000.0, None]))
def test_two_solutions_of_a_parabola_give_two_pieces(centre, width, end):
    bounds = [None, None] if end is None else [-end, end]
    model = one_bin(f"1 + ((c - {centre!r}) / {width!r})^2", 200, bounds)
    near, far = (width * math.sqrt(y / 100 - 1) for y in yields_at(200, Z95**2))
    result = templfit.interval(model, cl=0.95)
    assert np.subtract(result.pieces["c"], centre) == pytest.approx(np.array([[-far, -near], [near, far]]), rel=1e-4)
    assert result.intervals["c"] == (result.pieces["c"][0][0], result.pieces["c"][1][1])


def test_every_period_is_a_piece():
    result = templfit.interval(one_bin("1 + sin(c)^2", 100, [-1, 30], start=1.0))
    half = math.asin(math.sqrt(yields_at(100, 1)[1] / 100 - 1))
    wanted = np.pi * np.arange(10)[:, None] + [-half, half]
    assert np.array(result.pieces["c"]) == pytest.approx(wanted, abs=1e-4)
    assert "piece 10 of 10" in str(result)


def test_pieces_join_when_the_hump_between_them_is_low():
    model = one_bin("1 + c^2", 115, [-5, 5])
    assert deviance(100, 115) == pytest.approx(2.145, abs=1e-3)
    assert [len(templfit.interval(model, cl=cl).pieces["c"]) for cl in (0.85, 0.86)] == [2, 1]


def test_a_flat_minimum_has_a_finite_interval():
    end = (yields_at(100, 1)[1] / 100 - 1) ** 0.25
    assert templfit.interval(one_bin("1 + c^4", 100, [-50, 50])).intervals["c"] == pytest.approx([-end, end], rel=1e-4)


def test_a_formula_has_the_pieces_of_its_parameter():
    result = templfit.interval(one_bin("1 + c^2", 200, [-5, 5]), ["c"], derived={"line": "2 * c + 1", "square": "c^2"})
    squares = np.array(yields_at(200, 1)) / 100 - 1
    roots = np.sqrt(squares)
    assert np.array(result.pieces["line"]) == pytest.approx(2 * np.array([-roots[::-1], roots]) + 1, rel=1e-3)
    assert np.array(result.pieces["square"]) == pytest.approx(squares[None], rel=1e-3)


def test_a_scan_resolves_narrow_pieces_that_lie_far_apart():
    result = templfit.scan(one_bin("1 + c^2", 10_000, [-1000, 1000], scale=10.0))
    near, far = np.sqrt(np.array(yields_at(10_000, 1)) / 10 - 1)
    assert result.twice_delta_nll == pytest.approx(deviance(10 + 10 * np.square(result.axes[0]), 10_000), abs=1e-4)
    assert result.contours()[0] == pytest.approx([-far, -near, near, far], abs=0.01)


def test_equal_minima_give_the_one_nearest_to_the_start():
    for start, best in ((-9.0, -6.0), (-2.0, 0.0), (-3.5, -6.0)):
        model = one_bin("1 + 0.6 * c + 0.1 * c^2", 100, [-10, 10], start=start)
        assert templfit.fit(model).values["c"] == pytest.approx(best, abs=1e-4)


def test_a_limit_is_the_largest_value_that_is_not_excluded():
    model = one_bin("1 + 0.1 * c - 0.5 * sqrt(c)", 100, [0, 100], start=1.0)
    # The data are the Asimov data, so CLs is 5% at 1.96 sigma. The yield is a parabola in the root of c.
    fewer, more = (np.sort(np.roots([10, -50, 100 - y])) for y in yields_at(100, Z95**2))
    result = templfit.upper_limit(model)
    assert np.array(result.excluded) == pytest.approx(np.array([fewer**2, [more[1] ** 2, 100]]), rel=1e-4)
    assert [result.observed, result.expected[2]] == pytest.approx([more[1] ** 2] * 2, rel=1e-4)
    assert templfit.hypotest(model, 6.0).cls < 0.05 < templfit.hypotest(model, 25.0).cls


def test_a_range_that_ends_too_early_gives_way_to_the_last_crossing():
    more = np.roots([10, -50, 100 - yields_at(100, Z95**2)[1]]).max()
    model = one_bin("1 + 0.1 * c - 0.5 * sqrt(c)", 100, [0, 0.05], start=0.01)
    assert templfit.upper_limit(model).observed == pytest.approx(more**2, rel=1e-4)


def test_a_periodic_limit_keeps_to_its_range():
    angle = math.asin(math.sqrt(yields_at(100, Z95**2)[1] / 100 - 1))
    assert templfit.upper_limit(one_bin("1 + sin(c)^2", 100, [0, 1.5])).observed == pytest.approx(angle, rel=1e-4)
    whole = templfit.upper_limit(one_bin("1 + sin(c)^2", 100, [0, math.pi]))
    assert whole.observed == math.inf
    assert np.array(whole.excluded) == pytest.approx(np.array([[angle, math.pi - angle]]), rel=1e-4)


def test_a_band_end_without_a_crossing_is_infinite(tmp_path):
    """A signal with a 30% Gaussian error can vanish at 3.3 sigma, and the top of the band needs 4.0."""
    signal = sample("signal", [10], modifier("mu", "normfactor"), modifier("stat", "staterror", [3.0]))
    result = templfit.upper_limit(templfit.load(workspace({"sr": ([50], signal, sample("b", [50]))})).model())

    def statistic(mu):
        return optimize.minimize_scalar(
            lambda g: deviance(50 + 10 * mu * g, 50) + ((g - 1) / 0.3) ** 2, bounds=(0, 1), options={"xatol": 1e-9}
        ).fun

    assert result.observed == pytest.approx(optimize.brentq(lambda mu: statistic(mu) - Z95**2, 0.1, 50), rel=1e-4)
    assert np.isfinite(result.expected).tolist() == [True, True, True, True, False]
    result.save(tmp_path / "limit.json")
    assert templfit.load_result(tmp_path / "limit.json").expected[-1] == math.inf


def test_results_without_pieces_open_whole(tmp_path):
    model = one_bin("1 + c", 100, [-1, 5])
    for result, key in ((templfit.interval(model), "pieces"), (templfit.upper_limit(model), "excluded")):
        saved = {name: value for name, value in result.to_dict().items() if name != key}
        (tmp_path / "old.json").write_text(json.dumps(saved))
        opened = templfit.load_result(tmp_path / "old.json")
        if key == "pieces":
            assert opened.pieces == {"c": (result.intervals["c"],)}
        else:
            assert opened.excluded == ((result.observed, math.inf),)


def test_forbidden_values_end_an_interval_and_are_infinite_in_a_scan():
    x = u.Observable("x", 0, 1)
    events = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
    pdf = u.Sum([u.Gaussian(x, 0.5, 0.05), u.Uniform(x)], yields=[u.Parameter("s", 1, -30, 30), 6])
    model = pdf.model({"x": events}, poi="s")

    def twice_nll(s):
        return 2 * (s - np.log(6 + s * stats.norm.pdf(events, 0.5, 0.05)).sum())

    wall = -6 / stats.norm.pdf(0, 0, 0.05)
    best = optimize.minimize_scalar(twice_nll, bounds=(wall, 10))
    ends = [optimize.brentq(lambda s: twice_nll(s) - best.fun - Z95**2, best.x, end) for end in (wall + 1e-9, 30)]
    assert templfit.interval(model, cl=0.95).intervals["s"] == pytest.approx(ends, rel=1e-3)
    rises = templfit.scan(model, ranges={"s": (-2, 2)}, points=5).twice_delta_nll
    assert rises == pytest.approx([math.inf, math.inf, *(twice_nll(s) - best.fun for s in (0, 1, 2))], abs=1e-4)


def test_a_scan_of_two_quantities_searches_every_point():
    """The profiled coefficient has two minima, and the lower one changes sides along the scan."""
    formulas = ["1 + a + c^2", "1 + b + 0.2 * c"]
    settings = [{"name": name, "inits": [0.0], "bounds": [[-2, 2]]} for name in "abc"]
    channel = [200, 100], sample("all", [100, 100], modifier("f", "formula", formulas))
    model = templfit.load(workspace({"sr": channel}, settings, poi="a")).model()
    result = templfit.scan(model, ["a", "b"], ranges={"a": (-0.5, 0.5), "b": (-0.3, 0.3)}, points=24, workers=1)
    a, b, c = np.meshgrid(*result.axes, np.linspace(-2, 2, 4001), indexing="ij")
    wanted = (deviance(100 * (1 + a + c**2), 200) + deviance(100 * (1 + b + 0.2 * c), 100)).min(axis=2)
    assert result.twice_delta_nll == pytest.approx(wanted, abs=2e-3)


def test_a_huge_signal_is_excluded_where_its_errors_cancel_it():
    """The factor of each bin shrinks a thousandfold, along a valley that bends."""
    signal = np.array([3000.0, 800.0])
    background = np.array([4.0, 7.0])
    samples = (
        sample(
            "signal",
            signal,
            modifier("mu", "normfactor"),
            normsys("rate", 1.3, 1 / 1.3, interpolation="exponential"),
            histosys("shape", signal * [1.2, 0.9], signal * [0.8, 1.1]),
            modifier("stat", "staterror", (0.15 * signal).tolist()),
        ),
        sample("background", background, modifier("stat", "staterror", [0.0, 0.0])),
    )
    result = templfit.hypotest(templfit.load(workspace({"sr": (background, *samples)})).model())
    widths = 0.15 * signal / (signal + background)

    def twice_nll(point):
        rate, shape, *logs = point
        factors = np.exp(logs)
        yields = factors * (background + signal * 1.3**rate * (1 + np.array([0.2, -0.1]) * shape))
        return deviance(yields, background).sum() + rate**2 + shape**2 + (((factors - 1) / widths) ** 2).sum()

    starts = [0, 0, -6, -4], [0, -4.98, -1, -5], [0, -4.99, 0, -5]
    with np.errstate(invalid="ignore"):
        lowest = min(optimize.minimize(twice_nll, start, method="Nelder-Mead", tol=1e-8).fun for start in starts)
    assert result.q == pytest.approx(lowest, rel=1e-5)
    assert result.cls < 1e-15


def test_a_best_fit_at_the_cusp_of_a_root_has_no_error():
    model = one_bin("1 + sqrt(c)", 90, [0, 10], start=1.0)
    assert templfit.fit(model).at_bound == ("c",)
    with pytest.raises(templfit.FitError, match="no impacts"):
        templfit.impacts(model)


def test_coefficients_that_cancel_far_away_give_another_piece():
    """Both sums of the two coefficients are known but for their signs, so there are four exact solutions."""
    formulas = ["1 + (1 + 0.5 * a + 0.3 * b)^2", "1 + (1 + 0.2 * a + 0.7 * b)^2"]
    settings = [{"name": name, "inits": [0.0], "bounds": [[-10, 10]]} for name in "ab"]
    channel = [2e4, 2e4], sample("all", [1e4, 1e4], modifier("f", "formula", formulas))
    pieces = templfit.interval(templfit.load(workspace({"sr": channel}, settings, poi="a")).model()).pieces["a"]
    solutions = np.linalg.solve([[0.5, 0.3], [0.2, 0.7]], [[0, 0, -2, -2], [0, -2, 0, -2]])[0]
    assert np.mean(pieces, axis=1) == pytest.approx(np.sort(solutions), abs=1e-3)


def test_a_coefficient_without_bounds_may_have_any_unit():
    pieces = templfit.interval(one_bin("1 + 5e-7 * c + 1e-13 * c^2", 1e4, [None, None], scale=1e4)).pieces["c"]
    assert np.mean(pieces, axis=1) == pytest.approx([-5e6, 0], abs=1e3)


@pytest.mark.parametrize(
    ("formula", "image"),
    [
        ("max(c, 0.05)", lambda low, high: [[0.05, high]]),
        ("abs(c)", lambda low, high: [[0, high]]),
        ("1 / c", lambda low, high: [[-math.inf, 1 / low], [1 / high, math.inf]]),
    ],
)
def test_a_formula_with_a_flat_a_kink_or_a_pole_has_the_image_of_the_region(formula, image):
    low, high = np.array(yields_at(101, 1)) / 100 - 1
    pieces = templfit.interval(one_bin("1 + c", 101, [-1, 1]), derived={"f": formula}).pieces["f"]
    assert np.array(pieces) == pytest.approx(np.array(image(low, high)), rel=1e-3, abs=1e-6)


def test_a_formula_that_ends_at_a_bound_does_not_leap_beyond_it():
    """The formula is negative only for t < -10, far outside the region."""
    samples = sample("signal", [5.0], modifier("mu", "normfactor")), sample("rest", [50.0], normsys("t", 1.05, 0.95))
    model = templfit.load(workspace({"sr": ([60], *samples)})).model()
    result = templfit.scan(model, derived={"q": "mu * (1 + 0.1 * t)"}, points=5, workers=1)
    assert result.axes[0][0] == pytest.approx(0, abs=1e-3)
    assert result.twice_delta_nll[-1] == pytest.approx(9, abs=0.02)
