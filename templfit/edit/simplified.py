"""The workspace of a simplified likelihood: one channel, with a background whose bins vary together."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.jsontext import Json, JsonObject
from templfit.edit.correlation_matrices import errors_and_correlation, positive_definite
from templfit.edit.third_moments import gaussian_correlation, slopes_and_bends
from templfit.expression import quote

MAX_BINS = 2000
DEFAULT_NAME = "simplified"
SOURCE = "the simplified likelihood"  # in messages
_DIGEST_LETTERS = 6
_NEGLIGIBLE = 1e-12  # of its error: a smaller background is as good as 0


def check_bin_count(count: int) -> None:
    if not 0 < count <= MAX_BINS:
        raise InputError(f"a simplified likelihood takes 1 to {MAX_BINS} bins, not {count}")


class BackgroundSample(NamedTuple):
    """Its template and modifiers, with the settings and the joint constraints of their parameters."""

    template: Array
    modifiers: list[Json]
    settings: list[Json]
    correlations: list[Json]


def simplified_document(
    observed: Array,
    background: BackgroundSample,
    signal: Array | None,
    poi: str,
    name: str = DEFAULT_NAME,
    axis: JsonObject | None = None,
) -> JsonObject:
    samples: list[Json] = [
        {"name": "background", "data": background.template.tolist(), "modifiers": background.modifiers}
    ]
    if signal is not None:
        strength: Json = {"name": poi, "type": "normfactor", "data": None}
        samples.append({"name": "signal", "data": signal.tolist(), "modifiers": [strength]})
    channel: JsonObject = {"name": name, "samples": samples}
    if axis:
        channel["axes"] = [axis]
    config: JsonObject = {"poi": poi, "parameters": background.settings}
    if background.correlations:
        config["correlations"] = background.correlations
    return {
        "channels": [channel],
        "observations": [{"name": name, "data": observed.tolist()}],
        "measurements": [{"name": DEFAULT_NAME, "config": config}],
        "version": "1.0.0",
    }


@dataclass(frozen=True)
class Moments:
    """Of the background. ``bins`` names the bins in messages."""

    bins: Sequence[str]
    mean: Array
    covariance: Array
    third: Array


def background_with(moments: Moments, name: str, notes: list[str]) -> BackgroundSample:
    """Each uncertain bin gets its own parameter, so that a bound can keep its background from becoming negative."""
    bins = moments.bins
    errors, correlation = errors_and_correlation(moments.covariance, bins, notes)
    correlation = positive_definite(correlation, bins, notes)
    slopes, bends = slopes_and_bends(errors, moments.third, bins)
    if bends.any():
        correlation = gaussian_correlation(correlation, slopes, bends, bins)
        skew_notes: list[str] = []
        with located("with the third moments"):
            correlation = positive_definite(correlation, bins, skew_notes)
        notes += [f"with the third moments, {note}" for note in skew_notes]

    # No factor can raise a template of 0, so there the error takes its place.
    template = np.where(moments.mean > _NEGLIGIBLE * errors, moments.mean, errors)
    uncertain = np.flatnonzero(errors)
    parameters = [f"{_prefix(name, moments)}_bin{index}" for index in uncertain]
    formulas: list[Json] = ["1"] * len(bins)
    settings: list[Json] = []
    for index, parameter in zip(uncertain, parameters, strict=True):
        width = float(errors[index] / template[index])
        bend = width * float(bends[index])
        constant = float(moments.mean[index] / template[index]) - bend
        factor = _factor(constant, width * float(slopes[index]), bend, quote(parameter))
        formulas[index] = factor.formula
        settings.append(_unit_gaussian(parameter, factor))

    modifiers: list[Json] = [{"name": f"{name}_variation", "type": "formula", "data": formulas}] if parameters else []
    correlation = correlation[np.ix_(uncertain, uncertain)]
    joint: Json = {"parameters": list(parameters), "correlation": correlation.tolist()}
    return BackgroundSample(template, modifiers, settings, [joint] if np.triu(correlation, 1).any() else [])


def _prefix(name: str, moments: Moments) -> str:
    """Two searches that were given no names must not share parameters if they are combined."""
    if name != DEFAULT_NAME:
        return name
    digest = hashlib.sha256(moments.mean.tobytes() + moments.covariance.tobytes()).hexdigest()
    return f"{name}_{digest[:_DIGEST_LETTERS]}"


class _Factor(NamedTuple):
    """A formula of one parameter, and the range in which it is not negative."""

    formula: str
    low: float | None = None
    high: float | None = None


def _factor(constant: float, slope: float, bend: float, parameter: str) -> _Factor:
    """constant + slope t + bend t^2. It is written with its roots, so that it is exactly 0 at the bounds."""
    discriminant = slope**2 - 4 * constant * bend
    if discriminant <= 0:
        return _Factor(f"{constant!r} + {slope!r} * {parameter} + {bend!r} * {parameter}^2")
    half_sum = (slope + math.sqrt(discriminant)) / 2
    rising_root = -constant / half_sum + 0.0  # never -0.0
    if not bend:
        return _Factor(f"{slope!r} * {_distance(parameter, rising_root)}", rising_root)
    falling_root = -half_sum / bend
    formula = f"{bend!r} * {_distance(parameter, rising_root)} * {_distance(parameter, falling_root)}"
    return _Factor(formula, rising_root, falling_root if bend < 0 else None)


def _distance(parameter: str, root: float) -> str:
    return f"({parameter} {'-' if root > 0 else '+'} {abs(root)!r})"


def _unit_gaussian(name: str, factor: _Factor) -> Json:
    return {
        "name": name,
        "constraint": "gaussian",
        "auxdata": [0.0],
        "sigmas": [1.0],
        "inits": [max(factor.low or 0.0, 0.0)],
        "bounds": [[factor.low, factor.high]],
    }
