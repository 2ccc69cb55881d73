"""Pdfs whose number of events follows from an integral of their shape."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from templfit.expression.jets import Numeric
from templfit.model.pdfs.composite import Delegate
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, require_observable
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.scope import Scope
from templfit.model.pdfs.terms import Argument
from templfit.model.pdfs.variables import Observable


class _ByIntegral(Delegate):
    pdf: Pdf

    @cached_property
    def extended(self) -> bool:
        return True

    def parts(self, scope: Scope) -> list[tuple[Pdf, Numeric]]:
        return [(self.pdf, 1.0)]


class ExtendedInRange(_ByIntegral):
    """A pdf that expects ``events`` where each of the list ``x`` lies between its ``low`` and its ``high``.

    For a union of boxes, ``low`` and ``high`` have the ends of one box after those of another.
    """

    kind = "extended_in_range"

    events: Argument
    x: Sequence[Observable]
    low: Sequence[float]
    high: Sequence[float]

    def check(self) -> None:
        require(not self.term("events").observables, "a yield cannot use an observable")
        has_ends = self.x and self.low and len(self.low) == len(self.high) and not len(self.low) % len(self.x)
        require(has_ends, "it needs observables, and two ends for each")
        for x, low, high in zip(itertools.cycle(self.x), self.low, self.high):
            require_observable(x, may_be_unbounded=True)
            require(x.low <= low < high <= x.high, f"{low:g} to {high:g} is no part of the range of {x.name!r}")

    @cached_property
    def _window(self) -> Region:
        by_name = {x.name: x for x in self.x}
        ends = np.transpose([self.low, self.high]).reshape(-1, len(self.x), 2)
        return Region.of([{x.name: span for x, span in zip(self.x, box, strict=True)} for box in ends], by_name)

    def _total(self, scope: Scope) -> Numeric:
        boxes = self._window.boxes(scope, self.observables)
        share = sum(self.pdf.evaluate(scope.alone(), self.observables, box) for box in boxes)
        return scope.term(self.term("events")) / share


class ExtendedByArea(_ByIntegral):
    """A formula pdf that is a density of events: it expects as many as its integral."""

    kind = "extended_by_area"

    def check(self) -> None:
        require(self.pdf.kind == "formula", "its pdf must be a formula")

    def _total(self, scope: Scope) -> Numeric:
        return self.pdf._raw_integral(scope.alone(), scope.whole(self.observables))
