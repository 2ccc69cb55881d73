"""Complex arithmetic, harmonics and sums of functions, against NumPy and SciPy."""

import cmath
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, special

import templfit
from templfit import unbinned as u
from templfit.expression import parse, to_tformula

A = u.Parameter("a", 0.7)
B = u.Parameter("b", -1.3)
Z = complex(0.7, -1.3)


def value_of(term):
    return u.formula("t", t=term).expression.evaluate({"a": 0.7, "b": -1.3})


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("(z + 2i) * conj(z) / (1.5e0j - z) - a", (Z + 2j) * Z.conjugate() / (1.5j - Z) - 0.7),
        ("exp(z) + log(z) + sqrt(z)", cmath.exp(Z) + cmath.log(Z) + cmath.sqrt(Z)),
        ("sin(z) * cos(z) - sinh(z) / cosh(z)", cmath.sin(Z) * cmath.cos(Z) - cmath.tanh(Z)),
        ("z^3 + z^-2 + z^0 + z^a + 2^z + sq(z)", Z**3 + Z**-2 + 1 + Z**0.7 + 2**Z + Z**2),
        ("sqrt(complex(b, 0)) + polar(a, b * pi)", cmath.sqrt(-1.3) + cmath.rect(0.7, -1.3 * math.pi)),
        ("abs(z) + 1i * arg(z) + norm(z) * real(z) - imag(-z)", complex(abs(Z), cmath.phase(Z)) + 2.18 * 0.7 - 1.3),
        ("a > 0 && !(b > 0) ? z : 1i", Z),
    ],
)
def test_a_complex_formula_equals_pythons_arithmetic(text, wanted):
    found = u.amplitude(text, A, B, z=u.Complex(A, B))
    assert complex(value_of(found.real), value_of(found.imag)) == pytest.approx(wanted, rel=1e-13)


def test_terms_and_complex_numbers_mix():
    found = np.complex128(2j) * A + sum(
        [u.Complex.polar(A, B), 1 / (B - 1j), B * u.Complex(1, A), 2 ** u.Complex(A, B)]
    )
    wanted = 1.4j + cmath.rect(0.7, -1.3) + 1 / (-1.3 - 1j) - 1.3 * complex(1, 0.7) + 2**Z
    assert complex(value_of(found.real), value_of(found.imag)) == pytest.approx(wanted, rel=1e-13)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: u.formula("a + 1i", A), "is complex; take its abs"),
        (lambda: u.amplitude("erf(a + 1i)", A), "'erf' takes no complex number"),
        (lambda: u.amplitude("polar(a)", A), "polar takes 2 arguments"),
        (lambda: u.amplitude("1i * c", A), "uses 'c', which is not given"),
        (lambda: u.Complex(1j, A), "parts of a complex number are real"),
        (lambda: u.Function(lambda x: x + 1j, [u.Observable("x", 0, 1)]).density(0.5), "value is complex"),
        (lambda: u.factory("x[0,1]\nEXPR::p('x+1i',x)").pdf("p", "x"), "is complex"),
        (lambda: u.factory("x[0,1]\nRealSumPdf::p({x,x,x},{1})").pdf("p", "x"), "a coefficient for each function"),
        (lambda: u.formula("legendre(a, b)", A, B), "with a number for l"),
        (lambda: u.legendre(A, 2, 3), "m must be a whole number from 0 to 2"),
        (lambda: u.formula("legendre(1e9, a)", A), "l must be a whole number from 0 to 50"),
    ],
)
def test_a_mistake_is_named(make, words):
    with pytest.raises(templfit.InputError, match=words):
        make()


