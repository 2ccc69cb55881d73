"""Pdfs that move smoothly between others."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, Truth, plain
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, increasing, require_observable
from templfit.model.pdfs.quadrature import solve_rising
from templfit.model.pdfs.scope import Box, Memo, Scope
from templfit.model.pdfs.slots import RooFit
from templfit.model.pdfs.special import is_all_zero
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
        is_alone = self.observables == self._over and not any(term.observables for term in self.terms[1:])
        require(is_alone, f"only the pdfs may depend on {self.x}, and on no other observable")

    @cached_property
    def _over(self) -> Names:
        return self.x.observables

    def _norm(self, scope: Scope, over: Names) -> Numeric:
        return 1.0

    def _density(self, pdf: Pdf, scope: Scope, x: Numeric) -> Numeric:
        return pdf.evaluate(scope.at({self.x.name: x}), self._over, {})

    def _passed(self, pdf: Pdf, scope: Scope, x: Numeric) -> Numeric:
        """A zero with the derivatives of the probability that x passes. The midpoint rule has the first two right."""
        if not isinstance(x, Jet):
            return 0.0
        return (x - x.value) * self._density(pdf, scope, (x + x.value) / 2)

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
        return below + self._passed(pdf, scope, x)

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


Fractions = Literal["weights", "positive", "linear"]


class _ByMoments(_Morph):
    """It has the argument ``m``, and a pdf for each point of a grid."""

    @property
    def _grid(self) -> list[Array]:
        """The references of each of ``m``."""
        raise NotImplementedError

    @property
    def _rule(self) -> tuple[bool, Fractions]:
        """Whether the weights are polynomials, and how the fractions follow from them."""
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        require(len(self._grid) == len(self.terms_of("m")) > 0, "it needs a list of references for each of m")
        count = math.prod(map(len, self._grid))
        require(count == len(self.pdfs), f"it needs one reference for each pdf, but has {count} for {len(self.pdfs)}")

    @cached_property
    def _latest_moments(self) -> Memo:
        return Memo()

    def _kept_moments(self, pdf: Pdf, scope: Scope) -> tuple[Numeric, Numeric]:
        """The pdfs of a morph mostly have no free parameter, so these are found once."""
        values = [scope.values[name] for name in pdf.variables if name not in pdf.observables]
        if not all(isinstance(value, float) for value in values):
            return self._moments(pdf, scope)
        key = values, scope.span(self.x.name)
        latest = self._latest_moments.get(pdf)
        if latest is None or latest[0] != key:
            numbers = scope if values else Scope({}, scope.observables)  # This one is no part of a trace.
            latest = self._latest_moments[pdf] = key, self._moments(pdf, numbers)
        moments: tuple[Numeric, Numeric] = latest[1]
        return moments

    def _moments(self, pdf: Pdf, scope: Scope) -> tuple[Numeric, Numeric]:
        name = self.x.name
        alone = scope.alone()

        def moment(power: int, origin: Plain) -> Numeric:
            def weighted(inner: Scope) -> Numeric:
                return pdf.evaluate(inner, self._over, {}) * (inner.points[name] - origin) ** power

            return integrate_following_edges(pdf, weighted, alone, name, (self.x.low, self.x.high))

        mean = moment(1, self.x.low) + self.x.low
        return mean, fn.sqrt(moment(2, plain(mean)) - fn.square(mean - plain(mean)))

    def _weights(self, scope: Scope, is_polynomial: bool) -> dict[int, Numeric]:
        """By the position of the pdf. One that is far from ``m`` may be left out."""
        along_axis = _lagrange_weights if is_polynomial else _linear_weights
        by_axis = [along_axis(scope.term(m), knots) for m, knots in zip(self.terms_of("m"), self._grid, strict=True)]
        weights: dict[int, Numeric] = {}
        for corner in itertools.product(*by_axis):
            position = int(np.ravel_multi_index(corner, [len(knots) for knots in self._grid]))
            weights[position] = math.prod(along[k] for along, k in zip(by_axis, corner, strict=True))
        return weights

    def _fractions(self, scope: Scope, weights: dict[int, Numeric]) -> dict[int, Numeric]:
        _, fractions = self._rule
        if fractions == "linear":
            return self._weights(scope, is_polynomial=False)
        if fractions == "weights":
            return weights
        positive = {position: fn.maximum(weight, 0.0) for position, weight in weights.items()}
        total = sum(positive.values())
        return {position: weight / total for position, weight in positive.items()}

    def _moved(self, scope: Scope) -> list[_Moved]:
        return scope.known.once((self, "moved"), lambda: self._move(scope))

    def _move(self, scope: Scope) -> list[_Moved]:
        is_polynomial, _ = self._rule
        weights = self._weights(scope, is_polynomial)
        moments = {position: self._kept_moments(self.pdfs[position], scope) for position in weights}
        mean = sum(weights[position] * centre for position, (centre, _) in moments.items())
        width = sum(weights[position] * spread for position, (_, spread) in moments.items())
        moved = []
        for position, fraction in self._fractions(scope, weights).items():
            centre, spread = moments[position]
            slope = spread / width
            part = _Moved(self.pdfs[position], fraction, centre - mean * slope, slope)
            # Each is normalised where it has moved to.
            moved.append(part._replace(weight=fraction / self._share(part, scope, scope.whole(self._over))))
        return moved

    def raw(self, scope: Scope) -> Numeric:
        x = scope.points[self.x.name]
        return sum(
            self._density(pdf, scope, offset + slope * x) * (weight * slope)
            for pdf, weight, offset, slope in self._moved(scope)
        )

    def closed_form(self, scope: Scope, box: Box) -> Numeric:
        return sum(self._share(part, scope, box) * part.weight for part in self._moved(scope))

    def _share(self, part: _Moved, scope: Scope, box: Box) -> Numeric:
        """The integral of one pdf between the places to which the ends move."""
        low, high = (part.offset + part.slope * end for end in box[self.x.name])
        alone = scope.alone()
        between = part.pdf.evaluate(alone, self._over, {self.x.name: (plain(low), plain(high))})
        return between + self._passed(part.pdf, alone, high) - self._passed(part.pdf, alone, low)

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


def _lagrange_weights(m: Numeric, knots: Array) -> dict[int, Numeric]:
    weights: dict[int, Numeric] = dict.fromkeys(range(len(knots)), 1.0)
    for k, other in itertools.permutations(range(len(knots)), 2):
        weights[k] = weights[k] * (m - knots[other]) / (knots[k] - knots[other])
    return weights


def _linear_weights(m: Numeric, knots: Array) -> dict[int, Numeric]:
    """Between the two nearest knots. A trace keeps all of them, so that it holds wherever m goes."""
    borders = [-np.inf, *knots[1:-1], np.inf]
    weights: dict[int, Numeric] = {}
    for k in range(len(knots) - 1):
        is_here = 1.0 * (m >= borders[k]) * (m < borders[k + 1])
        if not is_all_zero(is_here):
            part = (m - knots[k]) / (knots[k + 1] - knots[k])
            weights[k] = weights.get(k, 0.0) + (1 - part) * is_here
            weights[k + 1] = part * is_here
    return weights or {0: np.nan}


class MomentMorph(_ByMoments):
    """Pdfs that hold at the values ``references`` of ``m``, moved to a common mean and width and then mixed.

    The weights of the means and widths are linear between neighbours, or with ``polynomial`` Lagrange's through all
    references. The pdfs are mixed with these "weights" as their ``fractions``, or with the "positive" ones alone, or
    with "linear" ones.
    """

    kind = "moment_morph"
    roofit = RooFit("MomentMorph")

    m: Argument
    references: Sequence[float]
    polynomial: bool = False
    fractions: Fractions = "weights"

    @cached_property
    def _grid(self) -> list[Array]:
        return [increasing(self.references, "the references")]

    @property
    def _rule(self) -> tuple[bool, Fractions]:
        return self.polynomial, self.fractions


class GridMorph(_ByMoments):
    """A moment morph in a list ``m``, with ``references`` for each and a pdf for each combination of them.

    In ``pdfs`` the last of ``m`` runs fastest.
    """

    kind = "grid_morph"

    m: Sequence[Argument]
    references: Sequence[Sequence[float]]
    polynomial: bool = False
    fractions: Fractions = "weights"

    @cached_property
    def _grid(self) -> list[Array]:
        return [increasing(references, "the references") for references in self.references]

    @property
    def _rule(self) -> tuple[bool, Fractions]:
        return self.polynomial, self.fractions
