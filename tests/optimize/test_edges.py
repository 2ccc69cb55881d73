"""Parameters that move a step, a kink or an end point of a pdf."""

import numpy as np
import pytest
from scipy import optimize, stats

import templfit
from templfit import unbinned as u

X = u.Observable("x", 0, 10)
BORDERS = np.linspace(-4, 4, 17)
CONTENTS = np.diff(stats.norm.cdf(BORDERS)) + 1e-3
HEIGHTS = np.concatenate([[0], CONTENTS / CONTENTS.sum() / 0.5, [0]])


def formula(text, *parameters):
    return u.Formula(u.formula(text, X, *parameters))


def on_flat_background(pdf):
    return u.Sum([pdf, u.Uniform(X)], fractions=[u.Parameter("f", 0.5, 0, 1)])


def both_sides(places):
    return np.concatenate([places - 1e-11, places + 1e-11])


def profiled_over_fraction(signal):
    """-ln L for each row of signal densities, on a flat background, at the best fraction."""
    low, high = np.zeros((len(signal), 1)), np.ones((len(signal), 1))
    for _ in range(30):
        fraction = (low + high) / 2
        densities = fraction * signal + (1 - fraction) * 0.1
        rises = ((signal - 0.1) / densities).sum(axis=1, keepdims=True) > 0
        low, high = np.where(rises, fraction, low), np.where(rises, high, fraction)
    return -np.log(densities).sum(axis=1)


def simplex(function, start):
    return optimize.minimize(function, start, method="Nelder-Mead", tol=1e-8)


A, B = u.Parameter("a", 3.1, 1, 9), u.Parameter("b", 1.3, 0.1, 5)
RESOLUTION = u.Gaussian(X, 0, 0.5)
EDGED = {
    "ramp": formula("(x - a) * (x > a) * (x < a + b^2)", A, B),
    "root": formula("sqrt(max(a * b - x, 0))", A, B),
    "histogram": u.Histogram((X - A) / B, BORDERS, CONTENTS),
    "function": u.Function(lambda x, a, b: np.heaviside(x - a, 1) * np.exp(-x / b) + np.floor(x / a), [X, A, B]),
    "product": u.Product([u.Exponential(X, -B), formula("x > a", A)]),
    "smeared end": u.Convolution(X, [u.Argus(X, A * B, -B), RESOLUTION]),
    "box as the resolution": u.Convolution(X, [u.Gaussian(X, A, 0.5), formula("abs(x) < b", B)]),
    "morph": u.MomentMorph(X, [u.Histogram(X - A, BORDERS / k, CONTENTS) for k in (2, 3)], B, [1, 2]),
}


