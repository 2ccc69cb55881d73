"""A pdf whose integral the user states."""

import contextlib
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.terms import Argument, as_term
from templfit.model.pdfs.variables import Category, Observable

_AGREEMENT = 1e-4  # of a stated integral with ours
_RANDOM_POINTS = 200_000
_SIGMAS = 5  # by which their estimate may differ


class WithIntegral(Pdf):
    """A formula or function with its ``area``: the integral over the list ``x``, each from ``low`` to ``high``.

    By default these are the ranges of all observables that ``area`` does not use. Other integrals stay numerical.
    """

    kind = "with_integral"

    pdf: Pdf
    area: Argument
    x: Sequence[Observable] | None = None
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None

    def __post_init__(self) -> None:
        known = self.pdf._axes_by_name
        x = self.x or [known[name] for name in sorted(known.keys() - as_term(self.area).observables)]
        vars(self)["x"] = x
        vars(self)["low"] = self.low or [item.low for item in x]
        vars(self)["high"] = self.high or [item.high for item in x]
        super().__post_init__()
        self._compare()

    def check(self) -> None:
        require(self.pdf.kind in ("formula", "python"), "its pdf must be a formula or a function")
        require(len(self.x or ()) == len(self.low or ()) == len(self.high or ()), "it needs two ends for each of x")
        require(self._box and self._box.keys() <= self.pdf.observables, "x must be observables of its pdf")
        require(self.term("area").observables.isdisjoint(self._box), "the area cannot use one of x")

    @cached_property
    def _box(self) -> Box:
        ends = zip(self.low or (), self.high or (), strict=True)
        return dict(zip((item.name for item in self.x or ()), ends, strict=True))

    def _compare(self) -> None:
        """A slip in the area would bias every fit without a sign."""
        scope = self.scope()
        middles = {name: points for name, points in scope.filled().points.items() if name not in self._box}
        scope = scope.at(middles)
        stated = float(plain(scope.term(self.term("area"))))
        with np.errstate(all="ignore"):
            ours, error = self._estimate(scope)
            if len(self._box) == 1 or abs(stated - ours) > _SIGMAS * error:
                with contextlib.suppress(InputError):  # The estimate then stands.
                    ours = float(plain(self.pdf._raw_integral(scope, self._box)))
                    error = 0.0
        if abs(stated - ours) > _SIGMAS * error + _AGREEMENT * abs(ours):
            cause = f"at the initial values its area is {stated:.7g}, but the integral is {ours:.7g}"
            raise InputError(f"{self!r}: {cause}")

    def _estimate(self, scope: Scope) -> tuple[float, float]:
        """The integral from random points, and its error."""
        rng = np.random.default_rng(0)
        points = {name: rng.uniform(*ends, _RANDOM_POINTS) for name, ends in self._box.items()}
        volume = math.prod(scope.observables[name].measure(*ends) for name, ends in self._box.items())
        for name in points:
            if isinstance(item := scope.observables[name], Category):
                points[name] = rng.choice(item.codes, _RANDOM_POINTS)
        values = plain(self.pdf.raw(scope.at(points))) * volume
        return float(np.mean(values)), float(np.std(values)) / math.sqrt(_RANDOM_POINTS)

    def raw(self, scope: Scope) -> Numeric:
        return self.pdf.raw(scope)

    def closed_form(self, scope: Scope, box: Box) -> Numeric:
        stated = self._box
        ends = ((end, own) for name in box for end, own in zip(box[name], stated[name], strict=True))
        if box.keys() == stated.keys() and all(np.array_equal(*pair) for pair in ends):
            return scope.term(self.term("area"))
        return self.pdf._raw_integral(scope, box)
