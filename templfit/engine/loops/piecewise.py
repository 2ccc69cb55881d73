"""The functions of formulas that have corners or jumps.

A softness rounds these over that distance, so that Newton's method can reach a minimum that lies on one.
Truths then lie between 0 and 1.
"""

from math import ceil, fabs, floor, fmod, isfinite, isnan, remainder, sqrt, tanh, trunc

from templfit.engine.loops.codes import BEND_AA, BEND_AB, BEND_AC, BEND_BB, BEND_BC, Code
from templfit.engine.native import Vector, native


@native
def piecewise_value(code: int, a: float, b: float, c: float, softness: float, partials: Vector, bends: Vector) -> float:
    """It also sets those derivatives that are not 0, since they cost next to nothing."""
    if code == Code.ABS:
        return _absolute(a, softness, partials, bends)
    if code in (Code.MIN, Code.MAX):
        return _extreme(code == Code.MAX, a, b, softness, partials, bends)
    if code == Code.CHOOSE:
        return _choose(a, b, c, softness, partials, bends)
    if code == Code.FMOD:
        return _modulo(a, b, c, softness, partials, bends)
    if code in (Code.LESS, Code.LESS_EQUAL):
        return _less(code == Code.LESS_EQUAL, a, b, softness, partials, bends)
    if code == Code.EQUAL:
        return 1.0 if a == b else 0.0
    if code == Code.UNEQUAL:
        return 1.0 if a != b else 0.0
    if softness == 0:
        return _rounded(code, a)
    return _softly_rounded(code, a, softness, partials, bends)


@native
def _absolute(x: float, softness: float, partials: Vector, bends: Vector) -> float:
    if softness == 0:
        partials[0] = -1.0 if x < 0 else 1.0
        return fabs(x)
    value = sqrt(x * x + softness * softness)
    partials[0] = x / value
    bends[BEND_AA] = softness * softness / (value * value * value)
    return value


@native
def _of_difference(slope: float, bend: float, partials: Vector, bends: Vector) -> None:
    """Sets the derivatives of a function of a - b."""
    partials[0] = slope
    partials[1] = -slope
    bends[BEND_AA] = bend
    bends[BEND_AB] = -bend
    bends[BEND_BB] = bend


@native
def _extreme(is_maximum: bool, a: float, b: float, softness: float, partials: Vector, bends: Vector) -> float:
    if softness == 0:
        takes_first: bool = a >= b if is_maximum else a < b
        if takes_first or isnan(a):
            partials[0] = 1.0
            return a
        partials[1] = 1.0
        return b
    half = 0.5 if is_maximum else -0.5
    distance = _absolute(a - b, softness, partials, bends)
    _of_difference(half * partials[0], half * bends[BEND_AA], partials, bends)
    partials[0] += 0.5
    partials[1] += 0.5
    return (a + b) / 2 + half * distance


@native
def _choose(share: float, if_true: float, if_false: float, softness: float, partials: Vector, bends: Vector) -> float:
    mixed = share * if_true + (1 - share) * if_false
    if softness != 0 and isfinite(mixed):
        partials[0] = if_true - if_false
        partials[1] = share
        partials[2] = 1 - share
        bends[BEND_AB] = 1.0
        bends[BEND_AC] = -1.0
        return mixed
    if share > 0.5:
        partials[1] = 1.0
        return if_true
    partials[2] = 1.0
    return if_false


@native
def _modulo(a: float, b: float, quotient: float, softness: float, partials: Vector, bends: Vector) -> float:
    partials[0] = 1.0
    if softness == 0:
        rest = fmod(a, b)
        partials[1] = -_rounded(Code.RINT, (a - rest) / b)  # The given quotient can be off by one at a jump.
        return rest
    partials[1] = -quotient
    partials[2] = -b
    bends[BEND_BC] = -1.0
    return a - b * quotient


@native
def _less(or_equal: bool, a: float, b: float, softness: float, partials: Vector, bends: Vector) -> float:
    # A switch that is held exactly on its step keeps its side.
    if softness != 0 and (a < b or a > b):
        step = tanh((a - b) / softness)
        slope = -(1 - step * step) / (2 * softness)
        _of_difference(slope, -2 * step * slope / softness, partials, bends)
        return (1 - step) / 2
    holds: bool = a <= b if or_equal else a < b
    return 1.0 if holds else 0.0


@native
def _rounded(code: int, x: float) -> float:
    if code == Code.FLOOR:
        return floor(x)
    if code == Code.CEIL:
        return ceil(x)
    if code == Code.TRUNC:
        return trunc(x)
    return x - remainder(x, 1.0) if isfinite(x) else x


@native
def _softly_rounded(code: int, x: float, softness: float, partials: Vector, bends: Vector) -> float:
    offset = 0.5 if code == Code.RINT else 0.0
    place = _rounded(Code.RINT, x - offset) + offset  # the nearest one where it can jump
    if x == place:
        return _rounded(code, x)
    below = _rounded(code, place - 0.25)
    above = _rounded(code, place + 0.25)
    height = (above - below) / (2 * tanh(0.5 / softness))
    step = tanh((x - place) / softness)
    partials[0] = height * (1 - step * step) / softness
    bends[BEND_AA] = -2 * step * partials[0] / softness
    return (below + above) / 2 + height * step
