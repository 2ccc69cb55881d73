"""What Combine implies where a card is silent. The readers of its cards and of its workspaces share this."""

import math

from templfit.base.errors import InputError
from templfit.model.measurements import Setting

FLOOR = 1e-9  # Combine's least content of a bin
RATIO_SUFFIX = "#ratio"  # of the formula for a gmN parameter over its count
DEFAULT_POI = Setting(name="r", inits=(1.0,), bounds=((0.0, 20.0),), open_above=True)

# Combine's default ranges, in sigmas.
USUAL_REACH = 7.0
SHAPE_REACH = 4.0
_PARAM_REACH = 4.0
_GMM_REACH = 5
_LEAST_GMM = 0.01
_UNLIKELY = 1e-12  # The range of a gmN ends where its count has this probability.


def six_digits(value: float) -> float:
    """Combine passes some numbers on as text."""
    return float(f"{value:.6g}")


def default_param_range(mean: float, sigma_low: float, sigma_high: float) -> tuple[float, float]:
    return mean - _PARAM_REACH * sigma_low, mean + _PARAM_REACH * sigma_high


def with_default_range(setting: Setting, low: float, high: float) -> Setting:
    """A fit may pass it."""
    return setting.replace(bounds=((low, high),), open_below=True, open_above=True)


def count_setting(name: str, count: float) -> Setting:
    if count < 0:
        raise InputError(f"the gmN count of {name!r} is negative")
    setting = Setting(name=name, inits=(count + 1,), constraint="poisson", auxdata=(count,), factors=(1.0,))
    low = _unlikely_mean(count, step=0.8) if count else 0.0
    return with_default_range(setting, low, _unlikely_mean(count, step=1.2))


def _unlikely_mean(count: float, step: float) -> float:
    """The first, going from the start by this factor."""
    mean = count + 1
    while count * math.log(mean) - mean - math.lgamma(count + 1) > math.log(_UNLIKELY):
        mean *= step
    return mean


def start_of(setting: Setting) -> float:
    """Of a setting that one of the lines has made."""
    assert setting.inits
    return setting.inits[0]


def range_of(setting: Setting) -> tuple[float, float]:
    assert setting.bounds
    low, high = setting.bounds[0]
    return -math.inf if low is None else low, math.inf if high is None else high


def default_gamma_range(width: float) -> tuple[float, float]:
    """Of a gmM."""
    return max(_LEAST_GMM, 1 - _GMM_REACH * width), 1 + _GMM_REACH * width


def usual_switch(channel: str) -> str:
    """The name of the constant that masks a channel."""
    return f"mask_{channel}"