@pytest.mark.parametrize("degree", [0, 1, 2, 5, 12, 50])
def test_harmonics_equal_scipys(degree):
    x = np.linspace(-1, 1, 41)
    phi = np.linspace(-3, 3, 41)
    for order in {0, degree // 2, degree}:
        wanted = (-1) ** order * special.lpmv(order, degree, x)
        assert u.legendre(x, degree, order) == pytest.approx(wanted, abs=1e-11 * abs(wanted).max())
        ratio = math.factorial(degree - order) / math.factorial(degree + order)
        size = (-1) ** order * math.sqrt((2 * degree + 1) / (4 * math.pi) * ratio * (2 if order else 1)) * wanted
        assert u.spherical_harmonic(x, phi, degree, order) == pytest.approx(size * np.cos(order * phi), abs=1e-10)
        if order:
            assert u.spherical_harmonic(x, phi, degree, -order) == pytest.approx(size * np.sin(order * phi), abs=1e-10)


def test_a_harmonic_is_written_out_for_root():
    written = to_tformula(parse("spherical_harmonic(1, -1, c, p)"))
    wanted = -math.sqrt(3 / (4 * math.pi)) * 0.8 * math.sin(0.7)
    assert parse(written).evaluate({"c": 0.6, "p": 0.7}) == pytest.approx(wanted)


def test_sums_of_functions_in_the_factory():
    shapes = u.factory("""
        c[-1,1]
        ASUM::counted(n[30,0,99]*Legendre::flat(c,0), k[6,-20,20]*Legendre::square(c,1,1,1,1))
        ASUM::shared(f[0.2,0,1]*Gaussian::bell(c,0,0.5), flat)
        RealSumPdf::listed({bell,flat},{f})
    """)
    assert shapes.pdf("counted", "c").density(0.5) == pytest.approx((30 + 6 * 0.75) / 68)
    assert shapes.pdf("counted", "c").sample(values={"n": 5000.0}, seed=1)["c"].size == pytest.approx(10_008, abs=400)
    area = 0.2 * 0.5 * math.sqrt(2 * math.pi) * math.erf(math.sqrt(2)) + 1.6
    for name in ("shared", "listed"):
        assert shapes.pdf(name, "c").density(0.5) == pytest.approx((0.2 * math.exp(-0.5) + 0.8) / area)


def test_harmonics_in_a_rooworkspace():
    """``validation/harmonics_in_root.py`` wrote the file."""
    c, phi = np.array([-0.9, 0.3]), np.array([-2.5, 1.9])
    wanted = 60 + 0.7 * u.spherical_harmonic(c, phi, 3, -2) + 2 * special.lpmv(1, 2, c)
    model = templfit.load(Path(__file__).with_name("harmonics.root"), pdf="rate").model()
    assert model.twice_nll() == pytest.approx(2 * (60 * 4 * math.pi - np.log(wanted).sum()))


def line(x, mass, phase):
    return np.abs(1 / (x - mass + 0.5j) + 0.4 * np.exp(1j * phase)) ** 2


def test_a_function_a_formula_and_the_factory_fit_one_amplitude(tmp_path):
    inputs = [u.Observable("x", -4, 4), u.Parameter("mass", 0.2, -1, 1), u.Parameter("phase", 1, 0, 2)]
    x, mass, phase = inputs
    formula = u.Formula(abs(1 / (x - mass + 0.5j) + u.Complex.polar(0.4, phase)) ** 2)
    events = formula.sample(500, seed=1)

    def half_deviance(values):
        return 500 * np.log(integrate.quad(line, -4, 4, tuple(values))[0]) - np.log(line(events["x"], *values)).sum()

    wanted = optimize.minimize(half_deviance, [0.2, 1], method="Nelder-Mead", options={"xatol": 1e-6}).x
    shapes = u.factory("""
        expr::pole('1/(x-mass+0.5i)',x[-4,4],mass[0.2,-1,1])
        EXPR::line('norm(pole+polar(0.4,phase))',pole,phase[1,0,2])
    """)
    formula.workspace(events).save(tmp_path / "line.json")
    models = [u.Function(line, inputs).model(events), shapes.model("line", events)]
    fits = [templfit.fit(model) for model in (*models, templfit.load(tmp_path / "line.json").model())]
    for fit in fits:
        assert [fit.values["mass"], fit.values["phase"]] == pytest.approx(wanted, abs=2e-4)
        assert fit.errors["phase"] == pytest.approx(fits[-1].errors["phase"], rel=1e-4)
