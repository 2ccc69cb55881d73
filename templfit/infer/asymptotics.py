"""The asymptotic formulas of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727), in logarithms for the far tails."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from templfit.base.arrays import Array
from templfit.base.checks import check_number

SIGMA_QUANTILES = tuple(ndtr([-2.0, -1.0, 0.0, 1.0, 2.0]).tolist())
_LEAST_ROOT = 1e-4


def checked_quantiles(quantiles: Sequence[float] | None) -> tuple[float, ...]:
    if quantiles is None:
        return SIGMA_QUANTILES
    return tuple(sorted(check_number("a quantile", quantile, 0, 1) for quantile in quantiles))


def log_tails(q: Array | float, q_asimov: Array | float, tilde: bool) -> tuple[Array, Array]:
    """ln CLs+b and ln CLb."""
    root = np.sqrt(q)
    # As the Asimov statistic vanishes, CLs tends to exp(-q / 2); nearer to 0 the difference would lose its digits.
    asimov = np.maximum(np.sqrt(q_asimov), np.minimum(root, _LEAST_ROOT) if tilde else 0.0)
    beyond = tilde & (root > asimov)
    root = np.where(beyond, (q + asimov**2) / (2 * np.where(beyond, asimov, 1.0)), root)
    return log_ndtr(-root), log_ndtr(asimov - root)


def expected_cls(q_asimov: float, quantiles: Sequence[float]) -> Array:
    sigmas = ndtri(quantiles)
    band: Array = np.exp(log_ndtr(sigmas - np.sqrt(q_asimov)) - log_ndtr(sigmas))
    return band


def asimov_roots(alpha: float, quantiles: Sequence[float]) -> Array:
    """The root of the Asimov statistic at which the expected CLs of each quantile is ``alpha``."""
    roots: Array = ndtri(quantiles) - ndtri(alpha * np.array(quantiles))
    return roots


def cls_sigmas(q: Array, q_asimov: Array, tilde: bool) -> Array:
    """CLs as a two-sided number of sigmas, which grows almost linearly with the POI."""
    both, background = log_tails(q, q_asimov, tilde)
    sigmas: Array = -ndtri_exp(np.minimum(both - background, 0) - np.log(2))
    return sigmas


def two_sided_p(t: float, boundary: float) -> float:
    """The p-value of t-tilde, where ``boundary`` is the POI in sigmas; infinite for t."""
    root = np.sqrt(t)
    if root <= boundary:
        return float(2 * ndtr(-root))
    if boundary > 0:
        return float(ndtr(-root) + ndtr(-(t + boundary**2) / (2 * boundary)))
    return float(ndtr(-root))
