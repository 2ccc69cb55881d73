"""Shapes with a peak. In their descriptions, z is (x - mean) / sigma, or (x - mean) / width."""

from collections.abc import Iterable

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.expression.landau import log_landau
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.slots import HS3, RooFit
from templfit.model.pdfs.special import (
    IMAGINARY,
    bell_area,
    faddeeva,
    is_all_zero,
    sign,
)
from templfit.model.pdfs.terms import Argument

_ROOT_LOG_FOUR = np.sqrt(np.log(4))
_LEAST_TAIL = 1e-7  # At 0 Novosibirsk's formula is 0 / 0.
_LEAST_SIGMA = 1e-3  # of the width; at 0 a Voigtian's formula is 0 / 0
_BEYOND_END = 1e10  # how far out on its bell a Novosibirsk is where it has ended


class Gaussian(Shape):
    """exp(-z² / 2)"""

    kind = "gaussian"
    roofit = RooFit("Gaussian")
    hs3 = HS3("gaussian_dist")
    formula = "exp(-(({x} - {mean}) / {sigma})^2 / 2)"

    mean: Argument
    sigma: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        return fn.square(x - a.mean) * (-0.5 / fn.square(a.sigma))

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        inverse = 1 / a.sigma
        return a.sigma * bell_area((low - a.mean) * inverse, (high - a.mean) * inverse)

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.sigma


def _lower_side(low: Plain, high: Plain, mean: Numeric, sigma: Numeric) -> list[Numeric]:
    """The part of a range that lies below the mean, as its nearer and farther distance in units of sigma."""
    inverse = -1 / sigma
    return [fn.minimum(end - mean, 0.0) * inverse for end in (high, low)]


def _upper_side(low: Plain, high: Plain, mean: Numeric, sigma: Numeric) -> list[Numeric]:
    inverse = 1 / sigma
    return [fn.maximum(end - mean, 0.0) * inverse for end in (low, high)]


class BifurcatedGaussian(Shape):
    """A Gaussian with one width on each side."""

    kind = "bifurcated_gaussian"
    roofit = RooFit("BifurGauss", members={"sigma_low": "sigmaL", "sigma_high": "sigmaR"})
    hs3 = HS3("bifurkated_gaussian_dist", keys={"sigma_low": "sigmaL", "sigma_high": "sigmaR"})

    mean: Argument
    sigma_low: Argument
    sigma_high: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        return fn.square(x - a.mean) * fn.where(x < a.mean, -0.5 / a.sigma_low**2, -0.5 / a.sigma_high**2)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        below = bell_area(*_lower_side(low, high, a.mean, a.sigma_low))
        above = bell_area(*_upper_side(low, high, a.mean, a.sigma_high))
        return a.sigma_low * below + a.sigma_high * above

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, fn.minimum(a.sigma_low, a.sigma_high)


class BreitWigner(Shape):
    """1 / (z² + 1/4), so ``width`` is the full width at half maximum."""

    kind = "breit_wigner"
    roofit = RooFit("BreitWigner")
    formula = "1 / (({x} - {mean})^2 + {width}^2 / 4)"

    mean: Argument
    width: Argument

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        return 1 / (fn.square(x - a.mean) + fn.square(a.width) / 4)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        """The difference of two arctangents is taken as one, since far from the peak they cancel."""
        half = fn.absolute(a.width) / 2
        sine = (high - low) * half
        cosine = fn.square(half) + (low - a.mean) * (high - a.mean)
        is_acute = cosine > sine
        angle = fn.arctan(fn.where(is_acute, sine, cosine) / fn.where(is_acute, cosine, sine))
        return fn.where(is_acute, angle, np.pi / 2 - angle) / half

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.width / 2


