"""Formulas in the engine, against differences in mpmath's long numbers, and against closed forms."""

import operator
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np
import pytest

from templfit.expression import OPERATIONS, parse
from templfit.expression.jets import Jet
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Names

NAMES = Names(dict.fromkeys(["a", "unused", "b", "c"]))
ARGUMENTS = [0, 2, 3]


def compiled(texts, named=None):
    formulas = Formulas(NAMES, {name: parse(text) for name, text in (named or {}).items()})
    for copy, text in enumerate(texts):
        formulas.add(parse(text), copy)
    return formulas


def at(formulas, point, weights=None, softness=0.0):
    """Values, and derivatives in a, b and c."""
    x = np.insert(np.array(point, float), 1, np.nan)[None]
    weights = np.ones(len(formulas)) if weights is None else weights
    jacobian, bending = formulas.derivatives(x, weights[None], softness)
    spread = np.eye(NAMES.size)[formulas.arguments][:, ARGUMENTS]
    return formulas.values(x, softness)[0], jacobian[0] @ spread, spread.T @ bending[0] @ spread


def precisely(function, point):
    """The value, gradient and Hessian, by central differences with 60 digits."""
    with mp.workdps(60):
        step = mp.mpf("1e-15")
        centre = np.array([mp.mpf(item) for item in point])
        shifts = np.eye(3, dtype=int) * step

        def slope(x, i):
            return (function(*(x + shifts[i])) - function(*(x - shifts[i]))) / (2 * step)

        hessian = np.zeros((3, 3))
        for i, j in combinations_with_replacement(range(3), 2):
            hessian[i, j] = (slope(centre + shifts[j], i) - slope(centre - shifts[j], i)) / (2 * step)
            hessian[j, i] = hessian[i, j]
        return float(function(*centre)), np.array([float(slope(centre, i)) for i in range(3)]), hessian


def assert_agrees(text, function, point, tolerance=1e-11, softness=0.0):
    values, jacobian, hessian = at(compiled([text]), point, softness=softness)
    for found, expected in zip((values[0], jacobian[0], hessian), precisely(function, point), strict=True):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance)


def trunc(x):
    return mp.floor(x) if x > 0 else mp.ceil(x)


def voigt(x, sigma, width):
    z = (x + 0.5j * width) / (sigma * mp.sqrt(2))
    return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (sigma * mp.sqrt(2 * mp.pi))


IN_MPMATH = {
    "abs": abs,
    "min": min,
    "max": max,
    "pow": mp.power,
    "trunc": trunc,
    "rint": mp.nint,
    "log2": lambda x: mp.log(x, 2),
    "freq": mp.ncdf,
    "normquantile": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "tgamma": mp.gamma,
    "lgamma": lambda x: mp.log(abs(mp.gamma(x))),
    "inc_gamma": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "inc_gamma_c": lambda a, x: mp.gammainc(a, x, regularized=True),
    "cyl_bessel_i": mp.besseli,
    "cyl_bessel_j": mp.besselj,
    "cyl_bessel_k": mp.besselk,
    "cyl_neumann": mp.bessely,
    "voigt_profile": voigt,
}
WITH_ORDER = ("inc_gamma", "cyl_")  # Their derivatives in the order are differences.


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name.isidentifier() and name != "log_landau"])
def test_every_function(name):
    function = operator.neg if name == "negative" else IN_MPMATH.get(name) or getattr(mp, name)
    arity = OPERATIONS[name].arity
    texts = ["a * b / 4", "b - c", "a"][:arity]
    assert_agrees(
        f"a * c * {name}({', '.join(texts)})",
        lambda a, b, c: a * c * function(*[a * b / 4, b - c, a][:arity]),
        [1.7, 0.9, 0.6],
        1e-7 if name.startswith(WITH_ORDER) else 1e-11,
    )
    constants = [0.3, 0.7, 1.1][:arity]
    folded = at(compiled([f"a * {name}({', '.join(map(str, constants))})"]), [1, 0, 0])[0]
    assert folded == pytest.approx(float(function(*map(mp.mpf, constants))), rel=1e-12)


