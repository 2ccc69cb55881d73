"""Peaks with tails and the D* background, against formulas from their papers and SciPy."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import templfit
from templfit import unbinned as u
from templfit.expression.jets import Jet
from templfit.model.pdfs.bessel import log_bessel_k

X = u.Observable("x", 0, 10)
PLACES = np.linspace(0.1, 9.9, 23)


def assert_has_shape(pdf, shape, kinks):
    area = integrate.quad(shape, 0, 10, points=kinks, epsabs=0, epsrel=1e-10)[0]
    assert pdf.density(PLACES) == pytest.approx(np.vectorize(shape)(PLACES) / area, rel=1e-7)


@pytest.mark.parametrize("z", [1e-3, 0.3, 40.0, 1e4])
def test_bessel_k_and_its_derivatives(z):
    def scipys(order, at):
        return np.log(special.kve(order, at)) - at

    orders = np.array([-2.5, 0, 0.3, 12])
    found = log_bessel_k(Jet.variable(orders, 0), Jet.variable(z, 1))
    assert found.value == pytest.approx(scipys(orders, z), abs=1e-9)
    assert found.first[0] == pytest.approx((scipys(orders + 1e-4, z) - scipys(orders - 1e-4, z)) / 2e-4, abs=1e-6)
    assert found.first[1] == pytest.approx(orders / z - special.kve(orders + 1, z) / special.kve(orders, z))


def test_exponential_tails():
    def shape(x):
        z = (x - 5) / 0.7
        return np.exp(0.72 + 1.2 * z if z < -1.2 else 1.62 - 1.8 * z if z > 1.8 else -z * z / 2)

    assert_has_shape(u.GaussExpTails(X, 5, 0.7, 1.2, 1.8), shape, [4.16, 6.26])


@pytest.mark.parametrize("xi", [0.3, -1.5, 1e-3])
def test_bukin(xi):
    width = 0.8 * np.sqrt(8 * np.log(2))
    root = np.hypot(1, xi)
    left, right = 5 + width / 2 * (xi / root + np.array([-1, 1]))
    slope = 4 * np.log(2) * xi * root / np.log(root + xi) / width

    def shape(x):
        if x < left:
            return np.exp(slope * (x - left) / (root - xi) ** 2 - 0.1 * ((x - left) / (5 - left)) ** 2) / 2
        if x > right:
            return np.exp(-slope * (x - right) / (root + xi) ** 2 + 0.01 * ((x - right) / (5 - right)) ** 2) / 2
        return 2 ** -((np.log(1 + 4 * xi * root * (x - 5) / width) / np.log(1 + 2 * xi * (xi - root))) ** 2)

    assert_has_shape(u.Bukin(X, 5, 0.8, xi, -0.1, 0.01), shape, [left, right])


@pytest.mark.parametrize(("lam", "zeta", "beta"), [(-1.5, 0.8, 0.1), (2, 0.01, -0.3), (-2.5, 0, 0)])
def test_hypatia(lam, zeta, beta):
    if zeta:
        delta = 0.9 * np.sqrt(zeta * special.kv(lam, zeta) / special.kv(lam + 1, zeta))
        core = stats.genhyperbolic(lam, zeta, 0, 5, delta)
        assert core.std() == pytest.approx(0.9)
    else:
        core = stats.t(-2 * lam, 5, 0.9 / np.sqrt(-2 * lam))

    def log_core(x):
        return core.logpdf(x) + beta * x

    def tail(end, n):
        slope = (log_core(end + 1e-5) - log_core(end - 1e-5)) / 2e-5
        height = np.exp(log_core(end))
        return lambda x: height * (1 - slope * (x - end) / n) ** -n

    below, above = tail(3.2, 3), tail(7.25, 1)

    def shape(x):
        return below(x) if x < 3.2 else above(x) if x > 7.25 else np.exp(log_core(x))

    assert_has_shape(u.Hypatia(X, lam, zeta, beta, 0.9, 5, 2, 3, 2.5, 1), shape, [3.2, 5, 7.25])


def test_a_free_zeta_has_no_jump_at_0():
    model = u.Hypatia(X, -2.5, u.Parameter("zeta", 0, 0, 5), 0, 1, 5, 2, 3, 2, 3).model(PLACES)
    at_zero, beside = (templfit.fit(model, fixed={"zeta": zeta}).twice_nll for zeta in (0, 1e-3))
    assert at_zero == pytest.approx(beside, abs=1e-4)


@pytest.mark.parametrize("b", [0.5, -1.1])
def test_the_background_of_a_mass_difference(b):
    def shape(x):
        return max((1 - np.exp((2 - x) / 0.3)) * (x / 2) ** 0.9 + b * (x / 2 - 1), 0.0) * (x > 2)

    assert_has_shape(u.DstD0Background(X, 2, 0.3, 0.9, b), shape, [2])
