"""Unions of boxes, and infinite ranges."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import templfit
from templfit import unbinned as u

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the")

X = u.Observable("x", 0, 4)
Y = u.Observable("y", 0, 4)
CORNER = [{"x": (0, 1)}, {"y": (0, 2), "x": (0, 3)}]  # They overlap.
LINE = u.Observable("x", -np.inf, np.inf)
HALF_LINE = u.Observable("x", 2, np.inf)

spans = st.lists(st.integers(0, 4), min_size=2, max_size=2, unique=True).map(sorted)


def slopes(extended=False):
    pdf = u.Product([u.Exponential(X, u.Parameter("c", -0.5, -3, 1)), u.Exponential(Y, -0.2)])
    return u.Extended(pdf, u.Parameter("n", 800, 0, 5000)) if extended else pdf


def cells(c):
    """The probability of each unit square."""
    along_x, along_y = (np.diff(np.exp(slope * np.arange(5))) / np.expm1(4 * slope) for slope in (c, -0.2))
    return np.outer(along_x, along_y)


def in_corner(c):
    return cells(c)[0].sum() + cells(c)[1:3, :2].sum()


def is_in_corner(events):
    return (events["x"] <= 1) | ((events["x"] <= 3) & (events["y"] <= 2))


@settings(max_examples=12)
@given(st.lists(st.tuples(spans, spans), min_size=1, max_size=5))
def test_overlaps_count_once(boxes):
    covered = np.zeros((4, 4), bool)
    for x, y in boxes:
        covered[slice(*x), slice(*y)] = True
    assert slopes().integral([{"x": x, "y": y} for x, y in boxes]) == pytest.approx(cells(-0.5)[covered].sum())


def test_a_density_in_a_union_follows_its_cross_section():
    x = np.array([0.5, 1.0, 2.0, 3.5])
    lower = cells(-0.5)[:, :2].sum()
    wanted = stats.truncexpon.pdf(x, 2, scale=2) * [1, lower, lower, 0]
    assert slopes().density({"x": x}, ranges=CORNER) == pytest.approx(wanted)


def test_a_fit_to_a_union_equals_the_closed_form(tmp_path):
    events = slopes().sample(800, seed=1)
    x = events["x"][is_in_corner(events)]

    def nll(c):
        return -np.sum(c * x + np.log(c / np.expm1(4 * c) / in_corner(c)))

    c = optimize.minimize_scalar(nll, bounds=(-2, -0.01), options={"xatol": 1e-8}).x
    slopes(extended=True).workspace(events, ranges=CORNER).save(tmp_path / "corner.json")
    model = templfit.load(tmp_path / "corner.json").model()
    best = templfit.fit(model)
    assert (best.values["c"], best.values["n"]) == pytest.approx((c, len(x) / in_corner(c)), rel=1e-4)
    for panel in templfit.project(model).panels:
        assert np.nansum(panel["expected"]) == pytest.approx(len(x), rel=1e-4)


def test_simulated_data_lie_in_the_union():
    model = slopes(extended=True).model(slopes().sample(50, seed=1), ranges=CORNER)
    asimov = templfit.asimov(model)
    best = templfit.fit(model, data=asimov, start={"c": -1, "n": 500})
    assert (best.values["c"], best.values["n"]) == pytest.approx((-0.5, 800), rel=1e-4)
    toy = templfit.generate(model, toys=1, seed=1)[0]
    assert is_in_corner(toy["data"]).all()
    assert len(toy["data"]["x"]) == pytest.approx(800 * in_corner(-0.5), abs=100)
    with pytest.raises(templfit.InputError, match="does not hold all"):
        templfit.fit(slopes(extended=True).model(toy["data"], ranges={"x": (0, 3)}), data=toy)


def test_a_binned_fit_leaves_out_the_bins_beyond_a_union():
    counts = 800 * cells(-0.7)
    counts[3] = counts[1:, 2:] = 0
    x, y = np.meshgrid(np.arange(4) + 0.5, np.arange(4) + 0.5, indexing="ij")
    events = {"x": x.ravel(), "y": y.ravel()}
    model = slopes(extended=True).model(events, weight=counts.ravel(), frequencies=True, bins=4, ranges=CORNER)
    assert templfit.fit(model).values["c"] == pytest.approx(-0.7, abs=1e-4)


@pytest.mark.parametrize(
    ("pdf", "reference"),
    [
        (u.Gaussian(LINE, 5279, 10), stats.norm(5279, 10)),
        (u.BreitWigner(LINE, 3, 2), stats.cauchy(3, 1)),
        (u.CrystalBall(LINE, 1, 0.5, 1.2, 1.5), stats.crystalball(1.2, 1.5, 1, 0.5)),
        (u.Exponential(HALF_LINE, -0.4), stats.expon(2, 2.5)),
        (u.Gamma(HALF_LINE, 3, 2, 2), stats.gamma(3, 2, 2)),
        (u.Decay(LINE, 2, resolution=0.5), stats.exponnorm(4, 0, 0.5)),
        (u.Formula(HALF_LINE**-2.5), stats.pareto(1.5, scale=2)),
        (u.Formula(u.formula("exp(-(x - 5279)^2 / 200)", LINE)), stats.norm(5279, 10)),
        (u.Hypatia(LINE, -2, 0, 0, 2, 0, 1e4, 5, 1e4, 5), stats.t(4)),
    ],
    ids=lambda item: getattr(item, "kind", ""),
)
def test_a_shape_on_an_infinite_range_equals_scipys(pdf, reference):
    x = reference.ppf([0.01, 0.3, 0.8, 0.999])
    assert pdf.density(x) == pytest.approx(reference.pdf(x), rel=1e-7)
    assert pdf.integral((x[2], np.inf)) == pytest.approx(0.2, rel=1e-7)
    assert stats.kstest(pdf.sample(1000, seed=2)["x"], reference.cdf).pvalue > 1e-3


def test_a_lifetime_without_an_upper_end_is_the_mean(tmp_path):
    times = 2 + np.random.default_rng(1).exponential(3, 500)
    u.Exponential(HALF_LINE, -1 / u.Parameter("tau", 1, 0.1, 9)).workspace(times).save(tmp_path / "tau.json")
    model = templfit.load(tmp_path / "tau.json").model()
    best = templfit.fit(model)
    tau = times.mean() - 2
    assert (best.values["tau"], best.errors["tau"]) == pytest.approx((tau, tau / np.sqrt(500)), rel=1e-4)
    assert templfit.fit(model, data=templfit.asimov(model, {"tau": 5})).values["tau"] == pytest.approx(5, rel=1e-4)
    (panel,) = templfit.project(model).panels
    assert times.max() < panel["edges"][-1] < 1.1 * times.max()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: u.Uniform(LINE).density(1), "finite integral"),
        (lambda: u.Exponential(LINE, -1).sample(5), "finite integral"),
        (lambda: u.CrystalBall(LINE, 0, 1, 1, 1).model([1.0]), "finite integral"),
        (lambda: u.Sum([u.Gaussian(LINE, 0, 1), u.Uniform(LINE)], [5, u.Parameter("b")]).model([1.0]), "uniform"),
        (lambda: u.Chebychev(HALF_LINE, [0.1]), "finite range"),
        (lambda: u.Gaussian(LINE, 0, 1).model([1.0], bins=5), "finite ranges"),
        (lambda: u.Gamma(HALF_LINE, 2, 1, u.Parameter("mu", 3)).model([4.0]), "moves an edge"),
        (lambda: slopes().model({"x": [1], "y": [1]}, ranges=CORNER, conditional=["y"]), "conditional"),
        (lambda: slopes().integral([{"x": (0, 1)}, {"z": (0, 1)}]), "no observable 'z'"),
    ],
)
def test_a_mistake_is_named(make, words):
    with pytest.raises(templfit.InputError, match=words):
        make()
