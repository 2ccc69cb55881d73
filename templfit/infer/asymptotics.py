"""The asymptotic formulas of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727), in logarithms for the far tails."""

import math
from collections.abc import Sequence

import numpy as np

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import InputError
from templfit.infer.settings import Settings

# Of -2 to +2 sigma. Saved results are matched by these numbers, so their last digits must not depend on a library.
SIGMA_QUANTILES = (0.022750131948179195, 0.15865525393145707, 0.5, 0.8413447460685429, 0.9772498680518208)
_SIGMAS = (-2.0, -1.0, 0.0, 1.0, 2.0)
_LEAST_ROOT = 1e-4
_LEAST_RATE = 1e-20  # keeps the logarithm of an empty cell finite


def checked_quantiles(quantiles: Sequence[float] | None) -> tuple[float, ...]:
    if quantiles is None:
        return SIGMA_QUANTILES
    return tuple(sorted(check_number("a quantile", quantile, 0, 1) for quantile in quantiles))


def asymptotic_settings(test_stat: str, prefit: bool) -> Settings:
    return Settings(test_stat=test_stat, postfit=False) if prefit else Settings(test_stat=test_stat)


def refuse_prefit_toys(prefit: bool) -> None:
    if prefit:
        raise InputError("prefit applies only to the asymptotic formulas; with toys, pass Asimov data as the data")


def _in_sigmas(quantiles: Sequence[float]) -> Sequence[float]:
    if quantiles == SIGMA_QUANTILES:
        return _SIGMAS
    return [normal.quantile(quantile) for quantile in quantiles]


def log_tails(q: float, q_asimov: float, tilde: bool) -> tuple[float, float]:
    """ln CLs+b and ln CLb."""
    root = math.sqrt(q)
    asimov = math.sqrt(q_asimov)
    if tilde:
        # As the Asimov statistic vanishes, CLs tends to exp(-q / 2); nearer to 0 the difference would lose its digits.
        asimov = max(asimov, min(root, _LEAST_ROOT))
        if root > asimov:
            root = (q + asimov * asimov) / (2 * asimov)
    return normal.log_cdf(-root), normal.log_cdf(asimov - root)


def log_cls(q: float, q_asimov: float, tilde: bool) -> float:
    log_clsb, log_clb = log_tails(q, q_asimov, tilde)
    return min(log_clsb - log_clb, 0.0)


def expected_cls(q_asimov: float, quantiles: Sequence[float]) -> tuple[float, ...]:
    root = math.sqrt(q_asimov)
    return tuple([math.exp(normal.log_cdf(sigmas - root) - normal.log_cdf(sigmas)) for sigmas in _in_sigmas(quantiles)])


def asimov_roots(alpha: float, quantiles: Sequence[float]) -> list[float]:
    """The root of the Asimov statistic at which the expected CLs of each quantile is ``alpha``."""
    return [normal.quantile(quantile) - normal.quantile(alpha * quantile) for quantile in quantiles]


def cls_sigmas(q: Array, q_asimov: Array, tilde: bool) -> Array:
    """CLs as a two-sided number of sigmas, which grows almost linearly with the POI."""
    pairs = zip(q.ravel().tolist(), q_asimov.ravel().tolist(), strict=True)
    sigmas = [-normal.quantile_of_log(log_cls(observed, asimov, tilde) - math.log(2)) for observed, asimov in pairs]
    return np.array(sigmas).reshape(q.shape)


def two_sided_p(t: float, boundary: float) -> float:
    """The p-value of t-tilde, where ``boundary`` is the POI in sigmas; infinite for t."""
    root = math.sqrt(t)
    if root <= boundary:
        return 2 * normal.cdf(-root)
    if boundary > 0:
        return normal.cdf(-root) + normal.cdf(-(t + boundary**2) / (2 * boundary))
    return normal.cdf(-root)


def effective_events(background: Sequence[float], with_signal: Sequence[float]) -> float:
    """How many background events carry the information that tells two hypotheses apart, given their rates by cell.

    That is the size of the single bin in which the likelihood ratio would be as skewed.
    """
    variance = 0.0
    third_moment = 0.0
    for rate, other_rate in zip(background, with_signal, strict=True):
        if rate != other_rate and rate < math.inf:
            events = max(rate, _LEAST_RATE)
            weight = abs(math.log(max(other_rate, _LEAST_RATE) / events))
            variance += events * weight**2
            third_moment += events * weight**3
    return variance * (variance / third_moment) ** 2 if third_moment else math.inf
