"""The special functions of the shapes, with their derivatives."""

from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import erfcx, log_expit, ndtr, wofz

from templfit.expression.jets import Jet, Value, chain, linear, plain, unary
from templfit.model.pdfs.scaled import Scaled

ROOT_TWO_PI = np.sqrt(2 * np.pi)
_SMALLEST_POWER = 0.06  # Below it, more than 1e-16 of the integral of u^(power - 1) lies before the first node.
_FAR_FADDEEVA = 100.0  # Beyond it the recurrence for the derivatives cancels, and six terms of a series are exact.
_FADDEEVA_SERIES = np.array([1, 1 / 2, 3 / 4, 15 / 8, 105 / 16, 945 / 32]) * 1j / np.sqrt(np.pi)  # of 1/z, 1/z^3...
_STEPS = np.arange(-6.0, 3.4, 1 / 32)
_LOG_NODES = log_expit(np.pi * np.sinh(_STEPS))
_LOG_WEIGHTS = np.log(np.pi / 32 * np.cosh(_STEPS)) + log_expit(-np.pi * np.sinh(_STEPS))


def sign(value: Value) -> Any:
    """1 or -1, and 1 at zero."""
    return 1.0 - 2.0 * (plain(value) < 0)


def bell_area(low: Value, high: Value) -> Value:
    """The integral of exp(-z^2 / 2), taken in the nearer tail so that it keeps its digits."""
    side = -sign(plain(low) + plain(high))
    return (ndtr(high * side) - ndtr(low * side)) * (side * ROOT_TWO_PI)


def power_exponential_area(power: Value, rate: Value, end: Value, log_scale: Value = 0.0) -> Value:
    """The integral of u^(power - 1) exp(rate u + log_scale) from 0 to ``end``, by the tanh-sinh rule."""
    if np.count_nonzero(plain(power) < _SMALLEST_POWER):
        return _area_by_parts(np.where(plain(power) > 0, power, np.nan), rate, end, log_scale)
    size = np.abs(plain(power))
    exhausted = np.where(plain(rate) < 0, (size + 12 * np.sqrt(size) + 40) / np.abs(plain(rate)), np.inf)
    inside, end = plain(end) > 0, np.where(plain(end) > 0, np.minimum(end, exhausted), 1.0)
    shape = (-1, *[1] * max(map(np.ndim, (power, rate, end))))
    logs, weights = _LOG_NODES.reshape(shape), _LOG_WEIGHTS.reshape(shape)
    terms = np.exp(power * (np.log(end) + logs) + (rate * end) * np.exp(logs) + weights + log_scale)
    return linear(lambda values: values.sum(axis=0), terms) * inside


def _area_by_parts(power: Value, rate: Value, end: Value, log_scale: Value) -> Value:
    inside = plain(end) > 0
    positive_end = np.where(inside, end, 1.0)
    at_end = np.exp(power * np.log(positive_end) + rate * positive_end + log_scale) * inside
    return (at_end - rate * power_exponential_area(power + 1, rate, end, log_scale)) / power


def faddeeva(z: Value) -> Value:
    """exp(-z^2) erfc(-iz) in the upper half plane, with derivatives that keep their digits far from 0."""
    if not isinstance(z, Jet):
        return wofz(z)
    at = np.asarray(z.value)
    value = wofz(at)
    slope = np.asarray(2j / np.sqrt(np.pi) - 2 * at * value)
    bend = np.asarray(-2 * (value + at * slope))
    if (far := np.abs(at.real) + at.imag > _FAR_FADDEEVA).any():
        inverse = 1 / at[far]
        square = inverse * inverse
        powers = 2 * np.arange(len(_FADDEEVA_SERIES)) + 1
        slope[far] = -square * polyval(square, _FADDEEVA_SERIES * powers)
        bend[far] = square * inverse * polyval(square, _FADDEEVA_SERIES * powers * (powers + 1))
    return unary(z, value, slope, bend)


def smeared_decay(u: Value, s: Value, level: Any = 0.0) -> Value:
    """exp(s^2 - 2 s u - level) erfc(s - u) / 2: an exponential from 0 on, convolved with a Gaussian.

    s may be complex.
    """
    a, b = plain(u), plain(s)
    bell = np.exp(-level - a * a)
    late = np.real(b - a) < 0
    tail = bell * erfcx(np.where(late, a - b, b - a)) / 2
    value = np.where(late, np.exp(np.where(late, b * (b - 2 * a) - level, 0)) - tail, tail)
    if not isinstance(u, Jet) and not isinstance(s, Jet):
        return value
    bell = bell / np.sqrt(np.pi)
    by_u = bell - 2 * b * value
    by_s = 2 * (b - a) * value - bell
    bends = [(u, u, -a * bell - b * by_u), (u, s, -2 * (value + b * by_s)), (s, s, value + (b - a) * by_s)]
    return chain(value, [(u, by_u), (s, by_s)], bends)


def scaled_smeared_decay(u: Value, s: Value) -> Scaled:
    a, b = plain(u), plain(s)
    level = np.where(np.real(b - a) < 0, np.maximum(np.real(b * (b - 2 * a)), -a * a), -a * a)
    return Scaled(smeared_decay(u, s, level), level)
