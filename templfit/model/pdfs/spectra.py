"""Broad shapes, mostly for backgrounds. The arguments and their order are RooFit's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import exprel, gammaln

from templfit.base.arrays import Array
from templfit.base.kinds import Count
from templfit.expression.jets import Value, plain
from templfit.model.pdfs.pdf import require, require_observable
from templfit.model.pdfs.quadrature import gauss_rule
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.special import bell_area, power_exponential_area, sign
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.variables import Argument, Observable

MAX_DEGREE = 100
_MOST_COUNTS = 100_000


@dataclass(eq=False, repr=False)
class Uniform(Shape, kind="uniform"):
    def shape(self, x: Value, a: Arguments) -> Value:
        return np.ones_like(x)

    def primitive(self, x: Any, a: Arguments) -> Value:
        return x


@dataclass(eq=False, repr=False)
class Exponential(Shape, kind="exponential"):
    """exp(c x), so a falling spectrum has a negative ``c``."""

    c: Argument

    def _top(self, a: Arguments) -> Any:
        """Measured from its highest point, the shape cannot overflow."""
        if not isinstance(self.x, Observable) or not self._separable:
            return 0.0
        return _where_falling(a, self.x.low, self.x.high)

    def log_shape(self, x: Value, a: Arguments) -> Value:
        return a.c * (x - self._top(a))

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        top = _where_falling(a, low, high)
        return np.exp(self.log_shape(top, a)) * exprel(a.c * (sign(a.c) * (low - high))) * (high - low)

    def kinks(self, a: Arguments) -> Any:
        return [self._top(a) - reach / plain(a.c) for reach in (4, 12, 30)]


def _where_falling(a: Arguments, low: Any, high: Any) -> Any:
    return high + (low - high) * (a.c < 0)


@dataclass(eq=False, repr=False)
class _Series(Shape):
    """The coefficients times polynomials. A Gauss rule of enough nodes integrates it exactly."""

    coefficients: Sequence[Argument]

    def _check(self) -> None:
        require(isinstance(self.arguments["coefficients"], list), "coefficients must be a list")
        require(self.degree <= MAX_DEGREE, f"the degree is above the limit of {MAX_DEGREE}")

    @property
    def degree(self) -> int:
        return len(self.coefficients)

    def may_be_negative(self, scope: Scope) -> bool:
        return True

    def basis(self, x: Value) -> list[Value]:
        """The part without a coefficient, then one polynomial for each."""
        raise NotImplementedError

    def shape(self, x: Value, a: Arguments) -> Value:
        return _combined(self.basis(x), a.coefficients)

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        return gauss_rule(self.degree // 2 + 1)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        nodes, weights = self._rule
        x = np.asarray(low)[..., None] + np.asarray(high - low)[..., None] * nodes
        return _combined([(part + 0 * x) @ weights * (high - low) for part in self.basis(x)], a.coefficients)


def _combined(basis: list[Value], coefficients: list[Value]) -> Value:
    return sum((coefficient * part for coefficient, part in zip(coefficients, basis[1:], strict=True)), basis[0])


@dataclass(eq=False, repr=False)
class Polynomial(_Series, kind="polynomial"):
    """The coefficients start at the power ``lowest_order``. If that is above 0, the constant term is 1."""

    lowest_order: Count = 1

    @property
    def degree(self) -> int:
        return len(self.coefficients) + int(self.lowest_order)

    def basis(self, x: Value) -> list[Value]:
        powers = [np.ones_like(x)]
        while len(powers) < self.degree:
            powers.append(powers[-1] * x)
        return [powers[0] * (self.lowest_order > 0), *powers[int(self.lowest_order) : self.degree]]


@dataclass(eq=False, repr=False)
class Chebychev(_Series, kind="chebychev"):
    """1 plus the coefficients times T1, T2... of the observable's range mapped onto [-1, 1]."""

    def _check(self) -> None:
        super()._check()
        self._own = require_observable(self.x)

    def may_be_negative(self, scope: Scope) -> bool:
        terms = self.terms[1:]
        if any(term.observables for term in terms):
            return True
        return bool(sum(abs(plain(scope.term(term))) for term in terms) > 0.999)

    def basis(self, x: Value) -> list[Value]:
        twice = (x - self._own.low) * (4 / (self._own.high - self._own.low)) - 2
        listed = [np.ones_like(x), twice / 2]
        while len(listed) <= self.degree:
            listed.append(twice * listed[-1] - listed[-2])
        return listed[: self.degree + 1]