@pytest.mark.parametrize("name", EDGED)
def test_derivatives_follow_an_edge(name):
    model = EDGED[name].model({"x": [3.25, 3.33]})
    steps = 1e-5 * np.eye(2)
    with np.errstate(all="ignore"):
        gradient, curvature = model.evaluate(model.parameters.inits[None], model.data()).derivatives(True)
        above, below = (model.evaluate(model.parameters.inits + side * steps, model.data()) for side in (1, -1))
        bends = (above.gradient() - below.gradient()).diagonal() / 2e-5
    np.testing.assert_allclose(gradient[0], (above.value - below.value) / 2e-5, atol=1e-4)
    np.testing.assert_allclose(curvature.diagonal[0], bends, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("start", [3, 9, 15], ids=["leaves events out", "is too wide", "is outside the range"])
def test_the_end_of_a_uniform_lies_at_the_last_event(start):
    events = np.random.default_rng(1).uniform(0, 7, 200)
    best = templfit.fit(formula("x < a", u.Parameter("a", start, 1, 20)).model({"x": events}))
    assert best.values["a"] == pytest.approx(events.max(), abs=1e-7)
    # The likelihood falls like an exponential with the mean a / n.
    assert best.errors["a"] == pytest.approx(np.sqrt(2) * events.max() / 200, rel=0.1)


def test_the_interval_of_an_end_is_one_sided():
    events = np.random.default_rng(1).uniform(0, 7, 200)
    found = templfit.interval(formula("x < a", u.Parameter("a", 8, 1, 10)).model({"x": events}), "a")
    assert found.intervals["a"] == pytest.approx(events.max() * np.exp([0, 0.5 / 200]), abs=1e-5)


def test_a_tight_constraint_pulls_an_end_away_from_the_last_event():
    events = np.random.default_rng(1).uniform(0, 7, 50)
    model = formula("x < a", u.Parameter("a", events.max(), 1, 10, sigma=0.002, auxdata=[7.2])).model({"x": events})
    # The root of 50 / a + (a - 7.2) / sigma^2.
    assert templfit.fit(model).values["a"] == pytest.approx(3.6 + np.sqrt(3.6**2 - 50 * 0.002**2), abs=1e-6)


def test_a_centre_and_a_width_find_both_ends():
    events = np.random.default_rng(2).uniform(2, 7, 200)
    box = formula("abs(x - c) < w", u.Parameter("c", 4, 0, 10), u.Parameter("w", 1, 0.1, 20))
    best = templfit.fit(box.model({"x": events}))
    assert best.values["c"] - best.values["w"] == pytest.approx(events.min(), abs=1e-6)
    assert best.values["c"] + best.values["w"] == pytest.approx(events.max(), abs=1e-6)


def test_a_weak_window_is_found_far_from_its_start():
    rng = np.random.default_rng(3)
    events = np.append(rng.uniform(6, 7, 20), rng.uniform(0, 10, 200))
    window = u.Function(lambda x, a: np.where((x > a) & (x < a + 1), 1.0, 0.0), [X, u.Parameter("a", 2, 0, 9)])
    starts = both_sides(np.append(events, events - 1)).clip(0, 9)[:, None]
    lowest = profiled_over_fraction(1.0 * ((events > starts) & (events < starts + 1))).min()
    assert templfit.fit(on_flat_background(window).model({"x": events})).twice_nll == pytest.approx(
        2 * lowest, abs=1e-4
    )


def test_a_scale_uncertainty_widens_the_error_of_a_step():
    rng = np.random.default_rng(4)
    events = np.append(rng.uniform(0, 6, 400), rng.uniform(0, 10, 100))
    step = formula("x < m * (1 + 0.03 * scale)", u.Parameter("m", 5.2, 3, 9), u.Parameter("scale", 0, -5, 5, sigma=1))
    best = templfit.fit(on_flat_background(step).model({"x": events}))
    ends = both_sides(events[np.abs(events - 6) < 1])[:, None]
    end = ends[profiled_over_fraction((events < ends) / ends).argmin(), 0]
    assert best.values["m"] == pytest.approx(end, abs=1e-4)
    assert best.errors["m"] == pytest.approx(0.03 * end, rel=0.05)
    assert best.errors["scale"] == pytest.approx(1, abs=0.01)


def test_the_shift_of_a_stepped_histogram_is_the_lowest_of_all_steps():
    events = np.random.default_rng(5).normal(5, 1, 300)
    model = u.Histogram(X - u.Parameter("shift", 4.5, 4, 6), BORDERS, CONTENTS).model({"x": events})
    shifts = np.sort(both_sides((events[:, None] - BORDERS).ravel()))
    shifts = shifts[np.abs(shifts - 5) < 0.4]
    values = -2 * np.log(HEIGHTS[np.searchsorted(BORDERS, events - shifts[:, None])]).sum(axis=1)
    assert templfit.fit(model).twice_nll == pytest.approx(values.min(), abs=1e-6)


def test_the_cusp_of_a_laplace_density_lies_at_the_median():
    events = np.random.default_rng(6).laplace(5, 0.3, 301)
    best = templfit.fit(formula("exp(-abs(x - m) / 0.3)", u.Parameter("m", 4, 1, 9)).model({"x": events}))
    assert best.values["m"] == pytest.approx(np.median(events), abs=1e-5)
    assert best.errors["m"] == pytest.approx(0.3 / np.sqrt(301), rel=0.4)


def test_an_end_point_under_a_peak_passes_its_false_minima():
    rng = np.random.default_rng(7)
    events = np.append(stats.argus.rvs(2, scale=8, size=400, random_state=rng), rng.normal(7.2, 0.4, 100))
    shapes = [u.Argus(X, u.Parameter("end", 7, 6, 10), -2), u.Gaussian(X, 7.2, 0.4)]
    best = templfit.fit(u.Sum(shapes, fractions=[0.8]).model({"x": events}))
    ends = np.linspace(6, 10, 2001)[:, None]
    densities = 0.8 * stats.argus.pdf(events, 2, scale=ends) + 0.2 * stats.norm.pdf(events, 7.2, 0.4)
    assert best.twice_nll == pytest.approx(-2 * np.log(densities).sum(axis=1).max(), abs=0.01)


def test_a_smeared_box_matches_its_closed_form():
    rng = np.random.default_rng(8)
    events = rng.uniform(3, 7, 400) + rng.normal(0, 0.5, 400)
    pdf = u.Convolution(X, [formula("abs(x - 5) < a", u.Parameter("a", 2.6, 1, 5)), RESOLUTION])

    def value(a):
        return -np.log((stats.norm.cdf(events, 5 - a, 0.5) - stats.norm.cdf(events, 5 + a, 0.5)) / a).sum()

    a = simplex(value, [2.0]).x[0]
    best = templfit.fit(pdf.model({"x": events}))
    assert best.values["a"] == pytest.approx(a, abs=1e-4)
    assert best.errors["a"] == pytest.approx(1e-3 / np.sqrt(value(a + 1e-3) - 2 * value(a) + value(a - 1e-3)), rel=1e-3)


def test_a_step_is_fitted_in_bins():
    rng = np.random.default_rng(9)
    events = np.append(rng.uniform(0, 6.2, 500), rng.uniform(0, 10, 500))
    borders = np.linspace(0, 10, 21)
    counts = np.histogram(events, borders)[0]

    def value(point):
        fraction, end = point
        return -counts @ np.log(fraction * np.diff(borders.clip(0, end)) / end + (1 - fraction) / 20)

    lowest = min((simplex(value, [0.5, end]) for end in (5.75, 6.25, 6.75)), key=lambda found: found.fun)
    best = templfit.fit(on_flat_background(formula("x < a", u.Parameter("a", 3, 1, 10))).model({"x": events}, bins=20))
    assert [best.values["f"], best.values["a"]] == pytest.approx(lowest.x, abs=1e-4)


def test_yields_have_errors_where_a_step_jumps():
    rng = np.random.default_rng(9)
    events = np.append(rng.uniform(0, 6.2, 500), rng.uniform(0, 10, 500))
    step = formula("x < 6 * (a > 3) + (a > 5) / 4", u.Parameter("a", 3, 1, 10))
    pdf = u.Sum([step, u.Uniform(X)], [u.Parameter(name, 400, 0, 2000) for name in "sb"])
    assert "1000 ± 32" in str(templfit.yields(pdf.model({"x": events}, bins=20)))


def test_a_comparison_of_a_parameter_with_a_number_is_fitted():
    events = np.random.default_rng(10).normal(5, 1, 100)
    mean = u.formula("3 + 2 * (k > 1) + (k > 2)", u.Parameter("k", 0.5, 0, 3))
    assert 1 < templfit.fit(u.Gaussian(X, mean, 1).model({"x": events})).values["k"] <= 2


def test_a_function_without_a_derivative_in_x_may_have_a_step():
    events = np.random.default_rng(11).uniform(0, 7, 100)
    pdf = u.Function(lambda x, a: np.interp(x, [0, 10], [1, 2]) * (x < a), [X, u.Parameter("a", 9, 1, 10)])
    assert templfit.fit(pdf.model({"x": events})).values["a"] == pytest.approx(events.max(), abs=1e-3)


def test_an_edge_may_depend_on_a_conditional_observable():
    rng = np.random.default_rng(12)
    y = u.Observable("y", 2, 10)
    events = {"y": rng.uniform(2, 10, 50)}
    events["x"] = events["y"] * rng.uniform(0, 0.7, 50)
    pdf = formula("x < a * y", y, u.Parameter("a", 0.9, 0.1, 1))
    best = templfit.fit(pdf.model(events, conditional=["y"]))
    ratio = (events["x"] / events["y"]).max()
    assert best.values["a"] == pytest.approx(ratio, abs=1e-7)
    assert best.twice_nll == pytest.approx(2 * np.log(ratio * events["y"]).sum(), abs=1e-5)


def test_the_region_of_a_jagged_likelihood_has_all_its_pieces():
    events = np.random.default_rng(5).normal(5, 1, 300)
    model = u.Histogram(X - u.Parameter("shift", 4.5, 4, 6), BORDERS, CONTENTS).model({"x": events})
    shifts = np.sort(both_sides((events[:, None] - BORDERS).ravel()))
    shifts = shifts[np.abs(shifts - 5) < 0.4]
    values = -2 * np.log(HEIGHTS[np.searchsorted(BORDERS, events - shifts[:, None])]).sum(axis=1)
    ends = shifts[1:][np.diff(values < values.min() + 1)]
    assert len(ends) > 2
    assert np.ravel(templfit.interval(model, "shift").pieces["shift"]) == pytest.approx(ends, abs=1e-5)
