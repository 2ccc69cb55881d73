"""A model is the sum of its constraints, its bins and its events."""

import doctest
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import templfit
from templfit import unbinned as u
from templfit.likelihood.selection import Selection
from tests.models import MU, compiled
from validation.random_models import modifier, sample, workspace

EVENTS = np.array([0.4, 1.1, 1.3, 2.9, 4.2])
COUNTS = np.array([14, 9])
POINT = {"mu": 1.3, "slope": -0.4, "rate": 0.6}


def counting():
    background = sample("background", [10, 8], modifier("rate", "normsys", {"hi": 1.2, "lo": 1 / 1.2}))
    return workspace({"counts": (COUNTS.tolist(), sample("signal", [3, 1], MU), background)})


@pytest.fixture(scope="module")
def mixed():
    shape = u.Exponential(u.Observable("t", 0, 5), u.Parameter("slope", -0.5, -3, 0))
    decays = u.Extended(shape, 4 * u.Parameter("mu", 1, 0, 10))
    events = decays.workspace({"t": EVENTS}, poi="mu", channel="decays")
    return templfit.combine([templfit.load(counting()), events])


def parts(mu, slope, rate):
    """-ln L of the constraint, of each bin, and of the events."""
    bins = -stats.poisson.logpmf(COUNTS, mu * np.array([3, 1]) + np.array([10, 8]) * 1.2**rate)
    densities = slope * np.exp(slope * EVENTS) / np.expm1(5 * slope)
    return np.array([-stats.norm.logpdf(rate), *bins, 4 * mu - np.log(4 * mu * densities).sum()])


@pytest.mark.parametrize(
    ("left_out", "kept"),
    [([], [0, 1, 2, 3]), ("decays", [0, 1, 2]), ("counts", [0, 3]), ("counts:0", [0, 2, 3]), ("*", [0])],
)
@pytest.mark.parametrize("option", ["mask", "blind"])
def test_the_value_is_the_sum_of_the_terms_that_are_fitted(mixed, option, left_out, kept):
    point = POINT | {"rate": 1.5}  # beyond the smoothed region of the interpolation
    model = mixed.model(**{option: left_out})
    assert model.twice_nll(point) == pytest.approx(2 * parts(**point)[kept].sum(), rel=1e-12)


def test_derivatives_add_up_over_the_terms(mixed):
    model = mixed.model()
    names = model.parameters.labels
    x = model.parameters.vector(POINT | {"rate": 1.5})
    steps = 1e-4 * np.eye(3)

    def slopes(function, at):
        return np.array([(function(at + step) - function(at - step)) / 2e-4 for step in steps])

    def nll(at):
        return parts(**dict(zip(names, at, strict=True))).sum()

    point = model.evaluate(x[None], model.data())
    gradient, curvature = point.derivatives(True)
    np.testing.assert_allclose(gradient[0], slopes(nll, x), rtol=1e-6)
    np.testing.assert_allclose(point.gradient()[0], slopes(nll, x), rtol=1e-6)
    covariance = curvature.factorise(np.zeros((1, 3))).solve(np.eye(3)[None])[0]
    hessian = slopes(lambda at: slopes(nll, at), x)
    np.testing.assert_allclose(covariance, np.linalg.inv(hessian), rtol=1e-4, atol=1e-6)


def test_variants_add_to_a_mask_and_leave_the_model_alone(mixed):
    point = POINT | {"rate": 1.5}
    model = mixed.model(mask="counts:0")
    variant = pickle.loads(pickle.dumps(model.masking(Selection(np.zeros(2, bool), frozenset(["decays"])))))
    assert variant.twice_nll(point) == pytest.approx(2 * parts(**point)[[0, 2]].sum())
    assert model.twice_nll(point) == pytest.approx(2 * parts(**point)[[0, 2, 3]].sum())


def test_a_mask_outlasts_compiling_again_for_other_bounds(mixed):
    fit = templfit.fit(mixed.model(mask="counts"), bounds={"slope": (-2, 0)})
    assert fit.values["mu"] == pytest.approx(len(EVENTS) / 4, rel=1e-6)


@pytest.mark.parametrize("apart", [False, True])
def test_errors_of_yields_beside_a_correlated_constraint(apart):
    """The constraint's block of the Hessian comes before those of the bins."""
    document = workspace(
        {
            name: ([count], sample("background", [count], modifier(name, "normfactor")))
            for name, count in (("a", 100), ("b", 400))
        },
        [{"name": name, "constraint": "gaussian", "auxdata": [1], "sigmas": [0.1]} for name in "ab"],
    )
    config = document["measurements"][0]["config"]
    config.update(poi="a", correlations=[{"parameters": ["a", "b"], "correlation": [[1, 0.5], [0.5, 1]]}])
    document["version"] = "templfit-1"
    covariance = np.linalg.inv(np.diag([100, 400]) + np.linalg.inv([[0.01, 0.005], [0.005, 0.01]]))
    result = templfit.yields(compiled(document, apart))
    errors = [result.row(name, "background")["total_error"] for name in "ab"]
    assert errors == pytest.approx([100, 400] * np.sqrt(covariance.diagonal()))


def test_blinded_bins_do_not_constrain_a_simplified_likelihood():
    rate = modifier("rate", "normsys", {"hi": 1.2, "lo": 0.8})
    channels = {name: ([55], sample("signal", [5], MU), sample("background", [50], rate)) for name in ("kept", "other")}
    loaded = templfit.load(workspace(channels))
    blinded = templfit.simplify(loaded.model(blind="other"), "kept")
    pruned = templfit.simplify(templfit.prune(loaded, channels="other").model(), "kept")
    np.testing.assert_allclose(blinded.background, pruned.background, rtol=1e-6)
    np.testing.assert_allclose(blinded.covariance, pruned.covariance, rtol=1e-6)


def test_a_model_of_templates_imports_no_code_for_events():
    script = (
        "import sys, templfit;"
        f"templfit.fit(templfit.load({counting()!r}).model());"
        "print(*[name for name in sys.modules if name.endswith(('unbinned', 'analytic', 'hunt', 'pdfs.quadrature'))])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_examples_in_the_docstrings_of_a_model_run(monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    outcome = doctest.testmod(sys.modules[templfit.Model.__module__], globs={"templfit": templfit})
    assert outcome.attempted and not outcome.failed