@dataclass(eq=False, repr=False)
class Bernstein(_Series, kind="bernstein"):
    """One coefficient should be a number, since a common factor drops out."""

    def _check(self) -> None:
        super()._check()
        require(self.degree, "it needs a coefficient")
        self._own = require_observable(self.x)

    def basis(self, x: Value) -> list[Value]:
        u, n = (x - self._own.low) / (self._own.high - self._own.low), self.degree - 1
        return [0.0, *(float(math.comb(n, k)) * u**k * (1 - u) ** (n - k) for k in range(n + 1))]


@dataclass(eq=False, repr=False)
class Argus(Shape, kind="argus"):
    """x u^p exp(c u) with u = 1 - (x / end)^2, and 0 above ``end``."""

    end: Argument
    c: Argument
    p: Argument = 0.5

    def shape(self, x: Value, a: Arguments) -> Value:
        u = 1 - np.square(x / a.end)
        return np.where(u > 0, x * np.exp(a.p * np.log(u) + a.c * u), 0.0)

    def scaled(self, scope: Scope) -> Scaled:
        x = scope.term(self.terms[0])
        a = self.values(scope)
        u = 1 - np.square(x / a.end)
        return Scaled(x) * Scaled.exp(np.where(u > 0, a.p * np.log(u) + a.c * u, -np.inf))

    def primitive(self, x: Any, a: Arguments) -> Value:
        return -np.square(a.end) / 2 * power_exponential_area(a.p + 1, a.c, 1 - np.square(x / a.end))

    def kinks(self, a: Arguments) -> Any:
        return [a.end]

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        x, end = self.terms[:2]
        return [self._switch(scope.term(x) - scope.term(end), [x, end])]


@dataclass(eq=False, repr=False)
class LogNormal(Shape, kind="lognormal"):
    """``k`` is the exponential of the standard deviation of ln x."""

    median: Argument
    k: Argument

    def log_shape(self, x: Value, a: Arguments) -> Value:
        return np.where(x > 0, np.square(np.log(x / a.median) / np.log(a.k)) * -0.5 - np.log(x), -np.inf)

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        spread = np.log(a.k)
        return spread * bell_area(*((np.log(np.maximum(x, 1e-300)) - np.log(a.median)) / spread for x in (low, high)))

    def kinks(self, a: Arguments) -> Any:
        return [plain(a.median) * plain(a.k) ** power for power in range(-8, 9, 2)]


@dataclass(eq=False, repr=False)
class Gamma(Shape, kind="gamma"):
    """(x - mu)^(gamma - 1) exp(-(x - mu) / beta), and 0 below ``mu``."""

    gamma: Argument
    beta: Argument
    mu: Argument = 0.0

    def log_shape(self, x: Value, a: Arguments) -> Value:
        u = (x - a.mu) / a.beta
        return np.where(u > 0, (a.gamma - 1) * np.log(u) - u - gammaln(plain(a.gamma)), -np.inf)

    def primitive(self, x: Any, a: Arguments) -> Value:
        return a.beta * power_exponential_area(a.gamma, -1.0, (x - a.mu) / a.beta, -gammaln(plain(a.gamma)))

    def kinks(self, a: Arguments) -> Any:
        return [a.mu, *(a.mu + a.beta * (a.gamma + k * np.sqrt(a.gamma)) for k in (-7, -3, 0, 3, 7, 30))]

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        x, mu = self.terms[0], self.arguments["mu"]
        return [self._switch(scope.term(x) - scope.term(mu), [x, mu])]


@dataclass(eq=False, repr=False)
class Poisson(Shape, kind="poisson"):
    """The probability of floor(x) counts; of x itself, through the gamma function, if not ``rounded``."""

    mean: Argument
    rounded: bool = True

    def log_shape(self, x: Value, a: Arguments) -> Value:
        count = np.floor(x) if self.rounded else x
        return np.where(x >= 0, count * np.log(a.mean) - a.mean - gammaln(count + 1), -np.inf)

    def kinks(self, a: Arguments) -> Any:
        mean = plain(a.mean)
        first, last = np.min(mean - 10 * np.sqrt(mean)), np.max(mean + 10 * np.sqrt(mean) + 30)
        if not 0 < last - first < _MOST_COUNTS or not self.rounded:
            return np.linspace(first, last, 21)
        return np.arange(np.floor(max(first, 0)), last)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        levels = None if self.rounded else np.zeros(1)
        return [self._switch(scope.term(self.terms[0]), self.terms[:1], levels=levels)]
