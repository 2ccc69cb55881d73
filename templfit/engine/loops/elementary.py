"""The commonest functions on whole vectors. The C library takes one number at a time, and these loops take several.

They are right to about the last digit. Arguments that they do not cover go to the C library.
"""

from math import cos, fabs, inf, log, log1p, sin

from templfit.engine.loops.vectors import fill
from templfit.engine.native import Vector, bits_of, from_bits, native

_ROUNDER = 6755399441055744.0  # 1.5 * 2^52. Added to a number, it leaves the nearest integer in the last bits.
_MANTISSA_BITS = 52
_EXPONENT_MASK = 2047
_EXPONENT_BIAS = 1023
_LOG2_OF_E = 1.4426950408889634
_LOG_TWO_HIGH = 0.6931471803691238  # It has so few digits that its multiples are exact.
_LOG_TWO_LOW = 1.9082149292705877e-10
_LOWEST_EXPONENT = -746.0  # Beyond these, exp() is 0 or infinite.
_HIGHEST_EXPONENT = 710.0
_SMALLEST_NORMAL = 2.2250738585072014e-308
_ROOT_HALF = 0.7071067811865476
_PER_PI = 0.3183098861837907
_PI_HIGH = 3.1415926534682512  # Pi in three parts, of which the first two have exact multiples
_PI_MIDDLE = 1.2154201012607932e-10
_PI_LOW = 4.044532497591901e-21
_LARGEST_ANGLE = 1e5  # up to this.


@native
def exponentials(target: Vector, source: Vector, size: int) -> None:
    """exp(x) = 2^n exp(r). The power is applied in two halves, so that it can underflow and overflow."""
    for k in range(size):
        x = source[k]
        x = _LOWEST_EXPONENT if x < _LOWEST_EXPONENT else x
        x = _HIGHEST_EXPONENT if x > _HIGHEST_EXPONENT else x
        n = (x * _LOG2_OF_E + _ROUNDER) - _ROUNDER
        half = (n * 0.5 + _ROUNDER) - _ROUNDER
        r = (x - n * _LOG_TWO_HIGH) - n * _LOG_TWO_LOW
        square = r * r
        even = 1.0 / 720 + square * (1.0 / 40320 + square * (1.0 / 3628800 + square * (1.0 / 479001600)))
        odd = 1.0 / 5040 + square * (1.0 / 362880 + square * (1.0 / 39916800 + square * (1.0 / 6227020800.0)))
        even = 0.5 + square * (1.0 / 24 + square * even)
        odd = 1.0 / 6 + square * (1.0 / 120 + square * odd)
        target[k] = (1 + (r + square * (even + r * odd))) * _power_of_two(half) * _power_of_two(n - half)


@native
def _power_of_two(whole: float) -> float:
    return from_bits((bits_of(whole + (_ROUNDER + _EXPONENT_BIAS)) & _EXPONENT_MASK) << _MANTISSA_BITS)


@native
def logarithms(target: Vector, source: Vector, size: int) -> None:
    unusual: int = 0
    for k in range(size):
        target[k] = _normal_log(source[k])
        unusual += 1 - _is_normal(source[k])
    if unusual:
        for k in range(size):
            if not _is_normal(source[k]):
                target[k] = log(source[k])


@native
def logarithms_of_one_plus(target: Vector, source: Vector, size: int) -> None:
    unusual: int = 0
    for k in range(size):
        rounded = 1 + source[k]
        target[k] = _normal_log(rounded) + (source[k] - (rounded - 1)) / rounded
        unusual += 1 - _is_normal(rounded)
    if unusual:
        for k in range(size):
            if not _is_normal(1 + source[k]):
                target[k] = log1p(source[k])


@native
def _is_normal(x: float) -> int:
    return (x >= _SMALLEST_NORMAL) & (x < inf)


@native
def _normal_log(x: float) -> float:
    """x = 2^n m with m near 1, and log(m) = 2 atanh(s)."""
    whole = (bits_of(x) - bits_of(_ROOT_HALF)) >> _MANTISSA_BITS
    n = from_bits(bits_of(_ROUNDER) + whole) - _ROUNDER
    excess = from_bits(bits_of(x) - (whole << _MANTISSA_BITS)) - 1
    s = excess / (2 + excess)
    square = s * s
    fourth = square * square
    even = 2.0 / 3 + fourth * (2.0 / 7 + fourth * (2.0 / 11 + fourth * (2.0 / 15 + fourth * (2.0 / 19))))
    odd = 2.0 / 5 + fourth * (2.0 / 9 + fourth * (2.0 / 13 + fourth * (2.0 / 17 + fourth * (2.0 / 21))))
    return n * _LOG_TWO_HIGH + (excess - (s * (excess - square * (even + square * odd)) - n * _LOG_TWO_LOW))


@native
def sines(target: Vector, source: Vector, size: int, is_cosine: bool) -> None:
    """The angle is taken from the nearest zero of the function."""
    phase = 0.5 if is_cosine else 0.0
    unusual: int = 0
    for k in range(size):
        x = source[k]
        rounded = (x * _PER_PI + phase) + _ROUNDER
        turns = (rounded - _ROUNDER) - phase
        r = ((x - turns * _PI_HIGH) - turns * _PI_MIDDLE) - turns * _PI_LOW
        target[k] = -_small_sine(r) if bits_of(rounded) & 1 else _small_sine(r)
        unusual += fabs(x) > _LARGEST_ANGLE
    if unusual:
        for k in range(size):
            if fabs(source[k]) > _LARGEST_ANGLE:
                target[k] = cos(source[k]) if is_cosine else sin(source[k])


@native
def _small_sine(r: float) -> float:
    square = r * r
    fourth = square * square
    falling = 1.0 / 39916800 + fourth * (1.0 / 1307674368000.0 + fourth * (1.0 / 1.21645100408832e17))
    rising = 1.0 / 6227020800.0 + fourth * (1.0 / 355687428096000.0 + fourth * (1.0 / 5.109094217170944e19))
    falling = 1.0 / 6 + fourth * (1.0 / 5040 + fourth * falling)
    rising = 1.0 / 120 + fourth * (1.0 / 362880 + fourth * rising)
    return r + r * square * (square * rising - falling)


@native
def polynomials(target: Vector, coefficients: Vector, count: int, source: Vector, size: int) -> None:
    """The coefficients start with the highest power. Their ``count`` is a multiple of 4, which are taken at once."""
    fill(target, 0.0, size)
    for power in range(0, count, 4):
        first = coefficients[power]
        second = coefficients[power + 1]
        third = coefficients[power + 2]
        fourth = coefficients[power + 3]
        for k in range(size):
            x = source[k]
            target[k] = (((target[k] * x + first) * x + second) * x + third) * x + fourth
