"""Pdfs whose number of events follows from an integral of their shape."""

from collections.abc import Sequence
from functools import cached_property

from templfit.expression.jets import Numeric
from templfit.model.pdfs.composite import Delegate
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, require_observable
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
    """A pdf that expects ``events`` where each of the list ``x`` lies between its ``low`` and its ``high``."""

    kind = "extended_in_range"

    events: Argument
    x: Sequence[Observable]
    low: Sequence[float]
    high: Sequence[float]

    def check(self) -> None:
        require(not self.term("events").observables, "a yield cannot use an observable")
        require(0 < len(self.x) == len(self.low) == len(self.high), "it needs observables, and two ends for each")
        for x, low, high in zip(map(require_observable, self.x), self.low, self.high, strict=True):
            require(x.low <= low < high <= x.high, f"{low:g} to {high:g} is no part of the range of {x.name!r}")

    def _total(self, scope: Scope) -> Numeric:
        box = {x.name: (low, high) for x, low, high in zip(self.x, self.low, self.high, strict=True)}
        return scope.term(self.term("events")) / self.pdf.evaluate(scope.alone(), self.observables, box)


class ExtendedByArea(_ByIntegral):
    """A formula pdf that is a density of events: it expects as many as its integral."""

    kind = "extended_by_area"

    def check(self) -> None:
        require(self.pdf.kind == "formula", "its pdf must be a formula")

    def _total(self, scope: Scope) -> Numeric:
        return self.pdf._raw_integral(scope.alone(), scope.whole(self.observables))
