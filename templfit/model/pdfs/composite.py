"""Sums, products and choices of pdfs."""

import graphlib
from collections.abc import Mapping, Sequence
from functools import cached_property, partial, reduce
from operator import add
from typing import Annotated, NoReturn

import numpy as np
from msgspec import Meta

from templfit.base.arguments import checked
from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import functions as fn
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.declarable import Declarable
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.integrals.nodes import Graph, scaled_node
from templfit.model.pdfs.limits import window_in
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.rescaling import Wrapper
from templfit.model.pdfs.scaled import Scaled, underflows
from templfit.model.pdfs.scope import Box, Scope, part_of, without
from templfit.model.pdfs.separable import Separable
from templfit.model.pdfs.slots import HS3, Role, RooFit
from templfit.model.pdfs.terms import Argument, Names
from templfit.model.pdfs.tree import Tree, tree_of
from templfit.model.pdfs.variables import Category, Observable, Parameter

Condition = Annotated[Observable | str, Role.PLAIN]  # A product keeps its name.


def _added(terms: Sequence[Numeric]) -> Numeric:
    total: Numeric = reduce(add, terms)
    return total


class _Mixture(Pdf):
    """A pdf that is given by its ``parts``."""

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        return _added([pdf.evaluate(scope, over, box, share * factor) for pdf, share in self.parts(scope)])

    def _check_simulated(self) -> None:
        """A density from simulated events lacks their acceptance, so it adds only to others that lack the same."""
        is_shared = self.simulated and all(self.simulated.equals(child.simulated) for child in self.children)
        require(is_shared, "all its pdfs or none must be normalised by the same simulated events")


