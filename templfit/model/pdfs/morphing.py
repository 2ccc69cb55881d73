"""Pdfs that move smoothly between others."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, Truth, plain
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, increasing, require_observable
from templfit.model.pdfs.quadrature import solve_rising
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.slots import RooFit
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.terms import Argument, Names
from templfit.model.pdfs.variables import Observable

_MARGIN = 1e-12  # keeps alpha and 1 - alpha off 0, since the search for a gap divides by them
_NEWTON_STEPS = 2  # Each carries one more order of derivatives into a root.


class _Morph(Pdf):
    x: Observable
    pdfs: Sequence[Pdf]

    def check(self) -> None:
        require_observable(self.x)
        is_alone = self.observables == self._over and not self.terms[1].observables
        require(is_alone, f"only the pdfs may depend on {self.x}, and on no other observable")

    @cached_property
    def _over(self) -> Names:
        return self.x.observables

    def _density(self, pdf: Pdf, scope: Scope, x: Numeric) -> Numeric:
        return pdf.evaluate(scope.at({self.x.name: x}), self._over, {})

    def _switches_at(self, pdf: Pdf, scope: Scope, x: Numeric) -> list[Switch]:
        """Those of one of the pdfs, which every parameter of the morph moves."""
        switches = pdf.switches(scope.at({self.x.name: x}))
        return [replace(item, names=Names(self.variables)) if item.names & self._over else item for item in switches]


class IntegralMorph(_Morph):
    """The quantiles are ``alpha`` times those of the first of two pdfs, plus the rest times those of the second."""

    kind = "integral_morph"
    roofit = RooFit("IntegralMorph")

    alpha: Argument

    def check(self) -> None:
        super().check()
        require(len(self.pdfs) == 2, "it takes two pdfs")

    def _below(self, pdf: Pdf, scope: Scope, x: Numeric, upper: Truth) -> Numeric:
        """The probability below x; where ``upper``, that minus 1, which keeps the digits of the upper tail."""
        at = np.clip(plain(x), self.x.low, self.x.high)
        box = {self.x.name: (np.where(upper, at, self.x.low), np.where(upper, self.x.high, at))}
        below = pdf.evaluate(scope.alone(), self._over, box) * np.where(upper, -1.0, 1.0)
        if not isinstance(x, Jet):
            return below
        # The midpoint rule has the first two derivatives in x right.
        return below + (x - x.value) * self._density(pdf, scope, (x + x.value) / 2)

    def _mismatch(self, scope: Scope, x: Numeric, gap: Numeric, upper: Truth) -> tuple[Numeric, Numeric, list[Numeric]]:
        """For points ``gap`` apart that morph to x: the difference of their probabilities, its slope, the densities."""
        alpha = scope.term(self.term("alpha"))
        pairs = list(zip(self.pdfs, (x - (1 - alpha) * gap, x + alpha * gap), strict=True))
        below = [self._below(pdf, scope, at, upper) for pdf, at in pairs]
        densities = [self._density(pdf, scope, at) for pdf, at in pairs]
        return below[1] - below[0], (1 - alpha) * densities[0] + alpha * densities[1] + 1e-300, densities

    def _matched(self, scope: Scope, x: Numeric) -> tuple[Numeric, Truth]:
        """The gap at which both pdfs have the same probability below."""
        bare = scope.without_derivatives()
        at = np.asarray(plain(x), float)
        alpha = np.clip(plain(scope.term(self.term("alpha"))), _MARGIN, 1 - _MARGIN)
        first, second = (plain(self._below(pdf, bare, at, False)) for pdf in self.pdfs)
        upper = first + second > 1.5
        room_below = at - self.x.low
        room_above = self.x.high - at
        low = -np.minimum(room_above / (1 - alpha), room_below / alpha)
        high = np.minimum(room_below / (1 - alpha), room_above / alpha)

        def mismatch_and_slope(trial: Array) -> tuple[Array, Array]:
            mismatch, slope, _ = self._mismatch(bare, at, trial, upper)
            return np.asarray(mismatch), np.asarray(slope)

        gap: Numeric = solve_rising(mismatch_and_slope, low, high)
        if bare is not scope or isinstance(x, Jet):
            for _ in range(_NEWTON_STEPS):
                mismatch, slope, _densities = self._mismatch(scope, x, gap, upper)
                gap = gap - (mismatch - plain(mismatch)) / slope
        return gap, upper

    def raw(self, scope: Scope) -> Numeric:
        x = scope.points[self.x.name]
        _, slope, (first, second) = self._mismatch(scope, x, *self._matched(scope, x))
        return fn.where(plain(slope) > 1e-100, first * (second / slope), 0.0)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        if not super()._shape_switches(scope):
            return []
        x = scope.points[self.x.name]
        alpha = scope.term(self.term("alpha"))
        gap, _ = self._matched(scope, x)
        first, second = self.pdfs
        of_first = self._switches_at(first, scope, x - (1 - alpha) * gap)
        return of_first + self._switches_at(second, scope, x + alpha * gap)

    def _norm(self, scope: Scope, over: Names) -> Numeric:
        return 1.0

    def closed_form(self, scope: Scope, box: Box) -> Numeric:
        below = []
        rest = 1 - scope.term(self.term("alpha"))
        for x in box[self.x.name]:
            gap, upper = self._matched(scope, x)
            inner = self._below(self.pdfs[0], scope, x - rest * gap, upper) + np.where(upper, 1.0, 0.0)
            below.append(fn.where((x > self.x.low) & (x < self.x.high), inner, np.where(x >= self.x.high, 1.0, 0.0)))
        return below[1] - below[0]


class _Moved(NamedTuple):
    """A pdf with its weight, and the map from x to its own variable."""

    pdf: Pdf
    weight: Numeric
    offset: Numeric
    slope: Numeric


class MomentMorph(_Morph):
    """Pdfs that hold at the values ``references`` of ``m``, moved to a common mean and width and then mixed.

    The weights are linear between neighbours, or with ``polynomial`` Lagrange's through all references.
    """

    kind = "moment_morph"

    m: Argument
    references: Sequence[float]
    polynomial: bool = False

    def check(self) -> None:
        super().check()
        increasing(self.references, "the references")
        require(len(self.references) == len(self.pdfs), "it needs one reference for each pdf")

    def _moments(self, pdf: Pdf, scope: Scope) -> tuple[Numeric, Numeric]:
        name = self.x.name
        alone = scope.alone()

        def moment(power: int, origin: Plain) -> Numeric:
            def weighted(inner: Scope) -> Numeric:
                return pdf.evaluate(inner, self._over, {}) * (inner.points[name] - origin) ** power

            return integrate_following_edges(pdf, weighted, alone, name, (self.x.low, self.x.high))

        mean = moment(1, self.x.low) + self.x.low
        return mean, fn.sqrt(moment(2, plain(mean)) - fn.square(mean - plain(mean)))

    def _weights(self, scope: Scope) -> list[tuple[Pdf, Numeric]]:
        m = scope.term(self.term("m"))
        knots = np.asarray(self.references, float)
        first = int(np.clip(np.searchsorted(knots, plain(m), "right") - 1, 0, len(knots) - 2))
        used = range(len(knots)) if self.polynomial else (first, first + 1)
        weighted = []
        for k in used:
            weight: Numeric = 1.0
            for other in set(used) - {k}:
                weight = weight * (m - knots[other]) / (knots[k] - knots[other])
            weighted.append((self.pdfs[k], weight))
        return weighted

    def _moved(self, scope: Scope) -> list[_Moved]:
        return scope.known.once((self, "moved"), lambda: self._move(scope))

    def _move(self, scope: Scope) -> list[_Moved]:
        parts = [(pdf, weight, *self._moments(pdf, scope)) for pdf, weight in self._weights(scope)]
        mean = sum(weight * centre for _, weight, centre, _ in parts)
        width = sum(weight * spread for _, weight, _, spread in parts)
        return [
            _Moved(pdf, weight, centre - mean * spread / width, spread / width) for pdf, weight, centre, spread in parts
        ]

    def raw(self, scope: Scope) -> Numeric:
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

    def _hints(self, scope: Scope, name: str) -> Array:
        return np.concatenate(
            [(pdf.hints(scope, name) - plain(offset)) / plain(slope) for pdf, _, offset, slope in self._moved(scope)]
        )