class Voigtian(Shape):
    """A Breit-Wigner convolved with a Gaussian."""

    kind = "voigtian"
    roofit = RooFit("Voigtian")

    mean: Argument
    width: Argument
    sigma: Argument

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        sigma = fn.absolute(a.sigma) + _LEAST_SIGMA * fn.absolute(plain(a.width)) * (plain(a.sigma) == 0)
        return faddeeva((x - a.mean + IMAGINARY / 2 * fn.absolute(a.width)) * (fn.sqrt(0.5) / sigma)).real / sigma

    def scaled(self, scope: Scope) -> Scaled:
        a = self.values(scope)
        if np.any(plain(a.width) != 0):
            return super().scaled(scope)
        distance = (self.position(scope) - a.mean) / a.sigma
        return Scaled.exp(fn.square(distance) * -0.5) / Scaled(fn.absolute(a.sigma))

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, fn.hypot(plain(a.width) / 2, plain(a.sigma))


class Landau(Shape):
    """Landau's density of z, which peaks at z = -0.22278."""

    kind = "landau"
    roofit = RooFit("Landau")
    hs3 = HS3("landau_dist")

    mean: Argument
    sigma: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        return log_landau((x - a.mean) / a.sigma)

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.sigma


def _tail(t: Numeric, alpha: Numeric, n: Numeric) -> tuple[Numeric, Numeric]:
    """How far t lies within the Gaussian core, and the logarithmic distance that it lies beyond."""
    core = fn.minimum(t, alpha)
    return core, fn.log1p((t - core) * (alpha / n))


def _log_crystal_ball(t: Numeric, alpha: Numeric, n: Numeric) -> Numeric:
    core, beyond = _tail(t, alpha, n)
    return fn.square(core) * -0.5 + beyond * -n


def _crystal_ball_area(first: Numeric, last: Numeric, alpha: Numeric, n: Numeric) -> Numeric:
    """From t = first to a larger t. In this form nothing cancels in either tail, and n = 1 is no special case."""
    first_core, first_beyond = _tail(first, alpha, n)
    last_core, last_beyond = _tail(last, alpha, n)
    core = bell_area(first_core, last_core)
    if is_all_zero(last_beyond):
        return core
    length = last_beyond - first_beyond
    power = 1 - n
    height = fn.exp(power * first_beyond - fn.square(alpha) / 2)
    return core + height * (n / alpha) * length * fn.exprel(power * length)


class CrystalBall(Shape):
    """A Gaussian with a power-law tail below z = -alpha; above, if ``alpha`` is negative."""

    kind = "crystal_ball"
    roofit = RooFit("CBShape", members={"x": "m", "mean": "m0"})
    hs3 = HS3("crystalball_dist", keys={"x": "m", "mean": "m0"})

    mean: Argument
    sigma: Argument
    alpha: Argument
    n: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        return _log_crystal_ball((x - a.mean) * (-sign(a.alpha) / a.sigma), fn.absolute(a.alpha), a.n)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        inverse = -sign(a.alpha) / a.sigma
        ends = [(end - a.mean) * inverse for end in (low, high)]
        return fn.absolute(a.sigma) * _crystal_ball_area(
            fn.minimum(*ends), fn.maximum(*ends), fn.absolute(a.alpha), a.n
        )

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.sigma

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.mean - a.alpha * a.sigma]


