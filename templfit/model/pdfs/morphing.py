"""Pdfs that move smoothly between others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.expression.jets import Jet, Value, plain
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.pdf import Names, Pdf, increasing, require, require_observable
from templfit.model.pdfs.quadrature import solve_rising, values_alone
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.variables import Argument, Observable


@dataclass(eq=False, repr=False)
class _Morph(Pdf):
    x: Observable
    pdfs: Sequence[Pdf]

    def _check(self) -> None:
        self._over = Names([require_observable(self.x).name])
        require(
            self.observables == self._over and not self.terms[1].observables,
            f"only the pdfs may depend on {self.x}, and on no other observable",
        )

    def _density(self, pdf: Pdf, scope: Scope, x: Value) -> Value:
        return pdf.evaluate(scope.at({self.x.name: x}), self._over, {})

    def _switches_at(self, pdf: Pdf, scope: Scope, x: Value) -> list[Switch]:
        """Those of one of the pdfs, which every parameter of the morph moves."""
        switches = pdf.switches(scope.at({self.x.name: x}))
        return [replace(item, names=Names(self.variables)) if item.names & self._over else item for item in switches]


@dataclass(eq=False, repr=False)
class IntegralMorph(_Morph, kind="integral_morph"):
    """The quantiles are ``alpha`` times those of the first of two pdfs, plus the rest times those of the second."""

    alpha: Argument

    def _check(self) -> None:
        super()._check()
        require(len(self.pdfs) == 2, "it takes two pdfs")

    def _below(self, pdf: Pdf, scope: Scope, x: Value, upper: Any) -> Value:
        """The probability below x; where ``upper``, that minus 1, which keeps the digits of the upper tail."""
        at = np.clip(plain(x), self.x.low, self.x.high)
        box = {self.x.name: (np.where(upper, at, self.x.low), np.where(upper, self.x.high, at))}
        below = pdf.evaluate(scope.alone(), self._over, box) * np.where(upper, -1.0, 1.0)
        # The midpoint rule has the first two derivatives in x right.
        return below + (x - x.value) * self._density(pdf, scope, (x + x.value) / 2) if isinstance(x, Jet) else below

    def _mismatch(self, scope: Scope, x: Value, gap: Value, upper: Any) -> tuple[Value, Value, list[Value]]:
        """For points ``gap`` apart that morph to x: the difference of their probabilities, its slope, the densities."""
        alpha = scope.term(self.terms[1])
        pairs = list(zip(self.pdfs, (x - (1 - alpha) * gap, x + alpha * gap), strict=True))
        below, densities = (
            [self._below(pdf, scope, at, upper) for pdf, at in pairs],
            [self._density(pdf, scope, at) for pdf, at in pairs],
        )
        return below[1] - below[0], (1 - alpha) * densities[0] + alpha * densities[1] + 1e-300, densities

    def _matched(self, scope: Scope, x: Value) -> tuple[Value, Any]:
        """The gap at which both pdfs have the same probability below."""
        bare, at, alpha = (
            values_alone(scope),
            np.asarray(plain(x), float),
            np.clip(plain(scope.term(self.terms[1])), 1e-12, 1 - 1e-12),
        )
        upper = sum(self._below(pdf, bare, at, False) for pdf in self.pdfs) > 1.5
        room = at - self.x.low, self.x.high - at
        low, high = (
            -np.minimum(room[1] / (1 - alpha), room[0] / alpha),
            np.minimum(room[0] / (1 - alpha), room[1] / alpha),
        )
        gap = solve_rising(lambda trial: self._mismatch(bare, at, trial, upper)[:2], low, high)
        for _ in range(
            0 if bare is scope and not isinstance(x, Jet) else 2
        ):  # Two Newton steps carry the derivatives in.
            mismatch, slope, _ = self._mismatch(scope, x, gap, upper)
            gap = gap - (mismatch - plain(mismatch)) / slope
        return gap, upper

    def _raw(self, scope: Scope) -> Value:
        x = scope.points[self.x.name]
        _, slope, (first, second) = self._mismatch(scope, x, *self._matched(scope, x))
        return np.where(plain(slope) > 1e-100, first * (second / slope), 0.0)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        if not super()._shape_switches(scope):
            return []
        x, alpha = scope.points[self.x.name], scope.term(self.terms[1])
        gap, _ = self._matched(scope, x)
        first, second = self.pdfs
        return self._switches_at(first, scope, x - (1 - alpha) * gap) + self._switches_at(
            second, scope, x + alpha * gap
        )

    def _norm(self, scope: Scope, over: Names) -> Value:
        return 1.0

    def _closed_form(self, scope: Scope, box: Box) -> Value:
        below, rest = [], 1 - scope.term(self.terms[1])
        for x in box[self.x.name]:
            gap, upper = self._matched(scope, x)
            inner = self._below(self.pdfs[0], scope, x - rest * gap, upper) + upper
            below.append(np.where((x > self.x.low) & (x < self.x.high), inner, 1.0 * (x >= self.x.high)))
        return below[1] - below[0]


@dataclass(eq=False, repr=False)
class MomentMorph(_Morph, kind="moment_morph"):
    """Pdfs that hold at the values ``references`` of ``m``, moved to a common mean and width and then mixed.

    The weights are linear between neighbours, or with ``polynomial`` Lagrange's through all references.
    """

    m: Argument
    references: Sequence[float]
    polynomial: bool = False

    def _check(self) -> None:
        super()._check()
        self._references = increasing(self.references, "the references")
        require(len(self._references) == len(self.pdfs), "it needs one reference for each pdf")

    def _moments(self, pdf: Pdf, scope: Scope) -> tuple[Value, Value]:
        name, alone = self.x.name, scope.alone()

        def moment(power: int, origin: float) -> Value:
            def weighted(inner: Scope) -> Value:
                return pdf.evaluate(inner, self._over, {}) * (inner.points[name] - origin) ** power

            return integrate_following_edges(pdf, weighted, alone, name, (self.x.low, self.x.high))

        mean = moment(1, self.x.low) + self.x.low
        return mean, np.sqrt(moment(2, plain(mean)) - np.square(mean - plain(mean)))

    def _moved(self, scope: Scope) -> list[tuple[Pdf, Value, Value, Value]]:
        """Each pdf with its weight, and the offset and slope of the map from x to its own variable."""
        if (self, "moved") not in scope.known:
            m, knots = scope.term(self.terms[1]), self._references
            first = int(np.clip(np.searchsorted(knots, plain(m), "right") - 1, 0, len(knots) - 2))
            used = range(len(knots)) if self.polynomial else (first, first + 1)
            parts: list[Any] = []
            for k in used:
                weight = 1.0
                for other in set(used) - {k}:
                    weight = weight * (m - knots[other]) / (knots[k] - knots[other])
                parts.append((self.pdfs[k], weight, *self._moments(self.pdfs[k], scope)))
            mean, width = (sum(part[1] * part[column] for part in parts) for column in (2, 3))
            moved = [(pdf, weight, own - mean * spread / width, spread / width) for pdf, weight, own, spread in parts]
            scope.known[self, "moved"] = moved
        listed: list[tuple[Pdf, Value, Value, Value]] = scope.known[self, "moved"]
        return listed

    def _raw(self, scope: Scope) -> Value:
        x = scope.points[self.x.name]
        return sum(
            self._density(pdf, scope, offset + slope * x) * (weight * slope)
            for pdf, weight, offset, slope in self._moved(scope)
        )

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        if not super()._shape_switches(scope):
            return []
        x = scope.points[self.x.name]
        moved = self._moved(scope)
        return [item for pdf, _, offset, slope in moved for item in self._switches_at(pdf, scope, offset + slope * x)]

    def hints(self, scope: Scope, name: str) -> Array:
        return np.concatenate(
            [(pdf.hints(scope, name) - plain(offset)) / plain(slope) for pdf, _, offset, slope in self._moved(scope)]
        )
