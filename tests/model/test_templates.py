"""Histograms and kernel estimates of several observables or with weights, and morphs in two parameters."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import RegularGridInterpolator

import templfit
from templfit import unbinned as u

X = u.Observable("x", 0, 6)
Y = u.Observable("y", -2, 2)
Z = u.Observable("z", -3, 3)
RNG = np.random.default_rng(1)
POINTS = RNG.multivariate_normal([3, 0, 0], [[1, 0.5, 0.2], [0.5, 0.8, 0], [0.2, 0, 1]], 12).T
WEIGHTS = RNG.uniform(0.1, 2, 12)
PLACES = {"x": np.array([0.2, 2.9, 3.5, 5.9]), "y": np.array([-1.9, 0.1, 1.2, 0.4])}
EDGES = [np.array([0, 1, 3, 6.0]), np.array([-2, 0.5, 2])]
CONTENTS = np.array([[1.0, 4], [0, 2], [5, 3]])
HEIGHTS = CONTENTS / np.outer(*map(np.diff, EDGES))


def test_steps_in_two_observables():
    pdf = u.Histogram.of([X, Y], (CONTENTS, *EDGES))
    assert pdf.density(PLACES) == pytest.approx(HEIGHTS[[0, 1, 2, 2], [0, 0, 1, 0]] / 15)
    assert pdf.integral({"x": (0.5, 4), "y": (0.5, 2)}) == pytest.approx((2 + 2 + 1) / 15)
    assert pdf.density({"x": 4}, given={"y": 1}) == pytest.approx(3 / 9 / 3)
    workspace = u.Extended(pdf, u.Parameter("n", 3, 0, 9)).workspace({"x": [0.5, 4], "y": [1, -1]})
    read = templfit.load(templfit.convert(workspace, to="hs3"))
    assert templfit.fit(read.model()).twice_nll == pytest.approx(templfit.fit(workspace.model()).twice_nll)


def test_lines_in_two_observables():
    centres = [(edges[1:] + edges[:-1]) / 2 for edges in EDGES]
    lines = RegularGridInterpolator(centres, HEIGHTS)

    def height(x, y):
        return lines((np.clip(x, 0.5, 4.5), np.clip(y, -0.75, 1.25)))

    # The midpoint rule is exact, since every knot is a border of these cells.
    area = height(*np.meshgrid(np.arange(0.125, 6, 0.25), np.arange(-1.875, 2, 0.25))).sum() / 16
    pdf = u.Histogram.of([X, Y], (CONTENTS, EDGES), interpolate=True)
    assert pdf.density(PLACES) == pytest.approx(height(**PLACES) / area)


def test_weighted_kernels_in_one_observable():
    wide = u.Observable("x", -np.inf, np.inf)
    pdf = u.KernelEstimate(wide, POINTS[0], adaptive=False, weights=1000 * WEIGHTS)
    count = WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS)
    width = (4 / 3 / count) ** 0.2 * np.sqrt(np.cov(POINTS[0], aweights=WEIGHTS, ddof=0))
    wanted = stats.norm.pdf(PLACES["x"][:, None], POINTS[0], width) @ WEIGHTS / WEIGHTS.sum()
    assert pdf.density(PLACES["x"]) == pytest.approx(wanted, rel=1e-6)


def test_negative_weights_leave_a_density():
    pdf = u.KernelEstimate(X, [1, 1.2, 1.3, 3, 5, 5.2], 0.3, weights=[1, 1, 1, -0.5, 1, 1])
    x = np.linspace(0, 6, 3001)
    assert pdf.density(3) == 0
    assert np.trapezoid(pdf.density(x), x) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("observables", [[X, Y], [X, Y, Z]])
def test_kernels_in_several_observables(observables):
    size = len(observables)
    points = POINTS[:size]
    count = WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS)
    covariance = (4 / (size + 2) / count) ** (2 / (size + 4)) * np.cov(points, aweights=WEIGHTS, ddof=0)
    kernel = stats.multivariate_normal(cov=covariance)

    def summed(*columns):
        return kernel.pdf(np.stack(columns, axis=-1)[..., None, :] - points.T) @ WEIGHTS

    nodes, weights = np.polynomial.legendre.leggauss(44)
    area = summed(*np.meshgrid(*((item.high - item.low) / 2 * (nodes + 1) + item.low for item in observables)))
    for item in observables:
        area = area @ weights * (item.high - item.low) / 2
    places = dict(list((PLACES | {"z": PLACES["y"]}).items())[:size])
    pdf = u.MultivariateKernelEstimate(observables, points, adaptive=False, weights=WEIGHTS)
    assert pdf.density(places) == pytest.approx(summed(*places.values()) / area, rel=1e-6)


def test_mirrored_kernels_keep_a_flat_density_up_to_the_corners():
    x, y = np.meshgrid(np.arange(0.25, 6, 0.5), np.arange(-1.75, 2, 0.5))
    pdf = u.MultivariateKernelEstimate([X, Y], [x.ravel(), y.ravel()], rho=0.6, mirror=True, adaptive=False)
    assert pdf.density({"x": [0, 3, 6], "y": [-2, 0, 1]}) == pytest.approx(np.full(3, 1 / 24), rel=0.01)


@pytest.mark.parametrize("polynomial", [False, True])
def test_a_morph_of_gaussians_in_two_parameters_is_a_gaussian(polynomial):
    wide = u.Observable("x", -20, 30)
    pdfs = [u.Gaussian(wide, 2 + p * q, 1 + p / 4) for p in (0, 2) for q in (0, 1, 3)]
    m = [u.Parameter("p", 0.5, 0.1, 2), u.Parameter("q", 0.5, 0, 3)]
    morph = u.GridMorph(wide, pdfs, m, [[0, 2], [0, 1, 3]], polynomial)
    x = np.random.default_rng(1).normal(4, 1.3, 300)
    best = templfit.fit(morph.model(x)).values
    assert (2 + best["p"] * best["q"], 1 + best["p"] / 4) == pytest.approx((x.mean(), x.std()), rel=1e-4)


def test_each_pdf_of_a_morph_is_normalised_where_it_has_moved_to():
    parts = [stats.truncexpon(6 / scale, scale=scale) for scale in (1, 4)]
    width = np.mean([part.std() for part in parts])
    slopes = [part.std() / width / scale for part, scale in zip(parts, (1, 4), strict=True)]
    wanted = np.mean([stats.truncexpon.pdf(PLACES["x"], 6 * slope, scale=1 / slope) for slope in slopes], axis=0)
    morph = u.MomentMorph(X, [u.Exponential(X, -1), u.Exponential(X, -0.25)], 0.5, [0, 1])
    assert morph.density(PLACES["x"]) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: u.Histogram.of(X, (CONTENTS, *EDGES)), "one observable for each axis"),
        (lambda: u.Histogram.of([X, Y], (CONTENTS.T, *EDGES)), "one edge more"),
        (lambda: u.MultivariateKernelEstimate([X, Y], [POINTS[0], 2 * POINTS[0]]), "every direction"),
        (lambda: u.MultivariateKernelEstimate([X, Y], POINTS[:2].T), "one list for each observable"),
        (lambda: u.MultivariateKernelEstimate([X, Y], POINTS[:2], weights=WEIGHTS - 0.9), "negative"),
        (lambda: u.KernelEstimate(X, POINTS[0], weights=[1]), "one weight for each"),
        (lambda: u.GridMorph(X, [u.Uniform(X)], [0.5, 0.5], [[0, 1], [0, 1]]), "has 4 for 1"),
    ],
)
def test_a_mistake_is_named(make, words):
    with pytest.raises(templfit.InputError, match=words):
        make()