@pytest.mark.parametrize("x", [-7.3, -0.4, 1e-3, 1.4616, 19.9, 20.1, 150.0])
def test_the_gamma_function_everywhere(x):
    assert_agrees("lgamma(a)", lambda a, b, c: IN_MPMATH["lgamma"](a), [x, 0, 0], 1e-12)
    assert_agrees("tgamma(a)", lambda a, b, c: mp.gamma(a), [x, 0, 0], 1e-12)


def test_the_landau_density_is_a_fourier_integral():
    def density(z, order):
        return mp.quad(lambda t: (-t) ** order * mp.exp(-t * (mp.log(t) + z)) * mp.sinpi(t), range(30)) / mp.pi

    values, jacobian, hessian = at(compiled(["TMath::Landau(a)"]), [0.8, 0, 0])
    expected = [float(density(0.8, order)) for order in range(3)]
    assert [values[0], jacobian[0, 0], hessian[0, 0]] == pytest.approx(expected, rel=1e-4)


def soft_abs(x, softness):
    return mp.sqrt(x * x + softness**2)


def soft_less(x, y, softness):
    return (1 + mp.tanh((y - x) / softness)) / 2 if softness else mp.mpf(x < y)


def soft_floor(x, softness):
    if not softness:
        return mp.floor(x)
    return mp.nint(x) - 0.5 + mp.tanh((x - mp.nint(x)) / softness) / mp.tanh(0.5 / softness) / 2


def soft_choice(x, y, z, softness):
    return z + (x - z) * soft_less(x, y, softness)


def soft_logic(x, y, z, softness):
    both = soft_less(x, y, softness) * soft_less(z, y, softness)
    return 1 - (1 - both) * soft_less(x, z, softness)


def soft_modulo(x, y, z, softness):
    return 3 + x * x - (2 + mp.sin(y)) * soft_floor((3 + x * x) / (2 + mp.sin(y)), softness)


# A text of up to three operands, which has a value wherever they have one, and the same as a function.
PATTERNS = {
    "{0} + {1}": lambda x, y, z, s: x + y,
    "{0} - {1} - {2}": lambda x, y, z, s: x - y - z,
    "-{0} * {1} * 0.5": lambda x, y, z, s: -x * y / 2,
    "1 - 0.5 * {0} * {1} + {2} * 2 * {0} - {1}^2 + {0} + 3": lambda x, y, z, s: 4 - x * y / 2 + 2 * z * x - y * y + x,
    "{0} / (1 + {1}^2)": lambda x, y, z, s: x / (1 + y * y),
    "(2 + sin({0}))^cos({1})": lambda x, y, z, s: (2 + mp.sin(x)) ** mp.cos(y),
    "atan({0})^3": lambda x, y, z, s: mp.atan(x) ** 3,
    "log(1 + sq({0})) * tanh({1})": lambda x, y, z, s: mp.log(1 + x * x) * mp.tanh(y),
    "TMath::Gaus({0}, {1}, 2)": lambda x, y, z, s: mp.exp(-((x - y) ** 2) / 8),
    "BesselJ0({0})": lambda x, y, z, s: mp.besselj(0, x),
    "abs({0})": lambda x, y, z, s: soft_abs(x, s),
    "max({0}, {1})": lambda x, y, z, s: (x + y + soft_abs(x - y, s)) / 2,
    "min({0}, {1})": lambda x, y, z, s: (x + y - soft_abs(x - y, s)) / 2,
    "{0} < {1} ? {0} : {2}": soft_choice,
    "{0} <= {1} && {1} > {2} || !({2} >= {0})": soft_logic,
    "floor({0})": lambda x, y, z, s: soft_floor(x, s),
    "ceil({0})": lambda x, y, z, s: -soft_floor(-x, s),
    "rint({0})": lambda x, y, z, s: soft_floor(x + 0.5, s),
    "fmod(3 + {0}^2, 2 + sin({1}))": soft_modulo,
}


