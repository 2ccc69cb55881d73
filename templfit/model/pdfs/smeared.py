"""One-sided exponentials under a Gaussian. Every decay with its resolution is a sum of these."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, linear, plain
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.special import ROOT_TWO_PI, bell_area, scaled_smeared_decay, smeared_decay
from templfit.model.pdfs.splines import DEGREE, Pieces

_ROOT_TWO = np.sqrt(2)
# Where a tail falls as the decay does, the two terms of their convolution cancel. It is then interpolated from other
# rates of the tail. Their relative step balances the truncation against the rounding of second derivatives.
_RATE_STEP = 2e-3
_STENCIL = ((-2, -1 / 6), (-1, 2 / 3), (1, 2 / 3), (2, -1 / 6))  # steps and weights
# The integral with a spline has terms that exceed it by the third power of (lifetime + resolution) / knot distance.
# Up to this ratio it keeps ten digits.
_MOST_KNOT_DISTANCES = 40


class Mode(NamedTuple):
    """The real part of coefficient * exp(-rate |t|), on the side of 0 that has the sign ``side``."""

    coefficient: Numeric
    rate: Numeric
    side: int


class Blur(NamedTuple):
    """A Gaussian with an area of 1. Without a ``width`` it only shifts."""

    bias: Numeric
    width: Numeric | None

    def decayed(self, x: Numeric, mode: Mode) -> Numeric:
        """Its convolution with a mode that has a coefficient of 1."""
        t = (x - self.bias) * mode.side
        if self.width is None:
            return fn.exp(-mode.rate * fn.maximum(t, 0.0)) * np.greater_equal(plain(t), 0)
        return smeared_decay(t / (self.width * _ROOT_TWO), mode.rate * (self.width / _ROOT_TWO))

    def scaled(self, x: Numeric, mode: Mode) -> Scaled:
        """The same, also where it underflows."""
        t = (x - self.bias) * mode.side
        if self.width is None:
            return Scaled.exp(fn.where(t >= 0, -mode.rate * t, -np.inf))
        return scaled_smeared_decay(t / (self.width * _ROOT_TWO), mode.rate * (self.width / _ROOT_TWO))

    def area(self, low: Plain, high: Plain, side: int) -> Numeric:
        """Its own. Without a width, an end that lies at the bias counts as it does for a mode of that side."""
        if self.width is None:
            before, after = (np.greater_equal((end - plain(self.bias)) * side, 0) * 1.0 for end in (low, high))
            passed: Plain = (after - before) * side
            return passed
        inverse = 1 / self.width
        return bell_area((low - self.bias) * inverse, (high - self.bias) * inverse) / ROOT_TWO_PI

    def moments(self, edges: Array, origins: Array, side: int) -> list[Numeric]:
        """Between each two edges, its integrals times the powers of the distance from their origin."""
        mean = self.bias - origins
        moments = [self.area(edges[:-1], edges[1:], side)]
        if self.width is None:
            for _ in range(DEGREE):
                moments.append(mean * moments[-1])
            return moments
        z = (edges - self.bias) / self.width
        across = _differences(fn.exp(-0.5 * z**2) * (self.width / ROOT_TWO_PI), edges, origins)
        for power in range(DEGREE):
            moment = mean * moments[power] - across(power)
            if power:
                moment = moment + moments[power - 1] * (power * self.width**2)
            moments.append(moment)
        return moments


class Smeared(NamedTuple):
    """Modes under one Gaussian."""

    blur: Blur
    modes: Sequence[Mode]

    def value(self, x: Numeric) -> Numeric:
        return sum((mode.coefficient * self.blur.decayed(x, mode)).real for mode in self.modes)

    def scaled_terms(self, x: Numeric) -> list[Scaled]:
        """The real part of their sum is the value."""
        return [Scaled(mode.coefficient) * self.blur.scaled(x, mode) for mode in self.modes]

    def area(self, low: Plain, high: Plain) -> Numeric:
        """What is born in the range and does not decay there, leaves it."""
        born = {side: self.blur.area(low, high, side) for side in self._sides()}
        total: Numeric = 0.0
        for mode in self.modes:
            leaving = (self.blur.decayed(high, mode) - self.blur.decayed(low, mode)) * mode.side
            total = total + ((born[mode.side] - leaving) * (mode.coefficient / mode.rate)).real
        return total

    def keeps_digits_with(self, spline: Pieces) -> bool:
        """In ``area_with``."""
        width = 0.0 if self.blur.width is None else np.max(plain(self.blur.width))
        lifetime = max(np.max(1 / np.abs(plain(mode.rate))) for mode in self.modes)
        return bool(lifetime + width <= _MOST_KNOT_DISTANCES * np.diff(spline.knots).min())

    def area_with(self, spline: Pieces, low: Plain, high: Plain, ndim: int) -> Numeric:
        """The area of its product with a spline, whose arguments and its own have at most ``ndim`` dimensions.

        It is a sum over the moments of each piece (Karbach, Raven, Schiller, arXiv:1407.0748). Integration by parts
        gives each moment from the one before.
        """
        by_piece = (-1, *[1] * ndim)
        edges = np.clip(np.concatenate([[-np.inf], spline.knots, [np.inf]]).reshape(by_piece), low, high)
        origins = spline.origins.reshape(by_piece)
        born = {side: self.blur.moments(edges, origins, side) for side in self._sides()}
        factors = [
            sum(weight * table[power].reshape(by_piece) for weight, table in spline.weighted_tables)
            for power in range(DEGREE + 1)
        ]
        total: Numeric = 0.0
        for mode in self.modes:
            leaving = _differences(self.blur.decayed(edges, mode), edges, origins)
            lifetime = 1 / mode.rate
            moment: Numeric = 0.0
            areas: Numeric = 0.0
            for power, factor in enumerate(factors):
                moment = (born[mode.side][power] + (moment * power - leaving(power)) * mode.side) * lifetime
                areas = areas + factor * moment
            total = total + (mode.coefficient * _in_full(lambda values: values.sum(axis=0), areas)).real
        return total

    def _sides(self) -> set[int]:
        return {mode.side for mode in self.modes}


def _in_full(function: Callable[[Array], Array], item: Numeric) -> Numeric:
    """A linear function that needs each derivative in the shape of the value."""
    return linear(lambda values: function(np.broadcast_to(values, np.shape(plain(item)))), item)


def _differences(at_edges: Numeric, edges: Array, origins: Array) -> Callable[[int], Numeric]:
    """For a power: how a function, times that power of the distance from the origin, rises across each piece."""
    at_starts = _in_full(lambda values: values[:-1], at_edges)
    at_ends = _in_full(lambda values: values[1:], at_edges)
    return lambda power: at_ends * (edges[1:] - origins) ** power - at_starts * (edges[:-1] - origins) ** power


def with_tail(modes: Sequence[Mode], rate: Numeric, side: int) -> Iterator[Mode]:
    """The modes of their convolution with an exponential on one side, which has an area of 1."""
    of_tail: Numeric = 0.0
    step = _RATE_STEP * plain(rate)
    for mode in modes:
        alignment = side * mode.side
        gap = rate - mode.rate * alignment
        strength = mode.coefficient * rate
        cancels = np.abs(plain(gap)) < step / 2
        if not np.any(cancels):
            coefficient = strength / gap
            of_tail = of_tail - (coefficient * alignment).real
            yield mode._replace(coefficient=coefficient)
            continue
        summed: Numeric = 0.0
        for steps, weight in _STENCIL:
            shift = steps * step * cancels
            coefficient = strength * weight / (gap + shift)
            summed = summed + coefficient
            yield Mode(-(coefficient * alignment).real, rate + shift, side)
        yield mode._replace(coefficient=summed)
    yield Mode(of_tail, rate, side)
