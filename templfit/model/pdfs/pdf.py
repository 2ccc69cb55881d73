"""What every pdf can do. One method, ``evaluate``, gives densities, integrals, projections and slices."""

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arguments import checked
from templfit.base.arrays import Array, Plain
from templfit.base.caching import cached_property
from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import JsonObject
from templfit.base.kinds import Count
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.conditions import by_conditions
from templfit.model.pdfs.declarable import Declarable
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.integrals.events import SimulatedEvents
from templfit.model.pdfs.integrals.nodes import Graph
from templfit.model.pdfs.node import PdfNode, require, shared_parts
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.sampling import choose, draw
from templfit.model.pdfs.scope import INTEGRATOR, Box, Ends, Memo, Ranges, Scope, part_of, without
from templfit.model.pdfs.switches import Motion, Switch, switches_in
from templfit.model.pdfs.terms import Argument, Linker, Names, Term, functions_behind, merged_variables
from templfit.model.pdfs.tree import Tree, tree_of
from templfit.model.pdfs.unbounded import require_finite_integral
from templfit.model.pdfs.variables import Category, Listing, Observable, Parameter
from templfit.model.pdfs.writing import PdfWriter, unbound

ParameterValues = Mapping[str, float] | None
ByObservable = Listing | Mapping[str, Listing]  # With one observable, its name may be left out.

_STREAM = 8128  # so that events are independent of conditions that the user drew with the same seed


