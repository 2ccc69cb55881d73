"""The start, range and constraint that Combine gives the parameter of each type of line."""

import re
from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.formats.combine_defaults import (
    SHAPE_REACH,
    USUAL_REACH,
    count_setting,
    default_gamma_range,
    default_param_range,
    six_digits,
    with_default_range,
)
from templfit.formats.datacard.card import Nuisance, ParameterLine, single_value
from templfit.formats.datacard.words import number, number_range
from templfit.model.measurements import Setting


def nuisance_setting(item: Nuisance) -> Setting:
    match item.kind:
        case "gmN":
            return count_setting(item.name, item.arguments[0])
        case "gmM":
            return _gamma_setting(item.name, [single_value(value) for value in item.effects.values()])
        case "trG":
            return _truncated_setting(item.name, [single_value(value) for value in item.effects.values()])
        case "unif":
            low, high = item.arguments
            return _flat_setting(item.name, low, high)
        case "lnU" | "shapeU":
            return _flat_setting(item.name, -1.0, 1.0)
    reach = SHAPE_REACH if item.kind == "shape" else USUAL_REACH
    return with_default_range(_gaussian(item.name, mean=0.0, sigma=1.0), -reach, reach)


def param_setting(line: ParameterLine, is_frozen: bool) -> Setting:
    mean_word, width_word, *range_words = line.words
    mean = number(mean_word)
    sigma_low, sigma_high = _widths(width_word)
    narrowest = min(sigma_low, sigma_high)
    if narrowest < 0 or (narrowest == 0 and not is_frozen):
        raise InputError(f"the width of {line.name!r} must be above 0, unless the parameter is frozen")
    setting = _gaussian(line.name, mean, sigma_high)
    if sigma_low != sigma_high:
        setting = setting.replace(sigmas_low=(sigma_low,))
    if range_words:
        return setting.replace(bounds=(number_range("".join(range_words)),))
    return with_default_range(setting, *default_param_range(mean, sigma_low, sigma_high))


def free_setting(name: str, start: str, range_words: Sequence[str]) -> Setting:
    """Of a rateParam or extArg. Without a range it is unbounded."""
    if not range_words:
        return Setting(name=name, inits=(number(start),), bounds=((None, None),))
    if range_words[0] == "[const]":
        return Setting(name=name, inits=(number(start),), bounds=((None, None),), fixed=True)
    bounds = number_range("".join(range_words))
    return Setting(name=name, inits=(number(start),), bounds=(bounds,))


def _widths(word: str) -> tuple[float, float]:
    """Below and above the mean."""
    if "/" not in word:
        return number(word), number(word)
    if not re.fullmatch(r"-[^/]+/\+[^/]+", word):
        raise InputError(f"an asymmetric width is written -LOW/+HIGH, not {word!r}")
    below, above = word.split("/")
    return abs(number(below)), abs(number(above))


def _gaussian(name: str, mean: float, sigma: float) -> Setting:
    return Setting(name=name, inits=(mean,), constraint="gaussian", auxdata=(mean,), sigmas=(sigma,))


def _flat_setting(name: str, low: float, high: float) -> Setting:
    """The range of a flat prior holds."""
    return Setting(name=name, inits=((low + high) / 2,), bounds=((low, high),), constraint="uniform")


def _gamma_setting(name: str, widths: Sequence[float]) -> Setting:
    width = widths[0]
    if len(set(widths)) > 1 or not 1e-9 < width <= 1:
        raise InputError(f"the gmM {name!r} needs one relative width, of at most 1, in all its columns")
    shape = six_digits(width**-2)
    scale = six_digits(width**2)
    setting = Setting(
        name=name, inits=(1.0,), constraint="gamma", auxdata=(shape - 1,), factors=(1 / scale,), sigmas=(width,)
    )
    return with_default_range(setting, *default_gamma_range(width))


def _truncated_setting(name: str, slopes: Sequence[float]) -> Setting:
    """A trG ends where one of its factors reaches 0. On a side where none does, its range is only a default."""
    ends_below = [-1 / slope for slope in slopes if slope > 0]
    ends_above = [-1 / slope for slope in slopes if slope < 0]
    return _gaussian(name, mean=0.0, sigma=1.0).replace(
        bounds=((max(ends_below, default=-USUAL_REACH), min(ends_above, default=USUAL_REACH)),),
        open_below=None if ends_below else True,
        open_above=None if ends_above else True,
    )
