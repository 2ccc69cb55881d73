"""Decay times with mixing and CP violation, under a Gaussian resolution that may differ from event to event."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from templfit.expression.jets import Value, plain
from templfit.model.pdfs.pdf import require
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.special import ROOT_TWO_PI, bell_area, scaled_smeared_decay, smeared_decay
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.variables import Argument

SIDES = {"positive": (1,), "negative": (-1,), "both": (1, -1)}


@dataclass(eq=False, repr=False)
class Decay(Shape, kind="decay"):
    """``exp(-abs(t) / tau)`` on the "positive", "negative" or "both" ``sides``, with a Gaussian ``resolution``."""

    tau: Argument
    bias: Argument = field(default=0.0, kw_only=True)
    resolution: Argument = field(default=0.0, kw_only=True)
    sides: str = field(default="positive", kw_only=True)

    def _check(self) -> None:
        require(self.sides in SIDES, f"sides is one of {', '.join(SIDES)}")
        self._sharp = self.arguments["resolution"].spec() == 0

    def modes(self, a: Arguments, side: int) -> list[tuple[Value, Value]]:
        """Pairs of a coefficient and a rate. The shape is the real part of the sum of c exp(-rate |t|)."""
        return [(1.0, 1 / a.tau)]

    def _decayed(self, t: Value, rate: Value, a: Arguments) -> Value:
        if self._sharp:
            return np.exp(-rate * np.maximum(t, 0.0)) * (t >= 0)
        width = abs(a.resolution) * np.sqrt(2)
        return smeared_decay(t / width, rate * (width / 2))

    def shape(self, x: Value, a: Arguments) -> Value:
        return sum(
            (coefficient * self._decayed((x - a.bias) * side, rate, a)).real
            for side in SIDES[self.sides]
            for coefficient, rate in self.modes(a, side)
        )

    def _scaled_decayed(self, t: Value, rate: Value, a: Arguments) -> Scaled:
        if self._sharp:
            return Scaled.exp(np.where(t >= 0, -rate * t, -np.inf))
        width = abs(a.resolution) * np.sqrt(2)
        return scaled_smeared_decay(t / width, rate * (width / 2))

    def scaled(self, scope: Scope) -> Scaled:
        a = self.values(scope)
        time = scope.term(self.terms[0]) - a.bias
        terms = (
            Scaled(coefficient) * self._scaled_decayed(time * side, rate, a)
            for side in SIDES[self.sides]
            for coefficient, rate in self.modes(a, side)
        )
        total: Scaled = reduce(add, terms)
        return Scaled(total.digits.real, total.log)

    def _born(self, start: Value, end: Value, a: Arguments) -> Value:
        """The integral of the resolution function."""
        if self._sharp:
            return np.heaviside(plain(end), 1.0) - np.heaviside(plain(start), 1.0)
        inverse = 1 / abs(a.resolution)
        return bell_area(start * inverse, end * inverse) / ROOT_TWO_PI

    def area(self, low: Any, high: Any, a: Arguments) -> Value:
        total = 0.0
        for side in SIDES[self.sides]:
            start, end = ((x - a.bias) * side for x in (low, high))
            born = self._born(start, end, a)
            for coefficient, rate in self.modes(a, side):
                gone = self._decayed(start, rate, a) - self._decayed(end, rate, a) + born
                total = total + (gone * (side / rate) * coefficient).real
        return total

    def kinks(self, a: Arguments) -> Any:
        bias, width = np.mean(plain(a.bias)), np.min(plain(a.resolution))
        return [bias + k * width for k in (-5, -2, 0, 2, 5)] + [bias + k * plain(a.tau) for k in (-15, -4, 4, 15)]

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        x, bias = self.terms[0], self.arguments["bias"]
        return [self._switch(scope.term(x) - scope.term(bias), [x, bias])] if self._sharp else []


def _oscillating(a: Arguments, side: int, cos: Value, sin: Value) -> tuple[Value, Value]:
    return cos - 1j * side * sin, 1 / a.tau - 1j * a.dm


@dataclass(eq=False, repr=False)
class MixingDecay(Decay, kind="mixing_decay"):
    """RooBMixDecay: ``mixed`` is 1 for unmixed and -1 for mixed events, and ``tag`` is 1 or -1."""

    mixed: Argument
    tag: Argument
    dm: Argument
    mistag: Argument = 0.0
    delta_mistag: Argument = 0.0

    def modes(self, a: Arguments, side: int) -> list[tuple[Value, Value]]:
        return [(1 - a.tag * a.delta_mistag, 1 / a.tau), _oscillating(a, side, a.mixed * (1 - 2 * a.mistag), 0.0)]


@dataclass(eq=False, repr=False)
class CPDecay(Decay, kind="cp_decay"):
    """RooBCPGenDecay: the asymmetry is s sin(dm t) - c cos(dm t); ``mu`` is that of the tagging efficiency."""

    tag: Argument
    dm: Argument
    c: Argument
    s: Argument
    mistag: Argument = 0.0
    delta_mistag: Argument = 0.0
    mu: Argument = 0.0

    def modes(self, a: Arguments, side: int) -> list[tuple[Value, Value]]:
        even, odd = 1 - a.tag * a.delta_mistag, a.tag * (1 - 2 * a.mistag)
        amplitude = odd + a.mu * even
        return [(even + a.mu * odd, 1 / a.tau), _oscillating(a, side, -a.c * amplitude, a.s * amplitude)]


@dataclass(eq=False, repr=False)
class GeneralDecay(Decay, kind="general_decay"):
    """RooBDecay: the coefficients of cosh and sinh of dgamma t / 2, and of cos and sin of dm t."""

    dgamma: Argument
    cosh: Argument
    sinh: Argument
    cos: Argument
    sin: Argument
    dm: Argument

    def modes(self, a: Arguments, side: int) -> list[tuple[Value, Value]]:
        states = [((a.cosh + k * side * a.sinh) / 2, 1 / a.tau - k * a.dgamma / 2) for k in (1, -1)]
        return [*states, _oscillating(a, side, a.cos, a.sin)]
