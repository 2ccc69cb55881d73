"""A signal of several peaks takes the shape that SciPy finds from many starts, also when it is held too high."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, special, stats

import templfit

pytestmark = pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")

SIGNAL = 200
BACKGROUND = 500
# The bounds of the mass, the width, a shift with a unit constraint, the ratio of the peaks, and the background.
BOUNDS = {"mass": (3, 5), "width": (0.2, 2), "shift": (-5, 5), "ratio": (0, 2), "norm": (0, 4), "slope": (-1, 0.5)}
INITS = {"mass": 4, "width": 0.6, "shift": 0, "ratio": 0.5, "norm": 1, "slope": -0.2}
BINS = np.linspace(0, 10, 41)
FINE_BINS = np.linspace(0, 10, 501)  # stand in for Asimov events


def _events():
    rng = np.random.default_rng(1)
    background = stats.truncexpon(b=1.7, scale=1 / 0.17).ppf(rng.random(460))
    return np.concatenate([background, rng.normal(3.8, 0.6, 230), rng.normal(5.8, 0.6, 110)])


def _model(binned):
    peaks = [
        {"type": "gaussian", "x": "x", "mean": mean, "sigma": "width * (1 + 0.1 * shift)"}
        for mean in ("mass", "mass + shift + 2")
    ]
    pdfs = [*peaks, {"type": "exponential", "x": "x", "c": "slope"}]
    factors = [["mu"], ["mu", "ratio"], ["norm"]]
    sizes = [SIGNAL, SIGNAL, BACKGROUND]
    parameters = {name: {"name": name, "inits": [INITS[name]], "bounds": [list(BOUNDS[name])]} for name in BOUNDS}
    parameters["shift"] |= {"constraint": "gaussian", "auxdata": [0.0], "sigmas": [1.0]}
    config = {"poi": "mu", "parameters": list(parameters.values())}
    document = {"version": "templfit-1", "measurements": [{"name": "fit", "config": config}]}
    if binned:
        modifiers = [[{"name": name, "type": "normfactor", "data": None} for name in names] for names in factors]
        samples = [{"name": f"s{k}", "data": [sizes[k]], "pdf": pdfs[k], "modifiers": modifiers[k]} for k in range(3)]
        document["channels"] = [{"name": "x", "axes": [{"name": "x", "edges": BINS.tolist()}], "samples": samples}]
        document["observations"] = [{"name": "x", "data": np.histogram(_events(), BINS)[0].tolist()}]
    else:
        config["parameters"].append({"name": "mu", "inits": [1], "bounds": [[0, 10]]})
        yields = [" * ".join([str(size), *names]) for size, names in zip(sizes, factors, strict=True)]
        channel = {"name": "x", "observables": [{"name": "x", "range": [0, 10]}], "events": {"x": _events().tolist()}}
        channel["pdf"] = {"type": "sum", "pdfs": pdfs, "yields": yields}
        document |= {"unbinned": [channel], "channels": [], "observations": []}
    return templfit.load(document).model()


def _fractions(cumulative):
    return np.diff(cumulative) / (cumulative[-1] - cumulative[0])


def _falling(edges, slope):
    return _fractions(edges * special.exprel(slope * edges))


def _deviance(point, edges, counts):
    mu, mass, width, shift, ratio, norm, slope = point
    sigma = width * (1 + 0.1 * shift)
    first, second = (_fractions(special.ndtr((edges - mean) / sigma)) for mean in (mass, mass + shift + 2))
    expected = SIGNAL * mu * (first + ratio * second) + BACKGROUND * norm * _falling(edges, slope)
    return 2 * special.kl_div(counts, expected + 1e-12).sum() + shift**2


def _asimov_statistic(mu, binned):
    edges = BINS if binned else FINE_BINS
    counts = np.histogram(_events(), edges)[0]

    def null_misfit(slope):
        if binned:
            return -counts @ np.log(_falling(edges, slope))
        return np.log(special.exprel(10 * slope)) - slope * _events().mean()

    asimov = counts.sum() * _falling(edges, optimize.minimize_scalar(null_misfit, bounds=BOUNDS["slope"]).x)

    def deviance(point):
        return _deviance([mu, *point], edges, asimov)

    starts = product((3, 5), [2], (-1, 2), (0, 1), [1], [-0.15])
    return min(optimize.minimize(deviance, start, bounds=list(BOUNDS.values())).fun for start in starts)


@pytest.mark.parametrize("binned", [False, True])
def test_two_peaks_hide_in_the_asimov_data_of_a_test(binned):
    median = templfit.hypotest(_model(binned), 1.0).cls_expected[2]
    assert stats.norm.isf(median / 2) ** 2 == pytest.approx(_asimov_statistic(1.0, binned), rel=1e-3)


@pytest.mark.parametrize("binned", [False, True])
def test_two_peaks_hide_at_each_expected_limit(binned):
    limits = templfit.upper_limit(_model(binned)).expected
    for sigmas, limit in zip(range(-2, 3), limits, strict=True):
        root = np.sqrt(_asimov_statistic(limit, binned))
        assert stats.norm.sf(root - sigmas) / stats.norm.cdf(sigmas) == pytest.approx(0.05, rel=3e-3)


@pytest.mark.parametrize("seed", [38, 45])
def test_two_free_peaks_match_the_best_fluctuation(seed):
    counts = np.random.default_rng(seed).poisson(BACKGROUND * _falling(BINS, -0.17))
    starts = product([0.1], (3, 4, 5), (0.25, 1.5), (-1, 1), (0.1, 1.9), [1], [-0.17])
    bounds = [(0, 10), *BOUNDS.values()]
    lowest = min(optimize.minimize(_deviance, start, args=(BINS, counts), bounds=bounds).fun for start in starts)
    fit = templfit.fit(_model(binned=True), data={"x": counts})
    found = _deviance([fit.values[name] for name in ("mu", *BOUNDS)], BINS, counts)
    assert found == pytest.approx(lowest, abs=1e-2)
