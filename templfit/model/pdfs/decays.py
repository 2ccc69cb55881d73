"""Decay times with mixing and CP violation, with an acceptance and a resolution that may differ from event to event."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from functools import cached_property, reduce
from operator import add
from typing import Literal

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.composite import Sum
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, names_behind
from templfit.model.pdfs.peaks import Gaussian
from templfit.model.pdfs.scaled import Scaled
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.shape import Arguments, Shape
from templfit.model.pdfs.slots import RooFit
from templfit.model.pdfs.smeared import Blur, Mode, Smeared, with_tail
from templfit.model.pdfs.special import IMAGINARY
from templfit.model.pdfs.splines import Spline
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.terms import Argument, Term

Sides = Literal["positive", "negative", "both"]
SIDES = {"positive": (1,), "negative": (-1,), "both": (1, -1)}
MOST_RESOLUTIONS = 50  # terms of a smearing, when its sums are written out


class Decay(Shape):
    """exp(-abs(x) / tau) on the "positive", "negative" or "both" ``sides``, smeared and times an ``acceptance``.

    It is convolved with a Gaussian of the mean ``bias`` and the width ``resolution``, or else with the pdf
    ``smearing``: a Gaussian, a Decay, or a Sum of these. Each may use a per-event error.
    """

    kind = "decay"
    roofit = RooFit("Decay", members={"x": "_t", "tau": "_tau"})

    tau: Argument
    bias: Argument = field(default=0.0, kw_only=True)
    resolution: Argument = field(default=0.0, kw_only=True)
    sides: Sides = field(default="positive", kw_only=True)
    smearing: Pdf | None = field(default=None, kw_only=True)
    acceptance: Spline | None = field(default=None, kw_only=True)

    def check(self) -> None:
        if self.smearing is not None:
            has_own = self.term("bias").constant != 0 or self.term("resolution").constant != 0
            require(not has_own, "give smearing, or bias and resolution, but not both")
        require(isinstance(self.acceptance, Spline | None), "its acceptance must be a spline")
        for part in filter(None, [*self._resolutions, self.acceptance]):
            require(part.term("x").text == self.term("x").text, f"its {part!r} must have the same x")

    @property
    def _resolutions(self) -> list["Gaussian | Decay"]:
        """The terms of its smearing. Without one, it states a Gaussian itself."""
        if self.smearing is None:
            return [self]
        found: list[Gaussian | Decay] = []
        waiting = [self.smearing]
        while waiting:
            require(len(found) < MOST_RESOLUTIONS, f"its smearing has more terms than the limit of {MOST_RESOLUTIONS}")
            part = waiting.pop()
            if isinstance(part, Sum) and part.fractions is None:
                require(part.yields is not None, "a sum in its smearing needs fractions or yields")
            if isinstance(part, Sum):
                waiting += part.children
                continue
            is_known = type(part) in (Gaussian, Decay) and not part.children
            require(is_known, f"a smearing is a Gaussian, a plain Decay or a Sum of these; convolve with the {part!r}")
            assert isinstance(part, Gaussian | Decay)
            found.append(part)
        return found

    @cached_property
    def _is_separable(self) -> bool:
        others = (term for part in self.walk() for key in part.arguments if key != "x" for term in part.terms_of(key))
        return self.axis is not None and not any(self.axis in term.observables for term in others)

    @cached_property
    def has_costly_integral(self) -> bool:
        return bool(self.children)

    def modes(self, a: Arguments, side: int) -> list[tuple[Numeric, Numeric]]:
        """Pairs of a coefficient and a rate. The shape is the real part of the sum of c exp(-rate |t|)."""
        return [(1.0, 1 / a.tau)]

    def _smeared(self, scope: Scope) -> list[Smeared]:
        a = self.values(scope)
        modes = [Mode(*pair, side) for side in SIDES[self.sides] for pair in self.modes(a, side)]
        if self.smearing is None:
            return [Smeared(_blur(self, scope), modes)]
        return list(_smeared_by(self.smearing, modes, scope))

    def _accepted(self, scope: Scope) -> Numeric:
        return 1.0 if self.acceptance is None else self.acceptance.raw(scope)

    def raw(self, scope: Scope) -> Numeric:
        x = self.position(scope)
        total: Numeric = reduce(add, [part.value(x) for part in self._smeared(scope)])
        return total if self.acceptance is None else total * self._accepted(scope)

    def scaled(self, scope: Scope) -> Scaled:
        x = self.position(scope)
        total: Scaled = reduce(add, [term for part in self._smeared(scope) for term in part.scaled_terms(x)])
        return Scaled(total.digits.real * self._accepted(scope), total.log)

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        if not self._is_separable or box.keys() != {self.axis} or scope.observables[str(self.axis)].states:
            return None
        low, high = box[str(self.axis)]
        parts = self._smeared(scope)
        if self.acceptance is None:
            return sum(part.area(low, high) for part in parts)
        spline = self.acceptance.pieces(self.acceptance.values(scope))
        if not all(part.keeps_digits_with(spline) for part in parts):
            return None
        return sum(part.area_with(spline, low, high, scope.beyond(box).ndim) for part in parts)

    def kinks(self, a: Arguments) -> Iterable[Numeric]:
        bias = np.mean(plain(a.bias))
        width = np.min(plain(a.resolution))
        return [bias + k * width for k in (-5, -2, 0, 2, 5)] + [bias + k * plain(a.tau) for k in (-15, -4, 4, 15)]

    def _hints(self, scope: Scope, name: str) -> Array:
        return np.concatenate([super()._hints(scope, name), *(part.hints(scope, name) for part in self.children)])

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        """A decay that is not smeared starts with a jump."""
        starts = [_gaussian_of(part)[0] for part in self._resolutions if _is_sharp(part)]
        edges = [Switch(self.position(scope) - scope.term(at), names_behind([self.terms[0], at])) for at in starts]
        return [*edges, *(switch for part in self.children for switch in part.switches(scope))]


def _gaussian_of(resolution: Gaussian | Decay) -> tuple[Term, Term]:
    """The mean and the width."""
    if isinstance(resolution, Gaussian):
        return resolution.term("mean"), resolution.term("sigma")
    return resolution.term("bias"), resolution.term("resolution")


def _is_sharp(resolution: Gaussian | Decay) -> bool:
    return _gaussian_of(resolution)[1].constant == 0


def _blur(resolution: Gaussian | Decay, scope: Scope) -> Blur:
    bias, width = map(scope.term, _gaussian_of(resolution))
    return Blur(bias, None if _is_sharp(resolution) else fn.absolute(width))


def _smeared_by(resolution: Pdf, modes: list[Mode], scope: Scope) -> Iterator[Smeared]:
    """Each term of the resolution has an area of 1 over all x, whatever the range."""
    if isinstance(resolution, Gaussian):
        yield Smeared(_blur(resolution, scope), modes)
    elif isinstance(resolution, Decay):
        sides = SIDES[resolution.sides]
        rate = 1 / scope.term(resolution.term("tau"))
        shared = _times(modes, 1 / len(sides))
        yield Smeared(_blur(resolution, scope), [mode for side in sides for mode in with_tail(shared, rate, side)])
    else:
        for part, share in resolution.parts(scope):
            yield from _smeared_by(part, _times(modes, share), scope)


def _times(modes: list[Mode], factor: Numeric) -> list[Mode]:
    return [mode._replace(coefficient=mode.coefficient * factor) for mode in modes]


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


class CPEigenstateDecay(Decay):
    """A decay times E (1 + modulus²) / 2 - tag D (eigenvalue modulus sine sin(dm x) + (1 - modulus²) / 2 cos(dm x)).

    D is 1 - 2 mistag, and E is 1 - tag delta_mistag. ``modulus`` is that of the parameter lambda of CP violation,
    ``sine`` is the sine of its phase, and ``eigenvalue`` is that of the final state under CP.
    """

    kind = "cp_eigenstate_decay"
    roofit = RooFit(
        "BCPEffDecay",
        order=("x", "tag", "tau", "dm", "mistag", "eigenvalue", "modulus", "sine", "delta_mistag"),
        members={
            "x": "_t",
            "tau": "_tau",
            "tag": "_tag",
            "dm": "_dm",
            "eigenvalue": "_CPeigenval",
            "modulus": "_absLambda",
            "sine": "_argLambda",
            "mistag": "_avgMistag",
            "delta_mistag": "_delMistag",
        },
    )

    tag: Argument
    dm: Argument
    eigenvalue: Argument
    modulus: Argument
    sine: Argument
    mistag: Argument = 0.0
    delta_mistag: Argument = 0.0

    def modes(self, a: Arguments, side: int) -> list[tuple[Numeric, Numeric]]:
        even = (1 - a.tag * a.delta_mistag) * (1 + a.modulus**2) / 2
        odd = a.tag * (2 * a.mistag - 1)
        cos = odd * (1 - a.modulus**2) / 2
        return [(even, 1 / a.tau), _oscillating(a, side, cos, odd * a.eigenvalue * a.modulus * a.sine)]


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
