"""Pdfs far in their tails, at integrable singularities, and without events."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import templfit
from templfit import unbinned as u

X = u.Observable("x", 0, 5)
Y = u.Observable("y", 0.5, 2)
NOTHING = np.zeros(0)


def formula(text):
    return lambda a: u.Formula(u.formula(text, x=X, a=a))


def slope_and_bend(model, data=None):
    """Of -ln L in the model's one parameter, at its start."""
    with np.errstate(all="ignore"):
        gradient, curvature = model.evaluate(model.parameters.inits[None], data or model.data()).derivatives(True)
    return gradient.item(), curvature.diagonal.item()


def differences(function, at, step):
    below, middle, above = (function(at + k * step) for k in (-1, 0, 1))
    return (above - below) / (2 * step), (above + below - 2 * middle) / step**2


def log_bell(x, a):
    return -((x - a) ** 2) / 2


def log_smeared_decay(x, a):
    return (a - x) / 0.5 + special.log_ndtr((x - a) / 0.3 - 0.6)


# The pdf of a parameter, its value, and the logarithm of the shape.
TAILS = {
    "gaussian below": (lambda a: u.Gaussian(X, a, 1), -200, log_bell),
    "gaussian above": (lambda a: u.Gaussian(X, a, 1), 70, log_bell),
    "bifurcated": (lambda a: u.BifurcatedGaussian(X, a, 3, 1), -12, log_bell),
    "crystal ball": (lambda a: u.CrystalBall(X, a, 1, 1.2, 3), -60, log_bell),
    "near crystal ball": (lambda a: u.CrystalBall(X, a, 1, -1.2, 3), 14, log_bell),
    "power tail": (
        lambda a: u.DoubleCrystalBall(X, a, 1, 1, 1, 2, 4, 200),
        -300,
        lambda x, a: -200 * np.log1p((x - a - 4) / 50),
    ),
    "breit wigner": (lambda a: u.BreitWigner(X, a, 0.01), 40, lambda x, a: -np.log((x - a) ** 2 + 0.01**2 / 4)),
    "voigtian": (
        lambda a: u.Voigtian(X, a, 0.1, 0.05),
        -30,
        lambda x, a: np.log(special.voigt_profile(x - a, 0.05, 0.05)),
    ),
    "johnson": (
        lambda a: u.Johnson(X, a, 1, 0.5, 12),
        -50,
        lambda x, a: log_bell(12 * np.arcsinh(x - a), -0.5) - np.log1p((x - a) ** 2) / 2,
    ),
    "late decay": (lambda a: u.Decay(X, 1 / a, bias=-900), 2, lambda x, a: -a * x),
    "early decay": (lambda a: u.Decay(X, 0.5, bias=a, resolution=0.3), 20, log_smeared_decay),
    "gamma": (lambda a: u.Gamma(X, 3, 1 / a, -900), 2, lambda x, a: 2 * np.log(x + 900) - a * x),
    "exponential": (lambda a: u.Exponential(X + 100, a), 30, lambda x, a: a * x),
    "formula": (formula("(1 + x) * exp(-(x - a)^2 / 2)"), -60, lambda x, a: np.log1p(x) + log_bell(x, a)),
    "power": (
        formula("(x + 100)^a - (x + 100)^(a - 1) * 50"),
        -400,
        lambda x, a: (a - 1) * np.log(x + 100) + np.log(x + 50),
    ),
}


def log_integral(log_shape, low, high):
    inner = low + (high - low) * np.concatenate([2.0 ** -np.arange(1, 12), 1 - 2.0 ** -np.arange(2, 12)])
    top = log_shape(inner).max()
    area = integrate.quad(lambda x: np.exp(log_shape(x) - top), low, high, points=inner, epsabs=0, epsrel=1e-11)[0]
    return top + np.log(area)


@pytest.mark.parametrize("kind", TAILS)
def test_a_far_tail_has_its_density_integrals_derivatives_and_events(kind):
    make, value, log_shape = TAILS[kind]
    pdf = make(u.Parameter("a", value))

    def log_area(a, low=0, high=5):
        return log_integral(lambda x: log_shape(x, a), low, high)

    drawn = pdf.sample(2000, seed=1)["x"]
    assert stats.kstest(drawn, pdf.cdf).pvalue > 1e-3
    events = drawn[:5]
    assert np.log(pdf.density(events)) == pytest.approx(log_shape(events, value) - log_area(value), abs=1e-7)
    assert np.log(pdf.integral((2, 3))) == pytest.approx(log_area(value, 2, 3) - log_area(value), abs=1e-6)
    model = pdf.model(events)
    wanted = differences(lambda a: 5 * log_area(a) - log_shape(events, a).sum(), value, 2e-3 * abs(value))
    assert slope_and_bend(model) == pytest.approx(wanted, rel=1e-3)
    slope, bend = slope_and_bend(model, model.expected(model.parameters.inits[None]))
    assert abs(slope) < 1e-5 * np.sqrt(bend)