class DoubleCrystalBall(Shape):
    """A Gaussian with a power-law tail on each side. Both alphas are positive."""

    kind = "double_crystal_ball"
    roofit = RooFit(
        "CrystalBall",
        members={
            "x": "x_",
            "mean": "x0_",
            "sigma_low": "sigmaL_",
            "sigma_high": "sigmaR_",
            "alpha_low": "alphaL_",
            "n_low": "nL_",
            "alpha_high": "alphaR_",
            "n_high": "nR_",
        },
    )
    hs3 = HS3(
        "crystalball_doublesided_dist",
        keys={
            "x": "m",
            "mean": "m0",
            "sigma_low": "sigma_L",
            "sigma_high": "sigma_R",
            "alpha_low": "alpha_L",
            "n_low": "n_L",
            "alpha_high": "alpha_R",
            "n_high": "n_R",
        },
    )

    mean: Argument
    sigma_low: Argument
    sigma_high: Argument
    alpha_low: Argument
    n_low: Argument
    alpha_high: Argument
    n_high: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        is_below = x < a.mean
        outward = fn.where(is_below, -a.sigma_low, a.sigma_high)
        alpha = fn.where(is_below, fn.absolute(a.alpha_low), fn.absolute(a.alpha_high))
        n = fn.where(is_below, a.n_low, a.n_high)
        return _log_crystal_ball((x - a.mean) / outward, alpha, n)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        near, far = _lower_side(low, high, a.mean, a.sigma_low)
        below = _crystal_ball_area(near, far, fn.absolute(a.alpha_low), a.n_low)
        near, far = _upper_side(low, high, a.mean, a.sigma_high)
        above = _crystal_ball_area(near, far, fn.absolute(a.alpha_high), a.n_high)
        return a.sigma_low * below + a.sigma_high * above

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, fn.minimum(a.sigma_low, a.sigma_high)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.mean - a.alpha_low * a.sigma_low, a.mean + a.alpha_high * a.sigma_high]


class Johnson(Shape):
    """exp(-(gamma + delta asinh z)² / 2) / √(1 + z²)

    This is Johnson's SU. ``width`` is RooFit's lambda.
    """

    kind = "johnson"
    roofit = RooFit(
        "Johnson", members={"x": "_mass", "mean": "_mu", "width": "_lambda", "gamma": "_gamma", "delta": "_delta"}
    )
    formula = (
        "{delta} / {width} * TMath::Gaus({gamma} + {delta} * log(Z + sqrt(1 + Z^2)), 0, 1, 1) / sqrt(1 + Z^2)".replace(
            "Z", "(({x} - {mean}) / {width})"
        )
    )

    mean: Argument
    width: Argument
    gamma: Argument
    delta: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        z = (x - a.mean) / a.width
        return (fn.square(a.gamma + a.delta * fn.arcsinh(z)) + fn.log1p(fn.square(z))) * -0.5

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        ends = (a.gamma + a.delta * fn.arcsinh((x - a.mean) / a.width) for x in (low, high))
        return a.width / a.delta * bell_area(*ends)

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean - a.width * fn.sinh(a.gamma / a.delta), a.width / a.delta


class Novosibirsk(Shape):
    """exp(-ln²(1 - tail z) / 2s²), with s = asinh(tail √ln 4) / √ln 4

    A positive ``tail`` lies on the low side. ``mean`` is the position of the peak.
    """

    kind = "novosibirsk"
    roofit = RooFit("Novosibirsk", members={"mean": "peak"})

    mean: Argument
    width: Argument
    tail: Argument

    @staticmethod
    def _normal(x: Numeric, a: Arguments) -> tuple[Numeric, Numeric, Numeric]:
        """A variable in which the shape is a bell, the bell's width in the logarithm, and the tail."""
        tail = a.tail + fn.where(np.abs(plain(a.tail)) < _LEAST_TAIL, 2 * _LEAST_TAIL, 0.0)
        spread = fn.arcsinh(tail * _ROOT_LOG_FOUR) / _ROOT_LOG_FOUR
        step = (a.mean - x) * (tail / a.width)
        return fn.where(step > -1, fn.log1p(step) / spread, -_BEYOND_END * sign(tail)), spread, tail

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        z = self._normal(x, a)[0]
        return fn.where(fn.absolute(plain(z)) < _BEYOND_END, fn.square(z) * -0.5, -np.inf)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        first, spread, tail = self._normal(low, a)
        last, _, _ = self._normal(high, a)
        return a.width * spread / tail * fn.exp(fn.square(spread) / 2) * bell_area(last - spread, first - spread)

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.width
