"""The update of an inverse by a small matrix, against NumPy's dense algebra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from templfit.engine.compiled import woodbury_weights


@given(st.integers(0, 10**6), st.integers(1, 20))
def test_the_weights_give_the_inverse_of_the_sum(seed, width):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(width, width + 3))
    base = root @ root.T
    added = rng.normal(size=(width, width))
    added = added + added.T + rng.choice([0, 2 * width]) * np.eye(width)
    covariance = np.linalg.inv(base)
    (is_definite,), (weights,) = woodbury_weights(covariance[None], added[None])
    assert is_definite == (np.linalg.eigvalsh(base + added)[0] > 0)
    if is_definite:
        inverse = covariance - covariance @ weights @ covariance
        np.testing.assert_allclose(inverse @ (base + added), np.eye(width), atol=1e-7)
