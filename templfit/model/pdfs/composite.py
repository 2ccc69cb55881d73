"""Sums, products and choices of pdfs."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from templfit.base.errors import InputError
from templfit.expression.jets import Value, plain
from templfit.model.pdfs.edges import integrate_following_edges
from templfit.model.pdfs.pdf import Names, Pdf, require
from templfit.model.pdfs.scaled import Scaled, underflows
from templfit.model.pdfs.scope import Box, Scope
from templfit.model.pdfs.variables import Argument, Category, Observable, Parameter


class _Mixture(Pdf):
    """A pdf that is given by its ``parts``."""

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        return reduce(add, (pdf.evaluate(scope, over, box, share * factor) for pdf, share in self.parts(scope)))


@dataclass(eq=False, repr=False)
class Sum(_Mixture, kind="sum"):
    """A sum with ``yields`` for all pdfs, or ``fractions`` for all but the last, or of pdfs that have yields.

    Each ``recursive`` fraction is a part of what the earlier ones leave.
    """

    pdfs: Sequence[Pdf]
    yields: Sequence[Argument] | None = None
    fractions: Sequence[Argument] | None = None
    recursive: bool = False

    def _check(self) -> None:
        require(self.children, "it needs pdfs")
        require(len(self.arguments) < 2, "give yields or fractions, not both")
        require(self.yields is None or len(self.terms) == len(self.pdfs), "give one yield for each pdf")
        require(self.fractions is None or len(self.terms) == len(self.pdfs) - 1, "give one fraction fewer than pdfs")
        require(self.arguments or all(pdf.extended for pdf in self.pdfs), "give yields or fractions")
        require(
            self.fractions is not None or not any(t.observables for t in self.terms), "a yield cannot use an observable"
        )

    @property
    def extended(self) -> bool:
        return self.fractions is None

    def _yields(self, scope: Scope) -> list[Value]:
        return [pdf.total(scope) for pdf in self.pdfs] if self.yields is None else list(map(scope.term, self.terms))

    def total(self, scope: Scope) -> Value:
        return sum(self._yields(scope))

    def parts(self, scope: Scope) -> list[tuple[Pdf, Value]]:
        if self.extended:
            inverse = 1 / self.total(scope)
            return [(pdf, own * inverse) for pdf, own in zip(self.pdfs, self._yields(scope), strict=True)]
        shares, rest = [], 1.0
        for fraction in map(scope.term, self.terms):
            shares.append(fraction * rest if self.recursive else fraction)
            rest = rest - shares[-1]
        return list(zip(self.pdfs, [*shares, rest], strict=True))

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        if used := sorted(name for term in self.terms for name in term.observables & over):
            raise InputError(f"{self!r}: a fraction uses {used[0]!r}, which must then be conditional")
        if self.extended:
            return self.intensity(scope, over, box, factor / self.total(scope))
        return super().evaluate(scope, over, box, factor)

    def intensity(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        if self.yields is None:
            return reduce(add, (pdf.intensity(scope, over, box, factor) for pdf in self.pdfs))
        pairs = zip(self.pdfs, self._yields(scope), strict=True)
        return reduce(add, (pdf.evaluate(scope, over, box, own * factor) for pdf, own in pairs))

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        densities = self.evaluate(scope, over, {}, factor)
        if not underflows(densities):
            return np.log(densities)
        terms = (Scaled(share * factor) * Scaled.exp(pdf.log_density(scope, over)) for pdf, share in self.parts(scope))
        total: Scaled = reduce(add, terms)
        # A part that is negative somewhere has no logarithm there.
        return np.where(np.isnan(plain(total.digits)), np.log(densities), total.logarithm())

    def may_be_negative(self, scope: Scope) -> bool:
        if any(term.observables for term in self.terms):
            return True
        return any(
            plain(own) < 0
            for own in (self._yields(scope) if self.extended else (share for _, share in self.parts(scope)))
        )


class _Delegate(_Mixture):
    """A pdf that has the shape of one other."""

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        return self.parts(scope)[0][0].log_density(scope, over, factor)


@dataclass(eq=False, repr=False)
class Extended(_Delegate, kind="extended"):
    """A pdf with an expected number of ``events``."""

    pdf: Pdf
    events: Argument

    def _check(self) -> None:
        require(not self.terms[0].observables, "a yield cannot use an observable")

    @property
    def extended(self) -> bool:
        return True

    def total(self, scope: Scope) -> Value:
        return scope.term(self.terms[0])

    def parts(self, scope: Scope) -> list[tuple[Pdf, Value]]:
        return [(self.pdf, 1.0)]


@dataclass(eq=False, repr=False)
class Envelope(_Delegate, kind="envelope"):
    """A choice between pdfs that every fit makes afresh. The parameter ``index`` holds it, counted from 0.

    Each free parameter of the chosen pdf adds ``penalty`` to -ln L.
    """

    pdfs: Sequence[Pdf]
    index: Parameter | str = "choice"
    penalty: float = 0.5

    def __post_init__(self) -> None:
        if isinstance(self.index, str):
            self.index = Parameter(self.index, 0, 0, max(len(self.pdfs) - 1, 0))
        super().__post_init__()

    def _check(self) -> None:
        require(self.children, "it needs pdfs")
        require(isinstance(self.index, Parameter), "index must be a parameter")
        require(len({pdf.extended for pdf in self.pdfs}) == 1, "either all of its pdfs have yields, or none")

    @property
    def extended(self) -> bool:
        return self.pdfs[0].extended

    def parts(self, scope: Scope) -> list[tuple[Pdf, Value]]:
        index = plain(scope.term(self.terms[0]))
        require(index in range(len(self.pdfs)), f"{self!r}: {self.index} is {index:g}, not 0 to {len(self.pdfs) - 1}")
        return [(self.pdfs[int(index)], 1.0)]

    def total(self, scope: Scope) -> Value:
        return self.parts(scope)[0][0].total(scope)


@dataclass(eq=False, repr=False)
class Product(Pdf, kind="product"):
    """A product. ``given`` lists for each pdf the observables that are its conditions, as y is in g(x | y) h(y).

    Pdfs that describe the same observable, such as a shape and an acceptance, are normalised together.
    """

    pdfs: Sequence[Pdf]
    given: Sequence[Sequence[Observable | str]] | None = None

    def _check(self) -> None:
        given = [[]] * len(self.pdfs) if self.given is None else self.given
        require(self.children and len(given) == len(self.pdfs), "it needs pdfs, and given needs a list for each")
        require(sum(pdf.extended for pdf in self.pdfs) < 2, "only one of its pdfs may have yields")
        conditions = [Names(item.name if isinstance(item, Observable) else item for item in own) for own in given]
        for name in Names().union(*conditions) - self.observables:
            raise InputError(f"{name!r} is given, but is not one of its observables")
        own = {pdf: pdf.observables - names for pdf, names in zip(self.pdfs, conditions, strict=True)}
        needs = {pdf: [other for other in own if own[other] & pdf.observables - own[pdf]] for pdf in own}
        try:
            self._factors = [(pdf, own[pdf]) for pdf in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError:
            raise InputError("its pdfs are conditional on each other") from None
        require(len(own) == len(self.pdfs), "it has the same pdf twice")

    @property
    def extended(self) -> bool:
        return any(pdf.extended for pdf in self.pdfs)

    def total(self, scope: Scope) -> Value:
        return next(pdf.total(scope) for pdf in self.pdfs if pdf.extended)

    def _separates(self, over: Names) -> bool:
        owned = [name for _, own in self._factors for name in own & over]
        return len(owned) == len(set(owned))

    def stages(self, over: Names) -> list[tuple[Pdf, Names]]:
        if not self._separates(over):
            return super().stages(over)
        return [(pdf, own & over) for pdf, own in self._factors if own & over]

    def _raw(self, scope: Scope) -> Value:
        product = 1.0
        for pdf, own in self._factors:
            product = pdf.evaluate(scope, own, {}, product)
        return product

    def evaluate(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        if not self._separates(over):
            return super().evaluate(scope, over, box, factor)
        live, conditions, stages = [], set[str](), self.stages(over)
        for pdf, own in reversed(stages):
            if conditions & own or not all(scope.covers(box, name) for name in own):  # Otherwise it integrates to 1.
                live.append((pdf, own))
                conditions |= pdf.observables - own
        if coupled := sorted(conditions & box.keys()):
            name, scope = coupled[0], scope.at({}, max(np.ndim(end) for ends in box.values() for end in ends))
            rest = {key: ends for key, ends in box.items() if key != name}
            inner_part = partial(self.evaluate, over=over, box=rest)
            return integrate_following_edges(self, inner_part, scope, name, box[name]) * factor
        product = factor * scope.flat(over.difference(*(own for _, own in stages)), box)
        for pdf, own in live:
            product = pdf.evaluate(scope, own, {name: box[name] for name in box if name in own}, product)
        return product

    def intensity(self, scope: Scope, over: Names, box: Box, factor: Value = 1.0) -> Value:
        """A sum whose yields are all 0 has no shape, but it has an intensity."""
        stages = self.stages(over)
        is_plain = all(pdf is not self and names == pdf.observables for pdf, names in stages)
        if plain(self.total(scope)) != 0 or not is_plain or not any(pdf.extended for pdf, _ in stages):
            return super().intensity(scope, over, box, factor)
        product = factor * scope.flat(over.difference(*(names for _, names in stages)), box)
        for pdf, names in stages:
            times = pdf.intensity if pdf.extended else pdf.evaluate
            product = times(scope, names, {name: box[name] for name in box if name in names}, product)
        return product

    def log_density(self, scope: Scope, over: Names, factor: Value = 1.0) -> Value:
        if not self._separates(over):
            return super().log_density(scope, over, factor)
        stages = self.stages(over)
        flat = scope.flat(over.difference(*(own for _, own in stages)), {})
        return sum((pdf.log_density(scope, own) for pdf, own in stages), np.log(factor * flat))


class Simultaneous:
    """One pdf for each state of a category. Each state becomes a channel of that name."""

    def __init__(self, category: Category, pdfs: Mapping[str, Pdf]) -> None:
        require(isinstance(category, Category) and pdfs, "a simultaneous pdf needs a category, and pdfs by state")
        self.category, self.pdfs = category, dict(pdfs)
        self.codes = {state: category.code(state) for state in pdfs}

    workspace: Any = Pdf.workspace
    model: Any = Pdf.model
