"""Peaks whose core is continued by tails of the same height and slope."""

import math
from collections.abc import Iterable

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.bessel import log_bessel_k
from templfit.model.pdfs.sectioned import SectionedShape, Sections
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.slots import RooFit
from templfit.model.pdfs.special import ROOT_TWO_PI, bell_area
from templfit.model.pdfs.terms import Argument

_LOG_TWO = math.log(2)
_FULL_WIDTH = 2 * math.sqrt(2 * _LOG_TWO)  # of a Gaussian at half of its height, in sigmas
_LEAST_FREE_ZETA = 1e-4  # Below it, the derivatives in zeta are lost in rounding.
_LEAST_POWER = 1e-30  # At 0 the formula of a tail is 0 times infinity.


class GaussExpTails(Shape):
    """A Gaussian with exponential tails below z = -k_low and above z = k_high."""

    kind = "gauss_exp_tails"
    roofit = RooFit(
        "GaussExpTails", members={"x": "_x", "mean": "_x0", "sigma": "_sigma", "k_low": "_kL", "k_high": "_kH"}
    )
    formula = "exp((min(Z + {k_low}, 0)^2 + max(Z - {k_high}, 0)^2 - Z^2) / 2)".replace(
        "Z", "(({x} - {mean}) / {sigma})"
    )

    mean: Argument
    sigma: Argument
    k_low: Argument
    k_high: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        z = (x - a.mean) / a.sigma
        core = fn.clip(z, -a.k_low, a.k_high)
        return core * (core / 2 - z)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        first = (low - a.mean) / a.sigma
        last = (high - a.mean) / a.sigma
        core = bell_area(fn.clip(first, -a.k_low, a.k_high), fn.clip(last, -a.k_low, a.k_high))
        return a.sigma * (core + _exponential_tail(-last, -first, a.k_low) + _exponential_tail(first, last, a.k_high))

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.sigma

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.mean - a.k_low * a.sigma, a.mean + a.k_high * a.sigma]


def _exponential_tail(first: Numeric, last: Numeric, k: Numeric) -> Numeric:
    """The area from z = first to last, as far as that lies above k."""
    start = fn.maximum(first, k)
    length = fn.maximum(last, k) - start
    return fn.exp(k * (k / 2 - start)) * length * fn.exprel(-k * length)


class Bukin(SectionedShape):
    """A peak with the ``asymmetry`` of a Novosibirsk down to half of its height, and from there exp of a parabola.

    ``mean`` is the position of the peak, and its full width at half maximum is 2.355 ``sigma``. A tail with a positive
    ``rho`` rises again far out.
    """

    kind = "bukin"
    roofit = RooFit(
        "BukinPdf", members={"mean": "Xp", "sigma": "sigp", "asymmetry": "xi", "rho_low": "rho1", "rho_high": "rho2"}
    )

    mean: Argument
    sigma: Argument
    asymmetry: Argument
    rho_low: Argument
    rho_high: Argument

    @staticmethod
    def _half_heights(a: Arguments) -> tuple[Numeric, Numeric]:
        """Their distances from the peak, in full widths."""
        shift = a.asymmetry / fn.sqrt(1 + fn.square(a.asymmetry))
        return (shift - 1) / 2, (shift + 1) / 2

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        # Each ratio that is 0 / 0 without an asymmetry is written with exprel.
        angle = fn.arcsinh(a.asymmetry)
        stretch = fn.cosh(angle) * fn.exprel(2 * angle) * fn.exp(-angle)
        low, high = self._half_heights(a)
        u = (x - a.mean) / (_FULL_WIDTH * a.sigma)
        inside = fn.clip(u, low, high)
        bell = inside / fn.exprel(fn.log1p(inside * (2 * fn.sinh(2 * angle))))
        beyond = u - inside
        is_below = u < low
        slope = 4 * _LOG_TWO * stretch * fn.where(is_below, fn.exp(2 * angle), -fn.exp(-2 * angle))
        bend = fn.where(is_below, a.rho_low / fn.square(low), a.rho_high / fn.square(high))
        return fn.square(bell) * (-4 * _LOG_TWO * fn.square(stretch)) + beyond * (slope + bend * beyond)

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        return a.mean, a.sigma

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [plain(a.mean) + _FULL_WIDTH * plain(a.sigma) * plain(end) for end in self._half_heights(a)]

    def sections(self, low: Numeric, high: Numeric, a: Arguments) -> Sections:
        return Sections(plain(a.mean), plain(a.sigma) / 2, [low, *self.kinks(a), high])


