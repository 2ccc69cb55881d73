"""How well chains [chains, draws] have mixed: rank-normalised split R-hat, effective sample sizes and errors.

They are defined as in ArviZ, whose import takes longer than most posteriors do.
"""

import math
from statistics import NormalDist

import numpy as np

from templfit.base.arrays import Array

_RANK_OFFSET = 3 / 8  # Blom's, which makes the scores nearly the expected order statistics of a Gaussian


def r_hat(chains: Array) -> float:
    """The larger of those for the chains' places and for their spreads. It is NaN if nothing moves."""
    halves = _halves(chains)
    spreads = np.abs(halves - np.median(halves))
    return max(_disagreement(_normal_scores(halves)), _disagreement(_normal_scores(spreads)))


def bulk_size(chains: Array) -> float:
    """The effective sample size for the middle of the distribution."""
    return _effective_size(_normal_scores(_halves(chains)))


def mean_error(chains: Array) -> float:
    return float(chains.std(ddof=1)) / math.sqrt(_effective_size(_halves(chains)))


def quantile_error(chains: Array, share: float) -> float:
    """Half the distance between the draws that lie one sigma of the share below and above the quantile."""
    is_below = chains <= np.quantile(chains, share)
    size = _effective_size(_halves(is_below.astype(float)))
    low, high = _central_beta(size * share + 1, size * (1 - share) + 1)
    ordered = np.sort(chains, axis=None)
    first = math.floor(max(low * chains.size - 1, 0))
    last = math.ceil(min(high * chains.size - 1, chains.size - 1))
    return float(ordered[last] - ordered[first]) / 2


def _central_beta(a: float, b: float) -> tuple[float, float]:
    """The central 68% of a beta distribution, by the series of Cornish and Fisher, which spares importing SciPy."""
    total = a + b
    sd = math.sqrt(a * b / (total + 1)) / total
    squared_skewness = 4 * (a - b) ** 2 * (total + 1) / (a * b * (total + 2) ** 2)
    kurtosis = (1.5 * squared_skewness * (total + 2) - 6) / (total + 3)
    reach = sd * (1 + (squared_skewness - kurtosis) / 12)
    return a / total - reach, a / total + reach


def _halves(chains: Array) -> Array:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(chains: Array) -> Array:
    """The Gaussian quantiles of the draws' ranks. Equal draws share their mean rank."""
    _, groups, counts = np.unique(chains.ravel(), return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    shares = (ranks - _RANK_OFFSET) / (chains.size + 1 - 2 * _RANK_OFFSET)
    scores = np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), float, len(shares))
    return scores[groups].reshape(chains.shape)


def _disagreement(chains: Array) -> float:
    draws = chains.shape[1]
    with np.errstate(all="ignore"):
        ratio = chains.mean(axis=1).var(ddof=1) / chains.var(axis=1, ddof=1).mean()
    return math.sqrt(ratio + (draws - 1) / draws)


def _autocorrelations(chains: Array) -> Array:
    """By lag. Differences between the chains count as correlation."""
    draws = chains.shape[1]
    means = chains.mean(axis=1)
    padded = 1 << (2 * draws - 1).bit_length()
    power = np.square(np.abs(np.fft.rfft(chains - means[:, None], padded))).mean(axis=0)
    covariances = np.fft.irfft(power, padded)[:draws] / draws
    within = covariances[0] * draws / (draws - 1)
    correlations: Array = 1 - (within - covariances) / (covariances[0] + means.var(ddof=1))
    correlations[0] = 1.0
    return correlations


def _effective_size(chains: Array) -> float:
    """Geyer's estimate: the sums of pairs of autocorrelations count while they are positive, and must fall."""
    if np.ptp(chains) == 0:
        return float(chains.size)
    correlations = _autocorrelations(chains)
    pair_count = (len(correlations) - 1) // 2
    pairs = correlations[: 2 * pair_count].reshape(-1, 2).sum(axis=1)
    used = int(np.append(pairs[:-1] <= 0, True).argmax())
    time = 2 * np.minimum.accumulate(pairs[:used]).sum() - 1
    if correlations[2 * used] > 0 or pairs[used] >= 0:
        time += correlations[2 * used]
    # Draws that alternate are worth more than independent ones, but the estimate of that is capped.
    return float(chains.size / max(time, 1 / math.log10(chains.size)))