def random_formula(rng, depth, leaves):
    """A text, and a function of the named values and the softness."""
    if depth == 0:
        name = rng.choice(leaves)
        return name, lambda values, softness: values[name]
    pattern, combine = rng.choice(list(PATTERNS.items()))
    parts = [random_formula(rng, rng.randrange(depth), leaves) for _ in range(3)]
    # A tilt of its own keeps each operand off the corners and jumps.
    tilts = [(round(rng.uniform(0.1, 1), 6), rng.choice("abc")) for _ in parts]
    texts = [f"(({text}) + {tilt} * {name})" for (text, _), (tilt, name) in zip(parts, tilts, strict=True)]

    def function(values, softness):
        pairs = zip(parts, tilts, strict=True)
        return combine(*(part(values, softness) + tilt * values[name] for (_, part), (tilt, name) in pairs), softness)

    return pattern.format(*texts), function


@pytest.mark.parametrize("softness", [0.0, 0.3])
@pytest.mark.parametrize("seed", range(20))
def test_random_formulas(seed, softness):
    rng = random.Random(seed)
    named = {}
    for name in ("f", "g"):
        named[name] = random_formula(rng, 2, ["a", "b", "c", *named])
    drawn = [random_formula(rng, 3, ["a", "b", "c", *named]) for _ in range(4)]
    formulas = compiled([text for text, _ in drawn], {name: text for name, (text, _) in named.items()})
    point = [rng.uniform(-1, 1) for _ in range(3)]
    weights = np.array([rng.gauss(0, 1) for _ in drawn])

    def of_point(function):
        def evaluate(a, b, c):
            values = {"a": a, "b": b, "c": c}
            for name, (_, definition) in named.items():
                values[name] = definition(values, softness)
            return function(values, softness)

        return evaluate

    expected = zip(*(precisely(of_point(function), point) for _, function in drawn), strict=True)
    values, gradients, hessians = map(np.array, expected)
    found = at(formulas, point, weights, softness)
    assert found[0] == pytest.approx(values, rel=1e-9, abs=1e-9)
    assert found[1] == pytest.approx(gradients, rel=1e-9, abs=1e-9)
    assert found[2] == pytest.approx(np.tensordot(weights, hessians, 1), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("softness", [0.0, 1e-3])
def test_a_branch_without_a_value_spoils_nothing(softness):
    formulas = compiled(["a > 0 ? a * b : root * log(-b)"], {"root": "sqrt(-a)"})
    values, jacobian, hessian = at(formulas, [2, 3, 0], softness=softness)
    assert values.tolist() == [6]
    assert jacobian.tolist() == [[3, 2, 0]]
    assert hessian.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_a_negative_base_may_have_a_stepped_exponent():
    assert_agrees("a^(floor(b) * floor(c))", lambda a, b, c: a**3, [-1.5, 1.5, 3.5])


@pytest.mark.parametrize("text", ["sqrt(a)", "cbrt(a)", "a^0.5", "a^1.5", "a^0", "a^1", "a^b", "hypot(a, c)"])
def test_roots_have_finite_derivatives_at_zero(text):
    assert all(np.isfinite(part).all() for part in at(compiled([text]), [0, 2, 0]))


def test_the_logarithm_of_a_tiny_number():
    assert_agrees("log(exp(-a * a / 2))", lambda a, b, c: -a * a / 2, [30, 0, 0])


def test_short_formulas_round_as_they_are_written():
    texts = [
        "sqrt(1 - 0.1 * a)",
        "0.1 * a - 1 > 0",
        "floor(b / 49)",
        "c >= 3",
        "c > 3",
        "(c & 6) << 1",
        "rint(c - 0.5)",
    ]
    assert at(compiled(texts), [10, 49, 3])[0].tolist() == [0, 0, 1, 1, 0, 4, 2]
    assert at(compiled(texts[1:]), [10, 49, 3], softness=0.1)[0].tolist() == [0, 1, 1, 0, 4, 2]


def test_what_is_no_number_stays_so():
    texts = ["min(a, b)", "min(b, a)", "max(a, b)", "max(b, a)", "0 * a + b + b + b", "floor(a)", "rint(a)", "a & 1"]
    assert np.isnan(at(compiled([*texts, "lgamma(a)", "b + sqrt(-1)"]), [np.nan, 1, 1])[0]).all()
    with np.errstate(invalid="ignore"):
        assert at(compiled(["tgamma(a)", "lgamma(b)", "1 / 0"]), [np.inf, -1e300, 0])[0].tolist() == [np.inf] * 3


def test_dependencies_are_sparse():
    formulas = compiled(["c * f", "2 * pi", "b", "b"], {"f": "exp(a)", "idle": "unused"})
    assert formulas.arguments.tolist() == ARGUMENTS
    assert formulas.dependencies.starts.tolist() == [0, 2, 2, 3, 4]
    assert formulas.dependencies.parameters.tolist() == [0, 3, 2, 2]


def test_a_long_chain_and_a_long_sum():
    named = {"f0": "a * b"} | {f"f{k + 1}": f"(f{k} + f{k}) / 2" for k in range(5000)}
    values, jacobian, hessian = at(compiled(["f5000", " + ".join(["a * b"] * 5000)], named), [2, 3, 0])
    assert values.tolist() == [6, 30000]
    assert jacobian.tolist() == [[3, 2, 0], [15000, 10000, 0]]
    assert hessian[0].tolist() == [0, 5001, 0]


class Powers:
    """A family: c * a and c * a^2."""

    size = 2
    variants = ()
    positions = np.array([3, 0])

    def evaluate(self, x, derivatives):
        if x[0] < 0:
            raise ArithmeticError("negative")
        c, a = (Jet.variable(x[position], k, 2 if derivatives else 0) for k, position in enumerate([3, 0]))
        return c * a ** np.array([1.0, 2.0])


def test_a_family_beside_formulas():
    formulas = compiled(["b * b"])
    assert formulas.add_family(Powers()).tolist() == [5, 6]
    values, jacobian, hessian = at(formulas, [2, 3, 5], np.array([1.0, 10.0, 100.0]))
    assert values.tolist() == [9, 10, 20]
    assert jacobian.tolist() == [[0, 6, 0], [5, 0, 2], [20, 0, 4]]
    assert hessian.tolist() == [[1000, 0, 410], [0, 2, 0], [410, 0, 0]]
    with pytest.raises(ArithmeticError, match="negative"):
        at(formulas, [-2, 3, 5])


def test_formulas_are_pickled_and_shared_between_threads():
    original = compiled(["a * BesselJ0(0 * b)", "max(a, c)"])
    points = np.random.default_rng(0).normal(size=(4, 200, 4))
    original.values(points[0])
    with ThreadPoolExecutor(4) as pool:
        values = np.array(list(pool.map(pickle.loads(pickle.dumps(original)).values, points)))
    assert (values[..., 0] == points[..., 0]).all()
    assert (values[..., 1] == points[..., [0, 3]].max(axis=-1)).all()


def test_points_that_are_too_short_are_refused():
    with pytest.raises(ValueError, match="do not hold"):
        compiled(["c"]).values(np.zeros((1, 3)))


def test_nothing_is_imported_before_it_is_needed():
    program = """
import sys
import numpy as np
from templfit.expression import parse
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Names
formulas = Formulas(Names({"a": None}), {})
formulas.values(np.ones((1, 1)))
assert "templfit.likelihood.tape" not in sys.modules
formulas = Formulas(Names({"a": None}), {})
formulas.add(parse("erf(a) * TMath::Poisson(3, a)"))
formulas.derivatives(np.ones((1, 1)), np.ones((1, 1)))
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
