"""Decay times with mixing and CP violation, under a Gaussian resolution that may differ from event to event."""

from collections.abc import Iterable
from dataclasses import field
from functools import cached_property, reduce
from operator import add
from typing import Literal

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.slots import RooFit
from templfit.model.pdfs.special import IMAGINARY, ROOT_TWO_PI, bell_area, scaled_smeared_decay, smeared_decay
from templfit.model.pdfs.terms import Argument

Sides = Literal["positive", "negative", "both"]
SIDES = {"positive": (1,), "negative": (-1,), "both": (1, -1)}


class Decay(Shape):
    """exp(-abs(x) / tau) on the "positive", "negative" or "both" ``sides``, convolved with a Gaussian.

    That has the mean ``bias`` and the width ``resolution``, which may use a per-event error.
    """

    kind = "decay"
    roofit = RooFit("Decay", members={"x": "_t", "tau": "_tau"})

    tau: Argument
    bias: Argument = field(default=0.0, kw_only=True)
    resolution: Argument = field(default=0.0, kw_only=True)
    sides: Sides = field(default="positive", kw_only=True)

    @cached_property
    def _is_sharp(self) -> bool:
        return self.term("resolution").constant == 0

    def modes(self, a: Arguments, side: int) -> list[tuple[Numeric, Numeric]]:
        """Pairs of a coefficient and a rate. The shape is the real part of the sum of c exp(-rate |t|)."""
        return [(1.0, 1 / a.tau)]

    def _decayed(self, t: Numeric, rate: Numeric, a: Arguments) -> Numeric:
        if self._is_sharp:
            return fn.exp(-rate * fn.maximum(t, 0.0)) * np.greater_equal(plain(t), 0)
        width = fn.absolute(a.resolution) * fn.sqrt(2)
        return smeared_decay(t / width, rate * (width / 2))

    def shape(self, x: Numeric, a: Arguments) -> Numeric:
        total: Numeric = 0.0
        for side in SIDES[self.sides]:
            for coefficient, rate in self.modes(a, side):
                total = total + (coefficient * self._decayed((x - a.bias) * side, rate, a)).real
        return total

    def _scaled_decayed(self, t: Numeric, rate: Numeric, a: Arguments) -> Scaled:
        if self._is_sharp:
            return Scaled.exp(fn.where(t >= 0, -rate * t, -np.inf))
        width = fn.absolute(a.resolution) * fn.sqrt(2)
        return scaled_smeared_decay(t / width, rate * (width / 2))

    def scaled(self, scope: Scope) -> Scaled:
        a = self.values(scope)
        time = self.position(scope) - a.bias
        terms = (
            Scaled(coefficient) * self._scaled_decayed(time * side, rate, a)
            for side in SIDES[self.sides]
            for coefficient, rate in self.modes(a, side)
        )
        total: Scaled = reduce(add, terms)
        return Scaled(total.digits.real, total.log)

    def _born(self, start: Numeric, end: Numeric, a: Arguments) -> Numeric:
        """The integral of the resolution function."""
        if self._is_sharp:
            passed: Plain = np.heaviside(plain(end), 1.0) - np.heaviside(plain(start), 1.0)
            return passed
        inverse = 1 / fn.absolute(a.resolution)
        return bell_area(start * inverse, end * inverse) / ROOT_TWO_PI

    def area(self, low: Plain, high: Plain, a: Arguments) -> Numeric:
        total: Numeric = 0.0
        for side in SIDES[self.sides]:
            start, end = ((x - a.bias) * side for x in (low, high))
            born = self._born(start, end, a)
            for coefficient, rate in self.modes(a, side):
                gone = self._decayed(start, rate, a) - self._decayed(end, rate, a) + born
                total = total + (gone * (side / rate) * coefficient).real
        return total

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        bias = np.mean(plain(a.bias))
        width = np.min(plain(a.resolution))
        return [bias + k * width for k in (-5, -2, 0, 2, 5)] + [bias + k * plain(a.tau) for k in (-15, -4, 4, 15)]

    def edge_arguments(self) -> Iterable[str]:
        return ["bias"] if self._is_sharp else []


def _oscillating(a: Arguments, side: int, cos: Numeric, sin: Numeric) -> tuple[Numeric, Numeric]:
    return cos - IMAGINARY * side * sin, 1 / a.tau - IMAGINARY * a.dm


class MixingDecay(Decay):
    """A decay times E + mixed D cos(dm x). ``mixed`` is -1 for mixed events, else 1.

    D is 1 - 2 mistag, and E is 1 - tag delta_mistag. ``tag`` is 1 or -1.
    """

    kind = "mixing_decay"
    roofit = RooFit(
        "BMixDecay",
        order=("x", "mixed", "tag", "tau", "dm", "mistag", "delta_mistag"),
        members={
            "x": "_t",
            "tau": "_tau",
            "mixed": "_mixState",
            "tag": "_tagFlav",
            "dm": "_dm",
            "mistag": "_mistag",
            "delta_mistag": "_delMistag",
        },
    )

    mixed: Argument
    tag: Argument
    dm: Argument
    mistag: Argument = 0.0
    delta_mistag: Argument = 0.0

    def modes(self, a: Arguments, side: int) -> list[tuple[Numeric, Numeric]]:
        return [(1 - a.tag * a.delta_mistag, 1 / a.tau), _oscillating(a, side, a.mixed * (1 - 2 * a.mistag), 0.0)]


class CPDecay(Decay):
    """A decay times E + mu tag D + (tag D + mu E)(s sin(dm x) - c cos(dm x)).

    D is 1 - 2 mistag, and E is 1 - tag delta_mistag. ``mu`` is the asymmetry of the tagging efficiency.
    """

    kind = "cp_decay"
    roofit = RooFit(
        "BCPGenDecay",
        order=("x", "tag", "tau", "dm", "mistag", "c", "s", "delta_mistag", "mu"),
        members={
            "x": "_t",
            "tau": "_tau",
            "tag": "_tag",
            "dm": "_dm",
            "c": "_avgC",
            "s": "_avgS",
            "mistag": "_avgMistag",
            "delta_mistag": "_delMistag",
            "mu": "_mu",
        },
    )

    tag: Argument
    dm: Argument
    c: Argument
    s: Argument
    mistag: Argument = 0.0
    delta_mistag: Argument = 0.0
    mu: Argument = 0.0

    def modes(self, a: Arguments, side: int) -> list[tuple[Numeric, Numeric]]:
        even = 1 - a.tag * a.delta_mistag
        odd = a.tag * (1 - 2 * a.mistag)
        amplitude = odd + a.mu * even
        return [(even + a.mu * odd, 1 / a.tau), _oscillating(a, side, -a.c * amplitude, a.s * amplitude)]


class GeneralDecay(Decay):
    """A decay times the sum of cosh and sinh of dgamma x / 2 and cos and sin of dm x, with these coefficients."""

    kind = "general_decay"
    roofit = RooFit(
        "BDecay",
        members={
            "x": "_t",
            "tau": "_tau",
            "dgamma": "_dgamma",
            "cosh": "_f0",
            "sinh": "_f1",
            "cos": "_f2",
            "sin": "_f3",
            "dm": "_dm",
        },
    )

    dgamma: Argument
    cosh: Argument
    sinh: Argument
    cos: Argument
    sin: Argument
    dm: Argument

    def modes(self, a: Arguments, side: int) -> list[tuple[Numeric, Numeric]]:
        states = [((a.cosh + k * side * a.sinh) / 2, 1 / a.tau - k * a.dgamma / 2) for k in (1, -1)]
        return [*states, _oscillating(a, side, a.cos, a.sin)]