@pytest.mark.parametrize(
    "make", [lambda a: u.CrystalBall(X, a, 0.2, 5, 3), formula("exp(-(x - a)^2 / 0.08)")], ids=["shape", "formula"]
)
def test_events_in_bins_far_from_the_peak_count_rightly(make):
    events = np.append(stats.norm.ppf((np.arange(200) + 0.5) / 200, 0.8, 0.2), 3.2)
    counts, edges = np.histogram(events, 10, (0, 5))

    def nll(a):
        bins = [log_integral(lambda x: log_bell(x / 0.2, a / 0.2), *ends) for ends in pairwise(edges)]
        return -counts @ (bins - special.logsumexp(bins))

    fit = templfit.fit(make(u.Parameter("a", 0.7, 0.5, 0.95)).model(events, bins=10))
    assert fit.values["a"] == pytest.approx(optimize.minimize_scalar(nll, bounds=(0.5, 0.95)).x, abs=1e-4)


@pytest.mark.parametrize("distance", [8, 14, 200])
def test_the_steep_side_of_a_landau_is_a_sliver_at_the_end(distance):
    pdf = u.Sum([u.Landau(X, 5 + distance, 1), u.Uniform(X)], fractions=[0.5])
    assert pdf.density([1, 4.9]) == pytest.approx([0.1, 0.1])
    if distance < 16:  # There ln(Landau) is -exp(-z - 1) - z / 2.
        assert 2 * pdf.density(5.0) == pytest.approx(np.exp(distance - 1), rel=2e-3)
    assert np.mean(pdf.sample(2000)["x"] > 4.99) == pytest.approx(0.5, abs=0.04)


def test_an_outlier_is_fitted_by_a_sum_that_underflows_there():
    events = np.append(np.random.default_rng(1).normal(0.5, 0.03, 300), 4.5)
    mean = u.Parameter("mean", 0.45, 0.3, 1)
    pdf = u.Sum([u.Gaussian(X, mean, 0.02), u.Gaussian(X, mean, 0.05)], fractions=[0.5])

    def nll(m):
        return -np.logaddexp(stats.norm.logpdf(events, m, 0.02), stats.norm.logpdf(events, m, 0.05)).sum()

    wanted = optimize.minimize_scalar(nll, bounds=(0.45, 0.55), options={"xatol": 1e-8}).x
    assert templfit.fit(pdf.model(events)).values["mean"] == pytest.approx(wanted, abs=1e-5)


def test_a_peak_far_from_each_events_range_is_fitted_and_drawn():
    pdf = u.Gaussian(X, u.Parameter("mean", -50, -200, 0), Y)
    widths = np.linspace(0.5, 2, 100)
    drawn = pdf.sample(given={"y": widths}, seed=2)
    reference = stats.truncnorm(50 / widths, 55 / widths, -50, widths)
    assert stats.kstest(reference.cdf(drawn["x"]), "uniform").pvalue > 1e-3
    assert pdf.density({"x": drawn["x"]}, given={"y": widths}) == pytest.approx(reference.pdf(drawn["x"]))


@pytest.mark.parametrize(("as_sum", "width"), [(False, 0.05), (True, 0.6), (True, 0.05)])
def test_toys_are_drawn_in_fit_ranges_that_hold_next_to_nothing(as_sum, width):
    peak = u.Gaussian(X, u.Parameter("mean", 0, -1, 1), width)
    pdf = u.Sum([peak, u.Gaussian(X, 0, 0.01)], fractions=[0.5]) if as_sum else peak
    reference = stats.truncnorm(4 / width, 5 / width, 0, width)
    model = pdf.model(reference.ppf((np.arange(3000) + 0.5) / 3000), ranges={"x": (4, 5)})
    assert templfit.fit(model).values["mean"] == pytest.approx(0, abs=0.01)
    toy = model.draw(model.parameters.inits[None], [np.random.default_rng(3)], 1).event_sets[0]
    assert stats.kstest(toy.columns["x"], reference.cdf).pvalue > 1e-3


