"""The diagnostics of chains, against ArviZ."""

import numpy as np
import pytest
from scipy import signal

from templfit.infer.sampling.diagnostics import bulk_size, mean_error, quantile_error, r_hat

arviz = pytest.importorskip("arviz")
CHANGES = {
    "plain": lambda chains: chains,
    "ties": np.round,
    "shifted": lambda chains: chains + np.arange(len(chains))[:, None],
    "stretched": lambda chains: chains * (1 + np.arange(len(chains)))[:, None],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("shape", [(2, 10), (3, 13), (4, 501), (64, 100)])
@pytest.mark.parametrize("correlation", [-0.9, -0.3, 0.0, 0.6, 0.98])
def test_they_equal_those_of_arviz(change, shape, correlation):
    noise = np.random.default_rng(0).normal(size=shape)
    chains = CHANGES[change](signal.lfilter([1], [1, -correlation], noise))
    assert r_hat(chains) == pytest.approx(arviz.rhat(chains))
    assert bulk_size(chains) == pytest.approx(arviz.ess(chains))
    assert mean_error(chains) == pytest.approx(np.squeeze(arviz.mcse(chains)))


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95, 0.9999])
@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.6])
def test_the_error_of_a_quantile_equals_that_of_arviz(share, correlation):
    chains = signal.lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(4, 500)))
    assert quantile_error(chains, share) == pytest.approx(np.squeeze(arviz.mcse(chains, method="quantile", prob=share)))


def test_chains_that_never_move_do_not_pass_as_mixed():
    assert np.isnan(r_hat(np.ones((2, 20))))
    assert r_hat(np.repeat([[1.0], [2.0]], 20, axis=1)) > 10