class Hypatia(SectionedShape):
    """A generalised hyperbolic core with power-law tails below z = -alpha_low and above z = alpha_high.

    The core is r^(lam - 1/2) K(lam - 1/2, zeta r) exp(beta (x - mean)), with r² = 1 + z² K(lam + 1, zeta) /
    (zeta K(lam, zeta)) and Bessel's K (arXiv:1312.5000). If ``zeta`` is fixed at 0 it is
    (1 + z²)^(lam - 1/2) exp(beta (x - mean)), as in RooFit, so that ``sigma`` is no longer its standard deviation.
    """

    kind = "hypatia"
    roofit = RooFit(
        "Hypatia2",
        members={
            "x": "_x",
            "lam": "_lambda",
            "zeta": "_zeta",
            "beta": "_beta",
            "sigma": "_sigma",
            "mean": "_mu",
            "alpha_low": "_a",
            "n_low": "_n",
            "alpha_high": "_a2",
            "n_high": "_n2",
        },
    )

    lam: Argument
    zeta: Argument
    beta: Argument
    sigma: Argument
    mean: Argument
    alpha_low: Argument
    n_low: Argument
    alpha_high: Argument
    n_high: Argument

    def _core(self, a: Arguments) -> "_StudentCore | _HyperbolicCore":
        if self.motion.varying.isdisjoint(self.term("zeta").variables):
            return _StudentCore(a.lam) if np.all(plain(a.zeta) == 0) else _HyperbolicCore(a.lam, a.zeta)
        # A fit must not meet the jump at 0.
        return _HyperbolicCore(a.lam, a.zeta + np.maximum(_LEAST_FREE_ZETA - plain(a.zeta), 0.0))

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        core = self._core(a)
        tilt = a.beta * a.sigma
        z = (x - a.mean) / a.sigma
        inside = fn.clip(z, -a.alpha_low, a.alpha_high)
        n_low, n_high = (n + _LEAST_POWER * (plain(n) == 0) for n in (a.n_low, a.n_high))
        is_below = z < -a.alpha_low
        rate_low = -(tilt + core.log_slope(-a.alpha_low)) / n_low
        rate_high = -(tilt + core.log_slope(a.alpha_high)) / n_high
        beyond = fn.log1p((z - inside) * fn.where(is_below, rate_low, rate_high))
        return core.log_height(inside, a.sigma) + tilt * inside - fn.where(is_below, n_low, n_high) * beyond

    def peak(self, a: Arguments) -> tuple[Numeric, Numeric]:
        if np.all(plain(a.zeta) == 0):
            return a.mean, a.sigma / fn.sqrt(1 + 2 * fn.absolute(a.lam))
        return a.mean, a.sigma

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.mean - a.alpha_low * a.sigma, a.mean + a.alpha_high * a.sigma]

    def sections(self, low: Numeric, high: Numeric, a: Arguments) -> Sections:
        bare = Arguments({key: plain(value) for key, value in vars(a).items()})
        below, above = self.kinks(bare)
        scale = bare.sigma * fn.minimum(self._core(bare).unit, 0.5)
        return Sections(bare.mean, scale, [low, below, bare.mean, above, high])


class _StudentCore:
    """The symmetric part of a Hypatia's core in z, without ``zeta``."""

    unit = 1.0  # of z; the core has its singularities this far from the real axis

    def __init__(self, lam: Numeric) -> None:
        self._power = lam - 0.5

    def log_height(self, z: Numeric, sigma: Numeric) -> Numeric:
        return self._power * fn.log1p(fn.square(z))

    def log_slope(self, z: Numeric) -> Numeric:
        return 2 * self._power * z / (1 + fn.square(z))


class _HyperbolicCore:
    """The same with ``zeta``. As in RooFit, its area in x is 1."""

    def __init__(self, lam: Numeric, zeta: Numeric) -> None:
        self._order = lam - 0.5
        self._zeta = zeta
        self._log_k = log_bessel_k(lam, zeta)
        self.unit = fn.sqrt(zeta * fn.exp(self._log_k - log_bessel_k(lam + 1, zeta)))

    def _radius(self, z: Numeric) -> Numeric:
        return fn.sqrt(1 + fn.square(z / self.unit))

    def log_height(self, z: Numeric, sigma: Numeric) -> Numeric:
        radius = self._radius(z)
        level = fn.log(fn.sqrt(self._zeta) / (ROOT_TWO_PI * self.unit * sigma)) - self._log_k
        return self._order * fn.log(radius) + log_bessel_k(self._order, self._zeta * radius) + level

    def log_slope(self, z: Numeric) -> Numeric:
        radius = self._radius(z)
        at = self._zeta * radius
        ratio = fn.exp(log_bessel_k(self._order - 1, at) - log_bessel_k(self._order, at))
        return -self._zeta * z * ratio / (fn.square(self.unit) * radius)