class Sum(_Mixture):
    """A sum with ``yields`` for all pdfs, or ``fractions`` for all but the last, or of pdfs that have yields.

    Each ``recursive`` fraction is a part of what the earlier ones leave.
    """

    kind = "sum"
    roofit = RooFit("AddPdf")
    hs3 = HS3("mixture_dist")

    pdfs: Sequence[Pdf]
    yields: Sequence[Argument] | None = None
    fractions: Sequence[Argument] | None = None
    recursive: bool = False

    def check(self) -> None:
        require(self.children, "it needs pdfs")
        require(self.yields is None or self.fractions is None, "give yields or fractions, not both")
        if self.fractions is not None:
            require(len(self.fractions) == len(self.pdfs) - 1, "give one fraction fewer than pdfs")
        elif self.yields is not None:
            require(len(self.yields) == len(self.pdfs), "give one yield for each pdf")
            require(not any(term.observables for term in self.terms), "a yield cannot use an observable")
        else:
            require(all(pdf.extended for pdf in self.pdfs), "give yields or fractions")

    @cached_property
    def extended(self) -> bool:
        return self.fractions is None

    def _yields(self, scope: Scope) -> list[Numeric]:
        if self.yields is None:
            return [pdf.total(scope) for pdf in self.pdfs]
        return [scope.term(term) for term in self.terms]

    def _total(self, scope: Scope) -> Numeric:
        return _added(self._yields(scope))

    def parts(self, scope: Scope) -> list[tuple[Pdf, Numeric]]:
        if self.extended:
            inverse = 1 / self.total(scope)
            return [(pdf, events * inverse) for pdf, events in zip(self.pdfs, self._yields(scope), strict=True)]
        shares = []
        rest: Numeric = 1.0
        for fraction in map(scope.term, self.terms):
            shares.append(fraction * rest if self.recursive else fraction)
            rest = rest - shares[-1]
        return list(zip(self.pdfs, [*shares, rest], strict=True))

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        if used := sorted(name for term in self.terms for name in term.observables & over):
            raise InputError(f"{self!r}: a fraction uses {used[0]!r}, which must then be conditional")
        if self.extended:
            return self._intensity(scope, over, box, factor / self.total(scope))
        return super()._evaluate(scope, over, box, factor)

    def _intensity(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        if self.yields is None:
            return _added([pdf.intensity(scope, over, box, factor) for pdf in self.pdfs])
        pairs = zip(self.pdfs, self._yields(scope), strict=True)
        return _added([pdf.evaluate(scope, over, box, events * factor) for pdf, events in pairs])

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        densities = self.evaluate(scope, over, {}, factor)
        if not underflows(densities):
            return fn.log(densities)
        terms = [Scaled(share * factor) * Scaled.exp(pdf.log_density(scope, over)) for pdf, share in self.parts(scope)]
        total: Scaled = reduce(add, terms)
        # A part that is negative somewhere has no logarithm there.
        return fn.where(np.isnan(plain(total.digits)), fn.log(densities), total.logarithm())

    def may_be_negative(self, scope: Scope) -> bool:
        if any(term.observables for term in self.terms):
            return True
        amounts = self._yields(scope) if self.extended else [share for _, share in self.parts(scope)]
        return any(plain(amount) < 0 for amount in amounts)


class Delegate(_Mixture):
    """A pdf that has the shape of one other."""

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        ((pdf, _),) = self.parts(scope)
        return pdf.log_density(scope, over, factor)


class Extended(Delegate):
    """A pdf with an expected number of ``events``."""

    kind = "extended"
    roofit = RooFit("ExtendPdf")
    hs3 = HS3("extend_pdf", keys={"events": "norm"})

    pdf: Pdf
    events: Argument

    def check(self) -> None:
        require(not self.term("events").observables, "a yield cannot use an observable")

    @cached_property
    def extended(self) -> bool:
        return True

    def _total(self, scope: Scope) -> Numeric:
        return scope.term(self.term("events"))

    def parts(self, scope: Scope) -> list[tuple[Pdf, Numeric]]:
        return [(self.pdf, 1.0)]


class Envelope(Delegate):
    """A choice between pdfs that every fit makes afresh. The parameter ``index`` holds it, counted from 0.

    Each free parameter of the chosen pdf adds ``penalty`` to -ln L, unless ``penalties`` has the term for each pdf.
    """

    kind = "envelope"
    roofit = RooFit("MultiPdf", order=("index", "pdfs"))

    pdfs: Sequence[Pdf]
    index: Parameter | str = "choice"
    penalty: Annotated[float, Meta(ge=0)] = 0.5
    penalties: Sequence[Annotated[float, Meta(ge=0)]] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.index, str):
            vars(self)["index"] = Parameter(self.index, 0, 0, max(len(self.pdfs) - 1, 0))
        super().__post_init__()

    def check(self) -> None:
        require(self.children, "it needs pdfs")
        require(0 <= self.penalty < np.inf, "penalty must be a finite number from 0 up")
        if self.penalties is not None:
            require(len(self.penalties) == len(self.pdfs), "give one of the penalties for each pdf")
            require(all(0 <= item < np.inf for item in self.penalties), "penalties must be finite numbers from 0 up")
        require(isinstance(self.index, Parameter), "index must be a parameter")
        require(len({pdf.extended for pdf in self.pdfs}) == 1, "either all of its pdfs have yields, or none")

    @cached_property
    def extended(self) -> bool:
        return self.pdfs[0].extended

    def _chosen(self, scope: Scope) -> Pdf:
        index = plain(scope.term(self.term("index")))
        if index not in range(len(self.pdfs)):
            raise InputError(f"{self!r}: {self.index} is {index:g}, not 0 to {len(self.pdfs) - 1}")
        return self.pdfs[int(index)]

    def parts(self, scope: Scope) -> list[tuple[Pdf, Numeric]]:
        return [(self._chosen(scope), 1.0)]

    def _total(self, scope: Scope) -> Numeric:
        return self._chosen(scope).total(scope)


