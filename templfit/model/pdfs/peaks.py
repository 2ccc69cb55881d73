"""Shapes with a peak. The arguments and their order are RooFit's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exprel

from templfit.expression.jets import Value, plain
from templfit.expression.landau import log_landau
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.special import bell_area, faddeeva, sign
from templfit.model.pdfs.variables import Argument

_ROOT_LOG_FOUR = np.sqrt(np.log(4))


@dataclass(eq=False, repr=False)
class Gaussian(Shape, kind="gaussian"):
    mean: Argument
    sigma: Argument

    def log_shape(self, x: Value, a: Arguments) -> Value:
        return np.square(x - a.mean) * (-0.5 / np.square(a.sigma))

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        inverse = 1 / a.sigma
        return a.sigma * bell_area((low - a.mean) * inverse, (high - a.mean) * inverse)

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, a.sigma


def _lower_side(low: Any, high: Any, mean: Value, sigma: Value) -> list[Value]:
    """The part of a range that lies below the mean, as its nearer and farther distance in units of sigma."""
    inverse = -1 / sigma
    return [np.minimum(end - mean, 0.0) * inverse for end in (high, low)]


def _upper_side(low: Any, high: Any, mean: Value, sigma: Value) -> list[Value]:
    inverse = 1 / sigma
    return [np.maximum(end - mean, 0.0) * inverse for end in (low, high)]


@dataclass(eq=False, repr=False)
class BifurcatedGaussian(Shape, kind="bifurcated_gaussian"):
    mean: Argument
    sigma_low: Argument
    sigma_high: Argument

    def log_shape(self, x: Value, a: Arguments) -> Value:
        return np.square(x - a.mean) * np.where(x < a.mean, -0.5 / a.sigma_low**2, -0.5 / a.sigma_high**2)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        below = bell_area(*_lower_side(low, high, a.mean, a.sigma_low))
        above = bell_area(*_upper_side(low, high, a.mean, a.sigma_high))
        return a.sigma_low * below + a.sigma_high * above

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, np.minimum(a.sigma_low, a.sigma_high)


@dataclass(eq=False, repr=False)
class BreitWigner(Shape, kind="breit_wigner"):
    """Non-relativistic; ``width`` is the full width at half maximum."""

    mean: Argument
    width: Argument

    def shape(self, x: Value, a: Arguments) -> Value:
        return 1 / (np.square(x - a.mean) + np.square(a.width) / 4)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        """The difference of two arctangents is taken as one, since far from the peak they cancel."""
        half = abs(a.width) / 2
        sine = (high - low) * half
        cosine = np.square(half) + (low - a.mean) * (high - a.mean)
        is_acute = cosine > sine
        angle = np.arctan(np.where(is_acute, sine, cosine) / np.where(is_acute, cosine, sine))
        return np.where(is_acute, angle, np.pi / 2 - angle) / half

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, a.width / 2


@dataclass(eq=False, repr=False)
class Voigtian(Shape, kind="voigtian"):
    mean: Argument
    width: Argument
    sigma: Argument

    def shape(self, x: Value, a: Arguments) -> Value:
        sigma = abs(a.sigma) + 1e-3 * abs(plain(a.width)) * (plain(a.sigma) == 0)  # At 0 the formula is 0 / 0.
        return faddeeva((x - a.mean + 0.5j * abs(a.width)) * (np.sqrt(0.5) / sigma)).real / sigma

    def scaled(self, scope: Scope) -> Scaled:
        a = self.values(scope)
        if np.any(plain(a.width) != 0):
            return super().scaled(scope)
        distance = (scope.term(self.terms[0]) - a.mean) / a.sigma
        return Scaled.exp(np.square(distance) * -0.5) / Scaled(abs(a.sigma))

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, np.hypot(plain(a.width) / 2, plain(a.sigma))


@dataclass(eq=False, repr=False)
class Landau(Shape, kind="landau"):
    """The maximum lies at mean - 0.22278 sigma."""

    mean: Argument
    sigma: Argument

    def log_shape(self, x: Value, a: Arguments) -> Value:
        return log_landau((x - a.mean) / a.sigma)

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, a.sigma


def _tail(t: Value, alpha: Value, n: Value) -> tuple[Value, Value]:
    """How far t lies within the Gaussian core, and the logarithmic distance that it lies beyond."""
    core = np.minimum(t, alpha)
    return core, np.log1p((t - core) * (alpha / n))


def _log_crystal_ball(t: Value, alpha: Value, n: Value) -> Value:
    core, beyond = _tail(t, alpha, n)
    return np.square(core) * -0.5 + beyond * -n


def _crystal_ball_area(first: Value, last: Value, alpha: Value, n: Value) -> Value:
    """From t = first to a larger t. In this form nothing cancels in either tail, and n = 1 is no special case."""
    first_core, first_beyond = _tail(first, alpha, n)
    last_core, last_beyond = _tail(last, alpha, n)
    core = bell_area(first_core, last_core)
    if not np.count_nonzero(plain(last_beyond)):
        return core
    length = last_beyond - first_beyond
    power = 1 - n
    height = np.exp(power * first_beyond - np.square(alpha) / 2)
    return core + height * (n / alpha) * length * exprel(power * length)


@dataclass(eq=False, repr=False)
class CrystalBall(Shape, kind="crystal_ball"):
    """RooCBShape: the tail is on the low side for a positive ``alpha``, and on the high side for a negative one."""

    mean: Argument
    sigma: Argument
    alpha: Argument
    n: Argument

    def log_shape(self, x: Value, a: Arguments) -> Value:
        return _log_crystal_ball((x - a.mean) * (-sign(a.alpha) / a.sigma), abs(a.alpha), a.n)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        inverse = -sign(a.alpha) / a.sigma
        ends = [(end - a.mean) * inverse for end in (low, high)]
        return abs(a.sigma) * _crystal_ball_area(np.minimum(*ends), np.maximum(*ends), abs(a.alpha), a.n)

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, a.sigma

    def kinks(self, a: Arguments) -> Any:
        return [a.mean - a.alpha * a.sigma]


@dataclass(eq=False, repr=False)
class DoubleCrystalBall(Shape, kind="double_crystal_ball"):
    """RooCrystalBall: both alphas are positive."""

    mean: Argument
    sigma_low: Argument
    sigma_high: Argument
    alpha_low: Argument
    n_low: Argument
    alpha_high: Argument
    n_high: Argument

    @staticmethod
    def _side(x: Value, a: Arguments) -> list[Value]:
        pairs = (-a.sigma_low, a.sigma_high), (abs(a.alpha_low), abs(a.alpha_high)), (a.n_low, a.n_high)
        return [np.where(x < a.mean, *pair) for pair in pairs]

    def log_shape(self, x: Value, a: Arguments) -> Value:
        outward, alpha, n = self._side(x, a)
        return _log_crystal_ball((x - a.mean) / outward, alpha, n)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        near, far = _lower_side(low, high, a.mean, a.sigma_low)
        below = _crystal_ball_area(near, far, abs(a.alpha_low), a.n_low)
        near, far = _upper_side(low, high, a.mean, a.sigma_high)
        above = _crystal_ball_area(near, far, abs(a.alpha_high), a.n_high)
        return a.sigma_low * below + a.sigma_high * above

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, np.minimum(a.sigma_low, a.sigma_high)

    def kinks(self, a: Arguments) -> Any:
        return [a.mean - a.alpha_low * a.sigma_low, a.mean + a.alpha_high * a.sigma_high]


@dataclass(eq=False, repr=False)
class Johnson(Shape, kind="johnson"):
    """Johnson's SU; ``width`` is RooFit's lambda."""

    mean: Argument
    width: Argument
    gamma: Argument
    delta: Argument

    def log_shape(self, x: Value, a: Arguments) -> Value:
        z = (x - a.mean) / a.width
        return (np.square(a.gamma + a.delta * np.arcsinh(z)) + np.log1p(np.square(z))) * -0.5

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        ends = (a.gamma + a.delta * np.arcsinh((x - a.mean) / a.width) for x in (low, high))
        return a.width / a.delta * bell_area(*ends)

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean - a.width * np.sinh(a.gamma / a.delta), a.width / a.delta


@dataclass(eq=False, repr=False)
class Novosibirsk(Shape, kind="novosibirsk"):
    """A positive ``tail`` lies on the low side; ``mean`` is the position of the peak."""

    mean: Argument
    width: Argument
    tail: Argument

    @staticmethod
    def _normal(x: Value, a: Arguments) -> tuple[Value, Value, Value]:
        """A variable in which the shape is a bell, the bell's width in the logarithm, and the tail."""
        tail = a.tail + np.where(np.abs(plain(a.tail)) < 1e-7, 2e-7, 0.0)  # At 0 the formula is 0 / 0.
        spread, step = np.arcsinh(tail * _ROOT_LOG_FOUR) / _ROOT_LOG_FOUR, (a.mean - x) * (tail / a.width)
        return np.where(step > -1, np.log1p(step) / spread, -1e10 * sign(tail)), spread, tail

    def log_shape(self, x: Value, a: Arguments) -> Value:
        z = self._normal(x, a)[0]
        return np.where(abs(plain(z)) < 1e10, np.square(z) * -0.5, -np.inf)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        (first, spread, tail), (last, *_) = self._normal(low, a), self._normal(high, a)
        return a.width * spread / tail * np.exp(np.square(spread) / 2) * bell_area(last - spread, first - spread)

    def peak(self, a: Arguments) -> tuple[Value, Value]:
        return a.mean, a.width
