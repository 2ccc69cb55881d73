"""Integrals over several observables, by terms, on grids, as the user states them, and over simulated events."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import templfit
from templfit import unbinned as u
from templfit.model.pdfs.factors import Piece

X, Y, Z, V, W = AXES = [u.Observable(name, -1, 1) for name in "xyzvw"]
A = u.Parameter("a", 0.3, -0.9, 0.9)
POINT = {"x": 0.2, "y": -0.4, "z": 0.7, "v": 0.1, "w": 0.5}


def formula(text):
    return u.Formula(u.formula(text, *AXES, A))


def bell(width, mean=0.0):
    return width * math.sqrt(2 * math.pi) * np.diff(stats.norm.cdf([-1, 1], mean, width))[0]


def series(dimensions):
    """The integral of exp(0.3 times the product of all observables)."""
    return sum(0.3**n / math.factorial(n) * (2 / (n + 1)) ** dimensions for n in range(0, 20, 2))


@pytest.mark.parametrize(
    ("text", "area"),
    [
        ("(1 + a * x * y * z * v * w)^2", 32 + 0.09 * (2 / 3) ** 5),
        ("sqrt(1 - x^2) * (2 + a * cos(pi * y / 2)) / (1 + z^2)", math.pi**2 / 4 * (4 + 1.2 / math.pi)),
        ("exp(-((x - a)^2 / 0.01^2 + y^2 + z^2 / 4) / 2 + a)", bell(0.01, 0.3) * bell(1) * bell(2) * math.exp(0.3)),
        ("exp(a * x * y * z)", series(3)),
        ("exp(a * x * y * z * v * w)", series(5)),
        ("exp(a * x * y) * (1 + z^2) + (v < a)", series(2) * 16 / 3 + 8 * 1.3),
        ("1 + 1e6 * TMath::Gaus(hypot(hypot(x - a, y - a), z - a), 0, 0.004)", 8 + 1e6 * bell(0.004) ** 3),
    ],
)
def test_a_formula_has_its_closed_integral(text, area):
    pdf = formula(text)
    point = {name: POINT[name] for name in pdf.observables}
    assert pdf.density(point) == pytest.approx(pdf.expression.expression.evaluate(POINT | {"a": 0.3}) / area, 1e-8)


def test_a_product_of_formulas_that_underflow():
    pdf = u.Product([formula("exp(-800 - x - y - z - v)"), formula("exp(v - 900)")])
    point = {name: POINT[name] for name in "xyzv"}
    assert pdf.density(point) == pytest.approx(math.exp(-0.5) / 2 / (2 * math.sinh(1)) ** 3, rel=1e-8)


def test_terms_that_cancel_are_not_integrated_apart():
    m = u.Observable("m", 5279, 5281)
    workspace = u.Formula((m - u.Parameter("centre", 5280.2, 5279, 5281)) ** 6).workspace([5279.1, 5279.2, 5280.9])
    best = templfit.fit(workspace.model(), start={"centre": 5280.1})

    def half_deviance(c):
        return 3 * np.log((1 - c) ** 7 + (1 + c) ** 7) - 6 * np.log(np.abs(np.array([-0.9, -0.8, 0.9]) - c)).sum()

    wanted = optimize.minimize_scalar(half_deviance, bounds=(-0.5, 0.5), options={"xatol": 1e-8}).x
    assert best.values["centre"] - 5280 == pytest.approx(wanted, abs=1e-4)


def angular(acceptance):
    b = u.Parameter("b", 0.1, -0.9, 0.9)
    return u.Product([u.Formula(u.formula("1 + a * x^2 * y + b * sqrt(1 - y^2) * z", X, Y, Z, A, b)), acceptance])


def test_a_histogram_acceptance_is_integrated_exactly():
    edges = [np.array([-1, -0.3, 0.4, 1]), np.linspace(-1, 1, 5), np.array([-1, 0.2, 1])]
    heights = np.random.default_rng(0).uniform(0.2, 1, (3, 4, 2))
    pdf = angular(u.MorphedHistogram([X, Y, Z], edges, heights.ravel()))
    x, y, z = edges
    primitives = [(x, y, z), (x**3 / 3, y**2 / 2, z), (x, (y * np.sqrt(1 - y**2) + np.arcsin(y)) / 2, z**2 / 2)]
    areas = np.array([np.einsum("ijk,i,j,k", heights, *map(np.diff, term)) for term in primitives])
    events = pdf.sample(2000, seed=1)
    x, y, z = (events[name] for name in "xyz")
    terms = np.array([x**0, x**2 * y, np.sqrt(1 - y**2) * z])

    def half_deviance(values):
        return 2000 * np.log(areas @ [1, *values]) - np.log([1, *values] @ terms).sum()

    wanted = optimize.minimize(half_deviance, [0, 0], method="Nelder-Mead", options={"xatol": 1e-7}).x
    best = templfit.fit(pdf.model(events))
    assert [best.values["a"], best.values["b"]] == pytest.approx(wanted, abs=2e-5)


def test_many_boxes_share_one_grid():
    corners = np.array([[-1, -0.3, 0.5, 1, 1], [0.2, 0.9, -0.6, 0.4, 1], [0.1, 1, 0.3, -0.8, 1]])
    orders = np.arange(1, 20)[:, None, None]
    terms = ((corners**orders - (-1.0) ** orders) / orders).prod(axis=1)
    wanted = (0.3 ** np.arange(19) / special.factorial(np.arange(19))) @ terms / series(3)
    assert formula("exp(a * x * y * z)").cdf(dict(zip("xyz", corners, strict=True))) == pytest.approx(wanted, abs=1e-8)


def test_a_fit_integrates_each_term_once(monkeypatch):
    pdf = angular(formula("1 - 0.3 * x^2 * z^2 + 0.2 * y"))
    model = pdf.model(pdf.sample(300))
    monkeypatch.setattr(Piece, "raw", lambda *_: pytest.fail("a term is integrated again"))
    assert templfit.fit(model).errors["a"] > 0


@pytest.mark.parametrize("count", [200, 4000])  # in the engine, and in NumPy
def test_what_is_kept_follows_a_fixed_parameter(count):
    def declared(slope):
        return u.Formula(u.formula("1 + a * exp(c * x) * y^2", X, Y, A, u.Parameter("c", slope, -2, 2, fixed=True)))

    events = declared(0.0).sample(count)
    model = declared(0.0).model(events)
    templfit.fit(model)
    moved = templfit.fit(model, fixed={"c": 0.5})
    assert moved.values["a"] == pytest.approx(templfit.fit(declared(0.5).model(events)).values["a"], abs=1e-6)


def test_a_grid_suits_derivatives_where_the_value_is_flat():
    pdf = u.Function(lambda x, y, z, a: np.exp(a * (x * y * z) ** 2), [X, Y, Z, u.Parameter("a", 0, -5, 5)])
    model = pdf.model(pdf.sample(1000))
    best = templfit.fit(model, data=templfit.asimov(model, {"a": 0}))
    assert best.values["a"] == pytest.approx(0, abs=1e-5)
    assert best.errors["a"] == pytest.approx((1000 * (1 / 125 - 1 / 729)) ** -0.5, rel=1e-5)


def test_toys_asimov_data_and_projections_in_five_dimensions():
    pdf = formula("1 + a * x + x * y * z * v * w / 10")
    events = pdf.sample(20_000, seed=3)
    assert stats.kstest(events["x"], lambda x: (x + 1) / 2 + 0.075 * (x**2 - 1)).pvalue > 0.001
    model = pdf.model({name: column[:1000] for name, column in events.items()})
    assert templfit.fit(model, data=templfit.asimov(model, {"a": -0.5})).values["a"] == pytest.approx(-0.5, abs=1e-5)
    best = templfit.fit(model)
    (panel,) = templfit.project(model, observables=["x"]).panels
    assert panel["curve"] == pytest.approx(500 * (1 + best.values["a"] * panel["x"]), rel=1e-6)


def test_a_stated_integral_is_checked_and_used_for_its_own_ranges_alone(tmp_path):
    sphere = u.Formula(u.formula("(x^2 + y^2 + z^2 < 1) * (1 + a * z^2)", X, Y, Z, A))
    shape = formula("exp(a * x)")
    with pytest.raises(templfit.InputError, match=r"its area is 2, but the integral is 2\.03"):
        u.WithIntegral(shape, 2)
    pdf = u.WithIntegral(shape, u.formula("2 * sinh(a) / a", A))
    assert pdf.integral((0, 1)) == pytest.approx(math.expm1(0.3) / (2 * math.sinh(0.3)))
    events = pdf.sample(500)
    pdf.workspace(events).save(tmp_path / "stated.json")
    wanted = optimize.brentq(lambda a: 1 / math.tanh(a) - 1 / a - events["x"].mean(), 0.01, 1)
    assert templfit.fit(templfit.load(tmp_path / "stated.json").model()).values["a"] == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(templfit.InputError, match="curved border; sampling and projections need Simulated"):
        sphere.density({"x": 0, "y": 0, "z": 0})
    ball = u.WithIntegral(sphere, 4 * math.pi / 3 * (1 + A / 5))
    assert ball.density({"x": 0, "y": 0, "z": 0}) == pytest.approx(3 / (4 * math.pi * 1.06))


RNG = np.random.default_rng(0)
TRIED = RNG.uniform(-1, 1, (2, 6000))
SIMULATED = dict(zip("xy", TRIED[:, TRIED.sum(axis=0) < 0.5], strict=True))
WEIGHTS = special.expit(2 * SIMULATED["x"])


def rate(x, y, mass, real, imag):
    return abs(1 / (x - mass + 0.3j) + (real + 1j * imag) / (y + 0.2 + 0.4j)) ** 2


def dalitz(is_fixed):
    couplings = [u.Parameter("real", 1, 0.5, 2), u.Parameter("imag", 0.5, 0, 1)]
    inputs = [u.Parameter("mass", 0.1, 0, 0.3, fixed=is_fixed), *couplings]
    pdfs = [u.Formula(rate(X, Y, *inputs), name="signal"), u.Uniform(X, name="flat")]
    return u.Simulated.of(u.Sum(pdfs, [u.Parameter("n", 800), 200]), SIMULATED, weights=WEIGHTS)


@pytest.mark.parametrize("is_fixed", [True, False])
def test_a_fit_with_simulated_events_equals_a_direct_one(is_fixed, tmp_path):
    pdf = dalitz(is_fixed)
    events = pdf.sample(seed=1)
    pdf.workspace(events).save(tmp_path / "dalitz.json")
    best = templfit.fit(templfit.load(tmp_path / "dalitz.json").model())
    names = ["n", "real", "imag", *([] if is_fixed else ["mass"])]

    def half_deviance(values):
        n, real, imag, mass = [*values, 0.1][:4]
        mean = np.average(rate(*SIMULATED.values(), mass, real, imag), weights=WEIGHTS)
        return n - np.log(n * rate(events["x"], events["y"], mass, real, imag) / mean + 200).sum()

    start = [800, 1, 0.5, 0.1][: len(names)]
    wanted = optimize.minimize(half_deviance, start, method="Nelder-Mead", options={"xatol": 1e-5, "fatol": 1e-9}).x
    for name, value in zip(names, wanted, strict=True):
        assert best.values[name] == pytest.approx(value, abs=0.005 * best.errors[name])


def test_toys_asimov_data_and_projections_have_the_acceptance():
    pdf = u.Simulated.of(formula("1 + a * x"), SIMULATED, weights=WEIGHTS)
    weights = WEIGHTS * (1 + 0.3 * SIMULATED["x"])
    events = pdf.sample(5000, seed=2)
    assert events["x"].mean() == pytest.approx(np.average(SIMULATED["x"], weights=weights), abs=0.025)
    model = pdf.model(events)
    assert templfit.fit(model, data=templfit.asimov(model, {"a": -0.4})).values["a"] == pytest.approx(-0.4, abs=1e-6)
    weights = WEIGHTS * (1 + templfit.fit(model).values["a"] * SIMULATED["x"])
    (panel,) = templfit.project(model, bins=20).panels
    wanted, edges = np.histogram(SIMULATED["x"], 20, (-1, 1), weights=weights * 5000 / weights.sum())
    assert panel["expected"] == pytest.approx(wanted, rel=1e-6)
    assert np.interp(edges[:-1] + 0.05, panel["x"], panel["curve"]) * 0.1 == pytest.approx(wanted, rel=0.05)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda pdf: u.Sum([pdf, u.Uniform(X)], fractions=[0.5]), "all its pdfs or none"),
        (lambda pdf: u.Product([pdf, u.Gaussian(X, 0, 1)]), "put the product in the Simulated"),
        (lambda pdf: u.Simulated.of(pdf, SIMULATED), "already"),
        (lambda pdf: u.Simulated.of(formula("z + 2"), SIMULATED), "no column 'z'"),
        (lambda pdf: u.Simulated.of(pdf.pdf, SIMULATED, weights=[1, 2]), "differ in length"),
        (lambda pdf: u.Simulated.of(pdf.pdf, {"x": [3], "y": [0]}), "no events inside"),
        (lambda pdf: u.Simulated.of(pdf.pdf, {"x": [np.nan], "y": [0]}), "must be finite"),
        (lambda pdf: pdf.model(SIMULATED, conditional=["y"]), "cannot be conditional"),
    ],
)
def test_what_simulated_events_cannot_do_is_refused(make, words):
    with pytest.raises(templfit.InputError, match=words):
        make(u.Simulated.of(formula("2 + a * x * y"), SIMULATED))
