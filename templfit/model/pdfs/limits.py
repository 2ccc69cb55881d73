"""A pdf between limits that differ from event to event. Its norm is a difference of the CDF of the whole pdf."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, partial

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, plain
from templfit.expression.operations import OPERATIONS, ORDERINGS
from templfit.model.pdfs.conditions import by_conditions
from templfit.model.pdfs.custom import Formula
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf, names_behind, require_observable
from templfit.model.pdfs.scope import Box, Scope, without
from templfit.model.pdfs.shape import Shape
from templfit.model.pdfs.switches import Switch
from templfit.model.pdfs.terms import Argument, Names, Term
from templfit.model.pdfs.variables import Observable

Limits = tuple[Numeric, Numeric]

_MOST_HINTS = 256  # limits; more are those of real events, and not of the few that stand for them


@dataclass(frozen=True)
class Window:
    """The density of ``whole`` is that of ``pdf``, normalised between limits of the observable ``name``."""

    whole: Pdf
    pdf: Pdf
    name: str
    limits: Callable[[Scope], Limits]
    is_inside: Callable[[Scope], Plain]

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        scale = factor * self._inverse_norm(scope, over)
        if self.name in box:
            return self._within(scope, over, box) * scale
        return self.pdf.evaluate(scope, over, box, scale * self.is_inside(scope))

    def log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        log = self.pdf.log_density(scope, over, factor) + fn.log(self._inverse_norm(scope, over))
        return log + fn.log(self.is_inside(scope) * 1.0)

    def hints(self, scope: Scope) -> Array:
        places = np.unique(np.concatenate([np.ravel(plain(limit)) for limit in self.limits(scope.filled())]))
        return places if len(places) <= _MOST_HINTS else places[[0, -1]]

    def _inverse_norm(self, scope: Scope, over: Names) -> Numeric:
        """It is 0 where the limits leave nothing."""
        described = over & self.pdf.observables
        box = scope.whole(described)
        norm = by_conditions(self.whole, "window", partial(self._within, over=described, box=box), scope, box)
        return 1 / fn.where(plain(norm) == 0, np.inf, norm)

    def _within(self, scope: Scope, over: Names, box: Box) -> Numeric:
        """The probability of what the limits leave of the box."""
        low, high = self.limits(scope)
        start = fn.minimum(fn.maximum(box[self.name][0], low), box[self.name][1])
        end = fn.maximum(fn.minimum(box[self.name][1], high), start)
        total = self.pdf.evaluate(scope, over, {**box, self.name: (plain(start), plain(end))})
        for limit, side in ((start, -1), (end, 1)):
            if isinstance(limit, Jet):
                # The midpoint rule gives the first two derivatives of what a moving limit adds.
                motion = limit - limit.value
                density = self.pdf.evaluate(scope.at({self.name: limit - motion / 2}), over, without(box, self.name))
                total = total + density * motion * side
        return total


class Truncated(Pdf):
    """A pdf that is normalised between the limits ``low`` and ``high`` of ``x``, which may differ from event to event.

    It does not describe the observables in its limits.
    """

    kind = "truncated"

    pdf: Pdf
    x: Observable
    low: Argument | None = field(default=None, kw_only=True)
    high: Argument | None = field(default=None, kw_only=True)

    def check(self) -> None:
        name = require_observable(self.x).name
        require(self._limit_terms, "it needs low or high")
        require(name in self.pdf.observables, f"{name!r} is not an observable of its pdf")
        require(name not in self._conditions, f"a limit of {name!r} cannot use {name!r}")
        require(not self.pdf.extended, "its pdf has yields; truncate each part of the sum instead")
        low, high = (self.term(key).constant if key in self.arguments else None for key in ("low", "high"))
        start = self.x.low if low is None else max(low, self.x.low)
        require(start < (self.x.high if high is None else min(high, self.x.high)), "its limits leave no range")

    @cached_property
    def _limit_terms(self) -> list[Term]:
        return [*self.terms_of("low"), *self.terms_of("high")]

    @cached_property
    def _conditions(self) -> Names:
        return Names().union(*(term.observables for term in self._limit_terms))

    @property
    def _window(self) -> Window:
        return Window(self, self.pdf, self.x.name, self._limits, self._is_inside)

    def _limits(self, scope: Scope) -> Limits:
        low, high = scope.span(self.x.name)
        return (
            low if self.low is None else scope.term(self.term("low")),
            high if self.high is None else scope.term(self.term("high")),
        )

    def _is_inside(self, scope: Scope) -> Plain:
        x = plain(scope.points[self.x.name])
        low, high = map(plain, self._limits(scope))
        return np.greater_equal(x, low) * np.less_equal(x, high)

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        if integrated := self._conditions & box.keys():
            name = min(integrated)
            inner_part = partial(self.evaluate, over=over, box=without(box, name))
            return integrate_following_edges(self, inner_part, scope.beyond(box), name, box[name]) * factor
        return self._window.evaluate(scope, self._described(over), box, factor * self._flat(scope, over))

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        return self._window.log_density(scope, self._described(over), factor * self._flat(scope, over))

    def _described(self, over: Names) -> Names:
        require(self.x.name in over, f"{self!r}: {self.x.name!r} cannot be conditional")
        return over - self._conditions

    def _flat(self, scope: Scope, over: Names) -> Plain:
        return scope.flat(over & self._conditions, {})

    def _hints(self, scope: Scope, name: str) -> Array:
        own = self._window.hints(scope) if name == self.x.name else np.zeros(0)
        return np.append(self.pdf.hints(scope, name), own)

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        x = scope.term(self.x)
        own = [Switch(x - scope.term(limit), names_behind([self.x, limit])) for limit in self._limit_terms]
        return [*own, *self.pdf.switches(scope)]


class _Form(Enum):
    """How a part of a formula depends on one observable."""

    CONSTANT = auto()
    LINEAR = auto()
    WINDOW = auto()  # 1 between two limits, and 0 elsewhere
    OTHER = auto()


def _form_of(operation: str, *operands: _Form | float) -> _Form:
    forms = [item if isinstance(item, _Form) else _Form.CONSTANT for item in operands]
    kinds = set(forms)
    if kinds == {_Form.CONSTANT}:
        return _Form.CONSTANT
    if kinds == {_Form.WINDOW} and operation in ("*", "&&"):
        return _Form.WINDOW
    if operation == "?:" and operands == (_Form.WINDOW, 1, 0):
        return _Form.WINDOW
    if not kinds <= {_Form.CONSTANT, _Form.LINEAR}:
        return _Form.OTHER
    if operation in ORDERINGS:
        return _Form.WINDOW
    is_scaled = (operation == "*" and _Form.CONSTANT in kinds) or (operation == "/" and forms[1] is _Form.CONSTANT)
    return _Form.LINEAR if is_scaled or operation in ("+", "-", "negative") else _Form.OTHER


@dataclass(frozen=True)
class _Steps:
    """A formula such as (t > start) * (t < 2 * end)."""

    term: Term
    name: str

    def are_limits(self) -> bool:
        forms = dict.fromkeys(self.term.variables, _Form.CONSTANT) | {self.name: _Form.LINEAR}
        # All its comparisons are taken for limits, so none may serve another purpose.
        found = []

        def noted(operation: str, *operands: _Form | float) -> _Form:
            form = _form_of(operation, *operands)
            if operation in ORDERINGS:
                found.append(form)
            return form

        return self.term.expression.run(forms, noted) is _Form.WINDOW and set(found) == {_Form.WINDOW}

    def is_inside(self, scope: Scope) -> Plain:
        return plain(scope.term(self.term))

    def limits(self, scope: Scope) -> Limits:
        first, last = scope.span(self.name)
        low: Numeric = first
        high: Numeric = last
        for at_first, at_last in zip(self._margins(scope, first), self._margins(scope, last), strict=True):
            crossing = first + (last - first) * at_first / fn.where(at_first == at_last, 1.0, at_first - at_last)
            low = fn.maximum(low, fn.where(at_first < 0, fn.where(at_last < 0, last, crossing), first))
            high = fn.minimum(high, fn.where(at_last < 0, fn.where(at_first < 0, first, crossing), last))
        return low, high

    def _margins(self, scope: Scope, x: float) -> list[Plain]:
        """By how much each comparison holds."""
        margins = []

        def noted(operation: str, *operands: Plain) -> Plain:
            if operation in ORDERINGS:
                margins.append((operands[0] - operands[1]) * (1 if operation.startswith(">") else -1))
            result: Plain = OPERATIONS[operation].function(*operands)
            return result

        known = {**scope.values, **scope.points, self.name: x}
        self.term.expression.evaluate({name: plain(known[name]) for name in self.term.variables}, noted)
        return margins


def window_in(product: Pdf, factors: Sequence[tuple[Pdf, Names]], over: Names) -> Window | None:
    """If it is a pdf times steps at conditional observables. Each factor comes with the observables it describes."""
    if len(factors) != 2:
        return None
    for (pdf, described), (step, of_step) in (factors, factors[::-1]):
        stepped = step.observables & over
        if not isinstance(step, Formula) or len(stepped) != 1 or not stepped <= described & of_step:
            continue
        # The fractions of a sum would change with the observables that it is normalised over.
        keeps_shape = pdf.observables & over <= described and (described <= over or isinstance(pdf, Shape))
        is_per_event = step.observables != stepped and product.motion.varying.isdisjoint(step.variables)
        (name,) = stepped
        axis = step.variables[name]
        steps = _Steps(step.term("expression"), name)
        if keeps_shape and is_per_event and not getattr(axis, "states", None) and steps.are_limits():
            return Window(product, pdf, name, steps.limits, steps.is_inside)
    return None
