"""Observables with an infinite end. As in RooFit, 1e30 stands for it, so that every closed form holds as it is."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from templfit.base.errors import InputError
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.terms import Names

_REMOTE = 1e20
_MOST_REMOTE = 1e-6  # of the probability. A power law with less beyond 1e20 has under 1e-9 beyond 1e30.


class Integrable(Protocol):
    def evaluate(self, scope: Scope, over: Names, box: Box) -> Numeric: ...
    def parts(self, scope: Scope) -> Sequence[tuple["Integrable", Numeric]]: ...


def require_finite_integral(pdf: Integrable, scope: Scope, over: Names) -> None:
    """Of each term of a sum, since one without a yield here may have one in a fit."""
    for name in sorted(over):
        item = scope.observables[name]
        if not item.is_unbounded:
            continue
        tails = [(low, high) for low, high in ((item.low, -_REMOTE), (_REMOTE, item.high)) if low < high]
        boxes = [scope.whole(over) | {name: tail} for tail in tails]
        middle = scope.alone().filled()
        for term in _terms(pdf, middle):
            with np.errstate(all="ignore"):
                remote = np.abs([float(plain(term.evaluate(middle, over, box))) for box in boxes]).sum()
            if not remote < _MOST_REMOTE:
                raise InputError(
                    f"the {term!r} does not fall fast enough for a finite integral over the infinite range of "
                    f"{name!r}, or is not a number far out; give {name!r} a finite range"
                )


def _terms(pdf: Integrable, scope: Scope) -> Iterator[Integrable]:
    for part, _ in pdf.parts(scope):
        if part is pdf:
            yield pdf
        else:
            yield from _terms(part, scope)
