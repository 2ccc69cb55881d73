"""Which stored ranges Combine only implies. These give way in a fit, as they do from a card."""

import math
from collections.abc import Iterator

from templfit.formats.combine_defaults import (
    DEFAULT_POI,
    SHAPE_REACH,
    USUAL_REACH,
    count_setting,
    default_gamma_range,
    default_param_range,
    range_of,
)
from templfit.model.measurements import Setting

# Combine passes ranges on as text, with six digits or six decimals.
_DIGITS = 1e-5
_DECIMALS = 1e-6

Range = tuple[float, float]


def with_implied_range_open(setting: Setting, is_systematic: bool) -> Setting:
    """``is_systematic`` says that it is the parameter of a normsys or a histosys."""
    if not setting.bounds or len(setting.bounds) > 1:
        return setting
    if setting.name == DEFAULT_POI.name and setting.bounds == DEFAULT_POI.bounds and not setting.constraint:
        return setting.replace(open_above=True)
    low, high = range_of(setting)
    for implied_low, implied_high in _implied_ranges(setting, is_systematic):
        if _are_close(low, implied_low) and _are_close(high, implied_high):
            return setting.replace(open_below=True, open_above=True)
    return setting


def with_untruncated_side_open(setting: Setting) -> Setting:
    """Of a trG, whose range ends where one of its factors reaches 0."""
    low, high = range_of(setting)
    return setting.replace(open_below=low == -USUAL_REACH or None, open_above=high == USUAL_REACH or None)


def _implied_ranges(setting: Setting, is_systematic: bool) -> Iterator[Range]:
    match setting:
        case Setting(constraint="gaussian", auxdata=(mean,), sigmas=(sigma,)):
            (sigma_low,) = setting.sigmas_low or (sigma,)
            yield default_param_range(mean, sigma_low, sigma)
            for reach in (SHAPE_REACH, USUAL_REACH) if is_systematic else ():
                yield -reach * sigma, reach * sigma
        case Setting(constraint="poisson", auxdata=(count,), factors=(1,)) if count >= 0:
            yield range_of(count_setting(setting.name, count))
        case Setting(constraint="gamma", factors=(factor,)) if factor > 0:
            yield default_gamma_range(factor**-0.5)


def _are_close(stored: float, implied: float) -> bool:
    return math.isclose(stored, implied, rel_tol=_DIGITS, abs_tol=_DECIMALS)