class Product(Pdf):
    """A product. ``given`` lists for each pdf the observables that are its conditions, as y is in g(x | y) h(y).

    Pdfs that describe the same observable, such as a shape and an acceptance, are normalised together.
    """

    kind = "product"
    roofit = RooFit("ProdPdf")
    hs3 = HS3("product_dist", keys={"pdfs": "factors", "given": None})

    pdfs: Sequence[Pdf]
    given: Sequence[Sequence[Condition]] | None = None

    def __post_init__(self) -> None:
        if self.given is not None:
            vars(self)["given"] = [[getattr(item, "name", item) for item in listed] for listed in self.given]
        super().__post_init__()

    @cached_property
    def conditions(self) -> list[Names]:
        """Those of each pdf."""
        if self.given is None:
            return [Names() for _ in self.pdfs]
        return [Names(map(str, listed)) for listed in self.given]

    def check(self) -> None:
        require(self.pdfs and len(self.conditions) == len(self.pdfs), "it needs pdfs, and given needs a list for each")
        require(sum(pdf.extended for pdf in self.pdfs) < 2, "only one of its pdfs may have yields")
        if foreign := Names().union(*self.conditions) - self.observables:
            raise InputError(f"{min(foreign)!r} is given, but is not one of its observables")
        require(len(self._factors) == len(self.pdfs), "it has the same pdf twice")

    @cached_property
    def _factors(self) -> list[tuple[Pdf, Names]]:
        """Each pdf with the observables that it describes, after the pdfs that describe its conditions."""
        described = {pdf: pdf.observables - names for pdf, names in zip(self.pdfs, self.conditions, strict=True)}
        needs = {
            pdf: [other for other in described if described[other] & (pdf.observables - described[pdf])]
            for pdf in described
        }
        try:
            return [(pdf, described[pdf]) for pdf in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError:
            raise InputError("its pdfs are conditional on each other") from None

    @cached_property
    def extended(self) -> bool:
        return any(pdf.extended for pdf in self.pdfs)

    def _total(self, scope: Scope) -> Numeric:
        return next(pdf for pdf in self.pdfs if pdf.extended).total(scope)

    def _check_simulated(self) -> None:
        names = Names().union(*(pdf.simulated.names for pdf in self.pdfs if pdf.simulated))
        users = [pdf for pdf in self.pdfs if pdf.observables & names]
        is_alone = len(users) == 1 and names.isdisjoint(Names().union(*self.conditions))
        is_apart = is_alone and self._separates(self.observables)
        require(is_apart, "beside a Simulated, each pdf needs observables of its own; put the product in the Simulated")

    def _separates(self, over: Names) -> bool:
        described = [name for _, names in self._factors for name in names & over]
        return len(described) == len(set(described))

    def stages(self, over: Names) -> list[tuple[Pdf, Names]]:
        if not self._separates(over):
            return super().stages(over)
        return [(pdf, names & over) for pdf, names in self._factors if names & over]

    def raw(self, scope: Scope) -> Numeric:
        product: Numeric = 1.0
        for pdf, names in self._factors:
            product = pdf.evaluate(scope, names, {}, product)
        return product

    def in_graph(self, graph: Graph, over: Names) -> int:
        if over != self.observables:
            return super().in_graph(graph, over)
        return reduce(partial(graph.applied, "*"), [pdf.in_graph(graph, names) for pdf, names in self._factors])

    @cached_property
    def _joint(self) -> "_Joint":
        return _Joint.of(self)

    def _is_joint(self, over: Names) -> bool:
        """Whether pdfs of several observables are normalised together."""
        overlap = len(self.observables & over) > 1 and not self._separates(over)
        return overlap and not window_in(self, self._factors, over)

    def draw_together(self, scope: Scope, box: Box, count: int, rng: np.random.Generator) -> dict[str, Array]:
        if self._is_joint(Names(box)):
            return self._joint.draw_together(scope, box, count, rng)
        return super().draw_together(scope, box, count, rng)

    def _evaluate(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        if self._is_joint(over):
            return self._joint.evaluate(scope, over, box, factor)
        if not self._separates(over):
            if window := window_in(self, self._factors, over):
                return window.evaluate(scope, over, box, factor)
            return super()._evaluate(scope, over, box, factor)
        stages = self.stages(over)
        needed = []
        conditions: set[str] = set()
        for pdf, names in reversed(stages):
            integrates_to_one = not conditions & names and all(scope.covers(box, name) for name in names)
            if not integrates_to_one:
                needed.append((pdf, names))
                conditions |= pdf.observables - names
        if coupled := conditions & box.keys():
            name = min(coupled)
            inner_part = partial(self.evaluate, over=over, box=without(box, name))
            return integrate_following_edges(self, inner_part, scope.beyond(box), name, box[name]) * factor
        product = factor * _flat(scope, over, stages, box)
        for pdf, names in needed:
            product = pdf.evaluate(scope, names, part_of(box, names), product)
        return product

    def _intensity(self, scope: Scope, over: Names, box: Box, factor: Numeric) -> Numeric:
        """A sum whose yields are all 0 has no shape, but it has an intensity."""
        stages = self.stages(over)
        is_plain = all(pdf is not self and names == pdf.observables for pdf, names in stages)
        if plain(self.total(scope)) != 0 or not is_plain or not any(pdf.extended for pdf, _ in stages):
            return super()._intensity(scope, over, box, factor)
        product = factor * _flat(scope, over, stages, box)
        for pdf, names in stages:
            times = pdf.intensity if pdf.extended else pdf.evaluate
            product = times(scope, names, part_of(box, names), product)
        return product

    def _log_density(self, scope: Scope, over: Names, factor: Numeric) -> Numeric:
        if self._is_joint(over):
            return self._joint.log_density(scope, over, factor)
        if not self._separates(over):
            if window := window_in(self, self._factors, over):
                return window.log_density(scope, over, factor)
            return super()._log_density(scope, over, factor)
        stages = self.stages(over)
        log = fn.log(factor * _flat(scope, over, stages, {}))
        for pdf, names in stages:
            log = log + pdf.log_density(scope, names)
        return log


class _Joint(Wrapper, Separable):
    """A product that is normalised as a whole, so that its formulas need no integrals of their own."""

    pdf: Product

    @classmethod
    def of(cls, pdf: Product) -> "_Joint":
        return cls._assembled({"pdf": pdf})

    def in_graph(self, graph: Graph, over: Names) -> int:
        return self.pdf.in_graph(graph, over)

    def raw(self, scope: Scope) -> Numeric:
        return self.separation.at_points(scope)

    def scaled(self, scope: Scope) -> Scaled:
        separation = self.separation
        return scaled_node(separation.graph, separation.root, scope)


def _flat(scope: Scope, over: Names, stages: Sequence[tuple[Pdf, Names]], box: Box) -> Numeric:
    """The factor for the observables that no stage describes."""
    return scope.flat(over.difference(*(names for _, names in stages)), box)


class Simultaneous(Declarable):
    """One pdf for each state of a category. Each state becomes a channel of that name.

    With a list of categories, a state is written "{first;second}", as in RooFit.
    """

    @checked
    def __init__(self, category: Category | Sequence[Category], pdfs: Mapping[str, Pdf]) -> None:
        self.category = category
        self.categories = [category] if isinstance(category, Category) else list(category)
        require(pdfs and self.categories, "a simultaneous pdf needs a category, and pdfs by state")
        self.pdfs = dict(pdfs)
        self.codes = {state: self._codes(state) for state in pdfs}

    def _codes(self, state: str) -> dict[str, int]:
        """By category."""
        labels = state.strip("{}").split(";") if len(self.categories) > 1 else [state]
        require(len(labels) == len(self.categories), f"{state!r} must name a state of each category, as in {{a;b}}")
        return {item.name: item.code(label) for item, label in zip(self.categories, labels, strict=True)}

    def sample(self, *_arguments: object, **_options: object) -> NoReturn:
        """Refused, since the pdf of each state has events of its own."""
        raise InputError("a Simultaneous cannot be sampled; use templfit.generate on its model, or sample its pdfs")

    def tree(self) -> Tree:
        return tree_of(self.pdfs)
