"""What every pdf can do. One method, ``evaluate``, gives densities, integrals, projections and slices."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.base.kinds import Count
from templfit.expression.jets import Value, plain
from templfit.model.pdf_trees import holds_formulas, map_leaves
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.switches import Switch, switches_in
from templfit.model.pdfs.variables import Category, Observable, Parameter, Term, Variable, as_term, gather

if TYPE_CHECKING:
    from templfit.likelihood.model import Model
    from templfit.unbinned.declaring import DataOptions
    from templfit.workspace.workspace import Workspace

Names = frozenset[str]
Values = Mapping[str, float] | None
_STREAM = 8128  # so that events are independent of conditions that the user drew with the same seed
TYPES: dict[str, type["Pdf"]] = {}


@dataclass(eq=False, repr=False)
class Pdf:
    """A density, normalised over the ranges of its observables. Its fields are the keys of its JSON form."""

    kind: ClassVar[str]
    name: str | None = field(default=None, kw_only=True)

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            cls.kind, TYPES[kind] = kind, cls

    def __post_init__(self) -> None:
        given = {item.name: getattr(self, item.name) for item in fields(self)}
        self.children: list[Pdf] = [given["pdf"]] if "pdf" in given else list(given.get("pdfs", ()))
        self.arguments: dict[str, Any] = {}
        self.terms: list[Term] = []
        # Set when a model is compiled: the variables that a fit changes, and those of them that move an edge.
        self.varying = Names()
        self.movers = Names()
        self.is_slanted = False  # whether such an edge depends on several observables
        self.latest_roots: tuple[list[Any], dict[Any, Any]] = [], {}
        try:
            if not all(isinstance(child, Pdf) for child in self.children):
                raise InputError("its parts must be pdfs")
            for key, value in given.items():
                if holds_formulas(key) and value is not None:
                    self.arguments[key] = map_leaves(as_term, value)
                    map_leaves(self.terms.append, self.arguments[key])
            self.variables: dict[str, Variable] = gather([*self.terms, *self.children])
            self.observables = Names(name for name, item in self.variables.items() if isinstance(item, Observable))
            self.size: int = 1 + sum(child.size for child in self.children)
            self._check()
        except InputError as error:
            raise InputError(f"{self!r}: {error}") from None

    def _check(self) -> None:
        """Refuse arguments that do not fit together."""

    def __repr__(self) -> str:
        return f"{self.kind} pdf" + (f" {self.name!r}" if self.name else "")

    def walk(self) -> Iterator["Pdf"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def spec(self) -> Document:
        """The JSON form."""
        document: Document = {"name": self.name, "type": self.kind}
        for item in fields(self):
            value = getattr(self, item.name)
            if item.name in ("pdf", "pdfs"):
                document[item.name] = map_leaves(lambda child: child.spec(), value)
            elif item.name in self.arguments:
                document[item.name] = map_leaves(Term.spec, self.arguments[item.name])
            else:
                document[item.name] = map_leaves(lambda leaf: getattr(leaf, "name", leaf), value)
        return {key: value for key, value in document.items() if value is not None}

    def _raw(self, scope: Scope) -> Value:
        """The density before it is normalised."""
        raise NotImplementedError

    def _closed_form(self, scope: Scope, box: Box) -> Value | None:
        """The integral of ``_raw``, if there is a formula for it."""
        return None

    def hints(self, scope: Scope, name: str) -> Array:
        """Values of an observable at peaks and kinks, which a numerical integral must not overlook."""
        return np.concatenate([[], *(child.hints(scope, name) for child in self.children)])

    def switches(self, scope: Scope) -> list[Switch]:
        """What decides where the density jumps or bends, at the points of the scope."""
        in_terms = [switch for term in self.terms for switch in switches_in(term, scope)]
        return [*in_terms, *self._shape_switches(scope)]

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        """Those that are not in the formulas of the arguments."""
        return [switch for child in self.children for switch in child.switches(scope)]

    def _switch(self, value: Value, terms: Sequence[Term], **details: Any) -> Switch:
        return Switch(value, Names(gather(terms)), **details)

    def takes_moving_points(self, scope: Scope) -> bool:
        """Whether the density can be differentiated along the observables."""
        return True

    @cached_property
    def numbers(self) -> set[float]:
        """Those in the formulas of this pdf and its parts."""
        return {float(number) for part in self.walk() for term in part.terms for number in term.expression.numbers}

    def _raw_integral(self, scope: Scope, box: Box) -> Value:
        if not box:
            return self._raw(scope)
        if (closed := self._closed_form(scope, box)) is not None:
            return closed
        name = self._outermost(scope, box)
        rest = {key: ends for key, ends in box.items() if key != name}
        scope = scope.at({}, max(np.ndim(end) for ends in box.values() for end in ends))
        return integrate_following_edges(self, lambda inner: self._raw_integral(inner, rest), scope, name, box[name])

    def _outermost(self, scope: Scope, box: Box) -> str:
        """The observable to integrate numerically, so that a formula may do the rest."""
        return max(box, key=lambda name: isinstance(scope.observables[name], Category))

    def _norm(self, scope: Scope, over: Names) -> Value:
        own = self.observables & over
        if own != self.observables:
            return self._raw_integral(scope, scope.whole(own))
        if self not in scope.known:
            scope.known[self] = self._raw_integral(scope.alone(), scope.whole(own))
        return scope.known[self]

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        """``factor`` times the density, normalised over the observables ``over`` and integrated over ``box``.

        The other observables are conditions. Along one of ``over`` that the pdf lacks, it is flat.
        """
        scale = factor * scope.flat(over - self.observables, box) / self._norm(scope, over)
        return self._raw_integral(scope, {name: box[name] for name in box if name in self.observables}) * scale

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        return np.log(self.evaluate(scope, over, {}, factor))

    @property
    def extended(self) -> bool:
        """Whether the pdf predicts its number of events."""
        return False

    def total(self, scope: Scope) -> Value:
        raise NotImplementedError

    def intensity(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        """As ``evaluate``, times the total, which may be 0."""
        return self.evaluate(scope, over, box, self.total(scope) * factor)

    def may_be_negative(self, scope: Scope) -> bool:
        return False

    def parts(self, scope: Scope) -> list[tuple["Pdf", Value]]:
        """The pdfs that this one is a sum of, each with its fraction."""
        return [(self, 1.0)]

    def stages(self, over: Names) -> list[tuple["Pdf", Names]]:
        """Factors with the observables that each describes, in an order in which they can be drawn."""
        return [(self, over)]

    def evaluate_ranges(self, scope: Scope, over: Names, ranges: Mapping[str, Any], box: Box) -> Value:
        """As ``evaluate``, and summed over every combination of the spans in ``ranges``."""
        boxes = (dict(zip(ranges, spans, strict=True)) for spans in itertools.product(*ranges.values()))
        return sum(self.evaluate(scope, over, {**own, **box}) for own in boxes)

    @cached_property
    def _own_observables(self) -> dict[str, Observable]:
        return {name: item for name, item in self.variables.items() if isinstance(item, Observable)}

    def scope(self, values: Values = None) -> Scope:
        """At the initial values, with the named ones replaced. A fit's values will do."""
        known = {name: item.value for name, item in self.variables.items() if isinstance(item, Parameter)}
        for name in values if isinstance(values, dict) else ():
            if name not in known:
                raise InputError(f"{self!r} has no parameter {name!r}{suggest(name, known)}")
        chosen = {name: np.float64((values or {}).get(name, value)) for name, value in known.items()}
        return Scope(chosen, self._own_observables)

    def _by_observable(self, given: Any) -> dict[str, Any]:
        known = self._own_observables
        if not hasattr(given, "keys"):
            if given is not None and len(known) != 1:
                raise InputError(f"{self!r} has the observables {sorted(known)}; give them by name")
            return {} if given is None else dict.fromkeys(known, given)
        for name in given:
            if name not in known:
                raise InputError(f"{self!r} has no observable {name!r}{suggest(name, known)}")
        return {name: given[name] for name in given}

    def _points(self, given: Any) -> dict[str, Array]:
        from templfit.likelihood.unbinned.events import as_numbers

        return {
            name: as_numbers(self._own_observables[name], item) for name, item in self._by_observable(given).items()
        }

    def _asked(self, points: Any, ranges: Any, values: Values, given: Any, box: Box) -> Value:
        known, conditions, at = self._own_observables, self._points(given), self._points(points)
        spans = {name: known[name].spans(choice) for name, choice in self._by_observable(ranges).items()}
        scope, over = self.scope(values).at({**at, **conditions}), self.observables - conditions.keys()
        rest = {name: spans.get(name, [scope.whole([name])[name]]) for name in over - at.keys() - box.keys()}
        with np.errstate(all="ignore"):
            result = self.evaluate_ranges(scope, over, rest, box)
            for name, own in at.items():
                result = np.where((own < known[name].low) | (own > known[name].high), 0.0, result)
        return plain(result)[()] if np.ndim(result) else float(result)

    def density(self, points: Any, values: Values = None, *, given: Any = None, ranges: Any = None) -> Any:
        """The density at ``points``: an array, or arrays by observable.

        Observables that are left out are integrated over, or over their ``ranges``. ``given`` has conditions.
        """
        return self._asked(points, ranges, values, given, {})

    def integral(self, ranges: Any, values: Values = None, *, given: Any = None) -> Any:
        """The probability of a range or a union of ranges, or of such by observable. A category takes states."""
        return self._asked(None, ranges, values, given, {})

    def cdf(self, points: Any, values: Values = None, *, given: Any = None) -> Any:
        """The probability of lying below ``points``."""
        ends = {name: (self._own_observables[name], at) for name, at in self._points(points).items()}
        box = {
            name: (item.low, np.clip(at + 0.5 * bool(item.states), item.low, item.high))
            for name, (item, at) in ends.items()
        }
        return self._asked(None, None, values, given, box)

    def sample(
        self, events: Count | None = None, values: Values = None, *, seed: Count = 0, given: Any = None
    ) -> dict[str, Array]:
        """Random events by observable: one for each row of ``given``, or by default as many as the yields predict."""
        from templfit.model.pdfs.sampling import draw

        scope, conditions, rng = self.scope(values), self._points(given), np.random.default_rng([seed, _STREAM])
        if events is None and not conditions and not self.extended:
            raise InputError(f"{self!r} has no yields, so give the number of events")
        if events is None:
            events = max(map(np.size, conditions.values())) if conditions else rng.poisson(self.total(scope))
        for name, condition in conditions.items():
            require(condition.shape in ((), (1,), (events,)), f"given must have one {name!r}, or one for each event")
        conditions = {name: np.broadcast_to(own, events) for name, own in conditions.items()}
        with np.errstate(all="ignore"):
            return conditions | draw(self, scope, self.observables - conditions.keys(), conditions, int(events), rng)

    def workspace(self, data: Any, **options: Unpack["DataOptions"]) -> "Workspace":
        """This pdf with its data, to save, convert or combine."""
        from templfit.unbinned.declaring import workspace_of

        return workspace_of(self, data, **options)

    def model(self, data: Any, **options: Unpack["DataOptions"]) -> "Model":
        """The likelihood of ``data``, for any inference function."""
        return self.workspace(data, **options).model()


def require(condition: object, cause: str) -> None:
    if not condition:
        raise InputError(cause)


def require_observable(argument: Any) -> Observable:
    require(isinstance(argument, Observable) and not argument.states, "x must be an observable with a range")
    assert isinstance(argument, Observable)
    return argument


def increasing(values: Sequence[float], what: str) -> Array:
    listed = np.asarray(values, float)
    require(listed.ndim == 1 and len(listed) > 1 and (np.diff(listed) > 0).all(), f"{what} must increase")
    return listed
