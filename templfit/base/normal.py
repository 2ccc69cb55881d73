"""The standard normal distribution, for single numbers. Importing SciPy's takes longer than most fits."""

import math

_ROOT_HALF = math.sqrt(0.5)
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_FAR_TAIL = -30.0  # in sigmas; the tail underflows at 37.5
_LOG_FAR_TAIL = -450.0  # about the logarithm of that tail
_SERIES_ORDERS = (13, 11, 9, 7, 5, 3, 1)  # In the far tail the next term is below rounding.
_FAR_TAIL_STEPS = 6  # Each gains three digits.
_LONGEST_SERIES = 1000  # degrees of freedom; a longer one would lose digits


def cdf(x: float) -> float:
    return math.erfc(-x * _ROOT_HALF) / 2


def log_cdf(x: float) -> float:
    if x > 0:
        return math.log1p(-cdf(-x))
    if x < _FAR_TAIL:
        return -x / 2 * x + _log_tail_factor(x)
    return math.log(cdf(x))


def _log_tail_factor(x: float) -> float:
    """ln of cdf(x) / exp(-x^2 / 2) in the far tail, by the asymptotic series 1 - 1/x^2 + 3/x^4 - 15/x^6..."""
    series = 1.0
    for order in _SERIES_ORDERS:
        series = 1 - series * order / x / x
    return math.log(series) - math.log(-x) - _LOG_ROOT_TWO_PI


def quantile(p: float) -> float:
    """The inverse of ``cdf``."""
    if p == 0:
        return -math.inf
    if p == 1:
        return math.inf
    from statistics import NormalDist  # Most commands need no quantile, and the module takes a while to import.

    return NormalDist().inv_cdf(p)


def quantile_of_log(log_p: float) -> float:
    """The inverse of ``log_cdf``, for the lower half of the distribution."""
    if not math.isfinite(log_p):
        return log_p
    if log_p > _LOG_FAR_TAIL:
        return quantile(math.exp(log_p))
    x = _FAR_TAIL
    for _ in range(_FAR_TAIL_STEPS):
        x = -math.sqrt(_log_tail_factor(x) - log_p) / _ROOT_HALF
    return x


def central_sigmas(share: float) -> float:
    """The half-width of the central interval that holds this share."""
    sigmas = -quantile((1 - share) / 2)
    if share >= 0.5:
        return sigmas
    # A small share has lost digits in the difference. One Newton step brings them back.
    density = math.exp(-sigmas * sigmas / 2 - _LOG_ROOT_TWO_PI)
    return sigmas - (math.erf(sigmas * _ROOT_HALF) - share) / (2 * density)


def chi_square_tail(x: float, freedom: int) -> float:
    """The probability of a sum of that many squares above ``x``, as the finite series."""
    if x <= 0:
        return 1.0
    if freedom > _LONGEST_SERIES or not math.isfinite(x):
        from scipy.special import chdtrc

        return float(chdtrc(freedom, x))
    half = x / 2
    powers = [freedom / 2 - k for k in range(1, freedom // 2 + 1)]
    series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(series + (math.erfc(math.sqrt(half)) if freedom % 2 else 0.0), 1.0)
