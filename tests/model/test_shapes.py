"""Every pdf integrates to 1, has the derivatives of its values, and is sampled as its CDF says."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import matrix_of
from scipy import integrate, special, stats
from shapes import SHAPES, X, shape

import templfit
from templfit import unbinned as u
from templfit.model.pdfs.table import BUILT_IN

each_shape = pytest.mark.parametrize("kind", SHAPES)
values = st.lists(st.floats(1.0, 2.0), min_size=4, max_size=4)


def test_every_type_is_tested():
    """A sum over simulated events is no smooth density, and has tests of its own."""
    assert {cls.kind for cls in BUILT_IN} - SHAPES.keys() == {"simulated"}


@each_shape
@settings(max_examples=3)
@given(values)
def test_the_density_integrates_to_the_cdf_and_to_one(kind, numbers):
    pdf, edges = shape(kind, numbers), np.linspace(0.5, 9.5, 901)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    parts = pdf.density({"x": (edges[:-1, None] + 0.005 * (nodes + 1)).ravel()}).reshape(-1, 4) @ weights * 0.005
    assert parts.sum() == pytest.approx(1, abs=1e-5)
    assert pdf.cdf({"x": edges[100::100]}) == pytest.approx(parts.cumsum()[99::100], abs=1e-5)
    assert pdf.integral({"x": [(1, 3), (2, 4), (7, 8)]}) == pytest.approx(
        parts[50:350].sum() + parts[650:750].sum(), abs=1e-5
    )


@each_shape
@settings(max_examples=2)
@given(values, st.booleans())
def test_derivatives_match_finite_differences(kind, numbers, in_ranges):
    pdf = shape(kind, numbers)
    ranges = {"ranges": {"x": [(0.5, 4), (5, 9.5)]}} if in_ranges else {}
    model = pdf.model(pdf.sample(40, seed=1), **ranges)
    x, size = model.parameters.inits[None] + 0.00123, model.parameters.size
    x[:, list(model.parameters.discrete)] = 0
    free = [k for k in range(size) if k not in model.parameters.discrete]
    with np.errstate(all="ignore"):
        gradient, curvature = model.evaluate(x, model.data()).derivatives(True)
        steps = 1e-5 * np.eye(size)[free]
        assert np.isfinite(model.evaluate(x, model.data()).value).all()
        if free:
            up, down = (model.evaluate(x + side * steps, model.data()) for side in (1, -1))
            assert gradient[0, free] == pytest.approx((up.value - down.value) / 2e-5, rel=1e-5, abs=1e-4)
            hessian = (up.gradient() - down.gradient()) / 2e-5
            exact = matrix_of(curvature, 1 + 2 * np.abs(hessian).sum())[free]
            assert exact == pytest.approx(hessian, rel=1e-4, abs=2e-3)


@each_shape
@settings(max_examples=2)
@given(values)
def test_samples_follow_the_cdf(kind, numbers):
    pdf = shape(kind, numbers)
    drawn = pdf.sample(4000, seed=3)
    for name in pdf.observables - {"tag", "mixed"}:
        edges = np.quantile(drawn[name], np.linspace(0.02, 0.98, 25))
        assert np.abs(pdf.cdf({name: edges}) - np.linspace(0.02, 0.98, 25)).max() < 1.95 / np.sqrt(4000)
    if "tag" in drawn:
        chosen = (drawn["tag"] == 1) & (drawn["x"] < 4)
        assert chosen.mean() == pytest.approx(pdf.integral({"tag": "plus", "x": (0, 4)}), abs=0.03)


@pytest.mark.parametrize(
    ("pdf", "reference"),
    [
        (u.Gaussian(X, 4, 1.3), stats.norm(4, 1.3)),
        (u.Gaussian(X, -20, 2), stats.truncnorm(10.25, 14.75, -20, 2)),
        (u.BreitWigner(X, 4, 1), stats.cauchy(4, 0.5)),
        (u.Exponential(X, -0.4), stats.expon(0, 2.5)),
        (u.CrystalBall(X, 5, 0.7, 1.2, 3), stats.crystalball(1.2, 3, 5, 0.7)),
        (u.Johnson(X, 4, 1.5, 0.7, 1.2), stats.johnsonsu(0.7, 1.2, 4, 1.5)),
        (u.LogNormal(X, 3, 1.5), stats.lognorm(np.log(1.5), 0, 3)),
        (u.Gamma(X, 0.7, 2, 0.4), stats.gamma(0.7, 0.4, 2)),
        (u.Gamma(X, 400, 0.01), stats.gamma(400, 0, 0.01)),
        (u.Argus(X, 9, -2), stats.argus(2, 0, 9)),
        (u.Decay(X, 2, bias=2, resolution=0.5), stats.exponnorm(4, 2, 0.5)),
        (u.Novosibirsk(X, 4, 1.3, 0), stats.norm(4, 1.3)),
        (u.Convolution(X, [u.Gaussian(X, 9, 0.3), u.Gaussian(X, 0.2, 0.4)]), stats.norm(9.2, 0.5)),
        (u.Convolution(X, [u.Gaussian(X, 5, 1), u.Gaussian(X, 0, 0.003)]), stats.norm(5, np.hypot(1, 0.003))),
    ],
    ids=lambda item: getattr(item, "kind", ""),
)
def test_a_shape_equals_scipys(pdf, reference):
    x, inside = np.linspace(0.5, 9.5, 40), reference.sf(0.5) - reference.sf(9.5)
    assert pdf.density(x) == pytest.approx(reference.pdf(x) / inside, rel=1e-5, abs=1e-9)


def test_landau_equals_its_integral():
    def landau(z):
        return integrate.quad(lambda t: np.exp(-t * np.log(t) - z * t) * np.sin(np.pi * t), 0, 60, limit=300)[0]

    z = np.array([-2.5, -1, 0.3, 4, 40])
    density = u.Landau(u.Observable("z", -4, 50), 0, 1).density(z)
    assert density / density[2] == pytest.approx(np.array(list(map(landau, z))) / landau(0.3), rel=1e-6)


def test_a_conditional_product_projects_and_slices():
    wide = u.Observable("y", -30, 30)
    pdf = u.Product([u.Gaussian(X, 5 + 0.3 * wide, 0.4), u.Gaussian(wide, 0, 1)], [[wide], []])
    x = np.linspace(4, 6, 5)
    assert pdf.density({"x": x}) == pytest.approx(stats.norm.pdf(x, 5, 0.5))
    assert pdf.density({"x": x}, given={"y": 1}) == pytest.approx(stats.norm.pdf(x, 5.3, 0.4))
    above = stats.norm.sf(0, 1.2 * (x - 5), 0.8)
    assert pdf.density({"x": x}, ranges={"y": (0, 30)}) == pytest.approx(stats.norm.pdf(x, 5, 0.5) * above)


@pytest.mark.parametrize("as_formula", [False, True])
def test_a_narrow_peak_on_a_flat_background_is_sampled(as_formula):
    x, mean = u.Observable("x", 0, 1000), u.Parameter("mean", 371.3)
    text = f"0.1 * exp(-((x - mean) / 0.001)^2 / 2) / {0.001 * np.sqrt(2 * np.pi)} + 0.9 / 1000"
    summed = u.Sum([u.Gaussian(x, mean, 0.001), u.Uniform(x)], fractions=[0.1])
    drawn = (u.Formula(u.formula(text, x, mean)) if as_formula else summed).sample(50_000)["x"]
    peak = drawn[abs(drawn - 371.3) < 0.006]
    assert len(peak) == pytest.approx(5000, abs=4 * 67)
    assert stats.kstest(peak, "norm", (371.3, 0.001)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: u.Gaussian(X, "mean", 1), "formula"),
        (lambda: u.Gaussian(X, u.Parameter("a", 1), u.Parameter("a", 2)), "two different variables"),
        (lambda: u.Sum([u.Uniform(X)], [1, 2]), "one yield for each"),
        (lambda: u.Chebychev(X, [-3]).sample(10), "negative"),
        (lambda: u.Gaussian(X, 1, 1).density(2, {"mena": 1}), "no parameter"),
        (lambda: u.formula("__import__('os')"), "bad formula"),
        (lambda: u.Function(lambda x, a: special.struve(0, a * x), [X, u.Parameter("a", 1)]).model([1.0]), "'struve'"),
        (lambda: u.Function(np.exp, [X]).workspace([1.0]).to_dict(), "cannot go into a file"),
    ],
)
def test_a_mistake_is_named(make, words):
    with pytest.raises(templfit.InputError, match=words):
        make()


Z = u.Observable("z", 80, 100)


@pytest.mark.parametrize(
    ("first", "second", "density"),
    [
        (u.BreitWigner(Z, 0, 2.5), u.Gaussian(Z, 91, 2), lambda z: special.voigt_profile(z - 91, 2, 1.25)),
        (u.Gaussian(Z, 0, 2), u.BreitWigner(Z, 91, 2.5), lambda z: special.voigt_profile(z - 91, 2, 1.25)),
        (u.BreitWigner(Z, 91, 1), u.BreitWigner(Z, 0, 2), stats.cauchy(91, 1.5).pdf),
        (u.BreitWigner(Z, 91, 0), u.Gaussian(Z, 0, 2), stats.norm(91, 2).pdf),
        (u.Gaussian(Z, 84, 1), u.Decay(Z, 9), stats.exponnorm(9, 84, 1).pdf),
        (
            u.Histogram(Z, [80, 85.03, 100], [1, 0]),
            u.Gaussian(Z, 0, 1),
            lambda z: special.ndtr(z - 80) - special.ndtr(z - 85.03),
        ),
        (
            u.Gaussian(Z, 90, 1),
            u.Sum([u.Gaussian(Z, 0, 1e-5), u.Gaussian(Z, 0, 15)], fractions=[0.5]),
            lambda z: stats.norm.pdf(z, 90, 1) + stats.norm.pdf(z, 90, np.hypot(1, 15)),
        ),
    ],
)
def test_a_convolution_is_right_for_far_wide_and_sharp_parts(first, second, density):
    z = np.linspace(80, 100, 21)
    wanted = density(z) / integrate.quad(density, 80, 100)[0]
    assert u.Convolution(Z, [first, second]).density(z) == pytest.approx(wanted, abs=1e-5)
