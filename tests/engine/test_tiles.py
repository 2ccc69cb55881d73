"""Models with enough bins for tiles, and enough parameters for LAPACK, against the reference and differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import MU, check_derivatives, compiled, model_of, random_points
from reference import Reference

import templfit
from templfit.infer.named import NamedValues
from validation.random_models import histosys, modifier, normsys, sample, workspace

seeds = st.integers(0, 10**6)


def varied(rng, name, nominal):
    hi, lo = (nominal * rng.uniform(0.85, 1.15, len(nominal)) for _ in range(2))
    return histosys(name, hi.tolist(), lo.tolist())


def background(rng, name, channel, bins):
    """With every kind of per-bin variable, in any combination."""
    nominal = rng.uniform(20, 80, bins)
    choices = [
        normsys(f"rate_{name}", 1.1, 0.93),
        normsys("common", 1.05, 0.9),
        varied(rng, "common", nominal),
        varied(rng, f"shape_{channel}", nominal),
        modifier(f"stat_{channel}", "staterror", (0.07 * nominal).tolist()),
        modifier(f"own_{channel}_{name}", "shapesys", (0.1 * nominal).tolist()),
        modifier("everywhere", "shapefactor"),
        modifier("tilt", "formula", [f"1 + {k / 40}*a + 0.1*a*b" for k in range(bins)]),
        modifier("wave", "formula", [f"exp({k % 3 / 9}*b*mu)" for k in range(bins)]),
        modifier("whole", "formula", "1 + 0.2*a^2"),
    ]
    made = sample(name, nominal, *(choice for choice in choices if rng.random() < 0.6))
    for key, value in (("total", 1.1 * nominal.sum()), ("morphing", "log"), ("floor", 25.0)):
        if rng.random() < 0.3:
            made[key] = value
    return made


def layered(seed, bins=13):
    """The signals fill a few bins each, so that tiles of different sizes stand beside single bins."""
    rng = np.random.default_rng(seed)
    channels = {}
    for channel in ("left", "right"):
        samples = [background(rng, name, channel, bins) for name in ("top", "boson")]
        for k in range(rng.choice([1, 6])):
            nominal = np.where(np.arange(bins) == 2 * k % 5, 9.0, 0.0)
            samples.append(sample(f"signal_{k}", nominal, MU, normsys("a", 1.1, 0.9), normsys("b", 1.0, 1.2)))
        channels[channel] = (rng.poisson(105, bins), *samples)
    return workspace(channels)


def wide(seed):
    rng = np.random.default_rng(seed)
    nominal = rng.uniform(200, 400, 12)
    systematics = [varied(rng, f"a{k}", nominal) for k in range(170)]
    errors = modifier("stat", "staterror", (0.05 * nominal).tolist())
    samples = sample("signal", nominal / 10, MU), sample("top", nominal, errors, *systematics)
    return workspace({"sr": (rng.poisson(nominal), *samples)})


def tall(seed):
    rng = np.random.default_rng(seed)
    nominal = rng.uniform(20, 80, 300)
    errors = modifier("stat", "staterror", (0.05 * nominal).tolist())
    top = sample("top", nominal, errors, varied(rng, "a", nominal), normsys("b", 1.1, 0.9))
    return workspace({"sr": (rng.poisson(nominal), sample("signal", nominal[::-1] / 10, MU), top)})


def near_the_start(model, seed):
    return (3 * model.parameters.inits + random_points(model, seed)) / 4


def check(document, model, seed, softness=0.0):
    x = near_the_start(model, seed)
    values = dict(NamedValues(model.parameters, x[0]))
    assert model.twice_nll(values) == pytest.approx(Reference(document, values).twice_nll(), rel=1e-10)
    check_derivatives(model, x, softness)


@settings(max_examples=25)
@given(seeds, st.booleans(), st.sampled_from([0.0, 0.3]))
def test_per_bin_variables_of_all_kinds_together(seed, apart, softness):
    document = layered(seed)
    check(document, compiled(document, apart), seed, softness)


@pytest.mark.parametrize("make", [wide, tall])
def test_large_blocks(make):
    document = make(1)
    check(document, model_of(document), 1)


@settings(max_examples=12)
@given(seeds, st.booleans())
def test_errors_of_yields_equal_those_from_differences(seed, apart):
    model = compiled(layered(seed, 8), apart)
    x = near_the_start(model, seed)
    _, curvature = model.evaluate(x, model.data()).derivatives(False)
    inverse = curvature.factorise(np.ones(x.shape))
    covariance = inverse.solve(np.eye(x.size)[None])[0]
    weights = [
        np.vstack([np.eye(len(channel.samples)), np.ones(len(channel.samples))]) for channel in model.workspace.channels
    ]
    above, below = (model.sample_sums.values(x + side * 1e-6 * np.eye(x.size), weights) for side in (1, -1))
    for variances, up, down in zip(model.sample_sums.variances(x[0], inverse, weights, 0.0), above, below, strict=True):
        slopes = (up - down) / 2e-6
        assert variances == pytest.approx(np.einsum("isb,ij,jsb->sb", slopes, covariance, slopes), rel=1e-5, abs=1e-8)


def test_the_engine_refuses_arrays_of_another_size():
    model = model_of(tall(1))
    with pytest.raises(ValueError, match="rows of 303 numbers"):
        model.evaluate(np.ones((1, 5)), model.data()).gradient()


def test_an_error_in_a_users_function_ends_the_fit_with_that_error():
    calls = []

    def density(x, slope):
        calls.append(slope)
        if len(calls) == fatal:
            raise KeyboardInterrupt
        return np.exp(-slope * x)

    fatal = 0
    x = templfit.unbinned.Observable("x", 0, 5)
    pdf = templfit.unbinned.Function(density, [x, templfit.unbinned.Parameter("slope", 3.0, 0.1, 9)])
    model = pdf.model({"x": np.linspace(0.1, 3, 50)})
    before = len(calls)
    best = templfit.fit(model)
    fatal = len(calls) + (len(calls) - before) // 2
    with pytest.raises(KeyboardInterrupt):
        templfit.fit(model)
    assert templfit.fit(model) == best
