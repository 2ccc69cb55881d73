"""The ways to make the two sides of a variation mirror images of each other."""

from typing import Literal, assert_never

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError

TwoSided = Literal["two_sided", "absolute_mean", "maximum"]
OneSided = Literal["one_sided", "cabinetry"]
Symmetrise = bool | TwoSided | OneSided
Sides = tuple[Array, Array]  # the templates at +1 and -1 sigma

_ROUNDING = 1e-9  # of the size of a variation; a smaller difference decides no direction
_LEAST_KEPT = 0.5  # Noise puts a few bins of any variation on the same side, so only a large loss is reported.


def symmetrised(nominal: Array, up: Array, down: Array | None, kind: Symmetrise) -> Sides:
    """With the kind False, the sides stay as they are."""
    if down is None:
        return _from_one_side(nominal, up, kind)
    rise = up - nominal
    fall = down - nominal
    match kind:
        case False:
            return up, down
        case True:
            return mirrored(nominal, _lossless_shift(rise, fall))
        case "two_sided":
            return mirrored(nominal, (rise - fall) / 2)
        case "absolute_mean":
            return mirrored(nominal, _mean_size(rise, fall))
        case "maximum":
            return mirrored(nominal, np.where(np.abs(rise) >= np.abs(fall), rise, -fall))
        case "one_sided" | "cabinetry":
            raise InputError(f"symmetrise={kind!r} mirrors the up template, so it takes no down template")
        case _:
            assert_never(kind)


def _from_one_side(nominal: Array, up: Array, kind: Symmetrise) -> Sides:
    match kind:
        case False:
            raise InputError("there is no down template; give one, or set symmetrise to mirror the up template")
        case True | "one_sided":
            return mirrored(nominal, up - nominal)
        case "cabinetry":
            return up, _rate_and_shape_mirrored(nominal, up)
        case "two_sided" | "absolute_mean" | "maximum":
            raise InputError(f"symmetrise={kind!r} needs a down template")
        case _:
            assert_never(kind)


def mirrored(nominal: Array, shift: Array) -> Sides:
    """Neither side goes below 0, except in bins in which the nominal does."""
    floor = np.where(nominal < 0, -np.inf, 0.0)
    return np.maximum(nominal + shift, floor), np.maximum(nominal - shift, floor)


def normalised(template: Array, nominal: Array) -> Array:
    """With the nominal's total."""
    if not (template.any() or nominal.any()):
        return template
    if template.sum() * nominal.sum() <= 0:
        raise InputError("a variation or its nominal sums to 0 or less, so it has no shape of its own")
    result: Array = template * (nominal.sum() / template.sum())
    return result


def _rate_and_shape_mirrored(nominal: Array, up: Array) -> Array:
    _, shape = mirrored(nominal, normalised(up, nominal) - nominal)
    if not nominal.any():
        return shape
    rate = max(2 - float(up.sum() / nominal.sum()), 0.0)
    return rate * normalised(shape, nominal)


def _mean_size(rise: Array, fall: Array) -> Array:
    size: Array = (np.abs(rise) + np.abs(fall)) / 2
    return size


def _lossless_shift(rise: Array, fall: Array) -> Array:
    """At least the mean size of the two shifts, in each bin and in the total."""
    # One choice serves all bins. If each chose for itself, noise would turn a change of the rate into a zigzag.
    follows_up = np.abs(rise).sum() >= (1 - _ROUNDING) * np.abs(fall).sum()
    common = (rise + fall) / 2 if follows_up else -(rise + fall) / 2
    shift = np.where(rise * fall > 0, common, (rise - fall) / 2)
    return _with_least_total(shift, float(_mean_size(rise.sum(), fall.sum())))


def _with_least_total(shift: Array, least: float) -> Array:
    """Bins may cancel in the total though both sides change it. Then those that move with the total move further."""
    negligible = _ROUNDING * np.abs(shift).sum()
    direction = -1 if shift.sum() < -negligible else 1
    missing = least - direction * shift.sum()
    if missing <= negligible:
        return shift
    leading = np.where(direction * shift > 0, shift, 0.0)
    result: Array = shift + leading * missing / abs(leading.sum())
    return result


def mostly_cancels(nominal: Array, up: Array, down: Array) -> bool:
    """Whether half the difference of the sides is much less than the variation."""
    kept = np.abs(up - down).sum() / 2
    return bool(kept < _LEAST_KEPT * _mean_size(up - nominal, down - nominal).sum())
