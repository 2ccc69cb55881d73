"""The fast likelihood against the obvious one, and its derivatives against finite differences."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from models import MU, check_derivatives, compiled, model_of, random_points
from reference import Reference

import templfit
from templfit.expression import OPERATIONS
from templfit.infer.named import NamedValues
from validation.random_models import extended, histfactory, histosys, modifier, normsys, sample, workspace

seeds = st.integers(0, 10**6)
makers = st.sampled_from([histfactory, extended])


@given(makers, seeds, st.booleans())
def test_value_equals_the_reference(make, seed, apart):
    document = make(seed)
    model = compiled(document, apart)
    values = dict(NamedValues(model.parameters, random_points(model, seed)[0]))
    wanted = Reference(document, values).twice_nll()
    assume(np.isfinite(wanted))
    assert model.twice_nll(values) == pytest.approx(wanted, rel=1e-10, abs=1e-8)


@given(makers, seeds, st.booleans(), st.sampled_from([0.0, 0.0, 0.3]))
def test_derivatives_equal_finite_differences(make, seed, apart, softness):
    model = compiled(make(seed), apart)
    x = random_points(model, seed, 2)
    with np.errstate(all="ignore"):
        assume(np.isfinite(model.evaluate(x, model.data(), softness).value).all())
    check_derivatives(model, x, softness)


@given(seeds)
def test_a_batch_equals_its_rows(seed):
    model = model_of(extended(seed))
    x = random_points(model, seed, 5)
    with np.errstate(all="ignore"):
        rows = [model.evaluate(row[None], model.data()).value[0] for row in x]
        np.testing.assert_allclose(model.evaluate(x, model.data()).value, rows, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name.isalnum()])
def test_every_function_of_a_formula_has_exact_derivatives(name):
    call = f"{name}(0.3*a*b, b + 0.2)" if OPERATIONS[name][0] == 2 else f"{name}(0.3*a*b)"
    signal = sample("signal", [10], MU, modifier("f", "formula", f"2 + {call} / a"))
    model = model_of(workspace({"sr": ([25], signal)}, [{"name": "a", "inits": [1.3]}, {"name": "b", "inits": [0.8]}]))
    check_derivatives(model, model.parameters.inits[None])


def test_derivatives_stay_exact_where_a_factor_is_zero():
    signal = sample(
        "signal", [5, 3], MU, normsys("a", 1.3, 0.8), histosys("a", [6, 3], [4, 2]), modifier("k", "normfactor")
    )
    model = model_of(workspace({"sr": ([25, 9], signal, sample("background", [20, 10], normsys("a", 1.1, 0.9)))}))
    for values in ({"mu": 0, "a": 0.4}, {"mu": 0, "k": 0, "a": -1.2}, {"mu": -0.3, "a": 0.1}):
        check_derivatives(model, model.parameters.vector(values)[None])


@pytest.mark.parametrize(
    ("scheme", "wanted"),
    {
        "linear": [-2, 7, 11, 14],
        "exponential": [1.6, 10 * 0.4**0.5, 10 * 1.2**0.5, 14.4],
        "quadratic": [-4, 7.5, 11.5, 12],
        "polylinear": [-2, 7.20703125, 11.20703125, 14],
        "polyratio": [-2, 7.20703125, 11.20703125, 14],
        "polyexp": [1.6, 6.748464914, 11.273418938, 14.4],
    }.items(),
)
def test_interpolation_equals_root(scheme, wanted):
    for varied in (histosys("t", [12], [4], interpolation=scheme), normsys("t", 1.2, 0.4, interpolation=scheme)):
        model = model_of(workspace({"sr": ([10], sample("only", [10], varied))}, poi=""))
        assert [model.yields({"t": t})["sr"][0] for t in (-2, -0.5, 0.5, 2)] == pytest.approx(wanted, rel=1e-9)
    for scale in (0.4, 3):
        varied = histosys("t", [12], [4], interpolation=scheme, scale=scale)
        model = model_of(workspace({"sr": ([10], sample("only", [10], varied))}, poi=""))
        assert [model.yields({"t": t / scale})["sr"][0] for t in (-2, -0.5, 0.5, 2)] == pytest.approx(wanted, rel=1e-9)


def test_a_nearly_singular_correlation_gives_the_errors_of_its_covariance():
    size = 30
    directions = np.random.default_rng(3).normal(size=(size, 4))
    covariance = directions @ directions.T + 1e-7 * np.eye(size)
    names = [f"t{k}" for k in range(size)]
    settings = [{"name": name, "constraint": "gaussian", "inits": [0.0], "sigmas": [1.0]} for name in names]
    linear = modifier("shift", "formula", [f"1 + 0.01 * {name}" for name in names])
    samples = sample("signal", np.ones(size), MU), sample("background", np.full(size, 100), linear)
    document = workspace({"sr": (np.full(size, 101), *samples)}, settings)
    document["measurements"][0]["config"]["correlations"] = [{"parameters": names, "covariance": covariance.tolist()}]
    (channel,) = templfit.yields(model_of(document), postfit=False, fixed=["mu"]).channels
    background = next(row for row in channel["rows"] if row["name"] == "background")
    assert background["errors"] == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-5)