# The pdf of a parameter, its value, and a primitive of the shape.
POLES = {
    "gamma": (lambda a: u.Gamma(X, a, 2), 0.02, lambda x, a: special.gammainc(a, x / 2)),
    "shifted gamma": (lambda a: u.Gamma(X, a, 2, 1), 0.3, lambda x, a: special.gammainc(a, np.maximum(x - 1, 0) / 2)),
    "argus": (lambda a: u.Argus(X, 5, -1, a - 1), 0.4, lambda x, a: -special.gammainc(a, 1 - (x / 5) ** 2)),
    "steep power": (formula("x^(a - 1) * exp(-x / 2)"), 0.05, lambda x, a: special.gammainc(a, x / 2)),
    "chi-square": (formula("exp(-x / a) / sqrt(x / a)"), 2, lambda x, a: special.gammainc(0.5, x / a)),
    "beta": (formula("(x * (5 - x))^(a - 1)"), 0.3, lambda x, a: special.betainc(a, a, x / 5)),
    "inside": (formula("x * abs(x^2 - 2)^(a - 1)"), 0.3, lambda x, a: np.sign(x * x - 2) * abs(x * x - 2) ** a),
    "one side": (formula("(x > 1) * abs(x - 1)^(a - 1)"), 0.5, lambda x, a: np.maximum(x - 1, 0) ** a),
    "logarithm": (formula("a - log(x / 5)"), 1, lambda x, a: a * x + x - special.xlogy(x, x / 5)),
    "just outside": (formula("(x + 1e-12)^(a - 1)"), 0.1, lambda x, a: (x + 1e-12) ** a),
}


@pytest.mark.parametrize("kind", POLES)
def test_a_pole_has_its_integrals_derivatives_and_events(kind):
    make, value, primitive = POLES[kind]
    pdf = make(u.Parameter("a", value))

    def cdf(x, a=value):
        return (primitive(x, a) - primitive(0.0, a)) / (primitive(5.0, a) - primitive(0.0, a))

    edges = np.array([0, 1e-60, 1e-9, 0.7, 1.2, 3, 5 - 1e-5, 5])
    assert pdf.cdf(edges) == pytest.approx(cdf(edges), abs=1e-8)
    drawn = pdf.sample(20_000, seed=1)["x"]
    assert stats.kstest(drawn, cdf).pvalue > 1e-3
    counts, edges = np.histogram(drawn, [0, 1.2, 2, 4, 5])
    wanted = optimize.minimize_scalar(
        lambda a: -counts @ np.log(np.diff(cdf(edges, a))), bounds=(value / 2, 2 * value), options={"xatol": 1e-9}
    ).x
    bend = differences(lambda a: -counts @ np.log(np.diff(cdf(edges, a))), wanted, 1e-3 * wanted)[1]
    fit = templfit.fit(pdf.model(drawn, bins=edges))
    assert fit.values["a"] == pytest.approx(wanted, abs=0.01 / np.sqrt(bend))
    assert fit.errors["a"] == pytest.approx(1 / np.sqrt(bend), rel=1e-3)
    model = pdf.model(drawn)
    slope, bend = slope_and_bend(model, model.expected(model.parameters.inits[None]))
    assert abs(slope) < 1e-3 * np.sqrt(bend)
    assert abs(slope_and_bend(model)[0]) < 4 * np.sqrt(bend)


def test_a_pole_is_drawn_with_conditions():
    scales = np.linspace(0.5, 2, 300)
    drawn = u.Gamma(X, 0.05, Y).sample(given={"y": scales}, seed=1)["x"]
    levels = special.gammainc(0.05, drawn / scales) / special.gammainc(0.05, 5 / scales)
    assert stats.kstest(levels, "uniform").pvalue > 1e-3


def test_a_pole_is_convolved():
    def smeared(x):
        def smooth_part(t):
            return np.exp(-t) * stats.norm.pdf(x - 1 - t, 0, 0.3)

        return integrate.quad(smooth_part, 0, 12, weight="alg", wvar=(-0.8, 0))[0]

    at_pole, beyond = u.Convolution(X, [u.Gamma(X, 0.2, 1, 1), u.Gaussian(X, 0, 0.3)]).density([1, 3])
    assert at_pole / beyond == pytest.approx(smeared(1) / smeared(3), rel=1e-5)


