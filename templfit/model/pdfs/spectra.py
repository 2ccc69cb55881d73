"""Broad shapes, mostly for backgrounds."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import require_observable
from templfit.model.pdfs.quadrature import gauss_rule
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.sectioned import SectionedShape, Sections
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.slots import HS3, RooFit
from templfit.model.pdfs.special import bell_area, power_exponential_area, sign
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.terms import Argument, Names
from templfit.model.pdfs.variables import Observable

MAX_DEGREE = 100
_MOST_COUNTS = 100_000  # steps of a Poisson pdf that each get a hint
_SURELY_POSITIVE = 0.999  # No Chebychev polynomial exceeds 1, so coefficients that add up to less cannot reach 0.


class Uniform(Shape):
    """1"""

    kind = "uniform"
    roofit = RooFit("Uniform")
    hs3 = HS3("uniform_dist")
    formula = "1"

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        return fn.ones_like(x)

    def primitive(self, x: Plain, a: Arguments) -> Numeric:
        return x


class Exponential(Shape):
    """exp(c x), so a falling spectrum has a negative ``c``."""

    kind = "exponential"
    roofit = RooFit("Exponential")
    hs3 = HS3("exponential_dist", reads={"c": "-({})"}, writes={"c": "-({})"})
    formula = "exp({c} * {x})"

    c: Argument

    def stated_scale(self, scope: Scope) -> Numeric:
        a = self.values(scope)
        return fn.exp(a.c * self._top(a))

    def _top(self, a: Arguments) -> Plain:
        """Measured from its highest point, the shape cannot overflow."""
        if not isinstance(self.x, Observable) or not self._is_separable:
            return 0.0
        return _where_falling(a, self.x.low, self.x.high)

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        return a.c * (x - self._top(a))

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        top = _where_falling(a, low, high)
        return fn.exp(self.log_shape(top, a)) * fn.exprel(a.c * (sign(a.c) * (low - high))) * (high - low)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [self._top(a) - reach / plain(a.c) for reach in (4, 12, 30)]


def _where_falling(a: Arguments, low: Plain, high: Plain) -> Plain:
    is_falling = 1.0 * (plain(a.c) < 0)
    return low * is_falling + high * (1 - is_falling)


class _Series(Shape):
    """The coefficients times polynomials. A Gauss rule of enough nodes integrates it exactly."""

    coefficients: Sequence[Argument]

    def check(self) -> None:
        require(isinstance(self.coefficients, tuple), "coefficients must be a list")
        require(self.degree <= MAX_DEGREE, f"the degree is above the limit of {MAX_DEGREE}")

    @property
    def degree(self) -> int:
        return len(self.coefficients)

    def may_be_negative(self, scope: Scope) -> bool:
        return True

    def basis(self, x: Numeric) -> list[Numeric]:
        """The part without a coefficient, then one polynomial for each."""
        raise NotImplementedError

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        return _combined(self.basis(x), a.coefficients)

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        return gauss_rule(self.degree // 2 + 1)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        nodes, weights = self._rule
        x = np.asarray(low)[..., None] + np.asarray(high - low)[..., None] * nodes
        integrals = [(plain(part) + 0 * x) @ weights * (high - low) for part in self.basis(x)]
        return _combined(integrals, a.coefficients)


def _combined(basis: list[Numeric], coefficients: Sequence[Numeric]) -> Numeric:
    total = basis[0]
    for coefficient, part in zip(coefficients, basis[1:], strict=True):
        total = total + coefficient * part
    return total


class Polynomial(_Series):
    """The coefficients times the powers from ``lowest_order`` on, plus 1 if that is above 0."""

    kind = "polynomial"
    roofit = RooFit("Polynomial", members={"x": "_x", "coefficients": "_coefList", "lowest_order": "_lowestOrder"})
    hs3 = HS3("polynomial_dist", keys={"lowest_order": None})

    lowest_order: Annotated[int, Meta(ge=0, le=MAX_DEGREE)] = 1

    def check(self) -> None:
        require(self.lowest_order >= 0, "lowest_order must be a whole number from 0 up")
        super().check()

    @property
    def degree(self) -> int:
        return len(self.coefficients) + int(self.lowest_order)

    def basis(self, x: Numeric) -> list[Numeric]:
        powers = [fn.ones_like(x)]
        while len(powers) < self.degree:
            powers.append(powers[-1] * x)
        constant = powers[0] if self.lowest_order > 0 else fn.zeros_like(x)
        return [constant, *powers[int(self.lowest_order) : self.degree]]


class Chebychev(_Series):
    """1 + Σ cₖ Tₖ from k = 1, over the range mapped onto [-1, 1]."""

    kind = "chebychev"
    roofit = RooFit("Chebychev", members={"x": "_x", "coefficients": "_coefList"})
    hs3 = HS3("chebychev_dist")

    def check(self) -> None:
        super().check()
        require_observable(self.x)

    def may_be_negative(self, scope: Scope) -> bool:
        terms = self.terms_of("coefficients")
        if any(term.observables for term in terms):
            return True
        return bool(sum(np.abs(plain(scope.term(term))) for term in terms) > _SURELY_POSITIVE)

    def basis(self, x: Numeric) -> list[Numeric]:
        axis = require_observable(self.x)
        twice = (x - axis.low) * (4 / (axis.high - axis.low)) - 2
        listed = [fn.ones_like(x), twice / 2]
        while len(listed) <= self.degree:
            listed.append(twice * listed[-1] - listed[-2])
        return listed[: self.degree + 1]


class Bernstein(_Series):
    """Σ cₖ C(n, k) uᵏ (1 - u)ⁿ⁻ᵏ, over the range mapped onto [0, 1].

    One coefficient should be a number, since a common factor drops out.
    """

    kind = "bernstein"
    roofit = RooFit("Bernstein", members={"x": "_x", "coefficients": "_coefList"})
    hs3 = HS3("bernstein_poly_dist")

    def check(self) -> None:
        super().check()
        require(self.degree, "it needs a coefficient")
        require_observable(self.x)

    def basis(self, x: Numeric) -> list[Numeric]:
        axis = require_observable(self.x)
        u = (x - axis.low) / (axis.high - axis.low)
        n = self.degree - 1
        return [0.0, *(float(math.comb(n, k)) * u**k * (1 - u) ** (n - k) for k in range(n + 1))]


class Argus(Shape):
    """x uᵖ exp(c u) with u = 1 - (x / end)², and 0 above ``end``."""

    kind = "argus"
    roofit = RooFit("ArgusBG", members={"x": "m", "end": "m0"})
    hs3 = HS3("ARGUS_dist", keys={"x": "mass", "end": "resonance", "c": "slope", "p": "power"})

    end: Argument
    c: Argument
    p: Argument = 0.5

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        u = 1 - fn.square(x / a.end)
        return fn.where(u > 0, x * fn.exp(a.p * fn.log(u) + a.c * u), 0.0)

    def scaled(self, scope: Scope) -> Scaled:
        x = self.position(scope)
        a = self.values(scope)
        u = 1 - fn.square(x / a.end)
        return Scaled(x) * Scaled.exp(fn.where(u > 0, a.p * fn.log(u) + a.c * u, -np.inf))

    def primitive(self, x: Plain, a: Arguments) -> Numeric:
        return -fn.square(a.end) / 2 * power_exponential_area(a.p + 1, a.c, 1 - fn.square(x / a.end))

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.end]

    def edge_arguments(self) -> Iterable[str]:
        return ["end"]


class DstD0Background(SectionedShape):
    """(1 - exp(-(x - threshold) / c)) rᵃ + b (r - 1) with r = x / threshold, where r is above 1 and that is positive.

    This is the background in the difference of the masses of a D* and its D⁰.
    """

    kind = "dstd0_background"
    roofit = RooFit("DstD0BG", members={"x": "dm", "threshold": "dm0", "c": "C", "a": "A", "b": "B"})
    formula = "max((1 - exp((1 - R) * {threshold} / {c})) * R^{a} + {b} * (R - 1), 0)".replace(
        "R", "max({x} / {threshold}, 1)"
    )

    threshold: Argument
    c: Argument
    a: Argument
    b: Argument

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        above = fn.maximum(x - a.threshold, 0.0)
        excess = above / a.threshold
        return fn.maximum(a.b * excess - fn.expm1(-above / a.c) * fn.exp(a.a * fn.log1p(excess)), 0.0)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.threshold + a.c * reach for reach in (0, 1, 4, 12, 30)]

    def edge_arguments(self) -> Iterable[str]:
        return ["threshold"]

    def sections(self, low: Numeric, high: Numeric, a: Arguments) -> Sections:
        scale = fn.minimum(fn.absolute(plain(a.c)), fn.absolute(plain(a.threshold)))
        return Sections(plain(a.threshold), scale, [a.threshold, high])


class LogNormal(Shape):
    """ln x is normal, with the width ln k."""

    kind = "lognormal"
    roofit = RooFit("Lognormal", members={"median": "m0"})
    hs3 = HS3(
        "lognormal_dist",
        keys={"median": "mu", "k": "sigma"},
        reads={"median": "exp({})", "k": "exp({})"},
        writes={"median": "log({})", "k": "log({})"},
    )

    median: Argument
    k: Argument

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        return fn.where(x > 0, fn.square(fn.log(x / a.median) / fn.log(a.k)) * -0.5 - fn.log(x), -np.inf)

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        spread = fn.log(a.k)
        return spread * bell_area(*((fn.log(fn.maximum(x, 1e-300)) - fn.log(a.median)) / spread for x in (low, high)))

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [plain(a.median) * plain(a.k) ** power for power in range(-8, 9, 2)]


class Gamma(Shape):
    """(x - mu)^(gamma - 1) exp(-(x - mu) / beta), and 0 below ``mu``."""

    kind = "gamma"
    roofit = RooFit("Gamma")
    hs3 = HS3("gamma_dist")

    gamma: Argument
    beta: Argument
    mu: Argument = 0.0

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        u = (x - a.mu) / a.beta
        return fn.where(u > 0, (a.gamma - 1) * fn.log(u) - u - fn.gammaln(plain(a.gamma)), -np.inf)

    def primitive(self, x: Plain, a: Arguments) -> Numeric:
        return a.beta * power_exponential_area(a.gamma, -1.0, (x - a.mu) / a.beta, -fn.gammaln(plain(a.gamma)))

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        return [a.mu, *(a.mu + a.beta * (a.gamma + k * fn.sqrt(a.gamma)) for k in (-7, -3, 0, 3, 7, 30))]

    def edge_arguments(self) -> Iterable[str]:
        return ["mu"]


class Poisson(Shape):
    """The probability of floor(x) counts; of x itself, through the gamma function, if not ``rounded``."""

    kind = "poisson"
    roofit = RooFit("Poisson")
    hs3 = HS3("poisson_dist", keys={"rounded": "integer"})

    mean: Argument
    rounded: bool = True

    def log_shape(self, x: Numeric, a: Arguments) -> Numeric:
        count = np.floor(plain(x)) if self.rounded else x
        return fn.where(x >= 0, count * fn.log(a.mean) - a.mean - fn.gammaln(count + 1), -np.inf)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        mean = plain(a.mean)
        first = np.min(mean - 10 * np.sqrt(mean))
        last = np.max(mean + 10 * np.sqrt(mean) + 30)
        if not 0 < last - first < _MOST_COUNTS or not self.rounded:
            return np.linspace(first, last, 21)
        return np.arange(np.floor(max(first, 0)), last)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        levels = None if self.rounded else np.zeros(1)
        return [Switch(self.position(scope), Names(self.term("x").variables), levels)]
