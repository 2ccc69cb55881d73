"""The special functions of the shapes, with their derivatives."""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import erfcx, log_expit

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, chain, linear, plain, unary
from templfit.model.pdfs.scaled import Scaled

ROOT_TWO_PI = math.sqrt(2 * math.pi)
IMAGINARY: Plain = np.array(1j).item()  # Plain values may be complex, though their annotation does not say so.
_SMALLEST_POWER = 0.06  # Below it, more than 1e-16 of the integral of u^(power - 1) lies before the first node.
_FAR_FADDEEVA = 100.0  # Beyond it the recurrence for the derivatives cancels, and six terms of a series are exact.
_FADDEEVA_SERIES = np.array([1, 1 / 2, 3 / 4, 15 / 8, 105 / 16, 945 / 32]) * 1j / np.sqrt(np.pi)  # of 1/z, 1/z^3...
_STEPS = np.arange(-6.0, 3.4, 1 / 32)
_LOG_NODES = log_expit(np.pi * np.sinh(_STEPS))
_LOG_WEIGHTS = np.log(np.pi / 32 * np.cosh(_STEPS)) + log_expit(-np.pi * np.sinh(_STEPS))


def sign(value: Numeric) -> Plain:
    """1 or -1, and 1 at zero."""
    return 1.0 - 2.0 * (plain(value) < 0)


def is_all_zero(value: Numeric) -> bool:
    """For a short cut. A traced value stands for any numbers, so it never is."""
    numbers = plain(value)
    return isinstance(numbers, float | np.ndarray) and not np.count_nonzero(numbers)


def is_number(value: Numeric) -> bool:
    """Whether it is one number, and no array. A traced value tells by the numbers that it has at its point."""
    numbers = plain(value)
    return np.ndim(getattr(numbers, "value", numbers)) == 0


def bell_area(low: Numeric, high: Numeric) -> Numeric:
    """The integral of exp(-z^2 / 2), taken in the nearer tail so that it keeps its digits."""
    side = -sign(plain(low) + plain(high))
    return (fn.ndtr(high * side) - fn.ndtr(low * side)) * (side * ROOT_TWO_PI)


def power_exponential_area(power: Numeric, rate: Numeric, end: Numeric, log_scale: Numeric = 0.0) -> Numeric:
    """The integral of u^(power - 1) exp(rate u + log_scale) from 0 to ``end``, by the tanh-sinh rule."""
    if np.count_nonzero(plain(power) < _SMALLEST_POWER):
        return _area_by_parts(fn.where(plain(power) > 0, power, np.nan), rate, end, log_scale)
    size = np.abs(plain(power))
    exhausted = np.where(plain(rate) < 0, (size + 12 * np.sqrt(size) + 40) / np.abs(plain(rate)), np.inf)
    inside = plain(end) > 0
    end = fn.where(inside, fn.minimum(end, exhausted), 1.0)
    shape = (-1, *[1] * max(len(np.shape(plain(item))) for item in (power, rate, end)))
    logs = _LOG_NODES.reshape(shape)
    weights = _LOG_WEIGHTS.reshape(shape)
    terms = fn.exp(power * (fn.log(end) + logs) + (rate * end) * np.exp(logs) + weights + log_scale)
    return linear(lambda values: values.sum(axis=0), terms) * inside


def _area_by_parts(power: Numeric, rate: Numeric, end: Numeric, log_scale: Numeric) -> Numeric:
    inside = plain(end) > 0
    positive_end = fn.where(inside, end, 1.0)
    at_end = fn.exp(power * fn.log(positive_end) + rate * positive_end + log_scale) * inside
    return (at_end - rate * power_exponential_area(power + 1, rate, end, log_scale)) / power


def faddeeva(z: Numeric) -> Numeric:
    """exp(-z^2) erfc(-iz) in the upper half plane, with derivatives that keep their digits far from 0."""
    if not isinstance(z, Jet):
        return fn.wofz(z)
    if not isinstance(z.value, np.ndarray | np.generic | complex):
        return _faddeeva_without_masks(z)
    at = np.asarray(z.value)
    value = plain(fn.wofz(at))
    slope = np.asarray(2j / np.sqrt(np.pi) - 2 * at * value)
    bend = np.asarray(-2 * (value + at * slope))
    if (far := np.abs(at.real) + at.imag > _FAR_FADDEEVA).any():
        inverse = 1 / at[far]
        square = inverse * inverse
        powers = 2 * np.arange(len(_FADDEEVA_SERIES)) + 1
        slope[far] = -square * polyval(square, _FADDEEVA_SERIES * powers)
        bend[far] = square * inverse * polyval(square, _FADDEEVA_SERIES * powers * (powers + 1))
    return unary(z, value, slope, bend)


def _faddeeva_without_masks(z: Jet) -> Numeric:
    """For a trace, which holds only while no argument is far."""
    if np.any(np.abs(z.value.real) + z.value.imag > _FAR_FADDEEVA):
        raise ValueError("the derivatives of the Faddeeva function would lose their digits")
    return fn.wofz(z)


def smeared_decay(u: Numeric, s: Numeric, level: Plain = 0.0) -> Numeric:
    """exp(s^2 - 2 s u - level) erfc(s - u) / 2: an exponential from 0 on, convolved with a Gaussian.

    s may be complex.
    """
    a = plain(u)
    b = plain(s)
    bell = np.exp(-level - a * a)
    late = (b - a).real < 0
    tail = bell * erfcx(np.where(late, a - b, b - a)) / 2
    value: Array = np.where(late, np.exp(np.where(late, b * (b - 2 * a) - level, 0)) - tail, tail)
    if not isinstance(u, Jet) and not isinstance(s, Jet):
        return value
    bell = bell / np.sqrt(np.pi)
    by_u = bell - 2 * b * value
    by_s = 2 * (b - a) * value - bell
    bends = [(u, u, -a * bell - b * by_u), (u, s, -2 * (value + b * by_s)), (s, s, value + (b - a) * by_s)]
    return chain(value, [(u, by_u), (s, by_s)], bends)


def scaled_smeared_decay(u: Numeric, s: Numeric) -> Scaled:
    a = plain(u)
    b = plain(s)
    level = np.where((b - a).real < 0, np.maximum((b * (b - 2 * a)).real, -a * a), -a * a)
    return Scaled(smeared_decay(u, s, level), level)