@pytest.mark.parametrize("text", ["a / x", "abs(x - 2)^(-1.2 * a)"])
def test_a_pole_without_an_integral_is_refused(text):
    with pytest.raises(templfit.InputError, match="not a number"):
        formula(text)(1.0).sample(10)


SIGNAL = u.Parameter("s", 1, 0, 50)
BACKGROUND = u.Exponential(X, u.Parameter("c", -0.1, -2, 2))
YIELDS = [SIGNAL, u.Parameter("b", 2, 0, 50)]
SEARCH = u.Sum([u.Gaussian(X, 2.5, 0.1), BACKGROUND], YIELDS)
BOTH_EMPTY = {"x": NOTHING, "y": NOTHING}
EMPTY = {
    "plain": (SEARCH, NOTHING, {}),
    "all outside": (SEARCH, [0.2], {"ranges": {"x": (1, 4)}}),
    "product": (u.Product([SEARCH, u.Uniform(Y)]), BOTH_EMPTY, {"ranges": {"x": (1, 4)}}),
    "conditional": (u.Sum([u.Gaussian(X, 2.5, Y), BACKGROUND], YIELDS), BOTH_EMPTY, {"conditional": [Y]}),
    "simultaneous": (
        u.Simultaneous(u.Category("region", ["a", "b"]), {"a": SEARCH, "b": BACKGROUND}),
        {"a": NOTHING, "b": NOTHING},
        {},
    ),
}


@pytest.mark.parametrize("kind", EMPTY)
def test_no_events_give_the_closed_forms_of_counting_nothing(kind):
    pdf, data, options = EMPTY[kind]
    model = pdf.model(data, poi="s", **options)
    # -ln L = s + b, so that q = 2 s for the data and for the Asimov data, and CLs = 2 (1 - Phi(sqrt(q))).
    assert templfit.interval(model, "s").intervals["s"] == pytest.approx((0, 0.5), abs=1e-3)
    assert templfit.hypotest(model, 2).cls == pytest.approx(2 * stats.norm.sf(2), rel=1e-3)
    assert templfit.upper_limit(model).observed == pytest.approx(stats.norm.isf(0.025) ** 2 / 2, rel=1e-3)
    toys = model.draw(model.parameters.inits[None], [np.random.default_rng(1)], 1)
    assert len(toys.event_sets[0]) < 15


@pytest.mark.parametrize("scale", [1e-9, 1, 1e3])
def test_a_weighted_histogram_may_have_empty_bins(scale):
    events = stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 2.5, 0.4)
    weights = scale * np.random.default_rng(0).uniform(0.6, 1.4, 2000)
    fit = templfit.fit(u.Gaussian(X, 2.5, u.Parameter("sigma", 0.5, 0.1, 2)).model(events, weight=weights, bins=25))
    assert fit.values["sigma"] == pytest.approx(0.4, abs=0.005)
    assert fit.errors["sigma"] == pytest.approx(0.4 / np.sqrt(2 * 2000), rel=0.1)


def test_a_projection_shows_a_part_of_the_range():
    events = np.linspace(0.05, 4.95, 50)
    model = u.Gaussian(X, u.Parameter("mean", 2, 0, 5), 2).model(events)
    (panel,) = templfit.project(model, ranges={"x": (1, 3)}, bins=4).panels
    assert panel["edges"] == pytest.approx([1, 1.5, 2, 2.5, 3])
    assert panel["data"] == pytest.approx([5] * 4)
    assert panel["expected"] == pytest.approx(
        50 * np.diff(stats.truncnorm.cdf(panel["edges"], -1.25, 1.25, 2.5, 2)), 1e-3
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: SEARCH.model([1.0], ranges=[(0, 1), (2, 3)]), "ranges"),
        (lambda: SEARCH.model([1.0], constraints=3), "constraints"),
        (lambda: SEARCH.model([1.0], chi2="no"), "chi2"),
        (lambda: u.Histogram.of(X, np.histogram2d([1], [1])), "each axis"),
        (lambda: templfit.project(SEARCH.model([1.5], ranges={"x": (1, 2)}), ranges={"x": (3, 4)}), "fit ranges"),
    ],
)
def test_a_wrong_option_is_named(call, words):
    with pytest.raises(templfit.InputError, match=words):
        call()
