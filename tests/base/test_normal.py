import math

import numpy as np
import pytest
from scipy import special

from templfit.base import normal
from templfit.infer.asymptotics import SIGMA_QUANTILES
from templfit.infer.interval import ONE_SIGMA

SIGMAS = np.concatenate([np.linspace(-45, 37, 821), -np.geomspace(45, 1e154, 200), [-np.inf, np.inf, np.nan]])
SHARES = np.concatenate([np.geomspace(1e-300, 0.5, 500), 1 - np.geomspace(1e-16, 0.5, 200)])
TAIL_ROUNDING = 5e-13  # The rounding of x changes a tail by x^2 times as much.


def agree(function, reference, arguments, rtol, atol=0.0):
    np.testing.assert_allclose([function(x) for x in arguments.tolist()], reference(arguments), rtol=rtol, atol=atol)


def test_the_distribution_function():
    agree(normal.cdf, special.ndtr, SIGMAS, TAIL_ROUNDING, atol=1e-307)


def test_its_logarithm_keeps_its_digits_in_both_tails():
    agree(normal.log_cdf, special.log_ndtr, SIGMAS, TAIL_ROUNDING)
    agree(normal.log_cdf, special.log_ndtr, SIGMAS[SIGMAS < 0], 2e-15)


def test_quantiles():
    agree(normal.quantile, special.ndtri, np.append(SHARES, [0.0, 1.0, np.nan]), 2e-15)


def test_quantiles_of_logarithms_invert_the_logarithm():
    lower_half = np.append(SIGMAS[SIGMAS <= 0], np.nan)
    found = [normal.quantile_of_log(log_p) for log_p in special.log_ndtr(lower_half).tolist()]
    np.testing.assert_allclose(found, lower_half, rtol=2e-15, atol=1e-15)


def test_central_intervals():
    agree(normal.central_sigmas, lambda shares: math.sqrt(2) * special.erfinv(shares), SHARES, 2e-15)


def test_the_numbers_that_are_written_out():
    np.testing.assert_allclose(SIGMA_QUANTILES, special.ndtr([-2.0, -1.0, 0.0, 1.0, 2.0]), rtol=1e-15)
    assert special.erf(math.sqrt(0.5)) == pytest.approx(ONE_SIGMA, rel=1e-15, abs=0)
