"""A Gaussian constraint whose measured value is confined to a range."""

import numpy as np
import pytest
from scipy import optimize, stats

import templfit

SIGMA = 0.8


def cut_workspace(bounds=(0, 2.5), **keys):
    """No events and a tiny yield, so that the constraint is all there is."""
    setting = {"name": "k", "constraint": "gaussian", "auxdata": [1], "sigmas": [SIGMA], "auxdata_bounds": [[*bounds]]}
    setting |= {"bounds": [[-50, 50]]} | keys
    sample = {"name": "s", "data": [1e-12], "modifiers": [{"name": "f", "type": "formula", "data": "1 + 0 * k"}]}
    return templfit.load(
        {
            "channels": [{"name": "c", "samples": [sample]}],
            "observations": [{"name": "c", "data": [0]}],
            "measurements": [{"name": "m", "config": {"poi": "k", "parameters": [setting]}}],
            "version": "templfit-1",
        }
    )


def measurement_at(k, low=0, high=2.5):
    return stats.truncnorm((low - k) / SIGMA, (high - k) / SIGMA, k, SIGMA)


def twice_nll(k):
    return -2 * measurement_at(k).logpdf(1)


@pytest.mark.parametrize("k", [-9, -1, 0.3, 1, 2, 4, 12])
def test_the_likelihood_is_that_of_a_truncated_normal(k):
    assert cut_workspace().model().twice_nll({"k": k}) == pytest.approx(twice_nll(k))
    one_sided = -2 * measurement_at(k, high=np.inf).logpdf(1)
    assert cut_workspace((0, None)).model().twice_nll({"k": k}) == pytest.approx(one_sided)


def test_the_fit_has_its_minimum_and_curvature():
    fit = templfit.fit(cut_workspace().model())
    best = optimize.minimize_scalar(twice_nll, (0, 1), tol=1e-10).x
    assert fit.values["k"] == pytest.approx(best, abs=1e-4)
    assert fit.errors["k"] == pytest.approx(SIGMA**2 / measurement_at(best).std(), rel=1e-4)


def test_asimov_data_prefer_their_point_and_toys_stay_in_the_range():
    constraints = cut_workspace().model().constraints
    x = np.array([[0.2]])
    assert constraints.expected(x)[0, 0] == pytest.approx(measurement_at(0.2).mean())
    drawn = constraints.draw_auxiliary(x, [np.random.default_rng(1)], 2000)[:, 0]
    assert stats.kstest(drawn, measurement_at(0.2).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bounds": (2, 3)}, "must be a range around the auxdata 1"),
        ({"sigmas_low": [0.3]}, "cannot be used with sigmas_low"),
        ({"constraint": "poisson"}, "auxdata_bounds does not apply"),
    ],
)
def test_bounds_without_a_meaning_are_refused(keys, message):
    with pytest.raises(templfit.InputError, match=message):
        cut_workspace(**keys)