class Pdf(PdfNode, Declarable):
    """A density, normalised over the ranges of its observables.

    A subclass has ``raw``; and ``closed_form``, if there is a formula for its integral.
    """

    name: str | None = field(default=None, kw_only=True)

    # The graph

    @cached_property
    def children(self) -> tuple["Pdf", ...]:
        return tuple(child for child in super().children if isinstance(child, Pdf))

    def walk(self) -> Iterator["Pdf"]:
        return (part for part in super().walk() if isinstance(part, Pdf))

    def spec(self) -> JsonObject:
        """The JSON form. A part or formula that is used twice appears by name; ``workspace`` has the whole graph."""
        declared = unbound([self])[0][0] if self.is_bound else self
        return PdfWriter().as_object(declared)

    def tree(self) -> Tree:
        """Its parts, formulas and variables, to print or to draw with ``templfit.plot``."""
        return tree_of(self)

    @cached_property
    def numbers(self) -> set[float]:
        """Those in the formulas of this pdf and its parts."""
        functions = functions_behind(term for part in self.walk() for term in part.terms).values()
        return {float(number) for term in functions for number in term.formula.numbers}

    @cached_property
    def _is_constant(self) -> bool:
        return self.variables.keys() <= self.observables

    @cached_property
    def motion(self) -> Motion:
        """How a fit moves its edges. A model fills this in, on the copy that it has bound."""
        return Motion()

    @cached_property
    def simulated(self) -> SimulatedEvents | None:
        """The events that normalise it, or one of its parts."""
        return next((child.simulated for child in self.children if child.simulated), None)

    def _check_whole(self) -> None:
        self.check()
        if self.simulated:
            self._check_simulated()

    def _check_simulated(self) -> None:
        raise InputError("a Simulated cannot be a part of it; put this pdf inside the Simulated")

    # What a subclass states

    def raw(self, scope: Scope) -> Numeric:
        """The density before it is normalised."""
        raise NotImplementedError

    def closed_form(self, scope: Scope, box: Box) -> Numeric | None:
        """The integral of ``raw``, if there is a formula for it."""
        return None

    @cached_property
    def has_costly_integral(self) -> bool:
        """Whether even its closed form takes longer than an interpolation."""
        return False

    def stated_scale(self, scope: Scope) -> Numeric:
        """The factor from ``raw`` to the formula that the class states."""
        return 1.0

    def may_be_negative(self, scope: Scope) -> bool:
        return False

    def takes_moving_points(self, scope: Scope) -> bool:
        """Whether the density can be differentiated along the observables."""
        return True

    def parts(self, scope: Scope) -> list[tuple["Pdf", Numeric]]:
        """The pdfs that this one is a sum of, each with its fraction."""
        return [(self, 1.0)]

    def stages(self, over: Names) -> list[tuple["Pdf", Names]]:
        """Factors with the observables that each describes, in an order in which they can be drawn."""
        return [(self, over)]

    def in_graph(self, graph: Graph, over: Names) -> int:
        """The node for the density of the observables ``over``, up to a factor that depends on no observable."""
        return graph.part(self, over, is_pure=not any(part.kind == "python" for part in self.walk()))

    def draw_together(self, scope: Scope, box: Box, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Values of those observables in the box that are not drawn one after another."""
        if not (events := self.simulated):
            return {}
        rest = {name: ends for name, ends in box.items() if name not in events.names}
        volumes = events.volumes_in(part_of(box, events.names))

        def shares() -> Numeric:
            return self.evaluate(scope.at(events.columns), Names(box), rest) * volumes

        rows = choose(self, scope.known.once((self, "shares", *box.items()), shares), rng.random(count))
        return {name: column[rows] for name, column in events.columns.items()}

    def draw_directly(self, scope: Scope, over: Names, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Events, if it has a quicker way to them than inverting its CDF; or else no columns."""
        return {}

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        return self._normalised(scope, over, box, factor, self._norm(scope, over))

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        return fn.log(self.evaluate(scope, over, {}, factor))

    def _total(self, scope: Scope) -> Numeric:
        raise NotImplementedError

    def _intensity(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        return self.evaluate(scope, over, box, self.total(scope) * factor)

    def _hints(self, scope: Scope, name: str) -> Array:
        return np.concatenate([[], *[child.hints(scope, name) for child in self.children]])

    def _shape_switches(self, scope: Scope) -> list[Switch]:
        """Those that are not in the formulas of the arguments."""
        return [switch for child in self.children for switch in child.switches(scope)]

    # What the likelihood and other pdfs ask for. A pdf that is used twice computes each answer once.

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric = 1.0) -> Numeric:
        """``factor`` times the density, normalised over the observables ``over`` and integrated over ``box``.

        The other observables are conditions. Along one of ``over`` that the pdf lacks, it is flat.
        """
        if not scope.shared or self not in scope.shared:
            return self._evaluate(scope, over, box, factor)
        compute = partial(self._evaluate, scope, over, box, 1.0)
        return scope.here.once((self, "density", Names(over), _key(scope, box)), compute) * factor

    def intensity(self, scope: Scope, over: Names, box: Box, factor: Numeric = 1.0) -> Numeric:
        """As ``evaluate``, times the total, which may be 0."""
        if not scope.shared or self not in scope.shared:
            return self._intensity(scope, over, box, factor)
        compute = partial(self._intensity, scope, over, box, 1.0)
        return scope.here.once((self, "intensity", Names(over), _key(scope, box)), compute) * factor

    def log_density(self, scope: Scope, over: Names, factor: Numeric | None = None) -> Numeric:
        """The logarithm of ``evaluate``, also where that underflows."""
        if not scope.shared or self not in scope.shared or factor is not None:
            return self._log_density(scope, over, 1.0 if factor is None else factor)
        return scope.here.once((self, "logarithm", Names(over)), partial(self._log_density, scope, over, 1.0))

    def total(self, scope: Scope) -> Numeric:
        """The number of events that an extended pdf predicts."""
        if not scope.shared or self not in scope.shared:
            return self._total(scope)
        return scope.known.once((self, "total"), partial(self._total, scope))

    def hints(self, scope: Scope, name: str) -> Array:
        """Values of an observable at peaks and kinks, which a numerical integral must not overlook."""
        if not scope.shared or self not in scope.shared or not self.children:
            return self._hints(scope, name)
        return scope.here.once((self, "hints", name), lambda: np.unique(self._hints(scope, name)))

    def switches(self, scope: Scope) -> list[Switch]:
        """What decides where the density jumps or bends, at the points of the scope."""
        if not scope.shared or self not in scope.shared:
            return self._switches(scope)
        return scope.here.once((self, "switches"), partial(self._switches, scope))

    def _switches(self, scope: Scope) -> list[Switch]:
        in_terms = [switch for term in self.terms for switch in switches_in(term, scope)]
        return list(dict.fromkeys([*in_terms, *self._shape_switches(scope)]))

    def evaluate_ranges(self, scope: Scope, over: Names, ranges: Ranges, box: Box) -> Numeric:
        """As ``evaluate``, and summed over every combination of the spans in ``ranges``."""
        total: Numeric = 0.0
        for spans in itertools.product(*ranges.values()):
            total = total + self.evaluate(scope, over, {**dict(zip(ranges, spans, strict=True)), **box})
        return total

    # Integrals

    def _normalised(self, scope: Scope, over: Names, box: Box, factor: Numeric, norm: Numeric) -> Numeric:
        scale = factor * scope.flat(over - self.observables, box) / norm
        return self._conditional_integral(scope, part_of(box, self.observables)) * scale

    def _norm(self, scope: Scope, over: Names) -> Numeric:
        if not self.observables <= over:
            return self._conditional_integral(scope, scope.whole(self.observables & over))
        return scope.known.once(self, lambda: self._raw_integral(scope.alone(), scope.whole(self.observables)))

    def _conditional_integral(self, scope: Scope, box: Box) -> Numeric:
        """As ``_raw_integral``. One that is costly is interpolated between the points of the other observables."""
        if self.observables <= box.keys() or self._is_cheap(scope, box):
            return self._raw_integral(scope, box)
        return by_conditions(self, "raw", partial(self._raw_integral, box=box), scope, box)

    @cached_property
    def _cheap_integrals(self) -> Memo:
        """By the observables that are integrated over."""
        return Memo()

    def _is_cheap(self, scope: Scope, box: Box) -> bool:
        """Whether it needs no more than a quick closed form and sums over categories."""

        def tried() -> bool:
            names = [name for name in box if not scope.observables[name].states]
            if not names or self.has_costly_integral:
                return not names
            return self.closed_form(scope.alone().without_derivatives().filled(), scope.whole(names)) is not None

        return not box or self._cheap_integrals.once(Names(box), tried)

    def _raw_integral(self, scope: Scope, box: Box) -> Numeric:
        if not box:
            return scope.of_points(self.raw) if self._is_constant else self.raw(scope)
        if (closed := self.closed_form(scope, box)) is not None:
            return closed
        if integrator := scope.known.get(INTEGRATOR):
            integral: Numeric = integrator(self, scope, box)
            return integral
        name = self._outermost(scope, box)
        inner_integral = partial(self._raw_integral, box=without(box, name))
        return integrate_following_edges(self, inner_integral, scope.beyond(box), name, box[name])

    def _outermost(self, scope: Scope, box: Box) -> str:
        """The observable to integrate numerically, so that a formula or a grid may do the rest."""
        has_many = {name: len(box) > 2 and any(map(np.ndim, ends)) for name, ends in box.items()}
        return max(box, key=lambda name: (isinstance(scope.observables[name], Category), has_many[name]))

    # What users ask for

    def scope(self, values: ParameterValues = None) -> Scope:
        """At the initial values, with the named ones replaced. A fit's values will do."""
        known = {name: item.value for name, item in self.variables.items() if isinstance(item, Parameter)}
        if isinstance(values, dict):
            self._require_known("parameter", values, known)
        given = values or {}
        chosen: dict[str, Numeric] = {name: np.float64(given.get(name, value)) for name, value in known.items()}
        return Scope(chosen, self._axes_by_name, self._shared_parts)

    @cached_property
    def _shared_parts(self) -> frozenset[PdfNode]:
        require(self.is_bound, f"{self!r} is part of a workspace; ask the workspace's model")
        functions_behind(term for part in self.walk() for term in part.terms)  # One name must be one function.
        return shared_parts([self])

    @cached_property
    def _axes_by_name(self) -> dict[str, Observable]:
        return {name: item for name, item in self.variables.items() if isinstance(item, Observable)}

    def _by_observable(self, given: ByObservable | None) -> dict[str, ArrayLike]:
        known = self._axes_by_name
        if given is None:
            return {}
        if hasattr(given, "columns") and hasattr(given, "items"):  # a data frame
            given = dict(given.items())
        if not isinstance(given, Mapping):
            require(len(known) == 1, f"{self!r} has the observables {sorted(known)}; give them by name")
            return dict.fromkeys(known, given)
        self._require_known("observable", given, known)
        return dict(given)

    def _require_known(self, what: str, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                raise InputError(f"{self!r} has no {what} {name!r}{suggest(name, known)}")

    def _points(self, given: ByObservable | None) -> dict[str, Array]:
        return {name: self._axes_by_name[name].numbers(values) for name, values in self._by_observable(given).items()}

    def _probability(
        self,
        values: ParameterValues,
        conditions: Mapping[str, Array],
        at: Mapping[str, Array],
        region: Region,
        box: Box,
    ) -> Plain:
        """At some points, within a box and a region, and anywhere in the other observables."""
        scope = self.scope(values).at({**at, **conditions})
        over = self.observables.difference(conditions)
        require_finite_integral(self, scope, over)
        whole = {name: [scope.span(name)] for name in over - at.keys() - box.keys()}

        def integral(ranges: Ranges, box: Box) -> Numeric:
            return self.evaluate_ranges(scope, over, {**whole, **ranges}, box)

        with np.errstate(all="ignore"):
            result = plain(region.summed(integral, scope.points, box))
            for name, points in at.items():
                low, high = scope.span(name)
                result = np.where((points < low) | (points > high), 0.0, result)
        return result if np.ndim(result) else float(result)

    def _region(self, ranges: ByObservable | None) -> Region:
        if isinstance(ranges, list | tuple) and any(isinstance(box, Mapping) for box in ranges):
            return Region.of([self._by_observable(box) for box in ranges], self._axes_by_name)
        return Region.of(self._by_observable(ranges), self._axes_by_name)

    @checked
    def density(
        self,
        points: ByObservable,
        values: ParameterValues = None,
        *,
        given: ByObservable | None = None,
        ranges: ByObservable | None = None,
    ) -> Plain:
        """The density at ``points``: an array, or arrays by observable.

        Observables that are left out are integrated over, or over their ``ranges``. ``given`` has conditions.

        >>> from templfit import unbinned as u
        >>> u.Uniform(u.Observable("x", 0, 4)).density([1, 5])
        array([0.25, 0.  ])
        """
        return self._probability(values, self._points(given), self._points(points), self._region(ranges), {})

    @checked
    def integral(
        self, ranges: ByObservable, values: ParameterValues = None, *, given: ByObservable | None = None
    ) -> Plain:
        """The probability of a range or a union of ranges, or of such by observable. A category takes states.

        A list of such mappings is the union of these boxes, in which overlaps count once.

        >>> from templfit import unbinned as u
        >>> u.Uniform(u.Observable("x", 0, 4)).integral([(0, 1), (3, 4)])
        0.5
        """
        return self._probability(values, self._points(given), {}, self._region(ranges), {})

    @checked
    def cdf(self, points: ByObservable, values: ParameterValues = None, *, given: ByObservable | None = None) -> Plain:
        """The probability of lying below ``points``.

        >>> from templfit import unbinned as u
        >>> u.Uniform(u.Observable("x", 0, 4)).cdf(3)
        0.75
        """
        box: dict[str, Ends] = {}
        for name, ends in self._points(points).items():
            observable = self._axes_by_name[name]
            included = ends + 0.5 if observable.states else ends
            box[name] = (observable.low, np.clip(included, observable.low, observable.high))
        return self._probability(values, self._points(given), {}, Region(), box)

    @checked
    def sample(
        self,
        events: Count | None = None,
        values: ParameterValues = None,
        *,
        seed: Count = 0,
        given: ByObservable | None = None,
    ) -> dict[str, Array]:
        """Random events by observable: one for each row of ``given``, or by default as many as the yields predict.

        >>> from templfit import unbinned as u
        >>> u.Uniform(u.Observable("x", 0, 4)).sample(100, seed=1)["x"].shape
        (100,)
        """
        scope = self.scope(values)
        conditions = self._points(given)
        require_finite_integral(self, scope, self.observables.difference(conditions))
        # The conditions may have been drawn with the same seed, and must not share their random numbers with the rest.
        rng = np.random.default_rng([seed, _STREAM, *"".join(sorted(conditions)).encode()])
        if events is None and conditions:
            events = max(column.size for column in conditions.values())
        elif events is None:
            require(self.extended, f"{self!r} has no yields, so give the number of events")
            events = int(rng.poisson(plain(self.total(scope))))
        for name, condition in conditions.items():
            require(condition.shape in ((), (1,), (events,)), f"given must have one {name!r}, or one for each event")
        conditions = {name: np.broadcast_to(condition, events) for name, condition in conditions.items()}
        with np.errstate(all="ignore"):
            return conditions | draw(self, scope, self.observables.difference(conditions), conditions, events, rng)


def _key(scope: Scope, box: Box) -> Hashable:
    """Arrays have no hash, so ends count by their identity. The scope keeps them, lest others take their place."""
    for ends in box.values():
        scope.here[id(ends)] = ends
    return tuple((name, id(ends)) for name, ends in box.items())


def bound(declared: PdfNode, linker: Linker) -> Pdf:
    """A pdf of a workspace, with the variables and functions that its names stand for."""

    def linked(argument: Argument) -> Argument:
        return linker.linked(argument) if isinstance(argument, Term) else argument

    copies: dict[int, PdfNode] = {}  # by identity, since equal pdfs that a file states twice are two

    def copy(node: PdfNode) -> PdfNode:
        if id(node) not in copies:
            for child in node.children:
                copy(child)
            copies[id(node)] = node.with_arguments(linked, copy, is_bound=True)
        return copies[id(node)]

    pdf = copy(declared)
    assert isinstance(pdf, Pdf)
    return pdf


def names_behind(terms: Sequence[Term]) -> Names:
    return Names(merged_variables(term.variables for term in terms))


def require_observable(argument: Argument, *, may_be_unbounded: bool = False) -> Observable:
    if not isinstance(argument, Observable) or argument.states:
        raise InputError("x must be an observable with a range")
    require(may_be_unbounded or not argument.is_unbounded, f"it needs a finite range of {argument.name!r}")
    return argument


def increasing(values: Sequence[float], what: str) -> Array:
    listed = np.asarray(values, float)
    require(np.isfinite(listed).all(), f"{what} must be finite")
    require(listed.ndim == 1 and len(listed) > 1 and (np.diff(listed) > 0).all(), f"{what} must increase")
    return listed
