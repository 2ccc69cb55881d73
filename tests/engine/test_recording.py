"""The engine's loops over vectors, as a trace and its programs use them, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special

from templfit.engine.compiled import best_windows, results_of
from templfit.likelihood.tape.programs import program_of, table_of
from templfit.likelihood.tape.tracing import Trace, UntraceableError

RNG = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 5e-324, 1e-310, 1e308, -1e308, 709.7, 709.8, -745.0, -746.0, np.inf, -np.inf, np.nan]
ANY = np.concatenate([SPECIAL, RNG.normal(0, 3, 2000), RNG.normal(size=2000) * 10 ** RNG.uniform(-20, 8, 2000)])


def in_a_program(function, values):
    """It is traced at other numbers than it runs on."""
    trace = Trace()
    result = function(trace.input("x", np.linspace(-1, 1, len(values))))
    programs = table_of([program_of(trace, list(trace.inputs), {0: result.node}, trace.required)])
    return results_of(programs, values[None], len(values))[0]


@pytest.mark.parametrize(
    "function",
    [np.exp, np.log, np.log1p, np.sin, np.cos, np.sqrt, lambda x: np.minimum(x, 1), lambda x: np.maximum(1, x)],
)
def test_elementary_functions_are_right_to_the_last_digits(function):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(in_a_program(function, ANY), function(ANY), rtol=7e-16, atol=1e-323)


@pytest.mark.parametrize("exponent", [-3, -1.5, -0.5, 0, 1, 2.5, 7, 0.3])
def test_powers(exponent):
    x = RNG.uniform(0.01, 50, 100)
    np.testing.assert_allclose(in_a_program(lambda x: x**exponent, x), x**exponent, rtol=2e-15)


@pytest.mark.parametrize(("function", "low", "high"), [(special.ndtr, -37, 9), (special.erfcx, -5, 1000)])
def test_error_functions_keep_their_digits_in_the_tails(function, low, high):
    x = np.concatenate([np.linspace(low, high, 2000), np.linspace(-3, 3, 500), [np.inf]])
    np.testing.assert_allclose(in_a_program(function, x), function(x), rtol=5e-13)


@pytest.mark.parametrize("height", [0.0, 0.01, 1.0, 30.0])
def test_the_faddeeva_function(height):
    x = np.linspace(-40, 40, 801)
    real, imag = (
        in_a_program(lambda x, part=part: part(special.wofz(x + 1j * height)), x) for part in (np.real, np.imag)
    )
    np.testing.assert_allclose(real + 1j * imag, special.wofz(x + 1j * height), rtol=1e-13)


def test_complex_arithmetic():
    def function(x):
        return (np.exp((0.3 - 2j) * x) / (1 - 1j * x) - np.conj(x + 2j) ** 2).imag

    x = RNG.normal(size=50)
    np.testing.assert_allclose(in_a_program(function, x), function(x), rtol=1e-12)


def test_a_branch_that_changes_gives_no_result():
    def function(x):
        return x * 2 if (x < 5).all() else x

    assert in_a_program(function, np.array([1.0, 4.0])).tolist() == [2, 8]
    assert np.isnan(in_a_program(function, np.array([1.0, 6.0]))).all()


def test_a_long_trace_stores_nothing_twice_and_its_fused_steps_agree():
    trace = Trace()
    values = RNG.uniform(0.5, 1, 5)
    x = trace.input("x", values)

    def series(x):
        total = x
        for k in range(3000):
            total = total * x + x * (k % 7 + 2.0)
        return total

    total = series(x)
    assert series(x).node == total.node
    program = program_of(trace, [x.node], {0: total.node}, [], exact=np.zeros(trace.size, int))
    assert len(program.steps) < 3100
    np.testing.assert_allclose(results_of(table_of([program]), values[None], 5)[0], series(values), rtol=1e-13)
    np.testing.assert_array_equal(total.value, series(values))


def test_vectors_of_different_lengths_are_refused():
    trace = Trace()
    with pytest.raises(UntraceableError):
        trace.input("x", np.ones(3)) + np.ones(4)


def test_the_best_window_is_that_of_a_plain_search():
    expected = RNG.uniform(0.5, 20, (5, 37))
    counts = RNG.poisson(expected).astype(float)
    for found, seen, predicted in zip(best_windows(counts, expected), counts, expected, strict=True):
        sums = [(seen[k : k + 2**n].sum(), predicted[k : k + 2**n].sum()) for k in range(37) for n in range(6)]
        assert found == pytest.approx(max(special.kl_div(a, b) for a, b in sums), abs=1e-6)
